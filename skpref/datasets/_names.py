"""Cells that would become alternatives by mistake: marks, joined names and slips."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._data._ranks import is_customary_code
from skpref._validation import listing, warn
from skpref.datasets._table import LIST_HINT

# What election offices and survey tools write for no choice, in lower case and without
# punctuation. "NA", "None" and "Write-in" can be real choices.
_NO_CHOICE = re.compile(
    r"(over|under)vot(es?|ed)|skipped|blank|empty|exhausted|spoil(t|ed)|invalid"
    r"|unranked|not(ranked|answered|applicable)|didnotrank|dnf|dsq"
    r"|no(vote|ranking|selection|choice|preference|answer|response)"
)
_JOINERS = ("|", "=", ";", ">", "/", "\\", ",", "&", "+", "\n")
# A number of voters before a ballot's first name, as in ABIF, or after its last.
_COUNT_BEFORE = re.compile(
    r"(?P<count>\d[\d.,]*)(?:\s*[:*\u00d7]|\s*x\s|\s)\s*(?P<name>.+)"
)
_COUNT_AFTER = re.compile(
    r"(?P<name>.+?)(?:\s*[:*^(\u00d7]|\sx)\s*(?P<count>\d[\d.,]*)\)?"
)
# Names up to this many letters keep their signs: A, A- and A* are three grades.
_SHORT = 2


def fold(name: str) -> str:
    """Remove the differences of case and letter width."""
    return unicodedata.normalize("NFKC", name).casefold()


def warn_about_marks(names: list[str], declared: set[str]) -> list[str]:
    """Name and return the cells that seem to say that no alternative was chosen."""
    numbered = all(name.lstrip("-").isdecimal() for name in names)
    words = sum(any(map(str.isalpha, name)) for name in names)

    def is_mark(name: str) -> bool:
        if re.fullmatch(r"-?\d{1,9}", name):
            among_words = words > len(names) / 2
            code = int(name) <= 0 or is_customary_code(int(name))
            return code and (among_words or (numbered and int(name) < 0))
        text = fold(name)
        return bool(
            _NO_CHOICE.fullmatch(re.sub(r"[\W_]", "", text))
            or re.fullmatch(r"#?n/a|[-.?\u2013\u2014]+", text)
        )

    if marks := [name for name in names if is_mark(name) and name not in declared]:
        warn(
            f"The alternatives include {listing(marks)}, which may only mark a place "
            f"with no valid choice. If so, pass na_values={sorted(declared) + marks}."
        )
    return marks


def refuse_attached_counts(labels: pd.Series, rows: NDArray) -> None:
    """Refuse ballots such as ``12:A>B>C``, whose count would join a name.

    Unlike a number that is part of a name, a count stands only at a ballot's end.
    The name also occurs without it, or most ballots have one and they vary.
    """
    edges = np.diff(rows, prepend=-1, append=-1) != 0
    for pattern, at_end in (_COUNT_BEFORE, edges[:-1]), (_COUNT_AFTER, edges[1:]):
        ends = labels[at_end]
        found = {name: m for name in ends.unique() if (m := pattern.fullmatch(name))}
        if not found:
            continue
        inner = set(labels[~at_end].unique())
        found = {name: match for name, match in found.items() if name not in inner}
        counted = ends[ends.isin(found)]
        varied = len({match["count"] for match in found.values()}) > 1
        if any(match["name"] in inner for match in found.values()) or (
            varied
            and 2 * len(counted) > len(ends)
            and not any(map(pattern.fullmatch, inner))
        ):
            raise ValueError(
                f"Line {counted.index[0]}: {counted.iloc[0]!r} seems joined to a "
                "count of voters. Give the counts a column of their own, and pass "
                "count_column. For lines such as 12:A>B>C, add the header count:ballot "
                "and pass sep=':' and count_column='count'."
            )


def warn_about_joined_names(labels: pd.Series, rows: NDArray) -> None:
    """Name a cell that seems to hold a tie, or a whole ballot."""
    names = labels.unique().tolist()
    known, orders = {fold(name): name for name in names}, set[frozenset]()
    one_each = np.bincount(rows).max() == 1
    for joiner in _JOINERS:
        for name in (name for name in names if joiner in name):
            parts = [fold(part.strip()) for part in name.split(joiner) if part.strip()]
            if len(parts) < 2:
                continue
            found = [known[part] for part in parts if part in known]
            whole = joiner in ";>," and (
                name.endswith(";")
                or frozenset(parts) in orders
                or (one_each and joiner != ",")
            )
            orders.add(frozenset(parts))
            # No name has a bar, but "Gin & Tonic" can stand beside "Gin" and "Tonic".
            if (found and joiner == "|") or (
                len(found) == len(parts) and not _together([name, *found], labels, rows)
            ):
                remedy = f"If they are tied, pass tie_separator={joiner!r}. "
            elif whole:
                remedy = ""
            else:
                continue
            warn(
                f"Line {(labels == name).idxmax()}: {name!r} is read as one "
                f"alternative, but seems to join several. {remedy}{LIST_HINT}"
            )
            return


def _together(names: list[str], labels: pd.Series, rows: NDArray) -> bool:
    """Tell whether some voter ranks all of `names`, and so holds them to differ."""
    voters = [set(rows[(labels == name).to_numpy()].tolist()) for name in names]
    return bool(set.intersection(*voters))


def unify_spelling(labels: pd.Series, rows: NDArray, case_variants: str) -> pd.Series:
    """Refuse, merge or keep names that differ only in case or in punctuation."""
    if case_variants == "keep":
        return labels
    commonest: dict[str, str] = {}
    spelling, uses = {}, Counter[str]()
    codes, names = pd.factorize(labels)
    counts = Counter(dict(zip(names, np.bincount(codes).tolist(), strict=True)))
    for name, count in counts.most_common():
        spelling[name] = commonest.setdefault(fold(name), name)
        uses[spelling[name]] += count
        if spelling[name] != name and case_variants == "error":
            raise ValueError(_twins(spelling[name], name, "case or letter width"))
    labels, commonest, spelling = _respelt(labels, spelling), {}, {}
    for name in sorted(uses, key=lambda name: (-uses[name], len(name))):
        twin = spelling[name] = commonest.setdefault(_without_slips(name), name)
        if twin == name:
            continue
        if _together([twin, name], labels, rows):
            spelling[name] = name
            warn(
                f"The names {twin!r} and {name!r} differ only in punctuation, but are "
                "kept apart, since a voter ranks both. Correct the file if they are "
                "one alternative, or pass case_variants='keep' if not."
            )
        elif case_variants == "error":
            raise ValueError(_twins(twin, name, "punctuation or spaces"))
    return _respelt(labels, spelling)


def _respelt(labels: pd.Series, spelling: dict[str, str]) -> pd.Series:
    unchanged = all(old == new for old, new in spelling.items())
    return labels if unchanged else labels.astype(object).map(spelling)


def _twins(name: str, twin: str, difference: str) -> str:
    return (
        f"The names {name!r} and {twin!r} differ only in {difference}. Pass "
        "case_variants='merge' if they are one alternative, or 'keep' if not."
    )


def _without_slips(name: str) -> str:
    """Drop spaces and punctuation, but not those of a number, nor the signs of C++."""
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", fold(name))
    short = sum(map(str.isalnum, text)) <= _SHORT
    sign = text[len(text.rstrip("-*#'")) :] if short else ""
    # Odd pieces are what stands between two digits, or a number's sign.
    pieces = re.split(r"((?<=\d)\W+(?=\d)|^[-.](?=\d))", text)
    pieces[::2] = ["".join(c for c in p if not _is_stray(c)) for p in pieces[::2]]
    return "".join(pieces) + sign or text


def _is_stray(character: str) -> bool:
    kind = unicodedata.category(character)
    return kind[0] in "PZC" or kind == "Sk" or character in "|~"

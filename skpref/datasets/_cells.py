"""What a table's cells say: numbers, ranks, lists and the names of alternatives."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._data._ranks import is_customary_code
from skpref._validation import listing
from skpref.datasets._table import LIST_HINT, TITLE_HINT

# No rank is spelt like these, though an alternative may be.
NO_RANK = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"}
_UNITS = "first second third fourth fifth sixth seventh eighth ninth"
_TEENS = "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"
_ORDINALS = f"{_UNITS} tenth eleventh twelfth {_TEENS} twentieth".split()
# Only these words may stand beside a place: "2nd worst" and "Room 2" are not second.
_PLACE = "choice|preference|pref|place|position|rank|ranked|priority|pick"
_AFTER = f"{_PLACE}|option|best|favou?rite|most [a-z]+|choix|wahl|opción|keuze|scelta"
_WORDED_RANK = re.compile(
    rf"(?:(?:{_PLACE}) ?[#:]? ?|[#=t])(?P<after_word>\d{{1,9}})"
    rf"|(?P<digits>\d{{1,9}})(?:st|nd|rd|th|er|re|e|ème|\.?[ºª°]|=|\.(?= ))"
    rf"(?:[ -]+(?:{_AFTER}))*"
    rf"|(?P<word>{'|'.join(_ORDINALS)})(?:[ -]+(?:{_AFTER}))*"
)
# A number before a name or after it, which may be its place or a count of voters.
_NUMBER = (
    rf"(?:(?:{_PLACE}|no\.) ?)?#?(?P<number>\d[\d.,]{{0,20}}?|{'|'.join(_ORDINALS)})"
    rf"(?:st|nd|rd|th|\.?[ºª°])?(?: (?:{_PLACE}))?"
)
# Any colon but the one in a time of day.
_COLON = r"(?<!\d):|:(?![0-5]\d(?!\d))|\uff1a"
_SIGN = rf"{_COLON}|\.?\)|[=*\u00d7\]\u2014\u3001]|[./_\u2013-](?!\d)|x\s"
_BEFORE_NAME = rf"(?:\s*(?:{_SIGN})|\s)\s*"
_AFTER_NAME = rf"\s*(?:{_COLON}|[=*^\u00d7(\[]|\s[x\u2013\u2014-])\s*"
_NUMBERED_NAMES = [
    re.compile(rf"(?i)[(\[]?{_NUMBER}{_BEFORE_NAME}(?P<name>\S.*)"),
    re.compile(rf"(?i)(?P<name>.*?\S){_AFTER_NAME}{_NUMBER}[)\]]?"),
]
_ARROWS = "-->", "->", "=>"
# What a scanner or a form writes in a cell that is marked, and in one that is not.
_MARKS = dict.fromkeys(["x", "\u2713", "\u2714", "true", "yes", "y"], 1)
_MARKS |= dict.fromkeys(["false", "no", "n", *map(str.casefold, NO_RANK)], 0)
# A number in a header, with any word beside it that says that it is a rank.
_HEADER_RANK = re.compile(
    rf"(?P<before>(?<![a-z])(?:{_PLACE})[\s#:_-]*)?"
    rf"(?P<number>\d{{1,9}}(?:st|nd|rd|th)?|(?<![a-z])(?:{'|'.join(_ORDINALS)})(?![a-z]))"
    rf"(?P<after>[\s_-]*(?:{_PLACE})(?![a-z]|[\s#:_-]*\d))?",
    re.IGNORECASE,
)
# What election offices write for no choice, in lower case and without punctuation, and
# what may mean that or be a name. "NA", "None" and "Write-in" are taken as choices.
_NO_CHOICE = re.compile(
    r"(over|under)vot(es?|ed)|skipped|(un|not)ranked|didnotrank|no(ranking|selection)"
)
_PERHAPS_NO_CHOICE = re.compile(
    r"blank|empty|exhausted|spoil(t|ed)|invalid|not(answered|applicable)|dnf|dsq"
    r"|no(vote|choice|preference|answer|response)"
)


class Options(NamedTuple):
    """What the caller has said about the cells of the ballots."""

    layout: str
    na_values: set[str]
    last_values: set[str]
    literal_values: set[str]
    list_separator: str | None
    tie_separator: str | None
    repeated: str
    case_variants: str
    columns_known: bool  # The ballots' columns are listed.
    header_known: bool  # Some column is named, which shows where the header is.


def plain_number(cell: str) -> float | None:
    """Read digits with a decimal point or comma; "1,000" is ambiguous, and is none."""
    if re.fullmatch(r"[+-]?\d{1,15}(\.\d*|,\d\d?)?([eE][+-]?\d\d?)?", cell):
        return float(cell.replace(",", "."))
    return None


def worded_rank(cell: str) -> int | None:
    """Read a place such as "2nd choice", "Second", "Rank 2" or "1st (best)"."""
    text = re.sub(r" ?\(\D*\)$", "", " ".join(cell.lower().split()))
    if not (match := _WORDED_RANK.fullmatch(text)):
        return None
    return named_place(match["word"] or match["after_word"] or match["digits"])


def named_place(text: str) -> int:
    """Return the place that `text` names in a word or its last number, or else -1."""
    parts = re.findall(r"\d{1,9}|[a-z]+", text.lower())
    places = [_ORDINALS.index(part) + 1 for part in parts if part in _ORDINALS]
    return [*places, *(int(part) for part in parts[::-1] if part.isdigit()), -1][0]


def parse_column(
    column: pd.Series, parse: Callable[[str], float | None], remedy: str
) -> NDArray:
    """Return a column as floats, refusing the cells that `parse` cannot read."""
    codes, cells = pd.factorize(column)
    values = {cell: parse(cell) for cell in cells}
    if bad := [cell for cell, value in values.items() if value is None]:
        others = listing((cell[:40] for cell in bad[1:]), 5)
        raise ValueError(
            f"Line {(column == bad[0]).idxmax()}, column {column.name!r}: "
            f"{bad[0][:40]!r} is not a plain number{others and ', nor is ' + others}. "
            f"{remedy}"
        )
    return np.array(list(values.values()), float)[codes]


def parse_ranks(column: pd.Series, options: Options) -> NDArray:
    """Return a column's ranks, with NaN for unranked and infinity for last."""
    marks: dict[Any, float] = dict.fromkeys(NO_RANK | options.na_values, np.nan)
    marks |= dict.fromkeys(options.last_values, np.inf)
    # A code matches by value: -99 is also -99.0.
    codes = {plain_number(cell): meaning for cell, meaning in marks.items()}

    def parse(cell: str) -> float | None:
        if (number := plain_number(cell)) is not None:
            return codes.get(number, number)
        return marks.get(cell, worded_rank(cell))

    remedy = (
        "If it means unranked, add it to na_values; if it means last, as for a "
        "non-finisher, to last_values. If the column holds no ranks, name it in "
        "id_column, or leave it out of columns. If the cells name alternatives, pass "
        f"layout='orderings'. {LIST_HINT} {TITLE_HINT}"
    )
    return parse_column(column, parse, remedy)


def parse_mark(cell: str) -> float | None:
    """Return 1 for a mark, 0 for none, and None for anything else."""
    number = plain_number(cell)
    return number if number in (0, 1) else _MARKS.get(cell.casefold())


def split_headers(headers: pd.Index) -> list[tuple[str, int]] | None:
    """Return the alternative and the rank in each header, or None if there are none.

    The rank is the number by which the headers form a grid of the alternatives by the
    ranks from 1. If several do, it is the one beside a word like "rank", or the last.
    """
    numbers = [list(_HEADER_RANK.finditer(header)) for header in headers]
    n = min(map(len, numbers))
    # Names may hold numbers too, so count from both ends.
    tries = [[x[i] for x in numbers] for i in [*range(-1, -n - 1, -1), *range(n)]]
    tries.sort(key=lambda matches: not all(m["before"] or m["after"] for m in matches))
    for matches in tries:
        pairs = [(_without_rank(m), named_place(m["number"])) for m in matches]
        names, ranks = map(set, zip(*pairs, strict=True))
        whole = len(set(pairs)) == len(pairs) == len(names) * len(ranks)
        if whole and len(names) > 1 and ranks == set(range(1, len(ranks) + 1)):
            return pairs
    return None


def _without_rank(number: re.Match) -> str:
    """Return a header less its rank, and less the punctuation that set that apart."""
    left, right = number.string[: number.start()], number.string[number.end() :]
    if left.endswith(("(", "[")) and right.startswith((")", "]")):
        left, right = left[:-1], right[1:]
    elif left.endswith("."):  # As in "Ash.1". Other full stops belong to the name.
        left = left[:-1]
    name = f"{left.rstrip(' :;,_-/|')} {right.lstrip(' :;,_-/|.')}".strip()
    return name[1:-1] if re.fullmatch(r"\[[^\]]*\]|\([^)]*\)", name) else name


def split_list(cell: str, sep: str) -> list[str]:
    """Return the names in a list, of which those between commas may be in quotes."""
    parts = cell.split(sep)
    if sep == "," and '"' in cell and "\n" not in cell:
        parts = next(csv.reader([cell], skipinitialspace=True))
    elif sep == " ":  # The place in "1. Ash" stays with its name.
        parts = re.split(r"(?<!\d[.:)]) ", cell)
    elif sep == ">":  # The sign that begins ">10 min" is part of that name.
        parts = re.split(r"(?<=[^\s>])\s*>|>(?![\d=])", cell)
    return [*filter(None, map(str.strip, parts))]


def find_list_separator(cells: list[str], tie: str) -> str:
    """Return the sign between the names of lists: the one by which names recur."""
    if bracketed := [x for x in cells if re.fullmatch(r"\[[^\]]*\]|[^;>]*\{[^;>]*", x)]:
        raise ValueError(
            f"The ballot {bracketed[0][:40]!r} has brackets. Write it as A>B=C, pass "
            "list_separator, or give Python lists to OrderingEncoder."
        )
    # Microsoft Forms ends each name with a semicolon, whatever the name holds.
    if all(cell.endswith(";") for cell in cells) and any(";" in c[:-1] for c in cells):
        return ";"
    text = "\0".join(cells)
    arrow = next((x for x in _ARROWS if text.count(x) == text.count(">")), ">")
    # The likeliest come first: a name may well hold a comma.
    signs = [sign for sign in (";", arrow, *"\n,|") if sign != tie and sign in text]
    if ">" in signs and not re.search(r"[^\0;,|\n ] *>", text):
        signs.remove(">")  # Each begins a name, as in ">10 min".
    if len(signs) == 1 or (not signs and tie in text):
        return signs[0] if signs else "\0"
    shares = {}  # Of the lists' letters, those that repeat an earlier name.
    for sign in signs:
        names = [name for cell in cells[:2000] for name in split_list(cell, sign)]
        shares[sign] = 1 - len("".join(set(names))) / max(len("".join(names)), 1)
    for sign in sorted(signs, key=shares.__getitem__, reverse=True)[:1]:
        # At a half, a name stands in two lists on average.
        likeliest = sign == signs[0] and (shares[sign] or all(";" in x for x in cells))
        if likeliest or shares[sign] >= 0.5:
            return sign
    both = f"The lists use both {' and '.join(map(repr, signs))}"
    raise ValueError(
        f"{both if signs else 'No cell holds a list'}: {listing(cells, 2)}. "
        "Pass what stands between the names as list_separator, such as "
        f"list_separator=' ' if spaces separate them, or check columns. {TITLE_HINT}"
    )


def refuse_names(
    labels: pd.Series, suspects: Iterable[str], options: Options, doubt: str
) -> None:
    """Refuse cells that may not be names, unless the caller has said that they are."""
    if found := [name for name in suspects if name not in options.literal_values]:
        literal = sorted(options.literal_values) + found[:20]
        raise ValueError(
            f"Line {(labels == found[0]).idxmax()}: {found[0][:60]!r} {doubt} If it is "
            f"a name, pass literal_values={literal}."
        )


def take_places(entries: pd.DataFrame, options: Options) -> pd.DataFrame | None:
    """Return entries ranked by the places beside their names, as in "1: Ash", or None.

    Unlike the numbers in "2 hours" and "3. Price", places count a ballot's distinct
    names, and change from ballot to ballot. If all voters agree, they must be set off
    by a sign, and agree with the order of the names.
    """
    entries = entries[~entries["label"].isin(options.na_values)]
    labels, rows = entries["label"], entries["row"].to_numpy()
    cells = [x for x in labels.unique() if x not in options.literal_values]
    for pattern in _NUMBERED_NAMES:
        found = {cell: match for cell in cells if (match := pattern.fullmatch(cell))}
        if not found or labels.isin(found).mean() < 0.5:
            continue
        names = labels.map({x: match["name"] for x, match in found.items()})
        places = labels.map({x: named_place(m["number"]) for x, m in found.items()})
        placed = entries.assign(label=names, rank=places)
        again = placed.duplicated(["row", "label"]) & places.notna()
        ballots = places.groupby(rows)
        counting = ballots.min().dropna().le(1) & ~again.groupby(rows).any()
        rests = (cell.replace(match["name"], "") for cell, match in found.items())
        signed = all(re.search(r"[^\w ]", rest) for rest in rests)
        in_order = ballots.ngroups == 1 or not (ballots.diff() < 0).any()
        no_gaps = (ballots.max() <= ballots.size()).all()
        agreed = signed and in_order and no_gaps
        if counting.mean() > 0.5 and (agreed or len(found) > names.nunique()):
            if (bare := labels[places.isna().to_numpy()]).size:
                raise ValueError(
                    f"Line {bare.index[0]}: {bare.iloc[0]!r} has no place beside it, "
                    "as other names do. Add one, or list it in na_values."
                )
            if not (signed or (no_gaps and counting.all())):  # As in "1 day", "3 days".
                doubt = "may begin with its place. If so, set that off with a colon."
                refuse_names(labels, found, options, doubt)
            return placed.sort_values(["row", "rank"], kind="stable")
    return None


def refuse_counts(labels: pd.Series, rows: NDArray, options: Options) -> None:
    """Refuse ballots such as ``12:A>B>C``, whose count would join a name.

    Unlike a number that is part of a name, a count stands only at a ballot's end.
    The name also occurs without it, or most ballots have one and they vary.
    """
    edges = np.diff(rows, prepend=-1, append=-1) != 0
    for pattern, at_end in zip(_NUMBERED_NAMES, (edges[:-1], edges[1:]), strict=True):
        ends, inner = labels[at_end], set(labels[~at_end].unique())
        matches = (pattern.fullmatch(x) for x in ends.unique() if x not in inner)
        found = {m[0]: m for m in matches if m and m["number"][0].isdigit()}
        varied = len({match["number"] for match in found.values()}) > 1
        usual = ends.isin(found).mean() > 0.5 and not any(map(pattern.fullmatch, inner))
        if (varied and usual) or any(m["name"] in inner for m in found.values()):
            doubt = (
                "seems joined to a count of voters. Give the counts a column of their "
                "own, and pass count_column. For lines such as 12:A>B>C, add the "
                "header count:ballot and pass sep=':' and count_column='count'."
            )
            refuse_names(labels, found, options, doubt)


def clean_names(entries: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Leave one alternative in each entry, and each at most once in a row.

    An entry has a label, a row and a rank, and is indexed by its line.
    """
    entries = _split_ties(entries, options)
    entries = entries[entries["label"].isin(_choices(entries["label"], options))]
    if entries.empty:
        raise ValueError("The file names no alternatives. Check layout and na_values.")
    rows = entries["row"].to_numpy()
    labels = unify_spelling(entries["label"], rows, options.case_variants)
    _refuse_joined_names(labels, rows, options)
    return without_repeats(entries.assign(label=labels), options)


def without_repeats(entries: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Keep a voter's first mention of each alternative, if repeats are allowed."""
    again = entries.duplicated(["row", "label"]).to_numpy()
    if again.any() and options.repeated == "error":
        repeats = entries["label"][again]
        raise ValueError(
            f"Line {repeats.index[0]}: the voter names {repeats.iloc[0]!r} twice. If "
            "voters answer several tasks, add the task's column to id_column, or use "
            "MixedLogitClassifier. Otherwise pass repeated='first' to keep the first "
            "mention, or add what means no choice to na_values."
        )
    return entries[~again]


def _split_ties(entries: pd.DataFrame, options: Options) -> pd.DataFrame:
    tie, labels = options.tie_separator, entries["label"]
    if tie is None and options.layout != "list":
        return entries
    # The sign in "<=5" is no tie.
    sign = re.compile("(?<![<>!])=" if tie in ("=", None) else re.escape(tie))
    parts = {x: [y.strip() for y in sign.split(x)] for x in labels.unique()}
    parts |= {x: [x] for x in options.literal_values | options.na_values if x in parts}
    if not (tied := [cell for cell in parts if len(parts[cell]) > 1]):
        return entries
    uses = Counter(name for names in parts.values() for name in names)
    lone = [x for x in tied if tie is None and all(uses[y] == 1 for y in parts[x])]
    doubt = "may be one name or a tie. If it is a tie, pass tie_separator='='."
    refuse_names(labels, lone, options, doubt)
    return entries.assign(label=labels.map(parts)).explode("label")


def _choices(labels: pd.Series, options: Options) -> list[str]:
    """Return the labels other than marks for no choice, and refuse doubtful ones."""
    words = {x: re.sub(r"[\W_]", "", _fold(x)) for x in labels.unique() if x}
    marks = options.na_values | {x for x in words if _NO_CHOICE.fullmatch(words[x])}
    names = [x for x in words if x not in marks or x in options.literal_values]
    numbered = all(name.lstrip("-").isdecimal() for name in names)
    worded = sum(any(map(str.isalpha, name)) for name in names) > len(names) / 2

    def may_be_mark(name: str) -> bool:
        if re.fullmatch(r"-?\d{1,9}", name):
            code = int(name) <= 0 or is_customary_code(int(name))
            return code and (worded or (numbered and int(name) < 0))
        dash = re.fullmatch(r"#?n/a|[-.?\u2013\u2014]+", _fold(name))
        return bool(dash or _PERHAPS_NO_CHOICE.fullmatch(words[name]))

    found = [x for x in names if may_be_mark(x) and x not in options.literal_values]
    remedy = f"If so, pass na_values={sorted(options.na_values) + found}."
    refuse_names(labels, found, options, f"may stand for no choice. {remedy}")
    return names


def _refuse_joined_names(labels: pd.Series, rows: NDArray, options: Options) -> None:
    """Refuse a cell that seems to hold a tie, or a whole ballot."""
    names, one_each = labels.unique().tolist(), np.bincount(rows).max() == 1
    known = {_fold(name): name for name in names}
    for sign in "|=~;>/\\,&+\n ":
        parts = {x: sorted(split_list(_fold(x), sign)) for x in names if sign in x}
        orders, joined = Counter(map(tuple, parts.values())), []
        for name, split in (pair for pair in parts.items() if len(pair[1]) > 1):
            found = [known[part] for part in split if part in known and sign != " "]
            # No name has a bar, but "Gin & Tonic" can stand beside "Gin" and "Tonic".
            tied = (found and sign == "|") or (
                len(found) == len(split) and not _together([name, *found], labels, rows)
            )
            reordered = orders[tuple(split)] > 1 and sign in ";>, "
            if tied or reordered or (sign in ";>" and (one_each or name[-1] == ";")):
                joined.append(name)
        doubt = (
            f"seems to join several names. For a tie, pass tie_separator={sign!r}; for "
            f"a whole ballot, layout='list' and list_separator={sign!r}."
        )
        refuse_names(labels, joined, options, doubt)


def _together(names: list[str], labels: pd.Series, rows: NDArray) -> bool:
    """Tell whether some voter ranks all of `names`, and so holds them to differ."""
    voters = [set(rows[(labels == name).to_numpy()].tolist()) for name in names]
    return bool(set.intersection(*voters))


def unify_spelling(labels: pd.Series, rows: NDArray, case_variants: str) -> pd.Series:
    """Refuse, merge or keep names that differ only in case or in stray punctuation."""
    if case_variants == "keep":
        return labels
    uses = labels.value_counts(sort=False).to_dict()
    by_case: dict[str, str] = {}
    by_letters: dict[str, str] = {}
    for name in sorted(uses, key=lambda name: (-uses[name], len(name))):
        twin = by_letters.setdefault(_without_slips(name), name)
        apart = twin != name and _together([twin, name], labels, rows)
        twin = by_case.setdefault(_fold(name), name if apart else twin)
        if twin != name and case_variants == "error":
            raise ValueError(
                f"The names {twin!r} and {name!r} differ only in punctuation or case. "
                "Pass case_variants='merge' if they are one, or 'keep' if not."
            )
    return labels.map({name: by_case[_fold(name)] for name in uses})


def _fold(name: str) -> str:
    """Remove the differences of case and letter width."""
    return unicodedata.normalize("NFKC", name).casefold()


def _without_slips(name: str) -> str:
    """Drop spaces and punctuation, but not those of a number, nor the signs of C++."""
    text = re.sub(r"^(\d+)[.,]0+$", r"\1", _fold(name))
    # The shortest names keep their signs: A, A- and A* are three grades.
    short = sum(map(str.isalnum, text)) <= 2
    sign = text[len(text.rstrip("-*#'")) :] if short else ""
    # Unicode's classes of punctuation, spaces, invisible signs and lone accents.
    kinds = {c: unicodedata.category(c) for c in text}
    strays = "|~" + "".join(c for c in kinds if re.match("[PZC]|Sk", kinds[c]))
    # The group keeps what stands between two digits, and a number's sign.
    slip = rf"((?<=\d)\W+(?=\d)|^[-.](?=\d))|[{re.escape(strays)}]"
    return re.sub(slip, r"\1", text) + sign or text

"""Tables with a column for each alternative and rank, which is marked or not."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._validation import listing
from skpref.datasets._cells import (
    NO_RANK,
    ORDINALS,
    PLACE,
    header_place,
    parse_column,
    plain_number,
)

_MARKED = {"x", "\u2713", "\u2714", "true", "yes", "y"}
_UNMARKED = {"false", "no", "n", *map(str.casefold, NO_RANK)}
# A number in a header, with any word beside it that says that it is a rank.
_NUMBER = re.compile(
    rf"(?P<before>(?<![a-z])(?:{PLACE})[\s#:_-]*)?"
    rf"(?P<number>\d{{1,9}}(?:st|nd|rd|th)?|(?<![a-z])(?:{'|'.join(ORDINALS)})(?![a-z]))"
    rf"(?P<after>[\s_-]*(?:{PLACE})(?![a-z]|[\s#:_-]*\d))?",
    re.IGNORECASE,
)
_PADDING = " :;,._-/|"


def split_headers(headers: pd.Index) -> list[tuple[str, int]] | None:
    """Return the alternative and the rank in each header, or None if there are none.

    The rank is the number by which the headers form a grid of the alternatives by the
    ranks from 1. If several do, it is the one beside a word like "rank", or the last.
    """
    numbers = [list(_NUMBER.finditer(header)) for header in headers]
    n = min(map(len, numbers))
    # Names may hold numbers too, so count from both ends.
    options = [
        [found[i] for found in numbers] for i in [*range(-1, -n - 1, -1), *range(n)]
    ]
    options.sort(
        key=lambda matches: not all(m["before"] or m["after"] for m in matches)
    )
    for matches in options:
        pairs = [(_without(m), header_place(m["number"]) - 1) for m in matches]
        names, ranks = map(set, zip(*pairs, strict=True))
        whole = len(set(pairs)) == len(pairs) == len(names) * len(ranks)
        if whole and len(names) > 1 and ranks == set(range(1, len(ranks) + 1)):
            return pairs
    return None


def _without(number: re.Match) -> str:
    """Return a header less its rank, and less the punctuation that set that apart."""
    left, right = number.string[: number.start()], number.string[number.end() :]
    if left.endswith(("(", "[")) and right.startswith((")", "]")):
        left, right = left[:-1], right[1:]
    elif left.endswith("."):  # As in "Ash.1". Other full stops belong to the name.
        left = left[:-1]
    left = left.rstrip(_PADDING.replace(".", ""))
    name = f"{left} {right.lstrip(_PADDING)}".strip()
    return name[1:-1] if re.fullmatch(r"\[[^\]]*\]|\([^)]*\)", name) else name


def _mark(cell: str) -> float | None:
    """Return 1 for a mark, 0 for none, and None for anything else."""
    if (number := plain_number(cell)) is not None:
        return number if number in (0, 1) else None
    return (
        1 if cell.casefold() in _MARKED else 0 if cell.casefold() in _UNMARKED else None
    )


def refuse_marks(body: pd.DataFrame) -> None:
    """Keep marks from being read as the ranks of many more alternatives."""
    if split_headers(body.columns) and None not in map(
        _mark, pd.unique(body.values.ravel())
    ):
        raise ValueError(
            f"The columns {listing(body.columns, 4)} each stand for an alternative at "
            "one rank, and hold marks, not ranks. Pass layout='marks'."
        )


def find_marks(body: pd.DataFrame, na_values: set[str]) -> tuple[NDArray, NDArray]:
    """Return the row and the column of each mark."""

    def parse(cell: str) -> float | None:
        return 0 if cell in na_values else _mark(cell)

    remedy = (
        "A cell is 1 or x if it is marked, and 0 or empty if not. Add other signs for "
        "no mark to na_values."
    )
    marked = [parse_column(column, parse, remedy) > 0 for _, column in body.items()]
    rows, columns = np.nonzero(np.transpose(marked))
    return rows, columns

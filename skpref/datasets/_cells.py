"""What a cell means where a number or a rank is expected."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._validation import listing
from skpref.datasets._table import LIST_HINT, TITLE_HINT

# No rank is spelt like these, though an alternative may be.
NO_RANK = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None"}
_UNITS = "first second third fourth fifth sixth seventh eighth ninth"
_TEENS = "thirteenth fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth"
ORDINALS = f"{_UNITS} tenth eleventh twelfth {_TEENS} twentieth".split()
# Only these words may stand beside a place: "2nd worst" and "Room 2" are not second.
PLACE = "choice|preference|pref|place|position|rank|ranked|priority|pick"
_AFTER = f"{PLACE}|option|best|favou?rite|most [a-z]+|choix|wahl|opción|keuze|scelta"
_WORDED_RANK = re.compile(
    rf"(?:(?:{PLACE}) ?[#:]? ?|[#=t])(?P<after_word>\d{{1,9}})"
    rf"|(?P<digits>\d{{1,9}})(?:st|nd|rd|th|er|re|e|ème|\.?[ºª°]|=|\.(?= ))"
    rf"(?:[ -]+(?:{_AFTER}))*"
    rf"|(?P<word>{'|'.join(ORDINALS)})(?:[ -]+(?:{_AFTER}))*"
)


class Reading(NamedTuple):
    """What the caller has said about the cells of the ballots."""

    na_values: set[str]
    last_values: set[str]
    tie_separator: str | None
    repeated: str
    case_variants: str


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
    if match["word"]:
        return ORDINALS.index(match["word"]) + 1
    return int(match["after_word"] or match["digits"])


def header_place(header: str) -> int:
    """Return one more than the place that a header names, or 0 if it names none."""
    parts = re.findall(r"[0-9]{1,9}|[a-z]+", header.lower())
    places = [ORDINALS.index(part) + 1 for part in parts if part in ORDINALS]
    places += [int(part) for part in reversed(parts) if part.isdigit()]
    return places[0] + 1 if places else 0


def parse_column(
    column: pd.Series, parse: Callable[[str], float | None], remedy: str
) -> pd.Series:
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
    return pd.Series(np.array(list(values.values()), float)[codes], column.index)


def parse_ranks(column: pd.Series, reading: Reading) -> NDArray:
    """Return a column's ranks, with NaN for unranked and infinity for last."""
    marks: dict[str | float | None, float] = {}
    for cells, meaning in (
        (NO_RANK | reading.na_values, np.nan),
        (reading.last_values, np.inf),
    ):
        marks |= dict.fromkeys([*cells, *map(plain_number, cells)], meaning)
    del marks[None]

    def parse(cell: str) -> float | None:
        number = plain_number(cell)  # A code matches by value: -99 is also -99.0.
        rank = worded_rank(cell) if number is None else number
        return marks.get(cell, marks.get(number, rank))

    remedy = (
        "If it means unranked, add it to na_values; if it means last, as for a "
        "non-finisher, to last_values. If the column holds no ranks, name it in "
        "id_column, or leave it out of columns. If the cells name alternatives, pass "
        f"layout='orderings'. {LIST_HINT} {TITLE_HINT}"
    )
    return parse_column(column, parse, remedy).to_numpy()

"""Lines under a table that are not voters: totals, notes and Markdown fences."""

import re
from collections.abc import Collection

import pandas as pd

from skpref._validation import warn
from skpref.datasets._names import fold

# A footer has at most this many lines, and is compared with this many rows above it.
_MAX_LINES, _ROWS_COMPARED = 20, 2000


def refuse_totals(ids: pd.Series, skip: Collection[int]) -> None:
    """Refuse a last row whose id says that it is the sum of the others."""
    if fold(ids.iloc[-1]) in ("total", "totals", "sum"):
        line = int(ids.index[-1])
        raise ValueError(
            f"Line {line} looks like a row of totals, not a voter. Pass over it with "
            f"skiprows={sorted([*skip, line - 1])}, or rename the voter."
        )


def warn_about_footer(
    table: pd.DataFrame, body: pd.DataFrame, skip: Collection[int]
) -> None:
    """Name the last lines that hold one cell, which is unlike those above it.

    An abstainer's id is like the other ids, and a ballot shares a word with others.
    """
    table, body = table.iloc[-_ROWS_COMPARED:], body.iloc[-_ROWS_COMPARED:]
    footer = []
    for at in range(len(table) - 1, max(len(table) - 1 - _MAX_LINES, 0), -1):
        filled = [(i, cell) for i, cell in enumerate(table.iloc[at]) if cell]
        if len(filled) > 1:
            break
        [(column, text)] = filled
        above, ballots = table.iloc[:at, column], body.iloc[:at]
        if (body.iloc[at] != "").any():
            words = _words(" ".join(pd.unique(ballots.values.ravel())))
            if not words.isdisjoint(_words(text)):
                break
        elif (voted := (ballots != "").any(axis=1)).any():
            above = above[voted]
        cells = above.unique()
        long = len(text) > 2 * max(map(len, cells)) + 2
        if long or _shape(text) not in map(_shape, cells):
            footer.append((int(table.index[at]), text))
    if footer:
        line, text = footer[-1]
        skipped = sorted([*skip, *(number - 1 for number, _ in footer)])
        warn(
            f"Line {line}: {text[:40]!r} is read as a voter, but looks like a footer. "
            f"If it is one, pass over it with skiprows={skipped}."
        )


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", fold(text)))


def _shape(text: str) -> str:
    """Reduce each run of letters to "a" and of digits to "0": "v-12" is "a-0"."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", text))

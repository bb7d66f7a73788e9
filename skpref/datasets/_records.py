"""The rows of a CSV file or a DataFrame, as trimmed strings with their line numbers."""

import csv
import sys
import unicodedata
from collections.abc import Container, Iterator
from itertools import chain, islice, repeat
from operator import add

import pandas as pd

# A row that is not empty: the line on which it starts, from 1, and its cells.
Record = tuple[int, tuple[str, ...]]


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: of accents' coding, and of spaces."""
    return unicodedata.normalize("NFC", text).replace("\xa0", " ")


def text_records(lines: list[str], sep: str, skip: Container[int]) -> Iterator[Record]:
    """Split lines into rows. To skip a row's first line is to skip all of it."""
    start, n = 0, len(lines)
    skipped = [line for line in range(n) if line in skip] if skip else []
    for end in [*skipped, n]:
        if end >= start:
            yield from _rows_between(lines, start, end, sep)
            start = end + _count_lines(lines, end, sep) if end < n else n


def _rows_between(lines: list[str], first: int, end: int, sep: str) -> Iterator[Record]:
    # A quote that is still open at the end swallows the blank line after it.
    source = chain(map(add, islice(lines, first, end), repeat("\n")), ["\n"])
    reader, start = csv.reader(source, delimiter=sep, skipinitialspace=True), first
    try:
        for row in reader:
            after = first + reader.line_num
            if after > end > start:
                break
            # Equal cells share one string, or a million ballots would take gigabytes.
            if any(cells := tuple(map(sys.intern, map(str.strip, row)))):
                yield start + 1, cells
            start = after
        if start < end == len(lines):
            raise csv.Error("a quote is never closed")
    except csv.Error as error:
        raise ValueError(
            f"Line {start + 1} is no row of a table ({error}). Check the file's "
            "quotes and sep."
        ) from error
    if start < end:
        raise ValueError(
            f"skiprows includes {end}, which is inside the row that starts on "
            f"line {start + 1}: it has a quoted line break. skiprows counts "
            f"the file's lines from 0, so {start} passes over that row."
        )


def _count_lines(lines: list[str], start: int, sep: str) -> int:
    """Return the length of the row at `start`; 1 for a title with a stray quote."""
    rest = (lines[i] + "\n" for i in range(start, len(lines)))
    reader = csv.reader(rest, delimiter=sep, skipinitialspace=True, strict=True)
    try:
        next(reader)
    except csv.Error:
        return 1
    return reader.line_num


def frame_records(frame: pd.DataFrame, skip: Container[int]) -> Iterator[Record]:
    """Return the rows of the sheet that `frame` was read from, its header first."""
    if frame.columns.nlevels > 1:
        raise ValueError("The DataFrame has several levels of column names. Keep one.")
    # That is what pandas calls a column whose header is empty.
    header = ["" if str(name).startswith("Unnamed: ") else name for name in frame]
    rows = frame.astype(object).itertuples(index=False, name=None)
    for at, row in enumerate([header, *rows]):
        if at not in skip and any(cells := tuple(map(_cell_text, row))):
            yield at + 1, cells


def _cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # One empty cell turns a column of whole numbers to floats.
    return "" if pd.isna(value) is True else sys.intern(tidy(str(value)).strip())

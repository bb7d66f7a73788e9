"""A CSV file or a DataFrame as a table of trimmed strings, indexed by line number."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, count, islice, takewhile
from operator import methodcaller
from typing import NamedTuple

import numpy as np
import pandas as pd

from skpref._validation import check_integer, listing
from skpref.datasets._files import PathLike, read_text
from skpref.datasets._rankings import check_size
from skpref.datasets._records import Record, frame_records, text_records, tidy

TITLE_HINT = "If there is a title above the header, pass over it with skiprows."
LIST_HINT = "If one cell holds a whole ballot, such as A;B;C, pass layout='list'."
# The header and the separator are sought in this many rows.
_ROWS_SEARCHED = 50
# A file of one column is split at a control character, which no text holds.
_NO_SEPARATOR = "\x01"


class Format(NamedTuple):
    """What the caller has said about a table."""

    sep: str | None
    skip: Collection[int]
    encoding: str
    headers: list[str]
    layout: str


def lines_to_skip(skiprows: int | Iterable[int]) -> Collection[int]:
    """Return the lines, from 0, that `skiprows` stands for."""
    if isinstance(skiprows, Iterable):
        return {check_integer("skiprows", line, 0) for line in skiprows}
    return range(check_integer("skiprows", skiprows, 0))


def read_table(source: PathLike | pd.DataFrame, form: Format) -> pd.DataFrame:
    """Return the rows under the header, without empty rows and unused columns."""
    if isinstance(source, pd.DataFrame):
        # An index that the caller names, as after index_col=0, is one of the columns.
        levels = [name for name in source.index.names if name in form.headers]
        levels = [name for name in levels if name not in source.columns]
        frame = source.reset_index(levels) if levels else source
        records = frame_records(_with_own_headers(frame, form), form.skip)
    elif isinstance(source, str | os.PathLike):
        records = _file_records(source, form)
    else:
        raise TypeError(
            f"path must be a file's path or a DataFrame; got {type(source).__name__}."
        )
    top = list(islice(records, _ROWS_SEARCHED))
    # Flat lists, since a million tuples would keep the garbage collector busy.
    lines, sizes = [], []
    flat: list[str] = []
    for line, row in chain(top[_find_header(top, form.headers) or 0 :], records):
        lines.append(line)
        sizes.append(len(row))
        flat += row
    if len(lines) < 2:
        raise ValueError("The file has no ballots. It needs a header and some rows.")
    check_size(len(lines), width := max(sizes), "Split the file.")
    cells = np.empty((len(lines), width), object)
    filled = np.arange(width) < np.array(sizes)[:, None]
    cells[filled], cells[~filled] = np.fromiter(flat, object, len(flat)), ""
    cells = cells.T[[any(column) for column in cells.T]].T
    return pd.DataFrame(cells[1:], np.array(lines[1:]), cells[0].tolist(), object)


def _with_own_headers(frame: pd.DataFrame, form: Format) -> pd.DataFrame:
    """Undo pandas' renaming of the repeated headers X, X, X to X, X.1, X.2.

    Columns that the caller names stay as they are, and so do alternatives that may be
    numbered, as "Python 3" and "Python 3.1" are.
    """
    headers = set(frame.columns)
    for name in [name for name in frame.columns if f"{name}.1" in headers]:
        copies = list(
            takewhile(headers.__contains__, (f"{name}.{i}" for i in count(1)))
        )
        numbered = form.layout in ("ranks", "marks") and str(name)[-1:].isdigit()
        if not numbered and {name, *copies}.isdisjoint(form.headers):
            frame = frame.rename(columns=dict.fromkeys(copies, name))
    return frame


def _file_records(path: PathLike, form: Format) -> Iterator[Record]:
    text, sep = tidy(read_text(path, form.encoding)), form.sep
    if not text.strip():
        raise ValueError(f"{path} is empty. It needs a header and some rows.")
    lines = text.split("\n")
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)
    if declared and 0 not in form.skip:
        lines[0], sep = "", declared[1] if sep is None else sep
    sep = _find_separator(lines, form) if sep is None else sep
    if not isinstance(sep, str) or len(sep) != 1:
        raise ValueError(f"sep must be a single character; got {sep!r}.")
    width = 1 + max(map(methodcaller("count", sep), lines))
    check_size(len(lines), width, "Split the file.")
    return text_records(lines, sep, form.skip)


def _find_header(records: list[Record], headers: list[str]) -> int | None:
    """Return the position of the row that has all of `headers`, below any titles."""
    wanted = {_header_text(name).casefold() for name in headers} - {""}
    rows = [[cell.casefold() for cell in cells if cell] for _, cells in records]
    for at, row in enumerate(rows):
        if wanted.issubset(row):
            # Otherwise these are values, in a ballot under a header with other names.
            under_titles = all(len(above) < len(row) for above in rows[:at])
            unique = all(map(wanted.isdisjoint, rows[at + 1 :])) and at + 1 < len(rows)
            return at if under_titles or unique else None
    return None


def _find_separator(lines: list[str], form: Format) -> str:
    """Choose the separator of the header by which most rows have its width."""
    scores, faults, lone_header = {}, [], False
    for sep in "\t;,":
        records: list[Record] = []
        try:
            records.extend(islice(text_records(lines, sep, form.skip), _ROWS_SEARCHED))
        except ValueError as error:
            faults.append(error)
        header = _find_header(records, form.headers)
        widths = [len(cells) for _, cells in records[header or 0 :]]
        lone_header |= widths[:1] == [1] and header is not None
        if widths and widths[0] > 1 and max(widths[1:], default=2) > 1:
            scores[sep] = header is not None, widths.count(widths[0])
    best = [sep for sep in scores if scores[sep] == max(scores.values())]
    if len(best) == 1:
        return best[0]
    if not best and lone_header and form.layout == "list":
        return _NO_SEPARATOR
    if faults:
        raise faults[0]
    found = f"may be {listing(best)}" if best else "is not a comma, semicolon or tab"
    raise ValueError(
        f"The separator of the header and the rows {found}. Name it with sep, and "
        f"check that quotes are closed. {TITLE_HINT} {LIST_HINT}"
    )


def _header_text(name: object) -> str:
    return tidy(str(name)).strip()


def find_column(table: pd.DataFrame, name: str, parameter: str) -> int:
    """Return the position of the column `name`, in any case if that is unambiguous."""
    wanted, headers = _header_text(name), list(table.columns)
    found = [i for i, header in enumerate(headers) if header == wanted] or [
        i for i, header in enumerate(headers) if header.casefold() == wanted.casefold()
    ]
    if len(found) != 1:
        raise ValueError(
            f"{parameter}={name!r} must match one column, but matches {len(found)} of "
            f"{listing(headers, 20)}. {TITLE_HINT}"
        )
    return found[0]

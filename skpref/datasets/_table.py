"""A CSV file or a DataFrame as a table of trimmed strings, indexed by line number."""

import csv
import io
import os
import re
import sys
import unicodedata
from collections.abc import Collection, Iterator
from functools import cache
from itertools import islice, repeat

import numpy as np
import pandas as pd

from skpref._data._columns import as_pandas
from skpref._validation import check_integer, listing
from skpref.datasets._files import PathLike, check_size, read_text

TITLE_HINT = "If there is a title above the header, pass over it with skiprows."
LIST_HINT = "If one cell holds a whole ballot, such as A;B;C, pass layout='list'."
_NO_BALLOTS = "The file is empty, or has no ballots. It needs a header and some rows."
# The header is sought in this many rows, and a footer is compared with this many.
_TOP_ROWS, _BOTTOM_ROWS = 50, 2000
# A row of the file: a line, or several if a quotation holds line breaks.
_ROW = re.compile(r'(?:[^"\n]+|(?<!\w)"[^"]*"(?!\w)|")*+\n')
# A row that is not empty: the line on which it starts, from 1, and its cells.
_Row = tuple[int, tuple[str, ...]]


def _tidy(value: object) -> str:
    """Return text without what nobody can see: accents' coding, and kinds of space."""
    return unicodedata.normalize("NFC", str(value)).replace("\xa0", " ")


def read_table(
    source: PathLike | pd.DataFrame,
    named: list[str],
    sep: str | None,
    skip: Collection[int],
    encoding: str,
    layout: str,
    columns_known: bool,
) -> pd.DataFrame:
    """Return the rows under the header, which is the row with the `named` columns.

    Empty rows and columns are left out.
    """
    wanted = {cell_text(name).casefold() for name in named} - {""}
    if isinstance(source := as_pandas(source), pd.DataFrame):
        rows = dict(_frame_rows(source, named, skip))
        header, sep = ",".join(str(name).replace(",", "") for name in source), ","
    elif isinstance(source, str | os.PathLike):
        text = _without_rows(_tidy(read_text(source, encoding)) + "\n", skip)
        text = re.sub(r"\n```[a-z]*(?=\n)", "\n", f"\n{text}")[1:]  # Markdown's fences.
        if declared := re.match(r'(?i)"?sep=(.)"?[,; \t]*(?=\n)', text):
            text, sep = text[declared.end() :], declared[1] if sep is None else sep
        header = _header_line(text, wanted)
        sep = _find_separator(header, text, layout) if sep is None else sep
        rows = dict(_text_rows(text, sep))
    else:
        raise TypeError(
            f"path must be a file's path or a DataFrame; got {type(source).__name__}."
        )
    lines = list(rows)[_count_titles([*islice(rows.values(), _TOP_ROWS)], wanted) :]
    if len(lines) < 2:
        raise ValueError(_NO_BALLOTS)
    sizes = [len(rows[line]) for line in lines]
    blanks = ("",) * max(sizes)
    sheet = np.array([rows[x] + blanks[len(rows[x]) :] for x in lines], object)
    sheet = sheet[:, [any(column) for column in sheet.T]]
    table = pd.DataFrame(sheet[1:], np.array(lines[1:]), sheet[0].tolist(), object)
    # A comma with a space after it, among others without, is likely inside a name. Each
    # leaves the rows a cell short, or empty if a spreadsheet has filled them up.
    n_cut = header.count(f"{sep} ") * (header.count(f"{sep} ") < header.count(sep))
    short = max(sizes[1:]) < table.shape[1]
    if layout == "ranks" and not columns_known:
        doubtful = short or (n_cut and (table.iloc[:, -n_cut:] == "").all(axis=None))
    else:
        doubtful = short and n_cut
    if doubtful:
        raise ValueError(
            f"The header is wider than every row: {listing(table.columns)}. Quote "
            f"each name that holds {sep!r}. If nobody filled in the last ones, "
            f"list the alternatives in columns, or end a row with {sep!r} for each."
        )
    return table


def _without_rows(text: str, skip: Collection[int]) -> str:
    """Leave blank lines in place of the rows that start on the lines in `skip`."""
    end = 0

    def blank(row: re.Match) -> str:
        nonlocal end
        start, end = end, end + row[0].count("\n")
        if start not in skip and any(line in skip for line in range(start, end)):
            raise ValueError(
                f"skiprows points inside the row that starts on line {start + 1}. It "
                f"has a quoted line break. To pass over that row, name {start}."
            )
        return "\n" * (end - start) if start in skip else row[0]

    return _ROW.sub(blank, text, count=max(skip) + 1) if skip else text


def _header_line(text: str, wanted: set[str]) -> str:
    """Return the row with the `wanted` cells, with "x" for each cell that is known."""
    names = map(re.escape, sorted(wanted)[:20])  # Enough to tell it from a title.
    cells = [rf'(?<![^,;\t]) *"?{name}"? *(?=[,;\t\n])' for name in names]
    filled = (row[0] for row in _ROW.finditer(text) if row[0].strip(',;" \t\n'))
    if len(rows := [row.casefold() for row in islice(filled, _TOP_ROWS)]) < 2:
        raise ValueError(_NO_BALLOTS)
    header = next((x for x in rows if all(re.search(c, x) for c in cells)), rows[0])
    known = re.compile("|".join(['"[^"]*"', *cells]))
    return known.sub(lambda x: " " * (x[0][0] == " ") + '"x"', header).rstrip("\n")


def _find_separator(header: str, text: str, layout: str) -> str:
    """Return the separator of the header's columns, which the rows must use too."""
    sniffer = csv.Sniffer()
    sniffer.preferred = ["\t", ";", ","]  # A name is likeliest to hold a comma.
    if shared := [x for x in sniffer.preferred if 0 < header.count(x) < text.count(x)]:
        return sniffer.sniff(header, "".join(shared)).delimiter
    if layout == "list":
        return "\x01"  # One column, as no text holds this control character.
    raise ValueError(
        "The header and the rows under it share no comma, semicolon or tab. Name the "
        f"separator with sep. {TITLE_HINT} {LIST_HINT}"
    )


def _text_rows(text: str, sep: str) -> Iterator[_Row]:
    if not isinstance(sep, str) or len(sep) != 1:
        raise ValueError(f"sep must be a single character; got {sep!r}.")
    # A quote that is still open at the end swallows the blank line after it.
    lines = io.StringIO(text + "\n").readlines()
    check_size(n := len(lines), 1 + max(map(str.count, lines, repeat(sep))))
    reader, start = csv.reader(lines, delimiter=sep, skipinitialspace=True), 0
    # Equal cells share one string, or a million ballots would take gigabytes.
    trim = cache(str.strip)
    try:
        for row in reader:
            if (end := reader.line_num) == n and end > start + 1:
                raise csv.Error("a quote is never closed")
            if any(cells := tuple(map(trim, row))):
                yield start + 1, cells
            start = end
    except csv.Error as error:
        raise ValueError(
            f"Line {start + 1} is no row of a table ({error}). Check the file's "
            "quotes and sep."
        ) from error


def _frame_rows(
    frame: pd.DataFrame, named: list[str], skip: Collection[int]
) -> Iterator[_Row]:
    """Return the rows of the sheet that `frame` was read from, its header first."""
    if frame.columns.nlevels > 1:
        raise ValueError("The DataFrame has several levels of column names. Keep one.")
    # An index that the caller names, as after index_col=0, is one of the columns.
    levels = [x for x in frame.index.names if x in named and x not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    # pandas calls an empty header "Unnamed: 0", and a repeated one "Ash.1".
    header = [re.sub("^Unnamed: .*", "", cell_text(name)) for name in frame]
    stems = {name: re.sub(r"(?<=\D)\.\d+$", "", name) for name in header}
    stems = {x: y for x, y in stems.items() if y in stems and not {x, y} & set(named)}
    header = [stems.get(name, name) for name in header]
    rows = frame.astype(object).itertuples(index=False, name=None)
    for at, row in enumerate([header, *rows]):
        if at not in skip and any(cells := tuple(map(cell_text, row))):
            yield at + 1, cells


def cell_text(value: object) -> str:
    """Spell a frame's cell as a file would. A blank in its column makes 3 a 3.0."""
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        value = int(value)
    missing = not isinstance(value, int | str) and pd.isna(value) is True
    return "" if missing else sys.intern(_tidy(value).strip())


def _count_titles(top: list[tuple[str, ...]], wanted: set[str]) -> int:
    """Return the number of rows above the one that has all the `wanted` headers."""
    rows = [[cell.casefold() for cell in cells if cell] for cells in top]
    for at, row in enumerate(rows):
        if wanted.issubset(row):
            # Otherwise these are values, in a ballot under a header with other names.
            under_titles = all(len(above) < len(row) for above in rows[:at])
            unique = all(map(wanted.isdisjoint, rows[at + 1 :])) and at + 1 < len(rows)
            return at if under_titles or unique else 0
    return 0


def find_column(table: pd.DataFrame, name: str, parameter: str) -> int:
    """Return the position of the column `name`, in any case if that is unambiguous."""
    wanted, headers = cell_text(name), list(table.columns)
    found = [i for i, header in enumerate(headers) if header == wanted] or [
        i for i, header in enumerate(headers) if header.casefold() == wanted.casefold()
    ]
    if len(found) != 1:
        raise ValueError(
            f"{parameter}={name!r} must match one column, but matches {len(found)} of "
            f"{listing(headers, 20)}. Check it, and sep. {TITLE_HINT}"
        )
    return found[0]


def without_footer(
    table: pd.DataFrame, body: list[int], skip: Collection[int], skipfooter: int | None
) -> pd.DataFrame:
    """Drop `skipfooter` rows, or else refuse totals, and lone cells unlike those above.

    An abstainer's id is like the other ids, and a ballot shares a word with others.
    """
    if skipfooter is not None:
        if (n_left := len(table) - check_integer("skipfooter", skipfooter, 0)) < 1:
            raise ValueError(f"skipfooter must leave one of the {len(table)} rows.")
        return table.iloc[:n_left]
    cells, lines = table.iloc[-_BOTTOM_ROWS:].to_numpy(), table.index[-_BOTTOM_ROWS:]
    labels = {cell.casefold() for cell in np.delete(cells[-1], body)}
    footer = [] if labels.isdisjoint(["total", "totals", "sum"]) else [lines[-1]]
    full = cells[:, 1:].astype(bool).any(axis=1)
    for at in range(len(cells) - 1, 1, -1):
        text, above = cells[at, 0], set(cells[full, 0] if full.any() else cells[:at, 0])
        if full[at] or text.isdigit() or _kinds(text) in map(_kinds, above):
            break
        if 0 in body and _words(text) & _words(" ".join(set(cells[:at, body].flat))):
            break
        footer.append(lines[at])
    if footer:
        skipped = sorted({*skip, *(int(line) - 1 for line in footer)})
        raise ValueError(
            f"Line {footer[-1]} looks like a footer or a row of totals. Pass over it "
            f"with skiprows={skipped}, or set skipfooter to zero if it is a voter."
        )
    return table


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


def _kinds(text: str) -> set[str]:
    """Return the signs in `text`, with "a" for any letter and "0" for any digit."""
    return set(re.sub(r"\d", "0", re.sub(r"[^\W\d_]", "a", text)))

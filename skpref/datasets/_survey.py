"""Reading the rankings that survey tools and spreadsheets export."""

from collections.abc import Iterable
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skpref._validation import MAX_VOTERS, check_option, listing
from skpref.datasets._cells import Reading, parse_column, plain_number
from skpref.datasets._files import PathLike
from skpref.datasets._footers import refuse_totals, warn_about_footer
from skpref.datasets._layouts import (
    check_choice_headers,
    check_tasks,
    from_lists,
    from_long,
    from_marks,
    from_orderings,
    from_ranks,
)
from skpref.datasets._rankings import bundle
from skpref.datasets._records import tidy
from skpref.datasets._table import (
    TITLE_HINT,
    Format,
    find_column,
    lines_to_skip,
    read_table,
)

_WIDE_LAYOUTS = {
    "ranks": from_ranks,
    "orderings": from_orderings,
    "list": from_lists,
    "marks": from_marks,
}


def read_rankings(
    path: PathLike | pd.DataFrame,
    layout: str,
    *,
    id_column: str | list[str] | None = None,
    count_column: str | None = None,
    columns: Iterable[str] | None = None,
    alternative_column: str = "alternative",
    rank_column: str = "rank",
    na_values: Iterable[str | float] = (),
    last_values: Iterable[str | float] = (),
    tie_separator: str | None = None,
    repeated: str = "error",
    case_variants: str = "error",
    sep: str | None = None,
    skiprows: int | Iterable[int] = 0,
    encoding: str = "utf-8",
    aggregate: bool = False,
    as_frame: bool = False,
) -> Bunch:
    """Read rankings from a CSV or TSV file with a header, or from a DataFrame.

    Parameters
    ----------
    path : str, path-like or DataFrame
        The file. A DataFrame is read as the sheet that it came from, so its column
        names are line 1.
    layout : {"ranks", "orderings", "list", "long", "marks"}
        ``"ranks"`` has a row per voter and a column per alternative, with cells such
        as ``2`` or ``2nd choice``. ``"orderings"`` has a row per voter, with the name
        of the first choice, the second, and so on. ``"list"`` has each ballot in one
        cell, as ``A;B;C``, ``A,B,C`` or ``A>B=C``. ``"long"`` has a row per voter and
        alternative, with its rank. ``"marks"`` has a row per voter and a column per
        alternative and rank, such as ``Ash:1``, with 1 if it is marked and else 0.
    id_column : str or list of str, default=None
        The column that identifies the voter, or several that together identify a
        ballot, such as a person and a task. For ``"long"``, None means "voter".
    count_column : str, default=None
        The column that says how many voters cast the ballot.
    columns : list of str, default=None
        The columns of ranks, those of choices from first to last, or the one of lists.
        None means all but `id_column` and `count_column`. Not for ``"long"``.
    alternative_column, rank_column : str
        For ``"long"``, the columns with the alternative's name and its rank.
    na_values : list of str or float, default=()
        Cells that mean unranked, besides empty ones. Where a rank is expected, "NA",
        "NaN" and the like do too; where a name is expected, they are names.
    last_values : list of str or float, default=()
        Ranks that mean last, such as "DNF". They tie one place below the worst rank
        in their row. For ``"ranks"`` and ``"long"``.
    tie_separator : str, default=None
        What stands between tied names in one cell, such as ``"|"``. None means "="
        for ``"list"``, and otherwise that a cell is one name. Not for ``"ranks"``
        or ``"marks"``.
    repeated : {"error", "first"}, default="error"
        Whether to refuse a voter who names an alternative again, or keep only its
        first mention, which is the best rank.
    case_variants : {"error", "merge", "keep"}, default="error"
        What to do about names that differ only in case, letter width or stray
        punctuation: refuse them, take them as one alternative under its commonest
        spelling, or keep them apart.
    sep : str, default=None
        The separator of columns. None follows a first line such as ``sep=;``, or else
        chooses among comma, semicolon and tab.
    skiprows : int or list of int, default=0
        The number of lines above the header, or the lines to skip, from 0. A row with
        a quoted line break is skipped whole with its first line. Titles above a
        header whose columns are named here are skipped anyway.
    encoding : str, default="utf-8"
        The file's text encoding.
    aggregate, as_frame : bool, default=False
        As in :func:`read_preflib`.

    Returns
    -------
    Bunch
        ``data``, ``counts`` and ``feature_names`` as from :func:`read_preflib`, with
        the file's own rank values. Alternatives keep the order of the columns for
        ``"ranks"`` and ``"marks"``, and are sorted otherwise. ``ids`` has each row's
        voter, as a tuple if `id_column` is a list. It is None if there is no id column
        or if `aggregate`.

    Examples
    --------
    >>> import pandas as pd
    >>> from skpref.datasets import read_rankings
    >>> sheet = pd.DataFrame({"who": ["Al", "Bo"], "order": ["B>A=C", "C>A"]})
    >>> poll = read_rankings(sheet, "list", id_column="who")
    >>> poll.feature_names, poll.ids.tolist()
    (['A', 'B', 'C'], ['Al', 'Bo'])
    >>> poll.data
    array([[ 2.,  1.,  2.],
           [ 2., nan,  1.]])
    """
    check_option("layout", layout, (*_WIDE_LAYOUTS, "long"))
    marks = _as_cells(na_values), _as_cells(last_values)
    reading = Reading(*marks, tie_separator, repeated, case_variants)
    _check_reading(reading, layout)
    several = isinstance(id_column, list | tuple)
    first_id, *more_ids = cast(list, id_column if several else [id_column]) or [None]
    given: dict[str, Any] = {"id_column": first_id, "count_column": count_column}
    if layout == "long":
        given |= {"alternative_column": alternative_column, "rank_column": rank_column}
        given["id_column"], columns = "voter" if first_id is None else first_id, None
    roles = {role: name for role, name in given.items() if name is not None}
    if columns is not None:
        columns = [columns] if isinstance(columns, str) else list(columns)
    roles |= {f"id_column[{i}]": name for i, name in enumerate(more_ids, 1)}
    skip, headers = lines_to_skip(skiprows), [*roles.values(), *(columns or [])]
    table = read_table(path, Format(sep, skip, encoding, headers, layout))

    at = {role: find_column(table, name, role) for role, name in roles.items()}
    cells = {role: table.iloc[:, position] for role, position in at.items()}
    ids, counts = cells.get("id_column"), pd.Series(1, table.index)
    if ids is not None:
        refuse_totals(ids, skip)
    if count_column is not None:
        counts = _parse_counts(cells["count_column"])
    keys = [column for role, column in cells.items() if role.startswith("id_column")]
    if several and keys:
        ids = pd.Series(list(zip(*keys, strict=True)), table.index)

    if layout == "long":
        others = table.iloc[:, np.setdiff1d(range(table.shape[1]), [*at.values()])]
        check_tasks(keys, cells["alternative_column"], others, reading)
        ranks, names, firsts = from_long(cells, keys, counts, reading)
        ids, counts = cast(pd.Series, ids).iloc[firsts], counts.iloc[firsts]
    else:
        body = _body(table, columns, set(at.values()))
        # pandas numbers the columns of a frame that has no header.
        numbered = isinstance(getattr(path, "columns", None), pd.RangeIndex)
        if layout == "orderings" and columns is None and not numbered:
            check_choice_headers(body)
        if layout == "list":
            _refuse_spilt_lists(table, body)
        ranks, names = _WIDE_LAYOUTS[layout](body, reading)
        warn_about_footer(table, body, skip)
    result = bundle(ranks, counts.tolist(), names, aggregate, as_frame)
    result.ids = None if ids is None or aggregate else ids.to_numpy().repeat(counts)
    return result


def _as_cells(values: Iterable[str | float]) -> set[str]:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return {tidy(str(value)).strip() for value in (values if several else [values])}


def _check_reading(reading: Reading, layout: str) -> None:
    check_option("repeated", reading.repeated, ("error", "first"))
    check_option("case_variants", reading.case_variants, ("error", "merge", "keep"))
    tie = reading.tie_separator
    if tie is not None and (
        not isinstance(tie, str) or not tie or layout in ("ranks", "marks")
    ):
        raise ValueError(
            "tie_separator must be text that stands between names, such as '|', in a "
            f"layout whose cells hold names; got {tie!r} for {layout!r}."
        )
    if reading.last_values and layout not in ("ranks", "long"):
        raise ValueError(
            f"last_values are ranks, but the cells of the layout {layout!r} hold "
            "none. Tie the last ones in one cell, and pass tie_separator."
        )
    if both := reading.na_values & reading.last_values:
        raise ValueError(
            f"na_values and last_values both hold {listing(sorted(both))}. Choose one."
        )


def _refuse_spilt_lists(table: pd.DataFrame, body: pd.DataFrame) -> None:
    """Refuse lists that were cut at the separator of the columns."""
    if table.columns[-1] == "" and body.columns[-1] != "":
        raise ValueError(
            f"Line {(table.iloc[:, -1] != '').idxmax()} has more cells than the "
            "header. Put quotes round a list that holds the separator of the columns."
        )


def _parse_counts(column: pd.Series) -> pd.Series:
    remedy = (
        f"A count is a whole number of voters, up to the limit of {MAX_VOTERS:,}, "
        "written without separators."
    )
    counts = parse_column(column, plain_number, remedy)
    # "1.000" is a thousand in much of the world.
    ambiguous = column.str.match(r"\d+\.000$")
    bad = ~counts.between(0, MAX_VOTERS) | (counts % 1 != 0) | ambiguous
    if bad.any():
        line = bad.idxmax()
        raise ValueError(f"Line {line}: the count is {column[line]!r}. {remedy}")
    return counts.astype(np.int64)


def _body(
    table: pd.DataFrame, columns: Iterable[str] | None, taken: set[int]
) -> pd.DataFrame:
    """Return the columns that hold the ballots."""
    if columns is not None:
        return table.iloc[:, [find_column(table, name, "columns") for name in columns]]
    body = table.iloc[:, [i for i in range(table.shape[1]) if i not in taken]]
    if "" in body.columns:
        unnamed = (body.loc[:, body.columns == ""] != "").any(axis=1)
        raise ValueError(
            f"Line {unnamed.idxmax()} has a value in a column with no header. "
            f"{TITLE_HINT} If that column numbers the rows, pass id_column=''."
        )
    if body.shape[1] == 0:
        raise ValueError("No column is left for the ballots. Check id_column and sep.")
    return body

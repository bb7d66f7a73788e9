"""Reading rankings from tables, in the five layouts that people export."""

import re
from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._data._dates import as_given, read_times
from skpref._data._ranks import find_codes
from skpref._validation import MAX_VOTERS, check_integer, check_option, listing
from skpref.datasets import _cells, _table
from skpref.datasets._cells import Options, find_list_separator, parse_ranks, split_list
from skpref.datasets._files import PathLike, blank_ranks, bundle
from skpref.datasets._table import TITLE_HINT, cell_text

# The rank matrix, and the names of its columns.
_Ballots = tuple[NDArray, list[str]]
# From this many rows on, a first row that shares no name with the others is no chance.
_LONG_FILE = 20
_SIGN_LAYOUTS = {
    "list_separator": ["list"],
    "tie_separator": ["orderings", "list", "long"],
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
    time_column: str | None = None,
    na_values: Iterable[str | float] = (),
    last_values: Iterable[str | float] = (),
    literal_values: Iterable[str | float] = (),
    list_separator: str | None = None,
    tie_separator: str | None = None,
    repeated: str = "error",
    case_variants: str = "error",
    sep: str | None = None,
    skiprows: int | Iterable[int] = 0,
    skipfooter: int | None = None,
    encoding: str = "utf-8",
    aggregate: bool = False,
    as_frame: bool = False,
    shuffle: bool = True,
) -> Bunch:
    """Read rankings from a CSV or TSV file with a header, or from a DataFrame.

    Parameters
    ----------
    path : str, path-like or DataFrame
        The file. A table of pandas, polars or Arrow is read as the sheet that it came
        from, so its column names are line 1.
    layout : {"ranks", "orderings", "list", "long", "marks"}
        ``"ranks"`` has a row per voter and a column per alternative, with cells such
        as ``2`` or ``2nd choice``. ``"orderings"`` has a row per voter, with the name
        of the first choice, the second, and so on. ``"list"`` has each ballot in one
        cell, as ``A;B;C``, ``A>B=C`` or ``1: A, 2: B``. ``"long"`` has a row per voter
        and alternative, with its rank. ``"marks"`` has a row per voter and a column per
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
    time_column : str, default=None
        For ``"long"``, a column of dates or numbers, which may be `id_column` too.
        ``data`` is then a DataFrame that begins with it and is in its order, for the
        ``time`` of :class:`~skpref.PlackettLuceEstimator`. Repeated lines count once.
    na_values : list of str or float, default=()
        Cells that mean unranked, besides empty ones. Where a rank is expected, "NA",
        "NaN" and the like do too; where a name is expected, "undervote" and the like.
    last_values : list of str or float, default=()
        Ranks that mean last, such as "DNF". They tie one place below the worst rank
        in their row. For ``"ranks"`` and ``"long"``.
    literal_values : list of str or float, default=()
        Cells that are one name or a true rank, though they look like something else,
        such as "Blank", "Gin & Tonic" or 99. An error lists those in doubt.
    list_separator : str, default=None
        For ``"list"``, what stands between the names. None chooses among semicolon,
        ">" or an arrow, line break, comma and bar.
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
    skipfooter : int, default=None
        The number of last rows that are no voters. None refuses any that look so.
    encoding, aggregate, as_frame, shuffle
        As in :func:`read_preflib`. Only a table with counts and no ids is shuffled.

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
    given = na_values, last_values, literal_values
    na, last, literal = (set(map(cell_text, _as_list(values))) for values in given)
    # pandas numbers the columns of a frame that has no header.
    numbered = isinstance(getattr(path, "columns", None), pd.RangeIndex)
    listed = numbered or columns is not None
    trust = listed, listed or (id_column, count_column) != (None, None)
    rules = list_separator, tie_separator, repeated, case_variants
    options = Options(layout, na, last, literal, *rules, *trust)
    _check_options(options)
    roles: dict[str, Any] = {"id_column": id_column, "count_column": count_column}
    roles |= {"time_column": time_column, "columns": columns}
    if layout == "long":
        roles |= {"alternative_column": alternative_column, "rank_column": rank_column}
        roles |= {"id_column": _as_list(id_column) or "voter", "columns": None}
    elif time_column is not None:
        raise ValueError(f"time_column is for layout='long'; got {layout!r}.")
    named = {role: _as_list(names) for role, names in roles.items()}
    if isinstance(skiprows, Iterable):
        skip: Collection[int] = {check_integer("skiprows", x, 0) for x in skiprows}
    else:
        skip = range(check_integer("skiprows", skiprows, 0))
    headers = [*chain(*named.values())]
    table = _table.read_table(path, headers, sep, skip, encoding, layout, listed)
    at = ([_table.find_column(table, x, role) for x in named[role]] for role in named)
    ids, counted, timed, *chosen = at
    body = _ballot_columns(table, [*chain(*chosen)], ids + counted, layout)
    table = _table.without_footer(table, body, skip, skipfooter)
    table = table.drop_duplicates() if timed else table  # A race entered twice.
    # What a row says of its ballot as a whole.
    facts = pd.DataFrame({"count": 1}, table.index)
    if counted:
        facts["count"] = _parse_counts(table.iloc[:, counted[0]])
    if timed:
        column, as_frame = table.iloc[:, timed[0]], True
        time, what = column.name, f"The column {column.name!r}"
        facts["time"], dated = read_times(column, what, lines=table.index)
        facts = facts.sort_values("time", kind="stable")
        table = table.loc[facts.index]
    if layout == "long":
        ranks, names, firsts = _from_long(table.iloc[:, ids + body], facts, options)
        table, facts = table.iloc[firsts], facts.iloc[firsts]
    else:
        ranks, names = _WIDE_LAYOUTS[layout](table.iloc[:, body], options)
    if timed:
        if time in names:
            raise ValueError(f"{what} has the name of an alternative. Rename it.")
        ranks, names = np.c_[facts["time"], ranks], [time, *names]
    counts, shuffle = facts["count"].tolist(), shuffle if counted and not ids else False
    result = bundle(ranks, counts, names, aggregate, as_frame, shuffle)
    if timed:
        result.data[time] = as_given(result.data[time].to_numpy(), dated)
        result.feature_names.remove(time)
    result.ids = None
    if ids and not aggregate:
        keys, several = table.iloc[:, ids], isinstance(id_column, list | tuple)
        voters = pd.MultiIndex.from_frame(keys) if several else keys.iloc[:, 0]
        result.ids = voters.to_numpy().repeat(counts)
    return result


def _as_list(values: Any) -> list:
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return list(values) if several else [] if values is None else [values]


def _check_options(options: Options) -> None:
    check_option("layout", options.layout, (*_WIDE_LAYOUTS, "long"))
    check_option("repeated", options.repeated, ("error", "first"))
    check_option("case_variants", options.case_variants, ("error", "merge", "keep"))
    for name, layouts in _SIGN_LAYOUTS.items():
        sign, fits = getattr(options, name), options.layout in layouts
        if sign is not None and not (fits and isinstance(sign, str) and sign):
            raise ValueError(
                f"{name} must be text that stands between names, in the layouts "
                f"{listing(layouts)}; got {sign!r} for {options.layout!r}."
            )
    if options.last_values and options.layout not in ("ranks", "long"):
        raise ValueError(
            f"last_values are ranks, but the cells of the layout {options.layout!r} "
            "hold none. Tie the last ones in one cell, and pass tie_separator."
        )
    if both := options.na_values & options.last_values:
        raise ValueError(
            f"na_values and last_values both hold {listing(sorted(both))}. Choose one."
        )


def _ballot_columns(
    table: pd.DataFrame, chosen: list[int], taken: list[int], layout: str
) -> list[int]:
    """Return the positions of the `chosen` columns, or else of all not `taken`."""
    body = chosen or [i for i in range(table.shape[1]) if i not in taken]
    if not body:
        raise ValueError("No column is left for the ballots. Check id_column and sep.")
    # A list that was cut at the separator of the columns spills into such a column.
    spilt = [table.shape[1] - 1] if layout == "list" else []
    for i in {*body, *spilt} - {*chosen, *taken}:
        if table.columns[i] == "":
            raise ValueError(
                f"Line {(table.iloc[:, i] != '').idxmax()} has more cells than names: "
                "a column has no header. If it numbers the rows, pass id_column=''. "
                f"Put quotes round a cell that holds the separator. {TITLE_HINT}"
            )
    if layout == "list" and len(body) > 1:
        raise ValueError(
            f"layout='list' reads one column, but there are {listing(table.columns)}. "
            "Name the one with the ballots in columns, or pass layout='orderings' if "
            f"each holds one choice. {TITLE_HINT}"
        )
    return body


def _parse_counts(column: pd.Series) -> NDArray:
    remedy = f"A count is a whole number up to {MAX_VOTERS:,}, with no separators."
    counts = _cells.parse_column(column, _cells.plain_number, remedy)
    # "1.000" is a thousand in much of the world.
    bad = (counts < 0) | (counts > MAX_VOTERS) | (counts % 1 != 0)
    if (bad := column[bad | column.str.endswith(".000")]).size:
        raise ValueError(f"Line {bad.index[0]}: the count is {bad.iloc[0]!r}. {remedy}")
    return counts.astype(np.int64)


def _from_ranks(body: pd.DataFrame, options: Options) -> _Ballots:
    """Read a column per alternative."""
    grid = _cells.split_headers(body.columns)
    if grid and None not in map(_cells.parse_mark, pd.unique(body.values.ravel())):
        raise ValueError(
            f"The columns {listing(body.columns, 4)} each stand for an alternative at "
            "one rank, and hold marks, not ranks. Pass layout='marks'."
        )
    headers, m = pd.Series(body.columns), body.shape[1]
    names = _cells.unify_spelling(headers, np.zeros(m), options.case_variants)
    if names.duplicated().any():
        raise ValueError(
            f"The header repeats {listing(names[names.duplicated()])}. Give each "
            "alternative one column."
        )
    ranks = np.column_stack([parse_ranks(x, options) for _, x in body.items()])
    if not options.columns_known and (extra := _is_no_alternative(ranks[:1000])).any():
        raise ValueError(
            f"The column {listing(names[extra])} looks like an id or a count. Name it "
            "in id_column or count_column, or list all the alternatives in columns."
        )
    return _settle_ranks(ranks, options), names.tolist()


def _is_no_alternative(ranks: NDArray) -> NDArray:
    """Mark the columns that number the rows, or that spoil rankings which are whole."""
    ranks, (n, m) = np.where(np.isinf(ranks), np.nan, ranks), ranks.shape
    running = (np.diff(ranks, axis=0) == 1).all(axis=0) & (n > 2 * m + 2)
    # If all cells of a row but one hold 1 to k, that one holds the rest of the sum.
    k = np.isfinite(ranks).sum(axis=1) - 1
    rest = np.nansum(ranks, axis=1) - k * (k + 1) / 2
    spoilt = np.mean((rest > 0) & (rest != k + 1)) > 0.5 and np.ptp(rest) > 0
    telling = spoilt and m > 2 and (n > 2 * m + 2 or rest.max() > m)
    return running | (telling & ((ranks == rest[:, None]).mean(axis=0) > 0.9))


def _settle_ranks(ranks: NDArray, options: Options) -> NDArray:
    """Refuse codes among the ranks, and tie the infinite ones last in their row."""
    rows, columns = np.nonzero(np.isinf(ranks))
    ranks[rows, columns] = np.nan
    codes = find_codes(ranks, in_file=True)
    if not options.literal_values.issuperset(map(str, codes)):
        raise ValueError(
            f"The file seems to use {listing(codes)} as a code. Pass na_values={codes} "
            f"if it means unranked, last_values={codes} if it means last, or "
            f"literal_values={codes} if it is a true rank."
        )
    ranks[rows, columns] = np.nan_to_num(np.fmax.reduce(ranks[rows], axis=1)) + 1
    return ranks


def _from_orderings(body: pd.DataFrame, options: Options) -> _Ballots:
    """Read a column per choice."""
    cells, places = body.to_numpy(), list(map(_cells.named_place, body.columns))
    rows, columns = np.nonzero(cells.astype(bool))
    entries = _entries(cells[rows, columns], rows, body.index[rows])
    labels, numbered = entries["label"], min(places) >= 0 and places == sorted(places)
    counting = list(map(_cells.named_place, cells[0])) == [*range(1, len(places) + 1)]
    _check_header(entries, set(body.columns), counting and not numbered, options)
    if not (options.columns_known or numbered) and sum(x >= 0 for x in places) > 1:
        raise ValueError(
            f"The columns {listing(body.columns)} do not run from the first choice to "
            "the last. List the choices, in order, in columns."
        )
    # "1st choice" is no alternative, but "T1" or "2nd" may be one.
    worded = [x for x in labels.unique() if _cells.worded_rank(x)]
    worded = [x for x in worded if " " in x or not (numbered or x[1:].isdigit())]
    if labels.isin(worded).sum() > len(labels) / 2:
        doubt = "looks like a place. For a column per alternative, pass layout='ranks'."
        _cells.refuse_names(labels, worded, options, doubt)
    return _in_order(entries, len(body), options)


def _from_lists(body: pd.DataFrame, options: Options) -> _Ballots:
    """Read a ballot per cell."""
    column = body.iloc[:, 0].mask(body.iloc[:, 0].isin(options.na_values), "")
    cells, tie = column.unique().tolist(), options.tie_separator or "="
    sep = options.list_separator or find_list_separator([*filter(None, cells)], tie)
    lists = column.map({cell: split_list(cell, sep) for cell in cells}.__getitem__)
    rows = np.arange(len(lists)).repeat(lists.map(len))
    entries = _entries([*chain(*lists)], rows, body.index[rows])
    header = set(split_list(str(column.name).replace(tie, sep), sep))
    like_header = len(lists.iloc[0]) == 1 or "," in column.iloc[0]
    _check_header(entries, header, like_header and len(lists) > 2, options)
    if sep.endswith(">"):  # Beside ">", "=" is surely a tie.
        options = options._replace(tie_separator=tie)
    return _in_order(entries, len(body), options)


def _entries(names: Any, rows: NDArray, lines: pd.Index) -> pd.DataFrame:
    """Return a label, a row and a rank for each name, indexed by its line."""
    labels = pd.Series(names, lines, object)
    return pd.DataFrame({"label": labels, "row": rows, "rank": np.arange(len(rows))})


def _check_header(
    entries: pd.DataFrame, header: set[str], like_header: bool, options: Options
) -> None:
    """Keep a ballot from being taken for the header, and a header for a ballot."""
    labels, rows = entries["label"], entries["row"].to_numpy()
    if header and header <= set(labels.unique()) and not options.columns_known:
        raise ValueError(
            f"The first row, {listing(sorted(header))}, looks like a ballot. Add a "
            "header above it or, if it is one, name the ballots' columns in columns."
        )
    # The rows that share no name with another. In a short file that may be chance.
    shared = np.bincount(rows, labels.duplicated(keep=False))
    alone = np.flatnonzero((shared == 0) & (np.bincount(rows) > 0))
    n_needed = 1 if like_header and not options.header_known else _LONG_FILE
    if 0 in alone and alone[-1] <= 1 and rows[-1] >= n_needed:
        doubt = f"is named by no other voter, so its line may be a header. {TITLE_HINT}"
        _cells.refuse_names(labels, labels[rows == 0], options, doubt)


def _in_order(entries: pd.DataFrame, n_rows: int, options: Options) -> _Ballots:
    """Rank each row's labels by their stated places, or else from 1 with no gaps."""
    if (placed := _cells.take_places(entries, options)) is not None:
        return _to_matrix(_cells.clean_names(placed, options), n_rows)
    entries = _cells.clean_names(entries, options)
    _cells.refuse_counts(entries["label"], entries["row"].to_numpy(), options)
    place = np.cumsum(np.diff(entries["rank"], prepend=-1) > 0)
    first = np.searchsorted(entries["row"], entries["row"])
    return _to_matrix(entries.assign(rank=place - place[first] + 1), n_rows)


def _from_marks(body: pd.DataFrame, options: Options) -> _Ballots:
    """Read a column per alternative and rank."""
    if (pairs := _cells.split_headers(body.columns)) is None:
        raise ValueError(
            "layout='marks' needs one column for each alternative at each rank, such "
            f"as Ash:1, Ash:2, Birch:1, Birch:2, but has {listing(body.columns)}. "
            "Name those of one contest in columns."
        )
    body, parse = body.mask(body.isin(options.na_values), ""), _cells.parse_mark
    remedy = "A marked cell is 1 or x, and others are 0, empty or among na_values."
    marked = [_cells.parse_column(x, parse, remedy) > 0 for _, x in body.items()]
    rows, columns = np.nonzero(np.transpose(marked))
    labels, places = map(np.array, zip(*pairs, strict=True))
    entries = _entries(labels[columns], rows, body.index[rows])
    entries["rank"] = places[columns]
    entries = _cells.without_repeats(entries.sort_values(["row", "rank"]), options)
    return _to_matrix(entries, len(body), pd.unique(labels).tolist())


def _from_long(
    table: pd.DataFrame, facts: pd.DataFrame, options: Options
) -> tuple[NDArray, list[str], NDArray]:
    """Read rows of ids, an alternative and its rank. Add each ballot's first row."""
    *ids, names, places = (column for _, column in table.items())
    for column in *ids, names:
        if (empty := column == "").any():
            raise ValueError(
                f"Line {empty.idxmax()} has nothing in the column {column.name!r}. "
                "Fill it in, or remove the line."
            )
    keys = [x.str.normalize("NFKC") for x in ids]
    rows = table.groupby(keys, sort=False).ngroup().to_numpy()
    firsts = np.unique(rows, return_index=True)[1]
    for fact, values in facts.items():
        if (differs := values != values.to_numpy()[firsts[rows]]).any():
            raise ValueError(
                f"Line {differs.idxmax()} gives its ballot another {fact} than its "
                "other lines do. Mend it or, if different ballots share an id, add "
                f"the column of {fact}s to id_column."
            )
    entries = _entries(names.to_numpy(), rows, table.index)
    entries["rank"] = parse_ranks(places, options)
    if options.repeated == "first":
        entries = entries.sort_values("rank", kind="stable")
    # A mark for no rank, such as 0, X or NA, may well be some alternative's name.
    marks = {x for x in options.na_values if re.fullmatch(r"\d+|\w", x)}
    marks |= options.na_values & _cells.NO_RANK
    options = options._replace(literal_values=options.literal_values | marks)
    ranks, alternatives = _to_matrix(_cells.clean_names(entries, options), len(firsts))
    return _settle_ranks(ranks, options), alternatives, firsts


def _to_matrix(entries: pd.DataFrame, n_rows: int, names: Any = None) -> _Ballots:
    labels = entries["label"]
    names = names or sorted(labels.unique(), key=lambda x: x.zfill(30 * x.isdigit()))
    ranks = blank_ranks(n_rows, len(names))
    ranks[entries["row"], pd.Index(names).get_indexer(labels)] = entries["rank"]
    return ranks, names


_WIDE_LAYOUTS = {
    "ranks": _from_ranks,
    "orderings": _from_orderings,
    "list": _from_lists,
    "marks": _from_marks,
}

"""From surveys with a row for each task to the long table, with one for each option."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype
from sklearn.utils import Bunch

from skpref._data._columns import as_pandas, in_order
from skpref._validation import listing
from skpref.datasets._table import cell_text

# An attribute's name, with an option after or before it.
_HEADER = r"{0}(?:[\W_]+|(?=[\dA-Z]))(.+)|(.+?)[\W_]+{0}"
# Headers this much alike, by difflib's ratio, differ by a letter or two.
_LIKENESS = 0.87


def choices_to_long(
    table: Any,
    attributes: Iterable[str] | Mapping,
    chosen: Any,
    *,
    worst: Any = None,
    available: str | Mapping | None = None,
    none: Any = None,
) -> Bunch:
    """Reshape a survey that has a column for each attribute and option.

    Parameters
    ----------
    table : DataFrame
        A row for each task, from pandas or polars. An option whose attributes are all
        blank was not offered. An option with no column for an attribute gets 0, or for
        text the level "(absent)".
    attributes : list of str, or dict
        Names such as ``"price"``, whose columns have the option after or before them:
        ``price.bus``, ``price_1``, ``price1`` or ``bus_price``. Or the columns by
        attribute and option, as in ``{"price": {"bus": "fare", "car": "fuel"}}``.
    chosen : label
        The column that names the chosen option.
    worst : label, default=None
        The column that names the worst option, if that was asked.
    available : str or dict, default=None
        Like one of `attributes`, for columns that are 0 where an option was not offered
        and 1 where it was.
    none : label, default=None
        What `chosen` holds if the person took nothing. Each task then gets such an
        option, with blank attributes.

    Returns
    -------
    Bunch
        ``data`` and ``target`` for :class:`~skpref.MixedLogitClassifier`. ``data`` has
        the table's other columns, ``task`` (the row's number, unless there was such a
        column), ``option`` and the attributes. ``option`` is categorical, which gives
        each option a constant; drop it if the options are mere positions.

    Examples
    --------
    >>> import pandas as pd
    >>> from skpref.datasets import choices_to_long
    >>> wide = pd.DataFrame({"id": [7], "price.bus": 2, "price.car": 5, "mode": "car"})
    >>> trips = choices_to_long(wide, ["price"], "mode")
    >>> trips.data.assign(y=trips.target)
       id  task option  price  y
    0   7     0    bus      2  0
    1   7     0    car      5  1
    """
    table = _read(table)
    answers = {"chosen": chosen} | ({} if worst is None else {"worst": worst})
    free = [name for name in table.columns if name not in answers.values()]
    if not isinstance(attributes, Mapping):
        names = [attributes] if isinstance(attributes, str) else attributes
        attributes = {name: name for name in names}
    groups = _find_groups(table, free, [*attributes.values(), available])
    flags, columns = groups[-1], dict(zip(attributes, groups, strict=False))
    options = list(dict.fromkeys(key for group in groups for key in group))
    if len(options) < 2 or not columns:
        raise ValueError(
            f"attributes must give the columns of two options or more; found "
            f"{listing(options) or 'none'}."
        )
    parts = []
    for option in options:
        cells = {x: table[own[option]] for x, own in columns.items() if option in own}
        part = pd.DataFrame(cells, table.index)
        offered = (part.map(cell_text) != "").any(axis=1) | (not cells)
        if option in flags:
            flag = table[flags[option]]
            if (odd := flag[~flag.isin([0, 1, False, True])]).size:
                raise ValueError(
                    f"Column {flag.name!r} must say with 0 or 1 whether an option was "
                    f"offered, but row {odd.index[0]} has {odd.iloc[0]}."
                )
            offered &= flag.to_numpy(bool)
        for name in columns.keys() - cells.keys():
            numeric = all(is_numeric_dtype(table[x]) for x in columns[name].values())
            part[name] = 0 if numeric else "(absent)"
        parts.append(part[offered].assign(option=option))
    if none is not None and cell_text(none) not in options:
        options.append(cell_text(none))
        parts.append(pd.DataFrame({"option": options[-1]}, table.index))
    long = pd.concat(parts).sort_index(kind="stable")[["option", *columns]]
    long["option"] = pd.Categorical(long["option"], options)
    used = [name for group in groups for name in group.values()]
    return _bundle(table, long, answers, used)


def best_worst_to_long(
    table: Any, shown: Any, best: Any = "best", worst: Any = "worst", *, sep: str = ";"
) -> Bunch:
    """Reshape a best-worst (MaxDiff) survey that has a row for each task.

    Parameters
    ----------
    table : DataFrame
        A row for each task, from pandas or polars.
    shown : label or list of labels
        The column that lists the items shown, or several columns with an item each.
        Blanks are passed over.
    best, worst : label, default="best" and "worst"
        The columns that name those items. Either may be blank, and ``worst=None``
        means that it was never asked.
    sep : str, default=";"
        What stands between the items, if one column lists them.

    Returns
    -------
    Bunch
        ``data`` and ``target`` for :class:`~skpref.MixedLogitClassifier`. ``data`` has
        the table's other columns, ``task`` (the row's number, unless there was such a
        column), and the categorical ``item``.

    Examples
    --------
    >>> import pandas as pd
    >>> from skpref.datasets import best_worst_to_long
    >>> wide = pd.DataFrame({"id": [7], "shown": "a;b;c", "best": "c", "worst": "a"})
    >>> survey = best_worst_to_long(wide, "shown")
    >>> survey.data["item"].tolist(), survey.target.tolist()
    (['a', 'b', 'c'], [-1, 0, 1])
    """
    table = _read(table)
    used = list(shown) if is_list_like(shown) else [shown]
    cells = [_column(table, name, "shown") for name in used]
    if len(cells) == 1:
        lists = [x if is_list_like(x) else cell_text(x).split(sep) for x in cells[0]]
        cells = [pd.Series(lists).explode()]
    items = pd.concat([x.map(cell_text) for x in cells]).sort_index(kind="stable")
    items = items[items != ""]
    if not items.index.has_duplicates:
        raise ValueError(
            f"No task shows two items; the first has {listing(items[:1])}. Name what "
            "stands between them in sep, or list several columns in shown."
        )
    if (again := items.reset_index().duplicated().to_numpy()).any():
        raise ValueError(
            f"Row {items.index[again][0]} shows {items[again].iloc[0]!r} twice. "
            "Correct the row, or drop it."
        )
    levels = sorted(in_order(items), key=lambda x: x.zfill(30) if x.isdigit() else x)
    long = pd.DataFrame({"item": pd.Categorical(items, levels)}, items.index)
    answers = {"best": best} | ({} if worst is None else {"worst": worst})
    return _bundle(table, long, answers, used)


def _read(table: Any) -> pd.DataFrame:
    table = as_pandas(table)
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"table must be a DataFrame; got {type(table).__name__}. Read a file with "
            "pandas.read_csv."
        )
    if table.empty or table.columns.has_duplicates:
        raise ValueError("table must have some rows, and no column name twice.")
    named = [name for name in table.index.names if name not in (None, *table.columns)]
    return (table.reset_index(named) if named else table).reset_index(drop=True)


def _column(table: pd.DataFrame, name: Any, parameter: str) -> pd.Series:
    if name not in list(table.columns):
        raise ValueError(
            f"{parameter} names {name!r}, but the columns are "
            f"{listing(table.columns, 20)}."
        )
    return table[name]


def _find_groups(table: pd.DataFrame, free: list, wanted: list) -> list[dict]:
    """Return the columns by option, for each name or ready mapping in `wanted`."""
    if wrong := [x for x in wanted if not isinstance(x, str | Mapping | None)]:
        raise TypeError(
            "attributes must be a list of names, or map each name to a dict from "
            f"options to columns; got {wrong[0]!r}."
        )
    # The longest come first: "price_sq.bus" is not of "price".
    stems = sorted((x for x in wanted if isinstance(x, str)), key=len, reverse=True)
    found: dict[str, dict] = {stem: {} for stem in stems}
    for name in free:
        for stem, group in found.items():
            if match := re.fullmatch(_HEADER.format(re.escape(stem)), cell_text(name)):
                if group.setdefault(option := match[1] or match[2], name) != name:
                    raise ValueError(
                        f"Both {group[option]!r} and {name!r} could be the {stem!r} of "
                        f"{option!r}. Drop one, or pass attributes as a dict."
                    )
                break
    if lacking := [stem for stem in found if not found[stem]]:
        raise ValueError(
            f"No column is named for {listing(lacking)} and an option, as in "
            f"'{lacking[0]}.1'; the columns are {listing(table.columns, 20)}."
        )
    _refuse_misspelt(list(found.values()), free)
    return [
        found[x]
        if isinstance(x, str)
        else {cell_text(k): _column(table, x[k], "attributes").name for k in x or ()}
        for x in wanted
    ]


def _refuse_misspelt(groups: list[dict], free: list) -> None:
    """Refuse a header that nearly names an attribute for an option that lacks it."""
    uses = Counter(option for group in groups for option in group)
    placed = {x for group in groups for key, x in group.items() if uses[key] > 1}
    for group, option in product(groups, uses):
        if option in group:
            continue
        # The header that it would have, to judge by another option's.
        other, header = next(iter(group.items()))
        expected = option.join(str(header).rsplit(other, 1))
        elsewhere = {x for g in groups if g is not group for x in g.values()}
        loose = {str(x).lower(): x for x in free if x not in placed | elsewhere}
        if close := get_close_matches(expected.lower(), loose, 1, _LIKENESS):
            raise ValueError(
                f"There is no column {expected!r}, but there is {loose[close[0]]!r}. "
                "Correct the header, or pass attributes as a dict of the columns."
            )


def _bundle(
    table: pd.DataFrame, long: pd.DataFrame, answers: dict, used: list
) -> Bunch:
    """Mark the answers among the options in the first column of `long`."""
    rows, options = long.index, long.iloc[:, 0].to_numpy(object)
    target = np.zeros(len(long), np.int64)
    columns = [_column(table, name, role) for role, name in answers.items()]
    cells = [column.map(cell_text).to_numpy(object) for column in columns]
    unanswered = np.all([x == "" for x in cells], axis=0)
    for name, given, mark in zip(answers.values(), cells, (1, -1), strict=False):
        hits = (given[rows] == options) & (target == 0)
        missed = np.bincount(rows[hits], minlength=len(table)) == 0
        if len(wrong := np.flatnonzero(missed & ((given != "") | unanswered))):
            raise ValueError(
                f"In rows {listing(wrong)}, {name!r} names none of the options that "
                f"were left to pick: row {wrong[0]} has {given[wrong[0]]!r}, and "
                f"offers {listing(options[(rows == wrong[0]) & (target == 0)])}. Map "
                "the answers to those names, or drop the unanswered rows."
            )
        target[hits] = mark
    others = table.drop(columns=[*used, *answers.values()])
    if "task" not in others:
        others["task"] = table.index
    if clash := [name for name in long if name in others]:
        raise ValueError(
            f"The long table needs the column names {listing(clash)}, which table has "
            "already. Rename or drop those."
        )
    pieces = others.iloc[rows], long
    data = pd.concat([piece.reset_index(drop=True) for piece in pieces], axis=1)
    return Bunch(data=data, target=pd.Series(target, name="chosen"))

"""Reading the ranker's data: which columns of X are whose, and the form of y."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like
from scipy.stats import iqr
from sklearn.utils import check_array, check_consistent_length

from skpref._data._ballots import Ballots
from skpref._data._columns import (
    as_pandas,
    check_same_names,
    column_names,
    find_column,
    plain,
    read_numbers,
)
from skpref._data._ranks import check_ranks, check_values
from skpref._validation import listing
from skpref.choice._model import find_labels, place_labels

_ENCODE = "Drop it, or encode it, for example with OneHotEncoder."


class Target(NamedTuple):
    """The alternatives' labels, and the form of y in `fit`.

    That is ``"choices"``, or for ranks ``"frame"`` or ``"array"``. `last` says that
    what a ballot leaves out is below all that it ranks.
    """

    labels: NDArray
    form: str
    last: bool

    @classmethod
    def of(cls, y: Any, weights: NDArray, last: bool) -> "Target":
        """Find the alternatives in training data."""
        if is_matrix(y):
            if (names := column_names(y)) is not None:
                return cls(names, "frame", last)
            return cls(plain(range(np.asarray(y).shape[1])), "array", last)
        remedy = "Pass first choices, or a column of ranks for each alternative."
        labels = find_labels(y, weights, remedy)
        if len(labels) < 2:
            raise ValueError(
                f"y has only one class, {labels[0]!r}, and names no other alternative. "
                "Pass a rank matrix with a column for each, and unranked='last'."
            )
        return cls(labels, "choices", True)

    def read(self, y: Any, weights: NDArray) -> Ballots:
        """Return the ballots of the rows that have some weight."""
        rows, m = np.flatnonzero(weights), len(self.labels)
        if not is_matrix(y):
            items = place_labels(y, weights, self.labels, "Fit on rows that have all.")
            starts, blocks = np.arange(len(rows) + 1), np.ones(len(rows), np.int16)
            return Ballots(starts, items.astype(np.int16), blocks, m, True)
        ranks = check_ranks(y, "y")
        check_consistent_length(weights, ranks)
        if ranks.shape[1] != m:
            raise ValueError(
                f"y has {ranks.shape[1]} columns, but had {m} alternatives in fit."
            )
        if self.form != "array":
            check_same_names(self.labels, column_names(y), "fit")
        check_values(ranks[rows], weights[rows], "y", self.last)
        return Ballots.from_ranks(ranks[rows], self.last)


def is_matrix(y: Any) -> bool:
    """Tell ranks from first choices."""
    try:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    except ValueError:  # Rows of different lengths, for which the remedy is known.
        shape = check_ranks(y, "y").shape
    return len(shape) == 2 and shape[1] > 1


class Layout(NamedTuple):
    """Where the features are, and their names.

    `own` numbers columns of X. So does `varying`, by (feature, alternative); `fixed`
    has the same axes and holds the alternatives' own features.
    """

    own: NDArray
    varying: NDArray
    fixed: NDArray
    own_names: NDArray
    shared_names: NDArray

    @classmethod
    def of(
        cls, varying: Any, alternative_features: Any, columns: NDArray, target: Target
    ) -> "Layout":
        """Check the two parameters against the names of X's columns and y's labels."""
        if not isinstance(varying, Mapping | None):
            raise TypeError(
                "varying must map a name to one column of X per alternative, as in "
                f"{{'price': ['price.bus', 'price.car']}}; got {varying!r}."
            )
        varying, labels = varying or {}, target.labels
        found = [_find(name, group, columns, labels) for name, group in varying.items()]
        places = np.array(found, np.int64).reshape(-1, len(labels))
        own = np.setdiff1d(np.arange(len(columns)), places)
        fixed, names = _read_fixed(alternative_features, target)
        return cls(own, places, fixed, columns[own], plain([*varying, *names]))

    def read(self, columns: list, names: NDArray) -> NDArray:
        """Return X with axes (column, voter). Only columns in `varying` may be NaN."""
        numbers = np.empty((len(columns), n := len(columns[0])))
        for i, (column, name) in enumerate(zip(columns, names, strict=True)):
            numbers[i] = read_numbers([column], [name], n, _ENCODE, i in self.varying)
        gaps = np.flatnonzero(np.isnan(numbers).any(axis=0))
        if len(rows := gaps[~self.offered(numbers[:, gaps]).any(axis=0)]):
            raise ValueError(
                f"Nothing is on offer in rows {listing(rows)} of X: every alternative "
                "has NaN in some column of varying. Fill in the cells, or drop the "
                "rows."
            )
        return numbers

    def offered(self, numbers: NDArray) -> NDArray:
        """Mark by (alternative, voter) what has no NaN."""
        return ~np.isnan(numbers)[self.varying].any(axis=0)

    def check_units(self, numbers: NDArray) -> None:
        """Refuse a feature in `varying` whose columns each have a unit of their own."""
        for name, places in zip(self.shared_names, self.varying, strict=False):
            columns = [x[x == x] for x in numbers[np.unique(places)]]
            if _have_own_units([x for x in columns if len(x) and np.ptp(x) > 0]):
                raise ValueError(
                    f"Each column of varying[{name!r}] has been scaled on its own, so "
                    "equal values do not mean the same. Pass them unscaled: the ranker "
                    "standardises features itself. If they do share a unit, multiply "
                    "them all by 10."
                )


def _have_own_units(columns: list[NDArray]) -> bool:
    """Tell whether columns with different, unround values all have a spread of 1."""
    # A maximum of 1 that several rows reach may be the end of a natural scale.
    spreads = [[x.std(), x.std(ddof=1), iqr(x), x[x > 1 - 1e-6].sum()] for x in columns]
    if len(columns) < 2 or not np.isclose(spreads, 1, 0, 1e-6).all(axis=0).any():
        return False
    levels = [np.unique(x.round(6)) for x in columns]
    alike = all(np.array_equal(levels[0], x) for x in levels)
    return not alike and any((x.round(3) != x).any() for x in levels)


def _find(name: object, group: Any, columns: NDArray, labels: NDArray) -> list[int]:
    """Return the places in X of one entry of `varying`, in the alternatives' order."""
    what, named = f"varying[{name!r}]", isinstance(group, Mapping)
    listed = is_list_like(group, allow_sets=False) and len(group) == len(labels)
    if not listed or (named and set(group) != set(labels)):
        raise ValueError(
            f"{what} must give one column of X for each of the {len(labels)} "
            f"alternatives {listing(labels)}, in a dict or in that order; got "
            f"{group!r}. If nobody chose an alternative, pass y as a rank matrix, "
            "with unranked='last'."
        )
    keys = [group[label] for label in labels] if named else group
    found = [find_column(key, columns, f"Each entry of {what}") for key in keys]
    if not named and _name_another_order(columns[found], labels):
        raise ValueError(
            f"{what} has the order {listing(columns[found])}, but the alternatives "
            f"have the order {listing(labels)}. Put it in their order, or pass a dict "
            "that maps each alternative to its column."
        )
    return found


def _name_another_order(names: NDArray, labels: NDArray) -> bool:
    """Notice "price.car", "price.bus" for the alternatives "bus", "car"."""
    given, wanted = _stems(names), _stems(labels)
    moved = [x for x, y in zip(given, wanted, strict=True) if x != y and x in wanted]
    # Numbers may count from 0 in one list and from 1 in the other.
    words = [x for x in moved if not x.isdigit() and given.count(x) == 1]
    shuffled = bool(words or (moved and sorted(given) == sorted(wanted)))
    return shuffled and all(isinstance(name, str) for name in names)


def _stems(names: Any) -> list[str]:
    """Remove the beginning and the end that all the names share."""
    stems = [str(name).strip().casefold() for name in names]
    for _ in range(2):
        letters = enumerate(zip_longest(*stems))
        start = next((i for i, column in letters if len(set(column)) > 1), 0)
        stems = [stem[start:][::-1] for stem in stems]
    return stems


def _read_fixed(table: Any, target: Target) -> tuple[NDArray, list]:
    """Return `alternative_features` by (feature, alternative), and their names."""
    labels, table, names = target.labels, as_pandas(table), None
    if table is None:
        return np.empty((0, len(labels))), []
    if isinstance(table, pd.DataFrame | pd.Series):
        table = _match_rows(pd.DataFrame(table), target)
        names = list(table.columns)
    rule = (
        "alternative_features must be a matrix of numbers with a row for each of the "
        f"{len(labels)} alternatives, in the order {listing(labels)}"
    )
    try:
        values = check_array(table, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{rule}. ({error})") from error
    if len(values) != len(labels):
        raise ValueError(f"{rule}; got {len(values)} rows.")
    default = [f"alternative_features[{i}]" for i in range(values.shape[1])]
    return values.T.copy(), names or default


def _match_rows(table: pd.DataFrame, target: Target) -> pd.DataFrame:
    """Put the rows in the alternatives' order, unless they have no names or are so."""
    index, labels = plain(table.index).tolist(), target.labels
    if table.index.is_unique and set(labels) <= set(index):
        return table.iloc[[index.index(label) for label in labels]]
    # The columns of an array have no names, only numbers.
    unnamed = target.form == "array" and (
        table.index.is_monotonic_increasing or set(labels).isdisjoint(index)
    )
    default = isinstance(table.index, pd.RangeIndex) and index[:2] == [0, 1]
    if unnamed or default or _stems(index) == _stems(labels):
        return table
    lacking = [label for label in labels if label not in index]
    fault = f"lacks {listing(lacking)}" if lacking else "repeats a label"
    raise ValueError(
        f"The index of alternative_features, {listing(index)}, {fault}, so its rows "
        f"cannot be matched to the alternatives {listing(labels)}. Correct it, or pass "
        ".to_numpy() with the rows in their order."
    )

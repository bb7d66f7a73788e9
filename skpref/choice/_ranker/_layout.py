"""Which columns of X describe the voter, and which describe the alternatives."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like
from sklearn.utils import check_array

from skpref._data._columns import plain
from skpref._validation import listing, warn
from skpref.choice._ranker._design import Features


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
        cls, varying: Any, alternative_features: Any, columns: NDArray, labels: NDArray
    ) -> "Layout":
        """Check the two parameters against the names of X's columns and y's labels."""
        if not isinstance(varying, Mapping | None):
            raise TypeError(
                "varying must map a name to one column of X per alternative, as in "
                f"{{'price': ['price.bus', 'price.car']}}; got {varying!r}."
            )
        varying = varying or {}
        found = [_find(name, group, columns, labels) for name, group in varying.items()]
        places = np.array(found, np.int64).reshape(-1, len(labels))
        own = np.setdiff1d(np.arange(len(columns)), places)
        fixed, names = _read_fixed(alternative_features, labels)
        return cls(own, places, fixed, columns[own], plain([*varying, *names]))

    def arrange(self, numbers: NDArray) -> Features:
        """Sort out X, which is given with axes (column, voter)."""
        n = numbers.shape[1]
        fixed = np.broadcast_to(self.fixed[..., None], (*self.fixed.shape, n))
        own = np.vstack([np.ones(n), numbers[self.own]])
        return Features(own, np.concatenate([numbers[self.varying], fixed]))


def _find(name: object, group: Any, columns: NDArray, labels: NDArray) -> list[int]:
    """Return the places in X of one entry of `varying`."""
    ordered = is_list_like(group, allow_sets=False) and not isinstance(group, Mapping)
    if not ordered or len(group) != len(labels):
        raise ValueError(
            f"varying[{name!r}] must list one column of X for each of the "
            f"{len(labels)} alternatives, in the order {listing(labels)}; got "
            f"{group!r}. If nobody chose an alternative, pass y as a rank matrix, "
            "with unranked='last'."
        )
    places = {column: place for place, column in enumerate(columns)}
    if all(isinstance(column, str) for column in columns):
        places |= {place: place for place in range(len(columns))}
    if unknown := [column for column in group if column not in places]:
        raise ValueError(
            f"varying[{name!r}] names {listing(unknown)}, but the columns of X are "
            f"{listing(columns)}. In a Pipeline, keep the names with "
            "set_output(transform='pandas'), or give column numbers."
        )
    found = [places[column] for column in group]
    _warn_if_shuffled(f"varying[{name!r}]", columns[found], labels)
    return found


def _read_fixed(table: Any, labels: NDArray) -> tuple[NDArray, list]:
    """Return `alternative_features` by (feature, alternative), and their names."""
    if table is None:
        return np.empty((0, len(labels))), []
    names = None
    if isinstance(table, pd.DataFrame | pd.Series):
        table = pd.DataFrame(table)
        names = list(table.columns)
        if table.index.is_unique and set(labels) <= set(table.index):
            if not isinstance(table.index, pd.RangeIndex) or len(table) == len(labels):
                table = table.iloc[table.index.get_indexer(labels)]
        else:
            _warn_if_shuffled("alternative_features", plain(table.index), labels)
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


def _warn_if_shuffled(what: str, names: NDArray, labels: NDArray) -> None:
    """Notice "price.car", "price.bus" for the alternatives "bus", "car"."""
    if all(isinstance(name, str) for name in names):
        given, wanted = _stems(names), _stems(labels)
        if given != wanted and sorted(given) == sorted(wanted):
            warn(
                f"{what} has the order {listing(names)}, but is matched by position to "
                f"the alternatives {listing(labels)}. Put it in their order."
            )


def _stems(names: NDArray) -> list[str]:
    """Remove the beginning and the end that all the names share."""
    stems = [str(name).casefold() for name in names]
    for _ in range(2):
        letters = enumerate(zip_longest(*stems))
        start = next((i for i, column in letters if len(set(column)) > 1), 0)
        stems = [stem[start:][::-1] for stem in stems]
    return stems

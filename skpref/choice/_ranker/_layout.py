"""Which columns of X describe the voter, and which describe the alternatives."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like
from sklearn.utils import check_array

from skpref._data._columns import as_pandas, plain, read_numbers
from skpref._validation import listing, warn
from skpref.choice._ranker._design import Features
from skpref.choice._ranker._target import Target

_ENCODE = "Drop it, or encode it, for example with OneHotEncoder."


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
        numbers, gaps = (
            np.empty((len(columns), len(columns[0]))),
            set(self.varying.flat),
        )
        for i, out in enumerate(numbers):
            one = slice(i, i + 1)
            out[:] = read_numbers(
                columns[one], names[one], len(out), _ENCODE, i in gaps
            )
        offered = self.offered(numbers)
        if offered is not None and len(rows := np.flatnonzero(~offered.any(axis=0))):
            raise ValueError(
                f"Nothing is on offer in rows {listing(rows)} of X: every alternative "
                "has NaN in some column of varying. Fill in the cells, or drop the "
                "rows."
            )
        return numbers

    def offered(self, numbers: NDArray) -> NDArray | None:
        """Mark by (alternative, voter) what has no NaN. None means everything."""
        gaps = np.isnan(numbers)
        return ~gaps[self.varying].any(axis=0) if gaps.any() else None

    def arrange(self, numbers: NDArray) -> Features:
        """Sort out X, with 0 for the features of what was not offered."""
        n = numbers.shape[1]
        fixed = np.broadcast_to(self.fixed[..., None], (*self.fixed.shape, n))
        own = np.vstack([np.ones(n), numbers[self.own]])
        varying = np.nan_to_num(numbers[self.varying], copy=False)
        return Features(own, np.concatenate([varying, fixed]))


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
    """Put the rows in the alternatives' order, if the index names them."""
    index, labels = plain(table.index), target.labels
    if isinstance(table.index, pd.RangeIndex) and list(index) == [*range(len(index))]:
        same = set(index) == set(labels)
        return table.iloc[labels.astype(int)] if same else table
    places = {label: place for place, label in enumerate(index)}
    if len(places) == len(index) and set(labels) <= set(places):
        return table.iloc[[places[label] for label in labels]]
    given, wanted = ([str(x).strip().casefold() for x in xs] for xs in (index, labels))
    overlap = not set(given).isdisjoint(wanted) or not set(index).isdisjoint(labels)
    # The columns of an array have no names, only numbers.
    unnamed = target.form == "array" and (
        not overlap or table.index.is_monotonic_increasing
    )
    if unnamed or given == wanted or _stems(index) == _stems(labels):
        return table
    if overlap:
        lacking = [label for label in labels if label not in places]
        fault = f"lacks {listing(lacking)}" if lacking else "repeats a label"
        raise ValueError(
            f"The index of alternative_features, {listing(index)}, {fault}, so its "
            f"rows cannot be matched to the alternatives {listing(labels)}. Correct "
            "it, or pass .to_numpy() with the rows in their order."
        )
    warn(
        f"alternative_features is indexed by {listing(index)}, which names none of the "
        f"alternatives {listing(labels)}, so it is matched by position. Index it by "
        "them, or pass .to_numpy() with the rows in their order."
    )
    return table


def _warn_if_shuffled(what: str, names: NDArray, labels: NDArray) -> None:
    """Notice "price.car", "price.bus" for the alternatives "bus", "car"."""
    if all(isinstance(name, str) for name in names):
        given, wanted = _stems(names), _stems(labels)
        # Numbers may count from 0 in one list and from 1 in the other.
        moved = [
            stem
            for stem, own in zip(given, wanted, strict=True)
            if stem != own and stem in wanted
        ]
        words = [x for x in moved if not x.isdigit() and given.count(x) == 1]
        if words or (moved and sorted(given) == sorted(wanted)):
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

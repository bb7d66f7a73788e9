"""Reading the columns of a user's table: their names, labels and numbers."""

import sys
from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.validation import validate_data

from skpref._validation import listing


class Labels(NamedTuple):
    """A column as ``values[codes]``, except that a missing entry has the code -1."""

    codes: NDArray
    values: NDArray

    @classmethod
    def read(cls, column: Any) -> "Labels":
        """Read a Series or a 1-D array of hashable values."""
        if isinstance(getattr(column, "array", None), pd.arrays.StringArray):
            column = np.asarray(column)  # pandas hashes these twice as fast.
        codes, values = pd.factorize(column)
        return cls(codes, plain(values.tolist()))

    def among(self, known: NDArray) -> NDArray:
        """Return each entry's place in `known`, or -1."""
        places = {value: place for place, value in enumerate(known)}
        return np.array([*(places.get(x, -1) for x in self.values), -1])[self.codes]

    def missing(self) -> NDArray:
        """Return the rows that are NaN, infinite or blank."""
        void = [
            not x.strip() if isinstance(x, str) else x in (np.inf, -np.inf)
            for x in self.values
        ]
        return np.flatnonzero(np.array([*void, True])[self.codes])

    def used(self, weights: NDArray) -> list:
        """Return the values of the rows that have some weight."""
        return self.values[np.bincount(self.codes, weights) > 0].tolist()


def column_names(X: Any) -> NDArray | None:
    """Return the column labels of a DataFrame, of whatever type, or else None."""
    return plain_names(X.columns) if hasattr(X, "columns") else None


def plain_names(labels: Iterable) -> NDArray:
    """Return labels with each kind of string as ``str``, as scikit-learn needs."""
    plain = (str.__str__(x) if isinstance(x, str) else x for x in labels)
    return np.fromiter(plain, dtype=object)


def check_same_names(expected: Any, found: Any, what: str) -> None:
    """Refuse named columns that differ from the `expected` ones, if both have names."""
    if expected is not None and found is not None and list(expected) != list(found):
        raise ValueError(
            f"The columns must be the same as in {what}, in the same order: expected "
            f"{listing(expected)}; got {listing(found)}. Select them by name."
        )


def label_index(labels: Iterable, name: str) -> pd.Index:
    """Return the index of a table of results, in which a tuple is one label."""
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def plain(values: Iterable) -> NDArray:
    """Return an array of objects, with Python's own numbers and strings."""
    return plain_names(x.item() if isinstance(x, np.number) else x for x in values)


def in_order(values: Iterable) -> NDArray:
    """Return the distinct values, sorted even if they cannot be compared."""
    distinct = sorted(set(values), key=repr)
    try:
        return plain(sorted(distinct))
    except TypeError:
        return plain(distinct)


def as_classes(labels: NDArray) -> NDArray:
    """Give labels a numeric or Boolean type if they share one, as metrics require."""
    typed = pd.Series(labels, dtype=object).infer_objects()
    return typed.to_numpy(copy=True) if typed.dtype.kind in "biuf" else labels


def from_polars(table: Any) -> Any:
    """Return a polars frame or column as that of pandas, and anything else as it is.

    Each column keeps its own type. polars' ``to_pandas`` would need pyarrow.
    """
    polars = sys.modules.get("polars")
    if polars is not None and isinstance(table, polars.DataFrame):
        return pd.DataFrame({column.name: from_polars(column) for column in table})
    if polars is None or not isinstance(table, polars.Series):
        return table
    kind = table.dtype
    if kind == polars.Enum:
        values = pd.Categorical(table.to_list(), kind.categories.to_list())
    elif kind.is_nested() or (
        kind.is_integer() and (table.null_count() or "128" in str(kind))
    ):  # numpy would make floats of these integers, which merges large ids.
        values = plain_names(table.to_list())
    elif zone := getattr(kind, "time_zone", None):
        values = pd.DatetimeIndex(table.to_numpy(), tz="UTC").tz_convert(zone)
    else:
        values = table.to_numpy()
    return pd.Series(values, name=table.name)


def read_target(y: Any, n_rows: int) -> Labels:
    """Read one label for each row."""
    y = from_polars(y)
    if not isinstance(y, pd.Series):
        y = column_or_1d(np.array(y, object) if isinstance(y, list) else y, warn=True)
    check_length(len(y), n_rows)
    labels = Labels.read(y)
    if len(rows := labels.missing()):
        raise ValueError(
            "y is missing (NaN, infinite or blank) in rows "
            f"{listing(rows)}. Drop those rows."
        )
    return labels


def check_length(n_targets: int, n_rows: int) -> None:
    """Refuse a target that does not fit X."""
    if n_targets != n_rows:
        raise ValueError(
            f"X and y have inconsistent numbers of rows: {n_rows} and {n_targets}."
        )


def read_table(
    estimator: Any, X: Any, reset: bool, min_columns: int
) -> tuple[list, NDArray]:
    """Return the columns of X, each with its own type, and their names or numbers."""
    X = from_polars(X)
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple):
        X = pd.DataFrame(X, dtype=object).to_numpy()  # Numbers stay numbers.
    least = min_columns if reset else 0
    if isinstance(X, pd.DataFrame) and len(X) and X.shape[1] >= least:
        names, columns = plain(X.columns), [column for _, column in X.items()]
        X = pd.DataFrame(columns=names)
    else:
        X = check_array(
            X, dtype=None, ensure_all_finite=False, ensure_min_features=least
        )
        names, columns = plain(range(X.shape[1])), list(X.T)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if reset:  # scikit-learn compares the names only if they are strings.
        estimator._column_names = column_names(X)
    check_same_names(estimator._column_names, column_names(X), "fit")
    return columns, names


def find_column(key: Any, names: NDArray, parameter: str) -> int:
    """Return the place of the column that `parameter` gives by label or position."""
    if isinstance(key, Hashable) and not isinstance(key, bool):
        places = [place for place, name in enumerate(names) if name == key]
        if len(places) == 1:
            return places[0]
        if not places and isinstance(key, Integral) and 0 <= int(key) < len(names):
            return int(key)
    raise ValueError(
        f"{parameter} must name one column of X, by label or position; got {key!r}, "
        f"and the columns are {listing(names, 20)}. In a Pipeline, keep the names with "
        "set_output(transform='pandas')."
    )


def read_numbers(
    columns: list, names: Any, n_rows: int, remedy: str, gaps: bool = False
) -> NDArray:
    """Return a row of finite numbers for each of the `columns` of X.

    With `gaps`, a missing number is NaN instead of an error.
    """
    numbers = np.empty((len(columns), n_rows))
    for out, column, name in zip(numbers, columns, names, strict=True):
        try:
            if column.dtype.kind in "mMc":
                raise ValueError(f"it holds {column.dtype}")
            out[:] = pd.Series(column).to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"Column {name!r} of X must hold numbers ({error}). {remedy}"
            ) from error
        if (bad := np.isinf(out) if gaps else ~np.isfinite(out)).any():
            raise ValueError(
                f"Column {name!r} of X is {'' if gaps else 'NaN or '}infinite in rows "
                f"{listing(np.flatnonzero(bad))}. Fill in those cells, or drop the "
                "rows."
            )
    return numbers

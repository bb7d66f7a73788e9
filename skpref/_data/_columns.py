"""Reading the columns of a user's table: their names, labels and numbers."""

from collections.abc import Hashable, Iterable
from numbers import Integral
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import validate_data

from skpref._validation import header, listing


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
    return None if (labels := header(X)) is None else plain(labels)


def check_same_names(expected: Any, found: Any, what: str) -> None:
    """Refuse named columns that differ from the `expected` ones, if both have names."""
    if expected is not None and found is not None and list(expected) != list(found):
        raise ValueError(
            f"The columns must be the same as in {what}, in the same order: expected "
            f"{listing(expected)}; got {listing(found)}. Select them by name."
        )


def find_column(key: Any, names: NDArray, parameter: str) -> int:
    """Return the place of the column that `parameter` gives by label or position."""
    if isinstance(key, Hashable) and not isinstance(key, bool | np.bool_):
        places = [place for place, name in enumerate(names) if name == key]
        if len(places) == 1:
            return places[0]
        positions = range(-len(names), len(names))
        if not places and isinstance(key, Integral) and int(key) in positions:
            return int(key) % len(names)
    given = f"a whole {type(key).__name__}" if getattr(key, "ndim", 0) else repr(key)
    raise ValueError(
        f"{parameter} must name one column of X, by label or position; got {given}, "
        f"and the columns are {listing(names, 20)}. In a Pipeline, keep the names with "
        "set_output(transform='pandas')."
    )


def label_index(labels: Iterable, name: str) -> pd.Index:
    """Return the index of a table of results, in which a tuple is one label."""
    return pd.Index(list(labels), name=name, tupleize_cols=False)


def plain(values: Iterable) -> NDArray:
    """Return an array of Python's own numbers and strings, as scikit-learn needs."""
    items = (x.item() if isinstance(x, np.number) else x for x in values)
    items = (str.__str__(x) if isinstance(x, str) else x for x in items)
    return np.fromiter(items, dtype=object)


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


def as_pandas(table: Any) -> Any:
    """Return a frame or column of polars or Arrow in pandas' own types.

    Anything else stays as it is. polars' ``to_pandas`` would need pyarrow.
    """
    in_arrow = isinstance(getattr(table, "dtype", None), pd.ArrowDtype)
    if isinstance(table, pd.DataFrame | pd.Series) and not in_arrow:
        return table
    data = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(data, nw.DataFrame):
        return pd.DataFrame({x: as_pandas(data[x].to_native()) for x in data.columns})
    if not isinstance(data, nw.Series):
        return table
    kind = data.dtype
    if kind in (nw.Enum, nw.Categorical):
        column = pd.Categorical(data.to_list(), getattr(kind, "categories", None))
    elif kind in (nw.List, nw.Array, nw.Struct, nw.Int128) or (
        kind.is_integer() and data.null_count()
    ):  # numpy would make floats of these integers, which merges large ids.
        column = plain(data.to_list())
    elif zone := getattr(kind, "time_zone", None):
        column = pd.DatetimeIndex(data.to_numpy(), tz="UTC").tz_convert(zone)
    else:
        column = data.to_numpy()
    return pd.Series(column, name=data.name)


def read_target(y: Any, n_rows: int) -> Labels:
    """Read one label for each row."""
    y = as_pandas(y)
    if not isinstance(y, pd.Series):
        y = column_or_1d(np.array(y, object) if isinstance(y, list) else y, warn=True)
    check_consistent_length(range(n_rows), y)
    labels = Labels.read(y)
    if len(rows := labels.missing()):
        raise ValueError(
            "y is missing (NaN, infinite or blank) in rows "
            f"{listing(rows)}. Drop those rows."
        )
    return labels


def read_table(
    estimator: Any, X: Any, reset: bool, min_columns: int
) -> tuple[list, NDArray]:
    """Return the columns of X, each with its own type, and their names or numbers."""
    X = as_pandas(X)
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], list | tuple):
        X = pd.DataFrame(X, dtype=object).to_numpy()  # Numbers stay numbers.
    least = min_columns if reset else 0
    if isinstance(X, pd.DataFrame) and len(X) and X.shape[1] >= least:
        names, columns = plain(X.columns), [as_pandas(x) for _, x in X.items()]
        X = pd.DataFrame(columns=names)
        # scikit-learn refuses text among other labels, such as "date" among ids.
        header = X if all(isinstance(x, str) for x in names) else np.empty(X.shape)
    else:
        X = check_array(
            X, dtype=None, ensure_all_finite=False, ensure_min_features=least
        )
        names, columns = plain(range(X.shape[1])), list(X.T)
        header = X
    validate_data(estimator, header, reset=reset, skip_check_array=True)
    if reset:  # scikit-learn compares the names only if they are strings.
        estimator._column_names = column_names(X)
    check_same_names(estimator._column_names, column_names(X), "fit")
    return columns, names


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

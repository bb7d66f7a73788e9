"""What a rank matrix is, for the models and for the file readers and writers."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_extension_array_dtype
from scipy.sparse import issparse
from sklearn.utils import check_array

from skpref._validation import listing

_LAYOUT = (
    "must be a matrix of numbers with one row per voter and one column per "
    "alternative, NaN where unranked. For orderings (lists of labels, best first), "
    "use OrderingEncoder."
)
# From here on, float64 cannot tell a whole number from the next.
_EXACT_BELOW = 2**53


def check_ranks(X: Any, name: str = "X", min_alternatives: int = 1) -> NDArray:
    """Return `X` as a numeric matrix, without a copy if it is one already.

    Ranks too large for float64 to keep apart are renumbered, in the same order.
    """
    try:
        numbers = X if issparse(X) else _numbers(X)
    except (TypeError, ValueError, OverflowError) as error:
        # scikit-learn's convention for an array that holds arbitrary objects.
        wrong_type = isinstance(error, TypeError) and isinstance(X, np.ndarray)
        kind = TypeError if wrong_type else ValueError
        raise kind(f"{name} {_LAYOUT} ({error})") from error
    ranks = check_array(
        numbers,
        dtype=[np.float64, np.float32, np.int64, np.int32, np.int16, np.int8],
        ensure_all_finite=False,
        ensure_min_features=min_alternatives,
        input_name=name,
    )
    infinite = np.isinf(ranks)
    if infinite.any():
        raise ValueError(
            f"{name} has infinite ranks in rows "
            f"{listing(np.flatnonzero(infinite.any(axis=1)))}. If they mark those "
            "who took part and came last, as non-finishers do, read the table with "
            "read_rankings(..., last_values=['inf']), which ties them last in their "
            "row and leaves the absent unknown. Write NaN for an unranked alternative."
        )
    low, high = np.fmin.reduce(ranks, axis=None), np.fmax.reduce(ranks, axis=None)
    if max(-float(low), float(high)) >= _EXACT_BELOW:
        return _renumber(_cells(X), ~np.isnan(ranks))
    return ranks


def _numbers(X: Any) -> NDArray:
    """Return an array of numbers, with NaN for every kind of missing value."""
    if isinstance(X, pd.DataFrame) and any(map(is_extension_array_dtype, X.dtypes)):
        if all(dtype.kind in "biuf" for dtype in X.dtypes):
            return X.to_numpy(np.float64, na_value=np.nan)
    elif not isinstance(X, np.ma.MaskedArray):
        array = np.asarray(X)
        if array.dtype.kind in "biufc":
            return array
    return _cells(X).astype(np.float64)


def _cells(X: Any) -> NDArray:
    """Return the entries as objects, unrounded, with NaN for the missing ones."""
    if isinstance(X, pd.DataFrame):
        times = all(dtype.kind in "mM" for dtype in X.dtypes)
        X = X.to_numpy() if times else X.astype(object).to_numpy()
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        X = np.ma.array(X.astype(np.int64), mask=np.isnat(X))
    cells = np.array(X, dtype=object)
    cells[pd.isna(cells) | np.ma.getmask(X)] = np.nan
    return cells


def _renumber(cells: NDArray, ranked: NDArray) -> NDArray:
    """Count the distinct values from 1. Python's own numbers compare exactly."""
    plain = (x.item() if isinstance(x, np.generic) else x for x in cells[ranked])
    values = [Decimal(x) if isinstance(x, str) else x for x in plain]
    place = {value: i for i, value in enumerate(sorted(set(values)), start=1)}
    ranks = np.full(cells.shape, np.nan)
    ranks[ranked] = [place[value] for value in values]
    return ranks


def tied_blocks(ranks: NDArray) -> list[list[int]]:
    """Return the columns that one row ranks, in tied blocks, best first."""
    blocks: dict[float, list[int]] = {}
    for column, rank in enumerate(ranks.tolist()):
        if rank == rank:
            blocks.setdefault(rank, []).append(column)
    return [blocks[rank] for rank in sorted(blocks)]

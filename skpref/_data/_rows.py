"""Finding equal rows, so that they can be merged and cost follows distinct rows.

Each function returns one example of each distinct row, and each row's place among the
examples. Their order depends on their content only, not on the order of the rows.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._compile import kernel

# Fibonacci hashing: multiply by 2**64 over the golden ratio, and fold the high bits
# down. Seeded results depend on the order that it gives.
_MULTIPLIER, _FOLD = np.uint64(0x9E3779B97F4A7C15), np.uint64(29)


def group_rows(*columns: NDArray) -> tuple[NDArray, NDArray]:
    """Group the rows of a table. A 2-D argument is several of its columns.

    Hashing comes before sorting, so many rows of few kinds are quick.
    """
    n_rows = len(columns[0])
    kinds, n_kinds = np.zeros(n_rows, np.int64), min(n_rows, 1)
    for column in columns:
        if n_kinds == n_rows:
            break
        keys = column if column.ndim == 1 else _row_keys(column)
        codes, values = pd.factorize(keys, sort=True)
        if n_kinds > 1:
            codes, values = pd.factorize(kinds * len(values) + codes, sort=True)
        kinds, n_kinds = codes, len(values)
    examples = np.full(n_kinds, n_rows)
    np.minimum.at(examples, kinds, np.arange(n_rows))
    return examples, kinds


def _row_keys(matrix: NDArray) -> NDArray:
    """Return an integer for each row, equal where the rows are, byte for byte."""
    if matrix.dtype == bool:
        matrix = np.packbits(matrix, axis=1)
    data = np.ascontiguousarray(matrix).view(np.uint8)
    if data.shape[1] <= 8:
        return np.pad(data, [(0, 0), (0, 8 - data.shape[1])]).view(np.int64)[:, 0]
    return np.unique(data.view(f"V{data.shape[1]}")[:, 0], return_inverse=True)[1]


def group_lists(starts: NDArray, values: NDArray) -> tuple[NDArray, NDArray]:
    """Group rows of different lengths: ``values[starts[i] : starts[i + 1]]``.

    The values are integers from 0 to 2**31.
    """
    values = values.astype(np.int32, copy=False)
    return _join(starts, values, np.argsort(_hash(starts, values)))


@kernel
def _hash(starts: NDArray, values: NDArray) -> NDArray:
    hashes = np.empty(len(starts) - 1, np.uint64)
    for row in range(len(hashes)):
        state = np.uint64(0)
        for slot in range(starts[row], starts[row + 1]):
            state += np.uint64(values[slot])
            state *= _MULTIPLIER
            state ^= state >> _FOLD
        hashes[row] = state
    return hashes


@kernel
def _join(starts: NDArray, values: NDArray, order: NDArray) -> tuple[NDArray, NDArray]:
    """Join equal neighbours in `order`, so a hash collision merely misses a merge."""
    first, inverse = np.empty(len(order), np.int64), np.empty(len(order), np.int64)
    count = previous = length = 0
    for row in order:
        start = starts[row]
        same = count > 0 and starts[row + 1] - start == length
        for i in range(length if same else 0):
            same &= values[start + i] == values[previous + i]
        if not same:
            first[count], previous, length = row, start, starts[row + 1] - start
            count += 1
        inverse[row] = count - 1
    return first[:count], inverse

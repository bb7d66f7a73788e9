"""Exact Euclidean distances between word vectors."""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import simd_kernel
from skpref.wmd._input._bags import frozen

# Every row meets this many columns before the next, so that they stay in the cache.
_COLUMNS = 40


@simd_kernel
def exact_costs(
    left: NDArray, rows: NDArray, right: NDArray, columns: NDArray, width: int
) -> NDArray:
    """Return the distances from ``left[rows]`` to ``right[columns]``.

    The rows are padded to `width` with infinity.

    They come from differences in double precision, so equal vectors are at exactly
    zero. Every entry goes through the same 4 x 2 tile, overhanging at the edges,
    which makes its rounding independent of what else is computed with it.
    """
    n, m = len(rows), len(columns)
    out = np.empty((n, width))
    n_bands = (n + 3) // 4
    for band in range(n_bands * ((m + _COLUMNS - 1) // _COLUMNS)):
        i0, start = band % n_bands * 4, band // n_bands * _COLUMNS
        i1, i2, i3 = min(i0 + 1, n - 1), min(i0 + 2, n - 1), min(i0 + 3, n - 1)
        a, b, c, d = left[rows[i0]], left[rows[i1]], left[rows[i2]], left[rows[i3]]
        for j0 in range(start, min(start + _COLUMNS, m), 2):
            j1 = min(j0 + 1, m - 1)
            x, y = right[columns[j0]], right[columns[j1]]
            ax = bx = cx = dx = ay = by = cy = dy = 0.0
            for t in range(len(a)):
                ax += (a[t] - x[t]) * (a[t] - x[t])
                bx += (b[t] - x[t]) * (b[t] - x[t])
                cx += (c[t] - x[t]) * (c[t] - x[t])
                dx += (d[t] - x[t]) * (d[t] - x[t])
                ay += (a[t] - y[t]) * (a[t] - y[t])
                by += (b[t] - y[t]) * (b[t] - y[t])
                cy += (c[t] - y[t]) * (c[t] - y[t])
                dy += (d[t] - y[t]) * (d[t] - y[t])
            out[i0, j0], out[i1, j0], out[i2, j0], out[i3, j0] = ax, bx, cx, dx
            out[i0, j1], out[i1, j1], out[i2, j1], out[i3, j1] = ay, by, cy, dy
    for i in range(n):
        for j in range(m):
            out[i, j] = np.sqrt(out[i, j])
        for j in range(m, width):
            out[i, j] = np.inf
    return out


def all_costs(left: NDArray, right: NDArray) -> NDArray:
    """Return the exact distance from every row of `left` to every row of `right`."""
    rows, columns = (frozen(np.arange(len(x))) for x in (left, right))
    return exact_costs(frozen(left), rows, frozen(right), columns, len(right))

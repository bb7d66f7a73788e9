"""The cost of moving one word to another: exactly, and as a quick lower bound.

The cost is the Euclidean distance between the words' vectors. Its *floor* is a uint16
just below it, which comes from 16-bit copies of the vectors and is five times as quick.
A floor counts steps, of which the longest vector is 16,383, so it fits in 15 bits. It
never exceeds the exact distance, and `ceiling` says how far below it can be.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel, simd_kernel, smaller
from skpref._compile._lanes import (
    LANES,
    add_pair_products,
    convert,
    greater,
    load,
    padded,
    root,
    splat,
    store,
    transpose,
)
from skpref.wmd._input._bags import frozen

# The length of a coded direction, and that of the longest vector in steps.
_FULL, _STEPS = 2**15 - 1, 2**14 - 1
HIGHEST = np.uint16(2**16 - 1)  # Above every floor.
# Vectors are coded, multiplied and transposed this many at a time, to stay in cache.
_STRIP = 512


@simd_kernel
def fill_costs(
    left: NDArray, rows: NDArray, right: NDArray, columns: NDArray, out: NDArray
) -> None:
    """Write the distances from ``left[rows]`` to ``right[columns]`` into a corner.

    They come from differences in double precision, so equal vectors are at exactly
    zero. Every entry goes through the same 4 x 2 tile, overhanging at the edges,
    which makes its rounding independent of what else is computed with it, and is twice
    as fast as one entry at a time.
    """
    n, m = len(rows), len(columns)
    # Every band of four rows meets 40 columns before the next, which stay in the cache.
    n_bands, size = (n + 3) // 4, 40
    for band in range(n_bands * ((m + size - 1) // size)):
        i0, start = band % n_bands * 4, band // n_bands * size
        i1, i2, i3 = min(i0 + 1, n - 1), min(i0 + 2, n - 1), min(i0 + 3, n - 1)
        a, b, c, d = left[rows[i0]], left[rows[i1]], left[rows[i2]], left[rows[i3]]
        for j0 in range(start, min(start + size, m), 2):
            j1 = min(j0 + 1, m - 1)
            x, y = right[columns[j0]], right[columns[j1]]
            ax = bx = cx = dx = ay = by = cy = dy = 0.0
            for t in range(len(a)):
                at, bt, ct, dt, xt, yt = a[t], b[t], c[t], d[t], x[t], y[t]
                ax += (at - xt) * (at - xt)
                bx += (bt - xt) * (bt - xt)
                cx += (ct - xt) * (ct - xt)
                dx += (dt - xt) * (dt - xt)
                ay += (at - yt) * (at - yt)
                by += (bt - yt) * (bt - yt)
                cy += (ct - yt) * (ct - yt)
                dy += (dt - yt) * (dt - yt)
            out[i0, j0], out[i1, j0], out[i2, j0], out[i3, j0] = ax, bx, cx, dx
            out[i0, j1], out[i1, j1], out[i2, j1], out[i3, j1] = ay, by, cy, dy
    for i in range(n):
        for j in range(m):
            out[i, j] = np.sqrt(out[i, j])


def all_costs(left: NDArray, right: NDArray) -> NDArray:
    """Return the exact distance from every row of `left` to every row of `right`."""
    rows, columns = (frozen(np.arange(len(x))) for x in (left, right))
    out = np.empty((len(left), len(right)))
    fill_costs(frozen(left), rows, frozen(right), columns, out)
    return out


class Floors(NamedTuple):
    """The floors from some words to those of one bag, in padded rows."""

    table: NDArray
    step: float
    same: NDArray  # For each row, the first column that has the same vector, or -1.


@kernel
def floors_of(costs: NDArray, m: int) -> Floors:
    """Round down a table of exact costs, whose `m` columns are padded with zeros."""
    same, longest = np.full(len(costs), -1), 1e-300  # Its inverse is still finite.
    for i in range(len(costs)):
        least = most = np.inf
        for j in range(m):
            least, most = smaller(least, costs[i, j]), smaller(most, -costs[i, j])
        longest = max(longest, -most)
        for j in range(m if least == 0 else 0):
            if costs[i, j] == 0 and same[i] < 0:
                same[i] = j
    table, step = np.empty(costs.shape, np.uint16), longest / (2 * _STEPS)
    for at in range(0, costs.size, LANES):
        store(table, at, convert(load(costs, at) * splat(1 / step), np.uint16))
    return Floors(table, step, same)


class Codes(NamedTuple):
    """Vectors as their rounded directions and their lengths."""

    pairs: NDArray  # Each int32 holds two of a direction's int16 coordinates.
    norms: NDArray


def encode(vectors: NDArray) -> Codes:
    """Round the direction of each row."""
    n, dim = vectors.shape
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    norms[norms < 1e-150] = 0  # The squares of shorter vectors underflow.
    scales = _FULL / np.where(norms, norms, np.inf)[:, None]
    directions = np.zeros((n, dim + dim % 2), np.int16)
    for start in range(0, n, _STRIP):
        rows = slice(start, start + _STRIP)
        directions[rows, :dim] = np.rint(vectors[rows] * scales[rows])
    return Codes(directions.view(np.int32), norms)


def step_for(longest: float) -> float:
    """Return the step of the floors between vectors up to this length.

    The least step is far longer than the vectors that `encode` takes for zero, so they
    cannot lift a floor above its distance.
    """
    return max(longest / _STEPS, 1e-135)


def ceiling(floors: Any, codes: Codes) -> Any:
    """Return the most steps that distances with these floors can be."""
    return np.hypot(floors + 1.0, blur(codes))  # A floor is rounded down.


def blur(codes: Codes) -> float:
    """Return the root of the most by which a squared distance is underestimated."""
    # The square was deflated by the relative error, and may have erred by as much
    # again. |x|^2 + |y|^2 is at most 2 * _STEPS**2.
    return 2 * _relative_error(codes) ** 0.5 * _STEPS


def _relative_error(codes: Codes) -> float:
    """Return the largest error of a squared distance, relative to ``|x|^2 + |y|^2``."""
    # Each coordinate is off by at most a half, so a unit direction by at most `off`,
    # and the cosine of two by 2 * off + off**2: their integer product is exact. That
    # is multiplied by 2|x||y| <= |x|^2 + |y|^2. The 15 single-precision roundings
    # from there to the floor each add at most 2**-22, and 2**-18 covers sixteen.
    off = (2 * codes.pairs.shape[1]) ** 0.5 / (2 * _FULL)
    return 2 * off + off * off + 2.0**-18


def pad(items: NDArray) -> NDArray:
    """Repeat the last item, up to whole vectors."""
    return items.take(np.arange(padded(len(items))), mode="clip")


def floor_table(
    left: Codes,
    rows: NDArray,
    right: Codes,
    columns: NDArray,
    step: float,
    n_equal: int = 0,
) -> NDArray:
    """Return the floors from ``left[rows]`` to ``right[columns]``.

    The table's rows are padded, by repeating the last column. If the first `n_equal`
    codes are the same on both sides, half of that corner mirrors the other half.
    """
    rows, columns, deflation = frozen(rows), pad(columns), 1 - _relative_error(left)
    pairs, lengths = frozen(left.pairs), np.asarray(left.norms[rows] / step)
    out = np.empty((len(rows), len(columns)), np.uint16)
    for start in range(0, len(columns), _STRIP):
        strip, top = slice(start, start + _STRIP), 0
        if strip.stop <= n_equal:
            mirrored = np.arange(start, strip.stop)
            out[:start, strip], top = transposed(out, mirrored, start), start
        own = np.asarray(right.pairs[columns[strip]])
        panels = own.reshape(-1, LANES, own.shape[1]).swapaxes(1, 2).copy()
        others = np.asarray(right.norms[columns[strip]] / step, np.float32)
        sides = pairs, rows[top:], lengths[top:], panels, others
        _fill_strip(*sides, deflation, out[top:], start)
    return out


def equal_first(
    left: Codes, rows: NDArray, right: Codes
) -> tuple[NDArray, NDArray, int]:
    """Order ``left[rows]`` and `right` to start with equal codes, and count those."""
    keys = left.pairs[rows, 0], right.pairs[:, 0]
    _, i, j = np.intersect1d(*keys, return_indices=True)
    equal = (left.pairs[rows[i]] == right.pairs[j]).all(axis=1)
    equal &= left.norms[rows[i]] == right.norms[j]
    i, j = (
        np.append(first, np.delete(np.arange(len(side)), first))
        for first, side in zip((i[equal], j[equal]), keys, strict=True)
    )
    return i, j, int(equal.sum())


@kernel
def _fill_strip(
    pairs: NDArray,
    rows: NDArray,
    lengths: NDArray,
    panels: NDArray,
    others: NDArray,
    deflation: float,
    out: NDArray,
    start: int,
) -> None:
    """Write the floors to some columns into `out`, from its column `start` on.

    This is a matrix product. The columns, whose lengths are `others`, come transposed
    in `panels` of sixteen, and each panel is multiplied by six rows at a time.
    """
    n, n_pairs, size = len(rows), pairs.shape[1], len(others)
    dots, last = np.empty(6 * size, np.int32), n - 1
    for top in range(0, n, 6):
        a, b = pairs[rows[top]], pairs[rows[min(top + 1, last)]]
        c, d = pairs[rows[min(top + 2, last)]], pairs[rows[min(top + 3, last)]]
        e, f = pairs[rows[min(top + 4, last)]], pairs[rows[min(top + 5, last)]]
        for j in range(0, size, LANES):
            u = v = w = x = y = z = splat(np.int32(0))
            for t in range(n_pairs):
                panel = load(panels, j * n_pairs + t * LANES)
                u = add_pair_products(u, panel, splat(a[t]))
                v = add_pair_products(v, panel, splat(b[t]))
                w = add_pair_products(w, panel, splat(c[t]))
                x = add_pair_products(x, panel, splat(d[t]))
                y = add_pair_products(y, panel, splat(e[t]))
                z = add_pair_products(z, panel, splat(f[t]))
            for i, sums in enumerate((u, v, w, x, y, z)):
                store(dots, i * size + j, sums)
        for i in range(top, min(top + 6, n)):
            length = lengths[i]
            for j in range(0, size, LANES):
                products = load(dots, (i - top) * size + j)
                floors = _floors(products, length, load(others, j), deflation)
                store(out, i * out.shape[1] + start + j, floors)


@kernel
def _floors(dots: Any, length: float, lengths: Any, deflation: float) -> Any:
    """Return the floors from a vector to sixteen, given their directions' products.

    By the law of cosines, vectors of lengths a and b are at the squared distance
    ``a*a + b*b - 2*a*b * cosine``. Deflating the squares by the relative error of the
    16-bit cosine makes that a lower bound.
    """
    squares = splat(np.float32(length * length)) + lengths * lengths
    products = splat(np.float32(2 * length / (_FULL * _FULL))) * lengths
    square = splat(np.float32(deflation)) * squares
    square = square - products * convert(dots, np.float32)
    return convert(root(greater(square, splat(np.float32(0)))), np.uint16)


def floor_rows(left: Codes, right: Codes, step: float) -> NDArray:
    """Return the floors from all of `left` to all of `right`, unpadded.

    A few rows are multiplied one by one, which spares the transposing of `right`. For
    one query with `m` among a million documents (benchmarks/serving.py), that is
    over three times as fast as `floor_table`.
    """
    n, m = len(left.norms), len(right.norms)
    if n > LANES // 2:
        return floor_table(left, np.arange(n), right, np.arange(m), step)[:, :m]
    out = np.empty((n, padded(m)), np.uint16)
    scale, deflation = 1 / step, 1 - _relative_error(left)
    others, norms = frozen(right.pairs.view(np.int16)), frozen(right.norms)
    for own, norm, row in zip(left.pairs.view(np.int16), left.norms, out, strict=True):
        _fill_row(frozen(own), norm, others, norms, scale, deflation, row)
    return out[:, :m]


@kernel
def _fill_row(
    direction: NDArray,
    norm: float,
    others: NDArray,
    norms: NDArray,
    scale: float,
    deflation: float,
    out: NDArray,
) -> None:
    dots, lengths = np.zeros(LANES, np.int32), np.zeros(LANES, np.float32)
    for start in range(0, len(others), LANES):
        for j in range(start, min(start + LANES, len(others))):
            dot = np.int32(0)
            for t in range(len(direction)):
                dot = np.int32(dot + np.int32(direction[t]) * np.int32(others[j, t]))
            dots[j - start], lengths[j - start] = dot, norms[j] * scale
        floors = _floors(load(dots, 0), norm * scale, load(lengths, 0), deflation)
        store(out, start, floors)


@kernel
def transposed(table: NDArray, rows: NDArray, n: int) -> NDArray:
    """Return as columns the first `n` floors of each of the padded `rows`."""
    width, out = len(rows), np.empty((n, len(rows)), np.uint16)
    for top in range(0, n, 8 * _STRIP):
        for j in range(0, width, LANES):
            starts = load(rows, j) * splat(table.shape[1])
            for i in range(top, min(top + 8 * _STRIP, n), LANES):
                transpose(table, starts + splat(i), out, i * width + j)
    return out

"""Lower bounds on the distances between vectors, from 16-bit copies of them.

A "floor" is such a lower bound on one distance: a uint16 that counts steps of
``unit / 32767``, where no vector is longer than ``unit``. It never exceeds the exact
distance, and `rounding_error` says how far below it can be.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import (
    LANES,
    add_pair_products,
    convert,
    greater,
    load,
    root,
    spread,
    store,
    total,
    transpose,
)
from skpref.wmd._input._bags import frozen

# The length of a coded direction, and of the longest vector in steps.
_FULL = 2**15 - 1
HIGHEST = np.uint16(2**16 - 1)  # Above every floor.
# The squares of shorter vectors underflow, so they count as zero. The least step is
# far longer still, so doing that cannot lift a floor above its distance.
_SHORTEST, _SHORTEST_STEP = 1e-150, 1e-135
# Rows are coded, multiplied and transposed this many at a time, to stay in the cache.
_STRIP = 256
# Up to this many rows, multiplying each on its own beats filling a panel with them.
_FEW_ROWS = 3
_ZERO = np.float32(0)


class Codes(NamedTuple):
    """Vectors as their lengths and their rounded directions."""

    pairs: NDArray  # Each int32 holds two of a direction's int16 coordinates.
    norms: NDArray


class Strip(NamedTuple):
    """Some columns of a table of floors, from column `start` on, ready to multiply."""

    panels: NDArray  # The codes of sixteen columns at a time, transposed.
    terms: NDArray  # Their `_terms`.
    start: int


def encode(vectors: NDArray) -> Codes:
    """Round the direction of each row."""
    n, dim = vectors.shape
    norms = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    norms[norms < _SHORTEST] = 0
    scales = _FULL / np.where(norms, norms, np.inf)[:, None]
    directions = np.zeros((n, dim + dim % 2), np.int16)
    for start in range(0, n, _STRIP):
        rows = slice(start, start + _STRIP)
        directions[rows, :dim] = np.rint(vectors[rows] * scales[rows])
    return Codes(directions.view(np.int32), norms)


def step_for(longest: float) -> float:
    """Return the step of the floors between vectors up to this length."""
    return max(longest / _FULL, _SHORTEST_STEP)


def _relative_error(dim: int) -> float:
    """Return the largest error of a squared distance, relative to ``|x|^2 + |y|^2``."""
    # Each coordinate is off by at most a half, so a unit direction by at most `off`,
    # and the cosine of two by 2 * off + off**2: their integer product is exact. That
    # is multiplied by 2|x||y| <= |x|^2 + |y|^2. The ten single-precision roundings
    # from there to the floor each add at most 2**-22, and 2**-18 covers sixteen.
    off = (dim + dim % 2) ** 0.5 / (2 * _FULL)
    return 2 * off + off * off + 2.0**-18


def rounding_error(dim: int) -> float:
    """Return `s` such that no distance, in steps, exceeds ``hypot(floor + 1, s)``."""
    # The square was deflated by the relative error, may have erred by as much again,
    # and its root was rounded down.
    # ``|x|^2 + |y|^2`` is at most twice the longest vector's square.
    return 2 * _relative_error(dim) ** 0.5 * _FULL


def floor_table(
    left: Codes, rows: NDArray, right: Codes, columns: NDArray, step: float
) -> NDArray:
    """Return the floors from ``left[rows]`` to ``right[columns]``.

    The table's rows are padded, by repeating the last column.
    """
    out = np.empty((len(rows), padded_length(len(columns))), np.uint16)
    fill_floors(
        left, rows, lay_out(right, columns, step), step, out, np.arange(len(rows))
    )
    return out


def lay_out(right: Codes, columns: NDArray, step: float) -> Iterator[Strip]:
    """Yield the columns of a table, in the form in which they are multiplied."""
    columns, n_pairs = _pad(columns), right.pairs.shape[1]
    for start in range(0, len(columns), _STRIP):
        strip = columns[start : start + _STRIP]
        panels = right.pairs[strip].reshape(-1, LANES, n_pairs).transpose(0, 2, 1)
        terms = _terms(right.norms[strip] / step, n_pairs, -2 / _FULL**2)
        yield Strip(np.ascontiguousarray(panels), terms, start)


def fill_floors(
    left: Codes,
    rows: NDArray,
    strips: Iterable[Strip],
    step: float,
    out: NDArray,
    places: NDArray,
) -> None:
    """Write the floors from ``left[rows]`` to some columns into ``out[places]``."""
    pairs, rows = frozen(left.pairs), frozen(rows)
    terms = _terms(left.norms[rows] / step, pairs.shape[1], 1.0)
    for strip in strips:
        _fill_floors(pairs, rows, terms, *strip, out, places)


def padded_length(n: Any) -> Any:
    """Round `n`, a number or an array, up to a multiple of the SIMD width."""
    return n + -n % LANES


def _pad(items: NDArray) -> NDArray:
    return items.take(np.arange(padded_length(len(items))), mode="clip")


def _terms(lengths: NDArray, n_pairs: int, factor: float) -> NDArray:
    """Return the deflated squares of some vectors' lengths, and `factor` * lengths.

    By the law of cosines, vectors of lengths a and b are at the squared distance
    ``a*a + b*b - 2*a*b * cosine``. Deflating the squares by the relative error of the
    16-bit cosine makes that a lower bound. The kernel adds up these terms.
    """
    deflation = 1 - _relative_error(2 * n_pairs)
    return np.array([deflation * lengths * lengths, factor * lengths], np.float32)


@kernel
def _fill_floors(
    pairs: NDArray,
    rows: NDArray,
    row_terms: NDArray,
    panels: NDArray,
    terms: NDArray,
    start: int,
    out: NDArray,
    places: NDArray,
) -> None:
    """Fill a strip of columns, multiplying four rows at a time by each panel."""
    n, n_pairs, size = len(rows), pairs.shape[1], terms.shape[1]
    dots = np.empty(4 * size, np.int32)
    for top in range(0, n, 4):
        # Unsigned indices spare numba its test for negative ones.
        a, b = np.uint64(rows[top]), np.uint64(rows[min(top + 1, n - 1)])
        c = np.uint64(rows[min(top + 2, n - 1)])
        d = np.uint64(rows[min(top + 3, n - 1)])
        for j in range(0, size, LANES):
            w = x = y = z = spread(np.int32(0))
            for t in range(n_pairs):
                panel = load(panels, j * n_pairs + t * LANES)
                w = add_pair_products(w, panel, spread(pairs[a, t]))
                x = add_pair_products(x, panel, spread(pairs[b, t]))
                y = add_pair_products(y, panel, spread(pairs[c, t]))
                z = add_pair_products(z, panel, spread(pairs[d, t]))
            store(dots, j, w)
            store(dots, j + size, x)
            store(dots, j + 2 * size, y)
            store(dots, j + 3 * size, z)
        for i in range(top, min(top + 4, n)):
            own, scale = spread(row_terms[0, i]), spread(row_terms[1, i])
            at = places[i] * out.shape[1] + start
            for j in range(0, size, LANES):
                dot = convert(load(dots, (i - top) * size + j), np.float32)
                square = own + load(terms, j) + scale * load(terms, size + j) * dot
                floors = convert(root(greater(square, spread(_ZERO))), np.uint16)
                store(out, at + j, floors)


def floor_rows(left: Codes, right: Codes, step: float) -> NDArray:
    """Return the floors from all of a short `left` to all of `right`, unpadded."""
    (n, n_pairs), m = left.pairs.shape, len(right.norms)
    if n > _FEW_ROWS or n_pairs < LANES:
        table = floor_table(right, np.arange(m), left, np.arange(n), step)
        return np.ascontiguousarray(table[:, :n].T)
    out, deflation = np.empty((n, m), np.uint16), 1 - _relative_error(2 * n_pairs)
    others, norms = map(frozen, right)
    for pairs, norm, floors in zip(*left, out, strict=True):
        # The last lanes of a row overlap those before, and must not count twice.
        tail = pairs[-LANES:] * (np.arange(LANES) >= LANES - n_pairs % LANES)
        _fill_row(
            frozen(pairs), tail, others, norms, norm / step, 1 / step, deflation, floors
        )
    return out


@kernel
def _fill_row(
    own: NDArray,
    tail: NDArray,
    pairs: NDArray,
    norms: NDArray,
    a: float,
    scale: float,
    deflation: float,
    out: NDArray,
) -> None:
    n_pairs = len(own)
    dots = np.empty(len(out), np.int32)
    for i in range(len(out)):
        last = load(pairs, (i + 1) * n_pairs - LANES)
        sums = add_pair_products(spread(np.int32(0)), last, load(tail, 0))
        for t in range(0, n_pairs - LANES + 1, LANES):
            sums = add_pair_products(sums, load(pairs, i * n_pairs + t), load(own, t))
        dots[i] = total(sums)
    for i in range(len(out)):
        b = norms[i] * scale
        square = deflation * (a * a + b * b) - a * b * dots[i] * (2 / (_FULL * _FULL))
        out[i] = np.sqrt(np.float32(max(square, 0.0)))


def transposed(table: NDArray, rows: NDArray) -> NDArray:
    """Return the transpose of some rows of a `floor_table`, padded as that is."""
    rows = _pad(rows)
    out = np.empty((table.shape[1], len(rows)), np.uint16)
    _fill_transposed(table, rows * table.shape[1], out)
    return out


@kernel
def _fill_transposed(table: NDArray, starts: NDArray, out: NDArray) -> None:
    n, width = out.shape
    for top in range(0, n, _STRIP):
        for j in range(0, width, LANES):
            for i in range(top, min(top + _STRIP, n), LANES):
                transpose(table, load(starts, j) + spread(i), out, i * width + j)

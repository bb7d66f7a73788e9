"""Sixteen numbers at a time, for kernels.

LLVM's vectoriser serves long loops. Those of a transport problem are short, so they
are written in these operations, which also compile sooner. Import them by name. Lanes
of one type can be combined by ``+ - * /`` and ``+=``. No value may be NaN.

Here is what each operation means, in NumPy. Compiled kernels get `_instructions`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LANES = 16


class _Lanes(np.ndarray):
    """Lanes are values, so ``+=`` must leave other names for the old ones alone."""

    def __iadd__(self, other: Any) -> Any:  # type: ignore[misc]
        return self + other


def smaller(a: Any, b: Any) -> Any:
    """Return the lesser float. Unlike ``min``, it lets a running minimum vectorise."""
    return a if a < b else b


def padded(n: Any) -> Any:
    """Round a row length up to whole vectors, so that loops have no remainder."""
    return (n + LANES - 1) // LANES * LANES


def load(array: NDArray, at: Any) -> Any:
    """Read from flat position `at` of a C-ordered array on."""
    return array.take(int(at) + np.arange(LANES)).view(_Lanes)


def store(array: NDArray, at: Any, lanes: Any) -> None:
    """Write from flat position `at` of a C-ordered array on."""
    array.put(int(at) + np.arange(LANES), lanes)


def splat(number: Any) -> Any:
    """Put one number in every lane."""
    return np.full(LANES, number).view(_Lanes)


def convert(lanes: Any, to: Any) -> Any:
    """Turn integers into floats, or floats into other floats or down to unsigned."""
    return lanes.astype(to)


def lesser(a: Any, b: Any) -> Any:
    """Return the lesser, lane by lane, of floats or of unsigned integers."""
    return np.where(a < b, a, b).view(_Lanes)


def greater(a: Any, b: Any) -> Any:
    """Return the greater, lane by lane, of floats or of unsigned integers."""
    return np.where(a > b, a, b).view(_Lanes)


def if_less(a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Choose, lane by lane, by whether the signed integer `a` is less than `b`."""
    return np.where(a < b, then, otherwise).view(_Lanes)


def root(lanes: Any) -> Any:
    """Return the square roots."""
    return np.sqrt(lanes)


def lowest(lanes: Any) -> Any:
    """Return the least of floats or of unsigned integers."""
    return np.asarray(lanes).min()


def first_within(lanes: Any, limits: Any) -> Any:
    """Return the first lane of floats that is at most its limit, or ``LANES``."""
    return [*(lanes <= limits).tolist(), True].index(True)


def total(lanes: Any) -> Any:
    """Return the sum, taken in any order."""
    return np.asarray(lanes).sum(dtype=lanes.dtype)


def add_pair_products(sums: Any, a: Any, b: Any) -> Any:
    """Add to `sums` the dot products of `a` and `b`, whose int32 hold two int16 each.

    On x86 this is PMADDWD, which multiplies twice as many numbers as a float FMA.
    """
    products = a.view(np.int16).astype(np.int32) * b.view(np.int16)
    return sums + products[::2] + products[1::2]


def transpose(source: NDArray, starts: Any, target: NDArray, at: Any) -> None:
    """Copy a square of numbers, turning its rows into columns.

    Row ``i`` starts at ``source.flat[starts[i]]``. The copy starts at
    ``target.flat[at]``.
    """
    for i in range(LANES):
        store(target, at + i * target.shape[1], source.take(starts + i))

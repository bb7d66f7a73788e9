"""Append to arrays in time that follows the added rows."""

import threading

import numpy as np
from numpy.typing import DTypeLike, NDArray

# Room is reserved for this many times the rows. Pages never written cost no memory.
_GROWTH = 1.5
_lock = threading.Lock()  # Copies of a model may ask for the same spare rows at once.


class _Store(np.ndarray):
    """An array with spare rows after its first `filled`."""

    filled: int


def append(array: NDArray, rows: NDArray) -> NDArray:
    """Return `array` followed by `rows`, in its dtype. `array` itself does not change.

    The result is a view of a larger store, and a pickle holds the view alone. Only the
    store's latest view grows in place, so copies of a model may part ways.
    """
    if len(rows) == 0:
        return array
    n, total = len(array), len(array) + len(rows)
    store = getattr(array.base, "base", None)
    grown = None
    with _lock:
        if isinstance(store, _Store) and store.filled == n and len(store) >= total:
            store.filled = total
            grown = store.view(np.ndarray)[:total]
    if grown is None:
        grown = with_room((total, *array.shape[1:]), array.dtype)
        grown[:n] = array
    grown[n:] = rows
    return grown


def merged(ascending: NDArray, more: NDArray) -> NDArray:
    """Return the items of two ascending arrays, ascending."""
    return np.insert(np.asarray(ascending), ascending.searchsorted(more), more)


def with_room(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray:
    """Return an array to be filled, which `append` can extend without copying it."""
    store = _Store((int(_GROWTH * shape[0]), *shape[1:]), dtype)
    store.filled = shape[0]
    return store.view(np.ndarray)[: shape[0]]

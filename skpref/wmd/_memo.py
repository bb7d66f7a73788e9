"""Remember recent results by the content of their inputs, for grid searches.

A key covers all that its result depends on, so a result is the same whether or not it
was remembered, and nothing passes from one fold of a cross-validation to another.
"""

import copy
import functools
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import joblib
import numpy as np
from sklearn import get_config

Function = TypeVar("Function", bound=Callable[..., Any])
# What a key and its entry take, and what any object other than an array is taken to.
_ENTRY_BYTES, _OBJECT_BYTES = 500, 60


class Memo:
    """The results last used, up to a share of scikit-learn's ``working_memory``."""

    def __init__(self, share: float) -> None:
        self._share, self._lock = share, threading.Lock()
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._n_bytes = 0

    @property
    def room(self) -> float:
        """The most bytes that may be held."""
        return self._share * get_config()["working_memory"] * 2**20

    def get(self, key: Hashable) -> Any:
        """Return the result of `key`, or None."""
        with self._lock:
            self._shrink()
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, result: Any) -> None:
        """Remember `result`, which nobody may change afterwards."""
        size = _ENTRY_BYTES + _size(result)
        with self._lock:
            if size <= self.room and key not in self._entries:
                self._entries[key] = result, size
                self._n_bytes += size
                self._shrink()

    def _shrink(self) -> None:
        room = self.room
        while self._entries and self._n_bytes > room:
            self._n_bytes -= self._entries.popitem(last=False)[1][1]


_learned = Memo(1 / 8)


def remembered(learn: Function) -> Function:
    """Remember what `learn` returns, which must follow from its arguments alone."""

    @functools.wraps(learn)
    def recall(*args: Any) -> Any:
        key = learn, joblib.hash(args, "sha1")
        if (result := _learned.get(key)) is None:
            result = learn(*args)
            _learned.put(key, result)
        return copy.deepcopy(result)

    return cast(Function, recall)


def _size(value: Any) -> int:
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return sum(map(_size, value))
    return _OBJECT_BYTES

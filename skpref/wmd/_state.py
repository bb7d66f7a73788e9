"""Let threads query a model while another changes it.

A change is made to a shallow copy, whose attributes then replace the model's in one
step. A query works on a shallow copy too, so it sees all of a change or none of it.
Neither ever overwrites an array or a dictionary that the copies share.
"""

import copy
import functools
import threading
from collections.abc import Callable
from typing import Any, TypeVar, cast
from weakref import WeakKeyDictionary

Method = TypeVar("Method", bound=Callable[..., Any])
_writers: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


def changes_state(method: Method) -> Method:
    """Publish all that `method` sets at once, or nothing if it fails."""

    @functools.wraps(method)
    def published(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _writers.setdefault(self, threading.RLock()):
            draft = copy.copy(self)
            result = method(draft, *args, **kwargs)
            self.__dict__ = vars(draft).copy()
        return self if result is draft else result

    return cast(Method, published)


def reads_state(method: Method) -> Method:
    """Run `method` on the model as it is when the call begins."""

    @functools.wraps(method)
    def isolated(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(copy.copy(self), *args, **kwargs)

    return cast(Method, isolated)

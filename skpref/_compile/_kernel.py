"""Kernels: functions that numba compiles when they are first called."""

import functools
import math
import os
from collections.abc import Callable
from types import MethodType, ModuleType, SimpleNamespace
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import typeof_impl

from skpref._compile._cache import Source

Function = TypeVar("Function", bound=Callable[..., Any])
# The versions of numba on which the tests have passed with the fast compilation.
TESTED_NUMBA = "0.61.2", "0.68.1"
# Where Python's `math` raises, compiled code gives infinity or NaN, as NumPy does.
_IEEE_NAMES = "exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "cosh", "sinh"
_IEEE_MATH = SimpleNamespace(**vars(math) | {n: getattr(np, n) for n in _IEEE_NAMES})


def kernel(function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic and without the GIL."""
    return cast(Function, Kernel(function, fastmath=set()))


def fused_kernel(function: Function) -> Function:
    """Compile so that a product and a sum may be one instruction, rounded once."""
    return cast(Function, Kernel(function, {"contract"}))


def simd_kernel(function: Function) -> Function:
    """Compile so that sums and minima vectorise. Values must never be NaN."""
    return cast(Function, Kernel(function, {"reassoc", "contract", "nsz", "nnan"}))


@functools.cache
def backend() -> ModuleType:
    """Return the module that compiles kernels in this process, importing no other."""
    plain = os.environ.get("SKPREF_PLAIN_NUMBA", "0") not in ("", "0")
    if plain or numba.__version__ not in TESTED_NUMBA:
        from skpref._compile import _plain

        return _plain
    from skpref._compile import _fast

    return _fast


class Kernel:
    """A function that both Python and other kernels can call."""

    __qualname__: str

    def __init__(self, function: Callable, fastmath: set[str]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._fastmath = function, fastmath

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._entry(*args, **kwargs)

    def __get__(self, record: Any, owner: type | None = None) -> Any:
        """Serve as a method. Kernels call one as ``type(record).method(record)``."""
        return self if record is None else MethodType(self, record)

    def __reduce__(self) -> str:
        return self.__qualname__

    @functools.cached_property
    def kernel_source(self) -> Source:
        """What is compiled. Taken on first use, when the module's names all exist."""
        return Source(self._function, self._fastmath)

    @functools.cached_property
    def _entry(self) -> Any:
        if cast(Any, numba.config).DISABLE_JIT:  # Run as Python, for a debugger.
            function = self.kernel_source.function({"math": _IEEE_MATH})
            return np.errstate(all="ignore")(function)
        return backend().entry(self.kernel_source)

    @functools.cached_property
    def _callee(self) -> Any:
        return backend().callee(self.kernel_source)


@typeof_impl.register(Kernel)
def _type_inside_a_kernel(value: Kernel, context: Any) -> Any:
    return numba.typeof(value._callee)

"""Kernels: functions that numba compiles when they are first called."""

import functools
import gc
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar, cast

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from skpref._compile._cache import SourceCache
from skpref._compile._intrinsics import KERNEL_NAMES
from skpref._compile._pipeline import CalleeCompiler, EntryCompiler
from skpref._compile._stamp import Source

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use, with IEEE arithmetic and without the GIL."""
    return cast(Function, Kernel(function, fastmath=set()))


def simd_kernel(function: Function) -> Function:
    """Compile so that sums and minima vectorise. Values must never be NaN."""
    return cast(Function, Kernel(function, {"reassoc", "contract", "nsz", "nnan"}))


class Kernel:
    """A function that both Python and other kernels can call."""

    __qualname__: str

    def __init__(self, function: Callable, fastmath: set[str]) -> None:
        functools.update_wrapper(self, function)
        self._python, self._fastmath = function, fastmath
        self._options = {
            "nopython": True,
            "nogil": True,
            "error_model": "numpy",
            "fastmath": fastmath or False,
            "no_cfunc_wrapper": True,
        }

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
        return Source(self._python, self._fastmath)

    @functools.cached_property
    def _function(self) -> Callable:
        return self.kernel_source.function(KERNEL_NAMES)

    @functools.cached_property
    def _entry(self) -> Any:
        entry: Any = _Entry(
            self._function, targetoptions=self._options, pipeline_class=EntryCompiler
        )
        entry._cache = SourceCache(self.kernel_source)
        return entry

    @functools.cached_property
    def _callee(self) -> Any:
        options = self._options | {"no_cpython_wrapper": True}
        return _Callee(
            self._function, targetoptions=options, pipeline_class=CalleeCompiler
        )

    @property
    def _numba_type_(self) -> types.Dispatcher:
        """What numba takes this object for, inside another kernel."""
        return types.Dispatcher(cast(Any, self._callee))


class _Entry(CPUDispatcher):
    def compile(self, sig: Any) -> Any:
        """Pause garbage collection, whose fruitless rounds take a tenth of the time."""
        with global_compiler_lock:
            collecting = gc.isenabled()
            gc.disable()
            try:
                return super().compile(sig)
            finally:
                if collecting:
                    gc.enable()


class _Callee(CPUDispatcher):
    def get_call_template(self, args: Any, kws: Any) -> Any:
        """Compile once for each type of argument, not for each constant."""
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

"""The dispatchers that use the shortened compiler and its cache."""

import gc
from typing import Any

from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

from skpref._compile._fast._cache import SourceCache
from skpref._compile._fast._pipeline import CalleeCompiler, EntryCompiler
from skpref._compile._fast._stand_ins import STAND_INS
from skpref._compile._instructions import instructions_for
from skpref._compile._stamp import Source


def entry(source: Source) -> Any:
    """Return the kernel as Python calls it."""
    dispatcher = _dispatcher(_Entry, source, EntryCompiler)
    dispatcher._cache = SourceCache(source)
    return dispatcher


def callee(source: Source) -> Any:
    """Return the kernel as other kernels call it."""
    return _dispatcher(_Callee, source, CalleeCompiler, no_cpython_wrapper=True)


def _dispatcher(kind: type, source: Source, compiler: type, **options: bool) -> Any:
    function = source.function(STAND_INS | instructions_for(source))
    options |= source.options | {"nopython": True, "no_cfunc_wrapper": True}
    return kind(function, targetoptions=options, pipeline_class=compiler)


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

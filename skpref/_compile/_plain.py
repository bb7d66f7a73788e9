"""Compile kernels with ``njit``, through numba's public interface alone."""

import functools
import os
import traceback
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from llvmlite import binding as llvm
from numba import NumbaError, njit, types
from numba.extending import overload_attribute

from skpref._compile._cache import CacheFiles, Source, announce, methods
from skpref._compile._instructions import instructions_for


def entry(source: Source) -> Any:
    """Return the kernel as Python calls it."""
    return _Entry(source)


def callee(source: Source) -> Any:
    """Return the kernel as other kernels call it."""
    return njit(**source.options)(_function(source))


def _function(source: Source) -> Any:
    if "type" in source.code.co_names:
        for name in source.code.co_names:
            _allow_method(name)
    return source.function(instructions_for(source))


@functools.cache
def _allow_method(name: str) -> None:
    """Let ``type(record).name`` find a kernel in the class of a named tuple.

    It must not be inlined: numba then removes what it takes for dead code from the
    caller, such as writes to an array in a named tuple that the caller made.
    """

    @overload_attribute(types.NamedTupleClass, name)
    def find(record: Any) -> Any:
        method = methods(record.instance_class).get(name)

        def get(record: Any) -> Any:
            return method

        return None if method is None else get


class _Entry:
    """A dispatcher for each signature, so that each has cache files of its own."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._variants: dict[tuple[Any, ...], _Variant] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        kinds = *kwargs, *_kinds((*args, *kwargs.values()))
        if kinds not in self._variants:
            self._variants[kinds] = _Variant(self._source, kinds)
        return self._variants[kinds].call(args, kwargs)


class _Variant:
    """A cached dispatcher. A fault of the cache costs a compilation, no more."""

    def __init__(self, source: Source, kinds: tuple[Any, ...]) -> None:
        records = [kind for kind in kinds if hasattr(kind, "_fields")]
        self._source = source
        self._files = CacheFiles(source, records, (kinds, _processor()))
        function = _function(source)
        # numba names the files after the function, so changed code finds none.
        function.__qualname__ = self._files.name
        try:
            self.dispatcher = njit(cache=True, **source.options)(function)
        except (RuntimeError, OSError):  # No folder is writable.
            self._do_without_cache()
        else:
            self._folder: str | None = self.dispatcher.stats.cache_path
            self._files.tidy(self.dispatcher.stats.cache_path)
            if not self._files.find(self.dispatcher.stats.cache_path):
                announce()

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run the kernel. If numba fails, empty the cache, and then do without."""
        for remedy in self._empty_cache, self._do_without_cache:
            try:
                return self.dispatcher(*args, **kwargs)
            except Exception as error:  # Unpickling a damaged file can raise anything.
                if not _raised_by_cache(error):
                    raise
            remedy()
        return self.dispatcher(*args, **kwargs)

    def _empty_cache(self) -> None:
        announce()
        for file in self._files.find(self._folder) if self._folder else []:
            with suppress(OSError):
                file.unlink()

    def _do_without_cache(self) -> None:
        announce()
        self.dispatcher, self._folder = callee(self._source), None


def _raised_by_cache(error: Exception) -> bool:
    """Tell a fault of loading or storing, which comes before the kernel has run."""
    frames = traceback.walk_tb(error.__traceback__)
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    in_numba = any(module.split(".")[0] == "numba" for module in modules)
    return in_numba and not isinstance(error, NumbaError)


def _kinds(values: Iterable[Any]) -> Iterator[Any]:
    """Yield what decides numba's types of `values`, far sooner than ``typeof``."""
    for value in values:
        yield float if isinstance(value, float) else type(value)  # NumPy's is one too.
        if isinstance(value, np.ndarray):
            flags = value.flags
            layout = "C" if flags.c_contiguous else "F" if flags.f_contiguous else "A"
            yield value.dtype.str, value.ndim, layout, flags.writeable, flags.aligned
        elif isinstance(value, tuple):
            yield len(value)
            yield from _kinds(value)


@functools.cache
def _processor() -> tuple[Any, ...]:
    """Identify the processor that numba compiles for."""
    chosen = map(os.environ.get, ["NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES"])
    features = None
    with suppress(RuntimeError):  # LLVM cannot list them on every system.
        features = llvm.get_host_cpu_features().flatten()
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), features, *chosen

"""Keep compiled kernels on disk, one file for each signature."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from numba import types
from numba.core.caching import FunctionCache, IndexDataCacheFile, NullCache

from skpref._compile._files import CacheFiles, announce
from skpref._compile._stamp import Source


class SourceCache(NullCache):
    """A kernel's cache. Whatever goes wrong with it costs a compilation, no more."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._disk: Any = None
        with suppress(RuntimeError, OSError):  # No folder is writable.
            self._disk = FunctionCache(source.function({}))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Return the stored kernel, or say that it must be compiled."""
        found = None
        if self._disk is not None:
            self._open(sig, target_context.codegen()).tidy(self._disk.cache_path)
            try:
                found = self._disk.load_overload(sig, target_context)
            except Exception:  # Unpickling a damaged file can raise anything.
                with suppress(OSError):
                    self._disk.flush()
        if found is None:
            announce()
        return found

    def save_overload(self, sig: Any, cres: Any) -> None:
        """Store a compiled kernel, if that is possible."""
        if self._disk is not None:
            self._open(sig, cres.codegen)
            with suppress(Exception):  # A full disk, or a damaged read-only index.
                self._disk.save_overload(sig, cres)

    def _open(self, sig: Any, codegen: Any) -> CacheFiles:
        """Point numba, which holds its compiler lock, at this signature's files.

        numba writes an index before its data. If signatures or processors shared an
        index, a process could meet a new entry beside another's machine code.
        """
        variant = str(sig), codegen.magic_tuple()
        files = CacheFiles(self._source, _records(sig), variant)
        folder = self._disk.cache_path
        self._disk._cache_file = IndexDataCacheFile(folder, files.name, files.name)
        return files


def _records(kinds: Any) -> Iterator[type]:
    """Yield the classes of the named tuples among numba's types, at any depth."""
    for kind in kinds:
        if isinstance(kind, types.NamedTuple | types.NamedUniTuple):
            yield kind.instance_class
        if isinstance(kind, types.BaseTuple):
            yield from _records(kind)
        elif isinstance(kind, types.List | types.ListType):
            yield from _records([kind.dtype])

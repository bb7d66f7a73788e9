"""The names of cached kernels: a digest of all that goes into their machine code.

numba's own check of a cached function covers only the file that defines it. The digest
covers its callees too, and is taken from the code in memory, so it stays true if the
files are replaced meanwhile.
"""

import functools
import hashlib
import os
import re
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from glob import glob
from multiprocessing import parent_process
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np

_LIBRARIES = {"numpy", "numba", *sys.stdlib_module_names}


def digest(parts: Iterable[Any]) -> str:
    """Return twelve hexadecimal digits that identify `parts`."""
    return hashlib.sha256(repr(list(parts)).encode()).hexdigest()[:12]


# Read on import, so that it describes the code in memory even after an upgrade.
_COMPILER = digest(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))


@functools.cache
def toolchain_stamp() -> str:
    """Identify what all kernels depend on: the release and what compiles it."""
    release = getattr(sys.modules["skpref"], "__version__", None)
    versions = release, numba.__version__, np.__version__, sys.implementation.cache_tag
    return digest([*versions, _COMPILER, os.environ.get("NUMBA_BOUNDSCHECK")])


class Source:
    """A kernel's function, with its globals as they are now, and its arithmetic."""

    def __init__(self, function: Any, fastmath: set[str]) -> None:
        self.code: CodeType = function.__code__
        self.names = dict(function.__globals__)
        self.defaults = function.__defaults__
        self.fastmath = fastmath
        self.options: dict[str, Any] = {
            "nogil": True,
            "error_model": "numpy",
            "fastmath": fastmath or False,
        }

    def function(self, replacements: dict[str, Any]) -> FunctionType:
        """Return a copy of the function, in which some globals are replaced."""
        return FunctionType(self.code, self.names | replacements, None, self.defaults)

    def stamp(self, records: Iterable[type]) -> str:
        """Identify the code that is compiled for arguments of these named tuples."""
        return digest(_describe((self, *records), (), set()))


def _describe(value: Any, names: tuple[str, ...], seen: set[Any]) -> Iterator[Any]:
    """Yield what numba reads of `value`, in a function that mentions `names`."""
    value = _source_of(value) or value
    inner: Iterable[Any] = ()
    if isinstance(value, Source):
        yield value.code.co_qualname, value.names["__name__"], sorted(value.fastmath)
        if value not in seen:
            seen.add(value)
            names = _names_in(value.code)
            inner = value.code, value.defaults, *_pick(value.names, names)
    elif isinstance(value, CodeType):
        yield value.co_code, value.co_exceptiontable, value.co_names, value.co_varnames
        inner = value.co_argcount, *value.co_consts
    elif isinstance(value, ModuleType):
        yield value.__name__
        if (
            value.__name__.split(".")[0] not in _LIBRARIES
            and (value, names) not in seen
        ):
            seen.add((value, names))
            inner = _pick(vars(value), names)
    elif isinstance(value, type) and hasattr(value, "_fields"):
        yield value.__module__, value.__qualname__, value._fields
        defaults = tuple(getattr(value, "_field_defaults", {}).items())
        inner = defaults, *methods(value).items()
    elif isinstance(value, tuple):
        yield len(value)
        inner = type(value), *value
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.strides, value.tobytes()
    elif callable(value) and hasattr(value, "__name__"):
        yield getattr(value, "__module__", None), value.__name__
    else:
        yield repr(value)
    for part in inner:
        yield from _describe(part, names, seen)


def methods(record: type) -> dict[str, Any]:
    """Return the kernels of a class by name."""
    members = {k: v for base in record.__mro__[::-1] for k, v in vars(base).items()}
    return {name: member for name, member in members.items() if _source_of(member)}


def _source_of(value: Any) -> Source | None:
    return value.kernel_source if hasattr(type(value), "kernel_source") else None


def _names_in(code: CodeType) -> tuple[str, ...]:
    nested = (c for c in code.co_consts if isinstance(c, CodeType))
    return sum(map(_names_in, nested), code.co_names)


def _pick(namespace: dict[str, Any], names: tuple[str, ...]) -> list[tuple[str, Any]]:
    return [(name, namespace[name]) for name in names if name in namespace]


# Another installation may share the folder. Its files stay for as long as it uses them.
_KEPT_SECONDS = 7 * 24 * 3600
_STAMPS = re.compile(r"_skpref_(\w{12})_(\w{12})_(\w{12})\b.*\.nb[ic]")


class CacheFiles:
    """The files of one variant of a kernel, named after all that they depend on.

    A variant is one signature on one processor. numba numbers the data files of an
    index as it finds them, so if variants shared an index, two processes could write
    the same file, and a later one would run the wrong machine code.
    """

    def __init__(self, source: Source, records: Iterable[type], variant: Any) -> None:
        records = list(records)
        name = source.names["__name__"], source.code.co_qualname
        self._variant = digest([name, records, variant])
        self._stamps = self._variant, toolchain_stamp(), source.stamp(records)
        self.name = "_".join([source.code.co_name, "skpref", *self._stamps])

    def find(self, folder: str) -> list[Path]:
        """Return the files that exist."""
        return [Path(folder, name) for name in glob(f"*{self.name}*", root_dir=folder)]

    def tidy(self, folder: str) -> None:
        """Mark these files as used, and delete superseded ones that nobody uses.

        A process that misses a file compiles the kernel again, and no worse.
        """
        for name in glob("*", root_dir=folder):  # Empty, if it cannot be read.
            file = Path(folder, name)
            with suppress(OSError):  # Not ours to change, or deleted meanwhile.
                if self.name in name:
                    os.utime(file)
                elif (
                    self._supersedes(name)
                    and time.time() - file.stat().st_mtime > _KEPT_SECONDS
                ):
                    file.unlink()

    def _supersedes(self, name: str) -> bool:
        stamps = _STAMPS.search(name)
        return stamps is not None and (
            stamps[1] == self._variant or stamps[2] != toolchain_stamp()
        )


@functools.cache
def announce() -> None:
    """Say, once in a process, why the call is slow."""
    if sys.stderr is not None and parent_process() is None:
        print(
            "skpref is compiling the code that this call needs, which takes some "
            "seconds. Other features are compiled on their first use too. Later runs "
            "load what is compiled from a cache, if one can be written.",
            file=sys.stderr,
            flush=True,
        )

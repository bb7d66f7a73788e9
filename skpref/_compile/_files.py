"""The names of cached kernels, the removal of superseded ones, and the notice."""

import functools
import os
import re
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import parent_process
from pathlib import Path
from typing import Any

from skpref._compile._stamp import Source, digest, toolchain_stamp

# Another installation may share the folder. Its files stay for as long as it uses them.
_KEPT_SECONDS = 7 * 24 * 3600
_STAMPS = re.compile(r"_skpref_(\w{12})_(\w{12})_(\w{12})\b.*\.nb[ic]")
_NAME_UP_TO_0_2 = re.compile(r"-\d+\.py\d+\w*\.[0-9a-f]{12}(\.\d+)?\.nb[ic]")


class CacheFiles:
    """The files of one variant of a kernel, named after all that they depend on."""

    def __init__(self, source: Source, records: Iterable[type], variant: Any) -> None:
        records = list(records)
        name = source.names["__name__"], source.code.co_qualname
        self._variant = digest([name, records, variant])
        self._stamps = self._variant, toolchain_stamp(), source.stamp(records)
        self.name = "_".join([source.code.co_name, "skpref", *self._stamps])

    def find(self, folder: str) -> list[Path]:
        """Return the files that exist."""
        return [Path(folder, name) for name in _listing(folder) if self.name in name]

    def tidy(self, folder: str) -> None:
        """Mark these files as used, and delete superseded ones that nobody uses.

        A process that misses a file compiles the kernel again, and no worse.
        """
        for name in _listing(folder):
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
        if stamps := _STAMPS.search(name):
            return stamps[1] == self._variant or stamps[2] != toolchain_stamp()
        return bool(_NAME_UP_TO_0_2.search(name))


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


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

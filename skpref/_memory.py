"""How much memory this process may use, and the refusal of work that needs more."""

import functools
import math
import os
import sys
from contextlib import suppress
from pathlib import Path, PurePosixPath

_PROCESS, _CGROUPS = Path("/proc/self"), Path("/sys/fs/cgroup")


def usable_bytes() -> float:
    """Return the least of the machine's memory, the container's and ``ulimit -v``.

    What other work has taken of the first two is not deducted, as that may be freed or
    swapped out. Windows is not asked: it refuses an allocation that it cannot honour.
    """
    if sys.platform == "win32":
        return math.inf
    page = os.sysconf("SC_PAGE_SIZE")
    physical = os.sysconf("SC_PHYS_PAGES") * page
    return min(physical, _container_bytes(), _address_bytes(page))


def require_memory(n_bytes: float, work: str, remedy: str) -> None:
    """Refuse `work` if it cannot fit, before the system ends the process for it.

    `work` is the subject of the error's first sentence, and `remedy` is its second.
    """
    if n_bytes > (usable := usable_bytes()):
        raise MemoryError(
            f"{work} would need {_size(n_bytes)} of memory, but this process may use "
            f"{_size(usable)}. {remedy}"
        )


def _size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.2f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.0f} MB"


@functools.cache
def _container_bytes() -> float:
    """Return the least limit on this process's control group and those above it."""
    files = []
    with suppress(OSError):  # Not Linux.
        for line in (_PROCESS / "cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            group = PurePosixPath(path.lstrip("/"))
            for folder in group, *group.parents:
                if not controllers:  # Version 2 of control groups.
                    files.append(_CGROUPS / folder / "memory.max")
                elif "memory" in controllers.split(","):
                    files.append(_CGROUPS / "memory" / folder / "memory.limit_in_bytes")
    limit = math.inf
    for file in files:
        with suppress(OSError, ValueError):  # Outside the container, or "max".
            limit = min(limit, int(file.read_text()))
    return limit


def _address_bytes(page: int) -> float:
    """Return the address space that is left, as loaded libraries take much of it."""
    import resource

    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit == resource.RLIM_INFINITY:
        return math.inf
    with suppress(OSError):  # Not Linux.
        limit -= int((_PROCESS / "statm").read_text().split()[0]) * page
    return max(limit, 0)

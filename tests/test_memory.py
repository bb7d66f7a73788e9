import subprocess
import sys

import pytest

from skpref import _memory
from skpref._memory import require_memory, usable_bytes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Linux's limits")


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Lay out a made-up /proc/self and /sys/fs/cgroup."""

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")
        _memory._container_bytes.cache_clear()

    monkeypatch.setattr(_memory, "_PROCESS", tmp_path)
    monkeypatch.setattr(_memory, "_CGROUPS", tmp_path)
    yield lay_out
    _memory._container_bytes.cache_clear()


@pytest.mark.parametrize(
    "files",
    [
        {"cgroup": "0::/", "memory.max": 5 * 10**6},
        {"cgroup": "0::/a/b", "a/b/memory.max": "max", "a/memory.max": 5 * 10**6},
        {"cgroup": "0::/a/b", "a/b/memory.max": 5 * 10**6, "memory.max": 10**7},
        {
            "cgroup": "5:cpu,cpuacct:/x\n4:memory:/docker/unseen\n0::/",
            "memory/memory.limit_in_bytes": 5 * 10**6,
            "memory/x/memory.limit_in_bytes": 1,
        },
    ],
)
def test_the_least_limit_of_a_container_counts(files, machine):
    machine(files)
    require_memory(5e6, "The table", "Use fewer rows.")
    message = "The table would need 2.50 GB of memory, but .* 5 MB. Use fewer rows."
    with pytest.raises(MemoryError, match=message):
        require_memory(2.5e9, "The table", "Use fewer rows.")


@pytest.mark.parametrize("files", [{}, {"cgroup": "0::/", "memory.max": "max"}])
def test_without_a_limit_the_machine_counts(files, machine, monkeypatch):
    machine(files)
    sizes = {"SC_PAGE_SIZE": 4096, "SC_PHYS_PAGES": 1000}
    monkeypatch.setattr("os.sysconf", sizes.get)
    assert usable_bytes() == 4_096_000


def test_under_ulimit_what_is_allowed_can_be_had_and_little_more():
    code = f"""
import mmap, resource, runpy
resource.setrlimit(resource.RLIMIT_AS, (300 * 10**6, resource.RLIM_INFINITY))
taken = mmap.mmap(-1, 100 * 10**6)
usable = runpy.run_path({_memory.__file__!r})["usable_bytes"]()
mmap.mmap(-1, usable - 10**7).close()
try:
    mmap.mmap(-1, usable + 10**7)
except OSError:
    print("refused")
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout == "refused\n", run.stderr

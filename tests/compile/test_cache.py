"""The compile cache, on a small package that holds a copy of skpref's compiler."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

import skpref

KERNEL = "from skpref._compile import kernel\n{}\n@kernel\ndef {}(x):\n    return {}\n"
NOTICE = "skpref is compiling"


@pytest.fixture(params=["fast", "plain"])
def package(request, tmp_path, monkeypatch):
    monkeypatch.setenv("SKPREF_PLAIN_NUMBA", str(int(request.param == "plain")))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_DEBUG_CACHE", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    folder = tmp_path / "skpref"
    compiler = Path(skpref.__file__).parent / "_compile"
    shutil.copytree(compiler, folder / "_compile", ignore=lambda *_: ["__pycache__"])
    (folder / "__init__.py").touch()
    (folder / "callee.py").write_text(KERNEL.format("", "g", "x + 1"))
    imports = "from skpref.callee import g"
    (folder / "caller.py").write_text(KERNEL.format(imports, "f", "2 * g(x)"))
    return folder


def call(package, setup="", calls="f(1), f(1.0)"):
    """Return what the caller prints in a new process, and the number of notices."""
    code = f"{setup}\nfrom skpref.caller import f\nprint({calls})"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=package.parent, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    notices, lines = result.stderr.count(NOTICE), result.stdout.splitlines()
    assert notices or "data saved" not in result.stdout, "compiled without notice"
    return "\n".join(line for line in lines if "[cache]" not in line), notices


RECORD = """
from typing import NamedTuple
from skpref._compile import kernel
STEP = {}
class Inner(NamedTuple):
    x: int
    @kernel
    def get(self):
        return self.x + STEP
"""
READER = """
from skpref._compile import kernel
@kernel
def read(outer):
    return type(outer[0]).get(outer[0])
"""


def test_the_cache_is_used_until_a_callee_or_a_method_changes(package):
    def after_editing(step, unused):
        (package / "callee.py").write_text(KERNEL.format(unused, "g", f"x + {step}"))
        (package / "record.py").write_text(RECORD.format(step) + unused)
        imports = "from skpref.record import Inner\nfrom skpref.reader import read"
        return call(package, f"{imports}\nprint(read((Inner(1), 2)))")

    (package / "reader.py").write_text(READER)
    assert after_editing(1, "") == ("2\n4 4.0", 1)
    assert after_editing(1, "UNUSED = 1") == ("2\n4 4.0", 0)
    assert after_editing(2, "") == ("3\n6 6.0", 1)


def test_processes_that_compile_at_once_keep_their_code_apart(package, monkeypatch):
    # Neither sees the other's files, and the second's data overwrite the first's.
    cache, other = package.parent / "cache", package.parent / "other"
    call(package, calls="f(1)")
    with monkeypatch.context() as second:
        second.setenv("NUMBA_CACHE_DIR", str(other))
        call(package, calls="f(1.0)")
        second.setenv("NUMBA_CPU_NAME", "generic")
        call(package, calls="f(1)")
    assert not {file.name for file in cache.rglob("*.nb?")} & {
        file.name for file in other.rglob("*.nb?")
    }
    shutil.copytree(other, cache, dirs_exist_ok=True)
    assert call(package) == ("4 4.0", 0)


def test_a_damaged_cache_costs_one_compilation(package):
    call(package)
    for pattern in "*.nbi", "*.nbc":
        for file in package.parent.rglob(pattern):
            file.write_bytes(b"")
        assert call(package) == ("4 4.0", 1)
    assert call(package) == ("4 4.0", 0)


# numba probes each folder with the first of these, and stores a file with the second.
@pytest.mark.parametrize("function", ["tempfile.TemporaryFile", "os.replace"])
def test_kernels_run_when_the_cache_cannot_be_written(package, function):
    refuse = "def refuse(*args, **kwargs):\n    raise PermissionError"
    setup = f"import os, tempfile\n{refuse}\n{function} = refuse"
    assert call(package, setup) == ("4 4.0", 1)
    assert not list(package.parent.rglob("*.nb?"))


def test_superseded_files_go_once_nobody_uses_them(package):
    def stored():
        return set(package.parent.rglob("*.nb?"))

    call(package)
    first = stored()
    (package / "callee.py").write_text(KERNEL.format("", "g", "x + 2"))
    call(package)
    second = stored() - first
    assert second and first < stored()  # Another installation may still use the first.

    folder = min(first).parent
    others = folder / "caller.f-3.py311.nbi", folder / "notes.nbc"
    of_another_release = folder / f"h_skpref{'_0123456789ab' * 3}.nbi"
    for file in *others, of_another_release:
        file.touch()
    last_month = time.time() - 30 * 24 * 3600
    for file in stored():
        os.utime(file, (last_month, last_month))
    assert call(package) == ("6 6.0", 0)
    assert stored() == {*second, *others}
    assert all(file.stat().st_mtime > last_month + 1 for file in second)


@pytest.mark.parametrize("package", ["fast"], indirect=True)
def test_an_untested_numba_never_meets_the_fast_compilation(package):
    (package / "_compile" / "_fast.py").unlink()
    assert call(package, "import numba\nnumba.__version__ = '99.0.0'") == ("4 4.0", 1)

"""The compile cache, on a small package that holds a copy of skpref's compiler."""

import importlib
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numba
import pytest

import skpref
from skpref._compile import _cache, _kernel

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
    (tmp_path / "callee.py").write_text(KERNEL.format("", "g", "x + 1"))
    imports = "from callee import g"
    (tmp_path / "caller.py").write_text(KERNEL.format(imports, "f", "2 * g(x)"))
    return tmp_path


def without_log(out, err):
    """Return what was printed besides the cache's log, and the number of notices."""
    notices, lines = err.count(NOTICE), out.splitlines()
    assert notices or "data saved" not in out, "compiled without notice"
    return "\n".join(line for line in lines if "[cache]" not in line), notices


def call(package, setup="", calls="f(1), f(1.0)"):
    """Call the kernel in a new process."""
    code = f"{setup}\nfrom caller import f\nprint({calls})"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=package, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return without_log(result.stdout, result.stderr)


@pytest.fixture
def call_here(package, monkeypatch, capsys):
    """Call the kernel after a new import, where a whole new process is not needed."""
    monkeypatch.syspath_prepend(package)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(_kernel, "backend", _kernel.backend.__wrapped__)
    numba.config.reload_config()

    def call_here():
        _cache.announce.cache_clear()
        f = importlib.import_module("caller").f
        try:
            print(f(1), f(1.0))
        finally:
            del sys.modules["caller"], sys.modules["callee"]
        return without_log(*capsys.readouterr())

    yield call_here
    monkeypatch.undo()
    numba.config.reload_config()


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
        imports = "from record import Inner\nfrom reader import read"
        return call(package, f"{imports}\nprint(read((Inner(1), 2)))")

    (package / "reader.py").write_text(READER)
    assert after_editing(1, "") == ("2\n4 4.0", 1)
    assert after_editing(1, "UNUSED = 1") == ("2\n4 4.0", 0)
    assert after_editing(2, "") == ("3\n6 6.0", 1)


def test_processes_that_compile_at_once_keep_their_code_apart(package, monkeypatch):
    # Neither sees the other's files, and the second's data overwrite the first's.
    cache, other = package / "cache", package / "other"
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


def test_a_damaged_cache_costs_one_compilation(package, call_here):
    call_here()
    for pattern in "*.nbi", "*.nbc":
        for file in package.rglob(pattern):
            file.write_bytes(b"")
        assert call_here() == ("4 4.0", 1)
    assert call_here() == ("4 4.0", 0)


# numba probes each folder with the first of these, and stores a file with the second.
@pytest.mark.parametrize("function", ["tempfile.TemporaryFile", "os.replace"])
def test_kernels_run_when_the_cache_cannot_be_written(package, call_here, function):
    with mock.patch(function, side_effect=PermissionError):
        assert call_here() == ("4 4.0", 1)
    assert not list(package.rglob("*.nb?"))


def test_superseded_files_go_once_nobody_uses_them(package, call_here):
    def stored():
        return set(package.rglob("*.nb?"))

    call_here()
    first = stored()
    (package / "callee.py").write_text(KERNEL.format("", "g", "x + 2"))
    call_here()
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
    assert call_here() == ("6 6.0", 0)
    assert stored() == {*second, *others}
    assert all(file.stat().st_mtime > last_month + 1 for file in second)


@pytest.mark.parametrize("package", ["fast"], indirect=True)
def test_an_untested_numba_never_meets_the_fast_compilation(package):
    (package / "skpref" / "_compile" / "_fast.py").unlink()
    assert call(package, "import numba\nnumba.__version__ = '99.0.0'") == ("4 4.0", 1)

"""The compile cache, on a small package that holds a copy of skpref's compiler."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import skpref
from skpref._compile import kernel, simd_kernel

KERNEL = "from skpref._compile import kernel\n{}\n@kernel\ndef {}(x):\n    return {}\n"
NOTICE = "skpref is compiling"


@pytest.fixture
def package(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    folder = tmp_path / "skpref"
    shutil.copytree(Path(skpref.__file__).parent / "_compile", folder / "_compile")
    (folder / "__init__.py").touch()
    (folder / "callee.py").write_text(KERNEL.format("", "g", "x + 1"))
    imports = "from skpref.callee import g"
    (folder / "caller.py").write_text(KERNEL.format(imports, "f", "2 * g(x)"))
    return folder


def call(package, setup=""):
    """Return what the caller prints in a new process, and the number of notices."""
    code = f"{setup}\nfrom skpref.caller import f\nprint(f(1), f(1.0))"
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=package.parent, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip(), result.stderr.count(NOTICE)


def test_the_cache_is_used_until_a_callee_changes(package):
    assert call(package) == ("4 4.0", 1)
    (package / "other.py").write_text("x = 1")
    (package / "callee.py").write_text(KERNEL.format("UNUSED = 1", "g", "x + 1"))
    assert call(package) == ("4 4.0", 0)
    (package / "callee.py").write_text(KERNEL.format("", "g", "x + 2"))
    assert call(package) == ("6 6.0", 1)


RECORD = """
from typing import NamedTuple
from skpref._compile import kernel
STEP = {}
class Inner(NamedTuple):
    x: int
    @kernel
    def get(self):
        return self.x + STEP
@kernel
def read(outer):
    return type(outer[0]).get(outer[0])
"""


def test_the_cache_follows_the_methods_of_arguments_and_their_constants(package):
    setup = "from skpref.record import *\nprint(read((Inner(1), 2)))"
    for step, notices in (1, 1), (1, 0), (2, 1):
        (package / "record.py").write_text(RECORD.format(step))
        assert call(package, setup) == (f"{1 + step}\n4 4.0", notices)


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


def stand_ins(a, b):
    return (
        np.full((2, 3), min(a, b)),
        np.full(2, max(a, b), np.float32),
        np.full(1, min(-3, len(np.empty(4, np.int16)))),
        np.zeros((1, 2), np.bool_),
        np.ones(3, np.int64),
    )


def test_stand_ins_equal_python_and_numpy():
    compiled = kernel(stand_ins)
    for a, b in (1.5, -2.0), (np.nan, 1.0), (1.0, np.nan):
        for found, expected in zip(compiled(a, b), stand_ins(a, b), strict=True):
            assert_array_equal(found, expected, strict=True)


@simd_kernel
def twice(x):
    return 2 * x


@kernel
def with_constants(x):
    return twice(1) + twice(2) + twice(x)


def test_a_callee_is_compiled_once_for_each_type():
    assert with_constants(3) == 12
    assert len(twice._callee.signatures) <= 1  # None, if the caller was in the cache.

import os

# SciPy reads this on import; without it, check_estimator skips one check.
os.environ["SCIPY_ARRAY_API"] = "1"
os.environ["MPLBACKEND"] = "agg"
# Workers whose libraries each start a thread for every core mostly wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Without bytecode, each new process spends most of a second on the package's source.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# With glibc, workers then keep the memory that they free, and need not fetch it again.
os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(2**25))
os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(2**30))
os.environ.setdefault("MALLOC_TOP_PAD_", str(2**26))

import gc
import json
import multiprocessing
import sys
from pathlib import Path

import pooch
import pytest
from hypothesis import settings

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=60, database=None
)
settings.load_profile("quick")


def pytest_collection_finish():
    """Spare the garbage collector from scanning the imported libraries again."""
    gc.freeze()


def pytest_runtest_teardown():
    """Spare it too from what numba has compiled since."""
    gc.collect(1)
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that needs gensim, on a Python for which it is not installed."""
    try:
        return (yield)
    except ModuleNotFoundError as error:
        if error.name != "gensim" or sys.version_info < (3, 14):
            raise
        pytest.skip("gensim is not installed")


@pytest.fixture(scope="session")
def start_method(pytestconfig):
    """Name the quickest way to start a process that shares nothing with this one.

    A fork server imports the libraries once for all, which takes seconds.
    """
    if "forkserver" not in multiprocessing.get_all_start_methods():
        return "spawn"
    from multiprocessing import forkserver

    forkserver.set_forkserver_preload(["skpref", "distributed"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
        forkserver.ensure_running()
    return "forkserver"


@pytest.fixture(scope="session")
def cached():
    """Find a file in the data cache, or skip the test."""
    home = Path(os.environ.get("SKPREF_DATA") or pooch.os_cache("skpref")).absolute()

    def find(name):
        if not (home / name).exists():
            pytest.skip(f"{name} is not in the data cache; set SKPREF_DATA")
        return home / name

    return find


@pytest.fixture(scope="session")
def news(cached):
    # Not at the top, where the workers would wait for their controller to import it.
    from skpref.datasets import fetch_bbcsport

    return fetch_bbcsport(data_home=cached("bbcsport-fulltext.zip").parent)


@pytest.fixture(scope="session")
def pretrained(cached):
    if sys.version_info >= (3, 14):
        pytest.importorskip("gensim")
    return cached("bbcsport-vectors-300d.bin")


@pytest.fixture(scope="session")
def reference(cached):
    return json.loads(cached("reference.json").read_text())


@pytest.fixture(scope="session")
def real_ballots(cached):
    from skpref.datasets import read_preflib, read_rankings

    def load(name):
        if name != "nascar2002.csv":
            return read_preflib(cached(f"preflib/{name}"), shuffle=False).data
        return read_rankings(
            cached(name),
            "long",
            id_column="race",
            alternative_column="driver_id",
            rank_column="position",
        ).data

    return load

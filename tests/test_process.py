"""What a whole Python process sees: imports and interrupts."""

import importlib
import os
import subprocess
import sys

import pytest

import skpref


def run(code):
    result = subprocess.run(
        [sys.executable, "-c", code],
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_import_loads_and_compiles_nothing_heavy():
    code = """
import gc, sys, skpref
from numba.core.dispatcher import Dispatcher
print([m for m in ("gensim", "ot", "matplotlib") if m in sys.modules],
      [k for k in gc.get_objects() if issubclass(type(k), Dispatcher) and k.signatures])
"""
    assert run(code) == "[] []"


def test_a_missing_extra_gives_the_install_hint(monkeypatch):
    for name in [*sys.modules]:
        if name.startswith(("matplotlib", "skpref.plotting")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\.\[plot\]"):
        importlib.import_module("skpref.plotting")


ENDLESS = {
    "mallows": "MallowsEstimator(n_warmup=10**4 * size, proposal='swap', n_jobs=jobs)"
    ".fit(rng.random((3, 3 + size)))",
    "luce": "PlackettLuceEstimator(n_warmup=10 + 100 * size, proposal='transfer', "
    "n_jobs=jobs).fit(rng.random((300, 3 + size)))",
    "pruned": "WMDKNeighborsClassifier(3 + 4 * size, n_jobs=jobs, embeddings="
    "rng.random((5 + 5 * size, 9))).fit(X := rng.random((900, 5 + 5 * size))"
    "[: 9 + 9 * size], [0] * len(X)).predict(X)",
    "mixture": "RankingMixture(PlackettLuceEstimator(n_warmup=1 + 10**6 * size, "
    "n_iter=1), n_init=1, n_jobs=jobs).fit(rng.random((9, 3)))",
    "ranker": "PlackettLuceRanker(n_iter=1, n_warmup=1, n_jobs=jobs).fit("
    "rng.random((9 + 15 * size, 2 + size // 3)), "
    "rng.random((9 + 15 * size, 3 + size // 4)))",
    "contextual": "ContextualPlackettLuceEstimator(n_iter=1, n_warmup=1, n_jobs=jobs)"
    ".fit(rng.random((9 + 15 * size, 3 + size // 5)))",
    "search": "WMDKNeighborsClassifier(algorithm='exhaustive', n_jobs=jobs, embeddings="
    "rng.random((5 + 5 * size, 9))).fit(X := rng.random((900, 5 + 5 * size))"
    "[: 9 + 9 * size], [0] * len(X)).predict(X)",
}


@pytest.mark.skipif(os.name != "posix", reason="sends itself a POSIX signal")
def test_ctrl_c_ends_each_call_and_its_workers():
    # Each job would run for far longer than the subprocess is given, so a worker that
    # ran on would never be joined. The signal waits until one is well under way.
    code = f"""
import os, signal, threading, time, numpy as np
from skpref import *
signal.signal(signal.SIGINT, signal.default_int_handler)
rng = np.random.default_rng(0)

def others():
    mine = threading.main_thread(), threading.current_thread()
    return [thread for thread in threading.enumerate() if thread not in mine]

def interrupt():
    sightings = 0
    while sightings < 50:
        time.sleep(0.01)
        sightings += bool(others())
    os.kill(os.getpid(), signal.SIGINT)

for name, work in {ENDLESS!r}.items():
    call, jobs, size = eval("lambda: " + work), 1, 0
    call()  # Compiles.
    for jobs, size in (1, 200), (2, 200):
        threading.Thread(target=interrupt).start()
        try:
            call()
        except KeyboardInterrupt:
            for thread in others():
                thread.join()
            print(name, jobs)
"""
    assert run(code).splitlines() == [f"{name} {n}" for name in ENDLESS for n in (1, 2)]


def test_a_vector_file_without_gensim_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "gensim", None)
    (tmp_path / "v.txt").write_text("only 1 2\n")
    with pytest.raises(ModuleNotFoundError, match="pip install gensim.*as a dict"):
        skpref.WCDTransformer(embeddings=tmp_path / "v.txt").fit(["only"])

"""Every estimator, as this process compiles it and under ``NUMBA_DISABLE_JIT=1``."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import oracles
import pytest
from brief import brief_fits
from numpy.testing import assert_allclose
from stored import make

import skpref


def fits():
    """Yield each estimator with its data, all tiny, for Python's loops are slow."""
    rng = np.random.default_rng(0)
    ballots = rng.random((6, 4))
    ballots[0, :2], ballots[1, 2:] = 0, np.nan
    short = {"n_iter": 4, "n_warmup": 4, "n_chains": 1, "random_state": 0}
    for model in (
        skpref.MallowsEstimator(**short),
        skpref.PlackettLuceEstimator(**short),
    ):
        yield model, ballots, None
        yield skpref.RankingMixture(model, n_init=1), ballots, None
    footrule = skpref.MallowsEstimator(distance="footrule", unranked="last", **short)
    yield footrule, ballots, None
    yield skpref.MallowsEstimator(unranked="hidden", **short), ballots, None
    yield skpref.PlackettLuceEstimator(proposal="hmc", **short), ballots, None
    yield skpref.ContextualPlackettLuceEstimator(**short), ballots[2:], None
    yield skpref.BradleyTerryClassifier(**short), [[0, 1], [1, 2], [2, 0]], [0, 1, 1]
    board = skpref.BradleyTerryClassifier(outcomes="margin", time=2, group=3, **short)
    contests = np.c_[
        np.argsort(rng.random((12, 3)))[:, :2], np.arange(24).reshape(12, 2)
    ]
    contests[:, 2:] //= [8, 12]
    yield board.set_params(inference="laplace"), contests, np.arange(12) % 5 - 2
    yield skpref.PlackettLuceRanker(**short), rng.random((12, 2)), np.arange(12) % 3
    survey = np.c_[np.arange(12) // 4, np.arange(12) // 2, rng.random((12, 2))]
    yield skpref.MixedLogitClassifier(person=0, task=1, **short), survey, [0, 1] * 6
    docs, vectors = oracles.corpus(0, 6, 60, 34)
    for model in (
        skpref.WMDKNeighborsClassifier(2),
        skpref.WMDKNeighborsRegressor(2, algorithm="rwmd"),
        skpref.WMDKNeighborsTransformer(2, algorithm="exhaustive"),
        skpref.WCDTransformer(),
    ):
        yield model.set_params(embeddings=vectors), docs, np.arange(6) % 2
    long = [list(vectors)[start : start + 36] for start in (0, 9, 20)]
    yield skpref.WMDKNeighborsRegressor(2, embeddings=vectors), long, [0, 1, 2]
    yield skpref.OrderingEncoder(), [["b", "a"], ["c"]], None


@brief_fits()
def answers():
    return {
        f"{i} {type(model).__name__}.{name}": value
        for i, (model, X, y) in enumerate(fits())
        for name, value in make.results(model.fit(X, y), X).items()
    }


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_interpreted_kernels_give_the_compiled_answers(tmp_path):
    folders = Path(skpref.__file__).parents[1], Path(oracles.__file__).parent
    settings = {
        "NUMBA_DISABLE_JIT": "1",
        "PYTHONPATH": os.pathsep.join([*map(str, folders), *sys.path]),
    }
    command = [sys.executable, __file__, tmp_path / "answers"]
    run = subprocess.run(command, env=os.environ | settings, capture_output=True)
    assert run.returncode == 0, run.stderr.decode()
    assert b"compiling" not in run.stderr
    interpreted = pickle.loads((tmp_path / "answers").read_bytes())
    for name, compiled in answers().items():
        assert_allclose(interpreted[name], compiled, 1e-5, 1e-7, err_msg=name)


if __name__ == "__main__":
    Path(sys.argv[1]).write_bytes(pickle.dumps(answers()))

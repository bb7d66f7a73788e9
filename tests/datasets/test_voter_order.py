"""Files that hold counts give their voters in one fixed shuffled order."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import cross_val_score

from skpref import ContextualPlackettLuceEstimator, PlackettLuceEstimator
from skpref.datasets import (
    fetch_preflib,
    load_sample_ballots,
    read_blt,
    read_preflib,
    read_rankings,
    write_preflib,
)

APA = "00028-00000001.soi"


def test_the_order_depends_on_the_ballots_alone(tmp_path):
    (tmp_path / "a").write_text("# NUMBER ALTERNATIVES: 2\n600: 1,2\n400: 2\n")
    (tmp_path / "b").write_text("2 1\n100 2 0\n600 1 2 0\n300 2 0\n0\nA B Title")
    X = read_preflib(tmp_path / "a").data
    assert_array_equal(read_blt(tmp_path / "b").data, X)
    # numpy has frozen this stream. Sorted by the last column, the 400 come first.
    short = np.random.RandomState(0).permutation(1000) < 400
    assert_array_equal(X, np.where(short[:, None], [np.nan, 1], [1, 2]))
    table = pd.DataFrame({"n": [600, 400], "ballot": ["A>B", "B"]})
    assert_array_equal(read_rankings(table, "list", count_column="n").data, X)
    listed = read_preflib(tmp_path / "a", shuffle=False).data
    assert_array_equal(listed, [[1, 2]] * 600 + [[np.nan, 1]] * 400)


@pytest.mark.parametrize("seed", range(3))
def test_writing_and_reading_back_changes_nothing(tmp_path, seed):
    X = np.vstack([oracles.random_ballots(seed, 50, 4), [[np.nan] * 4] * 2])
    write_preflib(tmp_path / "a", X)
    first = read_preflib(tmp_path / "a").data
    assert first.shape == X.shape
    write_preflib(tmp_path / "b", first)
    assert_array_equal(read_preflib(tmp_path / "b").data, first)


def test_every_fold_of_the_sample_is_a_fair_one():
    lengths = np.isfinite(load_sample_ballots().data).sum(axis=1)
    folds = lengths.reshape(5, -1)
    error = lengths.std() / np.sqrt(folds.shape[1])
    assert np.abs(folds.mean(axis=1) - lengths.mean()).max() < 4 * error


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_plain_cross_validation_picks_the_better_model(cached):
    X = fetch_preflib("apa", APA, data_home=cached(f"preflib/{APA}").parents[1]).data
    brief = {"unranked": "last", "n_iter": 50, "n_chains": 1, "random_state": 0}
    contextual, plain = (
        cross_val_score(Model(**brief), X)
        for Model in (ContextualPlackettLuceEstimator, PlackettLuceEstimator)
    )
    assert (contextual > plain + 0.05).all()

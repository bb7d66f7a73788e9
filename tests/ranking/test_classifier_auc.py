import numpy as np
import pandas as pd
import pytest
from numpy import nan

from skpref import PlackettLuceEstimator, two_sample_auc


def test_two_halves_of_one_file_cannot_be_told_apart(real_ballots):
    X = np.random.default_rng(0).permutation(real_ballots("00028-00000001.soi"))
    assert len(np.unique(np.nan_to_num(X), axis=0)) < len(X) / 50
    assert abs(two_sample_auc(X[::2], X[1::2], random_state=0) - 0.5) < 0.015


@pytest.mark.parametrize("m", [3, 6])
def test_two_samples_of_one_model_cannot_be_told_apart_even_if_sorted(m):
    model = PlackettLuceEstimator.from_parameters(np.arange(1, m + 1))
    X, Y = (model.sample(n, random_state=n) for n in (1500, 3000))
    X, Y = X[np.lexsort(X.T)], Y[np.lexsort(Y.T)]
    assert abs(two_sample_auc(X, Y, random_state=0) - 0.5) < 0.035


@pytest.mark.parametrize("other", [[2, 1, 3], [1, 2, 2], [1, 2, nan]])
def test_a_ballot_that_is_too_common_gives_the_best_possible_area(other):
    X, Y = [[1, 2, 3]] * 160 + [other] * 40, [[1, 2, 3]] * 80 + [other] * 120
    assert two_sample_auc(X, Y, random_state=0) == pytest.approx(0.5 + (0.6 - 0.2) / 2)


def test_a_small_set_is_told_from_a_much_larger_one():
    model = PlackettLuceEstimator.from_parameters([1, 2, 3, 4, 5])
    X, Y = model.sample(30, random_state=0)[:, ::-1], model.sample(20_000, 9)
    # Trees that are given all of Y reach only 0.64.
    assert two_sample_auc(X, Y, random_state=0) > 0.72


def test_a_few_voters_are_enough_and_fewer_are_refused():
    assert two_sample_auc([[1, 2]] * 5, [[2, 1]] * 9, random_state=0) == 1
    with pytest.raises(ValueError, match="X has 4 ballots"):
        two_sample_auc([[1, 2]] * 4, [[2, 1]] * 9)


def test_columns_must_agree_and_a_seed_fixes_the_result():
    X = pd.DataFrame(np.random.default_rng(0).random((40, 3)), columns=list("abc"))
    with pytest.raises(ValueError, match="same order"):
        two_sample_auc(X, X[["b", "a", "c"]])
    first, again = (two_sample_auc(X[:20], X[20:], random_state=1) for _ in range(2))
    assert first == again

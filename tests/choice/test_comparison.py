import numpy as np
import pandas as pd
import pytest
from numpy import nan
from pandas.testing import assert_frame_equal
from scipy.stats import binom

from skpref import (
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    compare_models,
)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
# Two wings and a centre that is everyone's second choice, but is eliminated first.
WINGS = np.array([[1, 2, 3], [3, 2, 1], [2, 1, 3], [1, nan, nan], [nan, nan, 1]])
VOTERS = np.array([200, 160, 40, 50, 30])
FEW = np.array([3, 2, 2, 1, 1])  # Too few for the classifier, which takes most time.


def test_the_table_finds_the_model_that_elects_the_real_winner():
    table = compare_models(WINGS, n_elections=50, sample_weight=VOTERS, random_state=0)
    assert list(table.index) == ["mallows", "plackett_luce", "contextual", "bootstrap"]
    columns = ["log_likelihood", "auc", "first_choices", "same_winners", "seconds"]
    assert list(table) == columns
    assert table["log_likelihood"].isna().tolist() == [False, False, False, True]
    assert table["log_likelihood"].idxmax() == "contextual"
    good, poor = table.iloc[2:], table.iloc[:2]
    assert good["same_winners"].min() > 0.9 > poor["same_winners"].min()
    assert good["first_choices"].max() < 0.05 < poor["first_choices"].min()
    assert good["auc"].max() < 0.5 + 3 * 0.6 / 240**0.5 < poor["auc"].min()


def test_the_bootstrap_of_two_candidates_is_binomial():
    X, n = [[1, 2], [2, 1]], 1000
    table = compare_models(X, [], n_elections=n, sample_weight=[5, 4], random_state=0)
    row, votes = table.loc["bootstrap"], binom(9, 5 / 9)
    assert row["same_winners"] == pytest.approx(votes.sf(4), abs=4 * 0.5 / n**0.5)
    error = votes.expect(lambda k: abs(k - 5) / 9)
    assert row["first_choices"] == pytest.approx(error, abs=4 * 0.17 / n**0.5)
    assert np.isnan(row["auc"])
    both = compare_models(X, [], seats=2, n_elections=20, sample_weight=[5, 4])
    assert both.loc["bootstrap", "same_winners"] == 1


def test_the_likelihood_is_of_voters_that_the_model_has_not_seen():
    # Whichever voter is held out, the other has taught the model the opposite.
    table = compare_models([[1, 2, 3], [3, 2, 1]], "plackett_luce", n_elections=1)
    assert table.loc["plackett_luce", "log_likelihood"] < np.log(1 / 6) - 0.5


def test_the_table_depends_on_the_voters_and_the_seed_alone(capsys):
    mixture = RankingMixture(PlackettLuceEstimator(n_iter=20, n_warmup=10, n_chains=2))
    models = {"one": "mallows", "two": mixture}
    options = {"unranked": "last", "n_elections": 10, "random_state": 1}
    weighted = compare_models(WINGS, models, sample_weight=FEW, **options)
    assert "3/3" not in capsys.readouterr().err
    rows = pd.DataFrame(WINGS.repeat(FEW, axis=0)[::-1], columns=list("abc"))
    repeated = compare_models(rows, models, n_jobs=2, verbose=True, **options)
    assert "3/3" in capsys.readouterr().err
    assert_frame_equal(*(t.drop(columns="seconds") for t in (weighted, repeated)))
    assert "note" not in weighted and not hasattr(mixture, "weights_")
    assert mixture.estimator.unranked == "auto" and mixture.random_state is None


def test_a_model_that_cannot_take_the_data_gets_a_row_that_says_why():
    X = np.random.default_rng(0).random((4, 51)).argsort(axis=1) + 1
    table = compare_models(X, ["contextual", "plackett_luce"], n_elections=2)
    assert "50" in table.loc["contextual", "note"]
    assert table["note"].iloc[1:].tolist() == ["", ""]
    assert table["same_winners"].isna().tolist() == [True, False, False]


def test_likelihoods_under_two_meanings_are_not_put_in_one_table():
    models = [MallowsEstimator(unranked=meaning) for meaning in ("unknown", "last")]
    options = {"unranked": "last", "n_elections": 2, "sample_weight": FEW}
    notes = compare_models(WINGS, models, **options)["note"]
    assert "not the meaning" in notes["MallowsEstimator(unranked='unknown')"]
    assert not notes["MallowsEstimator(unranked='last')"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["borda"]}, "one of 'mallows'"),
        ({"models": ["mallows", "mallows"]}, "Two rows"),
        ({"models": {"bootstrap": "mallows"}}, "Two rows"),
        ({"seats": 4}, "only 3 candidates"),
        ({"sample_weight": VOTERS / 7}, "whole numbers"),
        ({"sample_weight": VOTERS * 10**6}, "limit"),
        ({"sample_weight": [1, 0, 0, 0, 0]}, "two voters"),
        ({"n_elections": 0}, "n_elections"),
    ],
)
def test_mistakes_are_refused_before_any_fit(options, message):
    with pytest.raises(ValueError, match=message):
        compare_models(WINGS, **options)

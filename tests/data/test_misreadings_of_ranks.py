"""Data that are not what a ranking model takes them for, and data that are."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from scipy.sparse import csr_array
from scipy.stats import rankdata

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture
from skpref.datasets import load_sample_ballots

pytestmark = pytest.mark.filterwarnings(
    "error",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:Nobody ranked",
    "ignore:The alternatives fall",
    "ignore:skpref is compiling",
)
RNG = np.random.default_rng(0)
FULL = RNG.random((300, 5)).argsort(axis=1) + 1.0
PARTIAL = load_sample_ballots().data
RATINGS = RNG.integers(0, 6, (300, 5))
FIELD = RNG.random((30, 40)).argsort(axis=1)[:, :6] + 1.0


def check(X, weights=None, y=None, last=False):
    model = PlackettLuceEstimator(n_iter=4, n_warmup=0, n_chains=1, random_state=0)
    return model.set_params(unranked="last" if last else "unknown").fit(X, y, weights)


def with_cell(X, value):
    X = np.array(X, float)
    X[len(X) // 2, 1] = value
    return X


@pytest.mark.parametrize("code", [-99, -1, -9, -77, -999, -2, 9, 99, 98, 999, 1000])
@pytest.mark.parametrize("X", [[[1, 2, 3]], FULL, PARTIAL, FULL.repeat(50, axis=0)])
def test_a_single_stray_code_is_named(X, code):
    with pytest.raises(ValueError, match=f"use {code} for unranked.*na_values"):
        check(with_cell(X, code))


@pytest.mark.parametrize(
    ("X", "codes"),
    [
        ([[0, 2, 1, 4, 5], [0, 0, 0, 0, 1]] * 50, "0"),
        ([[0, 2, 1, 4, 5], [0, 0, 0, 0, 1]] * 5001, "0"),
        ([[0, 2, 1, 4, 5]], "0"),
        ([[0, 0, 1, 7], [3, 0, 0, 0]], "0"),
        (with_cell(np.nan_to_num(PARTIAL), nan), "0"),
        (np.nan_to_num(PARTIAL - 1, nan=-1), "-1"),
        ([[1, 2, -99], [-77, 1, 99]], "-99, -77, 99"),
        (with_cell(FIELD, -1), "-1"),
        (with_cell(FIELD, 999), "999"),
        (with_cell(RNG.random((9, 3)) + 60, -99), "-99"),
        (np.array([[1, 2, -128]], np.int8), "-128"),
    ],
)
def test_codes_among_gaps_scores_and_each_other(X, codes):
    with pytest.raises(ValueError, match=f"use {codes} for unranked"):
        check(X)
    check(rankdata(X, axis=1, nan_policy="omit"))


@pytest.mark.parametrize(
    "X",
    [
        *(FULL, FULL - 1, FULL - 3, -FULL, FULL * 10, FULL * 33, FULL**2, FULL / 5),
        *(PARTIAL, PARTIAL - 1, np.nan_to_num(PARTIAL, nan=7), FIELD, FIELD - 1),
        *(RATINGS, RATINGS - 2, RATINGS[:, :3] % 4, RNG.normal(size=(50, 4))),
        *(rankdata(RATINGS, how, axis=1) - 1 for how in ("min", "dense", "average")),
        RNG.integers(0, 101, (40, 4)),
        RNG.choice([-2, -1, 1, 2], (40, 5)),
        [[0, 0, 2, 3], [1, 0, 2, 3]],
        [[1, 2], [2, 1]],
        [[1, nan], [nan, nan]],
        [[nan, nan]],
        [*FULL, [1] * 5],
    ],
)
def test_ranks_scores_and_ratings_raise_no_alarm(X):
    check(X)


@pytest.mark.parametrize(
    ("name", "last"),
    [
        ("00001-00000001.soi", True),
        ("00005-00000002.toi", True),
        ("00005-00000002.toi", False),
        ("00006-00000027.toc", False),
        ("nascar2002.csv", False),
    ],
)
def test_real_ballots_raise_no_alarm(real_ballots, name, last):
    check(real_ballots(name), last=last)


@pytest.mark.parametrize(
    ("X", "weights", "share"),
    [
        ([[1, 2], [1, 1]], [10, 1000], "99.0%"),
        ([[1, 2, nan], [nan, 3, 3], [2, nan, 1]], [50, 5, 45], "5.0%"),
        ([[1, 2, 3], [2, 2, 2]], None, "50.0%"),
    ],
)
def test_draws_are_not_ignored_in_silence(X, weights, share):
    with pytest.warns(UserWarning, match=f"{share} tie.*BradleyTerryClassifier"):
        check(X, weights)


def test_a_high_code_does_no_harm_if_the_unranked_are_last():
    coded, plain = (
        check(X, last=True) for X in (np.nan_to_num(PARTIAL, nan=99), PARTIAL)
    )
    assert plain.score(np.nan_to_num(PARTIAL, nan=99)) == pytest.approx(
        plain.score(PARTIAL)
    )
    assert coded.central_ranking_.argmin() == plain.central_ranking_.argmin()


def test_later_ballots_are_judged_by_the_values_in_training():
    row = [[0, 2, 1, 4, 5]]
    assert check(RATINGS).score(row) < 0
    with pytest.raises(ValueError, match="0 for unranked"):
        check(FULL).score(row)


@pytest.mark.parametrize("first_id", [0, 1])
def test_short_orderings_are_not_ranks(first_id):
    ids = np.where(np.isnan(np.sort(PARTIAL)), nan, PARTIAL.argsort() + first_id)
    with pytest.raises(ValueError, match="OrderingEncoder"):
        check(ids, last=True)


def test_ties_that_count_or_have_no_voters_are_no_draws():
    check([[1, 1, nan], [nan, 1, 1]], last=True)
    check([[1, 2], [1, 1]], [1, 0])


@pytest.mark.parametrize(
    ("X", "estimator"),
    [
        ([[1, 0], [1, 0], [0, 1]], "BradleyTerryClassifier"),
        ([[1, -1], [-1, 1]], "BradleyTerryClassifier"),
        ([[1, 0]] * 300 + [[0.5, 0.5]], "BradleyTerryClassifier"),
        ([[1, 0, nan], [nan, 1, 0]], "BradleyTerryClassifier"),
        (np.eye(4), "PlackettLuceRanker"),
        ([[1, 1, 0], [0, 1, 1]], "2 - X"),
    ],
)
def test_win_marks_are_not_ranks(X, estimator):
    with pytest.raises(ValueError, match=f"beats 1.*{estimator}"):
        check(X)
    check(2 - np.array(X))


@pytest.mark.parametrize(
    "form", [np.array, list, pd.DataFrame, csr_array, lambda y: pd.Series(y.tolist())]
)
def test_rankings_as_y_are_pointed_to_the_ranker(form):
    with pytest.raises(ValueError, match="ignore y.*PlackettLuceRanker"):
        check(RATINGS, y=form(FULL))


@pytest.mark.parametrize("y", [FULL[:, 0], FULL[:, :1], ["ab"] * 300, [[1]] * 300, 3])
def test_one_label_a_row_stays_ignored(y):
    check(FULL, y=y)


@pytest.mark.parametrize(
    "model",
    [MallowsEstimator(), PlackettLuceEstimator(), RankingMixture(MallowsEstimator())],
)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [1, 1]], None, [10, 1000]), "draws.*BradleyTerryClassifier"),
        ((RATINGS, FULL), "PlackettLuceRanker"),
        (([[True, False], [False, True]],), "beats 1.*BradleyTerryClassifier"),
        (([[0, 2, 1, 4, 5], [0, 0, 0, 0, 1]] * 50,), "0 for unranked"),
        (([[1, 2, -99]],), "-99 for unranked"),
    ],
)
def test_each_model_objects_when_fitted(model, arguments, message):
    with pytest.raises((ValueError, UserWarning), match=message):
        model.fit(*arguments)

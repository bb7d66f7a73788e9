"""Several rows from one respondent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn import config_context
from sklearn.model_selection import GridSearchCV, GroupKFold

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def survey(n_people=150, n_tasks=10, m=8):
    """Return best-worst answers on four items a time, who gave them, and segments."""
    rng = np.random.default_rng(0)
    tastes = np.array([np.linspace(1.5, -1.5, m), np.linspace(1.5, -1.5, m)[::-1]])
    who = rng.permutation(np.repeat(range(n_people), n_tasks))
    segments = (who < 0.3 * n_people).astype(int)
    shown = rng.random((len(who), m)).argsort()[:, :4]
    liking = tastes[segments[:, None], shown] + rng.gumbel(size=shown.shape)
    X = np.full((len(who), m), np.nan)
    np.put_along_axis(
        X, np.take_along_axis(shown, liking.argsort(), 1), [3, 2, 2, 1], 1
    )
    return X, who, segments


X, WHO, SEGMENTS = survey()


def quick(Model=PlackettLuceEstimator):
    model = Model(unranked="unknown", n_iter=30, n_warmup=10, n_chains=1)
    return RankingMixture(model, n_init=1, random_state=0)


def draws(*args, **options):
    return quick().fit(*args, **options).posterior_["log_likelihood"]


@pytest.fixture(scope="module", params=[MallowsEstimator, PlackettLuceEstimator])
def fitted(request):
    return quick(request.param).fit(X, groups=WHO)


def test_a_best_worst_survey_is_split_by_person(fitted):
    assert_array_equal(fitted.predict(X, groups=WHO), SEGMENTS)
    assert (fitted.predict(X) == SEGMENTS).mean() < 0.95
    assert_allclose(fitted.weights_, [0.7, 0.3], atol=0.03)


def test_a_respondents_rows_are_judged_and_scored_jointly(fitted):
    rows, who = X[:5], np.array(["b", "a", "b", "c", "b"])
    parts = np.array([group.score_samples(rows) for group in fitted.estimators_])
    joint = [parts[:, who == name].sum(axis=1) for name in who] + np.log(
        fitted.weights_
    )
    assert_allclose(fitted.predict_proba(rows, groups=who), softmax(joint, axis=1))
    b, a, _, c, _ = logsumexp(joint, axis=1)
    assert fitted.score(rows, groups=who) == pytest.approx((a + b + c) / 5)
    weighted = fitted.score(rows, None, [2, 0.5, 2, 0, 2], who)
    assert weighted == pytest.approx((0.5 * a + 2 * b) / 6.5)
    assert fitted.score(rows) == pytest.approx(fitted.score_samples(rows).mean())


def test_only_who_gave_which_answers_matters():
    expected, order = draws(X, groups=WHO), np.random.default_rng(0).permutation(len(X))
    names = pd.Series([f"p{-i}" for i in WHO], index=order, dtype="category")
    assert_array_equal(draws(X[order], groups=names.iloc[order]), expected)
    pairs = [("wave 1", i) for i in WHO]
    assert_array_equal(draws(X, groups=pairs), expected)
    assert_array_equal(draws(X, groups=range(len(X))), draws(X))


def test_a_weight_repeats_the_respondent_and_zero_drops_the_row():
    twice, dropped = WHO < 20, np.arange(len(X)) % 7 == 0
    weights = (1.0 + twice) * ~dropped
    rows = np.r_[X[~dropped], X[twice & ~dropped]]
    who = np.r_[WHO[~dropped], 1000 + WHO[twice & ~dropped]]
    assert_array_equal(draws(X, None, weights, WHO), draws(rows, groups=who))


@pytest.mark.parametrize(
    ("groups", "weights", "message"),
    [
        ([1, 2], None, "one label for each of the 3 rows"),
        (np.ones((3, 2)), None, r"got shape \(3, 2\)"),
        ("abc", None, "one label for each"),
        ([[1], [2], [3]], None, "one number or string"),
        (["a", None, "b"], None, "no label in rows 1"),
        (np.array([1, 1, np.nan]), None, "no label in rows 2"),
        (["a", "b", "b"], [5, 1, 2], "varies for 'b'"),
    ],
)
def test_unclear_groups_are_refused(fitted, groups, weights, message):
    for method in quick().fit, fitted.score:
        with pytest.raises((ValueError, TypeError), match=message):
            method(X[:3], sample_weight=weights, groups=groups)


def test_a_grid_search_routes_groups_to_fit_and_score():
    with config_context(enable_metadata_routing=True):
        mixture = quick().set_fit_request(groups=True).set_score_request(groups=True)
        grid = GridSearchCV(mixture, {"n_components": [1, 2]}, cv=GroupKFold(2))
        grid.fit(X, groups=WHO)
    train, test = next(GroupKFold(2).split(X, groups=WHO))
    expected = quick().fit(X[train], groups=WHO[train]).score(X[test], groups=WHO[test])
    assert grid.cv_results_["split0_test_score"][1] == pytest.approx(expected)
    assert grid.best_params_ == {"n_components": 2}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_routed_search_may_keep_groups_for_its_splitter():
    X, who = [[1, 2, 3], [3, 2, 1]] * 4, np.arange(8) // 2
    model = PlackettLuceEstimator(n_iter=10, n_warmup=5, n_chains=1, random_state=0)
    scores = []
    for routed in False, True:
        with config_context(enable_metadata_routing=routed):
            grid = GridSearchCV(
                RankingMixture(model), {"n_init": [1]}, cv=GroupKFold(2)
            )
            scores.append(grid.fit(X, groups=who).best_score_)
    assert scores[0] == scores[1]

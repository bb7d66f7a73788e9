"""The contextual model, against enumeration and against simulated truth."""

import pickle
from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from scipy.stats import chisquare
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from skpref import ContextualPlackettLuceEstimator as Contextual
from skpref import PlackettLuceEstimator, RankingMixture, goodness_of_fit
from skpref._data._ballots import Ballots
from skpref._sampling import _metric
from skpref.choice._contextual import _posterior
from skpref.choice._contextual._posterior import likelihoods, rows_in_use
from skpref.choice._contextual._utilities import Effects, row_kinds

SHORT = {"n_iter": 30, "n_warmup": 20, "n_chains": 1, "random_state": 0}
both_meanings = pytest.mark.parametrize("unranked", ["unknown", "last"])
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:.*tie all that they rank"
)


def known(m, unranked="last", seed=0, scale=0.7):
    rng = np.random.default_rng(seed)
    effects = {
        name: scale * rng.normal(size=(m + (name == "length"), m))
        for name in Effects._fields[1:]
    }
    weights = np.exp(rng.normal(size=m))
    return Contextual.from_parameters(weights, effects=effects, unranked=unranked)


def order_probability(order, length, e):
    """The model as the docstring of `effects_` states it."""
    chance, m = 1.0, len(e["bias"])
    for stage in range(len(order)):
        done = list(order[:stage])
        u = e["bias"] + e["stage"][stage] + e["length"][length]
        if done:
            u = u + e["chosen"][done].sum(axis=0) + e["chosen_mean"][done].mean(axis=0)
            u += e["previous"][done[-1]] + e["previous_by_stage"][done[-1]] * stage / m
            u += e["previous_by_length"][done[-1]] * length / m
        chance *= softmax(u[list(order[stage:])])[0]
    return chance


def probability(ballot, effects, unranked):
    length, orders = (
        np.isfinite(ballot).sum(),
        oracles.agreeing_orders(ballot, unranked),
    )
    return sum(order_probability(order, length, effects) for order in orders)


def outcomes(form, unranked):
    """Return every ballot of the same length, ties and shown subset."""
    form = np.nan_to_num(form)
    rows = np.unique(list(permutations(form)), axis=0)
    if unranked == "unknown":
        rows = rows[((rows > 0) == (form > 0)).all(axis=1)]
    return np.where(rows > 0, rows, nan)


@both_meanings
@settings(max_examples=15)
@given(seed=st.integers(0, 10**6), m=st.integers(2, 5))
def test_scores_are_the_literal_sums_over_orders(unranked, seed, m):
    model, X = known(m, unranked, seed), oracles.random_ballots(seed, 4, m)
    expected = [probability(x, model.effects_, unranked) for x in X]
    assert_allclose(np.exp(model.score_samples(X)), expected)


@both_meanings
def test_without_effects_it_is_plackett_luce_up_to_the_largest_ties(unranked):
    weights, X = np.arange(1, 12), oracles.random_ballots(0, 20, 11)
    X[0], X[1] = [1] * 8 + [2, 3, 4], [1] + [2] * 10
    ours, plain = (
        Model.from_parameters(weights, unranked=unranked).score_samples(X)
        for Model in (Contextual, PlackettLuceEstimator)
    )
    assert_allclose(ours, plain)


@both_meanings
def test_probabilities_sum_to_one_and_samples_follow_them(unranked):
    forms = [[1, 2, 3, 4], [1, 1, 2, 3], [1, 1, 2, 2], [1, nan, 2, 2], [nan, 2, 1, nan]]
    model = Contextual(unranked=unranked, **SHORT).fit(forms)
    model.effects_ = known(4, scale=0.4).effects_
    drawn = Counter(map(tuple, np.nan_to_num(model.sample(50_000, random_state=0))))
    ballots = [outcomes(form, unranked) for form in forms]
    chances = [np.exp(model.score_samples(rows)) for rows in ballots]
    assert_allclose([p.sum() for p in chances], 1)
    counts = [drawn[tuple(row)] for row in np.nan_to_num(np.vstack(ballots))]
    assert chisquare(counts, 10_000 * np.concatenate(chances)).pvalue > 0.01


@both_meanings
def test_forecast_and_transfers_match_enumeration(unranked):
    X, field = [[1, 2, 3, 4]] + [[1, 2, nan, nan]] * 3 + [[1, nan, nan, nan]], [3, 0, 2]
    model, truth = Contextual(unranked=unranked, **SHORT).fit(X), known(4)
    model.effects_, model.posterior_ = truth.effects_, truth.posterior_
    pairs, places = np.zeros((4, 4)), np.zeros((3, 3))
    for order in permutations(range(4)):
        chances = [order_probability(order, n, truth.effects_) for n in (1, 2, 4)]
        pairs[order[:2]] += np.dot(chances, [0, 3, 1])
        if unranked == "last":
            within = [field.index(a) for a in order if a in field]
            places[within, range(3)] += np.dot(chances, [0.2, 0.6, 0.2])
    for order in permutations(field if unranked == "unknown" else []):
        within = [field.index(a) for a in order]
        places[within, range(len(order))] += order_probability(order, 3, truth.effects_)
    assert_allclose(model.transfers(), pairs / pairs.sum(axis=1, keepdims=True))
    assert_allclose(model.forecast(field), places, atol=0.002)


@both_meanings
@pytest.mark.parametrize("spread", [0.5, 400])
def test_the_density_is_the_sum_of_the_scores(unranked, spread):
    # At the larger spread, products of exponentials are out of range.
    model, X = known(5, unranked, scale=spread), oracles.random_ballots(1, 60, 5)
    voters, point = np.arange(1.0, 61), np.vstack(list(model._effects(None))).ravel()
    rows = np.ones(len(row_kinds(5)), dtype=bool)
    parts = likelihoods(
        Ballots.from_ranks(X, unranked == "last"), voters, rows, np.zeros(1, bool)
    )
    go = np.zeros(1, bool)
    value = sum(part.evaluate(point[None], True, False, go)[0][0] for part in parts)
    assert_allclose(value, voters @ model.score_samples(X))
    nudge = 1e-6 * np.random.default_rng(0).normal(size=len(point))
    for part in parts:
        points = point + np.outer([-1, 0, 1], nudge)
        values, slopes = part.evaluate(points, True, True, go)
        assert_allclose(slopes[1] @ nudge, (values[2] - values[0]) / 2, rtol=1e-4)
        if part.choices.ties is None:
            bend = (slopes[0] - slopes[2]) / 2
            assert_allclose(
                part.curvature(point, np.zeros(1, bool)) @ nudge, bend, atol=1e-9
            )


@pytest.mark.parametrize(("most_dense", "thin"), [(0, 1), (1000, 20)])
def test_draws_follow_the_exact_posterior(most_dense, thin, monkeypatch):
    # Importance sampling from the prior is exact too, and feasible with few ballots.
    monkeypatch.setattr(_metric, "MAX_DENSE", most_dense)
    X = np.array([[1, 2, 3]] * 3 + [[3, 2, 1], [1, 1, 2], [nan, 1, nan]])
    model = Contextual(prior_scale=1, unranked="last", n_chains=2, n_iter=2500 * thin)
    model.set_params(random_state=0).fit(X)
    rng, n = np.random.default_rng(0), 100_000

    def prior(name, *shape):
        return model.prior_scales_[name] * rng.normal(size=(n, *shape))

    base = prior("bias", 1, 3) + prior("length", 2, 3)  # Lengths 1 and 3.
    stage, after = prior("stage", 2, 3), prior("previous", 3, 3)
    after += prior("previous_by_length", 3, 3)
    short, first = (softmax(base[:, i] + stage[:, 0], axis=1) for i in range(2))

    def chance(a, b, c):
        second = softmax((base[:, 1] + stage[:, 1] + after[:, a])[:, [b, c]], axis=1)
        return first[:, a] * second[:, 0]

    target = chance(0, 1, 2)
    weights = target**3 * chance(2, 1, 0) * (target + chance(1, 0, 2)) * short[:, 1]
    mean = np.average(target, weights=weights)
    spread = np.average((target - mean) ** 2, weights=weights) ** 0.5
    draws = [
        order_probability((0, 1, 2), 3, {k: v[at] for k, v in model.posterior_.items()})
        for at in product(range(2), range(0, model.n_iter, thin))
    ]
    assert_allclose([np.mean(draws), np.std(draws)], [mean, spread], atol=0.012)


def test_the_block_metric_is_close_to_the_whole_hessian():
    X, go = known(16, scale=0.2).sample(1500, random_state=0), np.zeros(1, dtype=bool)
    ballots, voters = Ballots.from_ranks(X, True).merge(np.ones(len(X)))
    rows, rng = rows_in_use(ballots), np.random.default_rng(0)
    chain = _posterior.contextual_chain(ballots, voters, rows, None, rng, go)
    mode, metric = chain.laplace
    assert isinstance(metric, _posterior.BlockMetric)
    eye = np.eye(len(mode))
    matrix = metric.unwhiten(eye).T
    assert_allclose(metric.pull_back(eye), matrix, atol=1e-12)
    assert_allclose(metric.whiten(matrix.T), eye, atol=1e-9)
    precision = chain.target._replace(large_metric=None).curvature(mode, go)
    curvatures = np.linalg.eigvalsh(matrix.T @ precision @ matrix)
    assert curvatures[0] > 0.1 and curvatures[-1] < 2.5


def test_a_known_model_is_recovered_at_the_default_settings():
    truth = known(5, scale=0.4)
    X = pd.DataFrame(truth.sample(20_000, random_state=0), columns=list("abcde"))
    model = Contextual(random_state=0).fit(X)
    assert model.rhat_ <= 1.02 and model.ess_ > 400
    assert_allclose(model.transfers(), truth.transfers(), atol=0.03)
    assert list(model.transfers().index) == list(model.sample().columns) == list(X)
    assert abs(model.score(X) - truth.score(X.to_numpy())) < 0.005
    plain = PlackettLuceEstimator(random_state=0).fit(X[:2000])
    ours, theirs = (
        goodness_of_fit(m, X[:2000], n_replicates=30, random_state=0)["p_value"].min()
        for m in (model, plain)
    )
    assert ours > 0.05 > theirs


def test_effects_are_shrunk_away_if_there_are_none():
    truth = PlackettLuceEstimator.from_parameters([9, 7, 5, 3, 2, 1])
    X, new = truth.sample(100, random_state=0), truth.sample(5000, random_state=1)
    plain, learned, loose = (
        model.set_params(n_chains=1, random_state=0).fit(X)
        for model in (PlackettLuceEstimator(), Contextual(), Contextual(prior_scale=1))
    )
    assert learned.score(new) > plain.score(new) - 0.03 > loose.score(new) + 0.1
    ours, theirs = learned.summary(), plain.summary()
    assert_array_equal(ours.index, theirs.index)
    assert_allclose(ours.filter(like="weight"), theirs.filter(like="weight"), atol=0.02)


def test_a_weight_equals_repeats_and_workers_change_nothing():
    X, counts = oracles.random_ballots(0, 12, 4), np.arange(12) % 4
    model = Contextual(**SHORT | {"n_chains": 2})
    weighted = pickle.loads(pickle.dumps(model.fit(X, sample_weight=counts)))
    model.set_params(n_jobs=2).fit(X.repeat(counts, axis=0)[::-1])
    assert_allclose(weighted.score_samples(X), model.score_samples(X))
    assert not np.allclose(weighted.weights_, model.fit(X).weights_)


@both_meanings
@pytest.mark.filterwarnings("ignore:Nobody ranked")
@pytest.mark.filterwarnings("ignore:The alternatives fall")
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    "X", [[[1, 2]], [[1, 1, 1]], [[nan, nan, nan]], [[1, nan, nan], [nan, 1, nan]]]
)
def test_ballots_that_say_little_give_a_whole_model(X, unranked):
    model = Contextual(unranked=unranked, **SHORT).fit(X)
    assert_allclose(model.transfers().sum(axis=1), 1)
    assert_allclose(model.weights_.sum(), 1)
    assert np.isfinite(model.score(model.sample(5, random_state=0, complete=True)))


def test_the_most_alternatives_can_be_fitted():
    X = np.full((25, 50), nan)
    for row, pair in zip(X, combinations(range(50), 2), strict=False):
        row[list(pair)] = 1, 2
    X[0, 2:] = 3
    model = Contextual(unranked="last", **SHORT).fit(X)
    assert model.central_ranking_[0] == 1 and model.acceptance_rate_ > 0.5


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([range(51)], "51 alternatives .* limit of 50"),
        ([[1] * 9 + [2]], "ties 9 .* limit of 8"),
        (np.random.default_rng(0).random((200, 40)).argsort() // 8, "tied blocks"),
        (np.random.default_rng(0).random((10_000, 50)), "distinct choices"),
    ],
)
def test_input_past_a_limit_is_refused_and_names_the_model_to_use(X, cause):
    model = Contextual()
    with pytest.raises(ValueError, match=f"{cause}.*PlackettLuceEstimator"):
        model.fit(X)
    with pytest.raises(NotFittedError):
        model.transfers()


@pytest.mark.parametrize(
    ("effects", "cause"),
    [({"next": 0}, "'previous'.*got 'next'"), ({"length": np.eye(2)}, r"\(3, 2\)")],
)
def test_wrong_effects_are_named(effects, cause):
    with pytest.raises(ValueError, match=cause):
        Contextual.from_parameters([1, 2], effects=effects)


def test_short_chains_warn_and_a_mixture_refuses_the_model():
    with pytest.warns(ConvergenceWarning, match="Raise n_iter"):
        Contextual(**SHORT).fit([[1, 2, 3]])
    with pytest.raises(TypeError, match="PlackettLuceEstimator"):
        RankingMixture(Contextual()).fit([[1, 2, 3]])

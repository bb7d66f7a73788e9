"""Input past a limit is refused before any work, and what is allowed fits in memory."""

import tracemalloc

import numpy as np
import pytest
from numpy import nan

from skpref import (
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    _memory,
    compare_rankings,
    goodness_of_fit,
    kemeny_ranking,
)
from skpref._sampling import _chain


def rankings(n, m):
    return np.random.default_rng(0).random((n, m)).argsort() + 1.0


def unreadable(m):
    """Return ranks with a code, which would be refused if they were read."""
    X = rankings(2, m)
    X[0, 0] = -99
    return X


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr(_chain, "run_tasks", lambda *_: pytest.fail("chains were run"))


@pytest.mark.parametrize(
    ("model", "m", "message"),
    [
        (ContextualPlackettLuceEstimator(), 5000, "limit of 50"),
        (PlackettLuceEstimator(), 10_001, "limit of 10,000"),
        (MallowsEstimator(), 10_001, "limit of 10,000"),
        (MallowsEstimator(distance="footrule"), 1001, "limit of 1,000"),
        (MallowsEstimator(unranked="hidden"), 1001, "limit of 1,000"),
        (MallowsEstimator(distance="spearman", unranked="last"), 21, "at most 20"),
        (RankingMixture(MallowsEstimator(distance="cayley")), 1001, "limit of 1,000"),
        (MallowsEstimator(distance="ulam"), 3, "distance must be one of 'kendall'"),
    ],
)
def test_too_many_alternatives_are_refused_unread(model, m, message):
    with pytest.raises(ValueError, match=message):
        model.fit(unreadable(m))


@pytest.mark.parametrize(
    ("work", "m"),
    [
        (kemeny_ranking, 10_000),
        (MallowsEstimator().fit, 7000),
        (PlackettLuceEstimator(n_iter=10**7).fit, 10),
        (ContextualPlackettLuceEstimator(n_iter=5000).fit, 50),
        (RankingMixture(PlackettLuceEstimator(), 100).fit, 100),
    ],
)
def test_work_that_cannot_fit_is_refused_unread(work, m, monkeypatch):
    monkeypatch.setattr(_memory, "usable_bytes", lambda: 1e9)
    with pytest.raises(MemoryError, match="this process may use 1.00 GB"):
        work(unreadable(m))


def test_so_are_checks_and_samples(monkeypatch):
    monkeypatch.setattr(_memory, "usable_bytes", lambda: 1e7)
    X, model = rankings(2, 1000), MallowsEstimator.from_parameters(range(1000), 0.5)
    for work in (
        lambda: compare_rankings(X, X),
        lambda: goodness_of_fit(model, X),
        lambda: model.sample(10_000),
    ):
        with pytest.raises(MemoryError, match="this process may use 10 MB"):
            work()


def test_kemeny_takes_no_more_memory_than_it_asks_for():
    kemeny_ranking(rankings(3, 5))
    X = rankings(3, 1500)
    tracemalloc.start()
    result = kemeny_ranking(X, time_limit=0.2)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 17 * 1500**2 + 1.5e7
    reversed_pairs = (X[:, :, None] < X[:, None]) & (
        result.ranking[:, None] > result.ranking
    )
    assert result.lower_bound < result.cost == reversed_pairs.sum()


def test_a_mixture_refuses_more_groups_than_voters(no_sampling):
    mixture, X = RankingMixture(PlackettLuceEstimator(), 1000), rankings(120, 4)
    with pytest.raises(ValueError, match="more groups than there are voters, 120"):
        mixture.fit(X)
    with pytest.raises(ValueError, match="voters, 6"):
        mixture.fit(X, sample_weight=np.full(120, 2), groups=np.arange(120) % 3)


def test_sums_past_the_limit_are_refused_with_the_remedy(no_sampling):
    ratings = [np.arange(24) // 6 + 1]
    with pytest.raises(ValueError, match="24 of 24 alternatives in 4 blocks.*another"):
        MallowsEstimator(distance="cayley").fit(ratings)
    with pytest.raises(ValueError, match="at most 20 alternatives; got 24"):
        MallowsEstimator(distance="spearman").fit(ratings)
    X = rankings(60, 40)
    X[rankings(61, 40)[1:] > 10] = nan
    hidden = MallowsEstimator(unranked="hidden")
    with pytest.raises(ValueError, match="whole numbers"):
        hidden.fit(X, sample_weight=np.full(60, 0.5))
    with pytest.raises(ValueError, match="limit of 10,000,000"):
        hidden.fit(X, sample_weight=np.full(60, 10**4))
    with pytest.raises(ValueError, match="a single MallowsEstimator"):
        RankingMixture(hidden).fit(X)

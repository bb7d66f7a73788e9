from itertools import permutations

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from scipy.optimize import linprog

from skpref import kemeny_ranking
from skpref.ranking import _kemeny

seeds = st.integers(0, 10**6)
meanings = st.sampled_from(["unknown", "last"])


def duels(wins):
    """Return a ballot for each pair of alternatives, and its voters."""
    a, b = np.nonzero(wins)
    X = np.full((len(a), len(wins)), nan)
    X[range(len(a)), a], X[range(len(a)), b] = 1, 2
    return X, wins[a, b]


def tournament(seed, m, most=1):
    rng = np.random.default_rng(seed)
    ahead = np.triu(rng.random((m, m)) < 0.5, 1)
    return (ahead | np.tril(~ahead.T, -1)) * rng.integers(1, most + 1, (m, m))


def all_costs(wins):
    ranks = np.array(list(permutations(range(len(wins)))))
    return np.einsum("rab,ab->r", ranks[:, :, None] > ranks[:, None, :], wins)


@given(seeds, st.integers(1, 7), st.integers(1, 9), meanings)
def test_cost_and_uniqueness_match_brute_force(seed, m, n, unranked):
    X = oracles.random_ballots(seed, n, m)
    costs = all_costs(oracles.pair_weights(X, unranked))
    result = kemeny_ranking(X, unranked=unranked)
    assert sorted(result.ranking) == list(range(1, m + 1))
    assert oracles.kemeny_cost(result.ranking, X, unranked) == costs.min()
    assert result.cost == result.lower_bound == costs.min() and result.optimal
    assert result.unique == ((costs == costs.min()).sum() == 1)


@given(seeds, st.sampled_from([1, 4]), st.sampled_from([1, 0.1, 1e-12, 1e7, 1e12]))
def test_the_programme_alone_finds_the_optimum_on_any_scale(seed, most, scale):
    wins = tournament(seed, 7, most)
    X, voters = duels(wins)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            _kemeny, "_anneal", lambda counts, group, stop: group[::-1].copy()
        )
        result = kemeny_ranking(X, unranked="unknown", sample_weight=scale * voters)
    costs = all_costs(wins)
    assert wins[result.ranking[:, None] > result.ranking].sum() == costs.min()
    assert result.cost == pytest.approx(scale * costs.min(), rel=1e-12, abs=0)
    assert result.optimal and result.unique == ((costs == costs.min()).sum() == 1)


@pytest.mark.parametrize("start", ["annealed", "poor"])
def test_a_gap_in_the_relaxation_is_closed(start, monkeypatch):
    # In this tournament a beats b if b - a is a square modulo 11. Its relaxation costs
    # 55 / 3, and its best ranking 20.
    wins = np.isin(-np.subtract.outer(range(11), range(11)) % 11, [1, 3, 4, 5, 9]) * 1
    X, _ = duels(wins)
    if start == "poor":
        monkeypatch.setattr(_kemeny, "_anneal", lambda counts, group, stop: group)
    result = kemeny_ranking(X, unranked="unknown")
    assert result.cost == result.lower_bound == oracles.least_kemeny_cost(X, "unknown")
    assert result.unique is False
    tighten = _kemeny.Programme.tighten
    monkeypatch.setattr(_kemeny.Programme, "tighten", lambda x, _: tighten(x, False))
    result = kemeny_ranking(X, unranked="unknown")
    assert (result.lower_bound, result.optimal, result.unique) == (19, False, None)


def test_the_bound_holds_though_the_linear_solver_errs(monkeypatch):
    def sloppy(*args, **options):
        result = linprog(*args, **options)
        result.fun += 3
        result.ineqlin.marginals[:] *= 1.2
        return result

    monkeypatch.setattr(_kemeny, "linprog", sloppy)
    monkeypatch.setattr(_kemeny, "_anneal", lambda counts, group, stop: group)
    for seed in range(8):
        X, _ = duels(tournament(seed, 11))
        result = kemeny_ranking(X, unranked="unknown")
        least = oracles.least_kemeny_cost(X, "unknown")
        assert result.cost == result.lower_bound == least


@pytest.mark.parametrize(("m", "seconds"), [(12, 0), (70, 0.3)])
def test_out_of_time_the_bound_is_honest(m, seconds):
    wins = tournament(0, m)
    X, _ = duels(wins)
    result = kemeny_ranking(X, unranked="unknown", time_limit=seconds)
    assert result.cost == wins[result.ranking[:, None] > result.ranking].sum()
    assert 0 <= result.lower_bound < result.cost < wins.sum() / 2
    assert (result.optimal, result.unique) == (False, None)
    if m == 12:
        assert result.lower_bound <= oracles.least_kemeny_cost(X, "unknown")


@pytest.mark.parametrize("unranked", ["unknown", "last"])
def test_every_real_file_is_proven(real_ballots, reference, unranked):
    for name, known in reference.items():
        result = kemeny_ranking(real_ballots(name), unranked=unranked)
        assert result.cost == result.lower_bound == known["kemeny_cost"][unranked]
        assert result.optimal and result.unique is not None
        if name == "00034-00000001.soi":
            assert not result.unique


def test_names_are_kept_and_arguments_checked():
    X = pd.DataFrame([[2, 3, 1]], columns=list("abc"))
    assert kemeny_ranking(X).ranking.to_dict() == {"a": 2, "b": 3, "c": 1}
    assert kemeny_ranking(X, time_limit=np.inf).unique
    with pytest.raises(ValueError, match="time_limit"):
        kemeny_ranking(X, time_limit=-1)

"""What `unranked="auto"` makes of elections, designs, top lists and races."""

import numpy as np
import pandas as pd
import pytest
from brief import brief_fits
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from oracles import pair_weights
from scipy.stats import rankdata
from sklearn.model_selection import KFold

from skpref import (
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    compare_rankings,
    kemeny_ranking,
)
from skpref.datasets import load_sample_ballots, read_blt

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "ignore:Nobody ranked"
)
BRIEF = {"n_iter": 4, "n_warmup": 0, "n_chains": 1, "random_state": 0}
LANDSLIDE = [[1, nan, nan]] * 900 + [[2, 1, 3]] * 50 + [[3, 1, 2]] * 50
ELECTION = load_sample_ballots().data
FULL = PlackettLuceEstimator.from_parameters(1.3 ** np.arange(8)).sample(600, 0)
ELECTIONS = [
    "00001-00000001.soi",
    "00028-00000001.soi",
    "00005-00000002.toi",
    "legacy-00002-00000001.soi",
]
MODELS = [
    MallowsEstimator(**BRIEF),
    PlackettLuceEstimator(**BRIEF),
    ContextualPlackettLuceEstimator(**BRIEF),
    RankingMixture(MallowsEstimator(**BRIEF), n_init=1),
    RankingMixture(PlackettLuceEstimator(**BRIEF), n_init=1),
]


def meaning(X, weights=None):
    try:
        return kemeny_ranking(X, sample_weight=weights, time_limit=0).unranked
    except ValueError as error:
        assert "unranked='last'" in str(error) and "unranked='unknown'" in str(error)
        return "refused"


def keep(X, mask):
    return rankdata(np.where(mask, X, nan), axis=1, nan_policy="omit")


def subsets(X, size):
    return keep(X, np.random.default_rng(0).random(X.shape).argsort() < size)


def folds(X):
    return [X[rows] for rows, _ in KFold(5, shuffle=True, random_state=0).split(X)]


def test_the_winner_of_a_landslide_wins():
    model = PlackettLuceEstimator(random_state=0).fit(LANDSLIDE)
    told = PlackettLuceEstimator(unranked="last", random_state=0).fit(LANDSLIDE)
    assert model.weights_[0] > 0.8
    assert_array_equal(model.weights_, told.weights_)
    assert kemeny_ranking(LANDSLIDE).ranking[0] == 1


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
@brief_fits()
def test_every_model_reads_the_gaps_and_keeps_its_reading(model):
    assert model.fit(ELECTION).unranked_ == "last"
    assert model.score_samples([[1] + [nan] * 5])[0] < 0
    groups = getattr(model, "estimators_", [model])
    assert {group.unranked_ for group in groups} == {"last"}
    mallows = isinstance(groups[0], MallowsEstimator)
    model.fit(subsets(FULL[:200, :5], 3))
    assert model.unranked_ == ("hidden" if mallows else "unknown")
    assert model.score_samples([[1] + [nan] * 4])[0] == pytest.approx(0)
    with pytest.raises(ValueError, match="two readings"):
        model.fit(keep(FULL, FULL <= 3))


def test_comparisons_read_the_gaps_of_the_real_ballots():
    X, Y = ELECTION[::2], ELECTION[1::2]
    assert_allclose(compare_rankings(X, Y), compare_rankings(X, Y, unranked="last"))


@pytest.mark.parametrize("size", [2, 3, 5, 7])
def test_subsets_are_a_design_and_top_lists_are_refused(size):
    assert {meaning(X) for X in folds(subsets(FULL, size))} == {"unknown"}
    assert {meaning(X) for X in folds(keep(FULL, size >= FULL))} == {"refused"}


def test_gaps_that_fall_at_random_are_no_election():
    X = keep(FULL, np.random.default_rng(0).random(FULL.shape) < 0.35)
    assert (np.isfinite(X).sum(axis=1) == 1).mean() > 0.1
    assert meaning(X) == "unknown"


def test_a_few_gaps_or_an_empty_column_are_no_reason_to_refuse():
    assert meaning(keep(FULL, (FULL <= 4) | (np.arange(600) > 3)[:, None])) == "unknown"
    assert meaning(np.c_[FULL, np.full(600, nan)]) == "unknown"


def test_top_lists_that_all_name_the_same_few_are_refused():
    assert meaning(np.c_[FULL[:9, :3], np.full((9, 12), nan)]) == "refused"


def test_first_choices_alone_are_an_election():
    assert meaning(keep(FULL, FULL == 1)) == meaning([[1, nan]] * 5) == "last"


def test_uneven_attendance_is_no_election_even_with_a_walkover():
    present = np.random.default_rng(0).random(FULL.shape) < np.linspace(0.3, 0.9, 8)
    X = keep(FULL, present)[present.sum(axis=1) > 1]
    assert meaning(X) == meaning(X[:100]) == "refused"
    races = X[np.isfinite(X).sum(axis=1) == 5][:60]
    assert meaning(np.r_[races, [[1] + [nan] * 7]]) == "refused"


def test_weights_count_as_voters_and_only_the_order_of_ranks_matters():
    top = keep(FULL, np.arange(600)[:, None] % 3 + 2 >= FULL)
    X = np.r_[top, keep(FULL[:3], FULL[:3] == 1)]
    for bullets, expected in (0, "refused"), (20, "last"):
        weights = np.r_[np.ones(600, int), [bullets] * 3]
        assert meaning(X, weights) == meaning(X.repeat(weights, axis=0)) == expected
        assert meaning(X, weights / weights.sum()) == expected
    assert meaning(ELECTION * 10 - 200.5) == "last"


def test_a_model_that_saw_no_gaps_does_not_guess_about_favourites():
    model = PlackettLuceEstimator(**BRIEF).fit(FULL)
    with pytest.raises(ValueError, match=r"has seen none.*unranked='last'"):
        model.impute(keep(FULL, FULL <= 3))
    assert np.isfinite(model.score(subsets(FULL, 3)))


def test_mallows_refuses_larger_fields_if_hidden_ranks_would_be_slow():
    truth = MallowsEstimator.from_parameters(range(40), 0.9)
    X = subsets(truth.sample(3000, 0), 6)
    model = MallowsEstimator(**BRIEF).fit(X)
    assert model.unranked_ == "unknown"
    assert np.isfinite([model.score(X), model.forecast(range(6)).sum().sum()]).all()
    for call in (
        lambda: model.sample(complete=True),
        lambda: model.score(truth.sample(3, 0)),
        model.forecast,
    ):
        with pytest.raises(ValueError, match="unranked='hidden'"):
            call()


@pytest.mark.parametrize("name", ELECTIONS)
def test_real_elections_their_folds_and_what_is_cut_from_them(real_ballots, name):
    X = real_ballots(name)
    few = X[np.random.default_rng(0).permutation(len(X))[:150]]
    assert {meaning(part) for part in (X, few, *folds(X), *folds(few))} == {"last"}
    full = np.nan_to_num(X, nan=99)[np.isfinite(X).sum(axis=1) >= X.shape[1] - 1]
    assert meaning(subsets(full, 3)) == "unknown"
    assert meaning(keep(full, full <= 2)) == "refused"


def test_real_designs_and_races(real_ballots, cached):
    cities = real_ballots("00034-00000001.soi")
    assert {meaning(X) for X in (cities, cities[::10], *folds(cities))} == {"unknown"}
    results = pd.read_csv(cached("formula-one.csv"))
    grands_prix = results.pivot_table("place", "date", "driver").to_numpy()
    for races in real_ballots("nascar2002.csv"), grands_prix:
        assert {meaning(X) for X in (races, races[:20], *folds(races))} == {"refused"}
    games = pd.read_csv(cached("choice/game.csv")).iloc[:, :6].to_numpy()
    assert meaning(games) == meaning(subsets(games, 3)) == "unknown"
    assert meaning(keep(games, games <= 3)) == "refused"


def test_mallows_leads_with_the_condorcet_winner_of_each_scottish_ward(cached):
    n_winners = 0
    for path in sorted(cached("scotland").glob("*.blt")):
        X = read_blt(path).data
        model, wins = MallowsEstimator(**BRIEF).fit(X), pair_weights(X, "last")
        assert model.unranked_ == meaning(X[:: len(X) // 100]) == "last"
        for winner in np.flatnonzero((wins > wins.T).sum(axis=1) == len(wins) - 1):
            assert model.central_ranking_[winner] == 1
            n_winners += 1
    assert n_winners >= 40


@pytest.mark.parametrize("n_complete", [0, 500])
@pytest.mark.parametrize("n_lists", [1, 5, 40])
def test_favourites_are_not_completed_as_subsets_however_few(n_lists, n_complete):
    model = PlackettLuceEstimator(**BRIEF).fit(FULL)
    X = np.r_[keep(FULL, FULL <= 3)[:n_lists], FULL[:n_complete]]
    with pytest.raises(ValueError, match=r"has seen none.*unranked='last'"):
        model.impute(X)
    assert_array_equal(model.impute(FULL[:3]), FULL[:3])
    assert np.isfinite(model.impute(subsets(FULL, 3))).all()


def test_a_stray_row_that_counts_from_zero_leaves_an_election_one():
    assert meaning(np.r_[ELECTION, [range(6)]]) == "last"


@pytest.mark.parametrize("code", [-99, 99, 0])
def test_rows_without_weight_are_as_good_as_dropped(code):
    coded = np.where(FULL <= 3, FULL, code)
    model = PlackettLuceEstimator(**BRIEF)
    expected = model.fit(FULL).weights_
    model.fit(np.r_[FULL, coded], sample_weight=np.repeat([1, 0], len(FULL)))
    assert_array_equal(model.weights_, expected)
    with pytest.raises(ValueError, match="for unranked alternatives"):
        model.score(coded)

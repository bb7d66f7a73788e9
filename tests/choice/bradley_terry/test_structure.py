"""Groups, time and teams: against the chain, dense formulas and known truth."""

import pickle
from functools import cache
from itertools import combinations

import arviz
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_predict
from sklearn.pipeline import make_pipeline

from skpref import BradleyTerryClassifier
from skpref._sampling import _propagation
from skpref._sampling._drift import Timeline, periods_of

START = pd.Timestamp("2020-01-01")


def fit(X, y, weights=None, **parameters):
    parameters = {"inference": "laplace", "random_state": 0} | parameters
    return BradleyTerryClassifier(**parameters).fit(X, y, weights)


def league(n, n_players, n_groups=1, n_days=1, seed=0):
    """Return contests, results, and the truth by (day, player) and (group, player)."""
    rng, kept = np.random.default_rng(seed), np.exp(-3 / n_days)
    drifts = 0.7 * (n_days > 1) * rng.normal(size=(n_days, n_players))
    for day in range(1, n_days):
        drifts[day] = kept * drifts[day - 1] + np.sqrt(1 - kept**2) * drifts[day]
    truth = rng.normal(size=n_players) + drifts
    cells = (n_groups > 1) * rng.normal(size=(n_groups, n_players))
    a, b = np.argsort(rng.random((n, n_players)))[:, :2].T
    day, group = np.sort(rng.integers(n_days, size=n)), rng.integers(n_groups, size=n)
    y = rng.logistic(truth[day, a] - truth[day, b] + cells[group, a] - cells[group, b])
    X = pd.DataFrame({"a": a, "b": b, "day": day, "group": group})
    X = X.drop(columns=["day"] * (n_days == 1) + ["group"] * (n_groups == 1))
    return X, y > 0, truth - truth.mean(axis=1, keepdims=True), cells


def roles(X):
    return {role: x for role, x in [("time", "day"), ("group", "group")] if x in X}


def widths(table):
    return table["strength_upper"] - table["strength_lower"]


def inside(table, truth):
    return np.mean(
        (table["strength_lower"] < truth) & (truth < table["strength_upper"])
    )


@pytest.mark.parametrize(
    ("shape", "inference"),
    [
        ((300, 8), "auto"),
        ((400, 6, 30), "auto"),
        ((600, 6, 1, 12), "auto"),
        ((2400, 30, 3, 42), "mcmc"),  # Too many parameters for dense matrices.
    ],
)
def test_the_approximation_agrees_with_the_chain(shape, inference):
    X, y, *_ = league(*shape)
    chain = fit(X, y, inference=inference, **roles(X))
    normal = fit(X, y, **roles(X))
    assert (chain.inference_, normal.inference_) == ("mcmc", "laplace")
    assert chain.rhat_ < 1.05 and np.isnan([normal.rhat_, normal.ess_]).all()
    boards = [{}] + [{"at": 3}] * ("day" in X) + [{"group": 1}] * ("group" in X)
    for board in boards:
        exact, near = (x.summary(**board).sort_index() for x in (chain, normal))
        assert_allclose(
            (near["strength"] - exact["strength"]) / widths(exact), 0, atol=0.1
        )
        ratios = widths(near) / widths(exact)
        assert abs(ratios - 1).max() < 0.25 and abs(ratios.mean() - 1) < 0.12
    assert_allclose(
        normal.predict_proba(X[::9]), chain.predict_proba(X[::9]), atol=0.04
    )


def test_many_tiny_groups_leave_no_bias():
    X, y, (truth,), _ = league(30_000, 8, 7500)
    model = fit(X, y, group="group")
    static = fit(X[["a", "b"]], y).summary().sort_index()
    assert model.group_scale_ == pytest.approx(1, abs=0.1)
    assert model.strengths_ @ truth / (truth @ truth) == pytest.approx(1, abs=0.05)
    assert (
        inside(model.summary(0.99).sort_index(), truth) == 1 > 2 * inside(static, truth)
    )


def test_few_large_groups_have_true_intervals_and_boards_of_their_own():
    X, y, (truth,), cells = league(12_000, 80, 5)
    model = fit(X, y, group="group")
    assert inside(model.summary().sort_index(), truth) == pytest.approx(0.9, abs=0.08)
    boards, own = [model.summary(group=g).sort_index() for g in range(5)], truth + cells
    own -= own.mean(axis=1, keepdims=True)
    assert inside(pd.concat(boards), own.ravel()) == pytest.approx(0.9, abs=0.05)
    assert boards[2]["contests"].sum() == 2 * (X["group"] == 2).sum()
    known, new = (
        model.predict_proba(X[:200].assign(group=g))[:, 1] for g in (2, "new")
    )
    a, b = X[:200][["a", "b"]].to_numpy().T
    assert abs(known - expit(own[2, a] - own[2, b])).mean() < 0.08
    noise = np.random.default_rng(0).normal(0, 2**0.5 * model.group_scale_, 2000)
    draws = np.vstack(model.posterior_["strengths"]).T
    assert_allclose(new, expit(draws[a] - draws[b] + noise).mean(axis=1), atol=0.02)


@pytest.mark.parametrize(("n", "n_players"), [(3000, 12), (24_000, 310)])
def test_a_huge_group_has_the_board_of_its_own_contests(n, n_players):
    X, y, *_ = league(n, n_players, 3)
    y = np.where(np.arange(n) % 3, y, ~y)  # So that nobody is unbeaten.
    weights, own = np.full(n, 100), X["group"] == 1
    board = fit(X, y, weights, group="group").summary(group=1).sort_index()
    alone = fit(X.loc[own, ["a", "b"]], y[own], weights[own]).summary().sort_index()
    assert_allclose(board["strength"], alone["strength"], atol=0.01)
    assert_allclose(widths(board), widths(alone), rtol=0.3)


@given(st.integers(0, 999))
def test_the_drift_is_an_ornstein_uhlenbeck_process(seed):
    rng = np.random.default_rng(seed)
    periods, starts, ends = periods_of(rng.random(9))
    line = Timeline.of(starts, ends, np.arange(9) % 3, periods, np.ones(9))[0]
    players, times = np.r_[line.players, 1], np.r_[ends[line.periods], rng.normal(0.5)]
    kernel = np.exp(-abs(times[:, None] - times) / 0.3) * (players[:, None] == players)
    root = line.root(0.3, np.ones(9)).toarray()
    assert_allclose(root @ kernel[:9, :9] @ root.T, np.eye(9), atol=1e-8)
    weights, found = np.linalg.solve(kernel[:9, :9], kernel[9, :9]), np.zeros(10)
    i, j, a, b, unexplained = line.neighbours(
        players[9:], times[9:], line.n_begun(times[9:]), 0.3
    )
    found[i], found[j] = a, b
    assert_allclose(found[:9], weights, atol=1e-8)
    assert unexplained[0] == pytest.approx(1 - weights @ kernel[9, :9])


@pytest.fixture(scope="module")
def seasons():
    X, y, truth, _ = league(8000, 40, n_days=600)
    X["day"] = START + pd.to_timedelta(X["day"], "D")
    return fit(X, y, time="day"), X, y, truth


def test_the_history_covers_the_truth():
    """One league's coverage varies by 0.03, with the error in its learned scales."""
    shares = []
    for seed in range(4):
        X, y, truth, _ = league(4000, 40, n_days=60, seed=seed)
        table = fit(X, y, time="day").history()
        shares.append(inside(table, truth[table["time"].astype(int), table["player"]]))
    assert np.mean(shares) == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(
    ("options", "factor", "error"), [({"obs_type": "logit"}, 1, 0.01), ({}, 1.7, 0.035)]
)
def test_kickscore_agrees_once_its_probit_scale_is_converted(options, factor, error):
    """``expit(1.7 * x)`` is within 0.01 of the normal distribution function."""
    kickscore = pytest.importorskip("kickscore")
    X, y, *_ = league(1500, 12, n_days=60)
    peer, kernels = kickscore.BinaryModel(**options), kickscore.kernel
    for player in range(12):
        peer.add_item(player, kernels.Constant(0.5) + kernels.Exponential(0.3, 20))
    for (a, b, day), won in zip(X.to_numpy(), y, strict=True):
        peer.observe(*(([a], [b]) if won else ([b], [a])), t=day)
    assert peer.fit()
    chances = [peer.probabilities([a], [b], t=day)[0] for a, b, day in X.to_numpy()]
    level, drift = factor * np.sqrt([0.5, 0.3])
    model = fit(X, y, time="day", prior_scale=level, drift=(drift, 20))
    errors = abs(model.predict_proba(X)[:, 1] - chances)
    assert np.quantile(errors, 0.99) < error


def test_past_boards_agree_with_the_history(seasons):
    model, X, *_ = seasons
    assert (
        model.drift_scale_ == pytest.approx(0.7, abs=0.2)
        and 80 < model.drift_time_ < 500
    )
    row = model.history([7]).iloc[50]
    board = model.summary(at=row["time"])
    assert_allclose(board.loc[7].iloc[:3], row.iloc[2:].astype(float), atol=0.06)
    assert board["contests"].sum() == 2 * (X["day"] <= row["time"]).sum()
    assert_allclose(model.summary(at=X["day"].max()), model.summary(), atol=1e-9)
    assert model.strengths_.mean() == pytest.approx(0)


def test_a_forecast_widens_and_reverts(seasons):
    model, X, *_ = seasons
    dates = X["day"].max() + pd.to_timedelta([0, 60, 600], "D")
    boards = [model.summary(at=date).sort_index() for date in dates]
    assert (np.diff([widths(x).mean() for x in boards]) > 0.2).all()
    best, worst = model.summary().index[[0, -1]]
    chances = model.predict_proba(pd.DataFrame({"a": best, "b": worst, "day": dates}))
    assert chances[0, 1] > chances[2, 1] > 0.5
    # The model is true, so replays find little to correct in the next moment's odds.
    moments = dates[0] + pd.to_timedelta([0, 1], "s")
    chances = model.predict_proba(pd.DataFrame({"a": best, "b": worst, "day": moments}))
    now, next_moment = np.log(chances[:, 1] / chances[:, 0])
    assert next_moment / now == pytest.approx(1, abs=0.1)


def test_a_warm_start_takes_fewer_steps_to_the_same_answer(seasons, monkeypatch):
    (model, X, y, _), steps, slope = seasons, [], _propagation.Search.slope
    monkeypatch.setattr(
        _propagation.Search, "slope", lambda *x: steps.append(0) or slope(*x)
    )
    warm = fit(X[:-100], y[:-100], time="day", warm_start=True)
    n_cold = len(steps)
    assert_allclose(warm.fit(X, y).strengths_, model.strengths_, atol=0.06)
    assert len(steps) - n_cold <= n_cold / 2


def test_a_large_fit_learns_the_scales_of_a_small_one():
    """Contests of almost no weight add knots, so that traces must be estimated."""
    X, y, *_ = league(6000, 30, n_days=30)
    idle = X.assign(a=X["a"] + 30, b=X["b"] + 30)
    weights = np.repeat([1, 1e-9], len(y))
    exact = fit(X, y, time="day").posterior_
    with pytest.warns(UserWarning, match="never met"):
        rough = fit(pd.concat([X, idle]), np.tile(y, 2), weights, time="day").posterior_
    for name in "prior_scale", "drift_scale", "drift_time":
        logs = np.log(exact[name])
        assert abs(np.log(rough[name]).mean() - logs.mean()) < 0.3 * logs.std()


def test_newcomers_and_absences_are_learned():
    rng, n = np.random.default_rng(0), 100
    days = np.arange(300)[:, None] - rng.integers(-30, 280, n)
    here = (days >= 0) & ((days < 30) | (days > 150))
    rows, played, truth = [], np.zeros(n), 0.5 * rng.normal(size=n)
    for day, present in enumerate(here):
        a, b = rng.permutation(np.flatnonzero(present))[
            : present.sum() // 2 * 2
        ].reshape(2, -1)
        now = truth - 1.5 / (1 + played / 5) - (abs(days[day] - 153) < 3)
        rows += zip(
            a, b, [day] * len(a), rng.logistic(now[a] - now[b]) > 0, strict=True
        )
        played[np.r_[a, b]] += 1
    rows = np.array(rows)
    model = fit(rows[:, :3], rows[:, 3], time=2)
    assert model.posterior_["newcomer"].mean() == pytest.approx(-1.5, abs=0.5)
    assert model.posterior_["absence"].mean() < -0.4
    with pytest.warns(UserWarning, match="not seen"):
        chances = model.predict_proba([[-1, x, 300] for x in np.flatnonzero(here[-1])])
    assert chances[:, 1].mean() < 0.35


def test_replays_correct_forecasts_that_are_too_sure():
    """Strengths are drawn afresh each season, and the drift is told to last."""
    rng, days = np.random.default_rng(0), np.arange(6000) // 60
    truth, (a, b) = (
        rng.normal(size=(50, 20)),
        np.argsort(rng.random((6000, 20)))[:, :2].T,
    )
    y = rng.logistic(truth[days // 2, a] - truth[days // 2, b]) > 0
    model = fit(np.c_[a, b, days], y, time=2, drift=(1, 100))
    best, worst = model.summary().index[[0, -1]]
    now, next_day = model.predict_proba([[best, worst, 99], [best, worst, 100]])[:, 1]
    assert next_day < now - 0.05


STEADY = np.linspace(-1.5, 1.5, 10)


def steady_league(rng):
    pairs = np.argsort(rng.random((600, 10)))[:, :2]
    won = rng.logistic(STEADY[pairs] @ [1, -1]) > 0
    return np.c_[pairs, rng.integers(700, size=600)], won


@cache
def steady_board(advantage):
    X, y = steady_league(np.random.default_rng(1))
    return X, y, fit(X, y, time=2, advantage=advantage).summary().sort_index()


@pytest.mark.parametrize("kind", ["tenth", "all", "swapped", "next day"])
def test_copies_and_rematches_are_not_taken_for_form_on_the_day(kind):
    X, y, plain = steady_board(kind == "swapped")
    again, results = {
        "tenth": (X[::10], y[::10]),
        "all": (np.tile(X, (20, 1)), np.tile(y, 20)),
        "swapped": (X[::4, [1, 0, 2]], ~y[::4]),
        "next day": (X[::3] + np.array([0, 0, 1]), y[::3]),
    }[kind]
    model = fit(np.r_[X, again], np.r_[y, results], time=2, advantage=kind == "swapped")
    repeated = model.summary().sort_index()
    assert (abs(repeated["strength"] - plain["strength"]) < widths(plain) / 3).all()
    assert repeated["contests"].sum() == 2 * (len(X) + len(again))


@pytest.mark.parametrize(("size", "n_races"), [(4, 100), (10, 13)])
def test_nor_are_the_pairs_of_a_race(size, n_races):
    rng, X, y = np.random.default_rng(0), [], []
    for day in range(n_races):
        merits = STEADY + rng.gumbel(size=10)
        for a, b in combinations(rng.permutation(10)[:size], 2):
            X.append([a, b, day])
            y.append(merits[a] > merits[b])
    board = fit(X, y, time=2).summary().sort_index()
    assert inside(board, STEADY) >= 0.7 and widths(board).max() < 3


def test_a_handicap_of_three_sizes_is_no_id_though_its_effect_bends():
    rng = np.random.default_rng(2)
    X, _ = steady_league(rng)
    X[:, 2] = rng.integers(1, 4, len(X))
    y = rng.logistic(STEADY[X[:, :2]] @ [1, -1] + np.array([0, 0, 2, 2.5])[X[:, 2]]) > 0
    assert fit(X, y).coef_[0] > 0


def test_a_real_drift_as_fast_keeps_all_its_contests():
    rng, days = np.random.default_rng(0), np.arange(3000) // 60
    truth, pairs = rng.normal(size=(50, 20)), np.argsort(rng.random((3000, 20)))[:, :2]
    y = rng.logistic(truth[days[:, None], pairs] @ [1, -1]) > 0
    assert fit(np.c_[pairs, days], y, time=2).drift_scale_ == pytest.approx(1, abs=0.2)


def test_uneven_teams_add_up_their_players():
    rng = np.random.default_rng(0)
    truth, X = (
        np.r_[rng.normal(0.8, 0.6, 12), 0],
        np.argsort(rng.random((4000, 12)))[:, :5],
    )
    X[:, [1, 2, 4]] = np.where(rng.random((4000, 3)) < 0.4, -1, X[:, [1, 2, 4]])
    edges = truth[X] @ [1, 1, 1, -1, -1]
    y, sides = rng.logistic(edges) > 0, ([0, 1, 2], [3, 4])
    names = np.array([*"abcdefghijkl", None])
    model = fit(names[X], y, sides=sides)
    assert_allclose(model.strengths_, truth[:-1] - truth[:-1].mean(), atol=0.2)
    assert_allclose(
        model.predict_proba(names[X[:300]])[:, 1], expit(edges[:300]), atol=0.07
    )
    assert model.summary()["contests"].sum() == (X >= 0).sum()
    names[-1] = ""
    shuffled = fit(names[X[:, [2, 0, 1, 4, 3]]], y, sides=sides)
    assert_array_equal(shuffled.strengths_, model.strengths_)


@pytest.fixture(scope="module")
def everything():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(np.argsort(rng.random((500, 8)))[:, :4], columns=[*"abcd"])
    y = np.round(rng.normal(X @ [1, 1, -1, -1] / 4)).clip(-2, 2).astype(int)
    X = X.astype(str).assign(x=rng.normal(size=500), day=np.arange(500) // 50)
    X = X.assign(
        group=rng.choice(["clay", "grass"], 500), b=X["b"].where(X.index % 5 > 0)
    )
    parameters = {"sides": (["a", "b"], ["c", "d"]), "advantage": True, "n_iter": 50}
    return X, y, parameters | roles(X) | {"outcomes": {g: g for g in range(-2, 3)}}


def test_all_options_combine_and_weights_equal_repeats(everything):
    X, y, parameters = everything
    weights = np.arange(500) % 3
    model = fit(X, y, weights, **parameters)
    rows = np.random.default_rng(0).permutation(np.arange(500).repeat(weights))
    twin = pickle.loads(pickle.dumps(fit(X.iloc[rows], y[rows], **parameters)))
    assert_allclose(twin.predict_proba(X), model.predict_proba(X), atol=1e-6)
    board = model.summary(at=4, group="clay")
    assert board.index[0] in "67" and board.index[-1] in "01"
    played = X[[*"abcd"]].notna().sum(axis=1) * weights
    assert (
        board["contests"].sum()
        == played[(X["day"] <= 4) & (X["group"] == "clay")].sum()
    )


def test_all_draws_reach_arviz_whatever_the_columns_are_called(everything):
    X, y, parameters = everything
    X = X.rename(columns={"group": "chain", "x": "strengths"}).assign(draw=X.index % 3)
    posterior = fit(X, y, **parameters | {"group": ["chain", "draw"]}).posterior_
    data = arviz.convert_to_dataset(posterior)
    assert {"draw_odds", "group_scale_1"} < set(posterior) == set(data.data_vars)
    for name, draws in posterior.items():
        assert_array_equal(data[name], draws)


def test_they_work_in_pipelines_and_searches(everything):
    X, y, parameters = everything
    model = BradleyTerryClassifier(inference="laplace", random_state=0, **parameters)
    numbered = clone(model).set_params(outcomes=dict(enumerate(range(-2, 3))))
    chances = cross_val_predict(numbered, X, y, cv=2, method="predict_proba")
    assert np.log(chances[np.arange(500), y + 2]).mean() > -1.3
    model.set_params(sides=([0, 1], [2, 3]), time=-2, group=-1)
    steps = make_pipeline(make_column_transformer(("passthrough", list(X))), model)
    grid = {"bradleyterryclassifier__drift": [0, 20]}
    search = GridSearchCV(steps, grid, scoring="neg_log_loss", cv=TimeSeriesSplit(2))
    assert search.fit(X, y).best_estimator_[-1].drift_scale_ < 1e-3


def test_places_and_pairs_follow_the_draws():
    X, y, *_ = league(200, 5)
    model = fit(X, y)
    draws = np.vstack(model.posterior_["strengths"])
    places, ahead = model.rank_probabilities(), model.pairwise_probabilities()
    assert_allclose(
        places[1], np.bincount(draws.argmax(axis=1), minlength=5) / len(draws)
    )
    assert_allclose([places.sum(), places.sum(axis=1)], 1)
    assert ahead.loc[0, 3] == (draws[:, 0] > draws[:, 3]).mean()
    assert_allclose(ahead + ahead.T, 1)


def test_suggested_pairs_are_the_close_calls_and_spread_out():
    X = [["a", "b"], ["b", "c"], ["c", "d"], ["d", "e"], ["e", "f"]] * 2
    model = fit(X, [1] * 5 + [0] * 5, [20, 900, 900, 900, 21, 20, 100, 100, 100, 19])
    pairs = ["".join(sorted(x)) for x in model.suggest_pairs(60).to_numpy()]
    assert set(pairs) == {"ab", "ef"} and 20 < pairs.count("ab") < 40
    assert set(model.suggest_pairs(3, players=["c", "d"]).stack()) == {"c", "d"}

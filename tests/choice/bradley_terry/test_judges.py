"""Judges, crossed groups, and groupings that cannot show their scale."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline

from skpref import BradleyTerryClassifier

TRUTH = np.linspace(-1.5, 1.5, 12)
GRADES = {0: "second", 1: "draw", 2: "first"}
TRAITS = ["reliability", "bias", "draw_habit"]


def fit(X, y, weights=None, **parameters):
    parameters = {"inference": "laplace", "random_state": 0} | parameters
    return BradleyTerryClassifier(**parameters).fit(X, y, weights)


def meet(n, rng, n_players=12):
    pairs = np.argsort(rng.random((n, n_players)))[:, :2]
    return pd.DataFrame(pairs, columns=["a", "b"])


def gaps(X, strengths=TRUTH):
    return strengths[X["a"]] - strengths[X["b"]]


def chances(X, traits):
    reliability, bias, habit = traits
    edges = reliability * gaps(X) + bias
    return softmax(np.c_[-edges / 2, habit + 0 * edges, edges / 2], axis=1)


def votes(traits, size, rng):
    X = meet(traits.shape[1] * size, rng)
    X["judge"] = X.index // size
    return X, rng.multinomial(1, chances(X, traits[:, X["judge"]])).argmax(axis=1)


def inside(table, name, truth):
    return np.mean((table[f"{name}_lower"] < truth) & (truth < table[f"{name}_upper"]))


@pytest.fixture(scope="module")
def crowd():
    rng = np.random.default_rng(0)
    traits = rng.normal(size=(3, 200)) * [[0.4], [0.6], [1]]
    traits += [[1], [0], [0]] - traits.mean(axis=1, keepdims=True)
    X, y = votes(traits, 40, rng)
    return fit(X, y, outcomes=GRADES, judge="judge"), X, y, traits


def test_the_intervals_cover_the_traits_and_the_board_is_a_typical_judges(crowd):
    model, _, _, traits = crowd
    table = model.judge_summary().sort_index()
    assert (table["votes"] == 40).all() and list(table.index) == list(model.judges_)
    for name, truth in zip(TRAITS, traits, strict=True):
        assert inside(table, name, truth) == pytest.approx(0.9, abs=0.07)  # 3 errors.
    assert model.strengths_ @ TRUTH / (TRUTH @ TRUTH) == pytest.approx(1, abs=0.08)
    assert model.draw_ == pytest.approx(1, abs=0.12)


def test_a_judges_traits_agree_with_importance_sampling(crowd):
    """The board is all but known, so each judge's posterior has three dimensions."""
    model, X, y, traits = crowd
    table, rng = model.judge_summary(0.6827), np.random.default_rng(0)
    points = rng.normal(traits.mean(axis=1), traits.std(axis=1), (4000, 3))
    for judge in range(5):
        own = (X["judge"] == judge).to_numpy()
        edges = points[:, :1] * gaps(X[own]) + points[:, 1:2]
        odds = np.array([-edges / 2, points[:, 2:] + 0 * edges, edges / 2])
        likelihoods = softmax(odds, axis=0)[y[own], :, np.arange(40)]
        weights = softmax(np.log(likelihoods).sum(axis=0))
        means = weights @ points
        deviations = np.sqrt(weights @ (points - means) ** 2)
        found = table.loc[judge, TRAITS].to_numpy()
        upper = table.loc[judge, [f"{x}_upper" for x in TRAITS]].to_numpy()
        assert_allclose((found - means) / deviations, 0, atol=0.5)
        assert_allclose(upper - found, deviations, rtol=0.25)


def test_a_new_or_missing_judge_is_predicted_from_the_population(crowd):
    model, X, _, traits = crowd
    some = X[::200]
    new, missing = (model.predict_proba(some.assign(judge=x)) for x in ("new", None))
    assert_allclose(new, missing)
    assert_allclose(new, np.mean([chances(some, x) for x in traits.T], 0), atol=0.04)
    truth = chances(some, traits[:, some["judge"]])
    assert abs(model.predict_proba(some) - truth).mean() < 0.7 * abs(new - truth).mean()


def test_anonymous_votes_count_and_are_nobodys(crowd):
    model, X, y, _ = crowd
    named = X["judge"] < 40
    partly = X.assign(judge=X["judge"].where(named))
    hidden = fit(partly, y, outcomes=GRADES, judge="judge")
    assert hidden.judge_summary()["votes"].sum() == named.sum()
    assert_allclose(hidden.strengths_, model.strengths_, atol=0.25)
    spreads = (x.posterior_["strengths"].std(axis=(0, 1)) for x in (hidden, model))
    assert_allclose(*spreads, rtol=0.4)


def test_the_random_clicker_and_the_one_who_picks_the_left_are_found():
    rng, traits = np.random.default_rng(0), np.outer([1.0, 0, 0], np.ones(40))
    traits[:, 7], traits[:, 9] = 0, [0, 50, 0]
    model = fit(*votes(traits, 150, rng), outcomes=GRADES, judge="judge")
    table = model.judge_summary(0.99)
    assert (
        table.loc[7, "reliability_lower"] < 0 < table.loc[7, "reliability_upper"] < 0.6
    )
    assert list(table.index[table["bias_lower"] > 0]) == [9]
    assert table.drop([7, 9])["reliability"].between(0.75, 1.25).all()


@pytest.mark.parametrize("reliability", [0, -1])
def test_so_is_a_careless_or_contrary_judge_who_casts_most_votes(reliability):
    rng = np.random.default_rng(0)
    X, y = votes(np.outer([1.0, 0, 0], np.ones(20)), 50, rng)
    more, results = votes(np.c_[[reliability, 0, 0]], 3000, rng)
    X, y = pd.concat([X, more.assign(judge=-1)]), np.r_[y, results]
    model = fit(X, y, outcomes=GRADES, judge="judge")
    found = model.judge_summary().loc[-1, "reliability"]
    assert found == pytest.approx(reliability, abs=0.3)
    assert model.strengths_ @ TRUTH / (TRUTH @ TRUTH) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("size", "wins"), [(30, True), (60, False), (1000, True)])
def test_one_fan_or_foe_cannot_move_a_player(size, wins):
    rng = np.random.default_rng(0)
    X, y = votes(np.outer([1.0, 0, 0], np.ones(20)), 40, rng)
    others, left = rng.choice(np.r_[:6, 7:12], size), rng.random(size) < 0.5
    fan = {"a": np.where(left, 6, others), "b": np.where(left, others, 6), "judge": -1}
    both = pd.concat([X, pd.DataFrame(fan)]), np.r_[y, 2 * (left == wins)]
    before, after = (fit(*x, outcomes=GRADES, judge="judge") for x in [(X, y), both])
    naive = fit(*both, outcomes=GRADES, covariates=[])
    error = before.posterior_["strengths"][..., 6].std()
    moves = [abs(x.strengths_[6] - before.strengths_[6]) for x in (after, naive)]
    assert moves[0] < error < moves[1] / 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("judges", [[0], [0, 1], range(600)])
def test_one_judge_or_one_for_each_vote_gives_the_plain_board(judges):
    rng = np.random.default_rng(0)
    X = meet(600, rng)
    y = rng.logistic(gaps(X)) > 0
    model = fit(X.assign(judge=np.resize(judges, 600)), y, judge="judge")
    assert_allclose(model.strengths_, fit(X, y).strengths_, atol=0.3)
    assert abs(model.judge_summary()["draw_habit_upper"]).max() == 0


@pytest.fixture(scope="module")
def everything():
    rng, n = np.random.default_rng(0), 900
    X = pd.DataFrame(np.argsort(rng.random((n, 8)))[:, :4], columns=[*"abcd"])
    lead, x, judges = X @ [1, 1, -1, -1] / 4, rng.normal(size=n), np.arange(n) % 6
    y = rng.normal((judges > 0) * (lead + x)).round().clip(-2, 2).astype(int)
    X = X.assign(x=x, day=X.index // 90, judge=judges)
    X = X.assign(p=rng.choice([*"uvw"], n), q=rng.integers(4, size=n))
    parameters = {"sides": (["a", "b"], ["c", "d"]), "advantage": True, "n_iter": 50}
    return X, y, parameters | {"time": "day", "group": ["p", "q"], "judge": "judge"}


def test_all_options_combine_and_weights_equal_repeats(everything):
    X, y, parameters = everything
    weights = np.arange(900) // 6 % 3
    model = fit(X, y, weights, outcomes="margin", **parameters)
    rows = np.random.default_rng(0).permutation(np.arange(900).repeat(weights))
    twin = fit(X.iloc[rows], y[rows], outcomes="margin", **parameters)
    twin = pickle.loads(pickle.dumps(twin))
    assert_allclose(twin.predict_proba(X[:50]), model.predict_proba(X[:50]), atol=1e-6)
    careless = model.judge_summary().iloc[0]
    assert careless.name == 0 and careless["reliability_upper"] < 0.4
    board = model.summary(at=4, group={"p": "u", "q": 2})
    assert board.index[0] > 5 and board.index[-1] < 2 and model.coef_[0] > 1
    played = weights[(X["day"] <= 4) & (X["p"] == "u") & (X["q"] == 2)]
    assert board["contests"].sum() == 4 * played.sum()
    with pytest.raises(ValueError, match="group must map some of the columns 'p', 'q'"):
        model.summary(group="u")


def test_judges_work_in_pipelines_and_searches(crowd):
    X, y = crowd[1][:1200].sample(frac=1, random_state=0), crowd[2]
    y, model = y[X.index], BradleyTerryClassifier(outcomes=GRADES, covariates=[])
    grid = {"bradleyterryclassifier__judge": [None, "judge"]}
    search = GridSearchCV(make_pipeline(model), grid, scoring="neg_log_loss", cv=2)
    best = search.fit(X, y).best_estimator_
    assert best[-1].judge == "judge"
    found = cross_val_predict(best, X, y, cv=2, method="predict_proba")
    score = np.log(found[np.arange(1200), y]).mean()
    assert score == pytest.approx(search.best_score_, abs=0.01)


def test_what_cannot_be_done_is_refused(crowd):
    _, X, y, _ = crowd
    with pytest.raises(ValueError, match="no chain for a model with judge"):
        fit(X, y, outcomes=GRADES, judge="judge", inference="mcmc")
    with pytest.raises(ValueError, match="names no judge"):
        fit(X.assign(judge=None), y, outcomes=GRADES, judge="judge")
    with pytest.raises(ValueError, match="'judge' more than once"):
        fit(X, y, outcomes=GRADES, judge="judge", group=["judge"])
    with pytest.raises(ValueError, match="fitted with judge"):
        fit(X[["a", "b"]], y, outcomes=GRADES).judge_summary()


def crossed(n, n_players, shape):
    rng = np.random.default_rng(0)
    X, truth = meet(n, rng, n_players), rng.normal(size=n_players)
    edges = gaps(X, truth)
    for name, size, scale in zip("pq", shape, (1, 0.5), strict=True):
        cells = rng.normal(0, scale, (size, n_players))
        X[name] = rng.integers(size, size=n)
        edges += cells[X[name], X["a"]] - cells[X[name], X["b"]]
    return X, rng.logistic(edges) > 0, truth - truth.mean()


def test_crossed_groups_agree_with_the_chain():
    X, y, _ = crossed(900, 6, (8, 10))
    chain, normal = (
        fit(X, y, group=["p", "q"], inference=x) for x in ("auto", "laplace")
    )
    assert chain.inference_ == "mcmc"
    for group in None, {"q": 1}, {"p": 2, "q": 1}:
        exact, near = (x.summary(group=group).sort_index() for x in (chain, normal))
        widths = exact["strength_upper"] - exact["strength_lower"]
        assert (abs(near - exact).iloc[:, :3].max(axis=1) < 0.2 * widths).all()


def test_many_crossed_groups_show_both_scales():
    X, y, truth = crossed(12_000, 30, (15, 40))
    model = fit(X, y, group=["p", "q"])
    assert_allclose(model.group_scale_, [1, 0.5], atol=0.13)
    assert [len(x) for x in model.groups_] == [15, 40]
    assert inside(model.summary().sort_index(), "strength", truth) > 0.73


@pytest.mark.parametrize(("n_groups", "copies"), [(60, 2), (60, 5), (600, 2)])
def test_copies_in_a_group_inflate_nothing(n_groups, copies):
    rng = np.random.default_rng(1)
    X = meet(600, rng).assign(g=np.arange(600) % n_groups)
    y = rng.logistic(gaps(X)) > 0
    plain, copied = (fit(X, y, np.full(600, n), group="g") for n in (1, copies))
    assert copied.group_scale_ < plain.group_scale_ + 0.1
    assert_allclose(copied.strengths_, plain.strengths_, atol=0.3)
    assert_allclose(copied.summary(scale="elo"), copied.summary(scale="elo_score"))


@pytest.mark.filterwarnings("error")
def test_groups_of_one_row_give_the_plain_board():
    rng = np.random.default_rng(0)
    X, y = votes(np.outer([1.0, 0, 0], np.ones(1000)), 1, rng)
    grouped, plain = (
        fit(X, y, outcomes=GRADES, covariates=[], group=g) for g in ("judge", None)
    )
    assert_allclose(grouped.strengths_, plain.strengths_, atol=0.01)


def test_llmfao(cached):
    X = pd.read_csv(cached("paired/llmfao-workers.csv"))
    y, held = (
        X.pop("winner").map({"right": 0, "tie": 1, "left": 2}),
        X["comparison"] % 5 == 0,
    )
    roles = {"outcomes": GRADES, "covariates": []}
    model = fit(X[~held], y[~held], group="prompt", judge="worker", **roles)
    assert (
        np.log(model.predict_proba(X[held])[range(held.sum()), y[held]]).mean() > -0.86
    )
    X["pasted"] = 1000 * X["prompt"] + X["worker"]
    pasted, plain = (fit(X, y, group=g, **roles).strengths_ for g in ("pasted", None))
    assert pasted @ plain / (plain @ plain) == pytest.approx(1, abs=0.3)


def test_a_few_workers_are_told_from_a_count_by_their_results():
    rng = np.random.default_rng(0)
    X, y = votes(np.array([[1.0] * 4, [0] * 4, [1, -1, 1, -1]]), 300, rng)
    with pytest.raises(ValueError, match="look like ids"):
        fit(X, y, outcomes=GRADES)
    X, y = votes(np.array([[1.0] * 4, [-3, 0, 0.3, 3], [0] * 4]), 300, rng)
    assert fit(X, y, outcomes=GRADES).coef_[0] > 0.3


def test_copies_of_a_player_in_a_team_add_up():
    X, sides = [[*"ABBB"]] * 2, ([0, 1], [2, 3])
    model = fit(X, [True, False], [300, 100], sides=sides, prior_scale=10)
    assert model.strengths_ @ [1, -1] == pytest.approx(np.log(3), abs=0.01)
    assert model.predict_proba([[*"AABB"]])[0, 1] == pytest.approx(0.9, abs=0.01)
    with pytest.raises(ValueError, match="side meets itself in rows 1"):
        fit([[*"ABBB"], [*"ABBA"]], [True, False], sides=sides)


def test_a_player_on_both_sides_brings_no_luck_of_a_new_group():
    X, y, _ = crossed(300, 4, (5, 1))
    X = X.assign(c=None, d=None, q=None)
    model = fit(X, y, sides=(["a", "c"], ["b", "d"]), group="p", covariates=[])
    new = X[:9].assign(p="new")
    both = new.assign(c=new["a"], d=new["a"])
    assert_allclose(model.predict_proba(both), model.predict_proba(new))

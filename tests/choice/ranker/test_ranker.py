import json
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import kendalltau
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skpref import PlackettLuceRanker, kendall_scorer

MODES = ["bus", "car", "tram"]
VARYING = {"price": [f"price.{mode}" for mode in MODES]}
TRUTH = [0.5, 0, -0.5, -0.02, 0.03, -0.01, -0.8]


def simulate(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.uniform(1, 4, (n, 3)), columns=VARYING["price"])
    X.insert(1, "age", rng.uniform(20, 60, n))
    utilities = (
        TRUTH[:3] + np.outer(X["age"], TRUTH[3:6]) + TRUTH[6] * X[VARYING["price"]]
    )
    utilities.columns = MODES
    return X, (-utilities - rng.gumbel(size=(n, 3))).rank(axis=1)


X, Y = simulate(400)


def fit(X=X, y=Y, weights=None, **parameters):
    parameters = {"varying": VARYING, "random_state": 0} | parameters
    return PlackettLuceRanker(**parameters).fit(X, y, weights)


@pytest.fixture(scope="module")
def model():
    return fit()


def literal(utilities, ranks, last):
    """Sum over the strict orders that agree with a ballot."""
    ranks = np.nan_to_num(ranks, nan=99) if last else ranks
    orders = map(list, permutations(np.flatnonzero(ranks == ranks)))
    return logsumexp(
        [
            sum(
                utilities[k] - np.logaddexp.reduce(utilities[order[i:]])
                for i, k in enumerate(order)
            )
            for order in orders
            if (np.diff(ranks[order]) >= 0).all()
        ],
        axis=0,
    )


@settings(max_examples=25)
@given(st.integers(0, 999), st.booleans(), st.booleans(), st.sampled_from([1, 500]))
@pytest.mark.filterwarnings("ignore")
def test_the_score_is_the_sum_over_orders(seed, last, ties, size):
    rng = np.random.default_rng(seed)
    ranks = rng.integers(3, size=(5, 4)).astype(float) if ties else rng.random((5, 4))
    ranks[rng.random(ranks.shape) < 0.25] = np.nan
    ranks[0] = range(4)
    table, weights = rng.normal(size=(5, 5)), rng.random(5)
    options = {
        "varying": {"z": [0, 1, 2, 3]},
        "n_iter": 2,
        "n_warmup": 0,
        "n_chains": 1,
    }
    model = fit(table, ranks, unranked="last" if last else "unknown", **options)
    table *= size
    draws = [model.posterior_[x][0] for x in ("intercept", "coef", "shared_coef")]
    logs = [
        [
            literal(a + b @ x[4:] + c * x[:4], row, last)
            for a, b, c in zip(*draws, strict=True)
        ]
        for x, row in zip(table, ranks, strict=True)
    ]
    expected = np.average(logsumexp(logs, axis=1, b=0.5), weights=weights)
    assert model.score(table, ranks, weights) == pytest.approx(expected)


@pytest.mark.parametrize("n", [6, 40])  # By Hamiltonian and by independent proposals.
@pytest.mark.parametrize("form", ["full", "tied", "top"])
def test_the_posterior_is_the_prior_weighted_by_the_likelihood(n, form):
    rng, x = np.random.default_rng(0), np.tile([-1.0, 1.0], n // 2)
    ranks = (
        np.outer(x, [1, 0, -1]) - rng.gumbel(size=(n, 3))
    ).argsort().argsort() + 1.0
    if form != "full":
        ranks[ranks > 1] = np.nan if form == "top" else 2
    if form == "tied":
        ranks[:3] = 3 - ranks[:3]
    model = fit(x[:, None], ranks, varying=None, unranked="last", prior_scale=1)
    a, b = rng.normal(size=(2, 3, 100_000))
    rows, counts = np.unique(
        np.c_[x, np.nan_to_num(ranks, nan=9)], axis=0, return_counts=True
    )
    weights = softmax(counts @ [literal(a + b * row[0], row[1:], True) for row in rows])
    for name, prior in ("intercept", a), ("coef", b):
        draws = model.posterior_[name].reshape(-1, 3)
        errors = draws.std(axis=0) * np.sqrt(1 / model.ess_ + weights @ weights)
        expected = (prior - prior.mean(axis=0)) @ weights
        assert_allclose((draws.mean(axis=0) - expected) / errors, 0, atol=4)


def test_intervals_cover_the_truth_in_the_users_units():
    tables = [fit(*simulate(300, seed), n_chains=2).summary() for seed in range(40)]
    inside = [t["coef_lower"].lt(TRUTH) & t["coef_upper"].gt(TRUTH) for t in tables]
    assert np.mean(inside) == pytest.approx(0.9, abs=0.06)


def test_the_summary_names_the_attributes(model):
    means = model.summary()["coef"]
    assert_allclose(means["intercept"][MODES], model.intercept_)
    assert_allclose(means["age"][MODES], model.coef_[:, 0])
    assert_allclose(means["price", "all"], model.shared_coef_)
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)


def test_units_do_not_matter(model):
    other = X * 1e9 + 1e11
    other["age"] = 1e-7 * (X["age"] - 2000)
    moved = fit(other)
    assert_allclose(moved.shared_coef_ * 1e9, model.shared_coef_, 1e-6)
    assert_allclose(moved.coef_ * 1e-7, model.coef_, 1e-6)
    assert_allclose(moved.predict_proba(other), model.predict_proba(X), 1e-6)


def test_what_a_voter_did_not_see_does_not_matter():
    partial, filled = Y.copy(), X.copy()
    partial.loc[:99, "tram"], filled.loc[:99, "price.tram"] = np.nan, 9999
    fits = (fit(table, partial, unranked="unknown") for table in (filled, X))
    assert_allclose(*(model.shared_coef_ for model in fits))


def test_tied_ballots_mix_and_find_the_truth():
    model = fit(y=Y.clip(lower=2), n_chains=2, n_iter=300, n_warmup=50)
    table = model.summary(0.99)
    assert model.ess_ > 200
    assert (table["coef_lower"].lt(TRUTH) & table["coef_upper"].gt(TRUTH)).all()


def test_weights_equal_repeats():
    rng = np.random.default_rng(0)
    weights = rng.integers(4, size=len(X))
    rows = rng.permutation(np.arange(len(X)).repeat(weights))
    weighted, repeated = fit(weights=weights), fit(X.iloc[rows], Y.iloc[rows])
    assert_array_equal(weighted.summary(), repeated.summary())
    assert weighted.score(X, Y, weights) == weighted.score(X.iloc[rows], Y.iloc[rows])


def test_first_choices_are_ballots_of_one_and_are_answered_in_kind():
    labels = Y.idxmin(axis=1)
    chosen, ranked = fit(y=labels), fit(y=Y.where(Y == 1), unranked="last")
    assert_array_equal(chosen.summary(), ranked.summary())
    chances = chosen.predict_proba(X)
    assert_array_equal(chosen.predict(X), np.array(MODES)[chances.argmax(axis=1)])
    assert chosen.score(X, labels) == pytest.approx(np.log(chances[Y == 1]).mean())
    drawn = chosen.sample(X.iloc[[7] * 20_000], random_state=0)
    assert_allclose((drawn[:, None] == MODES).mean(axis=0), chances[7], atol=0.012)
    with pytest.raises(ValueError, match="'ship', but those in fit"):
        chosen.score(X[:1], ["ship"])


def test_rankings_are_predicted_and_sampled_as_they_are_scored(model):
    voter = X.iloc[[5]]
    rankings = list(permutations([1, 2, 3]))
    chances = np.exp([model.score(voter, [ranking]) for ranking in rankings])
    assert chances.sum() == pytest.approx(1)
    best = pd.DataFrame([rankings[chances.argmax()]], [5], MODES)
    pd.testing.assert_frame_equal(model.predict(voter), best)
    drawn = model.sample(X.iloc[[5] * 20_000], random_state=0)
    assert_allclose(drawn.value_counts(normalize=True)[rankings], chances, atol=0.012)


def test_features_of_alternatives_are_matched_by_name_and_explain_the_intercepts():
    rng = np.random.default_rng(0)
    sizes = pd.DataFrame({"size": rng.uniform(0, 100, 10)}, [*"abcdefghij"])
    y = pd.DataFrame(-0.02 * sizes["size"].to_numpy() - rng.gumbel(size=(500, 10)))
    y = y.set_axis(sizes.index, axis=1).rank(axis=1)
    model = fit(
        rng.integers(2, size=(500, 1)),
        y,
        varying=None,
        alternative_features=sizes[::-1],
    )
    _, lower, upper = model.summary(0.99).loc["size", "all"]
    assert 0.01 < lower < 0.02 < upper < 0.03


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"varying": {"price": ["price.bus"]}}, "each of the 3 alternatives"),
        ({"varying": {"price": ["a", 0, 2]}}, "got 'a', and the columns"),
        ({"alternative_features": [[1], [2]]}, "got 2 rows"),
        ({"X": X.assign(age="old")}, "'age' of X must hold numbers"),
        ({"y": Y.where(Y == 1), "unranked": "unknown"}, "set unranked='last'"),
        ({"unranked": "hidden"}, "unranked must be one of"),
        ({"varying": {"price": VARYING["price"][::-1]}}, "their order, or pass a dict"),
        ({"varying": {"price": {"bus": 0, "car": 2, "ship": 3}}}, "in a dict or in"),
        ({"y": (Y == 1).astype(int)}, "pass 2 - y"),
        ({"y": Y.replace(3, -99)}, "y seems to use -99"),
        ({"y": X["age"]}, "continuous"),
        ({"y": [MODES] * 400}, "OrderingEncoder"),
        ({"y": Y[1:]}, "inconsistent"),
        ({"X": np.ones((400, 2000)), "varying": None}, "6,003 coefficients"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y.assign(tram=np.nan)}, "Nobody ranked the alternatives 'tram'"),
        ({"X": X.assign(age=0.1)}, "'age' never differ"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_doubtful_data_get_a_warning(arguments, message):
    with pytest.warns(UserWarning, match=message):
        fit(**arguments, n_iter=10, n_warmup=0)


def test_a_dict_matches_columns_to_alternatives_by_name(model):
    named = {mode: f"price.{mode}" for mode in reversed(MODES)}
    assert_array_equal(fit(varying={"price": named}).summary(), model.summary())
    crossed = dict(zip(MODES, named.values(), strict=True))
    assert abs(fit(varying={"price": crossed}).shared_coef_) < abs(model.shared_coef_)


def priced(gaps, intercepts):
    """Return the prices of six alternatives, and rankings of them with some gaps."""
    rng = np.random.default_rng(0)
    prices = rng.uniform(1, 4, (600, 6))
    liking = intercepts * np.arange(6) - prices + rng.gumbel(size=prices.shape)
    ranks = pd.DataFrame(-liking).rank(axis=1)
    kept = {
        "none": ranks > 0,
        "election": ranks <= rng.integers(1, 7, (600, 1)),
        "first choices": ranks == 1,
        "subsets": rng.random(prices.shape).argsort() < 3,
        "top three": ranks <= 3,
    }
    return prices, ranks.where(kept[gaps]).rank(axis=1)


@pytest.mark.parametrize("intercepts", [0, 0.5])
@pytest.mark.parametrize(
    ("gaps", "meaning"),
    [
        ("none", "unknown"),
        ("election", "last"),
        ("first choices", "last"),
        ("subsets", "unknown"),
    ],
)
def test_the_meaning_of_gaps_is_found(gaps, meaning, intercepts):
    model = fit(*priced(gaps, intercepts), varying={"price": range(6)}, n_chains=2)
    assert model.unranked_ == meaning
    assert abs(model.shared_coef_ + 1) < 4 * model.posterior_["shared_coef"].std()


@pytest.mark.parametrize("intercepts", [0, 0.5])
def test_top_lists_need_unranked_even_if_all_are_ranked_equally_often(intercepts):
    with pytest.raises(ValueError, match="Set unranked='last'"):
        fit(*priced("top three", intercepts), varying={"price": range(6)})


def test_the_scorer_is_kendalls_tau_on_the_pairs_that_voters_order(model):
    for estimator in model, LinearRegression().fit(X, Y):
        pairs = zip(np.asarray(estimator.predict(X[:30])), Y.to_numpy(), strict=False)
        expected = np.mean([kendalltau(*pair).statistic for pair in pairs])
        assert kendall_scorer(estimator, X[:30], Y[:30]) == pytest.approx(expected)
    voter, last = X.iloc[[5, 5]], fit(unranked="last")
    ranks = model.predict(voter).to_numpy()
    partial = np.where(ranks == 1, np.nan, [ranks[0], [2, 2, 2]])
    assert kendall_scorer(model, voter, partial) == 1
    assert kendall_scorer(last, voter, partial, [3, 1]) == pytest.approx(-0.5)


@pytest.mark.parametrize("y", [Y, Y.idxmin(axis=1)], ids=["ranks", "choices"])
def test_a_grid_search_over_a_pipeline_prefers_the_features(y):
    ranker = PlackettLuceRanker(
        varying={"price": [0, 2, 3]}, n_chains=2, random_state=0
    )
    pipeline = make_pipeline(StandardScaler(with_std=False), ranker)
    grid = {"plackettluceranker__varying": [{"price": [0, 2, 3]}, {"price": [3, 0, 2]}]}
    search = GridSearchCV(pipeline, grid, scoring=kendall_scorer, cv=2).fit(X, y)
    assert search.best_index_ == 0
    assert 0.5 < kendall_scorer(search, X, y) < 1


def test_the_game_platforms_agree_with_maximum_likelihood(cached):
    data = pd.read_csv(cached("choice/game.csv"))
    reference = json.loads(cached("reference-choice.json").read_text())[
        "choice/game.csv"
    ]
    y = data.filter(like="ch.").rename(columns=lambda name: name[3:])
    owned = {"own": list(data.filter(like="own."))}
    model = fit(data.iloc[:, 6:], y, varying=owned, prior_scale=10, n_iter=4000)
    draws = {"own": model.posterior_["shared_coef"]}
    for k, name in enumerate(y.columns[:-1]):  # The last is the baseline.
        intercepts, coef = model.posterior_["intercept"], model.posterior_["coef"]
        draws[name] = intercepts[..., k] - intercepts[..., -1]
        draws[f"age:{name}"], draws[f"hours:{name}"] = (
            coef[:, :, k] - coef[:, :, -1]
        ).T
    assert set(draws) == set(reference["estimate"])
    for name, values in draws.items():
        error = reference["standard_error"][name]
        assert values.mean() == pytest.approx(
            reference["estimate"][name], abs=0.4 * error
        )
        assert values.std() == pytest.approx(error, rel=0.12)

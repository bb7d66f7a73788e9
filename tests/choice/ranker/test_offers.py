"""Alternatives that were not offered, and data that the ranker could misread."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import preprocessing
from sklearn.pipeline import make_pipeline

from skpref import PlackettLuceRanker, kendall_scorer
from skpref.datasets import load_sample_survey

MODES = ["bus", "car", "tram"]
RNG = np.random.default_rng(0)
PRICES = pd.DataFrame(RNG.uniform(1, [3, 6, 4], (900, 3)), columns=MODES)
PRICES = PRICES.mask(RNG.integers(5, size=(900, 1)) == [0, 1, 2])
X, OFFERED = PRICES.add_prefix("price."), PRICES.notna().to_numpy()
Y = (0.8 * PRICES - [0, 2, 0] - RNG.gumbel(size=(900, 3))).rank(axis=1)
FIRST = Y.idxmin(axis=1)
SHORT = {"n_iter": 10, "n_warmup": 0, "n_chains": 1, "random_state": 0}
IGNORE = "ignore::sklearn.exceptions.ConvergenceWarning"
pytestmark = pytest.mark.filterwarnings(IGNORE)
quiet = pytest.mark.filterwarnings("error::UserWarning", IGNORE)


def fit(X=X, y=Y, weights=None, **parameters):
    parameters = {"varying": {"price": list(X)[:3]}} | SHORT | parameters
    return PlackettLuceRanker(**parameters).fit(X, y, weights)


@quiet
@pytest.mark.parametrize(
    ("y", "unranked"),
    [(Y, "auto"), (Y, "last"), (FIRST, "auto"), (Y.clip(upper=2), "last")],
)
def test_what_was_not_offered_is_left_out_of_the_fit_and_every_answer(y, unranked):
    model = fit(y=y, unranked=unranked, n_iter=300, n_warmup=20)
    table = model.summary(0.99)
    truth = [-2 / 3, 4 / 3, -2 / 3, -0.8]
    assert (table["coef_lower"].lt(truth) & table["coef_upper"].gt(truth)).all()
    chances = model.predict_proba(X)
    assert_array_equal(chances > 0, OFFERED)
    draws = model.posterior_
    utilities = (
        draws["intercept"][0, :, None] + draws["shared_coef"][0, :, None] * X.values
    )
    expected = softmax(np.nan_to_num(utilities, nan=-np.inf), axis=2).mean(axis=0)
    assert_allclose(chances, expected)
    for answer in model.predict(X), model.sample(X, 0):
        if y is FIRST:
            assert OFFERED[answer[:, None] == MODES].all()
        else:
            assert_array_equal(answer.notna(), OFFERED)
            assert_array_equal(answer, answer.rank(axis=1))
    voter = X[X["price.car"].isna()][:1]
    ballots = [[[a, np.nan, b]] for a, b in permutations([1, 2])]
    answers = [["bus"], ["tram"]] if y is FIRST else ballots
    scores = [model.score(voter, answer) for answer in answers]
    assert_allclose(np.exp(scores), model.predict_proba(voter)[0, [0, 2]])
    assert sorted(kendall_scorer(model, voter, x) for x in answers) == [-1, 1]


def test_voters_who_differ_only_in_their_offers_are_kept_apart():
    table = pd.DataFrame([[1, 2, 3], [2, np.nan, 3], [1, 2, np.nan], [2, 2, 3]])
    table = pd.concat([table, table.replace(3, 1)]).set_axis(X.columns, axis=1)
    model = fit()
    one_by_one = [model.predict_proba(table[i : i + 1])[0] for i in range(8)]
    assert_allclose(model.predict_proba(table), one_by_one)


def test_answers_do_not_depend_on_how_many_rows_are_passed():
    """With 200 alternatives, these rows are worked on in several parts."""
    table, y = np.linspace(-2, 2, 6000)[:, None], np.arange(6000) % 200
    model = PlackettLuceRanker(**SHORT | {"n_iter": 2}).fit(table[:200], y[:200])
    halves = slice(3000), slice(3000, None)
    for method in model.predict_proba, model.predict:
        assert_allclose(
            method(table), np.concatenate([method(table[x]) for x in halves])
        )
    scores = [model.score(table[x], y[x]) for x in halves]
    assert model.score(table, y) == pytest.approx(np.mean(scores))


def test_gaps_among_differing_offers_are_not_taken_for_unseen():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(np.where(rng.random((500, 6)).argsort() < 4, 1.0, np.nan))
    ranks = (table * np.arange(6) - rng.gumbel(size=table.shape)).rank(axis=1)
    with pytest.raises(ValueError, match="Set unranked='last'"):
        fit(table, ranks.where(ranks < 3), varying={"z": range(6)})


def sizes(index):
    return {"alternative_features": pd.DataFrame({"size": [3, 1, 2]}, index)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": Y.fillna(3)}, "y chooses or ranks an alternative that NaN"),
        (
            {"y": FIRST.mask(PRICES["car"].isna(), "car")},
            f"In rows {PRICES['car'].isna().argmax()}, .* was not offered",
        ),
        ({"X": X.mask(X.index.to_series() == 4, axis=0)}, "on offer in rows 4 "),
        ({"X": X.fillna(np.inf)}, "'price.bus' of X is infinite"),
        ({"X": X.assign(age=np.nan)}, "'age' of X is NaN"),
        (sizes(["tram", "bus", "cars"]), "lacks 'car', so its rows"),
        (sizes(["Tram", "Bus", "Car"]), "lacks 'bus', 'car', 'tram'"),
        (sizes(["tram", "bus", "bus"]), "lacks 'car'"),
        (
            sizes(["3", "1", "2"]) | {"y": Y.set_axis([1, 2, 3], axis=1)},
            "lacks 1, 2, 3",
        ),
        (sizes([2, 0, 7]) | {"y": Y.to_numpy()}, "lacks 1,"),
        (sizes(["T", "B", "C"]), "lacks 'bus', 'car', 'tram'"),
        (sizes([2, 0, 1]), "pass .to_numpy"),
        ({"X": X.set_axis(["p.car", "p.bus", "p.trm"], axis=1)}, "in their order"),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


@quiet
@pytest.mark.parametrize(
    "arguments",
    [
        sizes(None),
        sizes(["Bus", "Car ", "Tram"]),
        sizes(["by bus", "by car", "by tram"]),
        sizes(["x", "z", "y"]) | {"y": Y.to_numpy()},
        sizes([1, 2, 3]) | {"y": Y.to_numpy()},
        {"alternative_features": pd.Series({"tram": 2, "ship": 9, "bus": 3, "car": 1})},
    ],
)
def test_rows_of_alternatives_whose_order_is_clear_are_matched(arguments):
    expected = fit(alternative_features=[[3], [1], [2]])
    assert_allclose(fit(**arguments).shared_coef_, expected.shared_coef_)


@pytest.mark.parametrize("name", ["Standard", "MinMax", "MaxAbs", "Robust"])
def test_a_scaler_that_spoils_a_shared_feature_is_refused(name):
    ranker = PlackettLuceRanker(varying={"price": [0, 1, 2]}, **SHORT)
    with pytest.raises(ValueError, match=r"varying\['price'\] has been scaled on its"):
        make_pipeline(getattr(preprocessing, f"{name}Scaler")(), ranker).fit(X, Y)


@quiet
@pytest.mark.parametrize(
    "table",
    [
        X - X.mean(),
        (X > 2.5) * 1.0,
        (X.median() < X) * 2.0 - 1,
        X.rank(pct=True).round(3),
        (X - X.stack().mean()) / X.stack().std(),
        (X / X.median()).clip(upper=1),
        10 * X / X.std(),
    ],
)
def test_harmless_units_are_fitted(table):
    assert fit(table, unranked="unknown").shared_coef_ < 0


SURVEY = load_sample_survey()
LONG = SURVEY.data.drop(columns="brand").fillna(0).assign(y=SURVEY.target)[:400]


@pytest.mark.parametrize(
    ("table", "sign"),
    [
        (LONG.sample(frac=1, random_state=0), "value of 'person', 'task'"),
        (LONG.assign(task=LONG.index // 4)[lambda x: x.y + x.price != 40], "of 'task'"),
        (LONG[["price", "battery", "y"]], "one row in every 4"),
        (LONG.assign(y=LONG["y"].map({0: "no", 1: "yes"})), "'person', 'task'"),
        (LONG.assign(y=(-LONG["y"]).groupby(LONG.index // 4).rank("first")), "'task'"),
    ],
)
def test_a_long_table_is_refused(table, sign):
    with pytest.raises(ValueError, match=f"{sign}.*MixedLogitClassifier"):
        fit(table.drop(columns="y"), table["y"], varying=None)


def test_a_long_table_is_named_before_its_text_is_refused():
    with pytest.raises(ValueError, match="MixedLogit"):
        fit(SURVEY.data, SURVEY.target, varying=None)


@quiet
def test_yes_or_no_answers_and_their_counts_are_no_long_table():
    fit(LONG.drop(columns="y"), RNG.permutation(LONG["y"]), varying=None)
    doses = pd.DataFrame({"dose": np.arange(30).repeat(2), "arm": np.arange(60) // 20})
    fit(doses, [0, 1] * 30, RNG.integers(1, 9, 60), varying=None)


def test_too_many_choices_are_refused_at_once():
    table = pd.DataFrame({"age": np.arange(200_000.0)})
    with pytest.raises(ValueError, match="300,000,000 utilities, more than the limit"):
        fit(table, np.arange(200_000) % 1500 + 2, varying=None)


def test_work_that_memory_cannot_hold_is_refused(monkeypatch):
    model = fit()
    monkeypatch.setattr("skpref._memory.usable_bytes", lambda: 5e4)
    with pytest.raises(MemoryError, match="distinct choices among 3 .* sample of the"):
        fit()
    for method in model.predict, model.predict_proba, model.sample:
        with pytest.raises(MemoryError, match="900 rows .* fewer rows at a time"):
            method(X)

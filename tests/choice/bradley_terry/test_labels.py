"""Margins, graded verdicts, and labels that scikit-learn's tools pass on or change."""

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.multiclass import OneVsRestClassifier

from skpref import BradleyTerryClassifier

GRADES, TRUTH = np.arange(-3, 4), np.array([-0.6, -0.1, 0.2, 0.5])
NU = np.array([0.1, 0.5, 1, 0.8, 1, 0.5, 0.1])
RNG = np.random.default_rng(0)
X = np.argsort(RNG.random((3000, 4)))[:, :2]
CHANCES = softmax(np.log(NU) + GRADES * (TRUTH[X] @ [1, -1])[:, None] / 2, axis=1)
MARGINS = GRADES[(np.log(CHANCES) + RNG.gumbel(size=CHANCES.shape)).argmax(axis=1)]
SIGNS = {1: "first", -1: "second", 0: "draw"}


def model(outcomes=None, **parameters):
    parameters = {"inference": "laplace", "random_state": 0} | parameters
    return BradleyTerryClassifier(outcomes=outcomes, **parameters)


@pytest.mark.parametrize("inference", ["laplace", "mcmc"])
def test_margins_are_recovered(inference):
    fitted = model("margin", inference=inference).fit(X, MARGINS)
    assert_array_equal(fitted.classes_, GRADES)
    assert_allclose(fitted.strengths_, TRUTH, atol=0.06)
    chances = fitted.predict_proba(X)
    assert_allclose(chances, CHANCES, atol=0.03)
    table = fitted.outcome_probabilities(X)
    assert list(table) == ["first", "draw", "second"]
    assert_allclose(table, chances @ (np.sign(GRADES)[:, None] == [1, 0, -1]))
    assert fitted.summary()["draws"].sum() == 2 * (MARGINS == 0).sum()


def test_verdicts_are_margins_with_names_and_davidson_is_a_case_of_them():
    names = dict(zip(["B>>A", "B>A", "A=B", "A>B", "A>>B"], range(-2, 3), strict=True))
    y = MARGINS.clip(-2, 2)
    named = model(names).fit(X, np.array([*names])[y + 2])
    order = np.argsort([names[label] for label in named.classes_])
    assert_allclose(
        named.predict_proba(X)[:, order], model("margin").fit(X, y).predict_proba(X)
    )
    one, other = (model(x).fit(X, np.sign(y)) for x in ("margin", SIGNS))
    assert_array_equal(one.predict_proba(X), other.predict_proba(X))


def test_the_winner_may_come_first_and_a_grade_that_never_occurs_has_no_chance():
    rows, y = X[MARGINS != 0], MARGINS[MARGINS != 0]
    turned = model("margin").fit(np.where(y[:, None] > 0, rows, rows[:, ::-1]), abs(y))
    assert_allclose(
        turned.predict_proba(X), model("margin").fit(rows, y).predict_proba(X)
    )
    assert not turned.outcome_probabilities(X)["draw"].any()
    lopsided = model({1: 1, 2: 2, 3: 3, -1: -1}).fit(rows, y.clip(-1))
    assert_allclose(lopsided.predict_proba(X).sum(axis=1), 1)


@pytest.mark.filterwarnings("error")
def test_wide_margins_as_in_basketball_need_no_cap():
    y = np.round(RNG.normal(10 * TRUTH[X] @ [1, -1], 12))
    first = model("margin").fit(X, y).outcome_probabilities([[3, 0]])["first"]
    assert first[0] == pytest.approx(0.81, abs=0.03)  # A normal of 11 +- 12 above 0.5.


@pytest.mark.parametrize("outcomes", [None, "margin", {1: "first", 0: "second"}])
def test_a_share_of_a_win_gets_a_recipe_that_works(outcomes):
    table, y = pd.DataFrame([["a", "b"]] * 400), np.tile([0.7, 0.9], 200)
    with pytest.raises(ValueError, match="two rows") as refusal:
        model(outcomes).fit(table, y)
    recipe = str(refusal.value).split("two rows: ")[1].rstrip(".")
    fitted = eval(recipe, {"fit": model().fit, "X": table, "y": y, "np": np, "pd": pd})
    assert fitted.predict_proba(table)[0, 1] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("stray", [15, -99, 999])
@pytest.mark.filterwarnings("error")
def test_a_stray_margin_counts_as_the_widest_ordinary_one(stray):
    y = np.r_[stray, MARGINS[1:600]]
    found, capped = (model("margin").fit(X[:600], x) for x in (y, y.clip(-3, 3)))
    assert_allclose(found.outcome_probabilities(X), capped.outcome_probabilities(X))
    assert list(found.classes_) == sorted({*y})


def test_a_recurring_one_is_refused_unless_it_is_spelt_out():
    y = np.r_[MARGINS[:590], [99] * 10]
    with pytest.raises(ValueError, match=r"margins 99 in rows 590, 591.*outcomes="):
        model("margin").fit(X[:600], y)
    assert 99 in model({g: g for g in np.unique(y)}).fit(X[:600], y).classes_


def test_real_margins_need_no_cap_in_any_year(cached):
    data = pd.read_csv(cached("paired/football.csv"))
    for _, year in data.groupby(data["date"].str[:4]):
        y = year["home_score"] - year["away_score"]
        fitted = model("margin", prior_scale=0.5, n_iter=2).fit(X[: len(y)], y)
        assert {*y} <= {*fitted.classes_}


def held_out(outcomes, y, n_jobs=1):
    with parallel_config("threading", n_jobs=n_jobs):
        board = model(outcomes)
        return cross_val_predict(board, X, y, cv=KFold(2), method="predict_proba")


LETTERS = np.array([*"DHA"])[np.sign(MARGINS)]
RENUMBERED = [
    (SIGNS, np.sign(MARGINS)),
    (SIGNS, np.where(MARGINS > 0, 1, -1)),
    ({1: "first", -1: "second"}, np.where(MARGINS > 0, 1, -1)),
    ({1: "first", 2: "second", 3: "draw"}, np.array([3, 1, 2])[np.sign(MARGINS)]),
    ({"H": 1, "A": -1, "D": 0}, LETTERS),
    ({1: "first", 0.5: "draw", 0: "second"}, np.sign(MARGINS) / 2 + 0.5),
    ({g: g for g in GRADES}, MARGINS),
    ({g: g for g in range(-9, 10)}, MARGINS),
    ("margin", MARGINS),
]


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize(("outcomes", "y"), RENUMBERED)
def test_renumbered_labels_are_refused_if_their_meaning_may_be_lost(
    outcomes, y, n_jobs
):
    with pytest.raises(ValueError, match="number the sorted labels from 0"):
        held_out(outcomes, y, n_jobs)


@pytest.mark.parametrize(("outcomes", "y"), RENUMBERED)
def test_and_keep_it_if_outcomes_maps_the_numbers(outcomes, y):
    kinds = [x if outcomes == "margin" else outcomes[x] for x in np.unique(y)]
    expected = model(outcomes).fit(X[1500:], y[1500:]).predict_proba(X[:1500])
    assert_allclose(held_out(dict(enumerate(kinds)), y)[:1500], expected)


@pytest.mark.parametrize(
    ("outcomes", "y"),
    [
        (None, np.where(MARGINS > 0, 1, -1)),
        (None, np.where(MARGINS > 0, 1, 2)),
        ({0: "first", 1: "second", 2: "draw"}, (MARGINS < 0) * 1),
    ],
)
def test_wins_and_losses_survive_renumbering(outcomes, y):
    expected = model(outcomes).fit(X[1500:], y[1500:]).predict_proba(X[:1500])
    assert_allclose(held_out(outcomes, y)[:1500], expected, atol=1e-3)


def test_a_misspelt_key_is_not_matched_by_position():
    with pytest.raises(ValueError, match=r"does not map.*{0: 'draw', 1: 'first', 2"):
        held_out({"H": "first", "a": "second", "D": "draw"}, LETTERS)


@pytest.mark.parametrize("outcomes", [SIGNS, "margin"])
def test_ensembles_are_refused_signed_labels(outcomes):
    board, y = model(outcomes), np.sign(MARGINS)
    for ensemble in OneVsRestClassifier(board), VotingClassifier([("board", board)]):
        with pytest.raises(ValueError, match="number the sorted labels from 0"):
            ensemble.fit(X, y)
    assert set(cross_val_predict(board, X, y, cv=2)) <= set(y)


def test_ensembles_take_labels_that_count_from_0():
    y, board = np.sign(MARGINS) + 1, model({0: "second", 1: "draw", 2: "first"})
    expected = clone(board).fit(X, y).predict_proba(X)
    for ensemble in (
        VotingClassifier([("board", board)], voting="soft"),
        StackingClassifier([("board", board)], cv=2),
        BaggingClassifier(board, 4, random_state=0),
    ):
        assert_allclose(ensemble.fit(X, y).predict_proba(X), expected, atol=0.05)


@pytest.mark.parametrize("ensemble", [True, False])
def test_string_labels_can_be_calibrated(ensemble):
    table, y = (
        pd.DataFrame(X).astype(str),
        pd.Series(np.array([*"DHA"])[np.sign(MARGINS)]),
    )
    # Without an ensemble, it fits the labels' numbers and then the labels.
    inner = model({"H": 1, "A": -1, "D": 0} | ({} if ensemble else {0: -1, 1: 0, 2: 1}))
    outer = CalibratedClassifierCV(inner, cv=2, ensemble=ensemble).fit(table, y)
    expected = clone(inner).fit(table, y).predict_proba(table)
    assert_allclose(outer.predict_proba(table), expected, atol=0.06)


def test_doubled_chess_scores_have_a_log_loss():
    doubled, y = model({2: "first", 1: "draw", 0: "second"}), np.sign(MARGINS) + 1.0
    assert (cross_val_score(doubled, X, y, cv=2, scoring="neg_log_loss") > -1).all()


@pytest.mark.parametrize("widest", [1, 3])
def test_winners_listed_first_with_0_for_a_draw_need_their_own_labels(widest):
    margins = MARGINS.clip(-widest, widest)
    rows, y = np.where(MARGINS[:, None] > 0, X, X[:, ::-1]), abs(margins)
    with pytest.raises(ValueError, match="one side never wins"):
        model("margin").fit(rows, y)
    found = model({g: g for g in np.unique(y)}).fit(rows, y)
    expected = model("margin").fit(X, margins)
    assert_allclose(found.predict_proba(X), expected.predict_proba(X))


@pytest.mark.parametrize("scale", ["elo", "elo_score"])
def test_elo_gives_the_expected_score(scale):
    fitted = model(SIGNS).fit([["a", "b"]] * 3, [1, 0, -1], [5e4, 4e4, 1e4])
    a, b = fitted.summary(scale=scale)["strength"]
    assert (1 / (1 + 10 ** ((b - a) / 400)), a + b) == pytest.approx((0.7, 2000), 1e-3)
    assert np.exp(fitted.strengths_ @ [1, -1]) == pytest.approx(5, 0.01)


def test_elo_on_real_judgements_is_that_of_draws_as_half_wins(cached):
    data = pd.read_csv(cached("paired/llmfao.csv"))
    table, y = data[["left", "right"]], data["winner"]
    share = y.map({"left": 1, "tie": 0.5, "right": 0})
    board = model({"left": 1, "tie": 0, "right": -1}).fit(table, y).summary(scale="elo")
    halves = model().fit(
        pd.concat([table] * 2), np.repeat([1, 0], len(y)), np.r_[share, 1 - share]
    )
    # That is the figure by maximum likelihood, which the prior shrinks a little.
    assert board["strength"]["GPT 4"] == pytest.approx(1172, abs=20)
    assert (board - halves.summary(scale="elo"))["strength"].abs().mean() < 8

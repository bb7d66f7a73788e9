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

from skpref import BradleyTerryClassifier
from skpref.choice._bradley_terry import _callers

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


@pytest.mark.parametrize(
    ("outcomes", "y"),
    [
        (SIGNS, np.sign(MARGINS)),
        ({1: "first", -1: "second"}, np.where(MARGINS > 0, 1, -1)),
        ({1: "first", 2: "second", 3: "draw"}, np.array([3, 1, 2])[np.sign(MARGINS)]),
        ({"H": 1, "A": -1, "D": 0}, np.array([*"DHA"])[np.sign(MARGINS)]),
        ({1: "first", 0.5: "draw", 0: "second"}, np.sign(MARGINS) / 2 + 0.5),
        ({0: "first", 1: "second", 2: "draw"}, (MARGINS < 0) * 1),
        ({g: g for g in GRADES}, MARGINS),
        ("margin", MARGINS),
        (SIGNS, np.where(MARGINS > 0, 1, -1)),
    ],
)
def test_cross_val_predict_keeps_the_labels_meaning(outcomes, y):
    found = cross_val_predict(
        model(outcomes), X, y, cv=KFold(2), method="predict_proba"
    )
    expected = model(outcomes).fit(X[1500:], y[1500:]).predict_proba(X[:1500])
    assert_allclose(found[:1500], expected)


@pytest.mark.parametrize(
    ("outcomes", "y"), [(SIGNS, np.where(MARGINS > 0, 1, -1)), ("margin", MARGINS)]
)
def test_or_refuses_if_it_is_lost(outcomes, y):
    with (
        pytest.raises(ValueError, match="cross_val_predict renumbers y"),
        parallel_config("threading", n_jobs=2),
    ):
        cross_val_predict(model(outcomes), X, y, cv=2, method="predict_proba")
    with pytest.raises(ValueError, match="An ensemble or"):
        VotingClassifier([("board", model(outcomes))]).fit(X, y)
    assert set(cross_val_predict(model(outcomes), X, y, cv=2)) <= set(y)


def test_ensembles_keep_the_labels_meaning():
    y, board = np.sign(MARGINS), model(SIGNS)
    expected = clone(board).fit(X, y).predict_proba(X)
    for ensemble in (
        VotingClassifier([("board", board)], voting="soft"),
        StackingClassifier([("board", board)], cv=2),
        BaggingClassifier(board, 4, random_state=0),
    ):
        assert_allclose(ensemble.fit(X, y).predict_proba(X), expected, atol=0.05)


def test_if_the_caller_cannot_be_told_renumbered_labels_are_refused(monkeypatch):
    monkeypatch.setattr(_callers, "_FUNCTION", "renamed")
    with pytest.raises(ValueError, match="has renumbered y"):
        cross_val_predict(
            model(SIGNS), X + 10, np.sign(MARGINS), method="predict_proba"
        )


@pytest.mark.parametrize("ensemble", [True, False])
def test_string_labels_can_be_calibrated(ensemble):
    table, y = (
        pd.DataFrame(X).astype(str),
        pd.Series(np.array([*"DHA"])[np.sign(MARGINS)]),
    )
    inner = model({"H": "first", "A": "second", "D": "draw"})
    outer = CalibratedClassifierCV(inner, cv=2, ensemble=ensemble).fit(table, y)
    expected = clone(inner).fit(table, y).predict_proba(table)
    assert_allclose(outer.predict_proba(table), expected, atol=0.06)


@pytest.mark.filterwarnings("ignore:Scoring failed")
def test_chess_scores_get_the_recipe_for_a_log_loss():
    y, scoring = np.sign(MARGINS) / 2 + 0.5, {"cv": 2, "scoring": "neg_log_loss"}
    with pytest.warns(UserWarning, match=r"gives NaN.*2 \* y"):
        cross_val_score(model({1: "first", 0.5: "draw", 0: "second"}), X, y, **scoring)
    doubled = model({2: "first", 1: "draw", 0: "second"})
    assert (cross_val_score(doubled, X, 2 * y, **scoring) > -1).all()


def test_a_list_and_a_frame_read_labels_alike():
    y = np.where(MARGINS > 0, 2, 0)
    for table in X.tolist(), pd.DataFrame(X), pd.DataFrame(X, columns=["a", "b"]):
        with pytest.warns(UserWarning, match="2 is taken for the first"):
            assert model().fit(table, y).strengths_.argmax() == 3


def test_advice_never_makes_losses_of_draws_coded_0():
    rows, y = np.where(MARGINS[:, None] > 0, X, X[:, ::-1]), (MARGINS != 0) * 1
    for outcomes, labels in (None, y * 0 + 1), ({1: "first", 0: "draw"}, y):
        with pytest.raises(ValueError, match="-1: 'second'"):
            model(outcomes).fit(rows, labels)
    expected = model(SIGNS).fit(X, np.sign(MARGINS)).strengths_
    assert_allclose(model(SIGNS).fit(rows, y).strengths_, expected)


def test_elo_score_gives_the_expected_score():
    fitted = model(SIGNS).fit([["a", "b"]] * 3, [1, 0, -1], [5e4, 4e4, 1e4])
    a, b = fitted.summary(scale="elo_score")["strength"]
    assert (1 / (1 + 10 ** ((b - a) / 400)), a + b) == pytest.approx((0.7, 2000), 1e-3)
    a, b = fitted.summary(scale="elo")["strength"]
    assert 10 ** ((a - b) / 400) == pytest.approx(5, 0.01)

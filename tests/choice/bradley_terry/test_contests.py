"""Reading contests as users hold them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from skpref import BradleyTerryClassifier

X = pd.DataFrame({"a": [*"xxyyzz"], "b": [*"yyzzxx"]})
WON = np.array([True, False] * 3)
WEIGHTS = np.array([90, 30, 90, 30, 20, 100])
OUTCOMES = {"H": "first", "A": "second", "D": "draw"}


def fit(X=X, y=WON, weights=WEIGHTS, **parameters):
    return BradleyTerryClassifier(random_state=0, **parameters).fit(X, y, weights)


@pytest.mark.parametrize(
    "table",
    [
        X.astype(object),
        X.astype("string"),
        X.astype(pd.CategoricalDtype([*"zyxw"])),
        X.to_numpy(str),
        X.to_numpy().tolist(),
        X.map(ord),
        X.map(ord).astype({"a": float, "b": "Int64"}),
        X.map(lambda name: (name, 2024)),
        X.map(lambda name: (name, 2024)).to_numpy().tolist(),
        X.map({"x": 1, "y": 2.5, "z": frozenset("ab")}.get),
    ],
)
@pytest.mark.filterwarnings("error")
def test_names_of_any_type_give_the_same_fit(table):
    model = fit(table)
    assert_array_equal(model.strengths_, fit().strengths_)
    assert_array_equal(model.predict(table), [True] * 4 + [False] * 2)
    assert list(model.summary().index) == list(model.players_)


@pytest.mark.parametrize(
    ("first", "second"), [(1, 0), (1, -1), (1, 2), ("a", "b"), ("first", "second")]
)
@pytest.mark.filterwarnings("error")
def test_clear_labels_need_no_outcomes(first, second):
    model = fit(y=pd.Series(np.where(WON, first, second)))
    assert_array_equal(model.strengths_, fit().strengths_)
    assert model.predict(X)[0] == first


@pytest.mark.parametrize("table", [X, X.map(ord), X.map(ord).to_numpy().tolist()])
@pytest.mark.parametrize(("first", "second"), [("A", "B"), ("a", "draw"), (2, 0)])
def test_other_labels_do(table, first, second):
    y = np.where(WON, first, second)
    with pytest.raises(ValueError, match="does not say which side won.*outcomes="):
        fit(table, y)
    model = fit(table, y, outcomes={first: "first", second: "second"})
    assert_array_equal(model.strengths_, fit().strengths_)


def test_winners_may_always_be_listed_first():
    rows = np.where(WON[:, None], X, X.iloc[:, ::-1])
    model = fit(rows, [True] * 6, outcomes={True: "first", False: "second"})
    assert_allclose(model.predict_proba(X.to_numpy()), fit().predict_proba(X))


def test_labels_of_one_kind_share_its_probability():
    outcomes = OUTCOMES | {"bad": "draw", "void": "draw"}
    y, weights = ["H", "A", "D", "bad"], [80, 40, 30, 10]
    model = fit([["x", "y"]] * 4, y, weights, outcomes=outcomes)
    assert list(model.classes_) == ["A", "D", "H", "bad"]
    chances = model.predict_proba([["x", "y"]])[0]
    assert_allclose(chances, np.array([40, 30, 80, 10]) / 160, atol=0.02)
    assert chances[1] == pytest.approx(3 * chances[3])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_weights_equal_repeats_in_any_order_and_zero_leaves_a_row_out():
    table, short = X.assign(rest=[1.0, 0, 0, 0, 2, 2]), {"n_iter": 20, "n_warmup": 5}
    rows = np.random.default_rng(0).permutation(np.arange(6).repeat(WEIGHTS))
    repeated = fit(table.iloc[rows], WON[rows], None, **short)
    table.loc[6] = "w", "w", 9.0
    weighted = fit(table, [*WON, True], [*WEIGHTS, 0], **short)
    for name, draws in repeated.posterior_.items():
        assert_array_equal(weighted.posterior_[name], draws)
    pd.testing.assert_frame_equal(weighted.summary(), repeated.summary())


@pytest.mark.parametrize(
    ("table", "y", "outcomes", "message"),
    [
        (X.assign(b=[*"yyzyxx"]), WON, None, r"itself in rows 3 \('y'\).*!= X\['b'\]"),
        (X.assign(b=[*"yyzzx", None]), WON, None, "'b' of X lacks a name.*rows 5"),
        (X.assign(a=[" ", *"xyyzz"]), WON, None, "'a' of X lacks a name.*rows 0"),
        (X.assign(b=[*"yyzzx", "z "]), WON, None, "itself in rows 5"),
        (X.assign(note="rain"), WON, None, "'note' of X must hold numbers"),
        (X.assign(day=pd.Timestamp(0)), WON, None, "'day' of X must hold numbers"),
        (X.assign(rest=np.nan), WON, None, "'rest' of X is NaN"),
        (X[["a"]], WON, None, "minimum of 2"),
        (X, X["a"].where(WON, X["b"]), None, r"winners' names.*y == X\['a'\]"),
        (X, [*"xyyzzD"], OUTCOMES, "winners' names"),
        (X[:2], ["x", "y"], None, "winners' names"),
        (X, [*"HADHAD"], None, "^Only binary classification is supported.*outcomes="),
        (X, [*"HADHAT"], OUTCOMES, "labels 'T'.*{'T': 'draw'}"),
        (X, [*"HADHA", np.nan], OUTCOMES, "y is missing.*rows 5"),
        (X, [1] * 6, None, "one class.*outcomes={1: 'first', -1: 'second'}"),
        (X, WON, {True: "first", False: "draw"}, "one for 'second'"),
        (X, WON, {True: "win", False: "second"}, "must be one of 'first'"),
        (X, WON[1:], None, "inconsistent"),
    ],
)
def test_mistakes_are_refused_with_the_fix(table, y, outcomes, message):
    with pytest.raises(ValueError, match=message):
        fit(table, y, None, outcomes=outcomes)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (X.assign(a=[*"xxyypp"], b=[*"yyzzqq"]), r"never met: \['p', 'q'\]; \['x'"),
        (X.assign(b=[*"yyzzzz"]).map(ord), "meets itself in rows 4, 5"),
        (X.assign(home=0), "'home' never differ"),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_doubtful_data_get_a_warning(table, message):
    with pytest.warns(UserWarning, match=message):
        fit(table, n_iter=10, n_warmup=0)


def test_it_works_in_a_pipeline():
    table, y = X.assign(note="").iloc[np.arange(6).repeat(WEIGHTS)], WON.repeat(WEIGHTS)
    steps = make_column_transformer(("passthrough", ["a", "b"])), fit()
    order = np.random.default_rng(0).permutation(len(y))
    scores = cross_val_score(
        make_pipeline(*steps), table.iloc[order], y[order], cv=2, scoring="neg_log_loss"
    )
    assert_allclose(scores, -0.53, atol=0.07)


def test_chess_scores_are_labels():
    outcomes, y = {1: "first", 0.5: "draw", 0: "second"}, [1, 0.5, 0]
    model = fit([["x", "y"]] * 3, y, [60, 30, 30], outcomes=outcomes)
    assert model.score([["x", "y"]] * 3, y, [1, 1, 2]) == 0.25


def test_numbered_columns_in_another_order_are_refused():
    table = X.set_axis([0, 1], axis=1)
    with pytest.raises(ValueError, match="same order"):
        fit(table).predict(table[[1, 0]])

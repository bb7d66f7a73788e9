"""Tables as people export them give the same fit, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpref import MixedLogitClassifier, _memory
from skpref.datasets import load_sample_survey

SURVEY = load_sample_survey()
X, Y = SURVEY.data[:480], SURVEY.target[:480]
IS_NONE = X["price"].isna()
SHORT = {"n_iter": 4, "n_warmup": 0, "n_chains": 1, "random_state": 0}
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning", "error::RuntimeWarning"
)
quiet = pytest.mark.filterwarnings(
    "error::UserWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)


def fit(X=X, y=Y, weights=None, **parameters):
    parameters = {"task": "task", "person": "person"} | SHORT | parameters
    return MixedLogitClassifier(**parameters).fit(X, y, weights)


def as_polars(table):
    cells = table.astype(object).where(table.notna(), None)
    return pl.DataFrame(cells.to_dict("list"))


ORDER = np.random.default_rng(0).permutation(len(X))
FORMS = {
    "shuffled": {"X": X.iloc[ORDER], "y": Y.iloc[ORDER]},
    "polars": {"X": as_polars(X.assign(person=X["person"] + 2**53)), "y": pl.Series(Y)},
    "array": {"X": X.to_numpy(), "task": 1, "person": 0},
    "lists": {"X": X.to_numpy().tolist(), "y": Y.tolist(), "task": 1, "person": 0},
    "categories": {"X": X.astype({"brand": "category", "person": "category"})},
    "nullable types": {"X": X.convert_dtypes(), "y": Y.astype("Int8")},
    "flags": {"X": X.astype({"waterproof": "boolean"}), "y": Y == 1},
    "words": {"y": Y.map({0: "No", 1: "Yes"})},
    "tasks counted through": {"X": X.assign(task=[f"t{i // 4}" for i in X.index])},
    "empty text": {"X": X.fillna({"brand": " "})},
    "a named none": {"X": X.fillna({"brand": "None of these"})},
    "zeros for none": {"X": X.fillna({"battery": 0, "waterproof": 0, "price": 0})},
}


@quiet
@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_table_gives_the_same_fit(form):
    model, clean = fit(**FORMS[form]), fit()
    assert_allclose(model.individual_coef_, clean.individual_coef_, 1e-6, 1e-9)
    rows = ORDER if form == "shuffled" else slice(None)
    found = model.predict_proba(FORMS[form].get("X", X))
    assert_allclose(found, clean.predict_proba(X)[rows], 1e-4)


@quiet
def test_units_and_origins_do_not_matter():
    table, y = X.fillna({"price": 0}), Y
    table = table.assign(brand=table["brand"].fillna("none")).fillna(0)
    moved = table.assign(
        price=table["price"] * 1e6 + 1e12, battery=table["battery"] / 1e9
    )
    model, other = fit(table, y), fit(moved, y)
    assert_allclose(other.coef_ * [1, 1, 1, 1, 1e-9, 1, 1e6], model.coef_, 1e-4)
    assert_allclose(other.predict_proba(moved), model.predict_proba(table), 1e-3)


@quiet
def test_weights_equal_repeats_of_tasks():
    weights = np.random.default_rng(0).integers(3, size=120).repeat(4)
    repeated = X.loc[X.index.repeat(weights)]
    copy = repeated.groupby(level=0).cumcount()
    repeated = repeated.assign(task=repeated["task"] + 100 * copy)
    model, other = fit(weights=weights), fit(repeated, Y[repeated.index])
    assert_allclose(model.individual_coef_, other.individual_coef_)
    expected = model.score(repeated, Y[repeated.index])
    assert model.score(X, Y, weights) == pytest.approx(expected)


@quiet
def test_sets_may_differ_in_size_down_to_one_row():
    kept = (Y == 1) | (np.random.default_rng(0).random(len(X)) < 0.5)
    kept &= (Y == 1) | (X["person"] != 3)
    model = fit(X[kept], Y[kept])
    chances = pd.Series(model.predict_proba(X[kept])[:, 1], X.index[kept])
    assert_allclose(chances.groupby(chances.index // 4).sum(), 1)
    assert list(model.people_) == list(range(1, 13))


@quiet
@pytest.mark.parametrize(
    ("table", "last"),
    [
        (X.assign(none=IS_NONE), "none"),
        (
            X.fillna({"brand": "-", "battery": 0, "price": 0}).assign(
                waterproof=X["waterproof"].map({0: "no", 1: "yes"}).fillna("-")
            ),
            "(none)",
        ),
        (pd.get_dummies(X, columns=["brand"]), "brand_Cedar"),
    ],
)
def test_choosing_nothing_gets_one_constant_and_no_level(table, last):
    model = fit(table)
    assert model.features_[-1] == last
    assert not any(str(name).endswith("-") for name in model.features_)
    blank = table[:4].astype(object)
    blank.iloc[3, 2:] = None
    assert_allclose(model.shares(blank), model.shares(table[:4]))


@quiet
def test_a_full_set_of_dummies_sums_to_zero():
    chose = Y.groupby(X.index // 4).transform("last") == 0
    table = pd.get_dummies(X[chose & ~IS_NONE], columns=["brand"])
    own = fit(table, Y[table.index]).individual_coef_.filter(like="brand")
    assert_allclose(own.sum(axis=1), 0, atol=1e-9)
    assert (own.std() > 0.01).all()


def changed(table, row, column, value):
    table = table.astype({column: object})
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"y": Y.mask(X.index // 4 == 13, 0)},
            "No row .* task 4 of person 2. .*GroupK",
        ),
        (
            {"y": Y.mask(X.index // 4 == 13, 1)},
            "one row is chosen in task 4 of person 2",
        ),
        ({"y": 2 * Y - 1}, "More than one row is the worst in .* and 115 more"),
        ({"person": None}, "restart for each person"),
        ({"y": Y + 1}, "labels 1, 2, but must be 1 for the chosen"),
        ({"y": Y / 3}, "continuous"),
        ({"y": Y.where(Y == 1)}, "y is missing"),
        ({"y": Y[1:]}, "inconsistent"),
        ({"task": "person"}, "both name the column 'person'"),
        ({"task": "set"}, "task must name one column .* got 'set'"),
        ({"person": True}, "person must name one column"),
        ({"random": "price"}, "random must be 'all' or a list"),
        ({"random": ["cost"]}, "entry of random must name one column"),
        ({"random": ["task"]}, "are not features"),
        ({"random": ["price"], "person": None}, "person is None"),
        ({"X": X[["person", "task"]]}, "no column besides"),
        ({"X": X[["person", "task"]].assign(age=3)}, "No feature differs"),
        (
            {"X": changed(X, 5, "person", None)},
            "'person' of X is NaN or blank in rows 5",
        ),
        ({"X": changed(X, 5, "price", None)}, "NaN or blank in rows .*5, "),
        ({"X": changed(X, 5, "price", np.inf)}, "'price' of X is infinite in rows 5"),
        ({"X": X.assign(day=pd.Timestamp(0))}, "'day' of X must hold numbers"),
        ({"weights": np.arange(480)}, "differs among the rows of task 1 of person 1"),
        (
            {"X": X.dropna(axis=1).assign(shop=pd.Categorical(X.index % 101))},
            "101 features, .* limit of 100 .* those of 'shop'",
        ),
    ],
)
def test_mistakes_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(**arguments)


def test_a_fit_that_memory_cannot_hold_is_refused(monkeypatch):
    monkeypatch.setattr(_memory, "usable_bytes", lambda: 1e8)
    with pytest.raises(MemoryError, match="480 rows of 7 features from 12 people"):
        fit(n_iter=10**6)


FULL = X.fillna({"brand": "none"}).fillna(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": X.assign(age=X["person"] * 3)}, "'age' never vary within a task"),
        ({"X": X.assign(option=X.index % 4 + 1)}, "'option' look like ids"),
        ({"X": FULL.assign(q=np.tile([3, 1, 0, 2], 120))}, "'q' look like ids"),
        ({"X": FULL.assign(line=ORDER)}, "'line' look like ids"),
        ({"X": FULL.assign(ProductID=ORDER % 7 * 5)}, "'ProductID' look like ids"),
        ({"X": FULL, "task": None, "person": None}, "'person', 'task' look like ids"),
        ({"X": FULL.astype({"price": str})}, "'price' of X holds text"),
        ({"X": X.assign(cents=X["price"] * 100)}, "'price', 'cents' are fixed by"),
        ({"weights": X["person"] / 7}, "pass the people's weights to shares"),
    ],
)
def test_doubtful_data_get_a_warning(arguments, message):
    with pytest.warns(UserWarning, match=message):
        fit(**arguments)


def test_a_persons_traits_change_nothing():
    table = X.assign(name="p" + X["person"].astype(str), age=np.nan)
    with pytest.warns(UserWarning, match="'name', 'age' never vary"):
        model = fit(table)
    assert not model.individual_coef_[["name", "age"]].any(axis=None)
    assert_array_equal(model.predict(table.assign(name="new")), fit().predict(X))
    assert_allclose(model.shares(X[:4]), fit().shares(X[:4]))

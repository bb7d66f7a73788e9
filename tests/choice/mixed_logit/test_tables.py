"""Tables as people export them give the same fit, or an error that names the cause."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import log_softmax

from skpref import MixedLogitClassifier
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
    "zeros in some rows": {"X": X.fillna({"price": X["price"][:200].fillna(0)})},
    "the word none": {"X": X.fillna({"brand": "none"}).fillna(0)},
    "a word of its own": {"X": X.fillna({"brand": "no purchase"}).fillna(0)},
    "the code 0": {"X": X.fillna({"brand": "0"}).fillna(0)},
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
    table, y = X.fillna({"price": 1}), Y
    table = table.assign(brand=table["brand"].fillna("other")).fillna(0)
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


FULL = X.fillna({"brand": "none"}).fillna(0)
AGED = X.assign(age=20 + X["person"] % 5)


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
        ({"random": {"price": "ln"}}, "got {'price': 'ln'}. .* signs="),
        ({"X": X[:40], "y": Y[:40]}, "single value 1, .* person=None"),
        ({"X": X[:40], "y": Y[:40], "random": []}, "single value 1"),
        ({"X": X.assign(task=X.index)}, "^Every task has a single row. Column 'task'"),
        ({"X": FULL.assign(line=ORDER)}, "'line' of X numbers the rows"),
        ({"X": FULL, "task": None, "person": None}, "value of 'person', 'task'. Name"),
        ({"X": FULL.assign(price=[f"{i},5" for i in ORDER])}, "'price' of X is text"),
        ({"weights": X["person"] / 7}, "pass the people's weights to shares"),
        (
            {"X": X.replace({"price": {40: 9999}}), "weights": X["person"] > 1},
            f"'price' is 9999.0 in rows {X['price'][40:].eq(40).idxmax()}, ",
        ),
        ({"random": ["cost"]}, "entry of random must name one column"),
        ({"random": ["task"]}, "are not features"),
        ({"random": ["price"], "person": None}, "person is None"),
        ({"X": X[["person", "task"]]}, "no column besides"),
        ({"X": X[["person", "task"]].assign(age=3)}, "No feature differs"),
        ({"X": AGED}, "'age' describe who chose.* List them in traits"),
        ({"X": X.assign(age=X["task"]), "traits": ["age"]}, "varies within a person"),
        ({"traits": ["waterproof"]}, "'waterproof' is NaN or blank in rows 3, "),
        ({"X": AGED, "traits": "age"}, "traits must be a list"),
        ({"traits": ["age"]}, "entry of traits must name one column"),
        ({"traits": ["person"]}, "traits lists the column of task or person"),
        ({"X": AGED, "traits": ["age"], "signs": {"age": 1}}, "are not features"),
        ({"signs": ["price"]}, "signs must map columns to -1 or 1"),
        ({"signs": {"price": 0}}, "signs must map columns to -1 or 1"),
        ({"signs": {"cost": -1}}, "entry of signs must name one column"),
        ({"signs": {"brand": -1}}, "'brand', but the coefficients of levels"),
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


def test_a_fit_that_memory_cannot_hold_is_refused():
    with pytest.raises(MemoryError, match="480 rows of 7 features from 12 people"):
        fit(n_iter=10**12)


def test_tasks_of_a_single_row_are_refused_after_fit_too():
    with pytest.raises(ValueError, match="Every task has a single row"):
        fit().predict_proba(X.assign(task=X.index))


@quiet
@pytest.mark.parametrize(
    "arguments",
    [
        {"X": X.assign(option=X.index % 4 + 1).fillna({"brand": "none"}), "random": []},
        {"X": FULL.assign(ProductID=ORDER % 7 * 5)},
        {"X": FULL.assign(line=ORDER * 1.0)},
        {"X": FULL.astype({"price": str})},
        {"X": FULL.assign(item=(ORDER % 15).astype(str))},
        {"weights": X["person"] / 7, "random": []},
    ],
)
def test_data_with_one_reading_are_fitted_in_silence(arguments):
    assert np.isfinite(fit(**arguments).coef_).all()


def test_redundant_features_get_a_warning():
    with pytest.warns(UserWarning, match="'price', 'cents' are fixed by"):
        fit(X.assign(cents=X["price"] * 100))


def market(worths, none=True):
    """Return 1,200 tasks of three products and a row of zeros, and the choices."""
    rng, shape = np.random.default_rng(0), (1200, 4)
    levels = {"brand": [1, 2, 3], "price": [15, 20, 25], "amount": [20, 25, 30]}
    table = pd.DataFrame({x: rng.choice(levels[x], 4800) for x in levels})
    table.loc[(table.index % 4 == 3) & none] = 0
    liking = np.array([-2.5, *worths])[table["brand"]] + rng.gumbel(size=4800)
    liking = (liking - 0.2 * table["price"] + 0.05 * table["amount"]).to_numpy()
    y = liking == liking.reshape(shape).max(axis=1).repeat(4)
    return table.assign(task=table.index // 4), y


def fit_market(table, y):
    return fit(table, y, person=None, n_iter=1000, n_warmup=20)


@quiet
@pytest.mark.parametrize("form", ["plain", "numbered", "coded", "none in half"])
def test_a_row_of_zeros_gets_a_constant(form):
    table, y = market([0, 0, 0])
    table, is_none = table.drop(columns="brand"), table["price"] == 0
    features = np.c_[table[["price", "amount"]], is_none].reshape(1200, 4, 3)
    best = minimize(
        lambda x: -log_softmax(features @ x, 1).ravel()[y].mean(), [0] * 3
    ).x
    kept = (form != "none in half") | ~is_none | y | (table["task"] < 600)
    if form in ("numbered", "coded"):
        table["option"] = np.tile([1, 2, 3, 4 if form == "numbered" else 9], 1200)
    model = fit_market(table[kept], y[kept])
    assert model.features_[-1] == "(none)"
    _, lower, upper = worth = model.willingness_to_pay("price").loc["amount"]
    assert worth["wtp"] == pytest.approx(-best[1] / best[0], abs=(upper - lower) / 4)
    assert lower < 0.05 / 0.2 < upper


@quiet
@pytest.mark.parametrize("columns", [["brand"], ["brand", "price", "amount"]])
@pytest.mark.parametrize("code", [0, 4])
def test_the_code_of_none_is_no_level_of_a_category(columns, code):
    table, y = market([0.5, 0, -0.5])
    table["brand"] = table["brand"].replace(0, code)
    columns = [*columns, "price"] if code and len(columns) == 1 else columns
    model = fit_market(table.astype({"brand": "category"})[["task", *columns]], y)
    assert list(model.features_) == [
        "brand=1",
        "brand=2",
        "brand=3",
        *columns[1:],
        "(none)",
    ]
    brands = model.summary(0.999)[:3]
    assert (brands["coef_lower"] < [0.5, 0, -0.5]).all()
    assert (brands["coef_upper"] > [0.5, 0, -0.5]).all()


@quiet
@pytest.mark.parametrize("word", ["No", "-", "n/a"])
def test_a_word_for_nothing_is_a_zero(word):
    table, y = market([0, 0, 0.5])
    eco = np.where(table.pop("brand") == 3, "yes", "No")
    model = fit_market(table.assign(eco=np.where(table["price"], eco, word)), y)
    assert list(model.features_[2:]) == ["eco=No", "eco=yes", "(none)"]
    price = model.summary(0.999).loc["price"]
    assert price["coef_lower"] < -0.2 < price["coef_upper"]


@quiet
@pytest.mark.parametrize("blank", [0, np.nan])
@pytest.mark.parametrize("n_values", [2, 50])
def test_none_times_a_trait_leaves_none_its_constant(blank, n_values):
    table, y = market([0, 0, 0])
    table, is_none = table.drop(columns="brand"), table["price"] == 0
    table["trait"] = is_none * (table["task"] % n_values) / n_values
    expected = fit_market(table.assign(flag=is_none), y)
    table[["price", "amount"]] = table[["price", "amount"]].mask(is_none, blank, axis=0)
    model = fit_market(table, y)
    assert list(model.features_) == ["price", "amount", "trait", "(none)"]
    errors = expected.posterior_["coef"].std(axis=(0, 1)) * np.sqrt(2 / expected.ess_)
    assert (np.abs(model.coef_ - expected.coef_) < 4 * errors).all()
    utilities = np.c_[table.drop(columns="task").fillna(0), is_none] @ model.coef_
    chances = np.exp(log_softmax(utilities.reshape(-1, 4), 1)).ravel()
    assert_allclose(model.predict_proba(table)[:, 1], chances, atol=0.005)


@quiet
def test_a_column_that_flags_none_is_its_constant():
    table, y = market([0.5, 0, -0.5])
    table = table.astype({"brand": "category"}).assign(flag=table["price"] == 0)
    model, plain = fit_market(table, y), fit_market(table.drop(columns="flag"), y)
    assert list(model.features_) == [*plain.features_[:-1], "flag"]
    errors = plain.posterior_["coef"].std(axis=(0, 1)) * np.sqrt(2 / plain.ess_)
    assert (np.abs(model.coef_ - plain.coef_) < 4 * errors).all()


@quiet
@pytest.mark.parametrize("kind", ["items", "flags", "pairs"])
def test_products_that_happen_to_be_zeros_are_not_none(kind):
    rng, size = np.random.default_rng(0), 2 if kind == "pairs" else 4
    items = rng.random((200, 8 if size == 4 else 2)).argsort(axis=1)[:, :size].ravel()
    table = pd.DataFrame({"item": pd.Categorical(items)})
    if kind == "flags":
        table = pd.DataFrame(items[:, None] >> np.arange(3) & 1).add_prefix("x")
    y = table.index % size == 0
    model = fit(table.assign(task=table.index // size), y, person=None)
    assert "(none)" not in model.features_


@quiet
@pytest.mark.parametrize("none", [0, np.nan, None])
def test_codes_that_no_slope_describes_are_refused(none):
    table, y = market([0, 1, -0.5], none is not None)
    if none:
        table = table.where(table["price"] > 0).assign(task=table["task"])
    with pytest.raises(ValueError, match=r"'brand' .* values 1, 2, 3\. .*'category'"):
        fit_market(table, y)
    assert fit_market(table.astype({"brand": "category"}), y).coef_[:3].argmax() == 1
    assert "brand" in fit_market(table.fillna(0).astype({"brand": float}), y).features_


@quiet
@pytest.mark.parametrize("worths", [[0, 0, 0], [0, 1, 2], [0, 0, 2], [2, 0.2, 0]])
def test_small_whole_amounts_get_a_slope(worths):
    assert fit_market(*market(worths)).features_[0] == "brand"


@quiet
def test_a_brand_that_merely_lacks_a_feature_is_not_none():
    table, y = market([0, 0, 0], none=False)
    table["brand"] = pd.Categorical(np.tile([*"abcd"], 1200))
    table["advertised"] = (table.pop("price") == 15) & (table["brand"] != "d")
    assert "brand=d" in fit_market(table.drop(columns="amount"), y).features_


def test_what_never_varies_within_a_task_changes_nothing():
    table = X.assign(name="t" + X["task"].astype(str), age=np.nan)
    with pytest.warns(UserWarning, match="'name', 'age' never vary"):
        model = fit(table)
    assert not model.individual_coef_[["name", "age"]].any(axis=None)
    assert_array_equal(model.predict(table.assign(name="new")), fit().predict(X))
    assert_allclose(model.shares(X[:4]), fit().shares(X[:4]))

"""Log-normal coefficients, the minority sign, and what is known of people."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, softmax
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpref import MixedLogitClassifier
from skpref._sampling._draws import diagnose
from skpref.plotting import plot_effects

ROLES = {"task": "task", "person": "person", "random_state": 0}
BOTH = {"signs": {"price": -1}, "traits": ["region", "income"]}
TINY = {"n_iter": 8, "n_warmup": 2, "n_chains": 1}
MARKET = pd.DataFrame({"size": [0, 1, 2], "price": [10, 20, 28]})
pytestmark = pytest.mark.filterwarnings(
    "error", "ignore::sklearn.exceptions.ConvergenceWarning"
)


def population(rng, n):
    """Return people's traits, and their coefficients. The north is richer."""
    north = rng.random(n) < 0.4
    income = 50 + 10 * north + 10 * rng.normal(size=n)
    size = rng.normal(0.5 + north, 0.5)
    price = -0.1 * np.exp(rng.normal(-0.03 * (income - 54), 0.8))
    traits = {"region": np.where(north, "north", "south"), "income": income}
    return pd.DataFrame(traits), np.c_[size, price]


def survey(n_people=200, shape=(10, 3)):
    rng, shape = np.random.default_rng(0), (n_people, *shape)
    traits, coefs = population(rng, n_people)
    features = np.stack([rng.uniform(0, 2, shape), rng.uniform(10, 30, shape)], -1)
    liking = np.einsum("ptof,pf->pto", features, coefs) + rng.gumbel(size=shape)
    person, task, _ = np.indices(shape).reshape(3, -1)
    table = pd.DataFrame(features.reshape(-1, 2), columns=["size", "price"])
    table = table.assign(person=person, task=task).join(traits, on="person")
    return table, (liking == liking.max(axis=2, keepdims=True)).ravel()


X, Y = survey()
FEW = X[:600], Y[:600]
PEOPLE, COEFS = population(np.random.default_rng(1), 100_000)
NORTH = (PEOPLE["region"] == "north").to_numpy()


@pytest.fixture(scope="module")
def model():
    model = MixedLogitClassifier(**ROLES, **BOTH, n_iter=400, n_warmup=60, n_chains=2)
    return model.fit(X, Y)


@pytest.fixture(scope="module")
def normal():
    model = MixedLogitClassifier(**ROLES, n_iter=200, n_warmup=40, n_chains=1)
    return model.fit(X.drop(columns=BOTH["traits"]), Y)


@pytest.mark.parametrize("random", ["all", []])
@pytest.mark.parametrize("signs", [{"price": -1}, None])
def test_the_draws_agree_with_the_integrated_posterior(signs, random):
    """Six people choose 8 times between prices whose standardised gap is 2**0.5."""
    cheap, group = np.array([7, 5, 8, 4, 6, 3]), np.array([1, 1, 1, -1, -1, -1])
    person, task, price = np.indices((6, 8, 2)).reshape(3, -1)
    table = pd.DataFrame({"task": task, "price": price, "group": group[person]})
    y = (task < cheap[person]) != price
    model = MixedLogitClassifier(**ROLES, signs=signs, traits=["group"], n_chains=1)
    model.set_params(n_iter=2000, n_warmup=100, random=random)
    if random:
        model.fit(table.assign(person=person), y)
    else:  # With people, the draws would be widened.
        model.set_params(person=None).fit(table.assign(task=8 * person + task), y)

    # Draws from the prior are weighted by the likelihood, with the people summed out.
    rng, n = np.random.default_rng(0), 40_000
    mean, effect = rng.normal(0, 2 if signs else 2.5, (2, n))
    spread = np.abs(rng.standard_t(2, n)) * (1 if signs else 2.5) * bool(random)
    z, unit = np.linspace(-5, 5, 61 if random else 1) * bool(random), 2**0.5
    weights = np.ones(n)
    for side in 1, -1:
        points = (mean + side * effect)[:, None] + spread[:, None] * z
        chance = expit(unit * (np.exp(points.clip(max=20)) if signs else -points))
        for count in cheap[group == side]:
            likelihood = chance**count * (1 - chance) ** (8 - count)
            weights *= likelihood @ softmax(-(z**2) / 2)
    weights /= weights.sum()

    coef, found = model.posterior_["coef"].ravel(), model.posterior_["spread"].ravel()
    effects = model.posterior_["trait_coef"].ravel()
    if signs:
        found = np.c_[np.log(-coef / unit), effects, np.arcsinh(-found / coef)]
    else:
        found = np.c_[coef, effects, found] / unit
    exact, width = np.c_[mean, effect, spread], 3 if random else 2
    found, exact = (np.c_[x[:, :width], np.abs(x[:, :2])] for x in (found, exact))
    sizes = np.array([diagnose(x[None, :, None])[1] for x in found.T])
    errors = found.std(axis=0) * np.sqrt(1 / sizes + weights @ weights)
    assert (np.abs(found.mean(axis=0) - weights @ exact) < 4 * errors).all()


def test_the_population_and_the_traits_effects_are_found(model):
    table = model.summary(0.995)
    truth = {
        "size": 0.9,
        "price": -0.1,
        "size:region=north": 0.5,
        "log|price|:region=north": 0,
        "size:region=south": -0.5,
        "log|price|:region=south": 0,
        "size:income": 0,
        "log|price|:income": -0.03,
    }
    assert list(table.index) == list(truth)
    assert pd.Series(truth).between(table["coef_lower"], table["coef_upper"]).all()
    assert table.loc["log|price|:income", "coef_upper"] < 0
    lower, upper = table[["spread_lower", "spread_upper"]][:2].to_numpy().T
    spreads = np.array([0.5, 0.1 * np.sinh(0.8)])
    assert ((lower < spreads) & (spreads < upper)).all()
    assert_allclose(model.posterior_["trait_coef"][:, :, :2].sum(axis=2), 0, atol=1e-9)
    assert len(plot_effects(model).get_yticks()) == 2


def test_nobody_likes_a_higher_price(model):
    assert (model.posterior_["individual_coef"][..., 1] < 0).all()
    assert (model.individual_coef_["price"] < 0).all()
    assert model.summary().loc["price", "minority"] == 0
    prices = [0, 10, 30, 100, 1000]
    shares = [model.shares(MARKET.assign(price=[x, 20, 28]))[0] for x in prices]
    assert (np.diff(shares) < 0).all()


def test_a_minority_who_like_a_higher_price_never_decide_a_share(normal):
    draws = normal.posterior_["individual_coef"][0]
    minority = normal.summary().loc["price", "minority"]
    assert minority == pytest.approx((draws[..., 1] > 0).mean()) and minority > 0.03
    returned = {}
    for price in -200, 8, 10, 20, 29, 31, 40, 60, 100, 1000:
        try:
            returned[price] = normal.shares(MARKET.assign(price=[price, 20, 28]))[0]
        except ValueError as error:
            assert "range of 10.0" in str(error) and "signs={'price': -1}" in str(error)
    assert {8, 10, 20, 29, 31} <= returned.keys() and not {-200, 1000} & returned.keys()
    for price in returned:
        buyers = softmax(draws @ MARKET.assign(price=[price, 20, 28]).to_numpy().T, 2)
        assert np.average(draws[..., 1] > 0, weights=buyers[..., 0]) < 0.5
    assert (np.diff([*returned.values()]) < 0).all()
    # A price that all products share decides nothing.
    assert_allclose(*(normal.shares(MARKET.assign(price=x)) for x in (20, 1000)))


@pytest.mark.parametrize("traits", [None, {"region": "north"}, {"region": "south"}])
def test_a_segments_shares_and_willingness_to_pay(model, traits):
    coefs = COEFS[PEOPLE["region"] == traits["region"]] if traits else COEFS
    other = COEFS[PEOPLE["region"] != traits["region"]] if traits else COEFS[NORTH]
    _, lower, upper = model.willingness_to_pay("price", 0.995, traits=traits).iloc[0]
    assert lower < np.median(-coefs[:, 0] / coefs[:, 1]) < upper
    assert not lower < np.median(-other[:, 0] / other[:, 1]) < upper
    table = model.shares(MARKET.assign(**traits or {}), 0.995)
    truth = softmax(coefs @ MARKET.to_numpy().T, axis=1).mean(axis=0)
    assert ((table["share_lower"] < truth) & (truth < table["share_upper"])).all()
    wrong = softmax(other @ MARKET.to_numpy().T, axis=1).mean(axis=0)
    assert not table["share_lower"][0] < wrong[0] < table["share_upper"][0]


def test_a_segment_has_the_other_traits_of_its_members(model):
    members = X["person"][X["region"] == "north"].unique()
    own = model.shares(MARKET, 0.5, weights=dict.fromkeys(members, 1))
    found = model.shares(MARKET.assign(region="north"))
    assert found.between(own["share_lower"], own["share_upper"]).all()
    poorer = model.shares(MARKET.assign(region="north", income=X["income"].mean()))
    assert poorer[0] > found[0] + 0.01
    both = pd.concat([MARKET.assign(task=x, region=x) for x in ("south", "north")])
    assert_allclose(model.shares(both)[3:], found)


def test_a_new_person_is_predicted_and_sampled_from_their_traits(model):
    rng, posterior = np.random.default_rng(0), model.posterior_
    gaps = np.r_[1, 0, 70] - np.c_[
        X["region"] == "north", X["region"] == "south", X["income"]
    ].mean(axis=0)
    means = posterior["coef"][0].copy()
    means[:, 1] = np.log(-means[:, 1])
    pairs = zip(
        means + gaps @ posterior["trait_coef"][0],
        posterior["covariance"][0],
        strict=True,
    )
    people = np.vstack([rng.multivariate_normal(*pair, 100) for pair in pairs])
    people[:, 1] = -np.exp(people[:, 1])
    expected = softmax(people @ MARKET.to_numpy().T, axis=1).mean(axis=0)
    task = MARKET.assign(person=-1, task=0, region="north", income=70)
    assert_allclose(model.predict_proba(task)[:, 1], expected, atol=0.01)
    many = task.iloc[np.tile(range(3), 5000)].assign(person=-1 - np.arange(15000) // 3)
    drawn = model.sample(many, 0).reshape(-1, 3).mean(axis=0)
    assert_allclose(drawn, expected, atol=0.01 + 4 * np.sqrt(0.25 / 5000))
    with pytest.warns(UserWarning, match="'west', .* taken to be average"):
        assert model.predict_proba(task.assign(region="west"))[0, 1] > expected[0]


@pytest.mark.parametrize("person", ["person", None])
def test_in_one_logit_traits_are_interactions(person):
    table = X.drop(columns="income").assign(task=X.index // 3)
    table = table if person else table.drop(columns="person")
    model = MixedLogitClassifier(task="task", person=person, random=[], random_state=0)
    north = table["region"] == "north"
    products = table.drop(columns="region").assign(
        a=north * X["size"], b=north * X["price"]
    )
    explicit = clone(model).set_params(n_iter=300).fit(products, Y)
    model.set_params(traits=["region"], n_iter=300).fit(table, Y)
    assert_allclose(
        model.predict_proba(table[:90]),
        explicit.predict_proba(products[:90]),
        atol=0.01,
    )
    effects = 2 * model.posterior_["trait_coef"][:, :, 0]
    errors = explicit.posterior_["coef"][..., 2:].std(axis=(0, 1))
    assert_allclose(effects.std(axis=(0, 1)), errors, 4 / np.sqrt(model.ess_))
    south = explicit.shares(MARKET.assign(a=0, b=0))
    assert_allclose(model.shares(MARKET.assign(region="south")), south, atol=0.01)
    mixed = np.average(
        [model.shares(MARKET.assign(region="north")), south],
        0,
        [north.mean(), 1 - north.mean()],
    )
    assert_allclose(model.shares(MARKET), mixed, atol=0.01)
    worth = model.willingness_to_pay("price", traits={"region": "south"})["wtp"]["size"]
    assert worth == pytest.approx(-explicit.coef_[0] / explicit.coef_[1], rel=0.05)
    if person:
        own = X["person"][~north].iloc[0]
        assert model.willingness_to_pay("price", person=own)["wtp"][
            "size"
        ] == pytest.approx(worth)
        assert_allclose(model.individual_coef_.loc[own], explicit.coef_[:2], 0.05)


@pytest.mark.parametrize("random", ["all", ["size"], []])
def test_weights_equal_repeats_and_units_do_not_matter(random):
    (table, y), weights = FEW, np.random.default_rng(0).integers(3, size=200).repeat(3)
    repeated = table.loc[table.index.repeat(weights)]
    repeated["task"] += 100 * repeated.groupby(level=0).cumcount()
    labels = y[repeated.index]
    repeated = repeated.assign(
        price=repeated["price"] * 100, income=repeated["income"] * 1e6 + 1e9
    )
    model = MixedLogitClassifier(**ROLES, **BOTH, **TINY, random=random)
    other = clone(model).fit(pl.DataFrame(repeated.to_dict("list")), labels)
    model = pickle.loads(stored := pickle.dumps(model.fit(table, y, weights)))
    assert b"skpref." not in stored and b"pandas" not in stored
    assert_allclose(model.individual_coef_, other.individual_coef_ * [1, 100], 1e-3)
    assert (model.individual_coef_["price"] < 0).all()


def test_a_sign_that_the_data_contradict_leaves_the_coefficient_near_zero():
    model = MixedLogitClassifier(**ROLES, n_iter=100, n_warmup=40, n_chains=1)
    model.set_params(signs={"price": 1}).fit(FEW[0].iloc[:, :4], FEW[1])
    assert 0 < model.coef_[1] < 0.005 and np.isfinite(model.summary()).all(axis=None)


def test_searches_and_pipelines():
    model = MixedLogitClassifier(**ROLES, **BOTH, **TINY)
    pipeline, (table, y) = make_pipeline(FunctionTransformer(), model), FEW
    grid = {"mixedlogitclassifier__signs": [{"price": 1}, {"price": -1}]}
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise")
    assert search.fit(table, y, groups=table["task"]).best_index_ == 1
    folds = {"groups": table["person"], "cv": GroupKFold(2), "method": "predict_proba"}
    chances = cross_val_predict(pipeline, table, y, **folds)
    assert_allclose(chances[:, 1].reshape(-1, 3).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.willingness_to_pay("price", traits={"age": 3}), "were 'region'"),
        (lambda m: m.willingness_to_pay("price", traits=["income"]), "must map"),
        (
            lambda m: m.willingness_to_pay("price", traits={"income": [1, 2]}),
            "must map",
        ),
        (lambda m: m.willingness_to_pay("price", person=1, traits={}), "not both"),
        (lambda m: m.shares(MARKET.assign(region="west")), "levels 'west', but"),
        (lambda m: m.shares(MARKET.assign(income=[1, 2, 3])), "varies within a task"),
        (lambda m: m.predict(X[:6].assign(income=np.nan)), "'income' is NaN"),
        (lambda m: m.predict(X[:6].assign(income=X["task"])), "within a person"),
    ],
)
def test_mistakes_after_fit_are_refused(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)

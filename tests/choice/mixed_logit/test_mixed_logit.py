import pickle
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logsumexp, softmax
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    cross_val_predict,
    learning_curve,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpref import MixedLogitClassifier
from skpref.datasets import best_worst_to_long, load_sample_survey
from skpref.plotting import plot_effects

SURVEY = load_sample_survey()
X, Y = SURVEY.data, SURVEY.target
TRAIN = X["task"] <= 8
ROLES = {"task": "task", "person": "person", "random_state": 0}
TINY = {"n_iter": 8, "n_warmup": 2, "n_chains": 2}
MARKET = X.iloc[:4, 2:].set_axis(["a", "b", "c", "none"])
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module")
def model():
    model = MixedLogitClassifier(**ROLES, n_iter=250, n_warmup=60, n_chains=2)
    return model.fit(X[TRAIN], Y[TRAIN])


@pytest.fixture(scope="module")
def pooled():
    model = MixedLogitClassifier(**ROLES, random=[], n_iter=300)
    return model.fit(X[TRAIN], Y[TRAIN])


def coded(table):
    levels = table["brand"].to_numpy(object)[:, None] == ["Alder", "Birch", "Cedar"]
    numbers = table[["battery", "waterproof", "price"]].fillna(0)
    return np.c_[levels, numbers, table["price"].isna()]


def test_the_population_and_the_people_are_found():
    # The ends of a 99% interval need long chains.
    model = MixedLogitClassifier(**ROLES, n_iter=2000, n_warmup=60, n_chains=2)
    table, truth = model.fit(X[TRAIN], Y[TRAIN]).summary(0.99), SURVEY.individual_coef
    assert SURVEY.coef.between(table["coef_lower"], table["coef_upper"]).all()
    assert truth.std().between(table["spread_lower"], table["spread_upper"]).all()
    assert model.individual_coef_.corrwith(truth).mean() > 0.45
    assert model.ess_ > 150 and model.rhat_ < 1.05 and model.n_divergences_ < 3


def test_the_estimates_and_the_summary_follow_from_the_draws(model):
    table = model.summary()
    assert list(table.index) == list(model.features_) == list(SURVEY.individual_coef)
    assert_allclose(table["coef"], model.coef_)
    squares = (model.posterior_["spread"] ** 2).mean(axis=(0, 1))
    assert_allclose(np.diag(model.covariance_), squares)
    assert_allclose(model.posterior_["covariance"].mean(axis=(0, 1)), model.covariance_)
    assert_allclose(model.individual_coef_.iloc[:, :3].sum(axis=1), 0, atol=1e-9)
    own = model.summary(person=3)[["coef_lower", "coef_upper"]].T
    draws = model.posterior_["individual_coef"][:, :, 2].astype(float)
    assert_allclose(own, np.quantile(draws, [0.05, 0.95], axis=(0, 1)))


def test_intervals_cover_the_coefficients_of_people():
    """All people share the error in the spreads, so this takes several surveys."""
    rng, shape, inside = np.random.default_rng(0), (150, 10, 3), []
    person, task, _ = np.indices(shape).reshape(3, -1)
    for _ in range(6):
        truth = rng.normal([1, -0.5], [1, 0.7], (shape[0], 2))
        features = rng.normal(size=(*shape, 2))
        liking = np.einsum("ptof,pf->pto", features, truth) + rng.gumbel(size=shape)
        table = pd.DataFrame(features.reshape(-1, 2), columns=["a", "b"])
        model = MixedLogitClassifier(**ROLES, n_iter=200, n_warmup=50, n_chains=1).fit(
            table.assign(person=person, task=task),
            (liking == liking.max(axis=2, keepdims=True)).ravel(),
        )
        draws = model.posterior_["individual_coef"][0]
        lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
        inside.append((lower < truth) & (truth < upper))
    assert np.mean(inside) == pytest.approx(0.9, abs=0.03)


def test_known_people_are_predicted_better_than_new_ones(model, pooled):
    test, answers = X[~TRAIN], Y[~TRAIN]
    strangers = test.assign(person=-test["person"])
    known, new = model.score(test, answers), model.score(strangers, answers)
    assert known > new + 0.08
    assert new == pytest.approx(pooled.score(test, answers), abs=0.03)
    chances = model.predict_proba(test)
    assert known == pytest.approx(np.log(chances[answers == 1, 1]).mean())
    by_task = chances[:, 1].reshape(-1, 4)
    assert_allclose(by_task.sum(axis=1), 1)
    assert_array_equal(model.predict(test), np.eye(4)[by_task.argmax(axis=1)].ravel())


def test_a_new_person_is_drawn_from_the_population(model):
    rng, posterior = np.random.default_rng(0), model.posterior_
    pairs = zip(posterior["coef"][0], posterior["covariance"][0], strict=True)
    people = np.vstack([rng.multivariate_normal(*pair, 100) for pair in pairs])
    expected = softmax(people @ coded(MARKET).T, axis=1).mean(axis=0)
    found = model.predict_proba(X[:4].assign(person="new"))[:, 1]
    assert_allclose(found, expected, atol=0.015)


@pytest.mark.parametrize("known", [True, False])
def test_answers_are_sampled_as_they_are_predicted(model, known):
    tasks = X.iloc[np.tile(range(4), 20_000 if not known else 100)]
    number = np.arange(len(tasks)) // 4
    tasks = tasks.assign(task=0, person=number + 1 if known else -number)
    drawn = np.array([model.sample(tasks, x) for x in range(30 if known else 1)])
    assert (drawn.reshape(-1, 4).sum(axis=1) == 1).all()
    expected = model.predict_proba(tasks[:400])[:, 1].reshape(-1, 4).mean(axis=0)
    assert_allclose(drawn.reshape(-1, 4).mean(axis=0), expected, atol=0.025)


def test_a_sampled_person_keeps_their_taste_from_task_to_task(model):
    tasks = X.iloc[np.tile(range(4), 8000)]
    number = np.arange(len(tasks)) // 4
    drawn = model.sample(tasks.assign(task=number, person=-(number // 2)), 0)
    first, second = drawn.reshape(-1, 2, 4).argmax(axis=2).T
    assert (first == second).mean() > (first[1:] == second[:-1]).mean() + 0.08


def test_shares_average_over_people_and_draws(model, pooled):
    draws = model.posterior_["individual_coef"]
    own = softmax(draws @ coded(MARKET).T, axis=-1).mean(axis=(0, 1))
    shares = model.shares(MARKET)
    assert_allclose(shares[["a", "b", "c", "none"]], own.mean(axis=0))
    assert_allclose(model.shares(MARKET.iloc[:, ::-1]), shares)
    assert_allclose(model.shares(MARKET.to_numpy()), shares)
    assert_allclose(model.shares(X[:8].assign(person=range(8)))[:4], shares)
    segment = model.shares(MARKET, weights={2: 3, 5: 1})
    assert_allclose(segment, (3 * own[1] + own[4]) / 4)
    for fitted in model, pooled:
        table = fitted.shares(MARKET, 0.9)
        assert table["share"].between(table["share_lower"], table["share_upper"]).all()
        assert (table["share_upper"] - table["share_lower"]).between(0.005, 0.25).all()
    assert_allclose(table["share"], pooled.predict_proba(X[:4])[:, 1])


def test_willingness_to_pay_leaves_half_of_the_people_indifferent(model):
    table = model.willingness_to_pay("price")
    assert "price" not in table.index
    worth, lower, upper = table.loc["waterproof"]
    assert lower < 0.8 / 0.04 < upper
    pair = pd.DataFrame({"waterproof": [1, 0], "price": [50 + worth, 50]})
    pair = X[:2].assign(person=0, brand="Alder", battery=6, **pair)
    assert model.predict_proba(pair)[0, 1] == pytest.approx(0.5, abs=0.02)
    own = model.posterior_["individual_coef"][:, :, 2]
    found = model.willingness_to_pay(5, person=3).loc["battery", "wtp"]
    assert found == pytest.approx(np.median(-own[..., 3] / own[..., 5]), 1e-5)
    with pytest.warns(UserWarning, match="'battery' lowers utility in only 0%"):
        model.willingness_to_pay("battery")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.willingness_to_pay("brand"), "'brand' has no coefficient"),
        (lambda m: m.willingness_to_pay("cost"), "price must name one column"),
        (lambda m: m.summary(person=0), "person names 0, but the people"),
        (lambda m: m.shares(MARKET, weights={0: 1}), "weights names 0"),
        (lambda m: m.shares(MARKET, weights={1: -1}), "must not be negative"),
        (lambda m: m.shares(MARKET.drop(columns="price")), "lacks .* 'price'"),
        (lambda m: m.shares([[1, 2]]), "must have the 4 attributes"),
        (lambda m: m.shares(MARKET.replace("Alder", "Oak")), "levels 'Oak'"),
        (lambda m: m.predict(X[:3].assign(price=np.nan)), "'price' of X is NaN"),
        (lambda m: m.score(X[:4], Y[:4] * 2), "labels 2, but those in fit"),
        (lambda m: m.score(X[:4], Y[:4] * 0), "GroupKFold"),
    ],
)
def test_mistakes_after_fit_are_refused(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)


@pytest.mark.parametrize("spell", [str, " {} ".format, "{:.1f}".format])
def test_a_persons_label_in_another_type_is_the_same_person(model, spell):
    found = model.predict_proba(X[:80].assign(person=X["person"].map(spell)))
    assert_array_equal(found, model.predict_proba(X[:80]))


def literal(utilities, marks):
    """Return the log-probability of a best and a worst, for each draw."""
    total = log_softmax(utilities, axis=0)[marks == 1].sum(axis=0)
    if -1 in marks:
        rest = marks < 1
        total += log_softmax(-utilities[rest], axis=0)[marks[rest] == -1].sum(axis=0)
    return total


@pytest.fixture(scope="module", params=["all", []])
def best_worst(request):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(24, 2)), columns=["a", "b"])
    table = table.assign(person=table.index // 12, task=table.index // 3)
    model = MixedLogitClassifier(**ROLES, **TINY, random=request.param)
    return model.fit(table, [1, 0, -1] * 8)


@settings(max_examples=15)
@given(st.integers(0, 999), st.sampled_from([0.5, 300]))
def test_predictions_sum_over_all_answers_and_average_over_draws(
    best_worst, seed, size
):
    rng = np.random.default_rng(seed)
    sizes = np.r_[3, rng.integers(1, 6, 4)]
    starts = rng.choice([[1, -1], [1, 0], [-1, 0]], 5)
    marks = np.concatenate(
        [[*x, 0, 0, 0][:n] for x, n in zip(starts, sizes, strict=True)]
    )
    table = pd.DataFrame(rng.normal(0, size, (len(marks), 2)), columns=["a", "b"])
    table["person"] = rng.integers(2, size=5).repeat(sizes)
    table["task"] = np.arange(5).repeat(sizes)
    order = rng.permutation(len(marks))
    table, marks = table.iloc[order].reset_index(drop=True), marks[order]
    draws = best_worst.posterior_["coef"][:, :, None].repeat(2, axis=2)
    draws = best_worst.posterior_.get("individual_coef", draws).reshape(-1, 2, 2)
    chances, scores = np.zeros((len(marks), 3)), []
    for (person, _), task in table.groupby(["person", "task"]):
        utilities, n = task[["a", "b"]].to_numpy() @ draws[:, person].T, len(task)
        scores.append(logsumexp(literal(utilities, marks[task.index]), b=1 / 16))
        for picks in permutations(range(n), min(2, n)):
            answer = np.zeros(n, int)
            answer[list(picks)] = [1, -1][: len(picks)]
            chances[task.index, answer + 1] += np.exp(literal(utilities, answer)).mean()
    assert best_worst.score(table, marks) == pytest.approx(np.mean(scores))
    assert_allclose(best_worst.predict_proba(table), chances, atol=1e-9)


def panel(rng, n_people, n_tasks, spreads):
    """Return choices among three options, of which the first is always one brand."""
    shape, coefs = (n_people, n_tasks, 3), rng.normal([1, -0.5], spreads, (n_people, 2))
    features = rng.normal(size=(*shape, 2))
    features[..., 0] = [1, 0, 0]
    liking = np.einsum("ptof,pf->pto", features, coefs) + rng.gumbel(size=shape)
    person, task, _ = np.indices(shape).reshape(3, -1)
    table = pd.DataFrame(features.reshape(-1, 2), columns=["brand", "price"])
    chosen = liking == liking.max(axis=2, keepdims=True)
    return table.assign(person=person, task=task), chosen.ravel()


@pytest.mark.parametrize(("n_people", "spreads"), [(15, [2, 1]), (40, [0, 0])])
def test_one_logits_intervals_allow_for_the_panel(n_people, spreads):
    """The truth is the one logit that fits a very large population best."""
    rng, n = np.random.default_rng(0), 80
    table, y = panel(rng, 20_000, 2, spreads)
    features = table[["brand", "price"]].to_numpy().reshape(-1, 3, 2)
    truth = minimize(
        lambda x: -log_softmax(features @ x, 1).ravel()[y].mean(), [0, 0]
    ).x
    model, inside = MixedLogitClassifier(**ROLES, random=[], n_chains=1), []
    for _ in range(n):
        model.set_params(n_iter=300, n_warmup=10).fit(
            *panel(rng, n_people, 30, spreads)
        )
        table = model.summary()
        inside.append(table["coef_lower"].lt(truth) & table["coef_upper"].gt(truth))
    assert_allclose(np.mean(inside, axis=0), 0.9, atol=3 * np.sqrt(0.9 * 0.1 / n))


@pytest.mark.parametrize("random", [[], ["price"]])
def test_a_common_coefficient_is_as_uncertain_as_the_peoples_mean(random):
    """A brand's coefficient is the log odds of its share, which people differ in."""
    table, y = panel(np.random.default_rng(0), 100, 30, [2, 0])
    model = MixedLogitClassifier(**ROLES, random=random, n_warmup=40, n_chains=1)
    found = model.set_params(n_iter=600).fit(table, y).posterior_["coef"][..., 0].std()
    shares = y[::3].reshape(100, 30).mean(axis=1)
    expected = shares.std(ddof=1) / 10 / (shares.mean() * (1 - shares.mean()))
    # The variance of the draws has a relative error of sqrt(2 / ESS), and it sets the
    # stretch. Prices move the shares a little, which the formula leaves out.
    assert found == pytest.approx(expected, rel=0.1 + 3 * np.sqrt(2 / model.ess_))
    assert expected > 3 / np.sqrt(3000 * shares.mean() * (1 - shares.mean()))


def test_a_pickle_holds_only_plain_state(model):
    stored = pickle.dumps(model)
    assert b"skpref." not in stored and b"pandas" not in stored
    assert_array_equal(
        pickle.loads(stored).predict_proba(X[:8]), model.predict_proba(X[:8])
    )


def test_the_plot_shows_means_intervals_and_people(model, pooled):
    ax, table = plot_effects(model, interval=0.5), model.summary(0.5)
    _, people, means = ax.lines
    widths = np.r_[1, 1, 1, np.ptp(X.dropna().to_numpy()[:, 3:], axis=0), 1].astype(
        float
    )
    assert_allclose(people.get_xdata(), np.ravel(model.individual_coef_ * widths))
    assert_allclose(means.get_xdata(), model.coef_ * widths)
    ends = np.array(ax.collections[0].get_segments())[..., 0]
    assert_allclose(ends, table[["coef_lower", "coef_upper"]].mul(widths, axis=0))
    assert ax.texts[-1].get_text() == f"{X['price'].min():g} to {X['price'].max():g}"
    assert [x.get_text() for x in ax.get_yticklabels()] == list(model.features_)
    assert len(plot_effects(pooled).lines) == 2
    with pytest.raises(TypeError, match="got LogisticRegression"):
        plot_effects(LogisticRegression())


@pytest.mark.parametrize("origin", [0, 2000])
def test_without_people_it_is_the_maximum_likelihood_logit(origin):
    table = X.assign(task=X.index // 4, price=X["price"] + origin).drop(
        columns="person"
    )
    model = MixedLogitClassifier(task="task", n_iter=500, random_state=0).fit(table, Y)
    full = coded(table)
    features = np.c_[full[:, :2] - full[:, [2]], full[:, 3:]].reshape(-1, 4, 6)
    chosen, coef = Y.to_numpy().reshape(-1, 4), np.zeros(6)
    for _ in range(8):
        shares = softmax(features @ coef, axis=1)
        gaps = features - np.einsum("to,tof->tf", shares, features)[:, None]
        covariance = np.linalg.inv(np.einsum("to,tof,tog->fg", shares, gaps, gaps))
        coef += covariance @ np.einsum("to,tof->f", chosen, gaps)
    errors = np.sqrt(np.diag(covariance))
    draws = np.delete(model.posterior_["coef"], 2, axis=2).reshape(-1, 6)
    assert_allclose((draws.mean(axis=0) - coef) / errors, 0, atol=1 / 3)
    assert_allclose(draws.std(axis=0), errors, 0.1)
    assert not model.covariance_.any() and model.individual_coef_.empty


def test_without_tasks_it_is_logistic_regression():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"x": rng.normal(size=2000), "kind": rng.choice([*"ab"], 2000)}
    )
    logits = table["x"] + np.where(table["kind"] == "a", 2, 0.5)
    y = np.where(rng.random(2000) < expit(logits), "took", "left")
    model = MixedLogitClassifier(n_iter=200, random_state=0).fit(table, y)
    numbers = np.c_[table["x"], table["kind"] == "a"]
    peer = LogisticRegression(C=1e6).fit(numbers, y)
    assert list(model.features_) == ["x", "kind=a", "kind=b", "(intercept)"]
    assert_allclose(model.predict_proba(table), peer.predict_proba(numbers), atol=0.01)
    assert (model.predict(table) == peer.predict(numbers)).mean() > 0.99
    took = (model.sample(table, 0) == "took").mean()
    assert took == pytest.approx((y == "took").mean(), abs=0.03)


def test_best_worst_answers_beat_counting():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=8) + rng.normal(size=(60, 8))
    truth -= truth.mean(axis=1, keepdims=True)
    person = np.arange(60).repeat(6)
    items = rng.random((360, 8)).argsort(axis=1)[:, :4]
    order = (truth[person[:, None], items] + rng.gumbel(size=(360, 4))).argsort(axis=1)
    y = np.array([-1, 0, 0, 1])[order.argsort(axis=1)].ravel()
    table = pd.DataFrame({"person": person.repeat(4), "task": np.arange(1440) // 4})
    table["item"] = pd.Categorical(items.ravel())
    model = MixedLogitClassifier(**ROLES, n_iter=100, n_warmup=30, n_chains=1)
    found = model.fit(table, y).individual_coef_.to_numpy()
    counts = np.bincount(table["person"] * 8 + items.ravel(), y)
    ours, theirs = np.corrcoef([truth.ravel(), found.ravel(), counts])[0, 1:]
    assert ours > theirs + 0.03
    assert list(model.classes_) == [-1, 0, 1]
    chances = model.predict_proba(table)
    assert_allclose(chances.reshape(-1, 4, 3).sum(axis=1), [[1, 2, 1]] * 360)
    drawn = model.sample(table, 0)
    for answers in model.predict(table), drawn:
        assert (np.sort(answers.reshape(-1, 4)) == [-1, 0, 0, 1]).all()
    expected = (chances**2).sum(axis=0) / 360
    found = [chances[drawn == label, label + 1].sum() / 360 for label in (-1, 0, 1)]
    assert_allclose(found, expected, atol=0.05)


def test_a_worst_needs_no_best():
    names, counts = ["anchor", "size", "speed"], np.array([400, 100, 100])
    wide = pd.DataFrame({"shown": ";".join(names), "best": "", "worst": names})
    survey = best_worst_to_long(wide, "shown")
    table, y = survey.data, survey.target
    model = MixedLogitClassifier(task="task", random_state=0)
    model.fit(table, y, counts.repeat(3))
    errors = model.posterior_["coef"].std(axis=(0, 1)).max() / np.sqrt(model.ess_)
    # The posterior mean and the prior each differ from the mode by about 1 / count.
    expected = np.log(counts).mean() - np.log(counts)
    assert_allclose(model.coef_, expected, atol=4 * errors + 0.005)
    assert_allclose(model.predict_proba(table)[:3, 0], counts / 600, atol=0.005)
    assert list(model.predict(table[:3])) == [-1, 0, 0]
    assert model.score(table[:3], y[:3]) == pytest.approx(np.log(4 / 6), abs=0.01)
    many = table.iloc[np.tile(range(3), 2000)].assign(task=np.arange(6000) // 3)
    drawn = model.sample(many, 0).reshape(-1, 3)
    assert_allclose(-drawn.mean(axis=0), counts / 600, atol=4 * np.sqrt(0.25 / 2000))


def test_best_worst_labels_in_scikit_learns_tools():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(480, 2)), columns=["a", "b"])
    table = table.assign(person=table.index // 40, task=table.index // 4)
    y = np.tile([0, 0, -1, 1], 120)
    model = MixedLogitClassifier(**ROLES, **TINY, random=[])
    folds = {"cv": GroupKFold(2), "groups": table["person"]}
    assert cross_val_predict(model, table, y, **folds).reshape(-1, 4).any(axis=1).all()
    for labels in y, np.minimum(y, 0):
        with pytest.raises(ValueError, match="cross_val_predict renumbers"):
            cross_val_predict(model, table, labels, method="predict_proba", **folds)

    folds["error_score"] = "raise"
    scores = learning_curve(model, table, y, train_sizes=[120, 240], **folds)[2]
    assert np.isfinite(scores).all()
    for sizes in [122], [10]:
        with pytest.raises(ValueError, match="learning_curve and the halving"):
            learning_curve(model, table, y, train_sizes=sizes, **folds)
    groups, grid = folds.pop("groups"), {"prior_scale": [1, 2, 3]}
    search = HalvingGridSearchCV(model, grid, random_state=0, **folds)
    with pytest.raises(ValueError, match="halving searches .* resource='n_iter'"):
        search.fit(table, y, groups=groups)
    search.set_params(resource="n_iter", min_resources=8, max_resources=24)
    assert np.isfinite(search.fit(table, y, groups=groups).best_score_)


def test_only_the_listed_columns_differ_among_people():
    model = MixedLogitClassifier(**ROLES, **TINY, random=["price", 2, "(none)"])
    spreads = model.fit(X[:800], Y[:800]).individual_coef_.std()
    assert list(spreads.index[spreads < 1e-12]) == ["battery", "waterproof"]
    assert_array_equal(np.diag(model.covariance_) > 0, spreads > 1e-12)


def test_searches_and_pipelines_with_group_folds():
    model = MixedLogitClassifier(**ROLES, n_iter=30, n_warmup=20, n_chains=1)
    grid = {"mixedlogitclassifier__random": [[], "all"]}
    pipeline = make_pipeline(FunctionTransformer(), model)
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(2), error_score="raise")
    assert search.fit(X, Y, groups=X["task"]).best_index_ == 1
    arguments = {"groups": X["person"], "cv": GroupKFold(2), "method": "predict_proba"}
    chances = cross_val_predict(model.set_params(**TINY), X, Y, **arguments)
    assert_allclose(chances[:, 1].reshape(-1, 4).sum(axis=1), 1)
    with pytest.raises(ValueError, match="cut tasks apart, use GroupKFold"):
        cross_val_predict(model, X, Y, cv=KFold(shuffle=True, random_state=0))


def test_threads_give_the_same_draws():
    fits = (MixedLogitClassifier(**ROLES, **TINY, n_jobs=n) for n in (1, 2))
    assert_array_equal(*(x.fit(X[:400], Y[:400]).posterior_["coef"] for x in fits))


def test_the_camera_survey(cached):
    table = pd.read_csv(cached("choice/camera.csv")).drop(columns="option")
    y, train = table.pop("chosen"), table["task"] <= 12
    model = MixedLogitClassifier(**ROLES, n_iter=300, n_warmup=80, n_chains=1)
    assert model.fit(table[train], y[train]).score(table[~train], y[~train]) > -0.775
    model.set_params(random=[], n_iter=3000).fit(table[train], y[train])
    features = table[train].to_numpy()[:, 2:].reshape(-1, 5, 10)
    chosen = y[train].to_numpy().reshape(-1, 5) == 1
    best = minimize(
        lambda x: -log_softmax(features @ x, axis=1)[chosen].sum(), model.coef_
    )
    shares = softmax(features @ best.x, axis=1)
    gaps = features - np.einsum("to,tof->tf", shares, features)[:, None]
    bread = np.linalg.inv(np.einsum("to,tof,tog->fg", shares, gaps, gaps))
    influence = gaps[chosen].reshape(332, 12, 10).sum(axis=1) @ bread
    assert_allclose((model.coef_ - best.x) / np.sqrt(np.diag(bread)), 0, atol=1 / 3)
    errors = model.posterior_["coef"].std(axis=(0, 1))
    assert_allclose(
        errors, np.linalg.norm(influence, axis=0), 4 * (2 / model.ess_) ** 0.5
    )

import arviz
import numpy as np
import oracles
import pandas as pd
import pytest
from joblib import parallel_config
from numpy import nan
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import KFold, cross_val_score

from skpref import MallowsEstimator, PlackettLuceEstimator, kendall_distance
from skpref.datasets import load_sample_ballots

FRUIT = load_sample_ballots(as_frame=True).data


@pytest.fixture(params=[MallowsEstimator, PlackettLuceEstimator])
def model(request):
    return request.param(random_state=0)


def draws(model, X, **options):
    return next(iter(model.fit(X, **options).posterior_.values()))


def test_weights_equal_repeats_and_stay_with_their_rows(model):
    model.set_params(unranked="unknown")
    X = np.vstack([[nan] * 4, [nan, 1, nan, nan], oracles.random_ballots(0, 10, 4)])
    weights = np.arange(12) % 4 + (np.arange(12) == 0)
    repeated = X.repeat(weights, axis=0)[::-1]
    assert_array_equal(draws(model, X, sample_weight=weights), draws(model, repeated))
    assert model.score(X, sample_weight=weights) == pytest.approx(model.score(repeated))
    assert model.score_samples(X)[:2].tolist() == [0, 0]


def test_every_form_of_ranks_gives_the_same_fit(model, tmp_path):
    X = FRUIT.to_numpy()
    np.save(tmp_path / "X.npy", X)
    forms = [
        10 * X**2 - 500,
        np.asfortranarray(X, dtype=np.float32),
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.ma.masked_equal(np.nan_to_num(X, nan=9).astype(int), 9),
        FRUIT.astype("Int64"),
        FRUIT.astype("Int64").astype(object),
        FRUIT.astype("Int64").to_numpy().tolist(),
        [[None if np.isnan(rank) else rank for rank in row] for row in X],
    ]
    expected = draws(model, X)
    for form in forms:
        assert_array_equal(draws(model, form), expected)


def test_draws_do_not_depend_on_the_workers(model):
    expected = draws(model, FRUIT)
    for backend in "threading", "loky", "multiprocessing":
        with parallel_config(backend=backend):
            assert_array_equal(draws(model.set_params(n_jobs=2), FRUIT), expected)
    assert not np.array_equal(expected[0], expected[1])


@pytest.mark.parametrize("names", [list(FRUIT), [10, 30, 20, 60, 50, 40]])
def test_names_are_kept_and_checked(model, names):
    X = FRUIT.set_axis(names, axis=1)
    table = model.set_params(unranked="last").fit(X).summary()
    assert list(table.index) == [names[i] for i in (4, 2, 0, 5, 1, 3)]
    assert table["rank"].tolist() == [1, 2, 3, 4, 5, 6]
    assert table["rank"].between(table["rank_lower"], table["rank_upper"]).all()
    assert list(model.sample(2)) == list(model.rank_probabilities().index) == names
    assert model.pairwise_probabilities().loc[names[4], names[3]] == 1
    with pytest.raises(ValueError, match="same order"):
        model.score(X.iloc[:, ::-1])
    with pytest.raises(ValueError, match="same order"):
        kendall_distance(X.iloc[0, ::-1], X)


def test_weight_intervals_hold_the_truth():
    table = (
        PlackettLuceEstimator(unranked="last", random_state=0).fit(FRUIT).summary(0.999)
    )
    truth = pd.Series([0.18, 0.08, 0.26, 0.04, 0.32, 0.12], list(FRUIT))[table.index]
    assert truth.between(table["weight_lower"], table["weight_upper"]).all()
    assert (table["weight_upper"] - table["weight_lower"] < 0.11).all()


def test_posterior_loads_into_arviz_with_the_same_diagnostics():
    model = PlackettLuceEstimator(random_state=0).fit(FRUIT)
    data = arviz.convert_to_dataset(model.posterior_)
    assert data["weights"].shape == (4, 1000, 6)
    assert float(arviz.rhat(data)["log_weights"].max()) == pytest.approx(model.rhat_)
    assert float(arviz.ess(data)["log_weights"].min()) == pytest.approx(
        model.ess_, 0.01
    )


def test_held_out_ballots_beat_the_uniform_model(model):
    folds = KFold(3, shuffle=True, random_state=0)
    scores = cross_val_score(model.set_params(unranked="last"), FRUIT, cv=folds)
    uniform = MallowsEstimator.from_parameters(range(6), 1, unranked="last")
    assert scores.mean() > uniform.score(FRUIT.to_numpy()) + 0.3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("X", "weights"),
    [
        ([[2, 3, 1, 4]], [1]),
        ([[2, 3, 1, 4]], [1e9]),
        ([[1, 2, 3, 4], [1, 3, 2, 4]], [500, 400]),
        ([[1, 2, 3, 4], [4, 3, 2, 1]], [1e6, 1e6]),
    ],
)
def test_extreme_data_stay_finite_and_raise_no_alarm(model, X, weights):
    model.fit(X, sample_weight=weights)
    assert np.isfinite(model.score_samples([[4, 3, 2, 1], *X])).all()
    assert np.isfinite(model.summary()).all(axis=None)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_five_hundred_unanimous_alternatives(model):
    X = np.random.default_rng(0).permutation(500)[None] + 1
    model.set_params(n_iter=20, n_warmup=20, n_chains=1).fit(X, sample_weight=[5000])
    assert_array_equal(model.central_ranking_, X[0])
    assert np.isfinite(model.score(501 - X))


@pytest.mark.parametrize("unranked", ["unknown", "last"])
def test_warning_names_what_nobody_ranked(model, unranked):
    with pytest.warns(UserWarning, match="Nobody ranked.*'kiwi'.*only the prior"):
        model.set_params(unranked=unranked).fit(FRUIT.assign(kiwi=nan))


def test_warning_names_groups_never_compared(model):
    X = pd.DataFrame([[1, 2, nan, nan], [nan, nan, 2, 1], [1, nan, 1, nan]])
    with pytest.warns(UserWarning, match=r"\['a', 'b'\]; \['c', 'd'\].*Only the prior"):
        model.fit(X.set_axis(list("abcd"), axis=1))


def test_poor_mixing_names_the_setting():
    model = PlackettLuceEstimator(proposal="transfer", step_size=1e-4, random_state=0)
    with pytest.warns(ConvergenceWarning, match="n_iter.*proposal"):
        model.fit(FRUIT)


def test_zero_is_a_rank_but_suspicious_zeros_warn(model, recwarn):
    complete = np.random.default_rng(0).random((40, 5)).argsort(axis=1)
    complete[0] = [0, 0, 1, 2, 3]
    assert_allclose(draws(model, complete), draws(model, complete + 1))
    assert not recwarn.list
    for X in (
        FRUIT.fillna(0),
        [[0, 0, 0, 1, 2], [2, 1, 0, 0, 0]],
        [[1, 2, 3], [0, 1, 2]],
    ):
        with pytest.raises(ValueError, match="0 for unranked"):
            model.fit(X)


@pytest.mark.parametrize(
    ("X", "weights", "message"),
    [
        ([[1, 2], [np.inf, 1]], None, "infinite ranks in rows 1"),
        ([[1, 2], [2, 1]], [1, -1], "negative"),
        ([[1, 2], [2, 1]], [1, nan], "NaN"),
        ([[1, 2], [2, 1]], [1], "2 rows"),
        ([["a", "b"], ["b", "a"]], None, "OrderingEncoder"),
        (pd.DataFrame([["a", "b"]]), None, "OrderingEncoder"),
        ([[1, 2, 3], [2]], None, "OrderingEncoder"),
        (np.ones((1, 10_001)), None, "limit"),
    ],
)
def test_bad_ballots_are_refused_with_the_cause(model, X, weights, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, sample_weight=weights)


def test_from_parameters_checks_its_values():
    for centre, phi in ([1, 1, 2], 0.5), ([1, nan], 0.5), ([1, 2], 1.5), ([[1, 2]], 0):
        with pytest.raises(ValueError, match="central_ranking|phi"):
            MallowsEstimator.from_parameters(centre, phi)
    for weights in [1, 0], [1, nan], [], [[1, 2]]:
        with pytest.raises(ValueError, match="weights"):
            PlackettLuceEstimator.from_parameters(weights)
    model = PlackettLuceEstimator.from_parameters(pd.Series({"b": 1, "a": 3}))
    assert model.summary()["weight"].to_dict() == pytest.approx({"a": 0.75, "b": 0.25})

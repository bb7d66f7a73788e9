"""Plackett-Luce over time, from a results file to a forecast."""

import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline

from skpref import PlackettLuceEstimator, goodness_of_fit, plotting
from skpref.datasets import read_rankings


def simulate(n_races, n_runners, size, seed=0):
    """Return weekly races with a damping of 0.4, and the centred strengths in each."""
    rng, kept = np.random.default_rng(seed), np.exp(-3 / n_races)
    levels, drifts = rng.normal(0, [[1], [0.7]], (2, n_runners))
    ranks, truth = np.full((2, n_races, n_runners), np.nan)
    for row, strengths in zip(ranks, truth, strict=True):
        drifts = kept * drifts + rng.normal(0, 0.7 * (1 - kept**2) ** 0.5, n_runners)
        strengths[:] = levels + drifts - np.mean(levels + drifts)
        left = list(rng.choice(n_runners, size, False))
        for place in range(1, size + 1):
            merits = strengths[left] * place**-0.4 + rng.gumbel(size=len(left))
            row[left.pop(merits.argmax())] = place
    names = [f"r{i}" for i in range(n_runners)]
    dates = pd.date_range("2020-01-05", periods=n_races, freq="7D")
    X = pd.DataFrame(ranks, columns=names).assign(date=dates)
    return X, pd.DataFrame(truth, dates, names)


def racer(**parameters):
    usual = {"time": "date", "inference": "laplace", "n_iter": 100, "random_state": 0}
    return PlackettLuceEstimator(**usual | parameters)


SHORT = simulate(14, 7, 5)[0]


@pytest.fixture(scope="module")
def season():
    X = simulate(150, 12, 9)[0].assign(rookie=np.nan)
    X.loc[50:, "r0"] = np.nan
    return racer(inference="auto", n_iter=250).fit(X), X


@pytest.mark.parametrize("tied", [False, True])
def test_the_approximation_agrees_with_the_chain(tied):
    X = SHORT.replace(3.0, 2.0) if tied else SHORT
    fixed = {"drift": (0.6, 50), "damping": 0.4, "n_iter": 400}
    chain, normal = (racer(inference=x, **fixed).fit(X) for x in ("auto", "laplace"))
    assert (chain.inference_, normal.inference_) == ("mcmc", "laplace")
    assert chain.rhat_ < 1.05 and np.isnan(normal.rhat_)
    exact, found = chain.history(), normal.history()
    widths = [x["strength_upper"] - x["strength_lower"] for x in (exact, found)]
    errors = (exact["strength"] - found["strength"]) / (widths[0] / 3.29)
    assert errors.abs().max() < 0.15 + 4 / chain.ess_**0.5
    assert_allclose(*widths, rtol=0.1 + 3 / chain.ess_**0.5)


def test_intervals_hold_and_the_damping_is_found():
    held, dampings = [], []
    for seed in range(6):
        X, truth = simulate(50, 25, 12, seed)
        model = racer().fit(X)
        dampings.append(model.damping_)
        for at in truth.index[[20, -1]]:
            table = model.summary(at=at)
            true = truth.loc[at, table.index]
            held += list(true.between(table["strength_lower"], table["strength_upper"]))
    assert abs(np.mean(held) - 0.9) < 3 * 0.3 / (len(held) / 2) ** 0.5
    assert abs(np.mean(dampings) - 0.4) < 4 * np.std(dampings, ddof=1) / 6**0.5 < 0.4


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("n_races", "seed"), [(12, 8), (12, 11), (30, 11)])
def test_a_few_random_results_leave_the_drift_and_the_forecasts_moderate(n_races, seed):
    X = pd.DataFrame(np.random.default_rng(seed).random((n_races, 3))).rank(axis=1)
    model = racer().fit(X.add_prefix("r").assign(date=range(n_races)))
    # The prior puts 99% of the drift's scale below 10, and noise tells little.
    assert model.drift_scale_ < 5 and model.damping_ <= 0.75
    assert model.forecast(at=n_races + 5).to_numpy().min() > 0.1


def test_only_the_automatic_damping_is_bounded():
    known = PlackettLuceEstimator.from_parameters(np.exp(np.arange(8)), damping=1.3)
    X = pd.DataFrame(known.sample(150, random_state=0)).assign(
        date=np.arange(150) // 15
    )
    assert racer().fit(X).damping_ == 0.75
    free = racer(damping="learned").fit(X)
    assert abs(free.damping_ - 1.3) < 4 * free.posterior_["damping"].std() < 0.55


def test_forecasts_scores_and_samples_are_one_distribution(season):
    model, X = season
    assert (model.inference_, model.unranked_) == ("laplace", "unknown")
    assert list(model.feature_names_in_) == list(X) and model.n_features_in_ == 14
    for at in "2021-01-01", "2024-01-01":
        pair = pd.DataFrame(
            {"r1": [1, 2], "rookie": [2, 1], "date": at}, columns=X.columns
        )
        chances = np.exp(model.score_samples(pair))
        assert chances.sum() == pytest.approx(1)
        assert_allclose(model.forecast(["r1", "rookie"], at=at)[1], chances, atol=0.03)
    wins = (model.sample(4000, random_state=0, complete=True) == 1).mean()
    assert_allclose(wins, model.forecast()[1], atol=0.04)
    full = model.impute(X.tail(2))
    assert_allclose(full.sum(axis=1), 13 * 14 / 2)
    assert list(full) == list(wins.index)


def test_uncertainty_grows_with_absence_and_is_greatest_for_newcomers(season):
    model, X = season

    def widths(at):
        table = model.summary(at=at)
        return (table["strength_upper"] - table["strength_lower"]).sort_index()

    early, now, later = widths(X["date"][40]), widths(None), widths("2030-01-01")
    assert early["r0"] < now["r0"] < now["rookie"] and "rookie" not in early
    assert (now < later).drop(["r0", "rookie"]).all()
    assert_frame_equal(model.summary(), model.summary(at=X["date"].max()))
    with pytest.warns(UserWarning, match="'stranger'.*newcomers"):
        chances = model.forecast(["stranger", "rookie"])
    assert_allclose(chances, 0.5, atol=0.04)


def test_an_earlier_field_is_by_default_those_who_had_raced(season):
    model, X = season
    field = model.forecast(at=X["date"][0]).index
    assert list(field) == list(X.iloc[0].dropna().index.drop("date"))


def test_a_score_depends_on_no_other_row_and_an_empty_race_is_certain(season):
    model, X = season
    rows = X[:3].assign(date=pd.to_datetime(["2030-01-01", "2030-01-01", "2031-01-01"]))
    rows.iloc[2, :12] = np.nan
    alone = [model.score(rows[i : i + 1]) for i in range(2)]
    assert_allclose(model.score_samples(rows), [*alone, 0], atol=1e-9)


def test_a_reversal_of_fortune_is_followed():
    X = pd.DataFrame([[1, 2, 3]] * 30 + [[3, 2, 1]] * 20, columns=list("abc"))
    model = racer().fit(X.assign(date=range(50)))
    assert list(model.summary().index) == list("cba")
    assert list(model.summary(at=10).index) == list("abc")


def test_newcomers_start_lower_if_earlier_ones_did():
    rng = np.random.default_rng(0)
    starts = np.arange(40) * 2 - 20
    age = np.arange(60)[:, None] - starts
    merits = rng.gumbel(size=age.shape) - 3 * np.exp(
        -(age.clip(0) + 9 * (starts < 0)) / 4
    )
    X = pd.DataFrame(np.where((age >= 0) & (age < 22), -merits, np.nan)).rank(axis=1)
    table = racer().fit(X.assign(date=range(60), new=np.nan)).summary()
    assert table.loc["new", "strength"] < -1


def test_the_history_is_plotted_and_stored(season):
    model, X = season
    table = model.history(["r3", "r0", "rookie"])
    assert list(table["time"]) == [t for x in ("r3", "r0") for t in X["date"][X[x] > 0]]
    then = model.summary(at=table["time"][5]).loc["r3", "strength"]
    assert table["strength"][5] == pytest.approx(then)
    shown = [
        x.get_text() for x in plotting.plot_history(model).get_legend().get_texts()
    ]
    plt.close("all")
    assert shown == list(model.summary().index.drop("rookie")[:5])
    stored = pickle.dumps(model)
    assert b"skpref._sampling" not in stored and b"skpref.ranking" not in stored
    assert pickle.loads(stored).score(X[:3]) == model.score(X[:3])


def test_row_order_copies_and_containers_change_nothing():
    X = SHORT.assign(date=SHORT["date"].to_numpy()[np.arange(14) // 2])  # Two a day.
    expected = racer().fit(X).weights_
    typed = X.assign(date=X["date"].dt.strftime("%d/%m/%Y"))
    for same in X[::-1], pd.concat([X, X]), pd.concat([X, X[-1:]]), typed:
        assert_array_equal(racer().fit(same).weights_, expected)
    assert_array_equal(racer(time=-1).fit(X.to_numpy()).weights_, expected)


def test_a_weight_equals_repeats_and_the_voters_of_a_poll_all_count():
    X = pd.DataFrame(SHORT.iloc[:, :3].fillna(9).rank(axis=1)).assign(
        date=np.arange(14) // 7
    )
    counts = np.arange(14) % 4 * 3
    weighted = racer().fit(X, sample_weight=counts)
    assert_array_equal(
        weighted.weights_, racer().fit(X.loc[X.index.repeat(counts)]).weights_
    )
    once = racer().fit(X[counts > 0])
    spreads = (
        x.posterior_["log_weights"].std(axis=(0, 1)).min() for x in (weighted, once)
    )
    assert next(spreads) < next(spreads)


def test_cross_validation_runs_in_time_order(season):
    X, folds = season[1][:60], TimeSeriesSplit(2)
    assert np.isfinite(cross_val_score(make_pipeline(racer()), X, cv=folds)).all()
    search = GridSearchCV(racer(), {"damping": [0.4, 4]}, cv=folds, refit=False)
    assert search.fit(X).best_params_ == {"damping": 0.4}


def test_a_refit_without_time_forgets_it():
    model = (
        racer().fit(SHORT).set_params(time=None, inference="auto", unranked="unknown")
    )
    model.set_params(n_iter=500).fit(SHORT.drop(columns="date"))
    assert (model.damping_, model.drift_scale_, model.n_features_in_) == (0, 0, 7)
    for call in (
        model.history,
        lambda: model.forecast(at=3),
        lambda: model.summary(at=3),
    ):
        with pytest.raises(ValueError, match="fitted with time"):
            call()


def test_questions_without_an_answer_are_refused(season):
    model, X = season
    for call, message in [
        (lambda: model.summary(at="2001-01-01"), "before the first race"),
        (lambda: model.forecast(["r1"], at="2001-01-01"), "before the first race"),
        (lambda: model.forecast(at=3), "as in fit: as dates"),
        (lambda: model.forecast(["r1", "r1"]), "none twice"),
        (lambda: model.score(X.drop(columns="date")), "date"),
        (lambda: goodness_of_fit(model, X), "TimeSeriesSplit"),
        (lambda: racer(inference="mcmc").fit(X), "limit is 1,100"),
        (lambda: racer(time="day").fit(X), "time must name one column"),
        (lambda: PlackettLuceEstimator().fit(X), "column of dates as its time"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def read(dates, **options):
    races = np.arange(len(dates)).repeat(2)
    sheet = {"race": races, "date": np.array(dates, object)[races]}
    sheet |= {"alternative": ["a", "b"] * len(dates), "rank": [1, 2] * len(dates)}
    options = {"id_column": "race", "time_column": "date"} | options
    return read_rankings(pd.DataFrame(sheet), "long", **options)


@pytest.mark.parametrize(
    "dates",
    [
        ["2021-03-14", "2021/2/1"],
        ["14/03/2021", "01/02/2021"],
        ["3/14/2021", " 2-1-2021"],
        ["14.3.2021 12:00 AM", "1.2.2021"],
        ["14 March 2021", "Feb 1st, 2021"],
        ["Sunday 14-Mar-2021", "2021-02-01T00:00Z"],
        [20210314, 20210201],
    ],
)
def test_dates_are_read_as_people_type_them_and_put_in_order(dates):
    results = read(dates)
    assert list(results.data["date"]) == list(
        pd.to_datetime(["2021-02-01", "2021-03-14"])
    )
    assert list(results.data) == ["date", *results.feature_names] == ["date", "a", "b"]
    assert list(results.ids) == ["1", "0"]


@pytest.mark.parametrize(
    ("date", "message"),
    [
        (None, "lacks a time"),
        (" ", "lacks a time"),
        ("01/02/2021", "day or the month"),
        ("14/03/21", "whole year"),
        ("14 March", "whole year"),
        ("30 February 2021", "must hold"),
    ],
)
def test_a_missing_or_ambiguous_date_is_refused_with_its_row(date, message):
    with pytest.raises(ValueError, match=message) as error:
        read(["2021-01-01", date])
    assert "on lines 4, 5" in str(error.value)
    with pytest.raises(ValueError, match=message) as error:
        racer().fit(SHORT[:2].assign(date=["2021-01-01", date]))
    assert "in rows 1" in str(error.value)


def test_the_order_of_day_and_month_is_one_for_a_column_and_for_later_dates():
    with pytest.raises(ValueError, match="'3/15/2021' on lines 6, 7"):
        read(["13/3/2021", "14/3/2021", "3/15/2021"])
    model = racer().fit(SHORT.assign(date=SHORT["date"].dt.strftime("%d/%m/%Y")))
    assert_frame_equal(model.summary(at="02/03/2020"), model.summary(at="2020-03-02"))


def test_a_race_entered_twice_is_read_once():
    sheet = pd.DataFrame({"day": 3, "alternative": ["a", "b"] * 2, "rank": [1, 2] * 2})
    races = read_rankings(sheet, "long", id_column="day", time_column="day").data
    assert races.to_numpy().tolist() == [[3, 1, 2]]


def test_a_race_has_one_date():
    sheet = pd.DataFrame(
        {"voter": 1, "day": [1, 2], "alternative": ["a", "b"], "rank": 1}
    )
    with pytest.raises(ValueError, match="Line 3 gives its ballot another time"):
        read_rankings(sheet, "long", time_column="day")
    with pytest.raises(ValueError, match="for layout='long'"):
        read_rankings(sheet, "ranks", time_column="day")

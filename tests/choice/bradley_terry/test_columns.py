"""Columns of teams, times and groups as users hold them, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpref import BradleyTerryClassifier

DAYS = pd.Series(pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"] * 2))
X = pd.DataFrame({"when": DAYS, "a": [*"xxyyzz"], "b": [*"yyzzxx"]})
WON, WEIGHTS = np.array([True, False] * 3), np.array([9, 3, 9, 3, 2, 10])


def fit(X=X, y=WON, weights=WEIGHTS, **parameters):
    parameters = {
        "time": "when",
        "inference": "laplace",
        "random_state": 0,
    } | parameters
    return BradleyTerryClassifier(n_iter=20, **parameters).fit(X, y, weights)


@pytest.fixture(scope="module")
def expected():
    return fit()


@pytest.mark.parametrize(
    "times",
    [
        DAYS.astype("M8[s]"),
        DAYS.astype(str),
        DAYS.astype(str).astype("category"),
        DAYS.dt.date,
        DAYS.dt.to_period("M"),
        DAYS.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        DAYS - DAYS[0],
        DAYS.dt.strftime("%Y%m%d").astype(int),
        DAYS.dt.strftime("%Y%m%d"),
        DAYS.dt.strftime("%Y%m").astype(int),
        DAYS.dt.day_of_year,
        DAYS.dt.day_of_year.astype(str),
        DAYS.dt.day_of_year * 86400.0 + 1.7e9,
    ],
)
@pytest.mark.filterwarnings("error")
def test_times_of_any_type_and_unit_give_the_same_fit(times, expected):
    model = fit(X.assign(when=times))
    assert_allclose(
        model.predict_proba(X.assign(when=times)), expected.predict_proba(X), atol=1e-4
    )
    assert_allclose(
        model.summary(at=times[1]), expected.summary(at="2024-02-01"), atol=1e-3
    )


def test_polars_keeps_large_ids_and_dates():
    polars, ids = (
        pytest.importorskip("polars"),
        {x: 2**53 + i for i, x in enumerate("xyz")},
    )
    columns = {side: X[side].map(ids).tolist() for side in "ab"} | {
        "when": DAYS.tolist()
    }
    model = fit(polars.DataFrame(columns))
    assert list(model.players_) == list(ids.values())
    assert list(model.history(ids["x"])["time"]) == list(DAYS[:3])
    with pytest.raises(
        ValueError, match=r"'when' of X must hold numbers.*as sides, time"
    ):
        fit(polars.DataFrame(columns), time=None)


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        (X.assign(when="01/02/2024"), {}, "'01/02/2024'.*format="),
        (X.assign(when=DAYS.where(DAYS.index > 0)), {}, "lacks a time in rows 0"),
        (X.assign(when=np.inf), {}, "finite numbers"),
        (X, {"time": "date"}, "time must name one column.*'when', 'a', 'b'"),
        (X, {"time": DAYS}, "a whole Series"),
        (X, {"group": "when"}, "'when' more than once"),
        (X, {"group": "a"}, "two columns of players besides"),
        (X.assign(g=[None, *"ppqqq"]), {"group": "g"}, "lacks a group in rows 0"),
        (X, {"sides": ["a"]}, "each of two sides"),
        (
            X.assign(a=None, c=""),
            {"sides": (["a", "c"], "b")},
            "side 'a', 'c' of X lacks",
        ),
        (X, {"drift": "slow"}, "drift must be"),
        (X, {"drift": (1, 0)}, "time to revert"),
        (X, {"inference": "ep"}, "inference must be one of"),
        (X, {"outcomes": "margin"}, "whole numbers"),
        (X, {"inference": "mcmc", "n_chains": 10**6}, "would keep"),
    ],
)
def test_mistakes_are_refused_with_the_fix(table, parameters, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **parameters)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit().summary(at="2023-01-01"), "before the first contest"),
        (lambda: fit().summary(at=2024), "as in fit: as dates"),
        (lambda: fit().predict(X.assign(when=3)), "as in fit: as dates"),
        (lambda: fit().summary(group="clay"), "fitted with group set"),
        (lambda: fit().history(["w"]), "'w', not seen in fit"),
        (lambda: fit().suggest_pairs(players="x"), "among 2 to"),
        (lambda: fit(X[["a", "b"]], time=None).history(), "fitted with time set"),
        (lambda: fit(time=None, group="when").summary(group=1), "Choose from groups_"),
    ],
)
def test_so_are_questions_that_the_fit_cannot_answer(call, message):
    with pytest.raises(ValueError, match=message):
        call()


LONG, RESULTS = X.iloc[np.arange(30) % 6], np.arange(30) % 4 > 0


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        (LONG.replace({"b": {"x": "X"}}), {}, r"capitals.*\['X', 'x'\]"),
        (LONG.assign(g=["Clay", "clay"] * 15), {"group": "g"}, "different groups"),
        (LONG.assign(g=1), {"group": "g"}, "in one group"),
    ],
)
def test_weak_columns_get_a_warning(table, parameters, message):
    with pytest.warns(UserWarning, match=message):
        fit(table, RESULTS, None, **parameters)


@pytest.mark.parametrize(
    ("left", "right"), [("é", "e\u0301"), ("x y", " x  y"), (1, "1"), (1, "1.0")]
)
@pytest.mark.filterwarnings("error")
def test_spellings_of_one_name_are_one_player(left, right, expected):
    table = X.astype({"a": object, "b": object})
    model = fit(table.replace({"a": {"x": left}, "b": {"x": right}}))
    assert_allclose(sorted(model.strengths_), sorted(expected.strengths_), 0, 1e-3)


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        ([0, 1], ["0", "1"]),
        (["0", "1"], [0, 1]),
        ([0.0, 1.0], ["0.0", "1.0"]),
        (["0", "1"], [0.0, 1.0]),
        (["clay", "grass"], ["Clay", "grass "]),
        (list(DAYS[:2]), ["2024-01-01", "2024-02-01"]),
    ],
)
def test_groups_are_known_in_another_type_or_spelling(fitted, asked):
    model = fit(X.assign(when=fitted * 3), time=None, group="when")
    known, other, new = (
        model.predict_proba(X.assign(when=x * 3)) for x in (fitted, asked, [7, 8])
    )
    assert_array_equal(other, known)
    assert abs(new - known).max() > 0.05
    assert model.summary(group=asked[1]).equals(model.summary(group=fitted[1]))


@pytest.mark.filterwarnings("error")
def test_so_are_players():
    table = X.replace({"x": "1", "y": "2", "z": "3"})
    model, numbers = fit(table), table.astype({"a": int, "b": float})
    assert_array_equal(model.predict_proba(numbers), model.predict_proba(table))


@pytest.mark.parametrize(
    "values",
    [
        np.arange(30),
        np.arange(30) * 7 % 11,
        np.arange(30) * 7 % 11 - 1,
        np.arange(30) % 3 + 1,
        np.arange(30) % 2 + 2020,
    ],
)
def test_ids_are_no_covariates_unless_they_are_listed(values):
    table = LONG.assign(n=values)
    with pytest.raises(ValueError, match=r"'n' of X look like ids.*covariates=\['n'\]"):
        fit(table, RESULTS, None)
    assert len(fit(table, RESULTS, None, covariates=["n"]).coef_) == 1
    without, ignoring = (
        fit(LONG, RESULTS, None),
        fit(table, RESULTS, None, covariates=[]),
    )
    assert_array_equal(ignoring.predict_proba(table), without.predict_proba(LONG))


def test_real_workers_and_prompts_are_no_covariates(cached):
    data = pd.read_csv(cached("paired/llmfao-workers.csv"))
    outcomes = {"left": "first", "right": "second", "tie": "draw"}
    for column in "worker", "prompt", "comparison":
        with pytest.raises(ValueError, match="look like ids"):
            table = data[["left", "right", column]]
            fit(table, data["winner"], None, time=None, outcomes=outcomes)


@pytest.mark.filterwarnings("error")
def test_true_covariates_pass_whatever_their_names():
    rng, table = np.random.default_rng(0), X.iloc[np.arange(600) % 6]
    table = table.assign(
        home=1,
        prompt=rng.integers(-9, 10, 600),
        round=rng.integers(5, size=600),
        cards=rng.geometric(0.6, 600) - 1,
        share=rng.random(600),
        miles=rng.integers(100, 900, 600),
    )
    model = fit(table, rng.logistic(table["miles"] / 200 - 2.5) > 0, None)
    assert model.coef_[-1] == pytest.approx(1 / 200, abs=0.0015)  # 3 standard errors.


@pytest.mark.parametrize("stray", ["1970-01-01", "2204-01-01"])
def test_a_stray_time_is_refused_unless_the_time_to_revert_is_given(stray):
    dates = pd.date_range("2024-01-01", periods=29, freq="W").astype(str)
    table = LONG.assign(when=[*dates, stray])
    with pytest.raises(ValueError, match=f"{stray}.* in rows 29 lie very far.*drift="):
        fit(table, RESULTS, None)
    assert fit(table, RESULTS, None, drift=("auto", 365)).drift_time_ == 365


def test_the_first_day_of_the_next_season_is_no_stray():
    hours = pd.date_range("2024-01-01", periods=29, freq="h")
    model = fit(LONG.assign(when=[*hours, pd.Timestamp("2025")]), RESULTS, None)
    assert model.history()["time"].max() == pd.Timestamp("2025")


def test_a_warm_start_refuses_only_the_new_contests():
    model, later = fit(warm_start=True), X.assign(when=DAYS + pd.Timedelta(days=90))
    with pytest.raises(
        ValueError, match=r"old contests with the new.*warm_start=False"
    ):
        model.fit(later, WON)
    assert len(model.set_params(warm_start=False).fit(later, WON).history()) == 9


def test_very_many_draws_of_strengths_are_cut():
    ring = np.c_[np.arange(2**11), np.roll(np.arange(2**11), 1)]
    model = BradleyTerryClassifier(inference="laplace", prior_scale=1, n_iter=10**9)
    model.fit(ring, ring[:, 0] % 2)
    assert model.posterior_["strengths"].shape == (4, 2**11, 2**11)

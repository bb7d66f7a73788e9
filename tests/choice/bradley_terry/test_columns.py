"""Columns of teams, times and groups as users hold them, and what is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from skpref import BradleyTerryClassifier
from skpref.choice._bradley_terry import _inference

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
        DAYS.dt.day_of_year,
        DAYS.dt.day_of_year.astype(str),
        DAYS.dt.day_of_year * 86400.0 + 1.7e9,
    ],
)
@pytest.mark.filterwarnings("error")
def test_times_of_any_type_and_unit_give_the_same_fit(times):
    model, expected = fit(X.assign(when=times)), fit()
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
        (X, {"time": "date"}, "time must give the label.*'when', 'a', 'b'"),
        (X, {"time": DAYS}, "a whole Series"),
        (X, {"group": "when"}, "'when' more than once"),
        (X, {"group": "a"}, "two columns of players besides"),
        (X.assign(g=[None, *"ppqqq"]), {"group": "g"}, "lacks a group in rows 0"),
        (X, {"sides": ["a"]}, "each of two sides"),
        (X.assign(c="x"), {"sides": (["a", "c"], "b")}, "listed twice in rows 0, 1"),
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


LONG = X.iloc[np.arange(30) % 6]


@pytest.mark.parametrize(
    ("table", "parameters", "message"),
    [
        (LONG.replace({"b": {"x": "X"}}), {}, r"capitals.*\['X', 'x'\]"),
        (LONG.replace({"a": {"x": "é"}, "b": {"x": "e\u0301"}}), {}, "Unicode form"),
        (LONG.assign(g=["Clay", "clay"] * 15), {"group": "g"}, "different groups"),
        (LONG.assign(n=np.arange(30) * 7 % 30), {}, "'n' look like ids or dates"),
        (LONG.assign(n=2020 + np.arange(30) % 3), {}, "'n' look like ids or dates"),
        (LONG.assign(matchId=np.arange(30) % 4), {}, "'matchId' look like ids"),
        (LONG.assign(when=[20231231, 20240101] * 15), {}, "dates written as numbers"),
        (LONG.assign(when=[*range(1990, 2019), 9999]), {}, "9999.* very far"),
        (LONG.assign(g=1), {"group": "g"}, "in one group"),
        (LONG.assign(g=np.arange(30)), {"group": "g"}, "No player has two contests"),
    ],
)
def test_doubtful_columns_get_a_warning(table, parameters, message):
    with pytest.warns(UserWarning, match=message):
        fit(table, np.arange(30) % 4 > 0, None, **parameters)


@pytest.mark.filterwarnings("error")
def test_true_covariates_get_none():
    table = LONG.assign(home=1, lead=np.arange(30) - 9, rest=np.arange(30) % 5)
    assert len(fit(table, np.arange(30) % 4 > 0, None).coef_) == 3


def test_a_warm_start_warns_if_it_gets_only_the_new_contests():
    model = fit(warm_start=True)
    with pytest.warns(UserWarning, match="earlier contests are forgotten"):
        model.fit(X.assign(when=DAYS + pd.Timedelta(days=90)), WON)


def test_very_many_players_get_fewer_draws(monkeypatch):
    monkeypatch.setattr(_inference, "_MAX_STRENGTHS", 3 * 400)
    model = BradleyTerryClassifier(time="when", inference="laplace").fit(X, WON)
    assert model.posterior_["strengths"].shape == (4, 100, 3)

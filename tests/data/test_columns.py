"""Frames of polars and Arrow give what the same frame of pandas gives."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

from skpref import (
    BradleyTerryClassifier,
    MixedLogitClassifier,
    OrderingEncoder,
    PlackettLuceRanker,
    WMDKNeighborsClassifier,
    to_orderings,
)
from skpref.datasets import read_rankings

BIG = 2**53
SHORT = {"n_iter": 4, "n_warmup": 0, "n_chains": 1, "random_state": 0}
SURVEY = {
    "who": [BIG] * 3 + [BIG + 1] * 3,
    "task": [1] * 6,
    "brand": ["b", "a", None, "a", "b", None],
    "wifi": [True, False, None, True, False, None],
    "price": [3, 5, None, 4, 2, None],
}
CHOSEN = [1, 0, 0, 0, 0, 1]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(params=["polars", "pyarrow", "pandas with Arrow types"])
def frame(request):
    if request.param == "polars":
        return pl.DataFrame
    table = pytest.importorskip("pyarrow").table
    if request.param == "pyarrow":
        return table
    return lambda columns: table(columns).to_pandas(types_mapper=pd.ArrowDtype)


def fit_survey(X):
    return MixedLogitClassifier(task="task", person="who", **SHORT).fit(X, CHOSEN)


def test_text_flags_gaps_and_large_ids(frame):
    model, expected = fit_survey(frame(SURVEY)), fit_survey(pd.DataFrame(SURVEY))
    assert model.people_.tolist() == [BIG, BIG + 1]
    assert list(model.feature_names_in_) == list(SURVEY)
    pd.testing.assert_frame_equal(model.summary(), expected.summary())
    assert_allclose(model.shares(frame(SURVEY)), expected.shares(pd.DataFrame(SURVEY)))
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame(dict(reversed(SURVEY.items()))))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128])
def test_large_ids_stay_distinct_beside_a_gap(dtype):
    X = pl.DataFrame(SURVEY).with_columns(pl.col("who").cast(dtype))
    assert fit_survey(X).people_.tolist() == [BIG, BIG + 1]
    ids = pl.Series([BIG, BIG, BIG, BIG + 1, BIG + 1, None], dtype=dtype)
    with pytest.raises(ValueError, match="'who' of X is NaN or blank in rows 5,"):
        fit_survey(X.with_columns(who=ids))


@pytest.mark.parametrize(
    ("dtype", "order"), [(pl.Enum(["b", "c", "a"]), "ba"), (pl.Categorical, "ab")]
)
def test_the_categories_of_polars_are_levels_in_their_order(dtype, order):
    X = pl.DataFrame(SURVEY).with_columns(pl.col("brand").cast(dtype))
    assert list(fit_survey(X).features_[:2]) == [f"brand={x}" for x in order]


@pytest.mark.parametrize("in_pandas", [False, True])
def test_an_arrow_dictionary_of_numbers_is_a_category(in_pandas):
    pa = pytest.importorskip("pyarrow")
    X = pa.table(SURVEY | {"brand": pa.array([7, 2, None] * 2).dictionary_encode()})
    model = fit_survey(X.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else X)
    assert list(model.features_[:2]) == ["brand=2", "brand=7"]


@pytest.mark.parametrize(
    "day",
    [
        lambda i: dt.date(2024, 5, i),
        lambda i: dt.datetime(2024, 5, i, 12),
        lambda i: pd.Timestamp(2024, 5, i, 12).tz_localize("Asia/Tokyo"),
    ],
)
def test_times_stay_times(frame, day):
    days = [day(i) for i in range(1, 7)]
    columns = {"a": [*"xyzxyz"], "b": [*"yzxzxy"], "day": days}
    found, expected = (
        BradleyTerryClassifier(time="day", **SHORT).fit(X, CHOSEN).history()
        for X in (frame(columns), pd.DataFrame(columns))
    )
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises((ValueError, TypeError), match="'day' of X must hold numbers"):
        PlackettLuceRanker(**SHORT).fit(frame({"day": days}), CHOSEN)


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", [pl.Series, lambda y: pl.DataFrame({"y": y})])
def test_a_polars_target(form):
    model = PlackettLuceRanker(**SHORT)
    for labels in [BIG, BIG + 1], ["a", "b"]:
        assert model.fit([[0], [1]], form(labels)).classes_.tolist() == labels
    with pytest.raises(ValueError, match="missing .* in rows 1"):
        model.fit([[0], [1]], form([BIG, None]))


def test_the_columns_of_ranks_name_the_alternatives(frame):
    y = frame({"bus": [1, 2, 1], "car": [2, 1, 2]})
    model = PlackettLuceRanker(**SHORT).fit(np.arange(3)[:, None], y)
    assert list(model.alternatives_) == ["bus", "car"]


def test_the_columns_of_several_labels_name_the_classes(frame):
    model = WMDKNeighborsClassifier(1, embeddings={"goal": [1, 0], "vote": [0, 1]})
    model.fit(["goal", "vote"], frame({"sport": [1, 0], "news": [0, 1]}))
    assert list(model.classes_) == ["sport", "news"]
    with pytest.raises(ValueError, match="not the labels of classes_"):
        model.partial_fit(["goal"], frame({"news": [0], "sport": [1]}))


def test_ballots_are_read_from_any_frame(frame):
    ranks = frame({"a": [BIG + 1, None], "b": [BIG, BIG]})
    assert to_orderings(ranks) == [["b", "a"], ["b"]]
    choices = frame({"first": [7, 8], "second": [8, None]})
    encoder = OrderingEncoder()
    assert_allclose(encoder.fit_transform(choices), [[1, 2], [np.nan, 1]])
    assert list(encoder.get_feature_names_out()) == ["7", "8"]
    votes = read_rankings(choices, "orderings")
    assert_allclose(votes.data, [[1, 2], [np.nan, 1]])
    assert votes.feature_names == ["7", "8"]


def test_a_batch_of_arrow_names_its_columns():
    batch = pytest.importorskip("pyarrow").record_batch({"a": [2], "b": [1]})
    assert to_orderings(batch) == [["b", "a"]]

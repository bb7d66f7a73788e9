import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import BaseEstimator

from skpref._data._columns import Labels, read_numbers, read_table, read_target

BIG = 2**53


def columns_of(X):
    columns, names = read_table(BaseEstimator(), X, True, 1)
    return dict(zip(names, columns, strict=True))


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128])
@pytest.mark.parametrize("last", [BIG, None])
def test_large_ids_in_a_polars_frame_stay_distinct(dtype, last):
    ids = pl.Series([BIG, BIG + 1, last], dtype=dtype)
    labels = Labels.read(columns_of(pl.DataFrame({"id": ids, "x": [0.5] * 3}))["id"])
    assert labels.values.tolist() == [BIG, BIG + 1]
    assert labels.codes.tolist() == [0, 1, 0 if last else -1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_times_in_a_polars_frame_stay_times(zone):
    when = pl.Series([dt.datetime(2024, 5, 1, 12), None]).dt.replace_time_zone(zone)
    found = columns_of(pl.DataFrame({"when": when, "day": when.dt.date(), "x": [1, 2]}))
    assert found["when"][0] == pd.Timestamp("2024-05-01 12:00", tz=zone)
    assert found["day"][0] == pd.Timestamp("2024-05-01")
    assert found["when"][1] is pd.NaT
    with pytest.raises(ValueError, match="must hold numbers"):
        read_numbers([found["when"]], ["when"], 2, "")


def test_text_flags_and_levels_in_a_polars_frame():
    size = pl.Series(["L", "S", None], dtype=pl.Enum(["S", "M", "L"]))
    kind = pl.Series(["b", None, "a"], dtype=pl.Categorical)
    X = pl.DataFrame({"size": size, "kind": kind, "flag": [True, None, False]})
    found = columns_of(X.with_columns(text=pl.lit("a")))
    assert found["size"].cat.categories.tolist() == ["S", "M", "L"]
    assert found["text"].tolist() == ["a"] * 3
    assert Labels.read(found["kind"]).codes.tolist() == [0, -1, 1]
    assert Labels.read(found["flag"]).missing().tolist() == [1]


@pytest.mark.filterwarnings("ignore:A column-vector y")
@pytest.mark.parametrize("form", [pl.Series, lambda y: pl.DataFrame({"y": y})])
def test_a_polars_target(form):
    assert read_target(form([BIG, BIG + 1]), 2).values.tolist() == [BIG, BIG + 1]
    assert read_target(form(["a", "b"]), 2).values.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="missing .* in rows 1"):
        read_target(form([BIG, None]), 2)


def test_polars_names_are_recorded_and_checked():
    estimator, X = BaseEstimator(), pl.DataFrame({"a": [1], "b": [2.0]})
    read_table(estimator, X, True, 1)
    assert np.array_equal(estimator.feature_names_in_, ["a", "b"])
    with pytest.raises(ValueError, match="same order"):
        read_table(estimator, X.select("b", "a"), False, 1)

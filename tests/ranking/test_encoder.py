import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.stats import rankdata
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import make_pipeline

from skpref import OrderingEncoder, PlackettLuceEstimator


def test_orderings_are_not_ranks():
    assert_array_equal(OrderingEncoder().fit_transform([[1, 2, 0]]) - 1, [[2, 0, 1]])


@given(st.integers(0, 10**6))
def test_round_trip(seed):
    X = oracles.random_ballots(seed, 5, 4)
    encoder = OrderingEncoder(alternatives=["d", 2, "a", "c"]).fit([["a"]])
    back = encoder.transform(encoder.inverse_transform(X))
    assert_array_equal(back, rankdata(X, "dense", axis=1, nan_policy="omit"))


def test_tables_of_choices_and_unknown_labels():
    table = pd.DataFrame({"first": ["b", "NA"], "second": ["NA", None]})
    encoder = OrderingEncoder().fit(table)
    assert_array_equal(encoder.transform(table), [[2, 1], [1, nan]])
    with pytest.raises(ValueError, match="Row 0 .* unknown label 'z'"):
        encoder.transform([["z"]])
    encoder.set_params(handle_unknown="ignore")
    assert_array_equal(encoder.transform([["z", "b"]]), [[nan, 2]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([["a"], ["b", {"a", "b"}]], "Row 1 .* repeats the label 'b'"),
        (["abc"], "list of labels"),
        ([{"a", "b"}], "list of labels"),
        ([["a", [["b"]]]], "no label"),
        ([[]], "at least one"),
    ],
)
def test_bad_orderings(X, message):
    with pytest.raises(ValueError, match=message):
        OrderingEncoder().fit(X)


def test_names_pass_through_a_pipeline():
    pipeline = make_pipeline(OrderingEncoder(), PlackettLuceEstimator(random_state=0))
    pipeline.set_output(transform="pandas")
    pipeline.fit([["b", "c", "a"], ["b", {"a", "c"}], ["c", "a"]] * 5)
    assert list(pipeline[-1].summary().index) == ["b", "c", "a"]
    assert set(
        pipeline[0].inverse_transform(pipeline[-1].sample(1, 0, complete=True))[0]
    ) == set("abc")


@pytest.mark.parametrize("columns", [["first", "second"], "ordering"])
def test_pandas_output_keeps_the_index(columns):
    table = pd.DataFrame(
        {"first": ["b", "a"], "second": ["a", None], "age": [30, 40]}, index=[7, 3]
    )
    table["ordering"] = [["b", "a"], ["a"]]
    steps = [("ranks", OrderingEncoder(), columns), ("rest", "passthrough", ["age"])]
    out = ColumnTransformer(steps).set_output(transform="pandas").fit_transform(table)
    assert list(out.index) == [7, 3]
    assert_array_equal(out, [[2, 1, 30], [1, nan, 40]])


@pytest.mark.filterwarnings("error")
def test_a_series_gives_what_a_list_does():
    orderings = [["b", {"a", "c"}], [], [("c", None), "b"], ["a"]]
    encoder = OrderingEncoder().fit(orderings)
    for rows in orderings, [[], []]:
        assert_array_equal(encoder.transform(pd.Series(rows)), encoder.transform(rows))

"""Ranks, names and numbers of voters, in each form in which users hold them."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from skpref import (
    MallowsEstimator,
    OrderingEncoder,
    PlackettLuceEstimator,
    RankingMixture,
    compare_rankings,
    goodness_of_fit,
    kendall_distance,
)
from skpref.datasets import read_preflib, write_preflib

SHORT = {"n_iter": 20, "n_warmup": 10, "n_chains": 1, "random_state": 0}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def frame(dtype):
    return lambda rows: pd.DataFrame(rows, dtype=object).astype(dtype)


def each_cell(convert, missing):
    return lambda rows: [[convert(x) if x else missing for x in row] for row in rows]


def masked(rows):
    return np.ma.masked_equal(each_cell(int, 0)(rows), 0)


WITH_GAPS = {
    "lists": list,
    "lists with NaN": each_cell(int, nan),
    "NumPy scalars": each_cell(np.int64, pd.NA),
    "digits": each_cell(str, None),
    "object array": lambda rows: np.array(rows, object),
    "masked": masked,
    "durations": lambda rows: pd.DataFrame(np.array(rows, "timedelta64[ns]")),
    "object": frame(object),
    "Int64": frame("Int64"),
    "string": frame("string"),
    "category": lambda rows: frame("Int64")(rows).astype("category"),
    "text category": lambda rows: frame("string")(rows).astype("category"),
    "mixed": frame({0: "Int64", 1: "string", 2: object}),
}


@pytest.mark.parametrize("offset", [0, 2**60, -(2**60)])
@pytest.mark.parametrize("form", WITH_GAPS)
def test_every_form_keeps_order_ties_and_gaps(form, offset, tmp_path):
    rows = [[3, 1, 2], [None, 2, 1], [1, None, 1]]
    X = WITH_GAPS[form](each_cell(lambda rank: rank + offset, None)(rows))
    assert_array_equal(kendall_distance([1, 2, 3], X), [2, 2, 1.5])
    encoder = OrderingEncoder().fit([[0, 1, 2]])
    assert encoder.inverse_transform(X) == [[1, 2, 0], [2, 1], [{0, 2}]]
    write_preflib(tmp_path / "a.toi", X)
    back = read_preflib(tmp_path / "a.toi", shuffle=False)
    assert_array_equal(back.data, np.array(rows, float))


@pytest.mark.parametrize("dtype", ["Float32", "Float64", "UInt8", "category"])
def test_narrow_nullable_types(dtype):
    X = pd.DataFrame([[3, 1, 2], [nan, 2, 1]]).astype(dtype)
    assert_array_equal(kendall_distance([3, 1, 2], X), [0, 2])


@pytest.mark.parametrize(
    "ranking",
    [
        np.array([3, 1, 2]) + 2**60,
        np.array([3, 1, 2], np.uint64) + np.uint64(2**63),
        [2**70 + 3, 2**70 + 1, 2**70 + 2],
        [2**60 + 1, 0.5, float(2**60)],
        pd.Series([3, 1, 2], dtype="Int64") + 2**60,
        (pd.Series([3, 1, 2], list("abc")) + 2**60).astype("category"),
    ],
)
def test_a_large_ranking_has_no_ties(ranking):
    assert kendall_distance(ranking, [1, 3, 2]) == 3
    assert kendall_distance([1, 3, 2], ranking) == 3
    model = MallowsEstimator.from_parameters(ranking, 0.5)
    assert_array_equal(model.central_ranking_, [3, 1, 2])


def test_large_integers_beside_a_column_of_floats():
    X = pd.DataFrame({"a": [2**60 + 1], "b": [2**60], "c": [0.5]})
    assert_array_equal(kendall_distance([1, 2, 3], X), [3])


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_labels_are_not_ranks(dtype):
    with pytest.raises(ValueError, match="use OrderingEncoder"):
        kendall_distance([1, 2], frame(dtype)([["a", "b"], ["b", None]]))


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize(
    "names",
    [
        pd.Index(list(np.array(["b", "c", "a"])), dtype=object),
        pd.Index([np.str_("b"), "c", "a"], dtype=object),
        pd.CategoricalIndex(["b", "c", "a"]),
        pd.Index(["b", "c", "a"], dtype="string"),
    ],
)
def test_any_string_label_is_a_name(names):
    X = pd.DataFrame([[1, 2, 3], [2, 1, 3]], columns=names)
    centre, swapped = X.iloc[0], X.iloc[:, ::-1]
    for model in (
        MallowsEstimator(**SHORT).fit(X),
        MallowsEstimator.from_parameters(centre, 0.5),
        PlackettLuceEstimator.from_parameters(centre),
    ):
        assert list(map(repr, model.feature_names_in_)) == ["'b'", "'c'", "'a'"]
        assert model.score(X) == model.score(X.set_axis(list("bca"), axis=1))
        with pytest.raises(ValueError, match="same order"):
            model.score(swapped)
    with pytest.raises(ValueError, match="same order"):
        kendall_distance(centre, swapped)
    with pytest.raises(ValueError, match="same order"):
        compare_rankings(X.to_numpy(), swapped, consensus=centre)


@pytest.mark.parametrize("voters", [[1e19, 1], [6e14, 6e14], [1e308, 1e308]])
def test_too_many_voters_are_refused(voters, tmp_path):
    X, model = [[1, 2], [2, 1]], MallowsEstimator.from_parameters([1, 2], 0.5)
    for call in (
        MallowsEstimator().fit,
        PlackettLuceEstimator().fit,
        RankingMixture(MallowsEstimator()).fit,
        model.score,
        lambda X, **options: compare_rankings(X, X, **options),
        lambda X, **options: goodness_of_fit(model, X, **options),
        lambda X, sample_weight: write_preflib(tmp_path / "a", X, counts=sample_weight),
    ):
        with pytest.raises(ValueError, match="limit of 1,000,000,000,000,000.*scale"):
            call(X, sample_weight=voters)


@pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])
def test_a_mixture_fits_the_most_voters_allowed(Model):
    mixture = RankingMixture(Model(**SHORT), n_init=1)
    mixture.fit([[1, 2, 3], [3, 2, 1]], sample_weight=[7e14, 3e14])
    assert mixture.score([[1, 2, 3]]) == pytest.approx(np.log(0.7), abs=0.01)


@pytest.mark.parametrize(("m", "limit"), [(2, 10**7), (250, 10**6)])
def test_simulated_voters_have_a_lower_limit(m, limit):
    model = MallowsEstimator.from_parameters(range(m), 0.5)
    with pytest.raises(ValueError, match=f"limit of {limit:,} .*random sample"):
        goodness_of_fit(model, [range(1, m + 1)], sample_weight=[limit + 1])

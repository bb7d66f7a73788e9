import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from skpref import MixedLogitClassifier
from skpref.datasets import best_worst_to_long, choices_to_long, read_rankings

WIDE = pd.DataFrame(
    {
        "id": [7, 7],
        "price.bus": [2, 3],
        "price.car": [5, np.nan],
        "price_sq.bus": [4, 9],
        "price_sq.car": [25, np.nan],
        "mode": ["car", "bus"],
    }
)
NAMES = ["price", "price_sq"]
SETS = pd.DataFrame(
    {"id": [7, 7], "shown": ["1; 2;10", "2;3;"], "best": [10, 2], "worst": [1, np.nan]}
)


def rows(survey):
    return survey.data.assign(y=survey.target).to_numpy().tolist()


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from(["{0}.{1}", "{0}{1}", "{1}_{0}", "{0} {1}"]))
def test_reshaping_undoes_a_pivot(seed, header):
    rng = np.random.default_rng(seed)
    task, option = np.indices((5, 11)).reshape(2, -1)
    long = pd.DataFrame({"task": task, "option": (option + 1).astype(str)})
    long = long.assign(price=rng.random(55), brand=rng.choice(["a", "b"], 55))
    picks = rng.random((5, 11)).argsort(axis=1)
    long["y"] = np.select([option == picks[task, 0], option == picks[task, 1]], [1, -1])
    long = long[(long["y"] != 0) | (task == 0) | (rng.random(55) < 0.7)]
    wide = long.pivot(index="task", columns="option", values=["price", "brand"])
    wide.columns = [header.format(*pair) for pair in wide.columns]
    wide = wide.assign(best=picks[:, 0] + 1.0, worst=picks[:, 1] + 1)
    survey = choices_to_long(wide, ["price", "brand"], "best", worst="worst")
    assert sorted(rows(survey)) == sorted(long.to_numpy().tolist())


@pytest.mark.parametrize(
    "table", [WIDE, WIDE.set_index("id"), pl.DataFrame(WIDE.to_dict("list"))]
)
def test_blank_options_were_not_offered_and_long_names_win(table):
    assert rows(choices_to_long(table, NAMES, "mode")) == [
        [7, 0, "bus", 2, 4, 0],
        [7, 0, "car", 5, 25, 1],
        [7, 1, "bus", 3, 9, 1],
    ]


def test_columns_may_be_given_and_flags_withhold_options():
    table = WIDE.fillna(0).assign(av_car=[1, 0])[
        ["price.bus", "price.car", "av_car", "mode"]
    ]
    columns = {"cost": {"bus": "price.bus", "car": "price.car"}}
    survey = choices_to_long(table, columns, "mode", available="av")
    assert rows(survey) == [[0, "bus", 2, 0], [0, "car", 5, 1], [1, "bus", 3, 1]]


def test_a_flag_is_zero_or_one():
    with pytest.raises(ValueError, match="'av_car' must say.*row 1 has 2"):
        choices_to_long(WIDE.assign(av_car=[1, 2]), NAMES, "mode", available="av")


@pytest.mark.filterwarnings("error")
def test_an_attribute_that_an_option_lacks_is_zero():
    survey = choices_to_long(WIDE.drop(columns="price_sq.car"), NAMES, "mode")
    assert survey.data["price_sq"].tolist() == [4, 0, 9]
    header = "cost_1 cost_2 cost_3 wait_2 wait_3 seat_1 seat_3 mode"
    table = pd.DataFrame([[4, 5, 6, 7, 8, "a", "b", 1]], columns=header.split())
    long = choices_to_long(table, ["cost", "wait", "seat"], "mode").data
    assert long["wait"].tolist() == [0, 7, 8]
    assert long["seat"].tolist() == ["a", "(absent)", "b"]


@pytest.mark.parametrize("slip", ["Price.car", "prise.car", "price.cars", "price.Car"])
def test_a_misspelt_header_is_no_absent_attribute(slip):
    table = WIDE.rename(columns={"price.car": slip})
    with pytest.raises(ValueError, match="There is no column .*attributes as a dict"):
        choices_to_long(table, NAMES, "mode")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_none_becomes_an_option_that_the_model_knows():
    table = WIDE[["price.bus", "price.car"]].assign(mode=["car", "stay"])
    survey = choices_to_long(table, "price", "mode", none="stay")
    assert survey.target.tolist() == [0, 1, 0, 0, 1]
    model = MixedLogitClassifier(task="task", n_iter=5, n_warmup=0, n_chains=1)
    names = model.fit(survey.data, survey.target).features_
    assert list(names) == ["option=bus", "option=car", "price", "(none)"]


@pytest.mark.parametrize(
    ("table", "shown"),
    [
        (SETS, "shown"),
        (SETS.assign(shown=[[1, 2, 10], [2, 3]]), "shown"),
        (SETS.drop(columns="shown").assign(a=[1, 2], b=[2, 3], c=[10, None]), [*"abc"]),
    ],
)
def test_best_worst_layouts(table, shown):
    survey = best_worst_to_long(table, shown)
    assert rows(survey) == [
        [7, 0, "1", -1],
        [7, 0, "2", 0],
        [7, 0, "10", 1],
        [7, 1, "2", 1],
        [7, 1, "3", 0],
    ]
    assert list(survey.data["item"].cat.categories) == ["1", "2", "3", "10"]


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (WIDE.assign(mode="car"), [NAMES, "mode"], "row 1 has 'car', and offers 'bus'"),
        (WIDE.assign(mode=None), [NAMES, "mode"], "In rows 0, 1, 'mode' names none"),
        (WIDE, [["time"], "mode"], "No column is named for 'time'"),
        (WIDE, [NAMES, "choice"], "chosen names 'choice'"),
        (WIDE.assign(price_bus=1), [NAMES, "mode"], "Both 'price.bus' and 'price_bus'"),
        (WIDE.assign(option=1), [NAMES, "mode"], "needs the column names 'option'"),
        (WIDE[:0], [NAMES, "mode"], "some rows"),
        (SETS.assign(worst=[10, 3]), ["shown"], "'worst' names none .* has '10'"),
        (SETS.assign(shown="1,2,10"), ["shown"], "Name what stands between them"),
        (SETS.assign(shown="1;2;10;2"), ["shown"], "Row 0 shows '2' twice"),
    ],
)
def test_mistakes_are_refused(table, arguments, message):
    reshape = best_worst_to_long if "shown" in table else choices_to_long
    with pytest.raises(ValueError, match=message):
        reshape(table, *arguments)


TASKS = pd.DataFrame(
    {
        "voter": ["1", "1", "1", "1", "11", "11"],
        "set": ["1", "1", "11", "11", "1", "1"],
        "alternative": [*"abacbc"],
        "rank": [1, 2, 2, 1, 1, 2],
    }
)


def test_a_ballots_id_may_span_two_columns():
    read = read_rankings(TASKS, "long", id_column=["voter", "set"])
    assert read.ids.tolist() == [("1", "1"), ("1", "11"), ("11", "1")]
    assert_array_equal(read.data, [[1, 2, np.nan], [2, np.nan, 1], [np.nan, 1, 2]])
    wide = pd.DataFrame(read.data).join(pd.DataFrame(read.ids.tolist(), None, [*"pq"]))
    again = read_rankings(wide, "ranks", id_column=["p", "q"])
    assert_array_equal(again.data, read.data)
    assert_array_equal(again.ids, read.ids)


def test_the_tasks_of_one_voter_are_not_thrown_away():
    advice = "twice. If voters answer several tasks.*id_column.*MixedLogitClassifier"
    with pytest.raises(ValueError, match=advice):
        read_rankings(TASKS, "long")

"""A whole ballot in one cell: what separates its names, and what stands beside them."""

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from skpref.datasets import read_rankings

pytestmark = pytest.mark.filterwarnings("error")
TREES = ["Ash", "Birch 2", "Cedar (old)"]
PLACES = [
    *(
        "{r}: {x}",
        "{r}:{x}",
        "{r}. {x}",
        "{r}) {x}",
        "({r}) {x}",
        "#{r} {x}",
        "{r} {x}",
    ),
    *("{r}={x}", "{r} - {x}", "Rank {r}: {x}", "{r}th choice: {x}"),
    *("{r}.) {x}", "{r}：{x}", "{r}—{x}", "{r}/ {x}", "{r}º {x}", "No. {r} {x}"),
    *("{x}: {r}", "{x}={r}", "{x} ({r})", "{x} - {r}", "{x} [{r}]"),
]


def read(cells, **options):
    return read_rankings(pd.DataFrame({"q": cells}), "list", **options)


def orders(votes):
    names = np.array(votes.feature_names)
    return [names[x.argsort()[: np.isfinite(x).sum()]].tolist() for x in votes.data]


@pytest.mark.parametrize("sep", [", ", ";", "\n"])
@pytest.mark.parametrize("form", PLACES)
def test_a_place_beside_each_name_is_its_rank(form, sep):
    X = rankdata(oracles.random_ballots(0, 30, 3), "min", axis=1, nan_policy="omit")
    X = X[np.isfinite(X).any(axis=1)].astype(float)
    # The names keep one order, so that only the places tell the ballots apart.
    pairs = ([(r, x) for r, x in zip(row, TREES, strict=True) if r == r] for row in X)
    votes = read([sep.join(form.format(r=int(r), x=x) for r, x in p) for p in pairs])
    assert votes.feature_names == TREES
    assert_array_equal(votes.data, X)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1: Ash, 2: Birch, 3: Cedar"], [[1, 2, 3]]),
        (["3: Cedar, 1: Ash, 2: Birch"], [[1, 2, 3]]),
        (
            ["1: Ash, 2: Birch, 3: Cedar", "1: Cedar, 2: Ash", None],
            [[1, 2, 3], [2, nan, 1]],
        ),
        (["First: Ash > Second: Birch=Cedar"] * 2, [[1, 2, 2]] * 2),
        (
            ["1. Ash > 2. undervote > 3. Cedar", "1. Birch"],
            [[1, nan, 3], [nan, 1, nan]],
        ),
    ],
)
def test_places_in_a_few_ballots(cells, expected):
    votes = read(cells)
    assert votes.feature_names == ["Ash", "Birch", "Cedar"]
    assert_array_equal(votes.data, expected)


def test_places_are_read_in_a_column_for_each_choice_too():
    frame = pd.DataFrame([["1. Ash", "2. Birch"], ["1. Birch", "2. Ash"]])
    assert read_rankings(frame, "orderings").data.tolist() == [[1, 2], [2, 1]]


def test_a_name_without_a_place_among_others_is_refused():
    with pytest.raises(ValueError, match="Line 3: 'Birch' has no place"):
        read(["1: Ash, 2: Birch", "1: Ash, Birch", "1: Birch, 2: Ash"])
    with pytest.raises(ValueError, match="Line 2: 'Ann' has no place"):
        read(["1: Lee, Ann, 2: Roe, Bob", "1: Roe, Bob, 2: Lee, Ann"])


def test_places_stand_before_times_and_between_spaces():
    ballots = [["9:00", "10:30"], ["10:30", "9:00"]]
    assert orders(read([f"1: {a}, 2: {b}" for a, b in ballots])) == ballots
    cells = [f"1. {a} 2. {b}" for a, b in ballots]
    assert orders(read(cells, list_separator=" ")) == ballots


@pytest.mark.parametrize("sep", [",", ", ", ";", "|"])
@pytest.mark.parametrize(
    "names",
    [
        ["<5 min", "5-10 min", ">10 min"],
        ["<=5 min", "5-10 min", ">=10 min"],
        ["wait < 5", "wait 5 to 10", "wait > 10"],
        ["1 star", "2 stars", "3 stars"],
        ["1 hour", "1 day", "2 weeks"],
        ["1:00 pm", "2:30 pm", "9:00"],
        ["1. Price", "2. Quality", "3. Speed"],
        ["1st Street", "2nd Avenue", "Room: 1"],
    ],
)
def test_signs_and_numbers_in_names_stay_there(names, sep):
    ballots = [names, names[::-1], names[1:] + names[:1]]
    assert orders(read([sep.join(ballot) for ballot in ballots])) == ballots


def test_one_ballot_is_split_only_if_its_separator_is_plain():
    assert orders(read(["<5 min,5-10 min,>10 min"])) == [
        ["<5 min", "5-10 min", ">10 min"]
    ]
    with pytest.raises(ValueError, match="both '>' and ','.*list_separator"):
        read(["wait <5,wait >10"])
    assert orders(read(["wait <5,wait >10"], list_separator=",")) == [
        ["wait <5", "wait >10"]
    ]


@settings(max_examples=15, derandomize=True)
@given(st.sampled_from([">", " > ", ";", "|", "\n"]), st.integers(0, 99))
def test_the_separator_is_the_sign_by_which_names_recur(sep, seed):
    names, rng = ["Lee, Ann", "Roe, Bob", "Ng", "Oz, Di"], np.random.default_rng(seed)
    ballots = [rng.permutation(names)[: rng.integers(2, 5)].tolist() for _ in range(12)]
    assert orders(read([sep.join(ballot) for ballot in ballots])) == ballots


@pytest.mark.parametrize(
    "rest", [[], ["ham  olive"], ["basil olive ham", "ham,egg olive"]]
)
def test_names_between_spaces_are_read_on_request(rest):
    cells = ["olive basil ham", *rest]
    with pytest.raises(ValueError, match="list_separator=' '"):
        read(cells)
    assert orders(read(cells, list_separator=" ")) == [cell.split() for cell in cells]


def test_ballots_between_spaces_are_no_alternatives_in_another_layout():
    frame = pd.DataFrame({"id": [1, 2], "q": ["olive basil ham", "ham olive basil"]})
    with pytest.raises(ValueError, match="layout='list' and list_separator=' '"):
        read_rankings(frame, "orderings", id_column="id")


@pytest.mark.parametrize("sep", ["->", " -> ", " --> ", " => ", " >> "])
def test_an_arrow_is_no_part_of_a_name(sep):
    ballots = [["Ash", "Birch", "Cedar"], ["Birch", "Ash"], ["Cedar", "Ash", "Birch"]]
    assert orders(read([sep.join(ballot) for ballot in ballots])) == ballots


@pytest.mark.parametrize("sep", [">", " > "])
def test_a_name_may_begin_with_the_separator(sep):
    ballots = [["<5 min", "5-10 min", ">10 min"], [">10 min", "<5 min"]]
    assert orders(read([sep.join(ballot) for ballot in ballots])) == ballots


def test_indifference_is_not_read_as_a_name():
    cells = ["A > B ~ C", "B > A", "C > A ~ B"]
    with pytest.raises(ValueError, match="tie_separator='~'"):
        read(cells)
    expected = [[1, 2, 2], [2, 1, nan], [2, 2, 1]]
    assert_array_equal(read(cells, tie_separator="~").data, expected)


def test_amounts_are_not_taken_for_places():
    names, cells = ["1 day", "2 days", "3 days"], ["1 day;2 days", "1 day;3 days"]
    with pytest.raises(ValueError, match="may begin with its place.*literal_values"):
        read(cells)
    assert read(cells, literal_values=names).feature_names == names

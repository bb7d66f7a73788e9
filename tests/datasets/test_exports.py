"""What survey tools, election offices, timekeepers and spreadsheets really write."""

import io
import re

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy import inf, nan
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from skpref import kendall_distance
from skpref.datasets import read_rankings

pytestmark = pytest.mark.filterwarnings("error")
CHOICES = "first,second,third\nAsh,Birch,Cedar\n"
LONG = "voter,alternative,rank\n"


@pytest.fixture
def read(tmp_path):
    def read(text, layout, **options):
        (tmp_path / "f").write_text(text.replace(" / ", "\n"), encoding="utf-8")
        return read_rankings(tmp_path / "f", layout, **options)

    return read


@pytest.mark.parametrize("code", [-99, -1, 99, 999, 0])
@pytest.mark.parametrize("spelling", ["{}", "{}.0"])
@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("a,b,c / 1,2,X / 3,1,2", "ranks"),
        (LONG + "1,a,1 / 1,b,2 / 1,c,X / 2,a,3 / 2,b,1 / 2,c,2", "long"),
    ],
)
def test_a_code_is_named_with_the_option(read, text, layout, code, spelling):
    text = text.replace("X", spelling.format(code))
    with pytest.raises(ValueError, match=rf"na_values=\[{code}\]"):
        read(text, layout)
    assert read(text, layout, literal_values=[code]).data[0, 2] == code
    for given in [code], str(code):
        assert_array_equal(read(text, layout, na_values=given).data[0], [1, 2, nan])
    assert_array_equal(read(text, layout, last_values=[code]).data[0], [1, 2, 3])


@pytest.mark.parametrize("marks", [["overvote", "undervote"], ["Over Vote", "skipped"]])
def test_an_election_offices_marks_are_no_candidates(read, marks):
    text = CHOICES + f"{marks[0]},Birch,{marks[1]}"
    votes = read(text + f" / Cedar,{marks[1]},{marks[1]}", "orderings")
    assert_array_equal(votes.data[1:], [[nan, 1, nan], [nan, nan, 1]])
    assert len(read(text, "orderings", literal_values=marks).feature_names) == 5


@pytest.mark.parametrize("marks", [["-", "-99"], ["Blank", "N/A"]])
def test_what_may_be_a_mark_or_a_name_is_refused_until_settled(read, marks):
    text = CHOICES + f"{marks[0]},Birch,{marks[1]}"
    advice = (
        re.escape(f"na_values={marks}") + ".*" + re.escape(f"literal_values={marks}")
    )
    with pytest.raises(ValueError, match=f"Line 3.*{advice}"):
        read(text, "orderings")
    assert_array_equal(read(text, "orderings", na_values=marks).data[1], [nan, 1, nan])
    assert len(read(text, "orderings", literal_values=marks).feature_names) == 5


@pytest.mark.parametrize("method", ["dense", "min", "ordinal"])
def test_partial_ranks_from_zero_raise_no_alarm(method):
    ranks = rankdata(
        oracles.random_ballots(0, 80, 5), method, axis=1, nan_policy="omit"
    )
    ranks = ranks[np.isfinite(ranks).any(axis=1)] - 1
    assert_array_equal(read_rankings(pd.DataFrame(ranks), "ranks").data, ranks)


def test_marks_in_the_long_layout_spare_names_that_look_like_ranks(read):
    text = LONG + "1,0,1 / 1,X,X / 1,NA,2 / 2,undervote,1 / 2,undervote,2"
    votes = read(text, "long", na_values=["0", "X", "NA", "undervote"])
    assert votes.feature_names == ["0", "NA", "X"]
    assert_array_equal(votes.data, [[1, 2, nan], [nan] * 3])


@pytest.mark.parametrize("joiner", ["|", "/", " = ", ";", " & "])
def test_overvotes_are_ties(read, joiner):
    text = CHOICES + f"Ash{joiner}Birch,,"
    with pytest.raises(ValueError, match=f"tie_separator='[{joiner.strip()}]'"):
        read(text, "orderings")
    name = f"Ash{joiner}Birch"
    assert name in read(text, "orderings", literal_values=name).feature_names
    votes = read(text + " / Cedar,,Ash", "orderings", tie_separator=joiner.strip())
    assert_array_equal(votes.data, [[1, 2, 3], [1, 1, nan], [2, nan, 1]])


@pytest.mark.parametrize(
    "names",
    [
        ["C", "C++", "C#"],
        ["A", "A-", "A*"],
        ["GPT-3.5", "GPT-35", "1.5", "15"],
        ["Gin", "Tonic", "Gin & Tonic"],
        ["Lee/Ng", "Lee/Oz", "Lee, Al", "Write-in"],
        ["0", "1", "99"],
        ["T1", "T2", "T3"],
        ["Home > Garden > Tools", "Home > Bath"],
        ["Disney", "Disney+", "None"],
    ],
)
@pytest.mark.parametrize("layout", ["orderings", "list"])
def test_names_that_only_look_odd_raise_no_alarm(names, layout):
    rows = [names, names[::-1]]
    frame = (
        pd.DataFrame(rows)
        if layout == "orderings"
        else pd.DataFrame({"q": map(";".join, rows)})
    )
    assert sorted(read_rankings(frame, layout).feature_names) == sorted(names)


@pytest.mark.parametrize(
    "slip", ["Birch.", "'Birch", "Birch`", "*Birch*", "Bir-ch", "birch!", "Birch\u200b"]
)
def test_a_slip_is_named_beside_its_twin(read, slip):
    text = f"first,second / {slip},Ash / Ash,Birch"
    with pytest.raises(ValueError, match=re.escape(f"'Birch' and {slip!r}")):
        read(text, "orderings")
    merged = read(text, "orderings", case_variants="merge")
    assert (merged.feature_names, merged.data.tolist()) == (
        ["Ash", "Birch"],
        [[2, 1], [1, 2]],
    )
    assert len(read(text, "orderings", case_variants="keep").feature_names) == 3


def test_twins_that_one_voter_ranks_stay_apart(read):
    for case_variants in "error", "merge":
        votes = read("p,q / Mother,Mother!", "orderings", case_variants=case_variants)
        assert votes.data.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "text",
    [
        "Order / Tea;Coffee;Water; / Water;Tea;",
        "Order / Tea; Coffee; Water / Water;;Tea",
        "Order / Tea>Coffee>Water / Water > Tea",
        "Order / Tea, Coffee, Water / Water,Tea",
        'Order / "Tea\nCoffee\nWater" / "Water\nTea"',
        'Order / Tea, "Coffee", Water / Water,"Tea"',
        "ID,Order / 1,Tea;Coffee;Water; / 2,Water;Tea;",
        'ID;Order / 1;"Tea;Coffee;Water;" / 2;"Water;Tea;"',
        "Drinks / Order / Tea;Coffee;Water; / Water;Tea;",
    ],
)
def test_a_ballot_in_one_cell(read, text):
    votes = read(text, "list", columns=["Order"])
    assert votes.feature_names == ["Coffee", "Tea", "Water"]
    assert_array_equal(votes.data, [[2, 1, 3], [nan, 2, 1]])


def test_ties_and_signs_in_lists(read):
    votes = read("id,q / 1,A>B=C / 2, / 3,C = A / 4,B", "list", id_column="id")
    assert_array_equal(votes.data, [[1, 2, 2], [nan] * 3, [1, nan, 1], [nan, 1, nan]])
    text = "q / >5 km;E=mc2;Lee, Al; / Lee, Al;>5 km;"
    with pytest.raises(ValueError, match="'E=mc2'.*tie_separator"):
        read(text, "list")
    names = read(text, "list", tie_separator="|").feature_names
    assert names == [">5 km", "E=mc2", "Lee, Al"]


@pytest.mark.parametrize(
    "row",
    [
        "2nd choice,3rd choice,1st choice",
        "2nd,3RD,1st (best)",
        "Second choice,Third,first preference",
        "Choice 2,Rank 3,#1",
        "2. Wahl,3e choix,1ª opción",
    ],
)
def test_places_in_words(read, row):
    assert read(f"a,b,c / {row}", "ranks").data.tolist() == [[2, 3, 1]]
    with pytest.raises(ValueError, match="layout='ranks'"):
        read(f"a,b,c / {row}", "orderings")


def test_the_first_mention_is_kept_on_request(read):
    text = CHOICES + "Ash,Ash,Ash / Birch,Birch,Ash / Ash,Ash|Cedar,Cedar"
    votes = read(text, "orderings", repeated="first", tie_separator="|")
    assert_array_equal(votes.data[1:], [[1, nan, nan], [2, 1, nan], [1, nan, 2]])
    votes = read(LONG + "1,a,3 / 1,b,2 / 1,a,1", "long", repeated="first")
    assert votes.data.tolist() == [[1, 2]]


@pytest.mark.parametrize("layout", ["ranks", "long"])
def test_non_finishers_tie_last_and_the_absent_stay_unknown(layout):
    rows = [[1, "DNF", "DSQ", None], [2, 7, inf, 1], ["DNF", "DNS", None, "DNF"]]
    frame = pd.DataFrame(rows, columns=list("abcd")).rename_axis("voter")
    if layout == "long":
        frame = frame.melt(None, None, "alternative", "rank", ignore_index=False)
    with pytest.raises(ValueError, match="'DNF'.*last_values"):
        read_rankings(frame, layout)
    votes = read_rankings(
        frame, layout, last_values=["DNF", "DSQ", inf], na_values="DNS"
    )
    assert_array_equal(votes.data, [[1, 2, 2, nan], [2, 7, 8, 1], [1, nan, nan, 1]])
    with pytest.raises(ValueError, match="last_values"):
        kendall_distance([1, 2], [[1, inf]])


@pytest.mark.parametrize("title", ["", "Poll\n", '"Our\npoll"\n'])
def test_the_suggested_skiprows_drops_the_row_that_was_named(read, title):
    text = title + 'id,note,a,b / x,"one\n\ntwo",1,2 / y,,2,1 / Total,"all\nof us",3,3'
    options = {"id_column": "id", "columns": ["a", "b"]}
    with pytest.raises(ValueError, match=f"Line {6 + title.count(chr(10))} ") as error:
        read(text, "ranks", skiprows=title.count("\n"), **options)
    suggested = re.findall(r"\d+", str(error.value))[1:]
    votes = read(text, "ranks", skiprows=map(int, suggested), **options)
    assert (votes.ids.tolist(), votes.data.tolist()) == (["x", "y"], [[1, 2], [2, 1]])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"dtype": str},
        {"dtype_backend": "numpy_nullable"},
        {"header": None},
        {"index_col": 0},
    ],
)
@pytest.mark.parametrize("title", ["", "Poll,,,\n"])
def test_a_frame_reads_as_its_file(title, options):
    if "index_col" in options:
        options = options | {"skiprows": title.count("\n")}
    text = title + "id,1st,2nd,3rd\n7,10,2,\n,,,\n8,2,,\n"
    frame = pd.read_csv(io.StringIO(text), **options)
    before = frame.copy()
    votes = read_rankings(frame, "orderings", id_column="id")
    assert (votes.feature_names, votes.ids.tolist()) == (["2", "10"], ["7", "8"])
    assert_array_equal(votes.data, [[2, 1], [1, nan]])
    assert frame.equals(before)


def test_an_array_is_no_table():
    with pytest.raises(TypeError, match="path or a DataFrame; got ndarray"):
        read_rankings(np.eye(2), "ranks")


@pytest.mark.parametrize(
    ("text", "layout", "options", "message"),
    [
        (CHOICES + "Ash,Ash,Ash", "orderings", {}, "'Ash' twice.*repeated='first'"),
        ("a,b,c,d / 1,2,0, / 1,0,0, / 1,0,,0", "ranks", {}, r"na_values=\[0\]"),
        ("p,q / (A),B / B,A", "orderings", {}, "differ only in punctuation"),
        ("q / A;B; / B;A;", "orderings", {}, "layout='list'"),
        ("i,q / 1,A;B; / 2,B;A;", "orderings", {"id_column": "i"}, "layout='list'"),
        ("i,q / 1,A>B / 2,B>A", "orderings", {"id_column": "i"}, "layout='list'"),
        ("i,q / 1,A>B", "list", {}, "one column.*columns"),
        ("i;q / 1;A;B", "list", {"columns": ["q"]}, "Line 2 has more cells"),
        ("A>B / B>A", "list", {}, "looks like a ballot"),
        ("Poll / q / A>B / B>A", "list", {}, "Line 2.*skiprows"),
        ("q / A>B / B;A", "list", {}, "both ';' and '>'"),
        ("q / A<B / B<A", "list", {}, "holds a list"),
        ("q / ['A', 'B']", "list", {}, "OrderingEncoder"),
        ("a,b / 2nd worst,Room 1", "ranks", {}, "'2nd worst' is not"),
        ('a,b / "1\n",2 / 2,1', "ranks", {"skiprows": [2]}, "inside the row.*line 2"),
        ('a,b / "1\n",2 / 2,x', "ranks", {}, "Line 4, column 'b'"),
        ("p,q / a,b / b,a / a,b", "orderings", {"columns": ["a", "b"]}, "must match"),
        (CHOICES, "orderings", {"last_values": ["DNF"]}, "last_values are ranks"),
        ("a,b / 1,2", "ranks", {"na_values": "x", "last_values": "x"}, "both hold 'x'"),
        ("a,b / 1,2", "ranks", {"tie_separator": "|"}, "tie_separator"),
        (CHOICES, "orderings", {"repeated": "last"}, "repeated must be"),
    ],
)
def test_an_ambiguous_file_is_not_read_in_silence(read, text, layout, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, layout, **options)

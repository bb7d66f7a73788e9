"""Exports that could pass for another layout, and lines that could pass for voters."""

import io
from itertools import product

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from skpref.datasets import read_rankings

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def read(tmp_path):
    def read(lines, layout, **options):
        (tmp_path / "f").write_text("\n".join(lines), encoding="utf-8")
        return read_rankings(tmp_path / "f", layout, **options)

    return read


@pytest.mark.parametrize(
    "form",
    [
        "{n}:{x}",
        "{n}: {x}",
        "{n}*{x}",
        "{n} x {x}",
        "{n} {x}",
        "{x} * {n}",
        "{x} ({n})",
    ],
)
@pytest.mark.parametrize(
    "ballots", [["A>B>C", "B>C=A"], ["1>2", "3>2"], ["A,B", "B,A"]]
)
def test_counts_joined_to_ballots_are_refused(read, form, ballots):
    lines = [form.format(n=n, x=x) for n, x in zip([12, 7], ballots, strict=True)]
    header, layout = ("first,second", "orderings") if "," in lines[0] else ("x", "list")
    with pytest.raises(ValueError, match="Line 2.*count of voters"):
        read([header, *lines], layout)


def test_the_advice_for_counts_reads_them(read):
    lines = ["12:A>B>C", "7:B>C", "2:C>A"]
    with pytest.raises(ValueError, match="header count:ballot"):
        read(lines, "list")
    poll = read(["count:ballot", *lines], "list", sep=":", count_column="count")
    assert poll.feature_names == ["A", "B", "C"] and len(poll.data) == 21


@pytest.mark.parametrize(
    "ballots",
    [
        ["10:30>11:00", "9:15>11:00"],
        ["7 Up>Cola", "7 Up>Tea>Cola"],
        ["12 Monkeys>Up", "2001: A Space Odyssey>12 Monkeys"],
        ["Up>Dune (1984)>Dune (2021)", "Dune (2021)>Dune (1984)"],
    ],
)
def test_names_may_hold_numbers(read, ballots):
    names = {name for ballot in ballots for name in ballot.split(">")}
    assert set(read(["x", *ballots], "list").feature_names) == names


@pytest.mark.parametrize("marks", [("0", "1"), ("", "X"), ("FALSE", "TRUE")])
@pytest.mark.parametrize(
    "form",
    [
        "{}:{}",
        "{}({})",
        "{}_{}",
        "{} - Rank {}",
        "{} [{}th choice]",
        "Choice {1}: {0}",
        "{1}. {0}",
    ],
)
def test_marks_give_the_ranks_and_are_refused_as_ranks(read, form, marks):
    X, names = oracles.random_ballots(0, 30, 3), ["Yew Jr.", "Ash 2", "Birch (Ind)"]
    X = rankdata(X, "dense", axis=1, nan_policy="omit").astype(float)
    cells = list(product(range(3), [2, 1, 3]))
    lines = [",".join(["id", *(form.format(names[a], r) for a, r in cells)])]
    for i, x in enumerate(X):
        lines.append(",".join([str(i), *(marks[int(x[a] == r)] for a, r in cells)]))
    votes = read(lines, "marks", id_column="id")
    assert votes.feature_names == names
    assert_array_equal(votes.data, X)
    with pytest.raises(ValueError, match="layout='marks'"):
        read(lines, "ranks", id_column="id")


def test_marks_that_are_repeated_or_unclear(read):
    lines = ["Rank 1 Plan 1,Rank 2 Plan 1,Rank 1 Plan 2,Rank 2 Plan 2", "1,1,0,0"]
    with pytest.raises(ValueError, match="Line 2.*'Plan 1' twice"):
        read(lines, "marks")
    assert_array_equal(read(lines, "marks", repeated="first").data, [[1, nan]])
    with pytest.raises(ValueError, match="Line 3.*'2'.*marked"):
        read([*lines, "1,0,2,0"], "marks")
    with pytest.raises(ValueError, match="each alternative at each rank"):
        read(["Ash:1,Ash:2,Birch:1", "1,0,0"], "marks")
    assert read([lines[0], "1,4,2,3"], "ranks").data.shape == (1, 4)


TABLES = {
    "ranks": ["id,a,b", "v1,1,2", "v2,2,1"],
    "orderings": ["id,first,second", "v1,Ash,Birch", "v2,Birch,Ash"],
    "list": ["id,ballot", "v1,Ash>Birch", "v2,Birch>Ash"],
}


@pytest.mark.parametrize("layout", TABLES)
@pytest.mark.parametrize(
    "footer", [["END"], ["Source: the council,"], ["---", "Exported 1 May"]]
)
def test_a_footer_is_named_with_the_lines_to_skip(read, layout, footer):
    lines, skip = [*TABLES[layout], "v3,", *footer], [4, 5][: len(footer)]
    with pytest.raises(
        ValueError, match=rf"Line 5 .* footer.*skiprows=\[{str(skip)[1:]}"
    ):
        read(lines, layout, id_column="id")
    votes = read(lines, layout, id_column="id", skiprows=skip)
    assert votes.ids.tolist() == ["v1", "v2", "v3"] and np.isnan(votes.data[2]).all()
    for n in 0, len(footer):
        assert (
            len(read(lines, layout, id_column="id", skipfooter=n).ids)
            == len(lines) - 1 - n
        )


@pytest.mark.parametrize("layout", TABLES)
def test_a_table_copied_from_markdown_reads_as_a_clean_one(read, layout):
    votes = read(["```csv", *TABLES[layout], "```"], layout, id_column="id")
    assert votes.data.tolist() == [[1, 2], [2, 1]]


def test_totals_are_refused_under_any_label_column(read):
    lines = ["when,a,b", "9:00,1,2", "9:05,2,1", "Total,3,3"]
    with pytest.raises(ValueError, match=r"totals.*skiprows=\[3\]"):
        read(lines, "ranks", columns=["a", "b"])


@pytest.mark.parametrize("layout", ["orderings", "list"])
def test_a_footer_does_not_become_an_alternative_in_silence(read, layout):
    lines = [line.split(",", 1)[1] for line in TABLES[layout]]
    with pytest.raises(ValueError, match="Line 4 .*footer"):
        read([*lines, "Source: us"], layout)
    assert read([*lines, "Birch"], layout).data.shape == (3, 2)
    lines = [line.replace("Birch", "O'Day") for line in lines[:2]]
    assert read([*lines, lines[1], "O'Day"], layout).data.shape == (3, 2)


@pytest.mark.parametrize(
    "header", ["Choice,Choice,Choice", "Q1,Q1,Q1", "1st,next,next"]
)
def test_a_frame_with_renamed_headers_reads_as_its_file(read, header):
    lines = [f"id,{header}", "1,Ash,Birch,Cedar", "2,Cedar,Ash,"]
    frame = pd.read_csv(io.StringIO("\n".join(lines)))
    expected = read(lines, "orderings", id_column="id").data
    assert_array_equal(read_rankings(frame, "orderings", id_column="id").data, expected)
    named = read_rankings(frame, "orderings", columns=frame.columns[1:])
    assert_array_equal(named.data, expected)


def test_a_renamed_alternative_is_refused_but_a_numbered_one_is_not():
    with pytest.raises(ValueError, match="repeats 'Ash'"):
        read_rankings(pd.read_csv(io.StringIO("Ash,Ash\n1,2")), "ranks")
    frame = pd.DataFrame({"Python 3": [1], "Python 3.1": [2]})
    assert read_rankings(frame, "ranks").feature_names == list(frame)


@pytest.mark.parametrize("sep", ",;")
@pytest.mark.parametrize("padding", [0, 2])
@pytest.mark.parametrize("options", [{}, {"id_column": "ballot"}])
def test_names_cut_at_the_separator_are_refused(read, sep, padding, options):
    rows = [row + "," * padding for row in ("1,1,2", "2,2,1")]
    lines = [line.replace(",", sep) for line in ("ballot,Lee, Ann,Roe, Bob", *rows)]
    with pytest.raises(ValueError, match="wider than every row.*Quote each name"):
        read(lines, "ranks", **options)
    with pytest.raises(ValueError, match="wider than every row"):
        frame = pd.read_csv(io.StringIO("\n".join(lines)), sep=sep)
        read_rankings(frame, "ranks", **options)
    quoted = read(['ballot,"Lee, Ann","Roe, Bob"', *rows], "ranks", id_column="ballot")
    assert quoted.feature_names == ["Lee, Ann", "Roe, Bob"]


@pytest.mark.parametrize(
    ("lines", "layout", "options"),
    [
        (["Name, if any,a,b,notes", "x,1,2,"], "ranks", {"columns": ["a", "b"]}),
        (["voter,Team, 2020,alternative,rank", "1,x,a,1"], "long", {}),
        (["Ward, no,1st,2nd", "x,a,b"], "orderings", {"columns": ["1st", "2nd"]}),
    ],
)
def test_a_cut_header_shifts_no_named_column(read, lines, layout, options):
    with pytest.raises(ValueError, match="wider than every row"):
        read(lines, layout, **options)


def test_short_rows_are_read_where_they_are_not_in_doubt(read):
    expected = [[1, 2, nan], [2, 1, nan]]
    assert_array_equal(read(["a,b,c", "1,2,", "2,1"], "ranks").data, expected)
    assert_array_equal(read(["a, b, c", "1, 2,", "2, 1,"], "ranks").data, expected)
    votes = read(["a,b,c,notes", "1,2", "2,1"], "ranks", columns=[*"abc"])
    assert_array_equal(votes.data, expected)
    assert read(["1st,2nd,3rd", "a,b", "b"], "orderings").feature_names == ["a", "b"]


@pytest.mark.parametrize("column", [range(1, 31), range(900, 0, -30), [1, 1, 2] * 10])
def test_an_undeclared_id_or_count_is_told_by_its_values(read, column):
    ranks = np.random.default_rng(0).random((30, 3)).argsort() + 1
    lines = ["x,a,b,c", *(",".join(map(str, row)) for row in np.c_[column, ranks])]
    with pytest.raises(ValueError, match="'x' looks like an id or a count"):
        read(lines, "ranks")
    assert read(lines, "ranks", columns=[*"xabc"]).data.shape == (30, 4)
    assert read(["count,id,voter", "1,2,3"], "ranks").data.shape == (1, 3)


def test_a_second_header_row_is_no_voter(read):
    lines = ["Q1_1,Q1_2", "Your favourite?,And next?", *["Ash,Birch", "Birch,Ash"] * 15]
    with pytest.raises(ValueError, match="Line 2.*may be a header.*skiprows"):
        read(lines, "orderings")
    assert read(lines, "orderings", skiprows=[1]).feature_names == ["Ash", "Birch"]

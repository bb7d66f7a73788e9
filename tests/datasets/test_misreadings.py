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
    "footer", [["```"], ["END"], ["Source: the council,"], ["---", "Exported 1 May"]]
)
def test_a_footer_is_named_with_the_lines_to_skip(read, layout, footer):
    lines, skip = [*TABLES[layout], "v3,", *footer], [4, 5][: len(footer)]
    with pytest.warns(
        UserWarning, match=rf"Line 5: .* footer.*skiprows=\[{str(skip)[1:]}"
    ):
        read(lines, layout, id_column="id")
    votes = read(lines, layout, id_column="id", skiprows=skip)
    assert votes.ids.tolist() == ["v1", "v2", "v3"] and np.isnan(votes.data[2]).all()


@pytest.mark.parametrize("layout", ["orderings", "list"])
def test_a_footer_does_not_become_an_alternative_in_silence(read, layout):
    lines = [line.split(",", 1)[1] for line in TABLES[layout]]
    with pytest.warns(UserWarning, match="Line 4: '```'.*footer"):
        read([*lines, "```"], layout)
    assert read([*lines, "Birch"], layout).data.shape == (3, 2)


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

import csv
import io
import random
from collections import Counter

import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.stats import rankdata

from skpref.datasets import read_blt, write_blt

pytestmark = pytest.mark.filterwarnings("error")
BALLOTS = "3 1\n4 1 2 3 0\n3 3 1 0\n0\n"
PLAIN = BALLOTS + '"A"\n"B"\n"C"\n"Title"\n'
NAMED = "".join(f"# ALTERNATIVE NAME {i}: {x}\n" for i, x in enumerate("ABC", 1))
FULL = """# A club's election
4 2        # Candidates and seats
-2 -4
(a7) 2 4 - 1 0
1 0
1.0 2=3 1 0  # "Quotes" in a comment
0
"Al #1"    # The first
"Bo ""B"" Lee"
"Cy" "Green"
Di O'Neil (Ind)
"The board"
"""


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "f").write_bytes(text.encode())
        return read_blt(tmp_path / "f", shuffle=False, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeff" + PLAIN.replace("\n", " \r\n\r\n"),
        PLAIN.replace(" ", "\t"),
        PLAIN.replace("\n", " "),
        PLAIN.replace(" 0\n", "\n"),
        PLAIN.replace("0\n3", "0 3"),
        PLAIN.replace('"', ""),
        BALLOTS + "A B C Title",
        BALLOTS + "“A”\n“B”\n“C”\n“Title”",
        NAMED + BALLOTS + '"Title"',
        BALLOTS + "# TITLE: Title\n" + NAMED,
        NAMED.replace(": ", ": Not ") + PLAIN,
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", ";;\n;;\n").replace('"', ""),
        PLAIN.replace(" ", ",").replace("\n", ",,\n"),
        PLAIN.replace('"', '"""'),
        (NAMED + BALLOTS + "Title\n").replace("\n", ",\n"),
    ],
)
def test_files_as_people_save_them(read, text):
    votes = read(text)
    assert_array_equal(votes.data, [[1, 2, 3]] * 4 + [[2, nan, 1]] * 3)
    assert (votes.feature_names, votes.title) == (["A", "B", "C"], "Title")
    assert (votes.n_seats, votes.withdrawn) == (1, [])


def test_every_part_of_the_format(read):
    votes = read(FULL, aggregate=True, as_frame=True)
    assert_array_equal(votes.data, [[2, nan, nan, 1], [nan] * 4, [2, 1, 1, nan]])
    assert votes.counts.tolist() == [2, 1, 1]
    assert list(votes.data) == ["Al #1", 'Bo "B" Lee', "Cy (Green)", "Di O'Neil (Ind)"]
    assert votes.withdrawn == ['Bo "B" Lee', "Di O'Neil (Ind)"]


@pytest.mark.parametrize("keeps_quotes", [False, True])
@pytest.mark.parametrize("party", ["Labour", "Labour, Co-op", ""])
@pytest.mark.parametrize("line", ['"{}" "{}"', "{} ({})"])
def test_a_trip_through_a_spreadsheet_changes_nothing(read, line, party, keeps_quotes):
    names = [("Ann LEE", "Green"), ("Bo NG", party), ("Cy O'DAY", "Ind")]
    lines = [*BALLOTS.splitlines(), *(line.format(*x) for x in names), '"Ward 5"']
    rows = [x.split(",") for x in lines] if keeps_quotes else list(csv.reader(lines))
    width, saved = max(map(len, rows)), io.StringIO()
    csv.writer(saved).writerows(row + [""] * (width - len(row)) for row in rows)
    found, plain = read(saved.getvalue()), read("\n".join(lines))
    assert found.feature_names == plain.feature_names
    assert (found.feature_names[0], found.title) == ("Ann LEE (Green)", "Ward 5")
    assert_array_equal(found.data, plain.data)


def test_random_ballots_come_back(read):
    X = oracles.random_ballots(0, 60, 3)
    blocks = ([np.flatnonzero(x == r) + 1 for r in np.unique(x[x == x])] for x in X)
    orders = (("=".join(map(str, block)) for block in ballot) for ballot in blocks)
    text = "".join(f"1 {' '.join(order)} 0\n" for order in orders)
    expected = rankdata(X, "dense", axis=1, nan_policy="omit").astype(np.float64)
    assert_array_equal(read(f"3 1\n{text}0\nA B C T").data, expected)


def test_the_first_mention_is_kept_on_request(read):
    text = PLAIN.replace("3 3 1 0", "1 3 3 1=3 0")
    with pytest.raises(ValueError, match="line 3.*id 3 is repeated.*repeated='first'"):
        read(text)
    assert_array_equal(read(text, repeated="first").data[-1], [2, nan, 1])


def test_a_title_is_not_taken_for_a_candidate(read):
    with pytest.raises(ValueError, match="found 'A', 'B', 'Title'. Pass title="):
        read(PLAIN.replace('"C"\n', ""))
    untitled = PLAIN.replace('"Title"\n', "")
    for votes in read(untitled, title="T"), read("# TITLE: T\n" + untitled):
        assert (votes.feature_names, votes.title) == (["A", "B", "C"], "T")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("3 3 1 0", "3 4 1 0"), "line 3.*id 4 is out of range"),
        (PLAIN.replace("3 3 1 0", "3 3 1"), "line 3.*does not end in 0"),
        (PLAIN.replace("3 3 1 0", "1 3 0 1 0"), "line 3.*skip a place"),
        (PLAIN.replace("3 3 1 0", "2.5 3 1 0"), "line 3.*whole number.*'2.5'"),
        (PLAIN.replace("3 1\n", "3 1\n-5\n"), "line 2.*id 5 is out of range"),
        (PLAIN.replace("\n0\n", "\n"), "line 3.*single 0"),
        (PLAIN[:18], "line 3.*truncated"),
        (BALLOTS + '"A"\n', "line 5.*3 names and a title"),
        (BALLOTS + "Al Lee\nBo Ng\n", "line 5.*3 names and a title"),
        (PLAIN + '"D"\n', "3 names and a title"),
        (PLAIN.replace('"B"', '"B'), "never closed"),
        (PLAIN.replace("3 1\n", f"{10**9} 1\n"), "limit"),
        ("a,b\n1,2\n", "read_rankings"),
        ("", "line 1: expected the numbers of candidates"),
        (NAMED.replace("E 2", "E 4") + BALLOTS, "lack or add ALTERNATIVE NAME 2, 4"),
        (PLAIN.replace("\n", ",\n").replace("4 1", "1,234 1"), "line 2.*'1,234'"),
    ],
)
def test_broken_files_are_refused_with_their_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_fuzzed_files_raise_only_value_error(read):
    rng, outcomes = random.Random(0), Counter()
    pieces = [*',;"#=()\n -.0129²', "", "9" * 25, "\n0\n"]
    for _ in range(1000):
        text = list(rng.choice([PLAIN, FULL, PLAIN.replace("\n", " ")]))
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(pieces)
        try:
            outcomes[read("".join(text), aggregate=True).data.ndim] += 1
        except ValueError:
            outcomes["refused"] += 1
    assert set(outcomes) == {2, "refused"}


TEXT = st.text('ab 0-=#"\u201c\u201d(),;:\n\\é', max_size=8)


@given(
    names=st.lists(TEXT, min_size=4, max_size=4), title=TEXT, seed=st.integers(0, 99)
)
@example(names=['Ann "Red"', '"Bo"', "# TITLE: x", ""], title='"Ward"', seed=0)
def test_what_is_written_is_read_back_whole(tmp_path_factory, names, title, seed):
    path, rng = tmp_path_factory.getbasetemp() / "out.blt", np.random.default_rng(seed)
    X = rng.choice([1, 2, 3, nan], (6, 4))
    X[0], X[1], counts = [4, 1, 3, 2], nan, rng.integers(1, 4, 6)
    write_blt(path, X, seats=2, counts=counts, feature_names=names, title=title)
    votes = read_blt(path)
    expected = rankdata(X, "dense", axis=1, nan_policy="omit").repeat(counts, axis=0)
    assert_array_equal(
        votes.data[np.lexsort(votes.data.T)], expected[np.lexsort(expected.T)]
    )
    texts = [text.replace("\n", " ").strip() for text in (*names, title)]
    assert [*votes.feature_names, votes.title] == texts and votes.n_seats == 2


def test_a_written_file_has_the_classic_layout(tmp_path):
    X = pd.DataFrame([[2, nan, 1], [1, 2, 3]], columns=list("ABC"))
    write_blt(tmp_path / "f", X, seats=1, counts=[3, 4], title="Title")
    assert (tmp_path / "f").read_text() == PLAIN
    write_blt(tmp_path / "f", X, seats=1, withdrawn=["C", "A"])
    assert read_blt(tmp_path / "f").withdrawn == ["A", "C"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seats": 3}, "only 2 candidates"),
        ({"counts": [0.5]}, "whole numbers"),
        ({"feature_names": ["a"]}, "name all 2"),
        ({"withdrawn": ["Zed"]}, "got 'Zed'"),
    ],
)
def test_a_refused_write_keeps_the_old_file(tmp_path, options, message):
    (tmp_path / "f").write_text("old")
    with pytest.raises(ValueError, match=message):
        write_blt(tmp_path / "f", [[1, 2]], **{"seats": 1} | options)
    assert (tmp_path / "f").read_text() == "old"

import random
import unicodedata
from collections import Counter

import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from skpref.datasets import read_rankings

NAMES = ["Café", "NA", "None", "東京"]
RANKS = [[3, 1, 2, nan], [3, 1, 2, nan], [nan, nan, 2, 1]]
FILES = {
    "ranks": "who,n,Café,NA,None,東京\nx,2,3,1,2,\ny,1,,NA,2,1\n",
    "orderings": "who,n,first,second,third\nx,2,NA,None,Café\ny,1,東京,None,\n",
    "list": "who,n,order\nx,2,NA>None>Café\ny,1,東京>None\n",
    "long": "who,n,alternative,rank\nx,2,NA,1\ny,1,None,2\n"
    "x,2,Café,3\nx,2,None,2\ny,1,東京,1\n",
}
ROLES = {"id_column": "who", "count_column": "n"}
CHANGES = {
    "clean": str,
    "mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces": lambda text: text.replace(",", " , "),
    "hard spaces": lambda text: text.replace(",", "\xa0,"),
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n,,,\n \n"),
    "trailing columns": lambda text: text.replace("\n", ",,\n"),
    "one trailing comma": lambda text: text.rstrip() + ",",
    "floats": lambda text: text.replace("1", "1.0").replace("2", "2.0"),
    "decimal commas": lambda text: text.replace(",", ";").replace("1", "1,0"),
    "quotes": lambda text: text.replace(",None", ', "None"'),
    "declared separator": lambda text: "sep=|\n" + text.replace(",", "|"),
    "declared under a mark": lambda text: "\ufeffsep=;\r\n" + text.replace(",", ";"),
    "titles": lambda text: '"Poll,\n2026"\nBy: us,,\n\n' + text.replace(",", ";"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
}


@pytest.fixture
def read(tmp_path):
    def read(text, layout, **options):
        (tmp_path / "f").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_rankings(tmp_path / "f", layout, **options)

    return read


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("layout", FILES)
@pytest.mark.parametrize("change", CHANGES)
def test_files_as_people_save_them(read, layout, change):
    votes = read(CHANGES[change](FILES[layout]), layout, **ROLES)
    assert_array_equal(votes.data, RANKS)
    assert votes.feature_names == NAMES
    assert votes.ids.tolist() == ["x", "x", "y"]


@pytest.mark.parametrize("layout", FILES)
@pytest.mark.parametrize("title", ["My survey", "My survey,,,", "Fruit, 2026", "a;b"])
@pytest.mark.filterwarnings("error")
def test_a_title_is_passed_over_or_else_refused(read, layout, title):
    text = f"{title}\n{FILES[layout]}"
    with pytest.raises(ValueError, match="skiprows"):
        read(text, layout)
    for skiprows in 0, 1:
        assert_array_equal(read(text, layout, skiprows=skiprows, **ROLES).data, RANKS)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_are_refused_until_named(read, encoding):
    raw = "Café,Thé\n1,2\n".encode(encoding)
    with pytest.raises(ValueError, match="encoding="):
        read(raw, "ranks")
    assert read(raw, "ranks", encoding=encoding).feature_names == ["Café", "Thé"]


def test_names_that_differ_in_case(read):
    text = "first,second\nus,UK\nUS,UK\nUK,US\n"
    with pytest.raises(ValueError, match="'US' and 'us'.*case_variants"):
        read(text, "orderings")
    merged = read(text, "orderings", case_variants="merge", aggregate=True)
    assert (merged.feature_names, merged.counts.tolist()) == (["UK", "US"], [2, 1])
    assert len(read(text, "orderings", case_variants="keep").feature_names) == 3


def test_commas_in_names_and_chosen_columns(read):
    text = "When;Lee, Al;Ng, Bo\nWhat time?;Rank;Rank\n9:00;2;-\n9:05;2;1\n"
    options = {"columns": ["Ng, Bo", "Lee, Al"], "na_values": ["-"], "skiprows": [1]}
    votes = read(text, "ranks", as_frame=True, **options)
    assert_array_equal(votes.data[["Lee, Al", "Ng, Bo"]], [[2, nan], [2, 1]])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ('id,"Lee, Al",Ng; Bo\nx,1,2', {}),
        ('id,Ng; Bo,"Lee, Al"\nx;y,2,1', {"columns": ["Lee, Al", "Ng; Bo"]}),
        ('id;Lee, Al;"Ng; Bo"\nx;1,0;2,0', {}),
        ("id\tLee, Al\tNg; Bo\nx, y; z\t1\t2", {}),
        ('"Lee, Al",Ng; Bo,id\n1,2,x;y', {"columns": ["Lee, Al", "Ng; Bo"]}),
        (
            '"Two\nlines";id;Lee, Al;"Ng; Bo"\n;x;1;2',
            {"columns": ["Lee, Al", "Ng; Bo"]},
        ),
        ('"Stray quote\n"id","Lee, Al","Ng; Bo"\nx,1,2', {"skiprows": 1}),
    ],
)
def test_names_may_hold_the_other_separators(read, text, options):
    votes = read(text, "ranks", id_column="id", **options)
    assert (votes.feature_names, votes.data.tolist()) == (
        ["Lee, Al", "Ng; Bo"],
        [[1, 2]],
    )


@pytest.mark.parametrize(
    ("text", "layout", "options", "message"),
    [
        ("a,b\n\n1,x\n", "ranks", {}, "Line 3, column 'b': 'x'.*na_values"),
        ("a,b\n1,inf\n", "ranks", {}, "Line 2"),
        ("a,a\n1,2\n", "ranks", {}, "repeats 'a'"),
        ("a,b\n1,2,3\n1,2\n", "ranks", {}, "Line 2 .* no header"),
        ("a|b\n1|2\n", "ranks", {}, "sep"),
        ('a,b\n"1,2\n', "ranks", {}, "quotes"),
        ("a,b\n", "ranks", {}, "no ballots"),
        ("n,a\n-1,2\n", "ranks", {"count_column": "n"}, "Line 2: the count"),
        ("n;a\n1.000;2\n", "ranks", {"count_column": "n"}, "Line 2: the count"),
        (f"n,a\n{10**12},2\n", "ranks", {"count_column": "n"}, "aggregate=True"),
        ("p,q\nx,y\nx,x\n", "orderings", {}, "Line 3.*'x' twice"),
        ("2nd,1st\nx,y\n", "orderings", {}, "in order, in columns"),
        ("first,second,notes\nx,y,ok\n", "orderings", {}, "in order, in columns"),
        ("My,poll\nfirst,second\nx,y\n", "orderings", {}, "Line 2.*skiprows"),
        ("i,a\nx,1\nTotal,1\n", "ranks", {"id_column": "i"}, r"skiprows=\[2\]"),
        ("x,y\ny,x\n", "orderings", {}, "looks like a ballot"),
        ("1,2,3\n2,3,1\n", "orderings", {}, "looks like a ballot"),
        ("voter,alternative,rank\n1,a,1\n1,a,2\n", "long", {}, "Line 3.*twice"),
        ("voter,alternative,rank\n,a,1\n", "long", {}, "Line 2 has nothing"),
        ("voter,item,rank\n1,a,1\n", "long", {}, "alternative_column.*'item'"),
        (FILES["long"] + "y,5,NA,3", "long", ROLES, "Line 7.*another count"),
        ("a,b\n1,2\n", "wide", {}, "layout must be one of"),
    ],
)
def test_bad_files_are_refused_with_the_cause(read, text, layout, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, layout, **options)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("layout", FILES)
def test_fuzzed_files_raise_only_value_error(read, layout):
    rng, outcomes = random.Random(0), Counter()
    pieces = [*',;\t"\n\r -.01²٣\0', "", "9" * 25, "1e99", "NA"]
    for _ in range(250):
        text = list(FILES[layout])
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(pieces)
        try:
            outcomes[read("".join(text), layout, **ROLES).data.ndim] += 1
        except ValueError:
            outcomes["refused"] += 1
    assert set(outcomes) == {2, "refused"}


def test_nascar(real_ballots):
    X = real_ballots("nascar2002.csv")
    assert X.shape == (36, 87)
    assert (np.isfinite(X).sum(axis=1) == 43).all()
    assert X[0, [82, 17, 19]].tolist() == [1, 2, 3]

import random
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from preflibtools.instances import OrdinalInstance, sanity
from scipy.stats import rankdata

from skpref.datasets import read_preflib, write_preflib

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
NAMES = ["Smith, Jo", "Éa: 東", "NA"]
CURRENT = """# DATA TYPE: toi
# NUMBER ALTERNATIVES: 3
# NUMBER VOTERS: 4
# ALTERNATIVE NAME 1: Smith, Jo
# ALTERNATIVE NAME 2: Éa: 東
# ALTERNATIVE NAME 3: NA
2: 2,3,1
1: {3,1},2
1: 3
"""
OLD = "3\n1,Smith, Jo\n2,Éa: 東\n3,NA\n4,4,3\n2,2,3,1\n1,{3,1},2\n1,3\n"
RANKS = [[3, 1, 2], [3, 1, 2], [1, 2, 1], [nan, nan, 1]]


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "f").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_preflib(tmp_path / "f", shuffle=False, **options)

    return read


def as_orders(votes):
    orders = Counter()
    for row, count in zip(votes.data, votes.counts, strict=True):
        levels = np.unique(row[~np.isnan(row)])
        orders[tuple(frozenset(np.flatnonzero(row == r) + 1) for r in levels)] += count
    return orders


def assert_same_as_preflibtools(path):
    ours, theirs = read_preflib(path, aggregate=True), OrdinalInstance(str(path))
    assert {order: n for order, n in as_orders(ours).items() if order} == {
        tuple(map(frozenset, order)): n for order, n in theirs.multiplicity.items()
    }
    assert ours.feature_names == list(theirs.alternatives_name.values())


@pytest.mark.parametrize("text", [CURRENT, OLD])
@pytest.mark.parametrize(
    "change",
    [
        str,
        str.rstrip,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: (
            "\n" + text.replace("\n", " \n\n\t").replace("{3,1}", " { 3 , 1 } ")
        ),
    ],
)
def test_files_as_people_save_them(read, text, change):
    votes = read(change(text))
    assert_array_equal(votes.data, RANKS)
    assert votes.feature_names == NAMES
    assert votes.counts.tolist() == [1, 1, 1, 1]


def test_aggregate_merges_equal_rows(read):
    votes = read(
        CURRENT.replace("1: 3\n", "1: 2,3,1\n0: 1\n"), aggregate=True, as_frame=True
    )
    assert_array_equal(votes.data[NAMES], RANKS[1:3])
    assert votes.counts.tolist() == [3, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CURRENT.replace("1: 3\n", ""), "line 8.*up to 3.*promises 4.*truncated"),
        (OLD.replace("\n1,3\n", ""), "line 7.*promises 4"),
        (OLD[:8], "line 2.*truncated"),
        (CURRENT.replace("2,3,1", "2,4,1"), "line 7.*out of range"),
        (CURRENT.replace("2,3,1", "2,0,1"), "line 7.*out of range"),
        (CURRENT.replace("{3,1},2", "{3,1},3"), "line 8.*repeated"),
        (CURRENT.replace("{3,1}", "{3,1"), "line 8.*'{3'"),
        (CURRENT.replace("{3,1}", "3,1}"), "line 8.*'1}'"),
        (CURRENT.replace("toi", "toc"), "line 9.*complete"),
        (CURRENT.replace("toi", "cat"), "line 1.*does not hold rankings"),
        (CURRENT.encode("utf-16"), "encoding="),
        ("a,b\n1,2\n", "read_rankings"),
        ("", "empty"),
    ],
)
def test_broken_files_are_refused_with_their_line(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_huge_claims_are_refused_without_allocating(read, tmp_path):
    many = f"# NUMBER ALTERNATIVES: 3\n{10**12}: 1,2\n"
    tracemalloc.start()
    with pytest.raises(ValueError, match="aggregate=True"):
        read(many)
    for text in f"# NUMBER ALTERNATIVES: {10**9}\n1: 1\n", f"{10**9}\n1,a\n":
        with pytest.raises(ValueError, match="limit"):
            read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert read(many, aggregate=True).counts.tolist() == [10**12]
    with (tmp_path / "sparse").open("wb") as file:
        file.truncate(500 * 2**20 + 1)
    with pytest.raises(ValueError, match="larger than the limit"):
        read_preflib(tmp_path / "sparse")


def test_fuzzed_files_raise_only_value_error(read):
    rng, outcomes = random.Random(0), Counter()
    pieces = [*"{},:#\n -01239²\0", "", "9" * 25, "1e3", "# NUMBER VOTERS: "]
    for _ in range(1500):
        text = list(rng.choice([CURRENT, OLD]))
        for _ in range(rng.randint(1, 3)):
            text[rng.randrange(len(text))] = rng.choice(pieces)
        try:
            outcomes[read("".join(text)).data.ndim] += 1
        except ValueError:
            outcomes["refused"] += 1
    assert set(outcomes) == {2, "refused"}


@pytest.mark.parametrize(
    "name",
    [
        "00001-00000001.soi",
        "00005-00000002.toi",
        "00006-00000027.toc",
        "00015-00000002.soc",
        "00028-00000001.soi",
        "00034-00000001.soi",
    ],
)
def test_real_files_equal_preflibtools_and_come_back_whole(cached, name, tmp_path):
    votes = read_preflib(cached(f"preflib/{name}"), aggregate=True)
    write_preflib(tmp_path / "copy", votes.data, counts=votes.counts)
    assert_array_equal(read_preflib(tmp_path / "copy", aggregate=True).data, votes.data)
    assert_same_as_preflibtools(cached(f"preflib/{name}"))


def test_written_files_round_trip(tmp_path):
    X = np.vstack([oracles.random_ballots(0, 40, 3), [nan] * 3])
    counts, path = np.arange(41) % 3, tmp_path / "out.toi"
    write_preflib(path, pd.DataFrame(X, columns=NAMES), counts=counts)
    back = read_preflib(path)
    dense = rankdata(X.repeat(counts, axis=0), "dense", axis=1, nan_policy="omit")
    assert Counter(map(str, back.data)) == Counter(map(str, dense.astype(float)))
    assert back.feature_names == NAMES
    assert_same_as_preflibtools(path)


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r", "\u2028", "\x85"])
def test_a_line_break_in_a_name_adds_no_ballot(tmp_path, line_break):
    names = [f"a{line_break}9: 2,1", "b"]
    write_preflib(tmp_path / "a.soc", [[1, 2]], feature_names=names)
    back = read_preflib(tmp_path / "a.soc")
    assert (back.data.tolist(), back.feature_names) == ([[1, 2]], ["a 9: 2,1", "b"])


def test_a_failed_write_keeps_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "a.soc"
    path.write_text("old")
    with pytest.raises(ValueError, match=r"\.toi"):
        write_preflib(path, RANKS)

    def full_disk(self, text, **options):
        self.write_bytes(text[:9].encode())
        raise OSError("disk full")

    monkeypatch.setattr(Path, "write_text", full_disk)
    with pytest.raises(OSError, match="disk full"):
        write_preflib(path, [[1, 2]])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "text",
    [
        "3\n0,Smith, Jo\n1,Éa: 東\n2,NA\n4,4,3\n2,1,2,0\n1,{2,0},1\n1,2\n",
        CURRENT.replace("ME 1", "ME 0")
        .replace("ME 2", "ME 1")
        .replace("ME 3", "ME 2")[: CURRENT.index("2: 2,3")]
        + "2: 1,2,0\n1: {2,0},1\n1: 2\n",
    ],
)
def test_ids_may_start_at_zero(read, text):
    assert_array_equal(read(text).data, RANKS)
    assert read(text).feature_names == NAMES
    with pytest.raises(ValueError, match="id 3 is out of range; ids go from 0 to 2"):
        read(text.replace("{2,0}", "{3,0}"))


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ([2, 1, 3], "soc"),
        ([nan, nan, nan], "soc"),
        ([2, 1, nan], "soi"),
        ([2, 1, 2], "toc"),
        ([1, 1, nan], "toi"),
    ],
)
def test_the_most_restrictive_type_is_written(tmp_path, row, kind):
    X, path = [[1, 2, 3], row, [10, 20, 30]], tmp_path / f"a.{kind}"
    write_preflib(path, X, modification_type="synthetic")
    written = OrdinalInstance(str(path))
    assert written.modification_type == "synthetic"
    assert written.data_type == written.infer_type() == kind
    assert sanity.metadata(written) == sanity.orders(written) == []
    write_preflib(tmp_path / "b.toi", X)
    assert f"# DATA TYPE: {kind}\n" in (tmp_path / "b.toi").read_text()


def test_files_of_the_first_release_open_whole(read):
    """It wrote empty ballots as rows, and allowed equal names and a looser type."""
    text = CURRENT.replace("Éa: 東", "NA").replace("VOTERS: 4", "VOTERS: 6") + "2: \n"
    votes = read("# MODIFICATION TYPE: \n" + text)
    assert_array_equal(votes.data, RANKS + [[nan] * 3] * 2)
    assert votes.feature_names == ["Smith, Jo", "NA", "NA"]


@pytest.mark.parametrize("names", [["a", "a"], ["a", " a "], [1, "1"], ["a b", "a\nb"]])
def test_no_file_has_duplicate_names_or_only_empty_ballots(tmp_path, names):
    with pytest.raises(ValueError, match="duplicate names.*feature_names"):
        write_preflib(tmp_path / "a.soc", [[1, 2]], feature_names=names)
    with pytest.raises(ValueError, match="nothing to write"):
        write_preflib(tmp_path / "a.soc", [[nan, nan]])
    assert list(tmp_path.iterdir()) == []

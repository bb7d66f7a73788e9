"""Vector files as other tools and other countries write them."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skpref import WCDTransformer

KeyedVectors = pytest.importorskip("gensim.models").KeyedVectors
pytestmark = pytest.mark.filterwarnings("error")
TEXT, ROWS = "cat 0.5 0.25\ncar 1.0 1.00\n", [[0.5, 0.25], [1, 1]]


@pytest.fixture
def load(tmp_path):
    def load(text, words=("cat", "car")):
        """Return the vectors of some words in a file with this content."""
        (tmp_path / "v").write_bytes(text if isinstance(text, bytes) else text.encode())
        model = WCDTransformer(embeddings=tmp_path / "v", normalize=False)
        return model.fit_transform([[word] for word in words])

    return load


@pytest.mark.parametrize("header", ["", "2 2\n"])
@pytest.mark.parametrize(
    ("old", "new"),
    [(".", ","), (" ", "\t"), ("t ", "t\t"), (" ", "  "), ("\n", "\t\r\n\r\n")],
)
def test_commas_tabs_and_blank_lines(load, header, old, new):
    assert_array_equal(load((header + TEXT).replace(old, new)), ROWS)


@pytest.mark.parametrize("header", ["", "3 2\n"])
@pytest.mark.parametrize(
    "word", [". . .", "at a@b.c", "a\xa0b", "route 66", "1,5", "", "cat\r"]
)
@pytest.mark.parametrize("place", [0, 2])
def test_an_odd_word_loads_with_the_others(load, header, word, place):
    lines = TEXT.splitlines()
    if word == "route 66" and not header:
        place += 1  # The first row would say that a vector has three numbers.
    lines.insert(place, f"{word} 0.125 -2.0")
    vectors = load(header + "\n".join(lines), ["cat", "car", word])
    assert_array_equal(vectors, [*ROWS, [0.125, -2]])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("2 2\ncat,0.5,0.25\ncar,1.0,1.00\n", 2),
        ("2 2\ncafé;0,5;0,25\ncar;1,0;1,00\n", 2),
        ("2 2\ncat 0.5 \u22120.25\ncar 1.0 1.00\n", 2),
        ("2 2\ncat [0.5 0.25]\ncar [1.0 1.00]\n", 2),
        ("2 3\n" + TEXT, 2),
        ("2 1\n" + TEXT, 2),
        (TEXT + "cow 1.0\n", 3),
        (TEXT + "cow 1 2 3\n", 3),
        (TEXT + "cow 1.0 2.0 dog 3.0 4.0\n", 3),
        ("word x y\n" + TEXT, 1),
        (("2 2\n" + TEXT).encode("utf-16"), 1),
    ],
)
def test_other_text_is_refused_with_its_line(load, text, line):
    with pytest.raises(ValueError, match=f"line {line} must be a word"):
        load(text)


@pytest.mark.parametrize("binary", [True, False])
def test_words_cut_in_mid_character_hide_no_other(load, binary):
    words = [b"cat\xe6\x9d", b"cat\xe6", b"cat"]
    rows = np.array([[1, 2], [3, 4], [5, 6]], "<f4")
    cells = [row.tobytes() if binary else b"%f %f" % tuple(row) for row in rows]
    lines = [b"%s %s\n" % pair for pair in zip(words, cells, strict=True)]
    with pytest.warns(UserWarning, match="2 of the 3 words.*not UTF-8"):
        assert_array_equal(load(b"3 2\n" + b"".join(lines), ["cat"]), [[5, 6]])


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("dim", [2, 5, 300])
def test_random_files_equal_gensims_reading(load, tmp_path, binary, dim):
    rng, path = np.random.default_rng(dim), str(tmp_path / "gensim")
    for _ in range(20):
        vectors = KeyedVectors(dim)
        vectors.add_vectors(["7", "東京", "nan"], rng.normal(size=(3, dim)))
        vectors.save_word2vec_format(path, binary=binary)
        found = load((tmp_path / "gensim").read_bytes(), vectors.index_to_key)
        expected = KeyedVectors.load_word2vec_format(path, binary=binary)
        assert_array_equal(found, expected.vectors)


def test_a_zip_file_is_to_be_unpacked(load):
    with pytest.raises(ValueError, match="Unpack"):
        load(b"PK\x03\x04rest")

"""Labels are names, counts are proportions, and messages name the user's argument."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skpref import WCDTransformer, document_distances, word_flow
from skpref.datasets import load_sample_texts

WORDS = ["cat", "dog", "car", "van"]
ROWS = np.array([[1.0, 0], [3, 1], [0, 1], [1, 4]])
VECTORS = dict(zip(WORDS, ROWS, strict=True))
COUNTS = np.array([[3.0, 3, 0, 1], [0, 1, 2, 0], [1, 0, 0, 3]])
LABELS = {
    "np.str_": lambda words: pd.Index(list(np.array(words)), dtype=object),
    "str and np.str_": lambda w: pd.Index([np.str_(w[0]), *w[1:]], dtype=object),
    "categorical": pd.CategoricalIndex,
    "string": lambda words: pd.Index(words, dtype="string"),
    "one level": lambda words: pd.MultiIndex.from_arrays([words]),
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def centroids(X, embeddings=VECTORS, **options):
    model = WCDTransformer(embeddings=embeddings, normalize=False, **options)
    return model.fit_transform(X)


@pytest.mark.parametrize("kind", LABELS)
def test_any_string_label_is_a_name(kind):
    order = [3, 2, 0, 1]
    X = pd.DataFrame(
        np.eye(4)[:, order], columns=LABELS[kind]([WORDS[i] for i in order])
    )
    frame = pd.DataFrame(ROWS, LABELS[kind](WORDS))
    assert_array_equal(centroids(X), ROWS)
    assert_array_equal(centroids(X, frame), ROWS)
    assert_array_equal(centroids(WORDS, frame), ROWS)
    model = WCDTransformer(embeddings=frame, normalize=False).fit(X[:1])
    assert_array_equal(model.transform(X), ROWS)
    with pytest.raises(ValueError, match="same order"):
        model.transform(X.iloc[:, ::-1])


def test_labels_that_are_not_all_words():
    frame = pd.DataFrame(np.r_[ROWS, ROWS[:2]], [*WORDS, np.nan, np.nan])
    assert_array_equal(centroids(WORDS, frame), ROWS)
    for labels in [*WORDS[:3], 7], [word.encode() for word in WORDS]:
        with pytest.raises(TypeError, match="not strings"):
            centroids(pd.DataFrame(COUNTS, columns=labels))
    with pytest.raises(TypeError, match="Decode"):
        centroids(WORDS, pd.DataFrame(ROWS, [word.encode() for word in WORDS]))


@pytest.mark.parametrize("dtype", ["Float64", "Int64"])
@pytest.mark.parametrize("labels", [WORDS, None])
def test_nullable_frames(dtype, labels):
    X = pd.DataFrame(COUNTS, columns=labels).astype(dtype)
    frame = pd.DataFrame(ROWS, labels).astype(dtype)
    assert_allclose(centroids(X, frame), COUNTS @ ROWS / COUNTS.sum(1, keepdims=True))
    frame.iloc[0, 0] = pd.NA
    with pytest.raises(ValueError, match="embeddings has NaN"):
        centroids(X, frame)
    X.iloc[0, 0] = pd.NA
    with pytest.raises(ValueError, match="X contains NaN"):
        centroids(X)


@pytest.mark.parametrize("embeddings", [ROWS, None])
@pytest.mark.parametrize("scale", [5e307, 1e200, 1e-200, [[5e307], [1], [1e-300]]])
def test_only_the_proportions_of_counts_matter(scale, embeddings):
    options = {"embeddings": embeddings, "use_idf": True}
    expected = document_distances(COUNTS, **options)
    assert_allclose(document_distances(COUNTS * scale, **options), expected, atol=1e-9)
    assert WCDTransformer(**options).fit(COUNTS * scale).coverage_ == 1


def test_repeated_entries_that_overflow_are_refused():
    X = sparse.csr_array(([1e308, 1e308], [0, 0], [0, 2]), (1, 4))
    with pytest.raises(ValueError, match="infinity"):
        centroids(X)


def test_plain_learned_vectors_that_cannot_tell_words_apart_warn():
    plain = {"stop_words": "english"}
    for Y in ["activate card"], ["activate card"] * 30, ["activate card card"]:
        with pytest.warns(UserWarning, match="from Y cannot tell.*'activate', 'card'"):
            document_distances(["cancel card"], Y, **plain)
        assert document_distances(["activate"], Y)[0, 0] > 0.01
    with pytest.warns(UserWarning, match="cannot tell.*embeddings.*'auto'"):
        word_flow("new card lost", "two weeks", **plain)
    WCDTransformer(**plain).fit(load_sample_texts().data[::3])
    WCDTransformer(**plain).fit(["cat", "dog"])


@pytest.mark.parametrize("metric", ["wmd", "wcd"])
@pytest.mark.parametrize("unknown", ["How do we top up?", "zebra"])
def test_a_side_with_no_known_word_is_infinitely_far(unknown, metric):
    for name, sides in ("Y", (["cat"], [unknown])), ("X", ([unknown], ["cat"])):
        with pytest.warns(UserWarning, match=rf"(of|in) {name} have") as caught:
            table = document_distances(*sides, embeddings=VECTORS, metric=metric)
        assert table.tolist() == [[np.inf]]
        assert f"Rows 0 of {name} have no known word" in str(caught[-1].message)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        *((WORDS, bad) for bad in ["cat", [], {"cat"}, ["cat", None], [["cat", 1]]]),
        (WORDS, ["cat dog car van"]),
        (np.eye(4), -COUNTS),
        (np.eye(4), COUNTS * np.nan),
    ],
)
def test_errors_name_the_argument(good, bad):
    for name, other, sides in ("X", "Y", (bad, good)), ("Y", "X", (good, bad)):
        with pytest.raises((ValueError, TypeError), match=rf"\b{name}\b") as caught:
            document_distances(*sides, embeddings=VECTORS, max_words=3)
        assert other not in str(caught.value) and "WCD" not in str(caught.value)


@pytest.mark.parametrize("bad", [None, b"cat", "the", "cat dog car van"])
def test_word_flow_names_the_argument(bad):
    for name, pair in ("a", (bad, "cat")), ("b", ("cat", bad)):
        with pytest.raises(ValueError, match=f"Documents? {name} "):
            word_flow(*pair, embeddings=VECTORS, max_words=3)


def test_two_matrices_need_the_same_columns():
    X = pd.DataFrame(COUNTS, columns=WORDS)
    with pytest.raises(ValueError, match="'cat' in X but 'van' in Y"):
        document_distances(X, X.iloc[:, ::-1], embeddings=VECTORS)
    with pytest.raises(ValueError, match="4 columns but Y has 3"):
        document_distances(X, X.iloc[:, :3], embeddings=VECTORS)
    with pytest.raises(ValueError, match="Only X names"):
        document_distances(X, COUNTS, embeddings=VECTORS)
    with pytest.raises(ValueError, match="X holds text, but Y holds a"):
        document_distances(WORDS, X, embeddings=VECTORS)

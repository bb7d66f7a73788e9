import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from skpref import WCDTransformer, WMDKNeighborsClassifier, document_distances

VECTORS = {"dog": [3.0, 1], "cat": [1.0, 0], "van": [1.0, 4], "car": [0.0, 1]}
TEXTS = ["The cat, the Dog", "the car", "van van car cat"]
TOKENS = [["cat", "dog"], ["car"], ["van", "van", "car", "cat"]]
COUNTS = CountVectorizer(vocabulary=list(VECTORS)).transform(TEXTS)
FORMS = {
    "list": TEXTS,
    "tuple": tuple(TEXTS),
    "array": np.array(TEXTS),
    "object column": np.array(TEXTS, dtype=object)[:, None],
    "series": pd.Series(TEXTS, index=[7, 3, 5]),
    "frame": pd.DataFrame({"text": TEXTS}),
    "token series": pd.Series(TOKENS),
    "sparse": COUNTS,
    "coo": sparse.coo_array(COUNTS),
    "dense": COUNTS.toarray(),
    "object counts": COUNTS.toarray().astype(object),
    "list of counts": COUNTS.toarray().tolist(),
    "named counts": pd.DataFrame(COUNTS.toarray(), columns=list(VECTORS)).iloc[:, ::-1],
}


def classifier(**options):
    return WMDKNeighborsClassifier(**{"k": 1, "embeddings": VECTORS} | options)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_x_gives_the_same_distances(form):
    expected = document_distances(TOKENS, embeddings=VECTORS)
    assert_allclose(document_distances(FORMS[form], embeddings=VECTORS), expected)
    model = classifier().fit(FORMS[form], [0, 1, 2])
    assert_array_equal(model.predict(FORMS[form]), [0, 1, 2])


def test_words_unseen_in_training_count():
    model = classifier().fit(["cat", "car"], ["pet", "vehicle"])
    assert model.predict(["van", "dog"]).tolist() == ["vehicle", "pet"]
    model = classifier(embeddings=np.array(list(VECTORS.values())))
    model.fit(np.eye(4)[[1, 3]], ["pet", "vehicle"])
    assert model.predict(np.eye(4)[[2, 0]]).tolist() == ["vehicle", "pet"]


def test_tokenising_is_adjustable_and_tokens_are_untouched():
    vectors = {"The": [1, 0], "the": [0, 1], "a": [-1, 0]}
    options = {"lowercase": False, "stop_words": ["the"], "token_pattern": r"\w+"}
    model = WCDTransformer(embeddings=vectors, **options)
    assert_allclose(model.fit_transform(["The The The the a"]), [[0.5, 0]])
    model = WCDTransformer(embeddings=vectors)
    assert_allclose(model.fit_transform([["The", "the"]]), [[0.5, 0.5]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ("cat", "single string"),
        ([], "no documents"),
        (["cat", None], "Row 1"),
        (pd.Series([np.nan, "cat"]), "Row 0"),
        (pd.Series(["cat", pd.NA], dtype="string"), "Row 1"),
        ([["cat"], None], "Row 1"),
        ([["cat"], ["dog", None]], "Row 1"),
        ([["cat"], "dog"], "Row 0 .* one kind"),
        ([b"cat", b"dog"], "Decode"),
        ([{"cat": 1}, {"dog": 2}], "mapping"),
        (pd.DataFrame({"a": ["cat", "dog"], "b": ["car", "van"]}), "2 columns"),
        (["?", ""], "no words"),
        (["zebra", "yak"], "No word in X has a vector"),
        (np.ones((2, 3)), "3 columns but embeddings has 4 words.*CountVectorizer"),
        (-np.ones((2, 4)), "Negative"),
    ],
)
def test_bad_documents_are_refused_with_the_cause(X, message):
    with pytest.raises(ValueError, match=message):
        classifier().fit(X, [0, 1])


def test_queries_must_be_of_the_training_kind():
    with pytest.raises(ValueError, match="same form"):
        classifier().fit(TEXTS, [0, 1, 2]).predict(COUNTS)
    model = classifier().fit(COUNTS, [0, 1, 2])
    with pytest.raises(ValueError, match="same form"):
        model.predict(TEXTS)
    assert model.fit(TEXTS, [0, 1, 2]).predict(["car"]) == [1]


@pytest.mark.parametrize("algorithm", ["prefetch_and_prune", "exhaustive", "rwmd"])
def test_documents_with_no_known_word(algorithm):
    model = classifier(k=2, algorithm=algorithm, weights="uniform")
    with pytest.warns(UserWarning, match="Rows 0, 2 .* nobody's neighbour"):
        model.fit(["", "cat", "the", "car"], [0, 0, 0, 1])
    assert model.kneighbors(["van"], return_distance=False).tolist() == [[3, 1]]
    with pytest.warns(UserWarning, match="Rows 0, 2 .* frequencies") as caught:
        shares = model.predict_proba(["zebra", "cat", ""])
    assert len(caught) == 1
    assert_allclose(shares, [[0.75, 0.25], [0.5, 0.5], [0.75, 0.25]])
    with pytest.warns(UserWarning, match="no neighbours"):
        assert_array_equal(model.kneighbors([""]), [[[np.inf] * 2], [[-1, -1]]])
    with pytest.raises(ValueError, match="k=3 .* only 2 usable"):
        model.kneighbors(["cat"], k=3)


def test_empty_documents_have_zero_centroids_and_infinite_distances():
    with pytest.warns(UserWarning, match="Rows 0 "):
        assert not WCDTransformer(embeddings=VECTORS).fit(TEXTS).transform([""]).any()
    with pytest.warns(UserWarning, match="Rows 1 "):
        table = document_distances(["cat", "", "car"], embeddings=VECTORS)
    assert_allclose(table[2], [2**0.5, np.inf, 0])


def test_long_documents_are_refused():
    with pytest.raises(ValueError, match="Rows 2 .*max_words=2.* Shorten"):
        classifier(max_words=2).fit(TEXTS, [0, 1, 2])
    with pytest.raises(ValueError, match="max_words=2"):
        classifier(max_words=2).fit(TEXTS[:2], [0, 1]).predict(TEXTS)


def test_read_only_inputs_work_and_stay_unchanged(tmp_path):
    np.save(tmp_path / "v.npy", np.array(list(VECTORS.values())))
    vectors = np.load(tmp_path / "v.npy", mmap_mode="r")
    X = sparse.csr_array(([1.0, 0, 1, 1, 2], [3, 0, 3, 1, 2], [0, 4, 5]), (2, 4))
    for array in X.data, X.indices, X.indptr:
        array.flags.writeable = False
    found = document_distances(X, embeddings=vectors, use_idf=True)
    assert X.nnz == 5
    tokens = [["car", "car", "cat"], ["van"]]
    assert_allclose(found, document_distances(tokens, embeddings=VECTORS, use_idf=True))

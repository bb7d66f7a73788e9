"""Masses by norm, token vectors, and the models that make them."""

import pickle
import sys
import zlib
from types import SimpleNamespace

import joblib
import numpy as np
import ot
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skpref import (
    WCDTransformer,
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    WMDKNeighborsTransformer,
    document_distances,
    paired_document_distances,
    word_flow,
)

NAME = "sentence-transformers/all-MiniLM-L6-v2"
rng = np.random.default_rng(0)
ARRAYS = [
    rng.normal(size=(n, 6)) * rng.uniform(0.1, 3, (n, 1)) for n in [*range(1, 9)] * 3
]
LABELS = np.arange(len(ARRAYS)) % 3
TEXTS = ["my card is lost", "top up my account", "lost the card", "how to top up"]
pytestmark = pytest.mark.filterwarnings("error::UserWarning:skpref", "error:Rows")


def reference(a, b, mass="count", normalize=True):
    norms = [np.linalg.norm(x, axis=1) for x in (a, b)]
    masses = [n / n.sum() if mass == "norm" else ot.unif(len(n)) for n in norms]
    if normalize:
        a, b = a / norms[0][:, None], b / norms[1][:, None]
    return ot.emd2(*masses, cdist(a, b))


class FakeModel:
    """What is used of a SentenceTransformer: padded, cut-off, contextual output."""

    max_seq_length = 16

    def __init__(self):
        self.tokenizer, self.unk_token, self.names = self, "[UNK]", {}

    def convert_ids_to_tokens(self, ids):
        return [self.names[i] for i in ids]

    def encode(self, texts, output_value, show_progress_bar=None):
        outputs = [self.forward(text) for text in texts]
        if output_value is None:
            return outputs
        return [out[output_value][out["attention_mask"] > 0] for out in outputs]

    def forward(self, text):
        words = [w if w.isascii() and w.isalnum() else "[UNK]" for w in text.split()]
        words = ["[CLS]", *words[: self.max_seq_length - 2], "[SEP]"]
        padded = words + ["[PAD]"] * (self.max_seq_length - len(words))
        ids = [zlib.crc32(word.encode()) for word in padded]
        self.names |= zip(ids, padded, strict=True)
        vectors = np.array([np.random.default_rng(i).normal(size=8) for i in ids])
        return {
            "input_ids": np.array(ids),
            "attention_mask": (np.arange(len(ids)) < len(words)).astype(int),
            "token_embeddings": np.float32(vectors + vectors[: len(words)].mean(0)),
        }


@pytest.fixture(scope="module", params=["fake", "real"])
def model(request):
    if request.param == "fake":
        return FakeModel()
    return pytest.importorskip("sentence_transformers").SentenceTransformer(NAME)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("mass", ["count", "norm"])
def test_token_vectors_and_words_match_pot(mass, normalize):
    X, options = ARRAYS[:8], {"mass": mass, "normalize": normalize}
    expected = np.array([[reference(a, b, **options) for b in X] for a in X])
    tokens = [[f"{i} {j}" for j in range(len(x))] for i, x in enumerate(X)]
    vectors = dict(zip(sum(tokens, []), np.concatenate(X), strict=True))  # noqa: RUF017
    for D, more in (X, options), (tokens, options | {"embeddings": vectors}):
        assert_allclose(document_distances(D, **more), expected, atol=1e-12)
        assert_allclose(document_distances(D[:3], D[3:], **more), expected[:3, 3:])
        paired = paired_document_distances(D[:4], D[4:], **more)
        assert_allclose(paired, expected.diagonal(4))
        assert word_flow(D[2], D[5], **more).distance == pytest.approx(expected[2, 5])
        for kind in WMDKNeighborsClassifier, WMDKNeighborsRegressor:
            fitted = kind(2, **more).fit(D[3:5], [0, 1]).partial_fit(D[5:], [0, 1, 1])
            assert_allclose(
                fitted.kneighbors(D[:3])[0], np.sort(expected[:3, 3:])[:, :2]
            )


def test_masses_multiply_count_norm_and_idf():
    vectors = {"cat": [3, 0], "dog": [0, 1], "pup": [0, -2]}
    model = WCDTransformer(embeddings=vectors, mass="norm", use_idf=True)
    cat, dog, pup = 3, 2 * (1 + np.log(3 / 2)), 2 * (1 + np.log(3))
    found = model.fit(["cat dog", "cat"]).transform(["cat dog dog pup"])
    assert_allclose(found, np.array([[cat, dog - pup]]) / (cat + dog + pup))


def test_every_container_of_token_vectors_reads_alike():
    padded = np.array([np.pad(x, [(0, 8 - len(x)), (0, 0)]) for x in ARRAYS])
    lists = [x.tolist() for x in ARRAYS]
    before, expected = padded.copy(), document_distances(ARRAYS)
    for X in padded, lists, pd.Series(ARRAYS), iter(ARRAYS), tuple(ARRAYS):
        assert_array_equal(document_distances(X), expected)
    assert_array_equal(padded, before)
    with pytest.warns(UserWarning, match="Rows 0, 2 of X have no known word"):
        table = document_distances([np.empty((0, 6)), ARRAYS[1], []])
    assert np.isinf(table).sum() == 8


def test_frames_name_their_tokens_and_allow_idf():
    a = pd.DataFrame([[1.0, 0], [0, 1]], ["the", "cat"])
    b = pd.DataFrame([[2.0, 0]], ["the"])
    assert set(word_flow(a, b).flow.source) == {"the", "cat"}
    assert set(word_flow(a.to_numpy(), b.to_numpy()).flow.source) == {0, 1}
    idf = np.array([1, 1 + np.log(3 / 2)])
    assert_allclose(
        WCDTransformer(use_idf=True).fit_transform([a, b])[0], idf / idf.sum()
    )


@pytest.mark.parametrize(
    ("second", "options", "message"),
    [
        (np.ones((2, 5)), {}, "Row 1 of X .*width 5.*width 6.*one model"),
        (np.r_[ARRAYS[1], [[np.nan] * 6]], {}, "Row 1 of X has NaN.*token 2.*again"),
        (np.full((1, 6), np.inf), {}, "Row 1 of X has NaN or infinity"),
        (np.ones(6), {}, r"Row 1 of X has shape \(6,\).*2-D"),
        ("a text", {}, "Row 1 of X is not token vectors"),
        (None, {}, "Row 1 of X is not token vectors"),
        (ARRAYS[1], {"embeddings": {"a": [1]}}, "embeddings=None"),
        (ARRAYS[1], {"use_idf": True}, "use_idf needs the names"),
        (ARRAYS[5], {"max_words": 5}, "max_words=5"),
    ],
)
def test_bad_token_vectors_are_refused(second, options, message):
    with pytest.raises(ValueError, match=message):
        WMDKNeighborsClassifier(1, **options).fit([ARRAYS[0], second], [0, 1])


@pytest.mark.parametrize("supervised", [False, True])
def test_queries_must_be_like_the_training_tokens(supervised):
    model = WMDKNeighborsClassifier(supervised=supervised).fit(ARRAYS, LABELS)
    with pytest.raises(ValueError, match="width 5.*width 6.*same model"):
        model.predict([np.ones((2, 5))])
    with pytest.raises(ValueError, match="holds text, but .* token vectors"):
        model.predict(["a text"])


def test_a_model_gives_the_distances_of_its_own_token_vectors(model):
    arrays = model.encode(TEXTS, output_value="token_embeddings")
    exact = [np.asarray(x).astype(float) for x in arrays]
    expected = [[reference(a, b) for b in exact] for a in exact]
    assert_allclose(document_distances(TEXTS, embeddings=model), expected, atol=1e-5)
    assert_allclose(document_distances(arrays), expected, atol=1e-9)
    fitted = WMDKNeighborsClassifier(1, embeddings=model, supervised=True)
    for X in TEXTS, arrays:
        fitted.fit(X, ["lost", "top", "lost", "top"])
        assert fitted.predict(["card lost", "top it up"]).tolist() == ["lost", "top"]


def test_flows_show_the_tokens(model):
    flow = word_flow("my card", "lost card", embeddings=model).flow
    assert set(flow.source) == {"[CLS]", "my", "card", "[SEP]"}
    fitted = WMDKNeighborsTransformer(1, embeddings=model, use_idf=True).fit(TEXTS)
    reasons = fitted.explain("lost the card")
    assert set(reasons.flows[0].flow.target) == {
        "[CLS]",
        "lost",
        "the",
        "card",
        "[SEP]",
    }


def test_long_text_is_read_to_its_end(model):
    words = ["card", "lost", "bank"] * model.max_seq_length + ["zebra"]
    flow = word_flow(" ".join(words), "zebra", embeddings=model).flow
    masses = flow.groupby("source").mass.sum()
    assert masses["card"] / masses["zebra"] == pytest.approx(model.max_seq_length)


def test_blank_unknown_and_wrong_texts(model):
    with pytest.warns(UserWarning, match="Rows 1 of X have no known word"):
        assert np.isinf(document_distances(["card", " "], embeddings=model)[0, 1])
    with pytest.warns(UserWarning, match=r"Low vocabulary coverage.*'\[UNK\]'"):
        assert WCDTransformer(embeddings=model).fit(["🦓 " * 6]).coverage_ == 0.25
    for X in ["card", None], [["card"]], np.eye(2):
        with pytest.raises(ValueError, match="Row . of X is not a string.*raw texts"):
            document_distances(X, embeddings=model)


def test_a_model_is_shared_by_clones_and_survives_pickling(tmp_path):
    model = FakeModel()
    estimator = WMDKNeighborsClassifier(1, embeddings=model)
    grid = GridSearchCV(estimator, {"mass": ["count", "norm"]}, cv=2)
    best = grid.fit(TEXTS, [0, 1, 0, 1]).best_estimator_
    assert clone(estimator).embeddings is best.embeddings is model
    twin = pickle.loads(pickle.dumps(best))
    assert_array_equal(twin.kneighbors(["my account"]), best.kneighbors(["my account"]))
    model.unhashable = lambda: None  # The cache of searches never looks at the model.
    graph = WMDKNeighborsTransformer(1, embeddings=model, memory=str(tmp_path))
    assert graph.fit_transform(TEXTS).nnz == 8


def test_a_model_by_name_is_loaded_once_and_never_stored(monkeypatch, tmp_path):
    loaded, name = [], "sentence-transformers/fake"
    package = SimpleNamespace(
        SentenceTransformer=lambda n: loaded.append(n) or FakeModel()
    )
    (tmp_path / "modules.json").touch()
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(
        ImportError, match=r"needs .*sentence-transformers.*\[transformers\]"
    ):
        WCDTransformer(embeddings=name).fit(TEXTS)
    monkeypatch.setitem(sys.modules, "sentence_transformers", package)
    for source in name, tmp_path:
        fitted = WCDTransformer(embeddings=source).fit(TEXTS)
        stored = pickle.dumps(fitted)
        assert b"FakeModel" not in stored
        assert joblib.hash(clone(fitted)) == joblib.hash(
            WCDTransformer(embeddings=source)
        )
        assert_array_equal(
            pickle.loads(stored).transform(TEXTS), fitted.transform(TEXTS)
        )
    assert loaded == [name, str(tmp_path)]

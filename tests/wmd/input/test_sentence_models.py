"""What a sentence model may do to a text: cut it, prompt it, pad it, or change."""

import pickle
import sys
import zlib
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV

from skpref import WCDTransformer, WMDKNeighborsClassifier, WMDKNeighborsTransformer

TEXTS = ["card lost", "top up", "lost my card", "top up my card"]
LONG = "card lost my " * 30 + "top"


class Fake:
    """A model with a prompt, and a limit that `max_seq_length` does not tell."""

    max_seq_length, default_prompt_name = 512, "query"

    def __init__(self, prompt="", limit=512, masks=True, seed=0):
        self.tokenizer, self.names, self.seen = self, {}, []
        self.prompts, self.masks, self.seed = {"query": prompt}, masks, seed
        self.processing_kwargs = {"text": {"max_length": limit}}

    def convert_ids_to_tokens(self, ids):
        return [self.names[i] for i in ids]

    def encode(self, texts, output_value, show_progress_bar, prompt=None):
        self.seen += texts
        prompt = self.prompts["query"] if prompt is None else prompt
        room = self.processing_kwargs["text"]["max_length"] - 2
        rows = [["[CLS]", *(prompt + t).split()[:room], "[SEP]"] for t in texts]
        return [self.forward(row, max(map(len, rows))) for row in rows]

    def forward(self, words, width):
        padded = words + ["[PAD]"] * (width - len(words))
        ids = [zlib.crc32(word.encode()) for word in padded]
        self.names |= zip(ids, padded, strict=True)
        vectors = [np.random.default_rng([i, self.seed]).normal(size=4) for i in ids]
        output = {"input_ids": np.array(ids), "token_embeddings": np.array(vectors)}
        mask = {"attention_mask": np.arange(width) < len(words)}
        return output | mask if self.masks else output


def words_read(model, texts):
    fitted = WMDKNeighborsTransformer(1, embeddings=model).fit(texts)
    return [" ".join(fitted.explain(text).matches[0].word) for text in texts]


@pytest.mark.parametrize("prompt", ["", "query about my card : "])
@pytest.mark.parametrize("limit", [12, 512])
@pytest.mark.parametrize("masks", [True, False])
def test_a_text_is_read_whole_and_alone(prompt, limit, masks):
    model, texts = Fake(prompt, limit, masks), ["card lost", LONG, "my card : top"]
    assert words_read(model, texts) == texts
    assert len(WCDTransformer(embeddings=model).fit(texts[::2]).vectors_) == 4 + 6
    model.processing_kwargs["text"]["max_length"] = 9
    assert words_read(model, texts) == texts


@pytest.mark.parametrize("limit", [12, 512])
def test_a_stored_model_loses_the_prompt_that_it_took_for_text(limit):
    # Token vectors as 0.2.0 made them, with the prompt among the words.
    texts, model = [*TEXTS, LONG], Fake("query : ", limit)
    fresh = WMDKNeighborsTransformer(1, embeddings=model).fit(texts)
    prompt = pd.DataFrame(np.ones((2, 4)), ["query", ":"])
    tokens = pd.DataFrame(fresh.vectors_, fresh._tokens)
    opens = np.flatnonzero(tokens.index == "[CLS]")
    passages = [
        pd.concat([tokens[a : a + 1], prompt, tokens[a + 1 : b]])
        for a, b in pairwise([*opens, None])
    ]
    stored = WMDKNeighborsTransformer(1).fit([*passages[:4], pd.concat(passages[4:])])
    old = WMDKNeighborsTransformer()
    old.__setstate__(
        stored.__getstate__() | {"_skpref_version": "0.2.0", "embeddings": model}
    )
    assert_allclose(old.kneighbors(texts, 5), fresh.kneighbors(texts, 5), atol=1e-12)


def test_a_grid_search_with_memory_embeds_each_fold_once(tmp_path, monkeypatch):
    model = Fake()
    package = SimpleNamespace(SentenceTransformer=lambda _: model)
    monkeypatch.setitem(sys.modules, "sentence_transformers", package)
    name, grid = "sentence-transformers/counted", {"k": [1, 2], "m": [2, None]}
    classifier = WMDKNeighborsClassifier(embeddings=name, memory=str(tmp_path))
    GridSearchCV(classifier, grid, cv=2, refit=False).fit(TEXTS, [0, 1] * 2)
    assert [model.seen.count(text) for text in TEXTS] == [1] * 4


def test_a_folder_that_is_saved_again_is_noticed(tmp_path, monkeypatch):
    weights = tmp_path / "dense" / "weights"
    package = SimpleNamespace(
        SentenceTransformer=lambda _: Fake(seed=int(weights.read_text()))
    )
    monkeypatch.setitem(sys.modules, "sentence_transformers", package)
    (tmp_path / "modules.json").write_text('[{"path": ""}, {"path": "dense"}]')
    weights.parent.mkdir()
    weights.write_text("1")
    first = WCDTransformer(embeddings=tmp_path).fit(TEXTS)
    before = first.transform(TEXTS)
    weights.write_text("2")
    for model in first, pickle.loads(pickle.dumps(first)):
        with pytest.raises(ValueError, match="folder .* has changed.*fit again"):
            model.transform(TEXTS)
    expected = WCDTransformer(embeddings=Fake(seed=2)).fit_transform(TEXTS)
    assert_allclose(WCDTransformer(embeddings=tmp_path).fit_transform(TEXTS), expected)
    weights.write_text("1")
    (tmp_path / "README.md").write_text("A model card")
    assert_allclose(first.transform(TEXTS), before)


def test_a_model_that_changes_after_the_fit_is_refused():
    model = Fake()
    fitted = WMDKNeighborsClassifier(1, embeddings=model).fit(TEXTS, [0, 1] * 2)
    model.seed = 1
    for twin in fitted, pickle.loads(pickle.dumps(fitted)):
        with pytest.raises(ValueError, match="has changed.*fit again"):
            twin.predict(TEXTS)
        with pytest.raises(ValueError, match="has changed"):
            twin.partial_fit(["card"], [0])
    model.seed = 0
    assert fitted.predict(TEXTS).tolist() == [0, 1] * 2


@pytest.fixture
def real(tmp_path):
    """Make the package's own kind of model, tiny and with random weights."""
    package = pytest.importorskip("sentence_transformers")
    from transformers import BertConfig, BertModel, BertTokenizerFast

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":"]
    words += ["card", "lost", "my", "top", "up"]
    (tmp_path / "vocab.txt").write_text("\n".join(words))
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained(tmp_path)
    BertTokenizerFast.from_pretrained(tmp_path).save_pretrained(tmp_path)
    return package.SentenceTransformer(str(tmp_path))


@pytest.mark.parametrize("include_prompt", [True, False])
def test_a_real_prompt_and_limit(real, include_prompt):
    real.prompts, real.default_prompt_name = {"query": "query : "}, "query"
    real.set_pooling_include_prompt(include_prompt)
    real.max_seq_length = 30
    assert words_read(real, ["card lost", LONG]) == ["card lost", LONG]
    for padding in True, "max_length":
        real[0].processing_kwargs = {"text": {"max_length": 12, "padding": padding}}
        assert words_read(real, ["card lost", LONG]) == ["card lost", LONG]
    real[0].processing_kwargs = {"text": {"return_attention_mask": False}}
    assert words_read(real, ["card lost", LONG]) == ["card lost", LONG]


def test_real_weights_that_change_are_noticed(real, tmp_path):
    folder = str(tmp_path / "saved")
    # A tokeniser's first use changes what it saves, so that comes first.
    before = WCDTransformer(embeddings=real).fit_transform(TEXTS)
    real.save(folder)
    from_folder = WCDTransformer(embeddings=folder).fit(TEXTS)
    real.save(folder)
    assert_allclose(from_folder.transform(TEXTS), before, atol=1e-5)
    next(real.parameters()).data[7, 0] += 1  # The vector of "card".
    after = WCDTransformer(embeddings=real).fit_transform(TEXTS)
    assert np.abs(after - before).max() > 0.01
    real.save(folder)
    with pytest.raises(ValueError, match="has changed"):
        from_folder.transform(TEXTS)
    assert_allclose(from_folder.fit_transform(TEXTS), after, atol=1e-5)


def test_real_adapters_that_are_switched_are_noticed(real, tmp_path):
    peft = pytest.importorskip("peft")
    centroids = WCDTransformer(embeddings=real, memory=str(tmp_path / "cache"))
    plain = centroids.fit_transform(TEXTS)
    # Random weights make an adapter that changes the vectors without being trained.
    options = {"lora_alpha": 800, "init_lora_weights": False}
    real.add_adapter(peft.LoraConfig(target_modules=["value"], **options))
    adapted = centroids.fit_transform(TEXTS)
    assert np.abs(adapted - plain).max() > 0.01
    real.disable_adapters()
    assert_allclose(clone(centroids).fit_transform(TEXTS), plain, atol=1e-5)
    with pytest.raises(ValueError, match="has changed.*adapters"):
        centroids.transform(TEXTS)
    real.enable_adapters()
    assert_allclose(centroids.transform(TEXTS), adapted, atol=1e-5)
    real.half()  # Rounding is no change.
    assert_allclose(centroids.transform(TEXTS), adapted, atol=0.01)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_real_word_embeddings(real):
    from sentence_transformers import models
    from sentence_transformers.models.tokenizer import WhitespaceTokenizer

    words = WhitespaceTokenizer(["PADDING", "card", "lost", "my", "top"], stop_words=[])
    for tokenizer in words, real.tokenizer:
        table = np.random.default_rng(0).normal(size=(12, 4)).astype(np.float32)
        modules = [models.WordEmbeddings(tokenizer, table), models.Pooling(4)]
        texts = ["card lost", LONG]
        assert words_read(type(real)(modules=modules), texts) == texts

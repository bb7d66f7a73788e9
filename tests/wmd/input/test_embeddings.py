import gzip
import os
import pickle
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

pytest.importorskip("gensim")

import gensim.downloader
from gensim.models import FastText, KeyedVectors, Word2Vec
from gensim.models.fasttext import save_facebook_model
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from skpref import WCDTransformer
from skpref.datasets import load_sample_texts

WORDS = ["cat", "café", "dog"]
ROWS = np.array([[1, 2, 3], [0.5, -1, 0], [4, 0, 0.25]], dtype=np.float32)
GLOVE = "cat 1 2 3\ncafé 0.5 -1 0\ndog 4 0 0.25\n"


def keyed():
    vectors = KeyedVectors(3)
    vectors.add_vectors(WORDS, ROWS)
    return vectors


def read(embeddings, words=WORDS):
    model = WCDTransformer(embeddings=embeddings, normalize=False)
    return model.fit(words[:1]).transform(words)


def test_vectors_in_memory():
    for form in keyed(), dict(zip(WORDS, ROWS, strict=True)), pd.DataFrame(ROWS, WORDS):
        assert_array_equal(read(form), ROWS)
    model = Word2Vec([WORDS], min_count=1, vector_size=4)
    assert_array_equal(read(model), model.wv[WORDS])


def test_fasttext_gives_vectors_to_unseen_words(tmp_path):
    model = FastText([WORDS], min_count=1, vector_size=4, bucket=50)
    save_facebook_model(model, str(tmp_path / "v.bin"))
    for form in model, tmp_path / "v.bin":
        assert_allclose(read(form, ["cat", "cats"]), model.wv[["cat", "cats"]], 1e-5)


@pytest.mark.parametrize(
    "name", ["v.bin", "v.txt", "v", "v.model", "v.gz", "v.bin.bz2"]
)
@pytest.mark.parametrize("binary", [True, False])
def test_word2vec_files(tmp_path, name, binary):
    keyed().save_word2vec_format(str(tmp_path / name), binary=binary)
    assert_array_equal(read(tmp_path / name), ROWS)


@pytest.mark.parametrize("header", ["", "3 3\n"])
@pytest.mark.parametrize(
    "change",
    [
        str,
        str.rstrip,
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", " \r\n") + "\r\n",
    ],
)
def test_text_files_as_people_save_them(tmp_path, header, change):
    (tmp_path / "v.txt.gz").write_bytes(gzip.compress(change(header + GLOVE).encode()))
    assert_array_equal(read(tmp_path / "v.txt.gz"), ROWS)


def test_pickles_are_opened_only_by_their_ending(tmp_path, monkeypatch):
    keyed().save(str(tmp_path / "v.kv"), sep_limit=0)
    assert_array_equal(read(tmp_path / "v.kv"), ROWS)
    keyed().save(str(tmp_path / "v.bin"))
    monkeypatch.setattr("gensim.utils.unpickle", pytest.fail)
    with pytest.raises(ValueError, match="is a pickle.*\\.kv"):
        read(tmp_path / "v.bin")


@pytest.mark.parametrize("kind", ["binary", "text", "glove", "gz", "empty"])
def test_cut_off_files_are_errors(tmp_path, kind):
    path = tmp_path / ("v.gz" if kind == "gz" else "v")
    keyed().save_word2vec_format(
        str(path), binary=kind == "binary", write_header=kind != "glove"
    )
    path.write_bytes(b"" if kind == "empty" else path.read_bytes()[:-10])
    with pytest.raises(ValueError, match="cut off"):
        read(path)


def test_only_known_names_are_downloaded(monkeypatch):
    asked = []
    monkeypatch.setattr(gensim.downloader, "load", lambda n: asked.append(n) or keyed())
    with pytest.raises(FileNotFoundError, match="glove-vectors"):
        read("glove-vectors")
    assert_array_equal(read("glove-twitter-25"), ROWS)
    assert asked == ["glove-twitter-25"]


@pytest.fixture
def loads(monkeypatch):
    """List the names of the files that are opened through gensim."""
    names, real = [], gensim.utils.open

    def spy(name, mode):
        names.append(os.path.basename(name))
        return real(name, mode)

    monkeypatch.setattr(gensim.utils, "open", spy)
    return names


def test_a_file_is_loaded_once_and_never_stale(tmp_path, loads):
    path = tmp_path / "v.txt"
    path.write_text(GLOVE, encoding="utf-8")
    stored = pickle.dumps(WCDTransformer(embeddings=path, normalize=False).fit(["cat"]))
    assert_array_equal(pickle.loads(stored).transform(WORDS), ROWS)
    assert len(loads) == 1

    times = path.stat().st_atime_ns, path.stat().st_mtime_ns
    path.write_text(GLOVE.replace("dog 4", "dog 5"), encoding="utf-8")
    os.utime(path, ns=times)
    assert read(path)[2, 0] == 5
    with pytest.raises(ValueError, match="has changed"):
        pickle.loads(stored).transform(WORDS)
    path.unlink()
    with pytest.warns(UserWarning, match="will fail.*v.txt is missing"):
        moved = pickle.loads(stored)
    with pytest.raises(FileNotFoundError, match="missing"):
        moved.transform(WORDS)
    with warnings.catch_warnings(action="error"):
        pickle.loads(pickle.dumps(clone(moved)))
    (tmp_path / "moved").write_text(GLOVE, encoding="utf-8")
    moved.set_params(embeddings=tmp_path / "moved")
    assert_array_equal(moved.transform(WORDS), ROWS)


def test_only_the_last_few_files_stay_loaded(tmp_path, loads):
    for name in "abcdaeab":
        (tmp_path / name).write_text(GLOVE, encoding="utf-8")
        read(tmp_path / name)
    assert "".join(loads) == "abcdeb"


def test_a_download_is_shared_and_holds_up_no_other_load(tmp_path, monkeypatch):
    started, finish, asked = threading.Event(), threading.Event(), []

    def download(name):
        asked.append(name)
        started.set()
        assert finish.wait(20)
        return keyed()

    monkeypatch.setattr(gensim.downloader, "load", download)
    (tmp_path / "v.txt").write_text(GLOVE, encoding="utf-8")
    with ThreadPoolExecutor(2) as pool:
        waiting = pool.map(read, ["glove-twitter-50"] * 2)
        assert started.wait(20)
        assert_array_equal(read(tmp_path / "v.txt"), ROWS)
        finish.set()
        assert_array_equal(list(waiting), [ROWS, ROWS])
    assert len(asked) == 1


def test_vectors_are_neither_copied_by_clone_nor_changed():
    vectors = keyed()
    pipeline = clone(make_pipeline(WCDTransformer(embeddings=vectors))).fit(WORDS)
    assert pipeline[0].embeddings is vectors
    assert_array_equal(vectors.vectors, ROWS)


def test_zero_vectors_are_unknown_and_only_used_vectors_are_checked():
    vectors = {"cat": [1, 0], "nil": [0, 0], "bad": [np.nan, 1], "odd": [1, 2, 3]}
    model = WCDTransformer(embeddings=vectors).fit(["cat cat cat nil"])
    assert model.coverage_ == 0.75
    assert_array_equal(model.transform(["nil cat"]), [[1, 0]])
    for word in "bad", "odd":
        with pytest.raises(ValueError, match=f"'{word}'"):
            model.transform([word])
        with pytest.raises(ValueError, match=f"'{word}'"):
            model.fit([f"cat {word}"])


def test_low_coverage_warns_about_case():
    with pytest.warns(UserWarning, match="25%.*'paris'.*lowercase=False"):
        WCDTransformer(embeddings={"Paris": [1], "city": [2]}).fit(
            ["Paris " * 3 + "city"]
        )


def test_arrays_need_a_matrix_of_their_size():
    with pytest.raises(ValueError, match="X holds text"):
        read(ROWS)
    with pytest.raises(ValueError, match="2 columns but embeddings has 3 rows"):
        WCDTransformer(embeddings=ROWS).fit(np.eye(2))


def test_learned_vectors_are_deterministic():
    texts = load_sample_texts().data
    first, second = (WCDTransformer().fit(texts).vectors_ for _ in range(2))
    assert_array_equal(first, second)
    assert first.shape[1] == len(texts)

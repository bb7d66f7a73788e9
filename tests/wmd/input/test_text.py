"""Words stay whole in any script, and English is cut as scikit-learn cuts it."""

import pickle
import re
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from sklearn.feature_extraction.text import CountVectorizer

from skpref import WCDTransformer, WMDKNeighborsClassifier, document_distances
from skpref.datasets import fetch_banking77

TWO_LETTERS = CountVectorizer().token_pattern
english = CountVectorizer().build_analyzer()
TOKENS = ["b", "a", "é", "", "B"]
SENTENCES = {
    "Hindi": "मुझे हिन्दी किताबें पसंद हैं न",
    "Tamil": "நான் தமிழ் பேசுகிறேன்",
    "Bengali": "আমি বাংলা ভালোবাসি",
    "Sinhala, with a joiner": "ශ්\u200dරී ලංකා",
    "Thai": "ฉัน รัก น้ำ ที่ นี่",
    "Arabic": "كَتَبَ الوَلَدُ و",
    "Persian, with a non-joiner": "من می\u200cخواهم",
    "Hebrew": "שָׁלוֹם עוֹלָם",
    "Chinese": "今天 猫 很 好 𠮷",
    "Japanese": "私 は パン が 好き",
    "Korean": "내 차 좋다",
    "Russian": "я иду в мой дом",
    "Yoruba": "ọ̀rọ̀ yorùbá",
    "Brahmi": "𑀅𑀲𑁄𑀓 𑀥𑀁𑀫",
}
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "ignore:.*cannot tell")


def words_of(text, **options):
    """Return the words that a text is cut into, in their order."""
    model = WMDKNeighborsClassifier(1, **options).fit([f"{text} end"], [0])
    return model.explain(f"{text} end").words.word.tolist()[:-1]


@pytest.mark.parametrize("token_pattern", ["auto", TWO_LETTERS])
@pytest.mark.parametrize("form", ["NFC", "NFD"])
@pytest.mark.parametrize("language", SENTENCES)
def test_words_stay_whole(language, form, token_pattern):
    words = unicodedata.normalize("NFC", SENTENCES[language]).split()
    text = unicodedata.normalize(form, f"«{SENTENCES[language]}»।")
    assert words_of(text, token_pattern=token_pattern) == words


def test_single_characters_and_accents_count_in_distances():
    assert document_distances(["今天 猫 很 好", "今天 车 很 贵"])[0, 1] > 0.1
    vectors = {"résumé": [1, 0], "cat": [0, 1]}
    texts = ["re\u0301sume\u0301 cat", "Résumé cat", "cat"]
    assert_allclose(document_distances(texts, embeddings=vectors)[0], [0, 0, 0.5**0.5])
    for pattern in "auto", TWO_LETTERS:
        model = WCDTransformer(stop_words=["e\u0301te\u0301"], token_pattern=pattern)
        assert list(model.fit(["été thé"]).vocabulary_) == ["thé"]


SIGNS = [
    *"ab I1_'’-–£€½²πµàé.\n\u00ad\u200c",
    "❤\ufe0f",
    "1\ufe0f\u20e3",
    "ℹ",
    "𝑥",
    "ﬁ",
]


@given(st.lists(st.sampled_from(SIGNS), max_size=12).map("".join))
def test_english_is_cut_as_scikit_learn_cuts_it(text):
    if not re.search(r"[^\x00-\x7f]\u200c", text):
        assert words_of(text, token_pattern=TWO_LETTERS) == english(text)


def test_real_english_is_cut_as_scikit_learn_cuts_it(news, cached):
    texts = (
        news.data
        + fetch_banking77(data_home=cached("banking77/train.csv").parents[1]).data
    )
    # Vectors that count the words: a centroid changes if any word does.
    words = CountVectorizer().fit(texts).vocabulary_
    table = np.random.default_rng(0).normal(size=(len(words), 2))
    options = {"embeddings": dict(zip(words, table, strict=True)), "stop_words": None}
    model = WCDTransformer(token_pattern=TWO_LETTERS, **options)
    expected = model.fit_transform([english(text) for text in texts])
    assert_allclose(model.fit_transform(texts), expected)


def test_a_model_of_the_first_release_keeps_its_tokens():
    vectors = {"猫": [1, 0], "今天": [0, 1]}
    fitted = WCDTransformer(embeddings=vectors, token_pattern=TWO_LETTERS).fit(["今天"])
    assert_allclose(fitted.transform(["今天 猫"]), [[0.5, 0.5]])
    old = WCDTransformer()
    old.__setstate__(fitted.__getstate__() | {"_skpref_version": "0.1.0"})
    assert_allclose(pickle.loads(pickle.dumps(old)).transform(["今天 猫"]), [[0, 1]])


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("今天很好，车", ["今天", "天很", "很好", "车"]),
        ("猫が好きですOK", ["猫が", "が好", "好き", "きで", "です", "ok"]),
        ("ฉันรัก", ["ฉัน", "นรั", "รัก"]),
    ],
)
def test_text_without_spaces_is_read_in_pairs_of_characters(text, pairs):
    assert words_of(text) == pairs


def test_text_without_spaces_is_classified():
    model = WMDKNeighborsClassifier().fit(
        ["我的银行卡丢了", "今天的汇率是多少"], [0, 1]
    )
    assert model.predict(["银行卡不见了", "请问汇率"]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="no spaces, pass token lists"):
        WCDTransformer(embeddings={"今天": [1]}).fit(["今天很好"])


def test_a_text_of_stop_words_names_the_setting():
    texts = ["top up card", "lost card"]
    model = WMDKNeighborsClassifier(1, stop_words="english")
    with pytest.warns(UserWarning, match="no known word.*stop_words='auto'"):
        model.fit(texts, [0, 1]).predict(["How do I top up?"])
    model = WMDKNeighborsClassifier(1).fit(texts, [1, 0])
    assert model.predict(["How do I top up?"]) == [1]


@given(st.lists(st.lists(st.sampled_from(TOKENS), min_size=1), min_size=1))
def test_masses_equal_a_counter(documents):
    model = WCDTransformer(embeddings=dict(zip(TOKENS, np.eye(5), strict=True)))
    expected = [[Counter(d)[word] / len(d) for word in TOKENS] for d in documents]
    assert_allclose(model.fit_transform(documents), expected)


def test_vectors_from_a_sample_of_a_large_corpus_are_those_of_all():
    # With copies, a sample spans the same topics, though it weighs them differently.
    counts = np.random.default_rng(0).poisson(1, (6, 8)) + np.eye(6, 8)
    whole, sampled = (
        WCDTransformer(stop_words="english").fit(np.tile(counts, (n, 1))).vectors_
        for n in (1000, 17_000)
    )
    assert np.abs(pdist(sampled) - pdist(whole)).max() < 0.05

from xml.etree import ElementTree

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpref import (
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    WMDKNeighborsTransformer,
)
from skpref.plotting import plot_word_flow

DOCS, VECTORS = oracles.corpus(0, 30)
LABELS = np.array(list("xyz") * 10)


@pytest.mark.parametrize(
    "options",
    [
        {"use_idf": True, "mass": "norm"},
        {"supervised": True},
        {"embeddings": None},
        {"algorithm": "rwmd"},
    ],
)
def test_flows_add_up_to_the_models_own_distances(options):
    train = DOCS[5:15] + DOCS[5:25]
    model = WMDKNeighborsClassifier(4, **{"embeddings": VECTORS} | options)
    model.fit(train, LABELS)
    for query in DOCS[:6]:
        why, ([distances], [rows]) = model.explain(query), model.kneighbors([query])
        assert_array_equal([why.distances, why.indices], [distances, rows])
        assert_array_equal(why.labels, LABELS[rows])
        assert_allclose(
            [f.flow["cost"].sum() for f in why.flows], distances, atol=1e-12
        )
        for row, result in zip(rows, why.flows, strict=True):
            assert set(result.flow["source"]) <= set(query)
            assert set(result.flow["target"]) <= set(train[row])


def test_ignored_words_are_listed():
    texts = ["the exchange rate", "my card", "a new card"]
    vectors = dict(zip(["exchange", "rate", "card"], np.eye(3), strict=True))
    model = WMDKNeighborsRegressor(1, embeddings=vectors, stop_words="english")
    model.fit(texts, [[1, 2], [3, 4], [5, 6]])
    why = model.explain("The pizza exchange rate 👍🏽")
    assert (why.unknown, why.ignored) == (["pizza", "👍🏽"], ["pizza", "👍🏽", "the"])
    assert (why.distances.tolist(), why.labels.tolist()) == ([0], [[1, 2]])
    with pytest.warns(UserWarning, match="no known word"):
        why = model.explain("pizza")
    assert (why.indices.tolist(), why.flows, why.ignored) == ([], [], ["pizza"])


def test_flows_name_tokens_and_can_be_drawn():
    rng = np.random.default_rng(0)
    a, b, c = (
        pd.DataFrame(rng.normal(size=(3, 4)), index=tokens.split())
        for tokens in ("to ##p up", "no no card", "a new card")
    )
    why = (
        WMDKNeighborsTransformer(1)
        .fit([a])
        .partial_fit([b])
        .explain(b + 0.01 * c.values)
    )
    assert why.labels is None
    assert sorted(why.flows[0].flow["target"]) == ["card", "no", "no"]
    ax = plot_word_flow(why.flows[0])
    assert {text.get_text() for text in ax.texts} == {"no", "card"}
    with pytest.raises(TypeError, match="flows"):
        plot_word_flow(why)


@pytest.fixture(scope="module")
def router():
    words = ["my", "card", "was", "stolen", "lost", "rate", "new york"]
    vectors = dict(zip(words, np.eye(7), strict=True))
    vectors["lost"] = vectors["stolen"] + 0.2 * vectors["lost"]
    texts = ["was my card lost", "rate", "card rate"]
    model = WMDKNeighborsClassifier(2, embeddings=vectors, stop_words=["was"])
    return model.fit(texts, ["<i>cards</i>", "rates", "rates"])


def test_the_answer_and_the_words_as_written(router):
    text = "My card, my was stolen pizza 🇩🇪!"
    why = router.explain(text)
    assert why.prediction == router.predict([text])[0]
    assert_array_equal(why.probabilities, router.predict_proba([text])[0])
    assert_array_equal(why.probabilities.index, router.classes_)
    assert (why.unknown, why.ignored) == (["pizza", "🇩🇪"], ["pizza", "was"])
    assert why.words.word.tolist() == text.lower()[:-1].replace(",", "").split()
    assert_allclose(why.words.mass, [0.2, 0.2, 0.2, 0, 0.2, 0, 0.2])
    first, second = why.matches
    assert first.word.tolist() == ["my", "card", "lost"]
    assert first.match.tolist() == ["my", "card", "stolen"]
    assert second.match.tolist() == ["card", None]
    assert_allclose(first.distance, [0, 0, 0.197], atol=1e-3)
    assert ">lost</mark><sub>stolen</sub>" in why._repr_html_()


def test_users_text_stays_text_in_a_notebook():
    evil = ['<script>alert("x")</script>', "a&amp;b", '"><img src=x>', "\ud800"]
    vectors = dict(zip(evil, np.eye(4) + 2, strict=True))
    model = WMDKNeighborsClassifier(2, embeddings=vectors)
    model.fit([evil[:2], evil[2:]], evil[::2])
    page = model.explain([*evil[1:], "<b>"])._repr_html_()
    root = ElementTree.fromstring(page.encode())
    tags = {"div", "table", "tr", "th", "td", "span", "s", "b", "mark", "sub"}
    assert {element.tag for element in root.iter()} <= tags
    assert {*evil[:3], "<b>"} <= set(root.itertext())


@pytest.mark.parametrize(
    "pieces",
    [
        "[CLS] top ##ped up caf ##é [SEP]",
        "<s> ▁top ped ▁up ▁caf é </s>",
        "<s> top ped Ġup Ġcaf Ã© </s>",
    ],
)
def test_word_pieces_are_joined_in_their_order(pieces):
    tokens = pd.DataFrame(np.eye(7), pieces.split())
    why = WMDKNeighborsRegressor(1).fit([tokens], [2.5]).explain(tokens)
    for column in why.words.word, why.matches[0].word, why.matches[0].match:
        assert column.tolist() == ["topped", "up", "café"]
    assert_allclose(why.words.mass * 7, [2, 1, 2])
    assert why.prediction == 2.5 and "<b>2.5</b>" in why._repr_html_()


def test_a_text_in_a_list_is_not_one_token(router):
    text = "my card was stolen"
    for form in list, tuple, np.array, pd.Series, pd.DataFrame:
        assert router.explain(form([text])).words.word.tolist() == text.split()
    with pytest.raises(ValueError, match="one document.*2 texts"):
        router.explain([text, "rate"])
    learned = WMDKNeighborsClassifier().fit([text, "rate"], [0, 1])
    assert learned.explain([text]).words.word.tolist() == text.split()
    assert router.explain(["new york"]).words.word.tolist() == ["new york"]
    assert router.explain(["my", "card", "los angeles"]).unknown == ["los angeles"]


def test_a_graph_and_an_empty_document_are_shown():
    model = WMDKNeighborsTransformer(1, embeddings=VECTORS).fit(DOCS)
    page = model.explain(DOCS[0])._repr_html_()
    assert "<mark" in page and "Label" not in page and "Prediction" not in page
    with pytest.warns(UserWarning, match="no known word"):
        assert "no neighbours" in model.explain([])._repr_html_()

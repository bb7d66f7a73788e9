import copy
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
from skpref.datasets import fetch_banking77, load_sample_texts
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
    tags = {"div", "table", "tr", "th", "td", "span", "mark", "sub"}
    assert {element.tag for element in root.iter()} <= tags
    assert all(text in "".join(root.itertext()) for text in [*evil[:3], "<b>"])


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
    assert why.prediction == 2.5 and "Answer: 2.5" in str(why)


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
    assert "<mark" in page and "Answer" not in page
    assert model.explain(DOCS[0]).contributions is None
    with pytest.warns(UserWarning, match="no known word"):
        assert "no neighbours" in model.explain([])._repr_html_()


SAMPLE = load_sample_texts()
X, y = SAMPLE.data[::2], SAMPLE.target[::2]
MESSAGE = "bake the bread in the hot ovenn before the storm ξψζ"


def deletions(words, text=MESSAGE):
    """Return the text, and then the text without each word."""
    return [" ".join(w for w in text.split() if w != gone) for gone in [None, *words]]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weights": "uniform", "k": 5, "use_idf": True},
        {"algorithm": "rwmd", "stop_words": "english"},
        {"weights": "learned", "k": 9, "m": 12},
    ],
)
@pytest.mark.parametrize("several", [False, True])
def test_a_contribution_is_what_deleting_the_word_does(options, several):
    labels = np.c_[np.eye(3)[y], y < 2] if several else y
    model = WMDKNeighborsClassifier(supervised=False, **options).fit(X, labels)
    if not several:  # The new class comes first in classes_.
        model.remove([0]).partial_fit(["a hot storm"], [-1])
    found = model.explain(MESSAGE).contributions
    assert sorted(found.index) == sorted(set(MESSAGE.split()))
    chances = model.predict_proba(deletions(found.index))
    falls = chances[0] - chances[1:]
    if not several:
        falls = falls[:, chances[0].argmax()]
        assert found.is_monotonic_decreasing
    assert_allclose(found, falls, atol=1e-12 if model.weights == "learned" else 0.01)
    assert np.abs(falls).max() > 0.005


@pytest.mark.parametrize("form", ["text", "frame", "tokens"])
@pytest.mark.parametrize("learned", [False, True])
def test_contributions_in_every_form_of_documents(form, learned):
    words = list(VECTORS)

    def documents(docs):
        if form == "frame":
            return pd.DataFrame([{w: doc.count(w) for w in words} for doc in docs])
        if form == "tokens":
            return [pd.DataFrame([VECTORS[w] for w in doc], doc) for doc in docs]
        return docs

    options = {"embeddings": None if form == "tokens" else VECTORS}
    if learned:
        model = WMDKNeighborsClassifier(weights="learned", **options)
        ask, targets = model.predict_proba, LABELS[:15]
    else:
        model = WMDKNeighborsRegressor(**options)
        ask, targets = model.predict, np.arange(30).reshape(15, 2) ** 2
    model.fit(documents(DOCS[:15]), targets)
    query = DOCS[20] + DOCS[21]
    one = documents([query])
    found = model.explain(one if form == "frame" else one[0]).contributions
    answers = ask(documents([[w for w in query if w != x] for x in ["", *found.index]]))
    answers = answers[:, answers[0].argmax()] if learned else answers
    assert_allclose(found, answers[0] - answers[1:], atol=1e-9)


@pytest.mark.filterwarnings("ignore:.*no known word")
@pytest.mark.parametrize("weights", ["uniform", "learned"])
@pytest.mark.parametrize("shape", [(6,), (3, 6)])
def test_words_without_names_go_by_position(shape, weights):
    docs = np.random.default_rng(0).random((9, *shape))
    model = WMDKNeighborsClassifier(weights=weights, supervised=False)
    why = model.fit(docs[1:], [0, 1] * 4).explain(docs[0])
    assert sorted(map(int, why.contributions.index)) == list(range(shape[0]))
    assert why.contributions.any() and "<span" in why._repr_html_()
    assert "no neighbours" in str(model.explain(0 * docs[0]))


def test_a_unanimous_vote_still_names_its_reason():
    vectors = dict(zip(["my", "card", "rate"], np.eye(3), strict=True))
    model = WMDKNeighborsClassifier(1, embeddings=vectors)
    why = model.fit([["my", "card"], ["my", "rate"]], [0, 1]).explain(
        ["my", "card"] * 2
    )
    # Without "card" the tie still goes to row 0, but the lead falls from 1 to 0.
    assert why.contributions.to_dict() == pytest.approx({"card": 0.01, "my": 0.005})


@pytest.mark.parametrize("algorithm", ["prefetch_and_prune", "rwmd"])
def test_a_long_document_is_explained_to_first_order(algorithm):
    rng = np.random.default_rng(0)
    vectors = {f"w{i}": row for i, row in enumerate(rng.normal(size=(1100, 8)))}
    *docs, query = [rng.choice(list(vectors), n).tolist() for n in [120] * 12 + [60]]
    model = WMDKNeighborsRegressor(12, embeddings=vectors, algorithm=algorithm)
    model.fit([doc[:30] for doc in docs], rng.normal(size=12))
    found = model.explain(query).contributions
    amounts = model.predict([[w for w in query if w != x] for x in ["", *found.index]])
    assert np.corrcoef(found, amounts[0] - amounts[1:])[0, 1] > 0.8
    found = model.set_params(k=1).explain([*vectors, "w7"]).contributions
    assert len(found) == 1100 and found.isna().any() and found["w7"] == 0


def test_the_heaviest_words_of_a_long_message_are_exact():
    rng = np.random.default_rng(0)
    vectors = {f"w{i}": row for i, row in enumerate(rng.normal(size=(60, 8)))}
    docs = [rng.choice(list(vectors), 10).tolist() for _ in range(100)]
    model = WMDKNeighborsRegressor(embeddings=vectors).fit(docs, rng.normal(size=100))
    heavy = ["w57", "w58", "w59"]
    query = [*list(vectors)[:30], *heavy * 6]
    amounts = model.predict([[w for w in query if w != x] for x in ["", *heavy]])
    found = model.explain(query).contributions
    assert_allclose(found[heavy], amounts[0] - amounts[1:], atol=1e-12)


def test_the_first_word_matters_most_on_real_messages(cached):
    data = fetch_banking77(data_home=cached("banking77/train.csv").parents[1])
    texts = np.array(data.data, object)
    model = WMDKNeighborsClassifier(supervised=False)
    model.fit(texts[::10], data.target[::10])
    first = best = 0
    for text in texts[5::100]:
        why = model.explain(text)
        copies = deletions(why.contributions.index, " ".join(why.words.word))
        chances = model.predict_proba(copies)[:, why.prediction]
        first += chances[0] - chances[1]
        best += chances[0] - chances[1:].min()
    assert first > 0.98 * best > 5


@pytest.fixture(scope="module")
def tagger():
    return WMDKNeighborsClassifier(20, supervised=False).fit(X, np.eye(3)[y])


def test_the_summary_names_the_answer_and_the_reasons(router):
    lines = str(router.explain("My card rate, stolen")).splitlines()
    shown = dict(line.split(": ", 1) for line in lines[:6])
    assert shown["Text"] == "My card rate, stolen"
    assert shown["Answer"].startswith("<i>cards</i> (")
    assert shown["Runner-up"].startswith("rates (")
    assert "stolen +" in shown["For"] and shown["Against"].startswith("rate -")
    assert "stolen ~ lost" in lines[6]
    page = ElementTree.fromstring(router.explain("My Card, STOLEN")._repr_html_())
    assert "".join(page.find(".//td").itertext()) == "My Card, STOLEN"
    assert "STOLEN" in [span.text for span in page.iter("span")]


@pytest.mark.filterwarnings("ignore:.*no known word")
@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("", "The text has no words"),
        (" ?!\n", "The text has no words"),
        ("ξψζ ωωω", "No word is known"),
        ('<img src="x">bread &amp; <b>oven</b>', "Markup"),
        ("oven", "For"),
        ("\x1b[2Joven\n\0" * 50 + "\ud800", "Answer"),
        ('"&' * 9000 + "x" * 9000 + " oven", "Answer"),
        ("\n".join(SAMPLE.data), "Answer"),
    ],
    ids=range(8),
)
def test_any_text_gets_a_short_and_harmless_explanation(tagger, text, note):
    single = copy.copy(tagger).fit(X, y)
    for why in tagger.explain(text), single.explain(text):
        printed, page = str(why), why._repr_html_().encode()
        assert note in printed and note.encode() in page
        assert len(printed.splitlines()) <= 25 and len(page) < 30_000
        assert printed.replace("\n", "").isprintable()
        tags = {element.tag for element in ElementTree.fromstring(page).iter()}
        assert tags <= {"div", "table", "tr", "th", "td", "span", "mark", "sub"}
        assert set(why.contributions.index) == set(why.words.word)
        assert len(why.indices) or not why.contributions.to_numpy().any()

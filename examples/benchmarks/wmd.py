"""Time the WMD searches beside a loop of POT's ot.emd2 and beside gensim.

The two peers are timed on a random sample of the pairs and scaled to all of them.
skpref's times start from token lists and include fit. All runs use one thread, unless
a row says n_jobs=2. The peers and the pruned searches take turns, several times.
"""

import argparse
import re
from collections import Counter
from functools import partial

import numpy as np
import ot
from gensim.models import KeyedVectors
from measure import in_new_process, seconds, turns, with_range
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import train_test_split

from skpref import WMDKNeighborsClassifier, document_distances
from skpref.datasets import fetch_bbcsport, load_bbcsport


def search(vectors, queries, train, **options):
    published = {"embeddings": vectors, "supervised": False, "weights": "uniform"}
    model = WMDKNeighborsClassifier(**published, **options)
    return model.fit(train, np.zeros(len(train))).kneighbors(queries, return_stats=True)


def articles(embeddings, corpus=None):
    """Return vectors, a function that lists a text's known words, and BBCSport."""
    news = load_bbcsport(corpus) if corpus else fetch_bbcsport()
    vectors = KeyedVectors.load_word2vec_format(embeddings, binary=True)
    analyze = CountVectorizer(stop_words="english").build_analyzer()
    return vectors, lambda text: [w for w in analyze(text) if w in vectors], news


def split(news, tokens):
    """Return the token lists of the training articles and of the queries."""
    documents = list(map(tokens, news.data))
    return train_test_split(
        documents, test_size=0.2, stratify=news.target, random_state=0
    )


def bag(tokens, vectors):
    counts = Counter(tokens)
    points = vectors[list(counts)].astype(np.float64)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points, np.array(list(counts.values())) / len(tokens)


def emd2(a, b):
    return ot.emd2(a[1], b[1], np.sqrt(np.maximum(2 - 2 * a[0] @ b[0].T, 0)))


def loop(distance, queries, train, n_pairs):
    """Return a loop of `distance` over a random sample of the pairs."""
    pairs = np.random.default_rng(0).integers(
        [len(queries), len(train)], size=(n_pairs, 2)
    )
    distance(queries[0], train[0])
    return lambda: [distance(queries[i], train[j]) for i, j in pairs]


def race(vectors, queries, train, settings, n_pairs, repeats):
    """Time the peers and each search; return the baseline's and the searches' times."""
    print(f"\n{len(queries)} queries against {len(train)} documents", end=" ")
    print(f"of {np.mean([len(doc) for doc in train]):.0f} words")
    bags = ([bag(doc, vectors) for doc in docs] for docs in (queries, train))
    n_slow = 1 + n_pairs // 5
    for options in settings.values():  # Compiles, off the clock.
        search(vectors, queries[:2], train[:50], **options)
    works = [
        loop(emd2, *bags, n_pairs),
        loop(vectors.wmdistance, queries, train, n_slow),
        *(partial(search, vectors, queries, train, **s) for s in settings.values()),
    ]
    pot, gensim, *times = turns(works, repeats)
    n_all = len(queries) * len(train)
    baseline = pot * n_all / n_pairs
    row(f"ot.emd2 (from {n_pairs} pairs)", baseline, baseline)
    row(f"gensim (from {n_slow} pairs)", gensim * n_all / n_slow, baseline)
    for name, time in zip(settings, times, strict=True):
        row(name, time, baseline)
    return baseline, times


def row(name, time, baseline):
    ratio = with_range(baseline / time)
    print(f"  {name:38}{np.median(time):9.2f} s   speed-up {ratio}", flush=True)


def tenfold(vectors, queries, train):
    """Time a search among ten variants of each document, a fifth of it replaced."""
    rng = np.random.default_rng(0)
    larger = [
        [doc[i] for i in rng.permutation(len(doc))[: 1 + 4 * len(doc) // 5]]
        + [other[i] for i in rng.permutation(len(other))[: len(other) // 5]]
        for shift in range(1, 11)
        for doc, other in zip(train, train[shift:] + train[:shift], strict=True)
    ]
    search(vectors, queries[:1], train[:5])
    return [
        seconds(partial(search, vectors, queries, docs)) for docs in (train, larger)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embeddings", help="vectors in binary word2vec format")
    parser.add_argument("--corpus", help="a zip or folder with one folder per class")
    parser.add_argument("--pairs", type=int, default=2000, help="sample for the peers")
    parser.add_argument("--repeats", type=int, default=5, help="report their median")
    parser.add_argument("--headline", action="store_true", help="only the first three")
    args = parser.parse_args()

    vectors, tokens, news = articles(args.embeddings, args.corpus)
    train, queries = split(news, tokens)
    run = partial(search, vectors, queries, train)
    first = partial(search, vectors, queries[:1], train[:5])
    print(f"First call, compiling or loading the kernels: {seconds(first):.1f} s")
    sizes = args.pairs, args.repeats
    headline = {
        "exact, k=3": {},
        "exact, k=19": {"k": 19},
        "rwmd, k=3": {"algorithm": "rwmd"},
    }
    if args.headline:
        race(vectors, queries, train, headline, *sizes)
        return

    settings = {
        **headline,
        "exact, k=3, n_jobs=2": {"n_jobs": 2},
        **{f"k=3, m={m}": {"m": m} for m in (3, 6, 12, 24)},
        "exhaustive": {"algorithm": "exhaustive"},
    }
    baseline, (one, _, _, two, *_) = race(vectors, queries, train, settings, *sizes)
    every_pair = partial(document_distances, queries, train, embeddings=vectors)
    row("document_distances", seconds(every_pair), baseline)
    *found, stats = run()
    equal = np.array_equal(found, run(algorithm="exhaustive")[:2])
    print(f"  equal to exhaustive: {equal}")
    print(f"  pairs by last stage: {stats}")
    print(f"  n_jobs=2 gains {np.median(one / two):.2f}x")

    (small, large), peak = in_new_process(tenfold, vectors, queries, train)
    print(f"  10x the documents: {large / small:.1f}x the time, {peak:.0f} MB at most")

    sentences = (tokens(s) for text in news.data for s in re.split(r"[.!?]\s", text))
    short = [sentence for sentence in sentences if 5 <= len(sentence) <= 15]
    short = [short[i] for i in np.random.default_rng(0).permutation(len(short))]
    queries, train = short[: len(queries)], short[len(queries) :][:3000]
    race(vectors, queries, train, {"exact, k=3": {}}, *sizes)


if __name__ == "__main__":
    main()

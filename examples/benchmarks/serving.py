"""Time what a service does: one message, given pairs, and corpora of growing size.

The messages are Banking77's, and the articles BBCSport's. Everything runs on one
thread, and the peers take turns with skpref.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from baseline import SVM
from gensim.models import KeyedVectors
from measure import in_new_process, seconds, seconds_in_turns, with_range
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import StratifiedKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from skpref import WCDTransformer, WMDKNeighborsClassifier, paired_document_distances
from skpref.datasets import fetch_banking77, fetch_bbcsport, load_bbcsport

SECTIONS = "message", "learned", "articles", "reasons", "few", "pairs", "scale"
PUBLISHED = {
    "supervised": False,
    "stop_words": "english",
    "token_pattern": r"(?u)\b\w\w+\b",
    "weights": "uniform",
}
EVERY_WORD = PUBLISHED | {"stop_words": None}
analyze = CountVectorizer().build_analyzer()
OURS = {
    "default": WMDKNeighborsClassifier(),
    "learned": WMDKNeighborsClassifier(20, weights="learned"),
}


def one_by_one(model, messages):
    for message in messages:
        model.predict([message])


def message(train, queries, args):
    print(f"One message against {len(train.data):,}")
    models = {
        "tf-idf, KNeighborsClassifier": make_pipeline(
            TfidfVectorizer(), KNeighborsClassifier()
        ),
        "default": WMDKNeighborsClassifier(),
        "published method": WMDKNeighborsClassifier(**PUBLISHED),
        "k=5, idf, no stop words": WMDKNeighborsClassifier(
            5, use_idf=True, **EVERY_WORD
        ),
    }
    for model in models.values():
        one_by_one(model.fit(train.data, train.target), queries[:5])
    works = [partial(one_by_one, model, queries) for model in models.values()]
    times = seconds_in_turns(works, args.repeats)
    for name, took in zip(models, times, strict=True):
        print(f"  {name:32}{took / len(queries) * 1e3:8.2f} ms{times[0] / took:7.1f}x")


def learned(train, queries, args):
    print(f"{'The learned vote':34}{'fit':>8}{'message':>11}")
    models = {"SVM, words and letters": clone(SVM), "skpref": clone(OURS["learned"])}
    first = WMDKNeighborsClassifier().fit(train.data, train.target)
    first.predict(queries)  # Compiles, off the clock.
    fits = [partial(model.fit, train.data, train.target) for model in models.values()]
    fit_times = [seconds(fit) for fit in fits]
    works = [partial(one_by_one, model, queries) for model in models.values()]
    times = np.array(seconds_in_turns(works, args.repeats)) / len(queries)
    for name, fit, took in zip(models, fit_times, times, strict=True):
        print(f"  {name:32}{fit:6.1f} s{took * 1e3:8.2f} ms")
    fit, took = fit_times[1] / fit_times[0], times[1] / times[0]
    print(f"  {'ratio':32}{fit:8.2f}{took:11.2f}")


def articles(train, queries, args):
    news = train if args.corpus else fetch_bbcsport()
    print(f"{'Five folds of articles':34}{'fit':>8}{'predict':>9}  accuracy  to SVM")
    first = WMDKNeighborsClassifier().fit(news.data[::9], news.target[::9])
    first.predict(news.data[:9])  # Compiles, off the clock.
    models = {"SVM, words and letters": SVM} | OURS
    folds = [*StratifiedKFold().split(news.data, news.target)]

    def measure(model, fold):
        result = cross_validate(model, news.data, news.target, cv=[fold])
        return [result[key][0] for key in ("fit_time", "score_time", "test_score")]

    runs = [
        np.sum([[measure(m, fold) for m in models.values()] for fold in folds], axis=0)
        for _ in range(args.repeats)
    ]
    totals = np.sum(runs, axis=2, where=[True, True, False]).T
    for name, run, total in zip(models, np.median(runs, axis=0), totals, strict=True):
        cells = f"{run[0]:6.1f} s{run[1]:7.1f} s{run[2] / len(folds):10.3f}"
        print(f"  {name:32}{cells}  {with_range(total / totals[0])}")


def faithfulness(model, texts):
    """Return the fall without the first word over that without the best, in total."""
    first = best = 0
    for text in texts:
        why = model.explain(text)
        copies = [
            " ".join(word for word in why.words.word if word != gone)
            for gone in [None, *why.contributions.index]
        ]
        chances = model.predict_proba(copies)[:, why.prediction]
        first += chances[0] - chances[1]
        best += chances[0] - chances[1:].min()
    return first / best if best else np.nan


def reasons(train, queries, args):
    print(f"{'Explaining':24}median ms  slowest  lines  HTML KB  faithful")
    news = train if args.corpus else fetch_bbcsport()
    rest = np.arange(len(news.data)) % 40 > 0
    X, y = np.array(news.data, object), news.target
    test = train if args.corpus else fetch_banking77(subset="test")
    longest = sorted(test.data, key=lambda text: len(set(analyze(text))))[-20:]
    corpora = {
        "message": (train.data, train.target, [*queries, *longest]),
        "article": (X[rest], y[rest], X[~rest]),
    }
    for kind, (X, y, texts) in corpora.items():
        for name, model in OURS.items():
            model = clone(model).fit(X, y)
            results = [model.explain(text) for text in texts]
            works = [partial(model.explain, text) for text in texts]
            times = 1e3 * seconds_in_turns(works, args.repeats)
            lines = max(len(str(why).splitlines()) for why in results)
            size = max(len(why._repr_html_().encode()) for why in results) / 1000
            share = faithfulness(model, texts) if kind == "message" else np.nan
            cells = f"{np.median(times):9.0f}{max(times):9.0f}{lines:7}{size:9.1f}"
            print(f"  {f'{kind}, {name}':22}{cells}{share:10.3f}", flush=True)


def few(train, queries, args):
    print("Examples a class     SVM  default  learned")
    X, y = np.array(train.data, object), train.target
    for n in 1, 2, 5, 10:
        scores = []
        for seed in range(args.draws):
            order = np.random.default_rng(seed).permutation(len(y))
            by_class = [order[y[order] == c] for c in np.unique(y)]
            seen = np.concatenate([rows[:n] for rows in by_class])
            held = np.concatenate([rows[n:][-20:] for rows in by_class])
            fits = [clone(m).fit(X[seen], y[seen]) for m in (SVM, *OURS.values())]
            scores.append([model.score(X[held], y[held]) for model in fits])
        print(f"{n:15}" + "".join(f"{s:9.3f}" for s in np.mean(scores, axis=0)))


def pairs(train, queries, args):
    learned = WCDTransformer(
        stop_words=None, token_pattern=PUBLISHED["token_pattern"]
    ).fit(train.data)
    vectors = KeyedVectors(learned.vectors_.shape[1])
    vectors.add_vectors(list(learned.vocabulary_), learned.vectors_)
    rows = np.random.default_rng(0).permutation(len(train.data))[: 2 * args.pairs]
    documents = [analyze(train.data[row]) for row in rows]
    X, Y = documents[: len(rows) // 2], documents[len(rows) // 2 : len(rows) // 2 * 2]
    n_slow = 1 + len(X) // 10
    works = [
        lambda: list(map(vectors.wmdistance, X[:n_slow], Y[:n_slow])),
        lambda: paired_document_distances(X, Y, embeddings=vectors),
    ]
    gap = np.abs(works[0]() - works[1]()[:n_slow]).max()
    gensim, ours = seconds_in_turns(works, args.repeats)
    gensim *= len(X) / n_slow
    print(f"{len(X):,} pairs; the largest difference from gensim is {gap:.0e}")
    print(f"  {f'gensim (from {n_slow} pairs)':32}{gensim:8.3f} s")
    print(f"  {'paired_document_distances':32}{ours:8.3f} s {gensim / ours:7.1f}x")


def spliced(texts, n):
    """Return `n` texts, each two half messages and a rare word, and random vectors."""
    rng, words = np.random.default_rng(0), list(map(analyze, texts))
    heads = [" ".join(text[: len(text) // 2]) for text in words]
    tails = [" ".join(text[len(text) // 2 :]) for text in words]
    rare = [f"item{i}" for i in range(1 + n // 20)]
    picks = rng.integers([len(texts), len(texts), len(rare)], size=(n, 3))
    vocabulary = sorted({word for text in words for word in text}) + rare
    vectors = rng.standard_normal((len(vocabulary), 300), np.float32)
    documents = [f"{heads[i]} {tails[j]} {rare[k]}" for i, j, k in picks]
    return documents, dict(zip(vocabulary, vectors, strict=True))


def at_size(texts, queries, n):
    """Return the seconds of a fit, an addition, a removal, two searches and a scan."""
    warnings.simplefilter("ignore")
    documents, vectors = spliced(texts, n)
    model = WMDKNeighborsClassifier(embeddings=vectors, **EVERY_WORD)
    times = [seconds(partial(model.fit, documents, np.arange(n) % 77))]
    start = time.perf_counter()
    for i, text in enumerate(queries):
        model.partial_fit([f"{text} {text[::-1]} item0"], [i])
    times.append((time.perf_counter() - start) / len(queries))
    rows = iter(np.random.default_rng(0).permutation(n))
    times.append(seconds(lambda: model.remove([next(rows)]), 21))
    for m in None, 50:
        ask = partial(one_by_one, model.set_params(m=m), queries)
        times.append(seconds(ask, 3) / len(queries))
    # One product with as many single-precision centroids, in pieces of 60 MB.
    piece = np.ones((min(n, 50_000), 300), np.float32)
    return [*times, seconds(lambda: piece @ piece[0], 9) * n / len(piece)]


def scale(train, queries, args):
    print(
        "Documents    fit s   add ms remove ms  query ms   m=50 ms   scan ms   peak MB"
    )
    for n in args.sizes:
        (fit, *rest), peak = in_new_process(at_size, train.data, queries[::10], n)
        cells = "".join(f"{took * 1e3:10.2f}" for took in rest)
        print(f"{n:9,}{fit:8.2f}{cells}{peak:10.0f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=SECTIONS, nargs="+", default=SECTIONS)
    parser.add_argument("--corpus", help="a zip or folder with one folder per class")
    parser.add_argument("--pairs", type=int, default=5000)
    parser.add_argument("--draws", type=int, default=3, help="of few examples")
    parser.add_argument("--sizes", type=int, nargs="*", default=[10**4, 10**5, 10**6])
    parser.add_argument("--repeats", type=int, default=7, help="report their median")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*no known word|The number of unique classes")

    train = load_bbcsport(args.corpus) if args.corpus else fetch_banking77()
    test = train if args.corpus else fetch_banking77(subset="test")
    for name in args.only:
        globals()[name](train, test.data[::15], args)


if __name__ == "__main__":
    main()

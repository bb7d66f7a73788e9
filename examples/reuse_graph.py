"""Tune k from one search per fold, and time that against a search for each k."""

import argparse
import tempfile
import time

from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline

from skpref import WMDKNeighborsClassifier, WMDKNeighborsTransformer
from skpref.datasets import fetch_bbcsport, load_bbcsport

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--corpus", help="a zip or folder with one folder per class")
parser.add_argument("--embeddings", help="a vector file or gensim-data name")
parser.add_argument("--max-k", type=int, default=19, help="k runs from 1 to this")
args = parser.parse_args()

news = load_bbcsport(args.corpus) if args.corpus else fetch_bbcsport()
ks = list(range(1, args.max_k + 1))
folds = StratifiedKFold(3, shuffle=True, random_state=0)
direct = WMDKNeighborsClassifier(embeddings=args.embeddings)
direct.fit(news.data, news.target).predict(news.data[:1])  # Compiles, off the clock.


def report(name, estimator, parameter):
    start = time.perf_counter()
    grid = GridSearchCV(estimator, {parameter: ks}, cv=folds, refit=False)
    grid.fit(news.data, news.target)
    print(
        f"{name:22}{time.perf_counter() - start:7.1f} s   "
        f"best k = {grid.best_params_[parameter]}, accuracy {grid.best_score_:.3f}"
    )


with tempfile.TemporaryDirectory() as cache:
    report("a search for each k", direct.set_params(memory=cache), "k")
with tempfile.TemporaryDirectory() as cache:
    # The pipeline's own cache covers only the training documents.
    graph = WMDKNeighborsTransformer(
        args.max_k, embeddings=args.embeddings, memory=cache
    )
    vote = KNeighborsClassifier(metric="precomputed", weights="distance")
    steps = [("graph", graph), ("vote", vote)]
    report("one cached graph", Pipeline(steps, memory=cache), "vote__n_neighbors")

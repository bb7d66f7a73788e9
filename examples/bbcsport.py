"""On BBCSport, compare the search algorithms, tune k and m, and learn from labels."""

import argparse
import time

from benchmarks.baseline import SVM
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import (
    GridSearchCV,
    StratifiedKFold,
    cross_val_score,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpref import WMDKNeighborsClassifier
from skpref.datasets import fetch_bbcsport, load_bbcsport

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--size", type=int, default=737, help="documents: 100, 184 or 737")
parser.add_argument("--corpus", help="a zip or folder with one folder per class")
parser.add_argument("--embeddings", help="a vector file or gensim-data name")
parser.add_argument("--n-jobs", type=int, help="workers for the cross-validation")
args = parser.parse_args()

news = load_bbcsport(args.corpus) if args.corpus else fetch_bbcsport()
X, y = news.data, news.target
if args.size < len(X):
    X, _, y, _ = train_test_split(
        X, y, train_size=args.size, stratify=y, random_state=0
    )
train, test, y_train, y_test = train_test_split(
    X, y, test_size=0.2, stratify=y, random_state=0
)

K = 3
# The method of Kusner et al. (2015).
PUBLISHED = {
    "embeddings": args.embeddings,
    "supervised": False,
    "stop_words": "english",
    "token_pattern": r"(?u)\b\w\w+\b",
    "weights": "uniform",
}
settings = {
    "exhaustive": {"algorithm": "exhaustive"},
    "rwmd": {"algorithm": "rwmd"},
    **{f"m = {n}k": {"m": n * K} for n in (1, 2, 4, 8)},
    "m = n": {"m": None},
}
print(f"{len(test)} queries against {len(train)} documents, k = {K}")
print(f"{'search':12}{'accuracy':>10}{'seconds':>10}{'speed-up':>10}")
seconds = {}
for name, options in settings.items():
    model = WMDKNeighborsClassifier(K, **PUBLISHED, **options)
    model.fit(train, y_train).predict(test[:1])  # Loads and compiles, off the clock.
    start = time.perf_counter()
    accuracy = model.fit(train, y_train).score(test, y_test)
    seconds[name] = time.perf_counter() - start
    speed_up = seconds["exhaustive"] / seconds[name]
    print(f"{name:12}{accuracy:10.3f}{seconds[name]:10.2f}{speed_up:9.1f}x")

folds = StratifiedKFold(5, shuffle=True, random_state=0)
grid = GridSearchCV(
    WMDKNeighborsClassifier(**PUBLISHED),
    {"k": [1, 3, 5], "m": [3, 6, 12, 24, None]},
    cv=folds,
    n_jobs=args.n_jobs,
).fit(X, y)
print("\nAccuracy in shuffled 5-fold cross-validation")
results = grid.cv_results_
for options, score in zip(results["params"], results["mean_test_score"], strict=True):
    print(f"  k = {options['k']}, m = {options['m']!s:6}{score:.3f}")
baseline = make_pipeline(
    TfidfVectorizer(stop_words="english", norm="l1"),
    # The sparse Manhattan distance is silently wrong on unsorted indices.
    FunctionTransformer(lambda matrix: matrix.sorted_indices()),
    KNeighborsClassifier(K, metric="manhattan"),
)
score = cross_val_score(baseline, X, y, cv=folds).mean()
print(f"  tf-idf with L1 distance, k = {K}: {score:.3f}")
models = {
    "SVM, words and letters": SVM,
    "default": WMDKNeighborsClassifier(),
    "learned vote": WMDKNeighborsClassifier(20, m=100, weights="learned"),
}
for name, model in models.items():
    score = cross_val_score(model, X, y, cv=folds, n_jobs=args.n_jobs).mean()
    print(f"  {name}: {score:.3f}")
print(f"Best of the grid: {grid.best_params_}")

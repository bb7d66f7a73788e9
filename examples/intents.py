"""Route Banking77's support messages by supervised WMD, beside the usual baselines."""

import argparse
import re

import numpy as np
from benchmarks.baseline import SVM
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from skpref import WMDKNeighborsClassifier
from skpref.datasets import fetch_banking77, load_bbcsport

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "--model",
    nargs="?",
    const="sentence-transformers/all-MiniLM-L6-v2",
    help="compare on a SentenceTransformer instead (default: %(const)s)",
)
parser.add_argument("--corpus", help="a zip or folder with one folder per class")
parser.add_argument("--few", type=int, default=10, help="examples a class, when few")
parser.add_argument("--quick", action="store_true", help="fit to all messages only")
args = parser.parse_args()

if args.corpus:
    corpus = load_bbcsport(args.corpus)
    train, test, y_train, y_test = train_test_split(
        corpus.data, corpus.target, stratify=corpus.target, random_state=0
    )
else:
    first, second = fetch_banking77(subset="train"), fetch_banking77(subset="test")
    train, test, y_train, y_test = first.data, second.data, first.target, second.target
train, classes, rng = np.array(train, object), set(y_train), np.random.default_rng(0)
order = rng.permutation(len(train))
few = np.concatenate([order[y_train[order] == c][: args.few] for c in classes])
withheld = rng.permutation(len(classes))[: max(len(classes) // 4, 1)]


def mistype(match):
    """Drop, double or exchange a letter, in 15% of words."""
    word, at = match[0], rng.integers(len(match[0]) - 1)
    a, b = word[at : at + 2]
    slip = rng.choice([b, a + a + b, b + a]) if rng.random() < 0.15 else a + b
    return word[:at] + slip + word[at + 2 :]


def svm_probabilities(model):
    """Take a softmax of the margins, with a scale fitted on a tenth of the messages."""
    held, rest = np.split(order, [len(order) // 10])
    trial = clone(model).fit(train[rest], y_train[rest])
    margins, right = trial.decision_function(train[held]), range(len(held))
    scale = minimize_scalar(
        lambda s: -log_softmax(s * margins, axis=1)[right, y_train[held]].sum(),
        bounds=(0, 30),
    ).x
    return softmax(scale * model.decision_function(test), axis=1)


def familiarity_auc(model):
    """Return how well a model tells the intents that it knows from those withheld."""
    known = ~np.isin(y_train, withheld)
    model = clone(model).fit(train[known], y_train[known])
    if isinstance(model, WMDKNeighborsClassifier):
        scores = model.score_samples(test)
    else:
        margins = model.decision_function(test)
        scores = np.abs(margins) if margins.ndim == 1 else margins.max(axis=1)
    return roc_auc_score(~np.isin(y_test, withheld), scores)


def measure(model):
    model.fit(train, y_train)
    has_own = hasattr(model, "predict_proba")
    chances = model.predict_proba(test) if has_own else svm_probabilities(model)
    sure, right = chances.max(axis=1), chances.argmax(axis=1) == y_test
    of_truth = chances[range(len(test)), y_test].clip(np.finfo(float).eps)
    by_bin = np.bincount(np.minimum(15 * sure, 14).astype(int), sure - right)
    routed = max(
        (
            np.mean(sure >= s)
            for s in np.unique(sure)
            if right[sure >= s].mean() >= 0.98
        ),
        default=0,
    )
    yield from (right.mean(), -np.log(of_truth).mean())
    yield from (np.abs(by_bin).sum() / len(test), routed, model.score(typos, y_test))
    if not args.quick:
        yield clone(model).fit(train[few], y_train[few]).score(test, y_test)
        yield familiarity_auc(model)


typos = [re.sub("[A-Za-z]{4,}", mistype, text) for text in test]
wmd = WMDKNeighborsClassifier(20, weights="learned")
if args.model:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        parser.error("--model needs the extra: pip install '.[transformers]'")
    encoder = SentenceTransformer(args.model)
    embed = FunctionTransformer(lambda texts: encoder.encode(list(texts)))
    logistic = LogisticRegression(C=10, max_iter=1000)
    models = {
        "logistic regression": make_pipeline(embed, logistic),
        "learned vote": wmd.set_params(embeddings=args.model, supervised=True, m=50),
    }
else:
    models = {
        "SVM, words and letters": clone(SVM),
        "default": WMDKNeighborsClassifier(),
        "learned vote": wmd,
    }

print(f"{len(train):,} messages to learn from and {len(test):,} to test on")
titles = ["accuracy", "log loss", "cal. error", "routed", "typos"]
titles += [] if args.quick else [f"{args.few} a class", "new AUC"]
print(" " * 24 + "".join(f"{title:>12}" for title in titles))
for name, model in models.items():
    print(f"{name:24}" + "".join(f"{x:12.3f}" for x in measure(model)), flush=True)

"""Compare supervised WMD with an SVM on words and letters, on the texts of a CSV file.

The file has a column "text" and a column of labels. A column "part" may say which rows
are "train" and "test". Otherwise five folds are scored, which keep together the rows
that have the same value in a column "fold".
"""

import argparse
import time

import numpy as np
import pandas as pd
from benchmarks.baseline import SVM
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from skpref import WMDKNeighborsClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file")
parser.add_argument("--label", default="label", help="the column of labels")
parser.add_argument("--several", action="store_true", help="labels, between spaces")
parser.add_argument("--m", type=int, help="candidates to search; 100 suits long texts")
args = parser.parse_args()

table = pd.read_csv(args.file, keep_default_na=False)
X, y = table["text"].to_numpy(object), table[args.label]
y = (y.str.get_dummies(" ") if args.several else y).to_numpy()
if "part" in table:
    splits = [(table["part"] == "train", table["part"] == "test")]
elif "fold" in table:
    blocks = np.array_split(np.unique(table["fold"]), 5)
    splits = [(~table["fold"].isin(b), table["fold"].isin(b)) for b in blocks]
else:
    splits = list(KFold(5, shuffle=True, random_state=0).split(X))

features, linear = clone(SVM)
svm = make_pipeline(features, OneVsRestClassifier(linear))
wmd = WMDKNeighborsClassifier(20, m=args.m, weights="learned")
print(f"{'':24}{'micro F1' if args.several else 'accuracy':>10}{'CPU, s':>8}")
for name, model in ("SVM, words and letters", svm), ("learned vote", wmd):
    start, scores = time.process_time(), []
    for train, test in splits:
        found = model.fit(X[train], y[train]).predict(X[test])
        scores.append(f1_score(y[test], found, average="micro"))
    print(f"{name:24}{np.mean(scores):10.3f}{time.process_time() - start:8.0f}")

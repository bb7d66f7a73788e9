"""A grid search repeats no learning, and remembering changes no result."""

import numpy as np
import oracles
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.model_selection import GridSearchCV

from skpref import WMDKNeighborsClassifier
from skpref.wmd import _learned_vote as _vote
from skpref.wmd import _supervision as _descent
from skpref.wmd._heads import WordingHead
from skpref.wmd._memo import Memo

DOCS, _ = oracles.corpus(11, 48)
LABELS = np.arange(48) % 2


def test_a_grid_over_k_and_m_learns_no_more_than_one_candidate(monkeypatch):
    calls, batches, learn = [], _descent._batches, WordingHead.learn
    monkeypatch.setattr(_descent, "_STEPS", (3, 3))
    monkeypatch.setattr(_descent, "_batches", lambda *a: calls.append(1) or batches(*a))
    monkeypatch.setattr(WordingHead, "learn", lambda *a: calls.append(2) or learn(*a))
    monkeypatch.setattr(_vote, "_ENOUGH", 1)
    model = WMDKNeighborsClassifier(weights="learned", supervised=True)
    grid = [{"k": [1], "m": [5]}, {"k": [5]}]
    search = GridSearchCV(model, grid, scoring="neg_log_loss", cv=2, refit=False)
    with config_context(working_memory=0):
        expected = search.fit(DOCS, LABELS).cv_results_["mean_test_score"]
    unaided, calls[:] = calls[:], []
    assert_array_equal(
        search.fit(DOCS, LABELS).cv_results_["mean_test_score"], expected
    )
    assert sorted(2 * calls) == sorted(unaided) and set(calls) == {1, 2}


def test_any_change_to_the_data_is_learned_anew(monkeypatch):
    monkeypatch.setattr(_descent, "_STEPS", (3, 3))

    def vectors(X, y, **options):
        return WMDKNeighborsClassifier(supervised=True, **options).fit(X, y).vectors_

    first = vectors(DOCS, LABELS)
    expected = first.copy()
    first[:] = 0
    assert_array_equal(vectors(DOCS, LABELS), expected)
    for other in (
        vectors(DOCS, np.r_[LABELS[:-1], 0]),
        vectors([DOCS[0] + DOCS[1], *DOCS[1:]], LABELS),
        vectors(DOCS, LABELS, use_idf=True),
    ):
        assert not np.array_equal(other, expected)


def test_the_least_recently_used_goes_first():
    memo, megabyte = Memo(1 / 2), np.zeros(2**17)
    with config_context(working_memory=5):
        for key in "abac":
            memo.put(key, megabyte) if memo.get(key) is None else None
        memo.put("d", [megabyte] * 3)
        assert [key for key in "abcd" if memo.get(key) is not None] == ["a", "c"]

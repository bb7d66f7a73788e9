"""With `memory`, a grid search repeats no learning, and no result changes."""

import numpy as np
import oracles
import pytest
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from skpref import WCDTransformer, WMDKNeighborsClassifier

DOCS, _ = oracles.corpus(11, 48)
LABELS = np.arange(48) % 2


def stored_results(folder):
    return len(list(folder.rglob("output.pkl")))


@pytest.mark.parametrize(
    ("options", "per_fold"),
    [({}, 1), ({"supervised": False}, 1), ({"weights": "learned"}, 12)],
)
def test_a_grid_over_k_and_m_learns_no_more_than_one_cell(options, per_fold, tmp_path):
    def scores(memory):
        model = WMDKNeighborsClassifier(memory=memory, **options)
        grid = [{"k": [1], "m": [5]}, {"k": [5]}]
        split = [(np.arange(36), np.arange(36, 48))]
        search = GridSearchCV(
            model, grid, scoring="neg_log_loss", cv=split, refit=False
        )
        return search.fit(DOCS, LABELS).cv_results_["mean_test_score"]

    assert_array_equal(scores(str(tmp_path)), scores(None))
    # The learned vote has vectors and heads, of all and of five parts.
    assert stored_results(tmp_path) == per_fold


def test_what_is_cached_is_not_learned_again(tmp_path, capsys):
    model = WMDKNeighborsClassifier(memory=str(tmp_path), verbose=True)
    for k, learns in (1, True), (2, False):
        model.set_params(k=k).fit(DOCS, LABELS)
        assert ("step" in capsys.readouterr().err) == learns


def test_any_change_to_the_data_is_learned_anew(tmp_path):
    def vectors(X, y, **options):
        return WCDTransformer(memory=str(tmp_path), **options).fit(X, y).vectors_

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

"""Missing labels, and several labels for a document."""

import numpy as np
import oracles
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.neighbors import KNeighborsClassifier

from skpref import (
    WCDTransformer,
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    document_distances,
)

DOCS, VECTORS = oracles.corpus(0, 40, 200)
MARKS = (np.random.default_rng(0).random((40, 4)) < [0.5, 0.3, 0.7, 0]).astype(int)


@pytest.mark.parametrize(
    "y",
    [
        ["a", np.nan, "b", np.nan],
        ["a", None, "b", None],
        ("a", pd.NA, "b", pd.NaT),
        [["a"], [np.nan], ["b"], [None]],
        [0, np.nan, 1, None],
        [[0, 1], [np.nan, 1], [1, 1], [0, None]],
        pd.Series(["a", None, "b", None]),
        pd.Series([0, None, 1, None], dtype="Int64"),
        pd.Categorical(["a", None, "b", None]),
        np.ma.array([0, 1, 1, 0], mask=[0, 1, 0, 1]),
    ],
)
def test_missing_labels_are_refused_with_their_rows(y):
    fitted = WMDKNeighborsClassifier(embeddings=VECTORS).fit(DOCS[:4], list("abab"))
    for call in (
        fitted.fit,
        fitted.partial_fit,
        WMDKNeighborsRegressor(embeddings=VECTORS).fit,
        WCDTransformer(embeddings=VECTORS, supervised=True).fit,
    ):
        with pytest.raises(ValueError, match="missing in rows 1, 3. Label"):
            call(DOCS[:4], y)
    with pytest.raises(ValueError, match="classes contains.*rows 1, 3"):
        fitted.partial_fit(DOCS[:1], ["a"], classes=y)
    assert fitted.fit(DOCS[:4], ["nan", "None"] * 2).classes_.tolist() == [
        "None",
        "nan",
    ]


@pytest.mark.parametrize("weights", ["uniform", "distance"])
@pytest.mark.parametrize("form", [np.array, csr_array, pd.DataFrame, np.ndarray.tolist])
def test_several_labels_vote_as_in_scikit_learn(weights, form):
    table = document_distances(DOCS, DOCS[:30], embeddings=VECTORS)
    peer = KNeighborsClassifier(4, weights=weights, metric="precomputed")
    peer.fit(table[:30], MARKS[:30])
    model = WMDKNeighborsClassifier(4, weights=weights, embeddings=VECTORS)
    model.fit(DOCS[:20], form(MARKS[:20])).partial_fit(DOCS[20:30], form(MARKS[20:30]))
    assert_array_equal(model.predict(DOCS), peer.predict(table))
    shares = np.transpose([1 - p[:, 0] for p in peer.predict_proba(table)])
    assert_allclose(model.predict_proba(DOCS), shares, atol=1e-12)
    with pytest.warns(UserWarning, match="no known word"):
        found = model.remove([0]).predict_proba([[]])
    assert_allclose(found[0], MARKS[1:30].mean(axis=0), atol=1e-12)


def test_named_labels_are_explained_and_must_keep_their_columns():
    Y = pd.DataFrame(MARKS, columns=list("dcba")).astype("boolean")
    model = WMDKNeighborsClassifier(1, embeddings=VECTORS).fit(DOCS, Y)
    why = model.explain(DOCS[3])
    assert why.prediction.tolist() == Y.columns[MARKS[3] > 0].tolist()
    assert all(f"For {label}" in why._repr_html_() for label in why.prediction)
    assert why.contributions.columns.tolist() == model.classes_.tolist()
    for y, message in [
        (Y[list("abcd")], "not the labels of classes_"),
        (MARKS[:, :3], "3 label columns.*4 label columns"),
        (MARKS[:, 0], "one class.*4 label columns"),
        (2 * MARKS, "other than 0 and 1"),
        ([["a", "b"], ["c"]] * 20, "MultiLabelBinarizer"),
        ([["a", "b"], ["c", "d"]] * 20, "MultiLabelBinarizer"),
        ([{"a"}, {"c"}] * 20, "MultiLabelBinarizer"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.partial_fit(DOCS, y)

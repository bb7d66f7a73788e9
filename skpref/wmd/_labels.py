"""Read and count labels: a class for each document, or a 0/1 row of several."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils import assert_all_finite, column_or_1d

from skpref._validation import listing

_BINARIZE = (
    "For several labels a document, pass a matrix of 0 and 1 with a column for each "
    "label, such as MultiLabelBinarizer().fit_transform(y)."
)


def refuse_missing(y: Any, name: str = "y") -> None:
    """Refuse NaN, None, NA and NaT, before numpy can make a string of any."""
    values = np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object)
    if values.ndim == 0 or values.size == 0:
        return
    if values.dtype.kind == "T":  # numpy's strings can hold a missing value.
        values = values.astype(object)
    missing = pd.isna(values) | np.ma.getmask(y if np.ma.isMA(y) else values)
    if len(rows := np.flatnonzero(missing.reshape(len(values), -1).any(axis=1))):
        raise ValueError(
            f"Input {name} contains NaN or None: labels are missing in rows "
            f"{listing(rows)}. Label those documents, or leave them out."
        )


def read_labels(y: Any, name: str = "y") -> NDArray:
    """Return a flat array of classes, or an indicator matrix."""
    y = y.toarray() if issparse(y) else y
    refuse_missing(y, name)
    values = np.asarray(y) if hasattr(y, "__array__") else np.array(y, dtype=object)
    if values.ndim == 1 and values.dtype == object:
        kinds = set(map(type, values))
        if kinds & {list, tuple, set, frozenset, np.ndarray}:
            raise ValueError(f"{name} holds collections of labels. {_BINARIZE}")
    if values.ndim == 2 and values.shape[1] > 1:
        marks = values == 1
        if len(rows := np.flatnonzero(~(marks | (values == 0)).all(axis=1))):
            raise ValueError(
                f"{name} has {values.shape[1]} columns, and values other than 0 and 1 "
                f"in rows {listing(rows)}. {_BINARIZE}"
            )
        matrix = np.asarray(y)
        return matrix if matrix.dtype.kind in "biuf" else marks.astype(int)
    labels = column_or_1d(y, warn=True)
    assert_all_finite(labels, input_name=name)
    return labels


def column_names(y: Any) -> NDArray | None:
    """Return the names of an indicator matrix's columns, if it is a table with any."""
    names = list(getattr(y, "columns", []))
    if names and all(isinstance(name, str) for name in names):
        return np.array(names, dtype=object)
    return None


def indicators(labels: NDArray) -> csr_array:
    """Return a 0/1 table of documents by classes, from their codes or such rows."""
    if labels.ndim == 2:
        return csr_array(labels, dtype=np.float32)
    ones = np.ones(len(labels), np.float32)
    return csr_array((ones, labels, np.arange(len(labels) + 1)))


def class_sizes(labels: NDArray, n_classes: int) -> NDArray:
    """Return how many of these documents have each class."""
    if labels.ndim == 2:
        return labels.sum(axis=0, dtype=np.int64)
    return np.bincount(labels, minlength=n_classes)


def vote_shares(neighbors: NDArray, weights: NDArray, n_classes: int) -> NDArray:
    """Add up, for each class, the `weights` of each query's neighbours that have it."""
    if neighbors.ndim == 3:
        return np.einsum("ij,ijk->ik", weights, neighbors)
    shares = np.zeros((len(neighbors), n_classes))
    np.add.at(shares, (np.arange(len(neighbors))[:, None], neighbors), weights)
    return shares

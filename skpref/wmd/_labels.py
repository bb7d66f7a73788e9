"""A classifier's labels: a class for each document, or a 0/1 row of several."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import unique_labels

from skpref._validation import header, listing
from skpref.wmd._input._bags import append

_BINARIZE = (
    "For several labels a document, pass a matrix of 0 and 1 with a column for each "
    "label, such as MultiLabelBinarizer().fit_transform(y)."
)


class Labels(NamedTuple):
    """The training documents' labels, kept as codes that new classes do not change."""

    classes: NDArray  # Sorted. With several labels, the columns' names or numbers.
    codes: NDArray  # Each document's class, or its row of 0 and 1.
    places: NDArray  # Of each code in `classes`.
    sizes: NDArray  # How many of the documents that remain have each code.
    dtype: str | None  # Of the rows of 0 and 1, as they were given.

    @classmethod
    def of(cls, values: NDArray, y: Any) -> "Labels":
        """Encode the `values` that `read_labels` made of `y`."""
        codes: NDArray
        if values.ndim == 2:
            names, codes = _column_names(y), values.astype(np.int8)
            classes = np.arange(values.shape[1]) if names is None else names
        else:
            classes, codes = np.unique(values, return_inverse=True)
        n, dtype = len(classes), values.dtype.str if values.ndim == 2 else None
        sizes = _class_sizes(codes, n)
        return cls(classes, append(codes[:0], codes), np.arange(n), sizes, dtype)

    @property
    def several(self) -> bool:
        """Whether a document may have any number of labels."""
        return self.codes.ndim == 2

    def at(self, rows: NDArray) -> NDArray:
        """Return the labels of some documents, as they were given."""
        if self.several:
            return np.array(self.codes[rows], self.dtype)
        return self.classes[self.places[self.codes[rows]]]

    def add(self, values: NDArray, y: Any) -> "Labels":
        """Return these labels followed by the `values` of a further `y`."""
        if values.shape[1:] != self.codes.shape[1:]:
            given, before = (
                f"{array.shape[1]} label columns" if array.ndim == 2 else "one class"
                for array in (values, self.codes)
            )
            raise ValueError(
                f"y has {given} for each document, but the earlier documents have "
                f"{before}. Pass labels in the same form, or fit again."
            )
        labels, codes = self.with_classes(values), values
        if not self.several:
            codes = labels.places.argsort()[labels.classes.searchsorted(values)]
        elif self.classes.dtype == object:
            names = _column_names(y)
            if names is not None and (names != self.classes).any():
                raise ValueError(
                    "The columns of y are not the labels of classes_, in their order. "
                    "Pass y[model.classes_], or fit again."
                )
        sizes = labels.sizes + _class_sizes(codes, len(labels.sizes))
        return labels._replace(codes=append(self.codes, codes), sizes=sizes)

    def with_classes(self, values: NDArray) -> "Labels":
        """Give the next codes to those of `values` that are new classes."""
        if self.several or set(values.tolist()) <= set(self.classes.tolist()):
            return self
        unique_labels(self.classes, np.unique(values))  # Refuses another kind.
        classes = np.union1d(self.classes, values)
        old = classes.searchsorted(self.classes)[self.places]
        places = np.append(old, np.delete(np.arange(len(classes)), old))
        sizes = np.pad(self.sizes, (0, len(classes) - len(old)))
        return self._replace(classes=classes, places=places, sizes=sizes)

    def remove(self, rows: NDArray) -> "Labels":
        """Stop counting the labels of some documents."""
        gone = _class_sizes(self.codes[rows], len(self.sizes))
        return self._replace(sizes=self.sizes - gone)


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


def _column_names(y: Any) -> NDArray | None:
    """Return the names of an indicator matrix's columns, if it is a table with any."""
    named = (names := header(y)) is not None and all(isinstance(x, str) for x in names)
    return np.array(list(names), dtype=object) if named else None


def _class_sizes(labels: NDArray, n_classes: int) -> NDArray:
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

"""Orderings (labels, best first) to rank matrices, and back."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import as_pandas, check_same_names, column_names
from skpref._data._ranks import check_ranks, check_values, tied_blocks
from skpref._stored import StoredEstimator
from skpref._validation import all_or_nothing, check_option, listing

_TIES = set | frozenset | list | tuple


class OrderingEncoder(TransformerMixin, StoredEstimator):
    """Convert orderings to the rank matrix that the models take.

    An ordering lists labels, best first. A set, list or tuple within it is a tie.
    None and NaN are skipped, so a table of first, second, ... choices works too.

    Parameters
    ----------
    alternatives : list, default=None
        The labels, in the order of the columns. None takes those seen in `fit`,
        sorted.
    handle_unknown : {"error", "ignore"}, default="error"
        Whether to refuse a label that is not among the alternatives, or skip it.

    Attributes
    ----------
    alternatives_ : ndarray of shape (n_alternatives,)
        The label of each column.

    Examples
    --------
    >>> from skpref import OrderingEncoder
    >>> OrderingEncoder().fit_transform([["b", "c", "a"], ["a", {"b", "c"}], ["c"]])
    array([[ 3.,  1.,  2.],
           [ 1.,  2.,  2.],
           [nan, nan,  1.]])
    """

    def __init__(
        self, *, alternatives: Any = None, handle_unknown: str = "error"
    ) -> None:
        self.alternatives = alternatives
        self.handle_unknown = handle_unknown

    @all_or_nothing
    def fit(self, X: Any, y: None = None) -> Self:
        """Learn the alternatives.

        Parameters
        ----------
        X : list of orderings
            One ordering per voter.
        y : None
            Ignored.

        Returns
        -------
        self
        """
        check_option("handle_unknown", self.handle_unknown, ("error", "ignore"))
        seen = {x for ranks in map(_read_ordering, _rows(X), count()) for x in ranks}
        if self.alternatives is None:
            labels = sorted(seen, key=lambda label: (isinstance(label, str), label))
        elif not _is_sequence(self.alternatives):
            raise TypeError(
                f"alternatives must be a list of labels; got {self.alternatives!r}."
            )
        else:
            labels = list(self.alternatives)
        if not labels or len(set(labels)) < len(labels):
            raise ValueError(
                "There must be at least one alternative, and none may be repeated; "
                f"got [{listing(labels)}]."
            )
        self.alternatives_ = np.fromiter(labels, dtype=object)
        return self

    def fit_transform(self, X: Any, y: None = None) -> NDArray:
        """Fit to `X`, which may be an iterator, and return its ranks."""
        # A table or Series is passed on as it is, for pandas output to keep its index.
        orderings = X if isinstance(X, pd.DataFrame | pd.Series) else _rows(X)
        return self.fit(orderings).transform(orderings)

    def transform(self, X: Any) -> NDArray:
        """Return the rank of each alternative for each voter.

        Parameters
        ----------
        X : list of orderings
            One ordering per voter.

        Returns
        -------
        ndarray of shape (n_voters, n_alternatives)
            Ranks from 1, NaN where a voter left an alternative out.
        """
        check_is_fitted(self)
        column = {label: i for i, label in enumerate(self.alternatives_)}
        orderings = list(map(_read_ordering, _rows(X), count()))
        if isinstance(X, pd.Series):  # Older set_output keeps only a frame's index.
            rows = [dict(enumerate(ordering)) for ordering in X]
            return self.transform(pd.DataFrame(rows, X.index, dtype=object))
        out = np.full((len(orderings), len(column)), np.nan)
        for row, ranks in enumerate(orderings):
            for label, rank in ranks.items():
                if label in column:
                    out[row, column[label]] = rank
                elif self.handle_unknown != "ignore":
                    raise ValueError(
                        f"Row {row} of X has the unknown label {label!r}. List every "
                        "label in alternatives, or set handle_unknown='ignore'."
                    )
        return out

    def inverse_transform(self, X: Any) -> list[list]:
        """Return the orderings of a rank matrix, with a set for each tie.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.

        Returns
        -------
        list of lists
        """
        check_is_fitted(self)
        ranks, names = check_ranks(X), column_names(X)
        if ranks.shape[1] != len(self.alternatives_):
            raise ValueError(
                f"X must have a column for each of the {len(self.alternatives_)} "
                f"alternatives; got {ranks.shape[1]}."
            )
        if names is not None:
            check_same_names(self.get_feature_names_out(), list(map(str, names)), "fit")
        return _orderings(ranks, self.alternatives_)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray:
        """Return the alternatives' labels as strings. `input_features` is ignored."""
        check_is_fitted(self)
        return np.array([str(label) for label in self.alternatives_], dtype=object)


def to_orderings(X: Any) -> list[list]:
    """Return each voter's alternatives, best first, with a set for each tie.

    Parameters
    ----------
    X : array-like of shape (n_voters, n_alternatives)
        Ranks: lower is better, equal is a tie, NaN is unranked and is left out.

    Returns
    -------
    list of lists
        Names for a DataFrame, and otherwise column numbers.

    Examples
    --------
    >>> from skpref import to_orderings
    >>> to_orderings([[3, 1, 2], [2, 2, 1], [None, 1, None]])
    [[1, 2, 0], [2, {0, 1}], [1]]
    """
    ranks, names = check_ranks(X), column_names(X)
    check_values(ranks)
    if names is not None and len(set(names)) < len(names):
        raise ValueError(
            f"The columns of X need different names; got {listing(names)}."
        )
    return _orderings(ranks, range(ranks.shape[1]) if names is None else names)


def _orderings(ranks: NDArray, labels: Any) -> list[list]:
    return [
        [labels[b[0]] if len(b) == 1 else {labels[c] for c in b} for b in blocks]
        for blocks in map(tied_blocks, ranks)
    ]


def _is_sequence(value: object) -> bool:
    unordered = str | bytes | set | frozenset | Mapping
    return isinstance(value, Iterable) and not isinstance(value, unordered)


def _rows(X: Any) -> list:
    if not _is_sequence(X := as_pandas(X)):
        raise TypeError(f"X must be a list of orderings; got {type(X).__name__}.")
    # As objects, since a common numeric type could round large labels.
    return list(X.astype(object).to_numpy() if isinstance(X, pd.DataFrame) else X)


def _read_ordering(ordering: Any, row: int) -> dict:
    """Return the rank of each label in one ordering."""
    if not _is_sequence(ordering):
        raise ValueError(
            f"Row {row} of X is {ordering!r}. Each row must be a list of labels, best "
            "first, such as ['b', {'a', 'c'}]."
        )
    ranks: dict = {}
    rank = 0
    for entry in ordering.tolist() if hasattr(ordering, "tolist") else ordering:
        tied = entry if isinstance(entry, _TIES) else [entry]
        if not all(isinstance(label, Hashable) for label in tied):
            raise ValueError(
                f"Row {row} of X holds {entry!r}, which is no label or tie."
            )
        labels = [label for label in tied if pd.isna(label) is not True]
        rank += bool(labels)
        for label in labels:
            if label in ranks:
                raise ValueError(
                    f"Row {row} of X repeats the label {label!r}. An ordering names "
                    "each alternative at most once."
                )
            ranks[label] = rank
    return ranks

"""Reading y, which is a rank matrix or a column of first choices."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_consistent_length

from skpref._data._ballots import Ballots
from skpref._data._columns import (
    check_same_names,
    column_names,
    in_order,
    plain,
    read_target,
)
from skpref._data._ranks import check_ranks, check_values
from skpref._validation import listing, warn


class Target(NamedTuple):
    """The alternatives' labels, and the form of y in `fit`.

    That is ``"choices"``, or for ranks ``"frame"`` or ``"array"``.
    """

    labels: NDArray
    form: str
    last: bool

    @classmethod
    def of(cls, y: Any, weights: NDArray, last: bool) -> "Target":
        """Find the alternatives in training data."""
        if is_matrix(y):
            if (names := column_names(y)) is not None:
                return cls(names, "frame", last)
            return cls(plain(range(np.asarray(y).shape[1])), "array", last)
        labels = in_order(read_target(y, len(weights)).used(weights))
        if any(isinstance(label, float) and label % 1 for label in labels):
            raise ValueError(
                f"y has the continuous values {listing(labels)}, but a 1-D y names "
                "each voter's first choice. For ranks or scores, pass a column for "
                "each alternative, with lower values better."
            )
        if len(labels) < 2:
            raise ValueError(
                f"y has only one class, {labels[0]!r}, and names no other alternative. "
                "Pass a rank matrix with a column for each, and unranked='last'."
            )
        return cls(labels, "choices", True)

    def read(self, y: Any, weights: NDArray) -> Ballots:
        """Return the ballots of the rows that have some weight."""
        rows, m = np.flatnonzero(weights), len(self.labels)
        if not is_matrix(y):
            choices = read_target(y, len(weights))
            items = choices.among(self.labels)[rows]
            if (items < 0).any():
                unknown = choices.values[np.unique(choices.codes[rows[items < 0]])]
                raise ValueError(
                    f"y has the labels {listing(unknown)}, but the alternatives in fit "
                    f"were {listing(self.labels)}. Fit on rows that cover them all."
                )
            starts, blocks = np.arange(len(rows) + 1), np.ones(len(rows), np.int16)
            return Ballots(starts, items.astype(np.int16), blocks, m, True)
        ranks = check_ranks(y, "y")
        check_consistent_length(weights, ranks)
        if ranks.shape[1] != m:
            raise ValueError(
                f"y has {ranks.shape[1]} columns, but had {m} alternatives in fit."
            )
        if self.form != "array":
            check_same_names(self.labels, column_names(y), "fit")
        ranks = ranks[rows]
        if (np.nansum(ranks, axis=1) == 1).all() and np.nanmin(ranks) == 0:
            warn(
                "y seems to mark each choice with 1 and the others with 0, but lower "
                "ranks are better, so the choice counts as last. Pass 1 - y, or the "
                "chosen labels as one column. If these are ranks, add 1 to them."
            )
        else:
            check_values(ranks, weights[rows], "y", self.last)
        return Ballots.from_ranks(ranks, self.last)


def is_matrix(y: Any) -> bool:
    """Tell ranks from first choices."""
    try:
        shape = y.shape if hasattr(y, "shape") else np.asarray(y).shape
    except ValueError:  # Rows of different lengths, for which the remedy is known.
        shape = check_ranks(y, "y").shape
    return len(shape) == 2 and shape[1] > 1

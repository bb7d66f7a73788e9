"""What makes a neighbour a good one: the same class, or a near value."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.utils import check_array
from sklearn.utils.multiclass import type_of_target

from skpref.wmd._labels import refuse_missing

# Continuous targets are gathered into this many groups, to tell signal from noise.
_N_GROUPS = 16


class Targets(NamedTuple):
    """A class for each document, or standardised values and groups of near ones."""

    groups: NDArray
    values: NDArray | None = None

    def select(self, rows: NDArray) -> "Targets":
        """Return the targets of some documents, with groups numbered as they appear."""
        values = None if self.values is None else self.values[rows]
        return Targets(pd.factorize(self.groups[rows])[0], values)

    def teach_nothing(self) -> bool:
        """Tell whether no neighbour would be better than any other."""
        sizes = np.bincount(self.groups)
        return len(sizes) < 2 or (self.values is None and sizes.max() < 2)

    def slopes(self, chances: NDArray) -> NDArray:
        """Return the loss's gradient in the logits of `chances`, which it overwrites.

        Document i takes j as its neighbour with the chance ``chances[i, j]``. The loss
        is minus the log chance of the right class (Goldberger et al. 2004), or half the
        squared error of the expected value (Weinberger and Tesauro 2007).
        """
        if self.values is not None:
            expected = chances @ self.values
            errors = expected - self.values
            chances *= errors @ self.values.T - np.vecdot(errors, expected)[:, None]
            return chances
        groups = self.groups.astype(np.int32)
        right = chances * (groups[:, None] == groups)
        totals = right.sum(axis=1, keepdims=True)
        alone = totals[:, 0] == 0
        chances[alone], totals[alone] = 0, 1
        right /= totals
        chances -= right
        return chances


def read_targets(y: Any, n_documents: int, continuous: bool) -> Targets:
    """Check `y`, which is classes unless it is `continuous` or looks it."""
    if y is None:
        raise ValueError(
            "supervised=True requires y to be passed, but the target y is None. Call "
            "fit(X, y), or set supervised=False."
        )
    y = y.toarray() if issparse(y) else y
    refuse_missing(y)
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if len(y) != n_documents:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_documents} documents "
            f"and {len(y)} targets. Give one for each document."
        )
    y = y.reshape(n_documents, -1)
    if y.shape[1] == 1 and not continuous:
        continuous = y.dtype.kind == "f" and bool((y % 1).any())
        if not continuous and type_of_target(y[:, 0], "y") == "unknown":
            raise ValueError(
                "Unknown label type: y holds objects. Pass strings or integers for "
                "classes, and floats for continuous targets."
            )
        if not continuous:
            return Targets(pd.factorize(y[:, 0])[0])
    # Ranks, so that neither an outlier nor an output's unit takes over.
    ranks = rankdata(check_array(y, dtype=np.float64, input_name="y"), axis=0)
    spread = ranks.std(axis=0)
    values = (ranks - ranks.mean(axis=0)) / np.where(spread > 0, spread, 1)
    anchors = np.random.default_rng(0).permutation(np.unique(values, axis=0))
    groups = cdist(values, anchors[:_N_GROUPS]).argmin(axis=1)
    return Targets(groups, values.astype(np.float32))

"""What the estimators of contests and choices share: priors, checks and limits."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from skpref._data._columns import in_order, read_target
from skpref._data._rows import group_rows
from skpref._sampling._chain import SamplerMixin
from skpref._stored import StoredEstimator
from skpref._validation import check_option, check_real, listing

# Odds are multiplied as they are while their logs stay below this; float64 ends at 709.
SAFE_EXPONENT = 300.0
# Beyond these, a prior is a point or is flat for all purposes, and the samplers fail.
_LEAST_SCALE, _LARGEST_SCALE = 1e-6, 1e3
# The prior scale of an intercept, or of a standardised feature's effect.
EFFECT_SCALE = 2.5
# Predictions take about this many utilities at a time, which stay in the cache.
_BLOCK_CELLS = 2**16
# With fewer tasks than this, a pattern that all of them follow may be chance.
LEAST_TASKS = 20
# The columns that group a table's rows are sought among this many.
_MOST_IDS = 6
REMEDY = "Raise n_iter or, if some result is never in doubt, lower prior_scale."


class ChoiceModel(SamplerMixin, StoredEstimator):
    """A conditional logit that predicts a target from X."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )


def read_prior_scale(value: object, largest: float = _LARGEST_SCALE) -> float | None:
    """Return a fixed ``prior_scale``, or None for ``"auto"``."""
    if isinstance(value, str):
        check_option("prior_scale", value, ["auto"])
        return None
    return check_prior_scale(value, largest)


def check_prior_scale(value: object, largest: float = _LARGEST_SCALE) -> float:
    """Return a ``prior_scale`` that must be a number."""
    return check_real("prior_scale", value, _LEAST_SCALE, largest)


def blocks(
    n_rows: int, cells_per_row: int, cells: int = _BLOCK_CELLS
) -> Iterator[slice]:
    """Split rows so that the work on each block takes little memory."""
    step = 1 + cells // max(cells_per_row, 1)
    return (slice(first, first + step) for first in range(0, n_rows, step))


def find_labels(y: Any, weights: NDArray, remedy: str) -> NDArray:
    """Return the sorted labels of the rows that have some weight."""
    labels = in_order(read_target(y, len(weights)).used(weights))
    if any(isinstance(label, float) and label % 1 for label in labels):
        raise ValueError(f"y has the continuous values {listing(labels)}. {remedy}")
    return labels


def place_labels(y: Any, weights: NDArray, labels: NDArray, remedy: str) -> NDArray:
    """Return the place among `labels` of each row that has some weight."""
    target, rows = read_target(y, len(weights)), np.flatnonzero(weights)
    places = target.among(labels)[rows]
    if (places < 0).any():
        unknown = target.values[np.unique(target.codes[rows[places < 0]])]
        raise ValueError(
            f"y has the labels {listing(unknown)}, but those in fit were "
            f"{listing(labels)}. {remedy}"
        )
    return places


def find_long_table(columns: list, names: NDArray, y: Any) -> str | None:
    """Say what shows that y marks one row in each of many tasks, if anything does."""
    labels = read_target(y, len(columns[0])).codes
    chosen = labels == np.bincount(labels).argmin()
    if not LEAST_TASKS <= chosen.sum() <= len(chosen) / 2:
        return None
    hashable = (x.astype(str) if x.dtype == object else x for x in columns)
    codes = [pd.factorize(x, use_na_sentinel=False)[0] for x in hashable]
    # Every task or person has a chosen row, and there are many tasks and people.
    ids = [i for i, x in enumerate(codes) if np.bincount(x, chosen).all()]
    ids = sorted(sorted(ids, key=lambda i: codes[i].max())[-_MOST_IDS:])
    for places in *combinations(ids, 1), *combinations(ids, 2):
        examples, tasks = group_rows(*(codes[i] for i in places))
        # Rows that are alike but for y are a table of counts.
        differ = any((x != x[examples][tasks]).any() for x in codes)
        if differ and (np.bincount(tasks, chosen) == 1).all():
            return f"y marks one row for each value of {listing(names[[*places]])}"
    size, rest = divmod(len(chosen), chosen.sum())
    if not rest and (runs := chosen.reshape(-1, size)).any(axis=1).all():
        return f"y marks one row in every {size}" if (runs != runs[0]).any() else None
    return None

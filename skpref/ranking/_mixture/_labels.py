"""Putting the groups of many draws, or modes, in a common order."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

_ROUNDS = 3


def match_labels(points: NDArray, proportions: NDArray, pivot: int) -> NDArray:
    """Return, for each draw, its components in a common order.

    `points` has axes (draw, component, coordinate). The draws are matched to the
    `pivot` draw, then again to the mean of the result.
    """
    points = np.concatenate([points, proportions[..., None]], axis=-1)
    centres = points[pivot]
    for _ in range(_ROUNDS):
        affinity = np.einsum("kc,djc->dkj", centres, points)
        labels = np.array([linear_sum_assignment(-a)[1] for a in affinity])
        centres = np.take_along_axis(points, labels[..., None], axis=1).mean(axis=0)
    return labels

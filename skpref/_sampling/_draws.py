"""Summaries of posterior draws: means, intervals, ranks and diagnostics."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref._sampling._diagnostics import diagnose
from skpref._validation import check_real

# Draws are ranked about this many numbers at a time.
_CHUNK_CELLS = 2**16


class Draws(dict[str, NDArray]):
    """Arrays with the axes (chain, draw, ...), by name.

    An estimator stores them as a plain dict, so that its pickle names no private class.
    """

    def pooled(self, name: str) -> NDArray:
        """Return the draws of all chains along one axis."""
        draws = self[name]
        return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])

    def mean(self, name: str, default: Any = None) -> Any:
        """Return the posterior mean, or `default` if there are no such draws."""
        return self[name].mean(axis=(0, 1)) if name in self else default

    def diagnose(self) -> tuple[float, float]:
        """Return the worst R-hat and the least ESS of any quantity."""
        series = (x.reshape(*x.shape[:2], -1) for x in self.values() if x.size)
        rhats, sizes = zip(*map(diagnose, series), strict=True)
        return float(np.max(rhats)), float(np.min(sizes))


def summarise(
    name: str, draws: NDArray, interval: object, estimate: NDArray | None = None
) -> dict[str, NDArray]:
    """Return the columns `name`, ``name_lower`` and ``name_upper`` of a table.

    They hold `estimate`, by default the mean of the pooled `draws`, and the central
    interval that has this probability. Whole numbers, such as ranks, stay whole.
    """
    share = check_real("interval", interval, 0, 1, ends="()")
    method: Any = "inverted_cdf" if draws.dtype.kind == "i" else "linear"
    quantiles = [(1 - share) / 2, (1 + share) / 2]
    lower, upper = np.quantile(draws, quantiles, axis=0, method=method)
    centre = draws.mean(axis=0) if estimate is None else estimate
    return {name: centre, f"{name}_lower": lower, f"{name}_upper": upper}


def ranks_by(merits: NDArray) -> NDArray:
    """Rank along the last axis, from 1 for the greatest. The first of equals leads."""
    rows = merits.reshape(-1, merits.shape[-1])
    ranks, places = np.empty(rows.shape, np.int64), np.arange(rows.shape[1]) + 1
    step = 1 + _CHUNK_CELLS // rows.shape[1]
    for first in range(0, len(rows), step):
        order = np.argsort(-rows[first : first + step], kind="stable")
        np.put_along_axis(ranks[first : first + step], order, places, axis=1)
    return ranks.reshape(merits.shape)


def rank_probabilities(ranks: NDArray) -> NDArray:
    """Return how often each column of the pooled `ranks` takes each place."""
    m = ranks.shape[1]
    return np.array([np.bincount(x - 1, minlength=m) for x in ranks.T]) / len(ranks)


def pairwise_probabilities(ranks: NDArray) -> NDArray:
    """Return how often column a is ahead of column b, with 0.5 on the diagonal."""
    ahead = np.array([(column[:, None] < ranks).mean(axis=0) for column in ranks.T])
    np.fill_diagonal(ahead, 0.5)
    return ahead

"""Summaries of posterior draws, and whether the chains behind them can be trusted."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft
from scipy.special import ndtri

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


# Each half of a split chain needs four.
_MIN_DRAWS = 8
# Quantities are diagnosed in blocks of about this many numbers, which stay in cache.
_BLOCK = 2**16
# Blom's offset, by which ranks become the quantiles of a normal distribution.
_OFFSET = 3 / 8


def diagnose(series: NDArray) -> tuple[float, float]:
    """Return the worst R-hat and least bulk ESS of a (chain, draw, quantity) array.

    Both are those of Vehtari et al. (2021), on split and rank-normalised chains.
    """
    n_chains, n_draws, _ = series.shape
    if n_draws < _MIN_DRAWS or not np.isfinite(series).all():
        return np.nan, np.nan
    if n_chains == 1:
        series = series[0, n_draws % 2 :].reshape(2, n_draws // 2, -1)
    half = series.shape[1] // 2
    size = 2 * len(series) * half
    # Mean ranks are multiples of a half.
    scores = ndtri(
        (np.arange(2, 2 * size + 1) / 2 - _OFFSET) / (size + 1 - 2 * _OFFSET)
    )
    rhats, sizes, width = [1.0], [], 1 + _BLOCK // size
    for first in range(0, series.shape[2], width):
        block = np.moveaxis(series[..., first : first + width], -1, 0)
        halves = np.concatenate([block[..., :half], block[..., -half:]], 1, dtype=float)
        rows = halves.reshape(-1, size)
        # All chains resting on one value is no fault; resting on different values is.
        rows = rows[np.ptp(rows, axis=1) > 0]
        if len(rows):
            bulk, medians = _normalise(rows, scores)
            tails, _ = _normalise(np.abs(rows - medians), scores)
            bulk, tails = (z.reshape(len(rows), -1, half) for z in (bulk, tails))
            rhats.append(np.fmax(_rhat(bulk), _rhat(tails)).max())
            sizes.append(_effective_sizes(bulk).min())
    return float(max(rhats)), float(min(sizes, default=n_chains * n_draws))


def _normalise(rows: NDArray, scores: NDArray) -> tuple[NDArray, NDArray]:
    """Return the normal score of each value's rank in its row, and the medians."""
    n_rows, size = rows.shape
    order = (rows.argsort(axis=1) + size * np.arange(n_rows)[:, None]).ravel()
    ordered = rows.take(order)
    rises = np.r_[True, ordered[1:] != ordered[:-1], True]
    rises[::size] = True
    edges = np.flatnonzero(rises)
    lengths = np.diff(edges)
    normal = np.empty(rows.size)
    normal[order] = scores[2 * (edges[:-1] % size) + lengths - 1].repeat(lengths)
    middle = ordered.reshape(rows.shape)[:, size // 2 - 1 : size // 2 + 1]
    return normal, middle.mean(axis=1, keepdims=True)


def _rhat(z: NDArray) -> NDArray:
    """Compare the variance between chains and within, by (quantity, chain, draw)."""
    between = z.mean(axis=2).var(axis=1, ddof=1)
    within = z.var(axis=2, ddof=1) * (np.ptp(z, axis=2) > 0)  # Rounding is no variance.
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(between / within.mean(axis=1) + 1 - 1 / z.shape[2])


def _effective_sizes(z: NDArray) -> NDArray:
    """Sum autocorrelations by Geyer's initial monotone sequence, for each quantity."""
    n_quantities, n_chains, n = z.shape
    means, padded = z.mean(axis=2), fft.next_fast_len(2 * n, real=True)
    spectra = fft.rfft(z - means[..., None], padded)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariances = fft.irfft(power, padded)[:, :n] / n
    variance = covariances[:, :1]
    total = variance + means.var(axis=1, ddof=1, keepdims=True)
    rho = 1 - (variance * n / (n - 1) - covariances) / total
    rho[:, 0] = 1
    n_pairs = max((n - 1) // 2, 1)
    even = rho[:, : 2 * n_pairs : 2]
    pairs = even + rho[:, 1 : 2 * n_pairs : 2]
    ends = pairs <= 0
    ends[:, -1] = True
    end = np.arange(n_quantities), ends.argmax(axis=1)
    kept = np.arange(n_pairs) < end[1][:, None]
    # The even lag of the pair at which the sum ends is counted once.
    rest = np.where(pairs[end] < 0, np.maximum(even[end], 0), even[end])
    time = 2 * np.minimum.accumulate(pairs, axis=1).sum(axis=1, where=kept) - 1 + rest
    return n_chains * n / np.maximum(time, 1 / np.log10(n_chains * n))

"""The likelihood of ballots with ties under Kendall distance, and that of phi.

A ballot's probability is ``phi**d`` times a ratio of factorials in the q-integers
``[j] = 1 + phi + ... + phi**(j - 1)``. Over all ballots that ratio is a product of
powers of the ``[j]``, whose exponents are all that the chain needs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref.ranking._kendall import kendall_distances

# `logit_moments` lays a grid of this many steps over the logits this near to zero,
# and narrows it to where the log density is within this drop of its peak.
GRID_STEPS, _REACH, _DROP, _MAX_NARROWINGS = 200, 80.0, 30.0, 20


class Mallows(NamedTuple):
    """The centre's ranks, from 1, and the dispersion."""

    centre: NDArray
    phi: float

    @property
    def log_phi(self) -> float:
        """The logarithm of phi, which may be minus infinity."""
        return float(np.log(self.phi)) if self.phi > 0 else -np.inf

    def log_powers(self, distances: NDArray) -> NDArray:
        """Return the logarithm of ``phi**distances``."""
        if self.phi > 0:
            return distances * self.log_phi
        return np.where(distances > 0, -np.inf, 0.0)


def to_records(centres: NDArray, phi: NDArray) -> NDArray:
    """Return draws as records with the fields of `Mallows`."""
    fields = [("centre", np.int64, centres.shape[-1:]), ("phi", np.float64)]
    draws = np.empty(phi.shape, fields)
    draws["centre"], draws["phi"] = centres, phi
    return draws


def count_reversals(centre: NDArray, ballots: Ballots, stop: NDArray) -> NDArray:
    """Return how many of the centre's pairs each ballot reverses."""
    return kendall_distances(centre.astype(np.float64), ballots, 0.0, stop)


def score_reversals(reversals: NDArray, model: Mallows, ballots: Ballots) -> NDArray:
    """Score each ballot, given its `count_reversals`."""
    return model.log_powers(reversals) + log_ratios(ballots, model.log_phi)


@kernel
def _log_q_integer(j: int, log_phi: float, phi_less_one: float) -> float:
    return np.log(np.expm1(j * log_phi) / phi_less_one if phi_less_one < 0 else j)


@kernel
def log_ratios(ballots: Ballots, log_phi: float) -> NDArray:
    """Return each ballot's log-probability if it reverses no pair."""
    log_z, phi_less_one = np.zeros(ballots.n_alternatives + 1), np.expm1(log_phi)
    for j in range(1, len(log_z)):
        log_z[j] = log_z[j - 1] + _log_q_integer(j, log_phi, phi_less_one)
    out = np.empty(len(ballots.starts) - 1)
    for row in range(len(out)):
        first, last = ballots.starts[row], ballots.starts[row + 1]
        slot = first
        covered = ballots.n_alternatives if ballots.last else last - slot
        total = log_z[covered - (last - slot)] - log_z[covered]
        while slot < last and ballots.blocks[last - 1] < last - first:  # It has ties.
            end = block_end(ballots.blocks, slot, last)
            total += log_z[end - slot]
            slot = end
        out[row] = total
    return out


@kernel
def q_exponents(ballots: Ballots, voters: NDArray) -> NDArray:
    """Return the exponents of [1], [2], ... in the likelihood, to the last non-zero."""
    sizes = np.zeros(ballots.n_alternatives + 1)
    for row in range(len(voters)):
        n_voters, slot, last = voters[row], ballots.starts[row], ballots.starts[row + 1]
        if n_voters == 0:
            continue
        covered = ballots.n_alternatives if ballots.last else last - slot
        sizes[covered] -= n_voters
        sizes[covered - (last - slot)] += n_voters
        length = last - slot  # Blocks of one may be left out, since [1] is 1.
        while slot < last and ballots.blocks[last - 1] < length:
            end = block_end(ballots.blocks, slot, last)
            sizes[end - slot] += n_voters
            slot = end
    top = 1
    for size in range(len(sizes) - 1, 0, -1):
        if sizes[size] != 0:
            top = max(top, size)
        sizes[size - 1] += sizes[size]
    return sizes[1 : top + 1]


@kernel
def log_phi_of(logit: float) -> float:
    """Return log(phi) from log(phi / (1 - phi))."""
    return min(logit, 0.0) - np.log1p(np.exp(-abs(logit)))


@kernel
def log_posterior(logit: float, cost: float, exponents: NDArray) -> float:
    """Return the log posterior density of the logit of phi, up to a constant."""
    log_phi = log_phi_of(logit)
    phi_less_one = np.expm1(log_phi)
    value = cost * log_phi + 2 * log_phi - logit
    for j in range(len(exponents)):
        value += exponents[j] * _log_q_integer(j + 1, log_phi, phi_less_one)
    return value


@kernel
def _log_posteriors(logits: NDArray, cost: float, exponents: NDArray) -> NDArray:
    values = np.empty(len(logits))
    for i in range(len(logits)):
        values[i] = log_posterior(logits[i], cost, exponents)
    return values


def phi_moments(cost: float, exponents: NDArray) -> tuple[float, float, float]:
    """Return the `logit_moments` given a centre that reverses `cost` pairs."""
    return logit_moments(lambda logits: _log_posteriors(logits, cost, exponents))


def logit_moments(
    log_density: Callable[[NDArray], NDArray], n_steps: int = GRID_STEPS
) -> tuple[float, float, float]:
    """Return the mean of phi, and the mean and sd of its logit, from their density.

    The posterior has one peak, so a grid can close in on it however narrow it is.
    """
    low, high, places = -_REACH, _REACH, np.arange(n_steps + 1)
    for _ in range(_MAX_NARROWINGS):
        step = (high - low) / n_steps
        logits = low + step * places
        values = log_density(logits)
        values -= values.max()
        first, last = places[values >= -_DROP][[0, -1]]
        if last - first > n_steps // 2:
            break
        low, high = logits[first] - step, logits[last] + step
    shares = np.exp(values)
    shares /= shares.sum()
    mean = shares @ logits
    spread = max(np.sqrt(shares @ (logits - mean) ** 2), step)
    return float(shares @ expit(logits)), float(mean), float(spread)

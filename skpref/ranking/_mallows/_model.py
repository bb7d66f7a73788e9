"""The Mallows model: its variants, its prior, and its likelihood in closed form.

The priors on the centre and on phi are uniform. Chains move the logit of phi.

Under Kendall distance, a ballot's probability is ``phi**d`` times a ratio of factorials
in the q-integers ``[j] = 1 + phi + ... + phi**(j - 1)``. Over all ballots that ratio is
a product of powers of the ``[j]``, whose exponents are all that a chain needs. For the
other distances and for hidden ranks, see `_terms`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref._validation import check_option
from skpref.ranking._kendall import kendall_distances, total_cost
from skpref.ranking._mallows._distance import Distance
from skpref.ranking._mallows._place_distances import Footrule, Hamming, Spearman
from skpref.ranking._mallows._swap_distances import Cayley, Kendall

_DISTANCES: dict[str, type[Distance]] = {
    kind.name: kind for kind in (Kendall, Footrule, Spearman, Hamming, Cayley)
}
# About the curvature of `log_prior`, for choosing steps.
PRIOR_CURVATURE = 0.4
# `phi_posterior` lays a grid over the logits this near to zero, and narrows it, at most
# so many times, to where the log density is within this drop of its peak.
_REACH, _MAX_NARROWINGS, _DROP = 80.0, 20, 30.0


class Variant(NamedTuple):
    """A kind of distance, and whether a ballot is part of a hidden full ranking."""

    kind: type[Distance]
    hidden: bool

    @classmethod
    def of(cls, distance: str, unranked: str) -> "Variant":
        """Read an estimator's parameters."""
        check_option("distance", distance, _DISTANCES)
        return cls(_DISTANCES[distance], unranked == "hidden")

    @property
    def has_closed_form(self) -> bool:
        """Whether the likelihood needs only the number of voters for each pair."""
        return self.kind.by_pairs and not self.hidden

    def on(self, ballots: Ballots) -> "Variant":
        """Return the simplest variant that gives these ballots the same likelihood."""
        if not self.hidden or ballots.last:
            return self._replace(hidden=False)
        partial = (ballots.lengths < ballots.n_alternatives) & (ballots.n_blocks > 1)
        return self._replace(hidden=bool(partial.any()))

    def check_alternatives(self, m: int) -> None:
        """Refuse more alternatives than a likelihood without a closed form can take."""
        if m > Distance.limit and not self.has_closed_form:
            raise ValueError(
                f"X has {m:,} alternatives, more than the limit of {Distance.limit:,} "
                "for unranked='hidden' and for every distance but 'kendall'. Use that "
                "distance with another meaning of unranked, or PlackettLuceEstimator."
            )

    def distance_for(self, ballots: Ballots) -> Distance:
        """Return the distance for the longest ranking behind these ballots."""
        full = ballots.last or self.hidden
        return self.kind.of(ballots.n_alternatives if full else ballots.lengths.max())


class Problem(NamedTuple):
    """A model, the distinct ballots and their voters, and how to move the centre."""

    variant: Variant
    ballots: Ballots
    voters: NDArray
    proposal: str
    step_size: float

    def as_shown(self) -> "Problem":
        """Return the problem in which a ballot hides nothing."""
        return self._replace(variant=self.variant._replace(hidden=False))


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


def to_records(centres: NDArray, logits: NDArray) -> NDArray:
    """Return draws as records with the fields of `Mallows`."""
    fields = [("centre", np.int64, centres.shape[-1:]), ("phi", np.float64)]
    draws = np.empty(logits.shape, fields)
    draws["centre"], draws["phi"] = centres, expit(logits)
    return draws


@kernel
def log_phi_of(logit: float) -> float:
    """Return log(phi) from log(phi / (1 - phi))."""
    return min(logit, 0.0) - np.log1p(np.exp(-abs(logit)))


@kernel
def log_prior(logit: float) -> float:
    """Return the log density of the logit of a uniform phi."""
    return 2 * log_phi_of(logit) - logit


@kernel
def propose_logit(logit: float, sd: float, rng: Generator) -> float:
    """Take a random step that suits a posterior with this standard deviation.

    The best step in one dimension has 2.4 times that deviation. A uniform one mixes as
    well as a normal one, and compiles much sooner.
    """
    return logit + 2.4 * sd * 12**0.5 * (rng.random() - 0.5)


class PhiPosterior(NamedTuple):
    """Given a centre: the mean of phi, and the mean and the sd of its logit."""

    phi: float
    logit: float
    logit_sd: float


def phi_posterior(
    log_density: Callable[[NDArray], NDArray], n_steps: int = 200
) -> PhiPosterior:
    """Integrate the density of the logit of phi.

    It has one peak, so a grid can close in on it however narrow it is.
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
    sd = max(np.sqrt(shares @ (logits - mean) ** 2), step)
    return PhiPosterior(float(shares @ expit(logits)), float(mean), float(sd))


def count_reversals(centre: NDArray, ballots: Ballots, stop: NDArray) -> NDArray:
    """Return how many of the centre's pairs each ballot reverses."""
    return kendall_distances(centre.astype(np.float64), ballots, 0.0, stop)


@kernel
def _log_q_integer(j: int, log_phi: float, phi_less_one: float) -> float:
    """Return the logarithm of [j]."""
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


def phi_given(counts: NDArray, order: NDArray, exponents: NDArray) -> PhiPosterior:
    """Return the posterior of phi given a centre's order and the `pair_counts`."""
    cost = total_cost(counts, order)
    return phi_posterior(lambda logits: _log_posteriors(logits, cost, exponents))


@kernel
def log_posterior(logit: float, cost: float, exponents: NDArray) -> float:
    """Return the log posterior density of the logit of phi, up to a constant."""
    log_phi = log_phi_of(logit)
    phi_less_one, value = np.expm1(log_phi), cost * log_phi + log_prior(logit)
    for j in range(len(exponents)):
        value += exponents[j] * _log_q_integer(j + 1, log_phi, phi_less_one)
    return value


@kernel
def _log_posteriors(logits: NDArray, cost: float, exponents: NDArray) -> NDArray:
    values = np.empty(len(logits))
    for i in range(len(logits)):
        values[i] = log_posterior(logits[i], cost, exponents)
    return values

"""The Mallows model: its variants, its prior, and the posterior of phi.

The priors on the centre and on phi are uniform. Chains move the logit of phi. For the
likelihood, see `_pairs` under Kendall distance, and `_terms` under the other distances
and for hidden ranks.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._validation import check_option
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

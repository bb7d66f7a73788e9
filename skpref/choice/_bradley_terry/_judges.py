"""Judges: how far each one follows the edge, leans to a side, and calls draws.

A judge sees the edge ``reliability * e + bias``, and multiplies the odds of a draw by
``exp(habit)``. The edge e includes the judge's tastes for single players, which are
cells of the `Structure`, as deviations in a group are.

Each trait and taste is normal around the typical one, with a learned scale, except that
a few are "odd" and come from a much wider normal. So one fan or one random clicker is
explained without moving the board or the scales. The mixture is replaced by a normal
whose variance grows with the posterior probability of being odd.

The board and the traits are fitted in turn, by expectation propagation. A vote's edge
is taken to be linear in both, around what the other votes say of them.
"""

from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from skpref._sampling._propagation import Propagation, Sites
from skpref.choice._bradley_terry._model import Structure, match_sites
from skpref.choice._bradley_terry._table import TASTE

# The share of traits and of tastes that are odd.
_ODD = 0.01
# For reliability, bias and habit: the scale's prior median, and an odd one's deviation.
_USUAL, _WIDE = np.array([0.3, 0.3, 0.5]), np.array([1.0, 3.0, 3.0])
_WIDE_TASTE = 3.0
# The share of each update that is taken, since all of a judge's votes move at once.
# It shrinks, down to the second number, for a judge whose traits swing to and fro.
_DAMPING, _LEAST_DAMPING = 0.7, 0.25
# Updates end once the traits move by this mean square, in standard deviations, and no
# taste's probability of being odd moves by more than this.
_STILL, _STILL_ODDS = 1e-3, 0.05
_TINY = 1e-6


class Judges(NamedTuple):
    """Moments by (trait, judge), and then for a new judge; and each one's `votes`.

    The traits are the reliability less 1, the bias and the habit.
    """

    means: NDArray
    variances: NDArray
    votes: NDArray


class Panel:
    """The judges of a `model` while it is fitted. The judge -1 is anonymous."""

    def __init__(self, model: Structure) -> None:
        contests, counts, grades = model.tally
        self.model, self.who, self.totals = model, contests.groups[-1], counts.sum(1)
        self.draws, self.data = counts @ (grades == 0), model.site_data()
        self.size, self.has_draws = model.groupings[TASTE] + 1, grades[-1] == 0
        self.units = np.array([1, model.unit, self.has_draws])
        # The share of a contest that is one vote.
        self.vote = 1 / self.totals.clip(1)
        # What each contest says of each trait: a precision, and that times a mean.
        self.messages = np.zeros((2, 3, len(self.who)))
        self.priors = np.outer((_USUAL * self.units) ** 2 + _TINY, np.ones(self.size))
        self.damping, self.steps = np.full(self.size, _DAMPING), np.zeros((3, 1))
        self.odd_tastes = np.zeros(len(model.cells[TASTE].keys))
        self._believe()

    def judges(self) -> Judges:
        """Return the posterior."""
        variances = self._joint_variances() * (self.units > 0)[:, None]
        return Judges(self.means, variances, self._by_judge(self.totals)[:-1])

    def match(self, cavities: tuple, shapes: NDArray) -> Sites:
        """Return the sites of the edges, allowing for what is unknown of the judges."""
        means, variances, guesses = cavities
        (own, bias, habit), (of_own, of_bias, of_habit) = self.cavities
        edges, gain = guesses + (means - guesses) * self.vote, self.gains
        noise = (edges**2 + variances * self.vote) * of_own + of_bias
        seen = gain * means + edges * (1 + own - gain) + bias
        # Doubt evens the odds by a known factor (MacKay 1992). That serves for habits,
        # and for merged anonymous votes, which do not share one judge's traits.
        apart = noise * (1 - self.vote) * (self.who < 0)
        kept = 1 / np.sqrt(1 + np.pi / 8 * self.model.mean_square * apart)
        seen, gain, noise = kept * seen, kept * gain, kept**2 * (noise - apart)
        spread, habits = gain**2 * variances + noise, 0.0
        evening = 1 / np.sqrt(1 + np.pi / 8 * of_habit)
        if self.has_draws:
            level = shapes[-1] - np.log(2 + 2 * np.exp(shapes[:-1]).sum())
            habits = (level + habit) * evening - level
        where = seen, spread, gain * guesses + bias
        sites, chances = match_sites(self.data, where, shapes, habits)
        weights = sites.weights
        slopes = sites.slopes + weights * (sites.centres - seen)
        slopes /= 1 + weights * spread
        self.latest = slopes, weights, spread, chances[-1:], evening
        # How much each trait moves the site's predictor.
        self.levers = edges, 1.0, sites.loadings[-1] if self.has_draws else 0.0
        return sites._replace(
            centres=means + gain * variances * slopes,
            slopes=gain * slopes,
            weights=gain**2 * weights / (1 + weights * noise),
            loadings=sites.loadings / gain,
        )

    def update_traits(self) -> bool:
        """Learn from the latest sites, and tell whether the traits moved."""
        self.messages += self.damping[self.who] * (self._messages() - self.messages)
        self._centre()
        before = self.means
        self._believe()
        variances = self._joint_variances()
        told = np.array(
            [(1 / variances - 1 / self.priors).clip(0), self.means / variances]
        )
        for trait in np.flatnonzero(self.units):
            sizes = self.units[trait] * np.array([_USUAL[trait], _WIDE[trait]])
            priors = _population(*told[:, trait, :-1], *sizes)
            self.priors[trait] *= (priors / self.priors[trait]) ** self.damping
        self._believe()
        last, self.steps = self.steps, (self.means - before) / np.sqrt(self.variances)
        swung = (last * self.steps).sum(axis=0) < 0
        self.damping[swung] = (_DAMPING * self.damping[swung]).clip(_LEAST_DAMPING)
        return (self.steps**2).mean() > _STILL

    def update_tastes(self, fit: Propagation) -> bool:
        """Widen the priors of odd tastes, and tell whether any moved."""
        model, place = self.model, self.model.blocks[TASTE]
        signs, wide = model.signs[:, place], _WIDE_TASTE * model.unit
        precisions = fit.precision.weights @ signs**2
        pulls = fit.slopes @ signs + precisions * fit.mean[place]
        usual = fit.precision.root.diagonal()[place] ** -2 - model.widening
        change = _evidence(precisions, pulls, usual, wide**2)[1] - self.odd_tastes
        self.odd_tastes += _DAMPING * change
        # Squared, lest the small chances of all the others stand in for their scale.
        model.widening = (self.odd_tastes * wide) ** 2
        return abs(change).max(initial=0) > _STILL_ODDS

    def _by_judge(self, values: NDArray) -> NDArray:
        return np.bincount(self.who % self.size, values, self.size)

    def _messages(self) -> NDArray:
        """Return what the latest sites say of the traits."""
        slopes, weights, spread, chances, evening = self.latest
        (means, variances), out = self.cavities, np.zeros(self.messages.shape)
        for trait, factor in enumerate(self.levers[:2]):
            noise = (spread - factor**2 * variances[trait]).clip(0)
            precisions = factor**2 * weights / (1 + weights * noise)
            centres = means[trait] + factor * variances[trait] * slopes
            out[:, trait] = precisions, factor * slopes + precisions * centres
        if self.has_draws:  # A draw or not is itself a contest, whose edge is a habit.
            odds = logit(chances[0].clip(_TINY, 1 - _TINY)) / evening
            votes, draws = self.totals * self.vote, self.draws * self.vote
            data = votes, draws - votes / 2, np.array([0.5]), np.empty(0)
            sites, _ = match_sites(data, (odds, variances[2].copy(), odds), np.empty(0))
            centres = means[2] + sites.centres - odds
            out[:, 2] = sites.weights, sites.slopes + sites.weights * centres
            out[:, 2] /= self.vote
        return out * (self.who >= 0)

    def _centre(self) -> None:
        """Make the mean judge the typical one. The board's next fit takes up the rest.

        The mean bias stays if there is no advantage to take it up.
        """
        for trait in 0, *[1] * ("advantage" in self.model.blocks.slices), 2:
            precisions, pulls = self.messages[:, trait]
            kept = 1 / (1 + self._by_judge(precisions) * self.priors[trait])[self.who]
            mean = kept @ pulls / (kept @ precisions + _TINY)
            if trait == 0:  # Reliabilities are divided by theirs, a step at a time.
                factor = np.copysign(np.clip(abs(1 + mean), 0.5, 2), 1 + mean)
                pulls[:] = factor * (pulls + precisions * (1 - factor))
                precisions *= factor**2
            else:
                pulls -= precisions * mean

    def _believe(self) -> None:
        """Find the moments of the traits, and their cavities."""
        precisions, pulls = ([self._by_judge(x) for x in y] for y in self.messages)
        self.variances = 1 / (1 / self.priors + precisions)
        self.means = self.variances * pulls
        whole = np.array([1 / self.variances, pulls])[..., self.who]
        rest, others = whole - self.messages, whole - self.vote * self.messages
        # The habit is not integrated out of an edge's site, so only one vote is left
        # out of it, as it is of the reliability that the edge is multiplied by.
        rest[:, 2], gains = others[:, 2], 1 + others[1, 0] / others[0, 0]
        self.cavities = rest[1] / rest[0], 1 / rest[0]
        self.gains = np.copysign(abs(gains).clip(_TINY), gains)

    def _joint_variances(self) -> NDArray:
        """Return the traits' variances, allowing for what one can explain of another.

        Above all, a judge who calls few draws may be reliable or may dislike them.
        """
        matrices, weights = np.empty((self.size, 3, 3)), self.messages[0, 1]
        for i, j in combinations_with_replacement(range(3), 2):
            sums = self._by_judge(weights * self.levers[i] * self.levers[j])
            if i == j:
                sums = np.maximum(sums + 1 / self.priors[i], 1 / self.variances[i])
            matrices[:, i, j] = matrices[:, j, i] = sums
        return np.einsum("jii->ij", np.linalg.inv(matrices)).copy()


def _evidence(
    precisions: NDArray, pulls: NDArray, usual: NDArray | float, wide: float
) -> tuple[NDArray, NDArray]:
    """Return the log evidence of normal messages, and the chance that each is odd.

    The prior's variance is `usual`, or for an odd one that plus `wide`.
    """
    plain, odd = (
        (pulls**2 * v / (1 + precisions * v) - np.log1p(precisions * v)) / 2
        for v in (usual, usual + wide)
    )
    odd += logit(_ODD)
    return np.logaddexp(plain, odd), expit(odd - plain)


def _population(
    precisions: NDArray, pulls: NDArray, median: float, wide: float
) -> NDArray:
    """Learn a trait's scale, and return each judge's prior variance, and a new one's.

    The logarithm of the scale over its `median` has a standard normal prior.
    """

    def at(log: float) -> tuple[NDArray, NDArray]:
        return _evidence(precisions, pulls, (median * np.exp(log)) ** 2, wide**2)

    def loss(log: float) -> float:
        return log**2 / 2 - at(log)[0].sum()

    log = minimize_scalar(loss, bounds=(-4, 3), options={"xatol": 1e-3}).x
    _, odd = at(log)
    return (median * np.exp(log)) ** 2 + np.r_[odd, odd.mean()] * wide**2

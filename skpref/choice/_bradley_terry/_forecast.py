"""The chances of a contest's outcomes, averaged over the posterior."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skpref.choice._bradley_terry._contests import ABSENT, STRANGER, Contests
from skpref.choice._bradley_terry._strengths import Strengths
from skpref.choice._model import SAFE_EXPONENT, blocks

# Multiples of this, modulo 1, are spread evenly along every run of draws.
_GOLDEN = (5**0.5 - 1) / 2


class Odds(NamedTuple):
    """The `sizes` of a win, and their nu by (size, draw) followed by that of a draw."""

    sizes: NDArray
    nu: NDArray

    @classmethod
    def of(cls, grades: NDArray, draws: dict[str, NDArray]) -> "Odds":
        """Gather them from the pooled draws."""
        ones = np.ones(len(draws["strengths"]))
        wider = draws["margins"].T if "margins" in draws else np.empty(0)
        return cls(
            grades[grades > 0], np.vstack([ones, *wider, draws.get("draw", 0 * ones)])
        )

    @property
    def grades(self) -> NDArray:
        """The grades of `chances`: wins, losses and a draw."""
        return np.r_[self.sizes, -self.sizes, 0]

    def averaged(self) -> "Odds":
        """Return the odds with one typical value of each nu."""
        return Odds(self.sizes, self.nu.mean(axis=1, keepdims=True))

    def chances(self, edges: NDArray) -> NDArray:
        """Return each grade's mean probability, for each row of draws of an edge."""
        reach, k = SAFE_EXPONENT / self.sizes[-1], len(self.sizes)
        odds = np.empty((2 * k + 1, *edges.shape))
        np.exp(self.sizes[:, None, None] / 2 * edges.clip(-reach, reach), out=odds[:k])
        np.divide(self.nu[:k, None], odds[:k], out=odds[k:-1])
        odds[:k] *= self.nu[:k, None]
        odds[-1] = self.nu[-1]
        return np.einsum("gij,ij->ig", odds, 1 / odds.sum(axis=0)) / edges.shape[1]


class Edges(NamedTuple):
    """A row for each contest: `draws` of its edge, and `variances` of further noise.

    With time, a forecast's edge is corrected by a sum of the `terms`: the difference in
    strength, the differences in standing, and those again as far as they have gone
    stale. They are 0 for a date within the training data.
    """

    draws: NDArray
    variances: NDArray
    terms: NDArray


def forecast(
    strengths: Strengths, odds: Odds, corrections: NDArray, contests: Contests
) -> NDArray:
    """Return probabilities by (contest, grade). The times are not periods here."""
    n_draws = len(strengths.draws["strengths"])
    # Fixed quantiles, taken with both signs, stand for whatever is normal noise.
    errors = ndtri((0.5 + _GOLDEN * np.arange(n_draws)) % 1)
    out = np.empty((len(contests.times), len(odds.grades)))
    for rows in blocks(len(out), n_draws):
        edges, variances, terms = edges_of(strengths, contests.select(rows))
        edges += (terms @ corrections)[:, None]
        if variances.any():
            shifts = np.sqrt(variances) * errors
            out[rows] = (
                odds.chances(edges + shifts) + odds.chances(edges - shifts)
            ) / 2
        else:
            out[rows] = odds.chances(edges)
    return out


def edges_of(strengths: Strengths, contests: Contests) -> Edges:
    """Describe the first side's edge in each contest."""
    (lineups, covariates, times, groups), draws = contests, strengths.draws
    line = None if strengths.history is None else strengths.history.timeline
    n_past, (n_draws, n) = np.zeros(len(times), np.int64), draws["strengths"].shape
    if line is not None:
        # Within the training data, a contest is not yet part of the players' record.
        n_past = line.ends.searchsorted(times) + (times == line.ends[-1])
    edges, standing = np.zeros((len(times), n_draws)), np.zeros((2, len(times)))
    variances, members = np.zeros((2, len(times)))
    for add, side in zip((np.add, np.subtract), lineups, strict=True):
        for players in side:
            belief = strengths.believe(players, times, n_past, groups)
            add(edges, belief.draws, out=edges)
            add(members, belief.in_group, out=members)
            variances += belief.variances
            if line is not None:
                own = line.standing(players, times, n_past) * (players != ABSENT)
                add(standing, own, out=standing)
    if "extra_player" in draws:
        edges += contests.surplus()[:, None] * draws["extra_player"]
    terms = np.empty((len(times), 0))
    if line is not None:
        ahead = times - line.ends[-1]
        stale = -np.expm1(-ahead.clip(0) / line.memory)
        terms = (
            np.vstack([edges.mean(axis=1), standing, standing * stale]) * (ahead > 0)
        ).T
    edges += draws.get("advantage", 0)
    if "coef" in draws:
        edges += covariates.T.dot(draws["coef"].T)
    variances = (variances + members**2 * strengths.shift_variances(groups))[:, None]
    # A stranger's level is a draw from the prior, less the mean of n others.
    first, second = (lineups == STRANGER).sum(axis=1)
    if (unknown := first + second + (first - second) ** 2 / n).any():
        scale = draws.get("prior_scale", strengths.scales["prior_scale"])
        variances = variances + unknown[:, None] * scale**2
    return Edges(edges, variances, terms)

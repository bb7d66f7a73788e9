"""What is kept of strengths that drift: moments for the past, and draws for the end."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling._linear import Spread
from skpref._validation import warn
from skpref.choice._bradley_terry._structure import Structure
from skpref.choice._bradley_terry._timeline import Timeline


class History(NamedTuple):
    """The posterior means of the `levels` and `drifts`, and their uncertainty.

    `moments` has, for the whole strength after each knot, its variance, its covariance
    with the player's level, and that with the next knot's. `rests` holds draws of where
    each strength at the last date would revert to, and `origin` is the prior's mean.
    """

    timeline: Timeline
    levels: NDArray
    level_variances: NDArray
    drifts: NDArray
    moments: NDArray
    rests: NDArray
    origin: float
    reversion: float

    @classmethod
    def of(
        cls,
        model: Structure,
        mean: NDArray,
        spread: Spread,
        rests: NDArray,
        origin: float,
        reversion: float,
    ) -> "History":
        """Summarise the posterior of all parameters."""
        line, blocks = model.timeline, model.blocks
        assert line is not None
        each = sparse.eye_array(blocks.size, format="csr")
        levels, knots = each[blocks["levels"]], np.arange(len(line.keys))
        effects = each[blocks["newcomer"].start : blocks["absence"].stop]
        own = levels[line.players]
        strengths = own + each[knots] + sparse.csr_array(_after(line).T) @ effects
        others = strengths, own, strengths[np.roll(knots, -1)]
        return cls(
            line,
            mean[blocks["levels"]] + origin,
            spread.covariances(levels, levels),
            mean[blocks["drift"]].copy(),
            np.array([spread.covariances(strengths, x) for x in others]),
            rests,
            origin,
            reversion,
        )

    @classmethod
    def load(cls, stored: dict) -> "History":
        """Undo `store`."""
        return cls(**stored)._replace(timeline=Timeline(**stored["timeline"]))

    def store(self) -> dict:
        """Return plain arrays and builtins, for a pickle."""
        return self._asdict() | {"timeline": self.timeline._asdict()}

    def at_knots(self, effects: NDArray) -> tuple[NDArray, NDArray]:
        """Return the mean and variance after each knot, given draws of `effects`."""
        means = self.levels[self.timeline.players] + self.drifts
        return means + effects.mean(axis=0) @ _after(self.timeline), self.moments[0]

    def past(
        self, players: NDArray, times: NDArray, n_past: NDArray, effects: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return the means and variances of known players' strengths at any times.

        Third comes the share of the drift's variance that the knots leave unexplained.
        """
        line, (variances, with_level, with_next) = self.timeline, self.moments
        i, j, a, b, unexplained = line.neighbours(
            players, times, n_past, self.reversion
        )
        standing, rest = line.standing(players, times, n_past), 1 - a - b
        means = self.levels[players] + a * self.drifts[i] + b * self.drifts[j]
        spread = rest**2 * self.level_variances[players] + 2 * a * b * with_next[i]
        for weight, knots in (a, i), (b, j):
            spread += weight * (
                weight * variances[knots] + 2 * rest * with_level[knots]
            )
        beyond = standing - a * _after(line, i) - b * _after(line, j)
        spread += (np.cov(effects.T, bias=True) @ beyond * beyond).sum(axis=0)
        return means + effects.mean(axis=0) @ standing, spread.clip(0), unexplained


def check_overlap(earlier: History | None, first: float) -> None:
    """Warn if a warm start gets only the contests that are new since `earlier`."""
    if earlier and earlier.timeline.starts[0] < earlier.timeline.ends[-1] <= first:
        warn(
            "X begins where the last fit ended, but warm_start keeps only the scales, "
            "so the earlier contests are forgotten. Pass the old ones with the new."
        )


def _after(line: Timeline, knots: NDArray | slice = slice(None)) -> NDArray:
    """Return the standing of players just after some of their knots."""
    players, periods = np.divmod(line.keys[knots], len(line.ends))
    return line.standing(players, line.ends[periods], periods + 1)

"""The prior over time: when each player was seen, and how strengths move in between.

A strength is a lasting level, plus a drift that reverts to it, plus the effects of the
player's "standing": of being new, and of being long absent. The drift is an
Ornstein-Uhlenbeck process. It is a parameter only at "knots", the periods in which a
player appears; elsewhere it follows from the nearest ones.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

# With more distinct times than twice this, they are pooled into periods: cut this often
# at equal intervals, and this often at equal numbers of distinct times.
_N_CUTS = 200
# A newcomer is half as new after this many appearances.
_INITIATION = 5.0
# Activity fades over this many of the usual gaps between a player's periods. A player
# with this share of the usual activity is half absent.
_MEMORY, _HALF_ABSENT = 10.0, 0.25
# Knots are at least this share of the time to revert apart, which keeps solves stable.
_LEAST_GAP = 1e-7
# The standard deviation of the logarithm of the time to revert, around half the span.
_REVERSION_DEVIATION = 1.5


def periods_of(times: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """Return each time's period, and each period's first and last time."""
    distinct, places = np.unique(times, return_inverse=True)
    opens = np.ones(len(distinct), bool)
    if len(distinct) > 2 * _N_CUTS:
        cuts = np.linspace(distinct[0], distinct[-1], _N_CUTS, endpoint=False)
        opens[:] = False
        opens[distinct.searchsorted(cuts)] = True
        opens[np.arange(_N_CUTS) * len(distinct) // _N_CUTS] = True
    return (opens.cumsum() - 1)[places], distinct[opens], distinct[np.roll(opens, -1)]


class Timeline(NamedTuple):
    """Periods, which last from `starts` to `ends`, and knots by player and period.

    A knot's key is ``player * n_periods + period``. `experience` counts the player's
    appearances up to and including it. `activity` does so with weights that fade
    over `memory`, as a multiple of what is usual. `usual` holds the mean of `standing`
    among the active, after each period.
    """

    starts: NDArray
    ends: NDArray
    keys: NDArray
    experience: NDArray
    activity: NDArray
    memory: float
    usual: NDArray

    @classmethod
    def of(
        cls,
        starts: NDArray,
        ends: NDArray,
        players: NDArray,
        periods: NDArray,
        weights: NDArray,
    ) -> tuple["Timeline", NDArray]:
        """Lay out the players' appearances, and return each one's knot too."""
        knots, keys = pd.factorize(players * len(ends) + periods, sort=True)
        players, periods = np.divmod(keys, len(ends))
        counts, n = np.bincount(knots, weights), players.max() + 1
        gaps = np.diff(ends[periods])[np.diff(players) == 0]
        memory = _MEMORY * float(np.median(gaps)) if len(gaps) else 1.0
        in_turn = np.split(periods.argsort(), np.bincount(periods).cumsum()[:-1])
        fading = np.exp(-np.diff(ends, prepend=ends[0]) / memory)
        at_knots, now = np.empty((2, len(counts))), np.zeros((2, n))
        for here, kept in zip(in_turn, fading, strict=True):
            now[1] *= kept
            now[:, players[here]] += counts[here]
            at_knots[:, here] = now[:, players[here]]
        at_knots[1] /= np.median(at_knots[1])
        usual, now = np.empty((2, len(ends))), np.zeros((2, n))
        for period, (here, kept) in enumerate(zip(in_turn, fading, strict=True)):
            now[1] *= kept
            now[:, players[here]] = at_knots[:, here]
            usual[:, period] = _standing(*now) @ now[1] / now[1].sum()
        return cls(starts, ends, keys, at_knots[0], at_knots[1], memory, usual), knots

    @property
    def players(self) -> NDArray:
        """Each knot's player."""
        return self.keys // len(self.ends)

    @property
    def periods(self) -> NDArray:
        """Each knot's period."""
        return self.keys % len(self.ends)

    @property
    def last_knots(self) -> NDArray:
        """Each player's last knot."""
        return np.flatnonzero(np.diff(self.players, append=-1))

    @property
    def gaps(self) -> NDArray:
        """The time since each knot's player was last seen, or infinity."""
        follows = np.diff(self.players, prepend=-1) == 0
        return np.where(follows, np.diff(self.ends[self.periods], prepend=0), np.inf)

    def reversion_prior(self) -> tuple[float, float]:
        """Return the mean and the deviation of the logarithm of the time to revert."""
        span = (self.ends[-1] - self.starts[0]) or 1.0
        return math.log(span / 2), _REVERSION_DEVIATION

    def n_begun(self, times: NDArray) -> NDArray:
        """Return how many periods have begun by each time."""
        return self.starts.searchsorted(times, "right")

    def around(self, players: NDArray, n_past: NDArray) -> tuple[NDArray, NDArray]:
        """Return the last knot in the first `n_past` periods and the next, or -1."""
        after = self.keys.searchsorted(players * len(self.ends) + n_past)
        knots = np.array([after - 1, after])
        own = self.keys.take(knots, mode="clip") // len(self.ends) == players
        before, after = np.where(own & (knots < len(self.keys)), knots, -1)
        return before, after

    def standing(self, players: NDArray, times: NDArray, n_past: NDArray) -> NDArray:
        """Return how new and how absent players are, after the first `n_past` periods.

        Both run from 0 to 1, less what is usual then. Nothing is known of absences
        after the last period, so those do not count.
        """
        before = self.around(players, n_past)[0]
        idle = np.minimum(times, self.ends[-1]) - self._times(before)
        activity = self.activity[before] * np.exp(-idle.clip(0) / self.memory)
        own = _standing(self.experience[before] * (before >= 0), activity)
        return own - np.c_[[1, 0], self.usual][:, n_past]

    def standing_at(self, knots: NDArray, after: bool) -> NDArray:
        """Return the standing of players just before or just `after` some knots."""
        players, periods = np.divmod(self.keys[knots], len(self.ends))
        return self.standing(players, self.ends[periods], periods + after)

    def neighbours(
        self, players: NDArray, times: NDArray, n_past: NDArray, reversion: float
    ) -> tuple[NDArray, ...]:
        """Return the knots before and after some times, or -1, and their two weights.

        The rest of the drift is independent. Last comes its share of the variance.
        """
        before, after = self.around(players, n_past)
        since, until = times - self._times(before), self._times(after) - times
        a = np.exp(-since.clip(0) / reversion) * (before >= 0)
        b = np.exp(-until.clip(0) / reversion) * (after >= 0)
        free = np.maximum(1 - (a * b) ** 2, np.finfo(float).tiny)
        on_before, on_after = a * (1 - b**2) / free, b * (1 - a**2) / free
        on_before[a * b == 1] = 1
        rest = (1 - a**2) * (1 - b**2) / free
        return before, after, on_before, on_after, rest

    def root(self, reversion: float, deviations: NDArray) -> sparse.csr_array:
        """Return the matrix that turns draws from the prior into standard normals.

        `deviations` are those of the knots, and of any independent parameters after.
        """
        gaps = np.maximum(self.gaps / reversion, _LEAST_GAP)
        gaps = np.r_[gaps, np.full(len(deviations) - len(gaps), np.inf)]
        scales = 1 / (deviations * np.sqrt(-np.expm1(-2 * gaps)))
        # A link never underflows, so the same entries are stored at any reversion.
        links = -np.exp(-gaps.clip(max=100)) * scales * (gaps < np.inf)
        return sparse.diags_array([links[1:], scales], offsets=[-1, 0], format="csr")

    def total_drift(self, drifts: NDArray, reversion: float) -> NDArray:
        """Sum all players' expected drift in each period, for each column of knots."""
        n = len(self.keys)
        root = self.root(reversion, np.ones(n))
        by_period = sparse.csc_array((np.ones(n), self.periods, np.arange(n + 1)))
        kernel = np.exp(-abs(self.ends[:, None] - self.ends) / reversion)
        return kernel @ (by_period @ (root.T @ (root @ drifts)))

    def _times(self, knots: NDArray) -> NDArray:
        return self.ends[self.keys[knots] % len(self.ends)]


def _standing(experience: NDArray, activity: NDArray) -> NDArray:
    new = 1 / (1 + experience / _INITIATION)
    return np.array([new, (1 - new) / (1 + activity / _HALF_ABSENT)])


class History(NamedTuple):
    """The posterior means of the `levels` and `drifts`, and their uncertainty.

    `moments` has, for the whole strength after each knot, its variance, its covariance
    with the player's level, and that with the next knot's. `rests` holds draws of where
    each strength at the last date would revert to, and `effects` of being new and of
    being absent. `origin` is the prior's mean, and `scale` the drift's deviation.
    """

    timeline: Timeline
    levels: NDArray
    level_variances: NDArray
    drifts: NDArray
    moments: NDArray
    rests: NDArray
    effects: NDArray
    origin: float
    scale: float
    reversion: float

    @classmethod
    def load(cls, stored: dict) -> "History":
        """Undo `store`."""
        return cls(**stored)._replace(timeline=Timeline(**stored["timeline"]))

    def store(self) -> dict:
        """Return plain arrays and builtins, for a pickle."""
        return self._asdict() | {"timeline": self.timeline._asdict()}

    def past(
        self, players: NDArray, times: NDArray, n_past: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return the means and variances of known players' strengths at any times.

        Third comes the further variance of the drift that the knots leave unexplained.
        """
        line, (variances, with_level, with_next) = self.timeline, self.moments
        where, effects = (players, times, n_past), self.effects
        i, j, a, b, unexplained = line.neighbours(*where, self.reversion)
        standing, rest = line.standing(*where), 1 - a - b
        means = self.levels[players] + a * self.drifts[i] + b * self.drifts[j]
        totals = rest**2 * self.level_variances[players] + 2 * a * b * with_next[i]
        for share, knots in (a, i), (b, j):
            totals += share * (share * variances[knots] + 2 * rest * with_level[knots])
        beyond = standing - a * line.standing_at(i, True)
        beyond -= b * line.standing_at(j, True)
        totals += (np.cov(effects.T, bias=True) @ beyond * beyond).sum(axis=0)
        means += effects.mean(axis=0) @ standing
        return means, totals.clip(0), self.scale**2 * unexplained

    def move(
        self, draws: NDArray, players: NDArray, times: NDArray, n_past: NDArray
    ) -> NDArray:
        """Take each player's row of `draws`, in place, from the last date to `times`.

        Returns the variance of further normal noise. A negative player is a stranger,
        whose level has the prior's mean and no variance.
        """
        line, known = self.timeline, players >= 0
        ahead = times - line.ends[-1]
        kept = np.exp(-ahead.clip(0) / self.reversion) * known
        variances = self.scale**2 * (1 - kept**2)
        if (rows := known & (ahead > 0)).any():
            rests = self.rests.T[players[rows]]
            draws[rows] = rests + kept[rows, None] * (draws[rows] - rests)
        if (rows := known & (ahead < 0)).any():
            means, at_knots, rest = self.past(players[rows], times[rows], n_past[rows])
            draws[rows] = means[:, None]
            variances[rows] = at_knots * uncentring(len(self.levels)) + rest
        if (rows := ~known).any():
            standing = line.standing(players[rows], times[rows], n_past[rows])
            draws[rows] = self.origin + (self.effects @ standing).T
        return variances


def uncentring(n: NDArray | int) -> NDArray:
    """Return what makes up the variance that n independent values lose when centred."""
    return 1 + (n > 1) / np.maximum(n - 1, 1)

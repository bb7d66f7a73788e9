"""The prior over time: when each player was seen, and how strengths move in between.

A strength is a lasting level, plus a drift that reverts to it, plus the effects of the
player's "standing": of being new, and of being long absent. The drift is an
Ornstein-Uhlenbeck process. It is a parameter only at "knots", the periods in which a
player appears; elsewhere it follows from the nearest ones.

A model lays out its parameters with the blocks ``drift`` first, and ``levels``,
``newcomer`` and ``absence`` in a row.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from skpref._sampling._posterior import Blocks
from skpref._sampling._sparse import Covariance, balanced_normals
from skpref._validation import check_real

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
        size, gaps = len(deviations), np.maximum(self.gaps / reversion, _LEAST_GAP)
        gaps = np.r_[gaps, np.full(size - len(gaps), np.inf)]
        scales = 1 / (deviations * np.sqrt(-np.expm1(-2 * gaps)))
        follows = gaps < np.inf
        stored = np.c_[follows, np.ones(size, bool)]
        values = np.c_[-np.exp(-gaps) * scales, scales][stored]
        columns = (np.arange(size)[:, None] - [1, 0])[stored]
        starts = np.r_[0, (1 + follows).cumsum()]
        return sparse.csr_array((values, columns, starts), (size, size))

    def draw_last(
        self,
        levels: NDArray,
        effects: NDArray,
        drifts: NDArray,
        scale: float,
        reversion: float,
        rng: Generator,
    ) -> tuple[NDArray, NDArray]:
        """Return draws of the strengths at the last time, and of where they revert to.

        The arguments have a row for each draw, and `drifts` are at the `last_knots`.
        """
        n_draws, n = levels.shape
        end = np.arange(n), np.full(n, self.ends[-1]), np.full(n, len(self.ends))
        rests = levels + effects @ self.standing(*end)
        _, _, kept, _, unexplained = self.neighbours(*end, reversion)
        strengths = balanced_normals(n_draws, n, rng)
        strengths *= scale * np.sqrt(unexplained)
        strengths += rests + kept * drifts
        return strengths, rests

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
        line: Timeline,
        blocks: Blocks,
        mean: NDArray,
        covariance: Covariance,
        rests: NDArray,
        origin: float,
        reversion: float,
    ) -> "History":
        """Summarise the posterior of all parameters."""
        each = sparse.eye_array(blocks.size, format="csr")
        levels, knots = each[blocks["levels"]], np.arange(len(line.keys))
        effects = each[blocks["newcomer"].start : blocks["absence"].stop]
        own, standing = levels[line.players], sparse.csr_array(_after(line, knots).T)
        strengths = own + each[knots] + standing @ effects
        others = strengths, own, strengths[np.roll(knots, -1)]
        return cls(
            line,
            mean[blocks["levels"]] + origin,
            covariance.covariances(levels, levels),
            mean[blocks["drift"]].copy(),
            np.array([covariance.covariances(strengths, x) for x in others]),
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

    def past(
        self, players: NDArray, times: NDArray, n_past: NDArray, effects: NDArray
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return the means and variances of known players' strengths at any times.

        Third comes the share of the drift's variance that the knots leave unexplained.
        """
        line, (variances, with_level, with_next) = self.timeline, self.moments
        where = players, times, n_past
        i, j, a, b, unexplained = line.neighbours(*where, self.reversion)
        standing, rest = line.standing(*where), 1 - a - b
        means = self.levels[players] + a * self.drifts[i] + b * self.drifts[j]
        totals = rest**2 * self.level_variances[players] + 2 * a * b * with_next[i]
        for share, knots in (a, i), (b, j):
            totals += share * (share * variances[knots] + 2 * rest * with_level[knots])
        beyond = standing - a * _after(line, i) - b * _after(line, j)
        totals += (np.cov(effects.T, bias=True) @ beyond * beyond).sum(axis=0)
        return means + effects.mean(axis=0) @ standing, totals.clip(0), unexplained

    def move(
        self,
        draws: NDArray,
        players: NDArray,
        times: NDArray,
        n_past: NDArray,
        effects: NDArray,
        scale: float,
    ) -> NDArray:
        """Take each player's row of `draws`, in place, from the last date to `times`.

        Returns the variance of further normal noise, for a drift of this `scale`. A
        negative player is a stranger, whose level has the prior's mean and no variance.
        """
        line, variances = self.timeline, np.zeros(len(players))
        ahead = times - line.ends[-1]
        if (rows := (players >= 0) & (ahead > 0)).any():
            kept = np.exp(-ahead[rows] / self.reversion)
            rests = self.rests.T[players[rows]]
            draws[rows] = rests + kept[:, None] * (draws[rows] - rests)
            variances[rows] = scale**2 * (1 - kept**2)
        if (rows := (players >= 0) & (ahead < 0)).any():
            where = players[rows], times[rows], n_past[rows]
            means, at_knots, unexplained = self.past(*where, effects)
            draws[rows] = means[:, None]
            variances[rows] = at_knots * uncentring(len(self.levels))
            variances[rows] += scale**2 * unexplained
        if (rows := players < 0).any():
            standing = line.standing(players[rows], times[rows], n_past[rows])
            draws[rows] = self.origin + (effects @ standing).T
            variances[rows] = scale**2
        return variances

    def careers(
        self, wanted: NDArray, effects: NDArray, interval: float
    ) -> tuple[NDArray, NDArray, dict[str, NDArray]]:
        """Return the player, time and strength of each knot of the `wanted`."""
        share, line = check_real("interval", interval, 0, 1, ends="()"), self.timeline
        turns = np.full(len(self.levels), -1)
        turns[wanted] = np.arange(len(wanted))
        turns = turns[line.players]
        knots = turns.argsort(kind="stable")[(turns < 0).sum() :]
        players, periods = line.players[knots], line.periods[knots]
        times = line.ends[periods]
        means, variances, _ = self.past(players, times, periods + 1, effects)
        reach = ndtri((1 + share) / 2) * np.sqrt(variances)
        ends = {"strength_lower": means - reach, "strength_upper": means + reach}
        return players, times, {"strength": means} | ends


def uncentring(n: NDArray | int) -> NDArray:
    """Return what makes up the variance that n independent values lose when centred."""
    return 1 + (n > 1) / np.maximum(n - 1, 1)


def _after(line: Timeline, knots: NDArray) -> NDArray:
    """Return the standing of players just after some of their knots."""
    players, periods = np.divmod(line.keys[knots], len(line.ends))
    return line.standing(players, line.ends[periods], periods + 1)

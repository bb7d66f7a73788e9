"""When each player played, and the drift of strengths between those times.

The drift is an Ornstein-Uhlenbeck process. It is a parameter only at "knots", the
periods in which a player has a contest; elsewhere it follows from the nearest ones.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._data._rows import group_rows
from skpref._validation import check_real
from skpref.choice._bradley_terry._dates import read_duration

# With more distinct times than twice this, they are pooled into periods: cut this often
# at equal intervals, and this often at equal numbers of distinct times.
_N_CUTS = 200
# A newcomer is half as new after this many contests.
_INITIATION = 5.0
# Activity fades over this many of the usual gaps between a player's periods. A player
# with this share of the usual activity is half absent.
_MEMORY, _HALF_ABSENT = 10.0, 0.25
# Knots are at least this share of the time to revert apart, which keeps solves stable.
_LEAST_GAP = 1e-7
# A smaller drift, such as 0, counts as this, and a larger one is refused.
_LEAST_DRIFT, _LARGEST_DRIFT = 1e-6, 1e3


def read_drift(drift: Any, timed: bool, dated: bool) -> dict[str, float]:
    """Return whichever of the drift's scale and time the parameter `drift` fixes."""
    pair = tuple(drift) if isinstance(drift, tuple | list) else (drift, "auto")
    if len(pair) != 2 or any(isinstance(x, str) and x != "auto" for x in pair):
        raise ValueError(
            "drift must be 'auto', a standard deviation, or that and a time to revert, "
            f"as in (0.5, 365); got {drift!r}."
        )
    fixed = {}
    if not isinstance(pair[0], str):
        scale = check_real("drift", pair[0], 0, _LARGEST_DRIFT)
        fixed["drift_scale"] = max(scale, _LEAST_DRIFT)
    if not isinstance(pair[1], str) and timed:
        fixed["drift_time"] = read_duration("drift's time to revert", pair[1], dated)
    return fixed if timed else {}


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


class Neighbours(NamedTuple):
    """The knots before and after some times, or -1, and their weights in the drift.

    The rest of the drift is independent, with `unexplained` times its whole variance.
    """

    before: NDArray
    after: NDArray
    on_before: NDArray
    on_after: NDArray
    unexplained: NDArray


class Timeline(NamedTuple):
    """Periods, which last from `starts` to `ends`, and knots by player and period.

    A knot's key is ``player * n_periods + period``. `experience` counts the player's
    contests up to and including it. `activity` does so with weights that fade over
    `memory`, as a multiple of what is usual. `usual` holds the mean of `standing` among
    the active, after each period.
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
        examples, knots = group_rows(players * len(ends) + periods)
        players, periods = players[examples], periods[examples]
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
        keys = players * len(ends) + periods
        return cls(starts, ends, keys, at_knots[0], at_knots[1], memory, usual), knots

    @property
    def players(self) -> NDArray:
        """Each knot's player."""
        return self.keys // len(self.ends)

    @property
    def periods(self) -> NDArray:
        """Each knot's period."""
        return self.keys % len(self.ends)

    def n_begun(self, times: NDArray) -> NDArray:
        """Return how many periods have begun by each time."""
        return self.starts.searchsorted(times, "right")

    def around(self, players: NDArray, n_past: NDArray) -> tuple[NDArray, NDArray]:
        """Return the last knot in the first `n_past` periods and the next, or -1."""
        after = self.keys.searchsorted(players * len(self.ends) + n_past)
        before, after = (
            np.where(self.keys[k % len(self.keys)] // len(self.ends) == players, k, -1)
            for k in (after - 1, after)
        )
        after[after == len(self.keys)] = -1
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
    ) -> Neighbours:
        """Say how the drift at some times follows from that at the knots."""
        before, after = self.around(players, n_past)
        since, until = times - self._times(before), self._times(after) - times
        a, b = (
            np.exp(-gaps.clip(0) / reversion) * (knots >= 0)
            for gaps, knots in [(since, before), (until, after)]
        )
        free = np.maximum(1 - (a * b) ** 2, np.finfo(float).tiny)
        on_before, on_after = a * (1 - b**2) / free, b * (1 - a**2) / free
        on_before[a * b == 1] = 1
        rest = (1 - a**2) * (1 - b**2) / free
        return Neighbours(before, after, on_before, on_after, rest)

    def root(self, reversion: float) -> sparse.csr_array:
        """Return the matrix that turns a drift of variance 1 into standard normals."""
        follows = np.diff(self.players, prepend=-1) == 0
        gaps = np.diff(self.ends[self.periods], prepend=0) / reversion
        gaps = np.where(follows, np.maximum(gaps, _LEAST_GAP), np.inf)
        scales, knots = 1 / np.sqrt(-np.expm1(-2 * gaps)), np.arange(len(gaps))
        kept = np.c_[follows, np.ones(len(gaps), bool)]
        values = np.c_[-np.exp(-gaps) * scales, scales][kept]
        entries = (
            values,
            np.c_[knots - 1, knots][kept],
            np.r_[0, (1 + follows).cumsum()],
        )
        return sparse.csr_array(entries, (len(gaps), len(gaps)))

    def total_drift(self, drifts: NDArray, reversion: float) -> NDArray:
        """Sum all players' expected drift in each period, for each column of knots."""
        root, n = self.root(reversion), len(self.keys)
        by_period = sparse.csc_array((np.ones(n), self.periods, np.arange(n + 1)))
        kernel = np.exp(-abs(self.ends[:, None] - self.ends) / reversion)
        return kernel @ (by_period @ (root.T @ (root @ drifts)))

    def _times(self, knots: NDArray) -> NDArray:
        return self.ends[self.keys[knots] % len(self.ends)]


def _standing(experience: NDArray, activity: NDArray) -> NDArray:
    new = 1 / (1 + experience / _INITIATION)
    return np.array([new, (1 - new) / (1 + activity / _HALF_ABSENT)])

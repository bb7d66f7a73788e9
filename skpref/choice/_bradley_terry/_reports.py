"""What a fitted leaderboard tells: its tables, its history and what to play next."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit, ndtri
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import label_index
from skpref._sampling._draws import (
    pairwise_probabilities,
    rank_probabilities,
    ranks_by,
    summarise,
)
from skpref._sampling._drift import History
from skpref._validation import check_integer, check_option, check_real, listing
from skpref.choice._bradley_terry._forecast import Cells, Strengths, forecast
from skpref.choice._bradley_terry._judges import Judges
from skpref.choice._bradley_terry._outcomes import Odds
from skpref.choice._bradley_terry._table import TASTE, Contests, places_among
from skpref.ranking._base import needs
from skpref.ranking._league import LeagueMixin

# The origin and the unit of Elo's scale, on which 400 points are odds of ten to one.
_ELO = 1000.0, 400 / math.log(10)
# Expected scores are matched among at most this many players, from across the board.
_MAX_MATCHED = 100
# Pairs are suggested among at most this many players.
_MAX_PLAYERS = 3000
# A contest's information is tabulated at this many edges.
_N_EDGES = 257
_NODES, _WEIGHTS = hermegauss(7)


class ReportsMixin(LeagueMixin):
    """The methods of `BradleyTerryClassifier` that take no contests."""

    players_: NDArray
    group: Any
    judges_: NDArray
    strengths_: NDArray
    _grades: NDArray
    _cells: dict[str, dict]
    _judges: dict | None
    _groups: list[NDArray]
    _corrections: NDArray
    _record_keys: NDArray
    _records: NDArray

    def summary(
        self,
        interval: float = 0.9,
        *,
        scale: str = "log",
        at: Any = None,
        group: Any = None,
    ) -> pd.DataFrame:
        """Return the leaderboard, best first, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.
        scale : {"log", "elo", "elo_score"}, default="log"
            ``"elo"`` gives ratings around 1000, on which a gap of 400 points means an
            expected score of 10 to 1, a draw counting half. With draws or margins that
            holds as nearly as one factor allows. ``"elo_score"`` is the same.
        at : date or number, default=None
            With `time`, the board of those who had played by then, in the light of all
            the data. None means the last date, and a later one is a forecast.
        group : hashable or dict, default=None
            With `group`, that group's board. None means the overall one, which is what
            to expect of a new group. For crossed groups, a dict from some of their
            columns to a group in each.

        Returns
        -------
        DataFrame
            Indexed by player: ``strength`` and ``rank``, each with its ``_lower`` and
            ``_upper``, and the weighted numbers of ``contests``, ``wins``, ``draws``
            and ``losses``.
        """
        index, draws, records = self._board(at, group)
        origin, unit = self._origin_and_unit(scale)
        strengths = summarise("strength", draws, interval)
        ranks = ranks_by(strengths["strength"])
        columns = {name: origin + unit * values for name, values in strengths.items()}
        columns |= summarise("rank", ranks_by(draws), interval, ranks)
        records = _whole(records)
        columns["contests"] = records.sum(axis=0)
        columns |= dict(zip(["wins", "draws", "losses"], records, strict=True))
        return pd.DataFrame(columns, index).sort_values("rank")

    def history(
        self, players: Any = None, interval: float = 0.9, *, scale: str = "log"
    ) -> pd.DataFrame:
        """Return the players' strengths at the times when they played.

        Each is in the light of all the data, later contests included.

        Parameters
        ----------
        players : list, default=None
            Their names. None means all.
        interval, scale
            As in `summary`.

        Returns
        -------
        DataFrame
            The columns ``player``, ``time``, ``strength``, ``strength_lower`` and
            ``strength_upper``, by player and then time.
        """
        history = self._load_history("history")
        origin, unit = self._origin_and_unit(scale)
        names = label_index(self.players_, "player")
        table = self._careers(history, self._numbers(players), names, interval)
        table.iloc[:, 2:] = origin + unit * table.iloc[:, 2:]
        return table

    def judge_summary(self, interval: float = 0.9) -> pd.DataFrame:
        """Return how each judge votes, least reliable first, with posterior intervals.

        A judge with few votes is nearly the typical one.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.

        Returns
        -------
        DataFrame
            Indexed by judge: the weighted number of ``votes``, and three traits, each
            with its ``_lower`` and ``_upper``. ``reliability`` multiplies the edge: 1
            is typical, 0 is random, and less is contrary. ``bias`` is added to the
            first side's edge. ``draw_habit`` is added to the log-odds of a draw.
        """
        if (judges := self._strengths().judges) is None:
            raise ValueError(needs("judge_summary", "judge"))
        share = check_real("interval", interval, 0, 1, ends="()")
        means = judges.means[:, :-1] + [[1], [0], [0]]
        reaches = ndtri((1 + share) / 2) * np.sqrt(judges.variances[:, :-1])
        columns = {"votes": _whole(judges.votes)}
        for i, name in enumerate(["reliability", "bias", "draw_habit"]):
            columns[name] = means[i]
            columns[f"{name}_lower"] = means[i] - reaches[i]
            columns[f"{name}_upper"] = means[i] + reaches[i]
        table = pd.DataFrame(columns, label_index(self.judges_, "judge"))
        return table.sort_values("reliability", kind="stable")

    def rank_probabilities(self, *, at: Any = None, group: Any = None) -> pd.DataFrame:
        """Return the posterior probability of each place on the leaderboard.

        Parameters
        ----------
        at, group
            As in `summary`.

        Returns
        -------
        DataFrame
            A row for each player, and a column for each rank from 1.
        """
        index, draws, _ = self._board(at, group)
        places = pd.RangeIndex(1, len(index) + 1, name="rank")
        return pd.DataFrame(rank_probabilities(ranks_by(draws)), index, places)

    def pairwise_probabilities(
        self, *, at: Any = None, group: Any = None
    ) -> pd.DataFrame:
        """Return the posterior probability that one player is stronger than another.

        This is the certainty about the order. For the chance to win a contest, see
        `outcome_probabilities`.

        Parameters
        ----------
        at, group
            As in `summary`.

        Returns
        -------
        DataFrame
            For the row's player against the column's, with 0.5 on the diagonal.
        """
        index, draws, _ = self._board(at, group)
        return pd.DataFrame(pairwise_probabilities(ranks_by(draws)), index, index)

    def suggest_pairs(self, n: int = 1, *, players: Any = None) -> pd.DataFrame:
        """Return the contests of one against one that would teach most about the order.

        Each choice allows for those before it, so a pair can recur. With `group`, each
        contest is taken to be in a new group.

        Parameters
        ----------
        n : int, default=1
            How many contests.
        players : list, default=None
            Those who can play and whose order matters, at most 3,000. None means all.

        Returns
        -------
        DataFrame
            The columns ``first`` and ``second``, with the most telling contest first.
        """
        draws, wanted = self._strengths().draws["strengths"], self._numbers(players)
        check_integer("n", n, 1)
        if not 2 <= len(wanted) <= _MAX_PLAYERS:
            raise ValueError(
                f"Pairs are chosen among 2 to {_MAX_PLAYERS:,} players, but there are "
                f"{len(wanted):,}. Pass some as players, such as summary().index[:100]."
            )
        noise = 2 * sum(self._scales[name] ** 2 for name in self._cells)
        pairs = _best_pairs(draws[:, wanted], self._odds(), noise, n)
        names = label_index(self.players_, "player")[wanted]
        return pd.DataFrame({"first": names[pairs[:, 0]], "second": names[pairs[:, 1]]})

    def _strengths(self) -> Strengths:
        check_is_fitted(self)
        return Strengths(
            {name: self._draws.pooled(name) for name in self.posterior_},
            self._scales,
            None if self._history is None else History.load(self._history),
            {name: Cells(**x) for name, x in self._cells.items()},
            None if self._judges is None else Judges(**self._judges),
        )

    def _odds(self) -> Odds:
        return Odds.of(self._grades, self._strengths().draws)

    def _origin_and_unit(self, scale: str) -> tuple[float, float]:
        """Return what turns a strength into a rating on `scale`."""
        check_option("scale", scale, ["log", "elo", "elo_score"])
        if scale == "log":
            return 0.0, 1.0
        return _ELO[0], _ELO[1] * _score_slope(self.strengths_, self._odds())

    def _win_chances(self, players: Any) -> NDArray:
        """Return the chance that one beats another if not drawn, by strength alone."""
        strengths, odds = self._strengths()._replace(judges=None), self._odds()
        numbers = self._numbers(players)
        odds.nu[-1], m = 0, len(numbers)
        for effect in "advantage", "coef":
            strengths.draws.pop(effect, None)
        end = 0.0 if strengths.history is None else strengths.history.timeline.ends[-1]
        lineups = numbers[np.indices((m, m)).reshape(2, 1, -1)]
        times, new_groups = np.full(m * m, end), np.full((len(self._cells), m * m), -1)
        contests = Contests(lineups, np.empty((0, m * m)), times, new_groups)
        chances = forecast(strengths, odds, self._corrections, contests)
        return (chances @ (odds.grades > 0)).reshape(m, m)

    def _board(self, at: Any, group: Any) -> tuple[pd.Index, NDArray, NDArray]:
        """Return the players on a board, draws of their strengths, and records."""
        strengths, n = self._strengths(), len(self.players_)
        players, periods, *groups = self._record_keys
        keep, shown = np.ones(len(players), bool), np.ones(n, bool)
        time = None
        if at is not None:
            time, shown = self._read_at(at, "contest")
            keep = self._load_history().timeline.starts[periods] <= time
        numbers = {} if group is None else self._group_numbers(group)
        for name, column in zip(self._cells, groups, strict=False):
            if name in numbers:
                keep &= column == numbers[name]
        records = np.array([np.bincount(players, x, n) for x in self._records * keep])
        draws = strengths.board(time, numbers)
        index = label_index(self.players_[shown], "player")
        return index, draws if shown.all() else draws[:, shown], records[:, shown]

    def _group_numbers(self, group: Any) -> dict[str, int]:
        """Return the number of each chosen group, by the name of its grouping."""
        if not (names := [name for name in self._cells if name != TASTE]):
            raise ValueError(needs("A group's board", "group"))
        keys = self.group if isinstance(self.group, list) else [self.group]
        if not isinstance(group, Mapping) and len(names) == 1:
            group = {keys[0]: group}
        if not (isinstance(group, Mapping) and all(key in keys for key in group)):
            raise ValueError(
                f"group must map some of the columns {listing(keys)} to a group in "
                f"each, as in {{{keys[0]!r}: {self._groups[0][0]!r}}}; got {group!r}."
            )
        return {
            name: _places([group[key]], known, "group", "groups_")[0]
            for key, name, known in zip(keys, names, self._groups, strict=False)
            if key in group
        }

    def _numbers(self, players: Any) -> NDArray:
        """Return the places of some players, of one, or of all."""
        if players is None:
            return np.arange(len(self.players_))
        is_one = isinstance(players, str) or not isinstance(players, Iterable)
        if is_one or (isinstance(players, tuple) and players in set(self.players_)):
            players = [players]
        return pd.unique(_places(list(players), self.players_, "players", "players_"))


def _places(names: list, known: NDArray, what: str, attribute: str) -> NDArray:
    places = places_among(names, known)
    if unknown := [names[i] for i in np.flatnonzero(places < 0)]:
        raise ValueError(
            f"{what} names {listing(unknown)}, not seen in fit. Choose from "
            f"{attribute}: {listing(known, 5)}."
        )
    return places


def _whole(counts: NDArray) -> NDArray:
    return counts if (counts % 1).any() else counts.astype(np.int64)


def _score_slope(strengths: NDArray, odds: Odds) -> float:
    """Fit ``expit(slope * edge)`` to the expected scores of a round robin."""
    some = np.sort(strengths)[:: 1 + (len(strengths) - 1) // _MAX_MATCHED]
    edges = some[:, None] - some
    if not len(edges := edges[edges > 0]):
        return 1.0
    scores = odds.averaged().chances(edges[:, None]) @ (np.sign(odds.grades) + 1) / 2
    steepest = 2 * odds.sizes[-1]

    def excess(slope: float) -> float:
        return edges @ (scores - expit(slope * edges))

    return brentq(excess, 0, steepest) if excess(0) > 0 > excess(steepest) else 1.0


def _best_pairs(draws: NDArray, odds: Odds, noise: float, n: int) -> NDArray:
    """Return n pairs of columns of `draws`, for edges with this variance of `noise`.

    The chance that two players are shown in the wrong order falls with the variance of
    their difference, and most where a tie is plausible. So the aim is the sum of those
    variances, each weighted by the posterior density of a tie. Under a normal
    approximation a contest lowers it by an amount that does not depend on its result,
    so a batch is built greedily, each choice allowing for those before it.
    """
    means, covariance = draws.mean(axis=0), np.cov(draws.T, bias=True)
    gaps, variances = means[:, None] - means, _of_differences(covariance)
    deviations = np.sqrt(variances + np.finfo(float).tiny)
    errors = 1 / _information(gaps, np.sqrt(variances + noise), odds) + noise
    # Relative to the closest call, so that the weights cannot all underflow.
    logs = -((gaps / deviations).clip(-1e6, 1e6) ** 2) / 2 - np.log(deviations)
    np.fill_diagonal(logs, -np.inf)
    weights = np.exp(logs - logs.max())
    laplacian = np.diag(weights.sum(axis=1)) - weights
    reach, pairs = covariance @ laplacian @ covariance, np.empty((n, 2), np.int64)
    for pair in pairs:
        totals = errors + _of_differences(covariance)
        gains = _of_differences(reach) / totals
        np.fill_diagonal(gains, -1)
        a, b = pair[:] = np.unravel_index(gains.argmax(), gains.shape)
        moved = (covariance[a] - covariance[b]) / np.sqrt(totals[a, b])
        pulled = (reach[a] - reach[b]) / np.sqrt(totals[a, b]) - gains[a, b] * moved / 2
        covariance -= np.outer(moved, moved)
        reach -= np.outer(moved, pulled) + np.outer(pulled, moved)
    # The sides take turns, lest an advantage of going first favour some players.
    pairs.sort(axis=1)
    pairs[1::2] = pairs[1::2, ::-1]
    return pairs


def _of_differences(matrix: NDArray) -> NDArray:
    return (matrix.diagonal()[:, None] + matrix.diagonal() - 2 * matrix).clip(0)


def _information(gaps: NDArray, deviations: NDArray, odds: Odds) -> NDArray:
    """Return the expected Fisher information of a contest about a normal edge."""
    edges = np.linspace(0, (abs(gaps) + _NODES[-1] * deviations).max(), _N_EDGES)
    chances, halves = odds.averaged().chances(edges[:, None]), odds.grades / 2
    table = (chances * (halves - (chances @ halves)[:, None]) ** 2).sum(axis=1)
    out = np.zeros(gaps.shape)
    for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True):
        out += weight * np.interp(abs(gaps + node * deviations), edges, table)
    return out

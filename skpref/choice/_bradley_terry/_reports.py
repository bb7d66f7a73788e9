"""What a fitted leaderboard tells: its tables, its history and what to play next."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import label_index
from skpref._sampling._draws import (
    Draws,
    pairwise_probabilities,
    rank_probabilities,
    ranks_by,
)
from skpref._validation import check_integer, check_real, listing
from skpref.choice._bradley_terry._contests import Contests
from skpref.choice._bradley_terry._dates import Moments, as_given
from skpref.choice._bradley_terry._forecast import Odds, forecast
from skpref.choice._bradley_terry._groups import Cells
from skpref.choice._bradley_terry._history import History
from skpref.choice._bradley_terry._pairs import MAX_PLAYERS, best_pairs
from skpref.choice._bradley_terry._strengths import Strengths
from skpref.choice._bradley_terry._table import leaderboard, origin_and_unit


class ReportsMixin:
    """The methods of `BradleyTerryClassifier` that take no contests."""

    players_: NDArray
    groups_: NDArray
    strengths_: NDArray
    posterior_: dict[str, NDArray]
    _grades: NDArray
    _scales: dict[str, float]
    _history: dict | None
    _cells: dict | None
    _corrections: NDArray
    _dated: bool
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
            ``"elo"`` gives strengths as ``1000 + 400 * s / log(10)``. With draws or
            margins, Elo's formula does not turn those into the expected score.
            ``"elo_score"`` rescales them so that it does, as nearly as it can.
        at : date or number, default=None
            With `time`, the board of those who had played by then, in the light of all
            the data. None means the last date, and a later one is a forecast.
        group : hashable, default=None
            With `group`, that group's board. None means the overall one, which is what
            to expect of a new group.

        Returns
        -------
        DataFrame
            Indexed by player: ``strength`` and ``rank``, each with its ``_lower`` and
            ``_upper``, and the weighted numbers of ``contests``, ``wins``, ``draws``
            and ``losses``.
        """
        index, draws, records = self._board(at, group)
        units = origin_and_unit(scale, self.strengths_, self._odds())
        columns = leaderboard(draws, records, interval, *units)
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
        strengths = self._strengths()
        if (history := strengths.history) is None:
            raise ValueError(_needs("history", "time"))
        share = check_real("interval", interval, 0, 1, ends="()")
        origin, unit = origin_and_unit(scale, self.strengths_, self._odds())
        line, wanted = history.timeline, self._numbers(players)
        turns = np.full(len(self.players_), -1)
        turns[wanted] = np.arange(len(wanted))
        turns = turns[line.players]
        knots = turns.argsort(kind="stable")[(turns < 0).sum() :]
        means, variances = (x[knots] for x in history.at_knots(strengths.effects))
        reach = ndtri((1 + share) / 2) * np.sqrt(variances)
        return pd.DataFrame(
            {
                "player": label_index(self.players_, "player")[line.players[knots]],
                "time": as_given(line.ends[line.periods[knots]], self._dated),
                "strength": origin + unit * means,
                "strength_lower": origin + unit * (means - reach),
                "strength_upper": origin + unit * (means + reach),
            }
        )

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
        if not 2 <= len(wanted) <= MAX_PLAYERS:
            raise ValueError(
                f"Pairs are chosen among 2 to {MAX_PLAYERS:,} players, but there are "
                f"{len(wanted):,}. Pass some as players, such as summary().index[:100]."
            )
        noise = 2 * self._scales.get("group_scale", 0) ** 2
        pairs = wanted[best_pairs(draws[:, wanted], self._odds(), noise, n)]
        names = label_index(self.players_, "player")
        return pd.DataFrame({"first": names[pairs[:, 0]], "second": names[pairs[:, 1]]})

    def _strengths(self) -> Strengths:
        check_is_fitted(self)
        draws = Draws(self.posterior_)
        return Strengths(
            {name: draws.pooled(name) for name in draws},
            self._scales,
            None if self._history is None else History.load(self._history),
            None if self._cells is None else Cells(**self._cells),
        )

    def _odds(self) -> Odds:
        return Odds.of(self._grades, self._strengths().draws)

    def _win_chances(self, players: Any) -> NDArray:
        """Return the chance that one beats another if not drawn, by strength alone."""
        strengths, odds, numbers = (
            self._strengths(),
            self._odds(),
            self._numbers(players),
        )
        odds.nu[-1], m = 0, len(numbers)
        bare = {
            k: x for k, x in strengths.draws.items() if k not in ("advantage", "coef")
        }
        end = 0.0 if strengths.history is None else strengths.history.timeline.ends[-1]
        lineups = numbers[np.indices((m, m)).reshape(2, 1, -1)]
        contests = Contests(
            lineups, np.empty((0, m * m)), np.full(m * m, end), np.full(m * m, -1)
        )
        chances = forecast(
            strengths._replace(draws=bare), odds, self._corrections, contests
        )
        return (chances @ (odds.grades > 0)).reshape(m, m)

    def _board(self, at: Any, group: Any) -> tuple[pd.Index, NDArray, NDArray]:
        """Return the players on a board, draws of their strengths, and records."""
        strengths, n = self._strengths(), len(self.players_)
        players, periods, groups = self._record_keys
        counted, shown = np.ones(len(players), bool), np.ones(n, bool)
        time = number = None
        if at is not None:
            if strengths.history is None:
                raise ValueError(_needs("at", "time"))
            line = strengths.history.timeline
            times = Moments.read([at], "at").like(self._dated, "at")
            time, counted = times[0], periods < line.n_begun(times)
            if not counted.any():
                first = as_given(line.starts[:1], self._dated)[0]
                raise ValueError(f"at is {at}, before the first contest, at {first}.")
            shown = np.bincount(players, counted, n) > 0
        if group is not None:
            if strengths.cells is None:
                raise ValueError(_needs("A group's board", "group"))
            (number,) = _places([group], self.groups_, "group", "groups_")
            counted &= groups == number
        records = np.array(
            [np.bincount(players, x * counted, n) for x in self._records]
        )
        draws = strengths.board(time, number)
        index = label_index(self.players_[shown], "player")
        return index, draws if shown.all() else draws[:, shown], records[:, shown]

    def _numbers(self, players: Any) -> NDArray:
        """Return the places of some players, of one, or of all."""
        if players is None:
            return np.arange(len(self.players_))
        is_one = isinstance(players, str) or not isinstance(players, Iterable)
        if is_one or (isinstance(players, tuple) and players in set(self.players_)):
            players = [players]
        return _places(dict.fromkeys(players), self.players_, "players", "players_")


def _places(names: Iterable, known: NDArray, what: str, attribute: str) -> NDArray:
    places = {name: place for place, name in enumerate(known)}
    if unknown := [name for name in names if name not in places]:
        raise ValueError(
            f"{what} names {listing(unknown)}, not seen in fit. Choose from "
            f"{attribute}: {listing(known, 5)}."
        )
    return np.array([places[name] for name in names], np.int64)


def _needs(what: str, parameter: str) -> str:
    return (
        f"{what} needs a model that was fitted with {parameter} set to a column of X."
    )

"""Reading who met whom, and merging equal contests."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skpref._data._columns import Labels, in_order, read_numbers, read_table
from skpref._data._rows import group_rows
from skpref._validation import listing, warn

FIRST, SECOND, DRAW = range(3)
_LAYOUT = (
    "The first two columns name the sides, and any others are numbers that favour the "
    "first side. Drop the column, or encode it."
)


class Sides(NamedTuple):
    """The rows of X as they were given, with `covariates` a row for each column."""

    first: Labels
    second: Labels
    covariates: NDArray
    column_names: NDArray
    covariate_names: NDArray

    @classmethod
    def read(cls, estimator: Any, X: Any, reset: bool) -> "Sides":
        """Check and read X."""
        columns, names = read_table(estimator, X, reset, min_columns=2)
        first, second = map(_read_players, columns[:2], names)
        covariates = read_numbers(columns[2:], names[2:], len(first.codes), _LAYOUT)
        return cls(first, second, covariates, names[:2], names[2:])

    def players(self, weights: NDArray) -> NDArray:
        """Return, in order, those who have a contest of some weight."""
        players = in_order(self.first.used(weights) + self.second.used(weights))
        spellings: dict[str, list] = {}
        for player in players:
            spellings.setdefault(str(player).strip(), []).append(player)
        if alike := [group for group in spellings.values() if len(group) > 1]:
            warn(
                f"Some names differ only in type or in spaces, yet count as different "
                f"players: {listing(alike, 5)}. Use .astype(str).str.strip() on both "
                "columns to join them."
            )
        return players

    def numbered(self, players: NDArray) -> "Contests":
        """Replace names by their places in `players`, or by -1."""
        first, second = self.first.among(players), self.second.among(players)
        return Contests(first, second, self.covariates)

    def check_opponents(self, weights: NDArray | float = 1.0) -> None:
        """Refuse a player against itself.

        Numbers only get a warning, since scikit-learn requires that every classifier
        take any matrix of integers.
        """
        same = self.second.among(self.first.values) == self.first.codes
        rows = np.flatnonzero(same & (weights > 0))
        if not len(rows):
            return
        players = self.first.values[np.unique(self.first.codes[rows])]
        left, right = self.column_names
        message = (
            f"A player meets itself in rows {listing(rows)} ({listing(players)}), "
            f"which says nothing of its strength. Keep the rows where X[{left!r}] != "
            f"X[{right!r}]."
        )
        if not all(isinstance(player, Real) for player in players):
            raise ValueError(message)
        warn(message)


def _read_players(column: Any, name: object) -> Labels:
    try:
        players = Labels.read(column)
    except TypeError as error:
        raise TypeError(
            f"Each name in column {name!r} of the X argument must be a string, a "
            f"number or another hashable value ({error}). For a team, use a tuple."
        ) from error
    if len(rows := players.missing()):
        raise ValueError(
            f"Column {name!r} of X lacks a name (it is NaN, infinite or blank) in rows "
            f"{listing(rows)}. Fill them in, or drop those rows. If a player is called "
            "'NA' or 'None', read the file with keep_default_na=False."
        )
    return players


class Contests(NamedTuple):
    """Pairings of players by number, with a row of `covariates` for each feature."""

    first: NDArray
    second: NDArray
    covariates: NDArray

    def select(self, rows: Any) -> "Contests":
        """Return some of the contests."""
        return Contests(self.first[rows], self.second[rows], self.covariates[:, rows])

    def distinct(self) -> tuple["Contests", NDArray]:
        """Return the distinct contests, and each original's place among them."""
        pairs = self.first * (self.second.max() + 2) + self.second
        examples, places = group_rows(pairs, *self.covariates)
        return self.select(examples), places

    def tally(self, kinds: NDArray, weights: NDArray) -> tuple["Contests", NDArray]:
        """Return the distinct contests, and their weight by (outcome, contest)."""
        contests, places = self.distinct()
        n = len(contests.first)
        return contests, np.bincount(kinds * n + places, weights, 3 * n).reshape(3, n)

    def fold(self, counts: NDArray) -> tuple["Contests", NDArray]:
        """Merge contests with their mirror images, in which the sides are swapped."""
        swap = self.first > self.second
        contests, places = Contests(
            np.minimum(self.first, self.second),
            np.maximum(self.first, self.second),
            np.where(swap, -self.covariates, self.covariates),
        ).distinct()
        counts = np.where(swap, counts[[SECOND, FIRST, DRAW]], counts)
        return contests, np.array([np.bincount(places, row) for row in counts])

    def records(self, counts: NDArray, n_players: int) -> NDArray:
        """Return each player's wins, draws and losses, a row for each."""
        return np.array(
            [
                np.bincount(self.first, counts[own], n_players)
                + np.bincount(self.second, counts[other], n_players)
                for own, other in [(FIRST, SECOND), (DRAW, DRAW), (SECOND, FIRST)]
            ]
        )

    def warn_about_groups(self, players: NDArray) -> None:
        """Name the groups of players between which there was no contest."""
        n, ends = len(players), (self.first, self.second)
        links = coo_array((np.ones(len(self.first), bool), ends), (n, n))
        n_groups, labels = connected_components(links, directed=False)
        if n_groups > 1:
            smallest = np.bincount(labels).argsort(kind="stable")[:10]
            shown = "; ".join(f"[{listing(players[labels == g], 5)}]" for g in smallest)
            warn(
                f"The players fall into {n_groups:,} groups that never met: {shown}. "
                "Only the prior places one group against another. Fit them apart, or "
                "add contests that link them."
            )

"""Reading X: which column is which, and whether it holds what it should."""

import re
import unicodedata
from itertools import combinations
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order, read_numbers, read_table
from skpref._validation import listing, warn
from skpref.choice._bradley_terry._contests import ABSENT, Contests
from skpref.choice._bradley_terry._dates import Moments

_LAYOUT = (
    "A column that names no player is taken for a number that favours the first side. "
    "Drop the column, encode it, or name it as sides, time or group."
)
# The last word of the name of a column that says which row it is, or when.
_CONTEXT = re.compile(
    r"(^|[\W_])(id|index|year|season|date|timestamp|round|week|prompt|judge)$"
    r"|^unnamed: \d+$",
    re.IGNORECASE,
)
_YEARS = 1800, 2200
# Fewer whole numbers than this can be sorted, or all differ, by chance.
_LEAST_IDS = 20


class Layout(NamedTuple):
    """The positions of the columns that have a role. Any others are covariates."""

    first: list[int]
    second: list[int]
    time: int | None = None
    group: int | None = None

    @classmethod
    def of(cls, names: NDArray, sides: Any, time: Any, group: Any) -> "Layout":
        """Find the columns that the estimator's parameters name."""
        context = [
            None if key is None else _position(role, key, names)
            for role, key in [("time", time), ("group", group)]
        ]
        if sides is None:
            teams = [[i] for i in range(len(names)) if i not in context][:2]
            if len(teams) < 2:
                raise ValueError(
                    "X needs two columns of players besides those of time and group, "
                    f"but has only the columns {listing(names)}."
                )
        else:
            pair = sides if isinstance(sides, list | tuple) else []
            keys = [[x] if np.ndim(x) == 0 else list(x) for x in pair]
            if len(keys) != 2 or not all(keys):
                raise ValueError(
                    "sides must name the columns of each of two sides, as in "
                    f"(['a1', 'a2'], ['b1', 'b2']); got {sides!r}."
                )
            teams = [[_position("sides", key, names) for key in x] for x in keys]
        layout = cls(teams[0], teams[1], *context)
        if twice := {i for i in layout.used if layout.used.count(i) > 1}:
            raise ValueError(
                f"sides, time and group name {listing(names[sorted(twice)])} more than "
                "once. Each column has one role; copy it if it needs two."
            )
        return layout

    @property
    def used(self) -> list[int]:
        """All the positions."""
        context = [i for i in (self.time, self.group) if i is not None]
        return self.first + self.second + context


def _position(role: str, key: Any, names: NDArray) -> int:
    if not isinstance(key, bool | np.bool_) and np.ndim(key) == 0:
        if key in list(names):
            return list(names).index(key)
        if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
            return int(key) % len(names)
    given = repr(key) if np.ndim(key) == 0 else f"a whole {type(key).__name__}"
    raise ValueError(
        f"{role} must give the label or position of a column of X, but has {given}. "
        f"The columns are {listing(names)}."
    )


class Rows(NamedTuple):
    """The rows of X as they were given, with `covariates` a row for each column."""

    layout: Layout
    names: NDArray
    first: list[Labels]
    second: list[Labels]
    times: Moments | None
    groups: Labels | None
    covariates: NDArray
    covariate_names: NDArray

    @classmethod
    def read(cls, estimator: Any, X: Any, layout: Layout | None) -> "Rows":
        """Check and read X, with the `layout` of `fit` or else the estimator's."""
        columns, names = read_table(estimator, X, layout is None, min_columns=2)
        if layout is None:
            layout = Layout.of(names, estimator.sides, estimator.time, estimator.group)
        first, second = (_read_side(columns, names, side) for side in layout[:2])
        times = groups = None
        if (i := layout.time) is not None:
            times = Moments.read(columns[i], f"Column {names[i]!r} of X")
        if (i := layout.group) is not None:
            groups = _read_names(columns[i], names[i])
        rest = [i for i in range(len(names)) if i not in layout.used]
        covariates = read_numbers(
            [columns[i] for i in rest], names[rest], len(columns[0]), _LAYOUT
        )
        return cls(layout, names, first, second, times, groups, covariates, names[rest])

    @property
    def side_names(self) -> NDArray:
        """The name of each side's first column."""
        return self.names[[self.layout.first[0], self.layout.second[0]]]

    def players(self, weights: NDArray) -> NDArray:
        """Return, in order, those who have a contest of some weight."""
        return _distinct(self.first + self.second, weights, "players")

    def group_names(self, weights: NDArray) -> NDArray:
        """Return, in order, the groups that have a contest of some weight."""
        if self.groups is None:
            return np.empty(0, object)
        if len(rows := np.flatnonzero(self.groups.codes < 0)):
            raise ValueError(
                f"Column {self.names[self.layout.group]!r} of X lacks a group in rows "
                f"{listing(rows)}. Fill them in, or drop those rows."
            )
        return _distinct([self.groups], weights, "groups")

    def unseen(self, players: NDArray) -> set:
        """Return the names that are not among `players`."""
        names = (
            x.values[np.unique(x.codes[x.codes >= 0])] for x in self.first + self.second
        )
        return set().union(*names) - set(players)

    def numbered(self, players: NDArray, groups: NDArray) -> Contests:
        """Replace names by their places in `players` and `groups`, or by -1."""
        sides = self.first, self.second
        out = np.full((2, max(map(len, sides)), len(self.first[0].codes)), ABSENT)
        for slots, side in zip(out, sides, strict=True):
            for slot, column in zip(slots, side, strict=False):
                np.copyto(slot, column.among(players), where=column.codes >= 0)
        # The order within a side means nothing, and the absent come last.
        return Contests.of(
            -np.sort(-out, axis=1) if out.shape[1] > 1 else out,
            self.covariates,
            None if self.times is None else self.times.values,
            None if self.groups is None else self.groups.among(groups),
        )

    def check_opponents(self, weights: NDArray | float = 1.0) -> None:
        """Refuse a player who is in a contest twice.

        In two columns of numbers that only gets a warning, since scikit-learn requires
        that every classifier take any matrix of integers.
        """
        places = self.layout.first + self.layout.second
        columns = zip(self.first + self.second, self.names[places], strict=True)
        for (one, left), (other, right) in combinations(columns, 2):
            same = (other.among(one.values) == one.codes) & (one.codes >= 0)
            if not len(rows := np.flatnonzero(same & (weights > 0))):
                continue
            players = one.values[np.unique(one.codes[rows])]
            fault = "meets itself" if len(places) == 2 else "is listed twice"
            message = (
                f"A player {fault} in rows {listing(rows)} ({listing(players)}), which "
                f"says nothing of its strength. Keep the rows where X[{left!r}] != "
                f"X[{right!r}]."
            )
            if len(places) > 2:
                raise ValueError(
                    f"{message} For an absent player, leave the cell empty."
                )
            if not all(isinstance(player, Real) for player in players):
                raise ValueError(message)
            warn(message)

    def check_covariates(self) -> None:
        """Warn of columns that seem to say which row it is, or when it was."""
        columns = zip(self.covariates, self.covariate_names, strict=True)
        if odd := [name for values, name in columns if _is_context(values, name)]:
            warn(
                f"The columns {listing(odd)} look like ids or dates, but are taken for "
                "covariates: numbers that favour the first side. Drop them from X, or "
                "name them as time or group. If they are measurements, pass the "
                "difference between the two sides."
            )


def _is_context(values: NDArray, name: object) -> bool:
    low, high = values.min(), values.max()
    if low < 0 or high <= 1:  # A difference between the sides, a share or a flag.
        return False
    if isinstance(name, str) and _CONTEXT.search(re.sub("Id$|ID$", "_id", name)):
        return True
    if (values % 1).any():
        return False
    if _YEARS[0] <= low and high <= _YEARS[1]:
        return True
    n_distinct, steps = len(np.unique(values)), np.diff(values)
    in_turn = (steps >= 0).all() or (steps <= 0).all()
    far = low > _LEAST_IDS * max(high - low, _LEAST_IDS)  # As 20240131 is.
    counts = n_distinct >= _LEAST_IDS and (in_turn or n_distinct == len(values))
    return bool(far or counts)


def _distinct(columns: list[Labels], weights: NDArray, what: str) -> NDArray:
    """Return the names in use, and warn of those that may be the same."""
    used = (x.values[np.bincount(x.codes + 1, weights)[1:].nonzero()] for x in columns)
    names = in_order(name for values in used for name in values)
    spellings: dict[str, list] = {}
    for name in names:
        text = unicodedata.normalize("NFKC", str(name)).casefold()
        spellings.setdefault(" ".join(text.split()), []).append(name)
    if alike := [group for group in spellings.values() if len(group) > 1]:
        warn(
            "Some names differ only in type or in spaces, capitals or Unicode form, "
            f"yet count as different {what}: {listing(alike, 5)}. To join them, use "
            ".astype(str).str.normalize('NFKC').str.casefold().str.split()"
            ".str.join(' ') on each column."
        )
    return names


def _read_names(column: Any, name: object) -> Labels:
    """Read a column in which an empty cell has the code -1."""
    try:
        labels = Labels.read(column)
    except TypeError as error:
        raise TypeError(
            f"Each name in column {name!r} of the X argument must be a string, a "
            f"number or another hashable value ({error}). For teams, give each player "
            "a column, and name the columns in sides."
        ) from error
    labels.codes[labels.missing()] = -1
    return labels


def _read_side(columns: list, names: NDArray, places: list[int]) -> list[Labels]:
    side = [_read_names(columns[i], names[i]) for i in places]
    if len(rows := np.flatnonzero(np.all([x.codes < 0 for x in side], axis=0))):
        raise ValueError(
            f"{'Column' if len(side) == 1 else 'The side'} {listing(names[places])} of "
            f"X lacks a name (it is NaN, infinite or blank) in rows {listing(rows)}. "
            "Fill them in, or drop those rows. If a player is called 'NA' or 'None', "
            "read the file with keep_default_na=False."
        )
    return side

"""From the user's table to numbered contests: roles of columns, names, and merging.

`read_training` and `read_contests` are the only ways in. What follows sees just arrays.
"""

import re
import unicodedata
from collections.abc import Iterable
from datetime import date
from numbers import Number, Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skpref._data._columns import (
    Labels,
    find_column,
    in_order,
    plain,
    read_numbers,
    read_table,
    read_target,
)
from skpref._data._dates import Dated, read_drift, read_times, refuse_stray_times
from skpref._data._rows import group_rows
from skpref._data._units import pull_in_strays
from skpref._sampling._drift import periods_of
from skpref._validation import check_weights, listing, warn
from skpref.choice._bradley_terry._outcomes import by_winner, read_outcomes

# The numbers of a player who was not seen in `fit`, and of an empty place in a team.
STRANGER, ABSENT = -1, -2
# The name of the scale of the judges' tastes, which are the last grouping.
TASTE = "taste_scale"
# What turning a whole number or a date into text may add to it.
_AS_TEXT = re.compile(r"([-\d]+)(?:\.0| 00:00:00)")
# A covariate with 0 among at most this many values is a flag or a count, unless results
# differ by level. One that looks like an id is judged from this many contests, and must
# have a trend of this t value.
_FEW_VALUES, _LEAST_CONTESTS, _CLEAR_TREND = 5, 20, 4.0
# Chance gives at most five levels this chi-square once in 20,000 times.
_CLEAR_DIFFERENCE = 25.0


class Contests(NamedTuple):
    """Contests along the last axis of each field.

    `lineups` has the axes (side, slot, contest), `covariates` a row for each feature,
    and `groups` one for each column of groups and then of judges, in which -1 is a new
    or anonymous one. Without times, those are all 0.
    """

    lineups: NDArray
    covariates: NDArray
    times: NDArray
    groups: NDArray

    def select(self, rows: Any) -> "Contests":
        """Return some of the contests."""
        return Contests(*(field[..., rows] for field in self))

    def distinct(self) -> tuple["Contests", NDArray]:
        """Return the distinct contests, and each original's place among them."""
        first, second = self.lineups
        pairs = first * (second.max() + 1 - ABSENT) + second
        context = [x for x in (self.times, *self.groups) if x.any()]
        examples, places = group_rows(*pairs, *context, *self.covariates)
        return self.select(examples), places

    def appearances(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the contest, the player and the side's sign, of all who took part."""
        by_contest = self.lineups.transpose(2, 0, 1)
        contests, sides, _ = present = np.nonzero(by_contest != ABSENT)
        return contests, by_contest[present], 1.0 - 2 * sides

    def surplus(self) -> NDArray:
        """Return how many more players the first side has."""
        sizes = (self.lineups != ABSENT).sum(axis=1)
        return sizes[0] - sizes[1]


class Tally(NamedTuple):
    """Distinct contests, and the weight of each (contest, grade) in `counts`."""

    contests: Contests
    counts: sparse.csr_array
    grades: NDArray

    @property
    def totals(self) -> NDArray:
        """The weight of each contest."""
        return self.counts @ np.ones(len(self.grades))

    def fold(self) -> "Tally":
        """Merge contests with their mirror images, in which the sides are swapped."""
        lineups, covariates, *context = self.contests
        swap = lineups[0, 0] > lineups[1, 0]
        lineups = np.where(swap, lineups[::-1], lineups)
        covariates = np.where(swap, -covariates, covariates)
        contests, places = Contests(lineups, covariates, *context).distinct()
        mirrors = (self.grades == -self.grades[:, None]).argmax(axis=1)
        old = self.counts.tocoo()
        ends = places[old.row], np.where(swap[old.row], mirrors[old.col], old.col)
        shape = len(contests.times), len(self.grades)
        return Tally(contests, sparse.csr_array((old.data, ends), shape), self.grades)

    def records(self, n_groupings: int) -> tuple[NDArray, NDArray]:
        """Return the distinct (player, period, *groups), and its (wins, draws, losses).

        Both have a row for each of those. Only the first `n_groupings` count.
        """
        rows, players, signs = self.contests.appearances()
        _, _, periods, groups = self.contests
        keys = np.array([players, periods[rows], *groups[:n_groupings, rows]])
        examples, places = group_rows(*keys)
        results = (self.counts @ by_winner(self.grades))[rows].T
        results = np.where(signs > 0, results, results[::-1])
        sums = np.array([np.bincount(places, x) for x in results])
        return keys[:, examples].astype(np.int32), sums


class Coding(NamedTuple):
    """How X becomes numbers, as `fit` found it.

    `layout` has the positions of the columns in each role: ``first``, ``second``,
    ``time``, ``group``, ``judge`` and ``covariates``. `groups` has the names in each
    column of groups and then of judges. `dated` says whether the times are dates.
    """

    layout: dict[str, list[int]]
    players: NDArray
    groups: list[NDArray]
    dated: Dated

    @property
    def groupings(self) -> dict[str, int]:
        """The number of groups in each column, by the name of its scale."""
        n = len(self.layout["group"])
        names = [f"group_scale_{i}" if n > 1 else "group_scale" for i in range(n)]
        names += [TASTE] * len(self.layout["judge"])
        return dict(zip(names, map(len, self.groups), strict=True))


def read_training(
    estimator: Any, X: Any, y: Any, sample_weight: Any
) -> tuple[Coding, tuple, Tally, tuple[NDArray, NDArray] | None, NDArray]:
    """Check, number and merge the arguments of `fit`.

    Returns the coding of X, the classes with their shares of the grades, the tally, the
    first and last times of any periods that it counts in, and the covariates' names.
    """
    columns, names = read_table(estimator, X, True, min_columns=2)
    layout = _find_layout(estimator, names)
    labels = _read_names(columns, names, layout)
    target = read_target(y, len(columns[0]))
    weights = check_weights(sample_weight, len(target.codes))
    sides = [labels[i] for i in layout["first"] + layout["second"]]
    side_names = [names[layout[side][0]] for side in ("first", "second")]
    classes, grades, shares, options = read_outcomes(
        target, weights, estimator.outcomes, sides, side_names
    )
    players = _distinct_names(sides, weights, "players")
    for i in layout["group"]:
        if len(gaps := np.flatnonzero(labels[i].codes < 0)):
            raise ValueError(
                f"Column {names[i]!r} of X lacks a group in rows {listing(gaps)}. Fill "
                "them in, or drop those rows."
            )
    groups = [
        _distinct_names([labels[i]], weights, f"{role}s")
        for role in ("group", "judge")
        for i in layout[role]
    ]
    if layout["judge"] and not len(groups[-1]):
        raise ValueError(
            f"Column {names[layout['judge'][0]]!r} of X names no judge in any row. "
            "Drop it, and leave judge at None."
        )

    used, coding = weights > 0, Coding(layout, players, groups, False)
    contests, _ = _numbered(columns, names, labels, coding, used)
    rows, periods = slice(None) if used.all() else used, None
    contests = contests.select(rows)
    for i in layout["time"]:
        times, dated = read_times(columns[i], f"Column {names[i]!r} of X")
        if "drift_time" not in read_drift(estimator.drift, True, dated):
            refuse_stray_times(times, dated, used)
        numbers, starts, ends = periods_of(times[rows])
        contests, periods = contests._replace(times=numbers), (starts, ends)
        coding = coding._replace(dated=dated)

    contests, places = contests.distinct()
    shape = len(contests.times), len(grades)
    counts = sparse.csr_array((weights[rows], (places, options[rows])), shape)
    tally, names = Tally(contests, counts, grades), names[layout["covariates"]]
    if len(names):
        of_rows = np.full(len(used), -1)
        of_rows[rows] = places
        x = pull_in_strays(contests.covariates, tally.totals, names, of_rows)
        tally = tally._replace(contests=contests._replace(covariates=x))
        if estimator.covariates is None:
            _refuse_ids(tally, names)
    _warn_about_islands(contests, players)
    return coding, (classes, shares), tally, periods, names


def read_contests(estimator: Any, X: Any, coding: Coding) -> Contests:
    """Check and number the contests to be predicted."""
    columns, names = read_table(estimator, X, False, min_columns=2)
    labels = _read_names(columns, names, coding.layout)
    contests, unseen = _numbered(columns, names, labels, coding, True)
    for i in coding.layout["time"]:
        times, _ = read_times(columns[i], f"Column {names[i]!r} of X", coding.dated)
        contests = contests._replace(times=times)
    if len(unseen):
        warn(
            f"The players {listing(unseen)} were not seen in fit, so they get the "
            "prior. If they should be known, check players_."
        )
    return contests


def places_among(names: Iterable, known: NDArray) -> NDArray:
    """Return each name's place in `known`, or -1.

    A name that is not there is sought by its `_spelling`, and then in any capitals.
    """
    names = plain(names)
    places = np.full(len(names), -1)
    for key in (lambda name: name), _spelling, _caseless:
        if (lost := places < 0).any():
            index = {key(name): place for place, name in enumerate(known)}
            places[lost] = [index.get(key(name), -1) for name in names[lost]]
    return places


def _find_layout(estimator: Any, names: NDArray) -> dict[str, list[int]]:
    """Find the columns that the estimator's parameters name, and place the rest."""
    layout = {
        role: [] if key is None else [find_column(key, names, role)]
        for role, key in [("time", estimator.time), ("judge", estimator.judge)]
    }
    keys = estimator.group  # A tuple is one column's label.
    keys = [] if keys is None else keys if isinstance(keys, list) else [keys]
    layout["group"] = [find_column(key, names, "group") for key in keys]
    layout["covariates"] = _positions("covariates", estimator.covariates, names)
    taken = [i for places in layout.values() for i in places]
    if (sides := estimator.sides) is None:
        teams = [[i] for i in range(len(names)) if i not in taken][:2]
        if len(teams) < 2:
            raise ValueError(
                "X needs two columns of players besides those of time, group, judge "
                f"and covariates, but has only the columns {listing(names)}."
            )
    else:
        pair = sides if isinstance(sides, list | tuple) else []
        teams = [_positions("sides", keys, names) for keys in pair]
        if len(teams) != 2 or not all(teams):
            raise ValueError(
                "sides must name the columns of each of two sides, as in "
                f"(['a1', 'a2'], ['b1', 'b2']); got {sides!r}."
            )
    layout["first"], layout["second"] = teams
    taken += teams[0] + teams[1]
    if twice := {i for i in taken if taken.count(i) > 1}:
        raise ValueError(
            "sides, time, group, judge and covariates name "
            f"{listing(names[sorted(twice)])} more than once. Each column has one "
            "role; copy it if it needs two."
        )
    if estimator.covariates is None:
        layout["covariates"] = [i for i in range(len(names)) if i not in taken]
    return layout


def _positions(role: str, keys: Any, names: NDArray) -> list[int]:
    keys = [] if keys is None else [keys] if np.ndim(keys) == 0 else keys
    return [find_column(key, names, role) for key in keys]


def _read_names(columns: list, names: NDArray, layout: dict) -> dict[int, Labels]:
    """Read the columns of names, by position. An empty cell is -1."""
    labels = {}
    for i in layout["first"] + layout["second"] + layout["group"] + layout["judge"]:
        try:
            labels[i] = Labels.read(columns[i])
        except TypeError as error:
            raise TypeError(
                f"Each name in column {names[i]!r} of the X argument must be a string, "
                f"a number or another hashable value ({error}). For teams, give each "
                "player a column, and name the columns in sides."
            ) from error
        labels[i].codes[labels[i].missing()] = -1
    for side in layout["first"], layout["second"]:
        if len(rows := np.flatnonzero(np.all([labels[i].codes < 0 for i in side], 0))):
            raise ValueError(
                f"{'Column' if len(side) == 1 else 'The side'} {listing(names[side])} "
                f"of X lacks a name (it is NaN, infinite or blank) in rows "
                f"{listing(rows)}. Fill them in, or drop those rows. If a player is "
                "called 'NA' or 'None', read the file with keep_default_na=False."
            )
    return labels


def _distinct_names(columns: list[Labels], weights: NDArray, what: str) -> NDArray:
    """Return, in order, one name for each `_spelling` that has some weight."""
    used = (x.values[np.bincount(x.codes + 1, weights)[1:].nonzero()] for x in columns)
    names = in_order(name for values in used for name in values)
    names = in_order({_spelling(name): name for name in names[::-1]}.values())
    alike: dict[Any, list] = {}
    for name in names:
        alike.setdefault(_caseless(name), []).append(name)
    if doubles := [some for some in alike.values() if len(some) > 1]:
        warn(
            f"Some names differ only in capitals, and count as different {what}: "
            f"{listing(doubles, 5)}. To join them, use .str.casefold() on each column."
        )
    return names


def _spelling(name: Any) -> Any:
    """Return what is left of a name without its type, Unicode form and extra spaces."""
    if not isinstance(name, str | Number | date):
        return name
    text = " ".join(unicodedata.normalize("NFC", str(name)).split())
    return match[1] if (match := _AS_TEXT.fullmatch(text)) else text


def _caseless(name: Any) -> Any:
    return text.casefold() if isinstance(text := _spelling(name), str) else text


def _numbered(
    columns: list, names: NDArray, labels: dict[int, Labels], coding: Coding, used: Any
) -> tuple[Contests, NDArray]:
    """Return the contests without their times, and the names of any strangers."""
    layout, n_rows = coding.layout, len(columns[0])
    sides = layout["first"], layout["second"]
    # Strangers are numbered after the players, until they are known not to meet twice.
    met = in_order(name for i in sides[0] + sides[1] for name in labels[i].values)
    unseen = met[places_among(met, coding.players) < 0]
    everyone = np.r_[coding.players, unseen]
    lineups = np.full((2, max(map(len, sides)), n_rows), ABSENT)
    for lineup, side in zip(lineups, sides, strict=True):
        for slot, i in zip(lineup, side, strict=False):
            places = places_among(labels[i].values, everyone)
            slot[:] = np.r_[places, ABSENT][labels[i].codes]
    if lineups.shape[1] > 1:  # The order within a side means nothing.
        lineups = -np.sort(-lineups, axis=1)
    _refuse_self_play(lineups, [names[side] for side in sides], everyone, used)
    lineups[lineups >= len(coding.players)] = STRANGER
    groups = np.empty((len(coding.groups), n_rows), np.int64)
    for row, i in enumerate(layout["group"] + layout["judge"]):
        places = places_among(labels[i].values, coding.groups[row])
        groups[row] = np.r_[places, -1][labels[i].codes]
    rest = layout["covariates"]
    remedy = (
        "A column that names no player is taken for a number that favours the first "
        "side. Drop the column, encode it, or name it as sides, time, group or judge."
    )
    covariates = read_numbers([columns[i] for i in rest], names[rest], n_rows, remedy)
    return Contests(lineups, covariates, np.zeros(n_rows, np.int8), groups), unseen


def _refuse_self_play(
    lineups: NDArray, names: list[NDArray], players: NDArray, used: Any
) -> None:
    """Refuse a contest whose sides are the same. `names` are those of their columns.

    In two columns of numbers that only gets a warning, since scikit-learn requires that
    every classifier take any matrix of integers. Such a row moves no strength.
    """
    first, second = lineups
    if not len(rows := np.flatnonzero((first == second).all(axis=0) & used)):
        return
    twice = players[np.setdiff1d(first[:, rows], ABSENT)]
    is_duel = len(first) == 1
    differ = f"X[{names[0][0]!r}] != X[{names[1][0]!r}]" if is_duel else "they differ"
    message = (
        f"A {'player' if is_duel else 'side'} meets itself in rows {listing(rows)} "
        f"({listing(twice)}), which says nothing of its strength. Keep the rows where "
        f"{differ}."
    )
    if not (is_duel and all(isinstance(player, Real) for player in twice)):
        raise ValueError(message)
    warn(message)


def _refuse_ids(tally: Tally, names: NDArray) -> None:
    """Refuse covariates that number or date the rows, and favour no side."""
    columns = zip(tally.contests.covariates, names, strict=True)
    if ids := [name for values, name in columns if _is_id(values, tally)]:
        raise ValueError(
            f"The columns {listing(ids)} of X look like ids or dates: whole numbers "
            "that never favour the second side, and do not follow the results. Drop "
            "them, or name them as group, judge or time. For a measurement, pass the "
            "difference between the sides. If they do favour the first side, list all "
            f"such columns, as in covariates={names.tolist()!r}."
        )


def _is_id(values: NDArray, tally: Tally) -> bool:
    totals = tally.totals
    # An id may be -1 for unknown.
    if values.min() < -1 or (values % 1).any() or totals.sum() < _LEAST_CONTESTS:
        return False
    levels, places = np.unique(values, return_inverse=True)
    sizes = np.bincount(places, totals)
    zeros = sizes[levels == 0].sum()
    if 2 * zeros > sizes.sum() or len(levels) == 1 or not levels.sum():
        return False
    if zeros and len(levels) <= _FEW_VALUES and not _levels_differ(places, tally):
        return False
    # Regress who won on the value. Ids may differ in their results without a trend, so
    # the error variance is at least that of the levels around the line, if they are
    # enough to show it.
    signs, counts = np.sign(tally.grades), tally.counts.sum(axis=0)
    signs = signs - np.average(signs, weights=counts)
    means = np.bincount(places, tally.counts @ signs) / sizes
    levels = levels - np.average(levels, weights=sizes)
    explained = (sizes * levels @ means) ** 2 / (sizes @ levels**2)
    variance = np.average(signs**2, weights=counts)
    if len(levels) > _FEW_VALUES:
        variance = max(variance, (sizes @ means**2 - explained) / (len(levels) - 2))
    return explained <= _CLEAR_TREND**2 * variance


def _levels_differ(places: NDArray, tally: Tally) -> bool:
    """Tell whether three or more levels clearly differ in who wins, or in draws.

    Errors allow for repeats of the same contest.
    """
    totals, signs = tally.totals, np.sign(tally.grades)
    if places.max() < 2 or np.bincount(places).min() < _LEAST_CONTESTS:
        return False
    sizes = np.bincount(places, totals)
    for sums in tally.counts @ signs, tally.counts @ (signs == 0):
        means = np.bincount(places, sums) / sizes
        squares = np.bincount(places, (sums - totals * means[places]) ** 2)
        weights = sizes**2 / (squares + totals @ totals / len(totals))
        gaps = means - np.average(means, weights=weights)
        if weights @ gaps**2 > _CLEAR_DIFFERENCE:
            return True
    return False


def _warn_about_islands(contests: Contests, players: NDArray) -> None:
    """Name the groups of players between which there was no contest."""
    n, (rows, others, _) = len(players), contests.appearances()
    ends = contests.lineups[0, 0, rows], others
    links = sparse.coo_array((np.ones(len(others), bool), ends), (n, n))
    n_groups, labels = connected_components(links, directed=False)
    if n_groups > 1:
        smallest = np.bincount(labels).argsort(kind="stable")[:10]
        shown = "; ".join(f"[{listing(players[labels == g], 5)}]" for g in smallest)
        warn(
            f"The players fall into {n_groups:,} groups that never met: {shown}. "
            "Only the prior places one group against another. Fit them apart, or "
            "add contests that link them."
        )

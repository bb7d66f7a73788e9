"""Who met whom, when and where, by number; and the merging of equal contests."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from skpref._data._rows import group_rows
from skpref._validation import listing, warn

# The numbers of a player who was not seen in `fit`, and of an empty place in a team.
STRANGER, ABSENT = -1, -2


class Contests(NamedTuple):
    """Contests along the last axis of each field.

    `lineups` has the axes (side, slot, contest), and `covariates` a row for each
    feature. Without times or groups, those are all 0.
    """

    lineups: NDArray
    covariates: NDArray
    times: NDArray
    groups: NDArray

    @classmethod
    def of(
        cls,
        lineups: NDArray,
        covariates: NDArray,
        times: NDArray | None = None,
        groups: NDArray | None = None,
    ) -> "Contests":
        """Fill in the times and groups that are not given."""
        none = np.zeros(lineups.shape[-1], np.int8)
        times, groups = (none if x is None else x for x in (times, groups))
        return cls(lineups, covariates, times, groups)

    def select(self, rows: Any) -> "Contests":
        """Return some of the contests."""
        return Contests(*(field[..., rows] for field in self))

    def distinct(self) -> tuple["Contests", NDArray]:
        """Return the distinct contests, and each original's place among them."""
        first, second = self.lineups
        pairs = first * (second.max() + 1 - ABSENT) + second
        context = [x for x in (self.times, self.groups) if x.any()]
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

    def warn_about_islands(self, players: NDArray) -> None:
        """Name the groups of players between which there was no contest."""
        n, (contests, others, _) = len(players), self.appearances()
        ends = self.lineups[0, 0, contests], others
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


class Tally(NamedTuple):
    """Distinct contests, and the weight of each (contest, grade) in `counts`.

    `grades` lists the first side's wins from the narrowest, its losses likewise, and
    last 0 if there were draws.
    """

    contests: Contests
    counts: sparse.csr_array
    grades: NDArray

    @classmethod
    def of(
        cls, contests: Contests, options: NDArray, weights: NDArray, grades: NDArray
    ) -> "Tally":
        """Merge rows, given the place of each one's result in `grades`."""
        contests, places = contests.distinct()
        shape = len(contests.times), len(grades)
        return cls(
            contests, sparse.csr_array((weights, (places, options)), shape), grades
        )

    @property
    def totals(self) -> NDArray:
        """The weight of each contest."""
        return self.counts @ np.ones(len(self.grades))

    def fold(self) -> "Tally":
        """Merge contests with their mirror images, in which the sides are swapped."""
        lineups, covariates, *context = self.contests
        swap = lineups[0, 0] > lineups[1, 0]
        contests, places = Contests(
            np.where(swap, lineups[::-1], lineups),
            np.where(swap, -covariates, covariates),
            *context,
        ).distinct()
        mirrors = (self.grades == -self.grades[:, None]).argmax(axis=1)
        old = self.counts.tocoo()
        ends = places[old.row], np.where(swap[old.row], mirrors[old.col], old.col)
        shape = len(contests.times), len(self.grades)
        return Tally(contests, sparse.csr_array((old.data, ends), shape), self.grades)

    def records(self) -> tuple[NDArray, NDArray]:
        """Return the distinct (player, period, group), and its (wins, draws, losses).

        Both have a row for each of the three.
        """
        rows, players, signs = self.contests.appearances()
        keys = np.array(
            [players, self.contests.times[rows], self.contests.groups[rows]]
        )
        examples, places = group_rows(*keys)
        kinds = np.sign(self.grades)[:, None] == [1, 0, -1]
        results = (self.counts @ kinds.astype(float))[rows].T
        results = np.where(signs > 0, results, results[::-1])
        sums = np.array([np.bincount(places, x) for x in results])
        return keys[:, examples].astype(np.int32), sums

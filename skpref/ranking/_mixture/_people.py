"""Who cast which ballots. All the ballots of one person come from one group."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref._data._ballots import Ballots
from skpref._data._rows import group_lists
from skpref._validation import listing


class People(NamedTuple):
    """Distinct ballots, and the distinct lists of them that people cast.

    ``counts[p]`` people each cast the ballots ``rows[starts[p] : starts[p + 1]]``. If
    everyone cast one ballot, that of list p is ballot p.
    """

    ballots: Ballots
    starts: NDArray
    rows: NDArray
    counts: NDArray

    @classmethod
    def of(cls, ballots: Ballots, owners: NDArray, weights: NDArray) -> "People":
        """Merge those who answered alike, given the owner and weight of each row.

        The result does not depend on the order of the rows or on the owners' numbers.
        """
        kept = np.flatnonzero(weights)
        distinct, rows = ballots.select(kept).distinct()
        order = np.lexsort((rows, owners[kept]))
        kept, rows = kept[order], rows[order]
        firsts = np.flatnonzero(np.diff(owners[kept], prepend=-1))
        starts = np.r_[firsts, len(kept)]
        # From 1, since leading zeros would not change a list's hash.
        examples, kinds = group_lists(starts, rows + 1)
        counts = np.bincount(kinds, weights[kept[firsts]])
        # Loops over people run faster if their ballots are read in order.
        leading = rows[firsts[examples]]
        order = np.lexsort((leading, distinct.lengths[leading]))
        return cls(distinct, starts, rows, counts)._select(
            examples[order], counts[order]
        )

    def sample(self, size: float, rng: np.random.Generator) -> "People":
        """Return at most about `size` of the lists, weighted to stand for all."""
        chances = np.minimum(self.counts * size / self.counts.sum(), 1)
        kept = np.flatnonzero(rng.random(len(chances)) < chances)
        return self._select(kept, self.counts[kept] / chances[kept])

    def voters(self, members: NDArray) -> NDArray:
        """Turn numbers of people, in the last axis, into voters of each ballot."""
        sizes, n = np.diff(self.starts), len(self.ballots.starts) - 1
        return np.array([np.bincount(self.rows, m.repeat(sizes), n) for m in members])

    def _select(self, lists: NDArray, counts: NDArray) -> "People":
        """Keep some of the lists, and only the ballots in them, sorted by length.

        Branch prediction then makes loops over the ballots twice as fast.
        """
        part = csr_array((np.ones(len(self.rows)), self.rows, self.starts))[lists]
        used = np.unique(part.indices)
        used = used[np.argsort(self.ballots.lengths[used], kind="stable")]
        places = np.empty(len(self.ballots.lengths), np.int64)
        places[used] = np.arange(len(used))
        starts, rows = part.indptr.astype(np.int64), places[part.indices]
        return People(self.ballots.select(used), starts, rows, counts)


def read_groups(groups: Any, weights: NDArray) -> NDArray:
    """Return the number of the person behind each row, and check their weights."""
    if groups is None:
        return np.arange(len(weights))
    if isinstance(groups, list | tuple):  # numpy would make 1 and "1" one person.
        groups = np.fromiter(groups, dtype=object)
    if np.shape(groups) != weights.shape:
        raise ValueError(
            f"groups must hold one label for each of the {len(weights)} rows, such as "
            f"the respondent's number; got shape {np.shape(groups)}."
        )
    try:
        owners, labels = pd.factorize(pd.Series(groups))
    except TypeError as error:
        raise TypeError(
            f"groups must hold one number or string for each row; got an {error}."
        ) from error
    if (owners < 0).any():
        raise ValueError(
            f"groups has no label in rows {listing(np.flatnonzero(owners < 0))}. Drop "
            "those rows, or give each a label of its own."
        )
    greatest = np.zeros(len(labels))
    np.maximum.at(greatest, owners, weights)
    unequal = (weights > 0) & ~np.isclose(weights, greatest[owners], atol=0)
    if unequal.any():
        raise ValueError(
            "With groups, sample_weight says how many people a respondent stands for, "
            "so it must be the same in all their rows, or 0 to leave a row out. It "
            f"varies for {listing(labels[np.unique(owners[unequal])])}. For an answer "
            "that was given twice, repeat the row."
        )
    return owners

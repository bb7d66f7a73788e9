"""Rankings as the kernels see them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref._compile import kernel
from skpref._data._rows import group_lists

# Items and blocks fit in int16, and a table of all pairs takes 800 MB.
MAX_ALTERNATIVES = 10_000
# Ranks are copied to float64 this many at a time, which takes 8 MB.
_CHUNK_CELLS = 2**20


def check_alternatives(m: int) -> None:
    """Refuse more alternatives than ballots can hold."""
    if m > MAX_ALTERNATIVES:
        raise ValueError(
            f"X has {m:,} alternatives, more than the limit of {MAX_ALTERNATIVES:,}. "
            "Drop the columns that few voters ranked."
        )


class Ballots(NamedTuple):
    """Ballots in compressed sparse rows, each listing what it ranks, best first.

    Ballot ``b`` has the slots ``starts[b]`` to ``starts[b + 1]``. A slot holds an
    alternative and the number of its tied block, from 1. If `last`, the alternatives
    that a ballot leaves out form one more block.
    """

    starts: NDArray
    items: NDArray
    blocks: NDArray
    n_alternatives: int
    last: bool

    @classmethod
    def from_ranks(cls, ranks: NDArray, last: bool) -> "Ballots":
        """Convert a rank matrix in which NaN is unranked."""
        check_alternatives(ranks.shape[1])
        starts = np.zeros(len(ranks) + 1, np.int64)
        np.cumsum((ranks == ranks).sum(axis=1), out=starts[1:])
        items, blocks = np.empty(starts[-1], np.int16), np.empty(starts[-1], np.int16)
        step = 1 + _CHUNK_CELLS // ranks.shape[1]
        for row in range(0, len(ranks), step):
            chunk = np.array(ranks[row : row + step], np.float64, order="C")
            _sort_rows(chunk, starts[row:], items, blocks)
        return cls(starts, items, blocks, ranks.shape[1], last)

    @property
    def lengths(self) -> NDArray:
        """How many alternatives each ballot ranks."""
        return np.diff(self.starts)

    def select(self, rows: NDArray) -> "Ballots":
        """Return some of the ballots."""
        part = self._sparse()[rows]
        starts, items = part.indptr.astype(np.int64), part.indices.astype(np.int16)
        return self._replace(starts=starts, items=items, blocks=part.data)

    def distinct(self) -> tuple["Ballots", NDArray]:
        """Return the distinct ballots, and the place of each original among them.

        Their order depends on their content only, not on the order of the rows.
        """
        slots = self.items.astype(np.int32) << 16 | self.blocks
        first, inverse = group_lists(self.starts, slots)
        return self.select(first), inverse

    def merge(self, voters: NDArray) -> tuple["Ballots", NDArray]:
        """Add up the voters of equal ballots, and drop those that have none."""
        ballots, inverse = self.distinct()
        totals = np.bincount(inverse, voters)
        if totals.all():
            return ballots, totals
        return ballots.select(np.flatnonzero(totals)), totals[totals > 0]

    def forms(self) -> "Ballots":
        """Forget the preferences, and keep each ballot's tie sizes and shown subset."""
        if self.last:  # Every alternative was shown, so just count from 0.
            items = np.arange(len(self.items))
            items -= self.starts[:-1].repeat(self.lengths)
        else:
            items = self._sparse().sorted_indices().indices
        return self._replace(items=items.astype(np.int16))

    def levels(self) -> NDArray:
        """Return the matrix of block numbers, with 0 for what a ballot leaves out."""
        return self._sparse().toarray()

    def with_last_block(self) -> "Ballots":
        """Return the same ballots, with those that are last by omission listed too."""
        if not self.last:
            return self
        levels, m = self.levels(), self.n_alternatives
        levels = np.where(levels, levels, levels.max(axis=1, keepdims=True) + 1)
        items = levels.argsort(axis=1, kind="stable").astype(np.int16).ravel()
        levels.sort(axis=1)
        return Ballots(m * np.arange(len(levels) + 1), items, levels.ravel(), m, False)

    def block_spans(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the ballot, the first slot and the size of every listed block."""
        begins = np.r_[True, self.blocks[1:] != self.blocks[:-1], True]
        begins[self.starts] = True
        edges = np.flatnonzero(begins[: len(self.blocks) + 1])
        rows = np.searchsorted(self.starts, edges[:-1], side="right") - 1
        return rows, edges[:-1], np.diff(edges)

    @property
    def n_blocks(self) -> NDArray:
        """How many blocks each ballot lists."""
        return np.r_[0, self.blocks][self.starts[1:]] * (self.lengths > 0)

    def _sparse(self) -> csr_array:
        """Return the matrix of block numbers, with each row stored best first."""
        shape = len(self.starts) - 1, self.n_alternatives
        return csr_array((self.blocks, self.items, self.starts), shape)


@kernel
def block_end(blocks: NDArray, slot: int, stop: int) -> int:
    """Return the slot after the tied block that begins at `slot`."""
    end = slot + 1
    while end < stop and blocks[end] == blocks[slot]:
        end += 1
    return end


@kernel
def _sort_rows(
    ranks: NDArray, starts: NDArray, items: NDArray, blocks: NDArray
) -> None:
    for row in range(len(ranks)):
        first = end = starts[row]
        for item in range(ranks.shape[1]):
            rank = ranks[row, item]
            if np.isnan(rank):
                continue
            slot = end
            while slot > first and ranks[row, items[slot - 1]] > rank:
                items[slot] = items[slot - 1]
                slot -= 1
            items[slot] = item
            end += 1
        block = 0
        for slot in range(first, end):
            if slot == first or ranks[row, items[slot]] > ranks[row, items[slot - 1]]:
                block += 1
            blocks[slot] = block

"""The Cayley distance: the fewest swaps, or the size less the number of cycles.

Its Mallows model is Ewens's distribution. Once the other alternatives have places, the
orders of one pool (the hidden, or else the largest tied block) sum to a normaliser. The
places of the others are enumerated.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import comb

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref.ranking._mallows._distances._base import (
    UNREACHED,
    Distance,
    Tables,
    add_sums,
    blank_tables,
    power,
)

# A logarithm of work that is beyond every limit.
_LOG_HUGE = 100.0


class Cayley(Distance):
    """Its sums take whole rankings, so `offset` is 0."""

    name, is_local = "cayley", False

    @kernel
    def tabulate(self, log_phi: float) -> Tables:
        tables = blank_tables(self, log_phi, 1, 0)
        for n in range(self.size):
            tables.log_z[n + 1] = tables.log_z[n] + np.log1p(n * tables.powers[1])
        return tables

    @kernel
    def swap_change(self, pattern: NDArray, p: int, q: int) -> int:
        """Split a cycle if both places are in it, or else join two."""
        place = pattern[p]
        while place != p and place != q:
            place = pattern[place]
        return -1 if place == q else 1

    @kernel
    def tied_sum(
        self, ranks: NDArray, blocks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        """With at most one tied block there is nothing to enumerate."""
        n, first = len(ranks), 0
        size = n - blocks[-1] + 1
        while first + 1 < n and blocks[first] != blocks[first + 1]:
            first += 1
        if blocks[first] != blocks[first + size - 1]:
            return enumerate_orders(ranks, blocks, n, tables, tables.table)
        for place in range(first, first + size):
            ranks[place] = -1
        return _count_swaps(ranks, tables.marks), tables.log_z[size]

    @kernel
    def hidden_sum(
        self, ranks: NDArray, blocks: NDArray, tables: Tables
    ) -> tuple[int, float]:
        return enumerate_orders(ranks, blocks, self.size, tables, tables.table)

    @kernel
    def draw(self, n: int, tables: Tables, places: NDArray, rng: Generator) -> None:
        """Each rank starts a cycle or joins one: the Chinese restaurant process."""
        phi = tables.powers[1]
        for rank in range(n):
            places[rank], u = rank, rng.random() * (1 + rank * phi) - 1
            if u > 0:
                other = min(int(u / phi), rank - 1)
                places[rank], places[other] = places[other], places[rank]

    def pool_sizes(self, ballots: Ballots) -> NDArray:
        rows, _, sizes = ballots.block_spans()
        n_tied = np.bincount(rows, sizes > 1, len(ballots.lengths))
        return (n_tied == 1) * (ballots.lengths - ballots.n_blocks + 1)

    def tied_work(self, ballots: Ballots) -> NDArray:
        return self._orders(ballots, np.ones(1, bool)) * 10 * ballots.lengths

    def hidden_work(self, ballots: Ballots) -> NDArray:
        orders = self._orders(ballots, ballots.lengths == self.size)
        with np.errstate(over="ignore"):
            return orders * comb(self.size, ballots.lengths) * 10 * self.size

    def _orders(self, ballots: Ballots, pools_a_block: NDArray) -> NDArray:
        """Return how many orders of each ballot's blocks are enumerated."""
        rows, _, sizes = ballots.block_spans()
        logs, largest = self.log_factorials[sizes], np.zeros(len(ballots.lengths))
        np.maximum.at(largest, rows, logs)
        logs = np.bincount(rows, logs, len(largest)) - largest * pools_a_block
        return np.exp(np.minimum(logs, _LOG_HUGE))


@kernel
def enumerate_orders(
    ranks: NDArray, blocks: NDArray, m: int, tables: Tables, mean_places: NDArray
) -> tuple[int, float]:
    """Sum over the rankings of m that agree with a ballot.

    Unless ``mean_places[0]`` is empty, it receives the expected place of each rank.
    """
    n, means = len(ranks), mean_places[0]
    pool_start = pool_end = first = 0
    while n == m and first < n:
        end = block_end(blocks, first, n)
        if end - first > pool_end - pool_start:
            pool_start, pool_end = first, end
        first = end
    n_pooled = m - n + pool_end - pool_start
    # The ballot's slots in their present order, and 1 for each place that is hidden.
    slots, is_hidden = np.empty(n, np.int64), np.zeros(m, np.int64)
    for place in range(m):
        if place < n:
            slots[place] = place
        else:
            is_hidden[place] = 1
    pattern, least, total, more = np.empty(m, np.int64), UNREACHED, 0.0, True
    while more:
        i = 0
        for place in range(m):
            pooled = is_hidden[place] or pool_start <= i < pool_end
            pattern[place] = -1 if pooled else ranks[slots[i]]
            i += 1 - is_hidden[place]
        cost = _count_swaps(pattern, tables.marks)
        if len(means):
            kept = power(tables, max(least - cost, 0))
            added = power(tables, max(cost - least, 0))
            _add_places(pattern, kept, added, tables, means)
        least, total = add_sums(least, total, cost, 1.0, tables)

        more, first = _next_permutation(is_hidden, 0, m), 0
        while first < n and not more:
            end = block_end(blocks, first, n)
            more = end != pool_end and _next_permutation(slots, first, end)
            first = end
    for rank in range(len(means)):
        means[rank] /= total
    return least, np.log(total) + tables.log_z[n_pooled]


@kernel
def _count_swaps(pattern: NDArray, marks: NDArray) -> int:
    """Return the least distance of a pattern in which -1 marks the pool's places."""
    swaps = 0
    for start in range(len(pattern)):
        if marks[start] == 0:
            place = start
            while place >= 0 and marks[np.uint64(place)] == 0:
                marks[np.uint64(place)], place = 1, pattern[np.uint64(place)]
                swaps += place >= 0 and place != start
    for place in range(len(pattern)):
        marks[place] = 0
    return swaps


@kernel
def _add_places(
    pattern: NDArray, kept: float, added: float, tables: Tables, means: NDArray
) -> None:
    """Blend the expected places, given a pattern, into `means`.

    A pooled rank has weight 1 in the place that closes its cycle, and phi in the rest.
    """
    marks, phi, n_pooled, pool_total = tables.marks, tables.powers[1], 0, 0
    for place in range(len(pattern)):
        means[place] *= kept
    for place in range(len(pattern)):
        if pattern[place] < 0:
            n_pooled, pool_total = n_pooled + 1, pool_total + place
        else:
            means[pattern[place]] += added * place
            marks[pattern[place]] = 1
    for rank in range(len(pattern)):
        if marks[rank] == 0:
            closing = rank
            while pattern[closing] >= 0:
                closing = pattern[closing]
            weighed = closing + phi * (pool_total - closing)
            means[rank] += added * weighed / (1 + phi * (n_pooled - 1))
        marks[rank] = 0


@kernel
def _next_permutation(values: NDArray, first: int, end: int) -> bool:
    """Step a range on in lexicographic order; after the last, sort it and say False."""
    i = end - 2
    while i >= first and values[i] >= values[i + 1]:
        i -= 1
    if i >= first:
        j = end - 1
        while values[j] <= values[i]:
            j -= 1
        values[i], values[j] = values[j], values[i]
    low, high = i + 1, end - 1
    while low < high:
        values[low], values[high] = values[high], values[low]
        low, high = low + 1, high - 1
    return i >= first

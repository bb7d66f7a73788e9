"""The Kendall distance: the number of pairs that are reversed.

Its Mallows model inserts the alternatives one by one in the centre's order, and each
passes a geometric number of the better ones (Doignon, Pekeč and Regenwetter 2004).
Ties have a closed form, which is in `_likelihood`.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import comb

from skpref._compile import kernel
from skpref._data._ballots import MAX_ALTERNATIVES, Ballots
from skpref.ranking._generate import Voter
from skpref.ranking._mallows._distances._base import (
    Distance,
    Tables,
    blank_tables,
    lattice_sum,
)

# `_insertion_sum` serves ballots of up to this length.
_FEW_SHOWN = 8
# Its sums may have lost terms to underflow if they come out below this.
_UNRELIABLE = 1e-250


class Kendall(Distance):
    """``table[0, n]`` is ``1 + phi + ... + phi**(n - 1)``; row j > 0 has C(n, j)."""

    name, limit, by_pairs = "kendall", MAX_ALTERNATIVES, True

    @kernel
    def step(self, rank: int, place: int, passed: int) -> int:
        return passed

    @kernel
    def swap_change(self, pattern: NDArray, p: int, q: int) -> int:
        low, high = min(pattern[p], pattern[q]), max(pattern[p], pattern[q])
        change = 1
        for place in range(p + 1, q):
            change += 2 * ((low < pattern[place]) & (pattern[place] < high))
        return change if pattern[p] < pattern[q] else -change

    @kernel
    def tabulate(self, log_phi: float) -> Tables:
        tables = blank_tables(self, log_phi, _FEW_SHOWN + 1, self.size + 1)
        table = tables.table
        for n in range(1, self.size + 1):
            table[0, n], table[1, n] = table[0, n - 1] + tables.powers[n - 1], n
            tables.log_z[n] = tables.log_z[n - 1] + np.log(table[0, n])
            for j in range(2, _FEW_SHOWN + 1):
                table[j, n] = table[j, n - 1] + table[j - 1, n - 1]
        return tables

    @kernel
    def origin(self, ranks: NDArray) -> int:
        best = self.size
        for i in range(len(ranks)):
            best = min(best, ranks[i])
        return best

    @kernel
    def hidden_sum(
        self, ranks: NDArray, blocks: NDArray, tables: Tables
    ) -> tuple[int, float]:
        """Only the span from the best shown rank to the worst affects their order."""
        n, best, span = len(ranks), type(self).origin(self, ranks), 0
        for i in range(n):
            ranks[i] -= best
            span = max(span, ranks[i] + 1)
        if blocks[-1] == n <= _FEW_SHOWN:
            lattice = 2.0 ** min(span - n, 100) * (n + 1) * (span - n + 2)
            if tables.table[n - 1, span] * n < lattice:
                least, log_chance = _insertion_sum(ranks, span, tables)
                return least, log_chance + tables.log_z[-1]
        least, log_sum = lattice_sum(self, ranks, blocks, span, tables)
        return least, log_sum - tables.log_z[span] + tables.log_z[-1]

    def voter(self, order: NDArray, log_phi: float) -> Voter:
        tails = np.expm1(np.arange(1, len(order) + 1) * log_phi)
        return _Inserter(order, log_phi, tails)

    def hidden_work(self, ballots: Ballots) -> NDArray:
        n, lattice = ballots.lengths, super().hidden_work(ballots)
        insertion = comb(self.size, np.minimum(n, _FEW_SHOWN)) * n
        few = (ballots.n_blocks == n) & (n <= _FEW_SHOWN)
        return np.where(few, np.minimum(insertion, lattice), lattice)


class _Inserter(NamedTuple):
    """Takes the alternatives in the centre's order. ``tails[i]`` is phi**(i+1) - 1."""

    everyone: NDArray
    log_phi: float
    tails: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        log_phi = self.log_phi
        for i in range(len(items)):
            # How many of the better alternatives this one passes: geometric.
            u = rng.random()
            passes = np.log1p(u * self.tails[i]) / log_phi if log_phi else u * (i + 1)
            place = np.int16(i - min(int(passes), i))
            for j in range(i):
                places[j] += places[j] >= place
            places[i] = place


@kernel
def _insertion_sum(ranks: NDArray, span: int, tables: Tables) -> tuple[int, float]:
    """Return the chance of a strict ballot that shows the ranks 0 and ``span - 1``.

    The state is how many alternatives are behind each shown one inserted so far. These
    increasing lists are numbered in colexicographic order, by binomial coefficients.
    A chance too small to trust is returned as zero.
    """
    n, table, powers = len(ranks), tables.table, tables.powers
    chances = np.zeros((2, np.int64(table[n - 1, span]) + 1))
    behind = np.empty(n + 1, np.int64)
    chances[0, 0], j, total = 1.0, 1, 0.0
    for rank in range(1, span):
        old, new = chances[(rank - 1) % 2], chances[rank % 2]
        gap = -1  # If the rank is shown: how many of the inserted must be behind it.
        for slot in range(n):
            if ranks[slot] == rank or (gap >= 0 and ranks[slot] < rank):
                gap += 1
        behind[0], behind[j + 1] = -1, rank
        for i in range(1, j + 1):
            behind[i] = i - 1
        for state in range(np.int64(table[j, rank])):
            chance, old[state] = old[state] / table[0, rank + 1], 0.0
            if gap < 0:  # It lands in any gap, and is behind those beyond.
                to = state
                for i in range(j, -1, -1):
                    fewest, width = behind[i] + 1, behind[i + 1] - behind[i]
                    new[to] += chance * powers[fewest] * table[0, width]
                    to += int(table[i - 1, behind[i]]) if i > 1 else 1
            elif j + 1 == n:
                fewest, width = behind[gap] + 1, behind[gap + 1] - behind[gap]
                total += chance * powers[fewest] * table[0, width]
            else:
                others = 0.0
                for i in range(1, j + 1):
                    others += table[i + (i > gap), behind[i] + (i > gap)]
                for passes in range(behind[gap] + 1, behind[gap + 1] + 1):
                    to = int(others + table[gap + 1, passes])
                    new[to] += chance * powers[passes]
            i = 1
            while i < j and behind[i] + 1 == behind[i + 1]:
                behind[i], i = i - 1, i + 1
            behind[i] += 1
        j += gap >= 0
    return 0, np.log(total) if total > _UNRELIABLE else -np.inf

"""Spearman's footrule: the sum of the absolute differences in rank.

A ranking matches ranks with places. Sweep along both at once: each rank or place that
is passed and not yet matched is open, and costs 1 at every step until it is. Sums over
rankings then need only the number that are open (Bärtschi et al., "On computing the
total displacement number via weighted Motzkin paths", 2016).
"""

from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._sampling._chain import random_below
from skpref.ranking._impute import count_stages, stages
from skpref.ranking._mallows._distances._base import (
    UNREACHED,
    Tables,
    blank_tables,
    power,
)
from skpref.ranking._mallows._distances._placewise import Placewise

# No sum of up to 1,000 alternatives can make up for so small a share.
_NEGLIGIBLE = 1e-200
# Running sums are kept between this and its inverse.
_RESCALE = 1e50
# `hidden_sum` counts rankings without rescaling, and 150! is well within float64.
_MOST_HIDDEN = 150
# With up to this many alternatives, all last blocks can be summed at once.
_MOST_TABULATED = 18


class Footrule(Placewise):
    """``table[t, j]`` weighs the ways to finish in t steps with j ranks open.

    It is divided by j!, and each row by its first entry. ``last_blocks[mask]`` may hold
    the least distance and the sum of each set of ranks in the last places.
    """

    name = "footrule"

    @kernel
    def step(self, rank: int, place: int, passed: int) -> int:
        return abs(rank - place)

    @kernel
    def tabulate(self, log_phi: float) -> Tables:
        size = self.size
        tables = blank_tables(self, log_phi, size + 1, size // 2 + 2)
        ways, log_z = tables.table, tables.log_z
        ways[0, 0] = 1.0
        for t in range(1, size + 1):
            scale = 1 / (1 + ways[t - 1, 1])
            ways[t, 0], log_z[t] = 1.0, log_z[t - 1] + np.log1p(ways[t - 1, 1])
            for j in range(1, min(t, size - t) + 1):
                onward = (j + 1) * ways[t - 1, j + 1] + (2 * j + 1) * ways[t - 1, j]
                value = (onward + j * ways[t - 1, j - 1]) * scale * tables.powers[2 * j]
                if value < _NEGLIGIBLE:
                    break
                ways[t, j] = value
        if self.tabulates_last_blocks:
            _tabulate_last_blocks(size, tables)
        return tables

    @kernel
    def permanent(
        self, ranks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        """``ways[k]`` has k matches so far, times (open ranks)! / (ranks passed)!."""
        n, ways, marks = len(ranks), tables.floats, tables.marks
        start, end = offset, offset + n
        if self.tabulates_last_blocks and end == self.size:
            mask = 0
            for i in range(n):
                mask |= 1 << ranks[i]
            known = tables.last_blocks
            return int(known[mask, 0]), np.log(known[mask, 1])
        for i in range(n):
            marks[ranks[i]], ways[i + 1] = 1, 0.0
            start, end = min(start, ranks[i]), max(end, ranks[i] + 1)
        ways[0], log_scale = 1.0, self.log_factorials[n]
        n_ranks = n_places = fewest = least = 0
        for t in range(start, end):
            if marks[t]:
                marks[t], n_ranks = 0, n_ranks + 1
                share = 1 / n_ranks
                for k in range(min(n_ranks, n_places), fewest, -1):
                    matched = ways[np.uint64(k - 1)] * (n_places - k + 1)
                    stayed = ways[np.uint64(k)] * (n_ranks - k)
                    ways[np.uint64(k)] = (stayed + matched) * share
                ways[fewest] *= (n_ranks - fewest) * share
            if offset <= t < offset + n:
                n_places += 1
                for k in range(min(n_ranks, n_places), fewest, -1):
                    ways[np.uint64(k)] += ways[np.uint64(k - 1)]
            most, least = min(n_ranks, n_places), least + abs(n_ranks - n_places)
            fewest = max(fewest, n_ranks + n_places - n)
            for k in range(fewest, most):
                ways[np.uint64(k)] *= tables.powers[np.uint64(2 * (most - k))]
            top = ways[most]
            while ways[fewest] < _NEGLIGIBLE * top:
                fewest += 1
            if not 1 / _RESCALE < top < _RESCALE:
                log_scale += np.log(top)
                for k in range(fewest, most + 1):
                    ways[k] /= top
        return least, log_scale + np.log(ways[n])

    @kernel
    def hidden_sum(
        self, ranks: NDArray, blocks: NDArray, tables: Tables
    ) -> tuple[int, float]:
        """Each place goes to the next shown alternative, or is left to the hidden."""
        progress, n_hidden, marks = stages(blocks), self.size - len(ranks), tables.marks
        ways = np.zeros((len(progress), n_hidden + 1))
        least = np.full(len(progress), UNREACHED)
        ways[0, 0], least[0], n_ranks = 1.0, 0, 0
        for i in range(len(ranks)):
            marks[ranks[i]] = 1
        for t in range(self.size):
            is_hidden, marks[t] = not marks[t], 0
            before, n_ranks = n_ranks, n_ranks + is_hidden
            for stage in range(len(progress) - 1, -1, -1):
                if least[stage] == UNREACHED:
                    continue
                own, n_places = ways[stage], t - progress[stage, 3]
                most = min(before, n_places)
                for k in range(most):  # The cost of the step before.
                    own[k] *= tables.powers[2 * (most - k)]
                most = min(n_ranks, n_places)
                for k in range(most if is_hidden else 0, 0, -1):
                    own[k] += own[k - 1] * (n_places - k + 1)
                first, end = progress[stage, 0], progress[stage, 1]
                for j in range(end - first):
                    if not progress[stage, 2] >> j & 1:
                        to = stage + (1 << j)
                        cost = least[stage] + abs(ranks[first + j] - t)
                        cost += abs(n_ranks - n_places)
                        lowest = min(cost, least[to])
                        kept = power(tables, least[to] - lowest)
                        added, least[to] = power(tables, cost - lowest), lowest
                        for k in range(most + 1):
                            ways[to, k] = kept * ways[to, k] + added * own[k]
                if n_places == n_hidden:
                    least[stage] = UNREACHED
                    continue
                for k in range(min(n_ranks, n_places + 1), 0, -1):
                    own[k] += own[k - 1] * (n_ranks - k + 1)
                least[stage] += abs(n_ranks - n_places - 1)
        return least[-1], np.log(ways[-1, -1])

    @kernel
    def draw(self, n: int, tables: Tables, places: NDArray, rng: Generator) -> None:
        ways, j = tables.table, 0
        open_ranks, open_places = np.empty(n, np.int64), np.empty(n, np.int64)
        for t in range(n):
            row = n - 1 - t
            same, more = ways[row, j], (j + 1) * ways[row, j + 1]
            fewer = j * ways[row, j - 1] if j else 0.0
            u = rng.random() * (same + more + fewer + 2 * j * same)
            if u < same:
                places[t] = t
            elif u < same + more:
                open_ranks[j], open_places[j], j = t, t, j + 1
            else:  # Both are matched with open ones, or one is and the other opens.
                u -= same + more
                a, b = random_below(j, rng), random_below(j, rng)
                if u < fewer or same == 0:
                    places[open_ranks[a]], places[t], j = t, open_places[b], j - 1
                    open_ranks[a], open_places[b] = open_ranks[j], open_places[j]
                elif u < fewer + j * same:
                    places[open_ranks[a]], open_ranks[a] = t, t
                else:
                    places[t], open_places[b] = open_places[b], t

    def suited_to(self, n_last_blocks: int) -> Self:
        worthwhile = self.size <= _MOST_TABULATED and 2**self.size < 8 * n_last_blocks
        return self._replace(tabulates_last_blocks=bool(worthwhile))

    def table_work(self) -> float:
        subsets = self.size * 2**self.size if self.tabulates_last_blocks else 0
        return super().table_work() + self.size**2 / 2 + subsets

    def tied_work(self, ballots: Ballots) -> NDArray:
        rows, _, sizes = ballots.block_spans()
        work = np.where(sizes > 1, (10 + sizes / 2) * ballots.lengths[rows], 10)
        if self.tabulates_last_blocks:
            work[np.diff(rows, append=-1) != 0] = 30
        return np.bincount(rows, work, len(ballots.lengths))

    def hidden_work(self, ballots: Ballots) -> NDArray:
        work = count_stages(ballots) * self.size * (self.size - ballots.lengths + 5) / 2
        return work if self.size <= _MOST_HIDDEN else np.full(len(work), np.inf)


@kernel
def _tabulate_last_blocks(size: int, tables: Tables) -> None:
    """Sum each set's orders by which of it comes first. At best, that is its best."""
    known = tables.last_blocks
    known[0, 1] = 1.0
    members = np.empty(size + 1, np.int64)
    for mask in range(1, 1 << size):
        n = 0
        for rank in range(size):
            members[n], n = rank, n + (mask >> rank & 1)
        least = known[mask & (mask - 1), 0] + abs(members[0] - size + n)
        total = 0.0
        for i in range(n):
            rest = np.uint64(mask ^ (1 << members[i]))
            extra = known[rest, 0] + abs(members[i] - size + n) - least
            total += known[rest, 1] * tables.powers[np.uint64(extra)]
        known[mask, 0], known[mask, 1] = least, total

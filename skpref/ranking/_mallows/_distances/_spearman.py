"""Spearman's distance: the sum of the squared differences in rank.

No closed form is known for its normaliser, so the orders of every subset are summed.
Shifting a block's places adds the same to the distance of all its orders, and so that
one table serves every tied block too.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._mallows._distances._base import Tables, blank_tables
from skpref.ranking._mallows._distances._placewise import Placewise


class Spearman(Placewise):
    """``table[0, mask]`` sums the orders of some ranks, relative to their best order.

    Putting one of them last adds twice its distance from each of the greater ones.
    """

    name, limit = "spearman", 20

    @kernel
    def step(self, rank: int, place: int, passed: int) -> int:
        return (rank - place) * (rank - place)

    @kernel
    def tabulate(self, log_phi: float) -> Tables:
        tables = blank_tables(self, log_phi, 1, 1 << self.size)
        sums, powers = tables.table[0], tables.powers
        sums[0] = 1.0
        for top in range(self.size):
            for mask in range(1 << top, 2 << top):
                total, n_greater, extra = 0.0, 0, 0
                for rank in range(top, -1, -1):
                    # Without a branch: the mask's own sum is still zero.
                    rest = np.uint64(mask & ~(1 << rank))
                    total += sums[rest] * powers[np.uint64(extra)]
                    n_greater += mask >> rank & 1
                    extra += 2 * n_greater
                sums[mask] = total
            tables.log_z[top + 1] = np.log(sums[(2 << top) - 1])
        return tables

    @kernel
    def permanent(
        self, ranks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        mask, least, place = 0, 0, offset
        for i in range(len(ranks)):
            mask |= 1 << ranks[i]
        for rank in range(self.size):
            member = mask >> rank & 1
            least += member * (rank - place) * (rank - place)
            place += member
        return least, np.log(tables.table[0, mask])

    @kernel
    def draw(self, n: int, tables: Tables, places: NDArray, rng: Generator) -> None:
        sums, mask = tables.table[0], (1 << n) - 1
        for place in range(n - 1, -1, -1):
            u, n_greater, extra, last = rng.random() * sums[mask], 0, 0, 0
            for rank in range(n - 1, -1, -1):
                if mask >> rank & 1:
                    u -= sums[mask ^ (1 << rank)] * tables.powers[extra]
                    last, n_greater = rank, n_greater + 1
                    if u < 0:
                        break
                extra += 2 * n_greater
            places[last], mask = place, mask ^ (1 << last)

    def table_work(self) -> float:
        return super().table_work() + self.size * 2.0**self.size

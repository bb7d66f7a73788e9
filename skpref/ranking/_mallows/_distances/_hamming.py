"""The Hamming distance: the number of alternatives that are out of place.

An alternative in its own place weighs ``phi + (1 - phi)``, and any other weighs phi. So
a ranking pins some alternatives, at ``1 - phi`` each, and shuffles the rest at phi.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._chain import random_below
from skpref.ranking._mallows._distances._base import Tables, blank_tables
from skpref.ranking._mallows._distances._placewise import Placewise

# Stands for 1 - phi where that is 0, so that it has a logarithm.
_TINY = 1e-300


class Hamming(Placewise):
    """``table[0, 0]`` is the logarithm of ``1 - phi``."""

    name, is_local = "hamming", False

    @kernel
    def step(self, rank: int, place: int, passed: int) -> int:
        return 1 if rank != place else 0

    @kernel
    def tabulate(self, log_phi: float) -> Tables:
        """Use ``Z(n) = n phi Z(n - 1) + (1 - phi)**n``."""
        tables = blank_tables(self, log_phi, 1, 1)
        log_z, log_pin = tables.log_z, np.log(max(-np.expm1(log_phi), _TINY))
        tables.table[0, 0] = log_pin
        for n in range(1, self.size + 1):
            a, b = np.log(n) + tables.log_phi + log_z[n - 1], n * log_pin
            log_z[n] = max(a, b) + np.log1p(np.exp(-abs(a - b)))
        return tables

    @kernel
    def permanent(
        self, ranks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        """Sum over how many are pinned, of those whose own place is in the block."""
        n, n_own, logs, terms = len(ranks), 0, self.log_factorials, tables.floats
        for i in range(n):
            n_own += offset <= ranks[i] < offset + n
        top, total = -np.inf, 0.0
        for j in range(n_own + 1):
            ways = logs[n_own] - logs[j] - logs[n_own - j] + logs[n - j]
            terms[j] = ways + j * tables.table[0, 0] + (n_own - j) * tables.log_phi
            top = max(top, terms[j])
        for j in range(n_own + 1):
            total += np.exp(terms[j] - top)
        return n - n_own, top + np.log(total)

    @kernel
    def draw(self, n: int, tables: Tables, places: NDArray, rng: Generator) -> None:
        logs, u, n_pinned = self.log_factorials, rng.random(), 0
        while n_pinned < n:
            weight = n_pinned * tables.table[0, 0] + (n - n_pinned) * tables.log_phi
            u -= np.exp(logs[n] - logs[n_pinned] + weight - tables.log_z[n])
            if u < 0:
                break
            n_pinned += 1
        free, n_free = np.empty(n, np.int64), 0
        for rank in range(n):
            places[rank] = rank
            if random_below(n - rank, rng) < n_pinned:
                n_pinned -= 1
            else:  # A step of the Fisher-Yates shuffle.
                free[n_free], n_free = rank, n_free + 1
                other = free[random_below(n_free, rng)]
                places[rank], places[other] = places[other], places[rank]

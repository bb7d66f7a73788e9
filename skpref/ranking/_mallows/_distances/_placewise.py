"""Distances that add a cost for each alternative's place.

The sum over a tied block's orders is then a permanent, apart from the other blocks.
"""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import block_end
from skpref.ranking._mallows._distances._base import Distance, Tables


class Placewise(Distance):
    """Its `step` depends on the rank and the place alone."""

    by_places = True

    def suited_to(self, n_last_blocks: int) -> Self:
        """Return the quickest form for so many distinct blocks that come last."""
        return self

    def permanent(
        self, ranks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        """Sum over the orders of one block that fills the places from `offset` on."""
        raise NotImplementedError

    @kernel
    def costs(self) -> NDArray:
        """Return the cost of each rank in each place."""
        table = np.empty((self.size, self.size))
        for rank in range(self.size):
            for place in range(self.size):
                table[rank, place] = type(self).step(self, rank, place, 0)
        return table

    @kernel
    def swap_change(self, pattern: NDArray, p: int, q: int) -> int:
        a, b = pattern[p] + 0, pattern[q] + 0  # Widened, so `step` compiles once.
        after = type(self).step(self, a, q, 0) + type(self).step(self, b, p, 0)
        return after - type(self).step(self, a, p, 0) - type(self).step(self, b, q, 0)

    @kernel
    def tied_sum(
        self, ranks: NDArray, blocks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        least, log_sum, first = 0, 0.0, 0
        while first < len(ranks):
            end = block_end(blocks, first, len(ranks))
            if end == first + 1:
                least += type(self).step(self, ranks[first], offset + first, 0)
            else:
                block = ranks[first:end]
                cost, value = type(self).permanent(self, block, offset + first, tables)
                least, log_sum = least + cost, log_sum + value
            first = end
        return least, log_sum

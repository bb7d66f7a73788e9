"""The full rankings that agree with a ballot, as paths through a lattice.

A ranking is built from the top. Its state is the set of hidden alternatives placed so
far, and its progress through the ballot: the blocks that are done, and the members of
the next block that are placed. Both sets are bit masks.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end

# Sizes past this power of two are beyond every limit, and need not be told apart.
_HUGE = 100


def count_stages(ballots: Ballots) -> NDArray:
    """Return how many `stages` each ballot has."""
    rows, _, sizes = ballots.block_spans()
    subsets = 2.0 ** np.minimum(sizes, _HUGE) - 1
    return 1.0 + np.bincount(rows, subsets, len(ballots.lengths))


def count_states(ballots: Ballots) -> NDArray:
    """Return the size of each ballot's lattice."""
    n_hidden = ballots.n_alternatives - ballots.lengths
    return count_stages(ballots) * 2.0 ** np.minimum(n_hidden, _HUGE)


@kernel
def stages(blocks: NDArray) -> NDArray:
    """List the stages of progress through a ballot with these block numbers.

    A row holds the first slot of the block in hand, the slot after it, the mask of its
    placed members, and the number of slots placed in all. Placing the block's member j
    leads ``1 << j`` rows further on. The last row is the finished ballot.
    """
    n, n_stages, first = len(blocks), 1, 0
    while first < n:
        end = block_end(blocks, first, n)
        n_stages, first = n_stages + (1 << (end - first)) - 1, end
    table, stage, first = np.full((n_stages, 4), n), 0, 0
    while first < n:
        end, base = block_end(blocks, first, n), stage
        for mask in range((1 << (end - first)) - 1):
            table[stage, 0], table[stage, 1], table[stage, 2] = first, end, mask
            fewer = base + (mask & (mask - 1))  # The same without its lowest bit.
            table[stage, 3] = table[fewer, 3] + 1 if mask else first
            stage += 1
        first = end
    return table


@kernel
def left_out(listed: NDArray, m: int) -> NDArray:
    """Return the numbers below `m` that are not `listed`, in order."""
    is_listed, others = np.zeros(m, np.bool_), np.empty(m - len(listed), np.int64)
    for i in range(len(listed)):
        is_listed[listed[i]] = True
    n = 0
    for value in range(m):
        if not is_listed[value]:
            others[n] = value
            n += 1
    return others

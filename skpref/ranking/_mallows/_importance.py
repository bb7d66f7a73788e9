"""Importance sampling of the full ranking behind a ballot, under Kendall distance.

Alternatives are inserted in the centre's order wherever the ballot allows, as in the
AMP sampler of Lu and Boutilier (2014). The proposal also looks ahead: whatever lands
behind a shown alternative will be passed by all those that the ballot puts ahead of
that one and that are yet to be inserted.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._mallows._distances._base import Tables, power


@kernel
def insert_with_weights(
    levels: NDArray, tables: Tables, n_draws: int, rng: Generator, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the log weight of each draw, and the place of each rank in it.

    The mean weight estimates the ballot's probability.
    `levels` holds the block of each of the centre's ranks, or 0 if it is hidden.
    """
    m = len(levels)
    log_weights, places = np.zeros(n_draws), np.zeros((n_draws, m), np.int16)
    # `reached[p + 1]` is the last block shown at or before place p. `owed[b]` counts
    # the alternatives of earlier blocks than b that are yet to be inserted.
    order, reached = np.empty(m, np.int64), np.zeros(m + 1, np.int64)
    owed, exponents, odds = (
        np.zeros(m + 2, np.int64),
        np.empty(m, np.int64),
        np.empty(m),
    )
    owed_at_first = np.zeros(m + 2, np.int64)
    for rank in range(m):
        for block in range(levels[rank] + 1 if levels[rank] else m + 2, m + 2):
            owed_at_first[block] += 1
    for draw in range(n_draws):
        if stop[0]:
            break
        for block in range(m + 2):
            owed[block] = owed_at_first[block]
        log_weight = -tables.log_z[m]
        for rank in range(m):
            level, low, high = np.int64(levels[rank]), 0, rank
            if level:
                for block in range(level + 1, m + 2):
                    owed[block] -= 1
                while reached[high] > level:
                    high -= 1
                low, exponents[high] = high, 0
                while low and not 0 < levels[order[low - 1]] < level:
                    extra = 1 + owed[level] - owed[reached[low]]
                    exponents[low - 1], low = exponents[low] + extra, low - 1
            else:
                for place in range(rank + 1):
                    exponents[place] = rank - place + owed[reached[place]]
            least, total = exponents[high], 0.0
            for place in range(low, high):
                least = min(least, exponents[place])
            for place in range(low, high + 1):
                total += power(tables, exponents[place] - least)
                odds[place] = total
            u, chosen = rng.random() * total, high
            while chosen > low and odds[chosen - 1] > u:
                chosen -= 1
            surplus = rank - chosen - exponents[chosen] + least
            log_weight += np.log(total) + surplus * tables.log_phi
            for place in range(rank, chosen, -1):
                order[place] = order[place - 1]
                reached[place + 1] = max(reached[place], level)
            order[chosen], reached[chosen + 1] = rank, max(reached[chosen], level)
        log_weights[draw] = log_weight
        for place in range(m):
            places[draw, order[place]] = place
    return log_weights, places

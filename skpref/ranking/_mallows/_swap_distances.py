"""The distances that count swaps: Kendall's of neighbours, and Cayley's of any two."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import comb

from skpref._compile import kernel
from skpref._data._ballots import MAX_ALTERNATIVES, Ballots, block_end
from skpref.ranking._mallows._distance import (
    UNREACHED,
    Distance,
    Tables,
    add_sums,
    blank_tables,
    lattice_sum,
    power,
)

# `_insertion_sum` serves ballots of up to this length.
_FEW_SHOWN = 8
# Its sums may have lost terms to underflow if they come out below this.
_UNRELIABLE = 1e-250


class Kendall(Distance):
    """The Kendall distance: the number of pairs that are reversed.

    Its Mallows model inserts the alternatives one by one in the centre's order, and
    each passes a geometric number of the better ones (Doignon, Pekeč and Regenwetter
    2004). Ties have a closed form, which is in `_pairs`.

    ``table[0, n]`` is ``1 + phi + ... + phi**(n - 1)``; row j > 0 has C(n, j).
    """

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
    def hidden_sum(
        self, ranks: NDArray, blocks: NDArray, tables: Tables
    ) -> tuple[int, float]:
        """Sum the span from the best shown rank, 0, to the worst: no more matters."""
        n, span = len(ranks), 0
        for i in range(n):
            span = max(span, ranks[i] + 1)
        if blocks[-1] == n <= _FEW_SHOWN:
            lattice = 2.0 ** min(span - n, 100) * (n + 1) * (span - n + 2)
            if tables.table[n - 1, span] * n < lattice:
                least, log_chance = _insertion_sum(ranks, span, tables)
                return least, log_chance + tables.log_z[-1]
        least, log_sum = lattice_sum(self, ranks, blocks, span, tables)
        return least, log_sum - tables.log_z[span] + tables.log_z[-1]

    @kernel
    def draw(self, n: int, tables: Tables, places: NDArray, rng: Generator) -> None:
        log_phi, q_integers = tables.log_phi, tables.table[0]
        phi_less_one = np.expm1(log_phi)
        for i in range(n):
            # How many of the better alternatives this one passes: geometric.
            u = rng.random() * q_integers[i + 1]
            passes = np.log1p(u * phi_less_one) / log_phi if log_phi else u
            place = np.int16(i - min(int(passes), i))
            for j in range(i):
                places[j] += places[j] >= place
            places[i] = place

    def hidden_work(self, ballots: Ballots) -> NDArray:
        n, lattice = ballots.lengths, super().hidden_work(ballots)
        insertion = comb(self.size, np.minimum(n, _FEW_SHOWN)) * n
        few = (ballots.n_blocks == n) & (n <= _FEW_SHOWN)
        return np.where(few, np.minimum(insertion, lattice), lattice)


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


@kernel
def insert_with_weights(
    levels: NDArray, tables: Tables, n_draws: int, rng: Generator, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Draw rankings behind a ballot; return their log weights, and each rank's place.

    The mean weight estimates the probability of a ballot that is too large to sum.
    `levels` holds the block of each of the centre's ranks, or 0 if it is hidden.

    Alternatives are inserted wherever the ballot allows, as in the AMP sampler of Lu
    and Boutilier (2014). The proposal also looks ahead: whatever lands behind a shown
    alternative will be passed by all those that the ballot puts ahead of that one and
    that are yet to be inserted.
    """
    m = len(levels)
    log_weights, places = np.zeros(n_draws), np.zeros((n_draws, m), np.int16)
    # `reached[p + 1]` is the last block shown at or before place p. `owed[b]` counts
    # the alternatives of earlier blocks than b that are yet to be inserted.
    order, reached = np.empty(m, np.int64), np.zeros(m + 1, np.int64)
    owed, owed_at_first = np.zeros(m + 2, np.int64), np.zeros(m + 2, np.int64)
    exponents, odds = np.empty(m, np.int64), np.empty(m)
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


class Cayley(Distance):
    """The Cayley distance: the fewest swaps, or the size less the number of cycles.

    Its Mallows model is Ewens's distribution. Once the other alternatives have places,
    the orders of one pool (the hidden, or else the largest tied block) sum to a
    normaliser. The places of the others are enumerated. Its sums take whole rankings,
    so `offset` is 0.
    """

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
        return _count_swaps(ranks), tables.log_z[size]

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
        return np.exp(np.minimum(logs, 100))  # That is beyond every limit.


@kernel
def cayley_change(
    untied: NDArray, voters: NDArray, centre: NDArray, a: int, b: int
) -> float:
    """Return the change in the total distance if the centre swapped a and b.

    ``untied[t, p]`` is the alternative in place p of a full ballot, or -1 in its pool.
    An alternative points to the one that the ballot has in its place. A swap closes a
    new cycle if one of the two leads to the other, and otherwise opens any they are in.
    For 10 rankings of 30, that is four times as fast as counting the cycles.
    """
    change = 0.0
    for t in range(len(untied)):
        for start, other in ((a, b), (b, a)):
            item = untied[t, centre[start]]
            while item >= 0 and item != a and item != b:
                item = untied[t, np.uint64(centre[np.uint64(item)])]
            if item >= 0:
                change += -voters[t] if item == other else voters[t]
                break
    return change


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
    slots, is_hidden = np.empty(n, np.int64), np.ones(m, np.int64)
    for slot in range(n):
        slots[slot], is_hidden[slot] = slot, 0
    pattern, spare = np.empty(m, np.int64), np.empty(m, np.int64)
    least, total, more = UNREACHED, 0.0, True
    while more:
        i = 0
        for place in range(m):
            pooled = is_hidden[place] or pool_start <= i < pool_end
            pattern[place] = spare[place] = -1 if pooled else ranks[slots[i]]
            i += 1 - is_hidden[place]
        cost = _count_swaps(spare)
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
def _count_swaps(pattern: NDArray) -> int:
    """Sort a pattern in which -1 marks the pool's places; return the swaps it took."""
    swaps = 0
    for place in range(len(pattern)):
        rank = pattern[place]
        while rank >= 0 and rank != place:
            pattern[rank], rank, swaps = rank, pattern[rank], swaps + 1
        pattern[place] = rank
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

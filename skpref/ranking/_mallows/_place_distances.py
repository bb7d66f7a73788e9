"""The distances that add a cost for each place: footrule, Spearman and Hamming.

The sum over a tied block's orders is then a permanent, apart from the other blocks.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref._sampling._chain import random_below
from skpref.ranking._impute import count_stages, stages
from skpref.ranking._mallows._distance import (
    UNREACHED,
    Distance,
    Tables,
    blank_tables,
    power,
)

# In the footrule's sums, no 1,000 alternatives can make up for so small a share.
_NEGLIGIBLE = 1e-200
# Its running sums are kept between this and its inverse.
_RESCALE = 1e50
# Its `hidden_sum` counts rankings without rescaling, and 150! is well within float64.
_MOST_HIDDEN = 150


class Placewise(Distance):
    """Its `step` depends on the rank and the place alone."""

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


class Footrule(Placewise):
    """Spearman's footrule: the sum of the absolute differences in rank.

    A ranking matches ranks with places. Sweep along both at once: each rank or place
    that is passed and not yet matched is open, and costs 1 at every step until it is.
    Sums over rankings then need only the number that are open (Bärtschi et al., "On
    computing the total displacement number via weighted Motzkin paths", 2016).

    ``table[t, j]`` weighs the ways to finish in t steps with j ranks open. It is
    divided by j!, and each row by its first entry.
    """

    name, more_powers = "footrule", 40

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
        return tables

    @kernel
    def permanent(
        self, ranks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        """``ways[k]`` has k matches so far, times (open ranks)! / (ranks passed)!."""
        n, ways, marks = len(ranks), tables.floats, tables.marks
        start, end = offset, offset + n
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

    def table_work(self) -> float:
        return super().table_work() + self.size**2 / 2

    def tied_work(self, ballots: Ballots) -> NDArray:
        rows, _, sizes = ballots.block_spans()
        work = np.where(sizes > 1, (10 + sizes / 2) * ballots.lengths[rows], 10)
        return np.bincount(rows, work, len(ballots.lengths))

    def hidden_work(self, ballots: Ballots) -> NDArray:
        work = count_stages(ballots) * self.size * (self.size - ballots.lengths + 5) / 2
        return work if self.size <= _MOST_HIDDEN else np.full(len(work), np.inf)


class Spearman(Placewise):
    """Spearman's distance: the sum of the squared differences in rank.

    No closed form is known for its normaliser, so the orders of every subset are
    summed. Shifting a block's places adds the same to the distance of all its orders,
    and so that one table serves every tied block too.

    ``table[0, mask]`` sums the orders of some ranks, relative to their best order.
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


class Hamming(Placewise):
    """The Hamming distance: the number of alternatives that are out of place.

    An alternative in its own place weighs ``phi + (1 - phi)``, and any other weighs
    phi. So a ranking pins some alternatives, at ``1 - phi`` each, and shuffles the rest
    at phi. ``table[0, 0]`` is the logarithm of ``1 - phi``, kept finite.
    """

    name, is_local = "hamming", False

    @kernel
    def step(self, rank: int, place: int, passed: int) -> int:
        return 1 if rank != place else 0

    @kernel
    def tabulate(self, log_phi: float) -> Tables:
        """Use ``Z(n) = n phi Z(n - 1) + (1 - phi)**n``."""
        tables = blank_tables(self, log_phi, 1, 1)
        log_z, log_pin = tables.log_z, np.log(max(-np.expm1(log_phi), 1e-300))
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

"""What a distance supplies to the Mallows model.

No distance depends on the alternatives' names, so a ranking is given as its pattern:
the ranks that the centre gives to its first, second, ... alternative, counted from 0.

A sum of ``phi**d`` over rankings is returned as an integer `least` and the logarithm of
the sum of ``phi**(d - least)``. It then cannot underflow, however small phi is.
"""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import gammaln

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._impute import choices_at, count_states, lattice_of

# The `least` of an empty sum.
UNREACHED = 2**40
# Smaller powers of phi are set to zero, since subnormal arithmetic is slow.
_UNDERFLOW = 1e-280
# Stands for the logarithm of phi = 0, which would make NaN when multiplied by 0.
_LOG_ZERO = -800.0


class Tables(NamedTuple):
    """What is computed once for a value of phi, and scratch space for one thread.

    ``log_z[n]`` is the log normaliser for n alternatives. Each distance has its own use
    for `table`. `marks` is all zero between calls. `known` has the hidden sums found so
    far: each `least` plus 1, and its logarithm.
    """

    log_phi: float
    powers: NDArray
    log_z: NDArray
    table: NDArray
    floats: NDArray
    marks: NDArray
    known: NDArray


class _Fields(NamedTuple):
    """Those of a `Distance`. The last two are lengths of its `Tables`.

    If `is_movable`, adding a number to a ballot's ranks leaves its `hidden_sum` alone.
    """

    size: int
    log_factorials: NDArray
    is_movable: bool
    n_powers: int
    n_known: int = 0


class Distance(_Fields):
    """A distance between rankings of up to `size` alternatives.

    The methods that raise `NotImplementedError` here are kernels in the subclasses.
    Work is counted in steps of an inner loop, which take a nanosecond or two.
    """

    name: ClassVar[str]
    # The most alternatives in one ranking.
    limit: ClassVar[int] = 1000
    # Whether it is a sum over the pairs of alternatives.
    by_pairs: ClassVar[bool] = False
    # Whether moving an alternative further costs more.
    is_local: ClassVar[bool] = True
    # Powers of phi are tabulated up to this plus twice the number of alternatives.
    more_powers: ClassVar[int] = 400

    @classmethod
    def of(cls, size: int) -> Self:
        """Return the distance for rankings of up to `size`, if that is allowed."""
        if size > cls.limit:
            raise ValueError(
                f"distance={cls.name!r} takes rankings of at most {cls.limit:,} "
                f"alternatives; got {size:,}. Use "
                + ("'footrule' or " if size <= Distance.limit else "")
                + "'kendall', or fewer alternatives."
            )
        size, log_factorials = int(size), gammaln(np.arange(size + 1) + 1.0)
        return cls(size, log_factorials, cls.by_pairs, 2 * size + cls.more_powers)

    def tabulate(self, log_phi: float) -> Tables:
        """Return the normalisers, and whatever else depends on phi alone."""
        raise NotImplementedError

    def step(self, rank: int, place: int, passed: int) -> int:
        """Return the cost of filling the next place, ahead of `passed` better ranks."""
        raise NotImplementedError

    def swap_change(self, pattern: NDArray, p: int, q: int) -> int:
        """Return the change in the distance if the places p < q were exchanged."""
        raise NotImplementedError

    def tied_sum(
        self, ranks: NDArray, blocks: NDArray, offset: int, tables: Tables
    ) -> tuple[int, float]:
        """Sum over the orders of tied blocks that fill the places from `offset` on."""
        raise NotImplementedError

    def draw(self, n: int, tables: Tables, places: NDArray, rng: Generator) -> None:
        """Draw a ranking of n, and put the place of each of the ranks in `places`."""
        raise NotImplementedError

    @kernel
    def hidden_sum(
        self, ranks: NDArray, blocks: NDArray, tables: Tables
    ) -> tuple[int, float]:
        """Sum over the full rankings that keep this order."""
        return lattice_sum(self, ranks, blocks, self.size, tables)

    def pool_sizes(self, ballots: Ballots) -> NDArray:
        """Return n where a `tied_sum` is ``log_z[n]`` for every centre, or else 0."""
        return np.zeros(len(ballots.lengths), np.int64)

    def table_work(self) -> float:
        """Return the work of `tabulate`."""
        return self.n_powers + 50.0 * self.size

    def tied_work(self, ballots: Ballots) -> NDArray:
        """Return the work of each ballot's `tied_sum`."""
        return 10.0 * ballots.lengths

    def hidden_work(self, ballots: Ballots) -> NDArray:
        """Return the work of each ballot's `hidden_sum`."""
        return count_states(ballots) * (self.size - ballots.lengths + 2)


@kernel
def blank_tables(
    distance: Distance, log_phi: float, n_rows: int, n_columns: int
) -> Tables:
    """Return tables in which only the powers are filled in."""
    size, log_phi = distance.size, max(log_phi, _LOG_ZERO)
    powers, phi, value = np.zeros(distance.n_powers), np.exp(log_phi), 1.0
    for exponent in range(len(powers)):
        if value < _UNDERFLOW:
            break
        powers[exponent] = value
        value *= phi
    log_z, table = np.zeros(size + 1), np.zeros((n_rows, n_columns))
    floats, marks = np.zeros(size + 2), np.zeros(size + 1, np.int64)
    known = np.zeros((distance.n_known, 2))
    return Tables(log_phi, powers, log_z, table, floats, marks, known)


@kernel
def power(tables: Tables, exponent: int) -> float:
    """Return phi to a power that is not negative."""
    if exponent < len(tables.powers):
        return tables.powers[np.uint64(exponent)]
    return 0.0 if exponent > UNREACHED // 2 else np.exp(exponent * tables.log_phi)


@kernel
def add_sums(
    least: int, total: float, other_least: int, other: float, tables: Tables
) -> tuple[int, float]:
    """Add ``total * phi**least`` and ``other * phi**other_least``."""
    if other_least >= least:
        return least, total + other * power(tables, other_least - least)
    return other_least, other + total * power(tables, least - other_least)


@kernel
def lattice_sum(
    distance: Distance, ranks: NDArray, blocks: NDArray, m: int, tables: Tables
) -> tuple[int, float]:
    """Sum over the rankings of m that agree with a ballot, by subsets of the hidden."""
    lattice = lattice_of(ranks, blocks, m)
    least, totals = np.full(lattice.n_states, UNREACHED), np.zeros(lattice.n_states)
    least[0], totals[0] = 0, 1.0
    for state in range(lattice.n_states):
        place, passed = choices_at(lattice, state), 0
        for rank in range(m):
            to = state + lattice.steps[rank]
            if to > state:
                cost = least[state] + type(distance).step(distance, rank, place, passed)
                least[to], totals[to] = add_sums(
                    least[to], totals[to], cost, totals[state], tables
                )
            passed += not lattice.placed[rank]
    return least[-1], np.log(totals[-1])

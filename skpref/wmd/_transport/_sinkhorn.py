"""Near-optimal dual potentials of a transport problem, in single precision.

Whatever the column potentials are, a c-transform makes them feasible, and feasible
potentials bound the optimum from below, by weak duality (Peyré and Cuturi 2019).
So the Sinkhorn steps here (Cuturi 2013) need not converge: they only
decide how tight the lower bound is.

Costs have one row per source and padded rows. Columns without mass, the padding
among them, carry the potential ``_ABSENT``, which keeps them out of every minimum.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import (
    LANES,
    convert,
    greater,
    lesser,
    load,
    lowest,
    padded,
    root,
    splat,
    store,
    total,
)

_ABSENT = np.float32(-1e9)
_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def dual_bound(
    cost: NDArray, supply: NDArray, demand: NDArray, n_rounds: int, cutoff: float
) -> tuple[float, NDArray, NDArray]:
    """Return a lower bound on the transport cost, with row and column potentials.

    Each round runs Sinkhorn steps at a lower temperature than the one before, and
    rounds end early once the bound exceeds `cutoff`. The temperatures decide only how
    tight the bound is for the time spent.
    """
    u = np.empty(len(cost), np.float32)
    v = np.empty(len(demand), np.float32)
    gibbs = np.empty(cost.shape, np.float32)
    for j in range(len(demand)):
        v[j] = _ZERO if demand[j] > 0 else _ABSENT
    best = temperature = 0.0
    for done in range(n_rounds + 1):
        best = max(best, _make_feasible(cost, supply, demand, u, v))
        if best > cutoff or done == n_rounds:
            break
        if done == 0:
            temperature = 0.12 * _mean_reduced_cost(cost, demand, u, v) + 1e-9
        _sinkhorn(cost, supply, demand, u, v, temperature, gibbs)
        temperature *= 0.45
    return best, u, v


@kernel
def _make_feasible(
    cost: NDArray, supply: NDArray, demand: NDArray, u: NDArray, v: NDArray
) -> float:
    """Apply both c-transforms in place; return the dual value, rounded down."""
    n, width = cost.shape
    column_minima = np.full(width, -_ABSENT, np.float32)
    value = size = 0.0
    for i in range(n):
        least = splat(-_ABSENT)
        for j in range(0, width, LANES):
            least = lesser(least, load(cost, i * width + j) - load(v, j))
        u[i] = lowest(least)
    for i in range(n):
        shift = splat(u[i])
        for j in range(0, width, LANES):
            store(
                column_minima,
                j,
                lesser(load(column_minima, j), load(cost, i * width + j) - shift),
            )
        value += supply[i] * u[i]
        size += supply[i] * abs(u[i])
    for j in range(width):
        v[j] = column_minima[j] if demand[j] > 0 else _ABSENT
        value += demand[j] * column_minima[j]
        size += demand[j] * abs(column_minima[j])
    # Each v[j] is one rounded subtraction, so it is too high by at most 2**-24 of it.
    return value - 1e-6 * size


@kernel
def _mean_reduced_cost(cost: NDArray, demand: NDArray, u: NDArray, v: NDArray) -> float:
    """Return the typical reduced cost, judged from every eighth row."""
    width = len(demand)
    weighted = mass = splat(0.0)
    for i in range(0, len(u), 8):
        for j in range(0, width, LANES):
            reduced = load(cost, i * width + j) - splat(u[i]) - load(v, j)
            weighted += load(demand, j) * convert(reduced, np.float64)
            mass += load(demand, j)
    return max(total(weighted) / total(mass), 0.0)


@kernel
def _sinkhorn(
    cost: NDArray,
    supply: NDArray,
    demand: NDArray,
    u: NDArray,
    v: NDArray,
    temperature: float,
    gibbs: NDArray,
) -> None:
    """Move the column potentials `v` by four Sinkhorn steps."""
    n, width = cost.shape
    rate, one = splat(np.float32(1 / (16 * temperature))), splat(_ONE)
    for i in range(n):
        shift = splat(u[i])
        for j in range(0, width, LANES):
            # (1 - x/16)**16 stands in for exp(-x); clipping avoids subnormals.
            x = one - (load(cost, i * width + j) - shift - load(v, j)) * rate
            x = lesser(greater(x, splat(np.float32(0.25))), one)
            x = (x * x) * (x * x)
            store(gibbs, i * width + j, (x * x) * (x * x))
    # The masses, scalings and weighted sums of the rows, and from `edge` on of the
    # columns. Row i sends scaling[i] * gibbs[i, j] * scaling[edge + j] to column j.
    edge = padded(n)
    masses = np.zeros(edge + width, np.float32)
    scaling, sums = np.ones(edge + width, np.float32), np.ones(edge + width, np.float32)
    for i in range(n):
        masses[i] = supply[i]
    for j in range(width):
        masses[edge + j] = demand[j]
    for step in range(4):
        # A band of rows is scaled and added to the columns while it is in the cache.
        for top in range(0, n, LANES):
            bottom = min(top + LANES, n)
            for i in range(top, bottom):
                flow = splat(_ZERO)
                for j in range(0, width, LANES):
                    flow += load(gibbs, i * width + j) * load(scaling, edge + j)
                sums[np.uint64(i)] = total(flow)
            _rescale(scaling, masses, sums, top, bottom, step > 0)
            for j in range(0, width, LANES):
                flow = load(sums, edge + j) if top else splat(_ZERO)
                for i in range(top, bottom):
                    flow += load(gibbs, i * width + j) * splat(scaling[np.uint64(i)])
                store(sums, edge + j, flow)
        _rescale(scaling, masses, sums, edge, edge + width, step > 0)
    for j in range(width):
        if demand[j] > 0:
            v[j] += temperature * np.log(scaling[edge + j])


@kernel
def _rescale(
    scaling: NDArray,
    masses: NDArray,
    sums: NDArray,
    start: int,
    end: int,
    overrelax: bool,
) -> None:
    """Match one marginal. Over-relaxation speeds convergence."""
    for i in range(start, end, LANES):
        wanted = load(masses, i) / load(sums, i)
        if overrelax:
            wanted = wanted * root(wanted / load(scaling, i))
        # In this range, products of scalings fit in single precision.
        wanted = greater(wanted, splat(np.float32(1e-9)))
        store(scaling, i, lesser(wanted, splat(np.float32(1e6))))

"""Near-optimal dual potentials of a transport problem, from the floors of its costs.

Whatever the column potentials are, a c-transform makes them feasible, and feasible
potentials bound the optimum from below, by weak duality (Peyré and Cuturi 2019). The
c-transform is in exact integers. So the first guess and the Sinkhorn steps (Cuturi
2013) need not be accurate: they only decide how tight the lower bound is.

The costs are some `rows` of a table of `floors`. An arc's reduced cost is its cost,
less its row's potential `u`, plus its column's `v`. Columns without mass, the padding
among them, have an infinite potential, which keeps them out of every minimum.

In Sinkhorn's plan, row i shares out its supply in proportion to
``gibbs[i, j] * scaling[j]``.
"""

from typing import Any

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
    root,
    splat,
    store,
    total,
)
from skpref.wmd._transport._costs import HIGHEST

_ZERO, _ONE = np.float32(0), np.float32(1)


@kernel
def dual_bound(
    floors: NDArray,
    rows: NDArray,
    supply: NDArray,
    demand: NDArray,
    n_rounds: int,
    cutoff: float,
) -> tuple[float, NDArray, NDArray]:
    """Return a lower bound on the transport cost, and the last `gibbs` and `scaling`.

    Each round runs Sinkhorn steps at a lower temperature than the one before, and
    rounds end early once the bound exceeds `cutoff`.
    """
    n, width, best = len(rows), len(demand), 0.0
    u, v = np.empty(n, np.uint16), np.empty(width, np.float32)
    gibbs, scaling = np.empty((n if n_rounds else 0, width), np.float32), v
    if n == 0:
        return best, gibbs, scaling
    temperature = (0.055 + 0.025 * n_rounds) * _guess(floors, rows, demand, v)
    for done in range(n_rounds + 1):
        best = max(best, _make_feasible(floors, rows, supply, demand, u, v, cutoff))
        if best > cutoff or done == n_rounds:
            break
        _fill_gibbs(floors, rows, u, v, temperature, gibbs)
        scaling = _sinkhorn(gibbs, supply, demand)
        for j in range(0, width, LANES):
            change = splat(np.float32(temperature)) * _log(load(scaling, j))
            store(v, j, load(v, j) - change)
        temperature *= 0.6
    return best, gibbs, scaling


@kernel
def rate_arcs(
    gibbs: NDArray, scaling: NDArray, supply: NDArray, demand: NDArray
) -> None:
    """Overwrite `gibbs` with the most that each arc can carry, over Sinkhorn's flow.

    An arc near one takes all the mass of its row or column, so it is probably a leaf of
    the optimal tree.
    """
    n, width = gibbs.shape
    for i in range(n):
        weights, mass = splat(_ZERO), np.float32(supply[i])
        for j in range(0, width, LANES):
            weights += load(gibbs, i * width + j) * load(scaling, j)
        scale = splat(total(weights) / mass)
        for j in range(0, width, LANES):
            most = lesser(splat(mass), convert(load(demand, j), np.float32)) * scale
            weight = load(gibbs, i * width + j) * load(scaling, j)
            store(gibbs, i * width + j, most / weight)


@kernel
def _guess(floors: NDArray, rows: NDArray, demand: NDArray, v: NDArray) -> float:
    """Write a first guess at `v`, and return how far a cost is from its column's least.

    A column pays half of its cheapest arc, and more if it is heavy, for it must then
    draw on dearer ones. The mean cost is judged from every eighth row.
    """
    width, share = len(demand), splat(np.float32(1 / ((len(rows) + 7) // 8)))
    excess = mass = splat(0.0)
    for j in range(0, width, LANES):
        least, sums = splat(HIGHEST), splat(_ZERO)
        for row in rows:
            least = lesser(least, load(floors, row * width + j))
        for i in range(0, len(rows), 8):
            sums += convert(load(floors, rows[i] * width + j), np.float32)
        cheapest = convert(least, np.float32)
        store(v, j, cheapest * splat(np.float32(-0.5)))
        excess += load(demand, j) * convert(sums * share - cheapest, np.float64)
        mass += load(demand, j)
    typical = max(total(excess) / total(mass), 1.0)
    for j in range(0, width, LANES):
        heavy = _log(convert(load(demand, j), np.float32))
        store(v, j, load(v, j) - splat(np.float32(0.2 * typical)) * heavy)
    for j in range(width):
        v[j] += _ZERO if demand[j] > 0 else np.float32(np.inf)
    return typical


@kernel
def _make_feasible(
    floors: NDArray,
    rows: NDArray,
    supply: NDArray,
    demand: NDArray,
    u: NDArray,
    v: NDArray,
    cutoff: float,
) -> float:
    """Apply both c-transforms, unless one passes `cutoff`; return the dual value."""
    # Shifted to start at zero and capped, `v` can be added to a floor in 16 bits.
    width, shifted, base = len(v), np.empty(len(v), np.uint16), load(v, 0)
    for j in range(LANES, width, LANES):
        base = lesser(base, load(v, j))
    base, cap = splat(lowest(base)), splat(np.float32(2**15))
    received, paid = 0.0, splat(0.0)
    for j in range(0, width, LANES):
        store(shifted, j, convert(lesser(load(v, j) - base, cap), np.uint16))
        paid += load(demand, j) * convert(load(shifted, j), np.float64)
    for i in range(len(rows)):
        least, start = splat(HIGHEST), rows[i] * width
        for j in range(0, width, LANES):
            least = lesser(least, load(floors, start + j) + load(shifted, j))
        u[i] = lowest(least)
        received += supply[i] * u[i]
    if received - total(paid) > cutoff:
        return received - total(paid)
    for j in range(0, width, LANES):
        least, old = splat(HIGHEST), load(shifted, j)
        for i in range(len(rows)):
            least = lesser(least, load(floors, rows[i] * width + j) + old - splat(u[i]))
        new = convert(old, np.float32) - convert(least, np.float32)
        paid = paid - load(demand, j) * convert(least, np.float64)
        store(v, j, greater(new, load(v, j) - splat(np.float32(1e30))))  # Or infinity.
    return received - total(paid)


@kernel
def _fill_gibbs(
    floors: NDArray,
    rows: NDArray,
    u: NDArray,
    v: NDArray,
    temperature: float,
    gibbs: NDArray,
) -> None:
    """Write ``exp(-reduced cost / temperature)``, roughly."""
    width, rate = len(v), splat(np.float32(1 / (16 * temperature)))
    for i in range(len(rows)):
        start, top = rows[i] * width, splat(_ONE) + splat(np.float32(u[i])) * rate
        for j in range(0, width, LANES):
            # (1 - x/16)**16 stands in for exp(-x); clipping avoids subnormals.
            x = top - (convert(load(floors, start + j), np.float32) + load(v, j)) * rate
            x = greater(x, splat(np.float32(0.25)))
            x = (x * x) * (x * x)
            store(gibbs, i * width + j, (x * x) * (x * x))


@kernel
def _sinkhorn(gibbs: NDArray, supply: NDArray, demand: NDArray) -> NDArray:
    """Return the `scaling` after four Sinkhorn steps."""
    n, width = gibbs.shape
    scaling, sums = np.ones(width, np.float32), np.zeros(width, np.float32)
    for _ in range(4):
        for i in range(0, n, 2):  # Two rows at a time, to load the columns' data once.
            second = min(i + 1, n - 1)
            p, q, x, y = i * width, second * width, splat(_ZERO), splat(_ZERO)
            for j in range(0, width, LANES):
                x += load(gibbs, p + j) * load(scaling, j)
                y += load(gibbs, q + j) * load(scaling, j)
            x = splat(np.float32(supply[i]) / total(x))
            y = splat(np.float32((second - i) * supply[second]) / total(y))
            for j in range(0, width, LANES):
                flow = load(gibbs, p + j) * x + load(gibbs, q + j) * y
                store(sums, j, load(sums, j) + flow)
        for j in range(0, width, LANES):
            wanted = convert(load(demand, j), np.float32) / load(sums, j)
            further = root(wanted / load(scaling, j))
            wanted = wanted * further * root(further)  # Over-relaxation, by 1.75.
            # In this range, products of scalings fit in single precision.
            wanted = greater(wanted, splat(np.float32(1e-9)))
            store(scaling, j, lesser(wanted, splat(np.float32(1e6))))
            store(sums, j, splat(_ZERO))
    return scaling


@kernel
def _log(x: Any) -> Any:
    """Return ``16 * (x**(1/16) - 1)``, which stands in for the logarithm."""
    return splat(np.float32(16)) * (root(root(root(root(x)))) - splat(_ONE))

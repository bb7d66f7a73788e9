"""The Plackett-Luce log-likelihood and its gradient, in the log weights.

Ballots are first reduced to distinct terms. Each choice set is a node: a single
alternative, or the disjoint union of two earlier nodes. One addition per node then
gives every set's total weight, with no subtraction that could cancel, and equal sets
are one node however many ballots have them. Each distinct tied block is one more term.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from skpref._compile import kernel
from skpref._compile._elementary import log_in_place
from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._sampling._density import TOLERANCE, find_mode
from skpref._sampling._metric import ArrayMetric, Laplace

NONE = -1
# Log weights further apart than this would underflow, and are added as logarithms.
_WIDEST_RANGE = 600.0

_LARGEST_RECURSION = 8
# A member this much stronger than the rest, in logs, wins to within rounding.
_CERTAIN = 40.0
# The quadrature's step in widths of the narrowest peak, and how far the integrand
# falls, in logs, before it ends. Each leaves an error near 1e-12.
_STEP, _NEGLIGIBLE = 0.6, 28.0
# A running product this small is moved into the logarithm, before it can underflow.
_TINY = 1e-200


class Terms(NamedTuple):
    """The nodes, the distinct tied blocks, and which of them each ballot uses.

    Terms are numbered with the nodes first, the alternatives leading, and then the
    ties. A tie is a row of its first slot, its size, and the nodes of all that it
    beats without and with itself. `of_slot` gives the node from which a slot's
    alternative was chosen, the term of the tie that begins there, or ``NONE``.
    `everyone` is the node of all alternatives.
    """

    ballots: Ballots
    children: NDArray
    ties: NDArray
    of_slot: NDArray
    everyone: int


class _Nodes(NamedTuple):
    """A hash table of sets, each known by the XOR of its members' 128-bit keys."""

    keys: NDArray
    children: NDArray
    table: NDArray
    size: NDArray


def find_terms(ballots: Ballots, stop: NDArray) -> Terms:
    """Build the terms of `ballots`."""
    m, lengths = ballots.n_alternatives, ballots.lengths
    pieces = np.minimum(m, (lengths + 1) * m.bit_length()).sum() if ballots.last else 0
    capacity = min(2 * m + int(lengths.sum()) + int(pieces), 2**m)
    nodes = _Nodes(
        np.empty((capacity, 2), np.int64),
        np.empty((capacity, 2), np.uint32),
        np.full(2 << capacity.bit_length(), NONE, np.int32),
        np.array([m]),
    )
    nodes.keys[:m] = np.random.default_rng(0).integers(-(2**63), 2**63, (m, 2))
    of_slot = np.full(len(ballots.items), NONE, np.int32)
    ties = np.empty((len(ballots.items) // 2, 4), np.int64)
    n_ties, everyone = _build(ballots, nodes, of_slot, ties, stop)

    ties, n_nodes = ties[:n_ties], nodes.size[0]
    first, inverse = group_rows(ties[:, 2], ties[:, 3])
    of_slot[ties[:, 0]] = n_nodes + inverse
    return Terms(
        ballots, nodes.children[:n_nodes].copy(), ties[first], of_slot, everyone
    )


@kernel
def _build(
    ballots: Ballots, nodes: _Nodes, of_slot: NDArray, ties: NDArray, stop: NDArray
) -> tuple[int, int]:
    """Add each ballot's sets, worst block first; return the tie count and the root."""
    m, items, blocks = ballots.n_alternatives, ballots.items, ballots.blocks
    # A binary tree over the alternatives, from which few nodes make up the unranked.
    tree, touched = np.empty(2 * m, np.int64), np.full(2 * m, NONE)
    for i in range(2 * m - 1, 0, -1):
        tree[i] = i - m if i >= m else _union(nodes, tree[2 * i], tree[2 * i + 1])

    n_ties = 0
    for row in range(len(ballots.starts) - 1):
        if stop[0]:
            break
        first, end = ballots.starts[row], ballots.starts[row + 1]
        rest = np.int64(NONE)
        if ballots.last and end - first < m:
            for piece in _unranked_subtrees(items[first:end], row, touched):
                rest = _union(nodes, rest, tree[piece])
        beaten = rest
        for slot in range(end - 1, first - 1, -1):
            rest = _union(nodes, rest, np.int64(items[slot]))
            if slot > first and blocks[slot - 1] == blocks[slot]:
                continue
            if beaten != NONE and end - slot == 1:
                of_slot[slot] = rest
            elif beaten != NONE:
                ties[n_ties, 0], ties[n_ties, 1] = slot, end - slot
                ties[n_ties, 2], ties[n_ties, 3] = beaten, rest
                n_ties += 1
            beaten, end = rest, slot
    return n_ties, tree[1]


@kernel
def _union(nodes: _Nodes, a: Any, b: Any) -> Any:
    """Return the node of two disjoint sets together, adding it if it is new."""
    if a == NONE:
        return b
    keys, children, table, size = nodes
    low, high = keys[a, 0] ^ keys[b, 0], keys[a, 1] ^ keys[b, 1]
    place = low & (len(table) - 1)
    while table[place] != NONE:
        if keys[table[place], 0] == low and keys[table[place], 1] == high:
            return np.int64(table[place])
        place = (place + 1) & (len(table) - 1)
    node = table[place] = size[0]
    size[0] += 1
    keys[node, 0], keys[node, 1] = low, high
    children[node, 0], children[node, 1] = a, b
    return node


@kernel
def _unranked_subtrees(ranked: NDArray, row: int, touched: NDArray) -> NDArray:
    """Return the largest subtrees with no ranked alternative, if any is ranked.

    So a short list among many alternatives adds a few nodes, not one for each.
    """
    m = len(touched) // 2
    found = np.empty(2 * m, np.int64)
    count = 0
    for item in ranked:
        i = m + item
        while i >= 1 and touched[i] != row:
            touched[i] = row
            found[count] = i
            count += 1
            i //= 2
    n_pieces = 0
    for i in found[:count]:
        if i > 1 and touched[i ^ 1] != row:
            found[n_pieces] = i ^ 1
            n_pieces += 1
    return found[:n_pieces]


@kernel
def term_counts(terms: Terms, voters: NDArray) -> NDArray:
    """Return the coefficient of each term's logarithm in the log-likelihood."""
    starts, items = terms.ballots.starts, terms.ballots.items
    n_nodes = len(terms.children)
    counts = np.zeros(n_nodes + len(terms.ties))
    for row in range(len(voters)):
        n_voters = voters[row]
        for slot in range(starts[row], starts[row + 1] if n_voters > 0 else 0):
            term = terms.of_slot[np.uint64(slot)]
            if term >= n_nodes:
                counts[term] += n_voters
            elif term != NONE:  # Unsigned indices need no check for being negative.
                counts[np.uint64(items[np.uint64(slot)])] += n_voters
                counts[np.uint64(term)] -= n_voters
    return counts


@kernel
def ballot_sums(terms: Terms, logs: NDArray) -> NDArray:
    """Return each ballot's log-likelihood from the logarithms of the terms."""
    starts, items = terms.ballots.starts, terms.ballots.items
    sums, n_nodes = np.empty(len(starts) - 1), len(terms.children)
    for row in range(len(sums)):
        total = 0.0
        for slot in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            term = terms.of_slot[slot]
            if 0 <= term < n_nodes:
                total += logs[np.uint64(items[slot])] - logs[term]
            elif term != NONE:
                total += logs[term]
        sums[row] = total
    return sums


class LuceDensity(NamedTuple):
    """The sum of the terms' logarithms, each times its count.

    Log weights matter only up to a shift, so that of `anchor` is held at zero, and a
    point lists the others. `evaluate` leaves the terms' logarithms in `logs`, if that
    has room, so that scoring needs no compilation of its own.
    """

    terms: Terms
    counts: NDArray
    anchor: int
    logs: NDArray = np.empty(0)

    @classmethod
    def of(cls, terms: Terms, voters: NDArray, alpha: float) -> "LuceDensity":
        """Return the posterior under a Dirichlet prior, anchored where it is surest."""
        m, counts = terms.ballots.n_alternatives, term_counts(terms, voters)
        # In log weights, the prior is alpha wins for each alternative against all.
        counts[:m] += alpha
        counts[terms.everyone] -= m * alpha
        return cls(terms, counts, int(np.abs(counts[:m]).argmax()))

    @kernel
    def evaluate(
        self, points: NDArray, want_values: bool, want_gradients: bool, stop: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return the value and the gradient at each point."""
        terms, counts, anchor, kept = self
        values, gradients = np.zeros(len(points)), np.zeros(points.shape)
        for row in range(len(points)):
            if stop[0]:
                break
            theta = unanchor(points[row], anchor)
            values[row], gradient, logs = log_density(
                theta, terms, counts, want_values, want_gradients, stop
            )
            for i in range(len(theta) - 1):
                gradients[row, i] = gradient[i + (i >= anchor)]
            for term in range(len(kept)):
                kept[term] = logs[term]
        return values, gradients

    def to_log_weights(self, points: NDArray) -> NDArray:
        """Return the logarithms of the weights, scaled to sum to one."""
        return log_softmax(np.insert(points, self.anchor, 0, axis=-1), axis=-1)

    def rough_laplace(self, stop: NDArray, tolerance: float = TOLERANCE) -> Laplace:
        """Return the mode, with each alternative's wins standing for its curvature."""
        wins = np.abs(self.counts[: self.terms.ballots.n_alternatives])
        metric = ArrayMetric.of(np.delete(wins, self.anchor) + 1)
        start = np.zeros(len(wins) - 1)
        mode = find_mode(self, start, metric, stop, tolerance=tolerance)[1]
        return Laplace(mode, metric)


@kernel
def unanchor(point: NDArray, anchor: int) -> NDArray:
    """Return all the log weights of a point of `LuceDensity`."""
    theta = np.zeros(len(point) + 1)
    for i in range(len(point)):
        theta[i + (i >= anchor)] = point[i]
    return theta


def ballot_logs(theta: NDArray, terms: Terms, stop: NDArray) -> NDArray:
    """Return each ballot's log-likelihood at the log weights `theta`."""
    counts, logs = np.ones((2, len(terms.children) + len(terms.ties)))
    point = np.delete(theta - theta.max(), top := int(theta.argmax()))[None]
    LuceDensity(terms, counts, top, logs).evaluate(point, True, False, stop)
    return ballot_sums(terms, logs)


@kernel
def log_density(
    theta: NDArray,
    terms: Terms,
    counts: NDArray,
    want_value: bool,
    want_gradient: bool,
    stop: NDArray,
) -> tuple[float, NDArray, NDArray]:
    """Return `LuceDensity` at the full log weights `theta`, and its gradient.

    Third come the logarithms of the terms, if the value is wanted.
    """
    m, children, n_nodes = len(theta), terms.children, len(terms.children)
    low = high = theta[0]
    for a in range(m):
        low, high = min(low, theta[a]), max(high, theta[a])
    in_logs = high - low > _WIDEST_RANGE
    logs, totals = np.zeros(len(counts)), np.empty(n_nodes)
    for a in range(m):
        logs[a] = theta[a] - high
        totals[a] = np.exp(logs[a])
    if in_logs:
        for node in range(m, n_nodes):
            logs[node] = np.logaddexp(logs[children[node, 0]], logs[children[node, 1]])
    else:
        for node in range(m, n_nodes):
            totals[node] = totals[children[node, 0]] + totals[children[node, 1]]
        for node in range(m, n_nodes if want_value else 0):
            logs[node] = totals[node]
        log_in_place(logs[m : n_nodes if want_value else m])

    # The derivative by each node's logarithm, handed down to its children below.
    flow = np.empty(n_nodes)
    for node in range(n_nodes):
        flow[node] = counts[node]
    log_ratios, slopes, work = np.empty(m), np.empty(m), tie_workspace()
    for tie in range(len(terms.ties)):
        count = counts[n_nodes + tie]
        if count == 0 or stop[0]:
            continue
        first, size, rest = terms.ties[tie, 0], terms.ties[tie, 1], terms.ties[tie, 2]
        members = terms.ballots.items[first : first + size]
        log_rest = logs[rest] if in_logs else np.log(totals[rest])
        for i in range(size):
            log_ratios[i] = logs[members[i]] - log_rest
        logs[n_nodes + tie] = log_tie(log_ratios[:size], slopes, work)
        for i in range(size):
            flow[members[i]] += count * slopes[i]
            flow[rest] -= count * slopes[i]

    if want_gradient and in_logs:
        for node in range(n_nodes - 1, m - 1, -1):
            left, right = children[node, 0], children[node, 1]
            flow[left] += flow[node] * np.exp(logs[left] - logs[node])
            flow[right] += flow[node] * np.exp(logs[right] - logs[node])
    elif want_gradient:  # Derivatives by the totals themselves pass down unchanged.
        for node in range(n_nodes):
            flow[node] /= totals[node]
        for node in range(n_nodes - 1, m - 1, -1):
            rate = flow[node]
            flow[children[node, 0]] += rate
            flow[children[node, 1]] += rate
        for a in range(m):
            flow[a] *= totals[a]
    value = 0.0
    for term in range(len(counts) if want_value else 0):
        value += counts[term] * logs[term]
    return value, flow[:m], logs


@kernel
def tie_workspace() -> NDArray:
    """Return the scratch array that `log_tie` needs."""
    return np.empty((3, 2**_LARGEST_RECURSION))


@kernel
def log_tie(log_ratios: NDArray, slopes: NDArray, work: NDArray) -> float:
    """Return the log-probability that a tied block beats everything after it.

    With r the members' weights relative to the rest, that is the integral over t > 0
    of ``exp(-t) * prod(1 - exp(-r * t))``. The gradient is put in `slopes`.
    """
    if len(log_ratios) <= _LARGEST_RECURSION:
        return _by_subsets(log_ratios, slopes, work)
    return _by_quadrature(log_ratios, slopes)


@kernel
def _by_subsets(log_ratios: NDArray, slopes: NDArray, work: NDArray) -> float:
    """Sum over the orders of the block, by recursion on which members are left.

    For the small ties of a best-worst survey it is four times as fast as quadrature.
    """
    n, value = len(log_ratios), 0.0
    total, chance, reach = work[0], work[1], work[2]
    full = (1 << n) - 1
    total[0] = chance[0] = 1.0
    for a in range(n):
        log_ratio = min(log_ratios[a], _CERTAIN)
        value += log_ratio  # The numerators are the same in every order.
        ratio = np.exp(log_ratio)
        for subset in range(1 << a):
            total[subset + (1 << a)] = total[subset] + ratio
        slopes[a] = 0.0
    for subset in range(1, full + 1):
        paths = 0.0
        for a in range(n):
            paths += chance[subset & ~(1 << a)] if subset >> a & 1 else 0.0
        chance[subset], reach[subset] = paths / total[subset], 0.0
    reach[full] = 1 / chance[full]
    for subset in range(full, 0, -1):
        onward = reach[subset] / total[subset]
        for a in range(n):
            if subset >> a & 1:
                reach[subset ^ (1 << a)] += onward
                slopes[a] += onward * chance[subset]
    for a in range(n):
        slopes[a] = 1 - np.exp(min(log_ratios[a], _CERTAIN)) * slopes[a]
    return value + np.log(chance[full])


@kernel
def _by_quadrature(log_ratios: NDArray, slopes: NDArray) -> float:
    """Use the trapezoid rule in log t, where the integrand is smooth and log-concave.

    The error falls exponentially with the step, which is set from the narrowest
    possible peak. The walk goes both ways from t = n + 1 until nothing is left.
    """
    n = len(log_ratios)
    step, origin = _STEP / np.sqrt(n + 2), np.log(n + 1)
    ratios, local = np.empty(n), np.empty(n)
    offset = 0.0
    for a in range(n):
        log_ratio = max(min(log_ratios[a], _CERTAIN), -_CERTAIN)
        offset += min(log_ratios[a] - log_ratio, 0.0)  # There a factor is just r * t.
        ratios[a], slopes[a] = np.exp(log_ratio), 0.0
    peak, mass = -np.inf, 0.0
    for direction in (-1, 1):
        point, value = min(direction, 0), np.inf
        while value > peak - _NEGLIGIBLE:
            s = origin + point * step
            t = np.exp(s)
            value, product = s - t, 1.0
            for a in range(n):
                x = ratios[a] * t
                factor = -np.expm1(-x) if x < _CERTAIN else 1.0
                local[a] = x * (1 - factor) / factor
                product *= factor
                if product < _TINY:
                    value, product = value + np.log(product), 1.0
            value += np.log(product)
            kept = np.exp(min(peak - value, 0.0))
            peak = max(peak, value)
            density = np.exp(value - peak)
            mass = mass * kept + density
            for a in range(n):
                slopes[a] = slopes[a] * kept + density * local[a]
            point += direction
    for a in range(n):
        slopes[a] /= mass
    return offset + peak + np.log(mass * step)

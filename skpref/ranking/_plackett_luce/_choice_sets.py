"""Reduce ballots to the distinct terms of the Plackett-Luce likelihood.

Each choice set is a node: a single alternative, or the disjoint union of two earlier
nodes. One addition per node then gives every set's total weight, with no subtraction
that could cancel, and equal sets are one node however many ballots have them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows

NONE = -1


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
            for piece in _unranked(items[first:end], row, touched):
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
def _unranked(ranked: NDArray, row: int, touched: NDArray) -> NDArray:
    """Return the largest subtrees with no ranked alternative, if any is ranked."""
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
    starts, items, n_nodes = (
        terms.ballots.starts,
        terms.ballots.items,
        len(terms.children),
    )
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
    starts, items, n_nodes = (
        terms.ballots.starts,
        terms.ballots.items,
        len(terms.children),
    )
    out = np.empty(len(starts) - 1)
    for row in range(len(out)):
        total = 0.0
        for slot in range(starts[row], starts[row + 1]):
            term = terms.of_slot[np.uint64(slot)]
            if term >= n_nodes:
                total += logs[term]
            elif term != NONE:
                total += logs[np.uint64(items[np.uint64(slot)])] - logs[np.uint64(term)]
        out[row] = total
    return out

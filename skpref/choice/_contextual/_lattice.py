"""Ballots as choices that depend on the choices before them.

The order within a tied block then changes the later utilities, so the block has no
closed form as it has under Plackett-Luce. Its orders are summed by the forward-backward
algorithm on a lattice: a node is what a voter has chosen so far, and an edge is one
more choice. An edge is named by its cell, its place in a flattened array of options by
situations.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._parallel import raise_if_stopped
from skpref.choice._logit import Choices
from skpref.choice._stages import Situations, Stages, block_matrix, open_blocks

# The largest tied block, which has about 1,000 situations.
MAX_BLOCK = 8
# Tied blocks may add this many utilities to a likelihood. An array of them is 160 MB.
MAX_TIED_CELLS = 20_000_000


class Level(NamedTuple):
    """The edges of every ballot's n-th choice, sorted by the node that they reach.

    They reach the nodes `nodes`, and those into each begin at an entry of `starts`.
    """

    sources: NDArray
    targets: NDArray
    cells: NDArray
    starts: NDArray
    nodes: slice


class Lattice(NamedTuple):
    """Ballots with ties. All start from node 0, and each has its own node in `ends`."""

    levels: list[Level]
    ends: NDArray
    voters: NDArray

    def log_likelihoods(self, log_shares: NDArray) -> NDArray:
        """Score each ballot under each point's log-probabilities of the options."""
        return self._reach(log_shares)[:, self.ends]

    def expect(self, log_shares: NDArray) -> tuple[NDArray, NDArray]:
        """Score the ballots, and return how often each cell is expected to be used."""
        reach, counts = self._reach(log_shares), np.zeros(log_shares.shape)
        for logs, cells, out in zip(reach, log_shares, counts, strict=True):
            cells, out, flow = cells.ravel(), out.reshape(-1), np.zeros(len(logs))
            flow[self.ends] = self.voters
            for level in reversed(self.levels):
                paths = logs[level.sources] + cells[level.cells] - logs[level.targets]
                carried = flow[level.targets] * np.exp(paths)
                np.add.at(flow, level.sources, carried)
                np.add.at(out, level.cells, carried)
        return reach[:, self.ends], counts

    def _reach(self, log_shares: NDArray) -> NDArray:
        """Return the log-probability of passing through each node."""
        cells = log_shares.reshape(len(log_shares), -1)
        reach = np.zeros((len(cells), self.levels[-1].nodes.stop))
        for level in self.levels:
            paths = reach.take(level.sources, 1) + cells.take(level.cells, 1)
            reach[:, level.nodes] = np.logaddexp.reduceat(paths, level.starts, axis=1)
        return reach


def unfold(ballots: Ballots, voters: NDArray, kinds: NDArray, stop: NDArray) -> Stages:
    """List the situations that ballots pass through, and the choices made there.

    `kinds` numbers whatever else utilities depend on, such as a ballot's length.
    Ballots of one kind share a situation if they were shown the same alternatives and
    have chosen the same ones, and the same one last.
    """
    n, m = len(voters), ballots.n_alternatives
    blocks, shown = block_matrix(ballots)
    sizes = open_blocks(ballots)
    check_ties(ballots)
    n_stages, tied = sizes.sum(axis=1), sizes.max(axis=1) > 1

    active = np.flatnonzero(n_stages)
    states = Situations(active, np.zeros((len(active), m), bool), -np.ones_like(active))
    nodes, n_nodes = np.zeros_like(active), 1
    found, levels, ends = [states.select(active[:0])], [], np.zeros(n, np.int64)
    owners, options, places, n_found = [active[:0]], [active[:0]], [active[:0]], 0
    for stage in range(n_stages.max(initial=0)):
        raise_if_stopped(stop)
        who = states.ballots
        first, where = group_rows(
            states.chosen, shown[who], kinds[who], states.previous
        )
        found.append(states.select(first))
        where, n_found = where + n_found, n_found + len(first)

        block = ballots.blocks[ballots.starts[who] + stage]
        source, option = np.nonzero((blocks[who] == block[:, None]) & ~states.chosen)
        states = states.select(source)
        who = states.ballots
        going = n_stages[who] > stage + 1
        states.chosen[np.arange(len(who)), option] = True
        states.previous[:] = np.where(going, option, -1)

        certain = np.bincount(who)[who] == 1
        plain, edges = np.flatnonzero(certain), np.flatnonzero(~certain)
        owners.append(who[plain])
        options.append(option[plain])
        places.append(where[source[plain]])
        targets = nodes[source]
        if len(edges):
            reached = states.select(edges)
            kept, target = group_rows(reached.chosen, reached.ballots, reached.previous)
            targets[edges] = n_nodes + target
            edges, kept = edges[np.argsort(target, kind="stable")], edges[kept]
            starts = np.flatnonzero(np.diff(targets[edges], prepend=-1))
            cells = np.stack([option[edges], where[source[edges]]])
            span = slice(n_nodes, n_nodes + len(kept))
            sources = nodes[source[edges]]
            levels.append(Level(sources, targets[edges], cells, starts, span))
            ends[who[kept]], n_nodes = targets[kept], span.stop
            plain = np.concatenate([plain, kept])
        onward = plain[going[plain]]
        states, nodes = states.select(onward), targets[onward]

    situations = Situations(*map(np.concatenate, zip(*found, strict=True)))
    available = np.ascontiguousarray((shown[situations.ballots] & ~situations.chosen).T)
    owner = np.concatenate(owners)
    cells = np.concatenate(options) * n_found + np.concatenate(places)
    counts = np.zeros((m, n_found))
    np.add.at(counts.reshape(-1), cells, voters[owner])
    levels = [x._replace(cells=x.cells[0] * n_found + x.cells[1]) for x in levels]
    ties = Lattice(levels, ends[tied], voters[tied]) if levels else None
    choices = Choices(counts, available, ties)
    return Stages(situations, choices, n, np.flatnonzero(tied), owner, cells)


def check_ties(ballots: Ballots) -> None:
    """Refuse ties that would take too long to sum over."""
    sizes = open_blocks(ballots)
    sizes = sizes[sizes > 1]
    remedy = "Use PlackettLuceEstimator, which takes ties of any size and number."
    if sizes.max(initial=0) > MAX_BLOCK:
        raise ValueError(
            f"A ballot ties {sizes.max()} alternatives above others, more than the "
            f"limit of {MAX_BLOCK}. {remedy}"
        )
    count = (2**sizes * sizes / 2).sum()
    most = MAX_TIED_CELLS // ballots.n_alternatives
    if count > most:
        raise ValueError(
            f"The orders of the tied blocks pass through {count:,.0f} situations, more "
            f"than the limit of {most:,} for {ballots.n_alternatives} alternatives. "
            f"{remedy}"
        )

"""Rankings as choices: a voter picks one alternative after another from those left."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref.choice._logit import Choices, softmax
from skpref.choice._ties import Level, Ties

# The largest tied block, without and with memory: either has about 1,000 situations.
MAX_BLOCK, MAX_BLOCK_WITH_MEMORY = 10, 8
# Tied blocks may add this many utilities to a likelihood. An array of them is 160 MB.
MAX_TIED_CELLS = 20_000_000


class Situations(NamedTuple):
    """Where a voter may stand, a row each.

    `ballots` names one ballot that gets there. `chosen` marks the alternatives already
    taken, and `previous` is the last of them: -1 at first, and always without memory.
    """

    ballots: NDArray
    chosen: NDArray
    previous: NDArray

    def select(self, rows: NDArray) -> "Situations":
        """Return some of the situations."""
        return Situations(self.ballots[rows], self.chosen[rows], self.previous[rows])


class Stages(NamedTuple):
    """The choices behind some ballots. Option k is alternative k.

    The ballot ``owners[i]`` is known to have made the choice ``cells[i]``. Those marked
    `tied` made further ones, which are in ``choices.ties``.
    """

    situations: Situations
    choices: Choices
    tied: NDArray
    owners: NDArray
    cells: NDArray

    def log_likelihoods(self, utilities: NDArray) -> NDArray:
        """Score each ballot, given utilities with axes (option, situation)."""
        logs = utilities - softmax(utilities, self.choices.available)[1]
        scores = np.zeros(len(self.tied))
        np.add.at(scores, self.owners, logs.ravel()[self.cells])
        if self.choices.ties is not None:
            scores[self.tied] += self.choices.ties.log_likelihoods(logs[None])[0]
        return scores


def unfold(ballots: Ballots, voters: NDArray, kinds: NDArray, memory: bool) -> Stages:
    """List the situations that ballots pass through, and the choices made there.

    `kinds` numbers whatever else utilities depend on, such as a voter's features.
    Ballots of one kind share a situation if they were shown the same alternatives and
    have chosen the same ones and, with `memory`, the same one last.
    """
    n, m = len(voters), ballots.n_alternatives
    rows = np.repeat(np.arange(n), ballots.lengths)
    blocks = np.zeros((n, m), np.int16)
    blocks[rows, ballots.items] = ballots.blocks
    shown = (blocks > 0) | ballots.last
    sizes = open_blocks(ballots)
    check_ties(ballots, memory)
    n_stages, tied = sizes.sum(axis=1), sizes.max(axis=1) > 1

    active = np.flatnonzero(n_stages)
    states = Situations(active, np.zeros((len(active), m), bool), -np.ones_like(active))
    nodes, n_nodes = np.zeros_like(active), 1
    found, levels, ends = [states.select(active[:0])], [], np.zeros(n, np.int64)
    owners, options, places, n_found = [active[:0]], [active[:0]], [active[:0]], 0
    for stage in range(n_stages.max(initial=0)):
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
        states.previous[:] = np.where(going & memory, option, -1)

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
    ties = Ties(levels, ends[tied], voters[tied]) if levels else None
    return Stages(situations, Choices(counts, available, ties), tied, owner, cells)


def check_ties(ballots: Ballots, memory: bool) -> None:
    """Refuse ties that would take too long to sum over."""
    sizes = open_blocks(ballots)
    sizes, limit = sizes[sizes > 1], MAX_BLOCK_WITH_MEMORY if memory else MAX_BLOCK
    remedy = "Use PlackettLuceEstimator, which takes ties of any size and number."
    if sizes.max(initial=0) > limit:
        raise ValueError(
            f"A ballot ties {sizes.max()} alternatives above others, more than the "
            f"limit of {limit}. {remedy}"
        )
    count = (2**sizes * (sizes / 2 if memory else 1)).sum()
    most = MAX_TIED_CELLS // ballots.n_alternatives
    if count > most:
        raise ValueError(
            f"The orders of the tied blocks pass through {count:,.0f} situations, more "
            f"than the limit of {most:,} for {ballots.n_alternatives} alternatives. "
            f"{remedy}"
        )


def open_blocks(ballots: Ballots) -> NDArray:
    """Return the size of each ballot's blocks, but 0 for one with nothing below it."""
    lengths, m = ballots.lengths, ballots.n_alternatives
    rows = np.repeat(np.arange(len(lengths)), lengths)
    sizes = np.bincount(rows * m + ballots.blocks - 1, minlength=len(lengths) * m)
    sizes = sizes.reshape(-1, m)
    n_shown = m if ballots.last else lengths[:, None]
    return np.where(sizes.cumsum(axis=1) < n_shown, sizes, 0)

"""The contextual model's likelihood and prior, and the limits on its ballots.

The order within a tied block changes the later utilities, so the block has no closed
form as it has under Plackett-Luce. Its orders are summed by the forward-backward
algorithm on a lattice: a node is what a voter has chosen so far, and an edge is one
more choice. An edge is named by its cell, its place in a flattened array of options by
situations.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import comb

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._memory import require_memory
from skpref._parallel import raise_if_stopped
from skpref._sampling._builder import build_chain
from skpref._sampling._metric import ArrayMetric, Metric
from skpref._sampling._posterior import Factor, Posterior, Prior
from skpref._sampling._smooth import SmoothChain
from skpref.choice._contextual._utilities import ContextDesign, Effects, row_kinds
from skpref.choice._logit import Choices, Likelihood
from skpref.choice._stages import Situations, Stages, block_matrix, open_blocks

# The largest tied block, which has about 1,000 situations.
MAX_BLOCK = 8
# Tied blocks may add this many utilities to a likelihood. An array of them is 160 MB.
MAX_TIED_CELLS = 20_000_000

# 50 alternatives have 17,600 parameters, whose default draws take 280 MB.
MAX_ALTERNATIVES = 50
# Situations times alternatives, and about the memory that a fit takes for each.
MAX_CELLS, _BYTES_PER_CELL = 20_000_000, 100
# Ballots are scored in chunks of about this many utilities.
_CHUNK_CELLS = 2**22

# Where the learning of scales starts, and what stands if the data say nothing.
_BIAS_SCALE, _EFFECT_SCALE = 2.0, 0.1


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

    def expect(self, log_shares: NDArray) -> tuple[NDArray, NDArray]:
        """Score the ballots, and return how often each cell is expected to be used."""
        table = log_shares.reshape(len(log_shares), -1)
        # Forward: the log-probability of passing through each node.
        reach = np.zeros((len(table), self.levels[-1].nodes.stop))
        for level in self.levels:
            paths = reach.take(level.sources, 1) + table.take(level.cells, 1)
            reach[:, level.nodes] = np.logaddexp.reduceat(paths, level.starts, axis=1)
        counts, flows = np.zeros_like(table), np.zeros(reach.shape)
        flow: Any
        flows[:, self.ends] = self.voters
        for logs, cells, out, flow in zip(reach, table, counts, flows, strict=True):
            for level in reversed(self.levels):
                paths = logs[level.sources] + cells[level.cells] - logs[level.targets]
                carried = flow[level.targets] * np.exp(paths)
                np.add.at(flow, level.sources, carried)
                np.add.at(out, level.cells, carried)
        return reach[:, self.ends], counts.reshape(log_shares.shape)


def unfold(ballots: Ballots, voters: NDArray, stop: NDArray) -> Stages:
    """List the situations that ballots pass through, and the choices made there.

    Ballots of one length share a situation if they were shown the same alternatives and
    have chosen the same ones, and the same one last.
    """
    n, m = len(voters), ballots.n_alternatives
    blocks, shown = block_matrix(ballots)
    sizes = open_blocks(ballots)
    n_stages, tied = sizes.sum(axis=1), sizes.max(axis=1) > 1

    active = np.flatnonzero(n_stages)
    states = Situations(active, np.zeros((len(active), m), bool), -np.ones_like(active))
    nodes, n_nodes = np.zeros_like(active), 1
    found, levels, ends = [states.select(active[:0])], [], np.zeros(n, np.int64)
    owners, options, places, n_found = [active[:0]], [active[:0]], [active[:0]], 0
    for stage in range(n_stages.max(initial=0)):
        raise_if_stopped(stop)
        who = states.ballots
        keys = states.chosen, shown[who], ballots.lengths[who], states.previous
        first, where = group_rows(*keys)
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


def check_alternatives(m: int) -> None:
    """Refuse more alternatives than the model can hold."""
    if m > MAX_ALTERNATIVES:
        raise ValueError(
            f"{m:,} alternatives are more than the contextual model's limit of "
            f"{MAX_ALTERNATIVES}. Use PlackettLuceEstimator, or a RankingMixture of it."
        )


def check_size(ballots: Ballots) -> None:
    """Refuse ballots that are past the limits, before any work is done on them."""
    m = ballots.n_alternatives
    check_ties(ballots)
    stages = np.arange(m)
    reaching = (open_blocks(ballots).sum(axis=1)[:, None] > stages).sum(axis=0)
    n_forms = len(ballots.forms().distinct()[0].lengths)
    possible = n_forms * comb(m, stages) * np.maximum(stages, 1)
    count = np.minimum(reaching, possible).sum()
    if count > MAX_CELLS // m:
        raise ValueError(
            f"The ballots hold up to {count:,.0f} distinct choices, more than the "
            f"contextual model's limit of {MAX_CELLS // m:,} for {m} alternatives. Fit "
            "a random sample of the voters, or use PlackettLuceEstimator."
        )
    require_memory(
        _BYTES_PER_CELL * count * m,
        f"A contextual fit of up to {count:,.0f} distinct choices",
        "Fit a random sample of the voters, or use PlackettLuceEstimator.",
    )


def rows_in_use(ballots: Ballots) -> NDArray:
    """Mark the rows of the table that the ballots can tell from the others."""
    m, sizes = ballots.n_alternatives, open_blocks(ballots)
    n_stages = sizes.sum(axis=1)
    # An alternative has an effect if a choice is made after it, on some ballot.
    owners = np.repeat(np.arange(len(n_stages)), ballots.lengths)
    starts = sizes.cumsum(axis=1) - sizes
    followed = starts[owners, ballots.blocks - 1] + 1 < n_stages[owners]
    chosen = np.isin(np.arange(m), ballots.items[followed])
    stages = np.arange(m) < n_stages.max()
    lengths = np.isin(np.arange(m + 1), ballots.lengths[n_stages > 0])
    stages, lengths = (marks & (marks.sum() > 1) for marks in (stages, lengths))
    # After one choice only, the set chosen says no more than the previous choice.
    later, by_length = chosen & stages[2:].any(), chosen & lengths.any()
    marks = [True], stages, later, later, chosen, later, by_length, lengths
    return np.concatenate(marks)


def likelihoods(
    ballots: Ballots, voters: NDArray, rows: NDArray, stop: NDArray
) -> list[Likelihood]:
    """Return that of the ballots without ties, which is quicker, and of any others."""
    tied, parts = (open_blocks(ballots) > 1).any(axis=1), []
    for which in np.unique(tied):
        members = np.flatnonzero(tied == which)
        some = ballots.select(members)
        stages = unfold(some, voters[members], stop)
        design = ContextDesign(stages, some.lengths, rows)
        parts.append(Likelihood(stages.choices, design))
    return parts


def log_likelihoods(table: NDArray, ballots: Ballots, stop: NDArray) -> NDArray:
    """Score each ballot under a whole table of effects."""
    check_ties(ballots)
    n, m = len(ballots.lengths), ballots.n_alternatives
    scores, step = np.zeros(n), 1 + _CHUNK_CELLS // m**2
    for first in range(0, n, step):
        if stop[0]:
            break
        members = np.arange(first, min(first + step, n))
        some = ballots.select(members)
        stages = unfold(some, np.ones(len(members)), stop)
        design = ContextDesign(stages, some.lengths, np.ones(len(table), dtype=bool))
        scores[members] = stages.log_likelihoods(design.utilities(table[None])[0])
    return scores


def contextual_chain(
    ballots: Ballots,
    voters: NDArray,
    rows: NDArray,
    scale: float | None,
    rng: Generator,
    stop: NDArray,
) -> SmoothChain:
    """Return a chain on some `rows` of the table, with a scale for each kind of effect.

    The scale of the biases is learned, and so are the others unless `scale` is given.
    """
    m = ballots.n_alternatives
    kinds = row_kinds(m)[rows].repeat(m)
    factors = [Factor(kinds == 0, _BIAS_SCALE, "evidence")]
    for kind, name in enumerate(Effects._fields[1:], 1):
        # Up to m effects of those chosen add up in one utility.
        guess = _EFFECT_SCALE / np.sqrt(m if name == "chosen" else 1)
        factors.append(
            Factor(kinds == kind, scale or guess, None if scale else "evidence")
        )
    parts, prior = likelihoods(ballots, voters, rows, stop), Prior(len(kinds), factors)
    posterior = Posterior(parts, prior, BlockMetric)
    return build_chain(posterior, np.zeros(len(kinds)), "auto", None, rng, stop)


def mean_utilities(
    posterior: Posterior, mode: NDArray, draws: NDArray, stop: NDArray
) -> NDArray:
    """Return the biases that best stand in for each draw, with all effects at zero."""
    precision = bias_precision(posterior, mode, stop)
    biases = precision[:, : len(precision)]
    return draws @ np.linalg.lstsq(biases, precision, rcond=None)[0].T


def whole_tables(draws: NDArray, rows: NDArray) -> NDArray:
    """Return whole tables, without the parts that change no probability.

    These are an alternative's effects on itself, and the mean of each row.
    """
    m, shape = draws.shape[-1] // rows.sum(), draws.shape[:-1]
    matters = np.ones((len(rows), m), dtype=bool)
    for block in Effects.of(matters)[2:-1]:  # Those with a row for each alternative.
        np.fill_diagonal(block, False)
    tables = np.zeros((*shape, *matters.shape))
    tables[..., rows, :] = draws.reshape(*shape, -1, m)
    tables -= tables.mean(axis=-1, keepdims=True, where=matters)
    tables *= matters
    return tables


class BlockMetric(Metric):
    """A normal approximation without the whole Hessian, which can take gigabytes.

    For 1,000 ballots on 20 alternatives it makes a fit three times as fast. Most of the
    Hessian lies in one block for each alternative's column of the table. The blocks
    misjudge two kinds of direction, which are treated exactly: the biases, and adding
    one number to a whole row, which changes no probability.

    With B the covariance root of the blocks alone, V the exact directions, H the
    curvature, R a root of the covariance of their coefficients, and U an orthonormal
    basis of their whitened span, C is ``B + V R (U' - R' V' H B)``. That gives V its
    true variance, uncorrelated with the rest.
    """

    def __init__(self, posterior: Posterior, point: NDArray, stop: NDArray) -> None:
        by_bias = bias_precision(posterior, point, stop)
        m = len(by_bias)
        self.blocks, self.inverses = _block_roots(posterior, point, m, stop)
        n = self.blocks.shape[1]
        directions = np.vstack([np.eye(m, n * m), np.eye(n)[1:].repeat(m, axis=1)])
        curved = np.vstack([by_bias, directions[m:] * posterior.prior.precision])
        root = ArrayMetric.of(curved @ directions.T).root
        self.whitened = _by_column(self.inverses, directions)
        pulled = _by_column(self.blocks.mT, curved)
        self.correction = root @ (np.linalg.qr(self.whitened.T).Q.T - root.T @ pulled)

    def unwhiten(self, z: NDArray) -> NDArray:
        """Multiply by C."""
        m, along = len(self.blocks), z @ self.correction.T
        tables = _by_column(self.blocks, z).reshape(*z.shape[:-1], -1, m)
        tables[..., 0, :] += along[..., :m]
        tables[..., 1:, :] += along[..., m:, None]
        return tables.reshape(z.shape)

    def pull_back(self, gradients: NDArray) -> NDArray:
        """Multiply by the transpose of C."""
        tables = gradients.reshape(*gradients.shape[:-1], -1, len(self.blocks))
        along = np.concatenate([tables[..., 0, :], tables[..., 1:, :].sum(axis=-1)], -1)
        return _by_column(self.blocks.mT, gradients) + along @ self.correction

    def whiten(self, deviations: NDArray) -> NDArray:
        """Undo `unwhiten`, by the Woodbury identity."""
        z = _by_column(self.inverses, deviations)
        core = np.eye(len(self.whitened)) + self.correction @ self.whitened.T
        return z - np.linalg.solve(core, self.correction @ z.T).T @ self.whitened

    def variances(self) -> NDArray:
        """Return the diagonal of the blocks' covariance."""
        return (self.blocks**2).sum(axis=2).T.ravel()


def bias_precision(posterior: Posterior, point: NDArray, stop: NDArray) -> NDArray:
    """Return the biases' rows of minus the Hessian."""
    likelihoods: Any = posterior.likelihoods
    m = len(likelihoods[0].choices.counts)
    rows = np.eye(m, len(point)) * posterior.prior.precision
    for likelihood in likelihoods:
        totals, shares = likelihood.totals_and_shares(point)
        for a in range(m):
            raise_if_stopped(stop)
            slopes = -totals * shares[a] * shares
            slopes[a] += totals * shares[a]
            rows[a] += likelihood.design.pull_back(slopes[None])[0]
    return rows


def _block_roots(
    posterior: Posterior, point: NDArray, m: int, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the blocks' covariance roots and their inverses, by alternative."""
    blocks = np.array([np.diag(x) for x in posterior.prior.precision.reshape(-1, m).T])
    likelihood: Any
    for likelihood in posterior.likelihoods:
        totals, shares = likelihood.totals_and_shares(point)
        for block, share in zip(blocks, shares, strict=True):
            raise_if_stopped(stop)
            block += likelihood.design.gram(totals * share * (1 - share))
    metrics = [ArrayMetric.of(block) for block in blocks]
    return np.array([x.root for x in metrics]), np.array([x.inverse for x in metrics])


def _by_column(blocks: NDArray, points: NDArray) -> NDArray:
    """Multiply each column of each point's table by its own block."""
    tables = points.reshape(-1, blocks.shape[1], len(blocks))
    return (blocks @ np.ascontiguousarray(tables.T)).T.reshape(points.shape)

"""The exact Mallows likelihood where it has no closed form, as a product of terms.

A term is a ballot's sum over the rankings that agree with it. Under a distance that
adds up by places, a full ballot falls apart: its untied alternatives go into one table
of costs, and each tied block is a term that many ballots may share.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack
from scipy.special import xlogy

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.ranking._mallows._distance import Distance, Tables
from skpref.ranking._mallows._model import Mallows, Variant
from skpref.ranking._mallows._place_distances import Placewise

# The most work for the sum of one ballot, which then takes about 10 ms.
MAX_WORK = 5_000_000
# The most places in hidden rankings that are sampled. An iteration then takes a second.
MAX_PLACES = 10_000_000
# The offset of a term that is ranked within itself: a subset under "unknown".
SUBSET = -1
# Hidden sums are remembered by their ranks if there are at most so many codes for each
# ballot, and in all. Longer ballots than the last number never have one. That makes a
# fit of 3,000 triples among 10 alternatives four times as fast.
_CODES_PER_BALLOT, _MOST_CODES, _MOST_CODED = 200, 2**17, 10


class _Fields(NamedTuple):
    distance: Distance
    ballots: Ballots
    offsets: NDArray
    n_summed: int


class Terms(_Fields):
    """Each of `ballots` fills the places from its offset on.

    The first `n_summed` have sums that depend on both the centre and phi.
    """

    @kernel
    def weigh(
        self, term: int, centre: NDArray, scratch: NDArray, tables: Tables
    ) -> tuple[int, float]:
        """Return a term's least distance and its log sum. `centre` counts from 0."""
        ballots, distance, offset = self.ballots, self.distance, self.offsets[term]
        first, last = ballots.starts[term], ballots.starts[term + 1]
        ranks, in_centre = scratch[0][: last - first], scratch[1]
        for i in range(len(ranks)):
            item = np.uint64(ballots.items[np.uint64(first + i)])
            ranks[i] = in_centre[i] = centre[item]
        for i in range(len(ranks) if offset == SUBSET else 0):
            own, ahead = in_centre[i], 0
            for j in range(len(ranks)):
                ahead += in_centre[j] < own
            ranks[i] = ahead
        blocks = ballots.blocks[first:last]
        return type(distance).tied_sum(distance, ranks, blocks, max(offset, 0), tables)


class HiddenTerms(Terms):
    """Each of `ballots` is part of a full ranking."""

    @kernel
    def weigh(
        self, term: int, centre: NDArray, scratch: NDArray, tables: Tables
    ) -> tuple[int, float]:
        """Return a term's least distance and its log sum. `centre` counts from 0."""
        ballots, distance = self.ballots, self.distance
        first, last = ballots.starts[term], ballots.starts[term + 1]
        ranks, blocks = scratch[0][: last - first], ballots.blocks[first:last]
        best = len(centre) if distance.is_movable else 0
        for i in range(len(ranks)):
            ranks[i] = centre[ballots.items[first + i]]
            best = min(best, ranks[i])
        # Short strict ballots have few patterns of ranks, so each is summed once.
        known, code = tables.known, 0
        for i in range(len(ranks)):
            ranks[i] -= best
            code = min(code * (len(centre) + 1) + ranks[i] + 1, len(known))
        is_short = code < len(known) and blocks[-1] == len(blocks)
        if is_short and known[code, 0]:
            return int(known[code, 0]) - 1, known[code, 1]
        least, log_sum = type(distance).hidden_sum(distance, ranks, blocks, tables)
        if is_short:
            known[code, 0], known[code, 1] = least + 1, log_sum
        return least, log_sum


@kernel
def weigh_terms(
    terms: Terms, centre: NDArray, tables: Tables, n: int, stop: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the least distances of the first `n` terms, and the logs of the factors.

    Those are the sums of the first `n_summed` terms, and then the normalisers.
    """
    least, logs = np.zeros(n), np.zeros(terms.n_summed + len(tables.log_z))
    scratch = np.empty((2, len(centre)), np.int64)
    for term in range(n):
        if stop[0]:
            break
        least[term], log_sum = type(terms).weigh(terms, term, centre, scratch, tables)
        if term < terms.n_summed:
            logs[term] = log_sum
    for size in range(len(tables.log_z)):
        logs[terms.n_summed + size] = tables.log_z[size]
    return least, logs


class Likelihood(ABC):
    """A ballot's probability is a power of phi times a product of factors.

    `exponents` has a row for each ballot and a column for each factor of `weigh_terms`.
    """

    terms: Terms
    exponents: csr_array

    @abstractmethod
    def least_distances(self, centre: NDArray, stop: NDArray) -> NDArray:
        """Return each ballot's power of phi. `centre` counts from 0."""

    def log_likelihoods(self, model: Mallows, stop: NDArray) -> NDArray:
        """Score each ballot."""
        terms, centre = self.terms, model.centre - 1
        tables = terms.distance.tabulate(model.log_phi)
        logs = tables.log_z
        if terms.n_summed:
            logs = weigh_terms(terms, centre, tables, terms.n_summed, stop)[1]
        least = self.least_distances(centre, stop)
        return self.exponents @ logs + xlogy(least, model.phi)


def ratios(fields: NDArray, rows: NDArray, pools: NDArray, size: int) -> csr_array:
    """Return the normalisers' exponents: -1 for a field, 1 for each of `pools`."""
    cells = np.r_[: len(fields), rows], np.r_[fields, pools]
    signs = np.repeat([-1.0, 1.0], [len(fields), len(rows)]) * (cells[1] > 1)
    exponents = csr_array((signs, cells), (len(fields), size + 1))
    exponents.eliminate_zeros()
    return exponents


class TermLikelihood(Likelihood):
    """Some ballots as terms and untied places.

    `uses` has a row for each ballot and a column for each term. `places` has a column
    for each alternative and place, and marks those that full ballots fix.
    """

    def __init__(self, variant: Variant, ballots: Ballots) -> None:
        m = ballots.n_alternatives
        check_size(variant, ballots)
        distance = variant.distance_for(ballots)
        self.ballots = ballots = ballots.with_last_block()
        lengths, n_blocks = ballots.lengths, ballots.n_blocks
        n, full = len(lengths), (lengths == m) & (n_blocks > 1)

        rows, slots, sizes = ballots.block_spans()
        offsets, alone = slots - ballots.starts[rows], full[rows] & (sizes == 1)
        cells = m * ballots.items[slots[alone]].astype(np.int64) + offsets[alone]
        self.places = csr_array((np.ones(len(cells)), (rows[alone], cells)), (n, m * m))

        self.costs = np.zeros((0, 0))
        if isinstance(distance, Placewise) and full.any() and not variant.hidden:
            self.costs = distance.costs()
        split = full & (len(self.costs) > 0)
        tied = split[rows] & (sizes > 1)
        pieces, shared = _cut(ballots, slots[tied], sizes[tied], offsets[tied])
        firsts = pieces.blocks[pieces.starts[:-1]] - 1
        n_codes = (m + 1.0) ** min(lengths.max(), _MOST_CODED)
        if variant.hidden and n_codes <= min(_CODES_PER_BALLOT * n, _MOST_CODES):
            distance = distance._replace(n_known=int(n_codes))
        whole = np.flatnonzero((n_blocks > 1) & ~split)
        pools = distance.pool_sizes(ballots) * (n_blocks > 1) * (not variant.hidden)
        summed = variant.hidden | ((n_blocks < lengths) & (pools == 0))[whole]
        # Loops over ballots of equal length are predicted better.
        whole = whole[np.lexsort((lengths[whole], ~summed))]
        n_pieces, parts = len(pieces.lengths), _join(pieces, ballots.select(whole))
        within = np.where(full[whole] | variant.hidden, 0, SUBSET)
        offsets, n_summed = np.r_[firsts, within], n_pieces + int(summed.sum())
        kind = HiddenTerms if variant.hidden else Terms
        self.terms = kind(distance, parts, offsets.astype(np.int64), n_summed)
        users = np.r_[rows[tied], whole]
        used = np.r_[shared, n_pieces + np.arange(len(whole))]
        self.uses = csr_array((np.ones(len(used)), (users, used)), (n, len(offsets)))
        fields = (n_blocks > 1) * (m if variant.hidden else lengths)
        normalisers = ratios(fields, np.arange(n), pools, distance.size)
        self.exponents = hstack([self.uses[:, :n_summed], normalisers], "csr")
        work = distance.hidden_work if variant.hidden else distance.tied_work
        self.work = work(parts)

    def least_distances(self, centre: NDArray, stop: NDArray) -> NDArray:
        terms, tables = self.terms, self.terms.distance.tabulate(0.0)
        least = weigh_terms(terms, centre, tables, len(terms.offsets), stop)[0]
        untied = self.places @ self.costs[centre].ravel() if len(self.costs) else 0
        return self.uses @ least + untied


def ballot_work(variant: Variant, ballots: Ballots) -> NDArray:
    """Return the work of each ballot's exact sum."""
    distance, listed = variant.distance_for(ballots), ballots.with_last_block()
    work = (distance.hidden_work if variant.hidden else distance.tied_work)(listed)
    return np.where(listed.n_blocks > 1, work, 0.0)


def check_size(variant: Variant, ballots: Ballots) -> None:
    """Refuse ballots whose exact sums would take too long."""
    m, name = ballots.n_alternatives, variant.kind.name
    variant.check_alternatives(m)
    variant.distance_for(ballots)
    if issubclass(variant.kind, Placewise) and not variant.hidden:
        return
    work = ballot_work(variant, ballots)
    if work.max() <= MAX_WORK:
        return
    worst = work.argmax()
    ballot = (
        f"A ballot that ranks {ballots.lengths[worst]} of {m} alternatives in "
        f"{ballots.n_blocks[worst]} blocks agrees with too many full rankings to sum "
        f"under distance={name!r}: it is past the limit of {MAX_WORK:,} steps."
    )
    if not variant.hidden:
        raise ValueError(f"{ballot} Use another distance, or break some of its ties.")
    raise ValueError(
        f"{ballot} With unranked='hidden', a single MallowsEstimator samples a ranking "
        "for each voter instead, if sample_weight holds whole numbers and voters times "
        f"alternatives are within the limit of {MAX_PLACES:,}: round the weights, or "
        "fit a sample of the voters. With distance='kendall' it can score any ballot. "
        "PlackettLuceEstimator has no such limits."
    )


def _cut(
    ballots: Ballots, slots: NDArray, sizes: NDArray, offsets: NDArray
) -> tuple[Ballots, NDArray]:
    """Return the distinct ones of some blocks, and each block's place among them.

    A block's number is set to its first place, from 1.
    """
    starts = np.r_[0, sizes.cumsum()]
    items = ballots.items[np.arange(starts[-1]) + (slots - starts[:-1]).repeat(sizes)]
    numbers = (offsets + 1).astype(np.int16).repeat(sizes)
    blocks = ballots._replace(starts=starts, items=items, blocks=numbers)
    return blocks.distinct() if len(sizes) else (blocks, slots)


def _join(first: Ballots, second: Ballots) -> Ballots:
    return first._replace(
        starts=np.r_[first.starts, first.starts[-1] + second.starts[1:]],
        items=np.r_[first.items, second.items],
        blocks=np.r_[first.blocks, second.blocks],
    )

"""Rankings as the kernels see them, and what the gaps in them mean."""

from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components
from scipy.special import chdtrc

from skpref._compile import kernel
from skpref._data._ranks import check_values
from skpref._data._rows import group_lists
from skpref._validation import check_option, listing, warn

# Items and blocks fit in int16, and a table of all pairs takes 800 MB.
MAX_ALTERNATIVES = 10_000
# Ranks are copied to float64 this many at a time, which takes 8 MB.
_CHUNK_CELLS = 2**20

MEANINGS = "auto", "unknown", "last", "hidden"
# A bullet vote names the favourite alone. These shares of them suggest an election
# (real ones have about 2% or more), and prove one.
_SOME_BULLETS, _MANY_BULLETS = 0.005, 0.1
# Its rank is that of a first place, apart from this share of rows that start lower.
_STRAYS = 0.05
# Among fewer voters than this, an election may lack bullet votes by chance.
_FEW_VOTERS = 300
# The p-values at which a tally is suspect, and at which it is surely more than noise.
_SUSPECT, _SURE = 0.02, 1e-4
# Two readings give much the same fit if no share of pairs won differs by more.
_SAME_FIT = 0.03


def check_alternatives(m: int) -> None:
    """Refuse more alternatives than ballots can hold."""
    if m > MAX_ALTERNATIVES:
        raise ValueError(
            f"X has {m:,} alternatives, more than the limit of {MAX_ALTERNATIVES:,}. "
            "Drop the columns that few voters ranked."
        )


class Ballots(NamedTuple):
    """Ballots in compressed sparse rows, each listing what it ranks, best first.

    Ballot ``b`` has the slots ``starts[b]`` to ``starts[b + 1]``. A slot holds an
    alternative and the number of its tied block, from 1. If `last`, the alternatives
    that a ballot leaves out form one more block.
    """

    starts: NDArray
    items: NDArray
    blocks: NDArray
    n_alternatives: int
    last: bool

    @classmethod
    def from_ranks(cls, ranks: NDArray, last: bool) -> "Ballots":
        """Convert a rank matrix in which NaN is unranked."""
        check_alternatives(ranks.shape[1])
        starts = np.zeros(len(ranks) + 1, np.int64)
        np.cumsum((ranks == ranks).sum(axis=1), out=starts[1:])
        items, blocks = np.empty(starts[-1], np.int16), np.empty(starts[-1], np.int16)
        step = 1 + _CHUNK_CELLS // ranks.shape[1]
        for row in range(0, len(ranks), step):
            chunk = np.array(ranks[row : row + step], np.float64, order="C")
            _sort_rows(chunk, starts[row:], items, blocks)
        return cls(starts, items, blocks, ranks.shape[1], last)

    @property
    def lengths(self) -> NDArray:
        """How many alternatives each ballot ranks."""
        return np.diff(self.starts)

    def select(self, rows: NDArray) -> "Ballots":
        """Return some of the ballots."""
        part = self._sparse()[rows]
        starts, items = part.indptr.astype(np.int64), part.indices.astype(np.int16)
        return self._replace(starts=starts, items=items, blocks=part.data)

    def distinct(self) -> tuple["Ballots", NDArray]:
        """Return the distinct ballots, and the place of each original among them.

        Their order depends on their content only, not on the order of the rows.
        """
        slots = self.items.astype(np.int32) << 16 | self.blocks
        first, inverse = group_lists(self.starts, slots)
        return self.select(first), inverse

    def merge(self, voters: NDArray) -> tuple["Ballots", NDArray]:
        """Add up the voters of equal ballots, and drop those that have none."""
        ballots, inverse = self.distinct()
        totals = np.bincount(inverse, voters)
        if totals.all():
            return ballots, totals
        return ballots.select(np.flatnonzero(totals)), totals[totals > 0]

    def forms(self) -> "Ballots":
        """Forget the preferences, and keep each ballot's tie sizes and shown subset."""
        if self.last:  # Every alternative was shown, so just count from 0.
            items = np.arange(len(self.items))
            items -= self.starts[:-1].repeat(self.lengths)
        else:
            items = self._sparse().sorted_indices().indices
        return self._replace(items=items.astype(np.int16))

    def levels(self) -> NDArray:
        """Return the matrix of block numbers, with 0 for what a ballot leaves out."""
        return self._sparse().toarray()

    def with_last_block(self) -> "Ballots":
        """Return the same ballots, with those that are last by omission listed too."""
        if not self.last:
            return self
        levels, m = self.levels(), self.n_alternatives
        levels = np.where(levels, levels, levels.max(axis=1, keepdims=True) + 1)
        items = levels.argsort(axis=1, kind="stable").astype(np.int16).ravel()
        levels.sort(axis=1)
        return Ballots(m * np.arange(len(levels) + 1), items, levels.ravel(), m, False)

    def block_spans(self) -> tuple[NDArray, NDArray, NDArray]:
        """Return the ballot, the first slot and the size of every listed block."""
        begins = np.r_[True, self.blocks[1:] != self.blocks[:-1], True]
        begins[self.starts] = True
        edges = np.flatnonzero(begins[: len(self.blocks) + 1])
        rows = np.searchsorted(self.starts, edges[:-1], side="right") - 1
        return rows, edges[:-1], np.diff(edges)

    @property
    def n_blocks(self) -> NDArray:
        """How many blocks each ballot lists."""
        return np.r_[0, self.blocks][self.starts[1:]] * (self.lengths > 0)

    def _sparse(self) -> csr_array:
        """Return the matrix of block numbers, with each row stored best first."""
        shape = len(self.starts) - 1, self.n_alternatives
        return csr_array((self.blocks, self.items, self.starts), shape)


@kernel
def block_end(blocks: NDArray, slot: int, stop: int) -> int:
    """Return the slot after the tied block that begins at `slot`."""
    end = slot + 1
    while end < stop and blocks[end] == blocks[slot]:
        end += 1
    return end


@kernel
def _sort_rows(
    ranks: NDArray, starts: NDArray, items: NDArray, blocks: NDArray
) -> None:
    for row in range(len(ranks)):
        first = end = starts[row]
        for item in range(ranks.shape[1]):
            rank = ranks[row, item]
            if np.isnan(rank):
                continue
            slot = end
            while slot > first and ranks[row, items[slot - 1]] > rank:
                items[slot] = items[slot - 1]
                slot -= 1
            items[slot] = item
            end += 1
        block = 0
        for slot in range(first, end):
            if slot == first or ranks[row, items[slot]] > ranks[row, items[slot - 1]]:
                block += 1
            blocks[slot] = block


@kernel
def fill_forms(
    voter: Any, forms: Ballots, picks: NDArray, rng: Generator, stop: NDArray
) -> NDArray:
    """Order what each of the forms `picks` covers, and cut that into its blocks.

    `voter` is a named tuple of a model's parameters. Its kernel ``order`` draws an
    order of `items`, and puts the place of each, from 0, in `places`. Its ``everyone``
    has all alternatives, listed as ``order`` wants them.
    """
    m = forms.n_alternatives
    out, places = np.full((len(picks), m), np.nan), np.zeros(m, np.int16)
    for row in range(len(picks)):
        if stop[0]:
            break
        first, last = forms.starts[picks[row]], forms.starts[picks[row] + 1]
        items = voter.everyone if forms.last else forms.items[first:last]
        type(voter).order(voter, items, places, rng)
        for i in range(len(items)):
            if places[i] < last - first:
                out[row, items[i]] = forms.blocks[first + places[i]]
    return out


def read_ballots(
    ranks: NDArray, voters: NDArray, unranked: object, name: str = "X"
) -> tuple[Ballots, str]:
    """Return each row's ballot, and the meaning of `unranked`, with "auto" settled.

    "auto" gives "hidden" for a design that shows subsets. A model that does not tell
    that from "unknown" should report the latter.
    """
    check_option("unranked", unranked, MEANINGS)
    check_values(ranks, voters, name, last=unranked == "last")
    ballots = Ballots.from_ranks(ranks, last=False)
    meaning = find_meaning(ranks, ballots, voters) if unranked == "auto" else unranked
    if meaning is None:
        raise ValueError(
            f"The gaps in {name} have two readings, and the answers differ. Set "
            "unranked='last' if what a row leaves out is worse than all that it ranks "
            "(top-k lists, elections), or unranked='unknown' if it took no part "
            "(races, contests, items not shown)."
        )
    return ballots._replace(last=meaning == "last"), str(meaning)


def find_meaning(ranks: NDArray, ballots: Ballots, voters: NDArray) -> str | None:
    """Return "last" for an election, "hidden" for a design, and None if in doubt.

    If the gaps hardly matter, the answer is "unknown". Two tallies are the evidence:
    `order` sets the alternatives on a ballot against each other, and `appearance` sets
    them against those left out. Voters who stop early leave out what they dislike, so
    for them the second is the stronger. Under a design it is only noise.
    """
    lengths, items, width = ballots.lengths, ballots.items, ballots.n_alternatives
    voters = voters * (lengths > 0)
    # Weights that were scaled down, to shares say, still stand for a voter a row.
    voters *= max(np.count_nonzero(voters) / (voters.sum() or 1), 1)
    by_slot = voters.repeat(lengths)
    shown, by_length = np.bincount(items, by_slot, width), np.bincount(lengths, voters)
    # A few empty columns may be newcomers, and are no evidence. Many are.
    seen = (shown > 0) | ((shown == 0).sum() > max(width / 4, 2))
    m, n = int(seen.sum()), voters.sum()
    if not by_length[:m].any():
        return "last" if m == 1 < width else "unknown"

    across = voters @ (lengths * (m - lengths))
    appearance = _Tally(m * shown[seen] - shown.sum(), m * across, 2 * across)
    uneven, n_complete = appearance.p_value < _SURE, by_length[m:].sum()
    # A walkover among races, or a lone rating or time, is no bullet vote.
    firsts = np.fmin.reduce(ranks, axis=1)[voters > 0]
    best = np.quantile(
        firsts, _STRAYS, weights=voters[voters > 0], method="inverted_cdf"
    )
    bullets = (voters * (lengths == 1))[voters > 0] @ (firsts <= best)
    graded = n_complete or (by_length[2:4].any() and by_length[3:].any())
    enough = n * (_SOME_BULLETS if graded else _MANY_BULLETS)
    election = bullets >= max(enough, by_length[1] / 3)
    if election and uneven and appearance.strength() > 1 / 3:
        return "last"  # No order could outweigh that, so it need not be tallied.

    rows, slots, sizes = ballots.block_spans()
    scores = (lengths[rows] - sizes - 2 * (slots - ballots.starts[rows])).repeat(sizes)
    met = np.bincount(items, (voters * (lengths - 1)).repeat(lengths), width)[seen]
    margins = np.bincount(items, by_slot * scores, width)[seen]
    order = _Tally(margins, by_slot @ scores**2, met.sum())
    # In standard errors, how far the well ranked are also those that appear most.
    link = appearance.margins @ margins / appearance.error / (norm(margins) or 1)
    if order.strength(-2) > 3 * appearance.strength(+2) and (uneven or link < 3):
        return "hidden"
    # Lengths that voters choose vary more than if each gap fell independently.
    mean = shown.sum() / n
    chosen = voters @ (lengths - mean) ** 2 / n > 1.25 * mean * (1 - mean / m)
    if election:
        scattered = order.p_value < _SURE and appearance.p_value > _SUSPECT
        return "hidden" if scattered and not chosen else "last"
    short = by_length[2 : min(4, m - 1)].any()
    finishing = n_complete > by_length[m - 1 : m].sum()
    if n < _FEW_VOTERS and chosen and short and finishing and link > 0:
        return "last"
    if not (uneven or link > 3 or appearance.p_value < min(_SUSPECT, order.p_value)):
        return "unknown" if n_complete > n / 2 else "hidden"

    # Each alternative's share of pairs won, less a half, under the two readings.
    if_unknown = margins / np.maximum(met, 1) / 2
    if_last = (margins + appearance.margins) / (n * (m - 1)) / 2
    close = np.abs(if_unknown - if_last).max() < _SAME_FIT
    same_order = (if_unknown.argsort() == if_last.argsort()).all()
    absences = same_order and n_complete > n / 2 and link <= 0
    return "unknown" if close or absences else None


class _Tally(NamedTuple):
    """Each alternative's wins less its losses, out of `n_results` in all.

    `noise` is the sum of squares that the margins would have by chance alone.
    """

    margins: NDArray
    noise: float
    n_results: float

    @property
    def error(self) -> float:
        """The standard error of the margins along any one direction."""
        return np.sqrt(self.noise / (len(self.margins) - 1))

    @property
    def p_value(self) -> float:
        """The chance of margins so large, if the alternatives were all alike."""
        squares = (norm(self.margins) / (self.error or 1)) ** 2
        return chdtrc(len(self.margins) - 1, squares)

    def strength(self, n_errors: float = 0) -> float:
        """Return the typical margin per result, from 0 to 1, plus some errors."""
        size = np.sqrt(max(self.margins @ self.margins - self.noise, 0))
        size += n_errors * self.error
        return size * np.sqrt(len(self.margins)) / (self.n_results or 1)


def warn_about_gaps(ballots: Ballots, names: NDArray) -> None:
    """Name the alternatives, and groups of them, that the ballots do not place."""
    m = ballots.n_alternatives
    ranked = np.bincount(ballots.items, minlength=m) > 0
    if not ranked.all():
        where = ", somewhere below the others" if ballots.last else ""
        warn(
            f"Nobody ranked the alternatives {listing(names[~ranked])}, so only the "
            f"prior places them{where}. Drop those columns, or add ballots."
        )
    if ballots.last or ballots.blocks.max(initial=0) == m:
        return
    # A ballot with two blocks or more connects all that it ranks.
    ordering = ballots.select(np.flatnonzero(ballots.n_blocks > 1))
    heads = np.repeat(ordering.items[ordering.starts[:-1]], ordering.lengths)
    links = coo_array((np.ones(len(heads), bool), (heads, ordering.items)), (m, m))
    labels = connected_components(links, directed=False)[1]
    groups = [names[labels == label] for label in np.unique(labels[ranked])]
    if len(groups) > 1:
        shown = "; ".join(f"[{listing(g, 5)}]" for g in sorted(groups, key=len)[:10])
        warn(
            f"The alternatives fall into {len(groups)} groups that were never compared "
            f"with each other: {shown}. Only the prior places one group against "
            "another. Fit them apart, or add ballots that link them."
        )

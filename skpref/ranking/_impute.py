"""Sums over the full rankings that agree with a ballot, such as their expected ranks.

A ranking is built from the top, as a path through a lattice. Its state is the set of
hidden alternatives placed so far, and its progress through the ballot: the blocks that
are done, and the members of the next block that are placed. Both sets are bit masks.

A small lattice is summed exactly, by the forward-backward algorithm. Otherwise rankings
are simulated until the error is small. The seed is the ballot itself, so an answer does
not depend on the other rows, and the errors of different ballots are independent.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref._parallel import raise_if_stopped
from skpref._validation import warn

# The largest lattice that is summed. It takes about as long as a simulation would.
MAX_STATES = 2**14
# Ranks are rounded to this many decimals, so that equal ones compare as equal.
DECIMALS = 9
# In a simulation, what the ballot says of an alternative for the next place.
_HIDDEN, _DUE, _LATER = 0, 1, 2

# Sizes past this power of two are beyond every limit, and need not be told apart.
_HUGE = 100

# Returns the log weight and the places of each of so many draws, or of runs of them.
Simulator = Callable[[int, Generator, NDArray], tuple[NDArray, NDArray]]

# The standard error of a log-probability, and of a place as a share of all places.
LOG_ERROR, PLACE_ERROR = 0.02, 0.005
# The draws of the first attempt, and the most draws times alternatives of any.
_FIRST_DRAWS, _MAX_CELLS = 1024, 2**23
# With fewer effective draws than this, the error itself is unknown.
_FEWEST_EFFECTIVE = 10


class Chooser(Protocol):
    """A named tuple of a model's parameters, whose `log_weights` is a kernel."""

    def log_weights(
        self, placed: NDArray, previous: int, place: int, out: NDArray
    ) -> None:
        """Put the log weight of each alternative for the next `place` in `out`.

        A ranking's probability is proportional to the product of its choices' weights.
        """


def impute_each(
    ballots: Ballots, solve: Callable[[int, NDArray, NDArray], NDArray], stop: NDArray
) -> NDArray:
    """Return ranks from 1, given the places from 0 of ``solve(row, items, blocks)``.

    `ballots` must list their last block.
    """
    m, ranks = ballots.n_alternatives, ballots.levels().astype(np.float64)
    for row in np.flatnonzero(ballots.n_blocks < m).tolist():
        raise_if_stopped(stop)
        span = slice(*ballots.starts[row : row + 2])
        items, blocks = ballots.items[span].astype(np.int64), ballots.blocks[span]
        if len(blocks) and blocks[-1] == 1:  # It orders nothing.
            items, blocks = items[:0], blocks[:0]
        ranks[row] = 1 + solve(row, items, blocks)
    return ranks.round(DECIMALS, out=ranks)


def chooser_places(
    chooser: Chooser,
    ballot: tuple[NDArray, NDArray],
    m: int,
    n_states: float,
    remembers: bool,
    stop: NDArray,
) -> NDArray:
    """Return a ballot's expected places under a chooser whose weights sum to 1."""
    if n_states <= MAX_STATES:
        return lattice_places(chooser, *ballot, m, remembers)
    levels = np.bincount(*ballot, m).astype(np.int16)
    return estimate(partial(_simulate, chooser, levels, ballot[1]), levels, stop)


@kernel
def normalise(placed: NDArray, utilities: NDArray) -> None:
    """Turn the utilities of those not yet placed into log-probabilities."""
    top, total = -np.inf, 0.0
    for a in range(len(placed)):
        top = top if placed[a] else max(top, utilities[a])
    for a in range(len(placed)):
        if not placed[a]:
            total += np.exp(utilities[a] - top)
    shift = top + np.log(total)
    for a in range(len(placed)):
        utilities[a] -= shift


@kernel
def lattice_places(
    chooser: Chooser, items: NDArray, blocks: NDArray, m: int, remembers: bool
) -> NDArray:
    """Return each alternative's expected place, from 0, given one ballot.

    If the chooser `remembers` the previous choice, that is part of the state.
    """
    lattice, width = lattice_of(items, blocks, m), m if remembers else 1
    n_states, logs, means = lattice.n_states, np.empty(m), np.zeros(m)
    reach, flow = np.full((n_states, width), -np.inf), np.zeros((n_states, width))
    reach[0, 0] = 0.0
    for step in range(2 * n_states - 1):
        forward = step < n_states
        state = step if forward else 2 * n_states - 2 - step
        if step == n_states - 1:  # The ranking is complete, so turn round.
            total = -np.inf
            for previous in range(width):
                total = np.logaddexp(total, reach[state, previous])
            for previous in range(width):
                flow[state, previous] = np.exp(reach[state, previous] - total)
            continue
        place = choices_at(lattice, state)
        for previous in range(width):
            here = reach[state, previous]
            if here == -np.inf:
                continue
            type(chooser).log_weights(chooser, lattice.placed, previous, place, logs)
            for item in range(m):
                to, last = state + lattice.steps[item], item if remembers else 0
                if to > state and forward:
                    reach[to, last] = np.logaddexp(reach[to, last], here + logs[item])
                elif to > state:
                    share = flow[to, last] * np.exp(here + logs[item] - reach[to, last])
                    flow[state, previous] += share
                    means[item] += share * place
    return means


@kernel
def _simulate(
    chooser: Chooser,
    levels: NDArray,
    blocks: NDArray,
    n_draws: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray]:
    """Return the log weights and the places of rankings that agree with a ballot.

    Whenever the model picks a shown alternative, one that is due is drawn instead. The
    weight takes the share that those have among the shown.
    """
    m = len(levels)
    log_weights, places = np.zeros(n_draws), np.zeros((n_draws, m), np.int16)
    placed, logs, kinds = np.zeros(m, np.bool_), np.empty(m), np.empty(m, np.int64)
    tops, totals = np.empty(3), np.empty(3)
    for draw in range(n_draws):
        if stop[0]:
            break
        for a in range(m):
            placed[a] = False
        n_shown = item = 0
        for place in range(m):
            type(chooser).log_weights(chooser, placed, item, place, logs)
            due = blocks[n_shown] if n_shown < len(blocks) else 0
            for kind in range(3):
                tops[kind], totals[kind] = -np.inf, 0.0
            for a in range(m):
                if not placed[a]:
                    shown_as = _DUE if levels[a] == due else _LATER
                    kinds[a] = shown_as if levels[a] else _HIDDEN
                    tops[kinds[a]] = max(tops[kinds[a]], logs[a])
            for a in range(m):
                if not placed[a]:
                    logs[a] = np.exp(logs[a] - tops[kinds[a]])
                    totals[kinds[a]] += logs[a]
            kind = _HIDDEN
            if due and rng.random() >= totals[_HIDDEN] * np.exp(tops[_HIDDEN]):
                kind, n_shown = _DUE, n_shown + 1
                log_due = tops[_DUE] + np.log(totals[_DUE])
                log_later = tops[_LATER] + np.log(totals[_LATER])
                log_weights[draw] += log_due - np.logaddexp(log_later, log_due)
            u = rng.random() * totals[kind]
            for a in range(m):
                if not placed[a] and kinds[a] == kind:
                    item, u = a, u - logs[a]
                    if u < 0:
                        break
            placed[item], places[draw, item] = True, place
    return log_weights, places


def count_stages(ballots: Ballots) -> NDArray:
    """Return how many `stages` each ballot has."""
    rows, _, sizes = ballots.block_spans()
    subsets = 2.0 ** np.minimum(sizes, _HUGE) - 1
    return 1.0 + np.bincount(rows, subsets, len(ballots.lengths))


def count_states(ballots: Ballots) -> NDArray:
    """Return the size of each ballot's lattice."""
    n_hidden = ballots.n_alternatives - ballots.lengths
    return count_stages(ballots) * 2.0 ** np.minimum(n_hidden, _HUGE)


@kernel
def stages(blocks: NDArray) -> NDArray:
    """List the stages of progress through a ballot with these block numbers.

    A row holds the first slot of the block in hand, the slot after it, the mask of its
    placed members, and the number of slots placed in all. Placing the block's member j
    leads ``1 << j`` rows further on. The last row is the finished ballot.
    """
    n, n_stages, first = len(blocks), 1, 0
    while first < n:
        end = block_end(blocks, first, n)
        n_stages, first = n_stages + (1 << (end - first)) - 1, end
    table, stage, first = np.full((n_stages, 4), n), 0, 0
    while first < n:
        end, base = block_end(blocks, first, n), stage
        for mask in range((1 << (end - first)) - 1):
            table[stage, 0], table[stage, 1], table[stage, 2] = first, end, mask
            fewer = base + (mask & (mask - 1))  # The same without its lowest bit.
            table[stage, 3] = table[fewer, 3] + 1 if mask else first
            stage += 1
        first = end
    return table


class Lattice(NamedTuple):
    """A ballot's `stages`, and each alternative's slot on it, or -1 if it is hidden."""

    progress: NDArray
    slots: NDArray
    n_hidden: int
    n_states: int
    placed: NDArray
    steps: NDArray


@kernel
def lattice_of(items: NDArray, blocks: NDArray, m: int) -> Lattice:
    """Return a ballot's lattice."""
    progress, slots, n_hidden = stages(blocks), np.full(m, -1), m - len(items)
    n_states = len(progress) << n_hidden
    for slot in range(len(items)):
        slots[items[slot]] = slot
    placed, steps = np.zeros(m, np.bool_), np.zeros(m, np.int64)
    return Lattice(progress, slots, n_hidden, n_states, placed, steps)


@kernel
def choices_at(lattice: Lattice, state: int) -> int:
    """Return a state's next place, and fill in who is `placed` and their `steps`.

    Choosing an alternative leads so many states on. If it may not come next, that is 0.
    """
    progress, slots, n_hidden, _, placed, steps = lattice
    stage, bit = state >> n_hidden, 1
    first, end, done = progress[stage, 0], progress[stage, 1], progress[stage, 2]
    place = 0
    for a in range(len(slots)):
        if slots[a] < 0:
            placed[a], step, bit = state & bit, bit, 2 * bit
        else:
            own = 1 << (slots[a] - first) if first <= slots[a] < end else 0
            placed[a], step = slots[a] < first or done & own > 0, own << n_hidden
        steps[a], place = 0 if placed[a] else step, place + placed[a]
    return place


def estimate(
    simulate: Simulator, levels: NDArray, stop: NDArray, score: bool = False
) -> Any:
    """Return the mean place of each alternative, given its block in `levels`, or 0.

    If `score`, return the ballot's log-probability, which is that of the mean weight.
    More and more is drawn, until the standard error is small enough.
    """
    usual = LOG_ERROR if score else PLACE_ERROR * len(levels)
    rng, most = np.random.default_rng(levels.tolist()), _MAX_CELLS // len(levels)
    n_draws = min(_FIRST_DRAWS, most)
    while True:
        log_weights, places = simulate(n_draws, rng, stop)
        raise_if_stopped(stop)
        shares = softmax(log_weights)
        if score:
            found = logsumexp(log_weights) - np.log(len(shares))
            variance = max(shares @ shares - 1 / len(shares), 0)
        else:
            found = shares @ places
            variance = (shares**2 @ (places - found) ** 2).max()
        excess = np.sqrt(variance) / usual
        if shares @ shares > 1 / _FEWEST_EFFECTIVE:
            excess = max(excess, 3.0)
        if excess <= 1:
            return found
        if n_draws == most:
            warn(
                "Some ballots agree with too many full rankings to sum, and are too "
                "unlikely under the model to simulate well. The standard error of "
                f"their {'log-probability' if score else 'expected ranks'} is above "
                f"the usual {usual:.2g}. Without ties or damping, "
                "PlackettLuceEstimator is exact.",
                ConvergenceWarning,
            )
            return found
        n_draws = min(int(n_draws * max(1.5 * excess**2, 2)), most)

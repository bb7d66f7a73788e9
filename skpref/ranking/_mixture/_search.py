"""The search for the modes of a mixture's posterior. Each chain makes its own."""

import heapq

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._density import value_at
from skpref.ranking._mixture._posterior import MixturePosterior, Mode, State, key

# For each of `n_init`: how often a group of the best mode is replaced, and how many
# neighbouring modes are visited on small and on large data.
_REPLACEMENTS, _VISITS = 3, (200, 30)
# This share of the new groups begins without voters, in case the data need fewer.
_EMPTY_SHARE = 0.2
# Large data are first climbed on a sample of this many people, or of this many for
# each alternative in each group.
_SAMPLE_SIZE, _SAMPLE_PER_ALTERNATIVE = 2000, 30
# The sample's own error in the log density is far greater than this.
_SAMPLE_TOLERANCE = 0.1
# A mode lower than the best by this much holds a negligible share of the posterior.
_NEGLIGIBLE = 10.0


def find_modes(posterior: MixturePosterior, n_init: int, rng: Generator) -> list[Mode]:
    """Return the mode that seems to hold the most mass, then its rivals by height.

    Climbs begin at random, and then from the best mode with one group replaced, which
    merges that group's voters into the others and splits off new ones. Mass decides,
    since with few voters the highest modes are narrow spikes on single ballots.
    """

    def weigh(mode: Mode) -> tuple[float, Mode]:
        return mode.height + posterior.log_width(mode.state), mode

    found: list[tuple[float, Mode]] = []
    several = posterior.n_components > 1
    for attempt in range(n_init * (1 + _REPLACEMENTS) if several else 1):
        base = found[0][1].state if attempt >= n_init else None
        found.append(weigh(_attempt(posterior, base, rng)))
        found.sort(key=lambda pair: -pair[0])
    if _sample_size(posterior):
        found = [weigh(posterior.climb(mode.state, rng)) for _, mode in found[:n_init]]
    modes = _walk(posterior, [mode for _, mode in found], n_init)
    _, best = max([weigh(modes[0]), *found], key=lambda pair: pair[0])
    return [best, *(mode for mode in modes if mode.height > best.height - _NEGLIGIBLE)]


def _sample_size(posterior: MixturePosterior) -> int:
    """Return how many people a first climb needs, or 0 if it needs most of them."""
    m, n = posterior.people.ballots.n_alternatives, posterior.n_components
    size = max(_SAMPLE_SIZE, _SAMPLE_PER_ALTERNATIVE * n * m)
    return size if 2 * size < len(posterior.people.counts) else 0


def _attempt(posterior: MixturePosterior, base: State | None, rng: Generator) -> Mode:
    """Climb from a new start. A sample's top is returned with its true height."""
    if not (size := _sample_size(posterior)):
        return posterior.climb(_start(posterior, base, rng), rng)
    part = posterior.given(posterior.people.sample(size, rng))
    part.tolerance = _SAMPLE_TOLERANCE
    top = part.climb(_start(part, base, rng), rng).state
    density = posterior.density(top.centres)
    return Mode(value_at(density, top.table.ravel(), posterior.stop), top)


def _start(posterior: MixturePosterior, base: State | None, rng: Generator) -> State:
    """Grow groups around random people: all groups, or one of `base`."""
    counts, n = posterior.people.counts, posterior.n_components
    new = np.arange(n) if base is None else rng.integers(n, size=1)
    seeds = rng.choice(len(counts), len(new), len(counts) < n, counts / counts.sum())
    state = _fit_groups(posterior, seeds[:, None] == np.arange(len(counts)), rng)
    if base is not None:
        centres, table = base.centres.copy(), base.table.copy()
        centres[new], table[new] = state
        table[:, -1] = 0
        if rng.random() < _EMPTY_SHARE:
            table[new, -1] = -np.inf
        state = State(centres, table)
    return _fit_groups(posterior, posterior.memberships(state)[0] * counts, rng)


def _fit_groups(posterior: MixturePosterior, members: NDArray, rng: Generator) -> State:
    """Fit each group to its row of numbers of people."""
    fits = [posterior.fit_group(own, rng) for own in posterior.people.voters(members)]
    centres, parameters = map(np.array, zip(*fits, strict=True))
    logs = np.log1p(members.sum(axis=1))
    return State(centres, np.c_[parameters, logs - logs.mean()])


def _walk(posterior: MixturePosterior, starts: list[Mode], n_init: int) -> list[Mode]:
    """Visit the neighbours of the highest mode not yet left, again and again.

    This crosses shallow valleys. It returns all the modes, highest first.
    """
    visits = posterior.effort(*_VISITS)
    modes, seen = list(starts), {key(mode.state.centres) for mode in starts}
    by_height = sorted(range(len(modes)), key=lambda i: modes[i].height)
    distinct = {key(modes[i].state.centres): i for i in by_height}
    queue = sorted((-modes[i].height, i) for i in distinct.values())
    while queue and len(modes) < n_init * visits:
        for mode in posterior.neighbours(modes[heapq.heappop(queue)[1]], seen):
            heapq.heappush(queue, (-mode.height, len(modes)))
            modes.append(mode)
    return sorted(modes, key=lambda mode: -mode.height)

"""How a mixture's posterior is sampled: a search for its modes, and chains among them.

Local moves cannot leave a mode. So independent searches climb from random starts, and
the chains jump among all the modes that any of them found.
"""

import heapq
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.linalg import slogdet
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logit, softmax
from sklearn.exceptions import ConvergenceWarning

from skpref._parallel import raise_if_stopped, run_tasks, with_progress
from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._density import value_and_gradient, value_at
from skpref._sampling._hamiltonian import DURATIONS, Integrator, hamiltonian_moves
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._smooth import (
    accept_independent,
    log_proposal,
    standard_proposals,
)
from skpref._validation import warn
from skpref.ranking._mixture._posterior import (
    MixturePosterior,
    Mode,
    State,
    centres_key,
    log_priors,
)

PosteriorMaker = Callable[[NDArray], MixturePosterior]

# A mode whose log density or log mass is this far below the best's is negligible.
_NEGLIGIBLE = 10.0
# For each of `n_init`, a search replaces a group of its best mode this often. This
# share of the new groups begins without voters, in case the data need fewer.
_REPLACEMENTS, _EMPTY_SHARE = 3, 0.2
# Large data are first climbed on a sample of this many people, or of this many for
# each alternative in each group.
_SAMPLE_SIZE, _SAMPLE_PER_ALTERNATIVE = 2000, 30
# Modes are approximated, best first, up to this many continuous parameters in all, and
# up to one mode for this many iterations: each Hessian costs about as much.
_MOST_PARAMETERS, _ITERATIONS_PER_MODE = 1200, 5
# A mode within this many standard deviations of another is the same mode.
_SAME_MODE = 2.0
# Few voters leave long tails, where jumps would stick. So on small data this share of
# them is this many times as wide: a defensive mixture (Hesterberg 1995). Three
# Plackett-Luce groups on the Debian election then mix three times as fast.
_WIDE_SHARE, _WIDENING = 0.3, 1.8
# The mass matrix is estimated anew after these numbers of paths, if so many iterations
# of warm-up are left. It ignores the first few, which come in from a scattered start.
_RENEWALS, _TIME_TO_TUNE, _FIRST_FEW = (60, 120, 200), 50, 10


class Search(NamedTuple):
    """The mode that seems to hold the most mass, the log of that, and its rivals."""

    log_mass: float
    best: Mode
    rivals: list[Mode]


def run_searches(
    make: PosteriorMaker, n_init: int, seeds: list[int], n_jobs: Any, verbose: bool
) -> list[Search]:
    """Return the searches that found the best grouping, or one nearly as good.

    Half of the seeds are held back, in case only one search of the others does.
    """
    searches: list[Search] = []
    for some in seeds[::2], seeds[1::2]:
        found = run_tasks(find_modes, [(make, n_init, x) for x in some], n_jobs)
        searches += with_progress(found, [1] * len(some), "search", verbose)
        floor = max(search.log_mass for search in searches) - _NEGLIGIBLE
        if len(best := [x for x in searches if x.log_mass > floor]) > 1:
            return sorted(best, key=lambda search: -search.log_mass)
    warn(
        f"Only one of {len(seeds)} searches found the best grouping, so a better one "
        "may exist. Raise n_init, or lower n_components.",
        ConvergenceWarning,
    )
    return best


def find_modes(make: PosteriorMaker, n_init: int, seed: int, stop: NDArray) -> Search:
    """Climb from random starts, and then from the best mode with one group replaced.

    That merges the group's voters into the others and splits off new ones. Mass
    decides, since with few voters the highest modes are spikes on single ballots.
    """
    posterior, rng = make(stop), np.random.default_rng([seed, 1])

    def weigh(mode: Mode) -> tuple[float, Mode]:
        return mode.log_density + posterior.log_width(mode.state), mode

    found: list[tuple[float, Mode]] = []
    several = posterior.n_components > 1
    for attempt in range(n_init * (1 + _REPLACEMENTS) if several else 1):
        base = found[0][1].state if attempt >= n_init else None
        found.append(weigh(_attempt(posterior, base, rng)))
        found.sort(key=lambda pair: -pair[0])
    if _sample_size(posterior):
        found = [weigh(posterior.climb(mode.state, rng)) for _, mode in found[:n_init]]
    modes = _walk(posterior, [mode for _, mode in found], n_init)
    log_mass, best = max([weigh(modes[0]), *found], key=lambda pair: pair[0])
    floor = best.log_density - _NEGLIGIBLE
    return Search(log_mass, best, [mode for mode in modes if mode.log_density > floor])


def _sample_size(posterior: MixturePosterior) -> int:
    """Return how many people a first climb needs, or 0 if it needs most of them."""
    m, n = posterior.people.ballots.n_alternatives, posterior.n_components
    size = max(_SAMPLE_SIZE, _SAMPLE_PER_ALTERNATIVE * n * m)
    return size if 2 * size < len(posterior.people.counts) else 0


def _attempt(posterior: MixturePosterior, base: State | None, rng: Generator) -> Mode:
    """Climb from a new start. A sample's top is returned with the density of all."""
    if not (size := _sample_size(posterior)):
        return posterior.climb(_start(posterior, base, rng), rng)
    part = posterior.given(posterior.people.sample(size, rng))
    part.tolerance = 0.1  # The sample's own error in the log density is far greater.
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
    modes, seen = list(starts), {centres_key(mode.state.centres) for mode in starts}
    rising = sorted(range(len(modes)), key=lambda i: modes[i].log_density)
    distinct = {centres_key(modes[i].state.centres): i for i in rising}
    queue = sorted((-modes[i].log_density, i) for i in distinct.values())
    while queue and len(modes) < n_init * posterior.effort(200, 30):
        for mode in posterior.neighbours(modes[heapq.heappop(queue)[1]], seen):
            heapq.heappush(queue, (-mode.log_density, len(modes)))
            modes.append(mode)
    return sorted(modes, key=lambda mode: -mode.log_density)


class _Position(NamedTuple):
    """A state, and the log of its posterior density over that of proposing it."""

    state: State
    log_likelihood: float
    log_ratio: float


class _Approximation(NamedTuple):
    """A mode's centres, the normal there, and the log determinant of its root."""

    centres: NDArray
    normal: Laplace
    log_volume: float


class _Jumps:
    """Independence proposals from a mixture of normals, one at each mode.

    They cross from one mode to another as often as the posterior asks. For three groups
    on Dublin North, they give at least five times the effective samples a second of
    local moves alone. States list their groups in the posterior's `order`. `starts` has
    the approximation at each search's best mode.
    """

    def __init__(
        self, posterior: MixturePosterior, searches: list[Search], n_iter: int
    ) -> None:
        rivals = (mode for search in searches for mode in search.rivals)
        modes = [search.best for search in searches]
        modes += sorted(rivals, key=lambda mode: -mode.log_density)
        centres, tables = map(np.array, zip(*(x.state for x in modes), strict=True))
        limit = min(_MOST_PARAMETERS / tables[0].size, n_iter / _ITERATIONS_PER_MODE)
        self.wide_share = _WIDE_SHARE * posterior.is_small
        self.parts: list[_Approximation] = []
        self.starts: list[_Approximation] = []
        self.by_centres: dict[bytes, list[int]] = {}
        masses: list[float] = []
        labels = posterior.match_labels(centres, tables, 0)
        for (log_density, state), own in zip(modes, labels, strict=True):
            state = posterior.in_order(state.relabel(own))
            alike = self.by_centres.setdefault(state.centres.tobytes(), [])
            for part in (self.parts[i] for i in alike):
                gap = part.normal.to_standard(state.table.ravel())
                if np.linalg.norm(gap) < _SAME_MODE:
                    break
            else:
                normal = posterior.approximate(state)
                root = cast(ArrayMetric, normal.metric).root
                log_volume = np.log(root).sum() if root.ndim == 1 else slogdet(root)[1]
                part = _Approximation(state.centres, normal, log_volume)
                alike.append(len(self.parts))
                self.parts.append(part)
                masses.append(log_density + part.log_volume)
            if len(self.starts) < len(searches):
                self.starts.append(part)
            elif len(masses) > limit:
                break
        # In case a mass is underrated, a tenth of the proposals go by their cube roots.
        self.chances = 0.9 * softmax(masses) + 0.1 * softmax(np.array(masses) / 3)
        self.log_heights = np.log(self.chances) - [x.log_volume for x in self.parts]

    def position(self, posterior: MixturePosterior, state: State) -> _Position:
        """Evaluate a state that another move has reached."""
        state = posterior.in_order(state)
        if state.centres.tobytes() not in self.by_centres:
            return _Position(state, posterior.memberships(state)[1], np.inf)
        return self._positions(posterior, state.centres, state.table[None])[0]

    def proposals(
        self, posterior: MixturePosterior, batch: int, rng: Generator
    ) -> Iterator[_Position]:
        """Yield proposals without end. The density sees a batch of them at once."""
        size = len(self.parts[0].normal.mode)
        while True:
            picks = rng.choice(len(self.parts), batch, p=self.chances)
            z, found = standard_proposals(batch, size, rng), []
            z[rng.random(batch) < self.wide_share] *= _WIDENING
            for pick in np.unique(picks):
                centres, normal, _ = self.parts[pick]
                points = normal.to_points(z[picks == pick])
                tables = points.reshape(len(points), len(centres), -1)
                found += self._positions(posterior, centres, tables)
            yield from (found[i] for i in rng.permutation(batch))

    def _positions(
        self, posterior: MixturePosterior, centres: NDArray, tables: NDArray
    ) -> list[_Position]:
        points = tables.reshape(len(tables), -1)
        density = posterior.density(centres)
        values = density.evaluate(points, True, False, posterior.stop)[0]
        alike = self.by_centres[centres.tobytes()]
        z = np.concatenate([self.parts[i].normal.to_standard(points) for i in alike])
        logs = self._log_proposal(z).reshape(len(alike), -1).T + self.log_heights[alike]
        proposed = np.logaddexp.reduce(logs, axis=1)
        # The chain stays among the states that are in order: each stands for all its
        # relabellings, which have the same density.
        ordered = (posterior.order(centres, tables) == range(len(centres))).all(axis=-1)
        ratios = np.where(ordered, values - proposed, -np.inf).tolist()
        scores = (values - log_priors(density, points)[0]).tolist()
        states = (State(centres, table) for table in tables)
        return list(map(_Position, states, scores, ratios))

    def _log_proposal(self, z: NDArray) -> NDArray:
        wide = log_proposal(z / _WIDENING) - z.shape[1] * np.log(_WIDENING)
        return np.logaddexp(log_proposal(z), wide + logit(self.wide_share))


class _Paths:
    """Hamiltonian moves of the continuous parameters, tuned in warm-up.

    A mode says little about the curvature elsewhere when a group is barely needed. So
    the mass matrix is blended with the mean outer product of the gradients met in
    warm-up, which estimates the posterior mean of the curvature. Three Plackett-Luce
    groups on the Debian election then mix twice as fast.
    """

    def __init__(self, posterior: MixturePosterior, normal: Laplace) -> None:
        self.posterior, inverse = posterior, cast(ArrayMetric, normal.metric).inverse
        self.at_mode = inverse**2 if inverse.ndim == 1 else inverse.T @ inverse
        n_steps = posterior.effort(*posterior.leapfrog_steps)
        self.step = float(np.mean(DURATIONS)) / n_steps
        self.gradients: list[NDArray] = []
        self._renew()

    def follow(self, state: State, n_left: int, rng: Generator) -> tuple[State, Run]:
        """Make one move, with `n_left` iterations of warm-up to go."""
        density, stop = self.posterior.density(state.centres), self.posterior.stop
        start, integrator = state.table.ravel(), Integrator(self.step, tune=n_left > 0)
        run, tuned = hamiltonian_moves(
            density, Laplace(start, self.metric), integrator, start, 1, rng, stop
        )
        if n_left > 0:  # Scaling the metric changes the steps' size, not their number.
            self.metric: ArrayMetric = self.metric.scaled(tuned.step / self.step)
        if n_left > _TIME_TO_TUNE and len(self.gradients) < _RENEWALS[-1]:
            self.gradients.append(value_and_gradient(density, run.draws[0], stop)[1])
            if len(self.gradients) in _RENEWALS:
                self._renew()
        return State(state.centres, run.draws.reshape(state.table.shape)), run

    def _renew(self) -> None:
        size = len(self.at_mode)
        gradients = np.reshape(self.gradients[_FIRST_FEW:], (-1, size))
        dense = self.at_mode.ndim == 2
        squares = gradients.T @ gradients if dense else (gradients**2).sum(axis=0)
        # The mode counts for as many gradients as there are parameters.
        precision = (size * self.at_mode + squares) / (size + len(gradients))
        metric = ArrayMetric.of(self.posterior.mass_matrix(precision))
        self.metric = metric.scaled(min(Integrator().step, size**-0.25) / self.step)


def _gibbs_sweep(
    posterior: MixturePosterior, state: State, tune: bool, rng: Generator
) -> tuple[State, float]:
    """Draw the people's labels, and move each group given its own people.

    Returns the new state and the share of the proposals that were accepted.
    """
    people = posterior.people
    shares = posterior.memberships(state)[0].T
    fractions, whole = np.modf(people.counts)
    members = 1.0 * rng.multinomial(whole.astype(np.int64), shares).T
    if fractions.any():  # A fraction of a person goes as one.
        members += fractions * rng.multinomial(1, shares).T
    state = State(state.centres.copy(), state.table.copy())
    logs = np.log(rng.standard_gamma(1 + members.sum(axis=1)))
    state.table[:, -1] = logs + (state.table[:, -1] - logs).sum() / len(logs)
    rates = [
        posterior.move_group(state, k, own, tune, rng)
        for k, own in enumerate(people.voters(members))
    ]
    return state, sum(rates) / len(rates)


class MixtureChain(Chain):
    """Its draws are records of ``centres``, ``table`` and ``log_likelihood``.

    Each iteration makes some jumps, and every `period`-th adds local moves. Every move
    leaves the posterior invariant, and only warm-up adapts their mix.
    """

    def __init__(
        self,
        make: PosteriorMaker,
        searches: list[Search],
        n_warmup: int,
        n_iter: int,
        rng: Generator,
        stop: NDArray,
    ) -> None:
        self.make, self.n_warmup, posterior = make, n_warmup, make(stop)
        self.proposal, self.n_jumps = posterior.proposal, posterior.effort(4, 1)
        self.jumps = _Jumps(posterior, searches, n_warmup + n_iter)
        self.start_chances = softmax([search.log_mass for search in searches])

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        self.posterior = posterior = self.make(stop)
        self.proposals = self.jumps.proposals(posterior, 100 * self.n_jumps, rng)
        pick = rng.choice(len(self.start_chances), p=self.start_chances)
        centres, normal, _ = self.jumps.starts[pick]
        self.paths = _Paths(posterior, normal)
        self.n_stuck, self.n_tuned, self.period = 0, 0, 1
        z = OVERDISPERSION * rng.standard_normal(len(normal.mode))
        table = normal.to_points(z).reshape(len(centres), -1)
        self.position = self.jumps.position(posterior, State(centres, table))

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        positions: list[_Position] = []
        self.rates: list[float] = []
        self.n_divergences = 0
        while len(positions) < n_iter:
            raise_if_stopped(stop)
            reached = self._jump(min(self.period, n_iter - len(positions)), rng)
            if tune:
                self._tune_period(reached)
            self.position = self._move_locally(reached[-1].state, tune, rng)
            positions += [*reached[:-1], self.position]
        return Run(_records(positions), float(np.mean(self.rates)), self.n_divergences)

    def _tune_period(self, reached: list[_Position]) -> None:
        """Make local moves the rarer, the more of the iterations' jumps succeed.

        A local move costs several gradients, and a jump only one value. If jumps leave
        the chain where it was in half of the iterations, each needs local moves; if in
        a quarter, every fourth does. Large data halve that again.
        """
        posterior = self.posterior
        pairs = zip([self.position, *reached], reached, strict=False)
        self.n_stuck += sum(old is new for old, new in pairs)
        self.n_tuned += len(reached)
        share_stuck = (1 + self.n_stuck) / self.n_tuned
        period = round(posterior.effort(1, 2) * (0.5 / share_stuck) ** 2)
        # Few voters leave weights with long tails, which warm-up may not have met.
        long_tails = posterior.is_small and not posterior.assigns_voters
        longest = 2 if long_tails else posterior.effort(10, 100)
        self.period = min(max(period, 1), longest)

    def _jump(self, n_iter: int, rng: Generator) -> list[_Position]:
        """Return the position after each of `n_iter` iterations of jumps."""
        if self.position.log_ratio == np.inf:  # No jump could lead back here.
            return [self.position] * n_iter
        n = self.n_jumps
        options = [self.position, *islice(self.proposals, n * n_iter)]
        log_ratios = np.array([option.log_ratio for option in options])
        states, n_accepted = accept_independent(log_ratios, rng)
        self.rates += [n_accepted / len(states)] * n_iter
        return [options[state] for state in states[n - 1 :: n]]

    def _move_locally(self, state: State, tune: bool, rng: Generator) -> _Position:
        n_left = 1 + self.n_warmup - self.n_tuned if tune else 0
        state, run = self.paths.follow(state, n_left, rng)
        self.rates.append(run.acceptance_rate)
        self.n_divergences += run.n_divergences
        if self.posterior.assigns_voters:
            state, rate = _gibbs_sweep(self.posterior, state, tune, rng)
            self.rates.append(rate)
        return self.jumps.position(self.posterior, state)


def _records(positions: list[_Position]) -> NDArray:
    centres, table = positions[0].state
    fields = [
        ("centres", np.int64, centres.shape),
        ("table", np.float64, table.shape),
        ("log_likelihood", np.float64),
    ]
    return np.array([(*state, score) for state, score, _ in positions], fields)

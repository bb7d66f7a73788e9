"""The chain that holds a hidden full ranking for each voter.

This is data augmentation, as in Vitelli et al. (2018). A move of the centre also
renames the alternatives in each hidden ranking where the ballot allows it. Otherwise
those rankings, which were drawn around the present centre, would hold it in place.
"""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import expit, log_expit

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._sampling._chain import Chain, Run, random_below
from skpref.ranking._mallows._distance import Distance, Tables, power
from skpref.ranking._mallows._model import (
    PRIOR_CURVATURE,
    Problem,
    Variant,
    log_phi_of,
    log_prior,
    propose_logit,
    to_records,
)
from skpref.ranking._mallows._pairs import PairChain, PairLikelihood, likelihood_of
from skpref.ranking._mallows._term_chain import TermChain, n_phi_steps
from skpref.ranking._mallows._terms import MAX_PLACES, MAX_WORK, ballot_work

# For one effective draw, this chain does about as much as this work of summing for each
# place of its rankings, times the square of their `spacing`. Sums of less work than the
# second number are always fast enough.
_WORK_PER_PLACE, _ALWAYS_CHEAP = 5, 20_000
# Under Hamming and Cayley distance, sampled rankings can freeze the centre: each blames
# its errors on far swaps, which a better centre does not undo. So those sum up to this.
_MOST_SUMMED = 20_000_000
# A default fit that samples so many places, or sums with so much work, takes a minute.
_QUICK_PLACES, _QUICK_WORK = 60_000, 1_000_000
# Phi moves only as fast as the hidden rankings do. So an iteration shuffles them at
# least this many times, and more the less they show, up to this many places in all.
_FEWEST_ROUNDS, _PLACES_SHUFFLED = 4, 100_000
# The sweeps that the first rankings get before phi may follow them.
_SETTLING = 50
# The rankings that share a proposal.
_SHARING = 32


def samples_hidden_ranks(variant: Variant, ballots: Ballots, voters: NDArray) -> bool:
    """Tell whether hidden rankings can be sampled, and faster than they are summed.

    Summing is 150 times as fast on 3,000 triples among 10 alternatives, and sampling 9
    times as fast on 200 ballots of 5 among 10.
    """
    ordering = voters * (ballots.n_blocks > 1)
    n_places = ordering.sum() * ballots.n_alternatives
    if not variant.hidden or (voters % 1).any() or n_places > MAX_PLACES:
        return False
    work = ballot_work(variant, ballots)
    spacing = n_places / (ordering @ ballots.lengths)
    least = _ALWAYS_CHEAP if variant.kind.is_local else _MOST_SUMMED
    sampling = max(_WORK_PER_PLACE * n_places * spacing**2, least)
    return bool(work.max() > MAX_WORK or work.sum() > sampling)


def hidden_is_quick(
    variant: Variant, ballots: Ballots, voters: NDArray, n_sums: int = 0
) -> bool:
    """Tell whether hidden ranks can be fitted in about a minute, and then scored.

    A mixture cannot sample them, and must sum them out `n_sums` times over.
    """
    m, kind = ballots.n_alternatives, variant.kind
    if m > min(Distance.limit, kind.limit):
        return False
    work = ballot_work(variant, ballots)
    if (quick := work.sum() * max(n_sums, 1) <= _QUICK_WORK) or not kind.is_local:
        return quick
    can_score = work.max() <= MAX_WORK or kind.by_pairs
    is_small = not n_sums and voters[work > 0].sum() * m <= _QUICK_PLACES
    return can_score and is_small and samples_hidden_ranks(variant, ballots, voters)


class HiddenChain(Chain):
    """It needs whole numbers of voters. Those who order nothing are left out."""

    proposal = "swap"

    def __init__(self, problem: Problem, rng: Generator, stop: NDArray) -> None:
        variant, ballots, voters = problem[:3]
        variant.check_alternatives(ballots.n_alternatives)
        self.distance = variant.distance_for(ballots)
        repeats = voters.astype(np.int64) * (ballots.n_blocks > 1)
        self.levels = ballots.levels().repeat(repeats, axis=0)
        # How far apart a ballot's neighbours are in the full ranking.
        self.spacing = 1 / (self.levels > 0).mean()
        # Starts come from the model in which a ballot hides nothing.
        if variant.kind.by_pairs or not variant.kind.is_local:
            self.shown: Any = PairChain(problem, PairLikelihood(ballots), stop)
        else:
            self.shown = TermChain(problem.as_shown(), rng, stop, pilot=False)

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        shown = copy.copy(self.shown)
        shown.initialise(rng, stop)
        self.order, m = shown.order.copy(), len(shown.order)
        if not self.distance.is_local:  # Frozen chains must differ, for R-hat to tell.
            self.order = self.order[(np.arange(m) + rng.uniform(0, 2, m)).argsort()]
        # The wider the spacing, the nearer to 1 is the phi of the full rankings.
        self.logit = float(shown.logit + rng.uniform(0, 1.5) * np.log(self.spacing))
        self.rankings = Rankings.nearest(self.levels[:, self.order].copy())
        full = Ballots.from_ranks(self.rankings.places, last=False)
        model = likelihood_of(Variant(type(self.distance), hidden=False), full)
        self.total = int(model.least_distances(np.arange(m), stop).sum())
        self.steps = self._choose_steps()._replace(n_rounds=_SETTLING, n_phi_steps=0)
        self.advance(1, True, rng, stop)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        self.order = self.order.copy()
        self.rankings = Rankings(*(x.copy() for x in self.rankings))
        state = self.order, self.logit, self.total
        centres, logits, rate, self.total = _advance(
            self.distance, self.steps, self.rankings, state, n_iter, rng, stop
        )
        self.logit = float(logits[-1])
        if tune:
            self.steps = self._choose_steps()
        return Run(to_records(centres, logits), rate)

    def _choose_steps(self) -> "_Steps":
        distance, log_phi, h = self.distance, float(log_expit(self.logit)), 1e-3
        # The variance of a ranking's distance is the curvature of log Z in log phi.
        log_z = [distance.tabulate(log_phi - i * h).log_z[-1] for i in range(3)]
        variance = max(np.diff(log_z, 2)[0], 0) / h**2
        curvature = len(self.levels) * variance * expit(-self.logit) ** 2
        n_rounds = min(1.5 * self.spacing**2, _PLACES_SHUFFLED / self.levels.size)
        return _Steps(
            choose_leaps(distance, log_phi),
            max(round(n_rounds), _FEWEST_ROUNDS),
            n_phi_steps(distance.table_work()),
            float((PRIOR_CURVATURE + curvature) ** -0.5),
        )


class Rankings(NamedTuple):
    """A row for each voter.

    For each place, `patterns` has the centre's rank of the alternative there, and
    `levels` its block on the ballot, or 0 if it is hidden. `places` inverts `patterns`.
    """

    patterns: NDArray
    levels: NDArray
    places: NDArray

    @classmethod
    def nearest(cls, levels: NDArray) -> "Rankings":
        """Start near the centre, given each voter's block for each of its ranks.

        The hidden stay in their own places, and the shown share out the others.
        """
        patterns = np.tile(np.arange(levels.shape[1], dtype=np.int16), (len(levels), 1))
        shown = np.argsort(levels, axis=1, kind="stable")
        patterns[levels > 0] = shown[np.sort(levels, axis=1) > 0]
        places = patterns.argsort(axis=1).astype(np.int16)
        return cls(patterns, np.take_along_axis(levels, patterns, 1), places)


class _Steps(NamedTuple):
    """How far apart two swapped places may be, and the walk on the logit of phi."""

    leaps: NDArray
    n_rounds: int
    n_phi_steps: int
    logit_sd: float


def choose_leaps(distance: Distance, log_phi: float) -> NDArray:
    """Return leaps that are spread evenly in the logarithm, as far as is likely."""
    if not distance.is_local:
        return np.arange(1, distance.size + 1)
    longest = np.clip(3 / max(-log_phi, 1e-9), 3, distance.size + 1)
    return np.geomspace(1, longest, 64, endpoint=False).astype(np.int64)


@kernel
def _advance(
    distance: Distance,
    steps: _Steps,
    rankings: Rankings,
    state: tuple[NDArray, float, int],
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray, float, int]:
    """Return each draw's ranks and logit, the acceptance rate and the total distance.

    `state` is the centre listed best first, the logit and the rankings' total distance.
    The centre and the rankings are changed in place.
    """
    order, logit, total = state
    n, m = rankings.patterns.shape
    tables = type(distance).tabulate(distance, log_phi_of(logit))
    centres, logits = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    accepted = proposed = 0
    for draw in range(n_iter):
        if stop[0]:
            break
        for _ in range(steps.n_rounds):
            total += shuffle(distance, rankings, steps.leaps, tables, 1, rng, stop)
            for _ in range(steps.n_phi_steps):
                candidate = propose_logit(logit, steps.logit_sd, rng)
                trial = type(distance).tabulate(distance, log_phi_of(candidate))
                gain = total * (trial.log_phi - tables.log_phi)
                gain -= n * (trial.log_z[m] - tables.log_z[m])
                gain += log_prior(candidate) - log_prior(logit)
                if np.log(rng.random()) < gain:
                    logit, tables, accepted = candidate, trial, accepted + 1
            proposed += steps.n_phi_steps
        for move in range(2 * m):
            r, leap = move % m, steps.leaps[random_below(len(steps.leaps), rng)]
            s = r + (leap if move < m else 1)
            if s < m and rng.random() < 0.9:  # Idling keeps the chain aperiodic.
                change = _swap_centre(distance, rankings, r, s, False)
                proposed += 1
                if np.log(rng.random()) < change * tables.log_phi:
                    _swap_centre(distance, rankings, r, s, True)
                    order[r], order[s] = order[s], order[r]
                    total, accepted = total + change, accepted + 1
        for place in range(m):
            centres[draw, order[place]] = place + 1
        logits[draw] = logit
    return centres, logits, accepted / max(proposed, 1), total


@kernel
def shuffle(
    distance: Distance,
    rankings: Rankings,
    leaps: NDArray,
    tables: Tables,
    n_sweeps: int,
    rng: Generator,
    stop: NDArray,
) -> int:
    """Propose swaps from each place of each ranking; return the change in distance.

    Some voters share each proposal, and a refused one swaps a place with itself. No
    branch then depends on chance, which would stall the processor.
    """
    (patterns, levels, places), (n, m), total = rankings, rankings.places.shape, 0
    for turn in range((n + _SHARING - 1) // _SHARING * n_sweeps):
        first = turn // n_sweeps * _SHARING
        for p in range(0 if stop[0] else m - 1):
            q = p + leaps[random_below(len(leaps), rng)]
            last = min(first + _SHARING, n) if q < m else 0
            for voter in range(np.uint64(first), np.uint64(last)):
                change = type(distance).swap_change(distance, patterns[voter], p, q)
                take = _may_exchange(levels[voter], p, q)
                take &= rng.random() < power(tables, max(change, 0))
                i, j = np.uint64(p), np.uint64(p + take * (q - p))
                a, b = np.uint64(patterns[voter, i]), np.uint64(patterns[voter, j])
                patterns[voter, i], patterns[voter, j] = b, a
                places[voter, a], places[voter, b] = j, i
                levels[voter, i], levels[voter, j] = levels[voter, j], levels[voter, i]
                total += take * change
    return total


@kernel
def _may_exchange(levels: NDArray, p: int, q: int) -> bool:
    """Tell whether the ballot would still hold with the places p < q exchanged."""
    a, b = levels[np.uint64(p)], levels[np.uint64(q)]
    free = (a == 0) | (b == 0)
    for place in range(np.uint64(p + 1), np.uint64(q)):
        free &= (levels[place] == 0) | (levels[place] == a + b)
    return free | (a == b)


@kernel
def _swap_centre(
    distance: Distance, rankings: Rankings, r: int, s: int, commit: bool
) -> int:
    """Swap the centre's ranks r and s if `commit`, or return what that would cost."""
    (patterns, levels, places), change = rankings, 0
    for voter in range(len(places)):
        a, b = places[voter, r] + 0, places[voter, s] + 0  # As int64.
        p, q = min(a, b), max(a, b)
        renamed = _may_exchange(levels[voter], p, q)
        if not commit:
            cost = type(distance).swap_change(distance, patterns[voter], p, q)
            change += cost * (not renamed)
        elif renamed:
            levels[voter, p], levels[voter, q] = levels[voter, q], levels[voter, p]
        else:
            patterns[voter, a], patterns[voter, b] = s, r
            places[voter, r], places[voter, s] = b, a
    return change

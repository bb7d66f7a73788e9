"""The chain for a likelihood that is a product of terms, and the search for its start.

Every order that the ballots leave unsaid is summed out.
"""

import copy
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from skpref._data._ballots import Ballots
from skpref._parallel import raise_if_stopped
from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._draws import diagnose
from skpref.ranking._kendall import pair_counts
from skpref.ranking._mallows import _term_moves as moves
from skpref.ranking._mallows._model import (
    Mallows,
    PhiPosterior,
    Problem,
    Variant,
    phi_posterior,
    to_records,
)
from skpref.ranking._mallows._swap_distances import Cayley
from skpref.ranking._mallows._term_moves import Replicas, Schedule, Target
from skpref.ranking._mallows._terms import SUBSET, TermLikelihood

# Work is counted as in `Distance`. This much is cheap enough to repeat several times in
# an iteration; a slow chain gets up to this much in each; and this much goes to one
# scan of a centre's moves, or to one annealing.
_CHEAP, _MOST_WORK, SEARCH_WORK = 50_000, 2_000_000, 50_000_000
# With so few alternatives, and so sure a logit of phi, the memo holds all centres met.
_FEW, _SHARP = 20, 0.03
# Annealing has between these numbers of sweeps, and starts as if from this many voters.
_SWEEPS, _HOT_VOTERS = (4, 100), 3.0
# A climb has at most so many scans. A gain of this share of the density is rounding.
_MAX_SCANS, _ROUNDING = 50, 1e-12
# A start this far below the best centre in log density, and 1 more for each
# alternative, lies in a local optimum that holds no mass.
_NEGLIGIBLE = 5.0
# Pilot chains: their number, and their iterations of warm-up and after it.
_N_PILOTS, _PILOT_WARMUP, _PILOT_LENGTH = 8, 25, 75
# A chain is slow, and may be stuck, if they give so few effective samples a draw.
_SLOW, _STUCK = 0.15, 0.04
# The logs of the replicas' powers are this far apart, over the root of the number of
# alternatives. About half of the exchanges are then accepted.
_N_REPLICAS, _SPACING = 6, 1.3


class Mode(NamedTuple):
    """A centre, listed best first; phi's posterior there; the log density at both."""

    log_density: float
    order: NDArray
    phi: PhiPosterior


def n_phi_steps(work: float) -> int:
    """Return how many steps phi takes in a round, if each is this much work."""
    return 3 if work < _CHEAP else 1


class TermModel(TermLikelihood):
    """Adds what the moves and the search need, whatever the numbers of voters."""

    def __init__(self, variant: Variant, ballots: Ballots, proposal: str) -> None:
        super().__init__(variant, ballots)
        distance, parts, offsets, n_summed = self.terms
        m, subsets = ballots.n_alternatives, (offsets == SUBSET).any()
        self.levels = np.ascontiguousarray(parts.levels().T)
        self.tallies = self.places.T, self.uses.T, self.exponents.T  # Times the voters.
        touched = np.minimum(parts.lengths / m, 0.5)
        self.move_work = float(self.work @ touched) + len(touched) + 20
        self.phi_work = distance.table_work() + float(self.work[:n_summed].sum())
        # Under Hamming and Cayley distance, nearness counts only within subsets.
        self.shifts = bool(distance.is_local or variant.hidden or subsets)
        self.untied = np.empty((0, m), np.int16)
        if isinstance(distance, Cayley) and not self.shifts and not n_summed:
            sizes = parts.block_spans()[2]
            untied = np.where(sizes.repeat(sizes) > 1, -1, parts.items)
            self.untied = untied.reshape(-1, m)
            self.move_work /= 3

        # Leaps of m go nowhere, which keeps the chain aperiodic.
        self.menus = np.array([_swaps(np.arange(1, m + 1))] * 2)
        if self.shifts:
            leaps = np.geomspace(1, m + 1, 32, endpoint=False).astype(np.int64)
            adjacent = np.repeat([1, m], [56, 8])
            menus = [_swaps(adjacent), _swaps(leaps.repeat(2)), _shifts(leaps)]
            # With no terms, a swap costs next to nothing, and a shift does not pay.
            only_swaps = proposal == "swap" or not len(offsets)
            self.menus = np.array(menus[:2] if only_swaps else menus)
        self.sweep_work = len(self.menus) * m * self.move_work + self.phi_work

    def schedule(self, logit_sd: float) -> Schedule:
        """Return a schedule whose iterations are long if that is cheap."""
        eagerness = 3 * max(1.0, 2 * _CHEAP / self.sweep_work)
        if self.sweep_work < _CHEAP:
            return Schedule(self.menus, eagerness, 4, 1, logit_sd)
        if not self.terms.n_summed and len(self.levels) <= _FEW and logit_sd < _SHARP:
            # Moves that were tried before cost nothing, so even hopeless ones can be
            # tried often. One of them may be the only way back from a rare centre.
            return Schedule(self.menus, np.inf, 4, 1, logit_sd)
        return Schedule(self.menus, eagerness, 1, n_phi_steps(self.phi_work), logit_sd)

    def neighbourhood(self, work: float, shifts: bool) -> NDArray:
        """Return all the shortest moves, as far as a scan with this much work goes."""
        m = self.ballots.n_alternatives
        if not self.terms.distance.is_local:  # Far swaps are then as likely to gain.
            work *= 10
        leaps = np.arange(1, int(np.clip(work / (3 * m * self.move_work), 2, m)) + 1)
        menu = np.r_[_swaps(leaps), _shifts(leaps[1:] if shifts else leaps[:0])]
        found = menu + np.arange(m)[:, None, None] * [1, 1, 0]
        return found[(found < m).all(axis=-1)]


def _swaps(leaps: NDArray) -> NDArray:
    """Return the swaps of the first place with those that are `leaps` further on."""
    return np.outer(leaps, [0, 1, 0])


def _shifts(leaps: NDArray) -> NDArray:
    """Return the shifts between the same places, each with the one that undoes it."""
    return np.r_[np.outer(leaps, [0, 1, 0]), np.outer(leaps, [1, 0, 0])] + [0, 0, 1]


class TermPosterior:
    """The posterior, given how many voters cast each of the ballots of a model."""

    def __init__(self, model: TermModel, voters: NDArray) -> None:
        self.model, self.voters, m = model, voters, model.ballots.n_alternatives
        counts, weights, exponents = (tally @ voters for tally in model.tallies)
        self.counts = counts.reshape(m, m)
        costs = self.counts @ model.costs if len(model.costs) else model.costs
        shared = model.terms, model.levels, model.untied
        self.target = Target(*shared, weights, costs, exponents)

    @classmethod
    def of(cls, problem: Problem) -> "TermPosterior":
        """Return the posterior of a single model."""
        variant, ballots, voters, proposal, _ = problem
        return cls(TermModel(variant, ballots, proposal), voters)

    def mode_at(self, order: NDArray, stop: NDArray, n_steps: int = 20) -> Mode:
        """Find the phi that suits a centre, by default on a rough grid."""

        def log_density(logits: NDArray) -> NDArray:
            return moves.evaluate(self.target, order[None], logits, stop)[1][0]

        phi = phi_posterior(log_density, n_steps)
        return Mode(log_density(np.array([phi.logit]))[0], order, phi)

    def borda_scores(self, stop: NDArray) -> NDArray:
        """Return each alternative's wins less losses, as a share of its comparisons."""
        counts = pair_counts(self.model.ballots, self.voters, stop)
        wins, losses = counts.sum(axis=1), counts.sum(axis=0)
        return (wins - losses) / np.maximum(wins + losses, 1e-300)

    def guesses(self, stop: NDArray) -> list[NDArray]:
        """Return the best centre for the untied places, if any, and the Borda order."""
        costs, orders = self.target.costs, []
        if self.counts.any():
            table = costs if len(costs) else -self.counts
            orders.append(linear_sum_assignment(table)[1].argsort())
        if not orders or len(self.target.weights):
            orders.append(np.argsort(-self.borda_scores(stop), kind="stable"))
        return orders

    def improve(
        self, order: NDArray, logit: float, work: float, stop: NDArray
    ) -> NDArray:
        """Move the centre uphill with phi held still; each scan takes about `work`."""
        if len(self.target.costs) and not len(self.target.weights):
            return linear_sum_assignment(self.target.costs)[1].argsort()
        near, order = self.model.neighbourhood(work, self.model.shifts), order.copy()
        for _ in range(_MAX_SCANS):
            before = order.copy()
            moves.scan(self.target, order, logit, near, _ROUNDING, stop)
            if (order == before).all():
                break
        return order

    def climb(self, order: NDArray, work: float, stop: NDArray) -> Mode:
        """Improve the centre and phi in turns."""
        mode = self.mode_at(order, stop)
        for _ in range(_MAX_SCANS):
            raise_if_stopped(stop)
            order = self.improve(mode.order, mode.phi.logit, work, stop)
            if (order == mode.order).all():
                break
            mode = self.mode_at(order, stop)
            if not self.target.terms.n_summed:  # The best centre suits every phi.
                break
        return mode

    def anneal(self, start: Mode, rng: Generator, stop: NDArray) -> Mode:
        """Shake the centre loose, as if there were few voters, and cool it again."""
        n_sweeps = int(np.clip(SEARCH_WORK / self.model.sweep_work, *_SWEEPS))
        power = min(_HOT_VOTERS / max(self.voters.sum(), 1), 1.0)
        schedule = self.model.schedule(start.phi.logit_sd)._replace(
            n_rounds=n_sweeps, n_phi_steps=0, cooling=power ** (1 / (1 - n_sweeps))
        )
        hot = Replicas.at(start.order, start.phi.logit, schedule, np.array([power]))
        moves.advance(self.target, schedule, hot, 1, rng, stop)
        order = hot.orders[0]
        # Without terms, `improve` would hide all modes but one.
        if len(self.target.weights):
            order = self.improve(order, start.phi.logit, SEARCH_WORK, stop)
        if (order == start.order).all():
            return start
        if not self.target.terms.n_summed:
            return self.mode_at(order, stop)
        return self.climb(order, SEARCH_WORK, stop)

    def estimate(self, ranks: NDArray, logit: float, stop: NDArray) -> Mallows:
        """Return the most probable centre found, and the mean of phi there.

        One climb starts from the best of the centres `ranks` at this typical `logit`.
        If they are too many to evaluate, the first are taken.
        """
        n = 1 + int(SEARCH_WORK / (1 + self.model.work.sum()))
        orders = ranks[:n].argsort()
        values = moves.evaluate(self.target, orders, np.array([logit]), stop)[1]
        starts = np.unique([orders[values.argmax()], *self.guesses(stop)], axis=0)
        modes = (self.climb(order, 10 * SEARCH_WORK, stop) for order in starts)
        best = max(modes, key=lambda mode: mode.log_density).order
        # With much data phi's posterior is near normal, and a coarse grid is as exact.
        n_steps = 200 if self.model.phi_work < 2 * _CHEAP else 40
        return Mallows(best.argsort() + 1, self.mode_at(best, stop, n_steps).phi.phi)


class TermChain(Chain):
    """Moves the centre and phi, with as much effort as pilot runs show to be needed.

    A slow chain gets more rounds in each iteration. Good centres may also be several
    swaps apart, with poor ones in between. So it is tempered (Geyer 1991) if that does
    better for the same work: replicas that sample a power of the posterior cross such
    valleys, and hand their states down. `log_densities` has those of the last draws.
    """

    def __init__(
        self, problem: Problem, rng: Generator, stop: NDArray, pilot: bool = True
    ) -> None:
        self.proposal = problem.proposal
        self.posterior = posterior = TermPosterior.of(problem)
        modes = [posterior.climb(x, SEARCH_WORK, stop) for x in posterior.guesses(stop)]
        modes.append(posterior.anneal(modes[0], rng, stop))
        self.best = max(modes, key=lambda mode: mode.log_density)
        self.schedule = posterior.model.schedule(self.best.phi.logit_sd)
        self._spend(self.schedule.n_rounds, 1)
        most_sweeps = _MOST_WORK / posterior.model.sweep_work
        # So many ballots seldom leave two modes of nearly equal mass.
        if not pilot or most_sweeps < 1:
            return
        efficiency, n_replicas = self._efficiency(rng, stop), 1
        n_sweeps: float = self.schedule.n_rounds
        if efficiency < _STUCK:
            n_sweeps, trials = n_sweeps * _N_REPLICAS, []
            for n in 1, _N_REPLICAS:
                self._spend(int(n_sweeps / n), n)
                trials.append((self._efficiency(rng, stop), n))
            efficiency, n_replicas = max(trials)
        # So short a pilot flatters a slow chain, hence the margin.
        n_sweeps = min(n_sweeps * max(1, 1.5 * _SLOW / efficiency), most_sweeps)
        self._spend(int(np.ceil(n_sweeps / n_replicas)), n_replicas)

    def _spend(self, n_rounds: int, n_replicas: int) -> None:
        """Give each iteration so many rounds of so many replicas."""
        screens = n_replicas == 1 and self.posterior.model.phi_work >= _CHEAP
        self.schedule = self.schedule._replace(n_rounds=n_rounds, screens=screens)
        powers = np.exp(-_SPACING / len(self.best.order) ** 0.5 * np.arange(n_replicas))
        self.replicas = Replicas.at(self.best.order, 0.0, self.schedule, powers)

    def initialise(self, rng: Generator, stop: NDArray) -> None:
        # With many voters a chain cannot leave a local optimum, so each one anneals.
        mode = self.posterior.anneal(self.best, rng, stop)
        if mode.log_density < self.best.log_density - _NEGLIGIBLE - len(mode.order):
            mode = self.best
        self.order, (_, mean, sd) = mode.order, mode.phi
        self.logit = mean + OVERDISPERSION * sd * rng.standard_normal()
        self.schedule = self.schedule._replace(logit_mean=mean)
        orders = np.tile(self.order, (len(self.replicas.powers), 1))
        logits = np.full(len(orders), self.logit)
        self.replicas = self.replicas._replace(orders=orders, logits=logits)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        self.replicas = Replicas(*(x.copy() for x in self.replicas))
        target, schedule = self.posterior.target, self.schedule._replace(tune=tune)
        centres, logits, self.log_densities, rate = moves.advance(
            target, schedule, self.replicas, n_iter, rng, stop
        )
        if tune:  # Where the centre roams, phi is less sure than at the best centre.
            late = logits[n_iter // 2 :]
            sd = max(schedule.logit_sd, float(late.std()))
            self.schedule = schedule._replace(logit_sd=sd, logit_mean=late.mean())
        return Run(to_records(centres, logits), rate)

    def _efficiency(self, rng: Generator, stop: NDArray) -> float:
        """Return the effective samples a draw that pilot runs give."""
        series, pilot = [], copy.copy(self)  # It keeps what it learns of the moves.
        for _ in range(_N_PILOTS):
            pilot.initialise(rng, stop)
            pilot.advance(_PILOT_WARMUP, True, rng, stop)
            centres = pilot.advance(_PILOT_LENGTH, False, rng, stop).draws["centre"]
            displacements = abs(centres - 1 - self.best.order.argsort()).sum(axis=1)
            series.append(np.column_stack([pilot.log_densities, displacements]))
        raise_if_stopped(stop)
        return diagnose(np.array(series))[1] / (_N_PILOTS * _PILOT_LENGTH)

"""The posterior of a Mallows model whose likelihood is a product of terms."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csr_array
from scipy.special import log_expit

from skpref._data._ballots import Ballots
from skpref._parallel import raise_if_stopped
from skpref.ranking._mallows._likelihood import logit_moments
from skpref.ranking._mallows._moves import PHI_STEP
from skpref.ranking._mallows._term_moves import (
    N_KINDS,
    Schedule,
    Target,
    advance,
    scan,
)
from skpref.ranking._mallows._terms import Factors, weigh_terms
from skpref.ranking._mallows._variant import Variant

# The work of one scan of a centre's moves, or of one annealing, on large problems.
SEARCH_WORK = 50_000_000
# Work that is cheap enough to repeat several times in an iteration.
_CHEAP, _ROUNDS, _PHI_STEPS = 50_000, 4, 3
# The least `Schedule.eagerness`, and the work in an iteration that is free to raise it.
_EAGERNESS, _MOVE_WORK = 3.0, 100_000
# Annealing has between these numbers of sweeps, and starts as if from this many voters.
_SWEEPS, _HOT_VOTERS = (4, 100), 3.0
_MAX_SCANS = 50
# Where a far swap costs no more than a near one, a scan gets this many times the work.
_FAR_EFFORT = 10
# The steps of a grid of logits that need only place a start.
_ROUGH_GRID = 20


class Peak(NamedTuple):
    """A centre, listed best first, with the logit of phi that suits it."""

    height: float
    order: NDArray
    logit: float
    spread: float


class TermModel(Factors):
    """Adds what the moves and the search need, whatever the numbers of voters."""

    def __init__(self, variant: Variant, ballots: Ballots) -> None:
        super().__init__(variant, ballots)
        parts, m = self.terms.ballots, ballots.n_alternatives
        self.levels = np.ascontiguousarray(parts.levels().T)
        touched = np.minimum(parts.lengths / m, 0.5)
        self.move_work = float(self.work @ touched) + len(touched) + 50
        summed = self.work[: self.terms.n_summed].sum()
        self.phi_work = self.distance.table_work() + float(summed)
        self.sweep_work = N_KINDS * m * self.move_work + self.phi_work

    @cached_property
    def net_wins(self) -> tuple[csr_array, csr_array]:
        """Each ballot's wins less losses for each alternative, and its comparisons."""
        ballots = self.ballots
        rows, slots, sizes = ballots.block_spans()
        above, below = slots - ballots.starts[rows], ballots.starts[rows + 1] - slots
        shape = len(ballots.lengths), ballots.n_alternatives
        wins, comparisons = (
            csr_array((1.0 * x.repeat(sizes), ballots.items, ballots.starts), shape)
            for x in (below - sizes - above, below - sizes + above)
        )
        return wins, comparisons

    def schedule(self, spread: float, swaps_only: bool) -> Schedule:
        """Return a schedule to be tuned, given the spread of the logit of phi."""
        shape = N_KINDS - swaps_only, self.ballots.n_alternatives
        sweep_work = self.move_work * shape[0] * shape[1]
        return Schedule(
            _ROUNDS if sweep_work + self.phi_work < _CHEAP else 1,
            _PHI_STEPS if self.phi_work < _CHEAP else 1,
            PHI_STEP * spread,
            max(_EAGERNESS, _EAGERNESS * _MOVE_WORK / sweep_work),
            np.zeros(shape),
            np.zeros(shape),
        )


class TermPosterior:
    """The posterior, given how many voters cast each of the ballots of a model."""

    def __init__(self, model: TermModel, voters: NDArray) -> None:
        self.model, self.voters, m = model, voters, model.ballots.n_alternatives
        self.counts = (voters @ model.places).reshape(m, m)
        costs = self.counts @ model.costs if len(model.costs) else model.costs
        fields = np.bincount(model.fields, voters, model.distance.size + 1)
        fields -= np.bincount(model.pools, voters, len(fields))
        weights = voters @ model.uses
        self.target = Target(model.terms, model.levels, weights, costs, fields)

    def given(self, order: NDArray, stop: NDArray) -> tuple[float, Callable]:
        """Return a centre's total distance, and the log density of the logit of phi."""
        terms, _, weights, costs, fields = self.target
        centre, n = order.argsort(), terms.n_summed
        distance = weights @ weigh_terms(terms, centre, 0.0, len(weights), stop)[0]
        if len(costs):
            distance += costs[order, np.arange(len(order))].sum()
        used = np.flatnonzero(weights[:n])

        def log_density(logit: float) -> float:
            log_phi = float(log_expit(logit))
            _, log_sums, tables = weigh_terms(terms, centre, log_phi, n, stop)
            sums = weights[used] @ log_sums[used] - fields @ tables.log_z
            return (distance + 2) * log_phi - logit + sums

        return float(distance), log_density

    def peak(self, order: NDArray, stop: NDArray) -> Peak:
        """Find the phi that suits a centre."""
        density = self.given(order, stop)[1]
        _, logit, spread = logit_moments(np.vectorize(density, "d"), _ROUGH_GRID)
        return Peak(density(logit), order, logit, spread)

    def borda_scores(self) -> NDArray:
        """Return each alternative's wins less losses, as a share of its comparisons."""
        wins, comparisons = (self.voters @ x for x in self.model.net_wins)
        return wins / np.where(comparisons > 0, comparisons, 1)

    def guesses(self) -> list[NDArray]:
        """Return the best centre for the untied places, if any, and the Borda order."""
        costs, orders = self.target.costs, []
        if self.counts.any():
            table = costs if len(costs) else -self.counts
            orders.append(linear_sum_assignment(table)[1].argsort())
        if not orders or len(self.target.weights):
            orders.append(np.argsort(-self.borda_scores(), kind="stable"))
        return orders

    def improve(
        self, order: NDArray, logit: float, work: float, stop: NDArray
    ) -> NDArray:
        """Move the centre uphill with phi held still; each scan takes about `work`."""
        if len(self.target.costs) and not len(self.target.weights):
            return linear_sum_assignment(self.target.costs)[1].argsort()
        for _ in range(_MAX_SCANS):
            before, order = order, order.copy()
            scan(self.target, order, logit, self.reach(work), True, stop)
            if (order == before).all():
                break
        return order

    def reach(self, work: float) -> int:
        """Return how far apart the places of a scan with this much work may be."""
        m = len(self.counts)
        work *= 1 if self.model.distance.is_local else _FAR_EFFORT
        return int(np.clip(work / (N_KINDS * m * self.model.move_work), 2, m))

    def climb(self, order: NDArray, work: float, stop: NDArray) -> Peak:
        """Improve the centre and phi in turns."""
        peak = self.peak(order, stop)
        for _ in range(_MAX_SCANS):
            raise_if_stopped(stop)
            order = self.improve(peak.order, peak.logit, work, stop)
            if (order == peak.order).all():
                break
            peak = self.peak(order, stop)
        return peak

    def anneal(self, start: Peak, rng: Generator, stop: NDArray) -> Peak:
        """Shake the centre loose, as if there were few voters, and cool it again."""
        order, model = start.order.copy(), self.model
        n_sweeps = int(np.clip(SEARCH_WORK / model.sweep_work, *_SWEEPS))
        hottest = min(_HOT_VOTERS / max(self.voters.sum(), 1), 1)
        schedule = model.schedule(start.spread, swaps_only=False)
        for beta in np.geomspace(hottest, 1, n_sweeps).tolist():
            sweep = schedule._replace(n_rounds=1, n_phi_steps=0, beta=beta)
            advance(self.target, sweep, order, start.logit, 1, rng, stop)
        order = self.improve(order, start.logit, SEARCH_WORK, stop)
        if (order == start.order).all():
            return start
        return self.climb(order, SEARCH_WORK, stop)

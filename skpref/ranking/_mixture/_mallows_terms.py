"""A mixture of Mallows models whose likelihood is a product of terms."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._mallows._likelihood import log_phi_of
from skpref.ranking._mallows._term_moves import advance, scan
from skpref.ranking._mallows._term_posterior import (
    SEARCH_WORK,
    TermModel,
    TermPosterior,
)
from skpref.ranking._mallows._terms import Terms, weigh_terms
from skpref.ranking._mallows._variant import Variant
from skpref.ranking._mixture._mallows import MallowsPosterior, logit_prior
from skpref.ranking._mixture._people import People
from skpref.ranking._mixture._posterior import State

# The search climbs hundreds of times, so a scan gets less work than in one model.
_SCAN_WORK = SEARCH_WORK / 10
# Of the central difference in the logit of phi. Slopes only guide proposals.
_STEP = 1e-4


class _Groups(NamedTuple):
    """The `Model` whose parameter is the logit of phi, given the centres' ranks.

    Ballot b has the summed terms ``links[starts[b] : starts[b + 1]]``.
    """

    terms: Terms
    starts: NDArray
    links: NDArray
    fields: NDArray
    pools: NDArray
    centres: NDArray
    least: NDArray

    @kernel
    def scores(self, group: int, parameters: NDArray, stop: NDArray) -> NDArray:
        return _scores(self, group, parameters[0], stop)

    @kernel
    def slopes(
        self, group: int, parameters: NDArray, voters: NDArray, stop: NDArray
    ) -> NDArray:
        above = _scores(self, group, parameters[0] + _STEP, stop)
        below, rise = _scores(self, group, parameters[0] - _STEP, stop), 0.0
        for row in range(len(voters)):
            if voters[row] > 0:
                rise += voters[row] * (above[row] - below[row])
        return np.full(1, rise / (2 * _STEP))

    @kernel
    def log_prior(self, parameters: NDArray, gradient: NDArray) -> float:
        return logit_prior(parameters, gradient)


@kernel
def _scores(groups: _Groups, group: int, logit: float, stop: NDArray) -> NDArray:
    terms, centre, log_phi = groups.terms, groups.centres[group], log_phi_of(logit)
    _, log_sums, tables = weigh_terms(terms, centre, log_phi, terms.n_summed, stop)
    scores = np.empty(len(groups.fields))
    for row in range(len(scores)):
        total = log_phi * groups.least[group, row] - tables.log_z[groups.fields[row]]
        total += tables.log_z[groups.pools[row]]
        for i in range(groups.starts[row], groups.starts[row + 1]):
            total += log_sums[groups.links[i]]
        scores[row] = total
    return scores


class TermMixturePosterior(MallowsPosterior):
    """A group's centre is moved as a single model's is, given its share of voters."""

    def __init__(
        self, estimator: Any, people: People, n_components: int, stop: NDArray
    ) -> None:
        super().__init__(estimator, people, n_components, stop)
        variant = Variant.of(estimator.distance, estimator.unranked)
        if not variant.kind.by_pairs:  # That has terms only for hidden rankings.
            variant = variant.on(self.ballots)
        self.model = model = TermModel(variant, self.ballots)
        summed = model.uses[:, : model.terms.n_summed]
        self.links = summed.indptr.astype(np.int64), summed.indices.astype(np.int64)

    def _model(self, centres: NDArray) -> _Groups:
        model, least = self.model, self._distances(centres)
        sizes = model.fields, model.pools
        return _Groups(model.terms, *self.links, *sizes, centres.argsort(), least)

    def _measure(self, ranks: NDArray) -> NDArray:
        return self.model.least_distances(ranks, self.stop)

    def fit_group(self, voters: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
        group = TermPosterior(self.model, voters)
        order = rng.permutation(self.ballots.n_alternatives)
        order = order[np.argsort(-group.borda_scores()[order], kind="stable")]
        peak = group.peak(group.improve(order, 0.0, _SCAN_WORK, self.stop), self.stop)
        return peak.order, np.array([peak.logit])

    def move_group(
        self, state: State, k: int, voters: NDArray, tune: bool, rng: Generator
    ) -> float:
        target = TermPosterior(self.model, voters).target
        schedule = self.model.schedule(self._spread(voters), self.proposal == "swap")
        _, logits, _, rate = advance(
            target, schedule, state.centres[k], state.table[k, 0], 1, rng, self.stop
        )
        state.table[k, 0] = logits[0]
        return rate

    def _better_centres(self, state: State, rng: Generator) -> Iterator[NDArray]:
        groups = zip(self._groups(state), *state, strict=True)
        yield np.array(
            [g.improve(c, x[0], _SCAN_WORK, self.stop) for g, c, x in groups]
        )

    def _nearby_centres(self, state: State) -> Iterator[NDArray]:
        gains = self._swap_gains(state)
        cells = np.argsort(-gains, axis=None, kind="stable")[: np.isfinite(gains).sum()]
        for cell in cells:
            k, i, j = np.unravel_index(cell, gains.shape)
            centres = state.centres.copy()
            centres[k, [i, j]] = centres[k, [j, i]]
            yield centres

    def _log_count(self, state: State) -> float:
        """Count them as if by swapping each place in turn with a later one."""
        swaps = np.logaddexp.reduce(self._swap_gains(state), axis=-1)
        return np.logaddexp(0, swaps).sum()

    def _groups(self, state: State) -> list[TermPosterior]:
        return [TermPosterior(self.model, own) for own in self.voters(state)]

    def _swap_gains(self, state: State) -> NDArray:
        """Return each group's gain from each swap, with its voters held in place."""
        return np.array(
            [
                scan(g.target, centre, row[0], g.reach(_SCAN_WORK), False, self.stop)
                for g, centre, row in zip(self._groups(state), *state, strict=True)
            ]
        )

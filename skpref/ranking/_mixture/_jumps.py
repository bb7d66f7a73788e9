"""Independence proposals from a mixture of the Laplace approximations at the modes.

They ignore the current state, so they cross from one mode to another as often as the
posterior asks, and the density sees them in batches.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._smooth import log_proposal, standard_proposals
from skpref.ranking._mixture._density import log_priors
from skpref.ranking._mixture._labels import match_labels
from skpref.ranking._mixture._posterior import MixturePosterior, Mode, State

# Modes are approximated, best first, up to this many continuous parameters in all, and
# up to one mode for this many iterations: each Hessian costs about as much.
_MOST_PARAMETERS, _ITERATIONS_PER_MODE = 1200, 5
# Few voters leave long tails, where a chain would stick. So on small data this share of
# the proposals is this many times as wide: a defensive mixture (Hesterberg 1995).
_WIDE_SHARE, _WIDENING = 0.3, 1.8
# A mode within this many standard deviations of another is the same mode.
_SAME_MODE = 2.0
# A mode is proposed in proportion to its approximate mass. In case that is too low,
# this share of the proposals uses the masses tempered by this root.
_FLAT_SHARE, _FLAT_ROOT = 0.1, 3


class Position(NamedTuple):
    """A state, and the log of its posterior density over its proposal density."""

    state: State
    log_likelihood: float
    log_ratio: float


class Approximation(NamedTuple):
    """A mode's centres, its approximation, and its metric's `log_volume`."""

    centres: NDArray
    laplace: Laplace
    log_volume: float


class Jumps:
    """The proposal. States list their groups in the posterior's `order`."""

    def __init__(
        self, posterior: MixturePosterior, modes: list[Mode], n_iter: int
    ) -> None:
        self.posterior = posterior
        size = modes[0].state.table.size
        limit = min(_MOST_PARAMETERS / size, n_iter / _ITERATIONS_PER_MODE)
        self.wide_share = _WIDE_SHARE * posterior.is_small
        self.normals: list[Approximation] = []
        self.by_centres: dict[bytes, list[int]] = {}
        masses = []
        for height, state in _aligned(posterior, modes):
            point = state.table.ravel()
            alike = self.by_centres.get(state.centres.tobytes(), [])
            gaps = (self.normals[i].laplace.to_standard(point) for i in alike)
            if any(np.linalg.norm(gap) < _SAME_MODE for gap in gaps):
                continue
            laplace = posterior.approximate(state)
            assert isinstance(laplace.metric, ArrayMetric)
            self.by_centres[state.centres.tobytes()] = [*alike, len(self.normals)]
            self.normals.append(
                Approximation(state.centres, laplace, laplace.metric.log_volume())
            )
            masses.append(height + self.normals[-1].log_volume)
            if len(masses) > limit:
                break
        flat = softmax(np.array(masses) / _FLAT_ROOT)
        self.chances = (1 - _FLAT_SHARE) * softmax(masses) + _FLAT_SHARE * flat

    def position(self, state: State) -> Position:
        """Evaluate a state that another move has reached."""
        state = self.posterior.in_order(state)
        if state.centres.tobytes() not in self.by_centres:
            return Position(state, self.posterior.memberships(state)[1], np.inf)
        return self._positions(state.centres, state.table[None])[0]

    def proposals(self, batch: int, rng: Generator) -> Iterator[Position]:
        """Yield proposals without end."""
        size = len(self.normals[0].laplace.mode)
        while True:
            picks = rng.choice(len(self.normals), batch, p=self.chances)
            z, found = standard_proposals(batch, size, rng), []
            z[rng.random(batch) < self.wide_share] *= _WIDENING
            for pick in np.unique(picks):
                centres, laplace, _ = self.normals[pick]
                points = laplace.to_points(z[picks == pick])
                tables = points.reshape(len(points), len(centres), -1)
                found += self._positions(centres, tables)
            yield from (found[i] for i in rng.permutation(batch))

    def _positions(self, centres: NDArray, tables: NDArray) -> list[Position]:
        posterior, points = self.posterior, tables.reshape(len(tables), -1)
        density = posterior.density(centres)
        values = density.evaluate(points, True, False, posterior.stop)[0]
        proposed = np.full(len(points), -np.inf)
        for i in self.by_centres[centres.tobytes()]:
            _, laplace, log_volume = self.normals[i]
            own = self._log_proposal(laplace.to_standard(points)) - log_volume
            proposed = np.logaddexp(proposed, own + np.log(self.chances[i]))
        # The chain stays among the states that are in order: each stands for all its
        # relabellings, which have the same density.
        ordered = (np.diff(posterior.order(centres, tables)) > 0).all(axis=1)
        ratios = np.where(ordered, values - proposed, -np.inf).tolist()
        scores = (values - log_priors(density, points)[0]).tolist()
        states = (State(centres, table) for table in tables)
        return list(map(Position, states, scores, ratios))

    def _log_proposal(self, z: NDArray) -> NDArray:
        if not self.wide_share:
            return log_proposal(z)
        odds = self.wide_share / (1 - self.wide_share)
        wide = log_proposal(z / _WIDENING) - z.shape[1] * np.log(_WIDENING)
        return np.logaddexp(log_proposal(z), wide + np.log(odds))


def _aligned(posterior: MixturePosterior, modes: list[Mode]) -> Iterator[Mode]:
    """Give like groups the same label in all modes, as far as `order` allows."""
    centres, tables = map(np.array, zip(*(mode.state for mode in modes), strict=True))
    points = posterior.locate(centres, tables[..., :-1])
    labels = match_labels(points, softmax(tables[..., -1], axis=-1), 0)
    for (height, state), own in zip(modes, labels, strict=True):
        yield Mode(height, posterior.in_order(state.relabel(own)))

"""Hamiltonian moves on a mixture's continuous parameters, and their mass matrix."""

from collections import deque
from functools import cached_property

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_softmax

from skpref._sampling._chain import Run
from skpref._sampling._density import value_and_gradient
from skpref._sampling._hamiltonian import DURATIONS, Integrator, hamiltonian_moves
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref.ranking._mixture._posterior import MixturePosterior, State

# The mass matrix is estimated anew after these numbers of paths, if so many iterations
# of warm-up are left. It ignores the first few, which come in from a scattered start.
_RENEWALS, _TIME_TO_TUNE, _FIRST_FEW = (60, 120, 200), 50, 10
# A spare group can take over a large one's voters, and then the metric suits neither.
# So if the log of some group's proportion has this standard deviation in warm-up, this
# share of the later paths tells groups by their size, not by their label.
_UNSETTLED, _BY_SIZE_SHARE = 0.35, 0.4


class Paths:
    """Paths of a fixed number of leapfrog steps, whose length is tuned in warm-up.

    A mode says little about the curvature elsewhere when a group is barely needed. So
    the mass matrix is blended with the mean outer product of the gradients met in
    warm-up, which estimates the posterior mean of the curvature.
    """

    metric: ArrayMetric

    def __init__(
        self, posterior: MixturePosterior, laplace: Laplace, n_warmup: int
    ) -> None:
        assert isinstance(laplace.metric, ArrayMetric)
        self.posterior, self.at_mode = posterior, laplace.metric.precision()
        self.step = float(np.mean(DURATIONS)) / posterior.effort(
            *posterior.leapfrog_steps
        )
        self.last_renewal = n_warmup - _TIME_TO_TUNE
        self.gradients: list[NDArray] = []
        self.sizes: deque[NDArray] = deque(maxlen=_RENEWALS[-1])
        self._renew()

    def follow(
        self, state: State, warmup: int | None, rng: Generator
    ) -> tuple[State, Run]:
        """Make one move, in iteration `warmup` of warm-up or, for None, after it."""
        if warmup is None:
            if self._usual_order is not None and rng.random() < _BY_SIZE_SHARE:
                return self._follow_by_size(state, self._usual_order, rng)
            return self._move(state, False, rng)
        state, run = self._move(state, True, rng)
        self.sizes.append(state.table[:, -1])
        if warmup <= self.last_renewal and len(self.gradients) < _RENEWALS[-1]:
            density, stop = self.posterior.density(state.centres), self.posterior.stop
            self.gradients.append(value_and_gradient(density, run.draws[0], stop)[1])
            if len(self.gradients) in _RENEWALS:
                self._renew()
        return state, run

    @cached_property
    def _usual_order(self) -> NDArray | None:
        """The labels from the smallest group up, or None if the sizes were settled."""
        if len(self.sizes) <= _FIRST_FEW:
            return None
        sizes = log_softmax(list(self.sizes)[_FIRST_FEW:], axis=1)
        unsettled = sizes.std(axis=0).max() > _UNSETTLED
        return sizes.mean(axis=0).argsort() if unsettled else None

    def _follow_by_size(
        self, state: State, usual: NDArray, rng: Generator
    ) -> tuple[State, Run]:
        """Give the largest group the metric that was tuned for the largest, and so on.

        A path that changes their order could not be retraced, and is rejected.
        """
        labels = state.table[:, -1].argsort()[usual.argsort()]
        moved, run = self._move(state.relabel(labels), False, rng)
        if (moved.table[:, -1].argsort() != usual).any():
            return state, run._replace(acceptance_rate=0.0)
        return moved.relabel(labels.argsort()), run

    def _move(self, state: State, tune: bool, rng: Generator) -> tuple[State, Run]:
        density, stop = self.posterior.density(state.centres), self.posterior.stop
        start, integrator = state.table.ravel(), Integrator(self.step, tune=tune)
        run, tuned = hamiltonian_moves(
            density, Laplace(start, self.metric), integrator, start, 1, rng, stop
        )
        if tune:  # Scaling the metric changes the step size, but not their number.
            self.metric = self.metric.scaled(tuned.step / self.step)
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

"""Learning a prior's scales and rates under expectation propagation.

They maximise the approximate evidence times a normal prior on their logarithms. Steps
use the average information of Gilmour, Thompson and Cullis (1995), corrected by the
secants of earlier steps. In a large problem, traces are estimated with fixed random
signs (Hutchinson 1989), so the result is a smooth function of the data.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling._cholesky import Rows, SparseMetric
from skpref._sampling._propagation import LatentModel, Propagation

# The search ends once a step's squared length, in standard errors, is below this.
_TOLERANCE, _MAX_STEPS = 0.25, 40
# No logarithm changes by more than this in a step, nor at the last step by more than
# this. Longer steps say little of the curvature at their end.
_LONGEST_STEP, _LONGEST_LAST, _LONGEST_SECANT = 1.0, 0.1, 0.7
# A last step that changes no logarithm by this much is not worth another fit.
_NEGLIGIBLE = 0.02
# The true curvature is taken to be at least this share of the average information.
_LEAST_SHARE = 0.01
# The steps of finite differences: of the prior's root, and of a whole refit.
_SMALL_STEP, _REFIT_STEP = 1e-6, 0.2
# The number of random vectors is this over the number of rows, within these limits.
_PROBE_WORK, _LEAST_PROBES, _MOST_PROBES = 2**16, 5, 24
_SOLVE_TOLERANCE = 3e-3


class Hyperprior(NamedTuple):
    """A prior with the precision ``root(logs).T @ root(logs)``, and one on `logs`.

    The root stores the same entries for any `logs`, which are independent normals.
    The average information takes the sites for normal data, whose scatter would show a
    scale that only one observation feels. That is far off for the scale of tiny groups,
    so those in `refitted` have their curvature measured by fitting again nearby.
    """

    root: Callable[[NDArray], sparse.csr_array]
    means: NDArray
    deviations: NDArray
    refitted: list[int]


class Learned(NamedTuple):
    """The fit at the best `logs`, and how uncertain they are.

    They vary as ``logs + root @ z`` for standard normal z, and the mean of the
    parameters then moves by ``shifts @ z``.
    """

    fit: Propagation
    logs: NDArray
    root: NDArray
    shifts: NDArray
    settled: bool


class _Slope(NamedTuple):
    """The gradient and curvature in the logs, and the derivatives of the mean."""

    gradient: NDArray
    curvature: NDArray
    shifts: NDArray


def learn_prior(
    model: LatentModel, prior: Hyperprior, start: NDArray, logs: NDArray, stop: NDArray
) -> Learned:
    """Fit `model` from the parameters `start`, and its prior from `logs`."""
    search = _Search(Propagation(model, start, prior.root(logs)), prior, stop)
    fit = search.fit
    if not len(logs):
        fit.settle(prior.root(logs), stop)
        none = np.empty((len(start), 0))
        return Learned(fit, logs, np.empty((0, 0)), none, fit.settled)
    logs, slope, rest = search.climb(logs, search.slope(logs), None)
    if prior.refitted:
        slope = search.measured(logs, slope)
        moved, last, rest = search.climb(logs, slope, slope.curvature)
        if abs(moved - logs).max() > _REFIT_STEP:
            slope = search.measured(moved, last)
        logs = moved
    if rest is not None and abs(rest).max() > _NEGLIGIBLE:
        logs = logs + rest
        fit.settle(prior.root(logs), stop)
    root = np.linalg.cholesky(np.linalg.inv(slope.curvature))
    settled = rest is not None and fit.settled
    return Learned(fit, logs, root, slope.shifts @ root, settled)


class _Search:
    """Evaluates slopes, each time from the last fit and the last solves."""

    def __init__(self, fit: Propagation, prior: Hyperprior, stop: NDArray) -> None:
        self.fit, self.prior, self.stop = fit, prior, stop
        n_rows = len(fit.slopes)
        n_probes = min(max(_PROBE_WORK // n_rows, _LEAST_PROBES), _MOST_PROBES)
        bits = np.random.default_rng(0).integers(2, size=(n_probes, n_rows), dtype="i1")
        self.signs, self.floor = 2 * bits - 1, np.diag(prior.deviations**-2.0)
        self.solved: dict[int, NDArray] = {}

    def slope(self, logs: NDArray) -> _Slope:
        """Fit at `logs`, and differentiate the log posterior there."""
        fit, root, k = self.fit, self.prior.root(logs), len(logs)
        fit.settle(root, self.stop)
        mean = fit.mean
        nudges = [self.prior.root(logs + step) for step in _SMALL_STEP * np.eye(k)]
        for nudge in nudges:
            nudge.data = (nudge.data - root.data) / _SMALL_STEP
        prior = SparseMetric(fit.parts.pattern, fit.parts.prior(root))
        # The derivative of the prior's precision in each log, times the mean.
        pulls = np.array([x.T @ (root @ mean) + root.T @ (x @ mean) for x in nudges])
        moves = np.array([self._solve(j, pull) for j, pull in enumerate(pulls)])
        gradient = (self._traces(root, nudges, prior) - pulls @ mean) / 2
        gradient -= self.floor @ (logs - self.prior.means)
        information = pulls @ (prior.solve(pulls) - moves).T / 2
        return _Slope(gradient, self._floored(information), -moves.T)

    def climb(
        self, logs: NDArray, slope: _Slope, known: NDArray | None
    ) -> tuple[NDArray, _Slope, NDArray | None]:
        """Go uphill with the curvature `known`, or else the average information.

        Last comes the short step that remains, or None if the top was not reached.
        """
        secants: list[tuple[NDArray, NDArray]] = []
        limit, shares = _LONGEST_STEP, np.ones(len(logs))
        for _ in range(_MAX_STEPS):
            curvature = slope.curvature * np.sqrt(np.outer(shares, shares))
            curvature = curvature if known is None else known
            # Where the shares are far from 1, a secant would mix up the directions.
            recent = secants[-len(logs) :] if shares.min() > 0.5 else []
            for step, change in recent:  # The update of BFGS.
                bent = curvature @ step
                curvature = curvature - np.outer(bent, bent) / (step @ bent)
                curvature += np.outer(change, change) / (step @ change)
            step = np.linalg.solve(
                self._floored(curvature - self.floor), slope.gradient
            )
            length, longest = step @ slope.gradient, abs(step).max()
            if length < _TOLERANCE and (longest < _LONGEST_LAST or length < 0.01):
                return logs, slope, step
            step *= min(1, limit / longest)
            old, slope, logs = slope, self.slope(logs + step), logs + step
            change = old.gradient - slope.gradient
            if step @ slope.gradient < -(step @ old.gradient):  # Far past the top.
                limit = abs(step).max() / 2
            for j in self.prior.refitted:
                if abs(step[j]) > _NEGLIGIBLE:
                    mean = (old.curvature[j] + slope.curvature[j]) / 2
                    share = 1 + (change[j] - mean @ step) / (mean[j] * step[j])
                    shares[j] = np.clip(share, max(shares[j] / 4, _LEAST_SHARE), 1)
            if step @ change > 0 and abs(step).max() <= _LONGEST_SECANT:
                secants.append((step, change))
        return logs, slope, None

    def measured(self, logs: NDArray, slope: _Slope) -> _Slope:
        """Correct `slope`, which is that of the present fit, by fitting again."""
        fit, state = self.fit, dict(vars(self.fit))
        curvature, shifts = slope.curvature.copy(), slope.shifts.copy()
        for j in self.prior.refitted:
            nearby = self.slope(logs + _REFIT_STEP * np.eye(len(logs))[j])
            change = (slope.gradient - nearby.gradient) / _REFIT_STEP
            curvature[j] = curvature[:, j] = change
            shifts[:, j] = (fit.mean - state["mean"]) / _REFIT_STEP
            vars(fit).update(state)
        return _Slope(slope.gradient, self._floored(curvature - self.floor), shifts)

    def _traces(
        self,
        root: sparse.csr_array,
        nudges: list[sparse.csr_array],
        prior: SparseMetric,
    ) -> NDArray:
        """Trace each derivative of the prior's precision times the lost covariance.

        That is the prior's covariance less the posterior's. `nudges` are the
        derivatives of `root`. In a large problem the blocks' own covariances are a
        control variate: only what the other blocks add to them is estimated.
        """
        precision, traces = self.fit.precision, np.zeros(len(nudges))
        lost, rows = prior.covariances(), Rows.of(root)
        if precision.is_small:
            columns = precision.colouring()
            rooted = root @ columns
            traces -= [2 * np.vdot(x @ columns, rooted) for x in nudges]
        else:
            lost -= precision.metric.covariances()
            for slot, signs in enumerate(self.signs, len(nudges)):
                probe = precision.pull_back(np.sqrt(precision.weights) * signs)
                left = prior.solve(probe)
                right = self._solve(slot, probe) - precision.metric.solve(probe)
                on_left, on_right = root @ left, root @ right
                traces += [
                    (x @ left) @ on_right + on_left @ (x @ right) for x in nudges
                ]
            traces /= len(self.signs)
        forms = (prior.pattern.forms(lost, rows, Rows.of(x)) for x in nudges)
        return traces + [2 * x.sum() for x in forms]

    def _solve(self, slot: int, target: NDArray) -> NDArray:
        start, solve = self.solved.get(slot), self.fit.precision.solve
        self.solved[slot] = solve(target, _SOLVE_TOLERANCE, self.stop, start)
        return self.solved[slot]

    def _floored(self, information: NDArray) -> NDArray:
        """Add the prior's curvature to what is positive in the evidence's."""
        values, axes = np.linalg.eigh((information + information.T) / 2)
        return (axes * values.clip(0)) @ axes.T + self.floor

"""A normal approximation at the posterior mean, by expectation propagation.

With many parameters that each have little data, the joint mode is far from the mean,
and what they share is biased by many standard errors (Breslow and Lin 1995). So each
observation's likelihood is replaced by the normal "site" that fits it best over the
range that the other observations allow its predictor, the "cavity" (Minka 2001).

Means come from solves with the whole precision, as in Newton's method. The cavities'
variances, which only set the size of the correction, take the blocks as independent.

The prior's scales and rates maximise the approximate evidence times a normal prior on
their logarithms. Steps use the average information of Gilmour, Thompson and Cullis
(1995), corrected by the secants of earlier steps. In a large problem, traces are
estimated with fixed random signs (Hutchinson 1989), so the result is a smooth function
of the data.

A model makes a `Propagation` of its `LatentModel`, and runs a `Search` with it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling._sparse import Partition, Precision, SparseMetric

# Rounds end once a step's squared length, in standard deviations, is below this.
_TOLERANCE, _MAX_ROUNDS = 0.02, 60
# The relative residual of each step's solve.
_STEP_TOLERANCE = 0.05
# A step that changes log-odds by more than this may have overshot. It is halved, at
# most this often, while the slope at its end is below this multiple of the first.
_SAFE_STEP, _MAX_HALVINGS, _OVERSHOOT = 1.0, 12, -0.3
_LEAST_VARIANCE, _LEAST_DAMPING = 1e-8, 0.25

# The search for the scales ends likewise; at the lower limit, even on a long step.
_CLOSE, _VERY_CLOSE, _MAX_STEPS = 0.25, 0.01, 40
# The most that a logarithm may change: in any step, in the last, and in one whose
# secant is used, since longer steps say little of the curvature at their end.
_LONGEST_STEP, _LONGEST_LAST, _LONGEST_SECANT = 1.0, 0.1, 0.7
# The steps of finite differences: of the prior's root, and of a whole refit.
_SMALL_STEP, _REFIT_STEP = 1e-6, 0.2
# The number of random vectors is this over the number of rows, within these limits.
_PROBE_WORK, _LEAST_PROBES, _MOST_PROBES = 2**16, 5, 24
# The relative residual of the solves for the evidence's slope.
_SOLVE_TOLERANCE = 3e-3


class Sites(NamedTuple):
    """Quadratic stand-ins for the log-likelihoods, in predictors and shape parameters.

    Each has the slope `slopes` at the predictor `centres`, and the curvature `weights`
    in that predictor plus its column of `loadings` times the shapes. In the shapes, all
    together have the gradient `gradient` and the further `shape_curvature`.
    """

    centres: NDArray
    slopes: NDArray
    weights: NDArray
    loadings: NDArray
    gradient: NDArray
    shape_curvature: NDArray


class LatentModel(NamedTuple):
    """Log-concave likelihoods of the predictors ``[design, dense.T] @ x``.

    The parameters end with any shapes, such as a draw's odds, that the likelihoods
    share. ``match(cavities, shapes)`` returns the `Sites` for normal cavities: their
    means, their variances, and guesses of the predictors. A predictor changes log-odds
    by at most `steepness` times as much.

    `blocks` numbers the block of each column of `design`, and `cavity_blocks` does so
    for the cavities. The prior must not link two blocks. `counted` may mask the
    blocks' parts of the cavities' variances, by predictor and then block.
    """

    design: sparse.csr_array
    dense: NDArray
    match: Callable[[tuple, NDArray], Sites]
    steepness: float
    blocks: NDArray
    cavity_blocks: NDArray
    counted: NDArray | float = 1.0


class Propagation:
    """The approximation: its `mean` and `precision`. `settle` fits it to a prior."""

    precision: Precision

    def __init__(self, model: LatentModel, root: sparse.csr_array) -> None:
        self.model, self.mean, self.settled = model, np.zeros(root.shape[0]), False
        design, blocks, cavity_blocks = model.design, model.blocks, model.cavity_blocks
        self.partition = self.cavity_partition = Partition.of(design, blocks, root)
        if not np.array_equal(blocks, cavity_blocks):
            self.cavity_partition = Partition.of(design, cavity_blocks, root)
        # Each site's slope at the mean, and each part's share of its cavity's variance.
        self.slopes = np.zeros(model.design.shape[0])
        self.shares = np.zeros(len(self.cavity_partition.owners))

    def settle(
        self, root: sparse.csr_array, stop: NDArray, tolerance: float = _TOLERANCE
    ) -> None:
        """Iterate under the prior whose precision is ``root.T @ root``."""
        prior, damping, before = self.cavity_partition.prior(root), 1.0, np.inf
        self.settled = False
        if hasattr(self, "precision"):
            self._update_cavities(self.precision.weights, prior, 1.0)
        sites, slopes, gradient = self._linearise(root)
        for _ in range(_MAX_ROUNDS):
            dense = np.vstack([self.model.dense, sites.loadings])
            curvatures = sites.weights, sites.shape_curvature
            precision = self.precision = Precision(
                self.model.design, dense, *curvatures, root, self.partition
            )
            step = precision.solve(gradient, _STEP_TOLERANCE, stop)
            length, change = step @ gradient, precision.predictors(step)
            if length > before:  # Sites that move together can swing to and fro.
                damping = max(damping / 2, _LEAST_DAMPING)
            mean, old_slopes, before = self.mean, self.slopes, length
            turn = slopes - sites.weights * change - old_slopes
            self.mean, self.slopes = mean + damping * step, old_slopes + damping * turn
            if length < tolerance and self.shares.any():
                self.settled = True
                return
            self._update_cavities(sites.weights, prior, damping)
            shapes = step[len(step) - len(sites.gradient) :]
            reach = abs(np.r_[self.model.steepness * change, shapes]).max()
            for share in damping * 0.5 ** np.arange(_MAX_HALVINGS):
                self.mean, self.slopes = mean + share * step, old_slopes + share * turn
                sites, slopes, gradient = self._linearise(root)
                if share * reach < _SAFE_STEP or step @ gradient > _OVERSHOOT * length:
                    break

    def _linearise(self, root: sparse.csr_array) -> tuple[Sites, NDArray, NDArray]:
        """Return new sites, their slopes at the mean, and the whole gradient there."""
        design, dense, match, *_ = self.model
        ends = np.cumsum([design.shape[1], len(dense)])
        many, effects, shapes = np.split(self.mean, ends)
        predictors = design @ many + effects @ dense
        variances = self._cavities(self.model.counted) + _LEAST_VARIANCE
        means = predictors - variances * self.slopes
        sites = match((means, variances, predictors), shapes)
        pulls = sites.weights * (sites.centres - predictors)
        slopes = sites.slopes + pulls
        in_shapes = sites.gradient + sites.loadings @ pulls
        gradient = np.r_[design.T @ slopes, dense @ slopes, in_shapes]
        return sites, slopes, gradient - root.T @ (root @ self.mean)

    def _cavities(self, counted: NDArray | float = 1.0) -> NDArray:
        shares = counted * self.shares
        return np.bincount(self.cavity_partition.owners, shares, len(self.slopes))

    def _update_cavities(
        self, weights: NDArray, prior: NDArray, damping: float
    ) -> None:
        """Pass one round of messages: a site tells a block less if others are vague."""
        rows, owners, pattern = self.cavity_partition
        told = 1 / (1 / weights[owners] + self._cavities()[owners] - self.shares)
        metric = SparseMetric(pattern, prior + pattern.gram(rows, told))
        variances = pattern.forms(metric.covariances(), rows, rows)
        shares = variances / np.maximum(1 - told * variances, _LEAST_VARIANCE)
        self.shares = self.shares + damping * (shares - self.shares)


class Approximation(NamedTuple):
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


class Search:
    """Learns the `logs` of a prior whose precision is ``root(logs).T @ root(logs)``.

    The root stores the same entries for any logs. They are independent normals, with a
    row of `priors` for each one's mean and deviation. Each refit goes on from `fit`.
    """

    def __init__(
        self, fit: Propagation, root: Callable, priors: NDArray, stop: NDArray
    ) -> None:
        self.fit, self.root, self.means, self.stop = fit, root, priors[:, 0], stop
        n_rows = len(fit.slopes)
        n_probes = min(max(_PROBE_WORK // n_rows, _LEAST_PROBES), _MOST_PROBES)
        bits = np.random.default_rng(0).integers(2, size=(n_probes, n_rows), dtype="i1")
        self.signs, self.floor = 2 * bits - 1, np.diag(priors[:, 1] ** -2.0)

    def run(self, logs: NDArray, hidden: list[int]) -> Approximation:
        """Climb from `logs` to the best ones, and fit there.

        The average information takes the sites for normal data, in which even an effect
        on one observation shows as extra variance. Discrete data hide such an effect,
        so for the scale of tiny groups it is far off. The logs that are `hidden` in
        that way have their curvature measured by fitting again nearby.
        """
        if not len(logs):
            self.fit.settle(self.root(logs), self.stop)
            none = np.empty((len(self.fit.mean), 0))
            return Approximation(self.fit, logs, none[:0], none, self.fit.settled)
        logs, slope, rest = self.climb(logs, self.slope(logs), None)
        if hidden:
            slope = self.measured(logs, slope, hidden)
            moved, last, rest = self.climb(logs, slope, slope.curvature)
            if abs(moved - logs).max() > _REFIT_STEP:
                slope = self.measured(moved, last, hidden)
            logs = moved
        if rest is not None:
            logs = logs + rest
            self.fit.settle(self.root(logs), self.stop)
        root = np.linalg.cholesky(np.linalg.inv(slope.curvature))
        settled = rest is not None and self.fit.settled
        return Approximation(self.fit, logs, root, slope.shifts @ root, settled)

    def slope(self, logs: NDArray) -> _Slope:
        """Fit at `logs`, and differentiate the log posterior there."""
        fit, root, k = self.fit, self.root(logs), len(logs)
        fit.settle(root, self.stop)
        mean = fit.mean
        nudges = [self.root(logs + step) for step in _SMALL_STEP * np.eye(k)]
        for nudge in nudges:
            nudge.data = (nudge.data - root.data) / _SMALL_STEP
        prior = SparseMetric(fit.partition.pattern, fit.partition.prior(root))
        # The derivative of the prior's precision in each log, times the mean.
        pulls = np.array([x.T @ (root @ mean) + root.T @ (x @ mean) for x in nudges])
        solve = fit.precision.solve
        moves = np.array([solve(pull, _SOLVE_TOLERANCE, self.stop) for pull in pulls])
        gradient = (self._traces(root, nudges, prior) - pulls @ mean) / 2
        gradient -= self.floor @ (logs - self.means)
        information = pulls @ (prior.solve(pulls) - moves).T / 2
        return _Slope(gradient, self._floored(information), -moves.T)

    def climb(
        self, logs: NDArray, slope: _Slope, known: NDArray | None
    ) -> tuple[NDArray, _Slope, NDArray | None]:
        """Go uphill with the curvature `known`, or else the average information.

        Last comes the short step that remains, or None if the top was not reached.
        """
        secants: list[tuple[NDArray, NDArray]] = []
        limit = _LONGEST_STEP
        for _ in range(_MAX_STEPS):
            curvature = slope.curvature if known is None else known
            for step, change in secants[-len(logs) :]:  # The update of BFGS.
                bent = curvature @ step
                curvature = curvature - np.outer(bent, bent) / (step @ bent)
                curvature += np.outer(change, change) / (step @ change)
            curvature = self._floored(curvature - self.floor)
            step = np.linalg.solve(curvature, slope.gradient)
            length, longest = step @ slope.gradient, abs(step).max()
            if length < (_CLOSE if longest < _LONGEST_LAST else _VERY_CLOSE):
                return logs, slope, step
            step *= min(1, limit / longest)
            old, slope, logs = slope, self.slope(logs + step), logs + step
            change = old.gradient - slope.gradient
            if step @ slope.gradient < -(step @ old.gradient):  # Far past the top.
                limit = abs(step).max() / 2
            if step @ change > 0 and abs(step).max() <= _LONGEST_SECANT:
                secants.append((step, change))
        return logs, slope, None

    def measured(self, logs: NDArray, slope: _Slope, hidden: list[int]) -> _Slope:
        """Correct `slope`, which is that of the present fit, by fitting again."""
        fit, state = self.fit, dict(vars(self.fit))
        curvature, shifts = slope.curvature.copy(), slope.shifts.copy()
        for j in hidden:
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
        lost = prior.covariances()
        if precision.is_small:
            columns = precision.covariance_root()
            rooted = root @ columns
            traces -= [2 * np.vdot(x @ columns, rooted) for x in nudges]
        else:
            lost -= precision.metric.covariances()
            for signs in self.signs:
                probe = precision.pull_back(np.sqrt(precision.weights) * signs)
                left = prior.solve(probe)
                right = precision.solve(probe, _SOLVE_TOLERANCE, self.stop)
                right -= precision.metric.solve(probe)
                on_left, on_right = root @ left, root @ right
                for j, x in enumerate(nudges):
                    traces[j] += (x @ left) @ on_right + on_left @ (x @ right)
            traces /= len(self.signs)
        forms = (prior.pattern.forms(lost, root, x) for x in nudges)
        return traces + [2 * x.sum() for x in forms]

    def _floored(self, information: NDArray) -> NDArray:
        """Add the prior's curvature to what is positive in the evidence's."""
        values, axes = np.linalg.eigh((information + information.T) / 2)
        return (axes * values.clip(0)) @ axes.T + self.floor

"""A normal approximation at the posterior mean, by expectation propagation.

With many parameters that each have little data, the joint mode is far from the mean,
and what they share is biased by many standard errors (Breslow and Lin 1995). So each
observation's likelihood is replaced by the normal "site" that fits it best over the
range that the other observations allow its predictor, the "cavity" (Minka 2001).

Means come from solves with the whole precision, as in Newton's method. The cavities'
variances, which only set the size of the correction, take the blocks as independent.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling._cholesky import SparseMetric
from skpref._sampling._linear import Parts, Precision

# Rounds end once a step's squared length, in standard deviations, is below this.
_TOLERANCE, _MAX_ROUNDS = 0.02, 60
# The relative residual of each step's solve.
_STEP_TOLERANCE = 0.05
# A step that changes log-odds by more than this may have overshot. It is halved, at
# most this often, while the slope at its end is below this multiple of the first.
_SAFE_STEP, _MAX_HALVINGS, _OVERSHOOT = 1.0, 12, -0.3
_LEAST_VARIANCE, _LEAST_DAMPING = 1e-8, 0.25


class Sites(NamedTuple):
    """Quadratic stand-ins for the log-likelihoods, in predictors and shape parameters.

    Each has the slope `slopes` at the predictor `centres`, and the curvature `weights`
    in that predictor plus its column of `tilts` times the shapes. In the shapes, all
    together have the gradient `gradient` and the further curvature `corner`.
    """

    centres: NDArray
    slopes: NDArray
    weights: NDArray
    tilts: NDArray
    gradient: NDArray
    corner: NDArray


class LatentModel(NamedTuple):
    """Log-concave likelihoods of the predictors ``[design, dense.T] @ x``.

    The parameters end with any shapes, such as a draw's odds, that the likelihoods
    share. ``match(means, variances, guesses, shapes)`` returns the `Sites` for normal
    cavities, given guesses of the predictors. A predictor changes log-odds by at most
    `steepness` times as much.

    `blocks` numbers the block of each column of `design`, and `cavity_blocks` does so
    for the cavities. The prior must not link two blocks.
    """

    design: sparse.csr_array
    dense: NDArray
    match: Callable[[NDArray, NDArray, NDArray, NDArray], Sites]
    steepness: float
    blocks: NDArray
    cavity_blocks: NDArray


class Propagation:
    """The approximation: its `mean` and `precision`. `settle` fits it to a prior."""

    precision: Precision

    def __init__(
        self, model: LatentModel, start: NDArray, root: sparse.csr_array
    ) -> None:
        self.model, self.mean, self.settled = model, start, False
        self.parts = self.cavity_parts = Parts.of(model.design, model.blocks, root)
        if not np.array_equal(model.blocks, model.cavity_blocks):
            self.cavity_parts = Parts.of(model.design, model.cavity_blocks, root)
        # Each site's slope at the mean, and each part's share of its cavity's variance.
        self.slopes = np.zeros(model.design.shape[0])
        self.shares = np.zeros(len(self.cavity_parts.owners))

    def settle(
        self, root: sparse.csr_array, stop: NDArray, tolerance: float = _TOLERANCE
    ) -> None:
        """Iterate under the prior whose precision is ``root.T @ root``."""
        prior, damping, before = self.cavity_parts.prior(root), 1.0, np.inf
        self.settled = False
        if hasattr(self, "precision"):
            self._update_cavities(self.precision.weights, prior, 1.0)
        sites, slopes, gradient = self._linearise(root)
        for _ in range(_MAX_ROUNDS):
            design, dense = self.model.design, self.model.dense
            self.precision = precision = Precision(
                design,
                np.vstack([dense, sites.tilts]),
                sites.weights,
                sites.corner,
                root,
                self.parts,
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
            reach = max(
                self.model.steepness * abs(change).max(), abs(shapes).max(initial=0)
            )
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
        variances = self._cavities() + _LEAST_VARIANCE
        means = predictors - variances * self.slopes
        sites = match(means, variances, predictors, shapes)
        pulls = sites.weights * (sites.centres - predictors)
        slopes = sites.slopes + pulls
        gradient = np.r_[
            design.T @ slopes, dense @ slopes, sites.gradient + sites.tilts @ pulls
        ]
        return sites, slopes, gradient - root.T @ (root @ self.mean)

    def _cavities(self) -> NDArray:
        return np.bincount(self.cavity_parts.owners, self.shares, len(self.slopes))

    def _update_cavities(
        self, weights: NDArray, prior: NDArray, damping: float
    ) -> None:
        """Pass one round of messages: a site tells a block less if others are vague."""
        rows, owners, pattern = self.cavity_parts
        told = 1 / (1 / weights[owners] + self._cavities()[owners] - self.shares)
        metric = SparseMetric(pattern, prior + pattern.gram(rows, told))
        variances = pattern.forms(metric.covariances(), rows, rows)
        shares = variances / np.maximum(1 - told * variances, _LEAST_VARIANCE)
        self.shares = self.shares + damping * (shares - self.shares)

"""The posterior: the coefficients that are sampled, and their draws in X's units."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import linalg
from scipy.stats import qmc

from skpref._data._units import unit_factors
from skpref._memory import require_memory
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Chain, Sample
from skpref._validation import listing, warn
from skpref.choice._mixed_logit._chain import (
    NU,
    HierarchyChain,
    Hyperprior,
    PooledLogit,
    expected,
)
from skpref.choice._mixed_logit._coding import Coding
from skpref.choice._mixed_logit._panel import LANES, Panel, Situations, exponentiated
from skpref.choice._mixed_logit._tastes import shifted

# An iteration takes the cube of the number of features for each person, if they differ.
MAX_FEATURES, MAX_MIXED_FEATURES = 1000, 100
# So many draws of all people's coefficients are kept as fit in this many numbers.
_KEPT_CELLS, _LEAST_KEPT = 25_000_000, 100
# Averages over the draws of people take at most about this many of them.
MOST_AVERAGED = 1000
# A new person is represented by this many draws, a power of 2 as Sobol points need.
_N_NEW = 2048
# A combination of standardised features whose variance is below this never varies.
_NO_VARIANCE = 1e-10
# This is added to the variance of each of the others, to keep the prior proper.
_RIDGE = 1e-3
# Smaller entries of a projection are rounding.
_ROUNDING = 1e-6
# The log of a standardised coefficient with a sign has a mean whose prior has this
# standard deviation, and a spread whose half-t has this scale.
_LOG_SCALE, _LOG_SPREAD = 2.0, 1.0


class Basis(NamedTuple):
    """The user's coefficients are ``matrix @ point``.

    A point holds the coefficients of standardised numbers, and orthonormal contrasts
    among the levels of each text attribute, whose own coefficients thus sum to zero.
    Its first `n_random` entries differ among people. Those marked in `logs` are logs,
    and are exponentiated first; `matrix` gives them their signs.

    `structure` is the precision of the prior on a point, at a scale of 1. It is the
    features' correlation matrix, as in Zellner's g-prior, so that large effects which
    cancel, such as those of a high price and of buying at all, are not shrunk.
    """

    matrix: NDArray
    n_random: int
    structure: NDArray
    logs: NDArray

    @classmethod
    def of(
        cls,
        coding: Coding,
        random: list[bool],
        signs: list[int],
        situations: Situations,
    ) -> "Basis":
        """Standardise. `random` marks the attributes, and last an added constant."""
        names = coding.feature_names()
        parts = [
            np.ones((1, int(active))) if x is None else linalg.helmert(len(x)).T
            for x, active in zip(coding.levels, coding.active, strict=True)
        ] + [np.ones((1, 1))] * (coding.constant is not None)
        is_random = np.repeat(random, [part.shape[1] for part in parts])
        matrix = linalg.block_diag(*parts)[:, np.argsort(~is_random, kind="stable")]
        by_feature = np.zeros(len(names))
        by_feature[: sum(coding.widths)] = np.repeat(signs, coding.widths)
        logs = matrix[by_feature != 0].any(axis=0)
        matrix[by_feature < 0] *= -1
        differences = situations.differences @ matrix
        weights = (situations.counts / situations.sizes).repeat(situations.sizes)
        sources = names[np.abs(matrix).argmax(axis=0)]
        # The difference of two options is sqrt(2) times as spread as one option.
        units = np.sqrt(2) * unit_factors(differences.T, weights, sources)
        units[(np.count_nonzero(matrix, axis=0) > 1) & (units > 0)] = 1
        differences *= units
        n_random, varies = int(is_random.sum()), units > 0
        structure, flat = _structure(differences, weights)
        flat[~varies] = 0
        matrix = _identified(matrix * units, flat, n_random, logs, names)
        return cls(matrix, n_random, structure, logs)

    @property
    def signed(self) -> NDArray:
        """Which of the user's coefficients have a sign."""
        return self.matrix @ self.logs != 0

    def coefficients(self, points: NDArray) -> NDArray:
        """Return the user's coefficients."""
        return exponentiated(points, self.logs) @ self.matrix.T

    def prior(self, scale: float, n_traits: int) -> Hyperprior:
        """Return the prior. All traits' effects together have that of the mean."""
        precision, logs = self.structure / scale**2, self.logs
        if logs.any():  # The others keep their marginal prior, so as not to be shrunk.
            covariance = np.linalg.inv(precision) * np.outer(~logs, ~logs)
            precision = np.linalg.inv(covariance + np.diag(logs * _LOG_SCALE**2))
        precision = np.kron(np.diag([1] + [n_traits] * n_traits), precision)
        half_t_scales = np.where(logs, _LOG_SPREAD, scale)[: self.n_random]
        return Hyperprior(precision, 1 / (NU * half_t_scales**2))


def _structure(differences: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
    """Return the prior's precision, and the directions that change no utility."""
    scaled = differences * np.sqrt(weights)[:, None]
    products = scaled.T @ scaled
    spreads = np.sqrt(products.diagonal())
    spreads = np.where(spreads > 0, spreads, 1)
    variances, axes = np.linalg.eigh(products / spreads / spreads[:, None])
    flat = variances < _NO_VARIANCE
    structure = (axes * np.where(flat, 1, variances + _RIDGE)) @ axes.T
    directions = np.where(np.abs(axes[:, flat]) > _ROUNDING, axes[:, flat], 0)
    return structure, directions / spreads[:, None]


def _identified(
    matrix: NDArray, flat: NDArray, n_random: int, logs: NDArray, names: NDArray
) -> NDArray:
    """Take from the user's coefficients what no choice can tell.

    Those of a full set of dummy columns then sum to zero, as those of levels do. Any
    other such dependence gets a warning.
    """
    directions = matrix @ flat
    if not directions.any():
        return matrix
    directions = directions[:, directions.any(axis=0)]
    axes = linalg.orth(directions / np.abs(directions).max(axis=0))
    projection = axes @ axes.T
    linked = np.abs(projection) > _ROUNDING
    uneven = linked & (np.abs(projection - projection.diagonal()) > _ROUNDING)
    random = matrix[:, :n_random].any(axis=1)
    mixed = linked[random][:, ~random].any()
    if uneven.any() or mixed or flat[logs].any():
        warn(
            f"Within tasks, some of the features {listing(names[directions.any(1)])} "
            "are fixed by the others, so only the prior divides an effect among them. "
            "Drop those that are redundant."
        )
        return matrix
    return matrix - projection @ matrix


class Plan(NamedTuple):
    """The size of a fit. `n_people` is 0 if people differ in nothing but traits."""

    n_rows: int
    n_features: int
    n_traits: int
    n_people: int
    n_chains: int
    n_iter: int

    @property
    def kept(self) -> NDArray:
        """The evenly spaced draws at which a chain keeps everyone's coefficients."""
        total = _KEPT_CELLS // max(self.n_people * self.n_features, 1)
        n_kept = min(math.ceil(max(total, _LEAST_KEPT) / self.n_chains), self.n_iter)
        return (np.arange(n_kept) + 1) * self.n_iter // n_kept - 1

    def check(self, coding: Coding, n_workers: int) -> None:
        """Refuse a fit past the limits."""
        n_rows, size, n_traits, n_people, n_chains, n_iter = self
        if size > (limit := MAX_MIXED_FEATURES if n_people else MAX_FEATURES):
            other = f" ({MAX_FEATURES:,} with random=[])" if n_people else ""
            widest = coding.names[np.argmax(coding.widths)]
            which = f", above all those of {widest!r}" * (max(coding.widths) > 1)
            raise ValueError(
                f"X has {size:,} features, counting each level of text, which is more "
                f"than the limit of {limit:,}{other}. Drop columns, or merge "
                f"levels{which}."
            )
        if (n_means := size * (1 + n_traits)) > MAX_FEATURES:
            raise ValueError(
                f"{size:,} features and {n_traits} traits make {n_means:,} effects, "
                f"which is more than the limit of {MAX_FEATURES:,}. Drop some."
            )
        # Copies of the table, of each person's curvature, and of the draws.
        cells = n_rows * (5 * size + 15) + n_people * size**2 * (2 + 5 * n_workers)
        cells += n_chains * n_iter * 3 * (n_means + size**2 * (n_people > 0))
        cells += n_chains * len(self.kept) * n_people * size
        people = f" from {n_people:,} people" if n_people else ""
        require_memory(
            8.0 * cells,
            f"Fitting {n_rows:,} rows of {size:,} features{people}",
            "Fit on a sample of the people, drop features, or lower n_iter or n_jobs.",
        )

    def build(
        self,
        situations: Situations,
        basis: Basis,
        design: NDArray,
        scale: float,
        rng: Generator,
        stop: NDArray,
    ) -> Chain:
        """Return a chain that is ready to run. `design` has a row for each owner."""
        prior = basis.prior(scale, design.shape[1] - 1)
        if self.n_people:
            panel = Panel.of(situations, self.n_people, basis.matrix, basis.logs)
            return HierarchyChain(panel, design, prior, self.kept, stop)
        # Only traits matter, so each owner's choices are dealt out to fill the lanes.
        hands = math.ceil(LANES / len(design))
        owners = situations.owners * hands + np.arange(len(situations.owners)) % hands
        dealt, design = situations._replace(owners=owners), design.repeat(hands, axis=0)
        panel = Panel.of(dealt, len(design), basis.matrix, basis.logs)
        density = PooledLogit(panel, design, prior.precision)
        start = np.zeros(len(prior.precision))
        return build_chain(density, start, "auto", None, rng, stop)


def name_draws(
    sample: Sample,
    basis: Basis,
    design: NDArray,
    whitening: NDArray,
    own: Situations | None,
) -> tuple[dict, dict, NDArray, NDArray, NDArray]:
    """Convert the chains' draws. `own` has each person's choices, if X names people.

    Return the population's named draws, those with the people's, the mean covariance,
    the people's mean coefficients, and draws of those of a new person of mean traits.
    """
    r, signed, (n_features, size) = basis.n_random, basis.signed, basis.matrix.shape
    # This takes a change in a point to one in the coefficients, or in their logs.
    linear = np.where(basis.logs, basis.matrix != 0, basis.matrix)
    n_means, shape = design.shape[1] * size, sample.draws.shape[:2]
    shifts = np.zeros((*shape, n_means))
    if own is not None and r < size:
        shifts = _widen_for_panel(sample, basis, design, own)
    means = (sample.draws[..., :n_means] + shifts).reshape(*shape, -1, size)
    coef = basis.coefficients(means[:, :, 0])
    posterior = {"coef": coef, "spread": np.zeros_like(coef)}
    if len(whitening):
        posterior["trait_coef"] = whitening @ means[:, :, 1:] @ linear.T
    n_draws = math.prod(shape)
    n_new = _N_NEW if r else min(_N_NEW, n_draws)
    picks = np.divmod(np.arange(n_new) * n_draws // n_new, shape[1])
    if not r:
        people = coef.mean(axis=(0, 1))
        if own is not None and len(whitening):
            people = sum(basis.coefficients(design @ x) for x in means[picks]) / n_new
        return posterior, posterior, np.zeros((n_features,) * 2), people, coef[picks]

    random = linear[:, :r]
    covariances = sample.draws[..., n_means:].reshape(*shape, r, r)
    variances = [((random @ x) * random).sum(axis=2) for x in covariances]
    spread = np.sqrt(np.maximum(variances, 0))
    above, below = (shifted(coef, x, signed)[..., signed] for x in (spread, -spread))
    spread[..., signed] = np.abs(above - below) / 2
    (centres, draws), kept = zip(*sample.latent, strict=True), sample.chain.kept
    individual = np.empty((len(draws), *draws[0].shape[:2], n_features), np.float32)
    for chain, draw in np.ndindex(individual.shape[:2]):
        shift = expected(design, shifts[chain, kept[draw]])
        individual[chain, draw] = basis.coefficients(draws[chain][draw] + shift)
    people = np.mean(centres, axis=0) @ basis.matrix.T
    people[:, signed] = individual[..., signed].mean(axis=(0, 1), dtype=float)
    posterior["spread"] = spread
    thinned = {name: x[:, kept] for name, x in posterior.items()} | {
        "covariance": random @ covariances[:, kept] @ random.T,
        "individual_coef": individual,
    }
    normal = qmc.MultivariateNormalQMC(np.zeros(r), seed=sample.seed).random(_N_NEW)
    offsets = [
        np.linalg.cholesky(covariances[chain, draw]) @ z
        for chain, draw, z in zip(*picks, normal, strict=True)
    ]
    covariance = random @ covariances.mean(axis=(0, 1)) @ random.T
    new = shifted(coef[picks], offsets @ random.T, signed)
    return posterior, thinned, covariance, people, new


def _widen_for_panel(
    sample: Sample, basis: Basis, design: NDArray, own: Situations
) -> NDArray:
    """Return what to add to the draws of the mean, if some coefficients are common.

    People differ in those too, so one person's choices are less evidence than the
    likelihood takes them for. The draws are stretched to the sandwich covariance,
    clustered by person (Liang and Zeger 1986), and in no direction narrowed. What the
    draws of the spreads explain of them stays as it is.
    """
    size, r = design.shape[1] * len(basis.structure), basis.n_random
    rows = sample.draws.reshape(-1, sample.draws.shape[2])
    rows = rows - (mean := rows.mean(axis=0))
    points, variances = rows[:, :size], rows[:, size :: r + 1]
    if r:
        points = points - variances @ np.linalg.lstsq(variances, points)[0]

    # A person's score is the gradient of their log-likelihood, averaged over draws.
    kept = [expected(design, mean[:size])]
    if r:
        kept = [x for _, draws in sample.latent for x in draws]
        kept = kept[:: math.ceil(len(kept) / MOST_AVERAGED)]
    panel = Panel.of(own, len(design), basis.matrix, basis.logs)
    scores: Any = sum(panel.evaluate(x.astype(float), True) for x in kept)
    scores = scores[:, :-1] / len(kept)
    # The fit leans towards each person by their leverage: without traits, their share
    # of the choices. Undo that.
    weighted = design * np.bincount(own.owners, own.counts, len(design))[:, None]
    leanings = weighted @ np.linalg.pinv(design.T @ weighted)
    scores -= leanings @ (design.T @ scores)
    scores /= np.maximum(1 - (leanings * design).sum(axis=1), _ROUNDING)[:, None]
    scores = (design[:, :, None] * scores[:, None]).reshape(len(design), size)

    whitened, lengths, axes = np.linalg.svd(points, full_matrices=False)
    root = lengths[:, None] * axes
    ratios, turn = np.linalg.eigh(root @ scores.T @ scores @ root.T / len(points))
    stretch = (turn * (np.sqrt(np.maximum(ratios, 1)) - 1)) @ turn.T
    return (whitened @ stretch @ root).reshape(*sample.draws.shape[:2], size)

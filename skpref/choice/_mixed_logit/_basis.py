"""The coefficients that are sampled, and how they give those of the user's features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from skpref._data._units import unit_factors
from skpref._validation import listing, warn
from skpref.choice._mixed_logit._coding import Coding
from skpref.choice._mixed_logit._situations import Situations

# A combination of standardised features whose variance is below this never varies.
_NO_VARIANCE = 1e-10
# This is added to the variance of each of the others, to keep the prior proper.
_RIDGE = 1e-3
# Smaller entries of a projection are rounding.
_ROUNDING = 1e-6


class Basis(NamedTuple):
    """The user's coefficients are ``matrix @ point``.

    A point holds the coefficients of standardised numbers, and orthonormal contrasts
    among the levels of each text attribute, whose own coefficients thus sum to zero.
    Its first `n_random` entries differ among people.

    `structure` is the precision of the prior on a point, at a scale of 1. It is the
    features' correlation matrix, as in Zellner's g-prior, so that large effects which
    cancel, such as those of a high price and of buying at all, are not shrunk.
    """

    matrix: NDArray
    n_random: int
    structure: NDArray

    @classmethod
    def standardise(
        cls, coding: Coding, random: list[bool], situations: Situations
    ) -> tuple["Basis", Situations]:
        """Return the basis, and the situations in it.

        `random` has an entry for each attribute, and one for an added constant.
        """
        names = coding.feature_names()
        parts = [
            np.ones((1, int(active))) if levels is None else _contrasts(len(levels))
            for levels, active in zip(coding.levels, coding.active, strict=True)
        ] + [np.ones((1, 1))] * (coding.constant is not None)
        is_random = np.repeat(random, [part.shape[1] for part in parts])
        matrix = linalg.block_diag(*parts)[:, np.argsort(~is_random, kind="stable")]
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
        matrix = _identified(matrix * units, flat, n_random, names)
        situations = situations._replace(differences=differences)
        return cls(matrix, n_random, structure), situations


def _contrasts(n_levels: int) -> NDArray:
    return linalg.helmert(n_levels).T if n_levels > 1 else np.ones((n_levels, 0))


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
    matrix: NDArray, flat: NDArray, n_random: int, names: NDArray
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
    if uneven.any() or mixed:
        warn(
            f"Within tasks, some of the features {listing(names[directions.any(1)])} "
            "are fixed by the others, so only the prior divides an effect among them. "
            "Drop those that are redundant."
        )
        return matrix
    return matrix - projection @ matrix

"""Standardising features, so that a prior does not depend on their units."""

import numpy as np
from numpy.typing import NDArray

from skpref._validation import listing, warn


def centre(values: NDArray, weights: NDArray) -> NDArray:
    """Return weighted means along the last axis, exact where the values are equal."""
    weights = np.broadcast_to(weights, values.shape)
    origin = np.take_along_axis(values, weights.argmax(axis=-1)[..., None], -1)
    return origin[..., 0] + np.average(values - origin, axis=-1, weights=weights)


def unit_factors(deviations: NDArray, weights: NDArray, names: NDArray) -> NDArray:
    """Return what gives each feature, along the first axis, a root mean square of 1.

    One that is 0 throughout gets the factor 0, which makes its coefficient 0 too.
    """
    factors = np.zeros(len(deviations))
    for i, values in enumerate(deviations):
        # Squares of the values themselves could overflow.
        if peak := np.abs(values[weights > 0]).max():
            squares = np.where(weights > 0, values / peak, 0) ** 2
            factors[i] = 1 / (peak * np.sqrt(np.average(squares, weights=weights)))
    if not factors.all():
        warn(
            f"The features {listing(names[factors == 0])} never differ in a way that "
            "could affect an outcome, so their coefficients are set to 0. Drop them."
        )
    return factors

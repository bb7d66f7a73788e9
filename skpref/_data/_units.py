"""Standardising features, so that a prior does not depend on their units.

A stray value, such as 9999 for "missing", would set the scale all by itself, and the
prior would then hold the effect of the ordinary values at zero. So strays are left out
of a feature's centre and scale.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._validation import listing, warn

# A stray is this many times as far out as the median of the values that are out at all.
# For normal values, that is 34 standard deviations.
_STRAY = 50.0
# A mean that is below this share of the largest value is that of centred values.
_ZERO = 1e-9
# A distance below both this share of the largest and this size is a rounding error.
_ROUNDING, _TINY = 1e-14, 1e-5


def centre(values: NDArray, weights: NDArray) -> NDArray:
    """Return weighted means along the last axis, exact where the values are equal.

    Of a matrix with a row for each feature, the strays are left out.
    """
    weights = np.broadcast_to(weights, values.shape)
    if values.ndim == 2 and len(values):
        weights = np.array(
            [
                _without_strays(np.abs(x - _median(x, w)), w)
                for x, w in zip(values, weights, strict=True)
            ]
        )
    origin = np.take_along_axis(values, weights.argmax(axis=-1)[..., None], -1)
    return origin[..., 0] + np.average(values - origin, axis=-1, weights=weights)


def unit_factors(deviations: NDArray, weights: NDArray, names: NDArray) -> NDArray:
    """Return what gives each feature, along the first axis, a root mean square of 1.

    One that is 0 throughout gets the factor 0, which makes its coefficient 0 too.
    """
    factors, strayed = np.zeros(len(deviations)), np.zeros(len(deviations), bool)
    for i, values in enumerate(deviations):
        sizes = np.where(weights > 0, np.abs(values), 0)
        usual = _without_strays(np.abs(values - _median(values, weights)), weights)
        # What is not centred, such as a column of ones, may also stray from 0.
        if (
            usual is weights
            and abs(np.average(values, weights=weights)) > _ZERO * sizes.max()
        ):
            usual = _without_strays(sizes, weights)
        strayed[i] = (usual != weights).any()
        sizes *= usual > 0
        if peak := sizes.max():  # Squares of the values themselves could overflow.
            square = np.average((sizes / peak) ** 2, weights=usual)
            factors[i] = 1 / (peak * np.sqrt(square))
    if strayed.any():
        warn(
            f"The features {listing(names[strayed])} have values over {_STRAY:g} times "
            "as far out as usual. The prior ignores those, but they can still decide "
            "the coefficient. If they are slips or codes for missing, such as 9999, "
            "mend or drop those rows; if they are real, take the logarithm."
        )
    if not factors.all():
        warn(
            f"The features {listing(names[factors == 0])} never differ in a way that "
            "could affect an outcome, so their coefficients are set to 0. Drop them."
        )
    return factors


def _without_strays(sizes: NDArray, weights: NDArray) -> NDArray:
    """Return the weights, with 0 for strays, given each value's distance out."""
    peak = sizes.max(where=weights > 0, initial=0)
    out = np.where(sizes > min(peak * _ROUNDING, _TINY), weights, 0.0)
    if 2 * out.sum(where=sizes >= peak / _STRAY) >= out.sum():
        return weights
    return np.where(sizes > _STRAY * _median(sizes, out), 0, weights)


def _median(values: NDArray, weights: NDArray) -> float:
    order = values.argsort(axis=None)
    totals = weights.ravel()[order].cumsum()
    return values.ravel()[order[totals.searchsorted(totals[-1] / 2)]]

"""Standardising features, so that neither their units nor a stray value decide a fit.

A stray, such as 9999 for "missing", lies beyond a wide gap from all other values. If
its result goes against the feature's effect, that one row erases the effect. A long
tail has no such gap, and is fitted as it is. But it would set the feature's scale, and
the prior would then hold the effect of the ordinary values at zero. So the far end of a
tail is left out of the centre and the scale.

A value's distance is measured from the median, and the usual distance is the median of
those that are not 0.
"""

import numpy as np
from numpy.typing import NDArray

from skpref._validation import listing, warn

# The far end of a tail starts at this many usual distances. For normal values, that is
# 34 standard deviations.
_TAIL = 50.0
# A stray is this many usual distances out, and this many times as far as the last
# ordinary value. With less data than this, such gaps arise by chance.
_FAR, _GAP, _LEAST_WEIGHT = 15.0, 3.0, 20
# So few strays say little, whether they are real or not.
FEW_STRAYS = 3
# More of them are codes if they take at most this many values, beyond this wider gap.
_MOST_CODES, _CODE_GAP = 2, 10.0
# A mean that is below this share of the largest value is that of centred values.
_ZERO = 1e-9
# A distance below both this share of the largest and this size is a rounding error.
_ROUNDING, _TINY = 1e-14, 1e-5


def pull_in_strays(
    values: NDArray, weights: NDArray, names: NDArray, places: NDArray | None = None
) -> NDArray:
    """Move a few strays to the nearest ordinary value, and refuse a recurring code.

    Features lie along the first axis. If `places` gives each of the user's rows its
    place along the second, or -1, the error names the rows.
    """
    values = values.copy()
    for x, name in zip(values, names, strict=True):
        # A 0, such as the price of buying nothing, is meant however far out it lies.
        distances = np.abs(x - _median(x, weights))
        strays = find_strays(distances, weights, _FAR) & (x != 0)
        if weights[strays].sum() > FEW_STRAYS:
            strays = find_strays(distances, weights, _FAR, _CODE_GAP) & (x != 0)
        if not strays.any():
            continue
        if weights[strays].sum() <= FEW_STRAYS:
            ordinary = x[~strays & (weights > 0)]
            x[strays] = x[strays].clip(ordinary.min(), ordinary.max())
        elif len(codes := np.unique(x[strays])) <= _MOST_CODES:
            rows = None if places is None else np.flatnonzero(np.r_[strays, 0][places])
            where = "several rows" if rows is None else f"rows {listing(rows)}"
            raise ValueError(
                f"The feature {name!r} is {listing(codes)} in {where}, which is so far "
                "from its other values that it would decide the coefficient. If it "
                "means missing, fill in those cells or drop the rows. If it is real, "
                "move it to a column of its own that is 0 elsewhere."
            )
    return values


def find_strays(
    distances: NDArray, weights: NDArray, far: float, gap: float = _GAP
) -> NDArray:
    """Mark what lies beyond the first `gap` that ends `far` usual distances out."""
    limit = _limit(distances, weights, far)
    if limit < np.inf and weights.sum() >= _LEAST_WEIGHT:
        steps = np.unique(distances[weights > 0])
        jumps = (steps[1:] > limit) & (steps[1:] > gap * steps[:-1])
        if jumps.any():
            return (distances > steps[jumps.argmax()]) & (weights > 0)
    return np.zeros(distances.shape, bool)


def centre(values: NDArray, weights: NDArray) -> NDArray:
    """Return weighted means along the last axis, exact where the values are equal.

    Of a matrix with a row for each feature, the far ends of tails are left out.
    """
    weights = np.broadcast_to(weights, values.shape)
    if values.ndim == 2 and len(values):
        pairs = zip(values, weights, strict=True)
        weights = np.array([_without_tail(abs(x - _median(x, w)), w) for x, w in pairs])
    origin = np.take_along_axis(values, weights.argmax(axis=-1)[..., None], -1)
    return origin[..., 0] + np.average(values - origin, axis=-1, weights=weights)


def unit_factors(deviations: NDArray, weights: NDArray, names: NDArray) -> NDArray:
    """Return what gives each feature, along the first axis, a root mean square of 1.

    One that is 0 throughout gets the factor 0, which makes its coefficient 0 too.
    """
    factors = np.zeros(len(deviations))
    for i, values in enumerate(deviations):
        sizes = np.where(weights > 0, np.abs(values), 0)
        usual = _without_tail(np.abs(values - _median(values, weights)), weights)
        # What is not centred, such as a column of ones, may also lie far from 0.
        mean = np.average(values, weights=weights)
        if usual is weights and abs(mean) > _ZERO * sizes.max():
            usual = _without_tail(sizes, weights)
        sizes *= usual > 0
        if peak := sizes.max():  # Squares of the values themselves could overflow.
            square = np.average((sizes / peak) ** 2, weights=usual)
            factors[i] = 1 / (peak * np.sqrt(square))
    if not factors.all():
        warn(
            f"The features {listing(names[factors == 0])} never differ in a way that "
            "could affect an outcome, so their coefficients are set to 0. Drop them."
        )
    return factors


def _without_tail(distances: NDArray, weights: NDArray) -> NDArray:
    """Return the weights, with 0 at the far end of a tail."""
    limit = _limit(distances, weights, _TAIL)
    return weights if limit == np.inf else np.where(distances > limit, 0, weights)


def _limit(distances: NDArray, weights: NDArray, far: float) -> float:
    """Return `far` usual distances, or infinity if no value lies beyond that."""
    peak = distances.max(where=weights > 0, initial=0)
    out = np.where(distances > min(peak * _ROUNDING, _TINY), weights, 0.0)
    if 2 * out.sum(where=distances >= peak / far) >= out.sum():
        return np.inf
    return far * _median(distances, out)


def _median(values: NDArray, weights: NDArray) -> float:
    order = values.argsort(axis=None)
    totals = weights.ravel()[order].cumsum()
    return values.ravel()[order[totals.searchsorted(totals[-1] / 2)]]

"""Numbers in a rank matrix that stand for no answer, such as -99 or 0.

Any number is a valid rank, so these are guesses, and lead only to warnings.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._validation import listing, warn

# Guesses about the typical row read this many rows.
_ROWS_READ = 10_000
_GOLDEN_RATIO = (1 + 5**0.5) / 2
# Rows with several zeros must be more than this share of the voters.
_SUSPECT_SHARE = 0.1
# A survey has a few codes (refused, not shown, ...); more values are a scale.
_MAX_CODES = 5
# What codebooks use: 66 to 99 with equal digits, 95 to 98, 777, 998, 9999 and so on.
_CUSTOMARY = re.compile(r"([6-9])\1+|9+[5-9]")
# A value this many times the number of alternatives is no place among them.
_FAR = 10


def warn_about_codes(
    ranks: NDArray,
    voters: NDArray | None = None,
    *,
    in_file: bool = False,
    name: str = "X",
) -> None:
    """Name the values that seem to mean unranked, and how to say so."""
    low, high = np.fmin.reduce(ranks, axis=None), np.fmax.reduce(ranks, axis=None)
    codes = _outlying_codes(ranks, float(low), float(high))
    # Ranks that count from 1 leave 0 free, and those that count from 0 leave -1.
    if not codes and low in (0, -1):
        rows, weights = some_rows(ranks, voters)
        # NaN shows that the user knows how to write unranked; an empty cell does not.
        knowing = np.isnan(rows).any(axis=1) & (not in_file)
        codes = [int(low)] if _zero_is_a_code(rows - low, weights, knowing) else []
    if not codes:
        return
    named, which = listing(codes), "best" if codes[0] <= 0 else "worst"
    if in_file:
        source = "The file"
        remedy = (
            f"Pass na_values={codes} if it means unranked, or last_values={codes} if "
            "it means last."
        )
    else:
        source = name
        remedy = (
            f"Replace {named} by NaN if it means unranked, as na_values does in "
            "read_rankings."
        )
    if codes == [0]:
        remedy += " If it is a true rank, add 1 to all ranks."
    warn(
        f"{source} seems to use {named} for unranked alternatives, but {codes[0]} is a "
        f"rank like any other, and here the {which} one. {remedy}"
    )


def some_rows(ranks: NDArray, voters: NDArray | None) -> tuple[NDArray, NDArray]:
    """Return rows that stand for all, as floats, and each one's share of the voters."""
    weights = np.ones(len(ranks)) if voters is None else voters
    if len(ranks) <= _ROWS_READ:
        rows = np.flatnonzero(weights)
        return ranks[rows].astype(np.float64), weights[rows] / weights.sum()
    # Evenly spread, and yet in step with no pattern that repeats down the rows.
    points = np.arange(_ROWS_READ) * _GOLDEN_RATIO % 1
    ends = np.cumsum(weights)
    rows = np.searchsorted(ends, points * ends[-1], side="right")
    return ranks[rows].astype(np.float64), np.full(_ROWS_READ, 1 / _ROWS_READ)


def is_customary_code(value: float) -> bool:
    """Tell whether a number, of either sign, is one that surveys keep for no answer."""
    return value % 1 == 0 and bool(_CUSTOMARY.fullmatch(str(abs(int(value)))))


def _outlying_codes(ranks: NDArray, low: float, high: float) -> list[int]:
    """Return the few whole numbers that lie apart from values that look like ranks."""
    m = ranks.shape[1]
    if not ((low < 0 and low % 1 == 0) or (high > m + 1 and high % 1 == 0)):
        return []
    values = np.sort(pd.unique(ranks.ravel(order="K")).astype(np.float64))
    below, rest = values[values < 0].tolist(), values[values >= 0]
    above = [
        value
        for value in rest[-_MAX_CODES:].tolist()
        if value > m + 1
        and (is_customary_code(value) or value == 9 or value > _FAR * m)
    ]
    rest = rest[~np.isin(rest, above)]
    if not len(rest) or len(below) > _MAX_CODES:
        return []
    # Tied alternatives may share the mean of their places, which ends in a half.
    counted = rest[0] <= 1.5 and not (rest % 0.5).any()
    if counted and rest[-1] <= m + 1:
        centred = len(below) > 1 and below[0] == -rest[-1]
        if below and (centred or below[-1] >= rest[0] - 1):
            below = [value for value in below if is_customary_code(value)]
    else:
        # Scores, or places in a larger field: only the plainest codes stand out.
        lone = counted and rest[0] > 0 and below in ([-1], [-9])
        if not lone and not all(map(is_customary_code, below)):
            return []
        far = counted and all(is_customary_code(v) and v > 2 * rest[-1] for v in above)
        above = above if far else []
    codes = below + above
    return [] if any(value % 1 for value in codes) else [int(v) for v in codes]


def _zero_is_a_code(rows: NDArray, shares: NDArray, against: NDArray) -> bool:
    """Tell rows such as [0, 0, 0, 1, 3] from ranks that count from 0, and ratings.

    The rows marked in `against` speak against a code, whatever they hold.
    """
    rows, m = np.sort(rows, axis=1), rows.shape[1]
    zeros, positive = (rows == 0).sum(axis=1), rows > 0
    top = np.where(positive, rows, 0).max(axis=1)
    strict = ~against & ~(rows % 1 > 0).any(axis=1)
    strict &= ~(positive[:, 1:] & (np.diff(rows, axis=1) == 0)).any(axis=1)
    strict &= (top <= m) | (rows == 1).any(axis=1)
    # [0, 0, 2, 3] is how ranks from 0 show a shared first place.
    in_place = (~positive | (rows == np.arange(m))).all(axis=1)
    shared_first = (zeros > 1) & (top > 0) & in_place
    fits = strict & ~shared_first
    if shares[fits & (zeros > 1)].sum() > max(shares[~strict].sum(), _SUSPECT_SHARE):
        return True
    # Ranks from 0 never reach the number of alternatives.
    gapless = fits & (top == positive.sum(axis=1))
    return bool(
        zeros.any()
        and (
            ((gapless & (top == m)).any() and shares[gapless].sum() > 0.5)
            or ((fits & (top == m)).any() and shares[~fits].sum() < _SUSPECT_SHARE)
        )
    )

"""What a rank matrix is, and the tables that only look like one.

Any number is a valid rank, so a code for no answer, a mark for a win or an
alternative's id would be taken for one in silence. The plain cases are refused.
"""

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_extension_array_dtype
from scipy.sparse import issparse
from sklearn.utils import check_array

from skpref._data._columns import as_pandas
from skpref._validation import listing

_LAYOUT = (
    "must be a matrix of numbers with one row per voter and one column per "
    "alternative, NaN where unranked. For orderings (lists of labels, best first), "
    "use OrderingEncoder. PlackettLuceEstimator takes a column of dates as its time."
)
# From here on, float64 cannot tell a whole number from the next.
_EXACT_BELOW = 2**53
# The typical row is judged from this many.
_ROWS_READ = 10_000
# A pattern in under this share of the rows may be chance, as may one in so few.
_SUSPECT_SHARE, _FEW_ROWS = 0.1, 5
# A survey has a few codes (refused, not shown, ...); more values are a scale.
_MAX_CODES = 5
# What codebooks use: 66 to 99 with equal digits, 95 to 98, 777, 998, 9999 and so on.
_CUSTOMARY = re.compile(r"([6-9])\1+|9+[5-9]")
# A value this many times the number of alternatives is no place among them.
_FAR = 10


def check_ranks(X: Any, name: str = "X", min_alternatives: int = 1) -> NDArray:
    """Return `X` as a numeric matrix, without a copy if it is one already.

    Ranks too large for float64 to keep apart are renumbered, in the same order.
    """
    try:
        numbers = X if issparse(X) else _numbers(X)
    except (TypeError, ValueError, OverflowError) as error:
        # scikit-learn's convention for an array that holds arbitrary objects.
        wrong_type = isinstance(error, TypeError) and isinstance(X, np.ndarray)
        kind = TypeError if wrong_type else ValueError
        raise kind(f"{name} {_LAYOUT} ({error})") from error
    ranks = check_array(
        numbers,
        dtype=[np.float64, np.float32, np.int64, np.int32, np.int16, np.int8],
        ensure_all_finite=False,
        ensure_min_features=min_alternatives,
        input_name=name,
    )
    infinite = np.isinf(ranks)
    if infinite.any():
        raise ValueError(
            f"{name} has infinite ranks in rows "
            f"{listing(np.flatnonzero(infinite.any(axis=1)))}. If they mark those "
            "who took part and came last, as non-finishers do, read the table with "
            "read_rankings(..., last_values=['inf']), which ties them last in their "
            "row and leaves the absent unknown. Write NaN for an unranked alternative."
        )
    low, high = value_range(ranks)
    if max(-low, high) >= _EXACT_BELOW:
        return _renumber(_cells(X), ~np.isnan(ranks))
    return ranks


def _numbers(X: Any) -> NDArray:
    """Return an array of numbers, with NaN for every kind of missing value."""
    if isinstance(X, pd.DataFrame) and any(map(is_extension_array_dtype, X.dtypes)):
        if all(dtype.kind in "biuf" for dtype in X.dtypes):
            return X.to_numpy(np.float64, na_value=np.nan)
    elif not isinstance(X, np.ma.MaskedArray):
        array = np.asarray(X)
        if array.dtype.kind in "biufc":
            return array
    return _cells(X).astype(np.float64)


def _cells(X: Any) -> NDArray:
    """Return the entries as objects, unrounded, with NaN for the missing ones."""
    if isinstance(X := as_pandas(X), pd.DataFrame):
        times = all(dtype.kind in "mM" for dtype in X.dtypes)
        X = X.to_numpy() if times else X.astype(object).to_numpy()
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        X = np.ma.array(X.astype(np.int64), mask=np.isnat(X))
    cells = np.array(X, dtype=object)
    cells[pd.isna(cells) | np.ma.getmask(X)] = np.nan
    return cells


def _renumber(cells: NDArray, ranked: NDArray) -> NDArray:
    """Count the distinct values from 1. Python's own numbers compare exactly."""
    plain = (x.item() if isinstance(x, np.generic) else x for x in cells[ranked])
    values = [Decimal(x) if isinstance(x, str) else x for x in plain]
    ranks = np.full(cells.shape, np.nan)
    ranks[ranked] = np.unique(np.array(values, object), return_inverse=True)[1] + 1
    return ranks


def tied_blocks(ranks: NDArray) -> list[list[int]]:
    """Return the columns that one row ranks, in tied blocks, best first."""
    blocks: dict[float, list[int]] = {}
    for column, rank in enumerate(ranks.tolist()):
        if rank == rank:
            blocks.setdefault(rank, []).append(column)
    return [blocks[rank] for rank in sorted(blocks)]


def check_values(
    ranks: NDArray, voters: NDArray | None = None, name: str = "X", last: bool = False
) -> None:
    """Refuse marks, codes and orderings. If gaps are `last`, a high code is no harm."""
    if voters is not None and not voters.all():
        ranks, voters = ranks[voters > 0], voters[voters > 0]
    low, high = value_range(ranks)
    if high == 1 and low in (0, -1) and _are_marks(ranks):
        problem = (
            f"seems to hold marks, {low:.0f} and 1, but lower is better in a rank "
            f"matrix, so {low:.0f} beats 1. Use BradleyTerryClassifier for contests or "
            f"PlackettLuceRanker for first choices, or pass 2 - {name}"
        )
    elif (codes := find_codes(ranks, voters)) and not (
        last and len(codes) == 1 and codes[0] > 0 and not np.isnan(ranks).any()
    ):
        problem = (
            f"seems to use {listing(codes)} for unranked alternatives, but here that "
            f"is the {'best' if codes[0] <= 0 else 'worst'} rank. Replace it by NaN, "
            "as na_values does in read_rankings"
        )
    elif _are_orderings(ranks, low, high):
        problem = (
            "seems to list alternatives, best first, but a cell must be the rank of "
            "its column's alternative. Convert it with OrderingEncoder"
        )
    else:
        return
    raise ValueError(
        f"{name} {problem}. If these are true ranks, make each row count from 1: pass "
        f"scipy.stats.rankdata({name}, axis=1, nan_policy='omit')."
    )


def value_range(ranks: NDArray) -> tuple[float, float]:
    """Return the lowest and the highest rank, or NaN if there is none."""
    low, high = np.fmin.reduce(ranks, axis=None), np.fmax.reduce(ranks, axis=None)
    return float(low), float(high)


def find_codes(
    ranks: NDArray, voters: NDArray | None = None, *, in_file: bool = False
) -> list[int]:
    """Return the values that seem to mean unranked."""
    low, high = value_range(ranks)
    codes = _outlying_codes(ranks, low, high)
    # Ranks that count from 1 leave 0 free, and those that count from 0 leave -1.
    if codes or low not in (0, -1):
        return codes
    shares = np.ones(len(ranks)) if voters is None else voters
    shares = shares / shares.sum()
    if len(ranks) > _ROWS_READ:
        shares = np.random.default_rng(0).multinomial(_ROWS_READ, shares) / _ROWS_READ
    rows, shares = ranks[shares > 0] - low, shares[shares > 0]
    # NaN shows that the user knows how to write unranked; an empty cell does not.
    knowing = np.isnan(rows).any(axis=1) & (not in_file)
    return [int(low)] if _zero_is_a_code(rows, shares, knowing) else []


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
    beyond = [value for value in rest[-_MAX_CODES:].tolist() if value > m + 1]
    above = [v for v in beyond if is_customary_code(v) or v == 9 or v > _FAR * m]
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
    usual = shares[gapless].sum() > 0.5 or shares[~fits].sum() < _SUSPECT_SHARE
    return bool(zeros.any() and usual and (fits & (top == m)).any())


def _are_marks(ranks: NDArray) -> bool:
    """Tell whether the values are those of wins and losses, or of yes and no."""
    known = ranks == ranks
    if not (np.fmin.reduce(ranks, axis=1) < np.fmax.reduce(ranks, axis=1)).any():
        return False
    values = set(np.unique(ranks[known]).tolist())
    with_draws = values in ({0, 0.5, 1}, {-1, 0, 1}) and known.sum(axis=1).max() == 2
    return len(values) == 2 or with_draws


def _are_orderings(ranks: NDArray, low: float, high: float) -> bool:
    """Tell whether the rows are lists of ids, padded with NaN on the right.

    A complete ordering is itself a valid ranking, so only short ones give this away.
    """
    if not 0 <= low < high <= 2 * ranks.shape[1] or np.isnan(ranks[:, 0]).any():
        return False
    missing = np.isnan(ranks)
    if missing[:, -1].all() or (missing[:, :-1] > missing[:, 1:]).any():
        return False
    short = np.sort(ranks[missing[:, -1]], axis=1)
    if (short % 1 > 0).any() or (np.diff(short, axis=1) == 0).any():
        return False
    beyond = np.fmax.reduce(short, axis=1) > (short == short).sum(axis=1)
    return beyond.sum() > max(len(short) / 2, _FEW_ROWS)

"""Warnings about data that a ranking model accepts, but another estimator is for."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from skpref._data._codes import some_rows, warn_about_codes
from skpref._validation import warn

# Rows are contests if this share of those that compare anything have two sides.
_CONTEST_SHARE = 0.9
# The share of draws from which to warn. Among ballots, a few that tie everything are
# spoilt papers; among contests, draws are results.
_DRAWS_IN_CONTESTS, _DRAWS_IN_BALLOTS = 0.005, 0.2
# Ways to mark a loss, a draw and a win.
_MARKS = ({0, 0.5, 1}, {-1, 0, 1})


def warn_about_wrong_turns(
    ranks: NDArray, voters: NDArray, y: Any, last: bool = False
) -> None:
    """Warn if the arguments of `fit` seem to be something other than ballots.

    This includes the check for codes. `last` says that unranked means last.
    """
    if _holds_rankings(y):
        warn(
            "y is ignored: this model takes X for the ranks, and so ranks the columns "
            "of X. To explain rankings y by features X, use PlackettLuceRanker; to "
            "model the rankings alone, pass them as X."
        )
        return
    rows, shares = some_rows(ranks, voters)
    sides = (rows == rows).sum(axis=1)
    comparing = shares[sides > 1].sum()
    contests = shares[sides == 2].sum() > _CONTEST_SHARE * comparing
    low, high = np.fmin.reduce(rows, axis=1), np.fmax.reduce(rows, axis=1)
    if (low < high).any() and _are_marks(rows, low, high, contests):
        _warn_about_marks(int(np.nanmin(low)), contests)
    else:
        warn_about_codes(ranks, voters)
    # A tie above alternatives that are left out, and so last, does say something.
    drawn = (low == high) & (sides >= (ranks.shape[1] if last else 2))
    limit = _DRAWS_IN_CONTESTS if contests else _DRAWS_IN_BALLOTS
    if shares[drawn].sum() > limit * comparing:
        warn(
            f"Of the voters who compare alternatives, "
            f"{shares[drawn].sum() / comparing:.1%} tie all that they rank. This model "
            "reads a tie as an unknown order, so it ignores those draws. For contests "
            "in which a draw shows equal strength, use BradleyTerryClassifier; "
            "otherwise drop those rows."
        )


def _holds_rankings(y: Any) -> bool:
    """Tell whether `y` has several values a row; one label a row is no wrong turn."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    if len(shape) > 1:
        return shape[1] > 1
    return is_list_like(y) and any(is_list_like(row) and len(row) > 1 for row in y)


def _are_marks(rows: NDArray, low: NDArray, high: NDArray, contests: bool) -> bool:
    """Tell whether the values are those of wins and losses, or of yes and no."""
    if np.nanmax(high) != 1 or np.nanmin(low) not in (0, -1):
        return False
    values = set(np.unique(rows[rows == rows]).tolist())
    return any(values <= marks for marks in _MARKS) if contests else len(values) == 2


def _warn_about_marks(loss: int, contests: bool) -> None:
    if contests:
        meaning = "the winner"
        remedy = "Use BradleyTerryClassifier for contests, or pass 2 - X"
    else:
        meaning = f"what was chosen, with {loss} for unranked alternatives"
        remedy = "Use PlackettLuceRanker for first choices, or pass 2 - X"
    warn(
        f"X seems to hold marks, {loss} and 1, but lower is better in a rank matrix, "
        f"so {loss} beats 1. That is the wrong way round if 1 marks {meaning}. "
        f"{remedy}. If these are ranks, make them count from 1."
    )

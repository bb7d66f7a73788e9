"""The columns of a leaderboard, and the scales on which it can be shown."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq
from scipy.special import expit

from skpref._sampling._draws import ranks_by, summarise
from skpref._validation import check_option
from skpref.choice._bradley_terry._forecast import Odds

# The origin and the unit of Elo's scale, on which 400 points are odds of ten to one.
_ELO = 1000.0, 400 / math.log(10)
# Expected scores are matched among at most this many players, from across the board.
_MAX_MATCHED = 100


def origin_and_unit(scale: str, strengths: NDArray, odds: Odds) -> tuple[float, float]:
    """Return what turns a strength into a rating on `scale`."""
    check_option("scale", scale, ["log", "elo", "elo_score"])
    if scale == "log":
        return 0.0, 1.0
    return _ELO[0], _ELO[1] * (1 if scale == "elo" else _score_slope(strengths, odds))


def _score_slope(strengths: NDArray, odds: Odds) -> float:
    """Fit ``expit(slope * edge)`` to the expected scores of a round robin."""
    some = np.sort(strengths)[:: 1 + (len(strengths) - 1) // _MAX_MATCHED]
    edges = some[:, None] - some
    if not len(edges := edges[edges > 0]):
        return 1.0
    scores = odds.averaged().chances(edges[:, None]) @ (np.sign(odds.grades) + 1) / 2
    steepest = 2 * odds.sizes[-1]

    def excess(slope: float) -> float:
        return edges @ (scores - expit(slope * edges))

    return brentq(excess, 0, steepest) if excess(0) > 0 > excess(steepest) else 1.0


def leaderboard(
    draws: NDArray, records: NDArray, interval: float, origin: float, unit: float
) -> dict[str, NDArray]:
    """Describe each player, from draws of the strengths and wins, draws and losses."""
    strengths = summarise("strength", draws, interval)
    ranks = summarise(
        "rank", ranks_by(draws), interval, ranks_by(strengths["strength"])
    )
    whole = (records % 1 == 0).all()
    wins, drawn, losses = records.astype(np.int64 if whole else float)
    return {
        **{name: origin + unit * values for name, values in strengths.items()},
        **ranks,
        "contests": wins + drawn + losses,
        "wins": wins,
        "draws": drawn,
        "losses": losses,
    }

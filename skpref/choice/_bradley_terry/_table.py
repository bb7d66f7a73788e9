"""The columns of a leaderboard."""

import math

import numpy as np
from numpy.typing import NDArray

from skpref._sampling._draws import ranks_by, summarise
from skpref._validation import check_option

# The origin and the unit of each scale. 400 Elo points are odds of ten to one.
_SCALES = {"log": (0.0, 1.0), "elo": (1000.0, 400 / math.log(10))}


def leaderboard(
    draws: NDArray, records: NDArray, interval: float, scale: str
) -> dict[str, NDArray]:
    """Describe each player, from draws of the strengths and `Contests.records`."""
    check_option("scale", scale, _SCALES)
    (origin, unit), strengths = _SCALES[scale], summarise("strength", draws, interval)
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

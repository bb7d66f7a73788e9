"""The plot of real against generated ballots."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from skpref._data._columns import column_names
from skpref.plotting._axes import named_rows
from skpref.ranking._checks._compare import read_pair
from skpref.ranking._checks._profile import position_shares


def plot_comparison(
    X: Any, Y: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw each alternative's mean place in real and in generated ballots.

    The mean is over the ballots that rank the alternative.

    Parameters
    ----------
    X, Y : array-like of shape (n_voters, n_alternatives)
        Real and generated ranks. A DataFrame gives the names.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row of X stands for.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    ballots, voters, others = read_pair(X, Y, "unknown", sample_weight)
    m = ballots.n_alternatives
    means = []
    for side in (ballots, voters), (others, np.ones(len(others.lengths))):
        shares = position_shares(*side)[:, :m]
        with np.errstate(invalid="ignore"):
            means.append(shares @ np.arange(1, m + 1) / shares.sum(axis=1))
    order = means[0].argsort(kind="stable")
    real, generated = means[0][order], means[1][order]
    named = (n for n in (column_names(X), column_names(Y)) if n is not None)
    ax, rows = named_rows(ax, next(named, np.arange(m))[order]), np.arange(m)
    ax.hlines(rows, real, generated, color="0.7")
    ax.plot(real, rows, "o", label="real")
    ax.plot(generated, rows, "x", label="generated")
    ax.set_xlabel("mean place on the ballots that rank it")
    ax.grid(alpha=0.25)
    ax.legend(loc="upper right")
    return ax

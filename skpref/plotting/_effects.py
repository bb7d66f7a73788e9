"""The plot of a fitted mixed logit."""

import numpy as np
from matplotlib.axes import Axes

from skpref.choice._mixed_logit._estimator import MixedLogitClassifier
from skpref.plotting._axes import named_rows

# The people of a larger survey are thinned evenly to about this many dots a row.
_MAX_DOTS = 500
# Dots are scattered this far above and below their row.
_SCATTER = 0.3


def plot_effects(
    estimator: MixedLogitClassifier, *, interval: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Draw each feature's mean coefficient with its interval, and the people's own.

    Coefficients are in the units of X, so give the features units of a like size.

    Parameters
    ----------
    estimator : MixedLogitClassifier
        A fitted model.
    interval : float, default=0.9
        The probability inside each interval.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    if not isinstance(estimator, MixedLogitClassifier):
        raise TypeError(
            "estimator must be a MixedLogitClassifier, such as the last step of a "
            f"pipeline; got {type(estimator).__name__}."
        )
    table = estimator.summary(interval)
    ax, rows = named_rows(ax, table.index), np.arange(len(table))
    ax.axvline(0, color="grey", linewidth=0.8)
    if (varies := table["spread"].to_numpy() > 0).any():
        own = estimator.individual_coef_.to_numpy()
        own = own[:: 1 + (len(own) - 1) // _MAX_DOTS, varies]
        heights = rows[varies] + np.linspace(-_SCATTER, _SCATTER, len(own))[:, None]
        ax.plot(own.ravel(), heights.ravel(), ".", markersize=2.5, alpha=0.35)
        ax.set_title("Dots are the people's own posterior means", fontsize="medium")
    ax.hlines(rows, table["coef_lower"], table["coef_upper"], "black", zorder=3)
    ax.plot(table["coef"], rows, "o", color="black", markersize=3.5)
    ax.set_xlabel(f"mean coefficient, with {100 * interval:.15g}% interval")
    ax.grid(axis="x", alpha=0.25)
    return ax

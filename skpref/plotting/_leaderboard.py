"""Plots of a fitted Bradley-Terry model."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from sklearn.utils.validation import check_is_fitted

from skpref._validation import check_integer
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.plotting._axes import named_rows

# Cells show their percentage if there are at most this many players.
_MAX_ANNOTATED = 15
# A colour this far from an even chance is dark enough for white type.
_DARK = 0.3


def plot_leaderboard(
    estimator: BradleyTerryClassifier,
    *,
    interval: float = 0.9,
    scale: str = "log",
    at: Any = None,
    group: Any = None,
    top: int | None = 60,
    ax: Axes | None = None,
) -> Axes:
    """Draw the strengths with their intervals, and the rank intervals beside them.

    Parameters
    ----------
    estimator : BradleyTerryClassifier
        A fitted model.
    interval : float, default=0.9
        The probability inside each interval.
    scale : {"log", "elo", "elo_score"}, default="log"
        As in its ``summary``.
    at, group : default=None
        Likewise, for the board of a date or of a group.
    top : int, default=60
        How many of the best players to draw. None means all.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    table = _best(estimator, top, interval, scale, at=at, group=group)
    ax, rows = named_rows(ax, table.index), np.arange(len(table))
    ax.hlines(rows, table["strength_lower"], table["strength_upper"], linewidth=2)
    ax.plot(table["strength"], rows, "o", color="black", markersize=3.5)
    ax.set_xlabel(strength_label(scale, interval))
    ax.grid(alpha=0.25)
    spans = zip(table["rank_lower"], table["rank_upper"], strict=True)
    side = ax.secondary_yaxis("right", ylabel="rank interval")
    side.set_yticks(rows, [f"{a}\N{EN DASH}{b}" if a < b else str(a) for a, b in spans])
    side.tick_params(labelsize=ax.get_yticklabels()[0].get_fontsize(), length=0)
    _say_if_cut(ax, table, estimator)
    return ax


def plot_win_probabilities(
    estimator: BradleyTerryClassifier, *, top: int | None = 30, ax: Axes | None = None
) -> Axes:
    """Draw the probability that each row's player beats each column's as a heat map.

    It is averaged over the posterior, for a contest that is not drawn, with no
    advantage and with all covariates at 0: at the last date, and in a new group.

    Parameters
    ----------
    estimator : BradleyTerryClassifier
        A fitted model.
    top : int, default=30
        How many of the best players to draw. None means all.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    table = _best(estimator, top)
    chances, m = estimator._win_chances(table.index), len(table)
    ax = named_rows(ax, [f"{name} ({i})" for i, name in enumerate(table.index, 1)])
    extent = 0.5, m + 0.5, m - 0.5, -0.5
    image = ax.imshow(chances, "RdBu", vmin=0, vmax=1, aspect="auto", extent=extent)
    ax.set_xticks(range(1, m + 1, 1 + (m - 1) // _MAX_ANNOTATED))
    ax.set_xlabel("opponent, by rank")
    for (row, column), chance in np.ndenumerate(chances):
        if m <= _MAX_ANNOTATED and row != column:
            colour = "white" if abs(chance - 0.5) > _DARK else "black"
            style = {"ha": "center", "va": "center", "size": 7, "color": colour}
            ax.text(column + 1, row, f"{100 * chance:.0f}", style)
    label = "chance to win, if not drawn"
    ax.figure.colorbar(image, ax=ax, label=label, aspect=max(20, m), format="{x:.0%}")
    _say_if_cut(ax, table, estimator)
    return ax


def check_model(estimator: object) -> None:
    """Refuse anything but a fitted Bradley-Terry model."""
    if not isinstance(estimator, BradleyTerryClassifier):
        raise TypeError(
            "estimator must be a BradleyTerryClassifier, such as the last step of a "
            f"pipeline; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)


def strength_label(scale: str, interval: float) -> str:
    """Return the label of an axis of strengths."""
    name = "strength" if scale == "log" else "Elo rating"
    return f"{name}, with {100 * interval:.15g}% interval"


def _best(
    estimator: BradleyTerryClassifier,
    top: int | None,
    interval: float = 0.9,
    scale: str = "log",
    **board: Any,
) -> pd.DataFrame:
    check_model(estimator)
    if top is not None:
        check_integer("top", top, 1)
    return estimator.summary(interval, scale=scale, **board).iloc[:top]


def _say_if_cut(ax: Axes, table: pd.DataFrame, model: BradleyTerryClassifier) -> None:
    if len(table) < len(model.players_):
        ax.set_title(f"The best {len(table):,} of {len(model.players_):,} players")

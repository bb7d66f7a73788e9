"""Plots of a fitted model's estimates, with their uncertainty."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.ticker import MaxNLocator
from sklearn.utils.validation import check_is_fitted

from skpref._validation import check_option
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.choice._mixed_logit._estimator import MixedLogitClassifier
from skpref.choice._model import ChoiceModel
from skpref.plotting import _axes
from skpref.plotting._axes import axes_for, check_model, named_lines, named_rows
from skpref.ranking._base import ConsensusModel, find_columns
from skpref.ranking._mixture._estimator import RankingMixture
from skpref.ranking._plackett_luce._estimator import PlackettLuceEstimator

_SINGLE = "Mallows, Plackett-Luce or contextual model, or a mixture's estimators_[k]"
_SCALES = {"log": "strength", "elo": "Elo rating", "elo_score": "Elo rating"}
# Weights that span more than this ratio are drawn on a log scale.
_LINEAR_RATIO = 100
# How many of the best get a line, unless the user names them.
_N_SHOWN = 5
# The people of a larger survey are thinned evenly to about this many dots a row,
# which lie up to this far above and below it.
_MAX_DOTS, _JITTER = 500, 0.3


def plot_weights(
    estimator: ConsensusModel, *, interval: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Draw the weights with their posterior intervals, best first.

    Parameters
    ----------
    estimator : estimator
        A fitted Plackett-Luce, contextual or Mallows model. The last has no weights, so
        its ranks are drawn.
    interval : float, default=0.9
        The probability inside each interval.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    check_model(estimator, ConsensusModel, _SINGLE)
    table = estimator.summary(interval)
    name = "weight" if "weight" in table else "rank"
    ax = _interval_rows(ax, table, name, _axis_label(name, interval))
    if name == "rank":
        ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    elif table[name].max() > _LINEAR_RATIO * table[name].min():
        ax.set_xscale("log")
    return ax


def plot_rank_probabilities(
    estimator: ConsensusModel, *, ax: Axes | None = None
) -> Axes:
    """Draw the posterior probability of each consensus rank as a heat map.

    Parameters
    ----------
    estimator : estimator
        A fitted Plackett-Luce, contextual or Mallows model.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    check_model(estimator, ConsensusModel, _SINGLE)
    probabilities = np.asarray(estimator.rank_probabilities())
    order, m = estimator.central_ranking_.argsort(), len(probabilities)
    ax = named_rows(ax, estimator._labels[order])
    extent, norm = (0.5, m + 0.5, m - 0.5, -0.5), PowerNorm(0.5, vmin=0)
    image = ax.imshow(probabilities[order], "Blues", norm, aspect="auto", extent=extent)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_xlabel("rank in the consensus")
    ax.figure.colorbar(image, ax=ax, label="posterior probability", aspect=max(20, m))
    return ax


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
    check_model(estimator, BradleyTerryClassifier)
    table = estimator.summary(interval, scale=scale, at=at, group=group)
    table, title = _axes.best_players(table, top)
    ax = _interval_rows(ax, table, "strength", _axis_label(_SCALES[scale], interval))
    ends = zip(table["rank_lower"], table["rank_upper"], strict=True)
    spans = [f"{a}\N{EN DASH}{b}" if a < b else str(a) for a, b in ends]
    side = ax.secondary_yaxis("right", ylabel="rank interval")
    side.set_yticks(range(len(table)), spans)
    side.tick_params(labelsize=ax.get_yticklabels()[0].get_fontsize(), length=0)
    ax.set_title(title or ax.get_title())
    return ax


def plot_history(
    estimator: BradleyTerryClassifier | PlackettLuceEstimator,
    players: Any = None,
    *,
    interval: float = 0.9,
    scale: str = "log",
    ax: Axes | None = None,
) -> Axes:
    """Draw players' strengths over time, each with a band for its interval.

    Parameters
    ----------
    estimator : BradleyTerryClassifier or PlackettLuceEstimator
        A model that was fitted with ``time``.
    players : list, default=None
        Their names. None means the best five at the last date.
    interval : float, default=0.9
        The probability inside each band.
    scale : {"log", "elo", "elo_score"}, default="log"
        As in a leaderboard's ``summary``. Races have only the first.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    kinds = "BradleyTerryClassifier or PlackettLuceEstimator"
    check_model(estimator, BradleyTerryClassifier | PlackettLuceEstimator, kinds)
    if isinstance(estimator, PlackettLuceEstimator):
        check_option("scale", scale, ["log"])
        if players is None:  # The summary also has those who never raced.
            raced = set(estimator.history()["alternative"])
            players = [x for x in estimator.summary().index if x in raced][:_N_SHOWN]
        table = estimator.history(players, interval)
    else:
        best = estimator.players_[(-estimator.strengths_).argsort()[:_N_SHOWN]]
        players = list(best) if players is None else players
        table = estimator.history(players, interval, scale=scale)
    ax = axes_for(ax, 16, width=9)
    careers = [own for _, own in table.groupby(table.iloc[:, 0].factorize()[0])]
    named_lines(ax, [(x.iloc[0, 0], x["time"], x["strength"]) for x in careers])
    for own, line in zip(careers, ax.lines[-len(careers) :], strict=False):
        ends = own["strength_lower"], own["strength_upper"]
        ax.fill_between(own["time"], *ends, color=line.get_color(), alpha=0.15)
    ax.set_ylabel(_axis_label(_SCALES[scale], interval))
    ax.grid(alpha=0.25)
    return ax


def plot_effects(
    estimator: MixedLogitClassifier, *, interval: float = 0.9, ax: Axes | None = None
) -> Axes:
    """Draw each feature's effect with its interval, and the people's own.

    A number's effect is its coefficient times its range in fit, which is written at the
    right, so units do not matter. A level is compared with the average one.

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
    check_model(estimator, MixedLogitClassifier)
    low, high = estimator._ranges
    widths = np.nan_to_num(high - low, nan=1)
    table = estimator.summary(interval)[: len(widths)].mul(widths, axis=0)
    ax = named_rows(ax, table.index)
    ax.axvline(0, color="grey", linewidth=0.8)
    beside: Any = {"va": "center", "transform": ax.get_yaxis_transform()}
    beside |= {"color": "grey", "size": ax.get_yticklabels()[0].get_fontsize()}
    for row in np.flatnonzero((low < high) & ((low != 0) | (high != 1))).tolist():
        ax.text(1.01, row, f"{low[row]:g} to {high[row]:g}", **beside)
    own = estimator.individual_coef_.to_numpy() * widths
    if len(own) and (varies := ~np.isclose(own, own[0], atol=0).all(axis=0)).any():
        own = own[:: 1 + (len(own) - 1) // _MAX_DOTS, varies]
        jitter = np.linspace(-_JITTER, _JITTER, len(own))
        dot_rows = np.flatnonzero(varies) + jitter[:, None]
        ax.plot(own.ravel(), dot_rows.ravel(), ".", markersize=2.5, alpha=0.35)
        ax.set_title("Dots are the people's own posterior means", fontsize="medium")
    name = "coefficient" if np.isnan(low).any() else "utility over the range"
    label = _axis_label(name, interval)
    return _interval_rows(ax, table, "coef", label, color="black", zorder=3)


def plot_trace(
    estimator: ConsensusModel | RankingMixture | ChoiceModel,
    parameter: str | None = None,
    *,
    alternatives: Sequence | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the chains one after another. If they mix well, they look alike.

    Parameters
    ----------
    estimator : estimator
        A fitted model that has a ``posterior_``.
    parameter : str, default=None
        A key of ``posterior_``, other than a matrix of effects. None means the weights,
        Mallows' central ranking, the strengths, or the ranker's intercepts.
    alternatives : list, default=None
        The names, or else column numbers, to draw. None means the best five.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    check_is_fitted(estimator)
    if parameter is None:
        usual = "weights", "central_ranking", "strengths", "intercept"
        parameter = next((x for x in usual if x in estimator.posterior_), usual[0])
    traceable = [name for name, x in estimator.posterior_.items() if x.ndim <= 3]
    check_option("parameter", parameter, traceable)
    draws = estimator.posterior_[parameter]
    if draws.ndim == 2:
        series = [(parameter, draws)]
    elif isinstance(estimator, RankingMixture):
        series = [(f"group {k}", draws[..., k]) for k in range(draws.shape[2])]
    else:
        if isinstance(estimator, ChoiceModel):
            key = {"strengths": "players_", "intercept": "alternatives_"}.get(parameter)
            names = list(getattr(estimator, key) if key else range(draws.shape[2]))
            places = -draws.mean(axis=(0, 1))
        else:
            names, places = estimator._labels.tolist(), estimator.central_ranking_
        columns = places.argsort()[:_N_SHOWN].tolist()
        if alternatives is not None:
            columns = find_columns(alternatives, names).tolist()
        series = [(names[column], draws[..., column]) for column in columns]
    ax, (n_chains, n_draws) = axes_for(ax, 12, width=8), draws.shape[:2]
    steps = np.arange(n_chains * n_draws)
    lines = [(name, steps, values.ravel()) for name, values in series]
    for line in named_lines(ax, lines, linewidth=0.6, alpha=0.8).get_lines():
        line.set_linewidth(2)
    for chain in range(1, n_chains):
        ax.axvline(chain * n_draws, color="black", linewidth=0.8)
    labels = [f"chain {chain + 1}" for chain in range(n_chains)]
    ax.set_xticks((np.arange(n_chains) + 0.5) * n_draws, labels)
    ax.set(xlim=(0, n_chains * n_draws), ylabel=parameter.replace("_", " "))
    return ax


def _interval_rows(
    ax: Axes | None, table: pd.DataFrame, column: str, label: str, **style: Any
) -> Axes:
    """Draw a summary's column as dots on their intervals, a row for each name."""
    ax, rows = named_rows(ax, table.index), np.arange(len(table))
    ends = table[f"{column}_lower"], table[f"{column}_upper"]
    ax.hlines(rows, *ends, linewidth=2, **style)
    ax.plot(table[column], rows, "o", color="black", markersize=3.5)
    ax.set_xlabel(label)
    ax.grid(alpha=0.25)
    return ax


def _axis_label(name: str, interval: float) -> str:
    return f"{name}, with {100 * interval:.15g}% interval"

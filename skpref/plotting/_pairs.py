"""Plots that set one side against another: players, choices, ballots and words."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage

from skpref._data._columns import column_names
from skpref._validation import check_integer
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.choice._contextual._estimator import ContextualPlackettLuceEstimator
from skpref.plotting._axes import (
    AS_TYPED,
    axes_for,
    best_players,
    check_model,
    label_rows,
    named_rows,
)
from skpref.ranking._checks import position_shares, read_pair

# At most this many opponents get a tick.
_MAX_TICKS = 15
# A colour whose red, green and blue average less than this needs white type.
_DARK = 0.55
# In inches: the side of a cell, and room for the names and the colour bar.
_CELL, _BESIDE = 0.36, 3.0
# Extra rows of height, for the names under the columns.
_ROWS_BELOW = 3
# In inches: the least cell that holds a percentage.
_ROOM_FOR_DIGITS = 0.16
# Colours reach at least this far from an even chance, lest they magnify mere noise.
_LEAST_REACH = 0.05


def plot_win_probabilities(
    estimator: BradleyTerryClassifier, *, top: int | None = 30, ax: Axes | None = None
) -> Axes:
    """Draw the probability that each row's player beats each column's as a heat map.

    It is averaged over the posterior, for a contest that is not drawn, with no
    advantage and with all covariates at 0: at the last date, and in a new group, for a
    typical judge. The colours span the chances that are drawn, evenly around a half.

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
    check_model(estimator, BradleyTerryClassifier)
    table, title = best_players(estimator.summary(), top)
    chances, m = estimator._win_chances(table.index), len(table)
    ax = named_rows(ax, [f"{name} ({i})" for i, name in enumerate(table.index, 1)])
    extent = 0.5, m + 0.5, m - 0.5, -0.5
    reach = max(abs(chances - 0.5).max(), _LEAST_REACH)
    limits = {"vmin": 0.5 - reach, "vmax": 0.5 + reach}
    image = ax.imshow(chances, "RdBu", aspect="auto", extent=extent, **limits)
    ax.set_xticks(range(1, m + 1, 1 + (m - 1) // _MAX_TICKS))
    ax.set_xlabel("opponent, by rank")
    label = "chance to win, if not drawn"
    ax.figure.colorbar(image, ax=ax, label=label, aspect=max(20, m), format="{x:.0%}")
    _write_in_cells(ax, image, 100 * chances, first_column=1)
    ax.set_title(title or ax.get_title())
    return ax


def plot_transfers(
    estimator: ContextualPlackettLuceEstimator, *, ax: Axes | None = None
) -> Axes:
    """Draw the probability of each second choice, given the first, as a heat map.

    Alternatives come best first. Cells show percentages where there is room.

    Parameters
    ----------
    estimator : ContextualPlackettLuceEstimator
        A fitted model.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    check_model(estimator, ContextualPlackettLuceEstimator)
    table = estimator.transfers()
    order, m = estimator.central_ranking_.argsort(), len(table)
    shares, names = 100 * table.to_numpy()[np.ix_(order, order)], table.index[order]
    ax = named_rows(axes_for(ax, m + _ROWS_BELOW, _CELL, _BESIDE + _CELL * m), names)
    itself = np.eye(m, dtype=bool)
    image = ax.imshow(np.ma.array(shares, mask=itself), "Blues", vmin=0, aspect="auto")
    size = ax.get_yticklabels()[0].get_fontsize()
    ax.set_xticks(range(m), map(str, names), rotation=90, fontsize=size, **AS_TYPED)
    ax.set(xlabel="second choice", ylabel="first choice")
    ax.figure.colorbar(image, ax=ax, label="% of the first choice's voters")
    _write_in_cells(ax, image, shares, first_column=0)
    return ax


def _write_in_cells(ax: Axes, image: AxesImage, values: Any, first_column: int) -> None:
    """Write the values off the diagonal into a square heat map, if there is room."""
    if min(ax.bbox.size) / ax.figure.dpi >= _ROOM_FOR_DIGITS * len(values):
        colours = image.to_rgba(np.asarray(image.get_array()))
        dark = colours[..., :3].mean(axis=2) < _DARK
        for a, b in np.argwhere(~np.eye(len(values), dtype=bool)):
            text = ax.text(first_column + b, a, f"{values[a, b]:.0f}", size=7)
            text.set(ha="center", va="center", color="w" if dark[a, b] else "k")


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


def plot_word_flow(result: Any, *, max_moves: int = 25, ax: Axes | None = None) -> Axes:
    """Draw which words moved where: width is mass, and colour is distance.

    Parameters
    ----------
    result : Bunch
        The result of :func:`skpref.word_flow`, or one of the ``flows`` from a model's
        ``explain``. Equal tokens share a row.
    max_moves : int, default=25
        Only this many of the largest moves are drawn.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    if not hasattr(result, "flow"):
        raise TypeError(
            "result must come from word_flow, or be one of the flows of explain, such "
            f"as explain(document).flows[0]; got {type(result).__name__}."
        )
    moves = result.flow.head(check_integer("max_moves", max_moves, 1))
    rows, sources = moves["source"].factorize()
    # Each target sits near the mean height of its sources, so that few lines cross.
    targets = moves.assign(row=rows).groupby("target")["row"].mean().sort_values().index
    n_rows = max(len(sources), len(targets))
    ax = axes_for(ax, n_rows, row_height=0.26)
    left, right = ((np.arange(len(x)) + 0.5) / len(x) for x in (sources, targets))
    colours = ScalarMappable(Normalize(0, moves["distance"].max() or 1), "viridis")
    for row, move in zip(rows, moves.itertuples(), strict=True):
        ax.plot(
            [0, 1],
            [left[row], right[targets.get_loc(move.target)]],
            color=colours.to_rgba(move.distance),
            linewidth=0.5 + 6 * move.mass / moves["mass"].max(),
        )
    ax.set(xlim=(0, 1), ylim=(1, 0), xticks=[])
    label_rows(ax, left, sources)
    for height, word in zip(right, targets, strict=True):
        ax.text(1.02, height, word, va="center", **AS_TYPED)
    ax.spines[["top", "bottom"]].set_visible(False)
    title = f"Word Mover's Distance {result.distance:.3g}"
    if len(moves) < len(result.flow):
        title += f" (largest {len(moves)} of {len(result.flow)} moves)"
    ax.set_title(title)
    label = "distance between the words"
    ax.figure.colorbar(colours, ax=ax, label=label, location="bottom", aspect=40)
    return ax

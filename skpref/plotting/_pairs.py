"""Plots that set one side against another: players, choices, ballots and words."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import CenteredNorm, Normalize, PowerNorm
from matplotlib.image import AxesImage
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import BaseEstimator

from skpref._data._ballots import Ballots
from skpref._data._columns import column_names
from skpref._data._ranks import check_ranks, check_values
from skpref._parallel import run_task
from skpref._validation import check_integer, check_option, check_weights
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.choice._contextual._estimator import ContextualPlackettLuceEstimator
from skpref.plotting import _axes
from skpref.plotting._axes import AS_TYPED, axes_for, check_model, named_rows
from skpref.ranking._base import RankingModel
from skpref.ranking._checks import position_shares, read_pair
from skpref.ranking._elections import favourites
from skpref.ranking._kendall import pair_counts

# At most this many opponents get a tick.
_MAX_TICKS = 15
# A colour whose red, green and blue average less than this needs white type.
_DARK = 0.55
# In inches: the side of a cell and of all, room for the colour bar, and for a letter.
_CELL, _WIDEST, _BESIDE, _PER_LETTER = 0.36, 18, 2.2, 0.08
# A panel without names is as high as this many rows with one.
_PANEL_ROWS = 12
# A model's transfers are counted from ballots with this many ranks in all.
_N_RANKS = 2_000_000
_KINDS = {
    "places": "mean place on the ballots that rank it",
    "first_choices": "% of first choices",
    "lengths": "alternatives ranked",
    "pairs": "% who put a ahead of b, in real ballots",
}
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
    table, title = _axes.best_players(estimator.summary(), top)
    chances, m = estimator._win_chances(table.index), len(table)
    ax = named_rows(ax, [f"{name} ({i})" for i, name in enumerate(table.index, 1)])
    extent = 0.5, m + 0.5, m - 0.5, -0.5
    norm = CenteredNorm(0.5, max(abs(chances - 0.5).max(), _LEAST_REACH))
    image = ax.imshow(chances, "RdBu", norm, aspect="auto", extent=extent)
    ax.set_xticks(range(1, m + 1, 1 + (m - 1) // _MAX_TICKS))
    ax.set_xlabel("opponent, by rank")
    label = "chance to win, if not drawn"
    ax.figure.colorbar(image, ax=ax, label=label, aspect=max(20, m), format="{x:.0%}")
    _write_in_cells(ax, image, 100 * chances, first_column=1)
    ax.set_title(title or ax.get_title())
    return ax


def plot_transfers(
    estimator: Any, *, sample_weight: Any = None, ax: Axes | None = None
) -> Axes:
    """Draw where each first choice's voters go next, as a heat map.

    If some name nobody else, a last column shows them as exhausted, so a row adds up to
    100%. All such maps share one scale of colours. Cells show percentages where there
    is room.

    Parameters
    ----------
    estimator : array-like of shape (n_voters, n_alternatives), or estimator
        Real or generated ranks, drawn in the order of their columns; a tie counts as
        all its orders alike. Or a fitted ranking model: the contextual one is drawn
        exactly and best first, and any other from a large sample of its ballots.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row of ranks stands for.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    if isinstance(estimator, BaseEstimator):
        check_model(estimator, RankingModel, "ranking model")
        if sample_weight is not None:
            raise ValueError("sample_weight goes with ballots, not with a model.")
    if isinstance(estimator, ContextualPlackettLuceEstimator):
        shares, names = _model_transfers(estimator)
    elif isinstance(estimator, RankingModel):
        generated = estimator.sample(_N_RANKS // estimator.n_features_in_, 0)
        shares, names = _ballot_transfers(generated, None)
    else:
        shares, names = _ballot_transfers(estimator, sample_weight)
    m, columns = len(names), [*map(str, names), "exhausted"]
    if not (shares[:, m] > 0).any():
        shares, columns = shares[:, :m], columns[:m]
    room, cell = _PER_LETTER * max(map(len, columns)), min(_CELL, _WIDEST / m)
    ax = axes_for(ax, m + round(room / cell), cell, _BESIDE + room + cell * m)
    named_rows(ax, names)
    np.fill_diagonal(shares, np.nan)
    # By square roots, small transfers stay visible on a scale that goes up to 100.
    image = ax.imshow(100 * shares, "Blues", PowerNorm(0.5, 0, 100), aspect="auto")
    size = ax.yaxis.get_major_ticks()[0].label1.get_fontsize()
    ax.set_xticks(range(len(columns)), columns, rotation=90, size=size, **AS_TYPED)
    if len(columns) > m:
        ax.axvline(m - 0.5, color="k", linewidth=0.8)
    ax.set(xlabel="second choice", ylabel="first choice")
    ax.figure.colorbar(image, ax=ax, label="% of the first choice's voters")
    _write_in_cells(ax, image, 100 * shares, first_column=0)
    return ax


def _ballot_transfers(X: Any, sample_weight: Any) -> tuple[NDArray, Any]:
    """Return the shares by first and second choice, then exhausted, and the names."""
    ranks, names = check_ranks(X, min_alternatives=2), column_names(X)
    voters = check_weights(sample_weight, len(ranks))
    check_values(ranks, voters)
    first = favourites(ranks.T)
    second = favourites(np.where(first > 0, np.nan, ranks.T))
    # After one of several tied favourites comes another of them.
    others = (first > 0).sum(axis=0) - 1
    second = np.where(others > 0, (first > 0) / np.maximum(others, 1), second)
    counts = (first * voters) @ np.vstack([second, ~second.any(axis=0)]).T
    with np.errstate(invalid="ignore"):  # Nobody's first choice gets a blank row.
        shares = counts / (first @ voters)[:, None]
    return shares, range(len(first)) if names is None else names


def _model_transfers(model: ContextualPlackettLuceEstimator) -> tuple[NDArray, Any]:
    """Return the same from the model's effects, best first."""
    table, effects = model.transfers(), model.effects_
    order = model.central_ranking_.argsort()
    # The share of all voters, by the length of their ballot and their first choice.
    utilities = effects["bias"] + effects["stage"][0] + effects["length"][1:]
    firsts = softmax(utilities, axis=1) * model.length_distribution_[1:, None]
    stop = (firsts[0] / firsts.sum(axis=0))[order, None]
    going_on = (1 - stop) * table.to_numpy()[np.ix_(order, order)]
    return np.hstack([going_on, stop]), table.index[order]


def _write_in_cells(ax: Axes, image: AxesImage, values: Any, first_column: int) -> None:
    """Write the values off the diagonal into a heat map, if there is room."""
    if min(ax.bbox.size) / ax.figure.dpi >= _ROOM_FOR_DIGITS * len(values):
        colours = image.to_rgba(np.asarray(image.get_array()))
        dark = colours[..., :3].mean(axis=2) < _DARK
        for a, b in np.argwhere((np.eye(*values.shape) == 0) & ~np.isnan(values)):
            text = ax.text(first_column + b, a, f"{values[a, b]:.0f}", size=7)
            text.set(ha="center", va="center", color="w" if dark[a, b] else "k")


def plot_comparison(
    X: Any,
    Y: Any,
    *,
    kind: str | None = None,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw real ballots beside generated ones.

    Parameters
    ----------
    X, Y : array-like of shape (n_voters, n_alternatives)
        Real and generated ranks. A DataFrame gives the names.
    kind : {"places", "first_choices", "lengths", "pairs"}, default=None
        An alternative's mean place on the ballots that rank it; its share of first
        choices; the shares of ballots by length; or, for each a and b, the share that
        ranks a, and b lower or not at all. None draws all four on a new figure, or the
        first on `ax`.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row of X stands for.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
        The first, if there are four.
    """
    if kind is not None:
        check_option("kind", kind, _KINDS)
    ballots, voters, others = read_pair(X, Y, "unknown", sample_weight)
    real = _describe(ballots, voters)
    generated = _describe(others, np.ones(len(others.lengths)))
    m, order = ballots.n_alternatives, real["places"].argsort(kind="stable")
    named = (n for n in (column_names(X), column_names(Y)) if n is not None)
    names, rows = next(named, np.arange(m))[order], np.arange(m)
    if ax is None and kind is None:
        first = axes_for(None, m + _PANEL_ROWS + 6, width=11)
        axes = first.figure.subplots(2, 2, height_ratios=[m + 2, _PANEL_ROWS])
        first.remove()
        axes[0, 1].tick_params(labelleft=False)
        panels = dict(zip(_KINDS, axes.flat, strict=True))
    else:
        n_rows = _PANEL_ROWS if kind in ("lengths", "pairs") else m
        panels = {kind or "places": axes_for(ax, n_rows)}
    for name, panel in panels.items():
        ours, theirs = real[name], generated[name]
        if name == "pairs":
            panel.axline((0, 0), slope=1, color="0.7")
            panel.plot(ours, theirs, ".", color="C1")
            panel.set_ylabel("in generated ballots")
        elif name == "lengths":
            for shares, side, label in (ours, -0.2, "real"), (theirs, 0.2, "generated"):
                lengths = np.flatnonzero(shares)
                panel.bar(lengths + side, shares[lengths], 0.4, label=label)
            panel.locator_params(axis="x", integer=True, min_n_ticks=1)
            panel.set_ylabel("% of ballots")
        else:
            named_rows(panel, names).hlines(rows, ours[order], theirs[order], "0.7")
            panel.plot(ours[order], rows, "o", label="real")
            panel.plot(theirs[order], rows, "x", label="generated")
        panel.set_xlabel(_KINDS[name])
        panel.grid(alpha=0.25)
        if name != "pairs":
            panel.legend()
    return next(iter(panels.values()))


def _describe(ballots: Ballots, voters: NDArray) -> dict[str, NDArray]:
    """Return the values of each kind of comparison, with shares in percent."""
    m, percent = ballots.n_alternatives, 100 * voters / voters.sum()
    places = position_shares(ballots, percent)[:, :m]
    pairs = run_task(pair_counts, ballots._replace(last=True), percent)
    with np.errstate(invalid="ignore"):
        means = places @ np.arange(1, m + 1) / places.sum(axis=1)
    return {
        "places": means,
        "first_choices": places[:, 0],
        "lengths": np.bincount(ballots.lengths, percent),
        "pairs": pairs[~np.eye(m, dtype=bool)],
    }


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
    _axes.label_rows(ax, left, sources)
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

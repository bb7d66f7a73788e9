"""The plot of strengths that drift."""

from typing import Any

from matplotlib.axes import Axes

from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.plotting._axes import AS_TYPED, axes_for
from skpref.plotting._leaderboard import check_model, strength_label

_N_SHOWN = 5


def plot_history(
    estimator: BradleyTerryClassifier,
    players: Any = None,
    *,
    interval: float = 0.9,
    scale: str = "log",
    ax: Axes | None = None,
) -> Axes:
    """Draw players' strengths over time, each with a band for its interval.

    Parameters
    ----------
    estimator : BradleyTerryClassifier
        A model that was fitted with ``time``.
    players : list, default=None
        Their names. None means the best five at the last date.
    interval : float, default=0.9
        The probability inside each band.
    scale : {"log", "elo", "elo_score"}, default="log"
        As in its ``summary``.
    ax : Axes, default=None
        Where to draw.

    Returns
    -------
    Axes
    """
    check_model(estimator)
    if players is None:
        players = list(estimator.players_[(-estimator.strengths_).argsort()[:_N_SHOWN]])
    table = estimator.history(players, interval, scale=scale)
    ax = axes_for(ax, 16, width=9)
    handles, names = ax.get_legend_handles_labels()
    for _, own in table.groupby(table["player"].factorize()[0]):
        names.append(str(own["player"].iloc[0]))
        # Escaped, so that the name is also text in a legend that the user makes.
        label, marker = names[-1].replace("$", r"\$"), "o" if len(own) == 1 else ""
        (line,) = ax.plot(own["time"], own["strength"], marker=marker, label=label)
        handles.append(line)
        ends = own["strength_lower"], own["strength_upper"]
        ax.fill_between(own["time"], *ends, color=line.get_color(), alpha=0.15)
    ax.set_ylabel(strength_label(scale, interval))
    ax.grid(alpha=0.25)
    blank = [""] * len(names)
    legend = ax.legend(handles, blank, loc="upper left", bbox_to_anchor=(1, 1))
    # Set afterwards, since a legend drops labels that begin with an underscore.
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **AS_TYPED)
    return ax

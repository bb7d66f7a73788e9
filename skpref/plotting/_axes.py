"""What the plots share: axes, rows and legends whose names stay text, and checks."""

from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.ticker import Formatter
from sklearn.utils.validation import check_is_fitted

from skpref._validation import check_integer

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
# In inches: room for the title and the x axis, and a height that can still be saved.
_MARGIN, _MAX_HEIGHT = 1.6, 200
_POINTS_PER_INCH = 72
_ROW_FILL = 0.9  # The share of a row's height that its label may take.


class _Names(Formatter):
    """Tick labels that are never read as formulas.

    Axes that share a y axis share its formatter, but each makes its own labels, at any
    time. So the labels are marked as text whenever they are about to be filled in.
    """

    def __init__(self, ax: Axes, names: dict[float, str]) -> None:
        self.ax, self.names = ax, names

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.names.get(x, "")

    def format_ticks(self, values: Sequence[float]) -> list[str]:
        for ax in self.ax.get_shared_y_axes().get_siblings(self.ax):
            for tick in ax.yaxis.get_major_ticks(len(values)):
                for label in tick.label1, tick.label2:
                    if label.get_parse_math() or label.get_usetex():
                        label.set(**AS_TYPED)
        return [self(value) for value in values]


def axes_for(
    ax: Axes | None, n_rows: int, row_height: float = 0.18, width: float = 7
) -> Axes:
    """Return `ax`, or else new axes with room for the rows. Sizes are in inches."""
    if ax is not None:
        return ax
    height = min(_MARGIN + row_height * n_rows, _MAX_HEIGHT)
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def label_rows(ax: Axes, heights: Iterable[float], names: Iterable) -> None:
    """Put names on the y axis, as typed."""
    labels = dict(zip(heights, map(str, names), strict=True))
    ax.set_yticks(list(labels))
    ax.yaxis.set_major_formatter(_Names(ax, labels))


def named_rows(ax: Axes | None, names: Any) -> Axes:
    """Label one row per name, from the top, in type small enough not to overlap."""
    ax = axes_for(ax, len(names))
    points_per_row = ax.bbox.height * _POINTS_PER_INCH / ax.figure.dpi / len(names)
    size = min(plt.rcParams["font.size"], _ROW_FILL * points_per_row)
    label_rows(ax, range(len(names)), names)
    ax.tick_params(axis="y", labelsize=size)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def named_lines(
    ax: Axes, lines: Sequence[tuple[Any, Any, Any]], **style: Any
) -> Legend:
    """Draw each (name, x, y) as a line, and add its name to the legend, as typed."""
    handles, entries = ax.get_legend_handles_labels()
    for name, x, y in lines:
        # Escaped, so that the name is also text in a legend that the user makes.
        label = str(name).replace("$", r"\$")
        handles += ax.plot(
            x, y, marker="o" if len(x) == 1 else "", label=label, **style
        )
    blank = [""] * len(lines)
    legend = ax.legend(
        handles, entries + blank, loc="upper left", bbox_to_anchor=(1, 1)
    )
    # Set afterwards, since a legend drops labels that begin with an underscore.
    for text, (name, _, _) in zip(legend.get_texts()[::-1], lines[::-1], strict=False):
        text.set(text=str(name), **AS_TYPED)
    return legend


def best_players(table: pd.DataFrame, top: int | None) -> tuple[pd.DataFrame, str]:
    """Return the top of a leaderboard, and a title that says so if it is cut."""
    if top is None or check_integer("top", top, 1) >= len(table):
        return table, ""
    return table.iloc[:top], f"The best {top:,} of {len(table):,} players"


def check_model(estimator: object, kind: type, described: str = "") -> None:
    """Refuse anything but a fitted model of this kind."""
    if not isinstance(estimator, kind):
        raise TypeError(
            f"estimator must be a {described or kind.__name__}, such as the last step "
            f"of a pipeline; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)

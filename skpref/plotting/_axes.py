"""What the plots share: axes, rows and legends whose names stay text, and checks."""

from collections.abc import Iterable
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.legend import Legend
from sklearn.utils.validation import check_is_fitted

from skpref._validation import check_integer

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
# In inches: room for the title and the x axis, and a height that can still be saved.
_MARGIN, _MAX_HEIGHT = 1.6, 200
_POINTS_PER_INCH = 72
_ROW_FILL = 0.9  # The share of a row's height that its label may take.


def axes_for(
    ax: Axes | None, n_rows: int, row_height: float = 0.18, width: float = 7
) -> Axes:
    """Return `ax`, or else new axes with room for the rows. Sizes are in inches."""
    if ax is not None:
        return ax
    height = min(_MARGIN + row_height * n_rows, _MAX_HEIGHT)
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def _escaped(name: object) -> str:
    """Return a name that is no formula in any label that matplotlib makes of it."""
    return str(name).replace("$", r"\$")


def label_rows(ax: Axes, heights: Any, names: Iterable) -> None:
    """Put names on the y axis, as typed, also on the axes that share it."""
    ax.set_yticks(heights, [*map(_escaped, names)], parse_math=True, usetex=False)


def named_rows(ax: Axes | None, names: Any) -> Axes:
    """Label one row per name, from the top, in type small enough not to overlap."""
    ax = axes_for(ax, len(names))
    points_per_row = ax.bbox.height * _POINTS_PER_INCH / ax.figure.dpi / len(names)
    size = min(plt.rcParams["font.size"], _ROW_FILL * points_per_row)
    label_rows(ax, range(len(names)), names)
    ax.tick_params(axis="y", labelsize=size)
    ax.set_ylim(len(names) - 0.5, -0.5)
    return ax


def named_lines(ax: Axes, lines: list[tuple], **style: Any) -> Legend:
    """Draw each (name, x, y) as a line, and add its name to the legend, as typed."""
    handles, entries = ax.get_legend_handles_labels()
    for name, x, y in lines:
        marker = "o" if len(x) == 1 else ""
        handles += ax.plot(x, y, marker=marker, label=_escaped(name), **style)
    entries += [""] * len(lines)
    legend = ax.legend(handles, entries, loc="upper left", bbox_to_anchor=(1, 1))
    # Set afterwards, since a legend drops labels that begin with an underscore.
    for text, (name, _, _) in zip(legend.get_texts()[::-1], lines[::-1], strict=False):
        text.set(text=str(name), **AS_TYPED)
    return legend


def best_players(table: pd.DataFrame, top: int | None) -> tuple[pd.DataFrame, str]:
    """Return the top of a leaderboard, and a title that says so if it is cut."""
    if top is None or check_integer("top", top, 1) >= len(table):
        return table, ""
    return table.iloc[:top], f"The best {top:,} of {len(table):,} players"


def check_model(estimator: object, kind: Any, described: str = "") -> None:
    """Refuse anything but a fitted model of this kind."""
    if not isinstance(estimator, kind):
        raise TypeError(
            f"estimator must be a {described or kind.__name__}, such as the last step "
            f"of a pipeline; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)

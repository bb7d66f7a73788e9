"""Plots of word flows and of fitted ranking models. They need the ``plot`` extra.

Each function draws on `ax`, or on a new figure sized for its labels, and returns the
axes. Names and words appear as typed: a "$" starts no formula.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        "skpref.plotting needs matplotlib. Run `pip install matplotlib`, or "
        '`pip install ".[plot]"` in a clone of skpref.'
    ) from error

from skpref.plotting._estimates import (
    plot_effects,
    plot_history,
    plot_leaderboard,
    plot_rank_probabilities,
    plot_trace,
    plot_weights,
)
from skpref.plotting._pairs import (
    plot_comparison,
    plot_transfers,
    plot_win_probabilities,
    plot_word_flow,
)

__all__ = [
    "plot_comparison",
    "plot_effects",
    "plot_history",
    "plot_leaderboard",
    "plot_rank_probabilities",
    "plot_trace",
    "plot_transfers",
    "plot_weights",
    "plot_win_probabilities",
    "plot_word_flow",
]

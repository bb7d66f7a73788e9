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

from skpref.plotting._ballots import plot_comparison
from skpref.plotting._effects import plot_effects
from skpref.plotting._history import plot_history
from skpref.plotting._leaderboard import plot_leaderboard, plot_win_probabilities
from skpref.plotting._posterior import plot_rank_probabilities, plot_trace, plot_weights
from skpref.plotting._transfers import plot_transfers
from skpref.plotting._word_flow import plot_word_flow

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

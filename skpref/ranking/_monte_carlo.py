"""Estimates for one ballot by weighted simulation, run until the error is small.

The seed is the ballot itself. So an answer does not depend on the other rows, and the
errors of different ballots are independent.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning

from skpref._parallel import raise_if_stopped
from skpref._validation import warn

# Returns the log weight and the places of each of so many draws, or of runs of them.
Simulator = Callable[[int, Generator, NDArray], tuple[NDArray, NDArray]]

# The standard error of a log-probability, and of a place as a share of all places.
LOG_ERROR, PLACE_ERROR = 0.02, 0.005
# The draws of the first attempt, and the most draws times alternatives of any.
_FIRST_DRAWS, _MAX_CELLS = 1024, 2**23
# With fewer effective draws than this, the error itself is unknown.
_FEWEST_EFFECTIVE = 10


def levels_of(items: NDArray, blocks: NDArray, m: int) -> NDArray:
    """Return each alternative's block on a ballot, or 0 if it is left out."""
    levels = np.zeros(m, np.int16)
    levels[items] = blocks
    return levels


def estimate_log_probability(
    simulate: Simulator, levels: NDArray, stop: NDArray
) -> float:
    """Return the logarithm of the mean weight, for the ballot `levels`."""

    def error(shares: NDArray, places: NDArray) -> float:
        return np.sqrt(max(shares @ shares - 1 / len(shares), 0)) / LOG_ERROR

    wanted = f"log-probability is above the usual {LOG_ERROR}"
    log_weights, _ = _simulate(simulate, levels, error, wanted, stop)
    return float(logsumexp(log_weights) - np.log(len(log_weights)))


def estimate_places(simulate: Simulator, levels: NDArray, stop: NDArray) -> NDArray:
    """Return the weighted mean of each alternative's place, for the ballot `levels`."""

    def error(shares: NDArray, places: NDArray) -> float:
        variances = shares**2 @ (places - shares @ places) ** 2
        return np.sqrt(variances.max()) / (PLACE_ERROR * len(levels))

    wanted = f"expected ranks is above the usual {PLACE_ERROR * len(levels):.2g}"
    log_weights, places = _simulate(simulate, levels, error, wanted, stop)
    return softmax(log_weights) @ places


def _simulate(
    simulate: Simulator,
    levels: NDArray,
    error: Callable[[NDArray, NDArray], float],
    wanted: str,
    stop: NDArray,
) -> tuple[NDArray, NDArray]:
    """Draw more and more, until `error` is at most 1."""
    rng, most = np.random.default_rng(levels.tolist()), _MAX_CELLS // len(levels)
    n_draws = min(_FIRST_DRAWS, most)
    while True:
        log_weights, places = simulate(n_draws, rng, stop)
        raise_if_stopped(stop)
        shares = softmax(log_weights)
        excess = error(shares, places)
        if shares @ shares > 1 / _FEWEST_EFFECTIVE:
            excess = max(excess, 3.0)
        if excess <= 1:
            return log_weights, places
        if n_draws == most:
            warn(
                "Some ballots agree with too many full rankings to sum, and are too "
                "unlikely under the model to simulate well. The standard error of "
                f"their {wanted}. Without ties, PlackettLuceEstimator is exact.",
                ConvergenceWarning,
            )
            return log_weights, places
        n_draws = min(int(n_draws * max(1.5 * excess**2, 2)), most)

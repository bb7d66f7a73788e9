"""From the draws of a mixture's chains to its groups."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from skpref.ranking._mixture._labels import match_labels
from skpref.ranking._mixture._posterior import MixturePosterior, State

# Memberships are averaged over this many draws, on small and on large data.
_SNAPSHOTS = 500, 100


class Grouping(NamedTuple):
    """Draws with axes (chain, draw, group, ...), and each group's voters by ballot."""

    parameters: NDArray
    proportions: NDArray
    voters: NDArray


def agreeing_chains(log_likelihood: NDArray) -> NDArray:
    """Mark the chains whose mean is within the best chain's own scatter."""
    means = log_likelihood.mean(axis=1)
    return means >= means.max() - 2 * log_likelihood[means.argmax()].std()


def find_groups(
    make_posterior: Callable[[NDArray], MixturePosterior],
    draws: NDArray,
    kept: NDArray,
    stop: NDArray,
) -> Grouping:
    """Match the labels of all draws, with the largest group of those `kept` first."""
    posterior, shape = make_posterior(stop), draws["table"].shape[:3]
    points = posterior.locate(draws["centres"], draws["table"][..., :-1])
    proportions = softmax(draws["table"][..., -1], axis=-1)
    pivot = int(draws["log_likelihood"].argmax())
    labels = match_labels(np.concatenate(points), np.concatenate(proportions), pivot)
    labels = labels.reshape(shape)
    sizes = np.take_along_axis(proportions, labels, 2)[kept].mean(axis=(0, 1))
    index = *np.indices(shape)[:2], labels[..., np.argsort(-sizes, kind="stable")]
    centres, tables = draws["centres"][index], draws["table"][index]
    voters = _mean_voters(
        posterior, *(np.concatenate(x[kept]) for x in (centres, tables))
    )
    parameters = posterior.to_draws(centres, tables[..., :-1])
    return Grouping(parameters, proportions[index], voters)


def _mean_voters(
    posterior: MixturePosterior, centres: NDArray, tables: NDArray
) -> NDArray:
    n = min(posterior.effort(*_SNAPSHOTS), len(tables))
    total = np.zeros(())
    for draw in np.linspace(0, len(tables) - 1, n).astype(int):
        total = total + posterior.voters(State(centres[draw], tables[draw]))
    return total / n

"""Exact draws from the contextual model, and its exact second choices."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.choice._contextual._effects import Effects


@kernel
def contextual_ballots(
    effects: Effects,
    forms: Ballots,
    voters: tuple[NDArray, NDArray],
    rng: Generator,
    stop: NDArray,
) -> NDArray:
    """Return a rank matrix. `voters` has each row's form, and the length it acts on."""
    m, (picks, lengths) = forms.n_alternatives, voters
    out = np.full((len(picks), m), np.nan)
    left, chosen, odds = np.empty(m, np.int64), np.empty((2, m)), np.empty(m)
    for row in range(len(picks)):
        if stop[0]:
            break
        first, last = forms.starts[picks[row]], forms.starts[picks[row] + 1]
        n_left, previous = m if forms.last else last - first, 0
        for i in range(n_left):
            a = left[i] = i if forms.last else forms.items[first + i]
            chosen[0, a] = effects.bias[0, a] + effects.length[lengths[row], a]
            chosen[1, a] = 0.0
        for stage in range(last - first):
            peak = -np.inf
            for i in range(n_left):
                a = left[i]
                odds[i] = effects.stage[stage, a]
                if stage:
                    chosen[0, a] += effects.chosen[previous, a]
                    chosen[1, a] += effects.chosen_mean[previous, a]
                    change = effects.previous_by_stage[previous, a] * stage
                    change += effects.previous_by_length[previous, a] * lengths[row]
                    odds[i] += effects.previous[previous, a] + change / m
                    odds[i] += chosen[1, a] / stage
                odds[i] += chosen[0, a]
                peak = max(peak, odds[i])
            total = 0.0
            for i in range(n_left):
                total += np.exp(odds[i] - peak)
                odds[i] = total
            target, place = rng.random() * total, 0
            for i in range(n_left - 1):
                place += odds[i] <= target
            previous, n_left = left[place], n_left - 1
            left[place] = left[n_left]
            out[row, previous] = forms.blocks[first + stage]
    return out


def second_choices(effects: Effects, lengths: NDArray, shares: NDArray) -> NDArray:
    """Return the chance of each second choice, given the first, among these lengths."""
    base = effects.bias + effects.length[lengths]
    firsts = log_softmax(base + effects.stage[0], axis=1) + np.log(shares)[:, None]
    after = effects.stage[1] + effects.chosen + effects.chosen_mean + effects.previous
    np.fill_diagonal(after, -np.inf)
    change = effects.previous_by_length * lengths[:, None, None]
    change = (change + effects.previous_by_stage) / len(after)
    seconds = softmax(base[:, None] + after + change, axis=2)
    return np.einsum("la,lab->ab", softmax(firsts, axis=0), seconds)

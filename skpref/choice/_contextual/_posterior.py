"""The contextual model's posterior: its prior, its chain, and how draws are read."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._sampling._builder import build_chain
from skpref._sampling._posterior import Factor, Posterior, Prior
from skpref._sampling._smooth import SmoothChain
from skpref.choice._contextual._effects import Effects, row_kinds
from skpref.choice._contextual._likelihood import likelihoods
from skpref.choice._contextual._metric import BlockMetric, bias_precision

# Where the learning of scales starts, and what stands if the data say nothing.
_BIAS_SCALE, _EFFECT_SCALE = 2.0, 0.1


def contextual_chain(
    ballots: Ballots,
    voters: NDArray,
    rows: NDArray,
    scale: float | None,
    rng: Generator,
    stop: NDArray,
) -> SmoothChain:
    """Return a chain on some `rows` of the table, with a scale for each kind of effect.

    The scale of the biases is learned, and so are the others unless `scale` is given.
    """
    m = ballots.n_alternatives
    kinds = row_kinds(m)[rows].repeat(m)
    factors = [Factor(kinds == 0, _BIAS_SCALE, "evidence")]
    for kind, name in enumerate(Effects._fields[1:], 1):
        # Up to m effects of those chosen add up in one utility.
        guess = _EFFECT_SCALE / np.sqrt(m if name == "chosen" else 1)
        factors.append(
            Factor(kinds == kind, scale or guess, None if scale else "evidence")
        )
    parts, prior = likelihoods(ballots, voters, rows, stop), Prior(len(kinds), factors)
    posterior = Posterior(parts, prior, BlockMetric)
    return build_chain(posterior, np.zeros(len(kinds)), "auto", None, rng, stop)


def mean_utilities(
    posterior: Posterior, mode: NDArray, draws: NDArray, stop: NDArray
) -> NDArray:
    """Return the biases that best stand in for each draw, with all effects at zero."""
    precision = bias_precision(posterior, mode, stop)
    biases = precision[:, : len(precision)]
    return draws @ np.linalg.lstsq(biases, precision, rcond=None)[0].T


def whole_tables(draws: NDArray, rows: NDArray) -> NDArray:
    """Return whole tables, without the parts that change no probability.

    These are an alternative's effects on itself, and the mean of each row.
    """
    m, shape = draws.shape[-1] // rows.sum(), draws.shape[:-1]
    matters = np.ones((len(rows), m), dtype=bool)
    for block in Effects.of(matters)[2:-1]:  # Those with a row for each alternative.
        np.fill_diagonal(block, False)
    tables = np.zeros((*shape, *matters.shape))
    tables[..., rows, :] = draws.reshape(*shape, -1, m)
    tables -= tables.mean(axis=-1, keepdims=True, where=matters)
    tables *= matters
    return tables

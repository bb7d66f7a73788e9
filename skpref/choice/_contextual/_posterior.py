"""The contextual model's posterior: its prior, its chain, and how draws are read."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._sampling._split import SplitChain, Whitened
from skpref.choice._contextual._effects import Effects, row_kinds
from skpref.choice._contextual._likelihood import likelihoods, rows_in_use
from skpref.choice._contextual._metric import (
    BlockColour,
    bias_precision,
    locate_by_blocks,
)
from skpref.choice._posterior import (
    LogitDensity,
    fit_laplace,
    learn_scales,
    mode_and_variances,
)

# Where the learning of scales starts, and what stands if the data say nothing.
_BIAS_SCALE, _EFFECT_SCALE = 2.0, 0.1
# With more parameters than this, a product with the whole Hessian's root costs more
# than it saves.
_MOST_DENSE = 1600


class Posterior(NamedTuple):
    """A chain on the `rows` of the table, under a prior scale for each kind of effect.

    `averaging` maps a point to each alternative's mean utility.
    """

    chain: SplitChain
    rows: NDArray
    scales: NDArray
    averaging: NDArray

    @classmethod
    def of(
        cls, ballots: Ballots, voters: NDArray, scale: float | None, stop: NDArray
    ) -> "Posterior":
        """Learn the scales, or only that of the biases if the effects have one."""
        m, rows = ballots.n_alternatives, rows_in_use(ballots)
        kinds = row_kinds(m)[rows].repeat(m)
        scales = np.full(len(Effects._fields), scale or _EFFECT_SCALE)
        scales[0] = _BIAS_SCALE
        if not scale:  # Up to m of these add up in one utility.
            scales[Effects._fields.index("chosen")] /= np.sqrt(m)
        groups = [kinds == kind for kind in ([0] if scale else np.unique(kinds))]
        dense = len(kinds) <= _MOST_DENSE
        locate = mode_and_variances if dense else locate_by_blocks
        density = LogitDensity(likelihoods(ballots, voters, rows), scales[kinds])
        density, mode = learn_scales(density, groups, stop, locate)
        scales[kinds] = density.scales
        if dense:
            whitened = Whitened(density, *fit_laplace(density, mode, stop)[:2])
        else:
            mode = locate(density, mode, stop)[0]
            whitened = Whitened(density, mode, BlockColour(density, mode))
        # The biases that best stand in for a point, when all effects are set to zero.
        precision = bias_precision(density, whitened.centre)
        averaging = np.linalg.lstsq(precision[:, :m], precision, rcond=None)[0]
        return cls(SplitChain(whitened), rows, scales, averaging)

    def tables(self, draws: NDArray) -> NDArray:
        """Return whole tables, without the parts that change no probability.

        These are an alternative's effects on itself, and the mean of each row.
        """
        m, shape = len(self.averaging), draws.shape[:-1]
        matters = np.ones((len(self.rows), m), dtype=bool)
        of = Effects.of(matters)
        for block in of[2:-1]:  # Those with a row for each alternative.
            np.fill_diagonal(block, False)
        tables = np.zeros((*shape, *matters.shape))
        tables[..., self.rows, :] = draws.reshape(*shape, -1, m)
        tables -= tables.mean(axis=-1, keepdims=True, where=matters)
        tables *= matters
        return tables

"""The probability of ballots under a Mallows model: exact, or else estimated."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref.ranking._impute import estimate_log_probability
from skpref.ranking._mallows._importance import insert_with_weights
from skpref.ranking._mallows._likelihood import (
    Mallows,
    count_reversals,
    score_reversals,
)
from skpref.ranking._mallows._terms import (
    MAX_WORK,
    Factors,
    ballot_work,
    check_alternatives,
)
from skpref.ranking._mallows._variant import Variant


def log_likelihoods(
    variant: Variant, model: Mallows, ballots: Ballots, stop: NDArray
) -> NDArray:
    """Score each ballot."""
    variant = variant.on(ballots)
    if variant.has_closed_form:
        reversals = count_reversals(model.centre, ballots, stop)
        return score_reversals(reversals, model, ballots)
    if not variant.kind.by_pairs:
        return Factors(variant, ballots).log_likelihoods(model, stop)

    check_alternatives(variant, ballots.n_alternatives)
    scores = log_likelihoods(variant._replace(hidden=False), model, ballots, stop)
    if model.phi in (0, 1):  # Then it makes no difference what is hidden.
        return scores
    partial_rows = (ballots.lengths < len(model.centre)) & (ballots.n_blocks > 1)
    exact = np.flatnonzero(partial_rows & (ballot_work(variant, ballots) <= MAX_WORK))
    scores[partial_rows] = -np.inf
    if len(exact):
        factors = Factors(variant, ballots.select(exact))
        scores[exact] = factors.log_likelihoods(model, stop)
    # These are too large to sum, or their sums have underflowed.
    rows = np.flatnonzero(np.isinf(scores))
    if len(rows):
        tables = variant.distance_for(ballots).tabulate(model.log_phi)
        by_rank = ballots.select(rows).levels()[:, model.centre.argsort()]
        for row, levels in zip(rows, by_rank.copy(), strict=True):
            simulate = partial(insert_with_weights, levels, tables)
            scores[row] = estimate_log_probability(simulate, levels, stop)
    return scores

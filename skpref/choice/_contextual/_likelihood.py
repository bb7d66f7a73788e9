"""The contextual model's likelihood of some ballots, and the limits on them."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import comb

from skpref._data._ballots import Ballots
from skpref._memory import require_memory
from skpref.choice._contextual._design import ContextDesign
from skpref.choice._contextual._lattice import check_ties, unfold
from skpref.choice._logit import Likelihood
from skpref.choice._stages import open_blocks

# 50 alternatives have 17,600 parameters, whose default draws take 280 MB.
MAX_ALTERNATIVES = 50
# Situations times alternatives, and about the memory that a fit takes for each.
MAX_CELLS, _BYTES_PER_CELL = 20_000_000, 100
# Ballots are scored in chunks of about this many utilities.
_CHUNK_CELLS = 2**22


def check_alternatives(m: int) -> None:
    """Refuse more alternatives than the model can hold."""
    if m > MAX_ALTERNATIVES:
        raise ValueError(
            f"{m:,} alternatives are more than the contextual model's limit of "
            f"{MAX_ALTERNATIVES}. Use PlackettLuceEstimator, or a RankingMixture of it."
        )


def check_size(ballots: Ballots) -> None:
    """Refuse ballots that are past the limits, before any work is done on them."""
    m = ballots.n_alternatives
    check_alternatives(m)
    check_ties(ballots)
    stages = np.arange(m)
    reaching = (open_blocks(ballots).sum(axis=1)[:, None] > stages).sum(axis=0)
    n_forms = len(ballots.forms().distinct()[0].lengths)
    possible = n_forms * comb(m, stages) * np.maximum(stages, 1)
    count = np.minimum(reaching, possible).sum()
    if count > MAX_CELLS // m:
        raise ValueError(
            f"The ballots hold up to {count:,.0f} distinct choices, more than the "
            f"contextual model's limit of {MAX_CELLS // m:,} for {m} alternatives. Fit "
            "a random sample of the voters, or use PlackettLuceEstimator."
        )
    require_memory(
        _BYTES_PER_CELL * count * m,
        f"A contextual fit of up to {count:,.0f} distinct choices",
        "Fit a random sample of the voters, or use PlackettLuceEstimator.",
    )


def rows_in_use(ballots: Ballots) -> NDArray:
    """Mark the rows of the table that the ballots can tell from the others."""
    m, sizes = ballots.n_alternatives, open_blocks(ballots)
    n_stages = sizes.sum(axis=1)
    # An alternative has an effect if a choice is made after it, on some ballot.
    owners = np.repeat(np.arange(len(n_stages)), ballots.lengths)
    starts = sizes.cumsum(axis=1) - sizes
    followed = starts[owners, ballots.blocks - 1] + 1 < n_stages[owners]
    chosen = np.isin(np.arange(m), ballots.items[followed])
    stages = np.arange(m) < n_stages.max()
    lengths = np.isin(np.arange(m + 1), ballots.lengths[n_stages > 0])
    stages, lengths = (marks & (marks.sum() > 1) for marks in (stages, lengths))
    # After one choice only, the set chosen says no more than the previous choice.
    later, by_length = chosen & stages[2:].any(), chosen & lengths.any()
    marks = [True], stages, later, later, chosen, later, by_length, lengths
    return np.concatenate(marks)


def likelihoods(
    ballots: Ballots, voters: NDArray, rows: NDArray, stop: NDArray
) -> list[Likelihood]:
    """Return that of the ballots without ties, which is quicker, and of any others."""
    tied, parts = (open_blocks(ballots) > 1).any(axis=1), []
    for which in np.unique(tied):
        members = np.flatnonzero(tied == which)
        some = ballots.select(members)
        stages = unfold(some, voters[members], some.lengths, stop)
        design = ContextDesign(stages, some.lengths, rows)
        parts.append(Likelihood(stages.choices, design))
    return parts


def log_likelihoods(table: NDArray, ballots: Ballots, stop: NDArray) -> NDArray:
    """Score each ballot under a whole table of effects."""
    check_ties(ballots)
    n, m = len(ballots.lengths), ballots.n_alternatives
    scores, step = np.zeros(n), 1 + _CHUNK_CELLS // m**2
    for first in range(0, n, step):
        if stop[0]:
            break
        members = np.arange(first, min(first + step, n))
        some = ballots.select(members)
        stages = unfold(some, np.ones(len(members)), some.lengths, stop)
        design = ContextDesign(stages, some.lengths, np.ones(len(table), dtype=bool))
        scores[members] = stages.log_likelihoods(design.utilities(table[None])[0])
    return scores

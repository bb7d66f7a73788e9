"""Warnings about ballots that leave a question open."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from skpref._data._ballots import Ballots
from skpref._validation import listing, warn


def warn_about_gaps(ballots: Ballots, names: NDArray) -> None:
    """Name the alternatives, and groups of them, that the ballots do not place."""
    m, items, starts = ballots.n_alternatives, ballots.items, ballots.starts
    ranked = np.zeros(m, dtype=bool)
    ranked[items] = True
    if not ranked.all():
        where = ", somewhere below the others" if ballots.last else ""
        warn(
            f"Nobody ranked the alternatives {listing(names[~ranked])}, so only the "
            f"prior places them{where}. Drop those columns, or add ballots."
        )
    if ballots.last or ballots.blocks.max(initial=0) == m:
        return
    # A ballot with two blocks or more connects all that it ranks.
    rows = np.flatnonzero(ballots.lengths)
    ordering = ballots.select(rows[ballots.blocks[starts[rows + 1] - 1] > 1])
    heads = np.repeat(ordering.items[ordering.starts[:-1]], ordering.lengths)
    links = coo_array(
        (np.ones(len(heads), dtype=bool), (heads, ordering.items)), (m, m)
    )
    labels = connected_components(links, directed=False)[1]
    groups = [names[labels == label] for label in np.unique(labels[ranked])]
    if len(groups) > 1:
        shown = "; ".join(f"[{listing(g, 5)}]" for g in sorted(groups, key=len)[:10])
        warn(
            f"The alternatives fall into {len(groups)} groups that were never compared "
            f"with each other: {shown}. Only the prior places one group against "
            "another. Fit them apart, or add ballots that link them."
        )

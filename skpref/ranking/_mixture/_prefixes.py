"""Plackett-Luce ballots as paths in a tree, in which equal beginnings are one path.

A mixture scores every ballot under every group at each point, and most ballots of an
election begin like many others.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._rows import group_rows
from skpref.ranking._plackett_luce._likelihood import NONE, Terms


class Prefixes(NamedTuple):
    """Prefix 0 is empty, and row i of `steps` makes prefix ``i + 1``.

    The row holds the shorter prefix that it extends, the term that it multiplies by,
    and the one that it divides by. A tied block divides by nothing, which is written as
    one past the last term. `ends` has such a row for each ballot's last choice, which
    needs no prefix of its own. All are unsigned, which spares kernels a check.
    """

    steps: NDArray
    ends: NDArray
    n_terms: int

    @classmethod
    def of(cls, terms: Terms) -> "Prefixes":
        """Merge the ballots' choices, one stage at a time."""
        ballots, n_nodes = terms.ballots, len(terms.children)
        n_terms, slots = (
            n_nodes + len(terms.ties),
            np.flatnonzero(terms.of_slot != NONE),
        )
        owners = ballots.starts.searchsorted(slots, "right") - 1
        used = terms.of_slot[slots]
        above = np.where(used < n_nodes, ballots.items[slots], used)
        below = np.where(used < n_nodes, used, n_terms)
        stages = np.arange(len(slots)) - owners.searchsorted(owners)
        choices, last = group_rows(above, below)[1], np.diff(owners, append=-1) != 0
        ends = np.tile([0, n_terms, n_terms], (len(ballots.lengths), 1))
        ends[owners[last], 1:] = np.column_stack([above[last], below[last]])
        steps, n_prefixes = [np.empty((0, 3), int)], 1
        order = np.flatnonzero(~last)[np.argsort(stages[~last], kind="stable")]
        for some in np.split(order, np.bincount(stages[~last]).cumsum())[:-1]:
            before = ends[owners[some], 0]
            first, places = group_rows(before * len(slots) + choices[some])
            steps.append(np.column_stack([before, above[some], below[some]])[first])
            ends[owners[some], 0] = n_prefixes + places
            n_prefixes += len(first)
        return cls(np.vstack(steps).astype(np.uint32), ends.astype(np.uint32), n_terms)


@kernel
def ballot_scores(prefixes: Prefixes, logs: NDArray) -> NDArray:
    """Return each ballot's log-likelihood, from the logarithms of the terms."""
    steps, ends, n_terms = prefixes
    padded, sums = np.zeros(n_terms + 1), np.empty(len(steps) + 1)
    for term in range(n_terms):
        padded[term] = logs[term]
    sums[0] = 0.0
    for i in range(len(steps)):
        sums[i + 1] = sums[steps[i, 0]] + (padded[steps[i, 1]] - padded[steps[i, 2]])
    scores = np.empty(len(ends))
    for i in range(len(ends)):
        scores[i] = sums[ends[i, 0]] + (padded[ends[i, 1]] - padded[ends[i, 2]])
    return scores


@kernel
def weighted_counts(prefixes: Prefixes, voters: NDArray) -> NDArray:
    """Apply the transpose of `ballot_scores`, which gives each term's coefficient."""
    steps, ends, n_terms = prefixes
    counts, passing = np.zeros(n_terms + 1), np.zeros(len(steps) + 1)
    for i in range(len(ends)):
        passing[ends[i, 0]] += voters[i]
        counts[ends[i, 1]] += voters[i]
        counts[ends[i, 2]] -= voters[i]
    for i in range(len(steps) - 1, -1, -1):
        step, n_voters = steps[np.uint64(i)], passing[np.uint64(i + 1)]
        passing[step[0]] += n_voters
        counts[step[1]] += n_voters
        counts[step[2]] -= n_voters
    return counts[:n_terms]

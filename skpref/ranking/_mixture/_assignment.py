"""A Gibbs sweep by data augmentation: draw the voters' labels, then move each group."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref.ranking._mixture._posterior import MixturePosterior, State

# Up to this many people who answered alike are cheaper to place one by one.
_FEW_PEOPLE = 16


def sweep(
    posterior: MixturePosterior, state: State, tune: bool, rng: Generator
) -> tuple[State, float]:
    """Assign the people, and move each group given its own.

    Returns the new state and the share of the proposals that were accepted.
    """
    people = posterior.people
    members = assign(posterior.memberships(state)[0], people.counts, rng)
    state = State(state.centres.copy(), state.table.copy())
    logs = np.log(rng.standard_gamma(1 + members.sum(axis=1)))
    state.table[:, -1] = logs + (state.table[:, -1] - logs).sum() / len(logs)
    rates = [
        posterior.move_group(state, k, own, tune, rng)
        for k, own in enumerate(people.voters(members))
    ]
    return state, sum(rates) / len(rates)


@kernel
def assign(shares: NDArray, counts: NDArray, rng: Generator) -> NDArray:
    """Send each person to a component. A fraction of a person goes as one."""
    n_components = len(shares)
    members = np.zeros(shares.shape)
    for row in range(len(counts)):
        left = counts[row]
        if left > _FEW_PEOPLE:
            whole, rest = int(left), 1.0
            left -= whole
            for k in range(n_components - 1):
                chance = shares[k, row] / rest if shares[k, row] < rest else 1.0
                count = rng.binomial(whole, chance)
                members[k, row] = count
                whole, rest = whole - count, rest - shares[k, row]
            members[-1, row] = whole
        while left > 0:
            u, k = rng.random() - shares[0, row], 0
            while u >= 0 and k < n_components - 1:
                k += 1
                u -= shares[k, row]
            members[k, row] += min(left, 1.0)
            left -= 1
    return members

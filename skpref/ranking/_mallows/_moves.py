"""Metropolis-Hastings moves on the centre and dispersion of a Mallows model.

``margins[a, b]`` is the number of voters who prefer a to b, less those who prefer b.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._chain import random_below
from skpref.ranking._kendall import exchange_runs, reinsert_all
from skpref.ranking._mallows._likelihood import log_phi_of, log_posterior

_PHI_STEPS = 3
# Of a uniform step with variance 1, which mixes as well as a normal one and compiles
# much sooner.
UNIT_WIDTH = 12**0.5
# The best step of a random walk in one dimension, in standard deviations.
PHI_STEP = 2.4
# Near phi = 1 the centre and phi hold each other back, so with up to this many
# alternatives, where it is cheap, an iteration has several rounds.
_FEW_ALTERNATIVES, _ROUNDS = 64, 4


class Insertions(NamedTuple):
    """Puts each alternative back in a new place, and exchanges adjacent runs."""

    margins: NDArray
    windows: NDArray

    @kernel
    def move(
        self, order: NDArray, beta: float, rng: Generator
    ) -> tuple[float, int, int]:
        """Return the change in cost, and the numbers accepted and proposed."""
        change = reinsert_all(self.margins, order, beta, self.windows, rng)
        exchanged, accepted = exchange_runs(self.margins, order, beta, rng)
        return change + exchanged, len(order) + accepted, 2 * len(order)


class Swaps(NamedTuple):
    """Swaps two alternatives, and with probability `step_size` again, and so on."""

    margins: NDArray
    step_size: float

    @kernel
    def move(
        self, order: NDArray, beta: float, rng: Generator
    ) -> tuple[float, int, int]:
        """Return the change in cost, and the numbers accepted and proposed.

        The same swaps in reverse are as likely, so the proposal is symmetric.
        """
        m, margins = len(order), self.margins
        trial = np.empty(m, np.int64)
        total_change, accepted = 0.0, 0
        for _ in range(m):
            for place in range(m):
                trial[place] = order[place]
            change, again = 0.0, True
            while again:
                i = random_below(m, rng)
                j = (i + 1 + random_below(m - 1, rng)) % m
                i, j = min(i, j), max(i, j)
                a, b = trial[i], trial[j]
                change += margins[a, b]
                for place in range(i + 1, j):
                    change += margins[a, trial[place]] - margins[b, trial[place]]
                trial[i], trial[j] = b, a
                again = rng.random() > 1 - self.step_size
            if np.log(rng.random()) < -beta * change:
                for place in range(m):
                    order[place] = trial[place]
                total_change += change
                accepted += 1
        return total_change, accepted, m


def make_mover(counts: NDArray, proposal: str, step_size: float) -> Insertions | Swaps:
    """Return the moves of a centre, given how many voters put a ahead of b."""
    margins, m = counts - counts.T, len(counts)
    if proposal == "swap":
        return Swaps(margins, float(step_size))
    return Insertions(margins, np.full(m, m))


class PhiWalk(NamedTuple):
    """A random walk on the logit of phi: the likelihood's exponents, and the step."""

    exponents: NDArray
    step: float


class State(NamedTuple):
    """The centre, best first; the voters' pairs that it reverses; the logit of phi."""

    order: NDArray
    cost: float
    logit: float


@kernel
def advance(
    mover: Insertions | Swaps,
    walk: PhiWalk,
    start: State,
    n_iter: int,
    rng: Generator,
    stop: NDArray,
) -> tuple[NDArray, NDArray, float]:
    """Return each draw's ranks and logit, and the acceptance rate.

    ``start.order`` is changed in place.
    """
    order, cost, logit = start
    m, accepted, proposed = len(order), 0, 0
    centres, logits = np.zeros((n_iter, m), np.int64), np.zeros(n_iter)
    n_rounds = _ROUNDS if m <= _FEW_ALTERNATIVES else 1
    for step in range(n_iter * n_rounds):
        if stop[0]:
            break
        change, taken, tried = type(mover).move(mover, order, -log_phi_of(logit), rng)  # type: ignore[arg-type]
        cost, accepted, proposed = cost + change, accepted + taken, proposed + tried

        current = log_posterior(logit, cost, walk.exponents)
        for _ in range(_PHI_STEPS):
            candidate = logit + walk.step * UNIT_WIDTH * (rng.random() - 0.5)
            value = log_posterior(candidate, cost, walk.exponents)
            if np.log(rng.random()) < value - current:
                logit, current = candidate, value
                accepted += 1
        proposed += _PHI_STEPS
        draw = step // n_rounds
        for place in range(m):
            centres[draw, order[place]] = place + 1
        logits[draw] = logit
    return centres, logits, accepted / proposed

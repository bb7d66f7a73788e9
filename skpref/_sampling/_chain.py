"""What every Markov chain offers, and how one is run."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from skpref._compile import kernel
from skpref._parallel import raise_if_stopped

# Warm-up draws are thrown away, so no more than this many are held at once.
_WARMUP_PIECE = 1000
# Starts are this many times as spread as the posterior, so that R-hat can see a fault.
OVERDISPERSION = 2.0


class Run(NamedTuple):
    """Successive states of a chain, a row each, and how its proposals fared.

    `latent` is what the chain keeps of variables that are too many for every row.
    """

    draws: NDArray
    acceptance_rate: float
    n_divergences: int = 0
    latent: Any = None


def join_runs(runs: list[Run]) -> Run:
    """Put runs end to end."""
    draws, rates, divergences, _ = zip(*runs, strict=True)
    rate = np.average(rates, weights=list(map(len, draws)))
    return Run(np.concatenate(draws), float(rate), sum(divergences))


class Chain(ABC):
    """A Metropolis-Hastings chain.

    Methods replace arrays and never write to them, so a shallow copy is a chain of its
    own.
    """

    proposal: str

    @abstractmethod
    def scatter(self, rng: Generator, stop: NDArray) -> None:
        """Move to a random start."""

    @abstractmethod
    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` moves, at least one. Only if `tune` may the proposal adapt."""


def run_chain(
    built: Chain, n_warmup: int, n_iter: int, seed: int, stop: NDArray
) -> Run:
    """Run a copy of a chain, from a start of its own."""
    chain, rng = copy.copy(built), np.random.default_rng(seed)
    chain.scatter(rng, stop)
    for done in range(0, n_warmup, _WARMUP_PIECE):
        raise_if_stopped(stop)
        chain.advance(min(n_warmup - done, _WARMUP_PIECE), True, rng, stop)
    raise_if_stopped(stop)
    return chain.advance(n_iter, False, rng, stop)


def draw_seeds(random_state: Any, n: int) -> list[int]:
    """Return seeds from None, an integer, a ``RandomState`` or a ``Generator``."""
    if isinstance(random_state, Generator):
        return random_state.integers(2**63, size=n).tolist()
    try:
        state = check_random_state(random_state)
    except ValueError as error:
        raise ValueError(f"random_state is not valid: {error}.") from error
    return state.randint(2**63, size=n, dtype=np.int64).tolist()


@kernel
def random_below(n: int, rng: Generator) -> int:
    """Draw an integer from ``range(n)``."""
    return np.int64(rng.random() * n)  # type: ignore[return-value]

"""The classic random walk on Plackett-Luce weights: move a part of one to another."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._sampling._chain import Run, random_below
from skpref._sampling._metric import Laplace
from skpref._sampling._smooth import SmoothChain
from skpref.ranking._plackett_luce._likelihood import LuceDensity, log_density, unanchor

# Tuning multiplies the step by exp(rate * (chance of acceptance - target)).
_TUNING_RATE, _TARGET_ACCEPTANCE = 0.05, 0.45
_FIRST_STEP = 0.1


class Transfer(NamedTuple):
    """The largest share of a weight to move, and whether that adapts."""

    step: float
    tune: bool

    @classmethod
    def of(cls, step_size: float | None) -> "Transfer":
        """Take the estimator's parameter, for which None means tuning."""
        return cls(float(step_size or _FIRST_STEP), step_size is None)

    def run(
        self,
        density: LuceDensity,
        start: NDArray,
        n_iter: int,
        tune: bool,
        rng: Generator,
        stop: NDArray,
    ) -> tuple[Run, "Transfer"]:
        """Make `n_iter` iterations from `start`; return them and the tuned settings."""
        settings = Transfer(self.step, tune and self.tune)
        draws = np.tile(start, (n_iter, 1))
        rate, step = _moves(density, settings, draws, rng, stop)
        return Run(draws, rate), self._replace(step=step)


class TransferChain(SmoothChain):
    """A chain that takes only its start from the Laplace approximation."""

    density: LuceDensity

    def __init__(
        self, density: LuceDensity, laplace: Laplace, step_size: float | None
    ) -> None:
        super().__init__(density, laplace, "transfer")
        self.transfer = Transfer.of(step_size)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` iterations, each with a move for every alternative."""
        run, self.transfer = self.transfer.run(
            self.density, self.point, n_iter, tune, rng, stop
        )
        self.point = run.draws[-1]
        return run


@kernel
def _moves(
    density: LuceDensity,
    transfer: Transfer,
    draws: NDArray,
    rng: Generator,
    stop: NDArray,
) -> tuple[float, float]:
    """Fill `draws`, starting from its first row, with m moves for each.

    Returns the acceptance rate and the new step.
    """
    terms, counts, anchor, _ = density
    theta, step, accepted = unanchor(draws[0], anchor), transfer.step, 0
    m, current = len(theta), log_density(theta, terms, counts, True, False, stop)[0]
    for draw in range(len(draws)):
        for _ in range(m):
            if stop[0]:
                return 0.0, step
            giver = random_below(m, rng)
            taker = (giver + 1 + random_below(m - 1, rng)) % m
            share, had, held = step * rng.random(), theta[giver], theta[taker]
            gift = had + np.log(share)
            theta[giver] = had + np.log1p(-share)
            theta[taker] = np.logaddexp(held, gift)
            value = -np.inf
            if gift - theta[taker] < np.log(step):  # Else it could not be undone.
                value = log_density(theta, terms, counts, True, False, stop)[0]
            if transfer.tune and value > -np.inf:
                # Unequal weights cause rejections at any step size, so tuning looks
                # at the density alone.
                excess = np.exp(min(value - current, 0.0)) - _TARGET_ACCEPTANCE
                step = min(step * np.exp(_TUNING_RATE * excess), 1.0)
            hastings = had - theta[taker]
            # The move is uniform in the weights, but the density is of their logs.
            jacobian = had + held - theta[giver] - theta[taker]
            if np.log(rng.random()) < value - current + hastings + jacobian:
                current = value
                accepted += 1
            else:
                theta[giver], theta[taker] = had, held
        for i in range(m - 1):
            draws[draw, i] = theta[i + (i >= anchor)] - theta[anchor]
    return accepted / (m * len(draws)), step

"""Hamiltonian moves for many members of a population, each with its own parameters.

Given the population, members are independent. So each has its own mass matrix, step and
Metropolis test, and the length of a path does not grow with their number. Arrays have a
row for each member.
"""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._lanes import LANES, greater, load, root, spread, store

# Paths go past the quarter orbit that forgets the start. Overshooting speeds up the
# alternation with the population, as over-relaxation does a Gibbs sampler.
_N_LEAPS = 4
# Steps are in posterior standard deviations, and each is shortened at random by a
# factor in this range.
LONGEST_STEP, _JITTER = 0.8, (0.55, 1.0)
# Tuning multiplies a step by exp(rate * (chance of acceptance - target)).
_TUNING_RATE, _TARGET_ACCEPTANCE = 0.2, 0.8
# The step of the finite differences, for standardised parameters.
_STEP = 1e-4
# A pivot that rounding has brought below this share of its diagonal entry is raised.
_LEAST_PIVOT = 1e-9


class Members(Protocol):
    """Independent log-likelihoods, one for each member."""

    def evaluate(self, points: NDArray, want_values: bool) -> tuple[NDArray, NDArray]:
        """Return each member's value and gradient at its own row of `points`."""


class Fit(NamedTuple):
    """The members' log-likelihoods and their gradients, at the current state."""

    values: NDArray
    gradients: NDArray


def information(members: Members, points: NDArray) -> NDArray:
    """Return minus the Hessians by (row, column, member), from central differences."""
    n, size = points.shape
    matrices = np.empty((size, size, n))
    for k, step in enumerate(_STEP * np.eye(size)):
        below, above = (members.evaluate(points + x, False)[1] for x in (-step, step))
        matrices[k] = (below - above).T / (2 * _STEP)
    return matrices


class Masses(NamedTuple):
    """A Cholesky factor L for each member, by (block, row, column, member in block).

    The diagonal holds the reciprocals of L's.
    """

    factors: NDArray

    @classmethod
    def of(cls, interleaved: NDArray, precision: NDArray) -> "Masses":
        """Factorise the sum of each member's `interleave`d matrix and a common one."""
        return cls(_factorise(interleaved, np.ascontiguousarray(precision)))

    def leap(
        self,
        offsets: NDArray,
        momenta: NDArray,
        forces: NDArray,
        kicks: NDArray,
        drifts: NDArray,
    ) -> None:
        """Update the whitened momenta and then the positions, in place.

        Each member's two durations are in `kicks` and `drifts`.
        """
        _leap(self.factors, offsets, momenta, forces, kicks, drifts)


def interleave(matrices: NDArray) -> NDArray:
    """Lay out the matrices of `information` as `Masses` does."""
    size, _, n = matrices.shape
    filled = np.pad(matrices, [(0, 0), (0, 0), (0, -n % LANES)])
    return np.ascontiguousarray(
        np.moveaxis(filled.reshape(size, size, -1, LANES), 2, 0)
    )


class Moves(NamedTuple):
    """The result of one move of all members, with each one's chance of acceptance."""

    offsets: NDArray
    fit: Fit
    chances: NDArray


def move_members(
    members: Members,
    mean: NDArray,
    offsets: NDArray,
    fit: Fit,
    precision: NDArray,
    masses: Masses,
    steps: NDArray,
    rng: Generator,
) -> Moves:
    """Move the `offsets` from the first entries of `mean`, whose prior is normal."""
    n, size = offsets.shape
    momenta, steps = rng.standard_normal((n, size)), steps * rng.uniform(*_JITTER, n)
    pulls, (values, gradients) = offsets @ precision, fit
    before = values - (_dots(momenta, momenta) + _dots(offsets, pulls)) / 2
    moved = offsets.copy()
    for i in range(_N_LEAPS):
        forces = gradients[:, :size] - pulls
        masses.leap(moved, momenta, forces, steps if i else steps / 2, steps)
        values, gradients = members.evaluate(shifted(mean, moved), i == _N_LEAPS - 1)
        pulls = moved @ precision
    masses.leap(moved, momenta, gradients[:, :size] - pulls, steps / 2, np.zeros(n))
    after = values - (_dots(momenta, momenta) + _dots(moved, pulls)) / 2
    chances = np.exp(np.minimum(after - before, 0))
    stay = np.flatnonzero(~(rng.random(n) < chances))
    moved[stay], values[stay] = offsets[stay], fit.values[stay]
    gradients[stay] = fit.gradients[stay]
    return Moves(moved, Fit(values, gradients), chances)


def tuned(steps: NDArray, chances: NDArray) -> NDArray:
    """Shorten the steps of members whose moves tend to fail, and lengthen the rest."""
    factors = np.exp(_TUNING_RATE * (chances - _TARGET_ACCEPTANCE))
    return np.minimum(steps * factors, LONGEST_STEP)


def shifted(mean: NDArray, offsets: NDArray) -> NDArray:
    """Return each member's parameters. Those past the offsets are common to all."""
    if offsets.shape[1] == len(mean):
        return offsets + mean
    points = np.tile(mean, (len(offsets), 1))
    points[:, : offsets.shape[1]] += offsets
    return points


def _dots(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("ij,ij->i", a, b)


@kernel
def _factorise(matrices: NDArray, common: NDArray) -> NDArray:
    size, factors = len(common), np.empty(matrices.shape)
    for block in range(len(matrices)):
        for i in range(size):
            row = (block * size + i) * size * LANES
            for j in range(i + 1):
                other = (block * size + j) * size * LANES
                entry = load(matrices, row + j * LANES) + spread(common[i, j])
                rest = entry
                for k in range(0, j * LANES, LANES):
                    rest = rest - load(factors, row + k) * load(factors, other + k)
                if j < i:
                    rest = rest * load(factors, other + j * LANES)
                else:
                    least = spread(_LEAST_PIVOT) * greater(entry, spread(common[i, i]))
                    rest = spread(1.0) / root(greater(rest, least))
                store(factors, row + j * LANES, rest)
    return factors


@kernel
def _leap(
    factors: NDArray,
    offsets: NDArray,
    momenta: NDArray,
    forces: NDArray,
    kicks: NDArray,
    drifts: NDArray,
) -> None:
    n, size = offsets.shape
    work = np.zeros((size, LANES))
    for first in range(0, n, LANES):
        corner, count = first * size * size, min(LANES, n - first)
        for lane in range(count):
            for i in range(size):
                work[i, lane] = forces[first + lane, i]
        for i in range(size):  # Solve with L.
            row, rest = corner + i * size * LANES, load(work, i * LANES)
            for k in range(0, i * LANES, LANES):
                rest = rest - load(factors, row + k) * load(work, k)
            store(work, i * LANES, rest * load(factors, row + i * LANES))
        for lane in range(count):
            for i in range(size):
                momenta[first + lane, i] += kicks[first + lane] * work[i, lane]
                work[i, lane] = momenta[first + lane, i]
        for i in range(size - 1, -1, -1):  # Solve with its transpose.
            column, rest = corner + i * LANES, load(work, i * LANES)
            for k in range((i + 1) * LANES, size * LANES, LANES):
                rest = rest - load(factors, column + k * size) * load(work, k)
            store(work, i * LANES, rest * load(factors, column + i * size * LANES))
        for lane in range(count):
            for i in range(size):
                offsets[first + lane, i] += drifts[first + lane] * work[i, lane]

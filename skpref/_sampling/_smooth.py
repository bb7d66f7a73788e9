"""A chain on any density that has a gradient."""

from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._chain import OVERDISPERSION, Chain, Run
from skpref._sampling._density import Density
from skpref._sampling._hamiltonian import Integrator, hamiltonian_moves
from skpref._sampling._independent import independent_moves
from skpref._sampling._metric import Laplace


class SmoothChain(Chain):
    """Makes independent (``"laplace"``) or Hamiltonian (``"hmc"``) proposals.

    Its draws are from `target`. It moves on `density`, which a subclass may make the
    same distribution in other coordinates.
    """

    def __init__(self, density: Density, laplace: Laplace, proposal: str) -> None:
        self.target = self.density = density
        self.laplace, self.point, self.proposal = laplace, laplace.mode, proposal
        self.integrator = Integrator()

    def prepare(self, integrator: Integrator, rng: Generator, stop: NDArray) -> None:
        """Get ready for Hamiltonian proposals, before the chain is copied."""
        self.integrator = integrator

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        """Move to an overdispersed draw from the approximation."""
        z = rng.standard_normal(len(self.point))
        self.point = self.laplace.to_points(OVERDISPERSION * z)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` moves."""
        density, laplace, start = self.density, self.laplace, self.point
        if self.proposal == "laplace":
            run = independent_moves(density, laplace, start, n_iter, rng, stop)
        else:
            integrator = self.integrator._replace(tune=tune)
            run, self.integrator = hamiltonian_moves(
                density, laplace, integrator, start, n_iter, rng, stop
            )
        self.point = run.draws[-1]
        return run

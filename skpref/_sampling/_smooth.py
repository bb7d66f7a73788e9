"""A chain on any density that has a gradient."""

from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._chain import OVERDISPERSION, Chain, Run, join_runs
from skpref._sampling._density import Density
from skpref._sampling._hamiltonian import Integrator, hamiltonian_moves
from skpref._sampling._independent import independent_moves
from skpref._sampling._metric import Laplace

# Independent proposals in an iteration, where one would fail too often.
TRIES = 2


class SmoothChain(Chain):
    """Makes independent (``"laplace"``) or Hamiltonian (``"hmc"``) proposals.

    Its draws are from `target`. It moves on `density`, which a subclass may make the
    same distribution in other coordinates. With a `period` above 1, only one iteration
    in that many is Hamiltonian: cheap independent proposals cover the bulk, and the
    paths bring the chain back from the tails.
    """

    def __init__(
        self, density: Density, laplace: Laplace, proposal: str = "hmc"
    ) -> None:
        self.target = self.density = density
        self.laplace, self.point, self.proposal = laplace, laplace.mode, proposal
        self.integrator, self.period, self.tries = Integrator(), 1, 1

    def scatter(self, rng: Generator, stop: NDArray) -> None:
        """Move to an overdispersed draw from the approximation."""
        z = rng.standard_normal(len(self.point))
        self.point = self.laplace.to_points(OVERDISPERSION * z)

    def advance(self, n_iter: int, tune: bool, rng: Generator, stop: NDArray) -> Run:
        """Make `n_iter` moves."""
        if self.proposal == "laplace":
            return self._jump(n_iter, 1 if tune else self.tries, rng, stop)
        if self.period == 1:
            return self._follow_paths(n_iter, tune, rng, stop)
        runs = []
        for done in range(0, n_iter, self.period):
            runs.append(self._follow_paths(1, tune, rng, stop))
            if rest := min(n_iter - done, self.period) - 1:
                runs.append(self._jump(rest, TRIES, rng, stop))
        return join_runs(runs)

    def _jump(self, n_iter: int, tries: int, rng: Generator, stop: NDArray) -> Run:
        run = independent_moves(
            self.density, self.laplace, self.point, n_iter * tries, rng, stop
        )
        self.point = run.draws[-1]
        return run._replace(draws=run.draws[tries - 1 :: tries])

    def _follow_paths(
        self, n_iter: int, tune: bool, rng: Generator, stop: NDArray
    ) -> Run:
        integrator = self.integrator._replace(tune=tune)
        run, self.integrator = hamiltonian_moves(
            self.density, self.laplace, integrator, self.point, n_iter, rng, stop
        )
        self.point = run.draws[-1]
        return run

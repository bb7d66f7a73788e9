"""What the chains on a Mallows model share: their problem, state and summaries."""

from abc import abstractmethod
from typing import NamedTuple

from numpy.random import Generator
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._sampling._chain import Chain
from skpref.ranking._mallows._variant import Variant


class Problem(NamedTuple):
    """A model, the distinct ballots and their voters, and how to move the centre."""

    variant: Variant
    ballots: Ballots
    voters: NDArray
    proposal: str
    step_size: float

    def as_shown(self) -> "Problem":
        """Return the problem in which a ballot hides nothing."""
        return self._replace(variant=self.variant._replace(hidden=False))


class Summary(NamedTuple):
    """The point estimate, with ranks from 1, and each draw's distance if known."""

    centre: NDArray
    phi: float
    distances: NDArray | None = None


class MallowsChain(Chain):
    """A chain whose draws are records with the fields of `Mallows`.

    Its state is the centre, listed best first, and the logit of phi.
    """

    order: NDArray
    logit: float

    @abstractmethod
    def __init__(self, problem: Problem, rng: Generator, stop: NDArray) -> None:
        """Prepare what all copies of the chain share."""

    @staticmethod
    @abstractmethod
    def summarise(
        problem: Problem, ranks: NDArray, phi: NDArray, rng: Generator, stop: NDArray
    ) -> Summary:
        """Return the point estimate, given the pooled draws."""

    @staticmethod
    def distances(problem: Problem, ranks: NDArray, stop: NDArray) -> NDArray:
        """Return each centre's least total distance to ballots that hide nothing."""
        raise NotImplementedError

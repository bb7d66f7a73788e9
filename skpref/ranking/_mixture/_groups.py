"""The models that a mixture can hold, and the posterior that goes with each."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray
from sklearn.base import clone

from skpref._data._ballots import Ballots
from skpref._sampling._draws import Draws
from skpref.ranking._base import BayesianModel
from skpref.ranking._mallows._estimator import MallowsEstimator
from skpref.ranking._mallows._variant import Variant
from skpref.ranking._mixture._luce import LucePosterior
from skpref.ranking._mixture._mallows_pairs import PairMixturePosterior
from skpref.ranking._mixture._mallows_terms import TermMixturePosterior
from skpref.ranking._mixture._people import People
from skpref.ranking._mixture._posterior import MixturePosterior
from skpref.ranking._plackett_luce._estimator import PlackettLuceEstimator


def _mallows_posterior(
    estimator: MallowsEstimator, people: People, n_components: int, stop: NDArray
) -> MixturePosterior:
    variant = Variant.of(estimator.distance, estimator.unranked).on(people.ballots)
    kind = PairMixturePosterior if variant.has_closed_form else TermMixturePosterior
    return kind(estimator, people, n_components, stop)


_POSTERIORS: dict[type[BayesianModel], Callable[..., MixturePosterior]] = {
    MallowsEstimator: _mallows_posterior,
    PlackettLuceEstimator: LucePosterior,
}


class GroupModel(NamedTuple):
    """The model of a mixture's groups, and the kind of posterior that they have."""

    estimator: BayesianModel
    posterior: Callable[..., MixturePosterior]

    @classmethod
    def of(cls, estimator: object) -> "GroupModel":
        """Check a mixture's `estimator` and its parameters."""
        for model, posterior in _POSTERIORS.items():
            if isinstance(estimator, model):
                estimator._check_parameters()
                return cls(estimator, posterior)
        raise TypeError(
            "estimator must be a MallowsEstimator or a PlackettLuceEstimator "
            f"instance; got {estimator!r}."
        )

    def fitted(
        self,
        draws: NDArray,
        ballots: Ballots,
        voters: NDArray,
        names: Any,
        unranked: str,
        seed: int,
    ) -> tuple[BayesianModel, Draws]:
        """Return the model of one group from its draws, and what to diagnose."""
        group = clone(self.estimator)
        group.unranked_ = unranked
        group._describe(ballots, voters, names)
        return group, group._estimate(draws, ballots, voters, seed)

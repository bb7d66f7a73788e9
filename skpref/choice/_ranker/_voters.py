"""Distinct voters with their ballots, and the units of their features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._data._units import centre, unit_factors
from skpref._sampling._blocks import Block, Blocks
from skpref.choice._ranker._design import Features
from skpref.choice._ranker._layout import Layout
from skpref.choice._stages import Stages, unfold


class Units(NamedTuple):
    """What was taken from the voters' own features, and what multiplied each kind."""

    means: NDArray
    own: NDArray
    shared: NDArray

    def blocks(self, labels: NDArray, layout: Layout) -> Blocks:
        """Name the parameters, in the order in which `Features` takes them."""
        return Blocks(
            intercept=Block((labels,)),
            coef=Block((layout.own_names, labels), self.own[:, None]),
            shared_coef=Block((layout.shared_names,), self.shared),
        )

    def restore(self, named: dict[str, NDArray]) -> dict[str, NDArray]:
        """Make draws sum to zero over the alternatives, and undo the centring of X."""
        intercept, coef = (
            named[name] - named[name].mean(axis=-1, keepdims=True)
            for name in ("intercept", "coef")
        )
        coef = coef.swapaxes(-1, -2)
        return named | {"intercept": intercept - coef @ self.means, "coef": coef}


class Voters(NamedTuple):
    """Rows that differ in features or in ballot. `kinds` numbers the features alone."""

    features: Features
    ballots: Ballots
    weights: NDArray
    kinds: NDArray

    @classmethod
    def merge(
        cls, numbers: NDArray, ballots: Ballots, weights: NDArray, layout: Layout
    ) -> "Voters":
        """Merge equal rows. There is a ballot for each row that has some weight."""
        numbers, weights = numbers[:, weights > 0], weights[weights > 0]
        kinds = group_rows(*numbers)[1]
        rows, places = group_rows(kinds, ballots.distinct()[1])
        features, totals = (
            layout.arrange(numbers[:, rows]),
            np.bincount(places, weights),
        )
        return cls(features, ballots.select(rows), totals, kinds[rows])

    def stages(self) -> Stages:
        """Return the choices behind the ballots."""
        return unfold(self.ballots, self.weights, self.kinds)

    def standardised(self, layout: Layout) -> tuple[Features, Units]:
        """Give the features a mean of 0 and a spread of 1.

        Of a shared feature, only the differences among what one voter saw count.
        """
        (own, shared), ballots, weights = self.features, self.ballots, self.weights
        means = centre(own[1:], weights)
        own = own - np.r_[0, means][:, None]
        factors = unit_factors(own[1:], weights, layout.own_names)
        own[1:] *= factors[:, None]
        shown = np.full(shared.shape[1:], ballots.last) | (ballots.lengths == 0)
        shown[ballots.items, np.arange(len(weights)).repeat(ballots.lengths)] = True
        shared = shared - centre(shared.swapaxes(1, 2), shown.T)[:, None]
        counted = shown * weights * ((ballots.lengths > 1) | ballots.last)
        spreads = unit_factors(shared, counted, layout.shared_names)
        shared *= spreads[:, None, None] * shown
        return Features(own, shared), Units(means, factors, spreads)

    def log_likelihoods(self, points: NDArray) -> NDArray:
        """Return the log of each ballot's mean probability under the `points`."""
        stages, totals = self.stages(), np.full(len(self.weights), -np.inf)
        for point in points:
            utilities = self.features.utilities(point[None])[0]
            scores = stages.log_likelihoods(utilities[:, stages.situations.ballots])
            np.logaddexp(totals, scores, out=totals)
        return totals - np.log(len(points))

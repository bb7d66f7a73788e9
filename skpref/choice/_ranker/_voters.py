"""Distinct voters with their ballots, and the units of their features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._data._units import centre, pull_in_strays, unit_factors
from skpref._memory import require_memory
from skpref._sampling._posterior import Block, Blocks
from skpref._validation import listing
from skpref.choice._ranker._design import Features
from skpref.choice._ranker._layout import Layout
from skpref.choice._stages import Stages, unfold

# One pass over this many utilities takes seconds, and a fit makes thousands of passes.
MAX_CELLS = 200_000_000
# The peak memory of a fit, in bytes for each alternative: in each distinct situation,
# at each step of a distinct ballot, and for each distinct voter and shared feature.
_SITUATION_BYTES, _STEP_BYTES, _VOTER_BYTES = 80, 8, 32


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


class Rows(NamedTuple):
    """Rows that differ in features or in ballot. `kinds` numbers the features alone.

    They take little memory, unlike the `Voters` that they expand to.
    """

    numbers: NDArray
    ballots: Ballots
    weights: NDArray
    kinds: NDArray

    @classmethod
    def merge(cls, numbers: NDArray, ballots: Ballots, weights: NDArray) -> "Rows":
        """Merge equal rows. There is a ballot for each row that has some weight."""
        numbers, weights = numbers[:, weights > 0], weights[weights > 0]
        kinds = distinct_voters(numbers)[1]
        rows, places = group_rows(kinds, ballots.distinct()[1])
        totals = np.bincount(places, weights)
        return cls(numbers[:, rows], ballots.select(rows), totals, kinds[rows])

    def select(self, rows: NDArray) -> "Rows":
        """Return some of the rows."""
        parts = self.weights[rows], self.kinds[rows]
        return Rows(self.numbers[:, rows], self.ballots.select(rows), *parts)

    def check_size(self, layout: Layout) -> None:
        """Refuse rows whose choices are too many to fit."""
        ballots, m, n = self.ballots, self.ballots.n_alternatives, len(self.weights)
        ranked = np.flatnonzero(ballots.lengths)
        steps = ballots.blocks[ballots.starts[ranked + 1] - 1].astype(np.int64)
        n_steps, n_kinds = (
            int(np.minimum(steps, m - 1).sum()),
            int(self.kinds.max()) + 1,
        )
        # Voters of one kind share a situation if the same alternatives are left.
        n_situations = min(n_steps, n_kinds << min(m, 62))
        if ballots.last:
            n_situations = min(n_situations, n_kinds + n_steps - len(ranked))
        work = f"{n_situations:,} distinct choices among {m:,} alternatives"
        remedy = (
            "Fit on a sample of the rows, or drop rare alternatives. If each voter "
            "considered only a few, give MixedLogitClassifier a row for each of those."
        )
        if n_situations * m > MAX_CELLS:
            raise ValueError(
                f"{work} make {n_situations * m:,} utilities, more than the limit of "
                f"{MAX_CELLS:,}. {remedy}"
            )
        by_voter = _VOTER_BYTES * (1 + len(layout.shared_names))
        n_bytes = n_situations * _SITUATION_BYTES + n_steps * _STEP_BYTES + n * by_voter
        require_memory(float(m * n_bytes), work, remedy)

    def voters(self, layout: Layout) -> "Voters":
        """Give each row its features for each alternative."""
        offered = layout.offered(self.numbers)
        return Voters(layout.arrange(self.numbers), *self[1:], offered)


def distinct_voters(numbers: NDArray) -> tuple[NDArray, NDArray]:
    """Group the voters by their features, of which NaN is one more value."""
    return group_rows(*(np.nan_to_num(column, nan=np.inf) for column in numbers))


def check_offers(
    offered: NDArray | None, ballots: Ballots, weights: NDArray, labels: NDArray
) -> None:
    """Refuse a ballot that ranks what its voter was not offered."""
    rows = np.flatnonzero(weights).repeat(ballots.lengths)
    if offered is not None and (wrong := ~offered[ballots.items, rows]).any():
        raise ValueError(
            f"In rows {listing(np.unique(rows[wrong]))}, y chooses or ranks "
            f"{listing(labels[np.unique(ballots.items[wrong])])}, but NaN in a column "
            "of varying says that it was not offered. Fill in those cells of X, with 0 "
            "where a feature does not apply, or leave it unranked."
        )


class Voters(NamedTuple):
    """`Rows` with their features sorted out. `offered` is by (alternative, voter)."""

    features: Features
    ballots: Ballots
    weights: NDArray
    kinds: NDArray
    offered: NDArray | None = None

    def stages(self) -> Stages:
        """Return the choices behind the ballots."""
        offered = None if self.offered is None else self.offered.T
        return unfold(self.ballots, self.weights, self.kinds, offered)

    def standardised(self, layout: Layout) -> tuple[Features, Units]:
        """Give the features a mean of 0 and a spread of 1.

        Of a shared feature, only the differences among what one voter saw count.
        """
        (own, shared), ballots, weights = self.features, self.ballots, self.weights
        own = np.vstack([own[:1], pull_in_strays(own[1:], weights, layout.own_names)])
        means = centre(own[1:], weights)
        own = own - np.r_[0, means][:, None]
        factors = unit_factors(own[1:], weights, layout.own_names)
        own[1:] *= factors[:, None]
        shown = np.full(shared.shape[1:], ballots.last) | (ballots.lengths == 0)
        shown[ballots.items, np.arange(len(weights)).repeat(ballots.lengths)] = True
        if self.offered is not None:
            shown &= self.offered
        shared = pull_in_strays(shared, shown * weights, layout.shared_names)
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

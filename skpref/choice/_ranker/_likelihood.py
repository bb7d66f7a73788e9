"""The ranker's likelihood: distinct voters, and utilities linear in their features."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._data._units import centre, pull_in_strays, unit_factors
from skpref._memory import require_memory
from skpref._sampling._posterior import Block, Blocks
from skpref._validation import listing
from skpref.choice._logit import Design
from skpref.choice._model import SAFE_EXPONENT
from skpref.choice._ranker._table import Layout
from skpref.choice._stages import Stages, block_matrix, unfold

# One pass over this many utilities takes seconds, and a fit makes thousands of passes.
MAX_CELLS = 200_000_000
# The peak memory of a fit, in bytes for each alternative: in each distinct situation,
# at each step of a distinct ballot, and for each distinct voter and shared feature.
_SITUATION_BYTES, _STEP_BYTES, _VOTER_BYTES = 80, 8, 32
# Gaps follow a feature if they are this many standard errors from doing so by chance.
_SURE = 5.0


class Features(NamedTuple):
    """What is known of some voters.

    `own` has axes (feature, voter), and begins with a row of ones. `shared` has axes
    (feature, alternative, voter). A point holds, for each of the former, a coefficient
    per alternative, and then one for each of the latter.
    """

    own: NDArray
    shared: NDArray

    @classmethod
    def of(cls, layout: Layout, numbers: NDArray) -> "Features":
        """Sort out X, with 0 for the features of what was not offered."""
        n = numbers.shape[1]
        fixed = np.broadcast_to(layout.fixed[..., None], (*layout.fixed.shape, n))
        own = np.vstack([np.ones(n), numbers[layout.own]])
        varying = np.nan_to_num(numbers[layout.varying], copy=False)
        return cls(own, np.concatenate([varying, fixed]))

    def split(self, points: NDArray) -> tuple[NDArray, NDArray]:
        """Return coefficients by (..., alternative, feature), and the shared ones."""
        f, m = len(self.own), self.shared.shape[1]
        own = points[..., : f * m].reshape(*points.shape[:-1], f, m)
        return own.swapaxes(-1, -2), points[..., f * m :]

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, alternative, voter)."""
        own, shared = self.split(points)
        out = own.reshape(-1, len(self.own)).dot(self.own).reshape(*own.shape[:2], -1)
        if len(self.shared):
            out += np.tensordot(shared, self.shared, 1)
        return out

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        own = (self.own @ slopes.swapaxes(1, 2)).reshape(len(slopes), -1)
        return np.hstack([own, np.tensordot(slopes, self.shared, ((1, 2), (1, 2)))])


class Voters(NamedTuple):
    """Rows that differ in features or in ballot. `kinds` numbers the features alone.

    `numbers` is X with axes (column, voter).
    """

    layout: Layout
    numbers: NDArray
    ballots: Ballots
    weights: NDArray
    kinds: NDArray

    @classmethod
    def merge(
        cls, layout: Layout, numbers: NDArray, ballots: Ballots, weights: NDArray
    ) -> "Voters":
        """Merge equal rows. There is a ballot for each row that has some weight."""
        owners = (kept := np.flatnonzero(weights)).repeat(ballots.lengths)
        cells = numbers[layout.varying[:, ballots.items], owners]
        if (wrong := np.isnan(cells).any(axis=0)).any():
            raise ValueError(
                f"In rows {listing(np.unique(owners[wrong]))}, y chooses or ranks an "
                "alternative that NaN in a column of varying says was not offered. "
                "Fill in those cells of X, with 0 where a feature does not apply, or "
                "leave it unranked."
            )
        kinds = distinct_voters(numbers[:, kept])[1]
        rows, places = group_rows(kinds, ballots.distinct()[1])
        totals, numbers = np.bincount(places, weights[kept]), numbers[:, kept[rows]]
        return cls(layout, numbers, ballots.select(rows), totals, kinds[rows])

    def select(self, rows: NDArray) -> "Voters":
        """Return some of the voters."""
        parts = self.ballots.select(rows), self.weights[rows], self.kinds[rows]
        return Voters(self.layout, self.numbers[:, rows], *parts)

    def check_size(self) -> None:
        """Refuse rows whose choices are too many to fit."""
        ballots, m, n = self.ballots, self.ballots.n_alternatives, len(self.weights)
        ranked = np.flatnonzero(ballots.lengths)
        steps = ballots.blocks[ballots.starts[ranked + 1] - 1].astype(np.int64)
        n_steps = int(np.minimum(steps, m - 1).sum())
        n_kinds = int(self.kinds.max()) + 1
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
        by_voter = _VOTER_BYTES * (1 + len(self.layout.shared_names))
        n_bytes = n_situations * _SITUATION_BYTES + n_steps * _STEP_BYTES + n * by_voter
        require_memory(float(m * n_bytes), work, remedy)

    def stages(self) -> Stages:
        """Return the choices behind the ballots."""
        offered = self.layout.offered(self.numbers).T
        return unfold(self.ballots, self.weights, self.kinds, offered)

    def predict_gaps(self) -> bool:
        """Tell whether the features predict what voters left out: a score test.

        They do in top-k lists, even where all alternatives are ranked equally often.
        If offers differ, the intercepts count as features too.
        """
        (own, shared), weights = Features.of(self.layout, self.numbers), self.weights
        offered = self.layout.offered(self.numbers)
        ranked = block_matrix(self.ballots)[0].T > 0
        surprises = ranked - offered * ranked.sum(axis=0) / offered.sum(axis=0)
        own[1:] -= centre(own[1:], weights)[:, None]
        own[0] = not offered.all()
        shared -= centre(shared.swapaxes(1, 2), offered.T)[:, None]
        shared -= centre(shared, weights)[..., None]
        terms = np.einsum("gkv,kv->gv", shared, surprises)
        scores = np.r_[((own * weights) @ surprises.T).ravel(), terms @ weights]
        noise = ((own**2 * weights) @ surprises.T**2).ravel(), terms**2 @ weights
        return bool((scores**2 > _SURE**2 * np.concatenate(noise)).any())

    def standardised(self, labels: NDArray) -> tuple[Features, Blocks, NDArray]:
        """Give the features a mean of 0 and a spread of 1.

        Of a shared feature, only the differences among what one voter saw count. Also
        return the parameters' names and units, and the means of the voters' features.
        """
        layout, ballots, weights = self.layout, self.ballots, self.weights
        own, shared = Features.of(layout, self.numbers)
        x = pull_in_strays(own[1:], weights, layout.own_names)
        x -= (means := centre(x, weights))[:, None]
        own_units = unit_factors(x, weights, layout.own_names)[:, None]
        own[1:] = x * own_units
        shown = block_matrix(ballots)[1].T | (ballots.lengths == 0)
        shown &= layout.offered(self.numbers)
        shared = pull_in_strays(shared, shown * weights, layout.shared_names)
        shared -= centre(shared.swapaxes(1, 2), shown.T)[:, None]
        counted = shown * weights * ((ballots.lengths > 1) | ballots.last)
        shared_units = unit_factors(shared, counted, layout.shared_names)
        shared *= shared_units[:, None, None] * shown
        blocks = Blocks(
            intercept=Block((labels,)),
            coef=Block((layout.own_names, labels), own_units),
            shared_coef=Block((layout.shared_names,), shared_units),
        )
        return Features(own, shared), blocks, means

    def log_likelihoods(self, points: NDArray) -> NDArray:
        """Return the log of each ballot's mean probability under the `points`."""
        stages, totals = self.stages(), np.full(len(self.weights), -np.inf)
        features = Features.of(self.layout, self.numbers)
        for point in points:
            utilities = features.utilities(point[None])[0]
            scores = stages.log_likelihoods(utilities[:, stages.situations.ballots])
            np.logaddexp(totals, scores, out=totals)
        return totals - np.log(len(points))


def distinct_voters(numbers: NDArray) -> tuple[NDArray, NDArray]:
    """Group the voters by their features, of which NaN is one more value."""
    return group_rows(*(np.nan_to_num(column, nan=np.inf) for column in numbers))


class RankerDesign(Design):
    """All stages of a ballot share its voter's utilities, and their exponentials.

    Sharing those fits 1,000 rankings of 8 alternatives four times as fast.
    """

    def __init__(self, features: Features, stages: Stages) -> None:
        voters, self.owners = np.unique(stages.situations.ballots, return_inverse=True)
        self.features = Features(*(x.take(voters, axis=-1) for x in features))
        n, m = len(self.owners), features.shared.shape[1]
        self.by_voter = sparse.csr_array((np.ones(n), (self.owners, np.arange(n))))
        options, situations = np.nonzero(stages.choices.available)  # type: ignore[arg-type]
        cells = options * len(voters) + self.owners[situations]
        entries = np.ones(len(cells)), (situations, cells)
        self.offers = sparse.csr_array(entries, (n, m * len(voters)))
        self.offered_in = self.offers.T.tocsr()

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, alternative, situation)."""
        return self.features.utilities(points).take(self.owners, axis=2)

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        summed = self.by_voter @ slopes.reshape(-1, slopes.shape[2]).T
        return self.features.pull_back(summed.T.reshape(*slopes.shape[:2], -1))

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of the total odds on offer in each situation."""
        if (odds := self._odds(points)) is None:
            return super().log_sums(points, available)
        return np.log(self.offers @ odds.T).T

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        if (odds := self._odds(points)) is None:
            return super().log_sums_and_gradients(points, available, totals)
        sums = self.offers @ odds.T
        odds *= (self.offered_in @ (totals[:, None] / sums)).T
        slopes = odds.reshape(len(points), *self.features.shared.shape[1:])
        return np.log(sums).T, self.features.pull_back(slopes)

    def _odds(self, points: NDArray) -> NDArray | None:
        """Return a flat row of odds for each point, or None if they might overflow."""
        utilities = self.features.utilities(points).reshape(len(points), -1)
        if max(utilities.max(), -utilities.min()) < SAFE_EXPONENT:
            return np.exp(utilities, out=utilities)
        return None

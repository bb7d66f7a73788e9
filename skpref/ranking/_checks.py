"""How far generated ballots are from real ones, and whether that is too far."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.special import poch

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end, read_ballots
from skpref._data._columns import check_same_names, column_names, label_index
from skpref._data._ranks import check_ranks, check_values
from skpref._memory import require_memory
from skpref._parallel import run_task
from skpref._sampling._chain import draw_seeds
from skpref._validation import check_integer, check_weights, listing
from skpref.ranking._base import RankingModel
from skpref.ranking._kendall import (
    THOROUGH,
    anneal,
    check_reference,
    kendall_distances,
    pair_counts,
)

_TWO_SIDED = ["kendall_mean", "kendall_std"]
_ONE_SIDED = ["pairwise", "position", "energy"]
# One comparison takes as many directions as about this many products pay for.
_PROJECTION_WORK = 2**27
# A replicate holds a row for each voter: at most this many, in 2 GB of ranks.
_MAX_SIMULATED_VOTERS, _MAX_SIMULATED_CELLS = 10_000_000, 250_000_000
# Statistics this close, relative to their size, differ only by rounding.
_ROUNDING = 1e-9

N_FOLDS = 5
# scikit-learn's least leaf, which would leave a small sample without a single split. So
# a leaf may be as small as this share of the smaller set.
_LEAF, _LEAF_SHARE = 20, 0.1
# Trees learn a rare class badly, so neither set may be more than this times the other.
_MAX_RATIO = 3

# A histogram along a direction has this many bins, over this many standard deviations.
_BINS, _SPAN = 512, 8
# The relative error of an energy distance is about 0.27 / sqrt(directions), when they
# outnumber the coordinates: 3% with the fewest and 0.6% with the most.
_DIRECTIONS = 64, 2048
# A pair that a ballot leaves unordered is half a disagreement.
_UNORDERED_PENALTY = 0.5


def compare_rankings(
    X: Any,
    Y: Any,
    *,
    unranked: str = "auto",
    consensus: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> pd.Series:
    """Measure how far the ballots Y are from the ballots X.

    Parameters
    ----------
    X, Y : array-like of shape (n_voters, n_alternatives)
        Real and generated ranks, with the same columns and any numbers of rows.
    unranked : {"auto", "unknown", "last"}, default="auto"
        What NaN means in both. ``"auto"`` reads it from X, as the estimators do.
    consensus : array-like of shape (n_alternatives,), default=None
        The ranks to measure Kendall distances from. None finds the Kemeny ranking
        of X.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row of X stands for.

    Returns
    -------
    Series
        Six distances, each 0 if X and Y have the same distribution.

        - ``kendall_mean``, ``kendall_std``: the absolute difference in the mean, and
          in the standard deviation, of the Kendall distance to the consensus.
        - ``pairwise``: the absolute difference in the share of voters who put a ahead
          of b, averaged over all a and b.
        - ``position``: the total variation distance between an alternative's two
          distributions over places (unranked included), averaged over alternatives.
        - ``length``: the total variation distance between the ballot lengths.
        - ``energy``: the energy distance between the two whole distributions, from 64
          to 2,048 fixed projections, fewer for large data. It sees differences that
          all the marginals miss.

    Examples
    --------
    >>> from skpref import compare_rankings
    >>> gaps = compare_rankings([[1, 2, 3], [1, 2, 3]], [[1, 2, 3], [3, 2, 1]])
    >>> float(gaps["kendall_mean"]), float(gaps["pairwise"])
    (1.5, 0.5)
    """
    real, voters, other = read_pair(X, Y, unranked, sample_weight)
    require_memory(
        _profile_bytes(2, real.n_alternatives),
        f"Comparing all pairs of {real.n_alternatives:,} alternatives",
        "Drop the columns that few voters ranked.",
    )
    centre = None
    if consensus is not None:
        names = column_names(X if hasattr(X, "columns") else Y)
        centre = check_reference(consensus, "consensus", real.n_alternatives, names)
    return pd.Series(run_task(_compare, real, voters, other, centre))


def read_pair(
    X: Any, Y: Any, unranked: str, sample_weight: ArrayLike | None
) -> tuple[Ballots, NDArray, Ballots]:
    """Return the ballots of X, their voters, and the ballots of Y."""
    real, other = check_ranks(X, "X", 2), check_ranks(Y, "Y", 2)
    if real.shape[1] != other.shape[1]:
        raise ValueError(
            f"X has {real.shape[1]} alternatives but Y has {other.shape[1]}. "
            "Give both the same columns."
        )
    check_same_names(column_names(X), column_names(Y), "X")
    voters = check_weights(sample_weight, len(real))
    ballots, voters = read_ballots(real, voters, unranked)[0].merge(voters)
    check_values(other, name="Y", last=ballots.last)
    return ballots, voters, Ballots.from_ranks(other, ballots.last)


def _profile_bytes(n_profiles: int, m: int) -> float:
    """Count two square tables for each profile, and two for their differences."""
    return 8.0 * m**2 * 2 * (n_profiles + 1)


def _compare(
    real: Ballots,
    voters: NDArray,
    other: Ballots,
    centre: NDArray | None,
    stop: NDArray,
) -> dict[str, float]:
    if centre is None:
        counts, rng = pair_counts(real, voters, stop), np.random.default_rng(0)
        start = np.arange(len(counts))
        centre = anneal(counts - counts.T, start, THOROUGH, rng, stop).argsort()
    both = (real, voters), other.merge(np.ones(len(other.lengths)))
    longest = max(real.lengths.max(), other.lengths.max())
    m = real.n_alternatives
    # A direction costs a product for each slot, and (2 m)**2 to make it orthogonal.
    cost = sum(len(ballots.items) for ballots, _ in both) + (2 * m) ** 2
    n_directions = np.clip(_PROJECTION_WORK // cost, *_DIRECTIONS)
    projection = Projection.of(m, longest, n_directions)
    a, b = (Profile.of(*side, projection, stop) for side in both)
    moments = np.array([distance_moments(centre, *side, stop) for side in both])
    gaps = dict(zip(_TWO_SIDED, np.ptp(moments, axis=0), strict=True))
    return gaps | a.differences(b)


def goodness_of_fit(
    estimator: RankingModel,
    X: Any,
    *,
    statistics: Mapping[str, Callable] | None = None,
    n_replicates: int = 200,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
) -> pd.DataFrame:
    """Check whether a fitted model could have produced the ballots X.

    These are posterior predictive checks. For each of many posterior draws, the model
    fills in ballots with the lengths, ties and shown subsets of X, and each statistic
    of X is held against that of the replicate.

    Parameters
    ----------
    estimator : estimator
        A fitted Mallows, Plackett-Luce or contextual model, or a mixture.
    X : array-like of shape (n_voters, n_alternatives)
        Ranks, from training or held out.
    statistics : dict of callable, default=None
        Your own statistics, each of which adds a two-sided row. A function takes ranks
        from 1, with a row for each voter in no set order, and returns a number or a
        bool. It gets a DataFrame if the alternatives have names.
    n_replicates : int, default=200
        The number of posterior draws. No p-value is below ``1 / (n_replicates + 1)``.
    sample_weight : array-like of shape (n_voters,), default=None
        The whole number of voters that each row stands for. Each is simulated, so
        there may be at most 10 million, and 250 million voters times alternatives.
    random_state : int, RandomState or Generator, default=None
        The source of randomness.

    Returns
    -------
    DataFrame
        The columns are the mean ``observed`` and ``replicated`` values and the
        ``p_value``; a small one says that the model misses that feature. The rows
        ``kendall_mean`` and ``kendall_std`` describe the distance to the draw's
        consensus, and are two-sided. The rows ``pairwise``, ``position`` and
        ``energy`` are the distances of :func:`compare_rankings` to a further
        replicate.

    Examples
    --------
    >>> from skpref import MallowsEstimator, goodness_of_fit
    >>> camps = [[1, 2, 3, 4]] * 60 + [[4, 3, 2, 1]] * 40
    >>> model = MallowsEstimator(random_state=0).fit(camps)
    >>> checks = goodness_of_fit(model, camps, random_state=0)
    >>> bool(checks.loc["energy", "p_value"] < 0.01)
    True
    """
    if not isinstance(estimator, RankingModel):
        raise TypeError(
            "estimator must be a MallowsEstimator, PlackettLuceEstimator, "
            "ContextualPlackettLuceEstimator or RankingMixture; got "
            f"{type(estimator).__name__}. For a Pipeline, pass pipeline[-1] and "
            "pipeline[:-1].transform(X)."
        )
    n = check_integer("n_replicates", n_replicates, 1)
    own = {} if statistics is None else statistics
    if not isinstance(own, Mapping) or not all(map(callable, own.values())):
        raise TypeError(
            f"statistics must be a dict of names and functions; got {statistics!r}."
        )
    if taken := [name for name in own if name in _TWO_SIDED + _ONE_SIDED]:
        raise ValueError(f"The table has its own {listing(taken)}. Rename yours.")
    ballots = estimator._read(X)
    m = ballots.n_alternatives
    voters = simulated_voters(sample_weight, len(ballots.lengths), m)
    require_memory(
        _profile_bytes(3, m) + voters.sum() * 8 * m + 8 * voters @ ballots.lengths,
        f"Simulating {voters.sum():,.0f} voters on {m:,} alternatives",
        "Check a random sample of the voters, or fewer alternatives.",
    )
    rng = np.random.default_rng(draw_seeds(random_state, 1))
    names = column_names(X) if estimator._names is None else estimator._names
    measure = partial(_own_statistics, own, names)
    observed, replicated = run_task(
        _replicate, estimator, *ballots.merge(voters), measure, n, rng
    )
    margin = _ROUNDING * np.abs(observed)
    above = (1 + (replicated >= observed - margin).sum(axis=0)) / (n + 1)
    below = (1 + (replicated <= observed + margin).sum(axis=0)) / (n + 1)
    index = label_index([*_TWO_SIDED, *_ONE_SIDED, *own], "statistic")
    either = np.minimum(2 * np.minimum(above, below), 1)
    columns = {
        "observed": observed.mean(axis=0),
        "replicated": replicated.mean(axis=0),
        "p_value": np.where(index.isin(_ONE_SIDED), above, either),
    }
    return pd.DataFrame(columns, index)


def simulated_voters(sample_weight: ArrayLike | None, n_rows: int, m: int) -> NDArray:
    """Return each row's voters, if they can be simulated one by one."""
    voters = check_weights(sample_weight, n_rows)
    if (voters % 1).any():
        raise ValueError(
            "sample_weight must hold whole numbers, since each voter is simulated. "
            "Round the weights."
        )
    limit = min(_MAX_SIMULATED_VOTERS, _MAX_SIMULATED_CELLS // m)
    if voters.sum() > max(limit, len(voters)):
        raise ValueError(
            f"sample_weight adds up to {voters.sum():,.0f} voters, more than the limit "
            f"of {limit:,} that can be simulated. Check a random sample of "
            "them: pass rng.multinomial(100_000, sample_weight / sample_weight.sum())."
        )
    return voters


def rank_matrix(ballots: Ballots, voters: NDArray) -> NDArray:
    """Return a row of ranks from 1 for each voter."""
    levels = ballots.levels()
    return np.where(levels, levels, np.nan).repeat(voters.astype(np.int64), axis=0)


def _own_statistics(
    functions: Mapping, names: NDArray | None, ballots: Ballots, voters: NDArray
) -> list[float]:
    """Call each of the user's functions, on a copy of the ballots that it may alter."""
    values = []
    for name, function in functions.items():
        ranks = rank_matrix(ballots, voters)
        value = function(
            ranks if names is None else pd.DataFrame(ranks, None, [*names])
        )
        if not isinstance(value, Real | np.bool_) or not np.isfinite(float(value)):
            raise ValueError(
                f"The statistic {name!r} must return one finite number or a bool; got "
                f"{value!r}."
            )
        values.append(float(value))
    return values


def _replicate(
    model: RankingModel,
    ballots: Ballots,
    voters: NDArray,
    measure: Callable[[Ballots, NDArray], list[float]],
    n_replicates: int,
    rng: Generator,
    stop: NDArray,
) -> NDArray:
    """Return the statistics, with axes (observed or replicated, draw, statistic)."""
    forms, counts = ballots.forms().merge(voters)
    picks = np.repeat(np.arange(len(counts)), counts.astype(np.int64))
    longest, ones = forms.lengths.max(), np.ones(len(picks))
    # Both sides share the directions, so few of them still give a valid p-value.
    projection = Projection.of(ballots.n_alternatives, longest, _DIRECTIONS[0])
    real = ballots, voters, Profile.of(ballots, voters, projection, stop)
    centres = model._consensus_draws()

    def simulate(draw: int) -> tuple[Ballots, NDArray, "Profile"]:
        ranks = model._generate(draw, forms, picks, rng, stop)
        fake = Ballots.from_ranks(ranks, ballots.last)
        return fake, ones, Profile.of(fake, ones, projection, stop)

    own = measure(ballots, voters)
    out = np.zeros((2, n_replicates, len(_TWO_SIDED + _ONE_SIDED) + len(own)))
    for i, draw in enumerate(rng.integers(len(centres), size=n_replicates)):
        if stop[0]:
            break
        yardstick = simulate(draw)[2]
        for side, (data, sizes, profile) in enumerate([real, simulate(draw)]):
            moments = distance_moments(centres[draw], data, sizes, stop)
            gaps = profile.differences(yardstick)
            extra = measure(data, sizes) if side else own
            out[side, i] = [*moments, *(gaps[name] for name in _ONE_SIDED), *extra]
    return out


def two_sample_auc(X: Any, Y: Any, *, random_state: Any = None) -> float:
    """Measure how well a classifier tells the ballots X from the ballots Y.

    Gradient-boosted trees see each ballot's ranks and length, and are scored by 5-fold
    cross-validation. Equal ballots stay separate voters, so a ballot that is merely too
    common in one set counts too. Of a set more than three times as large as the other,
    a random part is used.

    The sets must be separate samples: compare generated ballots with voters that the
    model was not fitted on. If the same voters are in both, the result falls below 0.5.

    Parameters
    ----------
    X, Y : array-like of shape (n_voters, n_alternatives)
        Real and generated ranks, with the same columns, and a row for each of at least
        5 voters.
    random_state : int, RandomState or Generator, default=None
        The source of randomness for the folds and the classifier.

    Returns
    -------
    float
        The area under the ROC curve: 0.5 if the classifier cannot tell the sets apart,
        and 1 if it always can. With n voters in each, chance moves it by about
        ``0.6 / sqrt(n)``.

    References
    ----------
    D. Lopez-Paz and M. Oquab, "Revisiting Classifier Two-Sample Tests", ICLR 2017.

    Examples
    --------
    >>> from skpref import two_sample_auc
    >>> two_sample_auc([[1, 2, 3]] * 50, [[1, 3, 2]] * 50, random_state=0)
    1.0
    >>> two_sample_auc([[1, 2, 3]] * 50, [[10, 20, 30]] * 50, random_state=0)
    0.5
    """
    # These take a while to import, and nothing else needs them.
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    real, voters, other = read_pair(X, Y, "unknown", None)
    sides = [_features(real).repeat(voters.astype(np.int64), axis=0), _features(other)]
    sizes = [len(side) for side in sides]
    if min(sizes) < N_FOLDS:
        raise ValueError(
            f"X has {sizes[0]:,} ballots and Y has {sizes[1]:,}, but each needs at "
            f"least {N_FOLDS}, one for each fold. For so few, use compare_rankings."
        )
    seed = draw_seeds(random_state, 1)[0] % 2**32
    rng, most = np.random.default_rng(seed), _MAX_RATIO * min(sizes)
    sides = [x if len(x) <= most else rng.choice(x, most, replace=False) for x in sides]
    leaf = int(np.clip(_LEAF_SHARE * min(sizes), 1, _LEAF))
    # Half of scikit-learn's trees at twice its rate tell ballots apart as well.
    trees = HistGradientBoostingClassifier(max_iter=50, learning_rate=0.2)
    scores = cross_val_score(
        trees.set_params(min_samples_leaf=leaf, random_state=seed),
        np.vstack(sides),
        np.repeat([0, 1], np.minimum(sizes, most)),
        scoring="roc_auc",
        cv=StratifiedKFold(N_FOLDS, shuffle=True, random_state=seed),
        error_score="raise",
    )
    return float(scores.mean())


def _features(ballots: Ballots) -> NDArray:
    """Return ranks from 1, with the unranked after all others, and then the length."""
    levels = ballots.levels()
    ranks = np.where(levels, levels, ballots.n_alternatives + 1)
    return np.column_stack([ranks, ballots.lengths])


class Projection(NamedTuple):
    """Fixed directions, with axes (alternative, coordinate, direction), in bins."""

    directions: NDArray
    bin_width: float

    @classmethod
    def of(cls, n_alternatives: int, longest: int, n_directions: int) -> "Projection":
        """Choose directions for ballots that rank at most `longest` alternatives.

        They form an orthonormal matrix, so that no part of the space is favoured, and
        are scaled to give the same mean absolute projection as normal ones.
        """
        short, long = sorted([2 * n_alternatives, n_directions])
        frame = np.linalg.qr(np.random.default_rng(0).standard_normal((long, short))).Q
        frame *= np.sqrt(2) * poch(long / 2, 0.5)  # The mean length of a normal vector.
        frame = frame.T if long == n_directions else frame
        bin_width = _SPAN * np.sqrt(2 * max(longest, 1)) / _BINS
        directions = frame.reshape(n_alternatives, 2, n_directions) / bin_width
        return cls(np.ascontiguousarray(directions), bin_width)


class Profile(NamedTuple):
    """Shares of the voters: by pair, by place, by length and along projections."""

    pairwise: NDArray
    positions: NDArray
    lengths: NDArray
    projections: NDArray
    bin_width: float

    @classmethod
    def of(
        cls, ballots: Ballots, voters: NDArray, projection: Projection, stop: NDArray
    ) -> "Profile":
        """Summarise `ballots`. Profiles to be compared need the same `projection`."""
        m, shares = ballots.n_alternatives, voters / voters.sum()
        histograms = _project(ballots, shares, projection.directions, stop)
        return cls(
            pair_counts(ballots, shares, stop),
            position_shares(ballots, shares),
            np.bincount(ballots.lengths, shares, m + 1),
            histograms.cumsum(axis=1),
            projection.bin_width,
        )

    def differences(self, other: "Profile") -> dict[str, float]:
        """Return four distances, each zero for equal profiles."""
        m = len(self.pairwise)
        # The energy distance is a multiple of the mean, over normal directions, of
        # the squared area between the two projected distribution functions.
        area = ((self.projections - other.projections) ** 2).sum(axis=1).mean()
        return {
            "pairwise": np.abs(self.pairwise - other.pairwise).sum() / (m * (m - 1)),
            "position": np.abs(self.positions - other.positions).sum() / (2 * m),
            "length": np.abs(self.lengths - other.lengths).sum() / 2,
            "energy": np.sqrt(2 * np.pi) * area * self.bin_width,
        }


def distance_moments(
    consensus: NDArray, ballots: Ballots, voters: NDArray, stop: NDArray
) -> tuple[float, float]:
    """Return the mean and standard deviation of the Kendall distance to `consensus`."""
    centre = consensus.astype(np.float64)
    distances = kendall_distances(centre, ballots, _UNORDERED_PENALTY, stop)
    mean = np.average(distances, weights=voters)
    return mean, np.sqrt(np.average((distances - mean) ** 2, weights=voters))


@kernel
def position_shares(ballots: Ballots, shares: NDArray) -> NDArray:
    """Return the share that puts each alternative in each place, or leaves it out.

    A tied block is spread evenly over its places. The last column is the unranked.
    """
    m = ballots.n_alternatives
    out = np.zeros((m, m + 1))
    for a in range(m):
        out[a, m] = 1.0
    for row in range(len(shares)):
        slot = first = ballots.starts[row]
        while slot < ballots.starts[row + 1]:
            end = block_end(ballots.blocks, slot, ballots.starts[row + 1])
            for item in ballots.items[slot:end]:
                out[item, m] -= shares[row]
                for place in range(slot - first, end - first):
                    out[item, place] += shares[row] / (end - slot)
            slot = end
    return out


@kernel
def _project(
    ballots: Ballots, shares: NDArray, directions: NDArray, stop: NDArray
) -> NDArray:
    """Return a histogram of the ballots along each direction.

    A ballot is a point with two coordinates for each alternative that it ranks: its
    mean place, scaled from 1 (first) to -1 (last), and a 1 for being ranked.
    """
    n_directions = directions.shape[2]
    out, point = np.zeros((n_directions, _BINS)), np.zeros(n_directions)
    for row in range(len(shares)):
        if stop[0]:
            break
        slot = first = ballots.starts[row]
        last = ballots.starts[row + 1]
        for d in range(n_directions):
            point[d] = _BINS / 2
        while slot < last:
            end = block_end(ballots.blocks, slot, last)
            place = ((last - end) - (slot - first)) / max(last - first - 1, 1)
            for item in ballots.items[slot:end]:
                for d in range(n_directions):
                    point[d] += place * directions[item, 0, d] + directions[item, 1, d]
            slot = end
        for d in range(n_directions):
            out[d, min(max(int(point[d]), 0), _BINS - 1)] += shares[row]
    return out

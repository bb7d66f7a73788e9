"""Summaries of a set of ballots, and the differences between two of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import poch

from skpref._compile import kernel
from skpref._data._ballots import Ballots, block_end
from skpref.ranking._consensus._kendall import kendall_distances, pair_counts

# A histogram along a direction has this many bins, over this many standard deviations.
_BINS, _SPAN = 512, 8
# The relative error of an energy distance is about 0.27 / sqrt(directions), when they
# outnumber the coordinates: 3% with the fewest and 0.6% with the most.
FEWEST_DIRECTIONS, MOST_DIRECTIONS = 64, 2048
# A pair that a ballot leaves unordered is half a disagreement.
_UNORDERED_PENALTY = 0.5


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

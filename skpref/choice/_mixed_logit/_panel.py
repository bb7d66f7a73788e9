"""The conditional logit of each person's choices, at that person's own coefficients.

Sixteen people are worked on at once, one in each lane of a vector. People with about
equally many choices share a block, and a slot holds one choice by each of them.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._elementary import exp_lanes
from skpref._compile._lanes import LANES, convert, greater, load, spread, store
from skpref._memory import require_memory
from skpref.choice._mixed_logit._situations import Situations, places_within


class Panel(NamedTuple):
    """The `Members` of a survey.

    Block b has the slots ``slots[b]`` to ``slots[b + 1]``, and the people in row b of
    `people`, padded with -1. Slot s has the rivals ``rivals[s]`` to ``rivals[s + 1]``,
    of which `offered` marks the real ones. `differences` has the axes (rival, feature,
    lane). It is stored in single precision, to halve what each pass reads; all
    arithmetic is in double.
    """

    people: NDArray
    slots: NDArray
    rivals: NDArray
    counts: NDArray
    offered: NDArray
    differences: NDArray
    widest: int

    @classmethod
    def of(cls, situations: Situations, n_people: int) -> "Panel":
        """Interleave the situations of different people."""
        owners, sizes = situations.owners, situations.sizes
        lengths = np.bincount(owners, minlength=n_people)
        order = np.argsort(-lengths, kind="stable")
        block, lane = np.divmod(np.argsort(order)[owners], LANES)
        slots = np.r_[0, lengths[order[::LANES]].cumsum()]
        widest_first, slot = np.lexsort([-sizes, owners]), np.empty_like(owners)
        slot[widest_first] = slots[block[widest_first]] + places_within(lengths)
        widths = np.zeros(slots[-1], np.int64)
        np.maximum.at(widths, slot, sizes)
        rivals, size = np.r_[0, widths.cumsum()], situations.differences.shape[1]
        require_memory(
            4.0 * rivals[-1] * (size + 1) * LANES,
            f"The choices of {n_people:,} people",
            "Fit on fewer tasks or features.",
        )
        counts = np.zeros((len(widths), LANES))
        counts[slot, lane] = situations.counts
        row, lane = (
            rivals[slot].repeat(sizes) + places_within(sizes),
            lane.repeat(sizes),
        )
        offered = np.zeros((rivals[-1], LANES), np.float32)
        differences = np.zeros((rivals[-1], size, LANES), np.float32)
        offered[row, lane], differences[row, :, lane] = 1, situations.differences
        people = np.r_[order, np.full(-n_people % LANES, -1)].reshape(-1, LANES)
        return cls(
            people, slots, rivals, counts, offered, differences, int(sizes.max())
        )

    def evaluate(self, points: NDArray, want_values: bool) -> tuple[NDArray, NDArray]:
        """Return each person's log-likelihood and gradient, at their own row."""
        return _evaluate(*self, points, want_values)


@kernel
def _evaluate(
    people: NDArray,
    slots: NDArray,
    rivals: NDArray,
    counts: NDArray,
    offered: NDArray,
    differences: NDArray,
    widest: int,
    points: NDArray,
    want_values: bool,
) -> tuple[NDArray, NDArray]:
    size = points.shape[1]
    values, gradients = np.zeros(len(points)), np.empty(points.shape)
    coefs, slopes = np.zeros((size, LANES)), np.empty((size, LANES))
    odds, ends = np.empty((widest, LANES)), np.empty((2, LANES))
    for block in range(len(people)):
        n_lanes = min(LANES, len(points) - block * LANES)
        for lane in range(n_lanes):
            for k in range(size):
                coefs[k, lane] = points[people[block, lane], k]
        for k in range(size):
            store(slopes, k * LANES, spread(0.0))
        for slot in range(slots[block], slots[block + 1]):
            first, width = rivals[slot], rivals[slot + 1] - rivals[slot]
            peak = spread(0.0)  # The utility of the chosen option.
            for j in range(width):
                utility, at = spread(0.0), (first + j) * size * LANES
                for k in range(0, size * LANES, LANES):
                    x = convert(load(differences, at + k), np.float64)
                    utility += x * load(coefs, k)
                store(odds, j * LANES, utility)
                peak = greater(peak, utility)
            total = exp_lanes(spread(0.0) - peak)
            for j in range(width):
                real = convert(load(offered, (first + j) * LANES), np.float64)
                rival = real * exp_lanes(load(odds, j * LANES) - peak)
                store(odds, j * LANES, rival)
                total += rival
            factor = load(counts, slot * LANES) / total
            for j in range(width):
                share, at = factor * load(odds, j * LANES), (first + j) * size * LANES
                for k in range(0, size * LANES, LANES):
                    x = convert(load(differences, at + k), np.float64)
                    store(slopes, k, load(slopes, k) - share * x)
            if want_values:
                store(ends, 0, peak)
                store(ends, LANES, total)
                for lane in range(n_lanes):
                    loss = ends[0, lane] + math.log(ends[1, lane])
                    values[people[block, lane]] -= counts[slot, lane] * loss
        for lane in range(n_lanes):
            for k in range(size):
                gradients[people[block, lane], k] = slopes[k, lane]
    return values, gradients

"""Each person's choices: their likelihood, and the matrices that shape their moves.

Kernels work on sixteen people at once, one in each lane of a vector. Points, values and
gradients have a row for each person.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._elementary import exp_lanes
from skpref._compile._lanes import LANES, convert, greater, load, root, splat, store
from skpref._data._rows import group_rows
from skpref._memory import require_memory
from skpref.choice._mixed_logit._coding import Options
from skpref.choice._mixed_logit._table import BEST, WORST, Tasks

# The step of the finite differences, for standardised features.
_STEP = 1e-4
# A pivot that rounding has brought below this share of its diagonal entry is raised.
_LEAST_PIVOT = 1e-9
# Logs of coefficients are held within this, where choices have long been certain.
_LARGEST_LOG = 30.0


class Situations(NamedTuple):
    """Choice s was made ``counts[s]`` times by the person ``owners[s]``.

    `differences` has a row for each of its ``sizes[s]`` rivals in turn: the rival's
    features less those of the chosen option. To pick the worst is to choose, among all
    but any best, with the utilities negated.
    """

    owners: NDArray
    counts: NDArray
    sizes: NDArray
    differences: NDArray

    @classmethod
    def merge(
        cls,
        tasks: Tasks,
        options: Options,
        marks: NDArray,
        weights: NDArray,
        owners: NDArray,
    ) -> "Situations":
        """Merge equal choices, in an order that does not depend on that of the rows."""
        weights, parts = weights[tasks.examples], []
        for some, rows in tasks.by_size():
            table, kinds = tasks.table(marks, rows), options.kinds[rows]
            # Each task lists its best and its worst, if it has them, and then the rest.
            order = np.lexsort([kinds, table != WORST, table != BEST])
            kinds = np.take_along_axis(kinds, order, axis=1)
            best, worst = ((table == mark).any(axis=1) for mark in (BEST, WORST))
            for at, sign, made in (0, 1, best), (1, -1, best & worst), (0, -1, ~best):
                if at + 1 >= rows.shape[1]:
                    continue
                chosen, rivals = kinds[made, at], np.sort(kinds[made, at + 1 :])
                first, places = group_rows(who := owners[some[made]], chosen, *rivals.T)
                gaps = options.features[rivals[first]]
                gaps -= options.features[chosen[first, None]]
                gaps = gaps.reshape(-1, gaps.shape[2]) * sign
                counts = np.bincount(places, weights[some[made]])
                sizes = np.full(len(first), rivals.shape[1])
                parts.append((who[first], counts, sizes, gaps))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _places_within(lengths: NDArray) -> NDArray:
    """Count from 0 within each of some runs."""
    return np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)


class Fit(NamedTuple):
    """Each person's log-likelihood, and its gradient."""

    values: NDArray
    gradients: NDArray


class Panel(NamedTuple):
    """The conditional logit of each person's choices, at their own coefficients.

    People with about equally many choices share a block, and a slot holds one choice by
    each of them.

    Block b has the slots ``slots[b]`` to ``slots[b + 1]``, and the people in row b of
    `people`, padded with -1. Slot s has the rivals ``rivals[s]`` to ``rivals[s + 1]``,
    of which `offered` marks the real ones. `differences` has the axes (rival, feature,
    lane). It is stored in single precision, to halve what each pass reads; all
    arithmetic is in double. A point's entries at the places `logs` are the logs of
    coefficients.
    """

    people: NDArray
    slots: NDArray
    rivals: NDArray
    counts: NDArray
    offered: NDArray
    differences: NDArray
    widest: int
    logs: NDArray

    @classmethod
    def of(
        cls, situations: Situations, n_people: int, basis: NDArray, logs: NDArray
    ) -> "Panel":
        """Lay out the situations, for the features times `basis`."""
        owners, sizes = situations.owners, situations.sizes
        lengths = np.bincount(owners, minlength=n_people)
        order = np.argsort(-lengths, kind="stable")
        block, lane = np.divmod(np.argsort(order)[owners], LANES)
        slots = np.r_[0, lengths[order[::LANES]].cumsum()]
        widest_first, slot = np.lexsort([-sizes, owners]), np.empty_like(owners)
        slot[widest_first] = slots[block[widest_first]] + _places_within(lengths)
        widths = np.zeros(slots[-1], np.int64)
        np.maximum.at(widths, slot, sizes)
        rivals, size = np.r_[0, widths.cumsum()], basis.shape[1]
        require_memory(
            4.0 * rivals[-1] * (size + 1) * LANES,
            f"The choices of {n_people:,} people",
            "Fit on fewer tasks or features.",
        )
        counts = np.zeros((len(widths), LANES))
        counts[slot, lane] = situations.counts
        row = rivals[slot].repeat(sizes) + _places_within(sizes)
        lane = lane.repeat(sizes)
        offered = np.zeros((rivals[-1], LANES), np.float32)
        differences = np.zeros((rivals[-1], size, LANES), np.float32)
        offered[row, lane] = 1
        differences[row, :, lane] = situations.differences @ basis
        people = np.r_[order, np.full(-n_people % LANES, -1)].reshape(-1, LANES)
        arrays = people, slots, rivals, counts, offered, differences
        return cls(*arrays, widths.max(), np.flatnonzero(logs))

    def evaluate(self, points: NDArray, want_values: bool = True) -> Fit:
        """Return each person's fit, at their own row of `points`."""
        if not len(self.logs):
            return Fit(*_evaluate(self, points, want_values))
        coefs = exponentiated(points, self.logs)
        values, gradients = _evaluate(self, coefs, want_values)
        gradients[:, self.logs] *= coefs[:, self.logs]
        return Fit(values, gradients)

    def information(self, points: NDArray) -> NDArray:
        """Return Fisher's information by (row, column, person), by finite differences.

        Unlike the Hessian in the logs, it is never indefinite.
        """
        (n, size), coefs = points.shape, exponentiated(points, self.logs)
        matrices = np.empty((size, size, n))
        for k, step in enumerate(_STEP * np.eye(size)):
            below, above = (_evaluate(self, coefs + x, False)[1] for x in (-step, step))
            matrices[k] = (below - above).T / (2 * _STEP)
        matrices[self.logs] *= coefs.T[self.logs, None]
        matrices[:, self.logs] *= coefs.T[self.logs]
        return matrices


def exponentiated(points: NDArray, logs: NDArray) -> NDArray:
    """Exponentiate some entries, without overflow on a divergent path."""
    coefs = points.astype(np.float64)
    coefs[..., logs] = np.exp(coefs[..., logs].clip(-_LARGEST_LOG, _LARGEST_LOG))
    return coefs


@kernel
def _evaluate(panel: Panel, points: NDArray, want_values: bool) -> tuple:
    people, slots, rivals, counts, offered, differences, widest, _ = panel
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
            store(slopes, k * LANES, splat(0.0))
        for slot in range(slots[block], slots[block + 1]):
            first, width = rivals[slot], rivals[slot + 1] - rivals[slot]
            peak = splat(0.0)  # The utility of the chosen option.
            for j in range(width):
                utility, at = splat(0.0), (first + j) * size * LANES
                for k in range(0, size * LANES, LANES):
                    x = convert(load(differences, at + k), np.float64)
                    utility += x * load(coefs, k)
                store(odds, j * LANES, utility)
                peak = greater(peak, utility)
            total = exp_lanes(splat(0.0) - peak)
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


def in_lanes(matrices: NDArray) -> NDArray:
    """Turn the axes (row, column, person) into (block, row, column, lane)."""
    size, _, n = matrices.shape
    filled = np.pad(matrices, [(0, 0), (0, 0), (0, -n % LANES)])
    return np.moveaxis(filled.reshape(size, size, -1, LANES), 2, 0).copy()


@kernel
def factorise(matrices: NDArray, common: NDArray) -> NDArray:
    """Return the Cholesky factor L of each matrix `in_lanes` plus a common one.

    The diagonal holds the reciprocals of L's. With numpy's stacked matrices in place of
    this and `leap`, the camera survey takes 1.4 times its published time.
    """
    size, factors = len(common), np.empty(matrices.shape)
    for block in range(len(matrices)):
        for i in range(size):
            row = (block * size + i) * size * LANES
            for j in range(i + 1):
                other = (block * size + j) * size * LANES
                entry = load(matrices, row + j * LANES) + splat(common[i, j])
                rest = entry
                for k in range(0, j * LANES, LANES):
                    rest = rest - load(factors, row + k) * load(factors, other + k)
                if j < i:
                    rest = rest * load(factors, other + j * LANES)
                else:
                    least = splat(_LEAST_PIVOT) * greater(entry, splat(common[i, i]))
                    rest = splat(1.0) / root(greater(rest, least))
                store(factors, row + j * LANES, rest)
    return factors


@kernel
def leap(
    factors: NDArray,
    offsets: NDArray,
    momenta: NDArray,
    forces: NDArray,
    kicks: NDArray,
    drifts: NDArray,
) -> None:
    """Kick the whitened momenta and then drift the offsets, for each person's times."""
    n, size = offsets.shape
    work = np.zeros((size, LANES))
    for first in range(0, n, LANES):
        origin, count = first * size * size, min(LANES, n - first)
        for lane in range(count):
            for i in range(size):
                work[i, lane] = forces[first + lane, i]
        for i in range(size):  # Solve with L.
            row, rest = origin + i * size * LANES, load(work, i * LANES)
            for k in range(0, i * LANES, LANES):
                rest = rest - load(factors, row + k) * load(work, k)
            store(work, i * LANES, rest * load(factors, row + i * LANES))
        for lane in range(count):
            for i in range(size):
                momenta[first + lane, i] += kicks[first + lane] * work[i, lane]
                work[i, lane] = momenta[first + lane, i]
        for i in range(size - 1, -1, -1):  # Solve with its transpose.
            column, rest = origin + i * LANES, load(work, i * LANES)
            for k in range((i + 1) * LANES, size * LANES, LANES):
                rest = rest - load(factors, column + k * size) * load(work, k)
            store(work, i * LANES, rest * load(factors, column + i * size * LANES))
        for lane in range(count):
            for i in range(size):
                offsets[first + lane, i] += drifts[first + lane] * work[i, lane]

"""Each person's choices: their likelihood, and Hamiltonian moves of their points.

Kernels work on sixteen people at once, one in each lane of a vector. Outside them,
points have a row for each person. So has a fit, which holds the gradient of the
person's log-likelihood and then its value.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._compile._elementary import log_in_place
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
# Odds of exp(-40) are lost in the rounding of a sum that is at least 1.
_NEGLIGIBLE, _SQUARINGS = -40.0, 7
# Taylor's series for `_exp`, from its last term, as far as each precision needs it.
_DOUBLE = tuple(1 / math.factorial(n) for n in range(7, -1, -1))
_SINGLE = _DOUBLE[-4:]
# From this many numbers on, passes over a panel take most of a fit's time.
_LARGE = 2**20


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


class Panel(NamedTuple):
    """The conditional logit of each person's choices, at their own coefficients.

    People with about equally many choices share a block, and a slot holds one choice by
    each of them.

    Block b has the slots ``slots[b]`` to ``slots[b + 1]``, and the people in row b of
    `people`, padded with -1. Slot s has the rivals ``rivals[s]`` to ``rivals[s + 1]``,
    of which `padding` counts those that are not real. `differences` has the axes
    (rival, feature, lane), and is stored in single precision, to halve what each pass
    reads. A point's entries at the places `logs` are the logs of coefficients.
    """

    people: NDArray
    slots: NDArray
    rivals: NDArray
    counts: NDArray
    padding: NDArray
    differences: NDArray
    widest: int
    logs: NDArray
    is_large: bool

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
        padding = np.zeros(counts.shape, np.float32)
        counts[slot, lane] = situations.counts
        padding[slot, lane] = widths[slot] - sizes
        row = rivals[slot].repeat(sizes) + _places_within(sizes)
        differences = np.zeros((rivals[-1], size, LANES), np.float32)
        differences[row, :, lane.repeat(sizes)] = situations.differences @ basis
        people = np.r_[order, np.full(-n_people % LANES, -1)].reshape(-1, LANES)
        arrays = people, slots, rivals, counts, padding, differences
        return cls(*arrays, widths.max(), logs.nonzero()[0], differences.size > _LARGE)

    @kernel
    def evaluate(self, points: NDArray, exact: bool) -> NDArray:
        """Return each person's fit, at their own row of `points`.

        Unless `exact`, a large panel's lacks the value, and is found in single
        precision, which is twice as fast. That does for the inner steps of a
        Hamiltonian path: the path stays reversible, and the test at its end is exact.
        """
        fits, room = np.empty((len(points), points.shape[1] + 1)), _room(self)
        for block in range(len(self.people)):
            _gather(points, self.people[block], room[0])
            _fit_block(self, block, exact, room)
            _scatter(room[1], self.people[block], fits)
        return fits

    def information(self, points: NDArray) -> NDArray:
        """Return Fisher's information by (row, column, person), by finite differences.

        Unlike the Hessian in the logs, it is never indefinite.
        """
        coefs = exponentiated(points, self.logs)
        plain, steps = self._replace(logs=self.logs[:0]), _STEP * np.eye(len(coefs.T))
        fits = ([plain.evaluate(coefs + x, True) for x in (-h, h)] for h in steps)
        matrices = np.array([(a - b).T[:-1] / (2 * _STEP) for a, b in fits])
        matrices[self.logs] *= coefs.T[self.logs, None]
        matrices[:, self.logs] *= coefs.T[self.logs]
        return matrices


def exponentiated(points: NDArray, logs: NDArray) -> NDArray:
    """Exponentiate some entries, without overflow on a divergent path."""
    coefs = points.astype(np.float64)
    coefs[..., logs] = np.exp(coefs[..., logs].clip(-_LARGEST_LOG, _LARGEST_LOG))
    return coefs


@kernel
def _room(panel: Panel) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return room for a block's points, its fit, and its sums in either precision."""
    size = panel.differences.shape[1]
    shape = 2 * size + panel.widest, LANES
    points, fit = np.empty((size, LANES)), np.zeros((size + 1, LANES))
    return points, fit, np.empty(shape, np.float32), np.empty(shape)


@kernel
def _gather(rows: NDArray, who: NDArray, lanes: NDArray) -> None:
    """Copy some people's rows to an array by (entry, lane). Padding gets the last."""
    for lane in range(LANES):
        for k in range(len(lanes)):
            lanes[k, lane] = rows[who[lane], k]


@kernel
def _scatter(lanes: NDArray, who: NDArray, rows: NDArray) -> None:
    """Undo `_gather`, but for the lanes in which `who` is -1."""
    for lane in range(LANES):
        if who[lane] >= 0:
            for k in range(len(lanes)):
                rows[who[lane], k] = lanes[k, lane]


@kernel
def _fit_block(panel: Panel, block: int, exact: bool, room: tuple) -> None:
    """Find the fit at the points in `room`, which are turned into coefficients."""
    points, fit, single, double = room
    for k in panel.logs:
        for lane in range(LANES):
            log = min(max(points[k, lane], -_LARGEST_LOG), _LARGEST_LOG)
            points[k, lane] = math.exp(log)
    if exact or not panel.is_large:
        _sum_choices(panel, block, points, fit, double, _DOUBLE)
    else:
        _sum_choices(panel, block, points, fit, single, _SINGLE)
    for k in panel.logs:
        store(fit, k * LANES, load(fit, k * LANES) * load(points, k * LANES))


@kernel
def _sum_choices(
    panel: Panel, block: int, point: NDArray, fit: NDArray, sums: NDArray, series: tuple
) -> None:
    """Do the arithmetic in the precision of `sums`."""
    _, slots, rivals, counts, padding, differences, _, _, _ = panel
    kind, size, end = sums.dtype.type, len(point), point.size
    coefs, slopes, odds = sums[:size], sums[size : 2 * size], sums[2 * size :]
    zero, value = splat(kind(0)), splat(0.0)
    for k in range(0, end, LANES):
        store(coefs, k, convert(load(point, k), kind))
        store(slopes, k, zero)
    for slot in range(slots[block], slots[block + 1]):
        first, width = rivals[slot], rivals[slot + 1] - rivals[slot]
        peak = zero  # The utility of the chosen option.
        for j in range(width):
            utility, at = zero, (first + j) * end
            for k in range(0, end, LANES):
                utility += convert(load(differences, at + k), kind) * load(coefs, k)
            store(odds, j * LANES, utility)
            peak = greater(peak, utility)
        # Each rival that is padding has the odds of the chosen, and must not count.
        total = _exp(zero - peak, kind, series)
        total = total - total * convert(load(padding, slot * LANES), kind)
        for j in range(0, width * LANES, LANES):
            store(odds, j, _exp(load(odds, j) - peak, kind, series))
            total += load(odds, j)
        count = load(counts, slot * LANES)
        factor = convert(count, kind) / total
        for j in range(width):
            share, at = factor * load(odds, j * LANES), (first + j) * end
            for k in range(0, end, LANES):
                x = convert(load(differences, at + k), kind)
                store(slopes, k, load(slopes, k) - share * x)
        if len(series) == len(_DOUBLE):
            store(fit, end, convert(total, np.float64))
            log_in_place(fit[size])
            value = value - count * (convert(peak, np.float64) + load(fit, end))
    for k in range(0, end, LANES):
        store(fit, k, convert(load(slopes, k), np.float64))
    store(fit, end, value)


@kernel
def _exp(x: Any, kind: Any, series: tuple) -> Any:
    """Exponentiate lanes of x <= 0, by squaring the exponential of a fraction."""
    x = greater(x, splat(kind(_NEGLIGIBLE))) * splat(kind(0.5**_SQUARINGS))
    result = splat(kind(series[0]))
    for n in range(1, len(series)):
        result = result * x + splat(kind(series[n]))
    for _ in range(_SQUARINGS):
        result = result * result
    return result


@kernel
def move_people(
    panel: Panel,
    information: NDArray,
    prior: tuple,
    state: tuple,
    noise: tuple,
    n_leaps: int,
) -> NDArray:
    """Make a Hamiltonian move of each person; return the logs of Metropolis's ratios.

    `prior` holds the people's expected points, and the precision of their offsets from
    those. `state` holds the offsets and the fits, and is updated. `noise` holds the
    whitened momenta, the half kicks, the drifts, and the least logs that are accepted.
    Like `information` and the result, those are by (block, ..., lane).

    A block's whole path is followed at once, while its choices are in the cache.
    """
    (centres, precision), (offsets, fits) = prior, state
    momenta, kicks, drifts, thresholds = noise
    points, fit, _, _ = room = _room(panel)
    centre, factor = np.empty(points.shape), np.empty(information.shape[1:])
    offset, spare = np.empty(momenta.shape[1:]), np.empty(momenta.shape[1:])
    gains, movers, zero = np.empty(kicks.shape), np.empty(LANES, np.int64), splat(0.0)
    for block in range(len(panel.people)):
        who, at = panel.people[block], block * LANES
        kick, drift = load(kicks, at), load(drifts, at)
        _factorise(information[block], precision, factor)
        _gather(centres, who, centre)
        _gather(offsets, who, offset)
        _gather(fits, who, fit)
        path = factor, precision, offset, momenta[block], fit, spare
        before = _leap(path, zero, zero)
        for leap in range(n_leaps):
            _leap(path, kick + kick if leap else kick, drift)
            for k in range(0, points.size, LANES):
                own = load(offset, k) if k < offset.size else zero
                store(points, k, load(centre, k) + own)
            _fit_block(panel, block, leap == n_leaps - 1, room)
        store(gains, at, _leap(path, kick, zero) - before)
        for lane in range(LANES):
            accepted = gains[block, lane] > thresholds[block, lane]
            movers[lane] = who[lane] if accepted else -1
        _scatter(offset, movers, offsets)
        _scatter(fit, movers, fits)
    return gains


@kernel
def _factorise(information: NDArray, precision: NDArray, factor: NDArray) -> None:
    """Find the Cholesky factor L of the sum, with reciprocals on its diagonal."""
    size = len(precision)
    for i in range(size):
        row = i * size * LANES
        for j in range(i + 1):
            other = j * size * LANES
            rest = entry = load(information, row + j * LANES) + splat(precision[i, j])
            for k in range(0, j * LANES, LANES):
                rest = rest - load(factor, row + k) * load(factor, other + k)
            if j < i:
                rest = rest * load(factor, other + j * LANES)
            else:
                least = splat(_LEAST_PIVOT) * greater(entry, splat(precision[i, i]))
                rest = splat(1.0) / root(greater(rest, least))
            store(factor, row + j * LANES, rest)


@kernel
def _leap(path: tuple, kick: Any, drift: Any) -> Any:
    """Kick the momentum, then drift. Return the joint log density between the two."""
    factor, precision, offset, momentum, fit, work = path
    size, energy = len(offset), splat(0.0)
    for i in range(size):
        at, pull = i * LANES, splat(0.0)
        for k in range(size):
            pull += splat(precision[i, k]) * load(offset, k * LANES)
        rest = load(fit, at) - pull
        for k in range(0, at, LANES):  # Solve with L.
            rest = rest - load(factor, at * size + k) * load(work, k)
        store(work, at, rest * load(factor, at * size + at))
        pushed = load(momentum, at) + kick * load(work, at)
        store(momentum, at, pushed)
        energy += pushed * pushed + pull * load(offset, at)
    for at in range(offset.size - LANES, -1, -LANES):
        rest = load(momentum, at)
        for k in range(at + LANES, offset.size, LANES):  # Solve with its transpose.
            rest = rest - load(factor, k * size + at) * load(work, k)
        store(work, at, rest * load(factor, at * size + at))
        store(offset, at, load(offset, at) + drift * load(work, at))
    return load(fit, fit.size - LANES) - energy * splat(0.5)

"""The model: its parameters, their prior, and the likelihood in the two forms needed.

It is a `League` whose cells are each player's deviation in each group. The judges are
the last grouping, and their cells are their tastes for single players.

A chain sees a contest as a choice between its grades. Expectation propagation sees it
as a normal site: its likelihood times its cavity is integrated by Gauss-Hermite
quadrature around the mode. The site is the regression of the log-likelihood's slope on
the edge, which by Stein's lemma matches the mean and the variance, and subtracts no
large numbers.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss
from numpy.typing import NDArray
from scipy import sparse

from skpref._compile import kernel
from skpref._sampling._posterior import Block
from skpref._sampling._propagation import LatentModel, Propagation, Sites
from skpref.choice._bradley_terry._outcomes import shape_members
from skpref.choice._bradley_terry._table import TASTE, Tally
from skpref.choice._logit import Choices, Design, Likelihood
from skpref.choice._model import EFFECT_SCALE, SAFE_EXPONENT
from skpref.ranking._league import League

# With time, a cell joins its player's block if it holds this share of their contests.
# Each one that does adds an entry to the factor for every knot.
_LARGE_CELL = 1 / 32
# The cavities of a group with at most this many cells and contests are found jointly.
_TINY_CELLS, _TINY_CONTESTS = 16, 64
# A judge has a taste for a player from this many votes; fewer cannot tell it from luck.
# The scale of tastes has this prior median.
_LEAST_VOTES, _USUAL_TASTE = 3, 0.25
# With this share of the contests alone in their groups, the scale is as good as none.
_ALONE, NO_SCALE = 0.9, 1e-3
_NODES, _WEIGHTS = hermegauss(7)
# The weights of a rule for integrands that include their normal factor.
_LOG_WEIGHTS = np.log(_WEIGHTS) + _NODES**2 / 2
# The mode is sought to this many standard deviations, in at most this many steps.
_CLOSE, _MAX_STEPS = 0.05, 60
# A site's least curvature, for each unit of weight.
_FLAT = 1e-10


class Grouping(NamedTuple):
    """The cells of one column, by the key ``player * len(sizes) + group``.

    `weights` counts each cell's contests. All cells of a group can shift unseen, and
    `sizes` counts them. It is infinite for a judge, who lacks some players' cells.
    """

    keys: NDArray
    weights: NDArray
    sizes: NDArray

    @property
    def groups(self) -> NDArray:
        """Each cell's group."""
        return self.keys % len(self.sizes)


class Structure(League):
    """The league whose predictors are the edges of a `tally`, whose times are periods.

    `periods` holds their first and last times, or is None for strengths that stand
    still. `groupings` has the number of groups in each column, by the name of its
    scale. `effects` are the blocks of the covariates. `widening` is added to the prior
    variances of the tastes.
    """

    effect_scale, most_strengths = EFFECT_SCALE, 2**24

    def __init__(
        self,
        tally: Tally,
        groupings: dict[str, int],
        periods: tuple[NDArray, NDArray] | None,
        effects: dict[str, Block | None],
        fixed: dict[str, float],
    ) -> None:
        self.tally, self.groupings = tally, groupings
        self.periods, self.effects = periods, effects
        (contests, counts, grades), totals = tally, tally.totals
        self.mean_square = np.average(grades**2, weights=counts.sum(axis=0))
        self.unit = float(1 / max(np.sqrt(self.mean_square), grades[0]))
        rows, players, _ = appearances = contests.appearances()
        self.cells, self.widening, columns = {}, np.zeros(1), {}
        for (name, n), groups in zip(groupings.items(), contests.groups, strict=True):
            cells, keys = pd.factorize(players * n + groups[rows].clip(0), sort=True)
            weights = np.bincount(cells, totals[rows] * (groups[rows] >= 0))
            sizes = np.bincount(keys % n, minlength=n).clip(1)
            if name == TASTE:
                kept, sizes = weights >= _LEAST_VOTES, np.full(n, np.inf)
                keys, weights = keys[kept], weights[kept]
                present = kept[cells] & (groups[rows] >= 0)
                cells = np.where(present, kept.cumsum()[cells] - 1, -1)
            elif _is_lone(groups, totals, weights):
                fixed = {name: NO_SCALE} | fixed
            self.cells[name], columns[name] = Grouping(keys, weights, sizes), cells
        dense = contests.covariates
        if (surplus := contests.surplus()).any():
            dense = np.vstack([surplus, dense])
            effects = {"extra_player": Block(), **effects}
        effects = effects | {"shapes": Block((shape_members(grades),))}
        timing = None if periods is None else (contests.times, *periods)
        super().__init__(appearances, totals, timing, columns, dense, effects, fixed)
        if TASTE in self.hyperpriors:
            self.hyperpriors[TASTE] = math.log(_USUAL_TASTE * self.unit), 1.0

    @property
    def is_duel(self) -> bool:
        """Whether two single strengths meet, with at most a draw besides a win."""
        alone = self.tally.contests.lineups.shape[1] == 1
        return self.is_static and alone and set(self.tally.grades) <= {1, -1, 0}

    def deviations(self, scales: dict[str, float]) -> NDArray:
        """Return each parameter's standard deviation under the prior."""
        out, grades = super().deviations(scales), self.tally.grades
        if TASTE in self.cells:
            out[self.blocks[TASTE]] = np.sqrt(scales[TASTE] ** 2 + self.widening)
        # The odds of wide margins fall steeply, so their prior widens with them.
        steps = abs(grades) / grades[0] - 1
        out[self.blocks["shapes"]] *= (shape_members(grades) * steps).max(1).clip(1)
        return out

    def likelihood(self, signs: sparse.csr_array) -> Likelihood:
        """Describe the model for a chain, whose coordinates have these `signs`."""
        contests, counts, grades = self.tally
        design = ContestDesign(signs, self.dense, grades)
        if self.is_duel:
            design = DuelDesign(signs, self.dense, grades, contests.lineups[:, 0])
        return Likelihood(Choices(counts.T.toarray(order="C")), design)

    def site_data(self) -> tuple[NDArray, ...]:
        """Return what `match_sites` needs to know of the results."""
        _, counts, grades = self.tally
        shapes = shape_members(grades) @ counts.sum(axis=0)
        return self.weights, counts @ grades / 2, grades[grades >= 0] / 2, shapes

    def propagation(self) -> Propagation:
        """Set up expectation propagation, in which each player is a block.

        Crossed cells would fill in its factor, so it takes in only the grouping whose
        cells are largest. Any other cell is a block of its own.
        """
        n, line, (contests, _, grades) = self.n_players, self.timeline, self.tally
        knots = np.empty(0, np.int64) if line is None else line.players
        blocks, cavity_blocks, free = [knots], [knots], n
        sizes = {
            k: x.weights.sum() / max(len(x.keys), 1) for k, x in self.cells.items()
        }
        for (name, cells), column in zip(
            self.cells.items(), contests.groups, strict=True
        ):
            n_groups = len(cells.sizes)
            owners, groups = np.divmod(cells.keys, n_groups)
            apart = np.full(len(owners), name != max(sizes, key=sizes.__getitem__))
            if line is not None:
                played = np.bincount(owners, cells.weights)[owners]
                apart |= cells.weights / played < _LARGE_CELL
            blocks.append(np.where(apart, free + np.arange(len(owners)), owners))
            totals = np.bincount(column + 1, self.weights, n_groups + 1)[1:]
            tiny = (cells.sizes <= _TINY_CELLS) & (totals <= _TINY_CONTESTS)
            free += len(owners)
            cavity_blocks.append(np.where(tiny[groups], free + groups, blocks[-1]))
            free += n_groups
        numbers = (np.concatenate([*x, np.arange(n)]) for x in (blocks, cavity_blocks))
        data = self.site_data()

        def match(cavities: tuple, shapes: NDArray) -> Sites:
            return match_sites(data, cavities, shapes)[0]

        latent = LatentModel(self.signs, self.dense, match, grades.max(), *numbers)
        return Propagation(latent, self.root(self.scales))

    def centre(self, deviations: NDArray) -> NDArray:
        """Remove the shift within each group too."""
        blocks = self.blocks
        if "extra_player" in blocks.slices:
            deviations[blocks["extra_player"]] += deviations[blocks["levels"]].mean(0)
        for name, grouping in self.cells.items():
            cells, groups = deviations[blocks[name]], grouping.groups
            entries = 1 / grouping.sizes[groups], groups, np.arange(len(groups) + 1)
            means = sparse.csc_array(entries, (len(grouping.sizes), len(groups)))
            cells -= (means @ cells)[groups]
        return super().centre(deviations)

    def kept(self) -> NDArray:
        """Return the share of each parameter that `centre` leaves it."""
        out = super().kept()
        for name, cells in self.cells.items():
            out[self.blocks[name]] -= 1 / cells.sizes[cells.groups]
        return out


def _is_lone(groups: NDArray, totals: NDArray, cell_weights: NDArray) -> bool:
    """Tell whether hardly a contest shares its group's luck with another."""
    one = 1 + 1e-9
    alone = np.average(np.bincount(groups, totals)[groups] <= one, weights=totals)
    return alone >= _ALONE or cell_weights.max() <= one


class ContestDesign(Design):
    """The utility ``g * e / 2 + log(nu[|g|])`` of each grade g.

    A constant is added to all grades, so that the lowest is 0, which changes nothing.
    The first side's edge e is ``[signs, covariates.T] @ x``. A point holds x and then
    the shapes.
    """

    def __init__(
        self, signs: sparse.csr_array, covariates: NDArray, grades: NDArray
    ) -> None:
        self.signs, self.by_column = signs, signs.T.tocsr()
        self.covariates = np.ascontiguousarray(covariates)
        self.steps, self.members = (grades - grades.min()) / 2, shape_members(grades)
        self.n_sparse, self.n_linear = signs.shape[1], signs.shape[1] + len(covariates)

    def utilities(self, points: NDArray) -> NDArray:
        """Map rows of parameters to an array (point, outcome, contest)."""
        edges = (self.signs @ points[:, : self.n_sparse].T).T
        edges += points[:, self.n_sparse : self.n_linear] @ self.covariates
        out = edges[:, None] * self.steps[:, None]
        out += (points[:, self.n_linear :] @ self.members)[..., None]
        return out

    def pull_back(self, slopes: NDArray) -> NDArray:
        """Apply the transpose of `utilities`."""
        return self._pull(self.steps @ slopes, slopes.sum(axis=2) @ self.members.T)

    def information(
        self, totals: NDArray, shares: NDArray, stop: NDArray
    ) -> sparse.csr_array:
        """Return the information matrix."""
        gaps = self.steps[:, None] - self.steps @ shares
        variances = totals * (shares * gaps**2).sum(axis=0)
        cross, sizes = self.members @ (shares * gaps) * totals, self.members @ shares
        weighted = np.vstack([self.covariates * variances, cross])
        top = weighted @ self.covariates.T
        among_shapes = np.diag(sizes @ totals) - (sizes * totals) @ sizes.T
        side = np.vstack([top[len(self.covariates) :].T, among_shapes])
        dense = np.hstack([top, side])
        matrix = self.by_column @ (self.signs * variances[:, None])
        if len(dense):
            border = sparse.csr_array(self.by_column @ weighted.T)
            matrix = sparse.block_array([[matrix, border], [border.T, dense]])
        return matrix.tocsr()

    def _pull(self, edges: NDArray, shapes: NDArray) -> NDArray:
        in_strengths = (self.by_column @ edges.T).T
        return np.hstack([in_strengths, edges @ self.covariates.T, shapes])


class DuelDesign(ContestDesign):
    """The same, where two strengths meet with the grades 1, -1 and 0.

    It more than halves the time of two million battles (``contests.py --only speed``).
    """

    def __init__(
        self, signs: sparse.csr_array, covariates: NDArray, grades: NDArray, ends: Any
    ) -> None:
        super().__init__(signs, covariates, grades)
        self.first, self.second = np.ascontiguousarray(ends)
        self.draws = len(grades) > 2

    def log_sums(self, points: NDArray, available: NDArray | None) -> NDArray:
        """Return the log of each contest's total odds."""
        if (odds := self._odds(points)) is None:
            return super().log_sums(points, available)
        return np.log(odds[2], out=odds[2])

    def log_sums_and_gradients(
        self, points: NDArray, available: NDArray | None, totals: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return `log_sums`, and the gradient of their product with `totals`."""
        if (odds := self._odds(points)) is None:
            return super().log_sums_and_gradients(points, available, totals)
        wins, draws, sums = odds
        weights, shapes = totals / sums, points[:, :0]
        wins *= weights
        if draws is not None:
            draws *= weights
            wins += draws / 2
            shapes = draws.sum(axis=1, keepdims=True)
        return np.log(sums, out=sums), self._pull(wins, shapes)

    def _odds(self, points: NDArray) -> tuple[NDArray, NDArray | None, NDArray] | None:
        """Return the odds of a win and of a draw against a loss, and all three's sum.

        It takes an exponential for each player, and none for a plain contest. None
        means that they might overflow.
        """
        if not np.abs(points).max() < SAFE_EXPONENT / 4:
            return None
        n, scaled = self.n_sparse, points / 2 if self.draws else points
        powers = np.exp(scaled[:, :n])
        odds = powers.take(self.first, 1, mode="wrap")
        odds *= (1 / powers).take(self.second, 1, mode="wrap")
        if len(self.covariates):
            effects = scaled[:, n : self.n_linear].dot(self.covariates)
            if max(effects.max(), -effects.min()) > SAFE_EXPONENT / 2:
                return None
            odds *= np.exp(effects, out=effects)
        if not self.draws:
            return odds, None, odds + 1
        draws = odds * np.exp(points[:, -1:])
        odds *= odds
        sums = odds + draws
        sums += 1
        return odds, draws, sums


def match_sites(
    data: tuple, cavities: tuple, shapes: NDArray, habits: NDArray | float = 0.0
) -> tuple[Sites, NDArray]:
    """Return the sites for normal cavities, and the chances by (shape, contest).

    The `data` are each contest's weight and sum of half grades, half of each size of
    grade, and how often each shape occurred. `habits` are added to the last shape.
    """
    (totals, _, _, counts), logs = data, np.r_[0, shapes]
    lasts = np.full(len(totals), logs[-1] + habits)
    out, shares = _match(data, cavities, logs, lasts)
    (centres, slopes, weights), (chances, loadings) = out, shares
    expected = chances @ totals
    curvature = np.diag(expected) - (chances * totals) @ chances.T
    values, axes = np.linalg.eigh(curvature - (loadings * weights) @ loadings.T)
    curvature = (axes * values.clip(0)) @ axes.T
    gradient = counts - expected
    return Sites(centres, slopes, weights, loadings, gradient, curvature), chances


@kernel
def _moments(
    halves: NDArray, logs: NDArray, edge: float, chances: NDArray
) -> tuple[float, float, float]:
    """Return the log of the total odds, and the half grade's mean and variance.

    `chances` gets the probability of each size of grade.
    """
    peak, total, first, second = -np.inf, 0.0, 0.0, 0.0
    for k in range(len(halves)):
        peak = max(peak, logs[k] + halves[k] * abs(edge))
    for k in range(len(halves)):
        expected = math.exp(logs[k] + halves[k] * abs(edge) - peak)
        upset = expected * math.exp(-2 * halves[k] * abs(edge)) if halves[k] else 0.0
        chances[k] = expected + upset
        total += chances[k]
        first += halves[k] * (expected - upset)
        second += halves[k] ** 2 * chances[k]
    for k in range(len(halves)):
        chances[k] /= total
    mean = first / total if edge > 0 else -first / total
    return peak + math.log(total), mean, max(second / total - mean**2, 0.0)


@kernel
def _match(data: tuple, cavities: tuple, logs: NDArray, lasts: NDArray) -> tuple:
    """Return centres, slopes and weights; and the shapes' chances and loadings.

    Each contest's entry of `lasts` takes the last place in `logs`.
    """
    (totals, sums, halves, _), (means, variances, guesses) = data, cavities
    out, shares = np.empty((3, len(means))), np.empty((2, len(logs) - 1, len(means)))
    n_nodes = len(_NODES)
    chances = np.empty((n_nodes, len(halves)))
    masses, slopes = np.empty(n_nodes), np.empty(n_nodes)
    for i in range(len(means)):
        count, total, precision = totals[i], sums[i], 1 / variances[i]
        logs[-1] = lasts[i]
        # Newton's method, which bisects when it would leave the known bracket.
        mode, low, high, width = guesses[i], -np.inf, np.inf, 0.0
        for _ in range(_MAX_STEPS):
            _, mean, variance = _moments(halves, logs, mode, chances[0])
            width = 1 / math.sqrt(count * variance + precision)
            step = (total - count * mean - precision * (mode - means[i])) * width**2
            if step > 0:
                low = mode
            else:
                high = mode
            mode += step
            if abs(step) < _CLOSE * width:
                break
            if not low < mode < high:
                mode = (low + high) / 2
        peak, mass, centre, spread = -np.inf, 0.0, 0.0, 0.0
        for node in range(n_nodes):
            edge = mode + width * _NODES[node]
            log_sum, mean, _ = _moments(halves, logs, edge, chances[node])
            slopes[node] = total - count * mean
            masses[node] = _LOG_WEIGHTS[node] + total * edge - count * log_sum
            masses[node] -= precision * (edge - means[i]) ** 2 / 2
            peak = max(peak, masses[node])
        for node in range(n_nodes):
            masses[node] = math.exp(masses[node] - peak) + _FLAT
            mass += masses[node]
        slope, bend = 0.0, 0.0
        for node in range(n_nodes):
            masses[node] /= mass
            centre += masses[node] * _NODES[node]
            slope += masses[node] * slopes[node]
        for node in range(n_nodes):
            spread += masses[node] * (_NODES[node] - centre) ** 2 * width
            bend -= masses[node] * (_NODES[node] - centre) * (slopes[node] - slope)
        weight = max(bend / spread, _FLAT * count)
        out[0, i], out[1, i], out[2, i] = mode + width * centre, slope, weight
        for k in range(1, len(halves)):
            chance, rise = 0.0, 0.0
            for node in range(n_nodes):
                chance += masses[node] * chances[node, k]
                rise += masses[node] * (_NODES[node] - centre) * chances[node, k]
            shares[0, k - 1, i] = chance
            shares[1, k - 1, i] = count * rise / (spread * weight)
    return out, shares

"""What a fit believes of any strength, and the chances of a contest that follow.

Draws are kept of the strengths at the last date. For other dates and for groups, which
would take too much memory, means and covariances are kept instead.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from skpref._sampling._drift import History, uncentring
from skpref._sampling._sparse import Covariance, balanced_normals
from skpref.choice._bradley_terry._judges import Judges
from skpref.choice._bradley_terry._model import Structure
from skpref.choice._bradley_terry._outcomes import Odds
from skpref.choice._bradley_terry._table import ABSENT, STRANGER, Contests
from skpref.choice._model import blocks

# Multiples of these, modulo 1, are spread evenly along every run of draws. The first is
# for the noise in an edge, and the others for a judge's traits.
_STRIDES = np.array([(5**0.5 - 1) / 2, 2**0.5, 3**0.5, 7**0.5])


class Cells(NamedTuple):
    """Moments of the deviations in groups, by the key ``player * n_groups + group``.

    `variances`, and `covariances` with the player's overall strength, leave out a shift
    of all who played in the group, of whom there are `sizes`. No contest shows it.
    `overall_variances` has an entry for each player. `share` is that of all
    appearances which had a cell, and so a deviation.
    """

    keys: NDArray
    sizes: NDArray
    means: NDArray
    variances: NDArray
    covariances: NDArray
    overall_variances: NDArray
    share: float = 1.0

    @classmethod
    def of(
        cls, model: Structure, name: str, mean: NDArray, covariance: Covariance
    ) -> "Cells":
        """Summarise the posterior of all parameters, for the grouping `name`."""
        keys, weights, sizes = model.cells[name]
        blocks, line = model.blocks, model.timeline
        played = (model.tally.contests.lineups != ABSENT).sum(axis=(0, 1))
        each = sparse.eye_array(blocks.size, format="csr")
        cells, overall = each[blocks[name]], each[blocks["levels"]]
        if line is not None:
            overall += each[line.last_knots]
        return cls(
            keys,
            sizes,
            mean[blocks[name]].copy(),
            covariance.covariances(cells, cells),
            covariance.covariances(cells, overall[keys // len(sizes)]),
            covariance.covariances(overall, overall),
            float(weights.sum() / (played @ model.weights)),
        )

    def find(self, players: NDArray, groups: NDArray) -> NDArray:
        """Return each pair's cell, or -1 if the player has not played in the group."""
        keys = players * len(self.sizes) + groups
        places = self.keys.searchsorted(keys)
        known = (places < len(self.keys)) & (players >= 0) & (groups >= 0)
        known[known] = self.keys[places[known]] == keys[known]
        return np.where(known, places, -1)


class Strengths(NamedTuple):
    """The pooled `draws` by name, all `scales`, and moments for the rest.

    `cells` has an entry for each grouping, by the name of its scale.
    """

    draws: dict[str, NDArray]
    scales: dict[str, float]
    history: History | None
    cells: dict[str, Cells]
    judges: Judges | None = None

    def believe(
        self, players: NDArray, times: NDArray, n_past: NDArray, groups: dict
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Describe players at `times`, after `n_past` periods, in some `groups`.

        Those are given by the name of their grouping, and -1 is a new one. Returns a
        row of draws for each player, the variance of further normal noise, and for each
        grouping whether they share their group's shift. An absent player has the
        strength 0, and a stranger the prior's mean but not its variance.
        """
        known = players >= 0
        draws = self.draws["strengths"].T[players.clip(0)] * known[:, None]
        variances = np.zeros(len(players))
        in_groups = np.zeros((len(groups), len(players)), bool)
        if self.history is not None:
            variances = self.history.move(draws, players, times, n_past)
            variances[players == ABSENT] = draws[players == ABSENT] = 0
        if not groups:
            return draws, variances, in_groups
        # A deviation is regressed on the overall strength; the rest is independent.
        slopes, means, rests = np.zeros((3, len(players)))
        for (name, numbers), inside in zip(groups.items(), in_groups, strict=True):
            cells = self.cells[name]
            places = cells.find(players, numbers)
            inside[:] = places >= 0
            rests[~inside & (players != ABSENT)] += cells.share * self.scales[name] ** 2
            # In a large group the two nearly cancel, so moments serve, and not draws.
            places, overall = places[inside], cells.overall_variances[players[inside]]
            if self.history is not None:
                where = players[inside], times[inside], n_past[inside]
                overall = np.add(*self.history.past(*where)[1:])
            slope = cells.covariances[places] / (overall + np.finfo(float).tiny)
            rest = (cells.variances[places] - slope * cells.covariances[places]).clip(0)
            rests[inside] += rest * uncentring(cells.sizes[numbers[inside]])
            slopes[inside] += slope
            means[inside] += cells.means[places]
        draws += slopes[:, None] * (draws - draws.mean(axis=1, keepdims=True))
        draws += means[:, None]
        return draws, variances * (1 + slopes) ** 2 + rests, in_groups

    def shift_variances(self, groups: dict) -> list[NDArray]:
        """Return, by grouping, the variance of the shift of all in each group."""
        return [self.scales[k] ** 2 / self.cells[k].sizes[x] for k, x in groups.items()]

    def board(self, time: float | None, groups: dict[str, int]) -> NDArray:
        """Return draws of all strengths, a row each, in `groups`. None is the end."""
        draws, history = self.draws["strengths"], self.history
        if time is None and not groups:
            return draws
        n, times, n_past = draws.shape[1], np.zeros(1), np.zeros(1, np.int64)
        if history is not None:
            times[0] = history.timeline.ends[-1] if time is None else time
            n_past = history.timeline.n_begun(times)
        columns = {name: np.full(n, group) for name, group in groups.items()}
        where = np.arange(n), times.repeat(n), n_past.repeat(n), columns
        rows, variances, in_groups = self.believe(*where)
        k = max(len(groups), 1)
        z = balanced_normals(len(draws), k + n, np.random.default_rng(0))
        noise = z[:, k:] * np.sqrt(variances)
        if groups:
            noise += z[:, :k] @ (np.sqrt(self.shift_variances(columns)) * in_groups)
        out = rows.T + noise
        return out - out.mean(axis=1, keepdims=True) + out.mean()


def forecast(
    strengths: Strengths, odds: Odds, corrections: NDArray, contests: Contests
) -> NDArray:
    """Return probabilities by (contest, grade). The times are not periods here."""
    n_draws = len(strengths.draws["strengths"])
    # Fixed quantiles, taken with both signs, stand for whatever is normal noise.
    errors = ndtri((0.5 + _STRIDES[:, None] * np.arange(n_draws)) % 1)
    out = np.zeros((len(contests.times), len(odds.grades)))
    for rows in blocks(len(out), n_draws):
        edges, variances, terms = edges_of(strengths, contests.select(rows))
        edges += (terms @ corrections)[:, None]
        if strengths.judges is None and not variances.any():
            out[rows] = odds.chances(edges)
            continue
        for z in errors, -errors:
            seen, habits = edges + np.sqrt(variances) * z[0], None
            if strengths.judges is not None:
                judges = contests.groups[-1, rows]
                means, spreads = (x[:, judges, None] for x in strengths.judges[:2])
                own, bias, habits = means + np.sqrt(spreads) * z[1:, None]
                seen = (1 + own) * seen + bias
            out[rows] += odds.chances(seen, habits) / 2
    return out


def edges_of(strengths: Strengths, contests: Contests) -> tuple[NDArray, ...]:
    """Return, by contest, draws of its edge, the variance of further noise, and terms.

    With time, a forecast's edge is corrected by a sum of the terms: the difference in
    strength, the differences in standing, and those again as far as they have gone
    stale. They are 0 for a date within the training data.
    """
    (lineups, covariates, times, columns), draws = contests, strengths.draws
    groups = dict(zip(strengths.cells, columns, strict=True))
    line = None if strengths.history is None else strengths.history.timeline
    n_past, (n_draws, n) = np.zeros(len(times), np.int64), draws["strengths"].shape
    if line is not None:
        # Within the training data, a contest is not yet part of the players' record.
        n_past = line.ends.searchsorted(times) + (times == line.ends[-1])
    edges, standing = np.zeros((len(times), n_draws)), np.zeros((2, len(times)))
    variances, members = np.zeros(len(times)), np.zeros(columns.shape)
    for add, side, other in zip(
        (np.add, np.subtract), lineups, lineups[::-1], strict=True
    ):
        for players in side:
            rows, noise, in_group = strengths.believe(players, times, n_past, groups)
            add(edges, rows, out=edges)
            add(members, in_group, out=members)
            # Copies of a player share their noise, which adds up or cancels.
            copies = (side == players).sum(axis=0) - (other == players).sum(axis=0)
            variances += noise * np.where(players >= 0, copies, 1)
            if line is not None:
                own = line.standing(players, times, n_past) * (players != ABSENT)
                add(standing, own, out=standing)
    if "extra_player" in draws:
        edges += contests.surplus()[:, None] * draws["extra_player"]
    terms = np.empty((len(times), 0))
    if line is not None:
        ahead = times - line.ends[-1]
        stale = -np.expm1(-ahead.clip(0) / line.memory)
        terms = np.vstack([edges.mean(axis=1), standing, standing * stale]).T
        terms[ahead <= 0] = 0
    edges += draws.get("advantage", 0)
    if "coef" in draws:
        edges += covariates.T.dot(draws["coef"].T)
    shifts = sum(members**2 * strengths.shift_variances(groups)) if groups else 0
    variances = (variances + shifts).clip(0)[:, None]
    # A stranger's level is a draw from the prior, less the mean of n others.
    first, second = (lineups == STRANGER).sum(axis=1)
    if (unknown := first + second + (first - second) ** 2 / n).any():
        scale = draws.get("prior_scale", strengths.scales["prior_scale"])
        variances = variances + unknown[:, None] * scale**2
    return edges, variances, terms

"""What a fit believes of any strength, and the chances of a contest that follow.

Draws are kept of the strengths at the last date. For other dates and for groups, which
would take too much memory, means and covariances are kept instead.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri

from skpref._sampling._drift import History
from skpref._sampling._sparse import Covariance, balanced_normals
from skpref.choice._bradley_terry._model import Structure
from skpref.choice._bradley_terry._outcomes import Odds
from skpref.choice._bradley_terry._table import ABSENT, STRANGER, Contests
from skpref.choice._model import blocks

# Multiples of this, modulo 1, are spread evenly along every run of draws.
_GOLDEN = (5**0.5 - 1) / 2


class Cells(NamedTuple):
    """Moments of the deviations in groups, by the key ``player * n_groups + group``.

    `variances`, and `covariances` with the player's overall strength, leave out a shift
    of all who played in the group, of whom there are `sizes`. No contest shows it.
    `overall_variances` has an entry for each player.
    """

    keys: NDArray
    sizes: NDArray
    means: NDArray
    variances: NDArray
    covariances: NDArray
    overall_variances: NDArray

    @classmethod
    def of(cls, model: Structure, mean: NDArray, covariance: Covariance) -> "Cells":
        """Summarise the posterior of all parameters."""
        blocks, line = model.blocks, model.timeline
        players, groups = np.divmod(model.cells, model.n_groups)
        each = sparse.eye_array(blocks.size, format="csr")
        cells, overall = each[blocks["cells"]], each[blocks["levels"]]
        if line is not None:
            overall += each[line.last_knots]
        return cls(
            model.cells,
            np.bincount(groups),
            mean[blocks["cells"]].copy(),
            covariance.covariances(cells, cells),
            covariance.covariances(cells, overall[players]),
            covariance.covariances(overall, overall),
        )

    def find(self, players: NDArray, groups: NDArray) -> NDArray:
        """Return each pair's cell, or -1 if the player has not played in the group."""
        keys = players * len(self.sizes) + groups
        places = self.keys.searchsorted(keys) % len(self.keys)
        known = (self.keys[places] == keys) & (players >= 0) & (groups >= 0)
        return np.where(known, places, -1)


class Strengths(NamedTuple):
    """The pooled `draws` by name, all `scales`, and moments for times and groups."""

    draws: dict[str, NDArray]
    scales: dict[str, float]
    history: History | None
    cells: Cells | None

    @classmethod
    def of(
        cls,
        model: Structure,
        mean: NDArray,
        covariance: Covariance | None,
        draws: NDArray,
        scales: dict[str, float],
        rng: Generator,
    ) -> "Strengths":
        """Name draws of the reported parameters, with strengths at the last date.

        `mean` is that of all parameters, and `covariance` theirs once centred.
        """
        layout, line, n = model.blocks, model.timeline, model.n_players
        named, first = {}, draws.shape[1] - layout.size
        for name, block in list(layout.blocks.items())[2:]:
            part = draws[:, first + layout[name].start : first + layout[name].stop]
            named[name] = part.reshape(len(draws), *block.shape) * block.unit
        strengths = rests = named.pop("levels")
        if line is not None:
            effects = np.c_[named["newcomer"], named["absence"]]
            drift = scales["drift_scale"], scales["drift_time"]
            strengths, rests = line.draw_last(rests, effects, draws[:, :n], *drift, rng)
        shifts = strengths.mean(axis=1)
        strengths -= shifts[:, None]
        if "extra_player" in named:
            named["extra_player"] += shifts
        odds, grades = np.exp(named.pop("shapes")), model.tally.grades
        if grades[-1] == 0:
            odds, named["draw"] = odds[:, :-1], odds[:, -1]
        if odds.shape[1]:
            named["margins"] = odds
        history = cells = None
        if line is not None and covariance is not None:
            rests -= shifts[:, None]
            ends = rests, -float(shifts.mean()), scales["drift_time"]
            history = History.of(line, layout, mean, covariance, *ends)
        if model.n_groups and covariance is not None:
            cells = Cells.of(model, mean, covariance)
        return cls({"strengths": strengths} | named, scales, history, cells)

    @property
    def effects(self) -> NDArray:
        """Draws of the effects of being new and of being absent."""
        return np.c_[self.draws["newcomer"], self.draws["absence"]]

    def believe(
        self, players: NDArray, times: NDArray, n_past: NDArray, groups: NDArray | None
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Describe players at `times`, after `n_past` periods, in `groups` or overall.

        Returns a row of draws for each, the variance of further normal noise, and
        whether they share their group's shift. A group of -1 is a new one. An absent
        player has the strength 0, and a stranger the prior's mean but not its variance.
        """
        known = players >= 0
        draws = self.draws["strengths"].T[players.clip(0)] * known[:, None]
        variances, in_group = np.zeros(len(players)), np.zeros(len(players), bool)
        if self.history is not None:
            self._move(self.history, players, times, n_past, draws, variances)
        if self.cells is not None and groups is not None:
            cells = self.cells.find(players, groups)
            in_group = cells >= 0
            variances[~in_group & (players != ABSENT)] += (
                self.scales["group_scale"] ** 2
            )
            # A deviation is regressed on the overall strength; the rest is independent.
            cells, own, noise = cells[in_group], draws[in_group], variances[in_group]
            # In a large group the two nearly cancel, so moments serve, and not draws.
            overall = self.cells.overall_variances[players[in_group]]
            if self.history is not None:
                where = players[in_group], times[in_group], n_past[in_group]
                _, overall, unexplained = self.history.past(*where, self.effects)
                overall += self.scales["drift_scale"] ** 2 * unexplained
            covariances = self.cells.covariances[cells]
            slopes = covariances / (overall + np.finfo(float).tiny)
            own += slopes[:, None] * (own - own.mean(axis=1, keepdims=True))
            draws[in_group] = own + self.cells.means[cells, None]
            rest = (self.cells.variances[cells] - slopes * covariances).clip(0)
            rest *= _uncentring(self.cells.sizes[groups[in_group]])
            variances[in_group] = noise * (1 + slopes) ** 2 + rest
        return draws, variances, in_group

    def shift_variances(self, groups: NDArray) -> NDArray:
        """Return the variance of the shift of all who played in each group."""
        if self.cells is None:
            return np.zeros(len(groups))
        return self.scales["group_scale"] ** 2 / self.cells.sizes[groups]

    def board(self, time: float | None, group: int | None) -> NDArray:
        """Return draws of all strengths, a row each. None is the end, or overall."""
        draws, history = self.draws["strengths"], self.history
        if time is None and group is None:
            return draws
        n, times, n_past = draws.shape[1], np.zeros(1), np.zeros(1, np.int64)
        if history is not None:
            times[0] = history.timeline.ends[-1] if time is None else time
            n_past = history.timeline.n_begun(times)
        groups = None if group is None else np.full(n, group)
        where = np.arange(n), times.repeat(n), n_past.repeat(n), groups
        rows, variances, in_group = self.believe(*where)
        z = balanced_normals(len(draws), n + 1, np.random.default_rng(0))
        noise = z[:, 1:] * np.sqrt(variances)
        if groups is not None:
            noise += z[:, :1] * np.sqrt(self.shift_variances(groups)) * in_group
        out = rows.T + noise
        return out - out.mean(axis=1, keepdims=True) + out.mean()

    def _move(
        self,
        history: History,
        players: NDArray,
        times: NDArray,
        n_past: NDArray,
        draws: NDArray,
        variances: NDArray,
    ) -> None:
        """Take `draws` and `variances`, in place, from the last date to `times`."""
        line, drifting = history.timeline, self.scales["drift_scale"] ** 2
        ahead = times - line.ends[-1]
        if (rows := (players >= 0) & (ahead > 0)).any():
            kept = np.exp(-ahead[rows] / history.reversion)
            rests = history.rests.T[players[rows]]
            draws[rows] = rests + kept[:, None] * (draws[rows] - rests)
            variances[rows] = drifting * (1 - kept**2)
        if (rows := (players >= 0) & (ahead < 0)).any():
            where = players[rows], times[rows], n_past[rows]
            means, at_knots, unexplained = history.past(*where, self.effects)
            draws[rows] = means[:, None]
            variances[rows] = at_knots * _uncentring(len(history.levels))
            variances[rows] += drifting * unexplained
        if (rows := players == STRANGER).any():
            standing = line.standing(players[rows], times[rows], n_past[rows])
            draws[rows] = history.origin + (self.effects @ standing).T
            variances[rows] = drifting


def _uncentring(n: NDArray | int) -> NDArray:
    """Return what makes up the variance that n independent values lose when centred."""
    return n / np.maximum(n - 1, 1)


def forecast(
    strengths: Strengths, odds: Odds, corrections: NDArray, contests: Contests
) -> NDArray:
    """Return probabilities by (contest, grade). The times are not periods here."""
    n_draws = len(strengths.draws["strengths"])
    # Fixed quantiles, taken with both signs, stand for whatever is normal noise.
    errors = ndtri((0.5 + _GOLDEN * np.arange(n_draws)) % 1)
    out = np.empty((len(contests.times), len(odds.grades)))
    for rows in blocks(len(out), n_draws):
        edges, variances, terms = edges_of(strengths, contests.select(rows))
        edges += (terms @ corrections)[:, None]
        if variances.any():
            shifts = np.sqrt(variances) * errors
            out[rows] = odds.chances(edges + shifts) + odds.chances(edges - shifts)
            out[rows] /= 2
        else:
            out[rows] = odds.chances(edges)
    return out


def edges_of(strengths: Strengths, contests: Contests) -> tuple[NDArray, ...]:
    """Return, by contest, draws of its edge, the variance of further noise, and terms.

    With time, a forecast's edge is corrected by a sum of the terms: the difference in
    strength, the differences in standing, and those again as far as they have gone
    stale. They are 0 for a date within the training data.
    """
    (lineups, covariates, times, groups), draws = contests, strengths.draws
    line = None if strengths.history is None else strengths.history.timeline
    n_past, (n_draws, n) = np.zeros(len(times), np.int64), draws["strengths"].shape
    if line is not None:
        # Within the training data, a contest is not yet part of the players' record.
        n_past = line.ends.searchsorted(times) + (times == line.ends[-1])
    edges, standing = np.zeros((len(times), n_draws)), np.zeros((2, len(times)))
    variances, members = np.zeros((2, len(times)))
    for add, side in zip((np.add, np.subtract), lineups, strict=True):
        for players in side:
            rows, noise, in_group = strengths.believe(players, times, n_past, groups)
            add(edges, rows, out=edges)
            add(members, in_group, out=members)
            variances += noise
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
    variances = (variances + members**2 * strengths.shift_variances(groups))[:, None]
    # A stranger's level is a draw from the prior, less the mean of n others.
    first, second = (lineups == STRANGER).sum(axis=1)
    if (unknown := first + second + (first - second) ** 2 / n).any():
        scale = draws.get("prior_scale", strengths.scales["prior_scale"])
        variances = variances + unknown[:, None] * scale**2
    return edges, variances, terms

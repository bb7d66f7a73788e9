"""A fitted model's belief about any player's strength, at any time and in any group."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._linear import balanced_normals
from skpref.choice._bradley_terry._contests import ABSENT, STRANGER
from skpref.choice._bradley_terry._groups import Cells
from skpref.choice._bradley_terry._history import History
from skpref.choice._bradley_terry._inference import Estimate
from skpref.choice._bradley_terry._structure import Structure


class Belief(NamedTuple):
    """Strengths as a row of `draws` each, plus normal noise with these `variances`.

    Those `in_group` also share their group's shift.
    """

    draws: NDArray
    variances: NDArray
    in_group: NDArray


class Strengths(NamedTuple):
    """The pooled `draws` by name, all `scales`, and moments for times and groups."""

    draws: dict[str, NDArray]
    scales: dict[str, float]
    history: History | None
    cells: Cells | None

    @classmethod
    def of(cls, model: Structure, estimate: Estimate, rng: Generator) -> "Strengths":
        """Name the draws, with strengths at the last date and of mean zero."""
        mean, spread, which, draws, varying, scales = estimate
        blocks, line, n = model.blocks, model.timeline, model.n_players
        named, first = {}, len(which) - blocks.size
        for name, block in list(blocks.blocks.items())[2:]:
            part = draws[:, first + blocks[name].start : first + blocks[name].stop]
            named[name] = part.reshape(len(draws), *block.shape) * block.unit
        strengths = rests = named.pop("levels")
        if line is not None:
            end = np.arange(n), np.full(n, line.ends[-1]), np.full(n, len(line.ends))
            rests += np.c_[named["newcomer"], named["absence"]] @ line.standing(*end)
            near = line.neighbours(*end, scales["drift_time"])
            strengths = balanced_normals(len(draws), n, rng)
            strengths *= scales["drift_scale"] * np.sqrt(near.unexplained)
            strengths += rests + near.on_before * draws[:, :n]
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
        if line is not None and spread is not None:
            rests -= shifts[:, None]
            origin = -float(shifts.mean())
            history = History.of(
                model, mean, spread, rests, origin, scales["drift_time"]
            )
        if model.n_groups and spread is not None:
            cells = Cells.of(model, mean, spread)
        return cls({"strengths": strengths} | named | varying, scales, history, cells)

    @property
    def effects(self) -> NDArray:
        """Draws of the effects of being new and of being absent."""
        return np.c_[self.draws["newcomer"], self.draws["absence"]]

    def believe(
        self, players: NDArray, times: NDArray, n_past: NDArray, groups: NDArray | None
    ) -> Belief:
        """Describe players at `times`, after `n_past` periods, in `groups` or overall.

        A group of -1 is a new one. An absent player has the strength 0, and a stranger
        gets the prior's mean, but not its variance.
        """
        known = players >= 0
        draws = self.draws["strengths"].T[players.clip(0)] * known[:, None]
        variances, in_group = np.zeros(len(players)), np.zeros(len(players), bool)
        if self.history is not None:
            self._move(self.history, players, times, n_past, draws, variances)
        if self.cells is not None and groups is not None:
            cells = self.cells.find(players, groups)
            in_group = cells >= 0
            variances += self.scales["group_scale"] ** 2 * (
                ~in_group & (players != ABSENT)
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
        return Belief(draws, variances, in_group)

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
        belief = self.believe(np.arange(n), times.repeat(n), n_past.repeat(n), groups)
        z = balanced_normals(len(draws), n + 1, np.random.default_rng(0))
        noise = z[:, 1:] * np.sqrt(belief.variances)
        if groups is not None:
            noise += z[:, :1] * np.sqrt(self.shift_variances(groups)) * belief.in_group
        out = belief.draws.T + noise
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
            means, spread, unexplained = history.past(*where, self.effects)
            draws[rows] = means[:, None]
            variances[rows] = spread * _uncentring(len(history.levels))
            variances[rows] += drifting * unexplained
        if (rows := players == STRANGER).any():
            standing = line.standing(players[rows], times[rows], n_past[rows])
            draws[rows] = history.origin + (self.effects @ standing).T
            variances[rows] = drifting


def _uncentring(n: NDArray | int) -> NDArray:
    """Return what makes up the variance that n independent values lose when centred."""
    return n / np.maximum(n - 1, 1)

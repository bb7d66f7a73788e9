"""The parameters behind some contests: their layout, their design and their prior.

A player's strength in a contest is a lasting level, plus a drift at that time, plus a
deviation in that group (a "cell"), plus the effects of being new or long absent.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._data._rows import group_rows
from skpref._sampling._posterior import Block, Blocks
from skpref._sampling._propagation import LatentModel
from skpref.choice._bradley_terry._contests import Tally
from skpref.choice._bradley_terry._design import shape_members
from skpref.choice._bradley_terry._sites import Results
from skpref.choice._bradley_terry._timeline import Timeline
from skpref.choice._model import EFFECT_SCALE

# With time, a cell joins its player's block if it holds this share of their contests.
# Each one that does adds an entry to the factor for every knot.
_LARGE_CELL = 1 / 32
# The cavities of a group with at most this many cells and contests are found jointly.
_TINY_CELLS, _TINY_CONTESTS = 16, 64
# The standard deviation of the logarithm of the time to revert, around half the span.
_REVERSION_DEVIATION = 1.5


class Structure:
    """The edges ``[signs, dense.T] @ x`` of a `tally`, whose times are periods.

    `effects` are the blocks of its covariates. `periods` holds their first and last
    times, or is None for strengths that stand still.
    """

    def __init__(
        self,
        tally: Tally,
        n_players: int,
        n_groups: int,
        periods: tuple[NDArray, NDArray] | None,
        effects: dict[str, Block | None],
    ) -> None:
        self.tally, self.n_players, self.n_groups = tally, n_players, n_groups
        contests, totals = tally.contests, tally.totals
        rows, players, signs = contests.appearances()
        columns, dense, width = [], [], 0
        self.timeline, self.cells = None, np.empty(0, np.int64)
        if periods is not None:
            when = contests.times[rows]
            line, knots = Timeline.of(*periods, players, when, totals[rows])
            before = line.standing(line.players, line.ends[line.periods], line.periods)
            dense += [np.bincount(rows, signs * x[knots]) for x in before]
            self.timeline, width = line, len(line.keys)
            columns.append(knots)
        if n_groups:
            keys = players * n_groups + contests.groups[rows]
            examples, cells = group_rows(keys)
            self.cells, self.cell_weights = (
                keys[examples],
                np.bincount(cells, totals[rows]),
            )
            columns.append(width + cells)
        if (surplus := contests.surplus()).any():
            dense.append(surplus)
        self.blocks = Blocks(
            drift=Block((range(width),)),
            cells=Block((self.cells,)),
            levels=Block((range(n_players),)),
            newcomer=None if periods is None else Block(),
            absence=None if periods is None else Block(),
            extra_player=Block() if surplus.any() else None,
            **effects,
            shapes=Block((shape_members(tally.grades),)),
        )
        columns.append(self.blocks["levels"].start + players)
        starts = np.r_[0, np.bincount(rows).cumsum()] * len(columns)
        entries = signs.repeat(len(columns)), np.transpose(columns).ravel(), starts
        self.signs = sparse.csr_array(
            entries, (len(totals), self.blocks["levels"].stop)
        )
        self.signs.sum_duplicates()
        self.dense = (
            np.vstack([*dense, contests.covariates]) if dense else contests.covariates
        )

    @property
    def is_static(self) -> bool:
        """Whether each player has one strength."""
        return self.timeline is None and not self.n_groups

    def scaled(self) -> dict[str, slice]:
        """Return the parameters whose prior has each scale."""
        blocks, line = self.blocks, self.timeline
        end = blocks["levels" if line is None else "absence"].stop
        out = {"prior_scale": slice(blocks["levels"].start, end)}
        out |= {} if line is None else {"drift_scale": blocks["drift"]}
        return out | ({"group_scale": blocks["cells"]} if self.n_groups else {})

    def hyperpriors(self) -> dict[str, tuple[float, float]]:
        """Return the mean and deviation of the log of each scale, and of the time."""
        out = dict.fromkeys(self.scaled(), (0.0, 1.0))
        if (line := self.timeline) is not None:
            span = (line.ends[-1] - line.starts[0]) or 1.0
            out["drift_time"] = math.log(span / 2), _REVERSION_DEVIATION
        return out

    def deviations(self, scales: dict[str, float]) -> NDArray:
        """Return each parameter's standard deviation under the prior."""
        out = np.full(self.blocks.size, EFFECT_SCALE)
        for name, where in self.scaled().items():
            out[where] = scales[name]
        # The odds of wide margins fall steeply, so their prior widens with them.
        grades = self.tally.grades
        steps = abs(grades) / grades[0] - 1
        out[self.blocks["shapes"]] *= (shape_members(grades) * steps).max(1).clip(1)
        return out

    def root(self, scales: dict[str, float]) -> sparse.csr_array:
        """Return the matrix that turns draws from the prior into standard normals."""
        inverse, size = 1 / self.deviations(scales), self.blocks.size
        if self.timeline is None:
            return sparse.diags_array(inverse, format="csr")
        drift, rest = (
            self.timeline.root(scales["drift_time"]),
            self.blocks["drift"].stop,
        )
        entries = (
            np.r_[drift.data / scales["drift_scale"], inverse[rest:]],
            np.r_[drift.indices, rest:size],
            np.r_[drift.indptr, drift.nnz + 1 + np.arange(size - rest)],
        )
        return sparse.csr_array(entries, (size, size))

    def start(self) -> NDArray:
        """Return equal strengths, with the odds of the grades as they occurred."""
        point, grades = np.zeros(self.blocks.size), self.tally.grades
        counts = self.tally.counts.sum(axis=0)
        narrowest = counts[abs(grades) == grades[0]].mean()
        members = shape_members(grades)
        ratios = (members @ counts / members.sum(axis=1) + 0.5) / (narrowest + 0.5)
        point[self.blocks["shapes"]] = np.log(ratios)
        return point

    def latent_model(self) -> LatentModel:
        """Describe the model for expectation propagation. Each player is a block."""
        n, line = self.n_players, self.timeline
        owners, groups = np.divmod(self.cells, max(self.n_groups, 1))
        cells = joint = owners
        if self.n_groups:
            if line is not None:
                shares = (
                    self.cell_weights / np.bincount(owners, self.cell_weights)[owners]
                )
                cells = np.where(
                    shares < _LARGE_CELL, n + np.arange(len(owners)), owners
                )
            tiny = np.bincount(groups) <= _TINY_CELLS
            tiny &= (
                np.bincount(self.tally.contests.groups, self.tally.totals)
                <= _TINY_CONTESTS
            )
            joint = np.where(tiny[groups], n + len(owners) + groups, cells)
        knots = np.empty(0, np.int64) if line is None else line.players
        blocks = (np.r_[knots, x, :n] for x in (cells, joint))
        match, steepness = Results.of(self.tally).match, self.tally.grades.max()
        return LatentModel(self.signs, self.dense, match, steepness, *blocks)

    def centre(self, deviations: NDArray, reversion: float) -> NDArray:
        """Remove from each column, in place, the shifts that no contest can show.

        Those are of all levels, of all players' drift at a time, and within a group.
        """
        blocks, line = self.blocks, self.timeline
        shifts = deviations[blocks["levels"]].mean(axis=0)
        deviations[blocks["levels"]] -= shifts
        if "extra_player" in blocks.slices:
            deviations[blocks["extra_player"]] += shifts
        if line is not None:
            drifts = deviations[blocks["drift"]]
            drifts -= line.total_drift(drifts, reversion)[line.periods] / self.n_players
        if self.n_groups:
            cells, groups = deviations[blocks["cells"]], self.cells % self.n_groups
            shares = 1 / np.bincount(groups)[groups]
            means = sparse.csc_array((shares, groups, np.arange(len(groups) + 1)))
            cells -= (means @ cells)[groups]
        return deviations

    def kept(self) -> NDArray:
        """Return the share of each parameter that `centre` leaves it."""
        out, groups = np.ones(self.blocks.size), self.cells % max(self.n_groups, 1)
        out[: self.signs.shape[1]] -= 1 / self.n_players
        out[self.blocks["cells"]] = 1 - 1 / np.bincount(groups)[groups]
        return out

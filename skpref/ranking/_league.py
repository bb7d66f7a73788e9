"""A league: players whose strengths meet, in contests or in races, and may drift.

A player's strength on one occasion is a lasting level, plus a drift at that time, plus
the effects of being new or long absent (see `_sampling._drift`), plus any "cells", such
as a deviation in one group. `League` has that prior, and finds the posterior by a chain
or by the normal approximation. `LeagueMixin` is the estimator's side of it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import ndtri
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skpref._data._dates import Dated, as_given, read_times
from skpref._parallel import run_task
from skpref._sampling import _metric
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import ENOUGH_DRAWS, Sample, SamplerMixin, draw_seeds
from skpref._sampling._density import Density
from skpref._sampling._draws import Draws
from skpref._sampling._drift import History, Timeline
from skpref._sampling._posterior import Block, Blocks, Factor, Posterior, Prior
from skpref._sampling._propagation import Approximation, Propagation, Search
from skpref._sampling._sparse import Covariance, SparseMetric, balanced_normals
from skpref._validation import check_real, warn
from skpref.ranking._base import needs

# However many the players, the approximation makes at least this many draws.
_LEAST_DRAWS = 200
# With at most this many results, a cell is tiny, and a player hardly shows the scale.
_TINY_CELL, _SELDOM = 8, 3


class Beliefs(NamedTuple):
    """The pooled `draws` by name, with strengths at the last date, and the `scales`.

    `mean` is that of all parameters, and `covariance` theirs once centred.
    """

    draws: dict[str, NDArray]
    scales: dict[str, float]
    mean: NDArray
    covariance: Covariance
    history: History | None = None


class League(ABC):
    """The predictors ``[signs, dense.T] @ x``, with their `weights`, and x's prior.

    `appearances` has the predictor, the player and the sign of all who took part.
    `periods` is what `periods_of` makes of the predictors' times, or None. `cells` has,
    by the name of a scale, each appearance's cell from 0, or -1 if it has none.
    `effects` are the last blocks: those of the `covariates`, and then any shapes.

    The `scales` that are not `fixed` are learned, and `hyperpriors` has the mean and
    the deviation of the logarithm of each of those.
    """

    # The prior deviation of an effect, and the most strengths that may be drawn.
    effect_scale: ClassVar[float]
    most_strengths: ClassVar[int]
    # The size of predictor that does what 1 does in a plain contest.
    unit = 1.0

    def __init__(
        self,
        appearances: tuple[NDArray, NDArray, NDArray],
        weights: NDArray,
        periods: tuple[NDArray, ...] | None,
        cells: dict[str, NDArray],
        covariates: NDArray,
        effects: dict[str, Block | None],
        fixed: dict[str, float],
    ) -> None:
        rows, players, signs = appearances
        self.n_players, self.weights = int(players.max()) + 1, weights
        self.timeline, self.dense, everyone = None, covariates, range(self.n_players)
        if periods is not None:
            numbers, starts, ends = periods
            when = numbers[rows]
            line, knots = Timeline.of(starts, ends, players, when, weights[rows])
            before = line.standing_at(np.arange(len(line.keys)), after=False)
            standing = [np.bincount(rows, signs * x[knots]) for x in before]
            self.timeline, self.dense = line, np.vstack([*standing, covariates])
            cells = {"drift_scale": knots} | cells
            effects = {"newcomer": Block(), "absence": Block(), **effects}
        self.is_static, self.fixed = not cells, fixed
        # The parameters whose draws are kept: each player's last knot, and these.
        lasting = {"levels": Block((everyone,)), **effects}
        last = None if periods is None else Block((everyone,))
        self.reported_blocks = Blocks(drift=last, **lasting)
        varying = {name: Block((range(x.max() + 1),)) for name, x in cells.items()}
        self.blocks = blocks = Blocks(**varying, **lasting)
        levels = blocks["levels"]
        end = levels.stop if periods is None else blocks["absence"].stop
        self.scaled = {"prior_scale": slice(levels.start, end)}
        self.scaled |= {name: blocks[name] for name in cells}

        columns = [np.where(x < 0, -1, blocks[k].start + x) for k, x in cells.items()]
        places = np.transpose([*columns, levels.start + players]).ravel()
        firsts = np.r_[0, np.bincount(rows).cumsum()] * len(self.scaled)
        entries = signs.repeat(len(self.scaled)) * (places >= 0), places.clip(0), firsts
        self.signs = sparse.csr_array(entries, (len(weights), levels.stop))
        self.signs.sum_duplicates()
        self.signs.eliminate_zeros()  # Of copies on both sides, and of absent cells.

        priors = dict.fromkeys(self.scaled, (0.0, 1.0))
        guesses = dict.fromkeys(cells, self.unit / 2) | {"prior_scale": self.unit}
        if self.timeline is not None:
            priors["drift_time"] = self.timeline.reversion_prior()
            guesses["drift_time"] = math.exp(priors["drift_time"][0])
        self.hyperpriors = {k: x for k, x in priors.items() if k not in fixed}
        self.scales = guesses | fixed

    @abstractmethod
    def takes_a_chain(self, insist: bool, n_draws: int) -> bool:
        """Tell whether a chain is quick or, if users `insist`, refuse a huge one."""

    @abstractmethod
    def likelihood(self, signs: sparse.csr_array) -> Density:
        """Describe the results for a chain, whose coordinates have these `signs`."""

    @abstractmethod
    def approximate(self, stop: NDArray) -> tuple[Self, Approximation]:
        """Return the league, amended if its fit calls for that, and the fit."""

    @property
    def seldom_play(self) -> bool:
        """Whether the players' results hardly show the scale of their strengths."""
        return self.is_static and np.median(self.weights @ abs(self.signs)) <= _SELDOM

    def reported(self) -> NDArray:
        """Return the parameters of `reported_blocks`."""
        rest = np.arange(self.blocks["levels"].start, self.blocks.size)
        return rest if self.timeline is None else np.r_[self.timeline.last_knots, rest]

    def deviations(self, scales: dict[str, float]) -> NDArray:
        """Return each parameter's standard deviation under the prior."""
        out = np.full(self.blocks.size, self.effect_scale)
        for name, where in self.scaled.items():
            out[where] = scales[name]
        return out

    def root(self, scales: dict[str, float]) -> sparse.csr_array:
        """Return the matrix that turns draws from the prior into standard normals."""
        if self.timeline is None:
            return sparse.diags_array(1 / self.deviations(scales), format="csr")
        return self.timeline.root(scales["drift_time"], self.deviations(scales))

    def centre(self, deviations: NDArray) -> NDArray:
        """Remove from each column, in place, the shifts that no result can show.

        Those are of all levels, and of all players' drift at a time.
        """
        levels, line = deviations[self.blocks["levels"]], self.timeline
        levels -= levels.mean(axis=0)
        if line is not None:
            drifts = deviations[self.blocks["drift_scale"]]
            totals = line.total_drift(drifts, self.scales["drift_time"])
            drifts -= totals[line.periods] / self.n_players
        return deviations

    def kept(self) -> NDArray:
        """Return the share of each parameter that `centre` leaves it."""
        out = np.ones(self.blocks.size)
        for name in self.blocks.slices.keys() & {"drift_scale", "levels"}:
            out[self.blocks[name]] -= 1 / self.n_players
        return out

    def learn(
        self, fit: Propagation, stop: NDArray, hidden: Collection[str] = ()
    ) -> Approximation:
        """Move `scales` to where the data make them most probable, and `fit` with them.

        For the scales that are `hidden`, see `Search.run`.
        """
        names = list(self.hyperpriors)

        def at(logs: NDArray) -> dict[str, float]:
            return self.scales | dict(zip(names, np.exp(logs).tolist(), strict=True))

        priors = np.reshape([*self.hyperpriors.values()], (-1, 2))
        search = Search(fit, lambda logs: self.root(at(logs)), priors, stop)
        places = [i for i, name in enumerate(names) if name in hidden]
        approximation = search.run(np.log([self.scales[x] for x in names]), places)
        self.scales = at(approximation.logs)
        return approximation

    def by_approximation(
        self, found: Approximation, n_draws: int, rng: Generator, stop: NDArray
    ) -> Beliefs:
        """Draw from the approximation, with the uncertainty of its scales."""
        which, kept = self.reported(), self.kept()
        covariance = found.fit.precision.covariance(self.centre, kept, rng, stop)
        shifts = self.centre(found.shifts.copy()).astype(covariance.columns.dtype)
        covariance = covariance._replace(columns=np.c_[shifts, covariance.columns])
        z = balanced_normals(n_draws, covariance.columns.shape[1], rng)
        draws = covariance.draw_within(which, n_draws, rng)
        draws /= kept[which].clip(0.5) ** 0.5  # They will be centred once more.
        draws += z @ covariance.columns[which].T
        draws += found.fit.mean[which]
        errors = z[:, : len(found.logs)] @ found.root.T
        if self.hyperpriors and self.seldom_play:
            # Strengths then move in step with the scale, and not with its logarithm.
            draws += (np.expm1(errors) - errors) * shifts[which, 0] / found.root
        named = self.reported_blocks.split(draws)
        named.update(zip(self.hyperpriors, np.exp(found.logs + errors).T, strict=True))
        beliefs = Beliefs(named, self.scales, found.fit.mean, covariance)
        return self.at_last(beliefs, rng)

    def by_chain(
        self, found: Approximation | None, proposal: str
    ) -> tuple[Callable, Callable[[Sample], Beliefs]]:
        """Return how to build a chain, from any fit `found`, and how to read a sample.

        It samples the scale that matters most, if that can be done: the cells', else
        the drift's, else the levels'.
        """
        size, line, scaled = self.blocks.size, self.timeline, self.scaled
        start = np.zeros(size) if found is None else found.fit.mean.copy()
        cells = [name for name in scaled if name not in ("prior_scale", "drift_scale")]
        played = self.weights @ abs(self.signs)
        large = any(np.median(played[scaled[name]]) > _TINY_CELL for name in cells)
        # The chain samples a scale only with a dense or a diagonal metric.
        in_blocks = size > _metric.MAX_DENSE and (large or line is not None)
        order = [] if in_blocks else [*cells, "drift_scale", "prior_scale"]
        learned = [name for name in order if name in self.hyperpriors]
        sampled: dict = dict.fromkeys(learned[:1], "sample")
        signs, structures, from_steps, metric = self.signs, {}, None, None
        if line is not None:
            drift = scaled["drift_scale"]
            root = line.root(self.scales["drift_time"], np.ones(drift.stop))
            if in_blocks:
                structures["drift_scale"] = (root.T @ root).tocsr()
            else:  # The chain moves the drift's innovations, which are independent.
                from_steps = np.tril(np.linalg.inv(root.toarray()))
                moved = signs[:, drift] @ sparse.csr_array(from_steps)
                signs = sparse.hstack([moved, signs[:, drift.stop :]], format="csr")
                start[drift] = root @ start[drift]
        if in_blocks and found is not None:
            metric = partial(_given, found.fit.precision.metric)
        factors = [
            Factor(where, self.scales[name], sampled.get(name), structures.get(name))
            for name, where in scaled.items()
        ]
        deviations, rest = self.deviations(self.scales), scaled["prior_scale"].stop
        factors += [Factor(slice(i, i + 1), deviations[i]) for i in range(rest, size)]
        density = Posterior([self.likelihood(signs)], Prior(size, factors), metric)

        def read(sample: Sample) -> Beliefs:
            pooled = sample.draws.reshape(-1, sample.draws.shape[2])
            draws, which = pooled[:, :size], self.reported()
            if from_steps is not None:
                draws[:, drift] = draws[:, drift] @ from_steps.T
            mean, columns = draws.mean(axis=0), np.empty((size, 0))
            if not self.is_static:
                columns = self.centre((draws - mean).T)
                draws = mean[which] + columns[which].T
                columns /= np.sqrt(len(draws))
            named = self.reported_blocks.split(draws)
            named |= {name: pooled[:, -1].copy() for name in sampled}
            scales = self.scales | {name: float(named[name].mean()) for name in sampled}
            rng = np.random.default_rng([sample.seed, 1])
            return self.at_last(Beliefs(named, scales, mean, Covariance(columns)), rng)

        levels = self.blocks["levels"]
        return partial(build_chain, density, start, proposal, levels), read

    def at_last(self, beliefs: Beliefs, rng: Generator) -> Beliefs:
        """Turn draws of `reported_blocks` into centred strengths at the last date."""
        (draws, scales, mean, covariance, _), line = beliefs, self.timeline
        strengths, n, history = draws.pop("levels"), self.n_players, None
        if line is not None:
            scale, reversion = scales["drift_scale"], scales["drift_time"]
            end = np.arange(n), np.full(n, line.ends[-1]), np.full(n, len(line.ends))
            effects = np.c_[draws["newcomer"], draws["absence"]]
            rests = strengths + effects @ line.standing(*end)
            _, _, kept, _, unexplained = line.neighbours(*end, reversion)
            noise = balanced_normals(len(rests), n, rng) * scale * np.sqrt(unexplained)
            strengths = rests + kept * draws.pop("drift") + noise
        shifts = strengths.mean(axis=1, keepdims=True)
        if "extra_player" in draws:  # The worth of one more, of average strength.
            draws["extra_player"] += shifts[:, 0]
        if line is not None:
            each, origin = sparse.eye_array(len(mean), format="csr"), -shifts.mean()
            levels, knots = each[self.blocks["levels"]], np.arange(len(line.keys))
            own, standing = levels[line.players], line.standing_at(knots, after=True)
            first = self.blocks["newcomer"].start
            whole = own + each[knots] + sparse.csr_array(standing.T) @ each[first:][:2]
            others = whole, own, whole[np.roll(knots, -1)]
            history = History(
                line,
                levels @ mean + origin,
                covariance.covariances(levels, levels),
                mean[knots],
                np.array([covariance.covariances(whole, x) for x in others]),
                rests - shifts,
                effects,
                float(origin),
                scale,
                reversion,
            )
        draws = {"strengths": strengths - shifts} | draws
        return beliefs._replace(draws=draws, history=history)


def _given(metric: SparseMetric, *_: object) -> SparseMetric:
    return metric


class LeagueMixin(SamplerMixin):
    """Fits a `League`, and keeps as plain arrays what is needed for other dates."""

    # What to do if the chain has not converged, and if the approximation has not.
    _REMEDIES: ClassVar[tuple[str, str]]

    inference: str
    _dated: Dated
    _history: dict | None = None

    def _infer(self, league: League, proposal: str = "auto") -> None:
        """Find and store the posterior, in the way that `inference` says."""
        auto, n_draws = self.inference == "auto", self.n_chains * self.n_iter
        approximation, self.inference_ = None, "laplace"
        if self.inference != "laplace" and league.takes_a_chain(not auto, n_draws):
            if not league.is_static:
                league, approximation = run_task(league.approximate)
            build, read = league.by_chain(approximation, proposal)
            work = league.signs.nnz + league.dense.size
            sample = self._sample(build, lambda x: self._store(league, read(x)), work)
            # Independent proposals are chosen only where they are known to work.
            doubt = auto and n_draws >= ENOUGH_DRAWS and self.proposal_ == "hmc"
            if not doubt or self._has_converged:
                self.inference_ = "mcmc"
                self._report(sample, self._REMEDIES[0])
        if self.inference_ == "laplace":
            if approximation is None:
                league, approximation = run_task(league.approximate)
            rng = np.random.default_rng(draw_seeds(self.random_state, 1))
            affordable = max(league.most_strengths // league.n_players, _LEAST_DRAWS)
            n_iter = min(self.n_iter, math.ceil(affordable / self.n_chains))
            request = approximation, self.n_chains * n_iter, rng
            self._store(league, run_task(league.by_approximation, *request))
            self.proposal_, self.n_divergences_ = None, 0  # There was no chain.
            self.acceptance_rate_ = self.rhat_ = self.ess_ = np.nan
        if approximation is not None and not approximation.settled:
            warn(
                "The normal approximation, which also learns scales, did not settle. "
                + self._REMEDIES[1],
                ConvergenceWarning,
            )

    def _store(self, league: Any, beliefs: Beliefs) -> Draws:
        """Keep the `beliefs` as plain arrays, and return the draws to diagnose."""
        draws, self._scales, _, _, history = beliefs
        self.posterior_ = {
            k: x.reshape(self.n_chains, -1, *x.shape[1:]) for k, x in draws.items()
        }
        self._history = None if history is None else history.store()
        self.drift_scale_ = self._scales.get("drift_scale", 0.0)
        self.drift_time_ = self._scales.get("drift_time", np.inf)
        return self._draws

    def _load_history(self, what: str = "at") -> History:
        check_is_fitted(self)
        if self._history is None:
            raise ValueError(needs(what, "time"))
        return History.load(self._history)

    def _read_at(self, at: Any, event: str) -> tuple[float, NDArray]:
        """Return the time `at`, or else the last, and who had played by then."""
        line = self._load_history().timeline
        times = line.ends[-1:] if at is None else read_times([at], "at", self._dated)[0]
        if (time := times[0]) < line.starts[0]:
            first = as_given(line.starts[:1], self._dated)[0]
            raise ValueError(f"at is {at}, before the first {event}, at {first}.")
        return time, np.bincount(line.players, line.starts[line.periods] <= time) > 0

    def _careers(
        self, history: History, wanted: NDArray, names: pd.Index, interval: float
    ) -> pd.DataFrame:
        """Tabulate the strength of each `wanted` player whenever they played."""
        share = check_real("interval", interval, 0, 1, ends="()")
        line = history.timeline
        turns = pd.Index(wanted).get_indexer(line.players)
        knots = turns.argsort(kind="stable")[(turns < 0).sum() :]
        players, periods = line.players[knots], line.periods[knots]
        means, variances, _ = history.past(players, line.ends[periods], periods + 1)
        reach = ndtri((1 + share) / 2) * np.sqrt(variances)
        times = as_given(line.ends[periods], self._dated)
        table = pd.DataFrame({names.name: names[players], "time": times})
        ends = {"strength_lower": means - reach, "strength_upper": means + reach}
        return table.assign(strength=means, **ends)

"""Races over time: the parameters, and their posterior by approximation or by a chain.

The prior is that of `_sampling._drift`. The normal approximation wants one predictor
for each site, but a result ties a whole field together. So each runner in a race gets a
site, and each race a free offset, which leaves only its differences to be learned.
The slopes are then exact, and the curvature between two runners is taken to be a
product. Both are averaged over the uncertainty of the strengths (Opper and Archambeau
2009), which moves the fit from the mode to about the mean.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import hadamard

from skpref._data._ballots import Ballots
from skpref._data._rows import group_lists, group_rows
from skpref._sampling import _metric
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Chain, Sample
from skpref._sampling._drift import History, Timeline, periods_of
from skpref._sampling._posterior import Block, Blocks, Factor, Posterior, Prior
from skpref._sampling._propagation import (
    Approximation,
    Hyperprior,
    LatentModel,
    Sites,
    fit_approximation,
)
from skpref._sampling._sparse import Covariance
from skpref.ranking._plackett_luce._damped import (
    DAMPING_SCALE,
    DampedLikelihood,
    Stages,
    evaluate_stages,
    with_damping,
)

# The prior deviation of a race's offset, and a site's least curvature for each voter.
_FREE, _FLAT = 100.0, 1e-6
# Sites are averaged over strengths one deviation up or down, in balanced patterns.
_PATTERNS = np.r_[hadamard(4), -hadamard(4)]
# The most that damping="auto" learns. The likelihood of whole orders is mostly that of
# the back, and may ask for more: strengths then spread until no outsider can win.
# This value forecast the winners of Formula One's races of 2012 to 2018 best.
_MOST_AUTO = 0.75
# A result is unlikely to recur by chance if its field has this many more places than
# it has results on that date.
_SPARE_PLACES = 3
# A chain takes seconds up to this many parameters, and options in all choices.
_QUICK_SIZE, _QUICK_OPTIONS = 150, 3000
# The approximation draws at most this many strengths, but at least this many a runner.
_MAX_STRENGTHS, _LEAST_DRAWS = 2**22, 200


class Beliefs(NamedTuple):
    """The pooled `draws` by name, with strengths at the last date, and the `scales`."""

    draws: dict[str, NDArray]
    scales: dict[str, float]
    history: History


def fit_season(
    ballots: Ballots,
    voters: NDArray,
    times: NDArray,
    damping: float | str,
    fixed: dict[str, float],
    stop: NDArray,
) -> tuple["Season", Approximation]:
    """Return the model of some distinct races, and its approximation."""
    if "drift_scale" not in fixed:
        voters = _without_copies(ballots, voters, times)
    make = partial(Season, ballots, voters, times, fixed)
    if damping == "auto":
        season = make(_MOST_AUTO)
        approximation = season.approximate(stop)
        if season.pull > _MOST_AUTO / DAMPING_SCALE**2:  # It outweighs the prior's.
            return season, approximation
    season = make(None if isinstance(damping, str) else float(damping))
    return season, season.approximate(stop)


def _without_copies(ballots: Ballots, voters: NDArray, times: NDArray) -> NDArray:
    """Count once each result that recurs on its date, if chance cannot explain that.

    A drift would take copies for huge form on the day, and grow without end. Separate
    trials, such as the voters of a poll, give one field many results. Copies give it
    few for the length of the race, or never more than one.
    """
    fields = ballots.forms()
    _, meetings = group_rows(times, group_lists(fields.starts, fields.items)[1])
    n_results = np.bincount(meetings)[meetings]
    few = n_results + _SPARE_PLACES <= ballots.n_blocks
    return np.where(few | (n_results.max() == 1), voters.clip(max=1), voters)


class Season:
    """Races at `times`. Each alternative of the `ballots` must be in one of them.

    `damping` is None if it is learned, and so are the scales that are not `fixed`.
    """

    def __init__(
        self,
        ballots: Ballots,
        voters: NDArray,
        times: NDArray,
        fixed: dict[str, float],
        damping: float | None,
    ) -> None:
        self.damping, self.fixed = damping, fixed
        self.n_runners = ballots.n_alternatives
        runners, slots = ballots.items.astype(np.int64), np.arange(len(ballots.items))
        self.races = races = np.arange(len(voters)).repeat(ballots.lengths)
        self.voters, (periods, starts, ends) = voters[races], periods_of(times)
        line, knots = Timeline.of(starts, ends, runners, periods[races], self.voters)
        self.timeline = line
        self.stages = Stages.of(ballots, voters)._replace(items=slots)
        self.blocks = blocks = Blocks(
            drift=Block((line.keys,)),
            offsets=Block((voters,)),
            levels=Block((range(self.n_runners),)),
            newcomer=Block(),
            absence=Block(),
            damping=Block() if damping is None else None,
        )
        offsets, levels = blocks["offsets"].start, blocks["levels"].start
        columns = np.r_[knots, offsets + races, levels + runners]
        entries = np.ones(len(columns)), (np.tile(slots, 3), columns)
        self.design = sparse.csr_array(entries)
        before = line.standing(line.players, line.ends[line.periods], line.periods)
        self.standing = before[:, knots]
        flips = np.random.default_rng(0).choice([-1, 1], len(slots))
        self.signs = (_PATTERNS[:, slots % 4] * flips).astype(np.int8)
        # What a chain samples, and what is drawn for the last date.
        lasting = np.arange(levels, blocks.size)
        self.sampled = np.r_[: len(line.keys), lasting[: self.n_runners + 2]]
        self.reported = np.r_[line.last_knots, lasting]
        priors = dict.fromkeys(["prior_scale", "drift_scale"], (0.0, 1.0))
        priors["drift_time"] = line.reversion_prior()
        self.pull = 0.0  # The log-likelihood's slope in the damping, at the last sites.
        self.hyperpriors = {k: x for k, x in priors.items() if k not in fixed}

    def suits_a_chain(self) -> bool:
        """Tell whether ``inference="auto"`` means Metropolis-Hastings."""
        small = len(self.sampled) <= _QUICK_SIZE
        return small and self.stages.n_options <= _QUICK_OPTIONS

    def check_chain_size(self) -> None:
        """Refuse a chain whose curvature would be too large to factorise."""
        if len(self.sampled) > _metric.MAX_DENSE:
            raise ValueError(
                f"inference='mcmc' would sample {len(self.sampled):,} parameters, "
                "about one for each runner and date, and the limit is "
                f"{_metric.MAX_DENSE:,}. Use inference='laplace'."
            )

    def scales(self, logs: NDArray) -> dict[str, float]:
        """Return all the scales and any fixed damping, given the learned logs."""
        learned = zip(self.hyperpriors, np.exp(logs).tolist(), strict=True)
        return self.fixed | dict(learned) | {"damping": self.damping or 0.0}

    def approximate(self, stop: NDArray) -> Approximation:
        """Approximate the posterior, at the scales that the data make most probable."""
        n = self.n_runners
        owners = np.r_[self.timeline.players, n : n + self.races[-1] + 1, :n]
        match, own = partial(self._sites, stop), np.tile([1.0, 0.0], len(self.races))
        model = LatentModel(self.design, self.standing, match, 1.0, owners, owners, own)
        means, deviations = np.transpose(list(self.hyperpriors.values()))
        prior = Hyperprior(self._root, means, deviations, [])
        return fit_approximation(model, prior, means, stop)

    def by_approximation(
        self,
        approximation: Approximation,
        shape: tuple[int, int],
        rng: Generator,
        stop: NDArray,
    ) -> Beliefs:
        """Draw as many as chains of this `shape` would, or fewer if memory forbids."""
        (n_chains, n_iter), scales = shape, self.scales(approximation.logs)
        affordable = max(_MAX_STRENGTHS // self.n_runners, _LEAST_DRAWS)
        n_draws = n_chains * min(n_iter, math.ceil(affordable / n_chains))
        kept = np.ones(self.blocks.size)
        for centred in "drift", "levels":
            kept[self.blocks[centred]] -= 1 / self.n_runners
        centre = partial(self._centre, scales["drift_time"])
        draws, logs, covariance = approximation.draw(
            self.reported, n_draws, centre, kept, rng, stop
        )
        out = self._beliefs(approximation.fit.mean, covariance, draws, scales, rng)
        out.draws.update(zip(self.hyperpriors, np.exp(logs.T), strict=True))
        return out

    def by_chain(
        self,
        approximation: Approximation,
        proposal: str,
    ) -> tuple[Callable[..., Chain], Callable[[Sample], Beliefs]]:
        """Return how to build a chain, and how to read its sample.

        It keeps the drift and damping of `approximation`, since the damping and the
        spread of the strengths rise together, along a curved ridge on which it sticks.
        """
        line, start = self.timeline, approximation.fit.mean
        scales, n_knots = self.scales(approximation.logs), len(line.keys)
        size = len(self.sampled)
        root = line.root(scales["drift_time"], np.ones(n_knots))
        drift, lasting = slice(0, n_knots), slice(n_knots, size)
        factors = [
            Factor(drift, scales["drift_scale"], None, (root.T @ root).tocsr()),
            Factor(lasting, scales["prior_scale"], "sample"),
        ]
        design = sparse.hstack([self.design, self.standing.T], format="csr")
        damping = float(start[-1]) if self.damping is None else self.damping
        likelihood = DampedLikelihood(self.stages, design[:, self.sampled], damping)
        density = Posterior([likelihood], Prior(size, factors))

        def beliefs(sample: Sample) -> Beliefs:
            pooled = sample.draws.reshape(-1, size + 1)
            scales.update(prior_scale=float(pooled[:, -1].mean()), damping=damping)
            columns = np.zeros((self.blocks.size, len(pooled)))
            columns[self.sampled] = pooled[:, :-1].T
            mean = columns.mean(axis=1)
            columns = self._centre(scales["drift_time"], columns - mean[:, None])
            draws = mean[self.reported] + columns[self.reported].T
            covariance = Covariance(columns / np.sqrt(len(pooled)))
            rng = np.random.default_rng([sample.seed, 1])
            out = self._beliefs(mean, covariance, draws, scales, rng)
            out.draws.pop("damping", None)
            out.draws["prior_scale"] = pooled[:, -1].copy()
            return out

        build = partial(build_chain, density, start[self.sampled], proposal, None)
        return build, beliefs

    def _root(self, logs: NDArray) -> sparse.csr_array:
        """Return the matrix that turns draws from the prior into standard normals."""
        scales, blocks = self.scales(logs), self.blocks
        deviations = np.full(blocks.size, scales["prior_scale"])
        deviations[blocks["drift"]] = scales["drift_scale"]
        deviations[blocks["offsets"]] = _FREE
        deviations[blocks["absence"].stop :] = DAMPING_SCALE
        return self.timeline.root(scales["drift_time"], deviations)

    def _sites(
        self,
        stop: NDArray,
        _: NDArray,
        cavities: NDArray,
        centres: NDArray,
        shapes: NDArray,
    ) -> Sites:
        """Return the sites around `centres`. `shapes` holds the damping, if learned."""
        damping = shapes[0] if self.damping is None else self.damping
        points = with_damping(centres[None], damping)
        own = evaluate_stages(self.stages, points, 2, stop)[2][0, :-1]
        deviations = np.sqrt(cavities / (1 + cavities * own))
        points = with_damping(centres + deviations * self.signs, damping)
        _, gradients, information = evaluate_stages(self.stages, points, 2, stop)
        slopes, (own, mixed) = gradients.mean(axis=0), information / len(points)
        self.pull = slopes[-1]
        # The offset takes a runner's share of the race's curvature away, so add that.
        own = own[:-1] + _FLAT * self.voters
        weights = own / (1 - own / np.bincount(self.races, own)[self.races]).clip(0.5)
        loadings, k = mixed[:-1] / weights, len(shapes)
        rest = np.full((k, k), max(mixed[-1] - mixed[:-1] @ loadings, 0))
        return Sites(
            centres, slopes[:-1], weights, loadings[None][:k], slopes[-1:][:k], rest
        )

    def _centre(self, reversion: float, deviations: NDArray) -> NDArray:
        """Remove from each column, in place, the shifts that no race can show."""
        line, blocks = self.timeline, self.blocks
        drifts, levels = deviations[blocks["drift"]], deviations[blocks["levels"]]
        levels -= levels.mean(axis=0)
        drifts -= line.total_drift(drifts, reversion)[line.periods] / self.n_runners
        return deviations

    def _beliefs(
        self,
        mean: NDArray,
        covariance: Covariance,
        draws: NDArray,
        scales: dict[str, float],
        rng: Generator,
    ) -> Beliefs:
        """Name draws of the reported parameters. `mean` and `covariance` are of all."""
        line, n, reversion = self.timeline, self.n_runners, scales["drift_time"]
        drifts, levels, rest = np.split(draws, [n, 2 * n], axis=1)
        strengths, rests = line.draw_last(
            levels, rest[:, :2], drifts, scales["drift_scale"], reversion, rng
        )
        shifts = strengths.mean(axis=1, keepdims=True)
        ends = rests - shifts, -float(shifts.mean()), reversion
        history = History.of(line, self.blocks, mean, covariance, *ends)
        named = dict(
            zip(["newcomer", "absence", "damping"], rest.T.copy(), strict=False)
        )
        return Beliefs({"strengths": strengths - shifts} | named, scales, history)

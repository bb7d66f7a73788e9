"""The two ways to the posterior of a `Structure`: a chain, or an approximation."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import linalg, sparse

from skpref._sampling import _metric
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Sample
from skpref._sampling._cholesky import SparseMetric
from skpref._sampling._evidence import Hyperprior, Learned, learn_prior
from skpref._sampling._linear import Spread, balanced_normals
from skpref._sampling._posterior import Factor, Posterior, Prior
from skpref.choice._bradley_terry._design import ContestDesign, DuelDesign
from skpref.choice._bradley_terry._structure import Structure
from skpref.choice._logit import Choices, Likelihood

# A chain takes seconds up to this many parameters, and (contest, grade) pairs.
_QUICK_SIZE, _QUICK_CELLS = 250, 20_000
# The draws of a chain with times or groups may hold this many numbers, which is 1 GB.
_MAX_DRAWN = 2**27
# The approximation draws at most this many strengths, but at least this many a player.
_MAX_STRENGTHS, _LEAST_DRAWS = 2**24, 200
# A player's cells are many and tiny if the typical one has at most this many contests.
_TINY_CELL = 8


class Estimate(NamedTuple):
    """The posterior: the `mean` of all parameters, and their `spread` once centred.

    `draws` has a row for each draw of the parameters `which`. `scales` has the draws of
    each scale that varies, and `best` the value of every one.
    """

    mean: NDArray
    spread: Spread | None
    which: NDArray
    draws: NDArray
    scales: dict[str, NDArray]
    best: dict[str, float]


class Scales(NamedTuple):
    """The values that are `fixed`, and those from which to start learning the rest."""

    fixed: dict[str, float]
    starts: dict[str, float]

    @classmethod
    def of(cls, model: Structure, fixed: dict, earlier: dict) -> "Scales":
        """Start from `earlier` values, or else from ones that suit the grades."""
        counts, grades = model.tally.counts.sum(axis=0), model.tally.grades
        unit = 1 / max(np.sqrt(np.average(grades**2, weights=counts)), grades[0])
        guesses = {
            "prior_scale": unit,
            "drift_scale": unit / 2,
            "group_scale": unit / 2,
        }
        starts = {
            name: float((guesses | earlier).get(name, math.exp(mean)))
            for name, (mean, _) in model.hyperpriors().items()
            if name not in fixed
        }
        return cls(fixed, starts)

    def at(self, logs: NDArray) -> dict[str, float]:
        """Return all the values, given the logs of those that are learned."""
        return self.fixed | dict(zip(self.starts, np.exp(logs).tolist(), strict=True))


def is_duel(model: Structure) -> bool:
    """Tell whether two single strengths meet, with at most a draw besides a win."""
    grades, n_slots = model.tally.grades, model.tally.contests.lineups.shape[1]
    return model.is_static and n_slots == 1 and set(grades) <= {1, -1, 0}


def suits_a_chain(model: Structure) -> bool:
    """Tell whether ``inference="auto"`` means Metropolis-Hastings."""
    cells = np.prod(model.tally.counts.shape)
    return is_duel(model) or (
        model.blocks.size <= _QUICK_SIZE and cells <= _QUICK_CELLS
    )


def check_chain_size(model: Structure, n_draws: int) -> None:
    """Refuse a chain whose draws would not fit in memory."""
    if not model.is_static and model.blocks.size * n_draws > _MAX_DRAWN:
        raise ValueError(
            f"inference='mcmc' would keep {n_draws:,} draws of {model.blocks.size:,} "
            f"parameters, and the limit is {_MAX_DRAWN:,} numbers. Use "
            "inference='laplace', or lower n_iter or n_chains."
        )


def affordable_length(model: Structure, n_chains: int, n_iter: int) -> int:
    """Return `n_iter`, or less if the approximation's draws would take much memory."""
    n_draws = max(_MAX_STRENGTHS // model.n_players, _LEAST_DRAWS)
    return min(n_iter, math.ceil(n_draws / n_chains))


def learn(model: Structure, scales: Scales, stop: NDArray) -> Learned:
    """Approximate the posterior, at the scales that the data make most probable."""
    names, priors = list(scales.starts), model.hyperpriors()
    means, deviations = np.reshape([priors[name] for name in names], (-1, 2)).T
    refitted = [names.index("group_scale")] if model.n_groups else []
    prior = Hyperprior(
        lambda logs: model.root(scales.at(logs)), means, deviations, refitted
    )
    logs = np.log(list(scales.starts.values()))
    return learn_prior(model.latent_model(), prior, model.start(), logs, stop)


def by_approximation(
    model: Structure,
    scales: Scales,
    learned: Learned,
    n_draws: int,
    rng: Generator,
    stop: NDArray,
) -> Estimate:
    """Draw from the approximation, in which the scales' errors move the mean."""
    best, mean, which = scales.at(learned.logs), learned.fit.mean, reported(model)
    centre = partial(model.centre, reversion=best.get("drift_time", 1.0))
    spread = learned.fit.precision.spread(centre, model.kept(), rng, stop)
    shifts = centre(learned.shifts.copy()).astype(spread.columns.dtype)
    spread = spread._replace(columns=np.hstack([shifts, spread.columns]))
    z = balanced_normals(n_draws, spread.columns.shape[1], rng)
    # Players' draws are centred once more, which leaves this much of the variance.
    widening = np.where(
        which < model.signs.shape[1], 1 - 1 / max(model.n_players, 2), 1
    )
    draws = spread.draw_within(which, n_draws, rng) / np.sqrt(widening)
    draws += z @ spread.columns[which].T
    draws += mean[which]
    logs = learned.logs + z[:, : len(learned.logs)] @ learned.root.T
    varying = dict(zip(scales.starts, np.exp(logs.T), strict=True))
    return Estimate(mean, spread, which, draws, varying, best)


def by_chain(
    model: Structure,
    scales: Scales,
    learned: Learned | None,
    sample_with: Callable[..., Sample],
) -> tuple[Estimate, Sample]:
    """Sample the posterior, with the scale that matters most if that can be done.

    Any other scales stay as `learned`, which a static model does not need.
    """
    size, line, where = model.blocks.size, model.timeline, model.scaled()
    best = scales.fixed | scales.starts if learned is None else scales.at(learned.logs)
    start = model.start() if learned is None else learned.fit.mean.copy()
    # The chain samples a scale only with a dense or a diagonal metric.
    in_blocks = size > _metric.MAX_DENSE and not model.is_static
    if in_blocks and line is None:
        in_blocks = bool(np.median(model.cell_weights) > _TINY_CELL)
    order = [] if in_blocks else ["group_scale", "drift_scale", "prior_scale"]
    sampled = next((name for name in order if name in scales.starts), None)
    factors = {
        name: Factor(where[name], best[name], "sample" if name == sampled else None)
        for name in where
    }
    signs, drift, colouring = model.signs, model.blocks["drift"], None
    if line is not None:
        root = line.root(best["drift_time"])
        if in_blocks:
            structure = (root.T @ root).tocsr()
            factors["drift_scale"] = factors["drift_scale"]._replace(
                structure=structure
            )
        else:  # The chain moves the drift's innovations, which are independent.
            colouring = linalg.solve_triangular(
                root.toarray(), np.eye(drift.stop), lower=True
            )
            moved = signs[:, drift] @ sparse.csr_array(colouring)
            signs = sparse.hstack([moved, signs[:, drift.stop :]], format="csr")
            start[drift] = root @ start[drift]
    deviations, rest = model.deviations(best), range(where["prior_scale"].stop, size)
    others = [Factor(slice(i, i + 1), deviations[i]) for i in rest]
    metric = None
    if in_blocks and learned is not None:
        metric = partial(_given, learned.fit.precision.metric)
    prior = Prior(size, [*factors.values(), *others])
    density = Posterior([_likelihood(model, signs)], prior, metric)
    sample = sample_with(build_chain, density, start, "auto", model.blocks["levels"])

    pooled = sample.draws.reshape(-1, sample.draws.shape[2])
    draws, varying = (
        pooled[:, :size],
        {} if sampled is None else {sampled: pooled[:, -1].copy()},
    )
    best |= {name: float(x.mean()) for name, x in varying.items()}
    if colouring is not None:
        draws[:, drift] = draws[:, drift] @ colouring.T
    mean, which, spread = draws.mean(axis=0), reported(model), None
    if not model.is_static:
        columns = model.centre((draws - mean).T, best.get("drift_time", 1.0))
        draws = mean[which] + columns[which].T
        columns /= np.sqrt(len(draws))
        spread = Spread(columns)
    return Estimate(mean, spread, which, draws, varying, best), sample


def _given(metric: SparseMetric, *_: object) -> SparseMetric:
    return metric


def _likelihood(model: Structure, signs: sparse.csr_array) -> Likelihood:
    contests, counts, grades = model.tally
    design = ContestDesign(signs, model.dense, grades)
    if is_duel(model):
        design = DuelDesign(signs, model.dense, grades, contests.lineups[:, 0])
    return Likelihood(Choices(counts.T.toarray(order="C")), design)


def reported(model: Structure) -> NDArray:
    """Return the parameters whose draws are kept: last knots, levels and the rest."""
    last = np.empty(0, np.int64)
    if model.timeline is not None:
        last = np.flatnonzero(np.diff(model.timeline.players, append=-1))
    return np.r_[last, model.blocks["levels"].start : model.blocks.size]

"""From a `Structure` to its posterior: by a chain, or by the normal approximation.

Groups of a few contests show their scale badly. If results in them always agree, as
copies do, or merely suit a flatter link, the scale and all strengths grow together
without limit. So a huge scale is a sign to count copies once and, if that is not the
cause, to hold the scale at a modest value. Groups of one contest have none to learn.

With time, two things follow that the model itself does not know.

Results of one day may be no separate trials, as when a row is entered twice or the rows
are the pairs of one race. A drift can explain that only as huge form on the day. If the
learned drift is of that kind, such results are discounted, and the model fitted again.

Who gets to play is no accident: a weak player in a later contest has often improved,
and a newcomer has seldom stayed new. So forecasts of real sport are too sure. The model
is fitted again to the contests before each of a few recent dates, and the results that
followed are regressed on the forecasts of those "replays".
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from skpref._data._rows import group_rows
from skpref._sampling import _metric
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Chain, Sample
from skpref._sampling._drift import Timeline
from skpref._sampling._posterior import Block, Factor, Posterior, Prior
from skpref._sampling._propagation import (
    Approximation,
    Hyperprior,
    Propagation,
    fit_approximation,
)
from skpref._sampling._sparse import Covariance, SparseMetric
from skpref.choice._bradley_terry._forecast import Strengths, edges_of
from skpref.choice._bradley_terry._judges import Judges, Panel
from skpref.choice._bradley_terry._model import Structure
from skpref.choice._bradley_terry._outcomes import Odds, by_winner
from skpref.choice._bradley_terry._table import ABSENT, STRANGER, TASTE, Tally

# A chain takes seconds up to this many parameters, and (contest, grade) pairs.
_QUICK_SIZE, _QUICK_CELLS = 250, 20_000
# The draws of a chain with times or groups may hold this many numbers, which is 1 GB.
_MAX_DRAWN = 2**27
# The approximation draws at most this many strengths, but at least this many a player.
_MAX_STRENGTHS, _LEAST_DRAWS = 2**24, 200
# With at most this many contests, a cell is tiny, and a player hardly shows the scale.
_TINY_CELL, _SELDOM = 8, 3

# Judges and board take at most this many turns, before and after each of at most this
# many searches for the scales. A turn fits the board to this mean square of a step.
_FIRST_TURNS, _MAX_TURNS, _MAX_SEARCHES, _ROUGHLY = 8, 30, 5, 1e-4

# A grouping's scale is huge from this many log-odds. Its repeated results are copies if
# this share are unanimous. It is thin if a usual cell has at most this many contests.
_HUGE_SCALE, _UNANIMOUS, _THIN = 1.5, 0.85, 4
# With this share of the contests alone in their groups, the scale is as good as none.
_ALONE, _NO_SCALE = 0.9, 1e-3

# A drift is form on the day if it moves a player by the first of these log-odds from
# one appearance to the next, or by the second and reverts in this share of the span.
_HUGE_STEP, _LARGE_STEP, _BRIEF = 1.5, 0.5, 1 / 10

# Each replay looks ahead by the timeline's memory, or this share of its span if less.
_LONGEST = 0.1
# Replays end at this number, or this many contests. Fewer than this are not used.
_MAX_REPLAYS, _ENOUGH, _TOO_FEW = 4, 5000, 300
# A replay scores at most this many contests, with this many draws, and fits until a
# step's mean square, in standard deviations, is below this.
_MAX_SCORED, _N_DRAWS, _TOLERANCE = 20_000, 32, 0.01
# The prior deviation of the correction to the edge's slope, and of the others as shares
# of the effects of being new and absent.
_SLOPE_DEVIATION, _EFFECT_DEVIATION = 0.15, 0.5
_QUANTILES = ndtri((np.arange(6) + 0.5) / 6)
_QUANTILES /= _QUANTILES.std()
# The number of steps of the regression, and the step of its finite differences.
_N_STEPS, _NUDGE = 6, 1e-5


class Scales(NamedTuple):
    """The values that are `fixed`, and those from which to start learning the rest."""

    fixed: dict[str, float]
    starts: dict[str, float]

    @classmethod
    def of(cls, model: Structure, fixed: dict, earlier: dict) -> "Scales":
        """Start from `earlier` values, or else from ones that suit the grades."""
        guesses = dict.fromkeys(["drift_scale", *model.cells], model.unit / 2)
        guesses["prior_scale"] = model.unit
        fixed = fixed | dict.fromkeys(_lone_groupings(model), _NO_SCALE)
        starts = {
            name: float((guesses | earlier).get(name, math.exp(mean)))
            for name, (mean, _) in model.hyperpriors().items()
            if name not in fixed
        }
        return cls(fixed, starts)

    def at(self, logs: NDArray) -> dict[str, float]:
        """Return all the values, given the logs of those that are learned."""
        return self.fixed | dict(zip(self.starts, np.exp(logs).tolist(), strict=True))


def _lone_groupings(model: Structure) -> Iterator[str]:
    """Yield the groupings in which hardly a contest shares its luck with another."""
    totals, one = model.tally.totals, 1 + 1e-9
    for name, groups in zip(model.cells, model.tally.contests.groups, strict=True):
        if name != TASTE:
            alone = totals @ (np.bincount(groups, totals)[groups] <= one) / totals.sum()
            if alone >= _ALONE or model.cells[name].weights.max() <= one:
                yield name


def suits_a_chain(model: Structure) -> bool:
    """Tell whether ``inference="auto"`` means Metropolis-Hastings."""
    if TASTE in model.cells:
        return False
    cells = np.prod(model.tally.counts.shape)
    return model.is_duel or (model.blocks.size <= _QUICK_SIZE and cells <= _QUICK_CELLS)


def check_chain_size(model: Structure, n_draws: int) -> None:
    """Refuse a chain whose draws would not fit in memory."""
    if not model.is_static and model.blocks.size * n_draws > _MAX_DRAWN:
        raise ValueError(
            f"inference='mcmc' would keep {n_draws:,} draws of {model.blocks.size:,} "
            f"parameters, and the limit is {_MAX_DRAWN:,} numbers. Use "
            "inference='laplace', or lower n_iter or n_chains."
        )


class Fitted(NamedTuple):
    """The `model` and the `scales` that `approximation` is of, and any `judges`."""

    model: Structure
    scales: Scales
    approximation: Approximation
    judges: Judges | None


def approximate(model: Structure, scales: Scales, stop: NDArray) -> Fitted:
    """Approximate the posterior, with dependent results discounted."""
    out = _learn(model, scales, stop)
    if (tally := _without_form_on_the_day(*out[:3])) is not None:
        out = _learn_again(out, tally, {}, stop)
    for name, groups in zip(model.cells, model.tally.contests.groups, strict=True):
        if _is_huge(out, name) and (tally := _without_copies(out.model.tally, groups)):
            out = _learn_again(out, tally, {}, stop)
        if _is_huge(out, name) and _is_thin(model, name):
            out = _learn_again(out, out.model.tally, {name: model.unit}, stop)
    return out


def _is_huge(fitted: Fitted, name: str) -> bool:
    scale = fitted.scales.at(fitted.approximation.logs)[name]
    return scale > _HUGE_SCALE * fitted.model.unit


def _is_thin(model: Structure, name: str) -> bool:
    """Tell whether most appearances are in cells with few distinct contests."""
    cells = model.signs[:, model.blocks[name]].indices
    return bool(np.median(np.bincount(cells)[cells]) <= _THIN)


def _without_copies(tally: Tally, groups: NDArray) -> Tally | None:
    """Count a pair's results in a group as one, if such results seldom differ."""
    (contests, counts, grades), totals = tally, tally.totals
    swap = contests.lineups[0, 0] > contests.lineups[1, 0]
    lineups = np.where(swap, contests.lineups[::-1], contests.lineups)
    _, runs = group_rows(*lineups.reshape(-1, len(totals)), groups)
    moments = totals, counts @ grades * np.where(swap, -1, 1), counts @ grades**2
    sizes, sums, squares = (np.bincount(runs, x) for x in moments)
    unanimous = np.isclose(sums**2, sizes * squares)[sizes > 1]
    if not len(unanimous) or unanimous.mean() < _UNANIMOUS:
        return None
    copies = np.where(groups < 0, 1, sizes.clip(1)[runs])  # Anonymous votes are none.
    return tally._replace(counts=(counts / copies[:, None]).tocsr())


def _learn_again(last: Fitted, tally: Tally, fixed: dict, stop: NDArray) -> Fitted:
    old = last.model
    model = Structure(tally, old.n_players, old.groupings, old.periods, old.effects)
    return _learn(model, Scales.of(model, last.scales.fixed | fixed, {}), stop)


def _without_form_on_the_day(
    model: Structure, scales: Scales, approximation: Approximation
) -> Tally | None:
    """Return discounted results if the learned drift calls for them, and else None."""
    line, best = model.timeline, scales.at(approximation.logs)
    if line is None or "drift_scale" in scales.fixed or np.isinf(line.gaps).all():
        return None
    gaps, reversion = line.gaps[line.gaps < np.inf], best["drift_time"]
    renewed = -np.expm1(-2 * gaps / reversion).mean()
    step = best["drift_scale"] * np.sqrt(renewed) / model.unit
    if step < (_LARGE_STEP if reversion < _BRIEF * np.ptp(line.ends) else _HUGE_STEP):
        return None
    # Separate trials contradict each other: one beats another who beats the first.
    # Copies and the pairs of a race never do.
    signs, tally = model.signs[:, model.blocks["drift"]], model.tally
    won, _, lost = (tally.counts @ by_winner(tally.grades)).T > 0
    first, second = signs > 0, signs < 0
    beats = first[won].T @ second[won] + second[lost].T @ first[lost]
    _, cycles = connected_components(beats, connection="strong")
    if np.median(np.bincount(cycles)[cycles]) > 1:
        return None
    return _discounted(tally, line, abs(signs), min(3 * reversion, gaps.mean() / 2))


def _discounted(
    tally: Tally, line: Timeline, knots: sparse.csr_array, window: float
) -> Tally:
    """Weight results by what they tell, if those of one day share their luck.

    A run of contests between the same sides, each within `window` of the last, counts
    as one. A player's results against n others in a period count as ``3 n / (n + 2)``,
    which is what n pairs from one ranking tell. `knots` marks those of each contest.
    """
    contests, totals = tally.contests, tally.totals
    _, pairs = group_rows(*contests.lineups.reshape(-1, len(totals)))
    order = np.lexsort([contests.times, pairs])
    opens = np.diff(pairs[order], prepend=-1) > 0
    opens[1:] |= np.diff(line.ends[contests.times[order]]) > window
    runs = opens.cumsum()[order.argsort()]
    shares = 1 / np.bincount(runs, totals)[runs].clip(1)
    opponents = knots @ ((totals * shares) @ knots) / knots.sum(axis=1)
    shares *= 3 / (opponents.clip(1) + 2)
    return tally._replace(counts=(tally.counts * shares[:, None]).tocsr())


def _seldom_play(model: Structure) -> bool:
    played = model.tally.totals @ abs(model.signs)
    return model.is_static and np.median(played) <= _SELDOM


def _learn(model: Structure, scales: Scales, stop: NDArray) -> Fitted:
    """Approximate the posterior, at the scales that the data make most probable."""
    names, priors = list(scales.starts), model.hyperpriors()
    means, deviations = np.reshape([priors[name] for name in names], (-1, 2)).T
    hidden = {"prior_scale"} if _seldom_play(model) else model.cells.keys() - {TASTE}
    refitted = [i for i, name in enumerate(names) if name in hidden]
    prior = Hyperprior(lambda x: model.root(scales.at(x)), means, deviations, refitted)
    logs = np.log(list(scales.starts.values()))
    latent = model.latent_model()
    if TASTE not in model.cells:
        return Fitted(model, scales, fit_approximation(latent, prior, logs, stop), None)

    panel = Panel(model)
    latent = latent._replace(match=panel.match)
    fit = Propagation(latent, prior.root(logs))

    def take_turns(values: dict[str, float], limit: int, tastes: bool) -> int:
        for turn in range(limit):
            fit.settle(model.root(values), stop, _ROUGHLY * model.blocks.size)
            moves = panel.update_traits(), tastes and panel.update_tastes(fit)
            if not any(moves):
                return turn
        return limit

    # Traits come first, or a random clicker would seem to have many contrary tastes.
    take_turns(scales.at(logs) | {TASTE: _NO_SCALE}, _FIRST_TURNS, False)
    take_turns(scales.at(logs), _FIRST_TURNS, True)
    for _ in range(_MAX_SEARCHES):
        out = fit_approximation(latent, prior, logs, stop, fit)
        logs = out.logs
        if (n_turns := take_turns(scales.at(logs), _MAX_TURNS, True)) <= 1:
            break
    fit.settle(prior.root(logs), stop)
    out = out._replace(settled=out.settled and n_turns < _MAX_TURNS)
    return Fitted(model, scales, out, panel.judges())


def by_approximation(
    fitted: Fitted, shape: tuple[int, int], rng: Generator, stop: NDArray
) -> Strengths:
    """Draw as many as chains of this `shape` would, or fewer if memory forbids."""
    model, scales, approximation, judges = fitted
    (n_chains, n_iter), n, best = shape, model.n_players, scales.at(approximation.logs)
    affordable = max(_MAX_STRENGTHS // n, _LEAST_DRAWS)
    n_draws = n_chains * min(n_iter, math.ceil(affordable / n_chains))
    which = model.reported()
    centre = partial(model.centre, reversion=best.get("drift_time", 1.0))
    draws, logs, covariance = approximation.draw(
        which, n_draws, centre, model.kept(), rng, stop
    )
    if scales.starts and _seldom_play(model):
        # Strengths then move in step with the scale, and not with its logarithm.
        errors, slopes = logs - approximation.logs, covariance.columns[which, 0]
        draws += (np.expm1(errors) - errors) * slopes / approximation.root
    out = Strengths.of(model, approximation.fit.mean, covariance, draws, best, rng)
    out.draws.update(zip(scales.starts, np.exp(logs.T), strict=True))
    return out._replace(judges=judges)


def by_chain(
    model: Structure,
    scales: Scales,
    approximation: Approximation | None,
) -> tuple[Callable[..., Chain], Callable[[Sample], Strengths]]:
    """Return how to build a chain, and how to read its sample.

    It samples the scale that matters most, if that can be done. Any other scales stay
    as in `approximation`, which a static model does not need.
    """
    size, line, where = model.blocks.size, model.timeline, model.scaled()
    best, start = scales.fixed | scales.starts, np.zeros(size)
    if approximation is not None:
        best, start = scales.at(approximation.logs), approximation.fit.mean.copy()
    # The chain samples a scale only with a dense or a diagonal metric.
    in_blocks = size > _metric.MAX_DENSE and not model.is_static
    if in_blocks and line is None:
        in_blocks = any(np.median(x.weights) > _TINY_CELL for x in model.cells.values())
    order = [] if in_blocks else [*model.cells, "drift_scale", "prior_scale"]
    sampled = next((name for name in order if name in scales.starts), None)
    factors = {
        name: Factor(where[name], best[name], "sample" if name == sampled else None)
        for name in where
    }
    signs, drift, from_steps = model.signs, model.blocks["drift"], None
    if line is not None:
        root = line.root(best["drift_time"], np.ones(drift.stop))
        if in_blocks:
            structure = (root.T @ root).tocsr()
            factors["drift_scale"] = Factor(drift, best["drift_scale"], None, structure)
        else:  # The chain moves the drift's innovations, which are independent.
            from_steps = np.tril(np.linalg.inv(root.toarray()))
            moved = signs[:, drift] @ sparse.csr_array(from_steps)
            signs = sparse.hstack([moved, signs[:, drift.stop :]], format="csr")
            start[drift] = root @ start[drift]
    deviations, rest = model.deviations(best), range(where["prior_scale"].stop, size)
    others = [Factor(slice(i, i + 1), deviations[i]) for i in rest]
    metric = None
    if in_blocks and approximation is not None:
        metric = partial(_given, approximation.fit.precision.metric)
    prior = Prior(size, [*factors.values(), *others])
    density = Posterior([model.likelihood(signs)], prior, metric)

    def strengths(sample: Sample) -> Strengths:
        pooled = sample.draws.reshape(-1, sample.draws.shape[2])
        draws = pooled[:, :size]
        varying = {} if sampled is None else {sampled: pooled[:, -1].copy()}
        found = best | {name: float(x.mean()) for name, x in varying.items()}
        if from_steps is not None:
            draws[:, drift] = draws[:, drift] @ from_steps.T
        mean, which, covariance = draws.mean(axis=0), model.reported(), None
        if not model.is_static:
            columns = model.centre((draws - mean).T, found.get("drift_time", 1.0))
            draws = mean[which] + columns[which].T
            columns /= np.sqrt(len(draws))
            covariance = Covariance(columns)
        rng = np.random.default_rng([sample.seed, 1])
        out = Strengths.of(model, mean, covariance, draws, found, rng)
        out.draws.update(varying)
        return out

    build = partial(build_chain, density, start, "auto", model.blocks["levels"])
    return build, strengths


def _given(metric: SparseMetric, *_: object) -> SparseMetric:
    return metric


def corrections(model: Structure, strengths: Strengths, stop: NDArray) -> NDArray:
    """Return the coefficients of `edges_of`'s terms that would have forecast best."""
    odds = Odds.of(model.tally.grades, strengths.draws).averaged()
    sizes = _EFFECT_DEVIATION * np.sqrt((strengths.effects**2).mean(axis=0))
    deviations = np.r_[_SLOPE_DEVIATION, sizes, sizes]
    windows = _windows(model) if strengths.judges is None else []
    replays = [_replay(model, strengths.scales, *x, stop) for x in windows]
    if not replays:
        return np.zeros(len(deviations))
    edges, terms, results = (np.concatenate(x) for x in zip(*replays, strict=True))
    terms, kinds = terms * deviations, by_winner(odds.grades)
    z = np.zeros(len(deviations))
    for _ in range(_N_STEPS):  # Fisher scoring, for who won or whether it was a draw.
        chances, nudged = (
            odds.chances(edges + (terms @ z + x)[:, None]) @ kinds + np.finfo(float).eps
            for x in (0, _NUDGE)
        )
        slopes = np.log(nudged / chances) / _NUDGE
        weights = results.sum(axis=1) * (chances * slopes**2).sum(axis=1)
        gradient = (results * slopes).sum(axis=1) @ terms - z
        step = np.linalg.solve(terms.T * weights @ terms + np.eye(len(z)), gradient)
        z += step / max(1, abs(step).max())
    return z * deviations


def _windows(model: Structure) -> list[tuple[int, int]]:
    """Return each replay's first period and the one past its last, latest first."""
    line = model.timeline
    assert line is not None
    length = min(line.memory, _LONGEST * np.ptp(line.ends))
    sizes = np.bincount(model.tally.contests.times, model.tally.totals)
    left = sizes[::-1].cumsum()[::-1]
    windows: list[tuple[int, int]] = []
    end, n_scored = len(line.ends), 0.0
    while len(windows) < _MAX_REPLAYS and n_scored < _ENOUGH:
        first = int(line.ends.searchsorted(line.ends[end - 1] - length, "right"))
        first = min(first, end - 1)
        # A fit to less than half of the contests says little of the whole fit.
        if 2 * left[first] > left[0]:
            break
        windows.append((first, end))
        end, n_scored = first, left[first]
    return windows if n_scored >= _TOO_FEW else []


def _replay(
    model: Structure, scales: dict[str, float], first: int, end: int, stop: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Forecast some periods from those before: edges' quantiles, terms and results."""
    line, (contests, counts, grades) = model.timeline, model.tally
    assert line is not None
    past = np.flatnonzero(contests.times < first)
    ahead = np.flatnonzero((contests.times >= first) & (contests.times < end))
    ahead = ahead[:: 1 + len(ahead) // _MAX_SCORED]
    players = _renumbering(contests.lineups[..., past], model.n_players)
    lineups = np.where(contests.lineups == ABSENT, ABSENT, players[contests.lineups])
    contests = contests._replace(lineups=lineups)
    earlier = Structure(
        Tally(contests.select(past), counts[past], grades),
        players.max() + 1,
        model.groupings,
        (line.starts[:first], line.ends[:first]),
        {"coef": Block((range(len(contests.covariates)),))},
    )
    later = contests.select(ahead)
    later = later._replace(times=line.ends[later.times])
    draws, variances, terms = edges_of(_rough_fit(earlier, scales, stop), later)
    deviations = np.sqrt(draws.var(axis=1) + variances.mean(axis=1))
    edges = draws.mean(axis=1, keepdims=True) + deviations[:, None] * _QUANTILES
    return edges, terms, counts[ahead] @ by_winner(grades)


def _renumbering(used: NDArray, size: int) -> NDArray:
    """Return new numbers from 0 for those in `used`; any other is a stranger."""
    present = np.bincount(used[used >= 0], minlength=size) > 0
    return np.where(present, present.cumsum() - 1, STRANGER)


def _rough_fit(model: Structure, scales: dict[str, float], stop: NDArray) -> Strengths:
    """Fit roughly at known scales, with only the uncertainty within each block."""
    root, rng = model.root(scales), np.random.default_rng(0)
    fit = Propagation(model.latent_model(), root)
    fit.settle(root, stop, _TOLERANCE * model.blocks.size)
    metric, which = fit.precision.metric, model.reported()
    no_columns = np.empty((model.blocks.size, 0))
    covariance = Covariance(no_columns, metric.pattern, metric.covariances())
    draws = fit.mean[which] + covariance.draw_within(which, _N_DRAWS, rng)
    return Strengths.of(model, fit.mean, covariance, draws, scales, rng)

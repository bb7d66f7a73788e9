"""Calibrating forecasts by making some within the training data.

Who gets to play is no accident: a weak player in a later contest has often improved,
and a newcomer has seldom stayed new. The model knows nothing of that, so its forecasts
of real sport are too sure. It is therefore fitted again to the contests before each of
a few recent dates, and the results that followed are regressed on its forecasts.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from skpref._sampling._linear import Spread
from skpref._sampling._posterior import Block
from skpref._sampling._propagation import Propagation
from skpref.choice._bradley_terry._contests import STRANGER, Tally
from skpref.choice._bradley_terry._forecast import Odds, edges_of
from skpref.choice._bradley_terry._inference import Estimate, reported
from skpref.choice._bradley_terry._strengths import Strengths
from skpref.choice._bradley_terry._structure import Structure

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
_N_STEPS, _NUDGE = 6, 1e-5


def corrections(model: Structure, strengths: Strengths, stop: NDArray) -> NDArray:
    """Return the coefficients of the `Edges.terms` that would have forecast best."""
    odds = Odds.of(model.tally.grades, strengths.draws).averaged()
    sizes = _EFFECT_DEVIATION * np.sqrt((strengths.effects**2).mean(axis=0))
    deviations = np.r_[_SLOPE_DEVIATION, sizes, sizes]
    windows = _windows(model)
    replays = [_replay(model, strengths.scales, *window, stop) for window in windows]
    if not replays:
        return np.zeros(len(deviations))
    edges, terms, results = (np.concatenate(x) for x in zip(*replays, strict=True))
    terms, kinds = terms * deviations, np.sign(odds.grades)[:, None] == [1, 0, -1]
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
        first = min(
            int(line.ends.searchsorted(line.ends[end - 1] - length, "right")), end - 1
        )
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
    players, groups = (
        _renumbering(x[..., past], x.max() + 1)
        for x in (contests.lineups, contests.groups)
    )
    contests = contests._replace(
        lineups=np.where(
            contests.lineups < 0, contests.lineups, players[contests.lineups]
        ),
        groups=groups[contests.groups],
    )
    earlier = Structure(
        Tally(contests.select(past), counts[past], grades),
        players.max() + 1,
        groups.max() + 1 if model.n_groups else 0,
        (line.starts[:first], line.ends[:first]),
        {"coef": Block((range(len(contests.covariates)),))},
    )
    later = contests.select(ahead)
    later = later._replace(times=line.ends[later.times])
    draws, variances, terms = edges_of(_fit(earlier, scales, stop), later)
    deviations = np.sqrt(draws.var(axis=1) + variances.mean(axis=1))
    edges = draws.mean(axis=1, keepdims=True) + deviations[:, None] * _QUANTILES
    return (
        edges,
        terms,
        counts[ahead] @ (np.sign(grades)[:, None] == [1, 0, -1]).astype(float),
    )


def _renumbering(used: NDArray, size: int) -> NDArray:
    """Return new numbers from 0 for those in `used`; any other is a stranger."""
    present = np.bincount(used[used >= 0], minlength=size) > 0
    return np.where(present, present.cumsum() - 1, STRANGER)


def _fit(model: Structure, scales: dict[str, float], stop: NDArray) -> Strengths:
    """Fit roughly at known scales, with only the uncertainty within each block."""
    root, rng = model.root(scales), np.random.default_rng(0)
    fit = Propagation(model.latent_model(), model.start(), root)
    fit.settle(root, stop, _TOLERANCE * model.blocks.size)
    metric, which = fit.precision.metric, reported(model)
    spread = Spread(
        np.empty((model.blocks.size, 0)), metric.pattern, metric.covariances()
    )
    draws = fit.mean[which] + spread.draw_within(which, _N_DRAWS, rng)
    return Strengths.of(
        model, Estimate(fit.mean, spread, which, draws, {}, scales), rng
    )

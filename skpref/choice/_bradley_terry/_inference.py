"""What a leaderboard adds to the fit of a league: judges, discounts and replays.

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

from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse.csgraph import connected_components
from scipy.special import ndtri

from skpref._data._rows import group_rows
from skpref._sampling._drift import Timeline
from skpref._sampling._posterior import Block
from skpref._sampling._propagation import Approximation
from skpref._sampling._sparse import Covariance
from skpref.choice._bradley_terry._forecast import Cells, Strengths, edges_of
from skpref.choice._bradley_terry._judges import Judges, Panel
from skpref.choice._bradley_terry._model import NO_SCALE, Structure
from skpref.choice._bradley_terry._outcomes import Odds, by_winner
from skpref.choice._bradley_terry._table import ABSENT, STRANGER, TASTE, Tally
from skpref.ranking._league import Beliefs

# A chain takes seconds up to this many parameters, and (contest, grade) pairs.
_QUICK_SIZE, _QUICK_CELLS = 250, 20_000
# The draws of a chain with times or groups may hold this many numbers, which is 1 GB.
_MAX_DRAWN = 2**27

# Judges and board take at most this many turns, before and after each of at most this
# many searches for the scales. A turn fits the board to this mean square of a step.
_FIRST_TURNS, _MAX_TURNS, _MAX_SEARCHES, _ROUGHLY = 8, 30, 5, 1e-4

# A grouping's scale is huge from this many log-odds. Its repeated results are copies if
# this share are unanimous. It is thin if a usual cell has at most this many contests.
_HUGE_SCALE, _UNANIMOUS, _THIN = 1.5, 0.85, 4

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


class Leaderboard(Structure):
    """A `Structure` that can be fitted. After that, it has any `judges`."""

    judges: Judges | None = None

    def takes_a_chain(self, insist: bool, n_draws: int) -> bool:
        """Tell whether a chain is quick or, if users `insist`, refuse a huge one."""
        if insist and not self.is_static and self.blocks.size * n_draws > _MAX_DRAWN:
            raise ValueError(
                f"inference='mcmc' would keep {n_draws:,} draws of {self.blocks.size:,}"
                f" parameters, and the limit is {_MAX_DRAWN:,} numbers. Use "
                "inference='laplace', or lower n_iter or n_chains."
            )
        few = np.prod(self.tally.counts.shape) <= _QUICK_CELLS
        quick = few and self.blocks.size <= _QUICK_SIZE and TASTE not in self.cells
        return insist or quick or self.is_duel

    def approximate(self, stop: NDArray) -> tuple[Self, Approximation]:
        """Approximate the posterior, with dependent results discounted."""
        board, fit = self, self._learn(stop)

        def again(tally: Tally, **fixed: float) -> tuple[Self, Approximation]:
            layout = self.groupings, self.periods, self.effects
            other = type(self)(tally, *layout, board.fixed | fixed)
            return other, other._learn(stop)

        if (tally := _without_form_on_the_day(self)) is not None:
            board, fit = again(tally)
        huge = _HUGE_SCALE * self.unit
        for name, groups in zip(self.cells, self.tally.contests.groups, strict=True):
            if board.scales[name] > huge and (tally := _without_copies(board, groups)):
                board, fit = again(tally)
            if board.scales[name] > huge and self._is_thin(name):
                board, fit = again(board.tally, **{name: self.unit})
        return board, fit

    def strengths(self, beliefs: Beliefs) -> Strengths:
        """Name the shapes in `beliefs`, and add the cells and the judges."""
        draws, scales, mean, covariance, history = beliefs
        odds = np.exp(draws.pop("shapes"))
        if self.tally.grades[-1] == 0:
            odds, draws["draw_odds"] = odds[:, :-1], odds[:, -1]
        if odds.shape[1]:
            draws["margins"] = odds
        cells = {name: Cells.of(self, name, mean, covariance) for name in self.cells}
        return Strengths(draws, scales, history, cells, self.judges)

    def _is_thin(self, name: str) -> bool:
        """Tell whether most appearances are in cells with few distinct contests."""
        cells = self.signs[:, self.blocks[name]].indices
        return bool(np.median(np.bincount(cells)[cells]) <= _THIN)

    def _learn(self, stop: NDArray) -> Approximation:
        """Learn the scales, in turn with any judges' traits and tastes."""
        hidden = {"prior_scale"} if self.seldom_play else self.cells.keys() - {TASTE}
        fit = self.propagation()
        if TASTE not in self.cells:
            return self.learn(fit, stop, hidden)
        panel = Panel(self)
        fit.model = fit.model._replace(match=panel.match)

        def take_turns(scales: dict[str, float], limit: int, tastes: bool) -> int:
            for turn in range(limit):
                fit.settle(self.root(scales), stop, _ROUGHLY * self.blocks.size)
                moves = panel.update_traits(), tastes and panel.update_tastes(fit)
                if not any(moves):
                    return turn
            return limit

        # Traits come first, or a random clicker would seem to have contrary tastes.
        take_turns(self.scales | {TASTE: NO_SCALE}, _FIRST_TURNS, False)
        take_turns(self.scales, _FIRST_TURNS, True)
        for _ in range(_MAX_SEARCHES):
            out = self.learn(fit, stop, hidden)
            if (n_turns := take_turns(self.scales, _MAX_TURNS, True)) <= 1:
                break
        fit.settle(self.root(self.scales), stop)
        self.judges = panel.judges()
        return out._replace(settled=out.settled and n_turns < _MAX_TURNS)


def _without_copies(model: Structure, groups: NDArray) -> Tally | None:
    """Count a pair's results in a group as one, if such results seldom differ."""
    (contests, counts, grades), totals = model.tally, model.weights
    swap = contests.lineups[0, 0] > contests.lineups[1, 0]
    lineups = np.where(swap, contests.lineups[::-1], contests.lineups)
    _, runs = group_rows(*lineups.reshape(-1, len(totals)), groups)
    moments = totals, counts @ grades * np.where(swap, -1, 1), counts @ grades**2
    sizes, sums, squares = (np.bincount(runs, x) for x in moments)
    unanimous = np.isclose(sums**2, sizes * squares)[sizes > 1]
    if not len(unanimous) or unanimous.mean() < _UNANIMOUS:
        return None
    copies = np.where(groups < 0, 1, sizes.clip(1)[runs])  # Anonymous votes are none.
    return Tally(contests, (counts / copies[:, None]).tocsr(), grades)


def _without_form_on_the_day(model: Structure) -> Tally | None:
    """If the drift shows that a day's results share their luck, discount them."""
    line, best = model.timeline, model.scales
    if line is None or "drift_scale" in model.fixed or np.isinf(line.gaps).all():
        return None
    gaps, reversion = line.gaps[line.gaps < np.inf], best["drift_time"]
    renewed = -np.expm1(-2 * gaps / reversion).mean()
    step = best["drift_scale"] * np.sqrt(renewed) / model.unit
    if step < (_LARGE_STEP if reversion < _BRIEF * np.ptp(line.ends) else _HUGE_STEP):
        return None
    # Separate trials contradict each other: one beats another who beats the first.
    # Copies and the pairs of a race never do.
    signs, tally = model.signs[:, model.blocks["drift_scale"]], model.tally
    won, _, lost = (tally.counts @ by_winner(tally.grades)).T > 0
    first, second = signs > 0, signs < 0
    beats = first[won].T @ second[won] + second[lost].T @ first[lost]
    _, cycles = connected_components(beats, connection="strong")
    if np.median(np.bincount(cycles)[cycles]) > 1:
        return None
    # A run of contests between the same sides, each soon after the last, counts as one.
    contests, totals, knots = tally.contests, model.weights, abs(signs)
    _, pairs = group_rows(*contests.lineups.reshape(-1, len(totals)))
    order = np.lexsort([contests.times, pairs])
    soon = min(3 * reversion, gaps.mean() / 2)
    opens = np.diff(pairs[order], prepend=-1) > 0
    opens[1:] |= np.diff(line.ends[contests.times[order]]) > soon
    runs = opens.cumsum()[order.argsort()]
    shares = 1 / np.bincount(runs, totals)[runs].clip(1)
    # A player's results against n others in a period count as 3 n / (n + 2), which is
    # what n pairs from one ranking tell.
    opponents = knots @ ((totals * shares) @ knots) / knots.sum(axis=1)
    shares *= 3 / (opponents.clip(1) + 2)
    return tally._replace(counts=(tally.counts * shares[:, None]).tocsr())


def corrections(model: Structure, strengths: Strengths, stop: NDArray) -> NDArray:
    """Return the coefficients of `edges_of`'s terms that would have forecast best."""
    if (history := strengths.history) is None:
        return np.empty(0)
    odds = Odds.of(model.tally.grades, strengths.draws).averaged()
    sizes = _EFFECT_DEVIATION * np.sqrt((history.effects**2).mean(axis=0))
    deviations, line = np.r_[_SLOPE_DEVIATION, sizes, sizes], history.timeline
    windows = _windows(model.tally, line) if strengths.judges is None else []
    replays = [_replay(model, line, strengths.scales, x, stop) for x in windows]
    if not replays:
        return np.zeros(len(deviations))
    edges, terms, results = (np.concatenate(x) for x in zip(*replays, strict=True))
    terms, kinds = terms * deviations, by_winner(odds.grades)

    def loss(z: NDArray) -> float:  # Of who won, or whether it was a draw.
        chances = odds.chances(edges + (terms @ z)[:, None]) @ kinds
        return z @ z / 2 - (results * np.log(chances + np.finfo(float).eps)).sum()

    return minimize(loss, np.zeros(len(deviations)), tol=0.05).x * deviations


def _windows(tally: Tally, line: Timeline) -> list[range]:
    """Return the periods that each replay forecasts, latest first."""
    length = min(line.memory, _LONGEST * np.ptp(line.ends))
    left = np.bincount(tally.contests.times, tally.totals)[::-1].cumsum()[::-1]
    windows: list[range] = []
    end, n_scored = len(line.ends), 0.0
    while len(windows) < _MAX_REPLAYS and n_scored < _ENOUGH:
        first = int(line.ends.searchsorted(line.ends[end - 1] - length, "right"))
        first = min(first, end - 1)
        # A fit to less than half of the contests says little of the whole fit.
        if 2 * left[first] > left[0]:
            break
        windows.append(range(first, end))
        end, n_scored = first, left[first]
    return windows if n_scored >= _TOO_FEW else []


def _replay(
    model: Structure, line: Timeline, scales: dict, window: range, stop: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Forecast some periods from those before: edges' quantiles, terms and results."""
    (contests, counts, grades), first = model.tally, window.start
    past = np.flatnonzero(contests.times < first)
    ahead = np.flatnonzero(np.isin(contests.times, window))
    ahead = ahead[:: 1 + len(ahead) // _MAX_SCORED]
    # Those who had played are numbered anew, and any other is a stranger.
    seen = np.bincount(line.players, line.periods < first) > 0
    players = np.where(seen, seen.cumsum() - 1, STRANGER)
    lineups = np.where(contests.lineups == ABSENT, ABSENT, players[contests.lineups])
    contests = contests._replace(lineups=lineups)
    tally = Tally(contests.select(past), counts[past], grades)
    periods = line.starts[:first], line.ends[:first]
    effects: dict = {"coef": Block((range(len(contests.covariates)),))}
    earlier = Leaderboard(tally, model.groupings, periods, effects, scales)
    later = contests.select(ahead)._replace(times=line.ends[contests.times[ahead]])
    draws, variances, terms = edges_of(_rough_fit(earlier, stop), later)
    deviations = np.sqrt(draws.var(axis=1) + variances.mean(axis=1))
    edges = draws.mean(axis=1, keepdims=True) + deviations[:, None] * _QUANTILES
    return edges, terms, counts[ahead] @ by_winner(grades)


def _rough_fit(model: Leaderboard, stop: NDArray) -> Strengths:
    """Fit roughly at known scales, with only the uncertainty within each block."""
    fit, rng = model.propagation(), np.random.default_rng(0)
    fit.settle(model.root(model.scales), stop, _TOLERANCE * model.blocks.size)
    metric, which = fit.precision.metric, model.reported()
    no_columns = np.empty((model.blocks.size, 0))
    covariance = Covariance(no_columns, metric.pattern, metric.covariances())
    draws = fit.mean[which] + covariance.draw_within(which, _N_DRAWS, rng)
    named = model.reported_blocks.split(draws)
    found = Beliefs(named, model.scales, fit.mean, covariance)
    return model.strengths(model.at_last(found, rng))

"""Races over time: their league, and what `time` adds to the Plackett-Luce estimator.

The normal approximation wants one predictor for each site, but a result ties a whole
field together. So each runner in a race gets a site, and each race a free offset, which
leaves only its differences to be learned. The slopes are then exact, and the curvature
between two runners is taken to be a product. Both are averaged over the uncertainty of
the strengths (Opper and Archambeau 2009), which moves the fit from the mode to about
the mean.

`posterior_` holds the strengths at the last date. For another date they are moved by
the `History`, and a copy of the model that holds those gives the usual answers.
"""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from scipy import sparse
from scipy.linalg import hadamard
from scipy.special import log_softmax

from skpref._data._ballots import Ballots, warn_about_gaps
from skpref._data._columns import find_column, label_index, plain, read_table
from skpref._data._dates import read_drift, read_times, refuse_stray_times
from skpref._data._rows import group_lists, group_rows
from skpref._memory import require_memory
from skpref._parallel import run_task
from skpref._sampling import _metric
from skpref._sampling._draws import Draws
from skpref._sampling._drift import periods_of
from skpref._sampling._posterior import Block
from skpref._sampling._propagation import Approximation, LatentModel, Propagation, Sites
from skpref._sampling._sparse import balanced_normals
from skpref._validation import listing, warn
from skpref.ranking._base import (
    BayesianModel,
    WeightModel,
    find_columns,
    warn_about_draws,
)
from skpref.ranking._league import Beliefs, League, LeagueMixin
from skpref.ranking._plackett_luce._damped import (
    DAMPING_SCALE,
    DampedDensity,
    DampedStages,
    evaluate_stages,
    with_damping,
)

# The prior deviation of a race's offset, and a site's least curvature for each voter.
_FREE, _FLAT = 100.0, 1e-6
# Sites are averaged over strengths one deviation up or down, in balanced patterns.
# Further out they would miss the likelihood's bend, and the drift would run away.
_PATTERNS, _FARTHEST = np.r_[hadamard(4), -hadamard(4)], 1.5
# The most that damping="auto" learns. The likelihood of whole orders is mostly that of
# the back, and may ask for more: strengths then spread until no outsider can win.
# This value forecast the winners of Formula One's races of 2012 to 2018 best.
_MOST_AUTO = 0.75
# A result is unlikely to recur by chance if its field has this many more places than
# it has results on that date.
_SPARE_PLACES = 3
# A chain takes seconds up to this many parameters, and options in all choices.
_QUICK_SIZE, _QUICK_OPTIONS = 150, 3000
# The memory that a fit needs for each runner in each race.
_BYTES_A_PLACE = 1500


class Season(League):
    """The league of `races`: ballots, in which everyone appears, voters and times.

    With ``damping="auto"`` the damping is first tried at its bound.
    """

    effect_scale, most_strengths = DAMPING_SCALE, 2**22

    def __init__(
        self, races: tuple, fixed: dict, damping: float | str, offsets: bool = True
    ) -> None:
        (ballots, voters, times), self.races, self.damping = races, races, damping
        self.rows = rows = np.arange(len(voters)).repeat(ballots.lengths)
        slots, (periods, starts, ends) = np.arange(len(rows)), periods_of(times)
        super().__init__(
            (slots, ballots.items.astype(np.int64), np.ones(len(slots))),
            voters[rows],
            (periods[rows], starts, ends),
            {"offsets": rows} if offsets else {},
            np.empty((0, len(slots))),
            {"damping": Block() if damping == "learned" else None},
            fixed | {"offsets": _FREE},
        )
        if damping != "learned":
            self.scales["damping"] = _MOST_AUTO if damping == "auto" else float(damping)
        self.stages = DampedStages.of(ballots, voters)._replace(items=slots)
        flips = np.random.default_rng(0).choice([-1, 1], len(slots))
        self.patterns = (_PATTERNS[:, slots % 4] * flips).astype(np.int8)
        self.pull = 0.0  # The log-likelihood's slope in the damping, at the last sites.

    def takes_a_chain(self, insist: bool, n_draws: int) -> bool:
        """Tell whether a chain is quick or, if users `insist`, refuse a huge one."""
        size = self.blocks["absence"].stop - len(self.races[1])
        if insist and size > _metric.MAX_DENSE:  # Its curvature must be factorised.
            raise ValueError(
                f"inference='mcmc' would sample {size:,} parameters, about one for "
                f"each runner and date, and the limit is {_metric.MAX_DENSE:,}. Use "
                "inference='laplace'."
            )
        quick = size <= _QUICK_SIZE and self.stages.n_options <= _QUICK_OPTIONS
        return insist or quick

    def likelihood(self, signs: sparse.csr_array) -> DampedDensity:
        """Describe the results for a chain, whose coordinates have these `signs`."""
        design = sparse.hstack([signs, self.dense.T], format="csr")
        return DampedDensity(self.stages, design, self.scales["damping"])

    def approximate(self, stop: NDArray) -> tuple[Self, Approximation]:
        """Approximate the posterior, with a learned damping unless that is bounded."""
        assert self.timeline is not None
        n, match = self.n_players, partial(self._sites, stop)
        owners = np.r_[self.timeline.players, n : n + self.rows[-1] + 1, :n]
        own = np.tile([1.0, 0.0], len(self.rows))
        latent = LatentModel(self.signs, self.dense, match, 1.0, owners, owners, own)
        approximation = self.learn(Propagation(latent, self.root(self.scales)), stop)
        if self.damping == "auto" and self.pull <= _MOST_AUTO / DAMPING_SCALE**2:
            # The prior's pull outweighs the data's, so the best is below the bound.
            return type(self)(self.races, self.fixed, "learned").approximate(stop)
        return self, approximation

    def by_chain(self, found: Any, proposal: str) -> tuple[Callable, Callable]:
        """Sample without offsets, at the drift and the damping that were `found`.

        The damping and the spread of the strengths rise together, along a curved ridge
        on which a chain sticks.
        """
        drift = {name: self.scales[name] for name in ("drift_scale", "drift_time")}
        damping = self.scales.get("damping", found.fit.mean[-1])
        plain = Season(self.races, drift, damping, offsets=False)
        plain.scales["prior_scale"] = self.scales["prior_scale"]
        return League.by_chain(plain, None, proposal)

    def _sites(self, stop: NDArray, cavities: tuple, shapes: NDArray) -> Sites:
        """Return the sites around the guesses. `shapes` has the damping, if learned."""
        _, variances, centres = cavities
        damping = shapes[0] if len(shapes) else self.scales["damping"]
        points = with_damping(centres[None], damping)
        own = evaluate_stages(self.stages, points, 2, stop)[2][0, :-1]
        deviations = np.sqrt(variances / (1 + variances * own)).clip(max=_FARTHEST)
        points = with_damping(centres + deviations * self.patterns, damping)
        _, gradients, information = evaluate_stages(self.stages, points, 2, stop)
        slopes, (own, mixed) = gradients.mean(axis=0), information / len(points)
        self.pull = slopes[-1]
        # The offset takes a runner's share of the race's curvature away, so add that.
        own = own[:-1] + _FLAT * self.weights
        weights = own / (1 - own / np.bincount(self.rows, own)[self.rows]).clip(0.5)
        loadings, k = mixed[:-1] / weights, len(shapes)
        rest = np.full((k, k), max(mixed[-1] - mixed[:-1] @ loadings, 0))
        return Sites(
            centres, slopes[:-1], weights, loadings[None][:k], slopes[-1:][:k], rest
        )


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


class RaceModel(LeagueMixin, BayesianModel, WeightModel):
    """The methods of `PlackettLuceEstimator` that depend on `time`.

    `_column` is the place of the times in X, or None. `_runners` has each alternative's
    number in the league, or -1 if it never raced.
    """

    _REMEDIES = "Raise n_iter.", "Set drift or damping."

    time: Any
    drift: Any
    damping: float | str
    _column: Any = None

    def history(self, alternatives: Any = None, interval: float = 0.9) -> pd.DataFrame:
        """Return the alternatives' strengths at the times when they raced.

        Each is in the light of all the data, later races included.

        Parameters
        ----------
        alternatives : list, default=None
            Their names, or else column numbers. None means all.
        interval : float, default=0.9
            The probability inside each central interval.

        Returns
        -------
        DataFrame
            The columns ``alternative``, ``time``, ``strength``, ``strength_lower`` and
            ``strength_upper``, by alternative and then time.
        """
        history = self._load_history("history")
        listed = [alternatives] if isinstance(alternatives, str) else alternatives
        wanted = self._runners[find_columns(listed, self._labels.tolist())]
        names = label_index(self._labels[self._runners >= 0], "alternative")
        return self._careers(history, wanted[wanted >= 0], names, interval)

    def _fit(self, X: Any, y: None, sample_weight: ArrayLike | None) -> None:
        self._column = self._history = None
        if self.time is None:
            return super()._fit(X, y, sample_weight)
        table, labels, times, self._dated = self._split(X, reset=True)
        rows, weights = self._read_rows(table, sample_weight, y)
        if not (used := (weights > 0) & (rows.lengths > 0)).any():
            raise ValueError("X has no ranks. Fill in the places of at least one race.")
        if "drift_time" not in (fixed := read_drift(self.drift, True, self._dated)):
            refuse_stray_times(times, self._dated, used)
        self._describe(*rows.merge(weights), labels)
        read_table(self, X, True, 3)  # For scikit-learn, the times are a feature too.

        distinct, kinds = rows.select(np.flatnonzero(used)).distinct()
        examples, places = group_rows(times[used], kinds)
        races, times = distinct.select(kinds[examples]), times[used][examples]
        voters = np.bincount(places, weights[used])
        warn_about_draws(races, voters)
        n_places = len(voters) * len(labels) if self._last else len(races.items)
        require_memory(
            _BYTES_A_PLACE * n_places,
            f"A fit with time to {n_places:,} places",
            "Drop the oldest races, or the alternatives that are seldom ranked.",
        )
        races = races.with_last_block()
        raced, items = np.unique(races.items, return_inverse=True)
        races = races._replace(items=items.astype(np.int16), n_alternatives=len(raced))
        warn_about_gaps(races, labels[raced])
        self._runners = pd.Index(raced).get_indexer(np.arange(len(labels)))
        if "drift_scale" not in fixed:
            voters = _without_copies(races, voters, times)
        self._infer(Season((races, voters, times), fixed, self.damping), self.proposal)

    def _split(self, X: Any, reset: bool) -> tuple[pd.DataFrame, NDArray, NDArray, Any]:
        """Return the ranks in X, their labels, the times, and if those are dates."""
        columns, names = read_table(self, X, reset, min_columns=3)
        if reset:
            self._column = find_column(self.time, names, "time")
        place, known = self._column, None if reset else self._dated
        times = read_times(columns.pop(place), f"Column {names[place]!r} of X", known)
        arrays = {i: getattr(x, "array", x) for i, x in enumerate(columns)}
        return pd.DataFrame(arrays, copy=False), np.delete(names, place), *times

    @property
    def _unranked(self) -> str:
        timed = self._column is not None
        return "unknown" if timed and self.unranked == "auto" else self.unranked

    def _check_columns(self, X: Any, reset: bool) -> None:
        if self._column is None:  # Otherwise `read_table` has checked the whole table.
            super()._check_columns(X, reset)

    def _read(self, X: Any, in_full: bool = False) -> Ballots:
        if self._column is not None:
            raise ValueError(
                "This check takes all rows for draws from one distribution, which with "
                "time they are not. Use cross_val_score with TimeSeriesSplit."
            )
        return super()._read(X, in_full)

    def _store(self, league: Season, beliefs: Beliefs) -> Draws:
        """Keep the `beliefs`, with draws for those who never raced too."""
        draws = super()._store(league, beliefs)
        self.damping_ = float(draws.mean("damping", self._scales.get("damping")))
        self.posterior_["strengths"] = draws["strengths"][..., self._runners]
        end = self._load_history().timeline.ends[-1]
        self._move_to(end, np.arange(len(self._runners)))
        return draws

    def _answer(self, X: Any, in_full: bool) -> NDArray:
        if self._column is None:
            return super()._answer(X, in_full)
        table, labels, times, _ = self._split(X, reset=False)
        ballots = super()._read(table).with_last_block()
        out = np.empty(table.shape if in_full else len(table))
        for time, rows in table.groupby(times).indices.items():
            races = ballots.select(rows)
            # A score needs only those who ran, but a model needs some column.
            field = np.arange(len(labels)) if in_full else np.union1d(races.items, 0)
            items = field.searchsorted(races.items).astype(np.int16)
            then = self._copy_at(time, field, labels)
            answer = then._expected_ranks if in_full else then._log_likelihoods
            out[rows] = run_task(answer, races._replace(items=items))
        return out

    def _at(self, at: Any, alternatives: Any = None) -> tuple[Self, NDArray]:
        if self._column is None:
            return super()._at(at, alternatives)
        (time, seen), labels = self._read_at(at, "race"), self._labels.tolist()
        if is_list_like(alternatives) and not isinstance(alternatives, dict):
            alternatives, known = list(alternatives), set(labels)
            labels += dict.fromkeys(x for x in alternatives if x not in known)
        field = find_columns(alternatives, labels)
        if alternatives is None and time < self._load_history().timeline.ends[-1]:
            field = field[np.r_[seen, False][self._runners]]
        if strangers := labels[self._n_alternatives :]:
            warn(
                f"The alternatives {listing(strangers)} are no columns of the training "
                "data, so they count as newcomers. If they have raced, check the names."
            )
        columns = np.arange(len(labels)) if self._last else np.sort(field)
        return self._copy_at(time, columns, plain(labels)), columns.searchsorted(field)

    def _copy_at(self, time: float, columns: NDArray, labels: NDArray) -> Self:
        """Return a model of some `columns` of the `labels`, as they are at `time`."""
        then = copy.copy(self)
        then._move_to(time, columns)
        then._names = labels[columns]
        then.length_distribution_ = np.bincount([len(columns)])
        return then

    def _move_to(self, time: float, columns: NDArray) -> None:
        """Keep the strengths of `columns` at `time`. Any past the last are new."""
        history, times = self._load_history(), np.full(len(columns), time)
        runners = np.r_[self._runners, -1].take(columns, mode="clip")
        draws = self._draws.pooled("strengths").take(columns, 1, mode="clip")
        n_past = history.timeline.n_begun(times)
        variances = history.move(draws.T, runners, times, n_past)
        variances[runners < 0] += self._scales["prior_scale"] ** 2
        for i in np.flatnonzero(variances):  # Each has noise of its own, in any field.
            noise = balanced_normals(len(draws), 1, np.random.default_rng(columns[i]))
            draws[:, i] += np.sqrt(variances[i]) * noise[:, 0]
        others = self.posterior_
        draws = draws.reshape(*others["newcomer"].shape, -1)
        # The mean weight would favour those of whom least is known.
        self._set_weights(log_softmax(draws, axis=2), draws.mean(axis=(0, 1)))
        self.posterior_ = others | self.posterior_ | {"strengths": draws}

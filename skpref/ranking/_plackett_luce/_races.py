"""What `time` adds to the Plackett-Luce estimator: its fit, and answers at any date.

`posterior_` holds the strengths at the last date. For another date they are moved by
the `History`, and a copy of the model that holds those gives the usual answers.
"""

import copy
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from scipy.special import log_softmax, logsumexp
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from skpref._data._ballots import Ballots, warn_about_gaps
from skpref._data._columns import (
    find_column,
    label_index,
    plain,
    read_table,
)
from skpref._data._dates import as_given, read_drift, read_times, refuse_stray_times
from skpref._data._rows import group_rows
from skpref._memory import require_memory
from skpref._parallel import run_task
from skpref._sampling._chain import Sample, draw_seeds
from skpref._sampling._draws import Draws, summarise
from skpref._sampling._drift import History
from skpref._validation import all_or_nothing, check_real, listing, warn
from skpref.ranking._base import (
    BayesianModel,
    WeightModel,
    find_columns,
    warn_about_draws,
)
from skpref.ranking._plackett_luce._damped import Stages, evaluate_stages, with_damping
from skpref.ranking._plackett_luce._season import Beliefs, Season, fit_season

MAX_DAMPING = 10
# A race is scored by the mean of its probabilities under about this many draws.
_N_SCORED = 500
# So many simulated races keep a forecast's standard error within 0.001.
_N_RACES = 250_000
# The memory that a fit needs for each runner in each race.
_BYTES_A_PLACE = 1500


class RaceModel(BayesianModel, WeightModel):
    """The methods of `PlackettLuceEstimator` that depend on `time`.

    `_races` is None without it. Otherwise it holds the ``history``, the ``scales``,
    each alternative's number among the ``runners`` (-1 if it never raced), the place of
    the ``column`` of times, and whether those are ``dated``.
    """

    time: Any
    drift: Any
    damping: float | str
    inference: str
    _races: Any = None

    @all_or_nothing
    def fit(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Find the posterior.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_columns)
            Ranks: lower is better, only the order matters, equal values are a tie
            and NaN is unranked. For orderings, see :class:`OrderingEncoder`. With
            `time`, one column holds the times, in any order.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        self
        """
        self._races = None
        if self.time is None:
            return super().fit(X, y, sample_weight)
        self._check_parameters()
        races, fixed = self._read_season(X, y, sample_weight)
        if self.inference == "mcmc":
            Season(*races, fixed, 0.0).check_chain_size()
        season, approximation = run_task(fit_season, *races, self.damping, fixed)
        quick = self.inference == "auto" and season.suits_a_chain()
        if quick or self.inference == "mcmc":
            build, read = season.by_chain(approximation, self.proposal)

            def estimate(sample: Sample) -> Draws:
                self._store(read(sample))
                return self._draws

            sample = self._sample(build, estimate, season.design.nnz)
            self._report(sample, "Raise n_iter.")
        else:
            rng = np.random.default_rng(draw_seeds(self.random_state, 1))
            request = approximation, (self.n_chains, self.n_iter), rng
            self._store(run_task(season.by_approximation, *request))
            self.inference_ = "laplace"
            self._report_no_chain()
        if not approximation.settled:
            warn(
                "The normal approximation, which also learns the drift, did not "
                "settle. Set drift or damping.",
                ConvergenceWarning,
            )
        return self

    def score_samples(self, X: Any) -> NDArray:
        """Return the log-probability of each ballot under the fitted parameters.

        It is the probability of the ballot's order, given its length and tie sizes
        and, unless ``unranked="last"``, given which alternatives it covers. With
        `time` it is averaged over the strengths that the row's date allows.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_columns)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_voters,)
        """
        if self._races is None:
            return super().score_samples(X)
        table, dates = self._read_dated(X)
        ballots, scores = super()._read(table).with_last_block(), np.zeros(len(table))
        some, noise = self._some_draws(), self._noise(0)
        for time, rows in dates:
            races = ballots.select(rows)
            field, items = np.unique(races.items, return_inverse=True)
            stages = Stages.of(races._replace(items=items), np.ones(len(rows)), True)
            strengths = self._strengths_at(time, field, noise, some)
            points = with_damping(strengths, self._dampings()[some])
            logs = run_task(evaluate_stages, stages, points, 0)[0]
            scores[rows] = logsumexp(logs, axis=0) - np.log(len(logs))
        return scores

    def impute(self, X: Any) -> Any:
        """Return each alternative's expected rank in each voter's full ranking.

        The voter is taken to have a strict ranking of all the alternatives, drawn under
        the fitted parameters, that agrees with the ballot. With `time`, those are the
        mean strengths at the row's date. The answer is exact for up to 14 alternatives
        and, without ties or damping, for any number. Otherwise it may be simulated,
        with a fixed seed, to a standard error of ``n_alternatives / 200``.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_columns)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_voters, n_alternatives)
            Expected ranks from 1, with no NaN. If X is a DataFrame, so is this.
        """
        if self._races is None:
            return super().impute(X)
        table, dates = self._read_dated(X)
        ballots, ranks = super()._read(table), np.empty(table.shape)
        for time, rows in dates:
            then = self._at(time, np.arange(table.shape[1]), self._labels)
            ranks[rows] = run_task(then._expected_ranks, ballots.select(rows))
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(ranks, X.index, table.columns, copy=False)
        return ranks

    def forecast(self, alternatives: Any = None, *, at: Any = None) -> pd.DataFrame:
        """Return the probability of each place in the next ballot or race.

        Full rankings are simulated from the posterior draws, with a fixed seed. With
        up to 80 alternatives the standard error of an entry is at most 0.001.

        Parameters
        ----------
        alternatives : list, default=None
            The field: names, or else column numbers. None means all. With `time`, a
            name that is no column is a newcomer, and gets a warning.
        at : date or number, default=None
            With `time`, when the race is run. None means the last date.

        Returns
        -------
        DataFrame of shape (n_field, n_field)
            A row for each of the field, in the order given, and a column for each
            place among them, from 1. Rows and columns sum to 1.

        Examples
        --------
        >>> from skpref import PlackettLuceEstimator
        >>> model = PlackettLuceEstimator.from_parameters([3, 1], damping=0.5)
        >>> model.forecast().round(2).to_numpy()
        array([[0.75, 0.25],
               [0.25, 0.75]])
        """
        if at is None and self._races is None:
            return super().forecast(alternatives)
        time, labels = self._read_at(at), self._labels.tolist()
        if is_list_like(alternatives) and not isinstance(alternatives, dict):
            alternatives, known = list(alternatives), set(labels)
            labels += dict.fromkeys(x for x in alternatives if x not in known)
        field, m = find_columns(alternatives, labels), self._n_alternatives
        if labels[m:]:
            warn(
                f"The alternatives {listing(labels[m:])} are no columns of the "
                "training data, so they count as newcomers. If they have raced, check "
                "the names."
            )
        columns = np.arange(len(labels)) if self._last else np.sort(field)
        then = self._at(time, columns, plain(labels))
        return WeightModel.forecast(then, alternatives)

    def summary(self, interval: float = 0.9, *, at: Any = None) -> pd.DataFrame:
        """Tabulate the alternatives, best first, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.
        at : date or number, default=None
            With `time`, an earlier date gives those who had raced by then, in the light
            of all the data. None means the last date, and a later one is a forecast.

        Returns
        -------
        DataFrame
            Indexed by name, or else by column number. ``rank`` is the place by
            ``weight``, and ``rank_mean`` its posterior mean. With `time` there is also
            ``strength``, the log weight less the mean of all who raced. Each of the
            three has its ``_lower`` and ``_upper``.
        """
        if at is None:
            return super().summary(interval)
        time, line = self._read_at(at), self._history().timeline
        runners, columns = self._races["runners"], np.arange(self._n_alternatives)
        if time < line.starts[0]:
            first = as_given(line.starts[:1], self._races["dated"])[0]
            raise ValueError(f"at is {at}, before the first race, at {first}.")
        if time < line.ends[-1]:
            raced = line.players[line.starts[line.periods] <= time]
            columns = columns[np.isin(runners, raced)]
        return self._at(time, columns, self._labels).summary(interval)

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
        history, runners = self._history("history"), self._races["runners"]
        listed = [alternatives] if isinstance(alternatives, str) else alternatives
        wanted = runners[find_columns(listed, self._labels.tolist())]
        raced, effects = wanted[wanted >= 0], self._effects()
        numbers, times, values = history.careers(raced, effects, interval)
        columns = {
            "alternative": label_index(self._labels[runners >= 0], "alternative")[
                numbers
            ],
            "time": as_given(times, self._races["dated"]),
        }
        return pd.DataFrame(columns | values)

    def _fixed_damping(self) -> float | None:
        """Return the parameter `damping` as a number, or None if it is learned."""
        if not isinstance(self.damping, str):
            return float(check_real("damping", self.damping, 0, MAX_DAMPING))
        if self.damping not in ("auto", "learned"):
            raise ValueError(
                f"damping must be 'auto', 'learned' or a number; got {self.damping!r}."
            )
        return 0.0 if self.damping == "auto" and self.time is None else None

    @property
    def _unranked(self) -> str:
        return "unknown" if self._races and self.unranked == "auto" else self.unranked

    def _check_columns(self, X: Any, reset: bool) -> None:
        if self._races is None:  # Otherwise `read_table` has checked the whole table.
            super()._check_columns(X, reset)

    def _read(self, X: Any, in_full: bool = False) -> Ballots:
        if self._races is not None:
            raise ValueError(
                "This check takes all rows for draws from one distribution, which with "
                "time they are not. Use cross_val_score with TimeSeriesSplit."
            )
        return super()._read(X, in_full)

    def _read_season(
        self, X: Any, y: Any, sample_weight: Any
    ) -> tuple[tuple[Ballots, NDArray, NDArray], dict[str, float]]:
        """Return the distinct races with their weights and times, and fixed scales."""
        columns, names = read_table(self, X, True, min_columns=3)
        place = find_column(self.time, names, "time")
        times, dated = read_times(columns.pop(place), f"Column {names[place]!r} of X")
        self._races, labels = {"column": place, "dated": dated}, np.delete(names, place)
        rows, weights = self._read_rows(_as_table(columns, labels), sample_weight, y)
        if not (used := (weights > 0) & (rows.lengths > 0)).any():
            raise ValueError("X has no ranks. Fill in the places of at least one race.")
        if "drift_time" not in (fixed := read_drift(self.drift, True, dated)):
            refuse_stray_times(times, dated, used)
        self._describe(*rows.merge(weights), labels)
        # For scikit-learn, the column of times is a feature too.
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = names

        distinct, kinds = rows.select(np.flatnonzero(used)).distinct()
        examples, places = group_rows(times[used], kinds)
        races = distinct.select(kinds[examples])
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
        self._races["runners"] = runners = np.full(len(labels), -1)
        runners[raced] = np.arange(len(raced))
        return (races, voters, times[used][examples]), fixed

    def _read_dated(self, X: Any) -> tuple[pd.DataFrame, Any]:
        """Return the ranks in X, and each distinct time with its rows."""
        columns, names = read_table(self, X, False, min_columns=3)
        place, dated = self._races["column"], self._races["dated"]
        what = f"Column {names[place]!r} of X"
        times = pd.Series(read_times(columns.pop(place), what, dated)[0])
        return _as_table(columns, self._labels), times.groupby(times).indices.items()

    def _read_at(self, at: Any) -> float:
        end = self._history().timeline.ends[-1]
        return end if at is None else read_times([at], "at", self._races["dated"])[0][0]

    def _store(self, beliefs: Beliefs) -> None:
        """Keep the `beliefs` as plain arrays, with draws for those who never raced."""
        (draws, scales, history), runners = beliefs, self._races["runners"]
        self._races |= {"history": history.store(), "scales": scales}
        draws["strengths"] = draws["strengths"][:, runners]
        self.posterior_ = {
            k: x.reshape(self.n_chains, -1, *x.shape[1:]) for k, x in draws.items()
        }
        end, everyone = history.timeline.ends[-1], np.arange(len(runners))
        self._set_strengths(self._strengths_at(end, everyone, self._noise(0)))
        self._conclude(scales)

    def _conclude(self, scales: dict[str, float]) -> None:
        """Set the estimates other than the weights, once `posterior_` is complete."""
        fixed = scales.get("damping", self._fixed_damping())
        self.damping_ = float(self._draws.mean("damping", fixed))
        self.drift_scale_ = scales.get("drift_scale", 0.0)
        self.drift_time_ = scales.get("drift_time", np.inf)
        self.inference_ = "mcmc"

    @property
    def _most_ballots(self) -> int:
        return _N_RACES if self.damping_ or self._races else super()._most_ballots

    def _set_strengths(self, draws: NDArray) -> None:
        """Make these pooled draws the posterior's strengths."""
        draws = draws.reshape(*self.posterior_["newcomer"].shape, -1)
        others = {k: x for k, x in self.posterior_.items() if "weights" not in k}
        # The mean weight would favour those of whom least is known.
        typical = draws.mean(axis=(0, 1))
        self._set_weights(log_softmax(draws, axis=2), typical)
        self.posterior_ |= others | {"strengths": draws}

    def _history(self, what: str = "at") -> History:
        check_is_fitted(self)
        if self._races is None:
            raise ValueError(
                f"{what} needs a model that was fitted with time set to a column of X."
            )
        return History.load(self._races["history"])

    def _effects(self) -> NDArray:
        return np.c_[self._draws.pooled("newcomer"), self._draws.pooled("absence")]

    def _dampings(self) -> NDArray:
        """Return the damping in each pooled draw."""
        draws = self.posterior_.get("damping", self.damping_)
        return np.broadcast_to(draws, self.posterior_["weights"].shape[:2]).ravel()

    def _some_draws(self) -> slice:
        return slice(None, None, 1 + (len(self._dampings()) - 1) // _N_SCORED)

    def _noise(self, n_new: int) -> NDArray:
        """Return fixed standard normals by (column, draw), for some newcomers too."""
        size = self._n_alternatives + n_new, self.posterior_["newcomer"].size
        z = np.random.default_rng(0).standard_normal(size)
        z -= z.mean(axis=1, keepdims=True)
        return z

    def _strengths_at(
        self, time: float, columns: NDArray, noise: NDArray, some: slice = slice(None)
    ) -> NDArray:
        """Return `some` draws, a row each. Columns past the last are newcomers."""
        history, scales = self._history(), self._races["scales"]
        runners = np.r_[self._races["runners"], -1].take(columns, mode="clip")
        draws = self._draws.pooled("strengths")[some].take(columns, 1, mode="clip").T
        times = np.full(len(columns), time)
        where = runners, times, history.timeline.n_begun(times), self._effects()[some]
        history = history._replace(rests=history.rests[some])
        variances = history.move(draws, *where, scales["drift_scale"])
        variances[runners < 0] += scales["prior_scale"] ** 2
        draws += np.sqrt(variances)[:, None] * noise[columns, some]
        return draws.T

    def _at(self, time: float, columns: NDArray, labels: NDArray) -> Self:
        """Return a model of some `columns` of the `labels`, as they are at `time`."""
        then, noise = copy.copy(self), self._noise(len(labels) - self._n_alternatives)
        then._set_strengths(self._strengths_at(time, columns, noise))
        then._names = labels[columns]
        then.length_distribution_ = np.bincount([len(columns)])
        return then

    def _summary_columns(self, interval: float) -> dict[str, NDArray]:
        columns = super()._summary_columns(interval)
        if self._races is not None:
            columns |= summarise("strength", self._draws.pooled("strengths"), interval)
        return columns


def _as_table(columns: list, labels: NDArray) -> pd.DataFrame:
    """Put columns side by side, each with its own type."""
    table = pd.DataFrame(
        {i: getattr(x, "array", x) for i, x in enumerate(columns)}, copy=False
    )
    return table.set_axis(label_index(labels, "alternative").rename(None), axis=1)

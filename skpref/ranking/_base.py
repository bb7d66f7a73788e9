"""What all ranking models share: reading ballots, fitting, scoring and sampling.

`RankingModel` is any distribution over ballots. `ConsensusModel` adds one consensus
ranking, `WeightModel` a weight for each alternative, and `BayesianModel` the `fit`.
"""

from abc import ABCMeta, abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from scipy.special import log_softmax, logsumexp
from sklearn.base import DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skpref._data._ballots import (
    MEANINGS,
    Ballots,
    check_alternatives,
    find_meaning,
    read_ballots,
    warn_about_gaps,
)
from skpref._data._columns import check_same_names, column_names, label_index, plain
from skpref._data._ranks import check_ranks, check_values, value_range
from skpref._memory import require_memory
from skpref._parallel import raise_if_stopped, run_task
from skpref._sampling._chain import Chain, Sample, SamplerMixin, draw_seeds
from skpref._sampling._draws import (
    Draws,
    pairwise_probabilities,
    rank_probabilities,
    ranks_by,
    summarise,
)
from skpref._stored import StoredEstimator
from skpref._validation import (
    all_or_nothing,
    check_flag,
    check_integer,
    check_option,
    check_weights,
    listing,
    warn,
)

# The draws are held this many times over, while they are gathered and summarised.
_COPIES_OF_DRAWS = 4
# The share of draws from which to warn. Among contests, draws are results; among longer
# ballots, a few that tie everything are spoilt papers.
_DRAWS_IN_CONTESTS, _DRAWS_IN_BALLOTS = 0.005, 0.2
# A fit that saw no gaps reads later ones as unknown, in up to this share of the rows.
_FEW_GAPS = 0.1
# Fewer rows with gaps than this cannot show that they are not lists of favourites.
_FEW_ROWS = 30
# A forecast simulates this many ranks in all, in at least this many ballots, shared
# evenly among at most this many posterior draws.
_N_RANKS, _LEAST_BALLOTS, _MAX_DRAWS = 20_000_000, 2000, 2000


class RankingModel(DensityMixin, StoredEstimator, metaclass=ABCMeta):
    """A fitted distribution over ballots."""

    n_features_in_: int
    unranked_: str
    # The lowest and the highest rank in training. No value between them is a code.
    _rank_range = 1.0, 1.0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def score_samples(self, X: Any) -> NDArray:
        """Return the log-probability of each ballot under the fitted parameters.

        It is the probability of the ballot's order, given its length and tie sizes
        and, unless ``unranked="last"``, given which alternatives it covers. For races
        with `time` it is averaged over the strengths that the row's date allows.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.

        Returns
        -------
        ndarray of shape (n_voters,)
        """
        return self._answer(X, in_full=False)

    def score(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the weighted mean of `score_samples`. Higher is better.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        float
        """
        scores = self.score_samples(X)
        voters = check_weights(sample_weight, len(scores))
        return float(np.average(scores[voters > 0], weights=voters[voters > 0]))

    def impute(self, X: Any) -> Any:
        """Return each alternative's expected rank in each voter's full ranking.

        The voter is taken to have a strict ranking of all the alternatives, drawn under
        the fitted parameters, that agrees with the ballot. With ``unranked="last"``
        those left out come after the others, and otherwise they may be anywhere. For
        races with `time`, the parameters are the mean strengths at the row's date.

        The answer is exact for up to 14 alternatives (9 under Cayley distance), and
        often beyond. Otherwise it is simulated, with a fixed seed, to a standard error
        of ``n_alternatives / 200``.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.

        Returns
        -------
        ndarray of shape (n_voters, n_alternatives)
            Expected ranks from 1, with no NaN. If X is a DataFrame, so is this, with
            the same labels.

        Examples
        --------
        >>> from numpy import nan
        >>> from skpref import PlackettLuceEstimator
        >>> model = PlackettLuceEstimator.from_parameters([6, 3, 1], unranked="last")
        >>> model.impute([[nan, 1, nan]]).round(2)
        array([[2.14, 1.  , 2.86]])
        """
        ranks = self._answer(X, in_full=True)
        if isinstance(X, pd.DataFrame):
            columns = X.columns if X.shape == ranks.shape else list(self._labels)
            return pd.DataFrame(ranks, X.index, columns, copy=False)
        return ranks

    def sample(
        self, n_samples: int = 1, random_state: Any = None, *, complete: bool = False
    ) -> Any:
        """Draw ballots from the distribution that `score_samples` scores.

        Parameters
        ----------
        n_samples : int, default=1
            The number of ballots.
        random_state : int, RandomState or Generator, default=None
            The source of randomness.
        complete : bool, default=False
            If True, draw full strict rankings. Otherwise ballots have the lengths and
            tie sizes of the training data, and unless ``unranked="last"`` its shown
            subsets, in the same proportions.

        Returns
        -------
        ndarray of shape (n_samples, n_alternatives)
            Ranks from 1, NaN where unranked. A DataFrame if the alternatives have
            names.
        """
        check_is_fitted(self)
        n_samples = check_integer("n_samples", n_samples, 1)
        check_flag("complete", complete)
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        m = self._n_alternatives
        require_memory(
            8 * n_samples * (2 * m + 1),
            f"{n_samples:,} ballots on {m:,} alternatives",
            "Draw them in several smaller calls.",
        )
        if complete:
            self._check_field(m)
            forms = Ballots.from_ranks(np.arange(m)[None], last=False)
            picks = np.zeros(n_samples, np.int64)
        else:
            starts, items, blocks = map(np.array, self._forms)
            forms = Ballots(starts, items, blocks, m, self._last)
            picks = rng.choice(len(self._form_shares), n_samples, p=self._form_shares)
        ranks = run_task(self._generate, None, forms, picks, rng)
        if self._names is None:
            return ranks
        return pd.DataFrame(ranks, columns=list(self._names), copy=False)

    def forecast(self, alternatives: Any = None, *, at: Any = None) -> pd.DataFrame:
        """Return the probability of each place in the next ballot or race.

        Full rankings are simulated from the posterior draws, with a fixed seed. With
        up to 80 alternatives the standard error of an entry is at most 0.001.

        Parameters
        ----------
        alternatives : list, default=None
            The field: names, or else column numbers. None means all. For races with
            `time`, a new name is a newcomer, and gets a warning.
        at : date or number, default=None
            For races with `time`, when the race is run. None means the last date. At an
            earlier one, the field is by default those who had raced by then.

        Returns
        -------
        DataFrame of shape (n_field, n_field)
            A row for each of the field, in the order given, and a column for each
            place among them, from 1. Rows and columns sum to 1.

        Examples
        --------
        >>> from skpref import PlackettLuceEstimator
        >>> model = PlackettLuceEstimator.from_parameters(
        ...     [6, 3, 1], feature_names=["ash", "birch", "cedar"]
        ... )
        >>> model.forecast(["birch", "cedar"]).round(2)
        place           1     2
        alternative
        birch        0.75  0.25
        cedar        0.25  0.75
        """
        model, field = self._at(at, alternatives)
        model._check_field(len(field))
        shares = run_task(model._place_shares, field)
        places = pd.RangeIndex(1, len(field) + 1, name="place")
        index = label_index(model._labels[field], "alternative")
        return pd.DataFrame(shares, index, places)

    def _at(self, at: Any, alternatives: Any = None) -> tuple[Self, NDArray]:
        """Return the model as it is at a date, and the columns of `alternatives`."""
        check_is_fitted(self)
        if at is not None:
            raise ValueError(needs("at", "time"))
        return self, find_columns(alternatives, self._labels.tolist())

    def _answer(self, X: Any, in_full: bool) -> NDArray:
        """Return each row's log-probability or, if `in_full`, its expected ranks."""
        ballots, inverse = self._read(X, in_full).distinct()
        answer = self._expected_ranks if in_full else self._log_likelihoods
        return run_task(answer, ballots)[inverse]

    def _place_shares(self, field: NDArray, stop: NDArray) -> NDArray:
        """Return how often each of the `field` takes each place among them."""
        m, n, n_draws = self._n_alternatives, len(field), len(self._consensus_draws())
        # Under "last" a voter knows every alternative, in the field or not.
        shown = np.isin(np.arange(m), field) | self._last
        ranks = np.where(shown, np.arange(m), np.nan)
        form = Ballots.from_ranks(ranks[None], self._last)
        draws = np.linspace(0, n_draws - 1, min(n_draws, _MAX_DRAWS)).round()
        n_ballots = np.clip(_N_RANKS // m, _LEAST_BALLOTS, self._most_ballots)
        picks = np.zeros(n_ballots // len(draws), np.int64)
        rng, counts = np.random.default_rng(0), np.zeros((n, n))
        for draw in draws.astype(int):
            raise_if_stopped(stop)
            ballots = self._generate_for_all_voters(draw, form, picks, rng, stop)
            np.add.at(counts, (ballots[:, field].argsort(axis=1), np.arange(n)), 1)
        return counts / (len(draws) * len(picks))

    @abstractmethod
    def _log_likelihoods(self, ballots: Ballots, stop: NDArray) -> NDArray:
        """Score ballots under the point estimate."""

    @abstractmethod
    def _expected_ranks(self, ballots: Ballots, stop: NDArray) -> NDArray:
        """Return the expected full ranking of each ballot under the point estimate."""

    def _log_marginals(self, ballots: Ballots, stop: NDArray) -> NDArray:
        """Return the log-probability that a full ranking agrees with each ballot."""
        return self._log_likelihoods(ballots, stop)

    def _check_field(self, size: int) -> None:
        """Object if the fit says little about rankings of so many alternatives."""

    @abstractmethod
    def _generate(
        self,
        draw: int | None,
        forms: Ballots,
        picks: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> NDArray:
        """Fill in forms from a posterior draw, or from the point estimate if None."""

    def _generate_for_all_voters(
        self, draw: int, form: Ballots, picks: NDArray, rng: Generator, stop: NDArray
    ) -> NDArray:
        """Fill in a full form. Override it if voters differ by ballot length."""
        return self._generate(draw, form, picks, rng, stop)

    @abstractmethod
    def _consensus_draws(self) -> NDArray:
        """Return the ranks of the consensus in each posterior draw, one per row."""

    @property
    def _most_ballots(self) -> int:
        """The most ballots that a forecast simulates."""
        return 1_000_000

    @property
    def _n_alternatives(self) -> int:
        """The number of columns of ranks, which leaves out any column of times."""
        return len(self.length_distribution_) - 1

    @property
    def _labels(self) -> NDArray:
        """The alternatives' names, or else their column numbers."""
        return np.arange(self._n_alternatives) if self._names is None else self._names

    @property
    def _last(self) -> bool:
        return self.unranked_ == "last"

    @property
    def _unranked(self) -> str:
        """The parameter `unranked`, which a mixture leaves to its estimator."""
        return self.unranked

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Let scikit-learn record or check the number and the names of the columns."""
        if isinstance(X, pd.DataFrame):
            X = pd.DataFrame(columns=plain(X.columns))
        validate_data(self, X, reset=reset, skip_check_array=True)
        if not reset:
            check_same_names(self._names, column_names(X), "fit")

    def _read(self, X: Any, in_full: bool = False) -> Ballots:
        """Read ballots to score or, if `in_full`, to complete."""
        check_is_fitted(self)
        ranks = check_ranks(X)
        self._check_columns(X, reset=False)
        low, high = value_range(ranks)
        if low < self._rank_range[0] or high > self._rank_range[1]:
            check_values(ranks, last=self._last)
        ballots = Ballots.from_ranks(ranks, self._last)
        saw_gaps = self.length_distribution_[1:-1].any()
        if self._unranked == "auto" and not saw_gaps:
            _refuse_first_gaps(ranks, ballots, in_full)
        self._check_field(ranks.shape[1] if in_full else ballots.lengths.max())
        return ballots

    def _read_training(
        self, X: Any, sample_weight: ArrayLike | None, y: Any
    ) -> tuple[Ballots, NDArray]:
        """Return the distinct ballots and their voters, and remember their forms."""
        rows, weights = self._read_rows(X, sample_weight, y)
        ballots, voters = rows.merge(weights)
        self._describe_training(ballots, voters, X)
        return ballots, voters

    def _read_rows(
        self, X: Any, sample_weight: ArrayLike | None, y: Any
    ) -> tuple[Ballots, NDArray]:
        """Return the ballot and the weight of each row of the training data.

        This settles `unranked_`.
        """
        _refuse_rankings_as_y(y)
        ranks = check_ranks(X, min_alternatives=2)
        self._check_alternatives(ranks.shape[1])
        self._check_columns(X, reset=True)
        voters = check_weights(sample_weight, len(ranks))
        ballots, self.unranked_ = read_ballots(ranks, voters, self._unranked)
        if self._unranked == "auto" and self.unranked_ == "hidden":
            self.unranked_ = self._meaning_of_subsets(*ballots.merge(voters))
        self._rank_range = value_range(ranks if voters.all() else ranks[voters > 0])
        return ballots, voters

    def _meaning_of_subsets(self, ballots: Ballots, voters: NDArray) -> str:
        """Return what "auto" means for the distinct ballots of a design."""
        return "unknown"

    def _check_alternatives(self, m: int) -> None:
        """Refuse, before any work, to fit more alternatives than is possible."""
        check_alternatives(m)
        require_memory(
            self._fit_bytes(m),
            f"A fit of {m:,} alternatives, with its draws,",
            "Lower n_iter, n_chains or n_jobs, or drop the columns that few voters "
            "ranked.",
        )

    @abstractmethod
    def _fit_bytes(self, m: int) -> float:
        """Return the memory that a fit needs, whatever the ballots."""

    def _describe_training(self, ballots: Ballots, voters: NDArray, X: Any) -> None:
        """Describe the distinct ballots of X, and warn of what they leave open."""
        self._describe(ballots, voters, column_names(X))
        warn_about_draws(ballots, voters)
        warn_about_gaps(ballots, self._labels)

    def _describe(
        self, ballots: Ballots, voters: NDArray, names: NDArray | None
    ) -> None:
        """Record what the data look like, apart from the preferences in them."""
        self.n_features_in_ = m = ballots.n_alternatives
        self._names = names = None if names is None else plain(names)
        if names is not None and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = names
        forms, totals = ballots.forms().merge(voters)
        self._forms = forms.starts, forms.items, forms.blocks
        self._form_shares = totals / totals.sum()
        self.length_distribution_ = np.bincount(forms.lengths, self._form_shares, m + 1)


def needs(what: str, parameter: str) -> str:
    """Say that `what` has no answer without a column's role."""
    return f"{what} needs a model fitted with {parameter} set to a column of X."


def find_columns(alternatives: Any, labels: list) -> NDArray:
    """Return the places of `alternatives` among the `labels`; all of them for None."""
    if alternatives is None:
        return np.arange(len(labels))
    if isinstance(alternatives, Mapping) or not is_list_like(alternatives):
        raise TypeError(
            f"alternatives must be a list of names or None; got {alternatives!r}."
        )
    wanted = list(alternatives)
    if any(isinstance(label, bool | np.bool_) for label in wanted):
        raise TypeError(
            "alternatives must list names or column numbers, not a mask. Pass "
            "X.columns[mask], or np.flatnonzero(mask)."
        )
    column = {label: i for i, label in enumerate(labels)}
    if unknown := [label for label in wanted if label not in column]:
        raise ValueError(
            f"alternatives has {listing(unknown)}, which the model was not fitted on. "
            f"Choose from {listing(labels)}. To rank a newcomer, fit with a NaN column."
        )
    if not wanted or len(set(wanted)) < len(wanted):
        raise ValueError(
            "alternatives must name at least one alternative, and none twice; got "
            f"[{listing(wanted)}]."
        )
    return np.array([column[label] for label in wanted])


def _refuse_rankings_as_y(y: Any) -> None:
    """Refuse several values a row. One label a row is ignored, as pipelines need."""
    shape: tuple[int, ...] = getattr(y, "shape", ())
    lists = y if len(shape) < 2 and is_list_like(y) else ()
    if shape[1:] > (1,) or any(is_list_like(row) and len(row) > 1 for row in lists):
        raise ValueError(
            "y has several values a row, but this model takes X for the ranks and "
            "would ignore y. To explain rankings y by features X, use "
            "PlackettLuceRanker; to model rankings alone, pass them as X, with y=None."
        )


def warn_about_draws(ballots: Ballots, voters: NDArray) -> None:
    """Warn if many voters tie all that they rank, which tells the model nothing."""
    lengths = ballots.lengths
    comparing = voters @ (lengths > 1)
    # A tie above alternatives that are left out, and so last, does say something.
    fewest = ballots.n_alternatives if ballots.last else 2
    drawn = voters @ ((ballots.n_blocks == 1) & (lengths >= fewest))
    limit = _DRAWS_IN_CONTESTS if lengths.max() == 2 else _DRAWS_IN_BALLOTS
    if drawn > limit * comparing:
        warn(
            f"Of the voters who compare alternatives, {drawn / comparing:.1%} tie all "
            "that they rank. This model reads a tie as an unknown order, so it ignores "
            "those draws. For contests in which a draw shows equal strength, use "
            "BradleyTerryClassifier; otherwise drop those rows."
        )


def _refuse_first_gaps(ranks: NDArray, ballots: Ballots, in_full: bool) -> None:
    """Refuse gaps that may mean last, for a model that never learned what they mean.

    A few gaps hardly move a mean score, but a completed ballot is made of its gaps.
    """
    gappy = (ballots.lengths > 0) & (ballots.lengths < ballots.n_alternatives)
    if not gappy.any() or (gappy.mean() <= _FEW_GAPS and not in_full):
        return
    meaning = find_meaning(ranks, ballots, 1.0 * (gappy | (not in_full)))
    if meaning in ("last", None) or (in_full and gappy.sum() < _FEW_ROWS):
        raise ValueError(
            "X has gaps, but the model has seen none, and so does not know what they "
            "mean. Make it with unranked='last' if what a row leaves out is worse than "
            "all that it ranks, or with unranked='unknown' if it took no part."
        )


class ConsensusModel(RankingModel):
    """Tables of `central_ranking_` and of the posterior draws around it."""

    central_ranking_: NDArray
    posterior_: dict[str, NDArray]

    def summary(self, interval: float = 0.9, *, at: Any = None) -> pd.DataFrame:
        """Tabulate the alternatives, best first, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.
        at : date or number, default=None
            For races with `time`, an earlier date gives those who had raced by then, in
            the light of all the data. None means the last, and a later one a forecast.

        Returns
        -------
        DataFrame
            Indexed by name, or else by column number. ``rank`` is the place in
            `central_ranking_`; ``rank_mean``, ``rank_lower`` and ``rank_upper``
            describe its posterior. Plackett-Luce adds ``weight``, ``weight_lower``
            and ``weight_upper``; with `time`, also those three of ``strength``, the
            log weight less the mean of all who raced.
        """
        check_is_fitted(self)
        model = self if at is None else self._at(at)[0]
        index = label_index(model._labels, "alternative")
        return pd.DataFrame(model._summary_columns(interval), index).sort_values("rank")

    def rank_probabilities(self) -> Any:
        """Return the posterior probability of each place in the consensus.

        This is the certainty about the consensus. For the next ballot or race, see
        `forecast`.

        Returns
        -------
        ndarray of shape (n_alternatives, n_alternatives)
            Entry ``[a, r]`` is for alternative a having rank ``r + 1``. A DataFrame
            if the alternatives have names.
        """
        check_is_fitted(self)
        shares = rank_probabilities(self._consensus_draws())
        return self._table(shares, range(1, self._n_alternatives + 1))

    def pairwise_probabilities(self) -> Any:
        """Return the posterior probability that the consensus puts a ahead of b.

        This is the certainty about the order, not the share of voters who agree.

        Returns
        -------
        ndarray of shape (n_alternatives, n_alternatives)
            Entry ``[a, b]``, with 0.5 on the diagonal. A DataFrame if the
            alternatives have names.
        """
        check_is_fitted(self)
        return self._table(
            pairwise_probabilities(self._consensus_draws()), self._labels
        )

    @classmethod
    def _blank(cls, values: Any, m: int, unranked: str, names: Any) -> Self:
        """Start a model of `m` alternatives, named by `names` or a Series' index."""
        if names is None and isinstance(values, pd.Series):
            names = values.index
        if names is not None:
            names = np.fromiter(names, dtype=object)
            if len(names) != m:
                raise ValueError(
                    f"feature_names must name all {m} alternatives; got {len(names)}."
                )
        check_option("unranked", unranked, MEANINGS)
        model = cls(unranked=unranked)
        model.unranked_ = "unknown" if unranked == "auto" else unranked
        full = Ballots.from_ranks(np.arange(m)[None], model._last)
        model._describe(full, np.ones(1), names)
        return model

    def _table(self, values: NDArray, columns: Any) -> Any:
        if self._names is None:
            return values
        return pd.DataFrame(values, list(self._names), list(columns))

    def _summary_columns(self, interval: float) -> dict[str, NDArray]:
        ranks, centre = self._consensus_draws(), self.central_ranking_
        columns = {"rank": centre, "rank_mean": ranks.mean(axis=0)}
        return columns | summarise("rank", ranks, interval, centre)


class WeightModel(ConsensusModel):
    """Keeps the posterior of the weights, and adds them to the summary."""

    def _set_weights(self, draws: NDArray, estimate: NDArray | None = None) -> None:
        """Take normalised log weights with the axes (chain, draw, alternative).

        The `estimate` is by default that of the mean weights.
        """
        self.posterior_ = {"weights": np.exp(draws), "log_weights": draws}
        totals = logsumexp(draws, axis=(0, 1)) if estimate is None else estimate
        self._log_weights = totals - logsumexp(totals)
        self.weights_ = np.maximum(np.exp(self._log_weights), np.finfo(float).tiny)
        self.central_ranking_ = ranks_by(self._log_weights)

    def _summary_columns(self, interval: float) -> dict[str, NDArray]:
        draws = np.exp(self._log_weight_draws())
        columns = summarise("weight", draws, interval, self.weights_)
        if "strengths" in self.posterior_:
            strengths = self.posterior_["strengths"].reshape(draws.shape)
            columns |= summarise("strength", strengths, interval)
        return super()._summary_columns(interval) | columns

    def _consensus_draws(self) -> NDArray:
        return ranks_by(self._log_weight_draws())

    def _log_weight_draws(self) -> NDArray:
        return self.posterior_["log_weights"].reshape(-1, self._n_alternatives)


def read_log_weights(weights: ArrayLike) -> NDArray:
    """Return the logarithms of a user's weights, scaled to sum to one."""
    values = np.asarray(weights, dtype=np.float64)
    valid = (values > 0) & np.isfinite(values)
    if values.ndim != 1 or not len(values) or not valid.all():
        raise ValueError(
            "weights must hold one positive, finite number for each alternative; "
            f"got {values}."
        )
    return log_softmax(np.log(values))


class BayesianModel(SamplerMixin, ConsensusModel):
    """A model that a mixture can hold. Subclasses supply the chain."""

    _PROPOSALS: ClassVar[tuple[str, ...]]

    unranked: str
    proposal: str

    @all_or_nothing
    def fit(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, only the order matters, equal values are a tie
            and NaN is unranked. For orderings, see :class:`OrderingEncoder`. Races
            with `time` have one more column, of times in any order.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        self
        """
        self._check_parameters()
        self._fit(X, y, sample_weight)
        return self

    def _fit(self, X: Any, y: None, sample_weight: ArrayLike | None) -> None:
        ballots, voters = self._read_training(X, sample_weight, y)

        def estimate(sample: Sample) -> Draws:
            draws = self._to_parameters(sample)
            return self._estimate(draws, ballots, voters, sample.seed)

        build = partial(self._build_chain, ballots, voters)
        sample = self._sample(build, estimate, len(ballots.items))
        remedy = ", or set proposal='auto'" if self.proposal != "auto" else ""
        self._report(sample, f"Raise n_iter{remedy}.")

    def _check_parameters(self) -> None:
        check_option("unranked", self.unranked, MEANINGS)
        check_option("proposal", self.proposal, self._PROPOSALS)
        self._check_sampler_parameters()

    def _fit_bytes(self, m: int) -> float:
        return _COPIES_OF_DRAWS * 8.0 * self.n_chains * self.n_iter * m

    def _to_parameters(self, sample: Sample) -> NDArray:
        """Convert the chain's states to the draws that `_estimate` takes."""
        return sample.draws

    @abstractmethod
    def _build_chain(
        self, ballots: Ballots, voters: NDArray, rng: Generator, stop: NDArray
    ) -> Chain:
        """Return a chain on the posterior, given how many voters cast each ballot."""

    @abstractmethod
    def _estimate(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, seed: int
    ) -> Draws:
        """Set `posterior_` and the estimates; return the quantities to diagnose."""

"""What all ranking models share: reading ballots, scoring them and sampling them."""

from abc import ABCMeta, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from sklearn.base import DensityMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skpref._data._ballots import (
    Ballots,
    check_alternatives,
    find_meaning,
    read_ballots,
)
from skpref._data._codes import warn_about_codes
from skpref._data._columns import check_same_names, column_names, plain
from skpref._data._gaps import warn_about_gaps
from skpref._data._ranks import check_ranks
from skpref._data._wrong_turns import warn_about_wrong_turns
from skpref._memory import require_memory
from skpref._parallel import run_task
from skpref._sampling._chain import draw_seeds
from skpref._stored import StoredEstimator
from skpref._validation import check_flag, check_integer, check_option, check_weights
from skpref.ranking._forecast import as_table, find_field, place_shares


def means_last(unranked: object) -> bool:
    """Check the meaning given to unranked alternatives."""
    check_option("unranked", unranked, ("unknown", "last", "hidden"))
    return unranked == "last"


# A fit that saw no gaps reads later ones as unknown, in up to this share of the rows.
_FEW_GAPS = 0.1


class RankingModel(DensityMixin, StoredEstimator, metaclass=ABCMeta):
    """A fitted distribution over ballots."""

    n_features_in_: int
    unranked_: str

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def score_samples(self, X: Any) -> NDArray:
        """Return the log-probability of each ballot under the fitted parameters.

        It is the probability of the ballot's order, given its length and tie sizes
        and, unless ``unranked="last"``, given which alternatives it covers.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.

        Returns
        -------
        ndarray of shape (n_voters,)
        """
        ballots, inverse = self._read(X).distinct()
        return run_task(self._log_likelihoods, ballots)[inverse]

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
        those left out come after the others, and otherwise they may be anywhere.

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
        ballots, inverse = self._read(X, in_full=True).distinct()
        ranks = run_task(self._expected_ranks, ballots)[inverse]
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(ranks, X.index, X.columns, copy=False)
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
        m = self.n_features_in_
        require_memory(
            8 * n_samples * (m + 1),
            f"{n_samples:,} ballots on {m:,} alternatives",
            "Draw them in several smaller calls.",
        )
        if complete:
            self._check_field(m)
            forms, picks = complete_form(m), np.zeros(n_samples, np.int64)
        else:
            starts, items, blocks = map(np.array, self._forms)
            forms = Ballots(starts, items, blocks, m, self._last)
            picks = rng.choice(len(self._form_shares), n_samples, p=self._form_shares)
        ranks = run_task(self._generate, None, forms, picks, rng)
        if self._names is None:
            return ranks
        return pd.DataFrame(ranks, columns=list(self._names), copy=False)

    def forecast(self, alternatives: Any = None) -> pd.DataFrame:
        """Return the probability of each place in the next ballot or race.

        Full rankings are simulated from the posterior draws, with a fixed seed. With
        up to 80 alternatives the standard error of an entry is at most 0.001.

        Parameters
        ----------
        alternatives : list, default=None
            The field: names, or else column numbers. None means all.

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
        check_is_fitted(self)
        field = find_field(alternatives, self._labels)
        self._check_field(len(field))
        sizes = len(self._consensus_draws()), self.n_features_in_
        generate = self._generate_for_all_voters
        shares = run_task(place_shares, generate, *sizes, self._last, field)
        return as_table(shares, self._labels[field])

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
        """Warn if the fit says little about rankings of so many alternatives."""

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
    def _labels(self) -> NDArray:
        """The alternatives' names, or else their column numbers."""
        return np.arange(self.n_features_in_) if self._names is None else self._names

    @property
    def _last(self) -> bool:
        return self.unranked_ == "last"

    @property
    def _unranked(self) -> str:
        """The parameter `unranked`, which a mixture leaves to its estimator."""
        return self.unranked  # type: ignore[attr-defined]

    def _check_columns(self, X: Any, reset: bool) -> None:
        """Let scikit-learn record or check the number and the names of the columns."""
        if isinstance(X, pd.DataFrame):
            X = pd.DataFrame(columns=plain(X.columns))
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _read(self, X: Any, in_full: bool = False) -> Ballots:
        """Read ballots to score or, if `in_full`, to complete."""
        check_is_fitted(self)
        ranks = check_ranks(X)
        self._check_columns(X, reset=False)
        check_same_names(self._names, column_names(X), "fit")
        warn_about_codes(ranks)
        ballots = Ballots.from_ranks(ranks, self._last)
        untaught = self._unranked == "auto" and not self._last
        if untaught and not self.length_distribution_[1:-1].any():
            _refuse_first_gaps(ranks, ballots)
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
        ranks = check_ranks(X, min_alternatives=2)
        self._check_alternatives(ranks.shape[1])
        self._check_columns(X, reset=True)
        voters = check_weights(sample_weight, len(ranks))
        ballots, self.unranked_ = read_ballots(ranks, voters, self._unranked)
        if self._unranked == "auto" and self.unranked_ == "hidden":
            self.unranked_ = self._meaning_of_subsets(*ballots.merge(voters))
        warn_about_wrong_turns(ranks, voters, y, ballots.last)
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


def _refuse_first_gaps(ranks: NDArray, ballots: Ballots) -> None:
    """Refuse gaps that may mean last, for a model that never learned what they mean."""
    gappy = (ballots.lengths < ballots.n_alternatives).mean() > _FEW_GAPS
    if gappy and find_meaning(ranks, ballots, np.ones(len(ranks))) in ("last", None):
        raise ValueError(
            "X has gaps, but the model has seen none, and so does not know what they "
            "mean. Make it with unranked='last' if what a row leaves out is worse than "
            "all that it ranks, or with unranked='unknown' if it took no part."
        )


def complete_form(n_alternatives: int, last: bool = False) -> Ballots:
    """Return the form of a full strict ranking."""
    return Ballots.from_ranks(np.arange(n_alternatives)[None], last)

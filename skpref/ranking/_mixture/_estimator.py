"""Clustering voters with a mixture of ranking models."""

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp, softmax
from sklearn.base import clone
from sklearn.utils.validation import check_is_fitted

from skpref._data._ballots import Ballots
from skpref._memory import require_memory
from skpref._parallel import run_task
from skpref._sampling._chain import Sample, SamplerMixin, draw_seeds
from skpref._sampling._draws import Draws, summarise
from skpref._validation import (
    all_or_nothing,
    check_execution,
    check_integer,
    check_weights,
    listing,
)
from skpref.ranking._base import BayesianModel, RankingModel
from skpref.ranking._impute import DECIMALS
from skpref.ranking._mallows._estimator import MallowsEstimator
from skpref.ranking._mallows._hidden_chain import hidden_is_quick
from skpref.ranking._mallows._model import Variant
from skpref.ranking._mixture._chain import MixtureChain, PosteriorMaker, run_searches
from skpref.ranking._mixture._luce import LucePosterior
from skpref.ranking._mixture._mallows import mallows_posterior
from skpref.ranking._mixture._posterior import People, State
from skpref.ranking._plackett_luce._estimator import PlackettLuceEstimator

# Each group of a Mallows mixture costs about as much as this many single fits.
_SUMS = 50


class RankingMixture(SamplerMixin, RankingModel):
    """Groups of voters, each with its own Mallows or Plackett-Luce model.

    The proportions of the groups have a uniform prior, and the voters' labels are
    summed out. Independent searches look for the posterior's peaks, one for each chain
    and at least two, and as many again if only one of them found the best. The chains
    then make Metropolis-Hastings jumps among the peaks, and local moves. Groups are
    matched across draws and chains afterwards.

    Parameters
    ----------
    estimator : MallowsEstimator or PlackettLuceEstimator
        The model of one group. It also sets `unranked`, `n_iter`, `n_warmup`,
        `n_chains` and the `proposal` for local moves within a group; Plackett-Luce
        uses ``"hmc"`` unless that is ``"transfer"``.
    n_components : int, default=2
        The number of groups, which may not exceed the number of voters.
    n_init : int, default=5
        The number of random starts in each search. The rest of the search, which
        replaces groups and moves Mallows centres, grows in proportion.
    random_state : int, RandomState or Generator, default=None
        The source of randomness. None means that of `estimator`.
    n_jobs : int, default=None
        The number of joblib workers for the chains. Draws do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    estimators_ : list of estimators
        The fitted model of each group, largest first, from the `kept_chains_`. Each
        reports the mixture's `rhat_` and `ess_`.
    weights_ : ndarray of shape (n_components,)
        The posterior mean proportion of each group, in the `kept_chains_`.
    kept_chains_ : ndarray of bool of shape (n_chains,)
        False for a chain that settled on a worse grouping: its mean log-likelihood is
        more than two standard deviations below that of the best chain.
    posterior_ : dict of ndarray
        All chains' draws, with axes (chain, draw, ...), of ``"weights"`` and
        ``"log_likelihood"``.
    proposal_ : str
        The proposal of the local moves within a group.
    acceptance_rate_ : float
        The share of the proposals accepted after warm-up, over all kinds of move.
    n_divergences_ : int
        How many Hamiltonian paths blew up after warm-up, and so were rejected.
    rhat_ : float
        The worst R-hat of `posterior_` and of the groups' parameters, over all chains.
    ess_ : float
        The least bulk effective sample size of the same.
    unranked_ : str
        The meaning of NaN that was used: that of `unranked`, or what ``"auto"`` found.
    length_distribution_ : ndarray of shape (n_alternatives + 1,)
        The share of training ballots that rank 0, 1, 2, ... alternatives.
    n_features_in_ : int
        The number of alternatives.
    feature_names_in_ : ndarray of str
        Their names, if X had string column names.

    References
    ----------
    I. C. Gormley and T. B. Murphy, "Exploring voting blocs within the Irish electorate:
    a mixture modeling approach", Journal of the American Statistical Association 103,
    2008.

    Examples
    --------
    >>> from skpref import MallowsEstimator, RankingMixture
    >>> X = [[1, 2, 3, 4]] * 30 + [[4, 3, 2, 1]] * 10
    >>> mixture = RankingMixture(MallowsEstimator(), random_state=0).fit(X)
    >>> mixture.predict([[1, 2, 4, 3], [3, 4, 2, 1]])
    array([0, 1])
    """

    # A routed search that has `groups` for its splitter need not pass them on.
    __metadata_request__fit: ClassVar = {"groups": False}
    __metadata_request__score: ClassVar = {"groups": False}

    def __init__(
        self,
        estimator: BayesianModel,
        n_components: int = 2,
        *,
        n_init: int = 5,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_components = n_components
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            How many voters each row stands for. A respondent's rows must have one
            weight, or 0 to be left out. Fractions are exact, except in the local moves
            of Mallows and of ``"transfer"``, where one counts as a lighter voter.
        groups : array-like of shape (n_rows,), default=None
            The respondent behind each row, whose rows all come from one component.
            None means that each row has its own.

        Returns
        -------
        self
        """
        self._check_parameters()
        rows, weights = self._read_rows(X, sample_weight, y)
        owners = _read_groups(groups, weights)
        self._check_components(owners, weights)
        people = People.of(rows, owners, weights)
        voters = people.voters(people.counts[None])[0]
        self._describe_training(people.ballots, voters, X)

        settled = clone(self.estimator).set_params(unranked=self.unranked_)
        is_mallows = isinstance(settled, MallowsEstimator)
        posterior: Any = mallows_posterior if is_mallows else LucePosterior
        make = partial(posterior, settled, people, int(self.n_components))
        n_chains, n_warmup, n_iter, random_state = self._schedule()
        seeds = draw_seeds(random_state, 2 * max(n_chains, 2))
        searches = run_searches(make, self.n_init, seeds, self.n_jobs, self.verbose)
        build = partial(MixtureChain, make, searches, n_warmup, n_iter)
        estimate = partial(self._estimate, make, people.ballots)
        n_cells = self.n_components * len(people.ballots.items)
        self._report(self._sample(build, estimate, n_cells), self._remedy())
        for group in self.estimators_:
            group.rhat_, group.ess_ = self.rhat_, self.ess_
            group.proposal_ = self.proposal_
        return self

    def predict_proba(self, X: Any, groups: ArrayLike | None = None) -> NDArray:
        """Return the probability that each row's voter belongs to each group.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.
        groups : array-like of shape (n_rows,), default=None
            The respondent behind each row. A respondent's rows in X are judged
            together and get one answer; the labels seen in `fit` play no part.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
        """
        scores = self._row_scores(X)
        owners = _read_groups(groups, np.ones(scores.shape[1]))
        return softmax(self._joint(scores, owners), axis=1)[owners]

    def predict(self, X: Any, groups: ArrayLike | None = None) -> NDArray:
        """Return the most probable group of each row's voter.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.
        groups : array-like of shape (n_rows,), default=None
            The respondent behind each row, as in `predict_proba`.

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self.predict_proba(X, groups).argmax(axis=1)

    def score(
        self,
        X: Any,
        y: None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """Return the log-likelihood per row. Higher is better.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_rows,), default=None
            How many voters each row stands for, as in `fit`.
        groups : array-like of shape (n_rows,), default=None
            The respondent behind each row, whose rows are scored jointly. Without it
            the result is the weighted mean of `score_samples`.

        Returns
        -------
        float
        """
        scores = self._row_scores(X)
        weights = check_weights(sample_weight, scores.shape[1])
        kept = weights > 0
        owners = _read_groups(groups, weights)[kept]
        totals = logsumexp(self._joint(scores[:, kept], owners), axis=1)
        per_row = totals[owners] / np.bincount(owners)[owners]
        return float(np.average(per_row, weights=weights[kept]))

    def summary(self, interval: float = 0.9) -> pd.DataFrame:
        """Tabulate each group's alternatives, best first, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.

        Returns
        -------
        DataFrame
            Indexed by group and alternative. It has the columns of each group's own
            ``summary``, and the group's ``proportion`` of the voters with its
            ``_lower`` and ``_upper``.
        """
        check_is_fitted(self)
        shares = summarise("proportion", self._weight_draws, interval, self.weights_)
        tables = {
            k: group.summary(interval).assign(**{n: x[k] for n, x in shares.items()})
            for k, group in enumerate(self.estimators_)
        }
        return pd.concat(tables, names=["group"])

    def _check_parameters(self) -> None:
        if not isinstance(self.estimator, MallowsEstimator | PlackettLuceEstimator):
            raise TypeError(
                "estimator must be a MallowsEstimator or a PlackettLuceEstimator "
                f"instance; got {self.estimator!r}."
            )
        self.estimator._check_parameters()
        settings = self.estimator.get_params()
        is_damped = settings.get("damping", 0) not in (0, "auto")
        if is_damped or settings.get("time") is not None:
            raise ValueError(
                "A mixture cannot hold a PlackettLuceEstimator with time or damping. "
                "Leave both at their defaults, or fit the model on its own."
            )
        check_integer("n_components", self.n_components, 1)
        check_integer("n_init", self.n_init, 1)
        check_execution(self.n_jobs, self.verbose)

    @property
    def _unranked(self) -> str:
        return self.estimator.unranked

    def _meaning_of_subsets(self, ballots: Ballots, voters: NDArray) -> str:
        if not isinstance(self.estimator, MallowsEstimator):
            return "unknown"
        variant = Variant.of(self.estimator.distance, "hidden")
        quick = hidden_is_quick(variant, ballots, voters, _SUMS * self.n_components)
        return "hidden" if quick else "unknown"

    def _schedule(self) -> tuple[int, int, int, Any]:
        n_chains, n_warmup, n_iter, state = self.estimator._schedule()
        state = state if self.random_state is None else self.random_state
        return n_chains, n_warmup, n_iter, state

    def _estimate(
        self, make: PosteriorMaker, ballots: Ballots, sample: Sample
    ) -> Draws:
        """Estimate from the chains that were kept; return all chains' to diagnose."""
        log_likelihood = sample.draws["log_likelihood"].copy()
        self.kept_chains_ = kept = agreeing_chains(log_likelihood)
        parameters, weights, voters = run_task(_find_groups, make, sample.draws, kept)
        self.posterior_ = {"weights": weights, "log_likelihood": log_likelihood}
        monitored, seed = self._draws, sample.seed
        self._weight_draws = np.concatenate(weights[kept])
        self.weights_ = self._weight_draws.mean(axis=0)
        self.estimators_ = []
        for k, own in enumerate(np.maximum(voters, 1e-300)):
            draws, group = parameters[:, :, k].copy(), clone(self.estimator)
            group.unranked_ = self.unranked_
            group._describe(ballots, own, self._names)
            series = group._estimate(draws, ballots, own, seed)
            monitored |= {f"{name} of group {k}": x for name, x in series.items()}
            if not kept.all():
                group._estimate(draws[kept], ballots, own, seed)
            self.estimators_.append(group)
        return monitored

    def _remedy(self) -> str:
        kept = self.kept_chains_
        if kept.all():
            return "Raise estimator__n_iter, or lower n_components."
        return (
            f"{(~kept).sum()} of the {len(kept)} chains found a worse grouping and are "
            "left out of the estimates; see kept_chains_. Raise n_init, or lower "
            "n_components."
        )

    def _group_scores(self, ballots: Ballots, stop: NDArray) -> NDArray:
        return np.array([g._log_likelihoods(ballots, stop) for g in self.estimators_])

    def _row_scores(self, X: Any) -> NDArray:
        """Return each group's log-probability of each row."""
        ballots, inverse = self._read(X).distinct()
        return run_task(self._group_scores, ballots)[:, inverse]

    def _joint(self, scores: NDArray, owners: NDArray) -> NDArray:
        """Return the log-probability of each person's rows and of each group."""
        totals = np.column_stack([np.bincount(owners, own) for own in scores])
        return totals + np.log(self.weights_)

    def _log_likelihoods(self, ballots: Ballots, stop: NDArray) -> NDArray:
        scores = self._group_scores(ballots, stop)
        return logsumexp(scores.T + np.log(self.weights_), axis=1)

    def _expected_ranks(self, ballots: Ballots, stop: NDArray) -> NDArray:
        scores = np.array([g._log_marginals(ballots, stop) for g in self.estimators_])
        shares = softmax(scores.T + np.log(self.weights_), axis=1)
        ranks = np.zeros((len(shares), self.n_features_in_))
        for share, group in zip(shares.T, self.estimators_, strict=True):
            ranks += share[:, None] * group._expected_ranks(ballots, stop)
        return ranks.round(DECIMALS)

    def _check_alternatives(self, m: int) -> None:
        self.estimator._check_alternatives(m)
        require_memory(
            self._fit_bytes(m),
            f"A fit of {self.n_components:,} groups on {m:,} alternatives",
            "Lower n_components, estimator__n_iter or estimator__n_chains.",
        )

    def _fit_bytes(self, m: int) -> float:
        return self.n_components * self.estimator._fit_bytes(m)

    def _check_components(self, owners: NDArray, weights: NDArray) -> None:
        """Refuse more groups than people. Someone of weight under 1 counts as one."""
        heaviest = np.zeros(owners.max() + 1)
        np.maximum.at(heaviest, owners, weights)
        n_people = int(np.ceil(heaviest).sum())
        if self.n_components > n_people:
            raise ValueError(
                f"n_components={self.n_components:,} asks for more groups than there "
                f"are voters, {n_people:,}. Lower n_components."
            )

    def _check_field(self, size: int) -> None:
        self.estimators_[0]._check_field(size)

    def _generate(
        self,
        draw: int | None,
        forms: Ballots,
        picks: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> NDArray:
        proportions = self.weights_ if draw is None else self._weight_draws[draw]
        groups = rng.choice(len(proportions), len(picks), p=proportions)
        ranks = np.empty((len(picks), self.n_features_in_))
        for k, group in enumerate(self.estimators_):
            own = groups == k
            ranks[own] = group._generate(draw, forms, picks[own], rng, stop)
        return ranks

    def _consensus_draws(self) -> NDArray:
        return self.estimators_[0]._consensus_draws()


def _read_groups(groups: Any, weights: NDArray) -> NDArray:
    """Return the number of the person behind each row, and check their weights."""
    if groups is None:
        return np.arange(len(weights))
    if isinstance(groups, list | tuple):  # numpy would make 1 and "1" one person.
        groups = np.fromiter(groups, dtype=object)
    if np.shape(groups) != weights.shape:
        raise ValueError(
            f"groups must hold one label for each of the {len(weights)} rows, such as "
            f"the respondent's number; got shape {np.shape(groups)}."
        )
    try:
        owners, labels = pd.factorize(pd.Series(groups))
    except TypeError as error:
        raise TypeError(
            f"groups must hold one number or string for each row; got an {error}."
        ) from error
    if (owners < 0).any():
        raise ValueError(
            f"groups has no label in rows {listing(np.flatnonzero(owners < 0))}. Drop "
            "those rows, or give each a label of its own."
        )
    greatest = np.zeros(len(labels))
    np.maximum.at(greatest, owners, weights)
    unequal = (weights > 0) & ~np.isclose(weights, greatest[owners], atol=0)
    if unequal.any():
        raise ValueError(
            "With groups, sample_weight says how many people a respondent stands for, "
            "so it must be the same in all their rows, or 0 to leave a row out. It "
            f"varies for {listing(labels[np.unique(owners[unequal])])}. For an answer "
            "that was given twice, repeat the row."
        )
    return owners


def agreeing_chains(log_likelihood: NDArray) -> NDArray:
    """Mark the chains whose mean is within two standard deviations of the best's."""
    means = log_likelihood.mean(axis=1)
    return means >= means.max() - 2 * log_likelihood[means.argmax()].std()


def _find_groups(
    make: PosteriorMaker, draws: NDArray, kept: NDArray, stop: NDArray
) -> tuple[NDArray, NDArray, NDArray]:
    """Match the labels of all draws, with the largest group of those `kept` first.

    Returns the groups' parameters and proportions, with axes (chain, draw, group, ...),
    and the voters of each ballot that each group can expect.
    """
    posterior, shape, pooled = make(stop), draws["table"].shape[:3], draws.ravel()
    pivot = int(pooled["log_likelihood"].argmax())
    labels = posterior.match_labels(pooled["centres"], pooled["table"], pivot)
    labels, proportions = labels.reshape(shape), softmax(draws["table"][..., -1], -1)
    sizes = np.take_along_axis(proportions, labels, 2)[kept].mean(axis=(0, 1))
    index = *np.indices(shape)[:2], labels[..., np.argsort(-sizes, kind="stable")]
    centres, tables = draws["centres"][index], draws["table"][index]
    states = list(map(State, *(np.concatenate(x[kept]) for x in (centres, tables))))
    some = states[:: 1 + len(states) // posterior.effort(500, 100)]
    voters = sum(map(posterior.voters, some), np.zeros(())) / len(some)
    parameters = posterior.to_draws(centres, tables[..., :-1])
    return parameters, proportions[index], voters

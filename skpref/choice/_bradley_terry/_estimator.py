"""The Bradley-Terry model, with draws and covariates."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import as_classes, in_order, label_index, read_target
from skpref._data._units import centre, unit_factors
from skpref._sampling._blocks import Block, Blocks
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import draw_seeds
from skpref._sampling._posterior import Posterior
from skpref._sampling._prior import Factor, Prior
from skpref._validation import (
    all_or_nothing,
    check_flag,
    check_weights,
    listing,
    warn,
)
from skpref.choice._bradley_terry._contests import DRAW, Contests, Sides
from skpref.choice._bradley_terry._design import ContestDesign
from skpref.choice._bradley_terry._forecast import Forecaster
from skpref.choice._bradley_terry._outcomes import check_outcomes, read_outcomes
from skpref.choice._bradley_terry._table import leaderboard
from skpref.choice._logit import Choices, Likelihood
from skpref.choice._model import EFFECT_SCALE, ChoiceModel, read_prior_scale


class BradleyTerryClassifier(ClassifierMixin, ChoiceModel):
    """A Bayesian leaderboard from contests between two players.

    The first side's edge is ``e = s_first - s_second + advantage + x @ coef``. A win,
    a loss and a draw have the odds ``exp(e / 2) : exp(-e / 2) : nu``. The strengths s
    have a normal prior, so they are finite even for an unbeaten player.

    Parameters
    ----------
    outcomes : dict, default=None
        Maps each label of y to ``"first"``, ``"second"`` or ``"draw"``. Labels of one
        kind share its probability in their training proportions. With None there must
        be two labels. Then True or 1 means that the first side won, a side's column
        name means that side, and otherwise the greater label means the first side,
        with a warning.
    advantage : bool, default=False
        Whether the first side has an advantage in every contest.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the prior on strengths, up to 1,000. With ``"auto"``
        it is sampled with them, and its logarithm has a standard normal prior.
    n_iter : int, default=500
        The number of draws kept from each chain.
    n_warmup : int, default=150
        The number of iterations that each chain discards first.
    n_chains : int, default=4
        The number of chains, each from its own start.
    random_state : int, RandomState or Generator, default=None
        The source of randomness.
    n_jobs : int, default=None
        The number of joblib workers for the chains.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    players_ : ndarray of shape (n_players,)
        The names, sorted.
    strengths_ : ndarray of shape (n_players,)
        Their posterior mean strengths, on the log scale and with mean zero.
    advantage_ : float
        The posterior mean advantage, or 0 if none is fitted.
    coef_ : ndarray of shape (n_covariates,)
        The posterior mean effect of one unit of each covariate.
    draw_ : float
        The posterior mean of nu, or 0 if there was no draw.
    prior_scale_ : float
        The prior's scale, or its posterior mean if it is learned.
    classes_ : ndarray of shape (n_classes,)
        The labels in y, sorted, with one from `outcomes` for a side that never won.
    posterior_ : dict of ndarray
        Draws, with axes (chain, draw, ...), of ``"strengths"`` and of whichever are
        fitted among ``"advantage"``, ``"coef"``, ``"draw"`` and ``"prior_scale"``.
    proposal_ : str
        ``"laplace"`` if the posterior is nearly normal, and else ``"hmc"``.
    acceptance_rate_ : float
        The share of all proposals accepted after warm-up.
    n_divergences_ : int
        How many ``"hmc"`` paths blew up after warm-up, and so were rejected.
    rhat_ : float
        The worst rank-normalised split R-hat.
    ess_ : float
        The least bulk effective sample size.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string column names.

    References
    ----------
    R. A. Bradley and M. E. Terry, "Rank analysis of incomplete block designs: I. The
    method of paired comparisons", Biometrika 39, 1952.

    R. R. Davidson, "On extending the Bradley-Terry model to accommodate ties in paired
    comparison experiments", Journal of the American Statistical Association 65, 1970.

    Examples
    --------
    >>> from skpref import BradleyTerryClassifier
    >>> X = [["ann", "bob"], ["ann", "bob"], ["bob", "cy"], ["bob", "cy"]]
    >>> model = BradleyTerryClassifier(random_state=0)
    >>> model = model.fit(X, [True, False, True, False], [600, 300, 600, 300])
    >>> model.summary()["strength"].iloc[[0, -1]].round(1).to_dict()
    {'ann': 0.7, 'cy': -0.7}
    >>> model.predict_proba([["ann", "cy"]]).round(1)
    array([[0.2, 0.8]])
    """

    def __init__(
        self,
        *,
        outcomes: Mapping | None = None,
        advantage: bool = False,
        prior_scale: float | str = "auto",
        n_iter: int = 500,
        n_warmup: int = 150,
        n_chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.outcomes = outcomes
        self.advantage = advantage
        self.prior_scale = prior_scale
        self.n_iter = n_iter
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.outcomes is not None
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : array-like of shape (n_contests, 2 + n_covariates)
            The names of the two sides, which may be any hashable values, and then
            numbers that favour the first side.
        y : array-like of shape (n_contests,)
            The outcomes; see `outcomes`.
        sample_weight : array-like of shape (n_contests,), default=None
            How many contests each row counts as.

        Returns
        -------
        self
        """
        check_outcomes(self.outcomes)
        check_flag("advantage", self.advantage)
        scale = read_prior_scale(self.prior_scale)
        self._check_sampler_parameters()
        contests, counts, names = self._read_training(X, y, sample_weight)

        # With an advantage, the prior is on the advantage at the mean covariates.
        n, x, totals = len(self.players_), contests.covariates, counts.sum(axis=0)
        means = centre(x, totals) if self.advantage else np.zeros(len(x))
        x = x - means[:, None]
        factors = unit_factors(x, totals, names)
        x = np.vstack(
            [x * factors[:, None], np.ones((int(self.advantage), len(totals)))]
        )
        contests, counts = contests._replace(covariates=x).fold(counts)

        has_draws = bool(counts[DRAW].any())
        blocks = Blocks(
            strengths=Block((self.players_,)),
            coef=Block((names,), factors) if len(names) else None,
            advantage=Block() if self.advantage else None,
            draw=Block() if has_draws else None,
        )
        design = ContestDesign(contests, n, has_draws)
        likelihood = Likelihood(Choices(counts[: 2 + has_draws]), design)
        players = Factor(blocks["strengths"], scale or 1.0, None if scale else "sample")
        prior = Prior(blocks.size, [players, Factor(slice(n, None), EFFECT_SCALE)])
        density, start = Posterior([likelihood], prior), np.zeros(blocks.size)
        sample = self._sample(build_chain, density, start, "auto", players.where)

        posterior = blocks.split(sample.draws)
        posterior["strengths"] -= posterior["strengths"].mean(axis=2, keepdims=True)
        if self.advantage and len(names):
            posterior["advantage"] -= posterior["coef"] @ means
        if has_draws:
            posterior["draw"] = np.exp(posterior["draw"])
        if scale is None:
            posterior["prior_scale"] = sample.draws[..., -1].copy()
        self._conclude(sample, posterior)
        mean = self._draws.mean
        self.strengths_, self.coef_ = mean("strengths"), mean("coef", np.empty(0))
        self.advantage_, self.draw_ = (
            float(mean("advantage", 0)),
            float(mean("draw", 0)),
        )
        self.prior_scale_ = float(mean("prior_scale", scale))
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probability of each label, averaged over the posterior.

        A player who was not seen in `fit` gets the prior, with a warning.

        Parameters
        ----------
        X : array-like of shape (n_contests, 2 + n_covariates)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_contests, n_classes)
            Columns follow `classes_`.
        """
        contests, places = self._read(X).distinct()
        draws: dict[str, Any] = {"prior_scale": self.prior_scale_}
        draws |= {name: self._draws.pooled(name) for name in self.posterior_}
        chances = Forecaster(**draws).chances(contests)
        return (chances[:, self._kinds] * self._shares)[places]

    def predict(self, X: Any) -> NDArray:
        """Return the most probable label of each contest.

        Parameters
        ----------
        X : array-like of shape (n_contests, 2 + n_covariates)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_contests,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`, for any labels, such as 1, 0.5 and 0.

        To compare models, ``scoring="neg_log_loss"`` is far more sensitive.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        best = self.predict_proba(X).argmax(axis=1)
        right = read_target(y, len(best)).among(self.classes_) == best
        return float(np.average(right, weights=check_weights(sample_weight, len(best))))

    def sample(self, X: Any, random_state: Any = None) -> NDArray:
        """Draw a label for each contest, independently, from `predict_proba`.

        Parameters
        ----------
        X : array-like of shape (n_contests, 2 + n_covariates)
            As in `fit`.
        random_state : int, RandomState or Generator, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n_contests,)
        """
        bounds = self.predict_proba(X).cumsum(axis=1)[:, :-1]
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        return self.classes_[(rng.random((len(bounds), 1)) >= bounds).sum(axis=1)]

    def summary(self, interval: float = 0.9, *, scale: str = "log") -> pd.DataFrame:
        """Return the leaderboard, best first, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.
        scale : {"log", "elo"}, default="log"
            ``"elo"`` gives strengths as ``1000 + 400 * s / log(10)``.

        Returns
        -------
        DataFrame
            Indexed by player: ``strength`` and ``rank``, each with its ``_lower`` and
            ``_upper``, and the weighted numbers of ``contests``, ``wins``, ``draws``
            and ``losses``.
        """
        check_is_fitted(self)
        columns = leaderboard(
            self._draws.pooled("strengths"), self._records, interval, scale
        )
        index = label_index(self.players_, "player")
        return pd.DataFrame(columns, index).sort_values("rank")

    def _read_training(
        self, X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[Contests, NDArray, NDArray]:
        """Return the distinct contests, their outcomes, and the covariates' names."""
        self._require_target(y)
        sides = Sides.read(self, X, reset=True)
        target = read_target(y, len(sides.first.codes))
        weights = check_weights(sample_weight, len(target.codes))
        outcomes = read_outcomes(target, weights, sides, self.outcomes)
        sides.check_opponents(weights)
        self.classes_ = as_classes(outcomes.labels)
        self._kinds, self._shares = outcomes.kinds, outcomes.shares
        self.players_ = sides.players(weights)
        rows = slice(None) if weights.all() else weights > 0
        kinds = outcomes.kinds[target.among(outcomes.labels)]
        contests = sides.numbered(self.players_).select(rows)
        contests, counts = contests.tally(kinds[rows], weights[rows])
        contests.warn_about_groups(self.players_)
        self._records = contests.records(counts, len(self.players_))
        return contests, counts, sides.covariate_names

    def _read(self, X: Any) -> Contests:
        check_is_fitted(self)
        sides = Sides.read(self, X, reset=False)
        sides.check_opponents()
        if unseen := {*sides.first.values, *sides.second.values} - set(self.players_):
            warn(
                f"The players {listing(in_order(unseen))} were not seen in fit, so "
                "they get the prior. If they should be known, check players_."
            )
        return sides.numbered(self.players_)

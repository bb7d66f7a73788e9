"""The Bradley-Terry model, with draws, margins, covariates, teams, time and groups."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import as_classes, in_order, read_target
from skpref._data._units import centre, pull_in_strays, unit_factors
from skpref._parallel import run_task
from skpref._sampling._chain import draw_seeds
from skpref._sampling._posterior import Block
from skpref._validation import (
    all_or_nothing,
    check_flag,
    check_option,
    check_weights,
    listing,
    warn,
)
from skpref.choice._bradley_terry import _inference
from skpref.choice._bradley_terry._contests import Contests, Tally
from skpref.choice._bradley_terry._forecast import forecast
from skpref.choice._bradley_terry._groups import check_groups
from skpref.choice._bradley_terry._history import check_overlap
from skpref.choice._bradley_terry._outcomes import check_outcomes, read_outcomes
from skpref.choice._bradley_terry._replay import corrections
from skpref.choice._bradley_terry._reports import ReportsMixin
from skpref.choice._bradley_terry._rows import Layout, Rows
from skpref.choice._bradley_terry._strengths import Strengths
from skpref.choice._bradley_terry._structure import Structure
from skpref.choice._bradley_terry._timeline import periods_of, read_drift
from skpref.choice._model import ChoiceModel, read_prior_scale


class BradleyTerryClassifier(ReportsMixin, ClassifierMixin, ChoiceModel):
    """A Bayesian leaderboard from contests between two players or teams.

    The first side's edge is ``e = s_first - s_second + advantage + x @ coef``. A win,
    a loss and a draw have the odds ``exp(e / 2) : exp(-e / 2) : nu``, and a signed
    margin g has ``nu[|g|] * exp(g * e / 2)``. The strengths s have a normal prior, so
    they are finite even for an unbeaten player. They may drift in `time`, and differ by
    `group`.

    Parameters
    ----------
    outcomes : dict or "margin", default=None
        Maps each label of y to ``"first"``, ``"second"`` or ``"draw"``, or to a signed
        grade such as 2 for a clear win of the first side. Labels of one kind share its
        probability in their training proportions. With ``"margin"``, y holds the grades
        as whole numbers. With None there must be two labels. Then True or 1 means that
        the first side won, a side's column name means that side, and otherwise the
        greater label means the first side, with a warning.
    advantage : bool, default=False
        Whether the first side has an advantage in every contest.
    prior_scale : float or "auto", default="auto"
        The standard deviation of the prior on strengths, up to 1,000. With ``"auto"``
        it is learned, and its logarithm has a standard normal prior.
    sides : pair of lists, default=None
        Each side's columns, by label or position, as in ``(["a1", "a2"], ["b1",
        "b2"])``. A side's strength is the sum of its players', and an empty cell is an
        absent player. None means the first two columns that have no other role.
    time : str or int, default=None
        A column of dates or numbers. A strength is then a lasting level plus a drift
        that reverts to it, with learned effects of being new and of being long absent.
    drift : "auto", float or pair, default="auto"
        With `time`, the drift's standard deviation, or that and its time to revert (in
        days, for dates). Either may be ``"auto"``, to be learned.
    group : str or int, default=None
        A column such as the prompt, judge or surface. Each player has a strength in
        each group, normal around the overall one with a learned scale.
    inference : {"auto", "mcmc", "laplace"}, default="auto"
        Metropolis-Hastings, or a normal approximation that expectation propagation
        moves from the mode to the mean. ``"auto"`` takes the former if the problem is
        small, or has no teams, margins, time or groups.
    warm_start : bool, default=False
        Whether a refit starts its search for the scales from those of the last fit. X
        must still hold all the contests.
    n_iter : int, default=500
        The number of draws kept from each chain. The approximation makes as many, or
        fewer if there are over 8,000 players.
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
        Their posterior mean strengths, on the log scale and with mean zero: overall,
        and at the last date.
    advantage_ : float
        The posterior mean advantage, or 0 if none is fitted.
    coef_ : ndarray of shape (n_covariates,)
        The posterior mean effect of one unit of each covariate.
    draw_ : float
        The posterior mean of nu, or 0 if there was no draw.
    prior_scale_ : float
        The prior's scale, or its posterior mean if it is learned.
    drift_scale_, drift_time_ : float
        The drift's standard deviation, and the time in which it reverts by a factor e
        (in days, for dates). They are 0 and infinite without `time`.
    groups_ : ndarray of shape (n_groups,)
        The groups, sorted.
    group_scale_ : float
        The standard deviation of a player's strength between groups, or 0.
    classes_ : ndarray of shape (n_classes,)
        The labels in y, sorted, with those from `outcomes` for their mirror images.
    posterior_ : dict of ndarray
        Draws, with axes (chain, draw, ...), of ``"strengths"`` and of whichever vary
        among ``"advantage"``, ``"coef"``, ``"draw"``, ``"margins"`` (nu, from the
        second narrowest), ``"extra_player"``, ``"newcomer"``, ``"absence"``,
        ``"prior_scale"``, ``"drift_scale"``, ``"drift_time"`` and ``"group_scale"``.
    inference_ : str
        ``"mcmc"`` or ``"laplace"``. The latter runs no chain, so `proposal_` is None,
        and `acceptance_rate_`, `rhat_` and `ess_` are NaN.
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

    L. Maystre, V. Kristof and M. Grossglauser, "Pairwise comparisons with flexible
    time-dynamics", KDD 2019.

    T. P. Minka, "Expectation propagation for approximate Bayesian inference", UAI 2001.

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
        outcomes: Mapping | str | None = None,
        advantage: bool = False,
        prior_scale: float | str = "auto",
        sides: Any = None,
        time: Any = None,
        drift: Any = "auto",
        group: Any = None,
        inference: str = "auto",
        warm_start: bool = False,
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
        self.sides = sides
        self.time = time
        self.drift = drift
        self.group = group
        self.inference = inference
        self.warm_start = warm_start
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
        """Find the posterior.

        Parameters
        ----------
        X : array-like of shape (n_contests, n_columns)
            The names of the two sides, which may be any hashable values, and any
            columns of `time` and `group`. All others are numbers that favour the first
            side.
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
        check_flag("warm_start", self.warm_start)
        check_option("inference", self.inference, ["auto", "mcmc", "laplace"])
        scale = read_prior_scale(self.prior_scale)
        self._check_sampler_parameters()
        tally, periods, names = self._read_training(X, y, sample_weight)
        fixed = read_drift(self.drift, periods is not None, self._dated)
        fixed |= {} if scale is None else {"prior_scale": scale}

        # With an advantage, the prior is on the advantage at the mean covariates.
        x, totals = tally.contests.covariates, tally.totals
        x = pull_in_strays(x, totals, names)
        means = centre(x, totals) if self.advantage else np.zeros(len(x))
        x = x - means[:, None]
        factors = unit_factors(x, totals, names)
        x = np.vstack(
            [x * factors[:, None], np.ones((int(self.advantage), len(totals)))]
        )
        tally = tally._replace(contests=tally.contests._replace(covariates=x)).fold()
        self._record_keys, self._records = tally.records()
        effects = {
            "coef": Block((names,), factors) if len(names) else None,
            "advantage": Block() if self.advantage else None,
        }
        model = Structure(
            tally, len(self.players_), len(self.groups_), periods, effects
        )
        check_groups(model)
        self._infer(model, fixed, means)

        mean, scales = self._draws.mean, self._scales
        self.strengths_, self.coef_ = mean("strengths"), mean("coef", np.empty(0))
        self.advantage_ = float(mean("advantage", 0))
        self.draw_ = float(mean("draw", 0))
        self.prior_scale_ = scales["prior_scale"]
        self.drift_scale_ = scales.get("drift_scale", 0.0)
        self.drift_time_ = scales.get("drift_time", np.inf)
        self.group_scale_ = scales.get("group_scale", 0.0)
        return self

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probability of each label, averaged over the posterior.

        A player who was not seen in `fit` gets the prior, with a warning.

        Parameters
        ----------
        X : array-like of shape (n_contests, n_columns)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_contests, n_classes)
            Columns follow `classes_`.
        """
        return self._chances(X)[:, : len(self._grades)] @ self._shares

    def outcome_probabilities(self, X: Any) -> pd.DataFrame:
        """Return the chances that each side wins, by any margin, and of a draw.

        Parameters
        ----------
        X : array-like of shape (n_contests, n_columns)
            As in `fit`.

        Returns
        -------
        DataFrame
            The columns ``first``, ``draw`` and ``second``, with the index of X.
        """
        chances = self._chances(X)
        kinds = np.sign(self._odds().grades)[:, None] == [1, 0, -1]
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(chances @ kinds, index, ["first", "draw", "second"])

    def predict(self, X: Any) -> NDArray:
        """Return the most probable label of each contest.

        Parameters
        ----------
        X : array-like of shape (n_contests, n_columns)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_contests,)
        """
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of `predict`, for any labels, such as 1, 0.5 and 0.

        To compare models, ``scoring="neg_log_loss"`` is far more sensitive. It needs
        labels that are whole numbers or text, so for 1, 0.5 and 0 pass ``2 * y``.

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
        X : array-like of shape (n_contests, n_columns)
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

    def _infer(self, model: Structure, fixed: dict[str, float], means: NDArray) -> None:
        """Store the posterior, given the `means` that the covariates have lost."""
        earlier = getattr(self, "_scales", {}) if self.warm_start else {}
        scales, n_chains = _inference.Scales.of(model, fixed, earlier), self.n_chains
        self.inference_ = self.inference
        if self.inference == "auto":
            self.inference_ = "mcmc" if _inference.suits_a_chain(model) else "laplace"
        learned = sample = None
        if self.inference_ == "mcmc":
            _inference.check_chain_size(model, n_chains * self.n_iter)
        if self.inference_ == "laplace" or not model.is_static:
            learned = run_task(_inference.learn, model, scales)
        if self.inference_ == "laplace" and learned is not None:
            rng = np.random.default_rng(draw_seeds(self.random_state, 1))
            n_iter = _inference.affordable_length(model, n_chains, self.n_iter)
            arguments = model, scales, learned, n_chains * n_iter, rng
            estimate = run_task(_inference.by_approximation, *arguments)
        else:
            estimate, sample = _inference.by_chain(model, scales, learned, self._sample)
            rng, n_iter = np.random.default_rng([sample.seed, 1]), self.n_iter

        draws, self._scales, history, cells = strengths = Strengths.of(
            model, estimate, rng
        )
        self._corrections = np.empty(0)
        if history is not None:
            self._corrections = run_task(corrections, model, strengths)
        self._history = None if history is None else history.store()
        self._cells = None if cells is None else cells._asdict()
        if self.advantage and len(means):
            draws["advantage"] -= draws["coef"] @ means
        shape = n_chains, n_iter
        posterior = {name: x.reshape(*shape, *x.shape[1:]) for name, x in draws.items()}
        if sample is None:
            self.posterior_ = posterior
            self._report_no_chain()
        else:
            self._conclude(sample, posterior)
        if learned is not None and not learned.settled:
            warn(
                "The normal approximation, which also learns scales, did not settle. "
                "Set prior_scale or drift or, if the problem is small, use "
                "inference='mcmc'.",
                ConvergenceWarning,
            )

    def _read_training(
        self, X: Any, y: Any, sample_weight: ArrayLike | None
    ) -> tuple[Tally, tuple[NDArray, NDArray] | None, NDArray]:
        """Return the tally, the periods' starts and ends, and the covariates' names."""
        self._require_target(y)
        rows = Rows.read(self, X, None)
        target = read_target(y, len(rows.first[0].codes))
        weights = check_weights(sample_weight, len(target.codes))
        outcomes = read_outcomes(target, weights, rows, self.outcomes)
        rows.check_opponents(weights)
        rows.check_covariates()
        self.classes_, self._layout = as_classes(outcomes.labels), tuple(rows.layout)
        self._grades, self._shares = outcomes.grades, outcomes.shares
        self.players_, self.groups_ = rows.players(weights), rows.group_names(weights)
        self._dated = rows.times is not None and rows.times.dated
        used = slice(None) if weights.all() else weights > 0
        contests = rows.numbered(self.players_, self.groups_).select(used)
        periods = None
        if rows.times is not None:
            rows.times.check_spacing()
            numbers, starts, ends = periods_of(contests.times)
            contests, periods = contests._replace(times=numbers), (starts, ends)
            if self.warm_start and getattr(self, "_history", None):
                check_overlap(self._strengths().history, starts[0])
        options = outcomes.options[target.among(outcomes.labels)]
        tally = Tally.of(contests, options[used], weights[used], outcomes.grades)
        tally.contests.warn_about_islands(self.players_)
        return tally, periods, rows.covariate_names

    def _read(self, X: Any) -> Contests:
        check_is_fitted(self)
        rows = Rows.read(self, X, Layout._make(self._layout))
        rows.check_opponents()
        if rows.times is not None:
            rows.times.like(self._dated, "The times")
        if unseen := rows.unseen(self.players_):
            warn(
                f"The players {listing(in_order(unseen))} were not seen in fit, so "
                "they get the prior. If they should be known, check players_."
            )
        contests = rows.numbered(self.players_, self.groups_)
        uneven = np.flatnonzero(contests.surplus())
        if len(uneven) and "extra_player" not in self.posterior_:
            warn(
                f"The sides differ in size in rows {listing(uneven)}, but never did in "
                "fit, so an extra player of average strength is taken to add nothing."
            )
        return contests

    def _chances(self, X: Any) -> NDArray:
        """Return the probability of each grade, with a draw's last even if it is 0."""
        contests, places = self._read(X).distinct()
        chances = forecast(self._strengths(), self._odds(), self._corrections, contests)
        return chances[places]

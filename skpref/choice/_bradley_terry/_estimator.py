"""The Bradley-Terry model, with draws, margins, covariates, teams, time and judges."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import as_classes, read_target
from skpref._data._dates import read_drift
from skpref._data._units import centre, unit_factors
from skpref._parallel import run_task
from skpref._sampling._chain import draw_seeds
from skpref._sampling._draws import Draws
from skpref._sampling._posterior import Block
from skpref._validation import (
    all_or_nothing,
    check_flag,
    check_option,
    check_weights,
    listing,
    warn,
)
from skpref.choice._bradley_terry._forecast import forecast
from skpref.choice._bradley_terry._inference import Leaderboard, corrections
from skpref.choice._bradley_terry._outcomes import by_winner, check_outcomes
from skpref.choice._bradley_terry._reports import ReportsMixin
from skpref.choice._bradley_terry._table import (
    TASTE,
    Coding,
    read_contests,
    read_training,
)
from skpref.choice._model import REMEDY, ChoiceModel, read_prior_scale
from skpref.ranking._league import Beliefs


class BradleyTerryClassifier(ReportsMixin, ClassifierMixin, ChoiceModel):
    """A Bayesian leaderboard from contests between two players or teams.

    The first side's edge is ``e = s_first - s_second + advantage + x @ coef``. A win,
    a loss and a draw have the odds ``exp(e / 2) : exp(-e / 2) : nu``, and a signed
    margin g has ``nu[|g|] * exp(g * e / 2)``. The strengths s have a normal prior, so
    they are finite even for an unbeaten player. They may drift in `time`, and differ by
    `group` and by `judge`.

    Parameters
    ----------
    outcomes : dict or "margin", default=None
        Maps each label of y to ``"first"``, ``"second"`` or ``"draw"``, or to a signed
        grade such as 2 for a clear win of the first side. Labels of one kind share its
        probability in their training proportions. With ``"margin"``, y holds the grades
        as whole numbers. With None there must be two labels that say which side won:
        True or 1 for the first, or the winning side's column name.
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
    group : str, int or list, default=None
        A column such as the prompt or surface, or a list of columns, which are crossed.
        Each player has a strength in each group, normal around the overall one with a
        learned scale for each column.
    judge : str or int, default=None
        A column that says who voted. Each judge has a reliability that multiplies e, a
        bias to one side, a habit of draws, and tastes for single players; see
        `judge_summary`. The board is a typical judge's. A missing or new judge is one
        more from the population. This takes the normal approximation.
    covariates : list, default=None
        The columns of numbers that favour the first side. Any others without a role are
        then ignored. None means all such columns, and refuses those that look like ids.
    inference : {"auto", "mcmc", "laplace"}, default="auto"
        Metropolis-Hastings, or a normal approximation that expectation propagation
        moves from the mode to the mean. ``"auto"`` takes the former if the problem is
        small, or has no teams, margins, time or groups, unless it has judges or the
        chain fails.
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
        The groups, sorted. If `group` is a list, a list of those in each column.
    group_scale_ : float or ndarray
        The standard deviation of a player's strength between groups, or 0. If `group`
        is a list, one for each column.
    judges_ : ndarray of shape (n_judges,)
        The judges, sorted.
    classes_ : ndarray of shape (n_classes,)
        The labels in y, sorted, with those from `outcomes` for their mirror images.
    posterior_ : dict of ndarray
        Draws, with axes (chain, draw, ...), of ``"strengths"`` and of whichever vary
        among ``"advantage"``, ``"coef"``, ``"draw_odds"`` (nu), ``"margins"`` (nu, from
        the second narrowest), ``"extra_player"``, ``"newcomer"``, ``"absence"``,
        ``"prior_scale"``, ``"drift_scale"``, ``"drift_time"``, ``"taste_scale"`` and
        ``"group_scale"`` (for several columns, ``"group_scale_0"`` and so on).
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

    _REMEDIES = (
        REMEDY,
        "Set prior_scale or drift or, if the problem is small and has no judge, use "
        "inference='mcmc'.",
    )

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
        judge: Any = None,
        covariates: Any = None,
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
        self.judge = judge
        self.covariates = covariates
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
            columns of `time`, `group` and `judge`. All others are numbers that favour
            the first side.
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
        if self.inference == "mcmc" and self.judge is not None:
            raise ValueError(
                "There is no chain for a model with judge. Use inference='auto' or, "
                "for the judges' tastes alone, name their column as a group."
            )
        scale = read_prior_scale(self.prior_scale)
        self._check_sampler_parameters()
        self._require_target(y)
        data = read_training(self, X, y, sample_weight)
        coding, (labels, self._shares), tally, periods, names = data
        self._layout, self.players_, self._groups, self._dated = coding
        self.classes_, self._grades = as_classes(labels), tally.grades
        fixed = read_drift(self.drift, self.time is not None, self._dated)
        fixed |= {} if scale is None else {"prior_scale": scale}
        # With an advantage, the prior is on the advantage at the mean covariates.
        x, totals = tally.contests.covariates, tally.totals
        means = centre(x, totals) if self.advantage else np.zeros(len(x))
        x = x - means[:, None]
        factors = unit_factors(x, totals, names)
        ones = np.ones((int(self.advantage), len(totals)))
        x = np.vstack([x * factors[:, None], ones])
        tally = tally._replace(contests=tally.contests._replace(covariates=x))
        if self.judge is None:  # A judge's bias tells a contest from its mirror image.
            tally = tally.fold()
        effects = {
            "coef": Block((names,), factors) if len(names) else None,
            "advantage": Block() if self.advantage else None,
        }
        if any(n == 1 for name, n in coding.groupings.items() if name != TASTE):
            warn(
                "All contests are in one group, so group_scale_ comes from its prior, "
                "and with it the spread of the strengths. Leave group at None, or name "
                "another column."
            )
        model = Leaderboard(tally, coding.groupings, periods, effects, fixed)
        if self.warm_start and hasattr(self, "_scales"):
            self._start_from_the_last_fit(model)
        self._infer(model)

        if self.advantage and len(means):
            self.posterior_["advantage"] -= self.posterior_["coef"] @ means
        n_columns = len(self._layout["group"])
        self._record_keys, self._records = tally.records(n_columns)
        mean, scales = self._draws.mean, self._scales
        self.strengths_, self.coef_ = mean("strengths"), mean("coef", np.empty(0))
        self.advantage_ = float(mean("advantage", 0))
        self.draw_ = float(mean("draw_odds", 0))
        self.prior_scale_ = scales["prior_scale"]
        none = np.empty(0, object)
        self.judges_ = none if self.judge is None else self._groups[-1]
        if isinstance(self.group, list):
            self.groups_: Any = self._groups[:n_columns]
            own = [scales[name] for name in model.groupings][:n_columns]
            self.group_scale_: Any = np.array(own)
        else:
            self.groups_ = self._groups[0] if n_columns else none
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
        chances = self._chances(X) @ by_winner(self._odds().grades)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(chances, index, ["first", "draw", "second"])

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

    def _start_from_the_last_fit(self, model: Leaderboard) -> None:
        if self._history is not None and model.timeline is not None:
            earlier = self._load_history().timeline
            if earlier.starts[0] < earlier.ends[-1] < model.timeline.starts[0]:
                raise ValueError(
                    "X begins after the last fit ended, but warm_start keeps only the "
                    "scales. Pass the old contests with the new or, to forget them, "
                    "set warm_start=False."
                )
        model.scales |= {
            k: x for k, x in self._scales.items() if k in model.hyperpriors
        }

    def _store(self, league: Leaderboard, beliefs: Beliefs) -> Draws:
        _, _, _, cells, judges = strengths = league.strengths(beliefs)
        self._corrections = run_task(corrections, league, strengths)
        self._cells = {name: x._asdict() for name, x in cells.items()}
        self._judges = None if judges is None else judges._asdict()
        return super()._store(league, beliefs)

    def _chances(self, X: Any) -> NDArray:
        """Return the probability of each grade, with a draw's last even if it is 0."""
        check_is_fitted(self)
        coding = Coding(self._layout, self.players_, self._groups, self._dated)
        contests = read_contests(self, X, coding)
        uneven = np.flatnonzero(contests.surplus())
        if len(uneven) and "extra_player" not in self.posterior_:
            warn(
                f"The sides differ in size in rows {listing(uneven)}, but never did in "
                "fit, so an extra player of average strength is taken to add nothing."
            )
        contests, places = contests.distinct()
        chances = forecast(self._strengths(), self._odds(), self._corrections, contests)
        return chances[places]

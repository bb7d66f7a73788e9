"""The mixed logit."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import (
    as_classes,
    in_order,
    label_index,
    read_table,
)
from skpref._data._units import pull_in_strays
from skpref._parallel import n_workers
from skpref._sampling._chain import draw_seeds
from skpref._sampling._draws import Draws, summarise
from skpref._validation import all_or_nothing, check_weights, listing, warn
from skpref.choice._mixed_logit._basis import Basis
from skpref.choice._mixed_logit._coding import Attribute, Coding, Options
from skpref.choice._mixed_logit._posterior import Estimates, Plan
from skpref.choice._mixed_logit._situations import Situations
from skpref.choice._mixed_logit._table import (
    Roles,
    find_column,
    warn_about_strangers,
    warn_about_survey_weights,
)
from skpref.choice._mixed_logit._tasks import BEST, WORST, Answers, Tasks
from skpref.choice._mixed_logit._tastes import Tastes, mark_extremes
from skpref.choice._model import ChoiceModel, check_prior_scale

# Willingness to pay gets a warning unless price lowers utility in this share of draws.
_SURE = 0.975


class MixedLogitClassifier(ClassifierMixin, ChoiceModel):
    """Choices in a survey, with coefficients for each person: the mixed logit.

    X is a long table, with a row for each option shown, in any order. A person picks
    from a task's rows by a softmax of the features times their own coefficients, which
    are normal around `coef_` with a full covariance. This is also called hierarchical
    Bayes. With ``person=None`` it is the conditional logit.

    Every column but `task` and `person` is a feature. One of text or categories gets a
    coefficient for each level, and those sum to zero. An option of choosing nothing is
    a row of zeros or of blanks.

    Parameters
    ----------
    task : str or int, default=None
        The column, by label or position, that is the same for options shown together.
        Its values may restart for each person. None makes each row a yes-or-no choice,
        against an option of utility zero.
    person : str or int, default=None
        The column that says who chose. None means one set of coefficients for all.
    random : "all" or list, default="all"
        The columns whose coefficients differ among people. The constant that a blank
        option gets is listed as ``"(none)"``.
    prior_scale : float, default=2.5
        The standard deviation of the normal prior on the means, for standardised and
        decorrelated features, and the scale of the half-t prior on their spreads.
    n_iter : int, default=1000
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
    features_ : ndarray of shape (n_coded,)
        The names of the numeric columns, and ``"column=level"`` for the levels.
    coef_ : ndarray of shape (n_coded,)
        The posterior mean of the population's mean, in the units of X.
    covariance_ : ndarray of shape (n_coded, n_coded)
        That of the covariance among people. It is 0 outside `random`.
    people_ : ndarray of shape (n_people,)
        The sorted labels in `person`. It is empty if that is None.
    individual_coef_ : DataFrame of shape (n_people, n_coded)
        Each person's posterior means.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of y.
    posterior_ : dict of ndarray
        Draws of ``"coef"`` and of ``"spread"``, the standard deviation among people,
        with axes (chain, draw, feature). If people differ, also up to 1,000 evenly
        spaced draws of ``"covariance"`` and, by (chain, draw, person, feature), of
        ``"individual_coef"``.
    proposal_ : str
        ``"hmc"``, or ``"laplace"`` for a conditional logit that is nearly normal.
    acceptance_rate_ : float
        The share of proposals accepted after warm-up: of the people's, if they differ.
    n_divergences_ : int
        In how many iterations after warm-up a path blew up, and so was rejected.
    rhat_ : float
        The worst rank-normalised split R-hat of the means and spreads.
    ess_ : float
        Their least bulk effective sample size.
    n_features_in_ : int
        The number of columns of X.
    feature_names_in_ : ndarray of str
        Their names, if X had string column names.

    References
    ----------
    K. Train, "Discrete Choice Methods with Simulation", 2nd edition, 2009, chapters 6
    and 12.

    A. Huang and M. P. Wand, "Simple marginally noninformative prior distributions for
    covariance matrices", Bayesian Analysis 8, 2013.

    Examples
    --------
    >>> import pandas as pd
    >>> from skpref import MixedLogitClassifier
    >>> X = pd.DataFrame({"task": [1, 1, 2, 2], "price": [1, 2, 1, 2]})
    >>> model = MixedLogitClassifier(task="task", random_state=0)
    >>> model = model.fit(X, [1, 0, 0, 1], sample_weight=[600, 600, 300, 300])
    >>> model.coef_.round(1), model.shares(pd.DataFrame({"price": [4, 5]})).round(2)[0]
    (array([-0.7]), np.float64(0.67))
    """

    # `Roles`, `Coding` and `Answers`, as plain tuples, so that pickles name none.
    _roles: tuple
    _coding: tuple
    _answers: tuple

    def __init__(
        self,
        *,
        task: Any = None,
        person: Any = None,
        random: Any = "all",
        prior_scale: float = 2.5,
        n_iter: int = 1000,
        n_warmup: int = 150,
        n_chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.task = task
        self.person = person
        self.random = random
        self.prior_scale = prior_scale
        self.n_iter = n_iter
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            A row for each option shown. A frame may be of pandas or of polars.
        y : array-like of shape (n_rows,)
            1 for the chosen row of each task and 0 for the others, or True and False,
            or "yes" and "no". In a best-worst survey, -1 marks the worst. With
            ``task=None``, any two labels, of which the greater means yes.
        sample_weight : array-like of shape (n_rows,), default=None
            How many times the person gave this answer to this task, the same for all
            its rows. 0 leaves a task out.

        Returns
        -------
        self
        """
        scale = check_prior_scale(self.prior_scale)
        self._check_sampler_parameters()
        self._require_target(y)
        columns, names = read_table(self, X, reset=True, min_columns=1)
        roles = Roles.of(self.task, self.person, names)
        random = roles.random(self.random)
        weights = check_weights(sample_weight, len(columns[0]))
        answers = Answers.of(y, weights, has_tasks=roles.task is not None)
        tasks, marks, rows = _answered(roles.tasks(columns), answers, y, weights)
        attributes = [
            Attribute.read(columns[i], names[i]).select(rows) for i in roles.attributes
        ]
        coding, weights = Coding.of(attributes, tasks), weights[rows]
        people = in_order(tasks.person.used(weights) if tasks.person else ())
        random = coding.can_differ(random)
        features = coding.feature_names()
        n_people = len(people) if any(random) else 0
        plan = Plan(len(rows), len(features), n_people, self.n_chains, self.n_iter)
        plan.check(coding.longest(), min(n_workers(self.n_jobs), self.n_chains))

        owners = tasks.owners(people) if n_people else np.zeros_like(tasks.examples)
        if n_people:
            warn_about_survey_weights(owners, weights[tasks.examples])
        options = coding.code(attributes)
        shown = np.bincount(options.kinds[:-1], weights, len(options.features))
        options.features[:] = pull_in_strays(options.features.T, shown, features).T
        basis, situations = Basis.standardise(
            coding, random, Situations.merge(tasks, options, marks, weights, owners)
        )
        sample = self._sample(plan.build, situations, basis, scale)
        self.posterior_, self.covariance_, individual, self._population = Estimates.of(
            sample, basis
        )
        self.coef_ = self._draws.mean("coef")
        self._individual = (
            np.tile(self.coef_, (len(people), 1)) if individual is None else individual
        )
        self.features_, self.people_ = features, as_classes(people)
        self.classes_ = as_classes(answers.labels)
        self._roles, self._coding, self._answers = map(tuple, (roles, coding, answers))
        monitored = Draws({name: self.posterior_[name] for name in ("coef", "spread")})
        self._report(
            sample, monitored, "Raise n_iter, or list fewer columns in random."
        )
        return self

    @property
    def individual_coef_(self) -> pd.DataFrame:
        """Each person's posterior means, by person and feature."""
        check_is_fitted(self)
        index = label_index(self.people_, "person")
        return pd.DataFrame(self._individual.copy(), index, self._feature_index)

    def predict_proba(self, X: Any) -> NDArray:
        """Return each row's probability of each label, averaged over the posterior.

        A person who was in `fit` is predicted from their own coefficients, and a new
        one from the population.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Whole tasks, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Columns follow `classes_`. That of the chosen sums to 1 over a task.
        """
        tasks, options = self._read(X)
        marks = Answers(*self._answers).marks
        chances = self._tastes.chances(tasks, options, WORST in marks)[:, marks]
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> NDArray:
        """Mark the row of each task that is most likely to be chosen.

        After a best-worst survey, the likeliest worst among the others is marked too.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Whole tasks, as in `fit`.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels, as in y.
        """
        tasks, options = self._read(X)
        chances = self._tastes.chances(tasks, options, self._asks_worst)
        # Without tasks, yes needs more than an even chance.
        even = np.nextafter(0.5, 1)
        return self._label(tasks, np.r_[chances[:, BEST], even], chances[:, WORST])

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log-likelihood of a task's answer. Higher is better.

        Each task's probability is averaged over the posterior, as in `predict_proba`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        tasks, (kinds, features) = self._read(X)
        weights = check_weights(sample_weight, len(tasks.numbers))
        tasks, marks, rows = _answered(tasks, Answers(*self._answers), y, weights)
        options = Options(kinds[np.r_[rows, -1]], features)
        scores = self._tastes.log_likelihoods(tasks, options, marks)
        return float(np.average(scores, weights=weights[rows][tasks.examples]))

    def sample(self, X: Any, random_state: Any = None) -> NDArray:
        """Draw an answer to each task.

        Each person, known or new, gets one draw of coefficients for all their tasks.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_rows, n_columns)
            Whole tasks, as in `fit`.
        random_state : int, RandomState or Generator, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n_rows,)
            Labels, as in y.
        """
        tasks, options = self._read(X)
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        utilities = self._tastes.draw(tasks, options, rng)
        noise = rng.logistic if tasks.task is None else rng.gumbel
        liking = np.r_[utilities + noise(size=len(utilities)), 0]
        return self._label(tasks, liking, rng.gumbel(size=len(utilities)) - utilities)

    def summary(self, interval: float = 0.9, *, person: Any = None) -> pd.DataFrame:
        """Tabulate the population's means and spreads, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.
        person : label, default=None
            One of `people_`, whose own coefficients are then given instead.

        Returns
        -------
        DataFrame
            ``coef`` and, for the population, ``spread``, the standard deviation among
            people, each with its ``_lower`` and ``_upper``. It is indexed by feature.
        """
        means, draws = self._coefficients(person)
        columns = summarise("coef", draws, interval, means)
        if person is None:
            columns |= summarise("spread", self._draws.pooled("spread"), interval)
        return pd.DataFrame(columns, self._feature_index)

    def shares(
        self, X: Any, interval: float | None = None, *, weights: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Return the share of the people who would choose each product of a market.

        Each person's probabilities are averaged over their draws, and then over people.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_products, n_attributes)
            A row for each product on offer, and one for "none" if people may decline.
            With the column `task`, each of its values is a market of its own.
        interval : float, default=None
            If given, the probability inside a central interval for each share in the
            population that the people are from.
        weights : Series or dict, default=None
            How much each person counts, by label: survey weights, or 1 for the members
            of a segment. Those left out count 0. None means that all count equally.

        Returns
        -------
        Series or DataFrame
            ``share``, indexed as X. With `interval`, a frame that also has
            ``share_lower`` and ``share_upper``.
        """
        check_is_fitted(self)
        market = Roles(*self._roles).as_market(X, Coding(*self._coding))
        tasks, options = self._read(market, market=True)
        means, draws = self._tastes.shares(tasks, options, self._weigh(weights))
        if interval is None:
            return pd.Series(means, market.index, name="share")
        return pd.DataFrame(summarise("share", draws, interval, means), market.index)

    def willingness_to_pay(
        self, price: Any, interval: float = 0.9, *, person: Any = None
    ) -> pd.DataFrame:
        """Tabulate what a unit of each feature is worth, in the units of the price.

        This is minus the ratio of its mean coefficient to that of price: the surcharge
        at which half of all people prefer to have it. A ratio's mean is unstable, so
        the estimate is the posterior median. A level is compared with the average one.

        Parameters
        ----------
        price : str or int
            The numeric column of X that holds the price, by label or position.
        interval : float, default=0.9
            The probability inside each central interval.
        person : label, default=None
            One of `people_`, whose own coefficients are then used.

        Returns
        -------
        DataFrame
            ``wtp``, ``wtp_lower`` and ``wtp_upper``, indexed by the other features.
        """
        draws = self._coefficients(person)[1]
        names = Roles(*self._roles).names
        name = names[find_column(price, names, "price")]
        is_price = np.array([feature == name for feature in self.features_])
        if not draws[:, is_price].any():
            raise ValueError(
                f"price must name a column of numbers that varies within tasks, but "
                f"{name!r} has no coefficient of its own. Fit with it as numbers."
            )
        costs = -draws[:, is_price]
        if (share := (costs > 0).mean()) < _SURE:
            warn(
                f"A higher {name!r} lowers utility in only {share:.0%} of the draws, "
                "so willingness to pay means little. Check that it is the price; if "
                "so, more tasks are needed, or leave it out of random."
            )
        ratios = draws[:, ~is_price] / costs
        columns = summarise("wtp", ratios, interval, np.median(ratios, axis=0))
        return pd.DataFrame(columns, self._feature_index[~is_price])

    @property
    def _feature_index(self) -> pd.Index:
        return label_index(self.features_, "feature")

    @property
    def _asks_worst(self) -> bool:
        return WORST in Answers(*self._answers).marks

    @property
    def _tastes(self) -> Tastes:
        individual = np.empty((0, 0, len(self.features_)))
        if "individual_coef" in self.posterior_:
            individual = self._draws.pooled("individual_coef")
        return Tastes(self._population, individual, self.people_)

    def _read(self, X: Any, market: bool = False) -> tuple[Tasks, Options]:
        """Read new data as the training data were."""
        check_is_fitted(self)
        roles, coding = Roles(*self._roles), Coding(*self._coding)
        if market:
            columns = [column for _, column in X.items()]
        else:
            columns = read_table(self, X, reset=False, min_columns=1)[0]
        tasks = roles.tasks(columns)
        if tasks.person and not market:
            warn_about_strangers(tasks.person, self.people_)
        return tasks, coding.code(coding.read([columns[i] for i in roles.attributes]))

    def _label(self, tasks: Tasks, liking: NDArray, dislike: NDArray) -> NDArray:
        marks = mark_extremes(tasks, liking, dislike if self._asks_worst else None)
        return self.classes_[Answers(*self._answers).places(marks)]

    def _places(self, labels: Any, parameter: str) -> list[int]:
        """Return the places of some people in `people_`."""
        places = {label: place for place, label in enumerate(self.people_.tolist())}
        if unknown := [label for label in labels if label not in places]:
            raise ValueError(
                f"{parameter} names {listing(unknown)}, but the people in fit were "
                f"{listing(self.people_) or 'not named'}."
            )
        return [places[label] for label in labels]

    def _coefficients(self, person: Any) -> tuple[NDArray, NDArray]:
        """Return the means and the draws of a person's, or else the population's."""
        check_is_fitted(self)
        if person is not None:
            (place,) = self._places([person], "person")
            if len(draws := self._tastes.individual):
                return self._individual[place], draws[:, place].astype(np.float64)
        return self.coef_, self._draws.pooled("coef")

    def _weigh(self, weights: Any) -> NDArray:
        """Return a weight for each of `people_`."""
        if weights is None:
            return np.ones(len(self.people_))
        if not isinstance(weights, pd.Series | dict):
            raise TypeError(
                "weights must be a Series or a dict that gives people their weights by "
                f"label; got {type(weights).__name__}."
            )
        labels, values = list(weights.keys()), [x for _, x in weights.items()]
        if len(set(labels)) < len(labels):
            raise ValueError("weights names a person twice. Give one weight for each.")
        result = np.zeros(len(self.people_))
        places = self._places(labels, "weights")
        result[places] = check_weights(values, len(values), "weights")
        return result


def _answered(
    tasks: Tasks, answers: Answers, y: Any, weights: NDArray
) -> tuple[Tasks, NDArray, NDArray]:
    """Return the tasks that have some weight, their rows' marks, and those rows."""
    marks, rows = answers.read(y, weights), np.flatnonzero(weights)
    tasks.check_weights(weights)
    tasks = tasks.select(rows)
    tasks.check_marks(marks)
    return tasks, marks, rows

"""The mixed logit: fitting it, and its answers to tasks."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import as_classes, read_table
from skpref._data._units import pull_in_strays
from skpref._parallel import n_workers
from skpref._sampling._chain import Sample, draw_seeds
from skpref._sampling._draws import Draws
from skpref._validation import all_or_nothing, check_weights, listing
from skpref.choice._mixed_logit._coding import Attribute, Coding, Options, refuse_codes
from skpref.choice._mixed_logit._panel import Situations
from skpref.choice._mixed_logit._posterior import Basis, Plan, name_draws
from skpref.choice._mixed_logit._reports import SurveyReports
from skpref.choice._mixed_logit._table import BEST, PASSED, WORST, Answers, Roles, Tasks
from skpref.choice._mixed_logit._tastes import Tastes
from skpref.choice._mixed_logit._traits import Traits
from skpref.choice._model import check_prior_scale, find_long_table

# The fit to the training data is checked with about this many draws.
_CHECK_DRAWS = 16


class MixedLogitClassifier(ClassifierMixin, SurveyReports):
    """Choices in a survey, with coefficients for each person: the mixed logit.

    X is a long table, with a row for each option shown, in any order. A person picks
    from a task's rows by a softmax of the features times their own coefficients, which
    are normal around `coef_` with a full covariance. This is also called hierarchical
    Bayes. With ``person=None`` it is the conditional logit.

    Every column but `task`, `person` and `traits` is a feature. One of text or
    categories gets a coefficient for each level, and those sum to zero. An option whose
    features are all zero or blank, in task after task, is "none", and gets a constant
    of its own.

    Parameters
    ----------
    task : str or int, default=None
        The column, by label or position, that is the same for options shown together.
        Its values may restart for each person. None makes each row a yes-or-no choice,
        against an option of utility zero.
    person : str or int, default=None
        The column that says who chose. None means one set of coefficients for all.
    random : "all" or list, default="all"
        The columns whose coefficients differ among people. The constant of "none" is
        listed as ``"(none)"``. If any is left out, the intervals are widened to allow
        for people's differences in it.
    signs : dict, default=None
        -1 or 1 for numeric columns that nobody likes, or nobody dislikes, such as
        ``{"price": -1}``. Their coefficients are log-normal, with that sign.
    traits : list, default=None
        Columns of numbers or text that are constant within a person or, without
        `person`, a task. They shift the mean of every coefficient, or of its log.
    prior_scale : float, default=2.5
        The standard deviation of the normal prior on the means, for standardised and
        decorrelated features, and the scale of the half-t prior on their spreads. The
        prior of the columns in `signs` is fixed.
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
    traits_ : ndarray of shape (n_coded_traits,)
        The same for `traits`.
    coef_ : ndarray of shape (n_coded,)
        The posterior mean of the population's mean, in the units of X, at average
        traits. For a column in `signs` it is the population's median.
    covariance_ : ndarray of shape (n_coded, n_coded)
        That of the covariance among people of equal traits. It is 0 outside `random`.
        A column in `signs` enters by the log of its coefficient's size.
    people_ : ndarray of shape (n_people,)
        The sorted labels in `person`. It is empty if that is None.
    individual_coef_ : DataFrame of shape (n_people, n_coded)
        Each person's posterior means.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels of y.
    posterior_ : dict of ndarray
        Draws of ``"coef"`` and ``"spread"``, with axes (chain, draw, feature). The
        spread is the standard deviation among people of equal traits or, for a column
        in `signs`, half the range of their middle 68%. With `traits`, also
        ``"trait_coef"``, by (chain, draw, trait, feature). If people differ, also
        ``"covariance"`` and, by (chain, draw, person, feature), ``"individual_coef"``.
        If those would pass 25 million numbers, all are thinned alike, to 100 or more.
    population_posterior_ : dict of ndarray
        Every draw of ``"coef"``, ``"spread"`` and ``"trait_coef"``, never thinned.
    proposal_ : str
        ``"hmc"``, or ``"laplace"`` for a conditional logit that is nearly normal.
    acceptance_rate_ : float
        The share of proposals accepted after warm-up: of the people's, if they differ.
    n_divergences_ : int
        In how many iterations after warm-up a path blew up, and so was rejected.
    rhat_ : float
        The worst rank-normalised split R-hat of the means, spreads and traits' effects.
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

    _answers: tuple  # `Answers`, as a plain tuple, so that pickles do not name it.

    def __init__(
        self,
        *,
        task: Any = None,
        person: Any = None,
        random: Any = "all",
        signs: Any = None,
        traits: Any = None,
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
        self.signs = signs
        self.traits = traits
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
            or "yes" and "no". In a best-worst survey, -1 marks the worst, and a task
            may lack either. With ``task=None``, any two labels, of which the greater
            means yes.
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
        roles = Roles.of(self.task, self.person, self.traits, names)
        random, signs = roles.random(self.random), roles.signs(self.signs)
        weights = check_weights(sample_weight, len(columns[0]))
        answers = Answers.of(y, weights, has_tasks=roles.task is not None)
        if roles.task is None and (sign := find_long_table(columns, names, y)):
            raise ValueError(
                f"With task=None each row is a yes-or-no choice, but {sign}. Name the "
                "columns that group the options in task and person. If the rows really "
                "are separate choices, drop such columns and shuffle the rows."
            )
        tasks, marks, rows = roles.tasks(columns).answered(answers, y, weights)
        weights = weights[rows]
        people = tasks.people(weights)
        attributes, personal = (
            [Attribute.read(columns[i], names[i]).select(rows) for i in places]
            for places in (roles.attributes, roles.traits)
        )
        if text := [
            a.name for a, x in zip(attributes, signs, strict=True) if x and a.is_text
        ]:
            raise ValueError(
                f"signs lists {listing(text)}, but the coefficients of levels sum to "
                "zero, so they cannot share a sign. Pass such a column as numbers."
            )
        owners = np.maximum(tasks.owners(people), 0)
        traits, owners = Traits.of(personal, tasks, owners, weights[tasks.examples])
        coding = Coding.of(attributes, tasks)
        random, features = coding.can_differ(random), coding.feature_names()
        n_people = len(people) if any(random) else 0
        sizes = len(rows), len(features), len(traits.centre), n_people
        plan = Plan(*sizes, self.n_chains, self.n_iter)
        plan.check(coding, min(n_workers(self.n_jobs), self.n_chains))

        options = coding.code(attributes)
        shown = np.bincount(options.kinds[:-1], weights, len(options.features))
        kinds = np.full(len(columns[0]), -1)
        kinds[rows] = options.kinds[:-1]
        cells = options.features.T
        cells[:] = pull_in_strays(cells, shown, features, kinds)
        situations = own = Situations.merge(tasks, options, marks, weights, owners)
        whitening = traits.whitening()
        design = sampled = np.c_[np.ones(len(traits.people)), traits.people @ whitening]
        if n_people:
            _refuse_survey_weights(owners, weights[tasks.examples])
        elif len(people) and not personal:
            situations = Situations.merge(tasks, options, marks, weights, 0 * owners)
            sampled = design[:1]
        basis = Basis.of(coding, random, signs, situations)

        def estimate(sample: Sample) -> Draws:
            named = own if len(people) else None
            out = name_draws(sample, basis, design, whitening, named)
            self.population_posterior_, self.posterior_ = out[:2]
            self.covariance_, self._individual, self._population = out[2:]
            return self._draws

        build = partial(plan.build, situations, basis, sampled, scale)
        sample = self._sample(build, estimate, situations.differences.size)
        self.coef_ = self._draws.mean("coef")
        self._individual = self._individual + np.zeros((len(people), 1))
        self.features_, self.people_ = features, as_classes(people)
        self.classes_ = as_classes(answers.labels)
        self._roles, self._coding, self._answers = map(tuple, (roles, coding, answers))
        self.traits_, self._traits = traits.coding.feature_names(), tuple(traits)
        self._signed, self._ranges = basis.signed, options.ranges()
        if tasks.task and (suspects := coding.possible_codes(attributes)):
            tasks = tasks._replace(traits=traits.people[owners])
            counts = self._count_choices(tasks, options, marks, weights)
            for feature, attribute in suspects.items():
                refuse_codes(attribute, self.coef_[feature], *counts)
        self._report(sample, "Raise n_iter, or list fewer columns in random.")
        return self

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
        chances = self._tastes.chances(tasks, options, [*marks])[:, marks]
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
        chances = self._tastes.chances(tasks, options, self._asked)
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
        tasks, options = self._read(X)
        weights = check_weights(sample_weight, len(tasks.numbers))
        tasks, marks, rows = tasks.answered(Answers(*self._answers), y, weights)
        options = options._replace(kinds=options.kinds[np.r_[rows, -1]])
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

    @property
    def _asked(self) -> list[int]:
        """The marks that the people in fit made."""
        return [*Answers(*self._answers).marks]

    def _read(self, X: Any) -> tuple[Tasks, Options]:
        check_is_fitted(self)
        columns, roles = read_table(self, X, False, 1)[0], Roles(*self._roles)
        tasks, options = self._code(columns)
        named = {roles.names[i]: columns[i] for i in roles.traits}
        traits = Traits(*self._traits).read(named, tasks, strict=False)
        return tasks._replace(traits=traits), options

    def _count_choices(
        self, tasks: Tasks, options: Options, marks: NDArray, weights: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return how often each row was chosen, and how often a few draws expect it."""
        new, known, people, effects, signed = self._tastes
        new, known, effects = (
            x[:: 1 + len(x) // _CHECK_DRAWS] for x in (new, known, effects)
        )
        tastes = Tastes(new, known, people, effects, signed)
        weights = weights * np.bincount(tasks.numbers, marks == BEST)[tasks.numbers]
        fitted = tastes.chances(tasks, options, [BEST])[:, BEST]
        return weights * (marks == BEST), weights * fitted

    def _label(self, tasks: Tasks, liking: NDArray, dislike: NDArray) -> NDArray:
        """Label each task's most liked row best, and the most disliked other worst.

        Like `Options`, `liking` ends with an entry for the option of saying no.
        """
        marks = np.full(len(liking), PASSED)
        for _, rows in tasks.by_size():
            every, best = np.arange(len(rows)), liking[rows].argmax(axis=1)
            if asks_best := BEST in self._asked:
                marks[rows[every, best]] = BEST
            if WORST in self._asked and rows.shape[1] > asks_best:
                keys = dislike[rows]
                if asks_best:
                    keys[every, best] = -np.inf
                marks[rows[every, keys.argmax(axis=1)]] = WORST
        return self.classes_[Answers(*self._answers).places(marks[:-1])]


def _refuse_survey_weights(owners: NDArray, weights: NDArray) -> None:
    """Refuse weights that make a sample representative, given one for each task."""
    own = np.zeros(owners.max() + 1)
    own[owners] = weights
    if (weights % 1).any() and np.ptp(own) > 0 and (own[owners] == weights).all():
        raise ValueError(
            "sample_weight gives each person a fractional weight, but it counts "
            "repeats of a task by the same person. Fit without it, and pass the "
            "people's weights to shares; or, for one weighted logit, set random=[]."
        )

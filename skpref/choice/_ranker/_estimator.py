"""The rank-ordered logit, and a scorer of the rankings that it predicts."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._ballots import read_ballots, warn_about_gaps
from skpref._data._columns import as_classes, read_table
from skpref._data._ranks import check_ranks
from skpref._memory import require_memory
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Sample, draw_seeds
from skpref._sampling._draws import Draws, ranks_by, summarise
from skpref._sampling._posterior import Blocks, Factor, Posterior, Prior
from skpref._validation import all_or_nothing, check_option, check_weights
from skpref.choice._logit import Likelihood, softmax
from skpref.choice._model import (
    EFFECT_SCALE,
    REMEDY,
    ChoiceModel,
    blocks,
    find_long_table,
    read_prior_scale,
)
from skpref.choice._ranker._likelihood import (
    Features,
    RankerDesign,
    Voters,
    distinct_voters,
)
from skpref.choice._ranker._table import Layout, Target, is_matrix
from skpref.choice._stages import block_matrix

# Proposals use the whole Hessian, which at this size takes 128 MB.
MAX_COEFFICIENTS = 4000
_BLOCKS = "intercept", "coef", "shared_coef"
# New rows are worked on in parts of about this many numbers.
_PART_CELLS = 2**21


class PlackettLuceRanker(ChoiceModel):
    """Rankings or first choices, explained by features: the rank-ordered logit.

    A voter ranks by Plackett-Luce, with the log weight of alternative k equal to
    ``intercept_[k] + coef_[k] @ x + shared_coef_ @ z[k]``. Here z holds the features in
    `varying` and `alternative_features`, and x all other columns of X. With first
    choices alone, this is the conditional logit.

    Parameters
    ----------
    varying : dict, default=None
        Maps a name to one column of X per alternative, which share one coefficient:
        ``{"price": {"bus": "price.bus", "car": "price.car"}}``, or a list in y's order
        (that of the sorted labels if y is 1-D). Columns are given by name or number,
        and must be in one unit. NaN in any of an alternative's columns means that it
        was not offered to that voter, who then gives it probability 0 and no rank.
    alternative_features : array-like of shape (n_alternatives, n), default=None
        Features that are the same for every voter, with one coefficient each. A frame
        with an index is matched by name, and must have every alternative. The
        intercepts are then what these leave unexplained, and the scale of their prior
        is learned.
    unranked : {"auto", "unknown", "last"}, default="auto"
        What NaN in y means: the voter did not see the alternative, or puts it below
        all the ranked ones. A 1-D y always means the latter. ``"auto"`` tells from the
        pattern of the gaps, or refuses.
    prior_scale : float or "auto", default=2.5
        The standard deviation of the normal prior on the coefficients of standardised
        features, and on the intercepts at their means. At most 1,000. ``"auto"`` learns
        it for `coef_`, which pays when many features matter little; if X has no such
        features, for `shared_coef_`. The others then keep 2.5.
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
    alternatives_ : ndarray of shape (n_alternatives,)
        y's column names or numbers, or its sorted labels.
    classes_ : ndarray of shape (n_alternatives,)
        The same, if y was a column of first choices.
    unranked_ : str
        The meaning of NaN in y that was used.
    intercept_ : ndarray of shape (n_alternatives,)
        Posterior means, which sum to zero.
    coef_ : ndarray of shape (n_alternatives, n_voter_features)
        Posterior means for the columns of X outside `varying`, in their own units.
        Each column sums to zero.
    shared_coef_ : ndarray of shape (n_shared_features,)
        Posterior means for `varying`, and then for `alternative_features`.
    prior_scale_ : float
        The prior's scale, or its estimate if it is learned.
    posterior_ : dict of ndarray
        Draws of ``"intercept"``, ``"coef"`` and ``"shared_coef"``, with axes
        (chain, draw, ...).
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
    S. Beggs, S. Cardell and J. Hausman, "Assessing the potential demand for electric
    cars", Journal of Econometrics 17, 1981.

    Examples
    --------
    >>> import pandas as pd
    >>> from skpref import PlackettLuceRanker
    >>> X = pd.DataFrame({"price.bus": [1, 1, 3, 3], "price.car": [2, 2, 2, 2]})
    >>> model = PlackettLuceRanker(varying={"price": list(X)}, random_state=0)
    >>> model = model.fit(X, ["bus", "car", "bus", "car"], [600, 300, 300, 600])
    >>> model.shared_coef_.round(1), model.predict(X).tolist()
    (array([-0.7]), ['bus', 'bus', 'car', 'car'])
    """

    # A `Target` and a `Layout`, as plain tuples, so that pickles name neither.
    _target: tuple
    _layout: tuple

    def __init__(
        self,
        *,
        varying: Mapping | None = None,
        alternative_features: Any = None,
        unranked: str = "auto",
        prior_scale: float | str = 2.5,
        n_iter: int = 500,
        n_warmup: int = 150,
        n_chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.varying = varying
        self.alternative_features = alternative_features
        self.unranked = unranked
        self.prior_scale = prior_scale
        self.n_iter = n_iter
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @all_or_nothing
    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_features)
            Numbers, with NaN only in the columns of `varying`.
        y : array-like of shape (n_voters, n_alternatives) or (n_voters,)
            Ranks, where lower is better, equal is a tie and NaN is unranked; or the
            label of each voter's first choice.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        self
        """
        check_option("unranked", self.unranked, ["auto", "unknown", "last"])
        scale = read_prior_scale(self.prior_scale)
        self._check_sampler_parameters()
        self._require_target(y)
        target, voters = self._read_ballots(X, y, sample_weight)
        layout, stages = voters.layout, voters.stages()
        if not len(stages.situations.ballots):
            raise ValueError(
                "No row of y puts one alternative ahead of another. If the "
                "alternatives left out were passed over, set unranked='last'."
            )
        warn_about_gaps(voters.ballots, target.labels)
        features, named, means = voters.standardised(target.labels)
        prior = _prior(named, scale, learn_intercepts=len(layout.fixed) > 0)
        likelihood = Likelihood(stages.choices, RankerDesign(features, stages))
        density, start = Posterior([likelihood], prior), np.zeros(named.size)

        def estimate(sample: Sample) -> Draws:
            """Make the draws sum to zero over alternatives, and undo the centring."""
            draws = named.split(sample.draws)
            intercept, coef = (draws[name] for name in _BLOCKS[:2])
            coef = (coef - coef.mean(axis=-1, keepdims=True)).swapaxes(-1, -2)
            intercept = intercept - intercept.mean(axis=-1, keepdims=True)
            intercept -= coef @ means
            self.posterior_ = draws | {"intercept": intercept, "coef": coef}
            return self._draws

        build = partial(build_chain, density, start, "auto", None)
        n_cells = stages.choices.counts.size * (1 + len(means))
        sample = self._sample(build, estimate, n_cells)
        self._report(sample, REMEDY)
        self.intercept_, self.coef_, self.shared_coef_ = map(self._draws.mean, _BLOCKS)
        main = sample.chain.target.prior.factors[0]
        self.prior_scale_ = float(
            sample.draws[..., -1].mean() if main.learn == "sample" else main.scale
        )
        self.alternatives_ = as_classes(target.labels)
        self.unranked_ = "last" if target.last else "unknown"
        self._target, self._layout = tuple(target), tuple(layout)
        return self

    def _read_ballots(self, X: Any, y: Any, weights: Any) -> tuple[Target, Voters]:
        """Read the training data, and settle what a gap in y means."""
        columns, names = read_table(self, X, reset=True, min_columns=1)
        weights = check_weights(weights, len(columns[0]))
        target = Target.of(y, weights, self.unranked == "last")
        if target.form == "choices" and (sign := find_long_table(columns, names, y)):
            raise ValueError(
                f"X is a long table, with a row for each option: {sign}. Use "
                "MixedLogitClassifier(task=..., person=...). If each row really is a "
                "voter, pass y as a rank matrix, with a column for each label."
            )
        layout = Layout.of(self.varying, self.alternative_features, names, target)
        m = len(target.labels)
        size = m * (1 + len(layout.own)) + len(layout.shared_names)
        if size > MAX_COEFFICIENTS:
            raise ValueError(
                f"{m:,} alternatives and {len(layout.own):,} features of voters make "
                f"{size:,} coefficients, more than the limit of {MAX_COEFFICIENTS:,}. "
                "Drop features, or list those that belong to alternatives in varying."
            )
        layout.check_units(numbers := layout.read(columns, names))
        ballots = target.read(y, weights)
        # A row that was not offered everything has gaps that are no evidence.
        full = weights * ~np.isnan(numbers).any(axis=0)
        if self.unranked == "auto" and not target.last and full.any():
            last = read_ballots(check_ranks(y, "y"), full, "auto", "y")[0].last
            target, ballots = target._replace(last=last), ballots._replace(last=last)
        voters = Voters.merge(layout, numbers, ballots, weights)
        voters.check_size()
        if self.unranked == "auto" and not target.last and voters.predict_gaps():
            raise ValueError(
                "The features predict the gaps in y. Set unranked='last' if what a row "
                "leaves out is worse than all that it ranks, as in top-k lists, or "
                "unranked='unknown' if the voter did not see it."
            )
        return target, voters

    @property
    def classes_(self) -> NDArray:
        """The labels, if y was a column of first choices."""
        if Target(*self._target).form != "choices":
            raise AttributeError("classes_ needs a 1-D y; see alternatives_.")
        return self.alternatives_

    def predict(self, X: Any) -> Any:
        """Return each voter's ranking or, if y was 1-D, their most probable choice.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_voters, n_alternatives) or (n_voters,)
            Ranks from 1, by posterior mean weight on the log scale, or labels. A
            DataFrame if y was one. What was not offered has the rank NaN.
        """
        numbers, layout = self._read(X), Layout(*self._layout)
        if Target(*self._target).form == "choices":
            chances, kinds = self._chances(numbers)
            return self.alternatives_[chances.argmax(axis=1)[kinds]]
        merits, mean = self._table(numbers), self._points().mean(axis=0)[None]
        for rows in self._parts(len(merits)):
            merits[rows] = Features.of(layout, numbers[:, rows]).utilities(mean)[0].T
        return self._answer(merits, numbers, X)

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probability of each first choice, averaged over the posterior.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_features)
            As in `fit`.

        Returns
        -------
        ndarray of shape (n_voters, n_alternatives)
            Columns follow `alternatives_`.
        """
        table = self._table(numbers := self._read(X))
        chances, kinds = self._chances(numbers)
        return chances.take(kinds, axis=0, out=table)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the mean log-likelihood of a voter's ballot. Higher is better.

        Each ballot's probability is averaged over the posterior, as in `predict_proba`.

        Parameters
        ----------
        X, y, sample_weight
            As in `fit`.

        Returns
        -------
        float
        """
        numbers, layout = self._read(X), Layout(*self._layout)
        weights = check_weights(sample_weight, numbers.shape[1])
        ballots = Target(*self._target).read(y, weights)
        voters = Voters.merge(layout, numbers, ballots, weights)
        points, every = self._points(), np.arange(len(voters.weights))
        parts = self._parts(len(every), int(ballots.lengths.max()))
        scores = [voters.select(every[some]).log_likelihoods(points) for some in parts]
        return float(np.average(np.concatenate(scores), weights=voters.weights))

    def sample(self, X: Any, random_state: Any = None) -> Any:
        """Draw a full ranking or, if y was 1-D, a first choice for each voter.

        Each voter gets a posterior draw of their own.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_features)
            As in `fit`.
        random_state : int, RandomState or Generator, default=None
            The source of randomness.

        Returns
        -------
        ndarray of shape (n_voters, n_alternatives) or (n_voters,)
            In the form of `predict`.
        """
        numbers, layout = self._read(X), Layout(*self._layout)
        keys, points = self._table(numbers), self._points()
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        keys += rng.gumbel(size=keys.shape)
        picks = rng.integers(len(points), size=len(keys))
        for rows in blocks(len(keys), points.shape[1]):
            x, z = features = Features.of(layout, numbers[:, rows])
            own, shared = features.split(points[picks[rows]])
            keys[rows] += np.einsum("vkf,fv->vk", own, x)
            keys[rows] += np.einsum("vg,gkv->vk", shared, z)
        return self._answer(keys, numbers, X)

    def summary(self, interval: float = 0.9) -> pd.DataFrame:
        """Tabulate the coefficients, in the units of X, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.

        Returns
        -------
        DataFrame
            ``coef``, ``coef_lower`` and ``coef_upper``, indexed by feature and by
            alternative, which is ``"all"`` for a shared coefficient.
        """
        check_is_fitted(self)
        points, layout = self._points(), Layout(*self._layout)
        rows = list(product(["intercept", *layout.own_names], self.alternatives_))
        rows += [(name, "all") for name in layout.shared_names]
        index = pd.MultiIndex.from_tuples(rows, names=["feature", "alternative"])
        return pd.DataFrame(summarise("coef", points, interval), index)

    def _read(self, X: Any) -> NDArray:
        """Return new data with axes (column, voter)."""
        check_is_fitted(self)
        return Layout(*self._layout).read(*read_table(self, X, False, min_columns=1))

    def _table(self, numbers: NDArray) -> NDArray:
        """Return room for an answer with a number for each voter and alternative."""
        n, m = numbers.shape[1], len(self.alternatives_)
        work = f"An answer for {n:,} rows and {m:,} alternatives"
        require_memory(3 * 8.0 * n * m, work, "Pass fewer rows at a time.")
        return np.zeros((n, m))

    def _parts(self, n_rows: int, n_steps: int = 1) -> Iterator[slice]:
        """Split rows that each make `n_steps` choices, to bound the memory taken."""
        width = len(self.alternatives_) * (n_steps + len(self.shared_coef_) + 1)
        return blocks(n_rows, width, _PART_CELLS)

    def _chances(self, numbers: NDArray) -> tuple[NDArray, NDArray]:
        """Return the distinct voters' chances of first choices, and each row's kind."""
        layout, points = Layout(*self._layout), self._points()
        examples, kinds = distinct_voters(numbers)
        totals = self._table(numbers := numbers[:, examples])
        for rows in self._parts(len(totals)):
            part = numbers[:, rows]
            features, offered = Features.of(layout, part), layout.offered(part)
            mask = None if offered.all() else offered
            for some in blocks(len(points), totals[rows].size):
                utilities = features.utilities(points[some])
                totals[rows] += softmax(utilities, mask)[0].sum(axis=0).T
        return totals / len(points), kinds

    def _points(self) -> NDArray:
        """Return the draws as `Features` takes them, in the units of X."""
        intercept, coef, shared = map(self._draws.pooled, _BLOCKS)
        return np.hstack([intercept, *np.moveaxis(coef, 2, 0), shared])

    def _answer(self, merits: NDArray, numbers: NDArray, X: Any) -> Any:
        """Order the alternatives on offer to each voter by merit, in the form of y."""
        labels, form, _ = self._target
        offered = Layout(*self._layout).offered(numbers).T
        merits[~offered] = -np.inf
        if form == "choices":
            return self.alternatives_[merits.argmax(axis=1)]
        ranks = ranks_by(merits)
        if not offered.all():
            ranks = np.where(offered, ranks, np.nan)
        if form == "array":
            return ranks
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(ranks, index, list(labels))


def _prior(named: Blocks, scale: float | None, learn_intercepts: bool) -> Prior:
    """Return the prior. Its first factor is the one that ``"auto"`` learns."""
    intercept, own, shared = (named[name] for name in _BLOCKS)
    main, other = (own, shared) if own.stop > own.start else (shared, own)
    # Only one scale can be sampled, and that of the few intercepts is the less certain.
    learn: Any = None if scale else "evidence" if learn_intercepts else "sample"
    fixed = scale or EFFECT_SCALE
    factors = [
        Factor(main, scale or 1.0, learn),
        Factor(other, fixed),
        Factor(intercept, fixed, "sample" if learn_intercepts else None),
    ]
    return Prior(named.size, factors)


def kendall_scorer(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean Kendall correlation of predicted and observed rankings.

    Pass it as ``scoring`` to ``GridSearchCV`` or ``cross_val_score``. Among the pairs
    that a voter orders, it is the share predicted rightly less the share reversed: 1 is
    perfect, and 0 is chance. Voters who order no pair are left out, and so are
    alternatives that a voter was not offered.

    Parameters
    ----------
    estimator : estimator
        A fitted :class:`PlackettLuceRanker`, alone or in a pipeline or search, whose
        ``unranked`` says what NaN in y means. Or any estimator that predicts a rank
        matrix; NaN is then unknown.
    X : array-like of shape (n_voters, n_features)
        Its input.
    y : array-like of shape (n_voters, n_alternatives) or (n_voters,)
        Ranks, or first choices, each of which is ahead of all other alternatives.
    sample_weight : array-like of shape (n_voters,), default=None
        How many voters each row stands for.

    Returns
    -------
    float

    Examples
    --------
    >>> from skpref import PlackettLuceRanker, kendall_scorer
    >>> X, y = [[0], [1]], [[1, 2, 3], [3, 2, 1]]
    >>> model = PlackettLuceRanker(random_state=0).fit(X, y, [20, 20])
    >>> kendall_scorer(model, X, y), round(kendall_scorer(model, [[0]], [[1, 3, 2]]), 2)
    (1.0, 0.33)
    """
    final = estimator
    while isinstance(final, Pipeline) or hasattr(final, "best_estimator_"):
        final = final[-1] if isinstance(final, Pipeline) else final.best_estimator_
    if isinstance(final, PlackettLuceRanker):
        target = Target(*final._target)
        chosen = target.form == "choices"
        answer = -estimator.predict_proba(X) if chosen else estimator.predict(X)
        offered = answer < 0 if chosen else ~np.isnan(np.asarray(answer, float))
    elif is_matrix(answer := estimator.predict(X)):
        target = Target.of(answer, np.ones(len(answer)), last=False)
        offered = np.ones(np.shape(answer), bool)
    else:
        raise ValueError(
            "kendall_scorer needs a PlackettLuceRanker, or an estimator that predicts "
            f"a rank for each alternative; {type(final).__name__} predicts one column."
        )
    predicted = check_ranks(answer, "The prediction")
    weights = check_weights(sample_weight, len(predicted))
    ballots, kept = target.read(y, weights), weights > 0
    ranks, shown = block_matrix(ballots)
    ranks = np.where(ranks > 0, ranks, np.where(shown & offered[kept], np.inf, np.nan))
    predicted, weights = predicted[kept], weights[kept]
    agreement, pairs = np.zeros((2, len(ranks)))
    for rank, guess in zip(ranks.T[..., None], predicted.T[..., None], strict=True):
        ahead = rank < ranks
        pairs += ahead.sum(axis=1)
        agreement += (ahead & (guess < predicted)).sum(axis=1)
        agreement -= (ahead & (guess > predicted)).sum(axis=1)
    if not pairs.any():
        raise ValueError(
            "No row of y puts one alternative ahead of another, so there is nothing to "
            "score. If the alternatives left out were passed over, fit with "
            "unranked='last'."
        )
    rows = pairs > 0
    return float(np.average(agreement[rows] / pairs[rows], weights=weights[rows]))

"""Rank-ordered logit."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import as_classes, read_numbers, read_table
from skpref._data._gaps import warn_about_gaps
from skpref._data._rows import group_rows
from skpref._sampling._blocks import Blocks
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import draw_seeds
from skpref._sampling._draws import ranks_by, summarise
from skpref._sampling._posterior import Posterior
from skpref._sampling._prior import Factor, Prior
from skpref._stored import Release
from skpref._validation import all_or_nothing, check_weights
from skpref.choice._logit import softmax
from skpref.choice._model import EFFECT_SCALE, ChoiceModel, blocks, read_prior_scale
from skpref.choice._ranker._design import RankerLikelihood
from skpref.choice._ranker._layout import Layout
from skpref.choice._ranker._target import Target
from skpref.choice._ranker._voters import Voters
from skpref.ranking._base import means_last

# Proposals use the whole Hessian, which at this size takes 128 MB.
MAX_COEFFICIENTS = 4000
_BLOCKS = "intercept", "coef", "shared_coef"
_ENCODE = "Drop it, or encode it, for example with OneHotEncoder."


class PlackettLuceRanker(ChoiceModel):
    """Rankings or first choices, explained by features: the rank-ordered logit.

    A voter ranks by Plackett-Luce, with the log weight of alternative k equal to
    ``intercept_[k] + coef_[k] @ x + shared_coef_ @ z[k]``. Here z holds the features in
    `varying` and `alternative_features`, and x all other columns of X. With first
    choices alone, this is the conditional logit.

    Parameters
    ----------
    varying : dict, default=None
        Maps a name to one column of X per alternative, by name or number and in y's
        order (that of the sorted labels if y is 1-D), as in
        ``{"price": ["price.bus", "price.car"]}``. They share one coefficient.
    alternative_features : array-like of shape (n_alternatives, n), default=None
        Features that are the same for every voter, with one coefficient each. A frame
        indexed by the alternatives is matched by name. The intercepts are then what
        these leave unexplained, and the scale of their prior is learned.
    unranked : {"unknown", "last"}, default="unknown"
        What NaN in y means: the voter did not see the alternative, or puts it below
        all the ranked ones. A 1-D y always means the latter.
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
        unranked: str = "unknown",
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
            Numbers.
        y : array-like of shape (n_voters, n_alternatives) or (n_voters,)
            Ranks, where lower is better, equal is a tie and NaN is unranked; or the
            label of each voter's first choice.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        self
        """
        last, scale = means_last(self.unranked), read_prior_scale(self.prior_scale)
        self._check_sampler_parameters()
        self._require_target(y)
        numbers, names = self._read(X, reset=True)
        weights = check_weights(sample_weight, numbers.shape[1])
        target = Target.of(y, weights, last)
        layout = Layout.of(
            self.varying, self.alternative_features, names, target.labels
        )
        m = len(target.labels)
        size = m * (1 + len(layout.own)) + len(layout.shared_names)
        if size > MAX_COEFFICIENTS:
            raise ValueError(
                f"{m:,} alternatives and {len(layout.own):,} features of voters make "
                f"{size:,} coefficients, more than the limit of {MAX_COEFFICIENTS:,}. "
                "Drop features, or list those that belong to alternatives in varying."
            )
        voters = Voters.merge(numbers, target.read(y, weights), weights, layout)
        stages = voters.stages()
        if not len(stages.situations.ballots):
            raise ValueError(
                "No row of y puts one alternative ahead of another. If the "
                "alternatives left out were passed over, set unranked='last'."
            )
        warn_about_gaps(voters.ballots, target.labels)
        features, units = voters.standardised(layout)
        named = units.blocks(target.labels, layout)
        prior = _prior(named, scale, learn_intercepts=len(layout.fixed) > 0)
        density = Posterior([RankerLikelihood(features, stages)], prior)
        sample = self._sample(build_chain, density, np.zeros(size), "auto", None)
        self._conclude(sample, units.restore(named.split(sample.draws)))
        self.intercept_, self.coef_, self.shared_coef_ = map(self._draws.mean, _BLOCKS)
        main = sample.chain.target.prior.factors[0]
        self.prior_scale_ = float(
            sample.draws[..., -1].mean() if main.learn == "sample" else main.scale
        )
        self.alternatives_ = as_classes(target.labels)
        self._target, self._layout = tuple(target), tuple(layout)
        return self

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
            DataFrame if y was one.
        """
        check_is_fitted(self)
        if Target(*self._target).form == "choices":
            return self._answer(self.predict_proba(X), X)
        features = Layout(*self._layout).arrange(self._read(X)[0])
        return self._answer(features.utilities(self._points().mean(0)[None])[0].T, X)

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
        numbers = self._read(X)[0]
        examples, kinds = group_rows(*numbers)
        features, points = (
            Layout(*self._layout).arrange(numbers[:, examples]),
            self._points(),
        )
        totals = np.zeros(features.shared.shape[1:])
        for some in blocks(len(points), totals.size):
            totals += softmax(features.utilities(points[some]), None)[0].sum(axis=0)
        return totals.T[kinds] / len(points)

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
        numbers = self._read(X)[0]
        weights = check_weights(sample_weight, numbers.shape[1])
        ballots = Target(*self._target).read(y, weights)
        voters = Voters.merge(numbers, ballots, weights, Layout(*self._layout))
        scores = voters.log_likelihoods(self._points())
        return float(np.average(scores, weights=voters.weights))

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
        numbers = self._read(X)[0]
        features, points = Layout(*self._layout).arrange(numbers), self._points()
        rng = np.random.default_rng(draw_seeds(random_state, 1))
        keys = rng.gumbel(size=(numbers.shape[1], len(self.alternatives_)))
        picks = rng.integers(len(points), size=len(keys))
        for rows in blocks(len(keys), points.shape[1]):
            (own, shared), (x, z) = (
                features.split(points[picks[rows]]),
                features.select(rows),
            )
            keys[rows] += np.einsum("vkf,fv->vk", own, x)
            keys[rows] += np.einsum("vg,gkv->vk", shared, z)
        return self._answer(keys, X)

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
        rows = [
            (f, k) for f in ["intercept", *layout.own_names] for k in self.alternatives_
        ]
        rows += [(name, "all") for name in layout.shared_names]
        index = pd.MultiIndex.from_tuples(rows, names=["feature", "alternative"])
        return pd.DataFrame(summarise("coef", points, interval), index)

    def _migrate(self, release: Release) -> None:
        if release < (0, 3) and hasattr(self, "posterior_"):
            self.prior_scale_ = float(self.prior_scale)

    def _read(self, X: Any, reset: bool = False) -> tuple[NDArray, NDArray]:
        """Return X with axes (column, voter), and the columns' names."""
        if not reset:
            check_is_fitted(self)
        columns, names = read_table(self, X, reset, min_columns=1)
        return read_numbers(columns, names, len(columns[0]), _ENCODE), names

    def _points(self) -> NDArray:
        """Return the draws as `Features` takes them, in the units of X."""
        intercept, coef, shared = map(self._draws.pooled, _BLOCKS)
        return np.hstack([intercept, *np.moveaxis(coef, 2, 0), shared])

    def _answer(self, merits: NDArray, X: Any) -> Any:
        """Order each voter's alternatives by merit, in the form of y."""
        labels, form, _ = self._target
        if form == "choices":
            return self.alternatives_[merits.argmax(axis=1)]
        if form == "array":
            return ranks_by(merits)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(ranks_by(merits), index, list(labels))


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

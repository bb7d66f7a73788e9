"""Scoring predicted rankings by the pairs that they get right."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from skpref._data._ranks import check_ranks
from skpref._validation import check_weights
from skpref.choice._ranker._estimator import PlackettLuceRanker
from skpref.choice._ranker._target import Target, is_matrix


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
        withheld = answer == 0 if chosen else np.isnan(np.asarray(answer, float))
    elif is_matrix(answer := estimator.predict(X)):
        target = Target.of(answer, np.ones(len(answer)), last=False)
        withheld = np.zeros(np.shape(answer), bool)
    else:
        raise ValueError(
            "kendall_scorer needs a PlackettLuceRanker, or an estimator that predicts "
            f"a rank for each alternative; {type(final).__name__} predicts one column."
        )
    predicted = check_ranks(answer, "The prediction")
    weights = check_weights(sample_weight, len(predicted))
    ballots = target.read(y, weights)
    predicted, withheld, weights = (
        x[weights > 0] for x in (predicted, withheld, weights)
    )
    ranks = np.full(
        predicted.shape, ballots.n_alternatives + 1 if ballots.last else np.nan, float
    )
    ranks[withheld] = np.nan
    ranks[np.arange(len(ranks)).repeat(ballots.lengths), ballots.items] = ballots.blocks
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

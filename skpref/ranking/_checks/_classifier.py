"""Whether a classifier can tell two sets of ballots apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref._sampling._chain import draw_seeds
from skpref.ranking._checks._compare import read_pair

_N_FOLDS = 5
# scikit-learn's least leaf, which would leave a small sample without a single split. So
# a leaf may be as small as this share of the smaller set.
_LEAF, _LEAF_SHARE = 20, 0.1
# Trees learn a rare class badly, so neither set may be more than this times the other.
_MAX_RATIO = 3


def two_sample_auc(X: Any, Y: Any, *, random_state: Any = None) -> float:
    """Measure how well a classifier tells the ballots X from the ballots Y.

    Gradient-boosted trees see each ballot's ranks and length, and are scored by 5-fold
    cross-validation. Equal ballots stay separate voters, so a ballot that is merely too
    common in one set counts too. Of a set more than three times as large as the other,
    a random part is used.

    The sets must be separate samples: compare generated ballots with voters that the
    model was not fitted on. If the same voters are in both, the result falls below 0.5.

    Parameters
    ----------
    X, Y : array-like of shape (n_voters, n_alternatives)
        Real and generated ranks, with the same columns, and a row for each of at least
        5 voters.
    random_state : int, RandomState or Generator, default=None
        The source of randomness for the folds and the classifier.

    Returns
    -------
    float
        The area under the ROC curve: 0.5 if the classifier cannot tell the sets apart,
        and 1 if it always can. With n voters in each, chance moves it by about
        ``0.6 / sqrt(n)``.

    References
    ----------
    D. Lopez-Paz and M. Oquab, "Revisiting Classifier Two-Sample Tests", ICLR 2017.

    Examples
    --------
    >>> from skpref import two_sample_auc
    >>> two_sample_auc([[1, 2, 3]] * 50, [[1, 3, 2]] * 50, random_state=0)
    1.0
    >>> two_sample_auc([[1, 2, 3]] * 50, [[10, 20, 30]] * 50, random_state=0)
    0.5
    """
    # These take a while to import, and nothing else needs them.
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    real, voters, other = read_pair(X, Y, "unknown", None)
    sides = [_features(real).repeat(voters.astype(np.int64), axis=0), _features(other)]
    sizes = [len(side) for side in sides]
    if min(sizes) < _N_FOLDS:
        raise ValueError(
            f"X has {sizes[0]:,} ballots and Y has {sizes[1]:,}, but each needs at "
            f"least {_N_FOLDS}, one for each fold. For so few, use compare_rankings."
        )
    seed = draw_seeds(random_state, 1)[0] % 2**32
    rng, most = np.random.default_rng(seed), _MAX_RATIO * min(sizes)
    sides = [x if len(x) <= most else rng.choice(x, most, replace=False) for x in sides]
    leaf = int(np.clip(_LEAF_SHARE * min(sizes), 1, _LEAF))
    scores = cross_val_score(
        HistGradientBoostingClassifier(min_samples_leaf=leaf, random_state=seed),
        np.vstack(sides),
        np.repeat([0, 1], np.minimum(sizes, most)),
        scoring="roc_auc",
        cv=StratifiedKFold(_N_FOLDS, shuffle=True, random_state=seed),
        error_score="raise",
    )
    return float(scores.mean())


def _features(ballots: Ballots) -> NDArray:
    """Return ranks from 1, with the unranked after all others, and then the length."""
    m, lengths = ballots.n_alternatives, ballots.lengths
    ranks = np.full((len(lengths), m), m + 1)
    ranks[np.arange(len(lengths)).repeat(lengths), ballots.items] = ballots.blocks
    return np.column_stack([ranks, lengths])

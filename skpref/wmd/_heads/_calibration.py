"""Turn scores into probabilities, with weights learned on held-out documents.

This is stacking (Wolpert 1992) by logistic regression: a class's logit is a weighted
sum of its scores, with the same few weights for every class.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit

from skpref.wmd._heads._evidence import neighbor_weights
from skpref.wmd._labels import vote_shares

# The terms of a logit. Each one's weight has a normal prior and a lower limit. The
# limits keep a head from counting against its own class, and the neighbours in the
# answer.
_PRIORS = np.array(
    [  # mean, standard deviation, least
        (1.5, 3, 0),  # The margin of the wording, up to `_KNEE`
        (1.5, 2, 0),  # The rest of that margin
        (0.5, 2, 0),  # The margin of the centroid
        (1, 6, 0),  # The cosine to the prototype
        (0, 0.3, -np.inf),  # The log of the class's frequency
        (0.4, 0.5, 0.1),  # The log of its share of the vote
        (0, 3, -np.inf),  # A constant, which matters only with several labels
    ]
)
# The same for the last two alone, for a vote that has no heads beside it.
_LONE_PRIORS = np.array([(1, 1, 0.5), (0, 3, -np.inf)])
# On long texts, a margin separates the unlikely classes better than the likely ones.
_KNEE = -0.5
# Every class gets this share of the vote besides, so that none is ruled out.
_SPARE_VOTE = 0.02
# How fast a neighbour's weight may fall, for each longest word vector of distance.
_SHARPNESSES, _USUAL_SHARPNESS = (0, 3, 6, 10, 15, 22, 33, 50, 75), 10
# A distance is far if it exceeds this quantile of the held-out documents' least ones,
# and this multiple of the longest word vector.
_FAR_QUANTILE, _LEAST_FAR = 0.97, 0.75
# With fewer held-out documents, the weights are a cautious half of their prior means.
MIN_HELD_OUT = 20


class HeldOut(NamedTuple):
    """What models said of documents that they had not learned from."""

    scores: NDArray  # Those of `Heads`, with documents on the second axis.
    distances: NDArray  # To the neighbours.
    neighbors: NDArray  # Their labels: codes, or rows of an indicator matrix.
    labels: NDArray  # The documents' own.


class Calibration(NamedTuple):
    """The constants that make probabilities of the heads' scores and the vote."""

    sharpness: float
    weights: NDArray
    lone_weights: NDArray  # For neighbours that the heads have not seen.
    far: float = np.inf  # Hardly any document like the training ones is so far off.

    @classmethod
    def learn(
        cls, held: HeldOut | None, frequencies: NDArray, unit: float
    ) -> "Calibration":
        """Maximise the posterior. `unit` is the length of the longest word vector."""
        if held is None or len(held.labels) < MIN_HELD_OUT:
            return cls(_USUAL_SHARPNESS / unit, _PRIORS[:, 0] / 2, _LONE_PRIORS[:, 0])
        multilabel, n = held.labels.ndim == 2, len(held.labels)
        truth = vote_shares(held.labels[:, None], np.ones((n, 1)), len(frequencies))

        def vote(sharpness: float) -> NDArray:
            weights = neighbor_weights(held.distances, sharpness)
            return vote_shares(held.neighbors, weights, len(frequencies))

        tried = [sharpness / unit for sharpness in _SHARPNESSES]
        sharpness = min(tried, key=lambda s: np.square(vote(s) - truth).sum())
        terms = _terms(held.scores, vote(sharpness), frequencies, multilabel)
        return cls(
            sharpness,
            _regress(terms, truth, _PRIORS, multilabel),
            _regress(terms[-2:], truth, _LONE_PRIORS, multilabel),
            max(np.quantile(held.distances[:, 0], _FAR_QUANTILE), _LEAST_FAR * unit),
        )

    def probabilities(
        self,
        scores: NDArray,
        vote: NDArray,
        frequencies: NDArray,
        present: NDArray | None,
    ) -> NDArray:
        """Combine the scores and the vote.

        `present` marks the classes that may be the one. With several labels it is None.
        """
        terms = _terms(scores, vote, frequencies, present is None)
        return _squash(np.einsum("t,tij->ij", self.weights, terms), present)

    def lone_probabilities(self, vote: NDArray, present: NDArray | None) -> NDArray:
        """Do as `probabilities`, from the vote alone."""
        slope, constant = self.lone_weights
        return _squash(slope * _log_vote(vote, present is None) + constant, present)


def _log_vote(vote: NDArray, multilabel: bool) -> NDArray:
    against = np.log(1 - vote + _SPARE_VOTE) if multilabel else 0
    return np.log(vote + _SPARE_VOTE) - against


def _terms(
    scores: NDArray, vote: NDArray, frequencies: NDArray, multilabel: bool
) -> NDArray:
    terms = np.ones((len(_PRIORS), *vote.shape))
    terms[0] = np.minimum(scores[0], _KNEE)
    terms[1], terms[2:4] = scores[0] - terms[0], scores[1:]
    terms[4] = logit(frequencies) if multilabel else np.log(frequencies)
    terms[5] = _log_vote(vote, multilabel)
    return terms


def _squash(logits: NDArray, present: NDArray | None) -> NDArray:
    if present is None:
        return expit(logits)
    logits = np.where(present, logits, -np.inf)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def _regress(
    terms: NDArray, truth: NDArray, priors: NDArray, multilabel: bool
) -> NDArray:
    """Return the most probable weights.

    As in Platt (1999), the truth is softened by one imagined mistake, so that held-out
    documents that were all right do not make the answers certain.
    """
    mean, deviation, least = priors.T
    n, n_classes = truth.shape
    spread = 1 / (n + 2)
    if multilabel:
        truth = truth + spread / n_classes * (1 - 2 * truth)
    else:
        truth = truth + spread * (1 / n_classes - truth)
    table = terms.reshape(len(terms), -1)

    def objective(weights: NDArray) -> tuple[float, NDArray]:
        logits = (weights @ table).reshape(truth.shape)
        if multilabel:
            loss, chances = np.logaddexp(0, logits) - truth * logits, expit(logits)
        else:
            logs = log_softmax(logits, axis=1)
            loss, chances = -truth * logs, np.exp(logs)
        z = (weights - mean) / deviation
        gradient = table @ (chances - truth).ravel() + z / deviation
        return (loss.sum() + z @ z / 2) / n, gradient / n

    bounds = [(low, np.inf) for low in least]
    return minimize(objective, mean, jac=True, method="L-BFGS-B", bounds=bounds).x

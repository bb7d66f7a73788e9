"""The learned vote: the neighbours and the heads, calibrated on held-out documents.

This is stacking (Wolpert 1992) by logistic regression: a class's logit is a weighted
sum of its scores, with the same few weights for every class.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_softmax, logit, softmax
from sklearn.neighbors import NearestNeighbors

from skpref.wmd._heads import Heads
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Counts
from skpref.wmd._input._reader import Reader, Reading
from skpref.wmd._labels import Labels, vote_shares
from skpref.wmd._search._index import Index, distinct
from skpref.wmd._search._queries import Request, search
from skpref.wmd._supervision import Targets

# The terms of a logit. Each one's weight has a normal prior and a lower limit. The
# limits keep a head from counting against its own class, and the neighbours in the
# answer.
_PRIORS = np.array(
    [  # mean, standard deviation, least
        (1.5, 3, 0),  # The margin of the wording, up to `_KNOT`
        (1.5, 2, 0),  # The rest of that margin
        (0.5, 2, 0),  # The margin of the centroid
        (1, 6, 0),  # The cosine to the prototype
        (0, 0.3, -np.inf),  # The log of the class's frequency
        (0.4, 0.5, 0.1),  # The log of its share of the vote
        (0, 3, -np.inf),  # A constant, which matters only with several labels
    ]
)
# The same for the last two alone, for a vote that has no heads beside it.
_VOTE_PRIORS = np.array([(1, 1, 0.5), (0, 3, -np.inf)])
# On long texts, a margin separates the unlikely classes better than the likely ones.
_KNOT = -0.5
# A neighbour that is nearer than this is an exact match, up to rounding.
_EXACT = 1e-9
# Every class gets this share of the vote besides, so that none is ruled out.
_PSEUDO_VOTE = 0.02
# How fast a neighbour's weight may fall, for each longest word vector of distance.
_DECAYS, _USUAL_DECAY = (0, 3, 6, 10, 15, 22, 33, 50, 75), 10
# A distance is far if it exceeds this quantile of the held-out documents' least ones,
# and this multiple of the longest word vector.
_FAR_QUANTILE, _LEAST_FAR = 0.97, 0.75
# With fewer held-out documents, the weights are a cautious half of their prior means.
_MIN_HELD_OUT = 20
# A fifth of the documents is held out at a time, but no more than `_MOST`, until
# `_ENOUGH` have been. That is plenty for seven weights.
_N_FOLDS, _ENOUGH, _MOST = 5, 1000, 2000
# Each fold repeats the learning, so all together get about this many words to read.
_MAX_WORDS = 200_000
# With very many classes fewer are held out, to keep a table of scores to this size.
_MAX_CELLS = 2**21
# A class that came after the heads has at least this share of an even chance.
_LEAST_CHANCE = 0.05
# On long documents, a supervised trial searches so many candidates for each neighbour.
_CANDIDATES = 4


class HeldOut(NamedTuple):
    """What models said of documents that they had not learned from."""

    scores: NDArray  # Those of `Heads`, with documents on the first axis.
    distances: NDArray  # To the neighbours.
    neighbors: NDArray  # Their labels: codes, or rows of an indicator matrix.
    labels: NDArray  # The documents' own.


class Calibration(NamedTuple):
    """The constants that make probabilities of the heads' scores and the vote."""

    decay: float  # Of a neighbour's weight with its distance.
    weights: NDArray
    vote_weights: NDArray  # For neighbours that the heads have not seen.
    far: float = np.inf  # Hardly any document like the training ones is so far off.

    @classmethod
    def learn(cls, held: HeldOut | None, frequencies: NDArray, unit: float) -> Self:
        """Maximise the posterior. `unit` is the length of the longest word vector."""
        if held is None or len(held.labels) < _MIN_HELD_OUT:
            return cls(_USUAL_DECAY / unit, _PRIORS[:, 0] / 2, _VOTE_PRIORS[:, 0])
        multilabel, n = held.labels.ndim == 2, len(held.labels)
        truth = vote_shares(held.labels[:, None], np.ones((n, 1)), len(frequencies))

        def vote(decay: float) -> NDArray:
            weights = _neighbor_weights(held.distances, decay)
            return vote_shares(held.neighbors, weights, len(frequencies))

        tried = [decay / unit for decay in _DECAYS]
        decay = min(tried, key=lambda s: np.square(vote(s) - truth).sum())
        terms = _terms(held.scores.swapaxes(0, 1), vote(decay), frequencies, multilabel)
        return cls(
            decay,
            _regress(terms, truth, _PRIORS, multilabel),
            _regress(terms[-2:], truth, _VOTE_PRIORS, multilabel),
            max(np.quantile(held.distances[:, 0], _FAR_QUANTILE), _LEAST_FAR * unit),
        )


def _neighbor_weights(distances: NDArray, decay: float) -> NDArray:
    """Weigh each row's neighbours by ``exp(-decay * d) / d``, to add up to one.

    The divisor gives exact matches the whole vote.
    """
    distances = np.maximum(distances, _EXACT)
    nearest = distances[:, :1]
    weights = np.exp(decay * (nearest - distances)) * (nearest / distances)
    return weights / weights.sum(axis=1, keepdims=True)


def _log_vote(vote: NDArray, multilabel: bool) -> NDArray:
    against = np.log(1 - vote + _PSEUDO_VOTE) if multilabel else 0
    return np.log(vote + _PSEUDO_VOTE) - against


def _terms(
    scores: NDArray, vote: NDArray, frequencies: NDArray, multilabel: bool
) -> NDArray:
    terms = np.ones((len(_PRIORS), *vote.shape))
    terms[0] = np.minimum(scores[0], _KNOT)
    terms[1], terms[2:4] = scores[0] - terms[0], scores[1:]
    terms[4] = logit(frequencies) if multilabel else np.log(frequencies)
    terms[5] = _log_vote(vote, multilabel)
    return terms


def _chances(logits: NDArray, present: NDArray | None) -> NDArray:
    """Share one chance among the classes `present`; with None, each has its own."""
    if present is None:
        return expit(logits)
    return softmax(np.where(present, logits, -np.inf), axis=1)


def _regress(
    terms: NDArray, truth: NDArray, priors: NDArray, multilabel: bool
) -> NDArray:
    """Return the most probable weights.

    As in Platt (1999), the truth is softened by one imagined mistake, so that held-out
    documents that were all right do not make the answers certain.
    """
    mean, deviation, least = priors.T
    n, n_classes = truth.shape
    doubt = 1 / (n + 2)
    if multilabel:
        truth = truth + doubt / n_classes * (1 - 2 * truth)
    else:
        truth = truth + doubt * (1 / n_classes - truth)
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


class Trial(NamedTuple):
    """How a model learns and searches, so that it can be tried on held-out rows."""

    reader: Reader
    targets: Targets | None  # If the vectors are learned from those.
    request: Request
    n_jobs: int | None

    def run(
        self, counts: Counts, codes: NDArray, seen: NDArray, held: NDArray
    ) -> HeldOut:
        """Learn everything from the rows `seen`, and apply it to those `held` out."""
        reader, part = self.reader, counts.select(seen)
        targets = self.targets and self.targets.select(seen)._replace(draft=True)
        lexicon = reader.learn(part, targets)
        known = reader.read_reference(part, lexicon)
        new = reader.read(counts.select(held), lexicon)
        (queries, rows), (bags, places) = new.usable(), known.usable()
        marks = _indicators(codes)[seen]
        scores = Heads.learn(known, marks, codes.ndim == 2, reader.memory).scores(new)
        distances, near = self._voters(queries, bags, codes[seen[places]])
        return HeldOut(scores.swapaxes(0, 1)[rows], distances, near, codes[held[rows]])

    def _voters(self, queries: Bags, bags: Bags, codes: NDArray) -> tuple[NDArray, ...]:
        """Return the distances and labels of each query's neighbours among `bags`.

        Supervised centroids follow WMD closely. So if those nearest to an article all
        have the same labels, its vote is taken to be unanimous, and the first stands
        for all. That is five times as fast (benchmarks/serving.py, "articles").
        """
        index, request = Index.build(bags, np.arange(len(codes))), self.request
        n, k = queries.n_documents, request.k or 1
        agreed = np.zeros(n, bool)
        if self.targets and bags.are_long and n:
            by_centroid = NearestNeighbors(n_neighbors=k).fit(bags.centroids())
            near = codes[by_centroid.kneighbors(queries.centroids())[1]]
            agreed = (near == near[:, :1]).reshape(n, -1).all(axis=1)
            request = request._replace(m=request.m or _CANDIDATES * k)
        distances, rows = np.empty((n, k)), np.empty((n, k), np.int64)
        for asked, wanted in (agreed, request._replace(k=1, m=1)), (~agreed, request):
            if asked.any():
                part = queries.select(np.flatnonzero(asked))
                found, _ = search(part, index, wanted, self.n_jobs, self.reader.verbose)
                distances[asked], rows[asked] = found.tables(wanted.k)
        return distances, codes[rows]


class LearnedVote(NamedTuple):
    """The fields of `Heads` and `Calibration`, and how many documents they saw."""

    heads: tuple
    calibration: tuple
    n_documents: int

    @classmethod
    def learn(
        cls, reading: Reading, labels: NDArray, trial: Trial, unit: float
    ) -> "LearnedVote":
        """Learn the heads from all the documents, and calibrate on held-out ones."""
        marks = _indicators(labels)
        heads = Heads.learn(reading, marks, labels.ndim == 2, trial.reader.memory)
        held = None
        if folds := list(_folds(reading.bags, labels, marks.shape[1])):
            k = min(trial.request.k or 1, *(len(seen) for seen, _ in folds))
            trial = trial._replace(request=trial.request._replace(k=k))
            parts = [trial.run(reading.counts, labels, *fold) for fold in folds]
            held = HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
        calibration = Calibration.learn(held, heads.frequencies, unit)
        return cls(tuple(heads), tuple(calibration), len(labels))

    def probabilities(
        self, reading: Reading, distances: NDArray, rows: NDArray, labels: Labels
    ) -> NDArray:
        """Return the probability of each code; 0 for one that no document has.

        There is a row for each document that has a known word.

        The heads know nothing of documents that were added after them. So the share of
        the vote that those hold is decided by their labels alone. All far neighbours
        have an equal part in that share, or the least far would win for no reason.
        """
        calibration, heads = Calibration(*self.calibration), Heads(*self.heads)
        scores, frequencies = heads.scores(reading), heads.frequencies
        scores = scores[:, reading.bags.lengths > 0]
        neighbors, sizes = labels.codes[rows], labels.sizes
        present = None if labels.several else sizes > 0
        added, n_learned = rows >= self.n_documents, len(frequencies)
        weights = _neighbor_weights(distances, calibration.decay)

        def vote(voters: NDArray) -> NDArray:
            totals = (weights * voters).sum(axis=1, keepdims=True)
            part = weights * voters / np.where(totals > 0, totals, 1)
            return vote_shares(neighbors, part, len(sizes))

        result = np.zeros((len(rows), len(sizes)))
        learned = None if present is None else present[:n_learned]
        if learned is None or learned.any():
            terms = _terms(
                scores, vote(~added)[:, :n_learned], frequencies, labels.several
            )
            logits = np.einsum("t,tij->ij", calibration.weights, terms)
            result[:, :n_learned] = _chances(logits, learned)
        if added.any():
            capped = np.minimum(distances, calibration.far)
            parts = _neighbor_weights(capped, calibration.decay)
            share = (parts * added).sum(axis=1, keepdims=True).clip(0, 1)
            slope, constant = calibration.vote_weights
            logits = slope * _log_vote(vote(added), labels.several) + constant
            result = (1 - share) * result + share * _chances(logits, present)
        if present is not None and present[n_learned:].any():
            result[:, n_learned:] += present[n_learned:] * _LEAST_CHANCE / present.sum()
            result /= result.sum(axis=1, keepdims=True)
        return result * (sizes > 0)


def _indicators(labels: NDArray) -> csr_array:
    """Return a 0/1 table of documents by classes, from their codes or such rows."""
    if labels.ndim == 2:
        return csr_array(labels, dtype=np.float32)
    ones = np.ones(len(labels), np.float32)
    return csr_array((ones, labels, np.arange(len(labels) + 1)))


def _folds(
    bags: Bags, labels: NDArray, n_classes: int
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield rows to learn from and rows to hold out, evenly from each class.

    Identical documents stay together, or the model would seem surer than it is. A
    class's only document is never held out.
    """
    usable = np.flatnonzero(bags.lengths)
    firsts, sets = distinct(bags.nonempty())
    classes = np.unique(labels[usable[firsts]], axis=0, return_inverse=True)[1].ravel()
    rng = np.random.default_rng(0)
    order = np.lexsort((rng.random(len(firsts)), pd.factorize(classes)[0]))
    if labels.ndim == 1:
        order = order[np.bincount(classes)[classes[order]] > 1]
    if len(order) < _MIN_HELD_OUT:
        return
    affordable, n_held = max(_MAX_CELLS // n_classes, _MIN_HELD_OUT), 0
    for fold in range(np.clip(_MAX_WORDS // len(bags.words), 1, _N_FOLDS)):
        chosen = rng.permutation(order[fold::_N_FOLDS])[: min(_MOST, affordable)]
        yield usable[~np.isin(sets, chosen)], usable[np.sort(firsts[chosen])]
        n_held += len(chosen)
        if n_held >= min(_ENOUGH, affordable):
            return

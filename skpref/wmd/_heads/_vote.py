"""The learned vote: heads, neighbours and their calibration together."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref.wmd._heads._calibration import MIN_HELD_OUT, Calibration, HeldOut
from skpref.wmd._heads._evidence import Heads, neighbor_weights
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._reading import Reading
from skpref.wmd._labels import indicators, vote_shares
from skpref.wmd._search._index import distinct

# A fifth of the documents is held out at a time, but no more than `_MOST`, until
# `_ENOUGH` have been. That is plenty for seven weights.
_N_FOLDS, _ENOUGH, _MOST = 5, 1000, 2000
# Each fold repeats the learning, so all together get about this many words to read.
_MAX_WORDS = 200_000
# With very many classes fewer are held out, to keep a table of scores to this size.
_MAX_CELLS = 2**21
# A class that came after the heads has at least this share of an even chance.
_LEAST_CHANCE = 0.05

# Learns from the first rows alone. Returns those documents and the second ones as it
# reads them, with the distances and places of the second's neighbours among the first.
Trial = Callable[[NDArray, NDArray], tuple[Reading, Reading, NDArray, NDArray]]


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
        multilabel = labels.ndim == 2
        marks = indicators(labels)
        heads, parts = Heads.learn(reading, marks, multilabel), []
        for seen, held in _folds(reading.bags, labels, marks.shape[1]):
            known, new, distances, places = trial(seen, held)
            scores = Heads.learn(known, marks[seen], multilabel).scores(new)
            found = places[:, 0] >= 0
            neighbors = labels[seen[places[found]]]
            part = distances[found], neighbors, labels[held[found]]
            parts.append(HeldOut(scores[:, found], *part))
        calibration = Calibration.learn(_joined(parts), heads.frequencies, unit)
        return cls(tuple(heads), tuple(calibration), len(labels))

    def scores(self, reading: Reading) -> NDArray:
        """Return the heads' scores for the classes that they learned."""
        return Heads(*self.heads).scores(reading)

    def probabilities(
        self,
        scores: NDArray,
        distances: NDArray,
        rows: NDArray,
        neighbors: NDArray,
        sizes: NDArray,
    ) -> NDArray:
        """Return the probability of each class, which has `sizes` documents now.

        The heads know nothing of documents that were added after them. So the share of
        the vote that those hold is decided by their labels alone. All far neighbours
        have an equal part in that share, or the least far would win for no reason.
        """
        calibration, frequencies = Calibration(*self.calibration), self.heads[-1]
        present = None if neighbors.ndim == 3 else sizes > 0
        added, n_learned = rows >= self.n_documents, len(frequencies)
        weights = neighbor_weights(distances, calibration.sharpness)

        def vote(voters: NDArray) -> NDArray:
            totals = (weights * voters).sum(axis=1, keepdims=True)
            part = weights * voters / np.where(totals > 0, totals, 1)
            return vote_shares(neighbors, part, len(sizes))

        result = np.zeros((len(rows), len(sizes)))
        learned = None if present is None else present[:n_learned]
        if learned is None or learned.any():
            result[:, :n_learned] = calibration.probabilities(
                scores, vote(~added)[:, :n_learned], frequencies, learned
            )
        if added.any():
            capped = np.minimum(distances, calibration.far)
            parts = neighbor_weights(capped, calibration.sharpness)
            share = (parts * added).sum(axis=1, keepdims=True).clip(0, 1)
            lone = calibration.lone_probabilities(vote(added), present)
            result = (1 - share) * result + share * lone
        if present is not None and present[n_learned:].any():
            result[:, n_learned:] += present[n_learned:] * _LEAST_CHANCE / present.sum()
            result /= result.sum(axis=1, keepdims=True)
        return result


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
    if len(order) < MIN_HELD_OUT:
        return
    affordable, n_held = max(_MAX_CELLS // n_classes, MIN_HELD_OUT), 0
    for fold in range(np.clip(_MAX_WORDS // len(bags.words), 1, _N_FOLDS)):
        chosen = rng.permutation(order[fold::_N_FOLDS])[: min(_MOST, affordable)]
        yield usable[~np.isin(sets, chosen)], usable[np.sort(firsts[chosen])]
        n_held += len(chosen)
        if n_held >= min(_ENOUGH, affordable):
            return


def _joined(parts: list[HeldOut]) -> HeldOut | None:
    if not parts:
        return None
    scores, distances, neighbors, labels = zip(*parts, strict=True)
    k = min(table.shape[1] for table in distances)
    return HeldOut(
        np.concatenate(scores, axis=1),
        np.concatenate([table[:, :k] for table in distances]),
        np.concatenate([table[:, :k] for table in neighbors]),
        np.concatenate(labels),
    )

"""What the heads and the neighbours say for each class."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref.wmd._heads._centroids import CentroidHeads
from skpref.wmd._heads._wording import WordingHead
from skpref.wmd._input._counts import X_ARGUMENT, Counts, count_texts
from skpref.wmd._input._pieces import whole_words
from skpref.wmd._input._reading import Reading
from skpref.wmd._memo import remembered

# The cost of a margin's violation, with one class for each document and with several.
# One of several labels rests on a small part of the text, so it needs larger weights.
_COST, _MULTILABEL_COST = 1.0, 4.0
# A neighbour that is nearer than this is an exact match, up to rounding.
_EXACT = 1e-9


class Heads(NamedTuple):
    """The fields of each head, and the share of the documents that has each class."""

    wording: tuple | None  # None for tokens that have no names.
    centroids: tuple
    frequencies: NDArray

    @classmethod
    def learn(cls, reading: Reading, labels: csr_array, multilabel: bool) -> "Heads":
        """Learn from the documents of `reading`, whose classes `labels` marks."""
        usable = np.flatnonzero(reading.bags.lengths)
        if (counts := _word_counts(reading.counts)) is not None:
            counts = counts.select(usable)._replace(argument=X_ARGUMENT)
        cost = _MULTILABEL_COST if multilabel else _COST
        return _learn(counts, reading.bags.centroids()[usable], labels[usable], cost)

    def scores(self, reading: Reading) -> NDArray:
        """Return two margins and a cosine, each a table of documents by classes."""
        bags = reading.bags
        if bags.n_documents == 1:  # Sooner than a sparse matrix is made.
            centroids = bags.masses[None] @ bags.vectors[bags.words]
        else:
            centroids = bags.centroids()
        margins, cosines = CentroidHeads(*self.centroids).scores(centroids)
        if self.wording is None:
            return np.array([np.zeros_like(margins), margins, cosines])
        if (counts := _word_counts(reading.counts)) is None:
            raise ValueError(
                "weights='learned' has learned from the names of the tokens, but X "
                "holds bare arrays. Pass texts, or DataFrames indexed by token."
            )
        wording = WordingHead(*self.wording).scores(counts)
        return np.array([wording, margins, cosines])


def _word_counts(counts: Counts) -> Counts | None:
    """Return counts of words, also for tokens if those have names."""
    if counts.vectors is None:
        return counts
    if not all(isinstance(name, str) for name in counts.words):
        return None
    texts = [whole_words(counts.words[a:b])[0] for a, b in pairwise(counts.starts)]
    return count_texts(texts, str.split, counts.argument)


@remembered
def _learn(
    counts: Counts | None, centroids: NDArray, labels: csr_array, cost: float
) -> Heads:
    wording = None
    if counts is not None and counts.words:
        wording = tuple(WordingHead.learn(counts, labels, cost))
    frequencies = (labels.sum(axis=0) + 0.5) / (labels.shape[0] + 1)
    return Heads(
        wording, tuple(CentroidHeads.learn(centroids, labels, cost)), frequencies
    )


def neighbor_weights(distances: NDArray, sharpness: float) -> NDArray:
    """Weigh each row's neighbours by ``exp(-sharpness * d) / d``, to add up to one.

    The divisor gives exact matches the whole vote.
    """
    distances = np.maximum(distances, _EXACT)
    nearest = distances[:, :1]
    weights = np.exp(sharpness * (nearest - distances)) * (nearest / distances)
    return weights / weights.sum(axis=1, keepdims=True)

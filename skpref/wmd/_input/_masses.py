"""From counts to masses that add up to one in each document."""

from collections import Counter
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Counts, scale_rows


def document_frequency(counts: Counts) -> tuple[NDArray, dict | None]:
    """Count the documents that hold each word; for tokens, also by name."""
    if counts.vectors is None:
        return np.bincount(counts.columns, minlength=len(counts.words)), None
    names = counts.words
    tally = Counter(n for a, b in pairwise(counts.starts) for n in set(names[a:b]))
    return np.array([tally[name] for name in names]), {n: tally[n] for n in names}


def smooth_idf(frequency: NDArray, n_documents: int) -> NDArray:
    """Return scikit-learn's smoothed inverse document frequency."""
    return 1 + np.log((1 + n_documents) / (1 + frequency))


def weigh(
    counts: Counts, found: NDArray, vectors: NDArray, weights: NDArray | None
) -> Bags:
    """Return bags of the words `found`, each count multiplied by its word's weight."""
    starts, words, values = counts.starts, counts.columns, counts.values
    if not found.all():
        kept = np.flatnonzero(found[words])
        starts, values = kept.searchsorted(starts), values[kept]
        words = (found.cumsum() - 1)[words[kept]]
    masses = scale_rows(starts, values)
    if weights is not None:
        masses *= weights[words]
    owner = np.arange(counts.n_documents).repeat(starts[1:] - starts[:-1])
    masses /= np.bincount(owner, masses)[owner]
    return Bags(
        vectors, np.asarray(starts, np.int64), np.asarray(words, np.int64), masses
    )

"""Word vectors learned without labels, by latent semantic analysis."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from skpref._validation import listing
from skpref.wmd._input._counts import Counts, scale_rows

# The most dimensions, and the fewest in which words get directions of their own.
_DIMENSIONS, _FEWEST_DIMENSIONS = 100, 32
# The length of that direction, relative to the word's vector, if one document has the
# word. It falls as the vector's standard error does, with the root of their number.
_OWN_LENGTH = 0.5
# In any corpus, the words that only one document uses share a vector. That does harm
# when so few documents differ that a vector says little but where its word was seen.
_FEW_DOCUMENTS = 10
# Singular values and directions that agree to this many decimals differ by rounding.
_DECIMALS = 6
# The topics come from at most this many documents; the analysis takes 3 kB for each.
_MAX_ANALYSED = 100_000


def latent_vectors(counts: Counts, distinct: bool) -> NDArray:
    """Return a vector for each word, from the topics of the tf-idf rows.

    Words that always occur together get one vector, unless they are to be `distinct`.
    """
    if not counts.words:
        return np.empty((0, 0))
    scaled = counts._replace(values=scale_rows(counts.starts, counts.values))
    rows = TfidfTransformer().fit_transform(scaled.matrix())
    vectors, strengths = _projected(rows)
    if distinct:
        return _set_apart(vectors, np.bincount(counts.columns))
    rank = np.count_nonzero((strengths / strengths[0]).round(_DECIMALS))
    if rank < _FEW_DOCUMENTS and len(alike := _most_alike(vectors)) > 1:
        counts.argument.warn(
            f"Word vectors learned from {counts.argument.name} cannot tell the words "
            f"{listing([counts.words[i] for i in alike], 5)} apart, because too few "
            f"of its documents differ ({rank}). Distances will mislead. Pass "
            "pretrained embeddings, or leave stop_words and token_pattern at 'auto'."
        )
    return vectors


def _set_apart(vectors: NDArray, frequency: NDArray) -> NDArray:
    """Add to each vector a random direction, which weighs more for a rare word."""
    missing = max(_FEWEST_DIMENSIONS - vectors.shape[1], 0)
    vectors = np.pad(vectors, [(0, 0), (0, missing)])
    own = normalize(np.random.default_rng(0).standard_normal(vectors.shape))
    # A word that no topic reaches is as long as the shortest that one does.
    lengths = np.linalg.norm(vectors, axis=1)
    lengths = lengths.clip(lengths[lengths > 0].min())
    return vectors + own * (_OWN_LENGTH * lengths / np.sqrt(frequency))[:, None]


def _projected(rows: csr_array) -> tuple[NDArray, NDArray]:
    """Return the columns' projections on the topics, and the topics' strengths.

    Equal columns get exactly equal vectors, also if the topics are those of a sample.
    """
    sample = rows
    if rows.shape[0] > _MAX_ANALYSED:
        filled = np.flatnonzero(np.diff(rows.indptr))
        sample = rows[np.random.default_rng(0).permutation(filled)[:_MAX_ANALYSED]]
    width = min(_DIMENSIONS, *sample.shape)
    topics, strengths, axes = randomized_svd(sample, width, n_iter=4, random_state=0)
    if sample is rows:
        return np.ascontiguousarray(rows.T @ topics), strengths
    real = (strengths / strengths[0]).round(_DECIMALS) > 0
    axes = np.ascontiguousarray(axes[real].T / strengths[real])
    starts = range(0, rows.shape[0], _MAX_ANALYSED)
    blocks = (rows[start : start + _MAX_ANALYSED] for start in starts)
    return np.asarray(sum(part.T @ (part @ axes) for part in blocks)), strengths


def _most_alike(vectors: NDArray) -> NDArray:
    """Return the largest group of rows that point the same way."""
    sizes = np.abs(vectors).max(axis=1, keepdims=True)
    directions = (vectors / np.where(sizes > 0, sizes, 1)).round(_DECIMALS)
    groups = np.unique(directions, axis=0, return_inverse=True)[1].ravel()
    return np.flatnonzero(groups == np.bincount(groups).argmax())

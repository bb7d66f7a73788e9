"""Move word vectors so that documents with near centroids have like targets.

No transport is solved: the distance between centroids bounds WMD from below, and
with masses by norm it follows it closely.
"""

from itertools import islice, repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array, hstack, issparse
from scipy.spatial.distance import cdist
from scipy.stats import rankdata
from sklearn.preprocessing import normalize
from sklearn.utils import check_array

from skpref._parallel import with_progress
from skpref.wmd._input._bags import Bags, unit, used_columns
from skpref.wmd._input._lexicon import smooth_idf
from skpref.wmd._input._spelling import character_ngrams
from skpref.wmd._labels import refuse_missing

# Continuous targets are gathered into this many groups, to tell signal from noise.
_N_GROUPS = 16
# Unless learning was asked for, this share of the documents must have a classmate. With
# fewer, vectors are better learned without the classes.
_LEAST_PAIRED = 0.5

# The settings of this module were tuned within Banking77's training split.
# Documents that are compared at each step. Memory follows the square of this.
_BATCH = 512
# The least and the most steps; between them, the number of passes decides.
_STEPS = 100, 5000
# The least for a draft on articles, which serves only to calibrate the final vectors.
_DRAFT_STEPS = 60
# A neighbour's logit is this multiple of the cosine between centroids.
_INVERSE_TEMPERATURE = 15.0
# A dropped word keeps this share of its mass, so that no document is ever emptied.
_DROPPED_MASS = 1e-4
# The weight of the past in the running size of the gradient.
_DECAY = 0.99
# Documents from which the scatter of centroids is estimated.
_SAMPLE = 20_000
# Articles of so few classes are told apart as well in fewer dimensions and batches of
# half the size, which is three times as fast (benchmarks/serving.py).
_DIMENSIONS, _FEW_DIMENSIONS, _FEW_GROUPS = 100, 32, 8


class Targets(NamedTuple):
    """A class for each document, or standardised values and groups of near ones."""

    groups: NDArray
    values: NDArray | None = None
    optional: bool = False  # Whether they are to be used only if they will help.
    draft: bool = False  # Whether what is learned is only for a trial.

    def select(self, rows: NDArray) -> "Targets":
        """Return the targets of some documents, with groups numbered as they appear."""
        values = None if self.values is None else self.values[rows]
        return self._replace(groups=pd.factorize(self.groups[rows])[0], values=values)

    def teach_nothing(self) -> bool:
        """Tell whether no neighbour would be better than any other."""
        sizes = np.bincount(self.groups)
        if len(sizes) < 2 or self.values is not None:
            return len(sizes) < 2
        paired = sizes[sizes > 1].sum() / sizes.sum()
        return paired < _LEAST_PAIRED if self.optional else paired == 0

    def slopes(self, chances: NDArray) -> NDArray:
        """Return the loss's gradient in the logits of `chances`, which it overwrites.

        Document i takes j as its neighbour with the chance ``chances[i, j]``. The loss
        is minus the log chance of the right class (Goldberger et al. 2004), or half the
        squared error of the expected value (Weinberger and Tesauro 2007).
        """
        if self.values is not None:
            expected = chances @ self.values
            errors = expected - self.values
            chances *= errors @ self.values.T - np.vecdot(errors, expected)[:, None]
            return chances
        groups = self.groups.astype(np.int32)
        right = chances * (groups[:, None] == groups)
        totals = right.sum(axis=1, keepdims=True)
        alone = totals[:, 0] == 0
        chances[alone], totals[alone] = 0, 1
        right /= totals
        chances -= right
        return chances


def read_targets(
    y: Any, n_documents: int, continuous: bool | None, optional: bool
) -> Targets:
    """Check `y`. If `continuous` is None, its values say whether it is."""
    if y is None:
        raise ValueError(
            "supervised=True requires y to be passed, but the target y is None. Call "
            "fit(X, y), or set supervised=False."
        )
    y = y.toarray() if issparse(y) else y
    refuse_missing(y)
    y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if len(y) != n_documents:
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {n_documents} documents "
            f"and {len(y)} targets. Give one for each document."
        )
    # Objects get the type that they share; strings and mixed kinds stay classes.
    table = pd.DataFrame(y.reshape(n_documents, -1)).infer_objects()
    numeric = all(dtype.kind in "biuf" for dtype in table.dtypes)
    if continuous is None:
        continuous = numeric and _are_amounts(table[0].to_numpy(float))
    if not numeric or (table.shape[1] == 1 and not continuous):
        try:
            classes = table.groupby([*table], sort=False).ngroup().to_numpy()
        except TypeError as error:
            raise ValueError(
                f"Unknown label type: y must hold classes or numbers ({error}). To "
                "leave y unused, set supervised=False."
            ) from error
        return Targets(classes, optional=optional)
    # Ranks, so that neither an outlier nor an output's unit takes over.
    ranks = rankdata(check_array(table, dtype=np.float64, input_name="y"), axis=0)
    deviations = ranks.std(axis=0)
    values = (ranks - ranks.mean(axis=0)) / np.where(deviations > 0, deviations, 1)
    anchors = np.random.default_rng(0).permutation(np.unique(values, axis=0))
    groups = cdist(values, anchors[:_N_GROUPS]).argmin(axis=1)
    return Targets(groups, values.astype(np.float32), optional)


def _are_amounts(y: NDArray) -> bool:
    """Tell amounts from classes, which repeat or are numbered without many gaps."""
    n_distinct = len(np.unique(y))
    scattered = 2 * n_distinct > len(y) and np.ptp(y) > 2 * n_distinct
    return bool(scattered or (y % 1).any())


def learn_from_targets(
    bags: Bags, words: list | None, targets: Targets, verbose: bool
) -> NDArray | None:
    """Return new vectors for the `words` of `bags`; without those, a linear map.

    Return None if the targets teach nothing.
    """
    usable = np.flatnonzero(bags.lengths)
    bags, targets = bags.select(usable), targets.select(usable)
    if targets.teach_nothing():
        return None
    shape = bags.n_documents, len(bags.vectors)
    masses = csr_array((bags.masses, bags.words, bags.starts), shape)
    rng = np.random.default_rng(0)
    sample = _paired_order(targets.groups, rng)[:_SAMPLE]
    model: FreeVectors | LinearMap
    batch_size = _BATCH
    if words is None:
        model = LinearMap(bags.vectors, masses[sample], targets.select(sample).groups)
    else:
        width = _DIMENSIONS
        if bags.are_long and targets.groups.max() < _FEW_GROUPS:
            width, batch_size = _FEW_DIMENSIONS, _BATCH // 2
        model = FreeVectors(masses[sample], words, width, rng)
    least = _DRAFT_STEPS if targets.draft and bags.are_long else _STEPS[0]
    n_steps = int(np.clip(model.passes * len(usable) / batch_size, least, _STEPS[1]))
    batches = enumerate(islice(_batches(masses, targets, batch_size, rng), n_steps))
    square = 0.0
    for step, (batch, own) in with_progress(batches, [1] * n_steps, "step", verbose):
        shares = np.where(rng.random(batch.nnz) < model.dropout, _DROPPED_MASS, 1)
        centroids = model.centroids(batch, batch.data * shares)
        moved, gradient = model.gradient(centroid_gradient(centroids, own))
        # One rate for all weights, unlike Adam's: rare words must move little.
        latest = np.vdot(gradient, gradient).item() / gradient.size
        square += (1 - _DECAY) * (latest - square)
        if square > 0:
            size = (square / (1 - _DECAY ** (step + 1))) ** 0.5
            gradient *= model.rate * (1 - step / n_steps) / size
            model.weights[moved] = model.weights.take(moved, axis=0) - gradient
    return model.result()


def centroid_gradient(centroids: NDArray, targets: Targets) -> NDArray:
    """Return the gradient of a batch's loss, times the temperature, by centroid."""
    directions, lengths = unit(centroids)
    chances = (_INVERSE_TEMPERATURE * directions) @ directions.T
    np.exp(chances, out=chances)
    np.fill_diagonal(chances, 0)
    chances /= chances.sum(axis=1, keepdims=True)
    slopes = targets.slopes(chances)
    pull = slopes @ directions + slopes.T @ directions
    return (pull - directions * np.vecdot(pull, directions)[:, None]) / lengths


def _batches(masses: csr_array, targets: Targets, size: int, rng: Generator) -> Any:
    """Yield masses and targets without end. A lone batch is always the same object."""
    while (n_batches := -(-masses.shape[0] // size)) > 1:
        for rows in np.array_split(_paired_order(targets.groups, rng), n_batches):
            yield masses[rows], targets.select(rows)
    yield from repeat((masses, targets))


def _paired_order(groups: NDArray, rng: Generator) -> NDArray:
    """Shuffle the documents in twos of one group, or three where one is left over.

    Among thousands of classes, a plain shuffle would seldom bring two of one together.
    """
    order = np.lexsort((rng.random(len(groups)), groups))
    sizes = np.bincount(groups)
    place = np.arange(len(groups)) - (sizes.cumsum() - sizes).repeat(sizes)
    opens = (place == 0) | ((place % 2 == 0) & (place < sizes.repeat(sizes) - 1))
    keys = rng.random(opens.sum())[opens.cumsum() - 1]
    return order[np.argsort(keys, kind="stable")]


class FreeVectors:
    """A word's vector is its own row of weights plus those of its character n-grams.

    Through these, a rare "cancelled" learns from a common "cancel".
    """

    # The passes over the documents, the typical change of a weight in the first step,
    # and the share of words that each step hides.
    passes, rate, dropout = 20, 0.006, 0.2
    _NGRAM_SIZES = 3, 4, 5
    # The weight of a word's own row, where that of all its n-grams together is 1.
    _OWN_WEIGHT = 0.5
    # The share of rows that each step hides from a word, as a typo would.
    _ROW_DROPOUT = 0.15
    # Noise of this length parts the words that start with one vector.
    _JITTER = 0.2
    # The weight of log(mean length of a document's vectors / length of their mean).
    # Vectors that cancel in a centroid would still have to travel, so they must shrink.
    _CANCELLATION_PENALTY = 0.05
    # A centroid counts as having at least this share of the mean length.
    _SHORTEST = 0.2
    # Directions in which centroids hardly vary still cost transport, so at the end each
    # is scaled by this power of its variance, taken as at least this share of the most.
    _VARIANCE_POWER, _LEAST_VARIANCE = 0.25, 1e-4

    def __init__(self, sample: csr_array, words: list, width: int, rng: Generator):
        self._sample, self._width, self._rng, self._batch = sample, width, rng, None
        frequency = np.bincount(sample.indices, minlength=len(words))
        idf = smooth_idf(frequency, sample.shape[0])
        ngrams = character_ngrams(words, self._NGRAM_SIZES)[1]
        ngrams = csr_array(ngrams / np.sqrt(np.maximum(ngrams.sum(axis=1), 1))[:, None])
        # An n-gram of one word alone would move with that word's row, so it joins it.
        shared = np.bincount(ngrams.indices, minlength=ngrams.shape[1]) > 1
        alone = np.sqrt(self._OWN_WEIGHT**2 + ngrams.power(2) @ ~shared)
        parts = hstack([diags_array(alone), ngrams[:, shared]])
        # Rare words start longer, so they weigh more before anything is learned.
        parts = parts * np.sqrt(idf / idf.mean())[:, None]
        self._features = csr_array(parts, dtype=np.float32)
        self.weights = self._topics(normalize(csr_array(sample * idf)), frequency)
        own = self.weights[: len(words)]
        own += self._JITTER * unit(rng.standard_normal(own.shape, np.float32))[0]

    def _topics(self, tfidf: csr_array, frequency: NDArray) -> NDArray:
        """Start from a latent semantic analysis of the documents' words and n-grams.

        Any basis of the leading subspace gives the same distances, so a few rounds of
        subspace iteration are enough (Halko, Martinsson and Tropp 2011).
        """
        tfidf, features = tfidf.astype(np.float32), self._features
        shape = features.shape[1], self._width
        weights = self._rng.standard_normal(shape, np.float32)
        for _ in range(4):
            topics = np.linalg.qr(tfidf @ (features @ weights))[0]
            weights = features.T @ (tfidf.T @ topics)
        weights /= np.average(unit(features @ weights)[1][:, 0], weights=frequency)
        return np.pad(weights, [(0, 0), (0, self._width - weights.shape[1])])

    def centroids(self, batch: csr_array, masses: NDArray) -> NDArray:
        """Return the centroids of a batch with these masses; keep it for `gradient`."""
        if batch is not self._batch:  # Small matrices cost more to make than to use.
            words, self._masses = used_columns(batch)
            self._rows, self._parts = used_columns(self._features[words])
            self._to_words, self._to_rows = self._masses.T, self._parts.T
            self._batch, self._all_parts = batch, self._parts.data
        shown = self._rng.random(len(self._all_parts)) >= self._ROW_DROPOUT
        self._parts.data = self._to_rows.data = self._all_parts * shown
        self._masses.data = self._to_words.data = masses.astype(np.float32)
        self._vectors = self._parts @ self.weights.take(self._rows, axis=0)
        self._centroids = self._masses @ self._vectors
        return self._centroids

    def gradient(self, slopes: NDArray) -> tuple[NDArray, NDArray]:
        """Turn a gradient in those centroids into one in some rows of `weights`."""
        directions, lengths = unit(self._centroids)
        slopes = slopes - directions * (self._CANCELLATION_PENALTY / lengths)
        # Slopes grow as a centroid shrinks, which dropout can make it do without limit.
        slopes *= np.minimum(lengths / (self._SHORTEST * lengths.mean()), 1)
        (directions, lengths), to_words = unit(self._vectors), self._to_words
        directions *= to_words @ (self._CANCELLATION_PENALTY / (self._masses @ lengths))
        return self._rows, self._to_rows @ (to_words @ slopes + directions)

    def result(self) -> NDArray:
        """Return the vectors."""
        vectors = (self._features @ self.weights).astype(np.float64)
        centroids = unit(self._sample @ vectors)[0]
        variances, axes = np.linalg.eigh(centroids.T @ centroids)
        shares = np.maximum(variances / variances[-1], self._LEAST_VARIANCE)
        return vectors @ (axes * shares**self._VARIANCE_POWER @ axes.T)


class LinearMap:
    """One map of given vectors, which serves unseen words too.

    It starts as a discriminant analysis of the centroids, and learns after whitening.
    """

    passes, rate, dropout = 10, 0.0015, 0.3
    _DIMENSIONS = 128
    # How far the scatter within groups is shrunk towards a sphere.
    _SHRINKAGE = 0.5
    # The weight of a direction in which groups do not differ; the most is one more.
    _LEAST_WEIGHT = 0.05
    # Unit centroids are taken to scatter at least this much, even if all are equal.
    _LEAST_SCATTER = 1e-3

    def __init__(self, vectors: NDArray, sample: csr_array, groups: NDArray) -> None:
        self._vectors = vectors
        centroids = self._given_centroids(sample).astype(np.float64)
        n, width = centroids.shape
        members = csr_array((np.ones(n), (groups, np.arange(n))))
        means = (normalize(members, "l1") @ centroids)[groups]
        mean, residuals = centroids.mean(axis=0), centroids - means
        within = residuals.T @ residuals / n
        sphere = np.eye(width) * max(within.trace(), self._LEAST_SCATTER) / width
        # What all documents share is as useless as what varies within a group.
        noise = within + self._SHRINKAGE * (sphere - within) + np.outer(mean, mean)
        variances, axes = np.linalg.eigh(noise)
        whiten = axes / np.sqrt(variances)
        between = (means - mean).T @ (means - mean) / n
        # Rounding must not choose among the directions in which groups do not differ:
        # a trace of `within` orders them, and then a fainter one of their position.
        between += 1e-4 * within + 1e-7 * sphere * np.linspace(1, 0, width)
        signal, axes = np.linalg.eigh(whiten.T @ between @ whiten)
        axes *= np.where((whiten @ axes)[0] < 0, -1, 1)
        start = axes * np.sqrt(self._LEAST_WEIGHT + signal / (1 + signal))
        self._whiten = whiten.astype(np.float32)
        self.weights = np.array(start[:, ::-1][:, : self._DIMENSIONS], np.float32)

    def _given_centroids(self, masses: csr_array) -> NDArray:
        centroids = masses.astype(self._vectors.dtype) @ self._vectors
        return unit(centroids.astype(np.float64))[0].astype(np.float32)

    def centroids(self, batch: csr_array, masses: NDArray) -> NDArray:
        """Return the centroids of a batch with these masses; keep it for `gradient`."""
        cells = masses, batch.indices, batch.indptr
        self._given = self._given_centroids(csr_array(cells, batch.shape))
        return self._given @ (self._whiten @ self.weights)

    def gradient(self, slopes: NDArray) -> tuple[NDArray, NDArray]:
        """Turn a gradient in those centroids into one in some rows of `weights`."""
        return np.arange(len(self.weights)), self._whiten.T @ (self._given.T @ slopes)

    def result(self) -> NDArray:
        """Return the map, with columns of unit length on average."""
        matrix = (self._whiten @ self.weights).astype(np.float64)
        return matrix * np.sqrt(matrix.shape[1]) / np.linalg.norm(matrix)

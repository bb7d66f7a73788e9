"""Move word vectors so that documents with near centroids have like targets.

No transport is solved: the distance between centroids bounds WMD from below, and
with masses by norm it follows it closely.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from skpref._parallel import with_progress
from skpref.wmd._input._bags import Bags
from skpref.wmd._memo import remembered
from skpref.wmd._supervision._geometries import FreeVectors, Geometry, LinearMap, unit
from skpref.wmd._supervision._targets import Targets

# The settings here and in _geometries.py were tuned within Banking77's training split.
# Documents that are compared at each step. Memory follows the square of this.
_BATCH = 512
# The least and the most steps; between them, the geometry's number of passes decides.
_STEPS = 100, 5000
# A neighbour's logit is this multiple of the cosine between centroids.
_SHARPNESS = 15.0
# A dropped word keeps this share of its mass, so that no document is ever emptied.
_TRACE = 1e-4
# The weight of the past in the running size of the gradient.
_MEMORY = 0.99
# Documents from which the scatter of centroids is estimated.
_SAMPLE = 20_000


def teach(
    bags: Bags, words: list | None, targets: Targets, verbose: bool
) -> NDArray | None:
    """Return new vectors for the `words` of `bags`; without those, a linear map.

    Return None if the targets teach nothing.
    """
    usable = np.flatnonzero(bags.lengths)
    bags, targets = bags.select(usable), targets.select(usable)
    if targets.teach_nothing():
        return None
    return _descend(bags, words, targets, verbose)


@remembered
def _descend(
    bags: Bags, words: list | None, targets: Targets, verbose: bool
) -> NDArray:
    shape = bags.n_documents, len(bags.vectors)
    masses = csr_array((bags.masses, bags.words, bags.starts), shape)
    rng = np.random.default_rng(0)
    sample = _paired_order(targets.groups, rng)[:_SAMPLE]
    geometry: Geometry
    if words is None:
        geometry = LinearMap(
            bags.vectors, masses[sample], targets.select(sample).groups
        )
    else:
        geometry = FreeVectors(masses[sample], words, rng)
    n_steps = int(np.clip(geometry.passes * bags.n_documents / _BATCH, *_STEPS))
    batches = enumerate(islice(_batches(targets.groups, rng), n_steps))
    square = 0.0
    for step, rows in with_progress(batches, [1] * n_steps, "step", verbose):
        batch = masses[rows]
        batch.data[rng.random(batch.nnz) < geometry.dropout] *= _TRACE
        slopes = centroid_gradient(geometry.centroids(batch), targets.select(rows))
        moved, gradient = geometry.gradient(slopes)
        # One rate for all weights, unlike Adam's: rare words must move little.
        square += (1 - _MEMORY) * (
            np.vdot(gradient, gradient).item() / gradient.size - square
        )
        if square > 0:
            size = (square / (1 - _MEMORY ** (step + 1))) ** 0.5
            gradient *= geometry.rate * (1 - step / n_steps) / size
            geometry.weights[moved] -= gradient
    return geometry.result()


def centroid_gradient(centroids: NDArray, targets: Targets) -> NDArray:
    """Return the gradient of a batch's loss, over the sharpness, in its centroids."""
    directions, lengths = unit(centroids)
    chances = (_SHARPNESS * directions) @ directions.T
    np.exp(chances, out=chances)
    np.fill_diagonal(chances, 0)
    chances /= chances.sum(axis=1, keepdims=True)
    slopes = targets.slopes(chances)
    pull = slopes @ directions + slopes.T @ directions
    return (pull - directions * np.vecdot(pull, directions)[:, None]) / lengths


def _batches(groups: NDArray, rng: np.random.Generator) -> Iterator[NDArray]:
    while True:
        yield from np.array_split(_paired_order(groups, rng), -(-len(groups) // _BATCH))


def _paired_order(groups: NDArray, rng: np.random.Generator) -> NDArray:
    """Shuffle the documents in twos of one group, or three where one is left over.

    Among thousands of classes, a plain shuffle would seldom bring two of one together.
    """
    order = np.lexsort((rng.random(len(groups)), groups))
    sizes = np.bincount(groups)
    place = np.arange(len(groups)) - (sizes.cumsum() - sizes).repeat(sizes)
    opens = (place == 0) | ((place % 2 == 0) & (place < sizes.repeat(sizes) - 1))
    keys = rng.random(opens.sum())[opens.cumsum() - 1]
    return order[np.argsort(keys, kind="stable")]

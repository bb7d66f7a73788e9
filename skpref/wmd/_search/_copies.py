"""Find identical documents, so that each is solved once."""

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._input._bags import Bags

# Vectors are compared this many at a time, to bound the memory.
_CHUNK = 4096


def digests(bags: Bags) -> NDArray:
    """Return a number for each bag, equal for identical bags and seldom for others.

    It hashes each mass with a projection of its vector, not with the vector's row,
    since equal tokens have different rows.
    """
    bags = bags.compact()
    direction = np.sin(np.arange(1, bags.vectors.shape[1] + 1))
    # Unlike BLAS, einsum rounds a row alike wherever it stands.
    projections = np.einsum("ij,j->i", bags.vectors, direction)
    hashes = _mixed(projections.view(np.uint64))[bags.words] + bags.masses.view(
        np.uint64
    )
    return np.add.reduceat(_mixed(hashes), bags.starts[:-1])


def _mixed(bits: NDArray) -> NDArray:
    """Mix each number's bits. Stored indexes hold digests, so this must not change."""
    return (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)


def identical(
    a: Bags, rows: NDArray, b: Bags, others: NDArray, tokens: bool
) -> NDArray:
    """Tell whether each of `rows` in `a` is its partner in `b`, over `a`'s vectors.

    Equal vectors in different rows are the same word only if they are `tokens`.
    """
    same = (
        a.starts[rows + 1] - a.starts[rows] == b.starts[others + 1] - b.starts[others]
    )
    a, b = a.select(rows[same]), b.select(others[same])
    equal = (a.masses == b.masses) & (tokens | (a.words == b.words))
    doubtful = np.flatnonzero(equal & (a.words != b.words))
    for start in range(0, len(doubtful), _CHUNK):
        part = doubtful[start : start + _CHUNK]
        equal[part] &= (a.vectors[a.words[part]] == a.vectors[b.words[part]]).all(1)
    same[same] = np.logical_and.reduceat(equal, a.starts[:-1])
    return same


def distinct(
    bags: Bags, hashes: NDArray | None = None, tokens: bool = True
) -> tuple[NDArray, NDArray]:
    """Return the first of each set of identical bags, and the set that each bag is in.

    `hashes` are their `digests`, if those are at hand. No bag may be empty.
    """
    numbers = np.arange(bags.n_documents)
    if len(numbers) < 2:
        return numbers, numbers
    hashes = digests(bags) if hashes is None else hashes
    _, firsts, sets = np.unique(hashes, return_index=True, return_inverse=True)
    original = firsts[sets]
    later = np.flatnonzero(original != numbers)
    mistaken = later[~identical(bags, later, bags, original[later], tokens)]
    original[mistaken] = mistaken
    is_first = original == numbers
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[original]

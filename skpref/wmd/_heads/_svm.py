"""Linear support vector machines, one for each class against the rest.

They are solved together by conjugate gradients in the primal (Chapelle 2007). That
needs only products with the features, so the caller may keep those in factors.
"""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

# The square of the constant feature whose weight is the intercept.
_CONSTANT = 0.1
# A class is solved when the duality gap is this share of its objective.
_TOLERANCE, _MAX_STEPS = 0.02, 100
# Classes are solved in blocks of at most this many, and of about this many cells.
_MAX_CLASSES, _CELLS = 128, 2**22


def solve(
    gram: Callable[[NDArray], NDArray], labels: csr_array, cost: float
) -> Iterator[tuple[NDArray, NDArray]]:
    """Yield each document's coefficient, and the intercept, for blocks of classes.

    ``gram(A)`` is ``X @ X.T @ A`` for the features X. The weights ``X.T @ A`` minimise
    half their square plus `cost` times the squared hinge losses, as in ``LinearSVC``.
    """
    size = int(np.clip(_CELLS // labels.shape[0], 8, _MAX_CLASSES))
    for start in range(0, labels.shape[1], size):
        signs = 2 * labels[:, start : start + size].toarray().astype(np.float32) - 1
        coefficients = _descend(lambda a: gram(a) + _CONSTANT * a.sum(0), signs, cost)
        yield coefficients, _CONSTANT * coefficients.sum(axis=0)


def _descend(
    gram: Callable[[NDArray], NDArray], signs: NDArray, cost: float
) -> NDArray:
    """Take Polak-Ribiere steps. An "image" is the product with the Gram matrix."""
    coefficients, scores, direction, image, previous = np.zeros(
        (5, *signs.shape), np.float32
    )
    last_square = np.ones(signs.shape[1], np.float32)
    for _ in range(_MAX_STEPS):
        margins = 1 - signs * scores
        losses = np.maximum(margins, 0)
        gradient = coefficients - 2 * cost * signs * losses
        gradient_image = gram(gradient)
        square = _dot(gradient, gradient_image)  # Twice the duality gap.
        objective = _dot(coefficients, scores) / 2 + cost * _dot(losses, losses)
        unsolved = square > 2 * _TOLERANCE * objective
        if not unsolved.any():
            break
        momentum = np.maximum(square - _dot(previous, gradient_image), 0) / last_square
        momentum *= unsolved
        direction = momentum * direction - gradient
        image = momentum * image - gradient_image
        previous, last_square = gradient, np.where(unsolved, square, 1)
        # Two Newton steps find the least point of the piecewise quadratic on this line.
        slope, curvature = _dot(coefficients, image), _dot(direction, image)
        step, change, squares = np.zeros_like(square), signs * image, image * image
        for again in True, False:
            first = slope + step * curvature - 2 * cost * _dot(losses, change)
            second = curvature + 2 * cost * _dot(squares, np.sign(losses))
            step -= unsolved * first / np.where(unsolved, second, 1)
            if again:
                losses = np.maximum(margins - step * change, 0)
        coefficients += step * direction
        scores += step * image
    return coefficients


def _dot(a: NDArray, b: NDArray) -> NDArray:
    return np.einsum("ij,ij->j", a, b)

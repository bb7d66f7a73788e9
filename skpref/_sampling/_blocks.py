"""Which slice of a parameter vector is which, with labels and units."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Block(NamedTuple):
    """Parameters with a list of labels for each axis, or with no axis for a scalar.

    The user's value is the sampled one times `unit`, which broadcasts against them.
    """

    labels: tuple[Sequence | NDArray, ...] = ()
    unit: Any = 1.0

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(map(len, self.labels))


class Blocks:
    """Named blocks, laid end to end. One that is None is not in the model."""

    def __init__(self, **blocks: Block | None) -> None:
        self.blocks = {name: x for name, x in blocks.items() if x is not None}
        self.slices, self.size = {}, 0
        for name, block in self.blocks.items():
            self.slices[name] = slice(self.size, self.size + math.prod(block.shape))
            self.size = self.slices[name].stop

    def __getitem__(self, name: str) -> slice:
        return self.slices[name]

    def split(self, points: NDArray) -> dict[str, NDArray]:
        """Cut the last axis of `points` into the blocks, in their shapes and units."""
        return {
            name: points[..., self[name]].reshape(*points.shape[:-1], *block.shape)
            * block.unit
            for name, block in self.blocks.items()
        }

"""What the estimators of contests and choices share: priors, checks and limits."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray
from sklearn.utils import Tags

from skpref._sampling._chain import Sample, SamplerMixin
from skpref._stored import StoredEstimator
from skpref._validation import check_option, check_real

# Odds are multiplied as they are while their logs stay below this; float64 ends at 709.
SAFE_EXPONENT = 300.0
# Beyond these, a prior is a point or is flat for all purposes, and the samplers fail.
_LEAST_SCALE, _LARGEST_SCALE = 1e-6, 1e3
# The prior scale of an intercept, or of a standardised feature's effect.
EFFECT_SCALE = 2.5
# Predictions take about this many utilities at a time, which stay in the cache.
_BLOCK_CELLS = 2**16


class ChoiceModel(SamplerMixin, StoredEstimator):
    """A conditional logit that predicts a target from X."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _require_target(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )

    def _conclude(self, sample: Sample, posterior: dict[str, NDArray]) -> None:
        """Store and diagnose the named draws."""
        self.posterior_ = posterior
        remedy = "Raise n_iter or, if some result is never in doubt, lower prior_scale."
        self._report(sample, self._draws, remedy)


def read_prior_scale(value: object, largest: float = _LARGEST_SCALE) -> float | None:
    """Return a fixed ``prior_scale``, or None for ``"auto"``."""
    if isinstance(value, str):
        check_option("prior_scale", value, ["auto"])
        return None
    return check_prior_scale(value, largest)


def check_prior_scale(value: object, largest: float = _LARGEST_SCALE) -> float:
    """Return a ``prior_scale`` that must be a number."""
    return check_real("prior_scale", value, _LEAST_SCALE, largest)


def blocks(
    n_rows: int, cells_per_row: int, cells: int = _BLOCK_CELLS
) -> Iterator[slice]:
    """Split rows so that the work on each block takes little memory."""
    step = 1 + cells // max(cells_per_row, 1)
    return (slice(first, first + step) for first in range(0, n_rows, step))

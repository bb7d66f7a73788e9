"""Parameter checks and fitting rules that every estimator follows."""

import functools
import sys
import warnings
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from types import FrameType
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_array, check_scalar

Method = TypeVar("Method", bound=Callable[..., Any])
# A round number below 2**53, past which adding a voter no longer changes a float64.
MAX_VOTERS = 10**15


def header(X: Any) -> Any:
    """Return a table's column labels, or None. Arrow's `columns` holds the data."""
    name = "column_names" if hasattr(type(X), "column_names") else "columns"
    return getattr(X, name, None)


def check_integer(name: str, value: object, minimum: int) -> int:
    """Return `value` if it is a whole number of at least `minimum`."""
    _refuse_flag_or_nan(name, value)
    return int(check_scalar(value, name, Integral, min_val=minimum))


def check_real(
    name: str, value: object, low: float, high: float, *, ends: str = "[]"
) -> float:
    """Return `value` if it lies in the interval whose brackets are `ends`."""
    _refuse_flag_or_nan(name, value)
    closed = {"[]": "both", "[)": "left", "(]": "right", "()": "neither"}[ends]
    limits = {"min_val": low, "max_val": high, "include_boundaries": closed}
    return float(check_scalar(value, name, Real, **limits))


def _refuse_flag_or_nan(name: str, value: object) -> None:
    """Refuse the two values that ``check_scalar`` takes for numbers in range."""
    if isinstance(value, bool):
        raise TypeError(f"{name} must be a number; got {value}.")
    if isinstance(value, Real) and value != value:
        raise ValueError(f"{name} must be a number; got NaN.")


def check_option(name: str, value: object, options: Iterable[str]) -> None:
    """Refuse a `value` that is not among `options`."""
    if not isinstance(value, str) or value not in options:
        choices = ", ".join(map(repr, options))
        raise ValueError(f"{name} must be one of {choices}; got {value!r}.")


def check_flag(name: str, value: object) -> None:
    """Refuse anything but a boolean: the string "False" would count as true."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False; got {value!r}.")


def check_execution(n_jobs: object, verbose: object) -> None:
    """Check the two parameters that say how work is run."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise ValueError(
            f"n_jobs must be None or a non-zero integer (-1 for all); got {n_jobs!r}."
        )
    if not isinstance(verbose, Integral | np.bool_):
        raise TypeError(f"verbose must be True or False; got {verbose!r}.")


def check_weights(
    weights: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> NDArray:
    """Return how many voters each row stands for: some, and at most `MAX_VOTERS`."""
    if weights is None:
        return np.ones(n_rows)
    if np.shape(np.asarray(weights)) != (n_rows,):
        raise ValueError(
            f"{name} must hold one number for each of the {n_rows} rows; "
            f"got shape {np.shape(np.asarray(weights))}."
        )
    values = check_array(weights, ensure_2d=False, dtype=np.float64, input_name=name)
    if (values < 0).any():
        raise ValueError(
            f"{name} must not be negative, but is in rows "
            f"{listing(np.flatnonzero(values < 0))}. Use 0 to leave a row out."
        )
    if not values.any():
        raise ValueError(f"Every weight in {name} is zero; one must be positive.")
    if values.max() > MAX_VOTERS or values.sum() > MAX_VOTERS:
        raise ValueError(
            f"{name} adds up to more than the limit of {MAX_VOTERS:,} voters; row "
            f"{values.argmax()} has {values.max():.3g}. Each value counts voters, so "
            "scale them down to add up to the number of people who answered."
        )
    return values


def listing(items: Iterable[object], limit: int = 10) -> str:
    """Name the first few items for a message."""
    shown = [repr(str(x)) if isinstance(x, str) else str(x) for x in items]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the first calling line outside skpref."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("skpref."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def all_or_nothing(fit: Method) -> Method:
    """Make a failed or interrupted `fit` leave the estimator as it was."""

    @functools.wraps(fit)
    def guarded(self: Any, *args: Any, **kwargs: Any) -> Any:
        before = dict(vars(self))
        try:
            return fit(self, *args, **kwargs)
        except BaseException:
            vars(self).clear()
            vars(self).update(before)
            raise

    return cast(Method, guarded)

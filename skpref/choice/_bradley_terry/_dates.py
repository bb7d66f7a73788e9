"""Dates and other times, as numbers. Dates count days since 1970, in UTC."""

from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._validation import check_real, listing, warn

_MILLISECONDS_A_DAY = 86_400_000
_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"
_DATES = "datetime64", "datetime", "date", "string", "mixed"
# Among at least this many distinct times, one is a stray if it lies beyond the middle
# four fifths by this many times their span.
_LEAST_TIMES, _STRAY = 12, 5.0


class Moments(NamedTuple):
    """Times as numbers, and whether they were given as dates."""

    values: NDArray
    dated: bool

    @classmethod
    def read(cls, column: Any, what: str) -> "Moments":
        """Read numbers, dates or text that can mean only one date."""
        codes, distinct = pd.factorize(pd.Series(column))
        if len(rows := np.flatnonzero(codes < 0)):
            raise ValueError(
                f"{what} lacks a time in rows {listing(rows)}. Fill them in, or drop "
                "those rows."
            )
        if isinstance(distinct, pd.CategoricalIndex):
            distinct = pd.Index(distinct.tolist())
        if isinstance(distinct, pd.PeriodIndex):
            distinct = distinct.to_timestamp()
        if isinstance(distinct, pd.TimedeltaIndex):
            distinct = distinct / pd.Timedelta(days=1)
        kind = pd.api.types.infer_dtype(distinct)
        values, dated = np.full(len(distinct), np.nan), False
        if kind in (*_NUMBERS, "string"):
            values = np.asarray(pd.to_numeric(distinct, errors="coerce"), float)
        if kind in _DATES and np.isnan(values).any():
            dates = pd.to_datetime(
                distinct, format="ISO8601", errors="coerce", utc=True
            )
            ticks = dates.tz_localize(None).as_unit("ms").to_numpy()
            days = ticks.astype(np.int64) / _MILLISECONDS_A_DAY
            values, dated = np.where(dates.isna(), np.nan, days), True
        if not np.isfinite(values).all():
            raise ValueError(
                f"{what} must hold finite numbers, dates, or text like '2024-01-31', "
                f"but has {listing(distinct[~np.isfinite(values)], 3)}. Convert it by "
                "pd.to_datetime(..., format=...)."
            )
        return cls(values[codes], dated)

    def like(self, dated: bool, what: str) -> NDArray:
        """Return the values, if they are of the same kind as those in `fit`."""
        if self.dated != dated:
            kinds = "numbers", "dates, such as '2024-01-31'"
            raise ValueError(f"{what} must be given as in fit: as {kinds[dated]}.")
        return self.values

    def check_spacing(self) -> None:
        """Warn of times whose differences do not seem to be durations."""
        values = np.sort(pd.unique(self.values))
        if not self.dated and _are_digits_of_dates(values):
            warn(
                f"The times look like dates written as numbers, such as {values[0]:.0f}"
                ", so each New Year's Eve counts as a long gap. Convert them with "
                "pd.to_datetime(..., format='%Y%m%d')."
            )
        elif len(values) >= _LEAST_TIMES:
            low, high = np.quantile(values, [0.1, 0.9])
            far = abs(values - values.clip(low, high)) > _STRAY * (high - low)
            if far.any():
                shown = as_given(values[far], self.dated).astype(str)
                warn(
                    f"The times {listing(shown, 3)} lie very far from the rest. The "
                    "board is that of the last time, and the drift is learned from the "
                    "gaps. If they are slips or codes for missing, mend or drop them."
                )


def _are_digits_of_dates(values: NDArray) -> bool:
    if (values % 1).any() or not 1e7 < values[0] <= values[-1] < 1e8:
        return False
    texts = values.astype(np.int64).astype(str)
    return pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna().all()


def as_given(values: NDArray, dated: bool) -> NDArray:
    """Turn numbers back into dates, if they came from dates."""
    if not dated:
        return values
    return np.round(values * _MILLISECONDS_A_DAY).astype(np.int64).astype("M8[ms]")


def read_duration(name: str, value: Any, dated: bool) -> float:
    """Return a positive duration in the units of the times."""
    if dated and isinstance(value, timedelta | np.timedelta64):
        value = pd.Timedelta(value) / pd.Timedelta(days=1)
    elif isinstance(value, np.timedelta64) or not isinstance(value, Real):
        kind = "a number of days or a Timedelta" if dated else "a number, as time is"
        raise TypeError(f"{name} must be {kind}; got {value!r}.")
    return check_real(name, value, 0, np.inf, ends="()")

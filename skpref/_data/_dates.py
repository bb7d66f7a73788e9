"""Dates and other times, as numbers. Dates count days since 1970, in UTC."""

import re
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._validation import check_real, listing

# False for numbers, and true for dates: "day" or "month" if text put that first.
Dated = bool | str

_MILLISECONDS_A_DAY = 86_400_000
_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal"
_DATES = "datetime64", "datetime", "date", "string", "mixed"
# Whole numbers are dates if all of them spell one, such as 20240131, in these years.
_YEARS = 1800, 2200
# Text such as 31/1/2024 or 1-31-2024, and text with a month's name and a whole year.
_YEAR_LAST = re.compile(r"(\d\d?) ?[-/. ] ?(\d\d?) ?[-/. ] ?(\d{4})\b(.*)")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_SPELT_OUT = re.compile(
    rf"(?=.*({_MONTHS}))(?=.*\d{{4}})|\d{{4}}([-/.]\d\d?){{2}} ", re.I
)
# Among at least this many distinct times, one is a stray if it lies beyond the middle
# four fifths by this many times their span and, if it is a date, by this many days.
_LEAST_TIMES, _STRAY, _STRAY_DAYS = 12, 20.0, 3650
# A smaller drift, such as 0, counts as this, and a larger one is refused.
_LEAST_DRIFT, _LARGEST_DRIFT = 1e-6, 1e3


def read_times(
    column: Any, what: str, as_dates: Dated | None = None, lines: Any = None
) -> tuple[NDArray, Dated]:
    """Read numbers, dates or text that can mean only one date, and say if dates.

    After `fit`, `as_dates` says which of the two they must be. Errors name the rows, or
    their `lines` in a file.
    """
    codes, distinct = pd.factorize(pd.Series(column))

    def rows(faulty: NDArray) -> str:
        if lines is None:
            return f"in rows {listing(np.flatnonzero(faulty))}"
        return f"on lines {listing(lines[faulty])}"

    blank = [isinstance(x, str) and not x.strip() for x in distinct.to_numpy()]
    if (missing := np.array([*blank, True])[codes]).any():
        raise ValueError(
            f"{what} lacks a time {rows(missing)}. Fill them in, or drop those rows."
        )
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = pd.Index(distinct.tolist())
    if isinstance(distinct, pd.PeriodIndex):
        distinct = distinct.to_timestamp()
    if isinstance(distinct, pd.TimedeltaIndex):
        distinct = distinct / pd.Timedelta(days=1)
    kind = pd.api.types.infer_dtype(distinct)
    values, first = np.full(len(distinct), np.nan), None
    if kind in (*_NUMBERS, "string"):
        values = np.asarray(pd.to_numeric(distinct, errors="coerce"), float)
    dates = None if as_dates is False else _spelt_in_digits(values)
    if kind in _DATES and np.isnan(values).any():
        dates, first, doubtful = _as_typed(distinct, as_dates)
        if doubtful.any():
            raise ValueError(
                f"{what} has {listing(distinct[doubtful], 3)} {rows(doubtful[codes])}, "
                "and the other dates do not settle whether the day or the month comes "
                "first. Convert it by pd.to_datetime(..., format='%d/%m/%Y'), or the "
                "like."
            )
    if dated := dates is not None:
        ticks = dates.tz_localize(None).as_unit("ms").to_numpy()
        days = ticks.astype(np.int64) / _MILLISECONDS_A_DAY
        values = np.where(dates.isna(), np.nan, days)
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"{what} must hold finite numbers, dates, or text like '2024-01-31' with "
            f"the whole year, but has {listing(distinct[bad], 3)} {rows(bad[codes])}. "
            "Convert it by pd.to_datetime(..., format=...)."
        )
    if as_dates is not None and bool(as_dates) != dated:
        kinds = "dates, such as '2024-01-31'" if as_dates else "numbers"
        raise ValueError(f"{what} must be given as in fit: as {kinds}.")
    return values[codes], first or dated


def _as_typed(
    distinct: pd.Index, known: Dated | None
) -> tuple[pd.DatetimeIndex, str | None, NDArray]:
    """Return the dates, whether "day" or "month" comes first, and which are in doubt.

    One 31/1/2024 settles the order for the whole column, and for later ones.
    """
    dates = pd.to_datetime(distinct, format="ISO8601", errors="coerce", utc=True)
    texts = [x.strip() if isinstance(x, str) else "" for x in distinct]
    parts = [_YEAR_LAST.fullmatch(x) for x in texts]
    a, b = np.array([(int(x[1]), int(x[2])) if x else (0, 0) for x in parts]).T
    first = known if isinstance(known, str) else None
    is_day, is_month = (a > 12) & (b <= 12), (b > 12) & (a <= 12)
    if is_day.any() != is_month.any():
        first = "day" if is_day.any() else "month"
    doubtful = (a != b) & (first is None)
    if is_day.any() and is_month.any():  # The rarer order is the likely slip.
        doubtful = min(is_day, is_month, key=np.count_nonzero)
    if dates.hasnans:
        form = r"\3-\2-\1\4" if first == "day" else r"\3-\1-\2\4"
        texts = [
            x.expand(form) if x else text if _SPELT_OUT.match(f"{text} ") else ""
            for x, text in zip(parts, texts, strict=True)
        ]
        typed = pd.to_datetime(texts, format="mixed", errors="coerce", utc=True)
        dates = dates.as_unit("ms").where(dates.notna(), typed.as_unit("ms"))
    return dates, first, doubtful


def _spelt_in_digits(values: NDArray) -> pd.DatetimeIndex | None:
    """Return dates, if all numbers are days like 20240131 or months like 202401."""
    for unit, form in (10_000, "%Y%m%d"), (100, "%Y%m"):
        in_range = (values >= _YEARS[0] * unit) & (values < _YEARS[1] * unit)
        if in_range.all() and not (values % 1).any():
            texts = values.astype(np.int64).astype(str)
            dates = pd.to_datetime(texts, format=form, errors="coerce")
            return None if dates.hasnans else dates
    return None


def refuse_stray_times(times: NDArray, dated: Dated, used: NDArray) -> None:
    """Refuse a time, among the rows that are `used`, that is far from all the rest."""
    distinct = pd.unique(times[used])
    if len(distinct) >= _LEAST_TIMES:
        low, high = np.quantile(distinct, [0.1, 0.9])
        reach = max(_STRAY * (high - low), _STRAY_DAYS * bool(dated))
        if (far := used & (abs(times - times.clip(low, high)) > reach)).any():
            shown = as_given(np.unique(times[far]), dated).astype(str)
            raise ValueError(
                f"The times {listing(shown, 3)} in rows {listing(np.flatnonzero(far))} "
                "lie very far from the rest, and would decide the drift. If they are "
                "slips or codes for missing, mend or drop them. If they are real, give "
                "the time in which strengths revert, as in drift=('auto', 365)."
            )


def as_given(values: NDArray, dated: Dated) -> NDArray:
    """Turn numbers back into dates, if they came from dates."""
    if not dated:
        return values
    return np.round(values * _MILLISECONDS_A_DAY).astype(np.int64).astype("M8[ms]")


def read_drift(drift: Any, timed: bool, dated: Dated) -> dict[str, float]:
    """Return whichever of the drift's scale and time the parameter `drift` fixes."""
    pair = tuple(drift) if isinstance(drift, tuple | list) else (drift, "auto")
    if len(pair) != 2 or any(isinstance(x, str) and x != "auto" for x in pair):
        raise ValueError(
            "drift must be 'auto', a standard deviation, or that and a time to revert, "
            f"as in (0.5, 365); got {drift!r}."
        )
    fixed = {}
    if not isinstance(pair[0], str):
        scale = check_real("drift", pair[0], 0, _LARGEST_DRIFT)
        fixed["drift_scale"] = max(scale, _LEAST_DRIFT)
    if not isinstance(time := pair[1], str) and timed:
        name = "drift's time to revert"
        if dated and isinstance(time, timedelta | np.timedelta64):
            time = pd.Timedelta(time) / pd.Timedelta(days=1)
        elif isinstance(time, np.timedelta64) or not isinstance(time, Real):
            kind = "a number of days or a Timedelta" if dated else "a number, like time"
            raise TypeError(f"{name} must be {kind}; got {time!r}.")
        fixed["drift_time"] = check_real(name, time, 0, np.inf, ends="()")
    return fixed if timed else {}

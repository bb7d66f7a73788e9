"""Warnings about data that the ranker would fit, but not as the user meant."""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order, read_target
from skpref._data._rows import group_rows
from skpref._validation import listing, warn
from skpref.choice._ranker._layout import Layout
from skpref.choice._ranker._target import is_matrix

# With fewer tasks than this, one chosen row in each may be chance.
_LEAST_TASKS, _LEAST_RUNS = 8, 20
# A task's ids are sought among this many columns, those with the most values.
_MAX_IDS = 6
_YES = 1, "1", "yes", "true", "best"
# What scikit-learn's standard, min-max, max-abs and robust scalers make 1.
_SPREADS = (
    np.std,
    lambda x: np.std(x, ddof=1),
    np.ptp,
    lambda x: np.abs(x).max(),
    lambda x: np.ptp(np.quantile(x, [0.25, 0.75])),
)


def warn_about_long_table(columns: list, names: NDArray, y: Any) -> None:
    """Notice a row for each option, with y marking one row of each task."""
    if is_matrix(y):
        return
    codes, labels = read_target(y, len(columns[0]))
    yes = [(x.casefold() if isinstance(x, str) else x) in _YES for x in labels]
    chosen = np.array(yes)[codes]
    if not _LEAST_TASKS <= chosen.sum() <= len(chosen) / 2:
        return
    if ids := _task_columns(columns, chosen):
        sign = f"y marks one row for each value of {listing(names[ids])}"
    elif size := _task_size(chosen):
        sign = f"y marks one row in every {size}"
    else:
        return
    warn(
        f"X seems to be a long table, with a row for each option: {sign}. This model "
        f"takes each row for a voter, and {listing(in_order(labels))} for the "
        "alternatives. Use MixedLogitClassifier(task=..., person=...), which reads "
        "such a table."
    )


def _task_columns(columns: list, chosen: NDArray) -> list[int]:
    """Return one or two columns that divide the rows into tasks with one choice."""
    ids, codes = {}, []
    for place, column in enumerate(columns):
        try:
            codes.append(Labels.read(column).codes + 1)
        except TypeError:  # No labels, and no numbers either, as will be reported.
            return []
        rows, choices = np.bincount(codes[-1]), np.bincount(codes[-1], chosen)
        if (choices[1:] > 0).all() and (rows >= 2 * choices).mean() > 0.9:
            ids[place] = len(rows)
    best = sorted(ids, key=ids.__getitem__, reverse=True)[:_MAX_IDS]
    for places in *combinations(best, 1), *combinations(sorted(best), 2):
        examples, tasks = group_rows(*(codes[place] for place in places))
        one_each = (np.bincount(tasks, chosen) == 1).all()
        # Rows that are alike but for y are a table of counts.
        if one_each and any((x != x[examples][tasks]).any() for x in codes):
            return list(places)
    return []


def _task_size(chosen: NDArray) -> int:
    """Return the length of runs of rows that each hold one choice, or 0."""
    size, rest = divmod(len(chosen), int(chosen.sum()))
    if rest or chosen.sum() < _LEAST_RUNS:
        return 0
    runs = chosen.reshape(-1, size)
    return size if runs.any(axis=1).all() and (runs != runs[0]).any() else 0


def warn_about_scaling(numbers: NDArray, layout: Layout) -> None:
    """Notice a feature in `varying` whose columns were each scaled on their own."""
    for name, places in zip(layout.shared_names, layout.varying, strict=False):
        if _were_scaled_apart([numbers[place] for place in np.unique(places)]):
            warn(
                f"The columns of varying[{name!r}] seem to have been scaled one by "
                "one, as by StandardScaler. Equal values then no longer mean the same, "
                "which spoils their shared coefficient. Pass them unscaled: the ranker "
                "standardises features itself."
            )


def _were_scaled_apart(columns: list[NDArray]) -> bool:
    columns = [x[x == x] for x in columns]
    columns = [x for x in columns if len(x) and np.ptp(x) > 0]
    with np.errstate(all="ignore"):
        scaled = (all(abs(f(x) - 1) < 1e-6 for x in columns) for f in _SPREADS)
        if len(columns) < 2 or not any(scaled):
            return False
    # Columns with the same levels were scaled alike, and round numbers not at all.
    first, *others = (np.unique(x.round(6)) for x in columns)
    alike = all(np.array_equal(first, x) for x in others)
    return not alike and any((x.round(3) != x).any() for x in (first, *others))

"""What the labels in y say about a contest: each stands for a signed grade."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order
from skpref._validation import check_option, listing, warn
from skpref.choice._bradley_terry._callers import (
    is_renumbered,
    is_searched,
    original_labels,
)
from skpref.choice._bradley_terry._rows import Rows

_GRADES = {"first": 1.0, "second": -1.0, "draw": 0.0}
# Each size of margin is a parameter, and costs time in every contest.
_MAX_SIZES = 100
_RENUMBERS = "An ensemble or cross_val_predict renumbers y"
_RECIPE = (
    "If y is the share of a win, such as a judge's 0.7, give each contest two rows: "
    "fit(pd.concat([X, X]), [True] * len(X) + [False] * len(X), "
    "sample_weight=np.r_[y, 1 - y])."
)


class Outcomes(NamedTuple):
    """The `labels` in order, and each one's place among the `grades`.

    The grades are laid out as in `Tally`. `shares`, by (grade, label), says how a
    grade's probability is shared among the labels.
    """

    labels: NDArray
    options: NDArray
    grades: NDArray
    shares: NDArray


def check_outcomes(outcomes: Any) -> None:
    """Check the parameter `outcomes`."""
    if outcomes is None or (isinstance(outcomes, str) and outcomes == "margin"):
        return
    if not isinstance(outcomes, Mapping):
        raise TypeError(
            "outcomes must be 'margin', or a dict from each label to 'first', "
            "'second', 'draw' or a signed number, such as {'H': 'first', 'A': "
            f"'second', 'D': 'draw'}}; got {outcomes!r}."
        )
    for label, kind in outcomes.items():
        if isinstance(kind, bool) or not (
            isinstance(kind, Real) and math.isfinite(kind)
        ):
            check_option(f"outcomes[{label!r}]", kind, _GRADES)
    signs = set(np.sign(list(_graded(outcomes).values())))
    if not {1, -1} <= signs:
        side = "second" if 1 in signs else "first"
        raise ValueError(
            "outcomes must have a label for 'first' and one for 'second' (a positive "
            "and a negative number; 0 is a draw), even if y holds only one of them; "
            f"got {outcomes!r}. If one side never wins, add a label that y does not "
            f"use, as in {{{_unused(outcomes)!r}: {side!r}}}."
        )


def read_outcomes(y: Labels, weights: NDArray, rows: Rows, outcomes: Any) -> Outcomes:
    """Interpret the labels. A result whose mirror image occurred also gets one."""
    labels = in_order(y.used(weights))
    if outcomes is None:
        named = _graded(_guess(labels, y, rows))
    elif is_renumbered():
        named = _renumbered(outcomes, labels)
    else:
        named = _named(outcomes, labels)
    if unmapped := [label for label in labels if label not in named]:
        _refuse_unmapped(unmapped, labels, y, rows)
    if _fractions(labels) and is_searched():
        warn(
            f"scikit-learn's metrics refuse labels such as {listing(labels, 3)}, so "
            "scoring='neg_log_loss' gives NaN. Use whole numbers or text, such as "
            "2 * y with outcomes={2: 'first', 1: 'draw', 0: 'second'}."
        )
    seen = {named[label] for label in labels}
    sizes = sorted({abs(x) for x in seen if x}) or [
        min(x for x in named.values() if x > 0)
    ]
    if len(sizes) > _MAX_SIZES:
        raise ValueError(
            f"y has {len(sizes):,} sizes of margin, and the limit is {_MAX_SIZES}. "
            "Coarsen them, as by np.sign(y) * np.ceil(abs(y) / 5).clip(0, 10)."
        )
    grades = np.r_[sizes, np.negative(sizes), [0.0] * (0 in seen)]
    # A grade without a label counts for the nearest one on its side.
    homes = [
        min(
            (x for x in named.values() if np.sign(x) == np.sign(g)),
            key=lambda x: abs(x - g),
        )
        for g in grades
    ]
    spare = {grade: label for label, grade in reversed(named.items())}
    labels = in_order([*labels, *(spare[grade] for grade in set(homes) - seen)])
    values = np.array([named[label] for label in labels])
    totals = np.bincount(y.among(labels) + 1, weights, len(labels) + 1)[1:]
    shares = (np.array(homes)[:, None] == values) * np.where(totals > 0, totals, 1)
    options = (values[:, None] == grades).argmax(axis=1)
    return Outcomes(labels, options, grades, shares / shares.sum(axis=1, keepdims=True))


def _graded(outcomes: Mapping) -> dict:
    return {label: float(_GRADES.get(kind, kind)) for label, kind in outcomes.items()}


def _named(outcomes: Mapping | str, labels: Any) -> dict:
    return _margins(labels) if isinstance(outcomes, str) else _graded(outcomes)


def _fractions(labels: Any) -> bool:
    return any(isinstance(x, float) and x % 1 for x in labels)


def _are_shares(labels: Any) -> bool:
    return _fractions(labels) and all(
        isinstance(x, Real) and 0 <= float(x) <= 1 for x in labels
    )


def _unused(labels: Any) -> object:
    """Return a label of the same type for advice. It is not 0, which may be a draw."""
    if any(isinstance(label, str) for label in labels):
        return "other" if "other" not in labels else "unused"
    return next(x for x in range(-1, -len(labels) - 2, -1) if x not in labels)


def _margins(labels: NDArray) -> dict:
    """Let whole numbers, and their negatives, stand for themselves."""
    odd = [x for x in labels if isinstance(x, bool) or not isinstance(x, Real) or x % 1]
    if odd:
        raise ValueError(
            "With outcomes='margin', y must hold whole numbers: the first side's score "
            f"less the second's. It has {listing(odd, 3)}. "
            + (
                _RECIPE
                if _are_shares(labels)
                else "Round them, or map them in outcomes."
            )
        )
    if set(labels) == {0, 1}:
        warn(
            "y holds only 0 and 1, which as margins are a draw and a win. If 0 is a "
            "loss, leave outcomes at None. If not, pass outcomes={1: 1, 0: 0, "
            "-1: -1}."
        )
    return {x: float(x) for label in [*labels, 1] for x in (label, -label)}


def _renumbered(outcomes: Mapping | str, codes: NDArray) -> dict:
    """Map the numbers that scikit-learn's tools give the sorted labels of y."""
    if (originals := original_labels()) is not None:
        named = _named(outcomes, originals)
        found = {code: named[x] for code, x in enumerate(originals) if x in named}
        if len(found) == len(originals) and {1, -1} <= set(np.sign([*found.values()])):
            return found
    if isinstance(outcomes, str):
        raise ValueError(
            f"{_RENUMBERS} as 0, 1, 2, ..., which loses the margins. Spell them out: "
            "outcomes={g: g for g in np.unique(y)}."
        )
    named = _graded(outcomes)
    labels = in_order(named)
    if codes[-1] == len(labels) - 1:
        return {code: named[label] for code, label in enumerate(labels)}
    # Labels such as 0 and 1 keep their numbers, if only later ones were left out.
    kept = list(codes) == list(labels[: len(codes)]) == list(range(len(codes)))
    if kept and {1, -1} <= {np.sign(named[code]) for code in codes}:
        return named
    raise ValueError(
        f"{_RENUMBERS}, here as {listing(codes)}, but outcomes has the {len(labels)} "
        f"labels {listing(labels)}, so it is not known which is which. Keep in "
        "outcomes just the labels that y holds, and use folds that have them all."
    )


def _refuse_unmapped(unmapped: list, labels: NDArray, y: Labels, rows: Rows) -> None:
    _refuse_names(y, rows, 0.5)
    advice = (
        f"Add each as 'first', 'second' or 'draw', as in {{{unmapped[0]!r}: 'draw'}}, "
        "or drop those rows."
    )
    if _are_shares(labels) and unmapped != [0.5]:
        advice = _RECIPE
    elif list(labels) == list(range(len(labels))):
        advice += " If another tool has renumbered y, let outcomes map its numbers."
    raise ValueError(
        f"y has the labels {listing(unmapped)}, which outcomes does not map. {advice}"
    )


def _guess(labels: NDArray, y: Labels, rows: Rows) -> dict:
    """Tell which of two labels means that the first side won."""
    if len(labels) > 2 or _are_shares(labels):
        _refuse_names(y, rows, 0.5, "Only binary classification is supported. ")
        advice = (
            "Say what each means, as in outcomes={'H': 'first', 'A': 'second', 'D': "
            "'draw'}, or pass outcomes='margin' for differences in score."
        )
        if set(labels) <= {0, 0.5, 1}:
            advice = "Pass outcomes={1: 'first', 0.5: 'draw', 0: 'second'} for chess."
        raise ValueError(
            "Only binary classification is supported, unless outcomes is set, but y "
            f"has the {'continuous ' * _fractions(labels)}labels {listing(labels)}. "
            + advice
            + f" {_RECIPE}" * _are_shares(labels)
        )
    if not set(labels) <= {0, 1}:
        _refuse_names(y, rows, 1)
    if len(labels) == 1:
        raise ValueError(
            f"y has only one class, {labels[0]!r}. If the winner is always listed "
            f"first, pass outcomes={{{labels[0]!r}: 'first', {_unused(labels)!r}: "
            "'second'}, and map any label of a draw to 'draw'."
        )
    low, high = labels
    # A column's position is not its name: a list must read as a frame does.
    left, right = (x if isinstance(x, str) else None for x in rows.side_names)
    lesser_first = low == 1 or (high != 1 and (low == left or high == right))
    first, second = (low, high) if lesser_first else (high, low)
    outcomes = {first: "first", second: "second"}
    clear = (first == 1 and second in (0, -1, 2)) or (first, second) == (left, right)
    if not clear:
        warn(
            f"y does not say which side won, so {first!r} is taken for the first and "
            f"{second!r} for the second. If that is wrong, the leaderboard is upside "
            f"down. Pass outcomes={outcomes!r}, or the reverse. If one label is a "
            f"draw, map it to 'draw', and {_unused(labels)!r} to the side that never "
            "won."
        )
    return outcomes


def _refuse_names(y: Labels, rows: Rows, share: float, opening: str = "") -> None:
    """Refuse a y that names one of the players in at least this share of rows."""
    named = sum(x.among(y.values) == y.codes for x in rows.first + rows.second)
    if np.mean(named > 0) >= share:
        first, second = (f"X[{name!r}]" for name in rows.side_names)
        raise ValueError(
            f"{opening}y holds the winners' names, but must say which side won. If it "
            f"has draws, pass np.select([y == {first}, y == {second}], ['H', 'A'], "
            "'D') and outcomes={'H': 'first', 'A': 'second', 'D': 'draw'}. If it has "
            f"none, pass y == {first}."
        )

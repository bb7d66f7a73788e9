"""What the labels in y say about a contest."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order
from skpref._validation import check_option, listing, warn
from skpref.choice._bradley_terry._contests import DRAW, FIRST, SECOND, Sides

_KINDS = {"first": FIRST, "second": SECOND, "draw": DRAW}


class Outcomes(NamedTuple):
    """The labels in order, the kind of each, and its share of that kind."""

    labels: NDArray
    kinds: NDArray
    shares: NDArray


def check_outcomes(outcomes: Any) -> None:
    """Check the parameter `outcomes`."""
    if outcomes is None:
        return
    if not isinstance(outcomes, Mapping):
        raise TypeError(
            "outcomes must be a dict from each label to 'first', 'second' or 'draw', "
            f"such as {{'H': 'first', 'A': 'second', 'D': 'draw'}}; got {outcomes!r}."
        )
    for label, kind in outcomes.items():
        check_option(f"outcomes[{label!r}]", kind, _KINDS)
    if not {"first", "second"} <= set(outcomes.values()):
        raise ValueError(
            "outcomes must have a label for 'first' and one for 'second', even if y "
            f"holds only one of them; got {outcomes!r}."
        )


def read_outcomes(
    y: Labels, weights: NDArray, sides: Sides, outcomes: Mapping | None
) -> Outcomes:
    """Interpret the labels. A side that never won still gets one."""
    labels = in_order(y.used(weights))
    if outcomes is None:
        outcomes = _guess(labels, y, sides)
    if unmapped := [label for label in labels if label not in outcomes]:
        _refuse_names(y, sides, 0.5)
        raise ValueError(
            f"y has the labels {listing(unmapped)}, which outcomes does not map. Add "
            f"each as 'first', 'second' or 'draw', as in {{{unmapped[0]!r}: 'draw'}}, "
            "or drop those rows."
        )
    for side in {"first", "second"} - {outcomes[label] for label in labels}:
        unseen = next(label for label, kind in outcomes.items() if kind == side)
        labels = in_order([*labels, unseen])
    kinds = np.array([_KINDS[outcomes[label]] for label in labels])
    totals = np.bincount(y.among(labels) + 1, weights, len(labels) + 1)[1:]
    totals[totals == 0] = 1
    return Outcomes(labels, kinds, totals / np.bincount(kinds, totals)[kinds])


def _guess(labels: NDArray, y: Labels, sides: Sides) -> dict:
    """Tell which of two labels means that the first side won."""
    if len(labels) > 2:
        _refuse_names(y, sides, 0.5, "Only binary classification is supported. ")
        fractions = any(isinstance(x, float) and x % 1 for x in labels)
        raise ValueError(
            f"Only binary classification is supported, unless outcomes is set, but y "
            f"has the {'continuous ' * fractions}labels {listing(labels)}. Say what "
            "each means, as in outcomes={'H': 'first', 'A': 'second', 'D': 'draw'}."
        )
    if not set(labels) <= {0, 1}:
        _refuse_names(y, sides, 1)
    if len(labels) == 1:
        raise ValueError(
            f"y has only one class, {labels[0]!r}. If the winner is always listed "
            f"first, pass outcomes={{{labels[0]!r}: 'first', "
            f"{'other' if isinstance(labels[0], str) else not labels[0]!r}: 'second'}}."
        )
    low, high = labels
    left, right = sides.column_names
    lesser_first = low == 1 or (high != 1 and (low == left or high == right))
    first, second = (low, high) if lesser_first else (high, low)
    outcomes = {first: "first", second: "second"}
    clear = (first == 1 and second in (0, -1, 2)) or (first, second) == (left, right)
    if not clear:
        warn(
            f"y does not say which side won, so {first!r} is taken for the first and "
            f"{second!r} for the second. If that is wrong, the leaderboard is upside "
            f"down. Pass outcomes={outcomes!r}, or the reverse."
        )
    return outcomes


def _refuse_names(y: Labels, sides: Sides, share: float, opening: str = "") -> None:
    """Refuse a y that names one of the two players in at least this share of rows."""
    named = sum(side.among(y.values) == y.codes for side in (sides.first, sides.second))
    if np.mean(named > 0) >= share:
        first, second = (f"X[{name!r}]" for name in sides.column_names)
        raise ValueError(
            f"{opening}y holds the winners' names, but must say which side won. Pass "
            f"y == {first}. With draws, pass np.select([y == {first}, y == {second}], "
            "['H', 'A'], 'D') and outcomes={'H': 'first', 'A': 'second', 'D': 'draw'}."
        )

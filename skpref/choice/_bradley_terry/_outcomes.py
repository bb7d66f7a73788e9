"""What the labels in y say about a contest, and the odds of each result.

Each label stands for a signed grade: 1, -1 and 0 for a win, a loss and a draw, or a
margin. A model's `grades` list the first side's wins from the narrowest, its losses
likewise, and last 0 if there were draws.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order
from skpref._data._units import FEW_STRAYS, find_strays
from skpref._validation import check_option, listing, warn
from skpref.choice._model import SAFE_EXPONENT

_GRADES = {"first": 1.0, "second": -1.0, "draw": 0.0}
# Each size of margin is a parameter, and costs time in every contest.
_MAX_SIZES = 100
# A margin can be a stray from this many times the median size. The likelihood is
# exponential in the margin, so this is less than for a covariate.
_FAR = 5.0
# In so few contests, one side often fails to win by chance.
_HANDFUL = 5
_RENUMBERING = (
    "scikit-learn's cross_val_predict, voting, stacking and bagging number the sorted "
    "labels from 0"
)
_ONE_VS_REST = "Under one-vs-rest, leave outcomes at None."
_RECIPE = (
    "If y is the share of a win, such as a judge's 0.7, give each contest two rows: "
    "fit(pd.concat([X, X]), [True] * len(X) + [False] * len(X), "
    "sample_weight=np.r_[y, 1 - y])."
)


class Odds(NamedTuple):
    """The `sizes` of a win, and their nu by (size, draw) followed by that of a draw."""

    sizes: NDArray
    nu: NDArray

    @classmethod
    def of(cls, grades: NDArray, draws: dict[str, NDArray]) -> "Odds":
        """Gather them from the pooled draws."""
        ones = np.ones(len(draws["strengths"]))
        wider = draws["margins"].T if "margins" in draws else np.empty(0)
        nu = np.vstack([ones, *wider, draws.get("draw_odds", 0 * ones)])
        return cls(grades[grades > 0], nu)

    @property
    def grades(self) -> NDArray:
        """The grades of `chances`: wins, losses and a draw."""
        return np.r_[self.sizes, -self.sizes, 0]

    def averaged(self) -> "Odds":
        """Return the odds with one typical value of each nu."""
        return Odds(self.sizes, self.nu.mean(axis=1, keepdims=True))

    def chances(self, edges: NDArray, habits: NDArray | None = None) -> NDArray:
        """Return each grade's mean probability, for each row of draws of an edge.

        `habits`, of the same shape, are added to the log-odds of a draw.
        """
        reach, k = SAFE_EXPONENT / self.sizes[-1], len(self.sizes)
        odds = np.empty((2 * k + 1, *edges.shape))
        np.exp(self.sizes[:, None, None] / 2 * edges.clip(-reach, reach), out=odds[:k])
        np.divide(self.nu[:k, None], odds[:k], out=odds[k:-1])
        odds[:k] *= self.nu[:k, None]
        odds[-1] = self.nu[-1] if habits is None else self.nu[-1] * np.exp(habits)
        return np.einsum("gij,ij->ig", odds, 1 / odds.sum(axis=0)) / edges.shape[1]


def by_winner(grades: NDArray) -> NDArray:
    """Return the matrix that adds grades up to a first win, a draw and a second win."""
    return (np.sign(grades)[:, None] == [1, 0, -1]).astype(float)


def shape_members(grades: NDArray) -> NDArray:
    """Say, by (shape, grade), whose odds each shape multiplies.

    The shapes are ``log(nu)`` for each size of win but the narrowest, whose nu is 1,
    and last for a draw.
    """
    sizes = np.r_[grades[grades > 0][1:], grades[grades == 0]]
    return (sizes[:, None] == abs(grades)).astype(float)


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
        is_number = isinstance(kind, Real) and not isinstance(kind, bool)
        if not (is_number and math.isfinite(kind)):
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


def read_outcomes(
    y: Labels, weights: NDArray, outcomes: Any, sides: list[Labels], names: list
) -> tuple[NDArray, NDArray, NDArray, NDArray]:
    """Return the labels, the grades, their shares, and each row's place in the grades.

    A result whose mirror image occurred also gets a label. The shares, by (grade,
    label), divide each grade's probability. `sides` are all columns of players, and
    `names` those of each side's first.
    """
    labels = in_order(y.used(weights))
    if outcomes is None:
        named = _graded(_two_labels(labels, y, sides, names))
    elif isinstance(outcomes, str):
        named = _margins(labels, y, weights)
    else:
        named = _graded(outcomes)
    if unmapped := [label for label in labels if label not in named]:
        if not (_are_counts(labels) and labels[-1] < len(outcomes)):
            _refuse_names(y, sides, names, 0.5)
        _refuse_unmapped(unmapped, labels, outcomes)
    if weights.sum() > _HANDFUL:
        _refuse_renumbered(labels, named, outcomes)
    seen = {named[label] for label in labels}
    known = np.array(list(named.values()))
    sizes = sorted({abs(x) for x in seen if x}) or [known[known > 0].min()]
    if len(sizes) > _MAX_SIZES:
        raise ValueError(
            f"y has {len(sizes):,} sizes of margin, and the limit is {_MAX_SIZES}. "
            "Coarsen them, as by np.sign(y) * np.ceil(abs(y) / 5).clip(0, 10)."
        )
    grades = np.r_[sizes, np.negative(sizes), [0.0] * (0 in seen)]
    # A grade without a label counts for the nearest one on its side.
    same_side = np.sign(grades)[:, None] == np.sign(known)
    homes = known[np.where(same_side, abs(grades[:, None] - known), np.inf).argmin(1)]
    spare = {grade: label for label, grade in reversed(named.items())}
    labels = in_order([*labels, *(spare[grade] for grade in set(homes) - seen)])
    values = np.array([named[label] for label in labels])
    places = y.among(labels)
    totals = np.bincount(places + 1, weights, len(labels) + 1)[1:]
    shares = (homes[:, None] == values) * np.where(totals > 0, totals, 1)
    options = (values[:, None] == grades).argmax(axis=1)
    return labels, grades, shares / shares.sum(axis=1, keepdims=True), options[places]


def _graded(outcomes: Mapping) -> dict:
    """Return each label's grade. If the winner is always first, -x is x's mirror."""
    named = {label: float(_GRADES.get(kind, kind)) for label, kind in outcomes.items()}
    if _are_counts(named) and not named.get(0) and min(named.values(), default=0) >= 0:
        named |= {-label: -grade for label, grade in named.items() if grade}
    return named


def _are_counts(labels: Any) -> bool:
    return all(
        isinstance(x, Real) and not isinstance(x, bool) and x % 1 == 0 and not x < 0
        for x in labels
    )


def _fractions(labels: Any) -> bool:
    return any(isinstance(x, float) and x % 1 for x in labels)


def _are_shares(labels: Any) -> bool:
    within = (isinstance(x, Real) and 0 <= float(x) <= 1 for x in labels)
    return _fractions(labels) and all(within)


def _unused(labels: Any) -> object:
    """Return a label of the same type for advice. It is not 0, which may be a draw."""
    if any(isinstance(label, str) for label in labels):
        return "other" if "other" not in labels else "unused"
    return next(x for x in range(-1, -len(labels) - 2, -1) if x not in labels)


def _margins(labels: NDArray, y: Labels, weights: NDArray) -> dict:
    """Let whole numbers, and their negatives, stand for themselves.

    A few stray margins count as the widest ordinary one.
    """
    odd = [x for x in labels if isinstance(x, bool) or not isinstance(x, Real) or x % 1]
    if odd:
        raise ValueError(
            "With outcomes='margin', y must hold whole numbers: the first side's score "
            f"less the second's. It has {listing(odd, 3)}. "
            + (_RECIPE if _are_shares(labels) else "Round them, or map them by a dict.")
        )
    sizes, places = abs(labels.astype(float)), y.among(labels)
    totals = np.bincount(places + 1, weights)[1:]
    strays = find_strays(sizes, totals, _FAR)
    if totals[strays].sum() > FEW_STRAYS:
        rows = np.flatnonzero(strays[places] & (weights > 0))
        raise ValueError(
            f"The margins {listing(labels[strays], 3)} in rows {listing(rows)} are far "
            "wider than all others, and would decide the board. If they are codes, as "
            "for a forfeit, mend or drop those rows. If they are real, cap them by "
            "np.clip, or pass outcomes={g: g for g in np.unique(y)}."
        )
    widest = max(sizes[~strays].max(), 1)
    margins = sorted([*labels, 1], key=abs)
    return {x: float(np.clip(x, -widest, widest)) for g in margins for x in (g, -g)}


def _refuse_renumbered(labels: NDArray, named: dict, outcomes: Any) -> None:
    """Refuse the labels 0, 1, 2, ... if they say that one side never wins.

    That is what renumbering makes of signed labels. A dict with just one side's labels
    shows that it is meant.
    """
    if not _are_counts(labels) or {1, -1} <= {np.sign(named[x]) for x in labels}:
        return
    if not labels[0] == 0 < labels[-1] < 1.5 * len(labels) - 1:  # A fold may lack some.
        return
    if isinstance(outcomes, Mapping) and len(named) > len(outcomes):
        return
    raise ValueError(
        f"y has the labels {listing(labels)}, by which one side never wins. If the "
        "winner is always listed first, with 0 for a draw, say so by outcomes={g: g "
        "for g in np.unique(y)}. If 0 is a loss and 1 a win, leave outcomes at None. "
        f"Mind that {_RENUMBERING}; there, pass outcomes=dict(enumerate(np.unique(y))) "
        f"for margins, or otherwise map those numbers. {_ONE_VS_REST}"
    )


def _refuse_unmapped(unmapped: list, labels: NDArray, outcomes: Mapping) -> None:
    advice = (
        f"Add each as 'first', 'second' or 'draw', as in {{{unmapped[0]!r}: 'draw'}}, "
        "or drop those rows."
    )
    if _are_shares(labels) and unmapped != [0.5]:
        advice = _RECIPE
    elif _are_counts(labels) and labels[-1] < len(outcomes):
        numbered = dict(enumerate(outcomes[label] for label in in_order(outcomes)))
        advice += (
            f" Mind that {_RENUMBERING}. If y had just the labels "
            f"{listing(in_order(outcomes))}, pass outcomes={numbered!r} there. "
            + _ONE_VS_REST
        )
    raise ValueError(
        f"y has the labels {listing(unmapped)}, which outcomes does not map. {advice}"
    )


def _two_labels(labels: NDArray, y: Labels, sides: list[Labels], names: list) -> dict:
    """Tell which of two labels means that the first side won."""
    if len(labels) > 2 or _are_shares(labels):
        _refuse_names(y, sides, names, 0.5, "Only binary classification is supported. ")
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
        _refuse_names(y, sides, names, 1)
    if len(labels) == 1:
        raise ValueError(
            f"y has only one class, {labels[0]!r}. If the winner is always listed "
            f"first, pass outcomes={{{labels[0]!r}: 'first', {_unused(labels)!r}: "
            "'second'}, and map any label of a draw to 'draw'."
        )
    low, high = labels
    # A column's position is not its name: a list must read as a frame does.
    left, right = (x if isinstance(x, str) else None for x in names)
    clear = [(1, 0), (1, -1), (1, 2), ("first", "second"), (left, right)]
    for first, second in (low, high), (high, low):
        if (first, second) in clear:
            return {first: "first", second: "second"}
    outcomes = {high: "first", low: "second"}
    message = (
        f"y does not say which side won. If {high!r} means the first and {low!r} the "
        f"second, pass outcomes={outcomes!r}, and else the reverse. If one label is a "
        f"draw, map it to 'draw', and {_unused(labels)!r} to the side that never won."
    )
    # scikit-learn requires that a classifier take any labels with a matrix of floats.
    if not _fractions(sides[0].values):
        raise ValueError(message)
    warn(f"{message} Here {high!r} is taken for the first side.")
    return outcomes


def _refuse_names(
    y: Labels, sides: list[Labels], names: list, share: float, opening: str = ""
) -> None:
    """Refuse a y that names one of the players in at least this share of rows."""
    named = sum(x.among(y.values) == y.codes for x in sides)
    if np.mean(named > 0) >= share:
        first, second = (f"X[{name!r}]" for name in names)
        raise ValueError(
            f"{opening}y holds the winners' names, but must say which side won. If it "
            f"has draws, pass np.select([y == {first}, y == {second}], ['H', 'A'], "
            "'D') and outcomes={'H': 'first', 'A': 'second', 'D': 'draw'}. If it has "
            f"none, pass y == {first}."
        )

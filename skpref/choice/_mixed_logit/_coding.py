"""From the attributes in a table to numeric features: levels, and a "none" option."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order, plain, read_numbers
from skpref._data._rows import group_rows
from skpref._memory import require_memory
from skpref._validation import listing, warn
from skpref.choice._mixed_logit._table import INTERCEPT, NONE, Tasks
from skpref.choice._model import LEAST_TASKS

_CONVERT = "Drop it, or convert it to numbers or to text."
# Text that holds a number, and cells that say that an attribute does not apply.
_NUMBER = re.compile(r"\W{0,2}\d[\d.,]*\W{0,2}")
_NOTHING = re.compile(r"0(\.0)?|false|no|n/a|-+|none\b.*", re.IGNORECASE)
# Text with so few values is fitted well as levels, even if they are amounts.
_FEW_LEVELS = 10
# A row of zeros in this share of the tasks is an option of its own, and no chance.
_NEARLY_ALL = 0.9
# A value's utility is trusted to within this many standard errors, plus this much.
_ERRORS, _SLACK = 3.0, 0.05


class Attribute(NamedTuple):
    """A column of X, as ``values[codes]``. A blank cell has the code -1.

    `may_be_whole` is False for floats, unless a blank can have made them floats.
    """

    name: Any
    codes: NDArray
    values: NDArray
    is_text: bool
    may_be_whole: bool = False

    @classmethod
    def read(cls, column: Any, name: Any, as_text: bool = False) -> "Attribute":
        """Read levels if the column has text or categories, and otherwise numbers."""
        if isinstance(column.dtype, pd.CategoricalDtype):
            codes, values = column.cat.codes.to_numpy(), plain(column.cat.categories)
        elif as_text or (
            column.dtype.kind in "OSUT" and any(isinstance(x, str) for x in column)
        ):
            codes, found = Labels.read(column)
            values = in_order(found)
            codes = Labels(codes, found).among(values)
            if not as_text:
                _refuse_amounts_as_text(name, values)
        else:
            numbers = read_numbers([column], [name], len(column), _CONVERT, gaps=True)
            codes, values = pd.factorize(numbers[0], sort=True)
            may_be_whole = column.dtype.kind != "f" or -1 in codes
            return cls(name, codes, values, False, may_be_whole)
        codes = codes.astype(np.int64)
        codes[Labels(codes, values).missing()] = -1
        return cls(name, codes, values, True)

    def select(self, rows: NDArray) -> "Attribute":
        """Return some of the rows."""
        return self._replace(codes=self.codes[rows])

    def marks(self, rows: NDArray) -> NDArray:
        """Mark the values that the marked rows hold."""
        return np.bincount(self.codes[rows] + 1, minlength=len(self.values) + 1)[1:] > 0

    def used(self, rows: NDArray) -> NDArray:
        """Return, in order, the values that the marked rows hold."""
        return self.values[self.marks(rows)]

    def numbers(self) -> NDArray:
        """Return the numbers, with 0 for a blank."""
        return np.r_[self.values, 0.0][self.codes]

    def holds(self, value: Any) -> NDArray:
        """Mark the rows that hold `value`."""
        return np.r_[[x == value for x in self.values.tolist()], False][self.codes] > 0

    def is_empty(self) -> NDArray:
        """Mark the rows that are blank, 0 or "none"."""
        empty = self.values == 0
        if self.is_text:
            empty = [bool(_NOTHING.fullmatch(str(x))) for x in self.values]
        return np.append(empty, True)[self.codes] > 0

    def describes_only(self, rows: NDArray) -> bool:
        """Tell whether these rows differ in a number that is 0 in all others."""
        if self.is_text or not rows.any():
            return False
        return np.ptp(self.numbers()[rows]) > 0 and not self.numbers()[~rows].any()

    def names_only(self, rows: NDArray) -> bool:
        """Tell whether these rows share a level that none of the several others is."""
        own = self.used(rows)
        alone = self.is_text and len(own) == 1 and (self.holds(own[0]) == rows).all()
        return bool(alone) and len(self.used(~rows)) > 1

    def counts_up(self) -> bool:
        """Tell whether the values are three or more consecutive numbers."""
        several = not self.is_text and len(self.values) > 2
        return several and bool((np.diff(self.values) == 1).all())


class Options(NamedTuple):
    """Row i of a table has the features ``features[kinds[i]]``.

    Both have one more entry at the end, for an option whose features are all 0.
    `is_product` is False for that kind, and for "none".
    """

    kinds: NDArray
    features: NDArray
    is_product: NDArray

    def ranges(self) -> NDArray:
        """Return each feature's least and greatest value: of products, if they vary."""
        products, every = (
            np.array([x.min(axis=0), x.max(axis=0)])
            for x in (self.features[self.is_product], self.features)
        )
        return np.where(products[0] < products[1], products, every)


class Coding(NamedTuple):
    """How the attributes become features. Its lists have an entry for each attribute.

    `levels` holds None for numbers. An attribute that is not `active` has one feature,
    which is 0 throughout. `none` holds the cells of the option of choosing nothing,
    with None for a blank, and ``...`` where they vary, as "none" times a person's trait
    does. `constant` names a last feature, if one is added.
    """

    names: NDArray
    levels: list
    active: list
    none: list | None
    constant: str | None

    @classmethod
    def of(cls, attributes: list[Attribute], tasks: Tasks) -> "Coding":
        """Learn the coding from training data."""
        names, grouped = plain(a.name for a in attributes), tasks.task is not None
        active = [not grouped or bool(tasks.varies(a.codes).any()) for a in attributes]
        varying = [a for a, on in zip(attributes, active, strict=True) if on]
        if not varying:
            raise ValueError(
                "No feature differs among the rows of any task, so nothing can explain "
                "a choice. Check that task names the column that is the same for all "
                "options shown together."
            )
        if personal := [
            a.name
            for a, on in zip(attributes, active, strict=True)
            if not on and np.ptp(a.codes) and not tasks.varies_in_person(a.codes).any()
        ]:
            raise ValueError(
                f"The columns {listing(personal)} describe who chose, not the options, "
                "so as features they cancel out of every choice. List them in traits, "
                "to let them shift people's coefficients, or drop them."
            )
        if not all(active):
            warn(
                f"The features {listing(names[~np.array(active)])} never vary within a "
                "task, so they cannot affect a choice, and their coefficients are set "
                "to 0. Drop them, or multiply them by an attribute."
            )
        for a in varying if grouped and len(tasks.examples) >= LEAST_TASKS else ():
            if a.may_be_whole and len(a.values) == len(a.codes) and a.counts_up():
                raise ValueError(
                    f"Column {a.name!r} of X numbers the rows. Drop it or, if it is an "
                    "amount, convert it with .astype(float)."
                )
        is_none = _find_none(varying, tasks) & grouped
        levels = [
            a.used(~is_none) if a.is_text and on else None
            for a, on in zip(attributes, active, strict=True)
        ]
        none, constant = None, None
        if is_none.any():
            none = [
                ...
                if a.describes_only(is_none)
                else [*a.used(is_none).tolist(), None][0]
                for a in attributes
            ]
            constant = None if _is_implied(is_none, varying, True) else NONE
        elif not grouped and any(a.is_text for a in attributes):
            constant = None if _is_implied(~is_none, varying, False) else INTERCEPT
        return cls(names, levels, active, none, constant)

    @property
    def widths(self) -> list[int]:
        """The number of features of each attribute."""
        return [1 if levels is None else len(levels) for levels in self.levels]

    def feature_names(self) -> NDArray:
        """Return a number's column name, and ``"column=level"`` for a level."""
        names = []
        for name, levels in zip(self.names, self.levels, strict=True):
            names += [name] if levels is None else [f"{name}={x}" for x in levels]
        return plain(names + [self.constant] * (self.constant is not None))

    def can_differ(self, random: list[bool]) -> list[bool]:
        """Keep the marks of the attributes, and of a constant, that have effects."""
        free = [
            active and (levels is None or len(levels) > 1)
            for levels, active in zip(self.levels, self.active, strict=True)
        ] + [True] * (self.constant is not None)
        return [a and b for a, b in zip(free, random, strict=False)]

    def read(self, columns: list) -> list[Attribute]:
        """Read new data's columns as the kinds that they were in training."""
        attributes, parts = [], (columns, self.names, self.levels, self.active)
        for column, name, levels, active in zip(*parts, strict=True):
            if levels is None:
                column = column if active else np.zeros(len(column))
                column = read_numbers([column], [name], len(column), _CONVERT, True)[0]
            attributes.append(Attribute.read(column, name, levels is not None))
        return attributes

    def code(self, attributes: list[Attribute]) -> Options:
        """Return the features of the distinct rows."""
        used = np.flatnonzero(self.active).tolist()
        rows, kinds = group_rows(*(attributes[i].codes for i in used))
        starts = np.cumsum([0, *self.widths])
        shape = len(rows) + 1, starts[-1] + (self.constant is not None)
        work = f"{len(rows):,} distinct rows of {shape[1]:,} features"
        require_memory(8.0 * shape[0] * shape[1], work, "Pass fewer rows at a time.")
        features, is_none = np.zeros(shape), np.full(len(rows), self.none is not None)
        distinct = {i: attributes[i].select(rows) for i in used}
        cells = {i: x for i, x in enumerate(self.none or ()) if x is not ...}
        for i in cells.keys() & distinct.keys():
            is_none &= (distinct[i].codes < 0) | distinct[i].holds(cells[i])
        for i, attribute in distinct.items():
            if (blank := (attribute.codes < 0) & ~is_none).any():
                raise ValueError(
                    f"Column {attribute.name!r} of X is NaN or blank in rows "
                    f"{listing(np.flatnonzero(blank[kinds]))}. Fill in those cells: "
                    "with 0, or a level of its own, where the attribute does not "
                    "apply. Only a 'none' option may have blanks, and its rows must be "
                    "alike in fit: each cell blank, 0, or a value that no other has."
                )
            if (levels := self.levels[i]) is None:
                features[:-1, starts[i]] = attribute.numbers()
                if cells.get(i):
                    features[:-1, starts[i]][is_none] = cells[i]
                continue
            places = Labels(attribute.codes, attribute.values).among(levels)
            if (unknown := (places < 0) & ~is_none).any():
                raise ValueError(
                    f"Column {attribute.name!r} of X has the levels "
                    f"{listing(attribute.used(unknown))}, but those in fit were "
                    f"{listing(levels)}. Correct them, or fit on rows that cover them."
                )
            features[np.flatnonzero(~is_none), starts[i] + places[~is_none]] = 1
        if self.constant is not None:
            features[:-1, -1] = is_none if self.constant == NONE else 1
        return Options(np.r_[kinds, len(rows)], features, np.r_[~is_none, False])

    def possible_codes(self, attributes: list[Attribute]) -> dict[int, Attribute]:
        """Return the columns of 1, 2, 3 and so on, by feature, without "none"."""
        found = {}
        for i, a in enumerate(attributes):
            if a.may_be_whole and self.active[i]:
                products = ~a.holds(self.none and self.none[i]) & (a.codes >= 0)
                values = np.where(products, a.numbers(), np.nan)
                found[sum(self.widths[:i])] = Attribute.read(values, a.name)
        return {place: a for place, a in found.items() if a.counts_up()}


def _find_none(attributes: list[Attribute], tasks: Tasks) -> NDArray:
    """Mark the rows of an option to which the attributes do not apply.

    They have blanks, or one word in all of several text columns, or nothing but zeros.
    No task has two, and they are alike: each cell is empty, or is theirs alone.
    """
    blank = np.any([a.codes < 0 for a in attributes], axis=0)
    texts = [a for a in attributes if a.is_text]
    if not blank.any() and len(texts) > 1:
        for word in set.intersection(*({*a.values} for a in texts)):
            holders = np.array([a.holds(word) for a in texts])
            blank |= holders[0] & (holders == holders[0]).all()

    def alike(a: Attribute, rows: NDArray) -> bool:
        cells = a.marks(rows)
        shared = (cells & a.marks(~rows)).any() and not a.is_empty()[rows].all()
        return (cells.sum() < 2 and not shared) or a.describes_only(rows)

    for rows in blank | _recurring_zeros(attributes, tasks), blank:
        once = np.bincount(tasks.numbers, rows).max() == 1
        if once and all(alike(a, rows) for a in attributes):
            return rows
    return np.zeros_like(blank)


def _recurring_zeros(attributes: list[Attribute], tasks: Tasks) -> NDArray:
    """Mark the rows of zeros, unless they may be products at their lowest levels.

    They are not if nearly every task has one, or if an attribute such as the price is
    0 nowhere else. A column that numbers the options, flags one, or describes those
    rows alone has no say. A level that they alone have, such as "no purchase", is a 0.
    """
    size, described = np.bincount(tasks.numbers).max(), []
    for a in attributes:
        flags = not a.is_text and (np.bincount(tasks.numbers, a.numbers()) == 1).all()
        positions = not a.is_text and len(a.values) == size and -1 not in a.codes
        if not flags and not (positions and (a.counts_up() or a.values.all())):
            described.append(a)
    # A number that several options of a task have is an attribute of the products.
    common = [
        a.is_empty()
        for a in described
        if a.is_text or np.bincount(tasks.numbers, a.numbers() != 0).max() > 1
    ]
    if common:
        described = [a for a in described if not a.describes_only(np.all(common, 0))]
    empty = np.array([a.is_empty() for a in described or attributes])
    for zeros in empty.copy():
        empty[[a.names_only(zeros) for a in described or attributes]] |= zeros
    rows = np.logical_and.reduce(empty)
    telling = len(empty) > 1 and (empty == rows).all(axis=1).any()
    least = min(_NEARLY_ALL * len(tasks.examples), LEAST_TASKS if telling else np.inf)
    products_differ = any(len(a.used(~rows)) > 1 for a in attributes)
    return rows & (rows.sum() >= least and products_differ)


def _is_implied(marks: NDArray, attributes: list[Attribute], centred: bool) -> bool:
    """Tell whether the numeric features already add up to this indicator."""
    numbers = [a.numbers() for a in attributes if not a.is_text]
    if not numbers:
        return False
    matrix = np.array(numbers + [np.ones(len(marks))] * centred).T
    matrix /= np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny)
    fitted = matrix @ np.linalg.lstsq(matrix, marks.astype(float))[0]
    return np.allclose(fitted, marks, 0, 1e-8)


def _refuse_amounts_as_text(name: Any, values: NDArray) -> None:
    """Refuse amounts that a decimal comma or one stray word has turned into text."""
    numbers = [x for x in map(str, values) if _NUMBER.fullmatch(x.strip())]
    are_codes = all(x.isdecimal() and int(x) < 2 * len(numbers) for x in numbers)
    if len(numbers) > max(_FEW_LEVELS, len(values) / 2) and not are_codes:
        raise ValueError(
            f"Column {name!r} of X is text, but holds numbers: {listing(values, 5)}. "
            "For one coefficient, convert it to numbers; for one for each value, "
            "convert it with .astype('category')."
        )


def refuse_codes(a: Attribute, slope: float, chosen: NDArray, fitted: NDArray) -> None:
    """Refuse whole numbers whose utility surely rises and then falls, or the reverse.

    No slope describes such a column. `chosen` and `fitted` say how often each row was
    chosen, and how often the model expects that. Their ratio corrects the utility that
    the slope gives to a value, as in iterative proportional fitting.
    """
    seen, expected = (np.bincount(a.codes + 1, x)[1:] + 1 for x in (chosen, fitted))
    utilities = slope * a.values[: len(seen)] + np.log(seen / expected)
    margins = _ERRORS / np.sqrt(seen) + _SLACK
    for curve in utilities, -utilities:
        lower, upper = curve - margins, curve + margins
        left, right = (np.minimum.accumulate(x) for x in (upper, upper[::-1]))
        if (lower > np.maximum(left, right[::-1])).any():
            raise ValueError(
                f"Column {a.name!r} of X would get one slope, but choices rise and "
                f"fall along its values {listing(a.values.astype(int))}. If they are "
                "codes, convert it with .astype('category'). To fit the slope anyway, "
                "pass it as floats, with no blanks."
            )

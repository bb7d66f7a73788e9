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
from skpref.choice._mixed_logit._tasks import Tasks

NONE, INTERCEPT = "(none)", "(intercept)"
_CONVERT = "Drop it, or convert it to numbers or to text."
# Columns that number something, as survey tools name them.
_ID_NAME = re.compile(
    r"(.*[\W_])?(id|idx|index)|unnamed: \d+|(alt|alternative|option|concept|position|"
    r"item|row|obs|task|set|question|version|person|respondent|resp|chid)"
    r"[\W_]?(id|no|num|number)?"
)
_NUMBER = re.compile(r"\W{0,2}\d[\d.,]*\W{0,2}")
# Fewer tasks than this may all count their options by chance.
_LEAST_TASKS = 10


class Attribute(NamedTuple):
    """A column of X, as ``values[codes]``. A blank cell has the code -1."""

    name: Any
    codes: NDArray
    values: NDArray
    is_text: bool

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
                _warn_if_numeric(name, values)
        else:
            numbers = read_numbers([column], [name], len(column), _CONVERT, gaps=True)
            codes, values = pd.factorize(numbers[0], sort=True)
            return cls(name, codes, values, False)
        codes = codes.astype(np.int64)
        codes[Labels(codes, values).missing()] = -1
        return cls(name, codes, values, True)

    def select(self, rows: NDArray) -> "Attribute":
        """Return some of the rows."""
        return self._replace(codes=self.codes[rows])

    def used(self, rows: NDArray) -> NDArray:
        """Return, in order, the values that the marked rows hold."""
        return self.values[np.unique(self.codes[rows & (self.codes >= 0)])]

    def numbers(self) -> NDArray:
        """Return the numbers, with 0 for a blank."""
        return np.r_[self.values, 0.0][self.codes]

    def holds(self, value: Any) -> NDArray:
        """Mark the rows that hold `value`."""
        return np.r_[[x == value for x in self.values.tolist()], False][self.codes] > 0


class Options(NamedTuple):
    """Row i of a table has the features ``features[kinds[i]]``.

    Both have one more entry at the end, for an option whose features are all 0.
    """

    kinds: NDArray
    features: NDArray


class Coding(NamedTuple):
    """How the attributes become features. Its lists have an entry for each attribute.

    `levels` holds None for numbers. An attribute that is not `active` has one feature,
    which is 0 throughout. `none` holds the cells of the option of choosing nothing,
    with None for a blank. `constant` names a last feature, if one is added.
    """

    names: NDArray
    levels: list
    active: list
    none: list | None
    constant: str | None

    @classmethod
    def of(cls, attributes: list[Attribute], tasks: Tasks) -> "Coding":
        """Learn the coding from training data, and warn of doubtful columns."""
        names, grouped = plain(a.name for a in attributes), tasks.task is not None
        active = [not grouped or bool(tasks.varies(a.codes).any()) for a in attributes]
        varying = [a for a, on in zip(attributes, active, strict=True) if on]
        if not varying:
            raise ValueError(
                "No feature differs among the rows of any task, so nothing can explain "
                "a choice. Check that task names the column that is the same for all "
                "options shown together."
            )
        if not all(active):
            warn(
                f"The features {listing(names[~np.array(active)])} never vary within a "
                "task, so they cannot affect a choice, and their coefficients are set "
                "to 0. Drop them, or multiply a person's trait by an attribute."
            )
        _warn_about_ids(varying, tasks)
        is_none = _find_none(varying, tasks)
        levels = [
            a.used(~is_none) if a.is_text and on else None
            for a, on in zip(attributes, active, strict=True)
        ]
        none, constant = None, None
        if is_none.any():
            none = [[*a.values.tolist(), None][a.codes[is_none][0]] for a in attributes]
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

    def longest(self) -> Any:
        """Name the attribute with the most levels, if any has levels."""
        return self.names[np.argmax(self.widths)] if max(self.widths) > 1 else None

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
        used = np.flatnonzero(self.active)
        rows, kinds = group_rows(*(attributes[i].codes for i in used))
        starts = np.cumsum([0, *self.widths])
        shape = len(rows) + 1, starts[-1] + (self.constant is not None)
        work = f"{len(rows):,} distinct rows of {shape[1]:,} features"
        require_memory(8.0 * shape[0] * shape[1], work, "Pass fewer rows at a time.")
        features, is_none = np.zeros(shape), np.full(len(rows), self.none is not None)
        distinct = {i: attributes[i].select(rows) for i in used}
        for i, attribute in distinct.items() if self.none else ():
            is_none &= (attribute.codes < 0) | attribute.holds(self.none[i])  # type: ignore[index]
        for i, attribute in distinct.items():
            if (blank := (attribute.codes < 0) & ~is_none).any():
                raise _blank_error(attribute.name, np.flatnonzero(blank[kinds]))
            if (levels := self.levels[i]) is None:
                features[:-1, starts[i]] = attribute.numbers()
                if self.none:
                    features[:-1, starts[i]][is_none] = self.none[i] or 0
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
        return Options(np.r_[kinds, len(rows)], features)


def _blank_error(name: Any, rows: NDArray) -> ValueError:
    return ValueError(
        f"Column {name!r} of X is NaN or blank in rows {listing(rows)}. Fill in those "
        "cells: with 0, or a level of its own, where the attribute does not apply. "
        "Only a 'none' option may have blanks, and its rows must be alike in fit: "
        "each cell blank, 0, or a value that no other option has."
    )


def _find_none(attributes: list[Attribute], tasks: Tasks) -> NDArray:
    """Mark the rows of an option to which the attributes do not apply.

    They have blanks, or one word such as "none" in all of several text columns. An
    option that has merely zeros needs no special treatment.
    """
    rows = np.any([a.codes < 0 for a in attributes], axis=0)
    texts = [a for a in attributes if a.is_text]
    if not rows.any() and len(texts) > 1:
        for word in set.intersection(*({*a.values} for a in texts)):
            marked = np.all([a.holds(word) for a in texts], axis=0)
            rows |= marked & (marked == texts[0].holds(word)).all()
    if tasks.task is None or np.bincount(tasks.numbers, rows).max() != 1:
        return np.zeros_like(rows)
    for a in attributes:
        code = a.codes[rows][0]
        free = code < 0 or (not a.is_text and a.values[code] == 0)
        if (a.codes[rows] != code).any() or (not free and code in a.codes[~rows]):
            return np.zeros_like(rows)
    return rows


def _is_implied(marks: NDArray, attributes: list[Attribute], centred: bool) -> bool:
    """Tell whether the numeric features already add up to this indicator."""
    numbers = [a.numbers() for a in attributes if not a.is_text]
    if not numbers:
        return False
    matrix = np.array(numbers + [np.ones(len(marks))] * centred).T
    matrix /= np.maximum(np.abs(matrix).max(axis=0), np.finfo(float).tiny)
    fitted = matrix @ np.linalg.lstsq(matrix, marks.astype(float))[0]
    return np.allclose(fitted, marks, 0, 1e-8)


def _warn_if_numeric(name: Any, values: NDArray) -> None:
    """Notice amounts that a decimal comma or one stray word has turned into text."""
    n_numbers = sum(bool(_NUMBER.fullmatch(str(x).strip())) for x in values)
    if n_numbers > max(2, len(values) / 2):
        warn(
            f"Column {name!r} of X holds text, so each of {listing(values, 5)} is a "
            "level with its own coefficient. For one coefficient, convert it to "
            "numbers; to keep the levels, convert it with .astype('category')."
        )


def _warn_about_ids(attributes: list[Attribute], tasks: Tasks) -> None:
    """Warn of labels that would be taken for amounts."""
    ids = [a.name for a in attributes if _is_id(a, tasks, len(attributes) == 1)]
    if ids:
        warn(
            f"The features {listing(ids)} look like ids, but get coefficients. Drop "
            "them, or name them in task or person. If they are labels that matter, "
            "such as items, convert them with .astype('category')."
        )


def _is_id(attribute: Attribute, tasks: Tasks, alone: bool) -> bool:
    n_rows, n_tasks = len(tasks.numbers), len(tasks.examples)
    values = attribute.used(np.ones(n_rows, bool))
    if attribute.is_text:
        return len(values) > max(n_rows / 2, _LEAST_TASKS)
    if len(values) < 2 or (values % 1).any():
        return False
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(attribute.name))
    if _ID_NAME.fullmatch(words.casefold()):
        return True
    counts = len(values) > 2 and (np.diff(values) == 1).all()
    if not counts or n_tasks < _LEAST_TASKS:
        return False
    if len(values) == n_rows or tasks.task is None:
        return len(values) == n_rows
    if len(group_rows(tasks.numbers, attribute.codes)[0]) < n_rows:
        return False  # Some task shows a value twice.
    places = attribute.numbers() - values[0]
    return alone or bool((places < np.bincount(tasks.numbers)[tasks.numbers]).all())

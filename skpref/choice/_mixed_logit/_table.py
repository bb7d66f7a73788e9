"""Sorting the columns of a long table into the task, the person and the attributes."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from skpref._data._columns import Labels, as_pandas, plain
from skpref._validation import listing, warn
from skpref.choice._mixed_logit._coding import INTERCEPT, NONE, Coding
from skpref.choice._mixed_logit._tasks import Tasks


class Roles(NamedTuple):
    """The names of all columns, and the places of those with each role."""

    names: NDArray
    task: int | None
    person: int | None
    attributes: list[int]

    @classmethod
    def of(cls, task: Any, person: Any, names: NDArray) -> "Roles":
        """Check the two parameters against the names of X's columns."""
        task, person = (
            None if key is None else find_column(key, names, parameter)
            for key, parameter in ((task, "task"), (person, "person"))
        )
        if task is not None and task == person:
            raise ValueError(
                f"task and person both name the column {names[task]!r}. If each person "
                "has one task, their tastes cannot be told apart: pass person=None."
            )
        attributes = [i for i in range(len(names)) if i not in (task, person)]
        if not attributes:
            raise ValueError(
                "X has no column besides task and person. Add the options' attributes, "
                "or a column of text that names each option."
            )
        return cls(names, task, person, attributes)

    def tasks(self, columns: list) -> Tasks:
        """Group the rows."""
        task, person = (self._labels(columns, at) for at in (self.task, self.person))
        return Tasks.of(task, person, len(columns[0]))

    def random(self, random: Any) -> list[bool]:
        """Tell which attributes, and last an added constant, differ among people."""
        if isinstance(random, str) and random == "all":
            return [self.person is not None] * (len(self.attributes) + 1)
        if not is_list_like(random):
            raise ValueError(
                f"random must be 'all' or a list of columns of X; got {random!r}."
            )
        keys = [key for key in random if key not in (NONE, INTERCEPT)]
        places = [find_column(key, self.names, "Each entry of random") for key in keys]
        if wrong := [self.names[i] for i in places if i not in self.attributes]:
            raise ValueError(
                f"random lists {listing(wrong)}, but task and person are not features. "
                "Leave them out."
            )
        if len(random) and self.person is None:
            raise ValueError(
                "random lists features whose coefficients differ among people, but "
                "person is None. Name the column that says who answered."
            )
        return [i in places for i in self.attributes] + [len(keys) < len(random)]

    def as_market(self, X: Any, coding: Coding) -> Any:
        """Complete a table of products with the columns that mean nothing there."""
        X, named = as_pandas(X), [*self.names] != [*range(len(self.names))]
        if not isinstance(X, pd.DataFrame) or not named:
            X = pd.DataFrame(X)
            if X.shape[1] not in (len(self.names), len(self.attributes)):
                raise ValueError(
                    f"X must have the {len(self.attributes)} attributes as columns, or "
                    f"all {len(self.names)} columns of fit; got {X.shape[1]}."
                )
            full = X.shape[1] == len(self.names)
            X = X.set_axis(self.names if full else self.names[self.attributes], axis=1)
        needed = self.names[self.attributes][coding.active]
        if lacking := [name for name in needed if name not in X.columns]:
            raise ValueError(f"X lacks the attributes {listing(lacking)}. Add them.")
        if not len(X):
            raise ValueError("X has no rows. Pass one for each product on offer.")
        X = X.reindex(columns=pd.Index(self.names, tupleize_cols=False), fill_value=0)
        if self.person is not None:
            X.isetitem(self.person, 0)
        return X

    def _labels(self, columns: list, place: int | None) -> Labels | None:
        if place is None:
            return None
        labels = Labels.read(columns[place])
        if len(rows := labels.missing()):
            raise ValueError(
                f"Column {self.names[place]!r} of X is NaN or blank in rows "
                f"{listing(rows)}, but each row must say where it belongs. If only a "
                "task's first row is filled in, use .ffill()."
            )
        return labels


def warn_about_strangers(person: Labels, people: NDArray) -> None:
    """Notice known people whose labels have changed type, as 7 to "7"."""
    known = set(people)
    if new := [x for x in person.values if x not in known]:
        spelt = {str(x).strip() for x in people}
        if alike := plain(x for x in new if str(x).strip() in spelt).tolist():
            warn(
                f"The people {listing(alike, 5)} count as new, but differ only in type "
                "or in spaces from people in fit. Convert the column as it was there."
            )


def warn_about_survey_weights(owners: NDArray, weights: NDArray) -> None:
    """Notice weights that make a sample representative, given one for each task."""
    own = np.zeros(owners.max() + 1)
    own[owners] = weights
    if (weights % 1).any() and np.ptp(own) > 0 and (own[owners] == weights).all():
        warn(
            "sample_weight seems to say how many people each person stands for, but it "
            "counts repeats of a task by the same person. Fit without it, and pass the "
            "people's weights to shares, or average individual_coef_ with them."
        )


def find_column(key: Any, names: NDArray, parameter: str) -> int:
    """Return the place of the column that `parameter` gives by label or position."""
    if isinstance(key, Hashable) and not isinstance(key, bool):
        places = [place for place, name in enumerate(names) if name == key]
        if len(places) == 1:
            return places[0]
        if not places and isinstance(key, Integral) and 0 <= int(key) < len(names):
            return int(key)
    raise ValueError(
        f"{parameter} must name one column of X, by label or position; got {key!r}, "
        f"and the columns are {listing(names, 20)}. In a Pipeline, keep the names with "
        "set_output(transform='pandas')."
    )

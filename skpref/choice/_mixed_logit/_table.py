"""Reading a long table: its columns' roles, its tasks, and the answers to them."""

from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from skpref._data._columns import Labels, as_pandas, find_column, in_order, plain
from skpref._data._rows import group_rows
from skpref._validation import listing
from skpref.choice._model import find_labels, place_labels

# The names of the two constants that may be added to the features.
NONE, INTERCEPT = "(none)", "(intercept)"
BEST, PASSED, WORST = 1, 0, -1
_WORDS: dict[Any, int] = {
    **dict.fromkeys(["1", "yes", "true", "best"], BEST),
    **dict.fromkeys(["0", "no", "false"], PASSED),
    **dict.fromkeys(["-1", "worst"], WORST),
}
_CUT = (
    "If a splitter has cut tasks apart, use GroupKFold, with the people or the tasks "
    "as groups. learning_curve and the halving searches cut them even then, since they "
    "take subsets of rows: give the first train_sizes that end at whole tasks, without "
    "shuffle, and the others resource='n_iter'."
)
_RENUMBERED = (
    "For probabilities, cross_val_predict renumbers best-worst labels from 0, as "
    "voting and stacking do, which loses their meaning: loop over the folds instead."
)


class Roles(NamedTuple):
    """The names of all columns, and the places of those with each role."""

    names: NDArray
    task: int | None
    person: int | None
    attributes: list[int]
    traits: list[int]

    @classmethod
    def of(cls, task: Any, person: Any, traits: Any, names: NDArray) -> "Roles":
        """Check the three parameters against the names of X's columns."""
        task, person = (
            None if key is None else find_column(key, names, parameter)
            for key, parameter in ((task, "task"), (person, "person"))
        )
        if task is not None and task == person:
            raise ValueError(
                f"task and person both name the column {names[task]!r}. If each person "
                "has one task, their tastes cannot be told apart: pass person=None."
            )
        traits = [] if traits is None else traits
        if isinstance(traits, Mapping) or not is_list_like(traits):
            raise ValueError(f"traits must be a list of columns; got {traits!r}.")
        traits = sorted({find_column(x, names, "Each entry of traits") for x in traits})
        if task in traits or person in traits:
            raise ValueError("traits lists the column of task or person. Leave it out.")
        attributes = [i for i in range(len(names)) if i not in (task, person, *traits)]
        if not attributes:
            raise ValueError(
                "X has no column besides task, person and traits. Add the options' "
                "attributes, or a column of text that names each option."
            )
        return cls(names, task, person, attributes, traits)

    def tasks(self, columns: list) -> "Tasks":
        """Group the rows."""
        task, person = (self._labels(columns, at) for at in (self.task, self.person))
        tasks = Tasks.of(task, person, len(columns[0]))
        if task and len(tasks.examples) == len(tasks.numbers) > 1:
            raise ValueError(
                f"Every task has a single row. Column {self.names[self.task]!r} must "
                f"be the same for all the options that were shown together. {_CUT}"
            )
        return tasks

    def random(self, random: Any) -> list[bool]:
        """Tell which attributes, and last an added constant, differ among people."""
        if isinstance(random, str) and random == "all":
            return [self.person is not None] * (len(self.attributes) + 1)
        if isinstance(random, Mapping) or not is_list_like(random):
            raise ValueError(
                "random must be 'all' or a list of columns, whose coefficients are "
                f"then normal; got {random!r}. For a log-normal one, give its sign in "
                "signs, as in signs={'price': -1}."
            )
        keys = [key for key in random if key not in (NONE, INTERCEPT)]
        places = self._attributes(keys, "random")
        if len(random) and self.person is None:
            raise ValueError(
                "random lists features whose coefficients differ among people, but "
                "person is None. Name the column that says who answered."
            )
        return [i in places for i in self.attributes] + [len(keys) < len(random)]

    def signs(self, signs: Any) -> list[int]:
        """Return the sign of each attribute's coefficients, or 0 if it is free."""
        signs = {} if signs is None else signs
        if not isinstance(signs, Mapping) or not all(
            isinstance(x, Real) and x in (-1, 1) for x in signs.values()
        ):
            raise ValueError(
                "signs must map columns to -1 or 1, as in signs={'price': -1}; got "
                f"{signs!r}."
            )
        found = dict(zip(self._attributes(signs, "signs"), signs.values(), strict=True))
        return [int(found.get(i, 0)) for i in self.attributes]

    def as_market(self, X: Any, active: list[bool]) -> tuple[Any, list[int]]:
        """Complete a table of products with the columns that mean nothing there.

        Those are all but the attributes that are marked `active`. Also return the
        places of the traits that it had.
        """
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
        needed = self.names[self.attributes][active]
        if lacking := [name for name in needed if name not in X.columns]:
            raise ValueError(f"X lacks the attributes {listing(lacking)}. Add them.")
        if not len(X):
            raise ValueError("X has no rows. Pass one for each product on offer.")
        traits = [i for i in self.traits if self.names[i] in X.columns]
        X = X.reindex(columns=pd.Index(self.names, tupleize_cols=False), fill_value=0)
        if self.person is not None:
            X.isetitem(self.person, 0)
        return X, traits

    def _attributes(self, keys: Any, parameter: str) -> list[int]:
        places = [
            find_column(x, self.names, f"Each entry of {parameter}") for x in keys
        ]
        if wrong := [self.names[i] for i in places if i not in self.attributes]:
            raise ValueError(
                f"{parameter} lists {listing(wrong)}, but task, person and traits are "
                "not features. Leave them out."
            )
        return places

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


class Tasks(NamedTuple):
    """The number of each row's task, and one row of each task.

    `task` and `person` are those columns of X. Without `task`, each row is a task.
    For a forecast, `traits` holds those of each task's person, less the average.
    """

    numbers: NDArray
    examples: NDArray
    task: Labels | None
    person: Labels | None
    traits: Any = None

    @classmethod
    def of(cls, task: Labels | None, person: Labels | None, n_rows: int) -> "Tasks":
        """Group the rows that have the same person and task."""
        if task is None:
            return cls(np.arange(n_rows), np.arange(n_rows), task, person)
        examples, numbers = group_rows(*(x.codes for x in (person, task) if x))
        return cls(numbers, examples, task, person)

    def people(self, weights: NDArray) -> NDArray:
        """Return the sorted labels of those who answered in training data."""
        people = in_order(self.person.used(weights) if self.person else ())
        if len(people) == 1:
            raise ValueError(
                f"The column in person has the single value {people[0]!r}, so nothing "
                "shows how people differ. Name the column that says who answered or, "
                "for one person's choices, drop it and pass person=None."
            )
        return people

    def owners(self, people: NDArray) -> NDArray:
        """Return the place in `people` of each task's person, or -1.

        A label that was not there may differ only in type or spaces, as 7 and "7" do.
        """
        if self.person is None:
            return np.full(len(self.examples), -1)
        found, known = (
            plain(str(x).strip().removesuffix(".0") for x in labels)
            for labels in (self.person.values, people)
        )
        same, alike = self.person.among(people), Labels(self.person.codes, found)
        return np.where(same >= 0, same, alike.among(known))[self.examples]

    def varies(self, cells: NDArray) -> NDArray:
        """Tell for each row whether its cell differs from its task's example."""
        return cells != cells[self.examples][self.numbers]

    def varies_in_person(self, cells: NDArray) -> NDArray:
        """Do the same for a row of its person's. Without people, a task is a person."""
        if self.person is None:
            return self.varies(cells)
        examples, numbers = group_rows(self.person.codes)
        return cells != cells[examples][numbers]

    def by_size(self) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the tasks of each size, and their rows by (task, option).

        Without `task`, the second option is that of saying no, whose row is -1.
        """
        if self.task is None:
            yield self.numbers, np.c_[self.numbers, np.full(len(self.numbers), -1)]
            return
        order = np.argsort(self.numbers, kind="stable")
        sizes = np.bincount(self.numbers)
        starts = sizes.cumsum() - sizes
        for size in np.unique(sizes):
            tasks = np.flatnonzero(sizes == size)
            yield tasks, order[starts[tasks, None] + np.arange(size)]

    def table(self, marks: NDArray, rows: NDArray) -> NDArray:
        """Return the marks of some `rows` that `by_size` gave."""
        table = marks[rows]
        if self.task is None:
            table[:, 1] = BEST - table[:, 0]
        return table

    def answered(
        self, answers: "Answers", y: Any, weights: NDArray
    ) -> tuple["Tasks", NDArray, NDArray]:
        """Return the tasks that have some weight, their rows' marks, and those rows."""
        places = place_labels(y, weights, answers.labels, "Code them in the same way.")
        marks, rows = answers.marks[places], np.flatnonzero(weights)
        if (differs := self.varies(weights)).any():
            raise ValueError(
                "sample_weight differs among the rows of "
                f"{self._names(np.unique(self.numbers[differs]))}. A weight counts "
                "repeats of a whole task, so give all its rows the same."
            )
        task, person = (x and x._replace(codes=x.codes[rows]) for x in self[2:4])
        tasks = Tasks.of(task, person, len(rows))
        if task:
            tasks._check_marks(marks)
        if self.traits is not None:
            tasks = tasks._replace(
                traits=self.traits[self.numbers[rows[tasks.examples]]]
            )
        return tasks, marks, rows

    def _check_marks(self, marks: NDArray) -> None:
        """Refuse tasks that have no answer, or two chosen rows, or two worst."""
        n_best, n_worst = (np.bincount(self.numbers, marks == x) for x in (BEST, WORST))
        if len(tasks := np.flatnonzero(n_best + n_worst == 0)):
            raise ValueError(
                f"No row is chosen in {self._names(tasks)}. If nothing was chosen, add "
                "a row for 'none' to each task that offered it, or drop the unanswered "
                f"tasks. {_CUT}"
            )
        for counts, word in (n_best, "chosen"), (n_worst, "the worst"):
            if len(tasks := np.flatnonzero(counts > 1)):
                remedy = "Give each choice a task label of its own, or drop the task."
                if self.person is None:
                    remedy += (
                        " If task numbers restart for each person, name that column in "
                        "person; random=[] then gives one logit for everyone."
                    )
                if (
                    np.bincount(self.numbers) - n_best == 1
                ).all() and not n_worst.any():
                    remedy = f"If 0 marks the worst, pass y - 1. {_RENUMBERED}"
                raise ValueError(
                    f"More than one row is {word} in {self._names(tasks)}. {remedy}"
                )

    def _names(self, tasks: NDArray, limit: int = 5) -> str:
        names = []
        for row in self.examples[tasks[:limit]]:
            parts = (("task", self.task), ("person", self.person))
            words = (f"{word} {x.values[x.codes[row]]!r}" for word, x in parts if x)
            names.append(" of ".join(words))
        rest = f" and {len(tasks) - limit:,} more" if len(tasks) > limit else ""
        return ", ".join(names) + rest


class Answers(NamedTuple):
    """The labels of y, in order, and the mark that each stands for."""

    labels: NDArray
    marks: NDArray

    @classmethod
    def of(cls, y: Any, weights: NDArray, has_tasks: bool) -> "Answers":
        """Find the labels in training data."""
        labels = find_labels(y, weights, "Mark chosen rows with 1, and others with 0.")
        if not has_tasks and len(labels) != 2:
            count = "only one class" if len(labels) == 1 else "the labels"
            raise ValueError(
                f"Only binary classification is supported with task=None, but y has "
                f"{count} {listing(labels)}. Each row is then a yes-or-no choice. For "
                "choices among several rows, name the column that groups them in task."
            )
        words = (x.strip().casefold() if isinstance(x, str) else x for x in labels)
        marks = [_WORDS.get(x, x) for x in words] if has_tasks else [PASSED, BEST]
        if not {*marks} <= {BEST, PASSED, WORST} or len({*marks}) < len(marks):
            raise ValueError(
                f"y has the labels {listing(labels)}, but must be 1 for the chosen row "
                "of each task, -1 for the worst if that was asked, and otherwise 0. If "
                "y repeats the number of the chosen option, pass y == X[option]."
                + f" {_RENUMBERED}"
                * (labels.tolist() == [0, 1, 2])
            )
        return cls(labels, np.array(marks, np.int8))

    def places(self, marks: NDArray) -> NDArray:
        """Return the place of each mark's label. One that has none is the lowest."""
        table = np.full(3, self.marks.argmin())
        table[self.marks] = range(len(self.marks))
        return table[marks]

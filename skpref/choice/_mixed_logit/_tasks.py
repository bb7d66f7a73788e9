"""Which rows of a long table make one task, who faced it, and what they answered."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order, read_target
from skpref._data._rows import group_rows
from skpref._validation import listing

BEST, PASSED, WORST = 1, 0, -1
_WORDS = {
    **dict.fromkeys(["1", "yes", "true", "best"], BEST),
    **dict.fromkeys(["0", "no", "false"], PASSED),
    **dict.fromkeys(["-1", "worst"], WORST),
}


class Tasks(NamedTuple):
    """The number of each row's task, and one row of each task.

    `task` and `person` are those columns of X. Without `task`, each row is a task.
    """

    numbers: NDArray
    examples: NDArray
    task: Labels | None
    person: Labels | None

    @classmethod
    def of(cls, task: Labels | None, person: Labels | None, n_rows: int) -> "Tasks":
        """Group the rows that have the same person and task."""
        if task is None:
            return cls(np.arange(n_rows), np.arange(n_rows), task, person)
        examples, numbers = group_rows(*(x.codes for x in (person, task) if x))
        return cls(numbers, examples, task, person)

    def select(self, rows: NDArray) -> "Tasks":
        """Return the tasks of some rows."""
        task, person = (x and x._replace(codes=x.codes[rows]) for x in self[2:])
        return Tasks.of(task, person, len(rows))

    def owners(self, people: NDArray) -> NDArray:
        """Return the place in `people` of each task's person, or -1."""
        if self.person is None:
            return np.full(len(self.examples), -1)
        return self.person.among(people)[self.examples]

    def varies(self, cells: NDArray) -> NDArray:
        """Tell for each row whether its cell differs from its task's example."""
        return cells != cells[self.examples][self.numbers]

    def by_size(self) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield the tasks of each size, and their rows by (task, option).

        Without `task`, the second option is that of saying no, whose row is -1.
        """
        if self.task is None:
            yield self.numbers, np.c_[self.numbers, np.full(len(self.numbers), -1)]
            return
        order, sizes = (
            np.argsort(self.numbers, kind="stable"),
            np.bincount(self.numbers),
        )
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

    def check_weights(self, weights: NDArray) -> None:
        """Refuse a weight that is not that of a whole task."""
        if (differs := self.varies(weights)).any():
            raise ValueError(
                "sample_weight differs among the rows of "
                f"{self._names(np.unique(self.numbers[differs]))}. A weight counts "
                "repeats of a whole task, so give all its rows the same."
            )

    def check_marks(self, marks: NDArray) -> None:
        """Refuse tasks that do not have one chosen row, and at most one worst."""
        if self.task is None:
            return
        n_best, n_worst = (np.bincount(self.numbers, marks == x) for x in (BEST, WORST))
        if len(tasks := np.flatnonzero(n_best == 0)):
            raise ValueError(
                f"No row is chosen in {self._names(tasks)}. If a splitter has cut "
                "tasks apart, use GroupKFold, with the people or the tasks as groups. "
                "If nothing was chosen, add a row for 'none' to each task that offered "
                "it, or drop the unanswered tasks."
            )
        for counts, word in (n_best, "chosen"), (n_worst, "the worst"):
            if len(tasks := np.flatnonzero(counts > 1)):
                remedy = "Give each choice a task label of its own, or drop the task."
                if self.person is None:
                    remedy += (
                        " If task numbers restart for each person, name that column in "
                        "person; random=[] then gives one logit for everyone."
                    )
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
        labels = in_order(read_target(y, len(weights)).used(weights))
        if any(isinstance(label, float) and label % 1 for label in labels):
            raise ValueError(
                f"y has the continuous values {listing(labels)}, but must mark the "
                "chosen rows with 1 and the others with 0."
            )
        if not has_tasks:
            return cls(labels, _yes_and_no(labels))
        marks = [
            _WORDS.get(x.strip().casefold()) if isinstance(x, str) else x
            for x in labels
        ]
        if not {*marks} <= {BEST, PASSED, WORST} or len({*marks}) < len(marks):
            raise ValueError(
                f"y has the labels {listing(labels)}, but must be 1 for the chosen row "
                "of each task, -1 for the worst if that was asked, and otherwise 0. If "
                "y repeats the number of the chosen option, pass y == X[option]."
            )
        return cls(labels, np.array(marks, np.int8))

    def read(self, y: Any, weights: NDArray) -> NDArray:
        """Return the marks of the rows that have some weight."""
        target, rows = read_target(y, len(weights)), np.flatnonzero(weights)
        places = target.among(self.labels)[rows]
        if (places < 0).any():
            unknown = target.values[np.unique(target.codes[rows[places < 0]])]
            raise ValueError(
                f"y has the labels {listing(unknown)}, but those in fit were "
                f"{listing(self.labels)}. Code the answers in the same way."
            )
        return self.marks[places]

    def places(self, marks: NDArray) -> NDArray:
        """Return the place of each mark's label. One that has none is the lowest."""
        table = np.full(3, self.marks.argmin())
        table[self.marks] = range(len(self.marks))
        return table[marks]


def _yes_and_no(labels: NDArray) -> NDArray:
    if len(labels) < 2:
        raise ValueError(
            f"y has only one class, {labels[0]!r}. With task=None each row is a "
            "yes-or-no choice, and both answers must occur."
        )
    if len(labels) > 2:
        raise ValueError(
            f"Only binary classification is supported with task=None, but y has the "
            f"labels {listing(labels)}. For choices among several rows, name the "
            "column that groups them in task."
        )
    return np.array([PASSED, BEST], np.int8)

"""What is known of people, as numbers that shift the population's mean."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._data._columns import Labels, in_order, plain
from skpref._data._rows import group_rows
from skpref._data._units import pull_in_strays, unit_factors
from skpref._validation import listing, warn
from skpref.choice._mixed_logit._coding import Attribute, Coding
from skpref.choice._mixed_logit._table import Tasks

# A combination of standardised traits whose variance is below this never varies.
_NO_VARIANCE = 1e-10
_MOST_TRAITS = 100


class Traits(NamedTuple):
    """The traits' columns and levels, and the people in fit.

    A number is one coded trait, and so is each level of text. `people` has a row of
    them for each person, less `centre`, the average. If X does not name people, it has
    the distinct rows, and `counts` says how many tasks each stands for.
    """

    names: NDArray
    levels: list
    centre: NDArray
    people: NDArray
    counts: NDArray

    @classmethod
    def of(
        cls, traits: list[Attribute], tasks: Tasks, owners: NDArray, weights: NDArray
    ) -> tuple["Traits", NDArray]:
        """Learn the coding. Also return each task's row of `people`.

        `owners` and `weights` give each task's person and weight.
        """
        levels = [a.used(a.codes >= 0) if a.is_text else None for a in traits]
        blank = np.zeros(0)
        self = cls(plain(a.name for a in traits), levels, blank, blank, blank)
        if sum(widths := self.coding.widths) > _MOST_TRAITS:
            raise ValueError(
                f"There are {sum(widths):,} traits, counting each level of text, which "
                f"is more than the limit of {_MOST_TRAITS}. Drop some, or merge the "
                f"levels of {self.names[np.argmax(widths)]!r}."
            )
        _check(traits, tasks)
        keys = [] if tasks.person else [a.codes[tasks.examples] for a in traits]
        first, owners = group_rows(owners, *keys)
        counts = np.ones(len(first)) if tasks.person else np.bincount(owners, weights)
        table = self._code(traits, levels, tasks.examples[first])
        table = pull_in_strays(table.T, counts, self.coding.feature_names()).T
        centre = table[0] + counts @ (table - table[0]) / counts.sum()
        return self._replace(
            centre=centre, people=table - centre, counts=counts
        ), owners

    @property
    def coding(self) -> Coding:
        """The traits' names and levels, in the form of the attributes'."""
        return Coding(self.names, self.levels, [True] * len(self.names), None, None)

    def whitening(self) -> NDArray:
        """Return the matrix that makes `people` uncorrelated, with variances of 1.

        Levels keep one unit, so that their effects sum to zero.
        """
        coding = self.coding
        units = unit_factors(self.people.T, self.counts, coding.feature_names())
        units[np.repeat(coding.widths, coding.widths) > 1] = 1
        scaled = self.people * units * np.sqrt(self.counts / self.counts.sum())[:, None]
        variances, axes = np.linalg.eigh(scaled.T @ scaled)
        varies = variances > _NO_VARIANCE
        return units[:, None] * axes[:, varies] / np.sqrt(variances[varies])

    def read(self, columns: dict[Any, Any], tasks: Tasks, strict: bool) -> NDArray:
        """Return each task's coded traits less the average, and NaN for absent columns.

        Unless `strict`, a new level counts as the average: a fold may lack a rare one.
        """
        given = np.array([name in columns for name in self.names], bool)
        levels = [x for x, has in zip(self.levels, given, strict=True) if has]
        coding = self.coding._replace(names=self.names[given], levels=levels)
        coding = coding._replace(active=[True] * len(levels))
        traits = coding.read([columns[name] for name in coding.names])
        _check(traits, tasks)
        for a, known in zip(traits, levels, strict=True):
            if a.is_text and (new := {*a.used(a.codes >= 0)} - {*known}):
                message = (
                    f"The trait {a.name!r} has the levels {listing(in_order(new))}, "
                    f"but those in fit were {listing(known)}."
                )
                if strict:
                    raise ValueError(f"{message} Name one of those.")
                warn(f"{message} Such people are taken to be average in it.")
        table = np.full((len(tasks.examples), len(self.centre)), np.nan)
        coded = given.repeat(self.coding.widths)
        found = self._code(traits, levels, tasks.examples) - self.centre[coded]
        table[:, coded] = np.nan_to_num(found)
        return table

    def moves(self, segment: NDArray | None) -> NDArray:
        """Return what to add to `people` to make them members of a segment.

        The traits that it leaves open, as NaN, move by their regression on the others:
        if business travellers are richer, so is the segment of business travellers.
        """
        if segment is None:
            return 0 * self.people
        given = ~np.isnan(segment)
        scaled = self.people * np.sqrt(self.counts)[:, None]
        slopes = np.linalg.lstsq(scaled[:, given], scaled, _NO_VARIANCE)[0]
        return (segment[given] - self.people[:, given]) @ slopes

    @staticmethod
    def _code(traits: list[Attribute], levels: list, rows: NDArray) -> NDArray:
        """Return these rows' coded traits, with NaN for a level that is not known."""
        parts = [np.zeros((len(rows), 0))]
        for a, known in zip((a.select(rows) for a in traits), levels, strict=True):
            if known is None:
                parts.append(a.numbers()[:, None])
            else:
                places = Labels(a.codes, a.values).among(known)[:, None]
                parts.append(np.where(places < 0, np.nan, places == range(len(known))))
        return np.hstack(parts)


def _check(traits: list[Attribute], tasks: Tasks) -> None:
    """Refuse a trait that is blank, or that one person has two values of."""
    for a in traits:
        if len(rows := np.flatnonzero(a.codes < 0)):
            raise ValueError(
                f"The trait {a.name!r} is NaN or blank in rows {listing(rows)}. Fill "
                "in those cells, with a typical value or a level such as 'unknown'."
            )
        if len(rows := np.flatnonzero(tasks.varies_in_person(a.codes))):
            raise ValueError(
                f"The trait {a.name!r} varies within a "
                f"{'person' if tasks.person else 'task'}, as in rows {listing(rows)}. "
                "Give each one value, or take it out of traits and multiply it by the "
                "attributes that it affects."
            )

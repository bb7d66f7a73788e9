"""Which Mallows model is meant: its distance, and what a ballot leaves out."""

from typing import NamedTuple

from skpref._data._ballots import Ballots
from skpref._validation import check_option
from skpref.ranking._mallows._distances import DISTANCES, Distance


class Variant(NamedTuple):
    """A kind of distance, and whether a ballot is part of a hidden full ranking."""

    kind: type[Distance]
    hidden: bool

    @classmethod
    def of(cls, distance: str, unranked: str) -> "Variant":
        """Read an estimator's parameters."""
        check_option("distance", distance, DISTANCES)
        return cls(DISTANCES[distance], unranked == "hidden")

    @property
    def has_closed_form(self) -> bool:
        """Whether the likelihood needs only the number of voters for each pair."""
        return self.kind.by_pairs and not self.hidden

    def on(self, ballots: Ballots) -> "Variant":
        """Return the simplest variant that gives these ballots the same likelihood."""
        if not self.hidden or ballots.last:
            return self._replace(hidden=False)
        partial = (ballots.lengths < ballots.n_alternatives) & (ballots.n_blocks > 1)
        return self._replace(hidden=bool(partial.any()))

    def distance_for(self, ballots: Ballots) -> Distance:
        """Return the distance for the longest ranking behind these ballots."""
        full = ballots.last or self.hidden
        return self.kind.of(ballots.n_alternatives if full else ballots.lengths.max())

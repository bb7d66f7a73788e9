"""Documents as they were read: their bags, and what became of their words."""

from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import (
    Counts,
    Order,
)
from skpref.wmd._input._lexicon import (
    Lexicon,
    as_objects,
)
from skpref.wmd._input._masses import weigh


class Reading(NamedTuple):
    """Documents as bags, with the counts that they were made from."""

    bags: Bags
    counts: Counts
    found: NDArray  # Which of the counts' words have a vector.
    advice: str  # Why a document may have none.

    def nonempty_rows(self, consequence: str) -> NDArray:
        """Return the rows that have a known word, with one warning about the others."""
        lengths, argument = self.bags.lengths, self.counts.argument
        if len(empty := np.flatnonzero(lengths == 0)):
            argument.warn(
                f"{argument.rows(empty)} have no known word; {consequence}. "
                + self.advice
            )
        return np.flatnonzero(lengths)

    def order(self, rows: NDArray | None = None) -> Order | None:
        """Return the known words as written, which are these `rows` of the vectors."""
        if self.counts.order is None:
            return None
        numbers = np.full(len(self.found), -1)
        numbers[self.found] = np.arange(self.found.sum()) if rows is None else rows
        return self.counts.order.renumbered(numbers)

    def guessed(self, lexicon: Lexicon) -> dict:
        """Return the most alike known word for each whose vector was guessed."""
        if lexicon.spellings is None:
            return {}
        words = self.counts.words
        if not (words := list(compress(words, self.found & (lexicon.rows(words) < 0)))):
            return {}
        nearest = lexicon.guess(words).nearest
        return dict(zip(words, lexicon.words(nearest), strict=True))

    def unfamiliar_share(self, lexicon: Lexicon) -> NDArray:
        """Return the share of each document's words that training says nothing of.

        A word whose vector is guessed counts as far as the guess is not trusted, and
        one that only the embeddings know counts half.
        """
        counts, known = self.counts, self.found.astype(float)
        if counts.vectors is not None:
            known[:] = as_objects(counts.words) != counts.unknown_token
        elif (unseen := self.found & (lexicon.rows(counts.words) < 0)).any():
            known[unseen] = 0.5
            if lexicon.spellings is not None:
                words = list(compress(counts.words, unseen))
                known[unseen] = lexicon.guess(words).trust
        shares = weigh(counts, np.ones(len(known), bool), known[:, None], None)
        return 1 - shares.centroids()[:, 0]

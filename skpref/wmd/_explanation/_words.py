"""A document's words in the order they were written, and what they match."""

import re
import unicodedata

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref.wmd._input._pieces import whole_words

# A flag, a keycap, or a sign with its variation, skin tone and the signs joined to it.
_SIGN = r"[^\w\s][\ufe0e\ufe0f\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]*"
_SIGNS = re.compile(
    rf"[\U0001f1e6-\U0001f1ff]{{2}}|[\d#*]\ufe0f?\u20e3|{_SIGN}(?:\u200d{_SIGN})*"
)
# Two words are a match if they are nearer than this many times their vectors' length.
_NEAR = 0.9


def emoji_in(text: str) -> list[str]:
    """Return the distinct emoji and other pictures of a text."""
    return [
        sign
        for sign in dict.fromkeys(_SIGNS.findall(text))
        if unicodedata.category(sign[0]) in ("So", "Cn")
        or "\ufe0f" in sign
        or "\u20e3" in sign
    ]


class Wording:
    """A document's words as written, and the word that each slot of its bag is part of.

    A word that is written twice has one slot, so its places share the slot's mass.
    """

    def __init__(self, names: NDArray, written: list | None, tokens: bool) -> None:
        if tokens:
            self.names, self.owners = whole_words(names.tolist())
            self.written, self.places = self.names, np.arange(len(self.names))
        else:
            self.names, self.owners = names.tolist(), np.arange(len(names))
            self.written = self.names if written is None else written
            number = {name: place for place, name in enumerate(self.names)}
            self.places = np.array([number.get(w, -1) for w in self.written], int)

    def table(self, masses: NDArray) -> pd.DataFrame:
        """Return each written word with its share of the mass."""
        kept = self.owners >= 0
        totals = np.bincount(self.owners[kept], masses[kept], len(self.names) + 1)
        repeats = np.bincount(self.places + 1)[self.places + 1]
        mass = totals[self.places] / repeats
        return pd.DataFrame(
            {"word": pd.Series(self.written, dtype=object), "mass": mass}
        )

    def matched(
        self,
        source: "Wording",
        plan: NDArray,
        cost: NDArray,
        masses: NDArray,
        unit: float,
    ) -> pd.DataFrame:
        """Return `table`, with the near word of `source` that sends each the most."""
        shape = len(source.names) + 1, len(self.names) + 1  # The last is for markers.
        i, j = np.nonzero((plan > 0) & (cost < _NEAR * unit))
        sent, paid = np.zeros(shape), np.zeros(shape)
        cells = source.owners[i], self.owners[j]
        np.add.at(sent, cells, plan[i, j])
        np.add.at(paid, cells, plan[i, j] * cost[i, j])
        sent[-1] = 0
        best = sent.argmax(axis=0)[self.places]
        moved, names = sent[best, self.places], [*source.names, None]
        match = [names[row] if m else None for row, m in zip(best, moved, strict=True)]
        return self.table(masses).assign(
            match=pd.Series(match, dtype=object),
            distance=paid[best, self.places] / np.where(moved > 0, moved, np.nan),
        )

"""An explanation as a notebook shows it."""

from html import escape
from typing import Any

import numpy as np
from sklearn.utils import Bunch

# The notebook shows this many classes, and this many words of a document.
_MAX_CLASSES, _MAX_WORDS = 5, 300


class Explanation(Bunch):
    """The result of ``explain``, which a notebook shows as a table."""

    def _repr_html_(self) -> str:
        weighty = self.words["mass"].max() or 1
        words = [
            f'<span style="opacity:{0.55 + 0.45 * row.mass / weighty:.2f}" '
            f'title="{row.mass:.0%} of the text">{_text(row.word)}</span>'
            if row.mass
            else f"<s>{_text(row.word)}</s>"
            for row in self.words.head(_MAX_WORDS).itertuples()
        ]
        lines = {"Text": _sentence(words, len(self.words))}
        if self.prediction is not None:
            lines["Prediction"] = f"<b>{_label(self.prediction)}</b>"
        if self.probabilities is not None:
            likeliest = self.probabilities.sort_values(ascending=False, kind="stable")
            n_shown = max(_MAX_CLASSES, np.size(self.prediction))
            lines["Probabilities"] = ", ".join(
                f"{_text(name)} {chance:.1%}"
                for name, chance in likeliest.head(n_shown).items()
            )
        lines["Not seen before"] = ", ".join(
            f"{_text(word)} (most like {_text(like)})"
            for word, like in self.guessed.items()
        )
        lines["Ignored"] = ", ".join(map(_text, self.ignored))
        summary = "".join(
            f"<tr>{_cells([name], 'th')}{_cells([line])}</tr>"
            for name, line in lines.items()
            if line
        )
        # The classes keep a notebook from reading dollar signs as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table>{summary}</table>{self._neighbors()}</div>"
        )

    def _neighbors(self) -> str:
        if not len(self.indices):
            return "<p>No word is known, so there are no neighbours.</p>"
        head = ["Row", "Distance", "Label", "Neighbour, with its matches marked"]
        rows = []
        for place, table in enumerate(self.matches):
            words = [_marked(row) for row in table.head(_MAX_WORDS).itertuples()]
            label: Any = "" if self.labels is None else self.labels[place]
            if self.probabilities is not None and np.ndim(label):
                label = self.probabilities.index[label > 0]
            cells = [str(self.indices[place]), f"{self.distances[place]:.3f}"]
            rows.append([*cells, _label(label), _sentence(words, len(table))])
        if self.labels is None:
            for cells in head, *rows:
                del cells[2]
        body = "".join(f"<tr>{_cells(cells)}</tr>" for cells in rows)
        return f"<table><tr>{_cells(head, 'th')}</tr>{body}</table>"


def _text(value: Any) -> str:
    """Escape a user's text; half of a surrogate pair could not be saved."""
    plain = str(value).encode("utf-8", "replace").decode()
    return escape(plain)


def _label(value: Any) -> str:
    items = np.ravel(value)
    shown = [f"{x:.4g}" if items.dtype.kind == "f" else _text(x) for x in items]
    return ", ".join(shown) or "none"


def _marked(row: Any) -> str:
    if row.match is None:
        return _text(row.word)
    other = "" if row.match == row.word else f"<sub>{_text(row.match)}</sub>"
    return f'<mark title="distance {row.distance:.2f}">{_text(row.word)}</mark>{other}'


def _sentence(words: list[str], n_words: int) -> str:
    rest = f" and {n_words - len(words):,} more words" if n_words > len(words) else ""
    return " ".join(words) + rest


def _cells(cells: list[str], tag: str = "td") -> str:
    return "".join(
        f'<{tag} dir="auto" style="text-align:start">{cell}</{tag}>' for cell in cells
    )

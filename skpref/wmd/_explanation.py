"""Why documents are near: the moves of their words, and how those are shown."""

from html import escape
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._parallel import run_task
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._sentence_models import whole_words
from skpref.wmd._transport._costs import all_costs

# A smaller share of a document in the solver's plan is rounding, not a move.
_LEAST_MOVE = 1e-14
# Two words are a match if they are nearer than this many times their vectors' length.
_NEAR = 0.9
# The notebook shows this many classes, and this many words of a document.
_MAX_CLASSES, _MAX_WORDS = 5, 300


def transport(a: Bags, b: Bags, relaxed: bool = False) -> tuple[NDArray, NDArray]:
    """Return the mass that each word of one bag sends to each of another, and costs."""
    cost = all_costs(a.vectors[a.words], b.vectors[b.words])
    if relaxed:
        plan = _relaxed_plan(a.masses, b.masses, cost)
    else:
        plan = run_task(_optimal_plan, a.masses, b.masses, cost)
    return np.where(plan > _LEAST_MOVE, plan, 0), cost


def list_moves(
    plan: NDArray, cost: NDArray, a_words: NDArray, b_words: NDArray
) -> Bunch:
    """Return the distance and moves of a plan, given its rows' and columns' words."""
    i, j = np.nonzero(plan)
    flow = pd.DataFrame(
        {
            "source": a_words[i],
            "target": b_words[j],
            "mass": plan[i, j],
            "distance": cost[i, j],
            "cost": plan[i, j] * cost[i, j],
        }
    )
    flow = flow.sort_values("mass", ascending=False, kind="stable", ignore_index=True)
    return Bunch(distance=float(flow["cost"].sum()), flow=flow)


def _optimal_plan(a: NDArray, b: NDArray, cost: NDArray, stop: NDArray) -> NDArray:
    import ot

    scaled = cost / (cost.max() or 1)  # POT's tolerances are absolute.
    plan, log = ot.emd(a, b, scaled, numItermax=10**9, log=True)
    if log["warning"] is not None:
        raise RuntimeError(f"The transport solver found no optimum: {log['warning']}")
    return plan


def _relaxed_plan(a: NDArray, b: NDArray, cost: NDArray) -> NDArray:
    """Move each word to its nearest, in the direction in which that costs more."""
    plan = np.zeros_like(cost)
    if a @ cost.min(axis=1) >= b @ cost.min(axis=0):
        plan[np.arange(len(a)), cost.argmin(axis=1)] = a
    else:
        plan[cost.argmin(axis=0), np.arange(len(b))] = b
    return plan


class WrittenWords:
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
        source: "WrittenWords",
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

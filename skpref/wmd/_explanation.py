"""The reasons for an answer: how words move, what deleting each does, and a view."""

import re
from collections.abc import Callable, Iterable, Iterator
from html import escape
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._parallel import run_task
from skpref.wmd._heads import word_counts
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Counts, Order
from skpref.wmd._input._lexicon import as_objects
from skpref.wmd._input._reader import Reading
from skpref.wmd._input._sentence_models import whole_words
from skpref.wmd._search._index import Index
from skpref.wmd._search._queries import Matches, Request, search
from skpref.wmd._transport._costs import all_costs

# A smaller share of a document in the solver's plan is rounding, not a move.
_LEAST_MOVE = 1e-14
# Two words are a match if they are nearer than this many times their vectors' length.
_NEAR = 0.9
# How many words, labels and neighbours are shown, and characters of a line or a word.
_MAX_WORDS, _MAX_LABELS, _MAX_NEIGHBORS, _LINE, _WORD = 6, 4, 3, 160, 40
# The bytes of HTML for the text, and for each neighbour.
_TEXT_BYTES, _NEIGHBOR_BYTES = 12_000, 2500
# The text's strongest words are coloured, down to this share of the very strongest.
_MAX_COLORED, _FAINTEST = 25, 0.05
_MARKUP = re.compile(r"</?[A-Za-z][^<>]{0,200}>|&#?\w+;")
# The copies that lack the heaviest words are searched for, until their words times
# ``k + 4`` add up to this. That takes some 20 ms among 10,000 messages, and covers all
# copies of a text of 18 distinct words at ``k=3``, or of 10 at ``k=20``.
_SEARCH_BUDGET = 2500
# For the others, the distances to the whole document's neighbours are corrected to
# first order. One may take another's place, so at least this many are considered.
_LEAST_CANDIDATES = 8
# All copies together have at most this many words, so one of over 1,024 distinct words
# loses only its heaviest in turn.
_MAX_CELLS = 2**20


class Transport(NamedTuple):
    """The mass that each word of one bag sends to each of another, and the costs."""

    plan: NDArray
    cost: NDArray
    slopes: NDArray  # Of the distance, by the mass of each word of the first bag.


def transport(a: Bags, b: Bags, relaxed: bool = False) -> Transport:
    """Move one bag onto another at the least cost."""
    cost = all_costs(a.vectors[a.words], b.vectors[b.words])
    if relaxed:
        plan, slopes = _relaxed_plan(a.masses, b.masses, cost)
    elif cost.size < 10_000:  # Over before a thread, which lets Ctrl-C in, has started.
        plan, slopes = _optimal_plan(a.masses, b.masses, cost)
    else:
        plan, slopes = run_task(_optimal_plan, a.masses, b.masses, cost)
    return Transport(np.where(plan > _LEAST_MOVE, plan, 0), cost, slopes)


def list_moves(
    transports: list[Transport], a_words: NDArray, others: list[NDArray]
) -> list[Bunch]:
    """Return each distance and its moves, given the words of one bag and the others."""
    tables = []
    for (plan, cost, _), b_words in zip(transports, others, strict=True):
        i, j = np.argwhere(plan)[np.argsort(-plan[plan > 0], kind="stable")].T
        moves = {"source": a_words[i], "target": b_words[j], "mass": plan[i, j]}
        tables.append(moves | {"distance": cost[i, j], "cost": plan[i, j] * cost[i, j]})
    return [
        Bunch(distance=float(table["cost"].sum()), flow=flow)
        for table, flow in zip(tables, frames(tables), strict=True)
    ]


def frames(tables: list[dict[str, NDArray]]) -> list[pd.DataFrame]:
    """Make DataFrames of like columns. To cut up one is five times as fast as many."""
    if not tables:
        return []
    joined = {name: np.concatenate([t[name] for t in tables]) for name in tables[0]}
    whole = pd.DataFrame({n: pd.Series(c, dtype=c.dtype) for n, c in joined.items()})
    edges = np.cumsum([0, *(len(table["mass"]) for table in tables)])
    return [whole.iloc[a:b].reset_index(drop=True) for a, b in pairwise(edges)]


def _optimal_plan(a: NDArray, b: NDArray, cost: NDArray, stop: Any = None) -> tuple:
    import ot

    scale = cost.max() or 1  # POT's tolerances are absolute.
    spared = {"center_dual": False, "check_marginals": False}
    plan, log = ot.emd(a, b, cost / scale, 10**9, log=True, **spared)
    if log["warning"] is not None:
        raise RuntimeError(f"The transport solver found no optimum: {log['warning']}")
    return plan, scale * log["u"]


def _relaxed_plan(a: NDArray, b: NDArray, cost: NDArray) -> tuple:
    """Move each word to its nearest, in the direction in which that costs more."""
    plan = np.zeros_like(cost)
    if a @ cost.min(axis=1) >= b @ cost.min(axis=0):
        plan[np.arange(len(a)), cost.argmin(axis=1)] = a
        return plan, cost.min(axis=1)
    plan[cost.argmin(axis=0), np.arange(len(b))] = b
    return plan, np.zeros(len(a))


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

    def totals(self, masses: NDArray) -> NDArray:
        """Return the mass of each of `names`, and then a zero."""
        kept = self.owners >= 0
        return np.bincount(self.owners[kept], masses[kept], len(self.names) + 1)

    def table(self, masses: NDArray) -> dict[str, NDArray]:
        """Return each written word with its share of the mass."""
        repeats = np.bincount(self.places + 1)[self.places + 1]
        mass = self.totals(masses)[self.places] / repeats
        return {"word": as_objects(self.written), "mass": mass}

    def matched(
        self, source: "WrittenWords", moves: Transport, masses: NDArray, unit: float
    ) -> dict[str, NDArray]:
        """Return `table`, with the near word of `source` that sends each the most."""
        plan, cost, _ = moves
        shape = len(source.names) + 1, len(self.names) + 1  # The last is for markers.
        i, j = np.nonzero((plan > 0) & (cost < _NEAR * unit))
        sent, paid = np.zeros(shape), np.zeros(shape)
        cells = source.owners[i], self.owners[j]
        np.add.at(sent, cells, plan[i, j])
        np.add.at(paid, cells, plan[i, j] * cost[i, j])
        sent[-1] = 0
        best = sent.argmax(axis=0)[self.places]
        moved = sent[best, self.places]
        match = np.where(moved > 0, as_objects([*source.names, None])[best], None)
        distance = paid[best, self.places] / np.where(moved > 0, moved, np.nan)
        return self.table(masses) | {"match": match, "distance": distance}


class Explanation(Bunch):
    """The result of ``explain``, which prints as a summary and has a notebook view."""

    def __repr__(self) -> str:
        lines = [f"Text: {self._text()[:_LINE]}"]
        lines += [f"{name}: {line}" for name, line in self._summary()]
        for heading, table in self._nearest():
            best = table.dropna().sort_values("mass", ascending=False, kind="stable")
            pairs = dict.fromkeys(
                row.word if row.match == row.word else f"{row.match} ~ {row.word}"
                for row in best.itertuples()
            )
            lines.append(f"{heading}: {' '.join(map(str, table.word))}")
            lines.append(f"    matches: {_listed([*pairs][:_MAX_WORDS]) or 'none'}")
        return "\n".join(_plain(line, _LINE) for line in lines)

    def _repr_html_(self) -> str:
        rows = [("Text", _joined(self._colored(), "", _TEXT_BYTES))]
        rows += [(name, _html(line, _LINE)) for name, line in self._summary()]
        for heading, table in self._nearest():
            words = map(_marked, table.itertuples())
            rows.append((heading, _joined(words, " ", _NEIGHBOR_BYTES)))
        cell = 'dir="auto" style="text-align:start"'
        body = "".join(
            f"<tr><th {cell}>{_html(name, _LINE)}</th><td {cell}>{line}</td></tr>"
            for name, line in rows
        )
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><table>{body}</table></div>'

    def _text(self) -> str:
        return self.text or " ".join(map(str, self.words.word))

    def _summary(self) -> list[tuple[str, str]]:
        """Return the headings and plain lines that both views show."""
        lines = []
        if self.prediction is not None:
            lines.append(("Answer", self._named(self.prediction)))
        if self.probabilities is not None:
            others = self.probabilities.drop(np.ravel(self.prediction))
            if others.max() > 1e-15:
                lines.append(("Runner-up", self._named(others.idxmax())))
            elif len(others):
                lines.append(("Runner-up", "none has a vote"))
        for name, column in self._reasons().items():
            for side, sign in ("For", 1), ("Against", -1):
                top = sign * (sign * column[sign * column > 0]).nlargest(_MAX_WORDS)
                words = (f"{word} {value:+.2g}" for word, value in top.items())
                lines.append((f"{side} {name}".strip(), ", ".join(words)))
        guessed = (f"{word} (most like {like})" for word, like in self.guessed.items())
        lines.append(("Not seen before", _listed(guessed)))
        lines.append(("Unknown", _listed(self.unknown)))
        lines.append(("Ignored", _listed(self.ignored)))
        if tags := dict.fromkeys(_MARKUP.findall(self.text or "")):
            lines.append(("Markup, read like other text", _listed(tags)))
        if not len(self.indices):
            cause = "No word is known" if len(self.words) else "The text has no words"
            rests = ", and the answer rests on the training labels alone"
            rests = "" if self.prediction is None else rests
            lines.append(("Note", f"{cause}, so there are no neighbours{rests}."))
        return [(name, line) for name, line in lines if line]

    def _named(self, answer: Any) -> str:
        """Return labels with their probabilities, or else amounts."""
        if self.probabilities is None:
            return _listed(f"{amount:.4g}" for amount in np.ravel(answer))
        chances = self.probabilities.loc[np.ravel(answer)]
        return _listed(f"{name} ({p:.1%})" for name, p in chances.items()) or "none"

    def _reasons(self) -> dict[Any, pd.Series]:
        """Return the contributions to show, for each of the likeliest labels."""
        table = self.contributions
        if not isinstance(table, pd.DataFrame):
            return {} if table is None else {"": table}
        names = table.columns
        if self.probabilities is not None:
            names = self.probabilities.nlargest(max(len(self.prediction), 1)).index
        return {name: table[name] for name in names[:_MAX_LABELS]}

    def _nearest(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield a heading for each of the nearest documents, and its matches."""
        for place, table in enumerate(self.matches[:_MAX_NEIGHBORS]):
            heading = f"Row {self.indices[place]} at {self.distances[place]:.3f}"
            if self.labels is not None:
                label = self.labels[place]
                if self.probabilities is None:
                    label = [f"{amount:.4g}" for amount in np.ravel(label)]
                elif np.ndim(label):
                    label = self.probabilities.index[label > 0]
                heading += f" ({_listed(np.ravel(label)) or 'none'})"
            yield heading, table

    def _colored(self) -> Iterator[str]:
        """Yield the text in pieces: words for the answer in blue, against in orange."""
        text, marks, patterns = self._text()[:_TEXT_BYTES], [], []
        for column in list(self._reasons().values())[:1]:
            sizes = column.abs() / (column.abs().max() or 1)
            for word, size in sizes[sizes > _FAINTEST].nlargest(_MAX_COLORED).items():
                color = "0,120,255" if column[word] > 0 else "255,110,0"
                style = f"background:rgba({color},{0.1 + size / 2:.2f})"
                marks.append(f'<span style="{style}" title="{column[word]:+.2g}">')
                # An emoji, or a word of a script without spaces, has no boundaries.
                whole = rf"\b{(bare := re.escape(str(word)))}\b"
                patterns.append(f"({whole if re.search(whole, text, re.I) else bare})")
        for piece in re.finditer("|".join([*patterns, "."]), text, re.I | re.S):
            shown, found = _html(piece[0]), piece.lastindex
            yield f"{marks[found - 1]}{shown}</span>" if found else shown


def _plain(value: Any, width: int) -> str:
    """Cut a user's text to one short line that a terminal or a file can take."""
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f]", " ", str(value))
    text = text if len(text) <= width else f"{text[: width - 3]}..."
    return text.encode("utf-8", "replace").decode()  # Half of a surrogate pair.


def _html(value: Any, width: int = _WORD) -> str:
    return escape(_plain(value, width))


def _listed(items: Iterable) -> str:
    words = [*map(str, items)]
    rest = f" and {len(words) - _MAX_WORDS:,} more" * (len(words) > _MAX_WORDS)
    return ", ".join(words[:_MAX_WORDS]) + rest


def _marked(row: Any) -> str:
    if row.match is None:
        return _html(row.word)
    other = "" if row.match == row.word else f"<sub>{_html(row.match)}</sub>"
    return f"<mark>{_html(row.word)}</mark>{other}"


def _joined(pieces: Iterable[str], gap: str, n_bytes: int) -> str:
    """Join as many pieces of HTML as fit."""
    kept: list[str] = []
    for piece in pieces:
        if (n_bytes := n_bytes - len(piece.encode()) - len(gap)) <= 0:
            return gap.join([*kept, "..."])
        kept.append(piece)
    return gap.join(kept)


class Deletions:
    """Copies of a document: the whole, and then one without each of `words`.

    `transport` solves the whole document against one of the index's.
    """

    def __init__(
        self,
        reading: Reading,
        source: WrittenWords,
        request: Request,
        transport: Callable[[int], Transport],
    ) -> None:
        bag, counts = reading.bags, word_counts(reading.counts)
        names = source.names if counts is None else counts.words
        mass = dict(zip(source.names, source.totals(bag.masses), strict=False))
        names = sorted(names, key=lambda word: -mass.get(word, 0))
        most = _MAX_CELLS // max(len(names), 1)
        self.words, self.untried = names[:most], names[most:]
        self._request, self._transport = request, transport
        self._n_searched = _SEARCH_BUDGET // (((request.k or 1) + 4) * len(names) or 1)
        known = reading.known[reading.found][bag.words]
        owners = np.append(self._copies_without(source.names), -1)[source.owners]
        kept = self._kept(owners)
        kept[~(kept & known).any(axis=1)] = False  # Such a copy counts as empty.
        self._masses = kept * bag.masses
        self._masses /= np.where(kept, self._masses.sum(axis=1, keepdims=True), 1)
        starts, slots = _compressed(kept)
        bags = Bags(bag.vectors, starts, bag.words[slots], self._masses[kept])
        counts = reading.counts if counts is None else self._counts(counts)
        self.reading = reading._replace(bags=bags, counts=counts)

    def nearest(
        self, index: Index, k: int, found: Matches | None = None
    ) -> tuple[NDArray, NDArray]:
        """Return tables of each copy's `k` nearest distances and training rows.

        `found` holds the whole document's voters. A search for others only breaks ties,
        so it gets a third of the budget and of the candidates.
        """
        bags, request = self.reading.bags, self._request._replace(k=k)
        n, asked = bags.n_documents, np.flatnonzero(bags.lengths)
        distances, rows = np.full((n, k), np.inf), np.full((n, k), -1)
        parts = 3 if found is None else 1
        most, wider = self._n_searched // parts, _LEAST_CANDIDATES // parts
        if len(asked) > most + 1:
            rest, asked = np.delete(asked, slice(1, most + 1)), asked[1 : most + 1]
            wider = min(wider, request.m or index.n_rows, index.n_rows)
            if found is None or wider > k:
                whole, wanted = bags.select(rest[:1]), request._replace(k=max(wider, k))
                found, _ = search(whole, index, wanted, 1, False)
            slopes = [self._transport(d).slopes for d in index.documents_at(found.rows)]
            changes = (self._masses[rest] - self._masses[0]) @ np.transpose(slopes)
            estimates = np.maximum(found.distances + changes, 0)
            order = estimates.argsort(axis=1, kind="stable")[:, :k]
            distances[rest] = np.take_along_axis(estimates, order, 1)
            rows[rest] = found.rows[order]
        if len(asked):
            found, _ = search(bags.select(asked), index, request, 1, False)
            distances[asked], rows[asked] = found.tables(k)
        return distances, rows

    def _copies_without(self, names: list) -> NDArray:
        """Return the copy that lacks each of `names`, or -1."""
        copies = {word: copy for copy, word in enumerate(self.words, 1)}
        return np.array([copies.get(name, -1) for name in names], np.int64)

    def _kept(self, copies: NDArray) -> NDArray:
        """Mark what each copy keeps of some items, given the copy that lacks each."""
        return copies != np.arange(len(self.words) + 1)[:, None]

    def _counts(self, counts: Counts) -> Counts:
        """Return the words of each copy, which the learned vote's wording reads."""
        copies, order = self._copies_without(counts.words), counts.order
        if order is not None:
            starts, places = _compressed(self._kept(copies[order.words]))
            order = Order(starts, order.words[places])
        starts, cells = _compressed(self._kept(copies[counts.columns]))
        columns, values = counts.columns[cells], counts.values[cells]
        return counts._replace(
            starts=starts, columns=columns, values=values, order=order
        )


def _compressed(marks: NDArray) -> tuple[NDArray, NDArray]:
    """Return where each row's marks start, and the column of each mark."""
    return np.append(0, marks.sum(axis=1).cumsum()), marks.nonzero()[1]

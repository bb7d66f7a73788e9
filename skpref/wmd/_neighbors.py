"""What the neighbour estimators share: searches of the index, and their vote."""

from collections.abc import Callable
from functools import cache
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._validation import check_integer, check_option, check_real
from skpref.wmd._base import reads_state
from skpref.wmd._explanation import (
    Deletions,
    Explanation,
    WrittenWords,
    frames,
    list_moves,
    transport,
)
from skpref.wmd._indexed import IndexedEstimator
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Order, as_collection, n_rows
from skpref.wmd._input._lexicon import as_objects
from skpref.wmd._input._reader import MAX_WORDS, Reading
from skpref.wmd._input._text import emoji_in
from skpref.wmd._search._queries import Matches, Request, search

_NO_NEIGHBORS = "they have no neighbours"


class NeighborsEstimator(IndexedEstimator):
    """Finds the nearest training documents, and explains them."""

    @reads_state
    def kneighbors(
        self,
        X: Any = None,
        k: int | None = None,
        return_distance: bool = True,
        *,
        return_stats: bool = False,
    ) -> Any:
        """Find the nearest training documents, nearest first.

        Equal distances go to the lower training index. A query with no known word
        gets the index -1 and an infinite distance, with a warning.

        Parameters
        ----------
        X : documents, default=None
            The queries. With None, each training document is a query and is not its
            own neighbour; one that was removed has none.
        k : int, default=None
            The number of neighbours; None means the estimator's `k`.
        return_distance : bool, default=True
            Whether to return the distances.
        return_stats : bool, default=False
            Whether to return how many pairs each stage ruled out.

        Returns
        -------
        distances : ndarray of shape (n_queries, k)
            Only if `return_distance`.
        indices : ndarray of shape (n_queries, k)
            Rows of the training data.
        stats : dict
            Only if `return_stats`. The numbers of pairs ruled out by ``"prefetch"``,
            ``"rwmd_one_sided"``, ``"rwmd"``, ``"dual"`` and ``"sinkhorn"``, the number
            ``"solved"`` exactly, and the number ``"identical"`` to another pair. They
            add up to all pairs of usable documents.
        """
        found = self._nearest(self._queries(X), k, f"{_NO_NEIGHBORS} (index -1)")
        return _chosen(found, return_distance, return_stats)

    @reads_state
    def radius_neighbors(
        self,
        X: Any = None,
        radius: float | None = None,
        return_distance: bool = True,
        *,
        return_stats: bool = False,
    ) -> Any:
        """Find all training documents within a distance, nearest first.

        The search is exact: `m` does not apply. Equal distances go to the lower
        training index. A query with no known word has no neighbours, with a warning.

        Parameters
        ----------
        X : documents, default=None
            The queries. With None, each training document is a query and is not its
            own neighbour.
        radius : float
            The greatest distance, itself included. Only an estimator that has a
            `radius` of its own may leave it out.
        return_distance : bool, default=True
            Whether to return the distances.
        return_stats : bool, default=False
            Whether to return how many pairs each stage ruled out.

        Returns
        -------
        distances : ndarray of shape (n_queries,), holding arrays
            Only if `return_distance`.
        indices : ndarray of shape (n_queries,), holding arrays
            Rows of the training data.
        stats : dict
            Only if `return_stats`; as in :meth:`kneighbors`.

        Raises
        ------
        MemoryError
            If a sample of the pairs shows that the result cannot fit in memory.
        """
        found, stats = self._within(self._queries(X), radius)
        distances, rows = (
            as_objects(np.split(array, found.starts[1:-1]))
            for array in (found.distances, found.rows)
        )
        return _chosen((distances, rows, stats), return_distance, return_stats)

    @reads_state
    def explain(self, document: Any) -> Bunch:
        """Show one document's answer, the words behind it, and its neighbours.

        The result prints as a summary, and a notebook colours the words of the text.

        Parameters
        ----------
        document : str, list of str, 2-D array or matrix row
            One document, in the form of the training documents.

        Returns
        -------
        Bunch
            prediction, probabilities
                Those of ``predict`` and, as a Series, ``predict_proba``; None if the
                estimator has none. With several labels, the prediction lists them.
            contributions
                A Series by word, largest first: how far the answer's probability, or
                the predicted amount, falls if the word is deleted. With several labels
                or outputs, a DataFrame with a column for each. None for a transformer.
                A plain vote adds a hundredth of the fall in its lead, to rank the
                words that change no vote. In a long text, the distances without a
                light word are approximate; beyond 1,024 words, the lightest get NaN.
            text
                The document, if it is a string.
            indices, distances, labels
                Those of :meth:`kneighbors`, and the neighbours' `y` (None for a
                transformer). A document with no known word has no neighbours.
            flows
                A result like that of :func:`word_flow` for each neighbour, under this
                model's vectors and masses.
            words, matches
                A DataFrame of the document's words as written, with the ``mass`` of
                each, and one for each neighbour. Those also name the ``match``, the
                near word of the document that sends most to it, and its ``distance``.
                Word pieces are joined.
            guessed
                For each word whose vector comes from its spelling, the training word
                that is spelt most alike.
            unknown, ignored
                The words of which the model knows nothing; and the words and emoji
                that add nothing to any distance.
        """
        index, lexicon = self._fitted_index(), self._lexicon()
        reading, text = self._read_one(document)
        k = self._n_voters()
        found, _ = self._search(reading, self._k_request(k), _NO_NEIGHBORS)
        bag, counts, tokens = reading.bags, reading.counts, lexicon.tokens is not None
        names = as_objects(counts.words)[reading.found][bag.words]
        written = None
        if counts.order is not None:
            written = [counts.words[word] for word in counts.order.words]
            if text is not None:  # With its stop words.
                written = self._reader.analyzer(stop_words=None)(text)
        source, matches = WrittenWords(names, written, tokens), []

        @cache
        def moves_to(place: int) -> Any:
            other = index.documents.select(np.array([place]))
            return transport(bag, other, self.algorithm == "rwmd")

        places = index.documents_at(found.rows)
        near = index.documents.select(places)
        their_names = np.split(lexicon.words(near.words), near.starts[1:])[:-1]
        for row, place, others in zip(found.rows, places, their_names, strict=True):
            other = index.documents.select(place[None])
            target = WrittenWords(others, self._written(row, other, others), tokens)
            unit = np.linalg.norm(other.vectors[other.words], axis=1).mean()
            matches.append(target.matched(source, moves_to(place), other.masses, unit))
        unknown = list(compress(counts.words, ~reading.known))
        read, spelt = set(names), " ".join(map(str, source.names))
        emoji = [sign for sign in emoji_in(text or "") if sign[0] not in spelt]
        unread = [*counts.words, *sorted(written or []), *emoji]
        answer = {"prediction": None, "probabilities": None, "contributions": None}
        if isinstance(self, VotingEstimator):
            answer |= self._answer(reading, *found.tables(k))
            copies = Deletions(reading, source, self._k_request(k), moves_to)
            words = [*source.written, *(() if tokens else counts.words)]
            answer["contributions"] = self._contributions(copies, found, words)
        return Explanation(
            text=text,
            indices=found.rows,
            distances=found.distances,
            labels=self._labels_of(found.rows),
            flows=list_moves([*map(moves_to, places)], names, their_names),
            unknown=unknown,
            ignored=[word for word in dict.fromkeys(unread) if word not in read],
            guessed=reading.guessed(lexicon),
            words=frames([source.table(bag.masses)])[0],
            matches=frames(matches),
            **answer,
        )

    def _n_voters(self) -> int:
        """Return the number of neighbours on which an answer rests."""
        return max(min(self.k, self._fitted_index().n_rows), 1)

    def _written(self, row: int, bag: Bags, names: NDArray) -> list | None:
        """Return the known words of a training row in their order, if that is kept."""
        if self._order is None:
            return None
        name_of = dict(zip(bag.words.tolist(), names, strict=True))
        written = Order(*self._order).select(np.array([row])).words
        return [name_of[word] for word in written.tolist()]

    def _labels_of(self, rows: NDArray) -> NDArray | None:
        """Return the `y` of these training rows, if it is kept."""
        return None

    def _queries(self, X: Any) -> Reading | None:
        """Read documents to search for; None stands for the training documents."""
        self._fitted_index()
        return None if X is None else self._read(X)

    def _k_request(self, k: int | None) -> Request:
        k = check_integer("k", self.k if k is None else k, 1)
        return Request(self.algorithm, k, self.m)

    def _nearest(
        self, X: Reading | None, k: int | None, consequence: str, searcher: Any = None
    ) -> tuple[NDArray, NDArray, dict[str, int]]:
        """Return tables of the `k` nearest distances and rows, and the stats."""
        request = self._k_request(k)
        found, stats = self._search(X, request, consequence, searcher)
        return *found.tables(request.k), stats

    def _within(
        self, X: Reading | None, radius: float | None
    ) -> tuple[Matches, dict[str, int]]:
        radius = getattr(self, "radius", None) if radius is None else radius
        if radius is None:
            raise TypeError("radius_neighbors needs a radius, such as radius=0.5.")
        request = Request(
            self.algorithm, radius=check_real("radius", radius, 0, np.inf)
        )
        return self._search(X, request, _NO_NEIGHBORS)

    def _search(
        self,
        X: Reading | None,
        request: Request,
        consequence: str,
        searcher: Any = None,
    ) -> tuple[Matches, dict[str, int]]:
        """Search for documents; `consequence` is what befalls empty ones."""
        index, queries = self._fitted_index(), None
        if X is None:
            rows, n_queries = index.all_rows()[0], self.n_samples_fit_
        else:
            rows, n_queries = X.nonempty_rows(consequence), X.bags.n_documents
            queries = X.bags.nonempty()
        available = index.n_rows - (X is None)
        if request.k is not None and available < request.k:
            raise ValueError(
                f"k={request.k} neighbours are wanted, but only {available} usable "
                f"training documents are available (n_samples={self.n_samples_fit_}; "
                "removed ones and those with no known word do not count). Lower k or "
                "add documents."
            )
        found, stats = (searcher or self._searcher())(
            queries, index, request, n_jobs=self.n_jobs, verbose=self.verbose
        )
        return found.among(rows, n_queries), stats

    def _searcher(self) -> Callable[..., tuple[Matches, dict[str, int]]]:
        return search


def _chosen(found: tuple, return_distance: bool, return_stats: bool) -> Any:
    """Return those of the distances, rows and stats that were asked for."""
    results = found[not return_distance : 3 if return_stats else 2]
    return results if len(results) > 1 else results[0]


class VotingEstimator(NeighborsEstimator):
    """Predicts from the labels of the `k` nearest training documents."""

    _WEIGHTS: tuple[str, ...] = ("distance", "uniform")

    def __init__(
        self,
        k: int = 3,
        *,
        m: int | None = None,
        algorithm: str = "prefetch_and_prune",
        embeddings: Any = None,
        supervised: bool | str = "auto",
        normalize: bool = True,
        mass: str = "count",
        use_idf: bool = False,
        weights: str = "distance",
        lowercase: bool = True,
        stop_words: Any = "auto",
        token_pattern: str = "auto",
        max_words: int = MAX_WORDS,
        memory: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.k = k
        self.m = m
        self.algorithm = algorithm
        self.embeddings = embeddings
        self.supervised = supervised
        self.normalize = normalize
        self.mass = mass
        self.use_idf = use_idf
        self.weights = weights
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.max_words = max_words
        self.memory = memory
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _check_search_parameters(self) -> None:
        super()._check_search_parameters()
        check_option("weights", self.weights, self._WEIGHTS)

    def _require_y(self, y: Any) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is "
                "None."
            )

    def _one_for_each(self, X: Any, y: NDArray) -> Any:
        """Return `X` as a collection, if it has a document for each row of `y`."""
        X = as_collection(X)
        if n_rows(X) not in (len(y), 0):  # The reader has a better message for none.
            raise ValueError(
                f"X and y have inconsistent numbers of samples: {n_rows(X)} documents "
                f"and {len(y)} labels. Give one label per document."
            )
        return X

    def _consult(
        self, X: Any, consequence: str, searcher: Any = None
    ) -> tuple[Reading, NDArray, NDArray]:
        """Return documents as read, and their neighbours' distances and rows."""
        k, reading = self._n_voters(), self._read(X)
        return reading, *self._nearest(reading, k, consequence, searcher)[:2]

    def _answer(self, reading: Reading, distances: NDArray, rows: NDArray) -> dict:
        """Return the prediction for one document with these neighbours."""
        raise NotImplementedError

    def _support(self, copies: Deletions, distances: NDArray, rows: NDArray) -> NDArray:
        """Return what each copy makes of the first one's answer, or of each label."""
        raise NotImplementedError

    def _contributions(self, copies: Deletions, found: Matches, words: list) -> Any:
        """Return how far the answer falls without each of a document's `words`."""
        nearest = copies.nearest(self._fitted_index(), self._n_voters(), found)
        support = self._support(copies, *nearest)
        falls = support[0] - support[1:]
        falls[np.abs(falls) <= 1e-14 * np.abs(support[0])] = 0  # Rounding.
        places = {word: place for place, word in enumerate(copies.words)}
        index = pd.Index(dict.fromkeys(words), dtype=object, name="word")
        # A word that the model never read gets the zeros at the end.
        falls = np.concatenate([falls, np.zeros_like(support[:1])])
        falls = falls[[places.get(word, -1) for word in index]]
        falls[index.isin(copies.untried)] = np.nan
        if falls.ndim == 2:
            return pd.DataFrame(falls, index, getattr(self, "classes_", None))
        return pd.Series(falls, index).sort_values(ascending=False, kind="stable")

    def _votes(self, distances: NDArray) -> NDArray:
        """Return the weight of each neighbour."""
        votes = np.ones_like(distances)
        if self.weights == "distance":
            # Relative to the nearest, so that exact matches share the whole vote.
            np.divide(distances[:, :1], distances, out=votes, where=distances > 0)
        return votes

    def _blanked(self, labels: NDArray) -> NDArray:
        """Return a label for each training row, with zeros for the removed ones."""
        labels = np.array(labels)
        labels[self._removed] = 0
        return labels

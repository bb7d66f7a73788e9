"""Nearest-neighbour classification by Word Mover's Distance."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import logit
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets, unique_labels

from skpref.wmd._base import changes_state, reads_state
from skpref.wmd._indexed import usable
from skpref.wmd._input._bags import append
from skpref.wmd._input._counts import Counts
from skpref.wmd._input._reader import MAX_WORDS, Reading
from skpref.wmd._input._text import TOKEN_PATTERN
from skpref.wmd._labels import class_sizes, column_names, read_labels, vote_shares
from skpref.wmd._learned_vote import LearnedVote
from skpref.wmd._neighbors import VotingEstimator
from skpref.wmd._search._index import Index
from skpref.wmd._search._queries import Request, search
from skpref.wmd._supervision import read_targets

# With several labels, scikit-learn wants probabilities strictly between 0 and 1.
_EDGE = 2.0**-53
# Supervised centroids follow WMD closely. So where documents have more words than this,
# calibration saves time by searching only so many candidates for each neighbour.
_SHORT, _CANDIDATES = 30, 4
# In `score_samples`, the weight of the likeliest class's log odds, and their limit.
_ODDS_WEIGHT, _LEAST_DOUBT = 0.15, 1e-3


class WMDKNeighborsClassifier(ClassifierMixin, VotingEstimator):
    """Classify documents by a vote of their nearest neighbours in WMD.

    Word Mover's Distance is the least total distance that the words of one document
    travel, in a space of word vectors, to become the other.

    Parameters
    ----------
    k : int, default=3
        The number of neighbours that vote.
    m : int, default=None
        With ``"prefetch_and_prune"``, search only the `m` documents nearest by
        centroid. None means all, which is exact. Clamped to ``[k, n_train]``.
    algorithm : {"prefetch_and_prune", "exhaustive", "rwmd"}, \
default="prefetch_and_prune"
        ``"prefetch_and_prune"`` (or ``"prefetch-and-prune"``) skips each pair that a
        lower bound rules out, ``"exhaustive"`` solves every pair, and ``"rwmd"``
        ranks by the relaxed distance instead.
    embeddings : KeyedVectors, model, mapping, path, name or array, default=None
        The word vectors: gensim ``KeyedVectors`` or a model with ``.wv``; a mapping
        or a DataFrame indexed by word; a vector file; a gensim-data name; or an array
        with one row per column of X. None learns them from the training documents,
        and gives a word that those lack a vector from its spelling.
        Files in gensim's own format are pickles: open only those that you trust.
        A ``SentenceTransformer`` gives each token a vector in its context; it does
        its own tokenising. If X holds such vectors already, as a list of 2-D arrays
        with a row per token, leave this None.
    supervised : bool, default=False
        Whether to learn from `y` which words are near and which matter: every word's
        vector if they are learned from the documents, and otherwise one linear map
        of the vectors. Masses then go by norm, whatever `mass` says. Learning is
        deterministic, and the search stays exact.
    normalize : bool, default=True
        Whether to scale each word vector to unit length.
    mass : {"count", "norm"}, default="count"
        Whether a word's mass is its count, or its count times the length of its
        vector before normalising.
    use_idf : bool, default=False
        Whether to weight words by their smoothed inverse document frequency.
    weights : {"uniform", "distance", "learned"}, default="uniform"
        Whether votes are equal, or weighted by the inverse of the distance.
        ``"learned"`` gives calibrated probabilities: it combines the vote with linear
        heads on the text's wording and centroid, by weights that `fit` learns on
        held-out parts of its data. It suits ``k=20``; of fewer documents, all vote.
    lowercase : bool, default=True
        Whether to lower-case raw strings. Token lists are taken as they are.
    stop_words : "english", list of str or None, default="english"
        The words to remove from raw strings. The English list holds "not", "how" and
        "top", so use None for short texts.
    token_pattern : str, default=two or more word characters
        The regular expression that finds the words of a raw string. The default
        also keeps words whole in scripts with combining marks, keeps single letters
        of scripts without case, such as Chinese, and composes accents (NFC).
    max_words : int, default=5000
        Documents with more distinct known words than this are refused.
    n_jobs : int, default=None
        The number of joblib workers. Results do not depend on it.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels. With several labels a document, the names or numbers of the
        columns of `y`.
    vocabulary_ : dict
        The row of `vectors_` for each training word that has a vector. Empty with
        token vectors.
    vectors_ : ndarray of shape (n_words, n_dimensions)
        The vectors of those words, or of every training token.
    coverage_ : float
        The share of the training tokens that have a vector.
    n_samples_fit_ : int
        The number of training indices, those of removed documents included.
    n_features_in_ : int
        The number of columns, if X was a matrix.
    feature_names_in_ : ndarray of str
        The column names, if X was a DataFrame of counts.

    References
    ----------
    M. Kusner, Y. Sun, N. Kolkin and K. Weinberger, "From word embeddings to document
    distances", ICML 2015.

    G. Huang et al., "Supervised Word Mover's Distance", NeurIPS 2016.

    S. Yokoi et al., "Word Rotator's Distance", EMNLP 2020.

    Examples
    --------
    >>> from skpref import WMDKNeighborsClassifier
    >>> vectors = {"cat": [1, 0], "kitten": [9, 1], "car": [0, 1], "van": [1, 9]}
    >>> model = WMDKNeighborsClassifier(k=1, embeddings=vectors)
    >>> model.fit(["A cat", "The car"], ["pet", "vehicle"]).predict(["My kitten"])
    array(['pet'], dtype='<U7')
    """

    _WEIGHTS = ("uniform", "distance", "learned")
    # The fields of the `LearnedVote`, if `fit` made one.
    _learned: tuple | None = None

    def __init__(
        self,
        k: int = 3,
        *,
        m: int | None = None,
        algorithm: str = "prefetch_and_prune",
        embeddings: Any = None,
        supervised: bool = False,
        normalize: bool = True,
        mass: str = "count",
        use_idf: bool = False,
        weights: str = "uniform",
        lowercase: bool = True,
        stop_words: Any = "english",
        token_pattern: str = TOKEN_PATTERN,
        max_words: int = MAX_WORDS,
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
        self.n_jobs = n_jobs
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @changes_state
    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Store the training documents, and learn what the parameters ask for.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
            The class of each document, or a matrix of 0 and 1 that marks any number
            of labels for each.

        Returns
        -------
        self
        """
        self._require_y(y)
        labels = read_labels(y)
        check_classification_targets(labels)
        counts, reading = self._fit_documents(self._one_for_each(X, labels), labels)
        codes: NDArray
        if labels.ndim == 2:
            names, codes = column_names(y), labels.astype(np.int8)
            self.classes_ = np.arange(labels.shape[1]) if names is None else names
            self._label_type = labels.dtype.str
        else:
            self.classes_, codes = np.unique(labels, return_inverse=True)
        # A label is kept as a code, which new classes do not change, for its column.
        self._labels = append(codes[:0], codes)
        self._columns = np.arange(len(self.classes_))
        self._sizes, self._learned = class_sizes(codes, len(self.classes_)), None
        if self.weights == "learned":
            trial, unit = partial(self._trial, counts), self._index["longest_word"]
            self._learned = tuple(LearnedVote.learn(reading, codes, trial, unit))
        return self

    @changes_state
    def partial_fit(
        self, X: Any, y: ArrayLike, classes: ArrayLike | None = None
    ) -> Self:
        """Add training documents, which may be of new classes.

        The first call is a `fit`. Later ones take time that follows the added
        documents, and leave alone what was learned: vectors, idf, the supervised map
        and the heads. So with given `embeddings` and nothing learned, results equal
        those of one `fit` to all. With vectors learned from the documents, a new word
        gets one from its spelling. A word that gets none causes a warning.

        Parameters
        ----------
        X : documents
            In the form of the earlier ones. They take the next training indices.
        y : array-like of shape (n_documents,) or (n_documents, n_labels)
            In the form of the earlier labels.
        classes : array-like, default=None
            Classes to list in `classes_` even if no document has them yet. It has no
            effect with several labels a document.

        Returns
        -------
        self
        """
        if hasattr(self, "classes_"):
            self._require_y(y)
            labels = read_labels(y)
            X, codes = self._one_for_each(X, labels), self._codes(labels, y)
            self._labels = append(self._labels, codes)
            self._sizes = self._sizes + class_sizes(codes, len(self.classes_))
            self._add_documents(X)
        else:
            self.fit(X, y)
        if classes is not None and self._labels.ndim == 1:
            self._add_classes(read_labels(classes, "classes"))
        return self

    @reads_state
    def predict_proba(self, X: Any) -> NDArray:
        """Return each class's probability, or its share of the vote.

        Only ``weights="learned"`` makes them calibrated. With several labels a
        document, each is the probability of that label, and a row need not add up to
        one. A document with no known word gets the training frequencies.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        ndarray of shape (n_documents, n_classes)
        """
        return self._probabilities(*self._consult(X, "they get the class frequencies"))

    @available_if(lambda self: self._labels.ndim == 2)
    def decision_function(self, X: Any) -> NDArray:
        """Return each label's log odds. Only a model of several labels has this.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        ndarray of shape (n_documents, n_labels)
        """
        return logit(self.predict_proba(X))

    @reads_state
    def predict(self, X: Any) -> NDArray:
        """Return the likeliest class; a tie goes to the first in `classes_`.

        With several labels a document, mark those whose probability is over a half.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        ndarray of shape (n_documents,) or (n_documents, n_labels)
        """
        probabilities = self.predict_proba(X)
        if self._labels.ndim == 2:
            return (probabilities > 0.5).astype(self._label_type)
        return self.classes_[probabilities.argmax(axis=1)]

    @reads_state
    def score_samples(self, X: Any) -> NDArray:
        """Return how like the training documents each is; higher is more familiar.

        The score falls with the distance to the nearest training document and with
        the share of unknown words. With ``weights="learned"`` it also rises with the
        odds of the likeliest class. It is no probability: choose a limit on held-out
        documents.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        ndarray of shape (n_documents,)
            Finite, and lowest for a document with no known word.
        """
        reading, distances, rows = self._consult(X, "they get the lowest score")
        nearest = np.minimum(distances[:, 0] / self._index["longest_word"], 2)
        scores = -nearest - reading.unfamiliar_share(self._lexicon())
        if self.weights == "learned":
            best = self._probabilities(reading, distances, rows).max(axis=1)
            best[rows[:, 0] < 0] = 0
            scores += _ODDS_WEIGHT * logit(best.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))
        return scores

    def _n_voters(self) -> int:
        if self.weights != "learned":
            return self.k
        return max(min(self.k, self._fitted_index().n_rows), 1)

    def _learned_vote(self) -> LearnedVote | None:
        if self.weights != "learned":
            return None
        if self._learned is None:
            raise ValueError(
                "weights='learned' was set after this model was fitted. Fit it again."
            )
        return LearnedVote(*self._learned)

    def _probabilities(
        self, reading: Reading, distances: NDArray, rows: NDArray
    ) -> NDArray:
        known, sizes = rows[:, 0] >= 0, self._sizes
        distances, rows, multilabel = (
            distances[known],
            rows[known],
            self._labels.ndim > 1,
        )
        by_code = np.empty((len(known), len(sizes)))
        by_code[~known] = sizes / (self.n_samples_fit_ - len(self._removed))
        if (vote := self._learned_vote()) is not None:
            by_code[known] = vote.probabilities(
                vote.scores(reading)[:, known],
                distances,
                rows,
                self._labels[rows],
                sizes,
            )
        else:
            votes = self._votes(distances)
            shares = vote_shares(self._labels[rows], votes, len(sizes))
            by_code[known] = shares / votes.sum(axis=1, keepdims=True)
        if multilabel:
            return by_code.clip(_EDGE, 1 - _EDGE)
        return by_code[:, self._columns.argsort()]

    def _answer(self, reading: Reading, distances: NDArray, rows: NDArray) -> dict:
        [chances] = self._probabilities(reading, distances, rows)
        chosen = chances > 0.5 if self._labels.ndim == 2 else chances.argmax()
        return {
            "prediction": self.classes_[chosen],
            "probabilities": pd.Series(chances, self.classes_),
        }

    def _trial(
        self, counts: Counts, seen: NDArray, held: NDArray
    ) -> tuple[Reading, Reading, NDArray, NDArray]:
        """Fit to the rows `seen` alone, and search for those `held` out."""
        targets = None
        if self.supervised:
            targets = read_targets(self._labels[seen], len(seen), continuous=False)
        part = counts.select(seen)
        lexicon = self._learn(part, targets)
        known = self._reader.read_reference(part, lexicon)
        new = self._reader.read(counts.select(held), lexicon)
        index = Index.build(*usable(known))
        m = self.m
        if m is None and self.supervised and known.bags.lengths.mean() > _SHORT:
            m = _CANDIDATES * self.k
        request = Request(self.algorithm, min(self.k, index.n_rows), m)
        queries, rows = usable(new)
        found, _ = search(queries, index, request, self.n_jobs, self.verbose)
        return known, new, *found.among(rows, len(held)).tables(request.k)

    def _codes(self, labels: NDArray, y: Any) -> NDArray:
        """Return further labels as they are kept, after adding their new classes."""
        if labels.shape[1:] != self._labels.shape[1:]:
            given, before = (
                f"{array.shape[1]} label columns" if array.ndim == 2 else "one class"
                for array in (labels, self._labels)
            )
            raise ValueError(
                f"y has {given} for each document, but the earlier documents have "
                f"{before}. Pass labels in the same form, or fit again."
            )
        if labels.ndim == 1:
            self._add_classes(labels)
            return self._columns.argsort()[self.classes_.searchsorted(labels)]
        names = column_names(y) if self.classes_.dtype == object else None
        if names is not None and (names != self.classes_).any():
            raise ValueError(
                "The columns of y are not the labels of classes_, in their order. Pass "
                "y[model.classes_], or fit again."
            )
        return labels

    def _add_classes(self, labels: NDArray) -> None:
        if set(labels.tolist()) <= set(self.classes_.tolist()):
            return
        # This refuses labels of another kind.
        unique_labels(self.classes_, np.unique(labels))
        classes = np.union1d(self.classes_, labels)
        old = classes.searchsorted(self.classes_)[self._columns]
        self._columns = np.append(old, np.delete(np.arange(len(classes)), old))
        self._sizes = np.pad(self._sizes, (0, len(classes) - len(old)))
        self.classes_ = classes

    def _labels_of(self, rows: NDArray) -> NDArray:
        if self._labels.ndim == 2:
            return np.array(self._labels[rows], self._label_type)
        return self.classes_[self._columns[self._labels[rows]]]

    def _forget(self, rows: NDArray) -> None:
        self._sizes = self._sizes - class_sizes(self._labels[rows], len(self._sizes))

    def _blank_labels(self) -> None:
        self._labels = self._blanked(self._labels)

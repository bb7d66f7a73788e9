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
from sklearn.utils.multiclass import check_classification_targets

from skpref.wmd._base import changes_state, reads_state
from skpref.wmd._explanation import Deletions
from skpref.wmd._input._reader import Reading
from skpref.wmd._labels import Labels, read_labels, vote_shares
from skpref.wmd._learned_vote import LearnedVote, Trial
from skpref.wmd._neighbors import VotingEstimator
from skpref.wmd._search._voters import voters

# With several labels, scikit-learn wants probabilities strictly between 0 and 1.
_EDGE = 2.0**-53
# In `score_samples`, the weight of the likeliest class's log odds, and their limit.
_ODDS_WEIGHT, _LEAST_DOUBT = 0.15, 1e-3
# Most deletions change no vote, so contributions add this much of a plain vote's lead.
_LEAD_WEIGHT = 0.01


class WMDKNeighborsClassifier(ClassifierMixin, VotingEstimator):
    """Classify documents by a vote of their nearest neighbours in WMD.

    Word Mover's Distance is the least total distance that the words of one document
    travel, in a space of word vectors, to become the other.

    Parameters
    ----------
    k : int, default=3
        The number of neighbours that vote. Of fewer documents, all do.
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
    supervised : "auto" or bool, default="auto"
        Whether to learn from `y` which words are near and which matter: every word's
        vector if they are learned from the documents, and otherwise one linear map
        of the vectors. Masses then go by norm, whatever `mass` says. Learning is
        deterministic, and the search stays exact. ``"auto"`` learns unless you give
        the vectors, or most documents are the only one of their class.
    normalize : bool, default=True
        Whether to scale each word vector to unit length.
    mass : {"count", "norm"}, default="count"
        Whether a word's mass is its count, or its count times the length of its
        vector before normalising.
    use_idf : bool, default=False
        Whether to weight words by their smoothed inverse document frequency.
    weights : {"distance", "uniform", "learned"}, default="distance"
        Whether votes are weighted by the inverse of the distance, or equal.
        ``"learned"`` gives calibrated probabilities: it combines the vote with linear
        heads on the text's wording and centroid, by weights that `fit` learns on
        held-out parts of its data. It suits ``k=20``.
    lowercase : bool, default=True
        Whether to fold the case of raw strings. Token lists are taken as they are.
    stop_words : "auto", "english", list of str or None, default="auto"
        The words to remove from raw strings. ``"auto"`` removes none, but gives
        English function words, other than negations, a quarter of the mass, and more
        as `y` has more to teach. ``"english"`` drops "not", "top" and single letters.
    token_pattern : str, default="auto"
        The regular expression that finds the words of a raw string. ``"auto"`` finds
        words of any length and script, and emoji. A pattern, or the English stop
        list, also selects the published method's way with words: one that has no
        vector is dropped, and learned vectors are not kept apart.
    max_words : int, default=5000
        Documents with more distinct known words than this are refused.
    memory : str or joblib.Memory, default=None
        A folder in which to cache what `fit` learns, and the token vectors of a model
        given by name or folder. A grid over `k` and `m` then learns once for each fold.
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
    supervised_ : bool
        Whether the vectors were learned from `y`.
    coverage_ : float
        The share of the training tokens that have a vector, with function words
        counted at their mass.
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
    _continuous = False
    # The fields of the `LearnedVote`, if `fit` made one.
    _learned: tuple | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @changes_state
    def partial_fit(
        self, X: Any, y: ArrayLike | None = None, classes: ArrayLike | None = None
    ) -> Self:
        """Add training documents, which may be of new classes.

        Parameters
        ----------
        X, y
            As in :meth:`WMDKNeighborsRegressor.partial_fit`, which says what is kept
            of the first call's learning.
        classes : array-like, default=None
            Classes to list in `classes_` even if no document has them yet. It has no
            effect with several labels a document.

        Returns
        -------
        self
        """
        super().partial_fit(X, y)
        if classes is not None:
            self._labels = self._labels.with_classes(read_labels(classes, "classes"))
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
        self._fitted_index()
        labels, searcher = self._labels, None
        # Once documents are added, the learned vote depends on which ones are nearest.
        vote = LearnedVote(*self._learned) if self._learned else None
        grown = vote and vote.n_documents < len(labels.codes)
        if self.supervised_ and not labels.several and not grown:
            searcher = partial(voters, classes=labels.codes)
        found = self._consult(X, "they get the class frequencies", searcher)
        return self._probabilities(*found)

    @available_if(lambda self: self._labels.several)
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
        if self._labels.several:
            return (probabilities > 0.5).astype(self._labels.dtype)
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
        nearest = np.minimum(distances[:, 0] / self._fitted_index().longest_word, 2)
        scores = -nearest - reading.unfamiliar_share(self._lexicon())
        if self.weights == "learned":
            best = self._probabilities(reading, distances, rows).max(axis=1)
            best[rows[:, 0] < 0] = 0
            scores += _ODDS_WEIGHT * logit(best.clip(_LEAST_DOUBT, 1 - _LEAST_DOUBT))
        return scores

    @property
    def _labels(self) -> Labels:
        """The labels, which are stored as plain fields beside `classes_`."""
        return Labels(self.classes_, *self._label_fields)

    @_labels.setter
    def _labels(self, labels: Labels) -> None:
        self.classes_, self._label_fields = labels.classes, labels[1:]

    def _fit(self, X: Any, y: Any) -> Reading:
        self._require_y(y)
        values = read_labels(y)
        # Doubled, or scikit-learn would warn of one example for each class.
        check_classification_targets(values.repeat(2, axis=0))
        X = self._one_for_each(X, values)
        reading = super()._fit(X, values)
        self._labels, self._learned = Labels.of(values, y), None
        if self.weights == "learned":
            targets = self._targets_to_learn(X, values) if self.supervised_ else None
            trial = Trial(self._reader, targets, self._k_request(None), self.n_jobs)
            codes, unit = self._labels.codes, self._fitted_index().longest_word
            self._learned = tuple(LearnedVote.learn(reading, codes, trial, unit))
        return reading

    def _add(self, X: Any, y: Any) -> None:
        self._require_y(y)
        values = read_labels(y)
        X = self._one_for_each(X, values)
        self._labels = self._labels.add(values, y)
        super()._add(X, y)

    def _probabilities(
        self, reading: Reading, distances: NDArray, rows: NDArray
    ) -> NDArray:
        labels, known = self._labels, rows[:, 0] >= 0
        distances, rows = distances[known], rows[known]
        by_code = np.empty((len(known), len(labels.sizes)))
        by_code[~known] = labels.sizes / (self.n_samples_fit_ - len(self._removed))
        if self.weights != "learned":
            votes = self._votes(distances)
            totals = vote_shares(labels.codes[rows], votes, len(labels.sizes))
            cast = votes if labels.several else totals  # Unanimity is then exactly 1.
            by_code[known] = totals / cast.sum(axis=1, keepdims=True)
        elif self._learned is None:
            raise ValueError(
                "weights='learned' was set after this model was fitted. Fit it again."
            )
        else:
            vote = LearnedVote(*self._learned)
            by_code[known] = vote.probabilities(reading, distances, rows, labels)
        if labels.several:
            return by_code.clip(_EDGE, 1 - _EDGE)
        return by_code[:, labels.places.argsort()]

    def _answer(self, reading: Reading, distances: NDArray, rows: NDArray) -> dict:
        [chances] = self._probabilities(reading, distances, rows)
        chosen = chances > 0.5 if self._labels.several else chances.argmax()
        return {
            "prediction": self.classes_[chosen],
            "probabilities": pd.Series(chances, self.classes_),
        }

    def _support(self, copies: Deletions, distances: NDArray, rows: NDArray) -> NDArray:
        chances = self._probabilities(copies.reading, distances, rows)
        several, best = self._labels.several, chances[0].argmax()
        if self.weights != "learned" and rows[0, 0] >= 0:
            for column in np.flatnonzero(chances[0] > 0.5) if several else [best]:
                lead = self._lead(copies, distances[:, 0], int(column))
                chances[:, column] += _LEAD_WEIGHT * lead
        return chances if several else chances[:, best]

    def _lead(self, copies: Deletions, nearest: NDArray, column: int) -> NDArray:
        """Return by what share each copy's `nearest` beats all that lack a label."""
        index, labels = self._fitted_index(), self._labels
        rows, lead = index.all_rows()[0], np.zeros(len(nearest))
        codes = labels.codes[rows]
        own = codes[:, column] > 0 if labels.several else labels.places[codes] == column
        if not own.all():
            rival = copies.nearest(index.remove(rows[own]), 1)[0][:, 0]
            ahead = nearest < rival
            lead[ahead] = 1 - nearest[ahead] / rival[ahead]
        return lead

    def _labels_of(self, rows: NDArray) -> NDArray:
        return self._labels.at(rows)

    def _forget(self, rows: NDArray) -> None:
        self._labels = self._labels.remove(rows)

    def _blank_labels(self) -> None:
        self._labels = self._labels._replace(codes=self._blanked(self._labels.codes))

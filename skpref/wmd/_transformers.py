"""Documents to centroids, and documents to a graph of neighbours."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, csr_matrix
from scipy.sparse.csgraph import connected_components
from sklearn import get_config
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.neighbors import sort_graph_by_row_values
from sklearn.utils.validation import check_is_fitted, check_memory

from skpref._validation import check_option, check_real
from skpref.wmd._base import DocumentEstimator, changes_state, reads_state
from skpref.wmd._input._reader import MAX_WORDS, Reading
from skpref.wmd._neighbors import NeighborsEstimator
from skpref.wmd._search._queries import Matches, search


class WCDTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, DocumentEstimator
):
    """Turn each document into the weighted mean of its word vectors.

    The Euclidean distance between two results is the Word Centroid Distance, a lower
    bound on WMD.

    Parameters
    ----------
    embeddings, supervised, normalize, mass, use_idf
        As in :class:`WMDKNeighborsClassifier`.
    lowercase, stop_words, token_pattern, memory
        As in :class:`WMDKNeighborsClassifier`.

    Attributes
    ----------
    vocabulary_, vectors_, supervised_, coverage_, n_samples_fit_
        As in :class:`WMDKNeighborsClassifier`.
    n_features_in_, feature_names_in_
        As in :class:`WMDKNeighborsClassifier`.

    References
    ----------
    M. Kusner, Y. Sun, N. Kolkin and K. Weinberger, "From word embeddings to document
    distances", ICML 2015.

    Examples
    --------
    >>> from skpref import WCDTransformer
    >>> vectors = {"cat": [1, 0], "car": [0, 1]}
    >>> WCDTransformer(embeddings=vectors).fit_transform(["cat cat cat car"])
    array([[0.75, 0.25]])
    """

    def __init__(
        self,
        *,
        embeddings: Any = None,
        supervised: bool | str = "auto",
        normalize: bool = True,
        mass: str = "count",
        use_idf: bool = False,
        lowercase: bool = True,
        stop_words: Any = "auto",
        token_pattern: str = "auto",
        memory: Any = None,
    ) -> None:
        self.embeddings = embeddings
        self.supervised = supervised
        self.normalize = normalize
        self.mass = mass
        self.use_idf = use_idf
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.memory = memory

    @changes_state
    def fit_transform(self, X: Any, y: Any = None) -> NDArray:
        """Fit to `X`, which may be an iterator, and return its centroids."""
        return _centroids(self._fit(X, y))

    @reads_state
    def transform(self, X: Any) -> NDArray:
        """Return the centroids; zeros for a document with no known word.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        ndarray of shape (n_documents, n_dimensions)
        """
        check_is_fitted(self)
        return _centroids(self._read(X))

    @property
    def _n_features_out(self) -> int:
        return self.vectors_.shape[1]


def _centroids(reading: Reading) -> NDArray:
    reading.nonempty_rows("their centroids are zero")
    return reading.bags.centroids()


class WMDKNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator
):
    """Turn documents into a sparse graph of WMD to their nearest training documents.

    The graph feeds any estimator that takes ``metric="precomputed"``, so one search
    can serve many fits.

    Parameters
    ----------
    k : int, default=3
        The number of neighbours. As in scikit-learn's ``KNeighborsTransformer``,
        ``mode="distance"`` stores one more, since a training document finds itself.
    mode : {"distance", "connectivity", "symmetric"}, default="distance"
        Whether to store the distances, or ones. ``"symmetric"`` is ``"distance"``, but
        `fit_transform` returns the graph that HDBSCAN needs: each link goes both ways,
        none has length zero, and far links join the parts that would be separate.
    radius : float, default=None
        If given, link all training documents within this distance instead, exactly:
        the graph ignores `k` and `m`. DBSCAN needs this, with at least its `eps`.
    memory : str or joblib.Memory, default=None
        A folder in which to cache learning and searches. A Pipeline's own `memory`
        caches only the training graph; this covers held-out documents too.
    m, algorithm, embeddings, supervised, normalize, mass, use_idf
        As in :class:`WMDKNeighborsClassifier`.
    lowercase, stop_words, token_pattern, max_words, n_jobs, verbose
        As in :class:`WMDKNeighborsClassifier`.

    Attributes
    ----------
    vocabulary_, vectors_, supervised_, coverage_, n_samples_fit_
        As in :class:`WMDKNeighborsClassifier`.
    n_features_in_, feature_names_in_
        As in :class:`WMDKNeighborsClassifier`.

    References
    ----------
    M. Kusner, Y. Sun, N. Kolkin and K. Weinberger, "From word embeddings to document
    distances", ICML 2015.

    Examples
    --------
    >>> from skpref import WMDKNeighborsTransformer
    >>> vectors = {"cat": [1], "dog": [2], "car": [9]}
    >>> graph = WMDKNeighborsTransformer(k=1, embeddings=vectors, normalize=False)
    >>> graph.fit_transform(["cat", "dog", "car"]).toarray()
    array([[0., 1., 0.],
           [1., 0., 0.],
           [0., 7., 0.]])
    """

    def __init__(
        self,
        k: int = 3,
        *,
        mode: str = "distance",
        radius: float | None = None,
        memory: Any = None,
        m: int | None = None,
        algorithm: str = "prefetch_and_prune",
        embeddings: Any = None,
        supervised: bool | str = "auto",
        normalize: bool = True,
        mass: str = "count",
        use_idf: bool = False,
        lowercase: bool = True,
        stop_words: Any = "auto",
        token_pattern: str = "auto",
        max_words: int = MAX_WORDS,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.k = k
        self.mode = mode
        self.radius = radius
        self.memory = memory
        self.m = m
        self.algorithm = algorithm
        self.embeddings = embeddings
        self.supervised = supervised
        self.normalize = normalize
        self.mass = mass
        self.use_idf = use_idf
        self.lowercase = lowercase
        self.stop_words = stop_words
        self.token_pattern = token_pattern
        self.max_words = max_words
        self.n_jobs = n_jobs
        self.verbose = verbose

    @changes_state
    def fit_transform(self, X: Any, y: Any = None) -> csr_matrix | csr_array:
        """Fit to `X`, which may be an iterator, and return its own graph."""
        graph = self._graph(self._fit(X, y))
        if self.mode != "symmetric":
            return graph
        return _undirected(graph, self._fitted_index().longest_word)

    @reads_state
    def transform(self, X: Any) -> csr_matrix | csr_array:
        """Return the graph, each row sorted by distance, with zeros stored.

        Estimators that read `k` neighbours need every row full and finite. So in
        distance mode, a document with no known word is linked to the first training
        documents at four times the longest word vector: twice as far as any two
        training documents can be. In connectivity mode, or with a `radius`, its row is
        empty.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.

        Returns
        -------
        sparse matrix of shape (n_documents, n_train)
            In CSR format; an array if scikit-learn's ``sparse_interface`` says so.
        """
        check_is_fitted(self)
        return self._graph(self._read(X))

    def _graph(self, X: Reading) -> csr_matrix | csr_array:
        index = self._fitted_index()
        consequence = "they are far from all others"
        if self.radius is not None:
            found, _ = self._within(X, self.radius)
        elif self.mode == "connectivity":
            found, _ = self._search(X, self._k_request(self.k), consequence)
        else:
            k = self.k + (self.k < index.n_rows)
            distances, rows, _ = self._nearest(X, k, consequence)
            if (unknown := rows[:, 0] < 0).any():
                distances[unknown] = 4 * index.longest_word
                rows[unknown] = index.all_rows()[0][:k]
            starts = k * np.arange(len(rows) + 1)
            found = Matches(starts, rows.ravel(), distances.ravel())
        ones = self.mode == "connectivity"
        values = np.ones(len(found.rows)) if ones else found.distances
        shape = len(found.counts), self.n_samples_fit_
        as_array = get_config().get("sparse_interface") == "sparray"
        container = csr_array if as_array else csr_matrix
        return container((values, found.rows, found.starts), shape=shape)

    def _check_search_parameters(self) -> None:
        super()._check_search_parameters()
        check_option("mode", self.mode, ("distance", "connectivity", "symmetric"))
        if self.radius is not None:
            check_real("radius", self.radius, 0, np.inf)

    def _searcher(self) -> Callable[..., tuple[Matches, dict[str, int]]]:
        return check_memory(self.memory).cache(search, ignore=["n_jobs", "verbose"])

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_


def _undirected(graph: Any, unit: float) -> Any:
    """Make a graph symmetric and connected. `unit` is the longest word vector."""
    # SciPy's spanning tree would take the zero between two copies for no link at all.
    graph.data = np.maximum(graph.data, 1e-12 * unit)
    parts = connected_components(graph, directed=False)[1]
    firsts = np.unique(parts, return_index=True)[1]
    bridges = np.full(len(firsts) - 1, 4 * unit), (firsts[:-1], firsts[1:])
    graph = graph + type(graph)(bridges, shape=graph.shape)
    return sort_graph_by_row_values(graph.maximum(graph.T), warn_when_not_sorted=False)

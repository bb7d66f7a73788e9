"""Distances between documents, and the flow of words that explains one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._memory import require_memory
from skpref._validation import check_execution, check_option
from skpref.wmd._explanation import list_moves, transport
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._counts import Argument, Counts, as_collection, n_rows
from skpref.wmd._input._reader import MAX_WORDS, Reader
from skpref.wmd._search._pairwise import all_distances, paired_distances
from skpref.wmd._transport._distance import RWMD, RWMD_ONE_SIDED, WCD, WMD

_METRICS = {"wmd": WMD, "rwmd": RWMD, "rwmd_one_sided": RWMD_ONE_SIDED, "wcd": WCD}
_Y, _A_AND_B = Argument("Y"), Argument("[a, b]", ("a", "b"))


def document_distances(
    X: Any,
    Y: Any = None,
    *,
    metric: str = "wmd",
    embeddings: Any = None,
    normalize: bool = True,
    mass: str = "count",
    use_idf: bool = False,
    lowercase: bool = True,
    stop_words: Any = "auto",
    token_pattern: str = "auto",
    max_words: int = MAX_WORDS,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NDArray:
    """Compute the distance from every document in X to every document in Y.

    Parameters
    ----------
    X : documents
        Raw strings, token lists, token vectors, or a document-term matrix.
    Y : documents, default=None
        None means X; each pair is then solved once. Y plays the part of the training
        documents: idf weights, and vectors if `embeddings` is None, are learned from
        it alone.
    metric : {"wmd", "wcd", "rwmd", "rwmd_one_sided"}, default="wmd"
        Word Mover's Distance or one of its lower bounds. ``"rwmd_one_sided"`` moves
        each word of the document in X to its nearest word in the document in Y.
    embeddings, normalize, mass, use_idf, lowercase, stop_words, token_pattern
        As in :class:`WMDKNeighborsClassifier`.
    max_words, n_jobs, verbose
        As in :class:`WMDKNeighborsClassifier`.

    Returns
    -------
    ndarray of shape (n_X, n_Y)
        A document with no known word is infinitely far from all, with a warning.

    Examples
    --------
    >>> from skpref import document_distances
    >>> vectors = {"cat": [1], "dog": [2], "car": [9]}
    >>> document_distances(["cat car", "dog"], embeddings=vectors, normalize=False)
    array([[0., 4.],
           [4., 0.]])
    """
    check_option("metric", metric, _METRICS)
    check_execution(n_jobs, verbose)
    X, Y = as_collection(X), None if Y is None else as_collection(Y, "Y")
    remedy = (
        "Find only the near ones with WMDKNeighborsTransformer, compare given pairs "
        "with paired_document_distances, or pass fewer documents at a time."
    )
    size = n_rows(X) * n_rows(X if Y is None else Y)
    require_memory(8 * size, f"A result of about {size:,} distances", remedy)
    reader = Reader(
        embeddings, normalize, mass, use_idf, lowercase, stop_words, token_pattern
    )
    left, right = _read_both(reader, X, Y, metric, max_words)
    return all_distances(_METRICS[metric], left, right, n_jobs, verbose)


def paired_document_distances(
    X: Any,
    Y: Any,
    *,
    metric: str = "wmd",
    embeddings: Any = None,
    normalize: bool = True,
    mass: str = "count",
    use_idf: bool = False,
    lowercase: bool = True,
    stop_words: Any = "auto",
    token_pattern: str = "auto",
    max_words: int = MAX_WORDS,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NDArray:
    """Compute the distance from each document in X to the one in the same row of Y.

    The result is the diagonal of :func:`document_distances`.

    Parameters
    ----------
    X, Y : documents
        Equally many, in the same form. Idf weights, and vectors if `embeddings` is
        None, are learned from Y alone.
    metric : {"wmd", "wcd", "rwmd", "rwmd_one_sided"}, default="wmd"
        As in :func:`document_distances`.
    embeddings, normalize, mass, use_idf, lowercase, stop_words, token_pattern
        As in :class:`WMDKNeighborsClassifier`.
    max_words, n_jobs, verbose
        As in :class:`WMDKNeighborsClassifier`.

    Returns
    -------
    ndarray of shape (n_pairs,)
        Infinite, with a warning, where either document has no known word.

    Examples
    --------
    >>> from skpref import paired_document_distances
    >>> vectors = {"cat": [1], "dog": [2], "car": [9]}
    >>> paired_document_distances(
    ...     ["cat car", "cat"], ["dog", "dog"], embeddings=vectors, normalize=False
    ... )
    array([4., 1.])
    """
    check_option("metric", metric, _METRICS)
    check_execution(n_jobs, verbose)
    X, Y = as_collection(X), as_collection(Y, "Y")
    if n_rows(X) != n_rows(Y):
        raise ValueError(
            f"X has {n_rows(X):,} documents but Y has {n_rows(Y):,}, and pairs need "
            "equal lengths. To compare each with each, use document_distances."
        )
    reader = Reader(
        embeddings, normalize, mass, use_idf, lowercase, stop_words, token_pattern
    )
    left, right = _read_both(reader, X, Y, metric, max_words)
    return paired_distances(_METRICS[metric], left, right, n_jobs, verbose)


def _read_both(
    reader: Reader, X: Any, Y: Any, metric: str, max_words: int
) -> list[Bags]:
    """Return the bags of X and of Y, which plays the training documents."""
    if metric != "wcd":  # Centroids need no transport, so any length will do.
        reader = reader._replace(max_words=max_words)
    counts = reader.count_words(X)
    if Y is None:
        sides = [reader.read_reference(counts, reader.learn(counts))]
    else:
        reference = reader.count_words(Y, _Y)
        lexicon = reader.learn(reference, may_be_empty=True)
        lexicon.check_form(counts, "Y holds")
        _check_columns(counts, reference)
        sides = [
            reader.read(counts, lexicon),
            reader.read_reference(reference, lexicon),
        ]
    for side in sides:
        side.nonempty_rows("their distances are infinite")
    return [sides[0].bags, sides[-1].bags]


def _check_columns(x: Counts, y: Counts) -> None:
    """Refuse two matrices whose columns are not the same words."""
    advice = "Count both with one vocabulary, in one order."
    if x.n_columns != y.n_columns:
        raise ValueError(
            f"X has {x.n_columns:,} columns but Y has {y.n_columns:,}. {advice}"
        )
    if (x.labels is None) != (y.labels is None):
        raise ValueError(
            f"Only {'Y' if x.labels is None else 'X'} names its columns, so they may "
            "not be in the other's order. Name the columns of both; or, to match them "
            "by position, pass both as arrays."
        )
    if x.labels is not None and y.labels is not None and any(x.labels != y.labels):
        first = (x.labels != y.labels).argmax()
        raise ValueError(
            f"Column {first} is {x.labels[first]!r} in X but {y.labels[first]!r} in Y. "
            f"{advice}"
        )


def word_flow(
    a: Any,
    b: Any,
    *,
    embeddings: Any = None,
    normalize: bool = True,
    mass: str = "count",
    lowercase: bool = True,
    stop_words: Any = "auto",
    token_pattern: str = "auto",
    max_words: int = MAX_WORDS,
) -> Bunch:
    """Explain a Word Mover's Distance: which word moved to which, and at what cost.

    Parameters
    ----------
    a, b : str, list of str or 2-D array
        Two raw strings, two token lists, or two arrays of token vectors, which need
        no `embeddings`. A DataFrame's index names its tokens.
    embeddings, normalize, mass, lowercase, stop_words, token_pattern, max_words
        As in :class:`WMDKNeighborsClassifier`.

    Returns
    -------
    Bunch
        ``distance`` is the WMD. ``flow`` is a DataFrame with one row per move,
        largest first: ``source`` (a word of `a`), ``target`` (a word of `b`),
        ``mass`` (the share of the document moved), ``distance`` (between the two
        words) and ``cost`` (their product). The costs add up to the WMD.

    See Also
    --------
    WMDKNeighborsClassifier.explain : Flows under a model's idf and learned vectors.

    Examples
    --------
    >>> from skpref import word_flow
    >>> vectors = {"cat": [1], "dog": [2], "car": [9]}
    >>> result = word_flow("cat car", "dog", embeddings=vectors, normalize=False)
    >>> result.distance
    4.0
    >>> result.flow
      source target  mass  distance  cost
    0    car    dog   0.5       7.0   3.5
    1    cat    dog   0.5       1.0   0.5
    """
    tokenizing = lowercase, stop_words, token_pattern
    reader = Reader(embeddings, normalize, mass, False, *tokenizing, max_words)
    counts = reader.count_words([a, b], _A_AND_B)
    if counts.n_columns is not None:
        raise ValueError("a and b must be strings or token lists, not rows of counts.")
    lexicon = reader.learn(counts, may_be_empty=True)
    bags, *_, advice = reader.read_reference(counts, lexicon)
    if not bags.lengths.all():
        raise ValueError(
            f"{_A_AND_B.row(int(bags.lengths.argmin()))} has no known word, so nothing "
            f"can flow. {advice}"
        )
    source, target = bags.select(np.array([0])), bags.select(np.array([1]))
    a_words, b_words = lexicon.words(source.words), lexicon.words(target.words)
    return list_moves([transport(source, target)], a_words, [b_words])[0]

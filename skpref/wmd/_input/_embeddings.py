"""Find the vectors of the words in use, in whatever form the user keeps them."""

import os
from collections.abc import Mapping
from itertools import compress, islice
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._validation import listing
from skpref.wmd._input._counts import Counts, flat_labels, is_name
from skpref.wmd._input._spelling import sign_directions
from skpref.wmd._input._text import is_sign, other_spellings
from skpref.wmd._input._vector_files import load_vectors

# Below this squared length, squared distances between vectors cannot overflow.
_MAX_SQUARE = 1e300
# The usual length of a vector is the median of this many, the first of the embeddings.
_SAMPLE = 31


def look_up(
    embeddings: Any, words: list, counts: Counts, complete: bool
) -> tuple[NDArray, NDArray, str | None]:
    """Find the vectors of some of the words of `counts`, or of its column numbers.

    Return a row for each, of zeros if it has none; which rows come from `embeddings`;
    and their fingerprint, if they are a file.

    For a `complete` answer, a word is sought in its other spellings too, and a sign
    that has no vector gets a direction of its own, lest "plan B" equal "plan C".
    """
    if counts.vectors is not None:
        table, fingerprint = counts.vectors, counts.fingerprint
    else:
        source, fingerprint = _open(embeddings)
        if isinstance(source, np.ndarray):
            _check_aligned(source, counts)
            table = source[words].astype(np.float64)
        elif words and not isinstance(words[0], str):
            table = _table(source, _name_columns(source, words, counts))
        else:
            table = _table(source, _as_listed(source, words) if complete else words)
    squares = np.einsum("ij,ij->i", table, table, dtype=np.float64)
    if not (sound := squares < _MAX_SQUARE).all():
        raise ValueError(
            f"embeddings has NaN, infinite or overflowing values for the words "
            f"{listing(compress(words, ~sound))}. Repair those vectors or remove them."
        )
    known = squares > 0
    if complete and (signs := [i for i in np.flatnonzero(~known) if is_sign(words[i])]):
        width, length = _usual_vector(source)
        if not table.size:
            table = np.zeros((len(words), width))
        table[signs] = length * sign_directions([words[i] for i in signs], len(table.T))
    return table, known, fingerprint


def is_positional(embeddings: Any) -> bool:
    """Tell whether the vectors go by the column numbers of X, not by words."""
    if isinstance(embeddings, pd.DataFrame):
        index = flat_labels(embeddings.index)
        return index.dtype.kind in "fiu" or not any(map(is_name, index))
    return isinstance(embeddings, list | tuple) or hasattr(embeddings, "__array__")


def _open(embeddings: Any) -> tuple[Any, str | None]:
    """Return an array, frame, mapping or ``KeyedVectors``, and a file's fingerprint."""
    if isinstance(embeddings, str | os.PathLike):
        return load_vectors(embeddings)
    source = getattr(embeddings, "wv", embeddings)
    if isinstance(source, pd.DataFrame):
        return _numbers(source) if is_positional(source) else _by_word(source), None
    if is_positional(source):
        array = np.asarray(source)
        if array.ndim == 2 and array.dtype.kind in "fiub":
            return array, None
    elif isinstance(source, Mapping) or hasattr(source, "key_to_index"):
        return source, None
    raise TypeError(
        "embeddings must be gensim KeyedVectors, a model with .wv, a mapping from "
        "words to vectors, a path, a gensim-data name, a 2-D array of numbers, a "
        f"SentenceTransformer or None; got {type(embeddings).__name__}."
    )


def _by_word(frame: pd.DataFrame) -> pd.DataFrame:
    """Check a frame's index. A missing label, as pandas reads "null", is no word."""
    index = flat_labels(frame.index)
    if isinstance(index[0], bytes):
        raise TypeError("The index of embeddings holds bytes. Decode it to strings.")
    if not index.is_unique and (repeated := index[index.duplicated()].dropna()).size:
        raise ValueError(f"embeddings repeats {listing(repeated)}. Keep one row each.")
    return frame if index is frame.index else frame.set_axis(index)


def _numbers(frame: pd.DataFrame) -> NDArray:
    try:
        return frame.to_numpy(np.float64, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"embeddings must hold only numbers, with the words as its index: {error}."
        ) from error


def _listed(source: Any) -> Any:
    """Return the words that `source` lists, in their order."""
    if isinstance(source, pd.DataFrame):
        return source.index
    return getattr(source, "key_to_index", source)


def _as_listed(source: Any, words: list) -> list:
    """Replace each word that is listed only in another spelling by that spelling."""
    listed = _listed(source)
    return [
        word
        if word in listed
        else next((other for other in other_spellings(word) if other in listed), word)
        for word in words
    ]


def _table(source: Any, words: list) -> NDArray:
    """Return the vectors of `words` in float64, with zeros for those that have none."""
    if isinstance(source, pd.DataFrame):
        rows = source.index.get_indexer_for(words)
        found, vectors = rows >= 0, _numbers(source.iloc[rows[rows >= 0]])
    elif hasattr(source, "key_to_index") and not getattr(source, "bucket", 0):
        rows = np.array([source.key_to_index.get(w, -1) for w in words], np.int64)
        found, vectors = rows >= 0, source.vectors[rows[rows >= 0]]
    else:  # fastText, too, which makes a vector for any word.
        found = np.array([word in source for word in words], dtype=bool)
        vectors = _stack(source, list(compress(words, found)))
    table = np.zeros((len(words), vectors.shape[1]))
    table[found] = vectors
    return table


def _usual_vector(source: Any) -> tuple[int, float]:
    """Return the width and length of a vector, whichever words the documents hold."""
    words = [word for word in islice(_listed(source), _SAMPLE) if isinstance(word, str)]
    vectors = [_table(source, [word])[0] for word in words]
    lengths = [size for size in map(np.linalg.norm, vectors) if 0 < size < np.inf]
    return (len(vectors[0]), float(np.median(lengths))) if lengths else (1, 0.0)


def _check_aligned(array: NDArray, counts: Counts) -> None:
    """Refuse an array of vectors that does not have one row per column of counts."""
    name, n_columns = counts.argument.name, counts.n_columns
    if n_columns is None:
        raise ValueError(
            f"{name} holds text, but embeddings is an array, which does not say which "
            "word a row is. Pass dict(zip(words, array)) as embeddings."
        )
    if len(array) != n_columns:
        raise ValueError(
            f"{name} has {n_columns:,} columns but embeddings has {len(array):,} rows. "
            f"An array of embeddings needs one row for each column of {name}."
        )


def _name_columns(source: Any, columns: list, counts: Counts) -> list:
    name, n_columns = counts.argument.name, counts.n_columns
    if len(source) != n_columns:
        raise ValueError(
            f"{name} has {n_columns:,} columns but embeddings has {len(source):,} "
            "words, and the columns of a bare matrix have no names to look up. Pass "
            f"the texts or a DataFrame with words as columns, or build {name} with "
            "CountVectorizer(vocabulary=...) set to the embeddings' words in order, "
            "such as embeddings.key_to_index."
        )
    keys = list(_listed(source))
    return [keys[column] for column in columns]


def _stack(source: Any, words: list) -> NDArray:
    vectors: list[NDArray] = []
    for word in words:
        try:
            vector = np.asarray(source[word], dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The vector of {word!r} in embeddings is not numeric: {error}."
            ) from error
        if vector.ndim != 1 or (vectors and vector.shape != vectors[0].shape):
            raise ValueError(
                f"The vector of {word!r} in embeddings has shape {vector.shape}. "
                "All vectors must be one-dimensional and of the same length."
            )
        vectors.append(vector)
    return np.array(vectors) if vectors else np.empty((0, 0))

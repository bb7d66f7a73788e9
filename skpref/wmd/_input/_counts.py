"""Turn texts, token lists, a document-term matrix or token vectors into counts."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse
from sklearn.utils import assert_all_finite, check_array

from skpref._validation import header, listing, warn
from skpref.wmd._input._bags import spans
from skpref.wmd._input._text import Analyzer


class Argument(NamedTuple):
    """What messages call some documents: the user's own name for them."""

    name: str
    members: tuple[str, ...] = ()  # If each document was an argument of its own.
    quiet: bool = False  # If they are a part of documents that had their warnings.

    def warn(self, message: str) -> None:
        """Warn about these documents."""
        if not self.quiet:
            warn(message)

    def row(self, index: int) -> str:
        """Name one document."""
        if self.members:
            return f"Document {self.members[index]}"
        return f"Row {index} of {self.name}"

    def rows(self, indices: NDArray) -> str:
        """Name several documents."""
        if self.members:
            return f"Documents {', '.join(self.members[i] for i in indices)}"
        return f"Rows {listing(indices)} of {self.name}"


X_ARGUMENT = Argument("X")


class Order(NamedTuple):
    """Each document's words as they were written, from its start to the next one's."""

    starts: NDArray
    words: NDArray

    def select(self, rows: NDArray) -> "Order":
        """Return the words of some documents."""
        firsts = self.starts[rows]
        starts, slots = spans(firsts, self.starts[rows + 1] - firsts)
        return Order(starts, self.words[slots])

    def emptied(self, rows: NDArray) -> "Order":
        """Return a copy in which these distinct documents have no words."""
        lengths = np.diff(self.starts, prepend=0)
        slots = spans(self.starts[rows], lengths[rows + 1])[1]
        lengths[rows + 1] = 0
        return Order(lengths.cumsum(), np.delete(np.asarray(self.words), slots))

    def renumbered(self, numbers: NDArray) -> "Order":
        """Give each word its new number, and drop those whose number is -1."""
        words = numbers.astype(np.int32)[self.words]
        kept = np.flatnonzero(words >= 0)
        return Order(kept.searchsorted(self.starts), words[kept])


class Counts(NamedTuple):
    """How often each document holds each of `words`, in compressed sparse rows.

    `words` is sorted and lists only words in use. They are strings, or the column
    numbers of a matrix. With token `vectors`, they name each token in turn instead.
    """

    starts: NDArray
    columns: NDArray
    values: NDArray
    words: list
    argument: Argument
    n_columns: int | None = None  # If the documents were a matrix.
    labels: NDArray | None = None  # If that matrix named its columns.
    vectors: NDArray | None = None  # If each token has its own.
    unknown_token: str | None = None  # What their model calls a token that it lacks.
    fingerprint: str | None = None  # Of their model, if that came from a folder.
    probe: NDArray | None = None  # What their model makes of a fixed text.
    order: Order | None = None  # If the documents were texts or token lists.
    raw: bool = False  # If they were texts.

    @property
    def n_documents(self) -> int:
        """The number of rows."""
        return len(self.starts) - 1

    def matrix(self) -> csr_array:
        """Return the counts with a column for each of `words`."""
        shape = self.n_documents, len(self.words)
        return csr_array((self.values, self.columns, self.starts), shape)

    def select(self, rows: NDArray) -> "Counts":
        """Return the counts that some of the documents would have on their own."""
        starts, slots = spans(self.starts[rows], np.diff(self.starts)[rows])
        columns = self.columns[slots]
        if self.vectors is None:
            used, columns = np.unique(columns, return_inverse=True)
        else:
            used, columns = columns, np.arange(len(columns))
        if (order := self.order) is not None:
            order = order.select(rows)
            order = order._replace(words=used.searchsorted(order.words))
        return self._replace(
            starts=starts,
            columns=columns,
            values=self.values[slots],
            words=[self.words[i] for i in used],
            argument=self.argument._replace(quiet=True),
            vectors=None if self.vectors is None else self.vectors[used],
            order=order,
        )

    def named(self, labels: NDArray) -> "Counts":
        """Return the counts of a matrix with `labels` for its column numbers."""
        words, places = np.unique(labels[self.words], return_inverse=True)
        named = self._replace(columns=places[self.columns], words=words.tolist())
        matrix = named.matrix().copy()
        matrix.sum_duplicates()
        return named._replace(
            starts=matrix.indptr, columns=matrix.indices, values=matrix.data
        )


def as_collection(X: Any, name: str = "X") -> Any:
    """Refuse what is not an ordered collection of documents; read an iterator out."""
    if isinstance(X, str | bytes):
        raise ValueError(
            f"{name} must be a list of documents, not a single string. Pass [text]."
        )
    if issparse(X) or hasattr(X, "__array__"):
        return X
    if isinstance(X, Mapping | set | frozenset) or not isinstance(X, Iterable):
        raise TypeError(
            f"{name} must be a list of texts, a list of token lists or a "
            f"document-term matrix; got {type(X).__name__}."
        )
    return list(X)


def n_rows(X: Any) -> int:
    """Return the number of documents in a collection."""
    if isinstance(X, list):
        return len(X)
    shape = X.shape if hasattr(X, "shape") else np.asarray(X).shape
    return shape[0] if shape else 0


def text_rows(X: Any, name: str) -> list | None:
    """Return the rows of `X` if it holds text, and None if it holds numbers."""
    if issparse(X):
        return None
    if isinstance(X, pd.DataFrame) and all(t.kind in "fiub" for t in X.dtypes):
        return None
    if isinstance(X, list):
        rows = X
    else:
        array = np.asarray(X)
        if array.dtype.kind not in "OUST" or array.ndim == 0:
            return None
        one_column = array.ndim == 2 and array.shape[1] == 1
        rows = (array[:, 0] if one_column else array).tolist()
    if not rows:
        raise ValueError(f"{name} holds no documents. Pass at least one.")
    if not _holds_text(rows):
        return None
    if getattr(X, "columns", None) is not None and len(X.columns) > 1:
        raise ValueError(
            f"{name} is a table of {len(X.columns)} columns with text in it. Pass only "
            "the column that holds the documents."
        )
    return rows


def _holds_text(rows: list) -> bool:
    """Decide by the first string or number, at the top level or one level down."""
    if any(isinstance(row, str | bytes) for row in rows):
        return True
    for row in rows:
        if issparse(row):
            return False
        for cell in row if isinstance(row, Iterable) else [row]:
            if isinstance(cell, str | bytes):
                return True
            if isinstance(cell, Number | np.bool_) and cell == cell:
                return False
    return True


def count_texts(rows: list, analyzer: Analyzer, argument: Argument) -> Counts:
    """Count the words of raw strings, or of token lists taken as they are."""
    raw = any(isinstance(row, str) for row in rows)
    # Each token is kept only as the number of its word, in order of first appearance.
    numbers: dict[str, int] = defaultdict(count().__next__)
    stream, lengths = array("i"), array("i")
    for i, row in enumerate(rows):
        if isinstance(row, str):
            tokens = analyzer(row)
        elif type(row) is list and not raw and set(map(type, row)) == {str}:
            tokens = row
        else:
            tokens = _tokens(row, argument.row(i), raw)
        stream.extend(map(numbers.__getitem__, tokens))
        lengths.append(len(tokens))
    words = sorted(map(str, numbers))
    column = np.array([numbers[word] for word in words], np.int64).argsort()
    offsets = np.arange(len(rows) + 1) * len(words)
    starts = np.concatenate([[0], lengths]).cumsum()
    order = Order(starts, column.astype(np.int32)[np.asarray(stream)])
    cells = offsets[:-1].repeat(lengths) + order.words
    cells, values = np.unique(cells, return_counts=True)
    matrix = cells.searchsorted(offsets), cells % len(words), values.astype(float)
    return Counts(*matrix, words, argument, order=order, raw=raw)


def _tokens(row: Any, name: str, raw: bool) -> list:
    if isinstance(row, bytes):
        raise ValueError(f"{name} is bytes. Decode it to a string first.")
    if isinstance(row, Mapping):
        raise ValueError(
            f"{name} is a mapping. Pass word counts as a DataFrame with one "
            "column per word."
        )
    if not isinstance(row, Iterable):
        raise ValueError(
            f"{name} is {row!r}, not a document. Drop the row, or use an "
            "empty one for a missing document."
        )
    if raw:
        raise ValueError(
            f"{name} is a token list among raw strings. Pass one kind only."
        )
    tokens = list(row)
    for token in tokens:
        if not isinstance(token, str):
            raise ValueError(
                f"{name} holds the token {token!r}. Tokens must be strings: convert "
                "or remove it."
            )
    return tokens


def count_columns(X: Any, argument: Argument) -> Counts:
    """Read a document-term matrix."""
    name = argument.name
    labels = _column_labels(X, name)
    if labels is not None and isinstance(X, pd.DataFrame):
        X = X.set_axis(range(len(labels)), axis=1)
    X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name=name)
    matrix = csr_array(X, copy=True)
    if (matrix.data < 0).any():
        raise ValueError(f"Negative values in data: {name} must hold word counts.")
    matrix.sum_duplicates()
    assert_all_finite(matrix.data, input_name=name)
    matrix.eliminate_zeros()
    used = np.unique(matrix.indices)
    matrix = matrix[:, used].sorted_indices()
    cells = matrix.indptr, matrix.indices, matrix.data
    return Counts(*cells, used.tolist(), argument, X.shape[1], labels)


def _column_labels(X: Any, name: str) -> NDArray | None:
    """Return a table's column labels as plain strings, if they are strings at all."""
    if (labels := flat_labels(header(X))) is None or not any(map(is_name, labels)):
        return None
    if others := [label for label in labels if not isinstance(label, str)]:
        raise TypeError(
            f"{name} names its columns, but the labels {listing(others)} are not "
            "strings. Convert them to words, or drop those columns."
        )
    return np.array([str(label) for label in labels], dtype=object)


def flat_labels(labels: Any) -> Any:
    """Unwrap an index of one level, which is what pandas makes of ``[words]``."""
    return labels.get_level_values(0) if getattr(labels, "nlevels", 0) == 1 else labels


def is_name(label: object) -> bool:
    """Tell a label that is meant as a word from one that only numbers its place."""
    return isinstance(label, str | bytes)


def scale_rows(starts: NDArray, values: NDArray) -> NDArray:
    """Bring each row's largest value near one, so that sums and squares stay in range.

    The factors are powers of two, which leave the proportions exact.
    """
    lengths = starts[1:] - starts[:-1]
    largest = np.maximum.reduceat(values, starts[:-1][lengths > 0])
    return np.ldexp(values, -np.frexp(largest)[1].repeat(lengths[lengths > 0]))


def holds_token_vectors(X: Any) -> bool:
    """Tell whether the documents of a collection are themselves tables."""
    if not isinstance(X, list):
        if getattr(X, "ndim", 0) == 3:
            return True
        if getattr(X, "ndim", 0) != 1 or getattr(X, "dtype", None) != np.dtype(object):
            return False
    for row in X:
        if isinstance(row[0] if isinstance(row, list) and row else row, str):
            return False
        if _is_table(row):
            return True
    return False


def _is_table(row: Any) -> bool:
    if isinstance(row, list) and row:
        first = row[0]
        return isinstance(first, list | np.ndarray) and np.ndim(first) == 1
    return getattr(row, "ndim", 0) == 2 and not issparse(row)


def count_tokens(
    documents: Any, argument: Argument, names: Sequence[Sequence] | None = None
) -> Counts:
    """Check 2-D arrays and count each row as a word of its own.

    Without `names`, a token is called by its label in a DataFrame, or its position.
    """
    documents = list(documents)
    if not documents:
        raise ValueError(f"{argument.name} holds no documents. Pass at least one.")
    arrays = [_as_array(row, argument.row(i)) for i, row in enumerate(documents)]
    filled = [i for i, array in enumerate(arrays) if len(array)]
    for i in filled:
        if (width := arrays[i].shape[1]) != (first := arrays[filled[0]].shape[1]):
            raise ValueError(
                f"{argument.row(i)} has token vectors of width {width}, but those "
                f"before it have width {first}. Embed all documents with one model, "
                "with a row for each token and a column for each dimension."
            )
    if names is None:
        names = [
            row.index if isinstance(row, pd.DataFrame) else range(len(array))
            for row, array in zip(documents, arrays, strict=True)
        ]
    words = [name for row in names for name in row]
    return Counts(
        starts=np.cumsum([0, *map(len, arrays)]),
        columns=np.arange(len(words)),
        values=np.ones(len(words)),
        words=words,
        argument=argument,
        vectors=np.concatenate([arrays[i] for i in filled] or [np.empty((0, 0))]),
    )


def _as_array(document: Any, name: str) -> NDArray:
    # A tensor may be on a GPU, or of a type that numpy lacks.
    if hasattr(document, "detach"):
        document = document.detach().cpu()
        document = document.float() if document.element_size() < 4 else document
    advice = "Give each document as a 2-D array of numbers, with a row for each token."
    try:
        array = np.asarray(document)
        if array.dtype != np.float32:
            array = array.astype(np.float64, casting="same_kind", copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} is not token vectors ({error}). {advice}") from error
    if array.ndim != 2 and array.shape != (0,):
        raise ValueError(f"{name} has shape {array.shape}. {advice}")
    if not np.isfinite(array).all():
        raise ValueError(
            f"{name} has NaN or infinity in its token vectors, first at token "
            f"{np.isfinite(array).all(axis=1).argmin()}. Embed it again, or drop those "
            "tokens; padding should be zeros."
        )
    return array

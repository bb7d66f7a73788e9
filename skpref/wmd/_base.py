"""What every document estimator shares: a reader, its lexicon, and safe changes.

Threads may query a model while another changes it. A change is made to a shallow copy,
whose attributes then replace the model's in one step, and a query works on a shallow
copy too. Neither ever overwrites an array or a dictionary that the copies share.
"""

import copy
import functools
import threading
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from skpref._stored import StoredEstimator
from skpref._validation import warn
from skpref.wmd._input._counts import Counts, as_collection, holds_token_vectors, n_rows
from skpref.wmd._input._lexicon import Lexicon
from skpref.wmd._input._reader import Reader, Reading
from skpref.wmd._input._sentence_models import is_sentence_model
from skpref.wmd._input._vector_files import missing_file
from skpref.wmd._supervision import Targets, read_targets

Method = TypeVar("Method", bound=Callable[..., Any])
# The attribute that keeps each field of the lexicon. It is absent where that is None.
_ATTRIBUTES = {field: f"_{field}" for field in Lexicon._fields} | {
    "vocabulary": "vocabulary_",
    "vectors": "vectors_",
    "supervised": "supervised_",
    "coverage": "coverage_",
    "n_columns": "n_features_in_",
    "labels": "feature_names_in_",
}
_writers: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


def changes_state(method: Method) -> Method:
    """Publish all that `method` sets at once, or nothing if it fails."""

    @functools.wraps(method)
    def published(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _writers.setdefault(self, threading.RLock()):
            draft = copy.copy(self)
            result = method(draft, *args, **kwargs)
            self.__dict__ = vars(draft).copy()
        return self if result is draft else result

    return cast(Method, published)


def reads_state(method: Method) -> Method:
    """Run `method` on the model as it is when the call begins."""

    @functools.wraps(method)
    def isolated(self: Any, *args: Any, **kwargs: Any) -> Any:
        return method(copy.copy(self), *args, **kwargs)

    return cast(Method, isolated)


class DocumentEstimator(StoredEstimator):
    """Learns a vocabulary with vectors, and reads documents as bags over it.

    Subclasses have the parameter `supervised`, and those of `Reader`.
    """

    embeddings: Any
    supervised: bool | str
    vectors_: np.ndarray
    n_samples_fit_: int
    # Whether y holds amounts rather than classes. None leaves that to its values.
    _continuous: bool | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.input_tags.sparse = True
        tags.target_tags.required |= self.supervised is True
        return tags

    def __sklearn_clone__(self) -> Self:
        """Share the embeddings, which are never written to, instead of copying them."""
        shell = object.__new__(type(self))
        shell.__dict__.update(vars(self), embeddings=None)
        twin = BaseEstimator.__sklearn_clone__(shell)
        twin.embeddings = self.embeddings
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = vars(self).copy()
        return twin

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if not hasattr(self, "vectors_") or is_sentence_model(self.embeddings):
            return
        if problem := missing_file(self.embeddings):
            warn(
                f"This {type(self).__name__} will fail at the first word that it did "
                f"not see in training. {problem}"
            )

    @changes_state
    def fit(self, X: Any, y: Any = None) -> Self:
        """Read the training documents, and learn what the parameters ask for.

        Parameters
        ----------
        X : documents
            Raw strings, token lists, token vectors, or a document-term matrix.
        y : array-like of shape (n_documents,) or (n_documents, n_outputs)
            For the classifier, the class of each document, or a matrix of 0 and 1 that
            marks any number of labels for each. For the regressor, the targets. For a
            transformer, None, or classes or amounts to learn from: numbers are amounts
            if any has a fraction, or if most differ and are not numbered in sequence.

        Returns
        -------
        self
        """
        self._fit(X, y)
        return self

    @property
    def _reader(self) -> Reader:
        state = vars(self)
        return Reader(**{name: state[name] for name in Reader._fields if name in state})

    def _lexicon(self) -> Lexicon:
        state: Any = {field: vars(self).get(key) for field, key in _ATTRIBUTES.items()}
        return Lexicon(**state)

    def _keep(self, lexicon: Lexicon) -> None:
        for field, item in lexicon._asdict().items():
            self.__dict__.pop(_ATTRIBUTES[field], None)
            if item is not None:
                setattr(self, _ATTRIBUTES[field], item)

    def _fit(self, X: Any, y: Any) -> Reading:
        """Learn the vocabulary of `X`, and return it as bags over `vectors_`."""
        X = as_collection(X)
        targets = self._targets_to_learn(X, y)  # First: embedding X can take long.
        counts = self._reader.count_words(X)
        lexicon = self._reader.learn(counts, targets)
        self._keep(lexicon)
        self.n_samples_fit_ = counts.n_documents
        return self._reader.read_reference(counts, lexicon)

    def _targets_to_learn(self, X: Any, y: Any) -> Targets | None:
        """Return `y` as targets, if `supervised` says that it is to be learned from."""
        optional = isinstance(self.supervised, str) and self.supervised == "auto"
        if optional:
            given = self.embeddings is not None or holds_token_vectors(X)
            wanted = y is not None and not given
        elif isinstance(self.supervised, bool | np.bool_):
            wanted = bool(self.supervised)
        else:
            raise TypeError(
                f"supervised must be 'auto', True or False; got {self.supervised!r}."
            )
        if not wanted:
            return None
        return read_targets(y, n_rows(X), self._continuous, optional)

    def _read(self, X: Any) -> Reading:
        """Read new documents, looking up the words that training did not see."""
        return self._reader.read(*self._count(X))

    def _read_one(self, document: Any) -> tuple[Reading, str | None]:
        """Read one new document; return its text too, if it is one."""
        X = [document]
        if hasattr(self, "n_features_in_"):
            if isinstance(document, pd.Series):
                X = document.to_frame().T
            elif getattr(document, "ndim", 1) == 2:
                X = document
            elif issparse(document):
                X = document.reshape(1, -1)
        elif (text := self._lone_text(document)) is not None:
            X = [text]
        counts, lexicon = self._count(X)
        if counts.n_documents != 1:
            raise ValueError(
                f"The document is a matrix of {counts.n_documents} rows. Pass one row."
            )
        text = X[0] if isinstance(X, list) and isinstance(X[0], str) else None
        return self._reader.read(counts, lexicon), text

    def _lone_text(self, document: Any) -> str | None:
        """Unwrap ``[text]``, and refuse several texts that pose as a token list."""
        if isinstance(document, np.ndarray | pd.Series | pd.DataFrame):
            document = np.ravel(document).tolist()
        items = list(document) if isinstance(document, list | tuple) else []
        if not items or not all(isinstance(item, str) for item in items):
            return None
        if not is_sentence_model(self.embeddings):
            phrases = [item for item in items if len(item.split()) > 1]
            if not phrases or self._read([phrases]).known.any():
                return None  # The vectors have phrases, such as "new york".
            if 2 * len(phrases) < len(items):
                return None
        if len(items) > 1:
            raise ValueError(
                f"explain takes one document, but this is a list of {len(items)} "
                "texts. Call it for each of them."
            )
        return items[0]

    def _count(self, X: Any) -> tuple[Counts, Lexicon]:
        """Count documents, which must be of the same form as those of training."""
        counts, lexicon = self._reader.count_words(X), self._lexicon()
        lexicon.check_form(counts, "the training documents were")
        if counts.n_columns is not None:
            # The matrix's columns without its rows, for scikit-learn to compare.
            header = np.empty((0, counts.n_columns))
            if counts.labels is not None:
                header = pd.DataFrame(header, columns=counts.labels)
            validate_data(self, header, reset=False, skip_check_array=True)
        return counts, lexicon

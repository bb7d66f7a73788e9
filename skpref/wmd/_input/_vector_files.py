"""Load word vectors, once per process and version of a file."""

import functools
import glob
import hashlib
import os
import re
import threading
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from skpref._validation import listing, warn

# A fixed list, so that a mistyped path is never taken for a download.
GENSIM_DATA = frozenset(
    [
        "conceptnet-numberbatch-17-06-300",
        "fasttext-wiki-news-subwords-300",
        "word2vec-google-news-300",
        "word2vec-ruscorpora-300",
        *(f"glove-twitter-{dim}" for dim in (25, 50, 100, 200)),
        *(f"glove-wiki-gigaword-{dim}" for dim in (50, 100, 200, 300)),
    ]
)
_PICKLE_SUFFIXES = (".kv", ".model", ".gensim", ".wv", ".wordvectors")
_FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")
# Text is told from packed floats by this many bytes.
_BYTES_READ = 2**16
# Python's stand-ins for bytes that did not decode.
_UNDECODED = re.compile("[\udc80-\udcff]")
# File times can be this coarse, so a younger file may change and keep its times.
_CLOCK_TICK_NS = 2 * 10**9
# Sets of vectors take up to gigabytes each, so only the last few used are kept.
_MAX_LOADED = 4


class _Loaded(NamedTuple):
    fingerprint: str
    vectors: Future


_loaded: dict[Path | str, _Loaded] = {}  # The most recently used comes last.
_lock = threading.Lock()  # Guards that dict, and is never held while loading.


def load_vectors(source: str | os.PathLike) -> tuple[Any, str]:
    """Return the ``KeyedVectors`` of a path or gensim-data name, and a fingerprint."""
    path = Path(source).expanduser().absolute()
    if problem := missing_file(source):
        raise FileNotFoundError(problem)
    if path.is_file():
        fingerprint = _fingerprint(path)
        return _load_once(path, fingerprint, _read), fingerprint
    name = str(source)
    return _load_once(name, name, _download), name


def missing_file(embeddings: Any) -> str | None:
    """Say what is wrong if `embeddings` is the path of a file that is not there."""
    if not isinstance(embeddings, str | os.PathLike) or embeddings in GENSIM_DATA:
        return None
    path = os.path.abspath(os.path.expanduser(embeddings))
    if os.path.isfile(path):
        return None
    return (
        f"The embeddings file {path} is missing: there is no such file. Set embeddings "
        "to where it is, or to a gensim-data name such as 'glove-wiki-gigaword-100'."
    )


def _load_once(key: Path | str, fingerprint: str, load: Callable[[Any], Any]) -> Any:
    """Load, or wait for the thread that is loading the same vectors."""
    fresh = _Loaded(fingerprint, Future())
    with _lock:
        entry = _loaded.pop(key, fresh)
        entry = _loaded[key] = entry if entry.fingerprint == fingerprint else fresh
        if len(_loaded) > _MAX_LOADED:
            del _loaded[next(iter(_loaded))]
    if entry is fresh:
        try:
            entry.vectors.set_result(load(key))
        except BaseException as error:
            with _lock:
                _loaded.pop(key, None)
            entry.vectors.set_exception(error)
    return entry.vectors.result()


def _download(name: str) -> Any:
    import gensim.downloader

    return gensim.downloader.load(name)


def _named_pickle(path: Path) -> bool:
    stem = path.name.lower().removesuffix(".gz").removesuffix(".bz2")
    return stem.endswith(_PICKLE_SUFFIXES)


def _fingerprint(path: Path) -> str:
    # gensim's own format keeps large arrays in files beside the main one.
    pattern = glob.escape(path.name) + ".*.np[yz]"
    beside = sorted(path.parent.glob(pattern)) if _named_pickle(path) else []
    return fingerprint_of((path, *beside))


def fingerprint_of(files: tuple[Path, ...]) -> str:
    """Return a checksum of the files' content."""
    stats = [file.stat() for file in files]
    if any(time.time_ns() - s.st_ctime_ns <= _CLOCK_TICK_NS for s in stats):
        return _digest(files)
    stamp = tuple((s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats)
    return _settled_digest(files, stamp)


@functools.lru_cache
def _settled_digest(files: tuple[Path, ...], stamp: tuple) -> str:
    """Read the files again only if their `stamp` has changed."""
    return _digest(files)


def _digest(files: tuple[Path, ...]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**20):
                digest.update(block)
    return digest.hexdigest()


def _read(path: Path) -> Any:
    try:
        vectors = _read_by_format(path)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # gensim and the decompressors raise many kinds.
        raise ValueError(
            f"Cannot read word vectors from {path}: {str(error).rstrip('.')}. If the "
            "file is cut off or damaged, get it again; if its format is unusual, load "
            "it with gensim and pass the result as embeddings."
        ) from error
    words = (word for word in vectors.index_to_key if isinstance(word, str))
    if broken := list(filter(_UNDECODED.search, words)):
        warn(
            f"{len(broken):,} of the {len(vectors):,} words in {path} are not UTF-8, "
            f"and will match no text: {listing(broken, 5)}. word2vec cuts long words "
            "in mid-character, which does no harm; convert a file in another encoding."
        )
    return vectors


def _read_by_format(path: Path) -> Any:
    from gensim import utils
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    name = str(path)
    with utils.open(name, "rb") as stream:
        first, rest = stream.readline(_BYTES_READ), stream.read(_BYTES_READ)
    if first.startswith(b"PK\x03\x04"):
        raise ValueError("it is a zip file. Unpack it, and pass one of its files")
    if first.startswith(_FASTTEXT_MAGIC):
        return load_facebook_vectors(name)
    if first.startswith(b"\x80"):
        if not _named_pickle(path):
            raise ValueError(
                "it is a pickle, which can run code. If you trust it, give it one of "
                f"the endings {', '.join(_PICKLE_SUFFIXES)}"
            )
        model = utils.SaveLoad.load(name)
        return model if isinstance(model, KeyedVectors) else model.wv

    if (header := read_header(first)) and not is_text(rest, header[1]):
        # Dropping the broken bytes instead would let such a word hide a whole one.
        return KeyedVectors.load_word2vec_format(
            name, binary=True, unicode_errors="surrogateescape"
        )
    with utils.open(name, "rb") as stream:
        return read_text_vectors(stream)


BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_NUMBER = re.compile(rb"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf(inity)?)", re.I)
# About half the bytes of packed floats are no text; a text file has the odd one.
_NOT_TEXT, _NOT_TEXT_SHARE = re.compile("[\0-\x08\x0e-\x1f\ufffd]"), 0.01
# Without a header, the dimension is the commonest among this many rows.
_ROWS_READ = 100


def read_header(line: bytes) -> tuple[int, int] | None:
    """Return the number of words and the dimension, if `line` is a header."""
    fields = line.removeprefix(BYTE_ORDER_MARK).split()
    if len(fields) == 2 and all(field.isdigit() for field in fields):
        return int(fields[0]), int(fields[1])
    return None


def is_text(start: bytes, dim: int) -> bool:
    """Tell whether what follows a header is text, well formed or not."""
    first_row = start.lstrip().partition(b"\n")[0]
    if _count_numbers(first_row) >= min(dim, 2):
        return True
    text = start.decode("utf-8", "replace")
    return len(_NOT_TEXT.findall(text)) <= _NOT_TEXT_SHARE * len(text)


def read_text_vectors(stream: Iterable[bytes]) -> Any:
    """Return ``KeyedVectors``, or refuse the first line that is no word and vector."""
    from gensim.models import KeyedVectors

    lines = (line.removeprefix(BYTE_ORDER_MARK) for line in stream)
    rows = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    top = list(islice(rows, _ROWS_READ))
    header = read_header(top[0][1]) if top else None
    if not (top := top[1:] if header else top):
        raise ValueError("it holds no vectors")
    sizes = Counter(_count_numbers(line) for _, line in top)
    dim = header[1] if header else sizes.most_common(1)[0][0]

    index: dict[str, int] = {}
    values, n_rows = array("f"), 0
    for number, line in chain(top, rows):
        try:
            word, vector = _parse_row(line, dim)
        except ValueError:
            start = line.strip()[:40].decode("utf-8", "replace")
            raise ValueError(
                f"line {number} must be a word and {dim or 'some'} numbers, in UTF-8, "
                f"with spaces or tabs between them, but starts {start!r} and has "
                f"{len(line.split())} such parts"
            ) from None
        n_rows += 1
        if word not in index:  # The first of equal words counts, as in gensim.
            index[word] = len(index)
            values.fromlist(vector)
    if header and n_rows != header[0]:
        raise ValueError(f"its header promises {header[0]} words, not {n_rows}")
    vectors = KeyedVectors(dim)
    vectors.vectors = np.frombuffer(values, np.float32).reshape(-1, dim)
    vectors.index_to_key, vectors.key_to_index = list(index), index
    return vectors


def _count_numbers(line: bytes) -> int:
    """Count the numbers that end a line. Its start is a word, even if of digits."""
    fields, count = line.split()[0 if line[:1].isspace() else 1 :], 0
    while count < len(fields) and _NUMBER.fullmatch(fields[-1 - count]):
        count += 1
    return count


def _parse_row(line: bytes, dim: int) -> tuple[str, list[float]]:
    # Some tools take a blank for a word.
    word, *fields = (b"_" + line).rsplit(None, dim)
    if dim == 0 or len(fields) < dim:
        raise ValueError("too few numbers")
    # "route 66" is a word only if the vector's own numbers look different.
    inner = list(filter(_NUMBER.fullmatch, word[1:].split()[1:]))
    if inner and (
        not all(token.isalnum() for token in inner)
        or any(field.lstrip(b"-").isdigit() for field in fields)
    ):
        raise ValueError("too many numbers")
    numbers = [float(field.replace(b",", b".")) for field in fields]
    # A word that ends in a carriage return must not hide the one that does not.
    rest = line[len(word) - 1 :]
    word = word[1:].lstrip(b" \t") + rest[: len(rest) - len(rest.lstrip(b"\r\v\f"))]
    return word.decode("utf-8", "surrogateescape"), numbers

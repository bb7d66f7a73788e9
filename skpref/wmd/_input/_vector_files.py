"""Load word vectors, once per process and version of a file."""

import functools
import glob
import hashlib
import os
import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import Any, NamedTuple

from skpref._validation import listing, warn
from skpref.wmd._input._vector_text import is_text, read_header, read_text_vectors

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

"""Load word vectors once per process and version of a file."""

import codecs
import functools
import glob
import hashlib
import os
import pickle
import re
import threading
import time
from array import array
from collections.abc import Iterable
from importlib.util import find_spec
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import Any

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
_NUMBER = re.compile(rb"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf)", re.I)
# Python's stand-ins for bytes that did not decode.
_UNDECODED = re.compile("[\udc80-\udcff]")
# File times can be this coarse, so a younger file may change and keep its times.
_CLOCK_TICK_NS = 2 * 10**9
# Sets of vectors take up to gigabytes each, so only the last few used are kept.
_MAX_LOADED = 4
# One for each source, so that threads share a load, and wait for no other.
_locks: dict[Path | str, threading.Lock] = {}


def load_vectors(source: str | os.PathLike) -> tuple[Any, str]:
    """Return the ``KeyedVectors`` of a path or gensim-data name, and a fingerprint."""
    path = Path(source).expanduser().absolute()
    if problem := missing_file(source):
        raise FileNotFoundError(problem)
    key = path if path.is_file() else str(source)
    fingerprint = _fingerprint(key) if isinstance(key, Path) else key
    with _locks.setdefault(key, threading.Lock()):
        return _load(key, fingerprint), fingerprint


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
    stamp = [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in stats]
    young = any(time.time_ns() - s.st_ctime_ns <= _CLOCK_TICK_NS for s in stats)
    return _digest(files, object() if young else tuple(stamp))


@functools.lru_cache
def _digest(files: tuple[Path, ...], stamp: object) -> str:
    """Read the files again only if their `stamp` has changed."""
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: digest)
    return digest.hexdigest()


@functools.lru_cache(_MAX_LOADED)
def _load(path: Path | str, fingerprint: str) -> Any:
    """Read a file, or download a name. The `fingerprint` is only the cache's key."""
    if not find_spec("gensim"):
        raise ModuleNotFoundError(
            f"Reading {path} needs gensim, which skpref installs only up to Python "
            "3.13. Run `pip install gensim`, which may need a C compiler, or pass the "
            "vectors as a dict or a DataFrame.",
            name="gensim",
        )
    if isinstance(path, str):
        import gensim.downloader

        return gensim.downloader.load(path)
    try:
        vectors = _read(path)
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # gensim and the decompressors raise many kinds.
        raise ValueError(
            f"Cannot read word vectors from {path}: {str(error).rstrip('.')}. If the "
            "file is cut off or damaged, get it again; if it is a pickle, which can "
            "run code, and you trust it, give it one of the endings "
            f"{', '.join(_PICKLE_SUFFIXES)}. Unpack a zip file. Read any other format "
            "yourself, and pass the result as embeddings."
        ) from error
    words = (word for word in vectors.index_to_key if isinstance(word, str))
    if broken := list(filter(_UNDECODED.search, words)):
        warn(
            f"{len(broken):,} of the {len(vectors):,} words in {path} are not UTF-8, "
            f"and will match no text: {listing(broken, 5)}. word2vec cuts long words "
            "in mid-character, which does no harm; convert a file in another encoding."
        )
    return vectors


def _read(path: Path) -> Any:
    from gensim import utils
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    name = str(path)
    with utils.open(name, "rb") as stream:
        first = stream.readline().removeprefix(codecs.BOM_UTF8)
        if _named_pickle(path) and first.startswith(pickle.PROTO):
            model = utils.SaveLoad.load(name)
            return getattr(model, "wv", model)
        if first.startswith(_FASTTEXT_MAGIC):
            return load_facebook_vectors(name)
        if not (header := re.fullmatch(rb"\s*(\d+)\s+(\d+)\s*", first)):
            return _read_text(chain([first], stream))
        n_words, width = map(int, header.groups())
        # Where a binary file packs its first vector, a text file has only text.
        start = stream.read(2**16).partition(b" ")[2][: 4 * width]
        text = start.decode(errors="replace")[:-1]
        if "\ufffd" not in text and "".join(text.split()).isprintable():
            stream.seek(0)
            return _read_text(stream, n_words, width)
    # Dropping the bytes that do not decode would let such a word hide a whole one.
    return KeyedVectors.load_word2vec_format(
        name, binary=True, unicode_errors="surrogateescape"
    )


def _read_text(
    lines: Iterable[bytes], n_words: int | None = None, width: int | None = None
) -> Any:
    """Read a word and its numbers from each line, after a header that gave their sizes.

    gensim's reader of text fills a row that has one number with copies of it, and
    fails on tabs, blank lines and words that hold a space.
    """
    from gensim.models import KeyedVectors

    index: dict[str, int] = {}
    values, n_rows = array("f"), 0
    for number, line in islice(enumerate(lines, 1), n_words is not None, None):
        if not line.strip():
            continue
        # The mark stands in for the blank that some tools take for a word.
        marked = b"_" + line
        if not width:
            width = len(list(takewhile(_NUMBER.fullmatch, marked.split()[::-1])))
        word, *numbers = marked.rsplit(None, width)
        try:
            if not 0 < width == len(numbers) or _has_more_numbers(word, numbers):
                raise ValueError
            vector = [float(field.replace(b",", b".")) for field in numbers]
        except ValueError:
            raise ValueError(
                f"line {number} must be a word and {width or 'some'} numbers, in "
                f"UTF-8, with spaces or tabs between them, but starts {line[:40]!r}"
            ) from None
        n_rows += 1
        # A word that ends in a carriage return must not hide the one that does not.
        end = len(word) + marked.startswith(b"\r", len(word))
        name = marked[1:end].lstrip(b" \t").decode(errors="surrogateescape")
        if name not in index:  # The first of equal words counts, as in gensim.
            index[name] = len(index)
            values.fromlist(vector)
    if not n_rows:
        raise ValueError("it holds no vectors")
    if n_words not in (None, n_rows):
        raise ValueError(f"its header promises {n_words} words, not {n_rows}")
    vectors = KeyedVectors(width)
    vectors.vectors = np.frombuffer(values, np.float32).reshape(len(index), -1)
    vectors.index_to_key, vectors.key_to_index = list(index), index
    return vectors


def _has_more_numbers(word: bytes, numbers: list[bytes]) -> bool:
    """Tell a row that is too long from "route 66", which differs from its numbers."""
    inner = list(filter(_NUMBER.fullmatch, word.split()[1:]))
    whole = (field.lstrip(b"-").isdigit() for field in numbers)
    return bool(inner) and (any(whole) or not all(map(bytes.isdigit, inner)))

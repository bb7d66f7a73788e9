"""Labelled texts: a folder of files for each class, and the corpora to download."""

import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skpref._validation import check_option, listing
from skpref.datasets._files import PathLike, cached_file

_GITHUB = "https://raw.githubusercontent.com"
_BBCSPORT = "derekgreene/bbc-datasets/d81c6d9543cb90683b6927f35f6d06ccb4f59b55/raw"
_BANKING77 = (
    "PolyAI-LDN/task-specific-datasets/57ec275d8078af65b7731c2a98be812d844a6d6b"
)
_SHA256 = {
    "bbcsport": "3c9a8cec47cc153ae1b05de1a995e224e4ccfb0aa644d9f1334ecc155b623561",
    "train": "b06e26ac675513959a63135f11b94ea7786ed02da65db93a5650d8838cbc664b",
    "test": "d12d6e3bc4c3103966ae786dc435913c0c563dfa328f5a3646d0e62cfeeb474d",
}
# Hidden files, what file managers leave behind, and readmes.
_LITTER = re.compile(r"(?i)(^|/)(\.|__macosx/|(thumbs.db|desktop.ini|readme(\.\w+)?)$)")
# U+FFFD stands for a byte that did not decode. NUL is half of a letter in UTF-16.
_BROKEN_WORD = re.compile(r"\0|\ufffd(?:\ufffd|[^\W\d]|(?<=[^\W\d].))")


def fetch_bbcsport(
    *, data_home: PathLike | None = None, download_if_missing: bool = True
) -> Bunch:
    """Load 737 BBC Sport articles in five classes, downloading them once.

    The corpus is by Greene and Cunningham (ICML 2006). The texts are copyright of the
    BBC, for non-commercial research only. The file's checksum is always verified.

    Parameters
    ----------
    data_home : str or path-like, default=None
        The cache folder. None means ``SKPREF_DATA``, or else the user's cache.
    download_if_missing : bool, default=True
        If False, a file that is not in the cache is a ``FileNotFoundError``.

    Returns
    -------
    Bunch
        As from :func:`load_bbcsport`.
    """
    name, sha256 = "bbcsport-fulltext.zip", _SHA256["bbcsport"]
    url = f"{_GITHUB}/{_BBCSPORT}/{name}"
    return load_bbcsport(cached_file(name, url, sha256, data_home, download_if_missing))


def fetch_banking77(
    *,
    subset: str = "train",
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
) -> Bunch:
    """Load a bank's support messages in 77 intents, downloading them once.

    The corpus is by Casanueva et al. (2020) of PolyAI, under CC BY 4.0. The file's
    checksum is always verified.

    Parameters
    ----------
    subset : {"train", "test"}, default="train"
        The official split, of 10,003 or 3,080 messages.
    data_home : str or path-like, default=None
        The cache folder. None means ``SKPREF_DATA``, or else the user's cache.
    download_if_missing : bool, default=True
        If False, a file that is not in the cache is a ``FileNotFoundError``.

    Returns
    -------
    Bunch
        ``data`` lists the messages, which are grouped by intent, so shuffle any folds.
        ``target`` indexes the names in ``target_names``, the same for both subsets.
    """
    check_option("subset", subset, ("train", "test"))
    name = f"banking77/{subset}.csv"
    url = f"{_GITHUB}/{_BANKING77}/banking_data/{subset}.csv"
    path = cached_file(name, url, _SHA256[subset], data_home, download_if_missing)
    table = pd.read_csv(path, na_filter=False)
    return labelled_texts(table["text"].tolist(), table["category"].tolist())


def load_bbcsport(
    path: PathLike,
    *,
    encoding: str = "utf-8",
    decode_error: str = "error",
    suffixes: str | list[str] | None = None,
) -> Bunch:
    """Load BBCSport, or any corpus with a folder of text files for each class.

    Parameters
    ----------
    path : str or path-like
        The zip file, or its unpacked folder. Hidden files and readmes are not read.
    encoding : str, default="utf-8"
        The texts' encoding. A byte that does not decode becomes U+FFFD.
    decode_error : {"error", "replace"}, default="error"
        Whether to refuse a corpus in which such a byte breaks a word.
    suffixes : str or list of str, default=None
        The endings of the documents. None means ".txt", and refuses a class folder
        that holds other files.

    Returns
    -------
    Bunch
        ``data`` lists the texts, sorted by class and file name. ``target`` indexes
        the class names in ``target_names``.
    """
    check_option("decode_error", decode_error, ("error", "replace"))
    source = Path(path).expanduser()
    try:
        files = _read_documents(source, suffixes)
        texts = {name: raw.decode(encoding, "replace") for name, raw in files.items()}
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{source} is not a whole zip file. Get it again.") from error
    except LookupError as error:
        raise ValueError(f"encoding={encoding!r} is no text encoding.") from error
    # A text may hold U+FFFD itself, from a fault before it was saved.
    broken = [
        str(name)
        for name, text in texts.items()
        if ("\ufffd" in text or "\0" in text)
        and _BROKEN_WORD.search(text)
        and "\ufffd".encode() not in files[name]
    ]
    if broken and decode_error == "error":
        raise ValueError(
            f"{len(broken):,} of the {len(texts):,} documents are not {encoding} text: "
            f"{listing(broken)}. Pass their encoding, such as encoding='cp1252' or "
            "encoding='utf-16', or decode_error='replace' to accept broken words."
        )
    data = [x.removeprefix("\ufeff").replace("\r\n", "\n") for x in texts.values()]
    return labelled_texts(data, [name.parent.name for name in texts])


def labelled_texts(texts: list[str], labels: list[str]) -> Bunch:
    """Return a corpus in the form of scikit-learn's text loaders."""
    classes, target = np.unique(labels, return_inverse=True)
    return Bunch(data=texts, target=target, target_names=classes.tolist())


def _read_documents(
    source: Path, suffixes: str | list[str] | None
) -> dict[PurePosixPath, bytes]:
    """Return the content of each document in a folder or a zip file."""
    if source.is_dir():
        found = list(source.rglob("*"))
        # rglob does not enter a folder that is a link.
        found += [x for link in found if link.is_symlink() for x in link.rglob("*")]
        names = [x.relative_to(source).as_posix() for x in found if not x.is_dir()]
        return {x: (source / x).read_bytes() for x in _documents(names, suffixes)}
    with zipfile.ZipFile(source) as archive:
        # Some Windows tools write their own slashes.
        members = {name.replace("\\", "/"): name for name in archive.namelist()}
        names = [name for name in members if not name.endswith("/")]
        return {x: archive.read(members[str(x)]) for x in _documents(names, suffixes)}


def _documents(
    names: list[str], suffixes: str | list[str] | None
) -> list[PurePosixPath]:
    """Keep the files in class folders that have one of the endings, in order."""
    names = [name for name in names if "/" in name and not _LITTER.search(name)]
    paths = sorted(map(PurePosixPath, names))
    endings = np.char.lower(np.atleast_1d(suffixes or ".txt")).tolist()
    texts = [x for x in paths if x.suffix.lower() in endings]
    # A licence, and anything else about the corpus, lies above the class folders.
    above = {folder for path in paths for folder in path.parent.parents}
    others = sorted({x for x in paths if x.parent not in above} - set(texts))
    if others and suffixes is None:
        raise ValueError(
            f"The class folders hold {listing(map(str, others))}, which may be "
            "documents. Pass suffixes='.txt' if not, or else list their endings too."
        )
    if not texts:
        raise ValueError(
            "The corpus has no documents. Pass a zip file or a folder that has a "
            "folder for each class, with files such as cricket/001.txt."
        )
    notices = "license", "licence"
    return [x for x in texts if x.parent not in above or x.stem.lower() not in notices]

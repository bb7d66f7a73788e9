"""Data sets to load: corpora of labelled texts, and the small made-up samples."""

import glob
import re
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skpref._validation import check_option, listing
from skpref.datasets._files import PathLike, cached_file
from skpref.datasets._preflib import read_preflib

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

_FOLDER = Path(__file__).parent / "sample"
_N_PEOPLE, _N_TASKS, _N_PRODUCTS = 100, 10, 3
_BRANDS = ["Alder", "Birch", "Cedar"]
# The mean and the standard deviation of each coefficient among the survey's people.
_MEANS = [0.6, 0.0, -0.6, 0.08, 0.8, -0.04, -1.5]
_DEVIATIONS = [1.0, 1.0, 1.0, 0.04, 1.0, 0.015, 1.0]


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
    data_home, download_if_missing
        As in :func:`fetch_bbcsport`.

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
    return _labelled_texts(table["text"].tolist(), table["category"].tolist())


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
    fresh = (name for name, raw in files.items() if "\ufffd".encode() not in raw)
    broken = [str(name) for name in fresh if _BROKEN_WORD.search(texts[name])]
    if broken and decode_error == "error":
        raise ValueError(
            f"{len(broken):,} of the {len(texts):,} documents are not {encoding} text: "
            f"{listing(broken)}. Pass their encoding, such as encoding='cp1252' or "
            "encoding='utf-16', or decode_error='replace' to accept broken words."
        )
    data = [re.sub("\r\n?", "\n", x.removeprefix("\ufeff")) for x in texts.values()]
    return _labelled_texts(data, [name.parent.name for name in texts])


def _labelled_texts(texts: list[str], labels: list[str]) -> Bunch:
    """Return a corpus in the form of scikit-learn's text loaders."""
    classes, target = np.unique(labels, return_inverse=True)
    return Bunch(data=texts, target=target, target_names=classes.tolist())


def _read_documents(source: Path, suffixes: Any) -> dict[PurePosixPath, bytes]:
    """Return the content of each document in a folder or a zip file."""
    if source.is_dir():
        found = glob.glob("**", root_dir=source, recursive=True)
        names = [Path(x).as_posix() for x in found if not (source / x).is_dir()]
        return {x: (source / x).read_bytes() for x in _documents(names, suffixes)}
    with zipfile.ZipFile(source) as archive:
        # Some Windows tools write their own slashes.
        members = {name.replace("\\", "/"): name for name in archive.namelist()}
        names = [name for name in members if not name.endswith("/")]
        return {x: archive.read(members[str(x)]) for x in _documents(names, suffixes)}


def _documents(names: list[str], suffixes: Any) -> list[PurePosixPath]:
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


def load_sample_texts() -> Bunch:
    """Load 45 short texts on astronomy, baking and sailing.

    The texts and their labels are model-written. They show the API, and say nothing
    about accuracy on real documents.

    Returns
    -------
    Bunch
        ``data``, ``target`` and ``target_names``, as from :func:`load_bbcsport`.
    """
    lines = (_FOLDER / "texts.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return _labelled_texts([text for _, text in rows], [label for label, _ in rows])


def load_sample_ballots(
    *, aggregate: bool = False, as_frame: bool = False, shuffle: bool = True
) -> Bunch:
    """Load 600 simulated ballots on six fruits, in which unranked means last.

    They were drawn from a Plackett-Luce model with the weights 0.18, 0.08, 0.26, 0.04,
    0.32 and 0.12, and each was cut to a length from 1 to 6, chosen uniformly.

    Parameters
    ----------
    aggregate, as_frame, shuffle : bool
        As in :func:`read_preflib`.

    Returns
    -------
    Bunch
        As from :func:`read_preflib`.
    """
    path = _FOLDER / "fruit.soi"
    return read_preflib(path, aggregate=aggregate, as_frame=as_frame, shuffle=shuffle)


def load_sample_contests() -> Bunch:
    """Load 840 simulated matches in a league of eight invented teams.

    Each team is host to each other one 15 times. The results were drawn from Davidson's
    model, with a home advantage of 0.4, ``nu = 0.6``, and strengths in steps of 0.3
    from 1.05 to -1.05: Otters, Herons, Lynxes, Badgers, Wrens, Stoats, Newts, Voles.

    Returns
    -------
    Bunch
        ``data`` is a DataFrame with the columns ``home`` and ``away``. ``target`` is a
        Series of ``"home"``, ``"away"`` and ``"draw"``, and ``outcomes`` maps those
        for :class:`~skpref.BradleyTerryClassifier`.
    """
    table = pd.read_csv(_FOLDER / "league.csv")
    outcomes = {"home": "first", "away": "second", "draw": "draw"}
    return Bunch(data=table, target=table.pop("result"), outcomes=outcomes)


def load_sample_survey() -> Bunch:
    """Load a simulated survey in which 100 people each choose 10 times.

    A task offers three invented loudspeakers and "none", whose cells are blank. Each
    person's coefficients were drawn from independent normal distributions, and their
    choices from the logit.

    Returns
    -------
    Bunch
        ``data`` is a long table for :class:`~skpref.MixedLogitClassifier`, with the
        columns ``person``, ``task``, ``brand``, ``battery`` (hours), ``waterproof`` and
        ``price``. ``target`` is 1 for the chosen rows, and 0 for the others. ``coef``
        holds the true means, and ``individual_coef`` each person's true coefficients.
    """
    rng = np.random.RandomState(0)  # Its stream is the same in every numpy.
    shape = _N_PEOPLE, _N_TASKS, _N_PRODUCTS + 1
    coefs = rng.normal(_MEANS, _DEVIATIONS, (_N_PEOPLE, len(_MEANS)))
    coefs[:, : len(_BRANDS)] -= coefs[:, : len(_BRANDS)].mean(axis=1, keepdims=True)
    person, task, option = np.indices(shape).reshape(3, -1)
    levels: dict[str, list] = {
        "brand": _BRANDS,
        "battery": [6.0, 12.0, 24.0],
        "waterproof": [0.0, 1.0],
        "price": [40.0, 60.0, 80.0, 100.0],
    }
    table = pd.DataFrame({x: rng.choice(levels[x], len(task)) for x in levels})
    table = table.where(pd.Series(option < _N_PRODUCTS), axis=0)
    features = [table["brand"] == brand for brand in _BRANDS]
    features += [table[name].fillna(0) for name in list(levels)[1:]]
    utilities = (np.c_[*features, option == _N_PRODUCTS] * coefs[person]).sum(axis=1)
    liking = utilities.reshape(shape) + rng.gumbel(size=shape)
    chosen = liking == liking.max(axis=2, keepdims=True)
    people = pd.RangeIndex(1, _N_PEOPLE + 1, name="person")
    names = [*(f"brand={x}" for x in _BRANDS), *list(levels)[1:], "(none)"]
    return Bunch(
        data=pd.DataFrame({"person": person + 1, "task": task + 1}).join(table),
        target=pd.Series(chosen.ravel().astype(np.int64), name="chosen"),
        coef=pd.Series(_MEANS, names, name="coef"),
        individual_coef=pd.DataFrame(coefs, people, names),
    )

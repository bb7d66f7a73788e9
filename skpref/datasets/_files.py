"""What the readers and writers share: text, limits, voters, and the download cache."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import Bunch

from skpref._data._columns import column_names
from skpref._data._ranks import check_ranks, check_values, tied_blocks
from skpref._data._rows import group_rows
from skpref._validation import MAX_VOTERS, check_flag, check_weights

PathLike = str | os.PathLike
# Lines with their numbers, whole or cut into words.
Lines = list[tuple[int, str]]
Words = list[tuple[int, list[str]]]
_MAX_BYTES, _MAX_ALTERNATIVES = 500 * 2**20, 100_000
_MAX_CELLS = 250_000_000  # 2 GB of float64.
_SPLIT = "Split the file, or keep fewer alternatives."
_TIMEOUT_SECONDS = 30  # Of silence from the server, not for the whole download.


def read_text(path: PathLike, encoding: str) -> str:
    """Return a file's text, with plain line ends and no byte-order mark."""
    file = Path(path).expanduser()
    if file.stat().st_size > _MAX_BYTES:
        raise ValueError(
            f"{file} is larger than the limit of {_MAX_BYTES >> 20} MiB. Split it, or "
            "merge equal rows into one with a count."
        )
    try:
        text = file.read_text(encoding=encoding)
        if "\0" in text:
            raise UnicodeError("it has NUL bytes")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"{file} is not {encoding} text ({error}). Pass the file's encoding, such "
            "as encoding='cp1252' or encoding='utf-16', or save it as UTF-8 text."
        ) from error
    return text.lstrip("\ufeff")


def read_lines(path: PathLike, encoding: str) -> Lines:
    """Return the lines that are not blank, trimmed, with their numbers from 1."""
    numbered = enumerate(read_text(path, encoding).split("\n"), start=1)
    return [(number, line.strip()) for number, line in numbered if line.strip()]


@contextmanager
def at_line(path: PathLike, number: int) -> Iterator[None]:
    """Add the file and the line to a ``ValueError``."""
    try:
        yield
    except ValueError as error:
        cause = str(error).rstrip(".")
        raise ValueError(f"{path}, line {number}: {cause}.") from None


@lru_cache(maxsize=1024)  # The same few ids fill a file.
def parse_integer(text: str, expected: str) -> int:
    """Read a whole number without a sign, or say what was `expected`."""
    digits = text.strip()
    if not (digits.isascii() and digits.isdigit() and len(digits) < 30):
        raise ValueError(f"expected {expected}, found {digits[:40]!r}")
    return int(digits)


def parse_id(text: str, ids: range) -> int:
    """Return the column of the alternative whose id is `text`."""
    if (found := parse_integer(text, "an alternative's id")) not in ids:
        raise ValueError(
            f"the id {found} is out of range; ids go from {ids.start} to {ids.stop - 1}"
        )
    return found - ids.start


def parse_ballots(
    path: PathLike, ballots: Words, ids: range, repeated: str | None = None
) -> tuple[NDArray, list[int]]:
    """Return the ranks and the voters of ballots such as ``4 1 - 3=2``.

    The count comes first, then the ids. ``=`` joins a tie, and ``-`` skips a place.
    `repeated` is None for a reader that has no such option.
    """
    ranks, counts = blank_ranks(len(ballots), len(ids)), []
    remedy = "Pass repeated='first' to keep the first" if repeated else "Keep one"
    for row, (number, (count, *ties)) in zip(ranks, ballots, strict=True):
        with at_line(path, number):
            # "2.0" is two, but "1.000" is a thousand in much of the world.
            whole = re.sub(r"\.(?!000$)0*$", "", count)
            counts.append(parse_integer(whole, "a whole number of voters"))
            places: dict[int, int] = {}
            rank = 1
            for tie in (tie for tie in ties if tie != "-"):
                before = len(places)
                for text in tie.split("="):
                    if (column := parse_id(text, ids)) not in places:
                        places[column] = rank
                    elif repeated != "first":
                        raise ValueError(f"the id {text} is repeated. {remedy}")
                rank += len(places) > before
            row[list(places)] = list(places.values())
    return ranks, counts


def check_size(n_rows: int, n_alternatives: int, remedy: str = _SPLIT) -> None:
    """Refuse a rank matrix that is too large, before any of it is allocated."""
    if n_alternatives > _MAX_ALTERNATIVES:
        raise ValueError(
            f"The file has {n_alternatives:,} alternatives, more than the limit of "
            f"{_MAX_ALTERNATIVES:,}. Check the file, or keep fewer alternatives."
        )
    if n_rows * n_alternatives > _MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows of {n_alternatives:,} columns are more than the limit of "
            f"{_MAX_CELLS:,} cells. {remedy}"
        )


def blank_ranks(n_rows: int, n_alternatives: int) -> NDArray:
    """Return a matrix in which nothing is ranked yet."""
    check_size(n_rows, n_alternatives)
    return np.full((n_rows, n_alternatives), np.nan)


def bundle(
    ranks: NDArray,
    counts: list[int],
    names: list[str],
    aggregate: bool,
    as_frame: bool,
    shuffle: bool,
) -> Bunch:
    """Merge or expand the rows of a file, each of which stands for some voters."""
    check_flag("aggregate", aggregate)
    check_flag("as_frame", as_frame)
    check_flag("shuffle", shuffle)
    if not 0 < (n_voters := sum(counts)) <= MAX_VOTERS:
        raise ValueError(
            f"The file has {n_voters:,} voters, but needs at least 1 and at most the "
            f"limit of {MAX_VOTERS:,}. Check its counts."
        )
    rows, voters = np.flatnonzero(counts), np.array(counts)
    if aggregate:
        firsts, kinds = group_rows(ranks[rows])
        totals = np.bincount(kinds, voters[rows]).astype(np.int64)
        rows, voters = rows[np.sort(firsts)], totals[firsts.argsort()]
    else:
        remedy = "Pass aggregate=True, and fit with sample_weight=counts."
        check_size(n_voters, len(names), remedy)
        # Sorted first, so that the order depends on the ballots and not on the file.
        rows = np.lexsort(ranks.T) if shuffle else rows
        rows, voters = rows.repeat(voters[rows]), np.ones(n_voters, np.int64)
        if shuffle:
            np.random.RandomState(0).shuffle(rows)  # The same in every numpy.
    data: Any = ranks[rows]
    data = pd.DataFrame(data, columns=names, copy=False) if as_frame else data
    return Bunch(data=data, counts=voters, feature_names=names)


def tally_orders(
    X: Any, counts: ArrayLike | None, feature_names: Any = None, first: int = 1
) -> tuple[Counter, list]:
    """Return the voters of each order (tied blocks of columns), and the names.

    Columns that have no names are numbered from `first`.
    """
    ranks = check_ranks(X)
    voters = check_weights(counts, len(ranks), "counts")
    if (voters % 1).any():
        raise ValueError("counts must be whole numbers of voters. Round them.")
    check_values(ranks, voters)
    orders: Counter[tuple] = Counter()
    for row, count in zip(ranks, voters, strict=True):
        if count:
            orders[tuple(map(tuple, tied_blocks(row)))] += int(count)
    if not any(orders):
        raise ValueError("No voter in X ranks anything, so there is nothing to write.")
    names = column_names(X) if feature_names is None else feature_names
    m = ranks.shape[1]
    if len(names := list(range(first, first + m) if names is None else names)) != m:
        raise ValueError(f"feature_names must name all {m} columns; got {len(names)}.")
    return orders, names


def one_line(value: object) -> str:
    """Return text that cannot begin another line of a file."""
    return " ".join(str(value).replace("\0", " ").splitlines()).strip()


def write_lines(path: PathLike, lines: list[str]) -> None:
    """Write a file in UTF-8, replacing any old one in one step."""
    with _replacing(Path(path).expanduser()) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".skpref-") as folder:
        scratch = Path(folder, path.name)
        yield scratch
        scratch.replace(path)


def cached_file(
    name: str,
    url: str,
    sha256: str | None,
    data_home: PathLike | None,
    download_if_missing: bool,
    parse: Callable[[Path], object] = Path.stat,
) -> Path:
    """Return a file in the cache. A download must have its checksum and `parse`."""
    import pooch

    def verified(file: Path) -> Path:
        if sha256 and (found := pooch.file_hash(str(file))) != sha256.lower():
            raise ValueError(
                f"{file} fails its checksum: the SHA-256 is {found}, not {sha256}. "
                "Delete it to download it again."
            )
        return file

    home = data_home or os.environ.get("SKPREF_DATA") or pooch.os_cache("skpref")
    path = Path(home, name).expanduser().absolute()
    if path.is_file():
        return verified(path)
    remedy = (
        f"Get {url} by other means and save it as {path}, or set SKPREF_DATA to a "
        f"folder that holds {name}."
    )
    if not download_if_missing:
        raise FileNotFoundError(f"{name} is not in the cache. {remedy}")
    pooch.get_logger().info("Downloading %s to %s.", url, path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with _replacing(path) as scratch:
            pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, str(scratch), None)
            parse(verified(scratch))
    except (OSError, ValueError) as error:
        raise OSError(f"Could not download {name} ({error}). {remedy}") from error
    return path

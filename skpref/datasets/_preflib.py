"""Reading and fetching PrefLib's ordinal files, in the current and the old layout."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from sklearn.utils import Bunch

from skpref.datasets._files import PathLike, cached_file, check_sha256
from skpref.datasets._lines import Lines, at_line, parse_integer, read_lines
from skpref.datasets._rankings import blank_ranks, bundle, check_size

_URL = "https://raw.githubusercontent.com/PrefLib/PrefLib-Data/main/datasets"
DATA_TYPES = ("soc", "soi", "toc", "toi")


@dataclass
class _Header:
    n_alternatives: int = 0
    n_voters: int | None = None
    voters_line: int = 0
    complete: bool = False
    separator: str = ":"
    first_id: int = 1
    names: dict[int, str] = field(default_factory=dict)


def read_preflib(
    path: PathLike,
    *,
    aggregate: bool = False,
    as_frame: bool = False,
    shuffle: bool = True,
    encoding: str = "utf-8",
) -> Bunch:
    """Read a PrefLib file of type soc, soi, toc or toi, in either layout.

    Parameters
    ----------
    path : str or path-like
        The file.
    aggregate : bool, default=False
        Whether to return the distinct rows, rather than one row per voter.
    as_frame : bool, default=False
        Whether `data` is a DataFrame with the alternatives' names as columns.
    shuffle : bool, default=True
        Whether the voters come in a fixed shuffled order, which depends on the ballots
        alone, so that any run of rows is a fair sample. False keeps the file's order,
        in which equal ballots stand together; so does `aggregate`.
    encoding : str, default="utf-8"
        The file's text encoding.

    Returns
    -------
    Bunch
        ``data`` has a column per alternative, with ranks from 1 and NaN where
        unranked. ``counts`` is the number of voters behind each row, and
        ``feature_names`` lists the alternatives.
    """
    lines = read_lines(path, encoding)
    if not lines:
        raise ValueError(f"{path} is empty. A PrefLib file has a header and ballots.")
    read_header = _current_header if lines[0][1].startswith("#") else _old_header
    header, rows = read_header(path, lines)
    m = header.n_alternatives

    ranks, counts = blank_ranks(len(rows), m), []
    for row, (number, line) in enumerate(rows):
        with at_line(path, number):
            count, _, order = line.partition(header.separator)
            counts.append(parse_integer(count, f"a count, then '{header.separator}'"))
            places = _parse_order(order, header)
            if header.complete and len(places) < m:
                raise ValueError(
                    f"the DATA TYPE says that ballots are complete, but this one ranks "
                    f"{len(places)} of {m}, as if truncated. If that is meant, use "
                    "the type soi or toi"
                )
            ranks[row, list(places)] = list(places.values())
    if header.n_voters not in (None, sum(counts)):
        raise ValueError(
            f"{path}, line {header.voters_line}: the header promises "
            f"{header.n_voters} voters, but the counts up to line {lines[-1][0]} add "
            f"up to {sum(counts)}. The file is truncated or was edited: get it again, "
            "or correct the total."
        )
    names = [header.names.get(i, str(i + header.first_id)) for i in range(m)]
    return bundle(ranks, counts, names, aggregate, as_frame, shuffle)


def _current_header(path: PathLike, lines: Lines) -> tuple[_Header, Lines]:
    header, named = _Header(), []
    for number, line in lines:
        if not line.startswith("#"):
            continue
        key, _, value = line[1:].partition(":")
        key, value = " ".join(key.upper().split()), value.strip()
        with at_line(path, number):
            if key == "NUMBER ALTERNATIVES":
                header.n_alternatives = _count_alternatives(value)
            elif key == "NUMBER VOTERS":
                header.n_voters = parse_integer(value, "the number of voters")
                header.voters_line = number
            elif key == "DATA TYPE":
                if value.lower() not in (*DATA_TYPES, ""):
                    raise ValueError(
                        f"the type {value!r} does not hold rankings; the types that "
                        f"do are {', '.join(DATA_TYPES)}"
                    )
                header.complete = value.lower().endswith("c")
            elif key.startswith("ALTERNATIVE NAME "):
                named.append((number, key.removeprefix("ALTERNATIVE NAME "), value))
    if not header.n_alternatives:
        raise ValueError(
            f"{path}, line {lines[0][0]}: the header has no '# NUMBER ALTERNATIVES:' "
            "line. Add it, or get the file again."
        )
    _add_names(path, header, named)
    return header, [line for line in lines if not line[1].startswith("#")]


def _old_header(path: PathLike, lines: Lines) -> tuple[_Header, Lines]:
    with at_line(path, lines[0][0]):
        m = _count_alternatives(lines[0][1])
    header = _Header(n_alternatives=m, separator=",")
    if len(lines) < m + 2:
        raise ValueError(
            f"{path}, line {lines[-1][0]}: the file ends before its {m} names and its "
            "totals do. It is truncated: get it again."
        )
    parts = [(number, line.partition(",")) for number, line in lines[1 : m + 1]]
    _add_names(path, header, [(number, p[0], p[2].strip()) for number, p in parts])
    header.voters_line, totals = lines[m + 1]
    with at_line(path, header.voters_line):
        values = [
            parse_integer(part, "'voters,sum,distinct'") for part in totals.split(",")
        ]
        if len(values) != 3:
            raise ValueError(f"expected 'voters,sum,distinct', found {totals[:40]!r}")
    header.n_voters = values[1]
    return header, lines[m + 2 :]


def _count_alternatives(text: str) -> int:
    m = parse_integer(
        text, "the number of alternatives (for a CSV file, use read_rankings)"
    )
    if m == 0:
        raise ValueError("there must be at least one alternative")
    check_size(0, m, "")
    return m


def _add_names(
    path: PathLike, header: _Header, named: list[tuple[int, str, str]]
) -> None:
    """Take in (line, id, name) entries. Ids start at 0 if one of these is 0."""
    if any(identifier.strip() == "0" for _, identifier, _ in named):
        header.first_id = 0
    for number, identifier, name in named:
        with at_line(path, number):
            header.names[_column(identifier, header, header.names)] = name


def _column(text: str, header: _Header, seen: dict) -> int:
    identifier, first = parse_integer(text, "an alternative's id"), header.first_id
    last = first + header.n_alternatives - 1
    if not first <= identifier <= last:
        raise ValueError(
            f"the id {identifier} is out of range; ids go from {first} to {last}"
        )
    if identifier - first in seen:
        raise ValueError(f"the id {identifier} is repeated; keep one of the two")
    return identifier - first


def _parse_order(text: str, header: _Header) -> dict[int, int]:
    """Return the rank of each column in text such as ``1,{4,3},2``."""
    places: dict[int, int] = {}
    rank, in_tie = 0, False
    for cell in map(str.strip, text.split(",") if text.strip() else []):
        if not in_tie and cell.replace(" ", "") == "{}":
            continue
        if not in_tie:
            rank += 1
            in_tie, cell = cell.startswith("{"), cell.removeprefix("{")
        if in_tie and cell.endswith("}"):
            in_tie, cell = False, cell[:-1]
        places[_column(cell, header, places)] = rank
    if in_tie:
        raise ValueError("a brace is left open; close the tie with '}'")
    return places


def fetch_preflib(
    dataset: str,
    filename: str,
    *,
    aggregate: bool = False,
    as_frame: bool = False,
    shuffle: bool = True,
    sha256: str | None = None,
    data_home: PathLike | None = None,
    download_if_missing: bool = True,
) -> Bunch:
    """Load a file of the PrefLib collection, downloading it once.

    A download is kept only if it parses and its counts match its header.

    Parameters
    ----------
    dataset : str
        PrefLib's short name of the data set, such as ``"irish"``.
    filename : str
        The file's name, such as ``"00001-00000001.soi"``.
    aggregate, as_frame, shuffle : bool
        As in :func:`read_preflib`.
    sha256 : str, default=None
        The checksum that the file must have. PrefLib revises its files, so skpref
        pins none itself.
    data_home : str or path-like, default=None
        The cache folder. None means ``SKPREF_DATA``, or else the user's cache.
    download_if_missing : bool, default=True
        If False, a file that is not in the cache is a ``FileNotFoundError``.

    Returns
    -------
    Bunch
        As from :func:`read_preflib`.
    """
    match = re.fullmatch(r"[a-z-]*(\d{5})-[\w-]+\.[st]o[ci]", filename)
    if not match:
        raise ValueError(
            "filename must be the name of a PrefLib soc, soi, toc or toi file, such "
            f"as '00001-00000001.soi'; got {filename!r}."
        )

    def read(path: Path, aggregate: bool = True) -> Bunch:
        if sha256 is not None:
            check_sha256(path, sha256, "Delete it to download it again.")
        return read_preflib(
            path, aggregate=aggregate, as_frame=as_frame, shuffle=shuffle
        )

    folder = quote(f"{match[1]} - {dataset}", safe="")
    name, url = f"preflib/{filename}", f"{_URL}/{folder}/{filename}"
    return read(cached_file(name, url, read, data_home, download_if_missing), aggregate)

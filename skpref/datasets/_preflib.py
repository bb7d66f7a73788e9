"""Reading, fetching and writing PrefLib's files of rankings."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from skpref._validation import check_option, listing
from skpref.datasets._files import (
    Lines,
    PathLike,
    at_line,
    blank_ranks,
    bundle,
    cached_file,
    check_size,
    names_to_write,
    one_line,
    parse_integer,
    read_lines,
    replacing,
    tally_orders,
)

_URL = "https://raw.githubusercontent.com/PrefLib/PrefLib-Data/main/datasets"
_DATA_TYPES = "soc", "soi", "toc", "toi"
_MODIFICATION_TYPES = "original", "induced", "imbued", "synthetic"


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
    if not (lines := read_lines(path, encoding)):
        raise ValueError(f"{path} is empty. A PrefLib file has a header and ballots.")
    if not lines[0][1].startswith("#"):
        lines = _from_old_layout(path, lines)
    header, names, ids = _read_header(path, lines)
    rows = [(number, line) for number, line in lines if not line.startswith("#")]
    # The last row is for the voters who ranked nothing.
    ranks, counts = blank_ranks(len(rows) + 1, len(ids)), []
    for row, (number, line) in enumerate(rows):
        with at_line(path, number):
            count, _, order = line.partition(":")
            counts.append(parse_integer(count, "a count before the ballot"))
            places = _parse_order(order, ids)
            if header.get("complete") and len(places) < len(ids):
                raise ValueError(
                    f"the DATA TYPE says that ballots are complete, but this one ranks "
                    f"{len(places)} of {len(ids)}, as if truncated. If that is meant, "
                    "use the type soi or toi"
                )
            ranks[row, list(places)] = list(places.values())
    if header.get("NUMBER VOTERS", sum(counts)) != sum(counts):
        raise ValueError(
            f"{path}, line {header['voters line']}: the header promises "
            f"{header['NUMBER VOTERS']} voters, but the counts up to line "
            f"{lines[-1][0]} add up to {sum(counts)}. The file is truncated or was "
            "edited: get it again, or correct the total."
        )
    counts.append(header.get("EMPTY BALLOTS", 0))
    return bundle(ranks, counts, names, aggregate, as_frame, shuffle)


def _from_old_layout(path: PathLike, lines: Lines) -> Lines:
    """Rewrite the layout that was used before 2022 as the current one."""
    with at_line(path, lines[0][0]):
        expected = "the number of alternatives (for a CSV file, use read_rankings)"
        check_size(0, m := parse_integer(lines[0][1], expected))
    number, line = lines[: m + 2][-1]
    if len(lines) < m + 2 or line.count(",") != 2:
        raise ValueError(
            f"{path}, line {number}: expected 'voters,sum,distinct' after {m} names. "
            "If the file is truncated, get it again."
        )
    rows = [(at, text.replace(",", ":", 1)) for at, text in lines]
    names = [(at, f"# ALTERNATIVE NAME {text}") for at, text in rows[1 : m + 1]]
    voters = number, f"# NUMBER VOTERS: {line.split(',')[1]}"
    return [
        (lines[0][0], f"# NUMBER ALTERNATIVES: {m}"),
        *names,
        voters,
        *rows[m + 2 :],
    ]


def _read_header(path: PathLike, lines: Lines) -> tuple[dict, list[str], range]:
    """Return the header's facts, and the alternatives' names and ids."""
    header, named = {}, []
    for number, line in (x for x in lines if x[1].startswith("#")):
        key, _, value = line[1:].partition(":")
        key, value = " ".join(key.upper().split()), value.strip()
        with at_line(path, number):
            if key in ("NUMBER ALTERNATIVES", "NUMBER VOTERS", "EMPTY BALLOTS"):
                header[key] = parse_integer(value, f"a whole number after {key}")
            if key == "NUMBER VOTERS":
                header["voters line"] = number
            elif key == "DATA TYPE" and value:
                if value.lower() not in _DATA_TYPES:
                    raise ValueError(f"the type {value!r} does not hold rankings")
                header["complete"] = value.lower().endswith("c")
            elif key.startswith("ALTERNATIVE NAME "):
                named.append((number, key.removeprefix("ALTERNATIVE NAME "), value))
    if not (m := header.get("NUMBER ALTERNATIVES")):
        raise ValueError(
            f"{path}, line {lines[0][0]}: the header gives no alternatives. Add a line "
            "such as '# NUMBER ALTERNATIVES: 3', or get the file again."
        )
    check_size(0, m)
    ids = range(m) if any(x == "0" for _, x, _ in named) else range(1, m + 1)
    names: dict[int, str] = {}
    for number, identifier, name in named:
        with at_line(path, number):
            _add(names, identifier, ids, name)
    return header, [names.get(i, str(x)) for i, x in enumerate(ids)], ids


def _add(by_column: dict, text: str, ids: range, value: object) -> None:
    """Store a value for the alternative whose id is `text`."""
    if (identifier := parse_integer(text, "an alternative's id")) not in ids:
        raise ValueError(
            f"the id {identifier} is out of range; ids go from {ids[0]} to {ids[-1]}"
        )
    if identifier - ids.start in by_column:
        raise ValueError(f"the id {identifier} is repeated; keep one of the two")
    by_column[identifier - ids.start] = value


def _parse_order(text: str, ids: range) -> dict[int, int]:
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
        _add(places, cell, ids, rank)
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
    folder = quote(f"{match[1]} - {dataset}", safe="")
    name, url = f"preflib/{filename}", f"{_URL}/{folder}/{filename}"
    parse = partial(read_preflib, aggregate=True)
    path = cached_file(name, url, sha256, data_home, download_if_missing, parse)
    return read_preflib(path, aggregate=aggregate, as_frame=as_frame, shuffle=shuffle)


def write_preflib(
    path: PathLike,
    X: Any,
    *,
    counts: ArrayLike | None = None,
    feature_names: Any = None,
    title: str = "",
    modification_type: str = "original",
) -> None:
    """Write a rank matrix as a PrefLib file, replacing any old file in one step.

    Equal ballots are merged, and listed most frequent first. Ballots that rank nothing
    have no place in the format, so a header line of their own counts them.

    Parameters
    ----------
    path : str or path-like
        The file. Its header gets the most restrictive type that fits: soc, soi, toc
        or toi, where "s" means no ties and "c" no unranked alternatives. If the name
        ends in a stricter type, that is an error.
    X : array-like of shape (n_rows, n_alternatives)
        Ranks: lower is better, equal is a tie, NaN is unranked.
    counts : array-like of shape (n_rows,), default=None
        The whole number of voters behind each row.
    feature_names : list of str, default=None
        The alternatives' names; by default a DataFrame's columns, or else 1, 2, ...
        They must differ. A line break in a name becomes a space.
    title : str, default=""
        The title in the header.
    modification_type : {"original", "induced", "imbued", "synthetic"}
        PrefLib's label for the data: only converted (the default), derived from
        another form, completed by assumption, or generated.
    """
    check_option("modification_type", modification_type, _MODIFICATION_TYPES)
    file, (tally, m) = Path(path).expanduser(), tally_orders(X, counts)
    names = names_to_write(X, feature_names, m)
    if repeats := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"PrefLib allows no duplicate names, but several alternatives are called "
            f"{listing(repeats)}. Pass feature_names that differ."
        )
    empty = tally.pop((), 0)
    orders = Counter({",".join(map(_format_block, o)): n for o, n in tally.items()})
    header = {
        "FILE NAME": file.name,
        "TITLE": title,
        "DESCRIPTION": "",
        "DATA TYPE": _data_type(file, list(orders), m),
        "MODIFICATION TYPE": modification_type,
        "RELATES TO": "",
        "RELATED FILES": "",
        "PUBLICATION DATE": "",
        "MODIFICATION DATE": "",
        "NUMBER ALTERNATIVES": m,
        "NUMBER VOTERS": orders.total(),
        "NUMBER UNIQUE ORDERS": len(orders),
        **({"EMPTY BALLOTS": empty} if empty else {}),
        **{f"ALTERNATIVE NAME {i}": name for i, name in enumerate(names, start=1)},
    }
    lines = [f"# {key}: {one_line(value)}" for key, value in header.items()]
    lines += [f"{count}: {order}" for order, count in orders.most_common()]
    with replacing(file) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def _format_block(columns: tuple[int, ...]) -> str:
    ids = ",".join(str(column + 1) for column in columns)
    return ids if len(columns) == 1 else f"{{{ids}}}"


def _data_type(file: Path, orders: list[str], m: int) -> str:
    """Return the most restrictive type that fits, and refuse a stricter file name."""
    tied = any("{" in order for order in orders)
    short = any(order.count(",") < m - 1 for order in orders)
    needed = ("t" if tied else "s") + ("oi" if short else "oc")
    ending = file.suffix[1:].lower()
    if ending in _DATA_TYPES and (
        (tied and "s" in ending) or (short and "c" in ending)
    ):
        raise ValueError(
            f"A .{ending} file cannot hold these ballots, which have ties or unranked "
            f"alternatives. End the name in .{needed}."
        )
    return needed

"""Reading, fetching and writing PrefLib's files of rankings."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from skpref._validation import check_option, listing
from skpref.datasets import _files
from skpref.datasets._files import Lines, PathLike, at_line, one_line, parse_integer

_URL = "https://raw.githubusercontent.com/PrefLib/PrefLib-Data/main/datasets"
_DATA_TYPES = "soc", "soi", "toc", "toi"
_TIE = re.compile(r"(?<![^,\s])\{([^{}]*)\}(?![^,\s])")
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
    if not (lines := _files.read_lines(path, encoding)):
        raise ValueError(f"{path} is empty. A PrefLib file has a header and ballots.")
    if not lines[0][1].startswith("#"):
        lines = _from_old_layout(path, lines)
    header, names, ids = _read_header(path, lines)
    ballots = [(number, _words(line)) for number, line in lines if line[0] != "#"]
    ranks, counts = _files.parse_ballots(path, ballots, ids)
    if header.get("complete") and (short := np.isnan(ranks).any(axis=1)).any():
        raise ValueError(
            f"{path}, line {ballots[short.argmax()][0]}: the DATA TYPE says that "
            f"ballots are complete, but this one does not rank all {len(ids)}, as if "
            "truncated. If that is meant, use the type soi or toi."
        )
    if header.get("NUMBER VOTERS", sum(counts)) != sum(counts):
        raise ValueError(
            f"{path}, line {lines[-1][0]}: the counts add up to {sum(counts)}, but the "
            f"header promises {header['NUMBER VOTERS']}. The file is truncated or was "
            "edited: get it again, or correct the total."
        )
    if empty := header.get("EMPTY BALLOTS"):
        ranks, counts = np.r_[ranks, [[np.nan] * len(ids)]], [*counts, empty]
    return _files.bundle(ranks, counts, names, aggregate, as_frame, shuffle)


def _words(line: str) -> list[str]:
    """Spell a ballot such as ``12: 1,{4,3},2`` as ``parse_ballots`` takes it."""
    count, _, order = line.partition(":")
    order = _TIE.sub(lambda x: x[1].replace(",", "=").strip() or "-", order)
    return [count, *map(str.strip, order.split(",") if order else [])]


def _from_old_layout(path: PathLike, lines: Lines) -> Lines:
    """Rewrite the layout that was used before 2022 as the current one."""
    with at_line(path, lines[0][0]):
        expected = "the number of alternatives (for a CSV file, use read_rankings)"
        _files.check_size(0, m := parse_integer(lines[0][1], expected))
    number, line = lines[: m + 2][-1]
    if len(lines) < m + 2 or line.count(",") != 2:
        raise ValueError(
            f"{path}, line {number}: expected 'voters,sum,distinct' after {m} names. "
            "If the file is truncated, get it again."
        )
    rows = [(at, text.replace(",", ":", 1)) for at, text in lines]
    names = [(at, f"# ALTERNATIVE NAME {text}") for at, text in rows[1 : m + 1]]
    sizes = [(lines[0][0], f"# NUMBER ALTERNATIVES: {m}")]
    sizes += [(number, f"# NUMBER VOTERS: {line.split(',')[1]}")]
    return sizes + names + rows[m + 2 :]


def _read_header(path: PathLike, lines: Lines) -> tuple[dict, list[str], range]:
    """Return the header's facts, and the alternatives' names and ids."""
    header, named = {}, []
    for number, line in (x for x in lines if x[1].startswith("#")):
        key, _, value = line[1:].partition(":")
        key, value = " ".join(key.upper().split()), value.strip()
        with at_line(path, number):
            if key in ("NUMBER ALTERNATIVES", "NUMBER VOTERS", "EMPTY BALLOTS"):
                header[key] = parse_integer(value, f"a whole number after {key}")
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
    _files.check_size(0, m)
    ids = range(m) if any(x == "0" for _, x, _ in named) else range(1, m + 1)
    names: dict[int, str] = {}
    for number, identifier, name in named:
        with at_line(path, number):
            if names.setdefault(_files.parse_id(identifier, ids), name) != name:
                raise ValueError(f"the id {identifier} has two names. Keep one")
    return header, [names.get(i, str(x)) for i, x in enumerate(ids)], ids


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
    data_home, download_if_missing
        As in :func:`fetch_bbcsport`.

    Returns
    -------
    Bunch
        As from :func:`read_preflib`.
    """
    if not (match := re.fullmatch(r"[a-z-]*(\d{5})-[\w-]+\.[st]o[ci]", filename)):
        raise ValueError(
            "filename must be the name of a PrefLib soc, soi, toc or toi file, such "
            f"as '00001-00000001.soi'; got {filename!r}."
        )
    folder = quote(f"{match[1]} - {dataset}", safe="")
    name, url = f"preflib/{filename}", f"{_URL}/{folder}/{filename}"
    parse = partial(read_preflib, aggregate=True)
    path = _files.cached_file(name, url, sha256, data_home, download_if_missing, parse)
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
    tally, labels = _files.tally_orders(X, counts, feature_names)
    file, names, m = Path(path), list(map(one_line, labels)), len(labels)
    if repeats := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"PrefLib allows no duplicate names, but several alternatives are called "
            f"{listing(repeats)}. Pass feature_names that differ."
        )
    empty = tally.pop((), 0)
    tied = any(len(tie) > 1 for order in tally for tie in order)
    short = any(sum(map(len, order)) < m for order in tally)
    kind = ("t" if tied else "s") + ("oi" if short else "oc")
    ending = file.suffix[1:].lower()
    if ending in _DATA_TYPES and any(x in kind and x not in ending for x in "ti"):
        raise ValueError(
            f"A .{ending} file cannot hold these ballots, which have ties or unranked "
            f"alternatives. End the name in .{kind}."
        )
    header = {
        "FILE NAME": file.name,
        "TITLE": title,
        "DESCRIPTION": "",
        "DATA TYPE": kind,
        "MODIFICATION TYPE": modification_type,
        "RELATES TO": "",
        "RELATED FILES": "",
        "PUBLICATION DATE": "",
        "MODIFICATION DATE": "",
        "NUMBER ALTERNATIVES": m,
        "NUMBER VOTERS": tally.total(),
        "NUMBER UNIQUE ORDERS": len(tally),
        **({"EMPTY BALLOTS": empty} if empty else {}),
        **{f"ALTERNATIVE NAME {i}": name for i, name in enumerate(names, start=1)},
    }
    lines = [f"# {key}: {one_line(value)}" for key, value in header.items()]
    for order, count in tally.most_common():
        ties = (",".join(str(column + 1) for column in tie) for tie in order)
        cells = (f"{{{tie}}}" if "," in tie else tie for tie in ties)
        lines.append(f"{count}: {','.join(cells)}")
    _files.write_lines(path, lines)

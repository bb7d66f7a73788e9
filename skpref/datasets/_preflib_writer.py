"""Writing rankings in PrefLib's current layout."""

from collections import Counter
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from skpref._data._columns import column_names
from skpref._data._ranks import check_ranks, check_values, tied_blocks
from skpref._validation import check_option, check_weights, listing, warn
from skpref.datasets._files import PathLike, replacing
from skpref.datasets._preflib import DATA_TYPES

_MODIFICATION_TYPES = ("original", "induced", "imbued", "synthetic")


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

    Equal ballots are merged, and listed most frequent first. Ballots that rank
    nothing have no place in the format, and are left out with a warning.

    Parameters
    ----------
    path : str or path-like
        The file. Its header gets the most restrictive type that fits: soc, soi, toc
        or toi, where "s" means no ties and "c" no unranked alternatives. If the name
        ends in a stricter type, that is an error; in a looser one, a warning.
    X : array-like of shape (n_rows, n_alternatives)
        Ranks: lower is better, equal is a tie, NaN is unranked.
    counts : array-like of shape (n_rows,), default=None
        The whole number of voters behind each row.
    feature_names : list of str, default=None
        The alternatives' names; by default a DataFrame's columns, or else 1, 2, ...
        They must differ. A line break in a name becomes a space, with a warning.
    title : str, default=""
        The title in the header.
    modification_type : {"original", "induced", "imbued", "synthetic"}
        PrefLib's label for the data: only converted (the default), derived from
        another form, completed by assumption, or generated.
    """
    check_option("modification_type", modification_type, _MODIFICATION_TYPES)
    file, ranks = Path(path).expanduser(), check_ranks(X)
    m, voters = ranks.shape[1], check_weights(counts, len(ranks), "counts")
    if (voters % 1).any():
        raise ValueError("counts must be whole numbers of voters. Round them.")
    names = _check_names(column_names(X) if feature_names is None else feature_names, m)
    check_values(ranks, voters)
    orders: Counter[str] = Counter()
    for row, count in zip(ranks, voters, strict=True):
        if count:
            orders[",".join(map(_format_block, tied_blocks(row)))] += int(count)
    empty = orders.pop("", 0)
    if not orders:
        raise ValueError("No voter in X ranks anything, so there is nothing to write.")
    if empty:
        warn(
            f"A PrefLib file holds no empty ballots, so the {empty:,} that rank "
            f"nothing are left out, and {orders.total():,} voters remain."
        )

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
        **{f"ALTERNATIVE NAME {i}": name for i, name in enumerate(names, start=1)},
    }
    lines = [f"# {key}: {_one_line(str(value))}" for key, value in header.items()]
    lines += [f"{count}: {order}" for order, count in orders.most_common()]
    with replacing(file) as scratch:
        scratch.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="\n")


def _check_names(given: Any, m: int) -> list[str]:
    """Return the names as a reader will find them."""
    labels = range(1, m + 1) if given is None else given
    names = [_one_line(str(label)).strip() for label in labels]
    if len(names) != m:
        raise ValueError(
            f"feature_names must name all {m} alternatives; got {len(names)}."
        )
    if repeats := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(
            f"PrefLib allows no duplicate names, but several alternatives are called "
            f"{listing(repeats)}. Pass feature_names that differ."
        )
    return names


def _format_block(columns: list[int]) -> str:
    ids = ",".join(str(column + 1) for column in columns)
    return ids if len(columns) == 1 else f"{{{ids}}}"


def _data_type(file: Path, orders: list[str], m: int) -> str:
    tied = any("{" in order for order in orders)
    partial = any(order.count(",") < m - 1 for order in orders)
    needed = ("t" if tied else "s") + ("oi" if partial else "oc")
    ending = file.suffix[1:].lower()
    if ending == needed or ending not in DATA_TYPES:
        return needed
    if (tied and ending[0] == "s") or (partial and ending[2] == "c"):
        raise ValueError(
            f"A .{ending} file cannot hold these ballots, which have "
            f"{'ties' if tied and ending[0] == 's' else 'unranked alternatives'}. "
            f"End the name in .{needed}."
        )
    warn(
        f"PrefLib asks for the most restrictive type that fits, so the header of "
        f"{file.name} says {needed}. End the name in .{needed} to match."
    )
    return needed


def _one_line(text: str) -> str:
    flat = " ".join(text.replace("\0", " ").splitlines())
    if flat != text:
        warn(f"A PrefLib header holds no line breaks; {text!r} is written as {flat!r}.")
    return flat

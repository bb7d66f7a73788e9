"""The table layouts of rankings, each turned into a rank matrix."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from skpref._data._ranks import find_codes
from skpref._validation import listing, warn
from skpref.datasets._cells import (
    NO_RANK,
    Reading,
    header_place,
    parse_ranks,
    worded_rank,
)
from skpref.datasets._lists import split_lists
from skpref.datasets._marks import find_marks, refuse_marks, split_headers
from skpref.datasets._names import (
    refuse_attached_counts,
    unify_spelling,
    warn_about_joined_names,
    warn_about_marks,
)
from skpref.datasets._rankings import blank_ranks
from skpref.datasets._table import TITLE_HINT

_TASKS_HINT = (
    "If voters answer several tasks, as in a best-worst survey, list the task's column "
    "too in id_column, or use MixedLogitClassifier. Otherwise it is a slip. "
)


def from_ranks(body: pd.DataFrame, reading: Reading) -> tuple[NDArray, list[str]]:
    """Read a column per alternative; return the ranks and the names."""
    refuse_marks(body)
    headers = pd.Series(body.columns)
    names = unify_spelling(headers, np.zeros(len(headers)), reading.case_variants)
    if names.duplicated().any():
        raise ValueError(
            f"The header repeats {listing(names[names.duplicated()])}. Give each "
            "alternative one column."
        )
    ranks = blank_ranks(*body.shape)
    for i, (_, column) in enumerate(body.items()):
        ranks[:, i] = parse_ranks(column, reading)
    ranks = _settle_values(ranks)
    # An id or a count that is read as ranks would be a silently wrong alternative.
    for name, column in zip(names, ranks.T, strict=True):
        if name.casefold() in ("id", "count", "voter", "respondent") or (
            len(column) > 2 * len(names) + 2 and (np.diff(column) == 1).all()
        ):
            warn(
                f"The column {name!r} is read as an alternative, but looks like an id "
                "or a count. If it is, name it in id_column or count_column."
            )
    return ranks, names.tolist()


def _settle_values(ranks: NDArray) -> NDArray:
    """Point out codes among a file's own ranks, and put the infinite ones last."""
    rows, columns = np.nonzero(np.isinf(ranks))
    ranks[rows, columns] = np.nan
    if codes := find_codes(ranks, in_file=True):
        warn(
            f"The file seems to use {listing(codes)} for unranked alternatives, but "
            f"{codes[0]} is a rank like any other. Pass na_values={codes} if it means "
            f"unranked, or last_values={codes} if it means last."
        )
    if len(rows):
        ranks[rows, columns] = np.nan_to_num(np.fmax.reduce(ranks, axis=1))[rows] + 1
    return ranks


def check_choice_headers(body: pd.DataFrame) -> None:
    """Refuse a header that does not run from the first choice to the last."""
    used = pd.unique(body.to_numpy().ravel()).tolist()
    if set(body.columns) <= set(used):
        raise ValueError(
            f"The first row, {listing(body.columns)}, looks like a ballot. Add a "
            "header above it, such as first,second,third."
        )
    places = [header_place(name) for name in body.columns]
    if sum(map(bool, places)) > 1 and (not all(places) or places != sorted(places)):
        raise ValueError(
            f"The columns {listing(body.columns)} do not run from the first choice to "
            "the last. List the choices, in order, in columns."
        )
    top, counting = body.iloc[0], list(range(2, len(places) + 2))
    numbered = not all(places) and list(map(header_place, top)) == counting
    if (
        numbered
        and len(body) > 1
        and not body.iloc[1:].isin(top.tolist()).any(axis=None)
    ):
        raise ValueError(f"Line {top.name} looks like the header. {TITLE_HINT}")


def from_orderings(body: pd.DataFrame, reading: Reading) -> tuple[NDArray, list[str]]:
    """Read a column per choice; return the ranks and the names."""
    cells = body.to_numpy()
    rows, places = np.nonzero(cells.astype(bool))
    labels = _as_labels(cells[rows, places], body.index[rows])
    _warn_about_places(labels[~labels.isin(reading.na_values)], body.columns)
    return _in_order(labels, rows, len(body), reading)


def _as_labels(cells: Any, lines: pd.Index) -> pd.Series:
    """Return names as categories, so that each later check reads a name only once."""
    codes, names = pd.factorize(np.asarray(cells, object))
    return pd.Series(pd.Categorical.from_codes(codes, pd.Index(names, object)), lines)


def _warn_about_places(labels: pd.Series, headers: pd.Index) -> None:
    """Keep "1st choice" from becoming an alternative. "T1" or "2nd" may be one."""
    in_order = len(set(map(header_place, headers)) - {0}) == len(headers)
    places = [
        name
        for name in labels.unique()
        if worded_rank(name) and (" " in name or not (in_order or name[1:].isdigit()))
    ]
    if labels.isin(places).sum() > len(labels) / 2:
        warn(
            f"The cells {listing(places, 3)} are read as alternatives, but look like "
            "places. If each column is an alternative, pass layout='ranks'."
        )


def from_lists(body: pd.DataFrame, reading: Reading) -> tuple[NDArray, list[str]]:
    """Read a ballot per cell; return the ranks and the names."""
    lists = split_lists(body, reading)
    rows = np.arange(len(body)).repeat(lists.map(len))
    reading = reading._replace(tie_separator=reading.tie_separator or "=")
    return _in_order(lists.explode(), rows, len(body), reading)


def from_marks(body: pd.DataFrame, reading: Reading) -> tuple[NDArray, list[str]]:
    """Read a column per alternative and rank; return the ranks and the names."""
    if (pairs := split_headers(body.columns)) is None:
        raise ValueError(
            "layout='marks' needs one column for each alternative at each rank, such "
            f"as Ash:1, Ash:2, Birch:1, Birch:2, but has {listing(body.columns)}. "
            "Name those of one contest in columns."
        )
    labels, places = map(np.array, zip(*pairs, strict=True))
    rows, columns = find_marks(body, reading.na_values)
    entries = pd.DataFrame(
        {"label": labels[columns], "row": rows, "rank": places[columns]},
        body.index[rows],
    )
    entries = _without_repeats(entries.sort_values(["row", "rank"]), reading, [])
    return _to_matrix(entries, len(body), list(dict.fromkeys(labels.tolist())))


def _in_order(
    labels: pd.Series, rows: NDArray, n_rows: int, reading: Reading
) -> tuple[NDArray, list[str]]:
    """Rank each row's labels from 1, in the order given, leaving no gaps."""
    entries = pd.DataFrame({"label": labels, "row": rows, "rank": range(len(rows))})
    entries = _check_entries(entries, reading.na_values, reading)
    refuse_attached_counts(entries["label"], entries["row"].to_numpy())
    place = np.cumsum(np.diff(entries["rank"], prepend=-1) > 0)
    first = np.searchsorted(entries["row"], entries["row"])
    return _to_matrix(entries.assign(rank=place - place[first] + 1), n_rows)


def check_tasks(
    ids: list[pd.Series], names: pd.Series, others: pd.DataFrame, reading: Reading
) -> None:
    """Notice alternatives that come again because a voter answered several tasks."""
    entries = pd.DataFrame(dict(enumerate([*ids, names])))
    if not entries.duplicated().any():
        return
    for header, column in others.items():
        tasks = entries.assign(task=column)
        shared = tasks.drop(columns=len(ids)).duplicated(keep=False).mean() > 0.9
        if shared and not tasks.duplicated().any():
            message = (
                f"Each voter answers several tasks, told apart by {header!r}, and "
                "keeping first mentions throws the later ones away. For a ballot for "
                f"each task, pass id_column={[*(x.name for x in ids), header]}. For "
                "each person's utilities from best-worst or choice tasks, give the "
                "table itself to MixedLogitClassifier."
            )
            if reading.repeated == "error":
                raise ValueError(message)
            warn(message)
            return


def from_long(
    cells: dict[str, pd.Series],
    ids: list[pd.Series],
    counts: pd.Series,
    reading: Reading,
) -> tuple[NDArray, list[str], NDArray]:
    """Return the ranks, the names, and the position of each voter's first row."""
    for column in *ids, cells["alternative_column"]:
        if (empty := column == "").any():
            raise ValueError(
                f"Line {empty.idxmax()} has nothing in the column "
                f"{column.name!r}. Fill it in, or remove the line."
            )
    rows = np.zeros(len(counts), np.int64)
    for column in ids:
        codes, spellings = pd.factorize(column)
        places, distinct = pd.factorize(spellings.str.normalize("NFKC"))
        rows, voters = pd.factorize(rows * len(distinct) + places[codes])
    firsts = np.unique(rows, return_index=True)[1]
    if (differs := counts != counts.to_numpy()[firsts[rows]]).any():
        raise ValueError(
            f"Line {differs.idxmax()} gives its voter another count than an earlier "
            "line does. Repeat the same count on all of a voter's lines."
        )
    values = parse_ranks(cells["rank_column"], reading)
    labels = _as_labels(cells["alternative_column"], counts.index)
    entries = pd.DataFrame({"label": labels, "row": rows, "rank": values})
    if reading.repeated == "first":
        entries = entries.sort_values("rank", kind="stable")
    # A mark for no rank, such as 0 or NA, may well be some alternative's name.
    marks = {m for m in reading.na_values - NO_RANK if len(m) > 1 or not m.isalpha()}
    marks = {m for m in marks if not m.isdecimal()}
    entries = _check_entries(entries, marks, reading, _TASKS_HINT)
    ranks, names = _to_matrix(entries, len(voters))
    return _settle_values(ranks), names, firsts


def _check_entries(
    entries: pd.DataFrame, marks: set[str], reading: Reading, hint: str = ""
) -> pd.DataFrame:
    """Leave one alternative in each entry, and each at most once in a row.

    An entry has a label, a row and a rank, and is indexed by its line. Those whose
    label is among the `marks` for no choice are dropped.
    """
    blanks = {"", *marks}
    entries = entries[~entries["label"].isin(blanks)]
    if tie := reading.tie_separator:
        names = entries["label"].unique()
        tied = {name: [part.strip() for part in name.split(tie)] for name in names}
        parts = entries["label"].astype(object).map(tied.__getitem__)
        entries = entries.assign(label=parts).explode("label")
        entries["label"] = _as_labels(entries["label"], entries.index)
        entries = entries[~entries["label"].isin(blanks)]
    if entries.empty:
        raise ValueError("The file names no alternatives. Check layout and na_values.")
    labels, rows = entries["label"], entries["row"].to_numpy()
    suspects = warn_about_marks(labels.unique().tolist(), reading.na_values)
    warn_about_joined_names(labels, rows)
    entries = entries.assign(label=unify_spelling(labels, rows, reading.case_variants))
    return _without_repeats(entries, reading, suspects, hint)


def _without_repeats(
    entries: pd.DataFrame, reading: Reading, suspects: list[str], hint: str = ""
) -> pd.DataFrame:
    """Keep a voter's first mention of each alternative, if repeats are allowed."""
    again = entries.duplicated(["row", "label"]).to_numpy()
    if again.any() and reading.repeated == "error":
        repeats = entries["label"][again]
        raise ValueError(
            f"Line {repeats.index[0]}: the voter names {repeats.iloc[0]!r} twice. "
            f"{hint}Pass repeated='first' to keep the first mention, or add what means "
            "no choice to na_values"
            f"{f', such as {listing(suspects)}' if suspects else ''}."
        )
    return entries[~again]


def _to_matrix(
    entries: pd.DataFrame, n_rows: int, names: list[str] | None = None
) -> tuple[NDArray, list[str]]:
    labels = entries["label"]
    if names is None:
        names = sorted(labels.unique(), key=lambda s: s.zfill(30) if s.isdigit() else s)
    ranks = blank_ranks(n_rows, len(names))
    ranks[entries["row"], pd.Index(names).get_indexer(labels)] = entries["rank"]
    return ranks, names

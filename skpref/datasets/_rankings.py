"""The size limits of ranking files, and the result that their readers return."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._data._rows import group_rows
from skpref._validation import MAX_VOTERS, check_flag

MAX_ALTERNATIVES = 100_000
MAX_CELLS = 250_000_000  # 2 GB of float64.


def check_size(n_rows: int, n_alternatives: int, remedy: str) -> None:
    """Refuse a rank matrix that is too large, before any of it is allocated."""
    if n_alternatives > MAX_ALTERNATIVES:
        raise ValueError(
            f"The file has {n_alternatives:,} alternatives, more than the limit of "
            f"{MAX_ALTERNATIVES:,}. Check the file, or keep fewer alternatives."
        )
    if n_rows * n_alternatives > MAX_CELLS:
        raise ValueError(
            f"{n_rows:,} rows of {n_alternatives:,} columns are more than the limit of "
            f"{MAX_CELLS:,} cells. {remedy}"
        )


def blank_ranks(n_rows: int, n_alternatives: int) -> NDArray:
    """Return a matrix in which nothing is ranked yet."""
    check_size(n_rows, n_alternatives, "Split the file, or keep fewer alternatives.")
    return np.full((n_rows, n_alternatives), np.nan)


def _merge_rows(ranks: NDArray, counts: NDArray) -> tuple[NDArray, NDArray]:
    """Return the distinct rows that have voters, in their first order, and counts."""
    ranks, counts = ranks[counts > 0], counts[counts > 0]
    firsts, kinds = group_rows(ranks)
    totals = np.bincount(kinds, counts).astype(np.int64)
    return ranks[np.sort(firsts)], totals[firsts.argsort()]


def bundle(
    ranks: NDArray,
    counts: list[int],
    names: list[str],
    aggregate: bool,
    as_frame: bool,
    shuffle: bool = False,
) -> Bunch:
    """Merge or expand the rows of a file, each of which stands for some voters."""
    check_flag("aggregate", aggregate)
    check_flag("as_frame", as_frame)
    check_flag("shuffle", shuffle)
    n_voters = sum(counts)
    if not 0 < n_voters <= MAX_VOTERS:
        raise ValueError(
            f"The file has {n_voters:,} voters, but needs at least 1 and at most the "
            f"limit of {MAX_VOTERS:,}. Check its counts."
        )
    if aggregate:
        ranks, voters = _merge_rows(ranks, np.array(counts))
    else:
        check_size(
            n_voters,
            len(names),
            "Pass aggregate=True to get distinct rows rather than one per voter, and "
            "fit with sample_weight=counts.",
        )
        # Sorted first, so that the result does not depend on the order of the file.
        rows = np.lexsort(ranks.T) if shuffle else np.arange(len(ranks))
        rows = rows.repeat(np.array(counts)[rows])
        if shuffle:
            np.random.RandomState(0).shuffle(rows)  # The same in every numpy.
        ranks, voters = ranks[rows], np.ones(n_voters, np.int64)
    data: Any = pd.DataFrame(ranks, columns=names, copy=False) if as_frame else ranks
    return Bunch(data=data, counts=voters, feature_names=names)

"""Grouping equal rows, against a dictionary."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skpref._data._rows import group_lists, group_rows


def check(rows, examples, kinds):
    assert [rows[i] for i in examples[kinds]] == rows
    assert len(examples) == len(set(rows))


@given(st.integers(0, 999), st.integers(0, 40), st.sampled_from([1, 3, 70]))
def test_rows_are_grouped_by_their_content_alone(seed, n, width):
    rng = np.random.default_rng(seed)
    marks, ranks = (
        rng.integers(2, size=(3, width))[rng.integers(3, size=n)] for _ in "ab"
    )
    columns = rng.integers(2, size=n), marks > 0, np.where(ranks, 1.0, np.nan)
    rows = [b"".join(column[i].tobytes() for column in columns) for i in range(n)]
    examples, kinds = group_rows(*columns)
    check(rows, examples, kinds)
    assert examples.tolist() == [rows.index(rows[i]) for i in examples]
    order = rng.permutation(n)
    assert (group_rows(*(x[order] for x in columns))[1] == kinds[order]).all()


@given(st.lists(st.lists(st.integers(1, 3), max_size=3).map(tuple), min_size=1))
def test_lists_of_different_lengths_are_grouped(rows):
    starts = np.cumsum([0, *map(len, rows)])
    check(rows, *group_lists(starts, np.array([x for row in rows for x in row], int)))

"""Tables of floors for many queries, which share the work for their common words."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from skpref.wmd._input._bags import Bags
from skpref.wmd._transport._floors import (
    Codes,
    fill_floors,
    lay_out,
    padded_length,
    transposed,
)

# Measured costs. Preparing the index's words for multiplication takes as long as
# multiplying them by 48 query words, and copying a floor as long as 20 multiplications.
_LAYOUT_WORDS, _COPY_COST = 48, 20
# Query words are multiplied at least this many at a time.
_LEAST_WORDS = 128


def sharing_pays(queries: Bags) -> bool:
    """Tell whether `shared_tables` is less work than a table for each query."""
    dim = queries.vectors.shape[1]
    saved = padded_length(queries.lengths).sum() * (dim - _COPY_COST)
    return saved > (len(queries.vocabulary()[0]) + _LAYOUT_WORDS) * dim


def shared_tables(
    queries: Bags, codes: Codes, words: Codes, step: float
) -> Iterator[NDArray]:
    """Yield each query's floors, with a row for each of `words`.

    `codes` are those of the queries' vectors. A query word's floors are kept only from
    its first use to its last, since fresh memory costs half as much as the product.
    """
    used, slots = queries.vocabulary()
    owners = np.arange(queries.n_documents).repeat(queries.lengths)
    first, last = np.full(len(used), len(owners)), np.zeros(len(used), np.int64)
    np.minimum.at(first, slots, owners)
    np.maximum.at(last, slots, owners)
    arrivals = np.argsort(first, kind="stable")
    n_needed = first[arrivals].searchsorted(np.arange(queries.n_documents), "right")

    strips = list(lay_out(words, np.arange(len(words.norms)), step))
    # The rows that are never reached cost no memory.
    table = np.empty((len(used), padded_length(len(words.norms))), np.uint16)
    places, busy_until = np.empty(len(used), np.int64), np.full(len(used), -1)
    n_done = 0
    for query in range(queries.n_documents):
        if n_needed[query] > n_done:
            new = arrivals[n_done : max(n_needed[query], n_done + _LEAST_WORDS)]
            places[new] = np.flatnonzero(busy_until < query)[: len(new)]
            busy_until[places[new]] = last[new]
            fill_floors(codes, used[new], strips, step, table, places[new])
            n_done += len(new)
        span = slice(queries.starts[query], queries.starts[query + 1])
        yield transposed(table, places[slots[span]])

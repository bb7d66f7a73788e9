"""`winners` against counts by hand, a count in fractions, and real wards."""

import json
from fractions import Fraction
from itertools import chain, permutations, product
from math import floor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy import nan

from skpref import OrderingEncoder, to_orderings, winners
from skpref.datasets import read_blt

RULES = "plurality", "borda", "irv", "stv", "condorcet"


def election(text, names="abcd"):
    """Read "3 ab, 2 c" as three voters for a and then b, and two for c alone."""
    counts, orders = zip(*(part.split() for part in text.split(",")), strict=True)
    ranks = OrderingEncoder(alternatives=list(names)).fit_transform(map(list, orders))
    return pd.DataFrame(ranks.repeat(list(map(int, counts)), 0), columns=list(names))


def random_election(seed):
    """Few voters, so that counts are often tied, with ties, gaps and empty ballots."""
    rng = np.random.default_rng(seed)
    m = rng.integers(2, 6)
    X = rng.integers(1, m + 2, (rng.integers(3, 12), m)).astype(float)
    X[1:][rng.random(X[1:].shape) < 0.3] = nan
    return X, rng.integers(1, 4, len(X)), int(rng.integers(1, m + 1))


def stv_in_fractions(X, counts, seats):
    """Count paper by paper, after dividing tied ballots among their strict orders."""
    piles = {c: [] for c in range(X.shape[1])}
    for row, count in zip(X, counts, strict=True):
        ties = [np.flatnonzero(row == rank) for rank in np.unique(row[row == row])]
        orders = [[*chain(*parts)] for parts in product(*map(permutations, ties))]
        for order in filter(None, orders):
            piles[order[0]].append((order, Fraction(int(count), len(orders))))
    quota = floor(sum(v for pile in piles.values() for _, v in pile) / (seats + 1)) + 1
    running, elected, past = set(piles), [], dict.fromkeys(piles, ())
    while True:
        past = {c: (sum(v for _, v in piles[c]), *past[c]) for c in piles}
        best_first = sorted(piles, key=lambda c: (past[c], -c), reverse=True)
        all_in = len(elected) + len(running) == seats
        elected += [
            c for c in best_first if c in running and (all_in or past[c][0] >= quota)
        ]
        if len(elected) == seats:
            return elected
        running -= set(elected)
        if over := [c for c in best_first if c in elected and piles[c]]:
            giver, value = over[0], 1 - quota / past[over[0]][0]
        else:
            giver, value = [c for c in best_first if c in running][-1], 1
            running.remove(giver)
        while piles[giver]:
            order, worth = piles[giver].pop()
            if left := [c for c in order if c in running]:
                piles[left[0]].append((order, worth * value))


def test_stv_agrees_with_a_count_in_fractions_and_a_weight_equals_repeats():
    for X, counts, seats in map(random_election, range(300)):
        expected = stv_in_fractions(X, counts, seats)
        assert winners(X, "stv", seats=seats, sample_weight=counts) == expected
        assert winners(X.repeat(counts, 0)[::-1], "stv", seats=seats) == expected
        assert winners(X, "irv", sample_weight=counts) == stv_in_fractions(X, counts, 1)


def test_the_other_rules_agree_with_their_definitions():
    for X, counts, seats in map(random_election, range(100)):
        full = np.nan_to_num(X, nan=np.inf)
        ahead = np.tensordot(counts, full[:, :, None] < full[:, None], 1)
        level = np.tensordot(counts, full[:, :, None] == full[:, None], 1)
        top = full.min(axis=1, keepdims=True) == X
        scores = {
            "borda": (2 * ahead + level).sum(axis=1),
            "plurality": counts @ (top * 60 // np.maximum(top.sum(1), 1)[:, None]),
        }
        for rule, score in scores.items():
            expected = np.argsort(-score, kind="stable")[:seats].tolist()
            assert winners(X, rule, seats=seats, sample_weight=counts / 7) == expected
        champions = np.flatnonzero((ahead > ahead.T).sum(axis=1) == len(ahead) - 1)
        assert winners(X, "condorcet", sample_weight=counts / 7) == champions.tolist()


@pytest.mark.parametrize(
    ("text", "rule", "seats", "expected"),
    [
        ("1 abc, 1 bca, 1 cab", "condorcet", 1, ""),
        ("3 a, 2 ba", "condorcet", 1, "a"),  # Leaving b out is a vote against b.
        ("60 ab, 10 b, 30 c", "stv", 2, "ab"),  # The surplus of 26 elects b.
        ("30 ab, 30 a, 10 b, 30 c", "stv", 2, "ac"),  # Half of it is exhausted.
        ("9 a, 3 bc, 4 cb, 1 db", "stv", 2, "ac"),  # At 4 each, c had led before.
        ("2 b, 2 c", "irv", 1, "b"),
        ("1 d, 2 c", "stv", 4, "cdab"),
    ],
)
def test_counts_by_hand(text, rule, seats, expected):
    assert winners(election(text), rule, seats=seats) == list(expected)


def test_shares_of_the_vote_elect_those_whom_the_voters_do():
    X = election("60 ab, 10 b, 30 c")
    assert winners(X, "stv", seats=2, sample_weight=[0.01] * 100) == ["a", "b"]


@pytest.mark.parametrize("rule", RULES)
def test_frames_give_names_and_arrays_give_numbers(rule):
    assert winners(pl.DataFrame({"x": [2, None], "y": [1, 1]}), rule) == ["y"]
    assert winners(pd.DataFrame([[2, 1]], columns=[7, 5]), rule) == [5]
    assert winners([[2, 1]], rule) == [1] and winners([[1]], rule) == [0]


@pytest.mark.parametrize(
    ("X", "rule", "options", "message"),
    [
        ([[1, 2]], "meek", {}, "rule must be one of"),
        ([[1, 2]], "stv", {"seats": 3}, "3 seats but only 2 candidates"),
        ([[1, 2]], "stv", {"seats": 0}, "seats"),
        ([[1, 2]], "irv", {"seats": 2}, "Use 'stv'"),
        ([[1, 2]], "condorcet", {"seats": 2}, "fills one seat"),
        ([[1, 2], [nan, nan]], "borda", {"sample_weight": [0, 1]}, "nothing to count"),
        ([[1, 0, 0], [0, 1, 2]], "stv", {}, "0 for unranked"),
        ([[1, 99, 99], [99, 1, 2]], "stv", {}, "99 for unranked"),
    ],
)
def test_what_cannot_be_counted_is_refused(X, rule, options, message):
    with pytest.raises(ValueError, match=message):
        winners(X, rule, **options)


def test_scottish_wards_elect_those_whom_votekit_does(cached):
    for name, ward in json.loads(cached("scotland/winners.json").read_text()).items():
        votes = read_blt(cached(f"scotland/{name}"), aggregate=True)
        for rule, seats in ("stv", ward["seats"]), ("irv", 1):
            found = winners(votes.data, rule, seats=seats, sample_weight=votes.counts)
            assert sorted(found) == ward[rule], name


def test_orderings_are_the_inverse_of_the_encoder():
    orderings = [["b", {"a", "c"}], ["c"], []]
    ranks = OrderingEncoder().fit_transform(orderings)
    assert to_orderings(pd.DataFrame(ranks, columns=list("abc"))) == orderings
    assert to_orderings(ranks) == [[1, {0, 2}], [2], []]
    with pytest.raises(ValueError, match="different names"):
        to_orderings(pd.DataFrame(ranks, columns=list("aba")))

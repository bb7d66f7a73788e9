"""Conversions, held against pref_voting and VoteKit where those are installed."""

import numpy as np
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from skpref import winners
from skpref.datasets import from_pref_voting, from_votekit, to_pref_voting, to_votekit

NAMES = ["Zoë", "Ash", "Lee, Ann", "Nobody's"]
TIED = pd.DataFrame([[2, 1, 2, nan], [nan, nan, 1, nan], [nan] * 4], columns=NAMES)


def truncated(seed):
    rng = np.random.default_rng(seed)
    ranks = rng.random((30, 5)).argsort(axis=1) + 1.0
    ranks[ranks > rng.integers(0, 6, (30, 1))] = nan
    return ranks, rng.integers(1, 1000, 30)


@pytest.mark.parametrize(
    ("library", "there", "back"),
    [
        ("pref_voting", to_pref_voting, from_pref_voting),
        ("votekit", to_votekit, from_votekit),
    ],
)
def test_names_ties_and_gaps_come_back(library, there, back):
    pytest.importorskip(library)
    profile = there(TIED, counts=[3, 2, 1])
    votes = back(profile, aggregate=True, as_frame=True)
    pd.testing.assert_frame_equal(votes.data, TIED[:2].astype(float))
    assert votes.counts.tolist() == [3, 2] and back(profile).data.shape == (5, 4)
    with pytest.raises(TypeError, match="Expected a"):
        back(TIED)


def test_pref_voting_elects_the_same_from_truncated_ballots():
    pytest.importorskip("pref_voting")
    from pref_voting.proportional_methods import stv_scottish

    for X, counts in map(truncated, range(20)):
        profile = to_pref_voting(X, counts=counts)
        champion, borda = profile.condorcet_winner(), profile.borda_scores()
        expected = [] if champion is None else [champion]
        assert winners(X, "condorcet", sample_weight=counts) == expected
        order = sorted(borda, key=borda.get, reverse=True)
        assert winners(X, "borda", seats=5, sample_weight=counts) == order
        elected = winners(X, "stv", seats=2, sample_weight=counts)
        assert sorted(elected) == sorted(stv_scottish(profile, num_seats=2))


def test_profiles_made_in_pref_voting_are_read_with_their_meaning():
    pytest.importorskip("pref_voting")
    from pref_voting.profiles import Profile
    from pref_voting.profiles_with_ties import ProfileWithTies

    assert from_pref_voting(Profile([[1, 2, 0]], [2])).data.tolist() == [[3, 1, 2]] * 2
    profile = ProfileWithTies([{"c": 0, "a": 5}], candidates=list("abc"))
    votes = from_pref_voting(profile)
    assert_array_equal(votes.data, [[2, nan, 1]])
    assert votes.feature_names == list("abc") and votes.unranked == "unknown"
    profile.use_extended_strict_preference()
    assert from_pref_voting(profile).unranked == "last"


def test_votekit_elects_the_same_from_truncated_ballots():
    pytest.importorskip("votekit")
    from votekit.elections import STV, Borda, Plurality

    for X, counts in map(truncated, range(10)):
        profile = to_votekit(X, counts=counts)
        for rule, result in [
            ("stv", STV(profile, 2)),
            ("plurality", Plurality(profile, 2)),
            ("borda", Borda(profile, 2, scoring_tie_convention="average")),
        ]:
            elected = winners(X, rule, seats=2, sample_weight=counts)
            assert set(elected) == set().union(*result.get_elected()), rule


def test_profiles_made_in_votekit_are_read_or_refused():
    votekit = pytest.importorskip("votekit")

    def read(ranking, weight=1):
        ballots = [votekit.RankBallot(ranking=ranking, weight=weight)]
        profile = votekit.RankProfile(ballots=ballots, candidates=list("abc"))
        return from_votekit(profile).data

    assert_array_equal(read([{"c"}, set(), {"a"}], 2.0), [[2, nan, 1]] * 2)
    with pytest.raises(ValueError, match="repeats a candidate"):
        read(["a", "b", "a"])
    with pytest.raises(ValueError, match="whole voters"):
        read(["a"], 0.5)

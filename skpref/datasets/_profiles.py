"""Conversions to and from the profiles of pref_voting and VoteKit, both optional."""

from typing import Any

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils import Bunch

from skpref._validation import listing
from skpref.datasets._files import bundle, tally_orders


def to_pref_voting(X: Any, *, counts: ArrayLike | None = None) -> Any:
    """Return ballots as a ``ProfileWithTies`` of pref_voting.

    Its candidates are the column numbers, and its ``cmap`` has their names. It uses
    extended strict preference, so the unranked are last, as in :func:`skpref.winners`.
    Empty ballots are no votes, and are left out.

    `X` and `counts` are as in :func:`write_preflib`.
    """
    from pref_voting.profiles_with_ties import ProfileWithTies

    orders, labels = tally_orders(X, counts, first=0)
    del orders[()]
    profile = ProfileWithTies(
        [{c: i for i, tie in enumerate(order, 1) for c in tie} for order in orders],
        list(orders.values()),
        list(range(len(labels))),
        dict(enumerate(map(str, labels))),
    )
    profile.use_extended_strict_preference()
    return profile


def to_votekit(X: Any, *, counts: ArrayLike | None = None) -> Any:
    """Return ballots as a ``RankProfile`` of VoteKit.

    Its candidates are a DataFrame's names, or else the column numbers. Empty ballots,
    which VoteKit refuses to count, are left out. Its STV takes ties only after
    ``votekit.utils.resolve_profile_ties``.

    `X` and `counts` are as in :func:`write_preflib`.
    """
    from votekit import RankBallot, RankProfile

    orders, labels = tally_orders(X, counts, first=0)
    del orders[()]
    # VoteKit takes integers and strings, and trims the strings on ballots only.
    names = [x if isinstance(x, int) else str(x).strip() for x in labels]
    ballots = [
        RankBallot(ranking=[{names[c] for c in tie} for tie in order], weight=count)
        for order, count in orders.items()
    ]
    return RankProfile(ballots=ballots, candidates=names, max_ranking_length=len(names))


def from_pref_voting(
    profile: Any, *, aggregate: bool = False, as_frame: bool = False
) -> Bunch:
    """Read a ``Profile`` or ``ProfileWithTies`` of pref_voting.

    `aggregate`, `as_frame` and the result are as in :func:`read_preflib`. The result
    also has ``unranked``, for the estimators: ``"last"`` if the profile uses extended
    strict preference, and otherwise ``"unknown"``.
    """
    if not hasattr(profile, "rankings_counts"):
        raise TypeError(f"Expected a profile of pref_voting; got {type(profile)}.")
    rankings, weights = profile.rankings_counts
    places = [
        r.rmap if hasattr(r, "rmap") else {c: i for i, c in enumerate(r)}
        for r in rankings
    ]
    names = {c: profile.cmap[c] for c in profile.candidates}
    result = _read(places, weights, names, aggregate, as_frame)
    last = getattr(profile, "using_extended_strict_preference", False)
    return Bunch(**result, unranked="last" if last else "unknown")


def from_votekit(
    profile: Any, *, aggregate: bool = False, as_frame: bool = False
) -> Bunch:
    """Read a ``RankProfile`` of VoteKit, passing over skipped places.

    `aggregate`, `as_frame` and the result are as in :func:`read_preflib`.
    """
    from votekit import RankProfile

    if not isinstance(profile, RankProfile):
        raise TypeError(f"Expected a RankProfile of VoteKit; got {type(profile)}.")
    places = []
    for ballot in profile.ballots:
        marks = [(c, i) for i, tie in enumerate(ballot.ranking or ()) for c in tie]
        places.append(dict(marks))
        if len(places[-1]) < len(marks):
            raise ValueError(
                f"The ballot {listing(c for c, _ in marks)} repeats a candidate. Clean "
                "the profile with votekit.cleaning.remove_repeat_cands_rank_profile."
            )
    weights = [ballot.weight for ballot in profile.ballots]
    names = {c: c for c in profile.candidates}
    return _read(places, weights, names, aggregate, as_frame)


def _read(
    places: list[dict], weights: Any, names: dict, aggregate: bool, as_frame: bool
) -> Bunch:
    """Turn each ballot's places, by candidate, into ranks from 1."""
    if any(weight % 1 or weight < 0 for weight in weights):
        raise ValueError("The profile's weights must count whole voters. Round them.")
    table = pd.DataFrame(places, columns=list(names), dtype=float)
    ranks = table.rank(axis=1, method="dense").to_numpy()
    counts = [int(weight) for weight in weights]
    return bundle(ranks, counts, list(names.values()), aggregate, as_frame, True)

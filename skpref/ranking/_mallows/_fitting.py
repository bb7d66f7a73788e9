"""The choice of a chain for some ballots, and the limits on each."""

from numpy.random import Generator
from numpy.typing import NDArray

from skpref._data._ballots import Ballots
from skpref.ranking._mallows._chain import MallowsChain, Problem, Summary
from skpref.ranking._mallows._distances import Distance
from skpref.ranking._mallows._hidden_chain import HiddenChain, shown_chain
from skpref.ranking._mallows._pair_chain import PairChain
from skpref.ranking._mallows._tempering import TemperedChain
from skpref.ranking._mallows._terms import (
    MAX_WORK,
    ballot_work,
    check_alternatives,
    check_size,
)
from skpref.ranking._mallows._variant import Variant

# Hidden rankings are summed out if that takes no more than this work for each of their
# places, since a chain that holds them needs about as much for one effective draw.
_WORK_PER_PLACE, _ALWAYS_CHEAP = 150, 200_000
# The most places in all the hidden rankings. An iteration then takes about a second.
MAX_PLACES = 10_000_000
# A default fit that samples so many places, or sums with so much work, takes a minute.
_QUICK_PLACES, _QUICK_WORK = 60_000, 1_000_000


def choose_chain(problem: Problem) -> type[MallowsChain]:
    """Return the kind of chain that suits a problem, or refuse the problem."""
    variant, ballots, voters = problem[:3]
    if not variant.hidden:
        return PairChain if variant.kind.by_pairs else TemperedChain
    check_alternatives(variant, ballots.n_alternatives)
    if not variant.kind.by_pairs:
        check_size(problem.as_shown().variant, ballots)
    work = ballot_work(variant, ballots)
    n_places = voters[work > 0].sum() * ballots.n_alternatives
    can_sum, whole = work.max() <= MAX_WORK, not (voters % 1).any()
    if can_sum and work.sum() <= max(_WORK_PER_PLACE * n_places, _ALWAYS_CHEAP):
        return TemperedChain
    if whole and n_places <= MAX_PLACES:
        return HiddenChain
    if can_sum:
        return TemperedChain
    cause = "The full rankings behind these ballots are too many to sum, so with "
    cause += "unranked='hidden' one is sampled for each voter"
    if not whole:
        raise ValueError(
            f"{cause}, and sample_weight must hold whole numbers. Round the weights, "
            "or use PlackettLuceEstimator."
        )
    raise ValueError(
        f"{cause}. Voters times alternatives come to {n_places:,.0f}, more than the "
        f"limit of {MAX_PLACES:,}. Fit a random sample of the voters, or use "
        "PlackettLuceEstimator."
    )


def hidden_is_quick(
    variant: Variant, ballots: Ballots, voters: NDArray, n_sums: int = 0
) -> bool:
    """Tell whether hidden ranks can be fitted in about a minute, and then scored.

    A mixture cannot sample them, and must sum them out `n_sums` times over.
    """
    m = ballots.n_alternatives
    if m > min(Distance.limit, variant.kind.limit):
        return False
    work = ballot_work(variant, ballots)
    if work.sum() * max(n_sums, 1) <= _QUICK_WORK:
        return True
    n_places = voters[work > 0].sum() * m
    sampled = work.sum() > _WORK_PER_PLACE * n_places and not (voters % 1).any()
    can_score = work.max() <= MAX_WORK or variant.kind.by_pairs
    return sampled and can_score and not n_sums and n_places <= _QUICK_PLACES


def summarise(
    problem: Problem, ranks: NDArray, phi: NDArray, rng: Generator, stop: NDArray
) -> Summary:
    """Return the point estimate and each draw's distance, given the pooled draws."""
    summary = choose_chain(problem).summarise(problem, ranks, phi, rng, stop)
    if summary.distances is not None:
        return summary
    distances = shown_chain(problem).distances(problem.as_shown(), ranks, stop)
    return summary._replace(distances=distances)

"""Slow, literal versions of the mathematics, which share no code with skpref."""

from collections import Counter
from functools import cache
from itertools import combinations, pairwise, permutations

import numpy as np
import ot
from scipy.spatial.distance import cdist


def corpus(seed, n_documents=30, n_words=40, dim=5, longest=12):
    """Return random token lists and vectors for their words."""
    rng = np.random.default_rng(seed)
    vectors = {f"w{i}": v for i, v in enumerate(rng.normal(size=(n_words, dim)))}
    lengths = rng.integers(1, longest + 1, n_documents)
    words = np.array(list(vectors))
    return [rng.choice(words, n).tolist() for n in lengths], vectors


def distance(a, b, vectors, metric="wmd", normalize=True, idf=None):
    sides = []
    for counts in Counter(a), Counter(b):
        points = np.array([vectors[word] for word in counts], dtype=float)
        if normalize:
            points /= np.linalg.norm(points, axis=1, keepdims=True)
        mass = np.array([n * (idf[w] if idf else 1.0) for w, n in counts.items()])
        sides += [points, mass / mass.sum()]
    x, p, y, q = sides
    cost = cdist(x, y)
    if metric == "wmd":
        scale = cost.max() or 1
        return scale * ot.emd2(p, q, cost / scale, numItermax=10**8)
    return {
        "wcd": np.linalg.norm(p @ x - q @ y),
        "rwmd_one_sided": p @ cost.min(axis=1),
        "rwmd": max(p @ cost.min(axis=1), q @ cost.min(axis=0)),
    }[metric]


def distances(X, Y, vectors, **options):
    return np.array([[distance(a, b, vectors, **options) for b in Y] for a in X])


def random_ballots(seed, n, m):
    """Return ranks with ties and missing alternatives."""
    rng = np.random.default_rng(seed)
    ranks = rng.integers(1, m + 1, (n, m)).astype(float)
    ranks[rng.random((n, m)) < 0.3] = np.nan
    return ranks


def agreeing_orders(ballot, unranked):
    """Yield each strict ordering, of what the ballot covers, that agrees with it."""
    ballot = np.array(ballot, dtype=float)
    if unranked == "last":
        ballot = np.nan_to_num(ballot, nan=1e9)
    for order in permutations(np.flatnonzero(~np.isnan(ballot))):
        if all(ballot[a] <= ballot[b] for a, b in pairwise(order)):
            yield order


def mallows_probability(ballot, centre, phi, unranked):
    """Sum over orderings. `phi` may be an array."""

    def odds(order):
        return phi ** sum(centre[a] > centre[b] for a, b in combinations(order, 2))

    orders = list(agreeing_orders(ballot, unranked))
    return sum(map(odds, orders)) / sum(map(odds, permutations(orders[0])))


def luce_probability(ballot, weights, unranked):
    """Sum over orderings. `weights` may have more axes after the first."""
    total = 0
    for order in agreeing_orders(ballot, unranked):
        chance = 1
        for i, item in enumerate(order):
            chance = chance * weights[item] / sum(weights[a] for a in order[i:])
        total = total + chance
    return total


def ballots_like(ballot, unranked):
    """Return all ballots with the same tie sizes and, if unknown, the same subset."""
    ballot = np.array(ballot, dtype=float)
    free = np.flatnonzero(~np.isnan(ballot) | (unranked == "last"))
    codes = sorted(set(permutations(np.nan_to_num(ballot[free], nan=-1))))
    out = np.full((len(codes), len(ballot)), np.nan)
    out[:, free] = np.where(np.array(codes) < 0, np.nan, codes)
    return out


def pair_weights(X, unranked):
    X = np.nan_to_num(X, nan=1e9) if unranked == "last" else np.asarray(X)
    return (X[:, :, None] < X[:, None, :]).sum(axis=0)


def kemeny_cost(ranks, X, unranked):
    return pair_weights(X, unranked)[ranks[:, None] > ranks[None, :]].sum()


def least_kemeny_cost(X, unranked):
    """Solve exactly, by dynamic programming over subsets."""
    wins = pair_weights(X, unranked)
    bits, best = 1 << np.arange(len(wins)), np.zeros(2 ** len(wins))
    for members in range(1, len(best)):
        inside = members & bits > 0  # Each in turn is put last, below all the others.
        best[members] = (best[members ^ bits] + wins @ inside)[inside].min()
    return best[-1]


def rank_distance(name, ranks, centre):
    """Between two strict rankings, each given as ranks from 0."""
    gaps = np.abs(ranks - centre)
    if name == "kendall":
        return ((ranks[:, None] < ranks) & (centre[:, None] > centre)).sum()
    if name != "cayley":
        return {"footrule": gaps, "spearman": gaps**2, "hamming": gaps > 0}[name].sum()
    ranks, swaps = list(ranks), 0
    for a, wanted in enumerate(centre):
        if ranks[a] != wanted:
            ranks[ranks.index(wanted)], ranks[a], swaps = ranks[a], wanted, swaps + 1
    return swaps


@cache
def all_rankings(m):
    return np.array(list(permutations(range(m))), dtype=int)


@cache
def _distances_from(name, centre):
    rankings = all_rankings(len(centre))
    return np.array([rank_distance(name, r, np.array(centre)) for r in rankings])


def mallows_law(name, centre, phi):
    """Return the probability of each of `all_rankings`. `phi` may be an array."""
    centre = tuple(np.argsort(np.argsort(centre)).tolist())
    odds = np.power.outer(phi, _distances_from(name, centre))
    return odds / odds.sum(axis=-1, keepdims=True)


def agrees(ballot, unranked):
    """Mark those of `all_rankings` that reverse no pair of the ballot."""
    ballot, rankings = np.array(ballot, dtype=float), all_rankings(len(ballot))
    if unranked == "last":
        ballot = np.nan_to_num(ballot, nan=1e9)
    a, b = np.nonzero(ballot[:, None] < ballot)
    return (rankings[:, a] < rankings[:, b]).all(axis=1)


def mallows_chance(name, ballot, centre, phi, unranked):
    """Sum over the rankings of everyone or, if "unknown", of those that are shown."""
    ballot, centre = np.array(ballot, dtype=float), np.array(centre)
    if unranked == "unknown" and not np.isnan(ballot).all():
        ballot, centre = ballot[~np.isnan(ballot)], centre[~np.isnan(ballot)]
    return mallows_law(name, centre, phi) @ agrees(ballot, unranked)


def expected_ranks(law, ballot, unranked):
    """Average `all_rankings`, from 1, given the ballot."""
    odds = law * agrees(ballot, unranked)
    return 1 + odds @ all_rankings(len(ballot)) / odds.sum()


def assert_chains_average(draws, expected, largest_error):
    """Hold the mean of (chain, draw, ...) draws to five Monte Carlo standard errors.

    The errors come from the means of 40 batches. They may not exceed `largest_error`,
    so a chain cannot pass by mixing badly.
    """
    n = draws.shape[0] * draws.shape[1]
    means = draws.reshape(40, n // 40, *draws.shape[2:]).mean(axis=1)
    errors = means.std(axis=0, ddof=1) / np.sqrt(40)
    if draws.dtype == bool:  # A rare event may never have been seen.
        errors = np.maximum(
            errors, np.sqrt(np.abs(expected * (1 - expected)) / n) + 1 / n
        )
    np.testing.assert_array_less(errors, largest_error)
    np.testing.assert_array_less(np.abs(means.mean(axis=0) - expected), 5 * errors)


def shown(text):
    """Return what matplotlib draws for a label, or None if that is a formula."""
    from matplotlib.cbook import is_math_text

    string = text.get_text()
    if not text.get_parse_math():
        return string
    return None if is_math_text(string) else string.replace(r"\$", "$")

"""Check the ranking models against the truth: intervals, hidden ranks and impute."""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import train_test_split

from skpref import (
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    PlackettLuceEstimator,
    PlackettLuceRanker,
    RankingMixture,
)
from skpref.datasets import fetch_preflib, read_preflib

DISTANCES = "kendall", "footrule", "spearman", "hamming", "cayley"
BRIEF = {"n_iter": 300, "n_warmup": 100, "n_chains": 1, "random_state": 0}


def subsets(X, size, rng):
    return np.where(rng.random(X.shape).argsort() < size, X, np.nan)


def top(X, size):
    return np.where(rankdata(X, axis=1) <= size, X, np.nan)


def inside(draws, truth):
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    return np.mean((low <= truth) & (truth <= high))


def mallows_trial(rng, distance, unranked, m=6, n_voters=30, n_shown=3):
    centre, phi = rng.permutation(m) + 1, rng.random()
    X = MallowsEstimator.from_parameters(centre, phi, distance=distance)
    X = X.sample(n_voters, rng)
    X = top(X, n_shown) if unranked == "last" else subsets(X, n_shown, rng)
    model = MallowsEstimator(distance=distance, unranked=unranked, **BRIEF)
    draws = model.fit(X).posterior_
    return {
        "phi": inside(draws["phi"], phi),
        "ranks": inside(draws["central_ranking"], centre),
    }


def luce_trial(rng, copies=1, Model=PlackettLuceEstimator):
    weights = rng.dirichlet(np.ones(6))
    X = top(PlackettLuceEstimator.from_parameters(weights).sample(30, rng), 3)
    model = Model(unranked="last", **BRIEF).fit(X.repeat(copies, 0))
    return {"weights": inside(model.posterior_["weights"], weights)}


def ranker_trial(rng):
    """Rank four alternatives by a standard normal feature of each."""
    effect, X = rng.normal(), rng.normal(size=(60, 4))
    y = -(rng.normal(size=4) + effect * X + rng.gumbel(size=X.shape))
    model = PlackettLuceRanker(varying={"x": [0, 1, 2, 3]}, **BRIEF)
    return {
        "effect": inside(
            model.fit(X, rankdata(y, axis=1)).posterior_["shared_coef"], effect
        )
    }


def mixture_trial(rng):
    """Match each fitted group with the nearer true one."""
    share, weights = rng.random(), rng.dirichlet(np.ones(6), 2)
    a, b = (PlackettLuceEstimator.from_parameters(w).sample(300, rng) for w in weights)
    X = np.where(rng.random((300, 1)) < share, a, b)
    mixture = RankingMixture(PlackettLuceEstimator(**BRIEF), n_init=2).fit(X)
    found = np.array([group.weights_ for group in mixture.estimators_])
    if np.abs(found - weights).sum() > np.abs(found - weights[::-1]).sum():
        share, weights = 1 - share, weights[::-1]
    groups = zip(mixture.estimators_, weights, strict=True)
    return {
        "share": inside(mixture.posterior_["weights"][..., 0], share),
        "weights": np.mean([inside(g.posterior_["weights"], w) for g, w in groups]),
    }


def coverage(scale):
    wide_trial = partial(mallows_trial, m=20, n_shown=8)
    print("Share of truths inside 90% intervals")
    settings = {
        f"{name}, top 3 of 6": (400, mallows_trial, name, "last") for name in DISTANCES
    } | {
        "kendall, hidden, 3 of 6": (400, mallows_trial, "kendall", "hidden"),
        "footrule, hidden, 3 of 6": (200, mallows_trial, "footrule", "hidden"),
        "kendall, hidden, 8 of 20": (100, wide_trial, "kendall", "hidden"),
        "Plackett-Luce, top 3 of 6": (400, luce_trial),
        "contextual, the same": (200, luce_trial, 1, ContextualPlackettLuceEstimator),
        "2 x Plackett-Luce, all 6": (200, mixture_trial),
        "ranker, all 4": (400, ranker_trial),
        "Wrong: hidden as unknown": (400, mallows_trial, "kendall", "unknown"),
        "Wrong: each voter 4 times": (400, luce_trial, 4),
    }
    for label, (n_trials, trial, *arguments) in settings.items():
        rng, n = np.random.default_rng(0), max(int(n_trials * scale), 2)
        results = [trial(rng, *arguments) for _ in range(n)]
        print(f"  {label:27}{n:4} fits", end="")
        for name in results[0]:
            shares = [result[name] for result in results]
            error = np.std(shares, ddof=1) / np.sqrt(n)
            print(f"{name:>9} {np.mean(shares):.3f} +- {error:.3f}", end="")
        print(flush=True)


def complete(X):
    """Return the strict ballots that leave out at most the last, with it filled in."""
    ranks = rankdata(np.nan_to_num(X, nan=np.inf), axis=1)
    return ranks[(np.sort(ranks) == np.arange(X.shape[1]) + 1).all(axis=1)]


def triples(X, scale):
    seen, unseen = train_test_split(complete(X), test_size=0.5, random_state=0)
    parts, m = subsets(seen, 3, np.random.default_rng(0)), X.shape[1]
    uniform = MallowsEstimator.from_parameters(range(m), 1).score(unseen)
    print(f"\nFits to {len(seen):,} rankings of {m}, scored on {len(unseen):,} others")
    print(f"  {'uniform':37}{uniform:8.3f}")
    for distance in DISTANCES[:2]:
        for label, unranked, Y in [
            ("full rankings", "unknown", seen),
            ("triples, hidden", "hidden", parts),
            ("triples, unknown", "unknown", parts),
        ]:
            model = MallowsEstimator(distance=distance, unranked=unranked)
            model.set_params(n_iter=max(int(300 * scale), 10), n_warmup=100)
            model.set_params(n_chains=2, random_state=0).fit(Y)
            print(f"  {distance:9}{label:18}phi {model.phi_:.3f} ", end="")
            print(f"{model.score(unseen):8.3f}   R-hat {model.rhat_:.3f}", flush=True)


def tau_of_the_rest(guesses, truth, n_shown):
    """Return each voter's Kendall tau among the alternatives that were not shown."""
    rest = truth.argsort()[:, n_shown:]
    guesses = np.take_along_axis(np.broadcast_to(guesses, truth.shape), rest, 1)
    earlier, later = np.triu_indices(rest.shape[1], 1)
    return np.sign(guesses[:, later] - guesses[:, earlier]).mean(axis=1)


def impute(X, scale):
    seen, unseen = train_test_split(complete(X), test_size=0.2, random_state=0)
    m = X.shape[1]
    n_shown = min(3, m // 3)
    print(f"\nKendall tau of the rest, given the top {n_shown} of {m}", end="")
    print(f": {len(seen):,} voters to fit, {len(unseen):,} to test")
    popularity = tau_of_the_rest(seen.mean(axis=0), unseen, n_shown)
    print(f"  {'Popularity (mean rank)':24}{popularity.mean():6.3f}")
    options = {"unranked": "last", "n_iter": max(int(300 * scale), 10)}
    options |= {"n_chains": 2, "random_state": 0}
    for label, model in {
        "Mallows, footrule": MallowsEstimator(distance="footrule", **options),
        "Plackett-Luce": PlackettLuceEstimator(**options),
        "3 x Plackett-Luce": RankingMixture(PlackettLuceEstimator(**options), 3),
        "Contextual": ContextualPlackettLuceEstimator(**options),
    }.items():
        guesses = model.fit(seen).impute(top(unseen, n_shown))
        gains = tau_of_the_rest(guesses, unseen, n_shown) - popularity
        error = gains.std(ddof=1) / np.sqrt(len(gains))
        print(f"  {label:24}{(popularity + gains).mean():6.3f}", end="")
        print(f"   gain {gains.mean():+.3f} +- {error:.3f}", flush=True)


def main():
    sections = ["coverage", "triples", "impute"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="PrefLib (default: three elections)")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--scale", type=float, default=1, help="shrink the runs")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    if "coverage" in args.only:
        coverage(args.scale)
    checks = [check for check in (triples, impute) if check.__name__ in args.only]
    for check in checks:
        for X in [read_preflib(file, shuffle=False).data for file in args.files] or [
            fetch_preflib("irish", "00001-00000001.soi", shuffle=False).data,
            fetch_preflib("apa", "00028-00000001.soi", shuffle=False).data,
            fetch_preflib("burlington", "00005-00000002.toi", shuffle=False).data,
        ]:
            check(X, args.scale)


if __name__ == "__main__":
    main()

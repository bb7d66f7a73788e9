"""Time the ranking models beside choix and prefsampling, on one thread."""

import argparse
import warnings
from functools import partial

import choix
import numpy as np
from measure import in_new_process, seconds
from prefsampling import ordinal
from sklearn.base import clone

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture
from skpref.datasets import fetch_preflib, read_preflib

PROPOSALS = {
    MallowsEstimator: ["auto", "swap"],
    PlackettLuceEstimator: ["auto", "laplace", "hmc", "transfer"],
}


def name(Model):
    return Model.__name__.removesuffix("Estimator")


def time_choix(X, repeats):
    """Time one Plackett-Luce estimate. choix knows neither ties nor unranked last."""
    orders = [np.argsort(x)[: np.isfinite(x).sum()].tolist() for x in X]
    peer = seconds(partial(choix.ilsr_rankings, X.shape[1], orders), repeats)
    print(f"  {'choix.ilsr_rankings':28}{peer:8.2f} s")
    return peer


def whole_fits(X, repeats):
    for Model in PROPOSALS:
        first = seconds(partial(Model(unranked="unknown").fit, X[:20]))
        print(f"First {name(Model)} fit, compiling or loading kernels: {first:.1f} s")
    print(f"\nFits of {X.shape[0]:,} ballots on {X.shape[1]}, unranked unknown")
    peer = time_choix(X, repeats)
    for Model in PROPOSALS:
        time = seconds(
            partial(Model(unranked="unknown", random_state=0).fit, X), repeats
        )
        print(f"  {name(Model):28}{time:8.2f} s{peer / time:8.1f}x faster")


def distances(X, scale, repeats):
    print(f"\nMallows on {X.shape[0]:,} ballots of {X.shape[1]}")
    peer, n_iter = time_choix(X, repeats), max(int(1000 * scale), 10)

    def report(X, peer, **options):
        model = MallowsEstimator(n_iter=n_iter, random_state=0, **options)
        clone(model).set_params(n_iter=1, n_warmup=1).fit(X[:20])  # Compiles.
        time = seconds(partial(model.fit, X), repeats)
        label = f"{model.distance}, {model.unranked}"
        print(f"  {label:28}{time:8.2f} s{time / peer:8.2f}x choix's time", end="")
        print(f"   R-hat {model.rhat_:.3f}, ESS {model.ess_:.0f}", flush=True)

    for distance in "kendall", "footrule", "spearman", "hamming", "cayley":
        report(X, peer, distance=distance, unranked="last")
    report(X, peer, distance="footrule", unranked="unknown")
    m = max(int(100 * scale), 5)
    print(f"\nMallows on {10 * m:,} simulated complete rankings of {m}")
    truth = MallowsEstimator.from_parameters(range(m), 0.95, distance="footrule")
    X = truth.sample(10 * m, random_state=0)
    report(X, time_choix(X, 1), distance="footrule")


def mixtures(X, scale, repeats):
    print(f"\nThree groups in {X.shape[0]:,} ballots on {X.shape[1]}, unranked last")
    peer = time_choix(X, repeats)
    for Model in PROPOSALS:
        model = Model(unranked="last", n_iter=max(int(1000 * scale), 10))
        short = clone(model).set_params(n_iter=1, n_warmup=1, n_chains=1)
        RankingMixture(short, n_init=1).fit(X[:20])  # Compiles.
        mixture = RankingMixture(
            model, 3, n_init=max(int(5 * scale), 1), random_state=0
        )
        time = seconds(partial(mixture.fit, X))
        label = f"3 x {name(Model)}"
        print(f"  {label:28}{time:8.2f} s{time / peer:8.1f}x choix's time", end="")
        total = mixture.score(X) * len(X)
        print(f"   R-hat {mixture.rhat_:.3f}, log-likelihood {total:,.1f}", flush=True)


def mixing(X, repeats):
    print(f"\nEffective samples a second, whole fit: {X.shape[0]:,} on {X.shape[1]}")
    for Model, proposals in PROPOSALS.items():
        for proposal in proposals:
            model = Model(unranked="last", proposal=proposal, random_state=0)
            clone(model).set_params(n_iter=1, n_warmup=1).fit(X)  # Compiles.
            time = seconds(partial(model.fit, X), repeats if X.shape[1] < 50 else 1)
            rate = model.ess_ / time
            label = f"{name(Model)}, {proposal}"
            print(f"  {label:28}{rate:12,.1f}   R-hat {model.rhat_:.3f}")


def sampling(scale, repeats):
    print("\nComplete rankings a second")
    for m in 10, 100:
        weights = np.linspace(1, 5, m).tolist()
        for model, theirs in [
            (
                MallowsEstimator.from_parameters(range(m), 0.8),
                partial(ordinal.mallows, num_candidates=m, phi=0.8),
            ),
            (
                PlackettLuceEstimator.from_parameters(weights),
                partial(ordinal.plackett_luce, num_candidates=m, alphas=weights),
            ),
        ]:
            n = int(20_000 * scale) // m + 1
            peer = n / seconds(partial(theirs, n), repeats)
            model.sample(complete=True)
            ours = (
                200
                * n
                / seconds(partial(model.sample, 200 * n, complete=True), repeats)
            )
            label = f"{name(type(model))}, {m} alternatives"
            print(f"  {label:32}{ours:12,.0f}{ours / peer:7.0f}x prefsampling")


def fit_simulated(Model, n_voters, m, n_shown):
    warnings.simplefilter("ignore")
    rng, X = np.random.default_rng(0), np.full((n_voters, m), np.nan)
    strengths = rng.normal(0, 0.5, m)
    for start in range(0, n_voters, 1000):
        rows = np.arange(start, min(start + 1000, n_voters))[:, None]
        shown = rng.random((len(rows), m)).argsort(axis=1)[:, :n_shown]
        X[rows, shown] = -strengths[shown] - rng.gumbel(size=shown.shape)
    Model(unranked="unknown", n_iter=10, n_warmup=10).fit(X[:10, :3])
    model = Model(unranked="unknown", random_state=0)
    return seconds(partial(model.fit, X)), model.rhat_, model.ess_


def growth(scale):
    print("\nLarge simulated data, each in a new process")
    sizes = [(10**5, 12, 12), (10**6, 12, 12), (20_000, 1000, 10)]
    for n_voters, m, n_shown in sizes if scale >= 1 else sizes[-1:]:
        shape = int(n_voters * scale), max(int(m * scale), 12), n_shown
        for Model in PROPOSALS:
            (time, rhat, ess), peak = in_new_process(fit_simulated, Model, *shape)
            label = f"{name(Model)}, {shape[0]:,} x {n_shown} of {shape[1]:,}"
            print(f"  {label:38}{time:7.2f} s{peak:6.0f} MB", end="")
            print(f"   R-hat {rhat:.3f}, ESS {ess:.0f}", flush=True)


def main():
    sections = ["fits", "distances", "mixtures", "mixing", "sampling", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="PrefLib (default: three real ones)")
    parser.add_argument("--only", nargs="+", choices=sections, default=sections)
    parser.add_argument("--scale", type=float, default=1, help="shrink the long runs")
    parser.add_argument("--repeats", type=int, default=5, help="report their median")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    data = [read_preflib(file).data for file in args.files] or [
        fetch_preflib("irish", "00001-00000001.soi").data,
        fetch_preflib("apa", "00028-00000001.soi").data,
        fetch_preflib("cleanweb", "00015-00000002.soc").data,
    ]
    if "fits" in args.only:
        whole_fits(data[0], args.repeats)
    if "distances" in args.only:
        distances(data[0], args.scale, args.repeats)
    if "mixtures" in args.only:
        for X in data if args.files else data[:2]:
            mixtures(X, args.scale, args.repeats)
    if "mixing" in args.only:
        for X in data:
            mixing(X, args.repeats)
    if "sampling" in args.only:
        sampling(args.scale, args.repeats)
    if "growth" in args.only:
        growth(args.scale)


if __name__ == "__main__":
    main()

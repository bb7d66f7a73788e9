"""Fit ranking models to a PrefLib file; print the consensus and the transfers."""

import argparse

from skpref import (
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    PlackettLuceEstimator,
)
from skpref.datasets import fetch_preflib, read_preflib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a PrefLib file (default: Dublin North)")
parser.add_argument("--unranked", choices=["auto", "last", "unknown"], default="auto")
parser.add_argument("--plot", metavar="IMAGE", help="save the weights and their fit")
parser.add_argument("--transfers", action="store_true", help="fit the contextual model")
args = parser.parse_args()

if args.file:
    votes = read_preflib(args.file, aggregate=True, as_frame=True)
else:
    votes = fetch_preflib("irish", "00001-00000001.soi", aggregate=True, as_frame=True)
print(f"{votes.counts.sum():,} voters, {len(votes.feature_names)} alternatives")

mallows = MallowsEstimator(unranked=args.unranked, random_state=0)
luce = PlackettLuceEstimator(unranked=args.unranked, random_state=0)
for model in mallows, luce:
    model.fit(votes.data, sample_weight=votes.counts)
    score = model.score(votes.data, sample_weight=votes.counts)
    print(f"\n{type(model).__name__}: log-likelihood per ballot {score:.4f}", end=", ")
    print(f"R-hat {model.rhat_:.3f}, ESS {model.ess_:.0f}")
    if model is mallows:
        print(f"phi = {model.phi_:.4f}")
    print(model.summary().round(4).to_string())

if args.transfers:
    contextual = ContextualPlackettLuceEstimator(unranked=args.unranked, random_state=0)
    contextual.fit(votes.data, sample_weight=votes.counts)
    print("\nWhere each alternative's voters go next, in percent")
    print((100 * contextual.transfers()).round().astype(int).to_string())

if args.plot:
    import matplotlib.pyplot as plt

    from skpref.plotting import plot_comparison, plot_weights

    size = 11, 1.6 + 0.18 * len(votes.feature_names)
    figure, (left, right) = plt.subplots(1, 2, figsize=size, layout="constrained")
    plot_weights(luce, ax=left).set_title("Plackett-Luce weights")
    generated = luce.sample(50_000, random_state=0)
    plot_comparison(votes.data, generated, sample_weight=votes.counts, ax=right)
    right.set_title("Real against generated ballots")
    figure.savefig(args.plot, dpi=90)

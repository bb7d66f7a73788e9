"""Draw an election's second choices beside those in two models' ballots."""

import argparse

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split

from skpref import ContextualPlackettLuceEstimator, PlackettLuceEstimator
from skpref.datasets import fetch_preflib, read_preflib
from skpref.plotting import plot_transfers

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a PrefLib file (default: Dublin North)")
parser.add_argument("--plot", metavar="IMAGE", default="transfers.png")
args = parser.parse_args()

if args.file:
    X = read_preflib(args.file, as_frame=True).data
else:
    X = fetch_preflib("irish", "00001-00000001.soi", as_frame=True).data
seen, unseen = train_test_split(X, test_size=0.5, random_state=0)
panels = {"Real ballots, held out": unseen}
for title, Model in [
    ("Plackett-Luce", PlackettLuceEstimator),
    ("Contextual", ContextualPlackettLuceEstimator),
]:
    panels[title] = Model(random_state=0).fit(seen).sample(len(unseen), random_state=0)

figure, axes = plt.subplots(1, 3, figsize=(13, 5.8), sharey=True, layout="constrained")
for ax, (title, ballots) in zip(axes, panels.items(), strict=True):
    plot_transfers(ballots, ax=ax).set_title(title)
    ax.label_outer()
for ax in axes[:-1]:
    ax.images[0].colorbar.remove()  # All three have the same scale.
figure.savefig(args.plot, dpi=90)
print(f"The transfers are in {args.plot}")

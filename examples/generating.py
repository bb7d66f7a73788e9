"""Generate ballots like an election's, and measure how like the real ones they are.

For Plackett-Luce and the contextual model, print the held-out log-likelihood, how well
a classifier tells generated ballots from real ones, and how many generated elections
have the real winner by instant runoff.
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from skpref import (
    ContextualPlackettLuceEstimator,
    PlackettLuceEstimator,
    two_sample_auc,
)
from skpref.datasets import fetch_preflib, read_preflib

MODELS = {
    "Plackett-Luce": PlackettLuceEstimator(random_state=0),
    "Contextual": ContextualPlackettLuceEstimator(random_state=0),
}


def favourites(ranks):
    """Share each ballot's vote among the alternatives that it ranks best."""
    best = ranks == np.fmin.reduce(ranks, axis=1, keepdims=True)
    return best / np.maximum(best.sum(axis=1, keepdims=True), 1)


def instant_runoff(ballots):
    ranks, left = np.asarray(ballots), list(range(ballots.shape[1]))
    while len(left) > 1:
        del left[favourites(ranks[:, left]).sum(axis=0).argmin()]
    return ballots.columns[left[0]]


def second_choices(ballots):
    """Return the percentage of each first choice's voters who go on to each second."""
    ranks = np.asarray(ballots)
    first = favourites(ranks)
    counts = first.T @ favourites(np.where(first > 0, np.nan, ranks))
    return 100 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def draw(panels, names, path):
    import matplotlib.pyplot as plt

    tables = {title: second_choices(ballots) for title, ballots in panels.items()}
    top = max(table.max() for table in tables.values())
    figure, axes = plt.subplots(
        1, len(tables), figsize=(12, 5.8), sharey=True, layout="constrained"
    )
    for ax, (title, table) in zip(axes, tables.items(), strict=True):
        image = ax.imshow(table, "Blues", vmin=0, vmax=top, aspect="auto")
        ax.set_xticks(range(len(names)), names, rotation=90, parse_math=False)
        ax.set_yticks(range(len(names)), names, parse_math=False)
        ax.set(title=title, xlabel="second choice")
        for (a, b), share in np.ndenumerate(table):
            if share > top / 3:
                colour = "white" if share > top / 2 else "black"
                ax.text(b, a, f"{share:.0f}", ha="center", va="center", color=colour)
    axes[0].set_ylabel("first choice")
    figure.colorbar(image, ax=axes, label="% of the first choice's voters", pad=0.01)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", help="PrefLib (default: Dublin North)")
    parser.add_argument("--elections", type=int, default=50, help="how many to run")
    parser.add_argument("--plot", metavar="IMAGE", help="save the second choices")
    args = parser.parse_args()
    if args.file:
        X = read_preflib(args.file, as_frame=True, shuffle=False).data
    else:
        X = fetch_preflib(
            "irish", "00001-00000001.soi", as_frame=True, shuffle=False
        ).data

    winner = instant_runoff(X)
    train, test = train_test_split(X, test_size=0.2, random_state=0)
    seen, unseen = train_test_split(X, test_size=0.5, random_state=0)
    print(f"{len(X):,} voters. The winner by instant runoff is {winner}.")
    rows = {"The real half": {"AUC": two_sample_auc(unseen, seen, random_state=0)}}
    panels = {"Real ballots\nheld out from both models": unseen}
    for name, model in MODELS.items():
        generated = clone(model).fit(seen).sample(len(unseen), random_state=0)
        auc = two_sample_auc(unseen, generated, random_state=0)
        panels[f"{name}\nAUC against real: {auc:.3f}"] = generated
        whole = clone(model).fit(X)
        elections = (whole.sample(len(X), seed) for seed in range(args.elections))
        rows[name] = {
            "held-out": clone(model).fit(train).score(test),
            "AUC": auc,
            "real winner": sum(instant_runoff(e) == winner for e in elections),
            "R-hat": whole.rhat_,
        }
    print(pd.DataFrame(rows).T.round(3).to_string(na_rep=""))
    if args.plot:
        draw(panels, list(X.columns), args.plot)


if __name__ == "__main__":
    main()

"""Print the table of `compare_models` for each BLT or PrefLib file, and their mean."""

import argparse
from pathlib import Path

import pandas as pd

from skpref import (
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    compare_models,
)
from skpref.datasets import read_blt, read_preflib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path, help="BLT or PrefLib files")
parser.add_argument("--unranked", choices=["auto", "last", "unknown"], default="auto")
parser.add_argument("--groups", type=int, help="add mixtures of this many groups")
parser.add_argument("--elections", type=int, default=200, help="how many to generate")
parser.add_argument("--n-jobs", type=int, help="workers")
args = parser.parse_args()

models = {name: name for name in ("mallows", "plackett_luce", "contextual")}
if n := args.groups:
    models[f"{n} x mallows"] = RankingMixture(MallowsEstimator(), n)
    models[f"{n} x plackett_luce"] = RankingMixture(PlackettLuceEstimator(), n)

tables = []
for file in args.files:
    votes = (read_blt if file.suffix.lower() == ".blt" else read_preflib)(file)
    table = compare_models(
        votes.data,
        models,
        unranked=args.unranked,
        seats=votes.get("n_seats", 1),
        n_elections=args.elections,
        random_state=0,
        n_jobs=args.n_jobs,
    )
    print(f"\n{file.name}\n{table.round(3).to_string()}", flush=True)
    tables.append(table)
if len(tables) > 1:
    means = pd.concat(tables).groupby("model", sort=False).mean(numeric_only=True)
    print(f"\nThe mean of {len(tables)} files\n{means.round(3).to_string()}")

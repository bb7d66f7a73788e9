"""Print one table that shows which ranking model describes each PrefLib file.

The scores are log-likelihoods per held-out ballot; higher is better. The p-values are
posterior predictive checks on the training ballots; small ones reject the model.
"""

import argparse
import warnings
from pathlib import Path

import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split

from skpref import (
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    goodness_of_fit,
)
from skpref.datasets import read_preflib

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", nargs="+", type=Path, help="PrefLib files")
parser.add_argument(
    "--unranked",
    nargs="+",
    choices=["auto", "last", "unknown"],
    default=["auto"],
    help="one meaning for all files, or one for each",
)
parser.add_argument("--components", type=int, default=3, help="groups in a mixture")
parser.add_argument("--n-iter", type=int, default=1000, help="draws from each chain")
parser.add_argument("--replicates", type=int, default=200, help="draws for the checks")
parser.add_argument("--n-jobs", type=int, help="workers for the chains")
args = parser.parse_args()
meanings = args.unranked * len(args.files) if len(args.unranked) == 1 else args.unranked
if len(meanings) != len(args.files):
    parser.error("give --unranked one value, or one for each file")

warnings.simplefilter("ignore", ConvergenceWarning)  # R-hat is in the table.
rows = {}
for file, unranked in zip(args.files, meanings, strict=True):
    X = read_preflib(file, shuffle=False).data
    train, test = train_test_split(X, test_size=0.2, random_state=0)
    if unranked == "auto":  # Scores are comparable only under one meaning.
        unranked = PlackettLuceEstimator().fit(train).unranked_
    uniform = MallowsEstimator.from_parameters(range(X.shape[1]), 1, unranked=unranked)
    rows[file.name, "uniform"] = {"held-out": uniform.score(test)}
    options = {"unranked": unranked, "n_iter": args.n_iter, "random_state": 0}
    models = {
        "Mallows": MallowsEstimator(**options),
        "Plackett-Luce": PlackettLuceEstimator(**options),
    }
    for name, model in list(models.items()):
        models[f"{args.components} x {name}"] = RankingMixture(model, args.components)
    for name, model in models.items():
        model.set_params(n_jobs=args.n_jobs).fit(train)
        checks = goodness_of_fit(
            model, train, n_replicates=args.replicates, random_state=0
        )
        rows[file.name, name] = {"held-out": model.score(test), "R-hat": model.rhat_}
        rows[file.name, name] |= checks["p_value"].add_prefix("p ").to_dict()
table = pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows))
print(table.to_string(na_rep="", float_format="%.3f"))

"""Analyse a choice survey: effects, willingness to pay, and the shares of a market.

Without a file, it uses the bundled simulated survey.
"""

import argparse

import pandas as pd

from skpref import MixedLogitClassifier
from skpref.datasets import load_sample_survey

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a CSV file with a row for each option")
for role in "person", "task", "chosen", "price":
    parser.add_argument(f"--{role}", default=role, help="the name of that column")
parser.add_argument("--drop", nargs="+", default=[], help="columns to leave out")
parser.add_argument("--traits", nargs="+", default=[], help="columns about people")
parser.add_argument("--n-iter", type=int, default=500)
parser.add_argument("--plot", help="an image file for the effects")
arguments = parser.parse_args()

if arguments.file:
    X = pd.read_csv(arguments.file).drop(columns=arguments.drop)
    y = X.pop(arguments.chosen)
else:
    survey = load_sample_survey()
    X, y = survey.data, survey.target

person, task = arguments.person, arguments.task
last = X[task] == X.groupby(person)[task].transform("last")
model = MixedLogitClassifier(task=task, person=person, random_state=0)
model.set_params(signs={arguments.price: -1}, traits=arguments.traits)
model.set_params(n_iter=arguments.n_iter, n_warmup=min(arguments.n_iter, 150))
for name, random in ("one logit for everyone", []), ("coefficients for each", "all"):
    model.set_params(random=random).fit(X[~last], y[~last])
    print(f"Log loss on last tasks, {name}: {-model.score(X[last], y[last]):.3f}")

print(f"\nR-hat {model.rhat_:.3f}, ESS {model.ess_:.0f}")
print(model.summary().round(3).to_string())
print(
    "\nWillingness to pay", model.willingness_to_pay(arguments.price).round(2), sep="\n"
)
first = (X[[person, task]] == X[[person, task]].iloc[0]).all(axis=1)
market = X[first].drop(columns=[person, task, *arguments.traits])
print("\nThe first task as a market")
print(market.join(model.shares(market, 0.9).round(3)).to_string())

if arguments.plot:
    from skpref.plotting import plot_effects

    plot_effects(model).figure.savefig(arguments.plot, dpi=150)

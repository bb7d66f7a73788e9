"""Make a leaderboard with intervals from a CSV file that has a row per contest."""

import argparse

import pandas as pd

from skpref import BradleyTerryClassifier
from skpref.datasets import load_sample_contests

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a CSV file (default: a simulated league)")
parser.add_argument(
    "--columns",
    nargs=3,
    metavar=("FIRST", "SECOND", "RESULT"),
    help="default: the first three. A result is a side's column name, or a draw",
)
parser.add_argument(
    "--draws",
    nargs="*",
    default=["draw", "tie", "tie (bothbad)", "both_bad"],
    help="the results that mean a draw (default: %(default)s)",
)
parser.add_argument("--advantage", action="store_true", help="as of a home side")
parser.add_argument("--group", nargs="+", help="columns such as the prompt")
parser.add_argument("--judge", help="the column that says who voted")
parser.add_argument("--plot", metavar="IMAGE", help="save the leaderboard and chances")
args = parser.parse_args()

if args.file:
    table = pd.read_csv(args.file, dtype=str, keep_default_na=False)
else:
    league = load_sample_contests()
    table, args.advantage = league.data.assign(result=league.target), True
columns = args.columns or list(table.columns[:3])
if len(set(columns) & set(table.columns)) < 3:
    parser.error(f"--columns must name three of the columns {list(table.columns)}")
first, second, result = columns
context = (args.group or []) + ([args.judge] if args.judge else [])
if not set(context) <= set(table.columns):
    parser.error(f"--group and --judge must be among {list(table.columns)}")
X, y = table[[first, second, *context]], table[result]

outcomes = {first: "first", second: "second"} | dict.fromkeys(args.draws, "draw")
model = BradleyTerryClassifier(
    outcomes=outcomes,
    advantage=args.advantage,
    group=args.group,
    judge=args.judge,
    random_state=0,
).fit(X, y)
board = model.summary(scale="elo")
print(f"{len(X):,} contests among {len(board):,} players")
if model.inference_ == "mcmc":
    print(f"R-hat {model.rhat_:.3f}, ESS {model.ess_:.0f}", end="; ")
print(f"advantage {model.advantage_:.2f}, nu {model.draw_:.2f}\n")
print(board.round().astype(int).to_string(max_rows=60))
if args.judge:
    judges = model.judge_summary()[["votes", "reliability", "bias", "draw_habit"]]
    print(f"\nThe least reliable judges:\n{judges.head().round(2)}")

best, runner_up = board.index[:2]
duel = pd.DataFrame({first: [best], second: [runner_up]} | dict.fromkeys(context))
chances = model.predict_proba(duel)[0]  # In new groups, and before a new judge.
print(f"\n{best} ({first}) against {runner_up} ({second}):")
for label, chance in zip(model.classes_, chances, strict=True):
    print(f"  {label:16}{chance:.0%}")

if args.plot:
    import matplotlib.pyplot as plt

    from skpref.plotting import plot_leaderboard, plot_win_probabilities

    size = 13, 2 + 0.2 * min(len(board), 30)
    figure, (left, right) = plt.subplots(1, 2, figsize=size, layout="constrained")
    plot_leaderboard(model, scale="elo", top=30, ax=left)
    plot_win_probabilities(model, top=15, ax=right)
    figure.savefig(args.plot, dpi=90)

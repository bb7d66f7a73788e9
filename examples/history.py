"""Draw how strengths change over time, from a CSV file that has a row per contest."""

import argparse

import numpy as np
import pandas as pd

from skpref import BradleyTerryClassifier
from skpref.datasets import load_sample_contests
from skpref.plotting import plot_history

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", nargs="?", help="a CSV file (default: a simulated league)")
parser.add_argument("--time", default="date", help="dates as 2024-01-31, or numbers")
parser.add_argument(
    "--first", nargs="+", default=["first"], help="its players' columns"
)
parser.add_argument("--second", nargs="+", default=["second"], help="likewise")
parser.add_argument(
    "--score",
    nargs="+",
    default=["margin"],
    help="a column of the first side's lead, or one for each side's score",
)
parser.add_argument("--cap", type=int, default=6, help="wider margins count as this")
parser.add_argument("--advantage", action="store_true", help="as of a home side")
parser.add_argument("--players", nargs="+", help="default: the best five")
parser.add_argument("--plot", metavar="IMAGE", default="history.png")
args = parser.parse_args()

if args.file:
    table = pd.read_csv(args.file, dtype=str, keep_default_na=False)
else:
    league = load_sample_contests()
    table, args.advantage = league.data.set_axis(["first", "second"], axis=1), True
    table["date"] = np.datetime64("2024-01-06") + 7 * (np.arange(len(table)) // 56)
    table["margin"] = league.target.map({"home": 1, "draw": 0, "away": -1})
columns = [*args.first, *args.second, args.time]
if missing := [name for name in columns + args.score if name not in table]:
    parser.error(f"The file lacks {missing}. Name columns among {list(table.columns)}.")
if len(args.score) > 2:
    parser.error("--score takes one column or two.")
scores = table[args.score].apply(pd.to_numeric, errors="coerce")
margins = (scores @ [1, -1][: len(args.score)]).clip(-args.cap, args.cap)
if margins.isna().any():
    print(f"{margins.isna().sum():,} rows have no score, and are left out.")

model = BradleyTerryClassifier(
    outcomes="margin",
    advantage=args.advantage,
    sides=(args.first, args.second),
    time=args.time,
    inference="laplace",
    random_state=0,
).fit(table.loc[margins.notna(), columns], margins.dropna())
print(model.summary(scale="elo").round().astype(int).head(20).to_string())
print(f"\nDrift {model.drift_scale_:.2f}, which reverts in {model.drift_time_:,.0f}")
plot_history(model, args.players, scale="elo").figure.savefig(args.plot, dpi=90)
print(f"The history is in {args.plot}")

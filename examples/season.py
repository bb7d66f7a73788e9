"""Forecast each race of a season from the earlier ones, and score the forecasts.

The file has a row for each race and driver, with the columns race, driver and position,
and the races in the order in which they were run. The 2002 NASCAR season (Hunter 2004)
comes with the R package PlackettLuce.
"""

import argparse
import warnings

import numpy as np
import pandas as pd

from skpref import MallowsEstimator, PlackettLuceEstimator
from skpref.datasets import read_rankings

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("file", help="a CSV file of results")
parser.add_argument("--first", type=int, default=19, help="the first race to forecast")
args = parser.parse_args()

races = read_rankings(
    args.file,
    "long",
    id_column="race",
    alternative_column="driver",
    rank_column="position",
    as_frame=True,
).data
if not 2 <= args.first <= len(races):
    parser.error(f"--first must be from 2 to {len(races)}, the number of races")
# Drivers who have not raced yet are placed by the prior, as they should be.
warnings.filterwarnings("ignore", "Nobody ranked")


def past_places(past, field):
    """Give each driver the places of their earlier races, and one race of pure luck."""
    n = len(field)
    shares = (past.rank(axis=1) - 0.5).div(past.count(axis=1), axis=0)[field]
    counts = [np.histogram(shares[name].dropna(), n, (0, 1))[0] for name in field]
    counts = np.array(counts) + 1 / n
    return counts / counts.sum(axis=1, keepdims=True)


def errors(forecast, places):
    """Return the ranked probability score, and the Brier score for the top three."""
    reached = places.to_numpy()[:, None] <= np.arange(1, len(places) + 1)
    squares = (np.cumsum(np.asarray(forecast), axis=1) - reached) ** 2
    return {
        "all places": squares[:, :-1].mean(),
        "top three": squares[:, :3][:, -1].mean(),
    }


rows = []
for race in range(args.first - 1, len(races)):
    past, places = races.iloc[:race], races.iloc[race].dropna().rank()
    field = list(places.index)
    luce = PlackettLuceEstimator(unranked="unknown", random_state=0).fit(past)
    forecasts = {
        "Plackett-Luce": luce.forecast(field),
        "Mallows": MallowsEstimator(unranked="unknown", random_state=0)
        .fit(past)
        .forecast(field),
        "each driver's past places": past_places(past, field),
        "equal chances": np.full((len(field), len(field)), 1 / len(field)),
    }
    rows += [{"forecast": name} | errors(f, places) for name, f in forecasts.items()]

print(f"Mean squared error over races {args.first} to {len(races)}; lower is better")
print(pd.DataFrame(rows).groupby("forecast", sort=False).mean().round(4))
print("\nThe chance of the top three, before the last race")
chances = {
    "in the race": forecasts["Plackett-Luce"].loc[:, :3].sum(axis=1),
    "in the consensus": luce.rank_probabilities().loc[field, :3].sum(axis=1),
}
print(pd.DataFrame(chances).nlargest(5, "in the race").round(3))

"""Forecast races beside Elo and openskill, and measure speed, coverage and damping.

The folder holds formula-one.csv (Ergast, via vankesteren/f1model; the columns date,
driver and place), nascar2002.csv and preflib/00001-00000001.soi. Without a folder, only
simulated races are used. openskill is skipped if it is not installed.
"""

import argparse
import importlib.util
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from measure import in_new_process, seconds
from scipy.special import expit, softmax
from sklearn.model_selection import KFold, cross_val_score

from skpref import PlackettLuceEstimator
from skpref.datasets import read_preflib, read_rankings

ELO_STEPS = 0.01, 0.02, 0.04, 0.08
SHARPNESS = 1, 1.5, 2, 3


def simulate(n_races, n_runners, size, seed=0, a_day=1):
    """Return races with a drift of 0.7 and damping of 0.4, and the last strengths."""
    rng, kept = np.random.default_rng(seed), np.exp(-3 * a_day / n_races)
    levels, drifts = rng.normal(0, [[1], [0.7]], (2, n_runners))
    ranks = np.full((n_races, n_runners), np.nan)
    for race, row in enumerate(ranks):
        if race % a_day == 0:
            drifts = kept * drifts + rng.normal(
                0, 0.7 * (1 - kept**2) ** 0.5, n_runners
            )
        left, strengths = list(rng.choice(n_runners, size, False)), levels + drifts
        for place in range(1, size + 1):
            merits = strengths[left] * place**-0.4 + rng.gumbel(size=len(left))
            row[left.pop(merits.argmax())] = place
    table = pd.DataFrame(ranks, copy=False).rename(columns=str)
    table.insert(0, "date", np.arange(n_races) // a_day)
    return table, pd.Series(strengths - strengths.mean(), table.columns[1:])


def formula_one(folder):
    names = {"alternative_column": "driver", "rank_column": "place"}
    path = Path(folder, "formula-one.csv")
    return read_rankings(
        path, "long", id_column="date", time_column="date", **names
    ).data


def fields(races):
    """List each race's runners in their finishing order."""
    places = races.drop(columns="date")
    return [list(row.dropna().sort_values().index) for _, row in places.iterrows()]


def losses(wins, ahead):
    """Score the chances to win, and to be ahead of each other, in finishing order."""
    return -np.log(wins[0]), -np.log(ahead[np.triu_indices(len(wins), 1)]).mean()


def ours(races, first):
    """Refit before each race. A pair's chance takes the two places as independent."""
    for race, order in list(enumerate(fields(races)))[first:]:
        model = PlackettLuceEstimator(time="date", random_state=0).fit(races[:race])
        places = model.forecast(order, at=races["date"][race]).to_numpy()
        ahead = places @ (1 - places.cumsum(axis=1)).T
        yield losses(places[:, 0], ahead / (ahead + ahead.T))


def elo(races, first, step):
    """Update on all pairs of a race. Ratings are log-odds."""
    ratings = defaultdict(float)
    for race, order in enumerate(fields(races)):
        own = np.array([ratings[name] for name in order])
        ahead = expit(own[:, None] - own)
        if race >= first:
            yield losses(softmax(own), ahead)
        beaten = np.arange(len(order))[::-1] + 0.5
        ratings.update(zip(order, own + step * (beaten - ahead.sum(1)), strict=True))


def openskill(races, first, sharpness):
    """Use its defaults, and `sharpness` times the log-odds that its update assumes."""
    from openskill.models import PlackettLuce

    model = PlackettLuce()
    ratings = defaultdict(model.rating)
    for race, order in enumerate(fields(races)):
        teams = [[ratings[name]] for name in order]
        if race >= first:
            spread = np.sqrt(sum(x.sigma**2 + model.beta**2 for (x,) in teams))
            own = np.array([x.mu for (x,) in teams]) * sharpness / spread
            yield losses(softmax(own), expit(own[:, None] - own))
        ratings.update(zip(order, (x for (x,) in model.rate(teams)), strict=True))


def forecasts(args):
    if args.folder:
        races = formula_one(args.folder)
        races = races[races["date"].dt.year <= args.years[1]]
        first = int((races["date"].dt.year < args.years[0]).sum())
    else:
        races, first = simulate(40, 8, 6)[0], 39
    methods = {"skpref": ours(races, first)}
    methods |= {f"Elo, step {step}": elo(races, first, step) for step in ELO_STEPS}
    if importlib.util.find_spec("openskill"):
        for x in SHARPNESS:
            methods[f"openskill, sharpness {x}"] = openskill(races, first, x)
    print(f"Log loss of the winner, and of pairs, in {len(races) - first} races")
    for name, scores in methods.items():
        print(f"  {name}:", np.mean(list(scores), axis=0).round(3), flush=True)


def time_a_fit(races):
    if isinstance(races, int):
        races = simulate(races, max(races // 5, 10), 10, a_day=1 + races // 1000)[0]
    model = PlackettLuceEstimator(time="date", random_state=0)
    model.fit(simulate(40, 8, 6)[0])  # Compile.
    start = time.process_time()
    return seconds(lambda: model.fit(races)), time.process_time() - start


def speed(args):
    sizes = [int(n * args.scale) for n in (2500, 10_000)]
    cases = {f"{n:,} races of 10": n for n in sizes}
    cases |= {"Formula One": formula_one(args.folder)} if args.folder else {}
    for name, races in cases.items():
        (wall, cpu), peak = in_new_process(time_a_fit, races)
        print(f"{name}: {wall:.1f} s ({cpu:.1f} s of CPU), {peak:.0f} MB", flush=True)


def coverage(args):
    for shape, n_seasons in ((60, 25, 12), 30), ((300, 300, 8), 4):
        held = []
        for seed in range(max(int(n_seasons * args.scale), 1)):
            races, truth = simulate(*shape, seed)
            model = PlackettLuceEstimator(time="date", random_state=0).fit(races)
            table = model.summary().loc[truth.index]
            held += list(
                truth.between(table["strength_lower"], table["strength_upper"])
            )
        print(
            f"(races, runners, field) = {shape}: 90% intervals hold {np.mean(held):.3f}"
        )


def damping(args):
    names = {"alternative_column": "driver", "rank_column": "position"}
    path = Path(args.folder, "nascar2002.csv")
    nascar = read_rankings(path, "long", id_column="race", **names).data
    dublin = read_preflib(Path(args.folder, "preflib/00001-00000001.soi")).data
    cases = [("NASCAR", nascar, "unknown", 3), ("Dublin North", dublin, "last", 2)]
    for name, X, unranked, n_folds in cases:  # Short chains serve for the means.
        for value in 0, "learned":
            model = PlackettLuceEstimator(
                unranked=unranked,
                damping=value,
                n_iter=250,
                n_warmup=100,
                n_chains=2,
                random_state=0,
            )
            score = cross_val_score(model, X, cv=KFold(n_folds)).mean()
            learned = model.fit(X).damping_
            print(f"{name}, damping {learned:.2f}: held-out log-likelihood {score:.3f}")


if __name__ == "__main__":
    parts = {x.__name__: x for x in (forecasts, speed, coverage, damping)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--years", nargs=2, type=int, default=[2019, 2021])
    parser.add_argument("--scale", type=float, default=1.0, help="of the simulations")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "Nobody ranked")  # Those new to a fold.
    for name in args.only:
        if args.folder or name != "damping":
            parts[name](args)

"""Forecast sport beside Elo, kickscore and TrueSkill Through Time.

The folder holds football.csv (martj42/international_results), and tennis-singles.csv
and tennis-doubles.csv (JeffSackmann/tennis_atp). Those two have the columns date, first
and second (or first_1, first_2, ...), and margin: half the first side's lead in games,
rounded up, from 1 to 6 either way. Without a folder, a small simulated tour stands in
for the singles. A peer that is not installed is skipped:

    pip install kickscore trueskillthroughtime
"""

import argparse
import importlib.util
import time
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

from skpref import BradleyTerryClassifier

SINGLES = ["first"], ["second"]
ELO_STEPS, HOME_POINTS, SWEEPS = (16, 24, 32, 48, 64), 100, 30


def read(folder, name):
    """Return the matches with margins, each side's columns, and the covariates."""
    if folder is None:
        rng, n = np.random.default_rng(0), 600
        first, second = np.argsort(rng.random((n, 12)))[:, :2].T
        margin = np.where(rng.logistic((first - second) / 4) > 0, 1, -1)
        days = pd.to_timedelta(np.sort(rng.integers(40, size=n)) * 30, "D")
        columns = {"first": first, "second": second, "margin": margin}
        return (
            pd.DataFrame(columns | {"date": pd.Timestamp(2020, 1, 1) + days}),
            SINGLES,
            [],
        )
    table = pd.read_csv(Path(folder) / f"{name}.csv", parse_dates=["date"])
    if name == "football":
        table["margin"] = (table["home_score"] - table["away_score"]).clip(-6, 6)
        table["at_home"] = ~table["neutral"]
        return table, (["home_team"], ["away_team"]), ["at_home"]
    doubles = ["first_1", "first_2"], ["second_1", "second_2"]
    return table, doubles if name == "tennis-doubles" else SINGLES, []


def losses(chances, margins):
    """Score the columns first, draw and second."""
    return -np.log(np.asarray(chances)[np.arange(len(margins)), 1 - np.sign(margins)])


def elo(table, sides, covariates, quarters, step):
    """Freeze ratings before each quarter; fit the link on the test years themselves."""
    ratings, gaps, frozen, current = defaultdict(float), [], {}, None
    rows = *(table[side].to_numpy() for side in sides), np.sign(table["margin"])
    homes = HOME_POINTS * table[covariates].sum(axis=1)
    for first, second, sign, home, quarter in zip(*rows, homes, quarters, strict=True):
        if quarter >= 0:
            if quarter != current:
                frozen, current = ratings.copy(), quarter
            gaps.append(sum(frozen[x] for x in first) - sum(frozen[x] for x in second))
        gap = home + sum(ratings[x] for x in first) - sum(ratings[x] for x in second)
        change = step * ((sign + 1) / 2 - 1 / (1 + 10 ** (-gap / 400 / len(first))))
        for a, b in zip(first, second, strict=True):
            ratings[a] += change
            ratings[b] -= change
    test = table[quarters >= 0]
    X, y = np.c_[np.array(gaps) / 100, test[covariates]], np.sign(test["margin"])
    link = LogisticRegression(C=1e4).fit(X, y)
    return -link.predict_log_proba(X)[np.arange(len(y)), link.classes_.searchsorted(y)]


def quarterly(args):
    print(
        "\nLog loss of win, draw or loss in the last two years, refitted each quarter"
    )
    for name in args.data if args.folder else ["simulated"]:
        table, sides, covariates = read(args.folder, name)
        table = table.sort_values("date", kind="stable")
        table = table[table["date"].dt.year <= args.until]
        dates, y = table["date"].dt, table["margin"].to_numpy()
        quarters = (
            4 * (dates.year - dates.year.max() + 1) + dates.quarter - 1
        ).to_numpy()
        X = table[[*sides[0], *sides[1], *covariates, "date"]]
        model = BradleyTerryClassifier(
            outcomes="margin",
            sides=sides,
            time="date",
            inference="laplace",
            warm_start=True,
            random_state=0,
        )
        ours, times = [], []
        for quarter in np.unique(quarters[quarters >= 0]):
            past, now = quarters < quarter, quarters == quarter
            start = time.process_time()
            model.fit(X[past], y[past])
            times.append(time.process_time() - start)
            ours.extend(losses(model.outcome_probabilities(X[now]), y[now]))
        peers = (elo(table, sides, covariates, quarters, step) for step in ELO_STEPS)
        best = min(peers, key=np.mean)
        error = np.std(ours - best) / np.sqrt(len(best))
        print(
            f"  {name:16}skpref {np.mean(ours):.4f}, Elo {best.mean():.4f} (difference "
            f"+- {error:.4f}); first fit {times[0]:.1f} s, "
            f"warm {np.median(times[1:]):.1f} s"
        )


def with_skpref(past, future):
    model = BradleyTerryClassifier(time="years", inference="laplace", random_state=0)
    columns = ["first", "second", "years"]
    model.fit(past[columns], past["margin"] > 0)
    return lambda: model.predict_proba(future[columns])[:, 1]


def with_kickscore(past, future):
    import kickscore

    model, kernels = kickscore.BinaryModel(obs_type="logit"), kickscore.kernel
    kernel = kernels.Constant(0.3) + kernels.Exponential(0.3, 8.0)
    for name in pd.concat([past, future])[["first", "second"]].stack().unique():
        model.add_item(name, kernel=kernel)
    for a, b, when, margin in past[["first", "second", "years", "margin"]].to_numpy(
        object
    ):
        model.observe(*(([a], [b]) if margin > 0 else ([b], [a])), t=when)
    model.fit(max_iter=SWEEPS)
    rows = future[["first", "second", "years"]].to_numpy(object)
    return lambda: [model.probabilities([a], [b], t=when)[0] for a, b, when in rows]


def with_trueskillthroughtime(past, future, sigma=0.6, gamma=0.01):
    """Use scales near those that skpref learns. The authors' own forecast far worse."""
    import trueskillthroughtime

    rows = past[["first", "second", "margin"]].to_numpy(object)
    games = [[[a], [b]] if margin > 0 else [[b], [a]] for a, b, margin in rows]
    days = (365.25 * past["years"]).tolist()
    history = trueskillthroughtime.History(games, times=days, sigma=sigma, gamma=gamma)
    history.convergence(epsilon=0.01, iterations=10, verbose=False)
    last = {name: curve[-1] for name, curve in history.learning_curves().items()}

    def belief(name, day):
        if name not in last:
            return 0.0, sigma**2
        then, skill = last[name]
        return skill.mu, skill.sigma**2 + gamma**2 * (day - then)

    def chance(a, b, when):
        (one, v), (other, w) = (belief(name, 365.25 * when) for name in (a, b))
        return norm.cdf((one - other) / np.sqrt(2 + v + w))

    rows = future[["first", "second", "years"]].to_numpy(object)
    return lambda: [chance(*row) for row in rows]


def peers(args):
    table = read(args.folder, "tennis-singles")[0].sort_values("date", kind="stable")
    table["years"] = (table["date"] - table["date"].min()).dt.days / 365.25
    year = table["date"].dt.year
    past, future = table[year < 2023], table[year == 2023]
    print(f"\nWins only: {len(past):,} singles to 2022, and the log loss on 2023")
    ours = None
    for fit in with_skpref, with_kickscore, with_trueskillthroughtime:
        name = fit.__name__.removeprefix("with_")
        if importlib.util.find_spec(name) is None:
            print(f"  {name:22}is not installed, and is skipped")
            continue
        fit(past[:200], future[:1])  # Compiling is not timed.
        start = time.process_time()
        predict = fit(past, future)
        seconds = time.process_time() - start
        ours, first = ours or seconds, np.array(predict())
        loss = losses(np.c_[first, 0 * first, 1 - first], future["margin"]).mean()
        print(f"  {name:22}{loss:.4f}{seconds:8.1f} s{seconds / ours:7.1f}x our time")


if __name__ == "__main__":
    sections = {work.__name__: work for work in (quarterly, peers)}
    names = ["football", "tennis-singles", "tennis-doubles"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--data", nargs="+", choices=names, default=names)
    parser.add_argument("--until", type=int, default=9999, help="the last test year")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in args.only:
            sections[name](args)

"""Check leaderboards with groups, judges and time: coverage, fans, growth, pairs."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from measure import in_new_process
from scipy.stats import kendalltau
from sklearn.model_selection import GroupKFold, cross_val_score
from threadpoolctl import threadpool_limits

from skpref import BradleyTerryClassifier

N_DAYS = 1000
VERDICTS = {"left": "first", "right": "second", "tie": "draw"}


def meet(n_players, n, rng):
    first = rng.integers(n_players, size=n)
    return first, (first + rng.integers(1, n_players, n)) % n_players


def in_groups(rng, n_players, n_groups, size, same_pair=False):
    """Return contests, results and the true overall strengths. The scales are 1."""
    truth, groups = rng.standard_normal(n_players), np.arange(n_groups).repeat(size)
    first, second = meet(n_players, len(groups), rng)
    if same_pair:  # As when several judges compare two answers to one prompt.
        first, second = first[::size].repeat(size), second[::size].repeat(size)
    strengths = truth + rng.standard_normal((n_groups, n_players))
    won = rng.logistic(strengths[groups, first] - strengths[groups, second]) > 0
    return np.c_[first, second, groups], won, truth - truth.mean()


def over_time(rng, n_players, n):
    """Likewise by (day, player), for a drift of 0.6 that reverts in 300 days."""
    drifts, kept = 0.6 * rng.standard_normal((N_DAYS, n_players)), np.exp(-1 / 300)
    for day in range(1, N_DAYS):
        drifts[day] = kept * drifts[day - 1] + np.sqrt(1 - kept**2) * drifts[day]
    truth, days = rng.standard_normal(n_players) + drifts, rng.integers(N_DAYS, size=n)
    first, second = meet(n_players, n, rng)
    won = rng.logistic(truth[days, first] - truth[days, second]) > 0
    return np.c_[first, second, days], won, truth - truth.mean(axis=1, keepdims=True)


def by_judges(rng, n_players, n_judges, size):
    """Return votes among 13 prompts, grades, the strengths, and the judges' traits."""
    truth, judges = rng.standard_normal(n_players), np.arange(n_judges).repeat(size)
    traits = rng.standard_normal((3, n_judges)) * [[0.4], [0.5], [1]]
    traits += [[1], [0], [0]] - traits.mean(axis=1, keepdims=True)
    (first, second), prompts = (
        meet(n_players, len(judges), rng),
        rng.integers(13, size=len(judges)),
    )
    strengths = truth + 0.5 * rng.standard_normal((13, n_players))
    tastes = 0.3 * rng.standard_normal((n_judges, n_players))
    edges = strengths[prompts, first] - strengths[prompts, second]
    edges += tastes[judges, first] - tastes[judges, second]
    reliability, bias, habit = traits[:, judges]
    edges = reliability * edges + bias
    logs = np.c_[-edges / 2, habit, edges / 2]
    y = (logs + rng.gumbel(size=logs.shape)).argmax(axis=1) - 1
    return np.c_[first, second, prompts, judges], y, truth - truth.mean(), traits


def fit(X, y, **parameters):
    return BradleyTerryClassifier(random_state=0, **parameters).fit(X, y)


def inside(table, truth, name="strength"):
    return np.mean((table[f"{name}_lower"] < truth) & (truth < table[f"{name}_upper"]))


def shares_inside(X, y, truth):
    """Return the coverage of the board, of a static fit, and of any history."""
    timed = truth.ndim == 2
    model = fit(X, y, **{"time" if timed else "group": 2})
    last = truth[X[:, 2].max()] if timed else truth
    static = fit(X[:, :2], y, inference="laplace")
    shares = [inside(x.summary().sort_index(), last) for x in (model, static)]
    if timed:
        table = model.history()
        shares.append(inside(table, truth[table["time"].astype(int), table["player"]]))
    return shares


def coverage(args):
    print("\nTruth inside 90% intervals: the board, a static fit, and the history")
    cases = {
        "20 players, 13 groups of 600": lambda rng: in_groups(rng, 20, 13, 600),
        "20 players, 2,000 groups of 5": lambda rng: in_groups(rng, 20, 2000, 5),
        "the same, one pair a group": lambda rng: in_groups(rng, 20, 2000, 5, True),
        "30 players, 6,000 contests in time": lambda rng: over_time(rng, 30, 6000),
    }
    n_leagues = max(int(40 * args.scale), 2)
    for name, simulate in cases.items():
        rng = np.random.default_rng(0)
        shares = [shares_inside(*simulate(rng)) for _ in range(n_leagues)]
        errors = np.std(shares, axis=0, ddof=1) / np.sqrt(n_leagues)
        cells = zip(np.mean(shares, axis=0), errors, strict=True)
        print(f"  {name:36}", *(f"{x:.3f} +- {error:.3f}  " for x, error in cells))


def traits(args):
    print("\nTruth inside 90% intervals: strength, reliability, bias and draw habit")
    n_leagues = max(int(20 * args.scale), 2)
    for n_judges, size in (30, 200), (600, 10):
        rng, shares = np.random.default_rng(0), []
        for _ in range(n_leagues):
            X, y, truth, own = by_judges(rng, 20, n_judges, size)
            model = fit(X, y, outcomes="margin", group=2, judge=3)
            table = model.judge_summary().sort_index()
            named = zip(own, ["reliability", "bias", "draw_habit"], strict=True)
            board = inside(model.summary().sort_index(), truth)
            shares.append([board, *(inside(table, *x) for x in named)])
        print(f"  {n_judges} judges of {size} votes", np.mean(shares, axis=0).round(3))


def fit_llmfao(table, **roles):
    X = table.drop(columns="winner")
    return fit(X, table["winner"], outcomes=VERDICTS, covariates=[], **roles)


GROUPED = {"group": "prompt"}
JUDGED = GROUPED | {"judge": "worker"}


def halves(args):
    if not args.llmfao:
        return
    table, n_splits = pd.read_csv(args.llmfao), max(int(20 * args.scale), 1)
    print(f"\nllmfao: two halves agree within 90% intervals, in {n_splits} splits")
    cases = [("prompt", x) for x in ({}, GROUPED, JUDGED)]
    cases += [("worker", x) for x in ({"judge": "worker"}, JUDGED)]
    for column, roles in cases:
        rng, names, shares = np.random.default_rng(0), table[column].unique(), []
        for _ in range(n_splits):
            half = table[column].isin(rng.permutation(names)[: len(names) // 2])
            one, other = (
                fit_llmfao(table[x], **roles).summary() for x in (half, ~half)
            )
            widths = (x["strength_upper"] - x["strength_lower"] for x in (one, other))
            slack = np.sqrt(sum(x**2 for x in widths)) / 2
            gaps = (slack - abs(one["strength"] - other["strength"])).dropna()
            shares.append(np.mean(gaps > 0))
        print(f"  by {column}, {roles!s:42}{np.mean(shares):.3f}")


def held_out(args):
    if not args.llmfao:
        return
    table = pd.read_csv(args.llmfao)
    X, y, folds = table.drop(columns="winner"), table["winner"], GroupKFold(5)
    print("\nllmfao: log loss, with whole comparisons held out in five folds")
    for roles in {}, GROUPED, JUDGED:
        start = time.process_time()
        model = fit_llmfao(table, **roles)
        seconds = time.process_time() - start
        scores = cross_val_score(
            model, X, y, groups=X["comparison"], cv=folds, scoring="neg_log_loss"
        )
        print(f"  {roles!s:42}{-scores.mean():.3f}; one fit takes {seconds:.1f} s")


def fans(args):
    if not args.llmfao:
        return
    table, rng = pd.read_csv(args.llmfao), np.random.default_rng(0)
    print("\nllmfao: places gained by models ranked 20, 30, 40 and 50, through one fan")
    for roles in GROUPED, JUDGED:
        board = fit_llmfao(table, **roles).summary()
        for size in 10, 20, 60, 300:
            gains = []
            for place in 20, 30, 40, 50:
                idol, left = board.index[place - 1], rng.random(size) < 0.5
                others = rng.choice(board.index.drop(idol), size)
                votes = table.sample(size, random_state=rng).assign(
                    left=np.where(left, idol, others),
                    right=np.where(left, others, idol),
                    winner=np.where(left, "left", "right"),
                    worker=-1,
                )
                after = fit_llmfao(pd.concat([table, votes]), **roles).summary()
                gains.append(place - int(after.loc[idol, "rank"]))
            print(f"  {roles!s:42}{size:4} wins{np.mean(gains):6.1f}", gains)


def large(kind, n):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    with threadpool_limits(1):
        fit(*over_time(rng, 20, 2000)[:2], time=2)  # Compiling is not timed.
        roles = {kind: 2}
        if kind == "time":
            X, y, truth = over_time(rng, n // 200, n)
        elif kind == "group":
            X, y, truth = in_groups(rng, 50, n // 10, 10)
        else:
            X, y, truth, _ = by_judges(rng, 50, n // 10, 10)
            roles = {"outcomes": "margin", "group": 2, "judge": 3}
        start = time.process_time()
        table = fit(X, y, **roles).summary().sort_index()
    return time.process_time() - start, inside(table, np.atleast_2d(truth)[-1])


def growth(args):
    print("\nGrowth: a player for each 200 contests in time, else 50 and 10 votes each")
    for kind in "time", "group", "judge":
        for n in int(100_000 * args.scale), int(1_000_000 * args.scale):
            (seconds, share), peak = in_new_process(large, kind, n)
            print(f"  {kind:6}{n:10,} contests{seconds:7.1f} s{peak:7.0f} MB", end="")
            print(f"   coverage {share:.3f}")


def campaign(rng, suggested, n_players, batch, n_batches):
    """Return the share of pairs in the wrong order after each batch of judgements."""
    truth, errors = rng.standard_normal(n_players), []
    X = np.c_[np.arange(n_players), np.roll(np.arange(n_players), 1)]
    X, y = np.vstack([X, np.c_[meet(n_players, batch - n_players, rng)]]), []
    for _ in range(n_batches):
        y = np.r_[y, rng.logistic(truth[X[len(y) :]] @ [1, -1]) > 0]
        model = fit(X, y, inference="laplace")
        errors.append((1 - kendalltau(truth, model.strengths_).statistic) / 2)
        more = (
            model.suggest_pairs(batch)
            if suggested
            else np.c_[meet(n_players, batch, rng)]
        )
        X = np.vstack([X, more])
    return errors


def pairs(args):
    n_leagues, batch = max(int(60 * args.scale), 2), 100
    print(f"\nPairs in the wrong order among 30 players, in {n_leagues} leagues")
    sizes = batch * np.arange(1, 21)
    chosen, random = (
        np.mean(
            [
                campaign(np.random.default_rng(i), kind, 30, batch, 20)
                for i in range(n_leagues)
            ],
            axis=0,
        )
        for kind in (True, False)
    )
    for i in 4, 9, 19:
        # Each curve is close to a power law, whose fit averages out the noise.
        own, theirs = (
            np.polyfit(np.log(sizes[2:]), np.log(x[2:]), 1) for x in (chosen, random)
        )
        needed = np.exp((np.polyval(theirs, np.log(sizes[i])) - own[1]) / own[0])
        print(
            f"  {sizes[i]:5} judgements: random {random[i]:.3f}, suggested "
            f"{chosen[i]:.3f}; suggested pairs match random ones after {needed:.0f}"
        )


def covariates(args):
    rng, n, times = np.random.default_rng(0), int(20_000 * args.scale) + 200, {}
    print(f"\n{n:,} contests among 50 players")
    truth, sides = rng.standard_normal(50), np.c_[meet(50, n, rng)]
    for k in 10, 10, 100:  # The first compiles.
        x = rng.standard_normal((n, k))
        y = rng.logistic(truth[sides] @ [1, -1] + x @ rng.normal(0, k**-0.5, k)) > 0
        start = time.process_time()
        model = fit(np.c_[sides, x], y)
        times[k] = time.process_time() - start, model.rhat_, model.ess_
    for k, (seconds, rhat, ess) in times.items():
        print(
            f"  {k:4} covariates{seconds:7.1f} s"
            f"{seconds / times[10][0]:6.1f}x, R-hat {rhat:.3f}, ESS {ess:.0f}"
        )


if __name__ == "__main__":
    works = coverage, traits, halves, held_out, fans, growth, pairs, covariates
    sections = {work.__name__: work for work in works}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--llmfao", metavar="CSV", help="crowd votes of dustalov/llmfao"
    )
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    parser.add_argument("--scale", type=float, default=1.0, help="of the simulations")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in args.only:
            sections[name](args)

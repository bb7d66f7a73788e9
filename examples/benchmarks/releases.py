"""Time the slowest fits on this checkout and on others, such as an earlier release.

Each job runs in a new process, after a small fit that compiles its kernels. The
checkouts take turns, with a new seed in each turn.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from measure import seconds, with_range
from sklearn.base import clone
from surveys import simulate

import skpref
from skpref import datasets


def timed_fit(model, *data, small):
    clone(model).fit(*(x[small] for x in data))
    return seconds(partial(model.fit, *data)), model.rhat_, model.ess_


def election(args):
    if args.ballots:
        return datasets.read_preflib(args.ballots).data
    return datasets.fetch_preflib("irish", "00001-00000001.soi").data


def mixture(args):
    group = skpref.PlackettLuceEstimator(unranked="last")
    model = skpref.RankingMixture(group, 3, random_state=args.seed)
    return timed_fit(model, election(args), small=slice(30))


def contextual(args):
    model = skpref.ContextualPlackettLuceEstimator(unranked="last")
    model.set_params(random_state=args.seed)
    return timed_fit(model, election(args), small=slice(30))


def wide(Model, args):
    """Fit 20,000 ballots, each of 10 among 1,000 alternatives."""
    rng, X = np.random.default_rng(0), np.full((20_000, 1000), np.nan)
    strengths, shown = rng.normal(0, 0.5, 1000), rng.random(X.shape).argsort()[:, :10]
    np.put_along_axis(X, shown, -strengths[shown] - rng.gumbel(size=shown.shape), 1)
    model = getattr(skpref, Model)(random_state=args.seed)
    clone(model).set_params(n_iter=5, n_warmup=5).fit(X[:2000])
    return seconds(partial(model.fit, X)), model.rhat_, model.ess_


def mallows(X, args, repeats=1, **options):
    model = skpref.MallowsEstimator(random_state=args.seed, **options)
    clone(model).set_params(n_iter=5, n_warmup=5, n_chains=1).fit(X[:200])
    return seconds(partial(model.fit, X), repeats), model.rhat_, model.ess_


def noisy_ranks(n, m, sd):
    scores = np.random.default_rng(0).normal(np.arange(m), sd, (n, m))
    return scores.argsort().argsort() + 1.0


def footrule(args):
    """Fit 12 judges' complete rankings of 20 things."""
    return mallows(noisy_ranks(12, 20, 5), args, 5, distance="footrule")


def cayley(args):
    return mallows(election(args), args, distance="cayley", unranked="last")


def hidden(args):
    """Fit 200 voters who each rank 5 of 10."""
    X = noisy_ranks(200, 10, 4)
    X[np.random.default_rng(1).random(X.shape).argsort() >= 5] = np.nan
    return mallows(X, args, unranked="hidden")


def few_contests(args):
    """Fit 690 rows of llmfao, about as many as one prompt has."""
    rows = pd.read_csv(args.llmfao).sample(690, random_state=args.seed)
    outcomes = {"left": "first", "right": "second", "tie": "draw"}
    model = skpref.BradleyTerryClassifier(outcomes=outcomes, random_state=args.seed)
    return timed_fit(model, rows[["left", "right"]], rows["winner"], small=slice(None))


def mixed_logit(args):
    """Fit `--people` who each choose 20 times among 5 options with 10 features."""
    X, y, _ = simulate(np.random.default_rng(0), args.people, 20, 5, 10)
    model = skpref.MixedLogitClassifier(task="task", person="person")
    clone(model).set_params(n_iter=5, n_warmup=5).fit(X[:2000], y[:2000])
    model.set_params(random_state=args.seed)
    return seconds(partial(model.fit, X, y)), model.rhat_, model.ess_


def reading(args):
    """Read 300,000 complete rankings of 12."""
    ranks = np.random.default_rng(0).random((300_000, 12)).argsort() + 1
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ranks.csv")
        pd.DataFrame(ranks).add_prefix("item").to_csv(path, index=False)
        return [seconds(partial(datasets.read_rankings, path, "ranks"), 3)]


def exact_search(k, args):
    """Find the `k` nearest BBCSport articles, from token lists and with the fit."""
    import wmd  # It needs gensim.

    vectors, tokens, news = wmd.articles(args.embeddings)
    train, queries = wmd.split(news, tokens)
    wmd.search(vectors, queries, train)
    return [seconds(partial(wmd.search, vectors, queries, train, k=k), 3)]


JOBS = {job.__name__: job for job in (mixture, contextual, few_contests, reading)} | {
    "footrule": footrule,
    "cayley": cayley,
    "hidden": hidden,
    "wide_mallows": partial(wide, "MallowsEstimator"),
    "mixed_logit": mixed_logit,
    "wide_luce": partial(wide, "PlackettLuceEstimator"),
    "search_3": partial(exact_search, 3),
    "search_19": partial(exact_search, 19),
}


def run(name, checkout, seed):
    command = [
        sys.executable,
        __file__,
        *sys.argv[1:],
        "--job",
        name,
        "--seed",
        str(seed),
    ]
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    return json.loads(subprocess.check_output(command, env=environment))


def compare(name, checkouts, repeats):
    turns = np.array([[run(name, c, i) for c in checkouts] for i in range(repeats)])
    print(name)
    for checkout, own in zip(checkouts, turns.swapaxes(0, 1), strict=True):
        ratio = with_range(own[:, 0] / turns[:, 0, 0])
        line = f"  {checkout}: {with_range(own[:, 0])} s, {ratio} times this one's"
        if own.shape[1] > 1:
            line += f"; worst R-hat {own[:, 1].max():.3f}, ESS {own[:, 2].min():.0f}"
            rates = turns[:, 0, 2] / turns[:, 0, 0] / (own[:, 2] / own[:, 0])
            line += f"; this one has {with_range(rates)} times the ESS a second"
        print(line, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", nargs="*", type=Path)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--ballots", help="a PrefLib file (default: Dublin North)")
    parser.add_argument("--llmfao", metavar="CSV", help="from dustalov/llmfao")
    parser.add_argument("--embeddings", help="vectors in binary word2vec format")
    parser.add_argument("--people", type=int, default=10_000, help="of mixed_logit")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", choices=JOBS, help="run one, in this process")
    parser.add_argument("--seed", type=int, default=0, help="of that job")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.job:
        print(json.dumps(JOBS[args.job](args)))
    for name in [] if args.job else args.only:
        if name == "few_contests" and not args.llmfao:
            print(f"{name} is skipped: it needs --llmfao.")
        elif name.startswith("search") and not args.embeddings:
            print(f"{name} is skipped: it needs --embeddings.")
        else:
            compare(name, [Path(__file__).parents[2], *args.checkouts], args.repeats)

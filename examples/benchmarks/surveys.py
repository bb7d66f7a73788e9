"""Measure the mixed logit: beside bayesm and xlogit, on simulations, and at size.

The survey is a long CSV file with the columns person, task, option and chosen, and
numeric attributes. All people have equally many tasks, and all tasks equally many
options. Times are CPU seconds on one thread.
"""

import argparse
import shutil
import subprocess
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from measure import in_new_process
from scipy.special import softmax
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from skpref import MixedLogitClassifier, PlackettLuceEstimator, RankingMixture
from skpref._sampling._draws import diagnose

ROLES = {"task": "task", "person": "person"}
BAYESM = """
if (!requireNamespace("bayesm", quietly = TRUE)) quit(status = 3)
d <- read.csv("train.csv"); n <- as.integer(commandArgs(TRUE)[1])
people <- lapply(split(d, d$person), function(p)
  list(y = p$option[p$chosen == 1], X = as.matrix(p[, -(1:4)])))
set.seed(0)
took <- system.time(fit <- bayesm::rhierMnlRwMixture(
  list(lgtdata = people, p = max(d$option)), list(ncomp = 1),
  list(R = n, keep = 10, nprint = 0)))
means <- sapply(fit$nmix$compdraw, function(x) x[[1]]$mu)
writeBin(c(took[[1]] + took[[2]], means, fit$betadraw), "draws.bin")
"""
HELD_OUT, BURN_IN = 4, 0.2


def timed(work):
    start = time.process_time()
    return work(), time.process_time() - start


def report(name, chances, chosen, seconds, ess=None):
    """Print how well a model predicts, and return its effective samples a second."""
    hits = (chances.argmax(axis=-1) == chosen.argmax(axis=-1)).mean()
    line = f"log loss {-np.log(chances[chosen]).mean():.3f}, hits {hits:.3f}"
    rate = f", worst mean's ESS {ess:.0f}, {ess / seconds:.2f} a second" if ess else ""
    print(f"{name:22} {line}, {seconds:.1f} s{rate}", flush=True)
    return ess and ess / seconds


def peers(arguments):
    """Hold out each person's last tasks."""
    if arguments.survey is None:
        return print("No survey was given, so the peers are skipped.")
    table = pd.read_csv(arguments.survey).sort_values(["person", "task", "option"])
    ids = ["person", "task", "option", "chosen"]
    names = [name for name in table if name not in ids]
    held = table["task"] > table["task"].max() - HELD_OUT
    train, test = table[~held], table[held]
    shape = table["person"].nunique(), HELD_OUT, table["option"].nunique()
    chosen = test["chosen"].to_numpy().reshape(shape) == 1
    features = test[names].to_numpy(float).reshape(*shape, -1)

    def predicted(draws):
        """Average over draws with axes (draw, person, feature)."""
        utilities = (np.einsum("ptof,pf->pto", features, x) for x in draws)
        return sum(softmax(x, axis=2) for x in utilities) / len(draws)

    X, X_test = (part[["person", "task", *names]] for part in (train, test))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        MixedLogitClassifier(**ROLES, n_iter=1, n_warmup=1).fit(X, train["chosen"])
    variants = {"one logit": {"random": []}}
    if "price" in names:
        variants["log-normal price"] = {"signs": {"price": -1}}
    for name, options in (variants | {"skpref": {}}).items():
        model = MixedLogitClassifier(**ROLES, **options, random_state=0)
        model.set_params(n_iter=scaled(model.n_iter, arguments))
        _, seconds = timed(lambda model=model: model.fit(X, train["chosen"]))
        chances = model.predict_proba(X_test)[:, 1].reshape(shape)
        ess = diagnose(model.population_posterior_["coef"])[1]
        ours = report(name, chances, chosen, seconds, ess)
        print(
            f"  Over means and spreads: R-hat {model.rhat_:.3f}, ESS {model.ess_:.0f}"
        )

    if found := bayesm(train[ids + names], scaled(arguments.draws, arguments)):
        seconds, means, draws = found
        ess = diagnose(means[None])[1]
        theirs = report("bayesm", predicted(draws), chosen, seconds, ess)
        print(f"skpref gives {ours / theirs:.0f} times bayesm's ESS a second.")
    else:
        print("bayesm is skipped: R with that package is not installed.")
    if found := xlogit(train, names, scaled(500, arguments)):
        seconds, draws = found
        report("xlogit, uncorrelated", predicted(draws), chosen, seconds)
    else:
        print("xlogit is skipped: it is not installed.")


def bayesm(train, n_draws):
    """Return the time, the means by (draw, feature) and the people's draws."""
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        train.to_csv(Path(folder, "train.csv"), index=False)
        Path(folder, "fit.R").write_text(BAYESM)
        command = ["Rscript", "fit.R", str(n_draws)]
        done = subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL)
        if done.returncode == 3:
            return None
        done.check_returncode()
        numbers = np.fromfile(Path(folder, "draws.bin"))
    n, size = n_draws // 10, train.shape[1] - 4
    means, draws = np.split(numbers[1:], [n * size])
    kept = slice(int(BURN_IN * n), None)
    draws = draws.reshape(n, size, -1).swapaxes(1, 2)
    return numbers[0], means.reshape(n, size)[kept], draws[kept]


def xlogit(train, names, n_draws):
    """Return the time, and the people's draws under the fitted population."""
    try:
        from xlogit import MixedLogit
    except ImportError:
        return None
    model, tasks = MixedLogit(), train.groupby(["person", "task"]).ngroup()
    data = train[names], train["chosen"], names, train["option"], tasks
    options = {"panels": train["person"], "n_draws": n_draws, "verbose": 0}
    random = dict.fromkeys(names, "n")
    _, seconds = timed(lambda: model.fit(*data, randvars=random, **options))
    # xlogit gives no coefficients for a person, so resample the population for each.
    rng, draws = np.random.default_rng(0), []
    means, spreads = np.split(model.coeff_, 2)
    crowd = rng.normal(means, np.abs(spreads), (20 * n_draws, len(names)))
    for _, own in train.groupby("person"):
        utilities = (own[names].to_numpy() @ crowd.T).reshape(
            own["task"].nunique(), -1, len(crowd)
        )
        chances = softmax(utilities, axis=1).reshape(len(own), -1)
        weights = softmax(np.log(chances[own["chosen"] == 1]).sum(axis=0))
        draws.append(rng.choice(crowd, n_draws, p=weights))
    return seconds, np.stack(draws, axis=1)


def simulate(rng, n_people, n_tasks, n_options, size):
    """Return a survey, and the true means, spreads and people's coefficients."""
    means, spreads = rng.normal(size=size), rng.uniform(0.3, 1.5, size)
    mixing = rng.normal(size=(size, size + 3))
    mixing *= (spreads / np.linalg.norm(mixing, axis=1))[:, None]
    coefs = means + rng.normal(size=(n_people, size + 3)) @ mixing.T
    shape = n_people, n_tasks, n_options
    features = rng.normal(size=(*shape, size))
    features[..., ::2] = features[..., ::2] > 0
    liking = np.einsum("ptof,pf->pto", features, coefs) + rng.gumbel(size=shape)
    person, task, _ = np.indices(shape).reshape(3, -1)
    X = pd.DataFrame(features.reshape(-1, size)).add_prefix("x")
    y = (liking == liking.max(axis=2, keepdims=True)).ravel()
    return X.assign(person=person, task=task), y, (means, spreads, coefs)


def coverage(arguments):
    inside = []
    for seed in range(n := scaled(300, arguments, least=1)):
        X, y, truths = simulate(np.random.default_rng(seed), 150, 10, 4, 5)
        model = MixedLogitClassifier(**ROLES, n_chains=1, random_state=seed)
        model.set_params(n_iter=scaled(500, arguments), n_warmup=scaled(80, arguments))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            posterior = model.fit(X, y).posterior_
        inside.append([])
        names = "coef", "spread", "individual_coef"
        for name, truth in zip(names, truths, strict=True):
            lower, upper = np.quantile(posterior[name][0], [0.05, 0.95], axis=0)
            inside[-1].append(((lower < truth) & (truth < upper)).mean())
    means, spreads, people = np.mean(inside, axis=0)
    print(
        f"90% intervals in {n} surveys cover {means:.1%} of the means, {spreads:.1%} "
        f"of the spreads and {people:.1%} of the people's coefficients.",
        flush=True,
    )
    one_logit(arguments)
    signs_and_traits(arguments)


def signs_and_traits(arguments, n_people=150, shape=(10, 4)):
    """Cover a population with a log-normal price, and a flag and a number as traits."""
    inside, shape = [], (n_people, *shape)
    person, task, _ = np.indices(shape).reshape(3, -1)
    for seed in range(n := scaled(200, arguments, least=2)):
        rng = np.random.default_rng(seed)
        traits = np.c_[rng.random(n_people) < 0.4, rng.normal(size=n_people)]
        means, effects = rng.normal(0, [1, 1, 0.5]), rng.normal(0, 0.4, (2, 3))
        spreads, mixing = rng.uniform(0.3, [1.5, 1.5, 1]), rng.normal(size=(3, 6))
        mixing *= (spreads / np.linalg.norm(mixing, axis=1))[:, None]
        # The population repeats the traits of the survey's people, who come first.
        points = means + (traits - traits.mean(axis=0)) @ effects
        points = points + rng.normal(size=(200, n_people, 6)) @ mixing.T
        coefs = np.concatenate([points[..., :2], -np.exp(points[..., 2:])], axis=2)
        features = rng.normal(size=(*shape, 3))
        liking = np.einsum("ptof,pf->pto", features, coefs[0]) + rng.gumbel(size=shape)
        X = pd.DataFrame(features.reshape(-1, 3), columns=["a", "b", "price"])
        X = X.assign(person=person, task=task)
        X[["flag", "number"]] = traits[person]
        model = MixedLogitClassifier(**ROLES, n_chains=1, random_state=seed)
        model.set_params(signs={"price": -1}, traits=["flag", "number"])
        model.set_params(n_iter=scaled(500, arguments), n_warmup=scaled(80, arguments))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model.fit(X, (liking == liking.max(axis=2, keepdims=True)).ravel())
        median = np.exp(means[2])
        truths = {
            "coef": np.r_[means[:2], -median],
            "spread": np.r_[spreads[:2], median * np.sinh(spreads[2])],
            "trait_coef": effects,
            "individual_coef": coefs[0],
        }
        inside.append({})
        for name, truth in truths.items():
            draws = model.posterior_[name][0]
            lower, upper = np.quantile(draws, [0.05, 0.95], axis=0)
            covered = (lower < truth) & (truth < upper)
            inside[-1][name] = covered.mean()
            inside[-1][f"{name} of price"] = covered[..., 2].mean()
        _, lower, upper = model.willingness_to_pay("price").to_numpy().T
        truth = np.median(-coefs[..., :2] / coefs[..., 2:], axis=(0, 1))
        inside[-1]["willingness to pay"] = ((lower < truth) & (truth < upper)).mean()
    print(f"With signs and traits, % covered by 90% intervals in {n} surveys:")
    print((100 * pd.DataFrame(inside).agg(["mean", "sem"]).T).round(1), flush=True)


def new_people(arguments):
    """Hold out every third person of the travel survey."""
    if arguments.travel is None:
        return print("No travel survey was given, so new people are skipped.")
    X, traits = pd.read_csv(arguments.travel), ["female", "business", "income"]
    y, new, X["income"] = X.pop("chosen"), X["person"] % 3 == 0, np.log(X["income"])
    for table, given in (X.drop(columns=traits), None), (X, traits):
        model = MixedLogitClassifier(**ROLES, traits=given, random_state=0)
        model.set_params(n_iter=scaled(model.n_iter, arguments))
        loss = -model.fit(table[~new], y[~new]).score(table[new], y[new])
        print(f"traits={given}: log loss {loss:.3f}, R-hat {model.rhat_:.3f}")


def one_logit(arguments):
    """Cover the one logit that best fits a large population of people who differ."""
    X, y, _ = simulate(
        np.random.default_rng(0), scaled(30_000, arguments, 200), 10, 4, 5
    )
    model = MixedLogitClassifier(**ROLES, random=[], n_chains=1, random_state=0)
    model.set_params(n_iter=scaled(1000, arguments), n_warmup=20)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        truth, inside = clone(model).set_params(n_iter=100).fit(X, y).coef_, []
        for _, survey in X.groupby(X["person"] // 100):
            table = model.fit(survey, y[survey.index]).summary()
            inside.append(table["coef_lower"].lt(truth) & table["coef_upper"].gt(truth))
    print(
        f"With random=[], {np.mean(inside):.1%} in {len(inside)} surveys.", flush=True
    )


def best_worst(arguments, n_tasks=9, n_items=12, n_shown=4):
    """Compare each method's utilities with the truth, person by person."""
    rng, n = np.random.default_rng(0), scaled(300, arguments, least=20)
    truth = rng.normal(size=n_items) + rng.normal(size=(n, n_items))
    person = np.arange(n).repeat(n_tasks)
    items = rng.random((len(person), n_items)).argsort(axis=1)[:, :n_shown]
    liking = truth[person[:, None], items] + rng.gumbel(size=items.shape)
    marks = (liking == liking.max(axis=1)[:, None]).astype(int)
    marks -= liking == liking.min(axis=1)[:, None]
    X = pd.DataFrame({"person": person.repeat(n_shown)})
    X = X.assign(task=X.index // n_shown, item=pd.Categorical(items.ravel()))
    short = {"n_iter": scaled(300, arguments), "n_chains": 2, "random_state": 0}
    short["n_warmup"] = scaled(100, arguments)
    model = MixedLogitClassifier(**ROLES, **short).fit(X, marks.ravel())
    counts, ranks = np.zeros(truth.shape), np.full((len(person), n_items), np.nan)
    np.add.at(counts, (person[:, None], items), marks)
    np.put_along_axis(ranks, items, 2 - marks, axis=1)
    estimates = {"skpref": model.individual_coef_.to_numpy(), "counts": counts}
    if arguments.scale >= 1:
        mixture = RankingMixture(PlackettLuceEstimator(**short), random_state=0)
        groups = mixture.fit(ranks, groups=person).predict_proba(ranks, groups=person)
        logs = np.log([component.weights_ for component in mixture.estimators_])
        estimates["two segments"] = groups[::n_tasks] @ logs
    for name, found in estimates.items():
        each = pd.DataFrame(found).corrwith(pd.DataFrame(truth), axis=1)
        print(f"Best-worst, {name}: mean correlation {each.mean():.3f}", flush=True)


def fit_large(n_people, n_iter):
    X, y, _ = simulate(np.random.default_rng(0), n_people, 20, 5, 10)
    model = MixedLogitClassifier(**ROLES, n_iter=n_iter, random_state=0)
    model.set_params(n_warmup=min(n_iter, model.n_warmup))
    with threadpool_limits(1):
        _, seconds = timed(lambda: model.fit(X, y))
    return seconds, model.n_chains * (model.n_warmup + n_iter), model.rhat_, model.ess_


def size(arguments):
    n, n_iter = scaled(10_000, arguments), scaled(arguments.n_iter, arguments)
    (seconds, total, rhat, ess), peak = in_new_process(fit_large, n, n_iter)
    print(
        f"{n:,} people, 20 tasks, 5 options and 10 features: {peak:.0f} MB, and "
        f"{seconds:.0f} s for {total:,} iterations (R-hat {rhat:.3f}, ESS {ess:.0f})."
    )


def scaled(number, arguments, least=10):
    return max(round(number * arguments.scale), least)


if __name__ == "__main__":
    every = peers, new_people, coverage, best_worst, size
    parts = {x.__name__: x for x in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("survey", nargs="?", help="such as bayesm's camera data")
    parser.add_argument("--travel", help="Apollo's mode choices, as a long CSV file")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--draws", type=int, default=20_000, help="of bayesm")
    parser.add_argument("--n-iter", type=int, default=100, help="of the large fit")
    parser.add_argument("--scale", type=float, default=1, help="shrinks all the work")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        for name in arguments.only:
            parts[name](arguments)

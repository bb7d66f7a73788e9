"""Add new public signatures; with --release, store this release's estimators too."""

import inspect
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone, is_regressor
from sklearn.utils import get_tags

import skpref
from skpref import datasets, plotting

HERE = Path(__file__).parent
TEXTS = ["cat dog", "cat cat", "van car", "car dog van", "dog"]
LABELS = [0, 0, 1, 1, 0]
PAIRS = [[0, 1, 0.5], [1, 2, 1.0], [2, 0, 0.0], [0, 2, 2.0], [1, 0, 1.0]]
SURVEY = {
    "who": ["a", "b", "a", "b", "b"],
    "task": [1, 1, 1, 1, 1],
    "brand": ["x", "y", "y", "x", None],
    "price": [1.0, 3.0, 2.0, 1.0, None],
}
VECTORS = {"cat": [1, 0], "dog": [3, 1], "car": [0, 1], "van": [1, 4], "pup": [2, 1]}


def signatures():
    """Return a line for each public function, class and method of our own."""
    lines = []
    for module in skpref, datasets, plotting:
        for name in module.__all__:
            item = getattr(module, name)
            members = {name: item} if callable(item) else {}
            for key in dir(item) if inspect.isclass(item) else []:
                method = getattr(item, key)
                ours = str(getattr(method, "__module__", "")).startswith("skpref")
                if ours and inspect.isroutine(method) and not key.startswith("_"):
                    members[f"{name}.{key}"] = method
            for label, member in members.items():
                parameters = inspect.signature(member).parameters.values()
                bare = [p.replace(annotation=p.empty) for p in parameters]
                lines.append(f"{module.__name__}.{label}{inspect.Signature(bare)}")
    return lines


def results(model, X):
    """Return what a stored model must go on giving."""
    names = ["predict_proba", "kneighbors", "transform", "score_samples"]
    names += ["impute", "outcome_probabilities", "shares"]
    out = {name: getattr(model, name)(X) for name in names if hasattr(model, name)}
    if getattr(model, "time", None) is not None:
        out["history"] = model.history().iloc[:, 2:]
    if getattr(model, "judge", None) is not None:
        out["judge_summary"] = model.judge_summary()
    if is_regressor(model):
        out["predict"] = model.predict(X)
    for name in "summary", "rank_probabilities", "pairwise_probabilities", "transfers":
        if hasattr(model, name):
            out[name] = getattr(model, name)()
    if hasattr(model, "sample"):
        given = X if get_tags(model).target_tags.required else 5
        out["sample"] = model.sample(given, random_state=0)
    dense = {k: v.toarray() if hasattr(v, "toarray") else v for k, v in out.items()}
    return {name: np.asarray(value, dtype=float) for name, value in dense.items()}


def fitted():
    """Return each estimator, fitted, with an input to try it on."""
    X = datasets.load_sample_ballots(as_frame=True).data.iloc[::20]
    short = {"unranked": "last", "n_iter": 10, "n_chains": 2, "random_state": 0}
    rankers = [skpref.MallowsEstimator(**short), skpref.PlackettLuceEstimator(**short)]
    rankers += [skpref.RankingMixture(model) for model in rankers]
    rankers.append(skpref.ContextualPlackettLuceEstimator(**short))
    footrule = skpref.MallowsEstimator(distance="footrule", **short)
    rankers += [footrule, skpref.RankingMixture(footrule, n_init=1)]
    for name in "spearman", "hamming", "cayley":
        rankers.append(skpref.MallowsEstimator(distance=name, **short))
    for Model in skpref.MallowsEstimator, skpref.PlackettLuceEstimator:
        rankers.append(Model(**short | {"unranked": "hidden"}))
    rankers.append(skpref.PlackettLuceEstimator(damping="learned", **short))
    dated = X[:8].assign(day=range(8))
    racers = [
        skpref.PlackettLuceEstimator(time="day", inference=inference, **short)
        for inference in ("mcmc", "laplace")
    ]
    readers = [
        skpref.WMDKNeighborsTransformer(2, mode="symmetric"),
        skpref.WMDKNeighborsClassifier(embeddings=VECTORS, use_idf=True),
        skpref.WMDKNeighborsRegressor(embeddings=VECTORS),
        skpref.WMDKNeighborsTransformer(2, embeddings=VECTORS),
        skpref.WCDTransformer(),
        skpref.WMDKNeighborsClassifier(supervised=True),
        skpref.WMDKNeighborsTransformer(radius=0.5, embeddings=VECTORS, mass="norm"),
        skpref.WCDTransformer(embeddings=VECTORS, supervised=True),
        skpref.WMDKNeighborsClassifier(weights="learned", supervised=True),
    ]
    several = np.equal.outer(LABELS, [0, 1, 0])
    changed = [
        skpref.WMDKNeighborsClassifier(weights="learned").fit(TEXTS, several),
        skpref.WMDKNeighborsClassifier(weights="learned")
        .fit(TEXTS, LABELS)
        .partial_fit(["cats vans"], [2])
        .remove([0]),
        skpref.WMDKNeighborsRegressor(embeddings=VECTORS)
        .fit(TEXTS, LABELS)
        .remove([1]),
    ]
    choosers = [
        skpref.BradleyTerryClassifier(
            advantage=True, n_iter=10, n_warmup=5, random_state=0
        ),
        skpref.PlackettLuceRanker(
            varying={"z": [0, 1]}, n_iter=10, n_warmup=5, random_state=0
        ),
        skpref.PlackettLuceRanker(
            prior_scale="auto", n_iter=10, n_warmup=5, random_state=0
        ),
    ]
    few = {"n_iter": 10, "n_warmup": 5, "n_chains": 2, "random_state": 0}
    surveys = [
        skpref.MixedLogitClassifier(task="task", person="who", random=random, **few)
        for random in ("all", ["price"], [])
    ]
    aged = SURVEY | {"task": [1, 2, 1, 2, 2], "age": [20, 60, 20, 60, 60]}
    signed = clone(surveys[0]).set_params(signs={"price": -1}, traits=["age"])
    votes = [[a, b, x > 0.7, a % 2, b % 2] for a, b, x in PAIRS]
    judged = skpref.BradleyTerryClassifier(group=[2, 3], judge=4, **few)
    gaps = [[np.nan, 1, 0.5], *PAIRS[1:]]
    boards = [
        skpref.BradleyTerryClassifier(
            inference=inference, n_iter=10, n_warmup=5, random_state=0, **options
        )
        for inference, options in [
            ("laplace", {"time": 2, "drift": (0.5, "auto"), "warm_start": True}),
            ("mcmc", {"group": 2, "outcomes": {0: -2, 1: 1}}),
            ("auto", {"sides": ([0, 2], [1])}),
            ("auto", {"outcomes": "margin"}),
        ]
    ]
    teams = [[a, b, None if x else 3] for a, b, x in PAIRS]
    orderings = [["b", {"a", "c"}], ["c"]]
    return [
        *((model.fit(X), X.to_dict("list")) for model in rankers),
        *((model.fit(dated), dated.to_dict("list")) for model in racers),
        *((model.fit(TEXTS, LABELS), ["pup cat", "van"]) for model in readers),
        *((model, ["pup cat", "vans", "dogs"]) for model in changed),
        *((model.fit(PAIRS, LABELS), PAIRS) for model in choosers),
        *((model.fit(as_input(SURVEY), LABELS), SURVEY) for model in surveys),
        (signed.fit(as_input(aged), LABELS), aged),
        (judged.fit(votes, LABELS), votes),
        (skpref.MixedLogitClassifier(**few).fit(PAIRS, LABELS), PAIRS),
        (
            skpref.PlackettLuceRanker(varying={"z": [1, 0]}, **few).fit(gaps, LABELS),
            gaps,
        ),
        *((model.fit(PAIRS, LABELS), PAIRS) for model in boards[:2]),
        (boards[2].fit(teams, LABELS), teams),
        (boards[3].fit(PAIRS, [2, -1, 0, 1, -2]), PAIRS),
        (skpref.OrderingEncoder().fit(orderings), orderings),
    ]


def training_data(model, X):
    """Return the arguments with which to refit a model that was stored with `X`."""
    if hasattr(model, "embeddings"):
        return TEXTS, LABELS
    return (X, LABELS) if get_tags(model).target_tags.required else (X,)


def as_input(X):
    """Rebuild a frame, which is stored as a dict to be free of pandas' versions."""
    return pd.DataFrame(X) if isinstance(X, dict) else X


if __name__ == "__main__":
    recorded = (HERE / "signatures.txt").read_text().splitlines()
    added = [line for line in signatures() if line not in recorded]
    (HERE / "signatures.txt").write_text("\n".join(recorded + added) + "\n")
    path = HERE / f"estimators-{skpref.__version__}.pickle"
    if "--release" in sys.argv and not path.exists():
        cases = [(model, X, results(model, as_input(X))) for model, X in fitted()]
        path.write_bytes(pickle.dumps(cases, protocol=4))

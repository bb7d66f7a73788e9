"""Upgrades of stored models. No other code knows which release made a model."""

from typing import Any

import numpy as np

from skpref._stored import upgrade
from skpref._validation import warn
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.choice._mixed_logit._estimator import MixedLogitClassifier
from skpref.choice._ranker._estimator import PlackettLuceRanker
from skpref.ranking._base import RankingModel
from skpref.ranking._mallows._estimator import MallowsEstimator
from skpref.ranking._mixture._estimator import RankingMixture, agreeing_chains
from skpref.ranking._plackett_luce._estimator import PlackettLuceEstimator
from skpref.wmd._base import DocumentEstimator
from skpref.wmd._classifier import WMDKNeighborsClassifier
from skpref.wmd._indexed import IndexedEstimator
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._lexicon import by_hash
from skpref.wmd._input._sentence_models import (
    default_prompt,
    is_sentence_model,
    open_model,
    without_prompt,
)
from skpref.wmd._search._index import Index


@upgrade("0.2", RankingMixture)
def _name_the_kept_chains(model: Any) -> None:
    model.kept_chains_ = agreeing_chains(model.posterior_["log_likelihood"])


@upgrade("0.4", RankingModel)
def _name_the_meaning_of_gaps(model: Any) -> None:
    state = vars(model)
    distance, meaning = state.pop("_fitted_as", ("kendall", "unknown"))
    model.unranked_ = "last" if state.pop("_last") else meaning
    if isinstance(model, MallowsEstimator):
        model._fitted_distance = distance
    elif isinstance(model, RankingMixture):
        model.unranked_ = model.estimators_[0].unranked_


@upgrade("0.4", PlackettLuceEstimator)
def _add_time_and_damping(model: Any) -> None:
    model.damping_, model.drift_scale_, model.drift_time_ = 0.0, 0.0, np.inf
    model.inference_ = "mcmc"


@upgrade("0.3", BradleyTerryClassifier)
def _add_margins_time_and_groups(model: Any) -> None:
    n, kinds = len(model.players_), vars(model).pop("_kinds")
    model._grades = np.array([1.0, -1.0, 0.0])[: kinds.max() + 1]
    model._shares = (np.arange(kinds.max() + 1)[:, None] == kinds) * model._shares
    model._record_keys = np.vstack([np.arange(n), np.zeros((2, n), int)])
    model._layout, model._dated = ([0], [1], None, None), False
    model._scales = {"prior_scale": model.prior_scale_}
    model._history, model._cells, model._corrections = None, None, np.empty(0)
    model.inference_, model.groups_ = "mcmc", np.empty(0, object)
    model.drift_scale_, model.drift_time_, model.group_scale_ = 0.0, np.inf, 0.0


@upgrade("0.4", BradleyTerryClassifier)
def _add_judges_and_crossed_groups(model: Any) -> None:
    first, second, *context = model._layout
    time, group = ([] if place is None else [place] for place in context)
    taken = first + second + time + group
    rest = [place for place in range(model.n_features_in_) if place not in taken]
    model._layout = {"first": first, "second": second, "time": time, "group": group}
    model._layout |= {"judge": [], "covariates": rest}
    model._judges, model.judges_ = None, np.empty(0, object)
    model._groups = [] if model._cells is None else [model.groups_]
    model._cells = {} if model._cells is None else {"group_scale": model._cells}
    if model._history is not None:
        effects = [model.posterior_[name].ravel() for name in ("newcomer", "absence")]
        model._history["effects"] = np.column_stack(effects)
        model._history["scale"] = model.drift_scale_
    if "draw" in model.posterior_:
        model.posterior_["draw_odds"] = model.posterior_.pop("draw")


@upgrade("0.3", PlackettLuceRanker)
def _record_the_prior_scale(model: Any) -> None:
    model.prior_scale_ = float(model.prior_scale)


@upgrade("0.4", PlackettLuceRanker)
def _record_what_unranked_meant(model: Any) -> None:
    _, _, last = model._target
    model.unranked_ = "last" if last else "unknown"


@upgrade("0.4", MixedLogitClassifier)
def _record_no_signs_traits_or_ranges(model: Any) -> None:
    n, size = max(len(model.people_), 1), len(model.features_)
    model.traits_, model._roles = np.empty(0, object), (*model._roles, [])
    model._traits = model.traits_, [], np.zeros(0), np.zeros((n, 0)), np.ones(n)
    model._signed, model._ranges = np.zeros(size, bool), np.full((2, size), np.nan)


@upgrade("0.4", MixedLogitClassifier)
def _thin_the_draws_alike(model: Any) -> None:
    draws = model.posterior_
    model.population_posterior_ = {name: draws[name] for name in ("coef", "spread")}
    n_iter, n_kept = (
        draws.get(x, draws["coef"]).shape[1] for x in ("coef", "covariance")
    )
    kept = (np.arange(n_kept) + 1) * n_iter // n_kept - 1
    draws |= {name: x[:, kept] for name, x in model.population_posterior_.items()}


@upgrade("0.2", DocumentEstimator)
def _spell_out_the_pattern(model: Any) -> None:
    model._n_reference = model.n_samples_fit_
    # 0.1.0 took its default pattern literally, as this spelling of it is taken.
    if model.token_pattern == r"(?u)\b\w\w+\b":
        model.token_pattern = r"\b\w\w+\b"


@upgrade("0.2", IndexedEstimator)
def _build_the_index(model: Any) -> None:
    state = vars(model)
    if "_usable" in state:
        arrays = (state.pop(name) for name in ("_starts", "_words", "_masses"))
        bags = Bags(model.vectors_, *arrays)
        model._index = Index.build(bags, state.pop("_usable")).state()
        del state["_centroids"]


@upgrade("0.2", WMDKNeighborsClassifier)
def _number_the_columns(model: Any) -> None:
    model._columns = np.arange(len(model.classes_))


@upgrade("0.3", DocumentEstimator)
def _hash_the_tokens(model: Any) -> None:
    if isinstance(frequency := vars(model).get("_token_frequency"), dict):
        model._token_frequency = by_hash(frequency)


@upgrade("0.3", IndexedEstimator)
def _count_the_holders(model: Any) -> None:
    if "_index" in vars(model) and "_tokens" not in vars(model):
        index = Index(model.vectors_, **model._index)
        words = index.documents.select(index.all_rows()[1]).words
        model._holders = np.bincount(words, minlength=len(model.vectors_))


@upgrade("0.3", WMDKNeighborsClassifier)
def _count_the_classes(model: Any) -> None:
    model._sizes = np.bincount(vars(model)["_labels"], minlength=len(model.classes_))


@upgrade("0.3", IndexedEstimator)
def _drop_the_prompt(model: Any) -> None:
    """Take a sentence model's prompt out of the documents, since queries have none."""
    if not {"_index", "_tokens"} <= vars(model).keys():
        return
    index = Index(model.vectors_, **model._index)
    rows, documents = index.all_rows()
    bags = index.documents.select(documents)
    names = model._tokens[bags.words]
    # Only if all documents open alike is it worth loading the sentence model.
    openings = {tuple(names[start : start + 2]) for start in bags.starts[:-1]}
    if len(openings) != 1 or not is_sentence_model(model.embeddings):
        return
    try:
        encoder = open_model(model.embeddings)[0]
    except (ImportError, OSError) as error:
        warn(
            "The stored documents may hold a prompt that queries lack, but the model "
            f"in embeddings cannot be asked: {error} Mend that, and load them again."
        )
        return
    if not default_prompt(encoder):
        return
    # A long text was embedded in passages, each of which opens with the prompt.
    passages = np.split(np.arange(len(names)), np.flatnonzero(names == names[0])[1:])
    parts = without_prompt(encoder, [(list(names[slots]), slots) for slots in passages])
    kept = np.concatenate([slots for _, slots in parts])
    starts, masses = kept.searchsorted(bags.starts), bags.masses[kept]
    owners = np.arange(len(rows)).repeat(np.diff(starts))
    masses /= np.bincount(owners, masses)[owners]
    bags = Bags(bags.vectors, starts, bags.words[kept], masses)
    model._index = Index.build(bags, rows).state()


@upgrade("0.4", DocumentEstimator)
def _spell_out_the_reading(model: Any) -> None:
    model.supervised_, model._function_word_mass = bool(model.supervised), 1.0


@upgrade("0.4", WMDKNeighborsClassifier)
def _gather_the_labels(model: Any) -> None:
    names = "_labels", "_columns", "_sizes", "_label_type"
    model._label_fields = tuple(vars(model).pop(name, None) for name in names)

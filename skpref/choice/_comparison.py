"""One table of how well each ranking model imitates an election.

It lives here, and not in ``ranking``, because it names the contextual model.
"""

from collections.abc import Callable, Mapping
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from pandas.api.types import is_list_like
from sklearn.base import clone

from skpref._data._ballots import read_ballots
from skpref._data._columns import label_index
from skpref._data._ranks import check_ranks
from skpref._memory import require_memory
from skpref._parallel import run_tasks, with_progress
from skpref._sampling._chain import draw_seeds
from skpref._validation import check_execution, check_integer, check_option
from skpref.choice._contextual._estimator import ContextualPlackettLuceEstimator
from skpref.ranking._base import RankingModel
from skpref.ranking._checks import (
    N_FOLDS,
    rank_matrix,
    simulated_voters,
    two_sample_auc,
)
from skpref.ranking._elections import check_seats, favourites, transferable_vote
from skpref.ranking._mallows._estimator import MallowsEstimator
from skpref.ranking._plackett_luce._estimator import PlackettLuceEstimator

_MODELS = {
    "mallows": MallowsEstimator,
    "plackett_luce": PlackettLuceEstimator,
    "contextual": ContextualPlackettLuceEstimator,
}
# From so many candidates on, contextual draws are dear and nearly independent. Half as
# many then give the posterior means, which is all that the table needs.
_MANY, _SHORT = 13, {"n_iter": 240, "n_warmup": 60}
_COLUMNS = ["log_likelihood", "auc", "first_choices", "same_winners", "seconds"]
# A row for each voter is held this many times over: real, split, generated and counted.
_COPIES = 7


def compare_models(
    X: Any,
    models: Any = None,
    *,
    unranked: str = "auto",
    seats: int = 1,
    n_elections: int = 200,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> pd.DataFrame:
    """Tabulate how well each model's ballots imitate a real election.

    Each model is fitted twice: to a random half of the voters, to be judged on the
    other half, and to all, to generate elections of the real size.

    Parameters
    ----------
    X : array-like of shape (n_voters, n_alternatives)
        Ranks: lower is better, equal is a tie, NaN is unranked.
    models : list or dict, default=None
        Ranking estimators, mixtures, or any of ``"mallows"``, ``"plackett_luce"`` and
        ``"contextual"``; by default those three. A dict's keys label the rows.
    unranked : {"auto", "unknown", "last"}, default="auto"
        What NaN means. Likelihoods compare only under one meaning, so all share it.
    seats : int, default=1
        How many to elect, by the ``"stv"`` of :func:`winners`.
    n_elections : int, default=200
        How many elections each row generates.
    sample_weight : array-like of shape (n_voters,), default=None
        The whole number of voters that each row stands for, within the limits of
        :func:`goodness_of_fit`. The voters are split, not the rows.
    random_state : int, RandomState or Generator, default=None
        The source of randomness, also for models that have none of their own.
    n_jobs : int, default=None
        How many chains, and then counts, to run at once. It changes no result.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    DataFrame
        A row for each model, and ``"bootstrap"``, which resamples the real ballots and
        so shows the best to hope for.

        - ``log_likelihood``: the mean over the held-out ballots.
        - ``auc``: :func:`two_sample_auc` against them, if there are 10 voters. For the
          bootstrap it is that of the two real halves.
        - ``first_choices``: the mean total variation distance from their real shares.
        - ``same_winners``: the share of elections that elect all the real winners.
        - ``seconds``: the time that the row took.
        - ``note``, only if some model cannot take the data: why its row is NaN.
    """
    check_option("unranked", unranked, ("auto", "unknown", "last"))
    check_execution(n_jobs, verbose)
    n_elections = check_integer("n_elections", n_elections, 1)
    ranks = check_ranks(X, min_alternatives=2)
    named, seats = _name_models(models, m := ranks.shape[1]), check_seats(seats, m)
    voters = simulated_voters(sample_weight, *ranks.shape)
    require_memory(
        _COPIES * 8 * voters.sum() * ranks.shape[1],
        f"Counting elections of {voters.sum():,.0f} voters",
        "Compare the models on a random sample of them.",
    )
    ballots = read_ballots(ranks, voters, unranked)[0]
    if voters @ (ballots.lengths > 0) < 2:
        raise ValueError("X needs two voters who rank something, to hold one out.")
    real = rank_matrix(*ballots.merge(voters))  # The same, however X lists its voters.
    n, has_gaps = len(real), np.isnan(real).any()
    seed, *seeds = (s % 2**32 for s in draw_seeds(random_state, 1 + n_elections))
    seen, unseen = np.array_split(np.random.default_rng(seed).permutation(real), 2)

    def count(election: NDArray) -> tuple[NDArray, set[int]]:
        firsts = favourites(election.T).sum(axis=1)
        elected = transferable_vote(election, np.ones(n), seats)
        return firsts / max(firsts.sum(), 1), set(elected)

    shares, elected = count(real)

    def judge(imitation: NDArray, generate: Callable) -> dict[str, Any]:
        tasks = [(each,) for each in seeds]
        counts = list(run_tasks(lambda s, stop: count(generate(s)), tasks, n_jobs))
        row = {
            "first_choices": np.mean([np.abs(s - shares).sum() / 2 for s, _ in counts]),
            "same_winners": np.mean([others == elected for _, others in counts]),
        }
        if len(unseen) >= N_FOLDS:
            row["auc"] = two_sample_auc(unseen, imitation, random_state=seed)
        return row

    def fit_and_judge(model: RankingModel) -> dict[str, Any]:
        # A mixture leaves the meaning of gaps to its estimator.
        key = "unranked" if hasattr(model, "unranked") else "estimator__unranked"
        wanted = {key: unranked, "random_state": seed, "n_jobs": n_jobs}
        own = model.get_params()
        unset = {k: wanted[k] for k in wanted if k in own and own[k] in (None, "auto")}
        whole = clone(model).set_params(**unset).fit(ranks, sample_weight=voters)
        if has_gaps and (whole.unranked_ == "last") != ballots.last:
            raise ValueError(
                f"Its unranked={own[key]!r} is not the meaning in this table. To "
                "compare under that one, pass it to compare_models."
            )
        half = clone(whole).set_params(**{key: whole.unranked_}).fit(seen)
        row = judge(half.sample(len(unseen), seed), partial(whole.sample, n))
        return row | {"log_likelihood": half.score(unseen)}

    def row_of(model: RankingModel | None) -> dict[str, Any]:
        start = perf_counter()
        if model is None:
            row = judge(seen, lambda s: np.random.default_rng(s).choice(real, n))
        else:
            try:
                row = fit_and_judge(model)
            except (ValueError, MemoryError) as error:
                row = {"note": str(error)}
        return row | {"seconds": perf_counter() - start}

    results = map(row_of, named.values())
    rows = list(with_progress(results, [1] * len(named), "model", verbose))
    table = pd.DataFrame(rows, label_index(named, "model"), _COLUMNS, dtype=float)
    notes = [row.get("note", "") for row in rows]
    return table.assign(note=notes) if any(notes) else table


def _name_models(models: Any, m: int) -> dict[Any, RankingModel | None]:
    """Return the estimator of each row of the table, and None for the bootstrap."""
    models = list(_MODELS) if models is None else models
    if isinstance(models, Mapping):
        pairs = list(models.items())
    else:
        listed = models if is_list_like(models) else [models]
        pairs = [(" ".join(str(model).split()), model) for model in listed]
    named: dict[Any, RankingModel | None] = {}
    for label, model in pairs:
        if label in named or label == "bootstrap":
            raise ValueError(
                f"Two rows would be called {label!r}. Leave one out of models, or "
                "label them with a dict."
            )
        if not isinstance(model, RankingModel):
            check_option("A model that is no ranking estimator", model, _MODELS)
            short = model == "contextual" and m >= _MANY
            model = _MODELS[model](**_SHORT if short else {})
        named[label] = model
    return named | {"bootstrap": None}

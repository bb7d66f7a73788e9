"""Upgrades of stored ranking models."""

from typing import Any

from skpref._stored import upgrade
from skpref.ranking._base import RankingModel
from skpref.ranking._mallows._estimator import MallowsEstimator
from skpref.ranking._mixture._estimator import RankingMixture, agreeing_chains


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

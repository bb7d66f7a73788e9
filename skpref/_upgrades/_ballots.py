"""Upgrades of stored ranking models."""

from typing import Any

from skpref._stored import upgrade
from skpref.ranking._mixture._estimator import RankingMixture
from skpref.ranking._mixture._summary import agreeing_chains


@upgrade("0.2", RankingMixture)
def _name_the_kept_chains(model: Any) -> None:
    model.kept_chains_ = agreeing_chains(model.posterior_["log_likelihood"])

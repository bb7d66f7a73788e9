"""Upgrades of stored choice models."""

from typing import Any

from skpref._stored import upgrade
from skpref.choice._ranker._estimator import PlackettLuceRanker


@upgrade("0.3", PlackettLuceRanker)
def _record_the_prior_scale(model: Any) -> None:
    model.prior_scale_ = float(model.prior_scale)


@upgrade("0.4", PlackettLuceRanker)
def _record_what_unranked_meant(model: Any) -> None:
    _, _, last = model._target
    model.unranked_ = "last" if last else "unknown"

"""Upgrades of stored choice models."""

from typing import Any

from skpref._stored import upgrade
from skpref.choice._ranker._estimator import PlackettLuceRanker


@upgrade("0.3", PlackettLuceRanker)
def _record_the_prior_scale(model: Any) -> None:
    model.prior_scale_ = float(model.prior_scale)

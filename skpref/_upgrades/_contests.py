"""Upgrades of stored leaderboards."""

from typing import Any

import numpy as np

from skpref._stored import upgrade
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier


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
def _list_the_columns_of_each_role(model: Any) -> None:
    first, second, *context = model._layout
    time, group = ([] if place is None else [place] for place in context)
    taken = first + second + time + group
    rest = [place for place in range(model.n_features_in_) if place not in taken]
    roles = "first", "second", "time", "group", "covariates"
    model._layout = dict(zip(roles, [first, second, time, group, rest], strict=True))

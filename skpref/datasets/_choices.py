"""A simulated choice survey."""

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

_N_PEOPLE, _N_TASKS, _N_PRODUCTS = 100, 10, 3
_BRANDS = ["Alder", "Birch", "Cedar"]
_FEATURES = [
    *(f"brand={x}" for x in _BRANDS),
    "battery",
    "waterproof",
    "price",
    "(none)",
]
_MEANS = [0.6, 0.0, -0.6, 0.08, 0.8, -0.04, -1.5]
_SPREADS = [1.0, 1.0, 1.0, 0.04, 1.0, 0.015, 1.0]


def load_sample_survey() -> Bunch:
    """Load a simulated survey in which 100 people each choose 10 times.

    A task offers three invented loudspeakers and "none", whose cells are blank. Each
    person's coefficients were drawn from independent normal distributions, and their
    choices from the logit.

    Returns
    -------
    Bunch
        ``data`` is a long table for :class:`~skpref.MixedLogitClassifier`, with the
        columns ``person``, ``task``, ``brand``, ``battery`` (hours), ``waterproof`` and
        ``price``. ``target`` is 1 for the chosen rows, and 0 for the others. ``coef``
        holds the true means, and ``individual_coef`` each person's true coefficients.
    """
    rng = np.random.RandomState(0)  # Its stream is the same in every numpy.
    shape = _N_PEOPLE, _N_TASKS, _N_PRODUCTS + 1
    coefs = rng.normal(_MEANS, _SPREADS, (_N_PEOPLE, len(_MEANS)))
    coefs[:, : len(_BRANDS)] -= coefs[:, : len(_BRANDS)].mean(axis=1, keepdims=True)
    person, task, option = np.indices(shape).reshape(3, -1)
    levels: dict[str, list] = {
        "brand": _BRANDS,
        "battery": [6.0, 12.0, 24.0],
        "waterproof": [0.0, 1.0],
        "price": [40.0, 60.0, 80.0, 100.0],
    }
    table = pd.DataFrame({x: rng.choice(levels[x], len(task)) for x in levels})
    table = table.where(pd.Series(option < _N_PRODUCTS), axis=0)
    features = [table["brand"] == brand for brand in _BRANDS]
    features += [table[name].fillna(0) for name in list(levels)[1:]]
    utilities = (np.c_[*features, option == _N_PRODUCTS] * coefs[person]).sum(axis=1)
    liking = utilities.reshape(shape) + rng.gumbel(size=shape)
    chosen = liking == liking.max(axis=2, keepdims=True)
    people = pd.RangeIndex(1, _N_PEOPLE + 1, name="person")
    return Bunch(
        data=pd.DataFrame({"person": person + 1, "task": task + 1}).join(table),
        target=pd.Series(chosen.ravel().astype(np.int64), name="chosen"),
        coef=pd.Series(_MEANS, _FEATURES, name="coef"),
        individual_coef=pd.DataFrame(coefs, people, _FEATURES),
    )

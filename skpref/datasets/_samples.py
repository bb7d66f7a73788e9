"""Small made-up data that ship with skpref, for examples that need no download."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from skpref.datasets._corpora import labelled_texts
from skpref.datasets._preflib import read_preflib

_FOLDER = Path(__file__).parent / "sample"
_N_PEOPLE, _N_TASKS, _N_PRODUCTS = 100, 10, 3
_BRANDS = ["Alder", "Birch", "Cedar"]
# The mean and the standard deviation of each coefficient among the survey's people.
_MEANS = [0.6, 0.0, -0.6, 0.08, 0.8, -0.04, -1.5]
_DEVIATIONS = [1.0, 1.0, 1.0, 0.04, 1.0, 0.015, 1.0]


def load_sample_texts() -> Bunch:
    """Load 45 short texts on astronomy, baking and sailing.

    The texts and their labels are model-written. They show the API, and say nothing
    about accuracy on real documents.

    Returns
    -------
    Bunch
        ``data``, ``target`` and ``target_names``, as from :func:`load_bbcsport`.
    """
    lines = (_FOLDER / "texts.tsv").read_text(encoding="utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return labelled_texts([text for _, text in rows], [label for label, _ in rows])


def load_sample_ballots(
    *, aggregate: bool = False, as_frame: bool = False, shuffle: bool = True
) -> Bunch:
    """Load 600 simulated ballots on six fruits, in which unranked means last.

    They were drawn from a Plackett-Luce model with the weights 0.18, 0.08, 0.26, 0.04,
    0.32 and 0.12, and each was cut to a length from 1 to 6, chosen uniformly.

    Parameters
    ----------
    aggregate, as_frame, shuffle : bool
        As in :func:`read_preflib`.

    Returns
    -------
    Bunch
        As from :func:`read_preflib`.
    """
    path = _FOLDER / "fruit.soi"
    return read_preflib(path, aggregate=aggregate, as_frame=as_frame, shuffle=shuffle)


def load_sample_contests() -> Bunch:
    """Load 840 simulated matches in a league of eight invented teams.

    Each team is host to each other one 15 times. The results were drawn from Davidson's
    model, with a home advantage of 0.4, ``nu = 0.6``, and strengths in steps of 0.3
    from 1.05 to -1.05: Otters, Herons, Lynxes, Badgers, Wrens, Stoats, Newts, Voles.

    Returns
    -------
    Bunch
        ``data`` is a DataFrame with the columns ``home`` and ``away``. ``target`` is a
        Series of ``"home"``, ``"away"`` and ``"draw"``, and ``outcomes`` maps those
        for :class:`~skpref.BradleyTerryClassifier`.
    """
    table = pd.read_csv(_FOLDER / "league.csv")
    outcomes = {"home": "first", "away": "second", "draw": "draw"}
    return Bunch(
        data=table[["home", "away"]], target=table["result"], outcomes=outcomes
    )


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
    coefs = rng.normal(_MEANS, _DEVIATIONS, (_N_PEOPLE, len(_MEANS)))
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
    names = [*(f"brand={x}" for x in _BRANDS), *list(levels)[1:], "(none)"]
    return Bunch(
        data=pd.DataFrame({"person": person + 1, "task": task + 1}).join(table),
        target=pd.Series(chosen.ravel().astype(np.int64), name="chosen"),
        coef=pd.Series(_MEANS, names, name="coef"),
        individual_coef=pd.DataFrame(coefs, people, names),
    )

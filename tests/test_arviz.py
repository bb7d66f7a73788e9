"""Every model's draws reach ArviZ whole, by the recipe in the manual."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import skpref
from skpref import datasets

arviz = pytest.importorskip("arviz")
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

FEW = {"n_iter": 12, "n_warmup": 5, "n_chains": 2, "random_state": 0}
BALLOTS = datasets.load_sample_ballots(as_frame=True).data.iloc[::20]
DATED = BALLOTS.assign(day=range(len(BALLOTS)))
SURVEY = datasets.load_sample_survey()
CHOICES = SURVEY.data[:400].assign(old=SURVEY.data["person"] % 2), SURVEY.target[:400]
GAMES = pd.DataFrame({"home": [*"abcabc"], "away": [*"bcacab"], "day": range(6)})
RESULTS = [1, -1, 0, 1, 1, -1]
RANKINGS = {"unranked": "last", **FEW}
BOARD = {"outcomes": {1: "first", 0: "draw", -1: "second"}, **FEW}
PANEL = {"task": "task", "person": "person", "traits": ["old"], **FEW}
LUCE, MALLOWS = (
    Model(**RANKINGS)
    for Model in (skpref.PlackettLuceEstimator, skpref.MallowsEstimator)
)
CASES = {
    "mallows": (MALLOWS, BALLOTS),
    "luce": (LUCE, BALLOTS),
    "races": (skpref.PlackettLuceEstimator(time="day", **RANKINGS), DATED),
    "mallows mixture": (skpref.RankingMixture(MALLOWS, n_init=1), BALLOTS),
    "luce mixture": (skpref.RankingMixture(LUCE, n_init=1), BALLOTS),
    "contextual": (skpref.ContextualPlackettLuceEstimator(**RANKINGS), BALLOTS),
    "ranker": (skpref.PlackettLuceRanker(**RANKINGS), DATED[["day"]], BALLOTS),
    "board": (skpref.BradleyTerryClassifier(**BOARD), GAMES[["home", "away"]], RESULTS),
    "dated board": (skpref.BradleyTerryClassifier(time="day", **BOARD), GAMES, RESULTS),
    "one logit": (skpref.MixedLogitClassifier(random=[], **PANEL), *CHOICES),
    "mixed logit": (skpref.MixedLogitClassifier(**PANEL), *CHOICES),
}


def assert_arrives_whole(draws):
    data = arviz.convert_to_dataset(draws)
    assert set(data.data_vars) == set(draws)
    for name, x in draws.items():
        assert data[name].dims[:2] == ("chain", "draw") and np.isfinite(x).all()
        assert_array_equal(data[name], x, strict=True)


def test_every_model_that_draws_has_a_case():
    exported = (getattr(skpref, name) for name in skpref.__all__)
    drawing = {x for x in exported if "posterior_ :" in (x.__doc__ or "")}
    assert drawing == {type(model) for model, *_ in CASES.values()}


@pytest.mark.parametrize("case", CASES)
def test_all_draws_arrive(case):
    model, *data = CASES[case]
    for part in [model.fit(*data), *getattr(model, "estimators_", [])]:
        assert_arrives_whole(part.posterior_)


def test_the_draws_of_people_arrive_with_those_of_their_population(monkeypatch):
    # As if there were too many people to keep each draw of them.
    monkeypatch.setattr("skpref.choice._mixed_logit._posterior._KEPT_CELLS", 0)
    model = skpref.MixedLogitClassifier(**PANEL | {"n_iter": 257, "n_chains": 1})
    model.set_params(random=["price"], traits=None)
    X, y = CHOICES
    thinned = model.fit(X.drop(columns="old"), y).posterior_
    assert_arrives_whole(whole := model.population_posterior_)
    assert_arrives_whole(thinned)
    assert whole["coef"].shape[:2] == (1, 257)
    assert thinned["individual_coef"].shape == (1, 100, 10, 7)
    assert_array_equal(thinned["coef"][:, -1], whole["coef"][:, -1])
    assert_allclose(thinned["covariance"].diagonal(0, 2, 3), thinned["spread"] ** 2)
    # All people share the coefficients that are not random, draw by draw.
    people = thinned["individual_coef"]
    assert_allclose(people[..., 0, 3], thinned["coef"][..., 3], 1e-4)

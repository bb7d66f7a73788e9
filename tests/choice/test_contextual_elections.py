"""The contextual model on real ballots, beside Plackett-Luce."""

import numpy as np
import pytest
from sklearn.model_selection import train_test_split

from skpref import ContextualPlackettLuceEstimator as Contextual
from skpref import PlackettLuceEstimator, two_sample_auc, winners

QUICK = {"unranked": "last", "n_chains": 1, "n_iter": 100, "n_warmup": 30}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    ("name", "least"), [("00001-00000001.soi", -8.66), ("00028-00000001.soi", -3.67)]
)
def test_held_out_likelihood(real_ballots, name, least):
    train, test = train_test_split(real_ballots(name), test_size=0.2, random_state=0)
    assert Contextual(random_state=0, **QUICK).fit(train).score(test) >= least


def test_generated_ballots_pass_for_real(real_ballots):
    X = real_ballots("00028-00000001.soi")
    seen, unseen = train_test_split(X, test_size=0.5, random_state=0)
    ours, plain = (
        two_sample_auc(unseen, model.fit(seen).sample(len(seen), 0), random_state=0)
        for model in (
            Model(random_state=0, **QUICK)
            for Model in (Contextual, PlackettLuceEstimator)
        )
    )
    assert ours < 0.54 and plain > 0.6


def test_generated_elections_have_burlingtons_mayor(real_ballots):
    X = real_ballots("00005-00000002.toi")
    model = Contextual(unranked="last", random_state=0).fit(X)
    found = [winners(model.sample(len(X), seed), "irv") for seed in range(50)]
    assert found.count(winners(X, "irv")) >= 45 and model.rhat_ <= 1.02


@pytest.mark.parametrize("name", ["legacy-00002-00000001.soi", "00006-00000027.toc"])
def test_few_voters_do_no_worse_than_plackett_luce(real_ballots, name):
    train, test = train_test_split(real_ballots(name), test_size=0.3, random_state=0)
    ours, plain = (
        Model(random_state=0, **QUICK).fit(train).score_samples(test)
        for Model in (Contextual, PlackettLuceEstimator)
    )
    assert np.mean(ours - plain) > -np.std(ours - plain) / np.sqrt(len(test))

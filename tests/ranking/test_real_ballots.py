import choix
import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import dirichlet
from sklearn.model_selection import train_test_split

from skpref import MallowsEstimator, PlackettLuceEstimator, RankingMixture

DUBLIN, APA, WEB = "00001-00000001.soi", "00028-00000001.soi", "00015-00000002.soc"
DEBIAN, CITIES = "legacy-00002-00000001.soi", "00034-00000001.soi"
OTHERS = ["00005-00000002.toi", "00006-00000027.toc", "nascar2002.csv"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("unranked", ["unknown", "last"])
@pytest.mark.parametrize("name", [DUBLIN, APA, WEB, DEBIAN, CITIES, *OTHERS])
def test_default_fits_are_optimal_and_converge(real_ballots, reference, name, unranked):
    X = real_ballots(name)
    mallows = MallowsEstimator(unranked=unranked, random_state=0).fit(X)
    cost = oracles.kemeny_cost(mallows.central_ranking_, X, unranked)
    assert cost == reference[name]["kemeny_cost"][unranked]
    luce = PlackettLuceEstimator(unranked=unranked, random_state=0).fit(X)
    for model in mallows, luce:
        assert model.rhat_ <= 1.02
        assert model.ess_ >= 400


@pytest.mark.parametrize("name", [DUBLIN, APA, DEBIAN])
def test_estimates_match_the_reference(real_ballots, reference, name):
    X, known = real_ballots(name), reference[name]
    mallows = MallowsEstimator(unranked="last", random_state=0).fit(X)
    assert mallows.phi_ == pytest.approx(known["mallows"]["phi"], abs=0.002)
    total = mallows.score_samples(X).sum()
    assert total == pytest.approx(known["mallows"]["log_likelihood"], abs=0.01)
    luce = PlackettLuceEstimator(unranked="last", n_iter=5000, random_state=0).fit(X)
    expected = np.array(known["plackett_luce"]["weights"])
    if name == DEBIAN:  # With 475 voters, the mean is 0.0012 from the maximum.
        expected = posterior_mean(X, near=expected)
    assert_allclose(luce.weights_, expected, atol=0.0005)


def posterior_mean(X, near):
    """Integrate the weights under a flat prior, by importance sampling."""
    proposal = dirichlet(len(X) * near)
    weights = proposal.rvs(100_000, random_state=0).T
    logs = -proposal.logpdf(weights)
    for x, n in zip(
        *np.unique(np.nan_to_num(X, nan=99), axis=0, return_counts=True), strict=True
    ):
        logs += n * np.log(oracles.luce_probability(x, weights, "last"))
    return weights @ softmax(logs)


@pytest.mark.parametrize("name", [DUBLIN, WEB, CITIES])
def test_plackett_luce_likelihood_matches_the_reference(real_ballots, reference, name):
    known, unranked = reference[name]["plackett_luce"], reference[name]["unranked"]
    model = PlackettLuceEstimator.from_parameters(known["weights"], unranked=unranked)
    total = model.score_samples(real_ballots(name)).sum()
    assert total == pytest.approx(known["log_likelihood"], abs=1e-4)


def test_weights_match_choix(real_ballots):
    X = real_ballots(APA)
    orders = [np.argsort(x)[: np.isfinite(x).sum()].tolist() for x in X]
    expected = np.exp(choix.ilsr_rankings(5, orders))
    found = PlackettLuceEstimator(unranked="unknown", random_state=0).fit(X).weights_
    assert_allclose(found, expected / expected.sum(), atol=0.001)


def test_cayley_chains_come_back_from_dublins_rare_centre(real_ballots):
    # A second centre, one long swap away, holds about half a per cent of the mass.
    model = MallowsEstimator(distance="cayley", random_state=0)
    assert model.fit(real_ballots(DUBLIN)).ess_ >= 400 and model.rhat_ <= 1.02


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])
def test_three_groups_beat_one_in_dublin(real_ballots, Model):
    train, test = train_test_split(real_ballots(DUBLIN), random_state=0)
    model = Model(unranked="last", n_iter=100, n_warmup=50, n_chains=1, random_state=0)
    mixture = RankingMixture(model, 3, n_init=2).fit(train)
    assert mixture.score(test) > model.fit(train).score(test) + 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("Model", "best"),
    [(MallowsEstimator, -69_231.6), (PlackettLuceEstimator, -68_632.4)],
)
def test_three_groups_converge_on_the_best_peak_in_apa(real_ballots, Model, best):
    # The greatest log-likelihoods were found by EM from many starts, outside skpref.
    X = real_ballots(APA)
    mixture = RankingMixture(Model(unranked="last"), 3, random_state=0).fit(X)
    assert mixture.score(X) * len(X) == pytest.approx(best, abs=1)
    assert mixture.rhat_ <= 1.02

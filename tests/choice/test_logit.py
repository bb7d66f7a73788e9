"""The conditional-logit density, against enumeration and finite differences."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from skpref._data._ballots import Ballots
from skpref._sampling._posterior import Factor, Posterior, Prior, learn_scales
from skpref.choice._contextual import _posterior as contextual
from skpref.choice._logit import Choices, Design, Likelihood
from skpref.choice._stages import unfold

GO = np.zeros(1, dtype=bool)


class Table(Design):
    """Features with the axes (option, situation, parameter)."""

    def __init__(self, features, diagonal=False):
        self.features, self.diagonal = features, diagonal

    def utilities(self, points):
        return np.einsum("ksd,pd->pks", self.features, points)

    def pull_back(self, slopes):
        return np.einsum("ksd,pks->pd", self.features, slopes)

    def information(self, totals, shares, stop):
        centred = self.features - np.einsum("ks,ksd->sd", shares, self.features)
        matrix = np.einsum("ks,ksd,kse->de", totals * shares, centred, centred)
        return np.diag(matrix) if self.diagonal else matrix


def literal(ranks, last, utility):
    """Sum over every strict order that agrees with a ballot."""
    ranks = np.nan_to_num(ranks, nan=99) if last else ranks
    terms = []
    for order in permutations(np.flatnonzero(ranks == ranks)):
        if (np.diff(ranks[list(order)]) >= 0).all():
            steps = [utility(order[:i])[list(order[i:])] for i in range(len(order))]
            terms.append(sum(u[0] - np.logaddexp.reduce(u) for u in steps))
    return logsumexp(terms)


@pytest.mark.parametrize("memory", [False, True])
@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("ties", [False, True])
def test_rankings_unfold_into_their_likelihood(memory, last, ties):
    rng, n, m = np.random.default_rng(0), 30, 5
    ranks = rng.integers(4, size=(n, m)) * 1.0 if ties else rng.random((n, m))
    ranks[rng.random((n, m)) < np.linspace(0, 1, n)[:, None] ** 3] = np.nan
    voters, kinds = rng.random(n), rng.integers(1 if memory else 2, size=n)
    by_kind, by_set, by_previous = rng.normal(size=(3, m + 1, m, 3))
    by_set, by_previous = memory * by_set, memory * by_previous
    data = Ballots.from_ranks(ranks, last), voters, kinds
    stages = contextual.unfold(*data[:2], GO) if memory else unfold(*data)
    who, chosen, previous = stages.situations
    features = by_kind[kinds[who]] + by_previous[previous]
    features += np.tensordot(chosen, by_set[:m], 1)
    design, point = Table(features.swapaxes(0, 1)), rng.normal(size=3)

    def utility(kind):
        return lambda done: (
            (by_kind[kind] + by_set[list(done)].sum(0) + by_previous[(-1, *done)[-1]])
            @ point
        )

    expected = [literal(ranks[i], last, utility(kinds[i])) for i in range(n)]
    scores = stages.log_likelihoods(design.utilities(point[None])[0])
    assert_allclose(scores, expected, atol=1e-10)

    prior = Prior(3, [Factor(slice(3), 2.0)])
    density = Posterior([Likelihood(stages.choices, design)], prior)
    points = point + 1e-5 * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    values, gradients = density.evaluate(points, True, True, GO)
    assert_allclose(values[0], voters @ expected - point @ point / 8)
    assert_allclose(density.evaluate(points, True, False, GO)[0], values)
    assert_allclose(gradients[0], (values[1:4] - values[4:]) / 2e-5, rtol=1e-6)
    if not ties:
        slopes = (gradients[1:4] - gradients[4:]) / 2e-5
        assert_allclose(density.curvature(point, GO), -slopes, rtol=1e-6)


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("scale", [0.3, 1.5])
def test_the_prior_scale_is_learned(scale, diagonal):
    rng, d = np.random.default_rng(0), 60
    truth = rng.normal(size=d)
    truth *= scale / truth.std()
    wins = rng.binomial(80, 1 / (1 + np.exp(-truth))) * 1.0
    design = Table(np.stack([np.eye(d), np.zeros((d, d))]), diagonal)
    likelihood = Likelihood(Choices(np.stack([wins, 80 - wins])), design)
    density = Posterior([likelihood], Prior(d, [Factor(slice(d), 1.0, "evidence")]))
    density, _ = learn_scales(density, np.zeros(d), GO)
    assert_allclose(density.prior.scales, scale, rtol=0.25)

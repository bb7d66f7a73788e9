import numpy as np
from numpy.testing import assert_allclose
from scipy.special import digamma

from skpref._sampling._builder import build_chain
from skpref._sampling._chain import run_chain

GO, SHAPE, SIZE = np.zeros(1, dtype=bool), 150.0, 300


class LogGammas:
    """Each parameter is the logarithm of a gamma variable, and so slightly skewed."""

    def evaluate(self, points, want_values, want_gradients, stop):
        rates = SHAPE * np.exp(points)
        return (SHAPE * points - rates).sum(axis=1), SHAPE - rates


def test_many_slightly_skewed_parameters_get_independent_proposals_around_the_mean():
    rng, mean = np.random.default_rng(0), digamma(SHAPE) - np.log(SHAPE)
    chain = build_chain(LogGammas(), np.zeros(SIZE), "auto", None, rng, GO)
    assert chain.proposal == "laplace"
    assert_allclose(chain.laplace.mode.mean(), mean, rtol=0.1)
    assert_allclose(run_chain(chain, 50, 4000, 0, GO).draws.mean(), mean, rtol=0.1)

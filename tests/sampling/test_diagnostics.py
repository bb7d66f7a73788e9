import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.exceptions import ConvergenceWarning

from skpref._sampling import _draws
from skpref._sampling._chain import Sample, SamplerMixin
from skpref._sampling._draws import diagnose


@given(
    seed=st.integers(0, 999),
    n_chains=st.integers(2, 5),
    n_draws=st.sampled_from([8, 9, 11, 14, 51, 300]),
    memory=st.sampled_from([-0.8, 0, 0.6, 0.99]),
    decimals=st.sampled_from([0, 9]),
)
def test_diagnostics_equal_those_of_arviz(seed, n_chains, n_draws, memory, decimals):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(n_chains, n_draws)) * rng.uniform(1, 2, (n_chains, 1))
    x = lfilter([1], [1, -memory], noise).round(decimals)
    rhat, ess = diagnose(x[..., None])
    assert ess == pytest.approx(arviz.ess(x))
    # arviz folds about the median of all draws, which an odd length may shift.
    even = np.delete(x, n_draws // 2, axis=1) if n_draws % 2 else x
    assert rhat == pytest.approx(max(arviz.rhat(even), 1))


def test_the_worst_quantity_counts_in_whichever_block_it_is(monkeypatch):
    monkeypatch.setattr(_draws, "_BLOCK", 1000)
    for worst in range(8):
        series = np.random.default_rng(0).normal(size=(4, 100, 8))
        series[..., worst - 1] = 7
        series[0, :, worst] += 1
        assert diagnose(series) == pytest.approx(diagnose(series[..., [worst]]))


def test_chains_at_rest_are_fine_only_if_they_agree():
    still = np.ones((4, 100, 1))
    assert diagnose(still) == (1, 400)
    still[0] = 2
    assert diagnose(still)[0] > 2


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("where", [np.s_[0, 5, 1], np.s_[2, :, 0], np.s_[:]])
def test_a_chain_that_holds_nan_never_looks_converged(value, where):
    series = np.random.default_rng(0).normal(size=(4, 100, 2))
    series[where] = value
    assert np.isnan(diagnose(series)).all()
    model = SamplerMixin()
    (model.rhat_, model.ess_), model.n_divergences_ = diagnose(series), 0
    with pytest.warns(ConvergenceWarning):
        model._report(Sample(None, series, 1, 0, ()), "")

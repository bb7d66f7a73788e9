"""Short fits, for tests that ask whether code runs or repeats itself, not how well."""

import warnings
from contextlib import contextmanager
from unittest import mock

from sklearn.exceptions import ConvergenceWarning

from skpref._sampling._chain import SamplerMixin
from skpref.ranking._mallows import _term_chain
from skpref.ranking._mixture._posterior import MixturePosterior
from skpref.wmd import _supervision


@contextmanager
def brief_fits():
    """Cut the chains, and the work that no parameter sets. Every step still runs."""
    check, effort = SamplerMixin._check_sampler_parameters, MixturePosterior.effort

    def check_and_cut(model):
        check(model)
        model.n_iter, model.n_warmup = min(model.n_iter, 80), min(model.n_warmup, 30)

    pilots = {"_N_PILOTS": 2, "_PILOT_WARMUP": 2, "_PILOT_LENGTH": 8}
    with (
        mock.patch.object(SamplerMixin, "_check_sampler_parameters", check_and_cut),
        mock.patch.object(MixturePosterior, "effort", lambda *x: min(effort(*x), 20)),
        mock.patch.object(_supervision, "_STEPS", (10, _supervision._STEPS[1])),
        mock.patch.multiple(_term_chain, **pilots),
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        yield

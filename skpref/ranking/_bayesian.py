"""Fitting one model by Metropolis-Hastings."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from skpref._data._ballots import Ballots
from skpref._parallel import run_task
from skpref._sampling._chain import draw_seeds
from skpref._sampling._diagnostics import diagnose, warn_unless_converged
from skpref._sampling._mixin import SamplerMixin
from skpref._validation import (
    all_or_nothing,
    check_option,
)
from skpref.ranking._base import complete_form, means_last
from skpref.ranking._chain import BallotChain, prepare_chain
from skpref.ranking._summary import ConsensusModel


class BayesianModel(SamplerMixin, ConsensusModel):
    """A model that a mixture can hold. Subclasses supply the chain."""

    _PROPOSALS: ClassVar[tuple[str, ...]]

    unranked: str
    proposal: str

    @all_or_nothing
    def fit(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, only the order matters, equal values are a tie
            and NaN is unranked. For orderings, see :class:`OrderingEncoder`.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        self
        """
        self._check_parameters()
        shared_seed, *seeds = draw_seeds(self.random_state, 1 + self.n_chains)
        ballots, voters = self._read_training(X, sample_weight, self.unranked, y)
        chain = run_task(self._make_chain, ballots, self.proposal)
        run_task(prepare_chain, chain, voters, shared_seed)
        self._summarise(self._run_chains(chain, seeds), ballots, voters, shared_seed)
        remedy = ", or set proposal='auto'" if self.proposal != "auto" else ""
        warn_unless_converged(self.rhat_, self.ess_, f"Raise n_iter{remedy}.")
        return self

    def _check_parameters(self) -> None:
        means_last(self.unranked)
        check_option("proposal", self.proposal, self._PROPOSALS)
        self._check_sampler_parameters()

    def _summarise(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, seed: int
    ) -> None:
        """Set the results from draws of shape (chain, draw, parameter)."""
        series = self._estimate(draws, ballots, voters, np.random.default_rng(seed))
        self.rhat_, self.ess_ = diagnose(series)

    @classmethod
    def _blank(cls, values: Any, m: int, unranked: str, names: Any) -> Self:
        """Start a model of `m` alternatives, named by `names` or a Series' index."""
        if names is None and isinstance(values, pd.Series):
            names = values.index
        if names is not None:
            names = np.fromiter(names, dtype=object)
            if len(names) != m:
                raise ValueError(
                    f"feature_names must name all {m} alternatives; got {len(names)}."
                )
        model = cls(unranked=unranked)
        model._describe(complete_form(m, means_last(unranked)), np.ones(1), names)
        return model

    @abstractmethod
    def _make_chain(
        self, ballots: Ballots, proposal: str, stop: NDArray
    ) -> BallotChain:
        """Return a chain on these ballots, which has no voters yet."""

    @abstractmethod
    def _estimate(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, rng: Generator
    ) -> NDArray:
        """Set `posterior_` and the estimates; return the series to diagnose."""

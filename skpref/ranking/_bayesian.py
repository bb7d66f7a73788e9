"""Fitting one model by Metropolis-Hastings."""

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from skpref._data._ballots import MEANINGS, Ballots
from skpref._sampling._chain import Chain, Sample, SamplerMixin
from skpref._sampling._draws import Draws
from skpref._validation import (
    all_or_nothing,
    check_option,
)
from skpref.ranking._base import complete_form
from skpref.ranking._summary import ConsensusModel

# The draws are held this many times over, while they are gathered and summarised.
_COPIES_OF_DRAWS = 4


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
        ballots, voters = self._read_training(X, sample_weight, y)
        sample = self._sample(self._build_chain, ballots, voters)
        draws = self._to_parameters(sample)
        monitored = self._estimate(draws, ballots, voters, sample.seed)
        remedy = ", or set proposal='auto'" if self.proposal != "auto" else ""
        self._report(sample, monitored, f"Raise n_iter{remedy}.")
        return self

    def _check_parameters(self) -> None:
        check_option("unranked", self.unranked, MEANINGS)
        check_option("proposal", self.proposal, self._PROPOSALS)
        self._check_sampler_parameters()

    def _fit_bytes(self, m: int) -> float:
        return _COPIES_OF_DRAWS * 8.0 * self.n_chains * self.n_iter * m

    def _to_parameters(self, sample: Sample) -> NDArray:
        """Convert the chain's states to the draws that `_estimate` takes."""
        return sample.draws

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
        check_option("unranked", unranked, MEANINGS)
        model.unranked_ = "unknown" if unranked == "auto" else unranked
        model._describe(complete_form(m, model._last), np.ones(1), names)
        return model

    @abstractmethod
    def _build_chain(
        self, ballots: Ballots, voters: NDArray, rng: Generator, stop: NDArray
    ) -> Chain:
        """Return a chain on the posterior, given how many voters cast each ballot."""

    @abstractmethod
    def _estimate(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, seed: int
    ) -> Draws:
        """Set `posterior_` and the estimates; return the quantities to diagnose."""

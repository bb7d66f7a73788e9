"""The Mallows model with Kendall distance."""

from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from skpref._data._ballots import Ballots
from skpref._parallel import run_task
from skpref._sampling._draws import Draws
from skpref._validation import check_real
from skpref.ranking._bayesian import BayesianModel
from skpref.ranking._consensus._annealing import THOROUGH, best_order, total_cost
from skpref.ranking._consensus._kendall import check_reference, pair_counts
from skpref.ranking._mallows._chain import MallowsChain
from skpref.ranking._mallows._generate import mallows_ballots
from skpref.ranking._mallows._likelihood import (
    Mallows,
    count_reversals,
    phi_moments,
    q_exponents,
    score_reversals,
)


class MallowsEstimator(BayesianModel):
    """A Bayesian Mallows model: noisy copies of one central ranking.

    A ranking that reverses d pairs of the centre has probability proportional to
    ``phi**d``. The priors on the centre and on phi are uniform.

    Parameters
    ----------
    unranked : {"unknown", "last"}, default="unknown"
        What NaN means: the voter did not see the alternative (races, surveys), or
        puts it below all the ranked ones (elections).
    n_iter : int, default=1000
        The number of draws kept from each chain.
    n_warmup : int, default=300
        The number of iterations that each chain discards first.
    n_chains : int, default=4
        The number of chains, each from its own start.
    proposal : {"auto", "insert", "swap"}, default="auto"
        ``"insert"``, which ``"auto"`` selects, takes out each alternative and puts it
        back, and exchanges adjacent runs. ``"swap"`` is the classic random walk: swap
        two random alternatives, once or more. A round makes one such move per
        alternative and then updates phi; an iteration is one round, or four if there
        are at most 64 alternatives.
    step_size : float, default=0.2
        For ``"swap"``, the probability of adding another swap to a proposal.
    random_state : int, RandomState or Generator, default=None
        The source of randomness.
    n_jobs : int, default=None
        The number of joblib workers for the chains. Draws do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    central_ranking_ : ndarray of shape (n_alternatives,)
        Each alternative's rank, from 1, in the ranking found to have the least total
        Kendall distance to the ballots.
    phi_ : float
        The posterior mean of phi given that centre: 0 is unanimity, 1 is noise.
    posterior_ : dict of ndarray
        Draws, with axes (chain, draw, ...), of ``"phi"``, ``"central_ranking"`` and
        ``"distance"``, the weight of the ballots' pairs that the centre reverses.
    proposal_ : str
        The proposal that was used.
    acceptance_rate_ : float
        The share of all proposals accepted after warm-up.
    rhat_ : float
        The worst rank-normalised split R-hat.
    ess_ : float
        The least bulk effective sample size.
    length_distribution_ : ndarray of shape (n_alternatives + 1,)
        The share of training ballots that rank 0, 1, 2, ... alternatives.
    n_features_in_ : int
        The number of alternatives.
    feature_names_in_ : ndarray of str
        Their names, if X had string column names.

    References
    ----------
    C. L. Mallows, "Non-null ranking models. I", Biometrika 44, 1957.

    V. Vitelli et al., "Probabilistic preference learning with the Mallows rank model",
    Journal of Machine Learning Research 18, 2018.

    Examples
    --------
    >>> from numpy import nan
    >>> from skpref import MallowsEstimator
    >>> X = [[2, 3, 1], [2, 3, 1], [2, 2, 1], [1, 2, nan]]
    >>> MallowsEstimator(random_state=0).fit(X).central_ranking_
    array([2, 3, 1])
    """

    _PROPOSALS = ("auto", "insert", "swap")

    def __init__(
        self,
        *,
        unranked: str = "unknown",
        n_iter: int = 1000,
        n_warmup: int = 300,
        n_chains: int = 4,
        proposal: str = "auto",
        step_size: float = 0.2,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.unranked = unranked
        self.n_iter = n_iter
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.proposal = proposal
        self.step_size = step_size
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @classmethod
    def from_parameters(
        cls,
        central_ranking: ArrayLike,
        phi: float,
        *,
        unranked: str = "unknown",
        feature_names: Any = None,
    ) -> Self:
        """Make a model with known parameters.

        Parameters
        ----------
        central_ranking : array-like of shape (n_alternatives,)
            The rank of each alternative, with no ties and no NaN.
        phi : float
            The dispersion, from 0 to 1.
        unranked : {"unknown", "last"}, default="unknown"
            What NaN means in the ballots to score.
        feature_names : list, default=None
            The alternatives' names. A Series supplies its own.

        Returns
        -------
        estimator
            Ready to `score` and `sample`. Its posterior is this one point.
        """
        ranks = check_reference(central_ranking, "central_ranking")
        if np.isnan(ranks).any() or len(np.unique(ranks)) < len(ranks):
            raise ValueError(
                "central_ranking must give each alternative its own rank, with no "
                f"ties and no NaN; got {ranks}."
            )
        model = cls._blank(central_ranking, len(ranks), unranked, feature_names)
        model.central_ranking_ = ranks.argsort().argsort() + 1
        model.phi_ = check_real("phi", phi, 0, 1)
        model.posterior_ = {
            "phi": np.array([[model.phi_]]),
            "central_ranking": np.array([[model.central_ranking_]]),
        }
        return model

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("step_size", self.step_size, 0, 1, ends="[)")

    def _build_chain(
        self, ballots: Ballots, voters: NDArray, rng: Generator, stop: NDArray
    ) -> MallowsChain:
        step_size = float(self.step_size)
        return MallowsChain(ballots, voters, self.proposal, step_size, rng, stop)

    def _estimate(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, seed: int
    ) -> Draws:
        ranks, phi = draws["centre"].copy(), draws["phi"].copy()
        costs, self.central_ranking_, self.phi_ = run_task(
            _find_centre, ranks, ballots, voters, np.random.default_rng(seed)
        )
        self.posterior_ = {"phi": phi, "central_ranking": ranks, "distance": costs}
        # Chains held in different optima of equal cost differ only in this.
        displacement = np.abs(ranks - self.central_ranking_).sum(axis=-1)
        return Draws(all=np.stack([phi, costs, displacement], axis=-1))

    def _log_likelihoods(self, ballots: Ballots, stop: NDArray) -> NDArray:
        model = self._parameters(None)
        return score_reversals(
            count_reversals(model.centre, ballots, stop), model, ballots
        )

    def _generate(
        self,
        draw: int | None,
        forms: Ballots,
        picks: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> NDArray:
        return mallows_ballots(self._parameters(draw), forms, picks, rng, stop)

    def _consensus_draws(self) -> NDArray:
        return self.posterior_["central_ranking"].reshape(-1, self.n_features_in_)

    def _parameters(self, draw: int | None) -> Mallows:
        if draw is None:
            return Mallows(self.central_ranking_, self.phi_)
        phi = self.posterior_["phi"].flat[draw]
        return Mallows(self._consensus_draws()[draw], phi)


def _find_centre(
    ranks: NDArray, ballots: Ballots, voters: NDArray, rng: Generator, stop: NDArray
) -> tuple[NDArray, NDArray, float]:
    """Return the cost of each draw, the best centre found, and phi given it."""
    counts = pair_counts(ballots, voters, stop)
    orders = ranks.reshape(-1, ranks.shape[-1]).argsort(axis=1)
    costs = np.array([0 if stop[0] else total_cost(counts, order) for order in orders])
    order = best_order(counts, orders[costs.argmin()], THOROUGH, rng, stop)
    phi = phi_moments(total_cost(counts, order), q_exponents(ballots, voters))[0]
    return costs.reshape(ranks.shape[:-1]), order.argsort() + 1, phi

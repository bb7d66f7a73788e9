"""The Mallows model."""

from typing import Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import linear_sum_assignment
from scipy.special import logit

from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref._parallel import n_workers, run_task
from skpref._sampling._chain import Chain
from skpref._sampling._draws import Draws, rank_probabilities, ranks_by
from skpref._validation import check_real, warn
from skpref.ranking._base import BayesianModel
from skpref.ranking._kendall import THOROUGH, check_reference
from skpref.ranking._mallows._hidden_chain import (
    HiddenChain,
    hidden_is_quick,
    samples_hidden_ranks,
)
from skpref.ranking._mallows._model import Mallows, Problem, Variant
from skpref.ranking._mallows._pairs import PairChain, PairLikelihood, centre_costs
from skpref.ranking._mallows._predict import expected_ranks, generate, log_likelihoods
from skpref.ranking._mallows._term_chain import TermChain, TermPosterior
from skpref.ranking._mallows._term_moves import evaluate
from skpref.ranking._mallows._terms import MAX_WORK, ballot_work

# A field is much larger than the longest ballot if it has over this many times as many
# alternatives, and at least this many more.
_MUCH_LARGER, _MANY_MORE = 1.25, 2


class MallowsEstimator(BayesianModel):
    """A Bayesian Mallows model: noisy copies of one central ranking.

    A ranking at distance d from the centre has probability proportional to ``phi**d``.
    The priors on the centre and on phi are uniform.

    Parameters
    ----------
    distance : {"kendall", "footrule", "spearman", "hamming", "cayley"}, \
            default="kendall"
        What d counts: the reversed pairs, the absolute differences in rank, their
        squares, the alternatives out of place, or the fewest swaps. Kendall takes
        10,000 alternatives and the others 1,000. Spearman takes rankings of up to 20.
    unranked : {"auto", "unknown", "last", "hidden"}, default="auto"
        What NaN means: the voter did not see the alternative (races), or puts it below
        all the ranked ones (elections), or has a full ranking of which the ballot is a
        part (surveys that ask about a subset).
        ``"auto"`` tells an election from a design that shows subsets, and raises an
        error if the ballots leave it open. For a design it takes ``"hidden"`` or, if
        that would take minutes, ``"unknown"``, and then refuses larger fields.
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
        are at most 64 alternatives. With another distance or hidden ranks, a move
        swaps two alternatives or, unless this is ``"swap"``, may shift one. Chains that
        pilot runs find slow get more rounds, and are tempered if that helps.
    step_size : float, default=0.2
        For ``"swap"`` under Kendall distance, the probability of adding another swap
        to a proposal.
    random_state : int, RandomState or Generator, default=None
        The source of randomness.
    n_jobs : int, default=None
        The number of joblib workers for the chains. Draws do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    central_ranking_ : ndarray of shape (n_alternatives,)
        Each alternative's rank, from 1, in the most probable centre found. For full
        ballots, that has the least total distance to them.
    phi_ : float
        The posterior mean of phi given that centre: 0 is unanimity, 1 is noise. If
        hidden ranks are too many to sum out, it and the centre average the draws.
    posterior_ : dict of ndarray
        Draws, with axes (chain, draw, ...), of ``"phi"``, ``"central_ranking"`` and
        ``"distance"``, the total from the centre to what the ballots show, with ties
        broken in its favour.
    proposal_ : str
        The proposal that was used.
    acceptance_rate_ : float
        The share of all proposals accepted after warm-up.
    rhat_ : float
        The worst rank-normalised split R-hat.
    ess_ : float
        The least bulk effective sample size.
    unranked_ : str
        The meaning of NaN that was used: that of `unranked`, or what ``"auto"`` found.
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
        distance: str = "kendall",
        unranked: str = "auto",
        n_iter: int = 1000,
        n_warmup: int = 300,
        n_chains: int = 4,
        proposal: str = "auto",
        step_size: float = 0.2,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.distance = distance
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
        distance: str = "kendall",
        unranked: str = "auto",
        feature_names: Any = None,
    ) -> Self:
        """Make a model with known parameters.

        Parameters
        ----------
        central_ranking : array-like of shape (n_alternatives,)
            The rank of each alternative, with no ties and no NaN.
        phi : float
            The dispersion, from 0 to 1.
        distance : str, default="kendall"
            Any of the estimator's distances.
        unranked : {"auto", "unknown", "last", "hidden"}, default="auto"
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
        model.distance = model._fitted_distance = distance
        model._variant.kind.of(len(ranks))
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
        Variant.of(self.distance, self.unranked)

    def _check_alternatives(self, m: int) -> None:
        variant = Variant.of(self.distance, self.unranked)
        variant.check_alternatives(m)
        super()._check_alternatives(m)
        if self.unranked in ("last", "hidden") and not variant.has_closed_form:
            variant.kind.of(m)

    def _fit_bytes(self, m: int) -> float:
        """Add two tables of all pairs, and one for each chain that runs at once."""
        n_tables = 2 + min(n_workers(self.n_jobs), self.n_chains)
        return super()._fit_bytes(m) + n_tables * 8.0 * m**2

    def _meaning_of_subsets(self, ballots: Ballots, voters: NDArray) -> str:
        variant = Variant.of(self.distance, "hidden")
        return "hidden" if hidden_is_quick(variant, ballots, voters) else "unknown"

    def _check_field(self, size: int) -> None:
        longest = np.flatnonzero(self.length_distribution_)[-1]
        larger = size > _MUCH_LARGER * longest and size >= longest + _MANY_MORE
        if not larger or self.unranked_ != "unknown":
            return
        message = (
            f"This asks about rankings of {size} alternatives, but phi was learned "
            f"from ballots of at most {longest}. With unranked='unknown' it does "
            "not carry over to larger fields, where the model is far too sure. If "
            "each ballot is part of a full ranking, fit with unranked='hidden'; or "
            "use PlackettLuceEstimator."
        )
        if self.unranked == "auto":
            raise ValueError(message)
        warn(message)

    @property
    def _variant(self) -> Variant:
        return Variant.of(self._fitted_distance, self.unranked_)

    def _problem(self, ballots: Ballots, voters: NDArray) -> Problem:
        variant = Variant.of(self.distance, self.unranked_).on(ballots)
        proposal = "swap" if self.proposal == "swap" else "insert"
        return Problem(variant, ballots, voters, proposal, float(self.step_size))

    def _build_chain(
        self, ballots: Ballots, voters: NDArray, rng: Generator, stop: NDArray
    ) -> Chain:
        problem = self._problem(ballots, voters)
        if problem.variant.has_closed_form:
            return PairChain(problem, PairLikelihood(ballots), stop)
        sampled = samples_hidden_ranks(problem.variant, ballots, voters)
        return (HiddenChain if sampled else TermChain)(problem, rng, stop)

    def _estimate(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, seed: int
    ) -> Draws:
        ranks, phi = draws["centre"].copy(), draws["phi"].copy()
        pooled, rng = (np.concatenate(ranks), phi.ravel()), np.random.default_rng(seed)
        best, costs = run_task(_summarise, self._problem(ballots, voters), *pooled, rng)
        self.central_ranking_, self.phi_ = best
        self._fitted_distance = self.distance
        costs = costs.reshape(phi.shape)
        self.posterior_ = {"phi": phi, "central_ranking": ranks, "distance": costs}
        # Chains held in different optima of equal cost differ only in this.
        displacement = np.abs(ranks - self.central_ranking_).sum(axis=-1)
        return Draws(all=np.stack([phi, costs, displacement], axis=-1))

    def _log_likelihoods(self, ballots: Ballots, stop: NDArray) -> NDArray:
        return log_likelihoods(self._variant, self._parameters(None), ballots, stop)

    def _log_marginals(self, ballots: Ballots, stop: NDArray) -> NDArray:
        variant = self._variant._replace(hidden=True)
        return log_likelihoods(variant, self._parameters(None), ballots, stop)

    def _expected_ranks(self, ballots: Ballots, stop: NDArray) -> NDArray:
        return expected_ranks(self._variant.kind, self._parameters(None), ballots, stop)

    def _generate(
        self,
        draw: int | None,
        forms: Ballots,
        picks: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> NDArray:
        model = self._parameters(draw)
        return generate(self._variant, model, forms, picks, rng, stop)

    def _consensus_draws(self) -> NDArray:
        return self.posterior_["central_ranking"].reshape(-1, self.n_features_in_)

    def _parameters(self, draw: int | None) -> Mallows:
        if draw is None:
            return Mallows(self.central_ranking_, self.phi_)
        phi = self.posterior_["phi"].flat[draw]
        return Mallows(self._consensus_draws()[draw], phi)


def _summarise(
    problem: Problem, ranks: NDArray, phi: NDArray, rng: Generator, stop: NDArray
) -> tuple[Mallows, NDArray]:
    """Return the point estimate, and each pooled draw's distance to what is shown."""
    variant, ballots, voters = problem[:3]
    first, inverse = group_rows(ranks.astype(np.int16))
    distinct = ranks[first]
    if variant.kind.by_pairs:
        chain = PairChain(problem, PairLikelihood(ballots), stop)
        totals = centre_costs(chain.counts, distinct, stop)
        if not variant.hidden:
            start = distinct[totals.argmin()].argsort()
            order, given = chain.search(start, THOROUGH, rng, stop)
            return Mallows(order.argsort() + 1, given.phi), totals[inverse]
    else:
        posterior = TermPosterior.of(problem.as_shown())
        totals = evaluate(posterior.target, distinct.argsort(), np.zeros(1), stop)[0]
    distances = totals[inverse]
    if variant.hidden:
        slow_sums = ballot_work(variant, ballots).sum() > MAX_WORK
        if slow_sums and samples_hidden_ranks(variant, ballots, voters):
            # A climb would take too long, so the draws are averaged.
            if variant.kind.is_local:
                centre = ranks_by(-ranks.mean(axis=0))
            else:
                centre = linear_sum_assignment(-rank_probabilities(ranks))[1] + 1
            return Mallows(centre, float(phi.mean())), distances
        posterior = TermPosterior.of(problem)
    nearest = distinct[totals.argsort(kind="stable")]
    return posterior.estimate(nearest, float(logit(np.median(phi))), stop), distances

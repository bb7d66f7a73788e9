"""The Plackett-Luce model: its estimator, its draws and its expected ranks."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.special import expit, log_expit, logsumexp

from skpref._compile import kernel
from skpref._data._ballots import Ballots, fill_forms
from skpref._data._dates import read_drift
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Chain, Sample
from skpref._sampling._draws import Draws
from skpref._validation import check_option, check_real
from skpref.ranking._base import read_log_weights
from skpref.ranking._impute import chooser_places, count_states, impute_each
from skpref.ranking._plackett_luce._damped import (
    DampedDensity,
    DampedStages,
    DampedVoter,
    evaluate_stages,
    with_damping,
)
from skpref.ranking._plackett_luce._likelihood import (
    LuceDensity,
    ballot_logs,
    find_terms,
)
from skpref.ranking._plackett_luce._races import RaceModel
from skpref.ranking._plackett_luce._transfer import TransferChain

_MAX_DAMPING = 10
# A race is scored by the mean of its probabilities under about this many draws.
_N_SCORED = 500
# So many simulated races keep a forecast's standard error within 0.001.
_N_RACES = 250_000


class PlackettLuceEstimator(RaceModel):
    """A Bayesian Plackett-Luce model: each alternative has a weight.

    A voter picks a first choice with probability proportional to its weight, then a
    second from the rest, and so on. The prior on the weights is Dirichlet.

    For races, name the column of dates in `time`. Strengths, which are the log weights,
    then drift, and the back of a field counts for less than the front.

    Parameters
    ----------
    alpha : float, default=1.0
        The Dirichlet concentration. Larger values pull the weights together. With
        `time` the prior is normal instead, and its scale is learned.
    unranked : {"auto", "unknown", "last", "hidden"}, default="auto"
        What NaN means: the voter did not see the alternative (races, surveys), or
        puts it below all the ranked ones (elections), or has a rank for it that was
        not recorded. The last equals the first, and is refused with damping.
        ``"auto"`` tells an election from a design that shows subsets, and raises an
        error if the ballots leave it open. With `time` it is ``"unknown"``.
    time : str or int, default=None
        A column of X with dates or numbers. A strength is then a lasting level plus a
        drift that reverts to it, with learned effects of being new and long absent.
    drift : "auto", float or pair, default="auto"
        With `time`, the drift's standard deviation, or that and its time to revert (in
        days, for dates). Either may be ``"auto"``, to be learned.
    damping : "auto", "learned" or float, default="auto"
        The choice for place j has its log weights multiplied by ``j ** -damping``. At 0
        the model is the plain one. ``"auto"`` is 0 without `time`; with it, it is
        learned but at most 0.75, since more makes upsets too unlikely.
    inference : {"auto", "mcmc", "laplace"}, default="auto"
        With `time`, Metropolis-Hastings or a normal approximation. ``"auto"`` takes the
        former if that needs only seconds. Without `time` there is only the former.
    n_iter : int, default=1000
        The number of draws kept from each chain.
    n_warmup : int, default=300
        The number of iterations that each chain discards first.
    n_chains : int, default=4
        The number of chains, each from its own start.
    proposal : {"auto", "laplace", "hmc", "transfer"}, default="auto"
        ``"laplace"`` proposes from a normal approximation to the posterior, and
        ``"hmc"`` follows the gradient; ``"auto"`` takes the first if no weight has a
        long tail and most would be accepted, else the second. ``"transfer"`` is
        the classic random walk: move a random part of one weight to another, once per
        alternative in each iteration; it takes neither `time` nor `damping`.
    step_size : float, default=None
        For ``"transfer"``, the largest part of a weight to move, up to 1. None tunes
        it during warm-up.
    random_state : int, RandomState or Generator, default=None
        The source of randomness.
    n_jobs : int, default=None
        The number of joblib workers for the chains. Draws do not depend on it.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    weights_ : ndarray of shape (n_alternatives,)
        The posterior mean weights, which sum to 1. With `time`, those of the mean
        strengths at the last date.
    central_ranking_ : ndarray of shape (n_alternatives,)
        Each alternative's rank by weight, from 1.
    posterior_ : dict of ndarray
        Draws, with axes (chain, draw, alternative), of ``"weights"`` and of
        ``"log_weights"``, which cannot underflow, and of a learned ``"damping"``. With
        `time` they are at the last date, beside ``"strengths"``, the effects
        ``"newcomer"`` and ``"absence"``, and whichever vary among ``"prior_scale"``,
        ``"drift_scale"`` and ``"drift_time"``.
    damping_ : float
        The damping, or its posterior mean if it is learned.
    drift_scale_, drift_time_ : float
        The drift's standard deviation, and the time in which it reverts by a factor e
        (in days, for dates). They are 0 and infinite without `time`.
    inference_ : str
        ``"mcmc"`` or ``"laplace"``. The latter runs no chain, so `proposal_` is None,
        and `acceptance_rate_`, `rhat_` and `ess_` are NaN.
    proposal_ : str
        The proposal that was used.
    acceptance_rate_ : float
        The share of all proposals accepted after warm-up.
    n_divergences_ : int
        How many ``"hmc"`` paths blew up after warm-up, and so were rejected.
    rhat_ : float
        The worst rank-normalised split R-hat.
    ess_ : float
        The least bulk effective sample size.
    unranked_ : str
        The meaning of NaN that was used: that of `unranked`, or what ``"auto"`` found.
    length_distribution_ : ndarray of shape (n_alternatives + 1,)
        The share of training ballots that rank 0, 1, 2, ... alternatives.
    n_features_in_ : int
        The number of alternatives, and 1 for any column of times.
    feature_names_in_ : ndarray of str
        Their names, if X had string column names.

    References
    ----------
    W. Benter, "Computer based horse race handicapping and wagering systems: a report",
    in Efficiency of Racetrack Betting Markets, Academic Press, 1994.

    R. D. Luce, "Individual Choice Behavior", Wiley, 1959.

    R. L. Plackett, "The analysis of permutations", Applied Statistics 24, 1975.

    Examples
    --------
    >>> from skpref import PlackettLuceEstimator
    >>> model = PlackettLuceEstimator(random_state=0)
    >>> model.fit([[1, 2], [2, 1]], sample_weight=[800, 200]).weights_.round(2)
    array([0.8, 0.2])
    """

    _PROPOSALS = ("auto", "laplace", "hmc", "transfer")

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        unranked: str = "auto",
        time: Any = None,
        drift: Any = "auto",
        damping: float | str = "auto",
        inference: str = "auto",
        n_iter: int = 1000,
        n_warmup: int = 300,
        n_chains: int = 4,
        proposal: str = "auto",
        step_size: float | None = None,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.alpha = alpha
        self.unranked = unranked
        self.time = time
        self.drift = drift
        self.damping = damping
        self.inference = inference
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
        weights: ArrayLike,
        *,
        damping: float = 0.0,
        unranked: str = "auto",
        feature_names: Any = None,
    ) -> Self:
        """Make a model with known weights.

        Parameters
        ----------
        weights : array-like of shape (n_alternatives,)
            Positive numbers, on any scale.
        damping : float, default=0.0
            How much noisier later places are, from 0 to 10.
        unranked : {"auto", "unknown", "last", "hidden"}, default="auto"
            What NaN means in the ballots to score.
        feature_names : list, default=None
            The alternatives' names. A Series supplies its own.

        Returns
        -------
        estimator
            Ready to `score` and `sample`. Its posterior is this one point.
        """
        logs = read_log_weights(weights)
        model = cls._blank(weights, len(logs), unranked, feature_names)
        model.damping = check_real("damping", damping, 0, _MAX_DAMPING) or "auto"
        model._check_parameters()
        model._set_draws(logs[None, None])
        return model

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_real("alpha", self.alpha, 0, np.inf, ends="()")
        if self.step_size is not None:
            check_real("step_size", self.step_size, 0, 1, ends="(]")
        check_option("inference", self.inference, ["auto", "mcmc", "laplace"])
        read_drift(self.drift, False, False)
        damped, timed = self._fixed_damping() != 0, self.time is not None
        if self.inference == "laplace" and not timed:
            raise ValueError("inference='laplace' needs time. Set it to 'auto'.")
        if self.proposal == "transfer" and (damped or timed):
            raise ValueError(
                "proposal='transfer' takes neither time nor damping. Set it to 'auto'."
            )
        if self.unranked == "hidden" and damped:
            raise ValueError(
                "unranked='hidden' does not say which places a row fills, and damping "
                "depends on them. Set unranked='unknown' or damping=0."
            )

    def _fixed_damping(self) -> float | None:
        """Return the parameter `damping` as a number, or None if it is learned."""
        if not isinstance(self.damping, str):
            return float(check_real("damping", self.damping, 0, _MAX_DAMPING))
        if self.damping not in ("auto", "learned"):
            raise ValueError(
                f"damping must be 'auto', 'learned' or a number; got {self.damping!r}."
            )
        return 0.0 if self.damping == "auto" and self.time is None else None

    def _build_chain(
        self, ballots: Ballots, voters: NDArray, rng: Generator, stop: NDArray
    ) -> Chain:
        density = LuceDensity.of(find_terms(ballots, stop), voters, self.alpha)
        laplace, damping = density.rough_laplace(stop), self._fixed_damping()
        if self.proposal == "transfer":  # It needs no Hessian, only somewhere to start.
            return TransferChain(density, laplace, self.step_size)
        if damping == 0:
            return build_chain(density, laplace.mode, self.proposal, None, rng, stop)
        # The prior is the posterior of no voters.
        few, m = find_terms(ballots.select(np.arange(1)), stop), ballots.n_alternatives
        prior = LuceDensity.of(few, np.zeros(1), self.alpha)
        prior = prior._replace(anchor=density.anchor)
        free = sparse.eye_array(m, format="csr")[:, np.arange(m) != density.anchor]
        stages = DampedStages.of(ballots, voters).merged()
        damped = DampedDensity(stages, free, damping, prior)
        start = np.pad(laplace.mode, (0, int(damping is None)))
        return build_chain(damped, start, self.proposal, None, rng, stop)

    def _to_parameters(self, sample: Sample) -> NDArray:
        return sample.chain.target.to_log_weights(sample.draws)

    def _estimate(
        self, draws: NDArray, ballots: Ballots, voters: NDArray, seed: int
    ) -> Draws:
        self._set_draws(draws)
        return Draws({k: x for k, x in self.posterior_.items() if k != "weights"})

    def _set_draws(self, draws: NDArray) -> None:
        """Take normalised log weights, each row followed by any learned damping."""
        logs, learned = np.dsplit(draws, [self._n_alternatives])
        self._set_weights(logs)
        self.posterior_ |= {"damping": learned[..., 0]} if learned.size else {}
        self.damping_ = float(self._draws.mean("damping", self._fixed_damping()))
        self.drift_scale_, self.drift_time_, self.inference_ = 0.0, np.inf, "mcmc"

    @property
    def _most_ballots(self) -> int:
        return _N_RACES if self.damping_ or self._history else super()._most_ballots

    def _log_likelihoods(self, ballots: Ballots, stop: NDArray) -> NDArray:
        if self.damping_ or self._history:
            stages = DampedStages.of(ballots, np.ones(len(ballots.lengths)), apart=True)
            logs = evaluate_stages(stages, self._points(None), 0, stop)[0]
            return logsumexp(logs, axis=0) - np.log(len(logs))
        return ballot_logs(self._parameters(None), find_terms(ballots, stop), stop)

    def _expected_ranks(self, ballots: Ballots, stop: NDArray) -> NDArray:
        return expected_ranks(self._parameters(None), self.damping_, ballots, stop)

    def _generate(
        self,
        draw: int | None,
        forms: Ballots,
        picks: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> NDArray:
        everyone = np.arange(self._n_alternatives, dtype=np.int16)
        if self.damping_ or self._history:
            voter: Any = DampedVoter(everyone, self._points(draw))
        else:  # Drawn here, since numba takes long to compile an exponential.
            n = len(picks) * len(everyone) if forms.last else forms.lengths[picks].sum()
            times, n_used = rng.standard_exponential(n), np.zeros(1, np.int64)
            voter = _Racer(everyone, self._parameters(draw), times, n_used)
        return fill_forms(voter, forms, picks, rng, stop)

    def _parameters(self, draw: int | None) -> NDArray:
        chosen = self._log_weights if draw is None else self._log_weight_draws()[draw]
        return np.array(chosen)

    def _points(self, draw: int | None) -> NDArray:
        """Return the log weights and damping of a draw, or those that `score` uses."""
        if draw is None and self._history is None:
            return with_damping(self._log_weights[None], self.damping_)
        logs, dampings = self._log_weight_draws(), self.posterior_.get("damping")
        step = 1 + (len(logs) - 1) // _N_SCORED
        rows: Any = slice(None, None, step) if draw is None else [draw]
        own = self.damping_ if dampings is None else dampings.ravel()[rows]
        return with_damping(logs[rows], own)


class _Racer(NamedTuple):
    """Lets each alternative arrive after the next of some exponential `times`."""

    everyone: NDArray
    log_weights: NDArray
    times: NDArray
    n_used: NDArray

    @kernel
    def order(self, items: NDArray, places: NDArray, rng: Generator) -> None:
        keys, n = self.times[self.n_used[0] :], len(items)
        self.n_used[0] += n
        for i in range(n):
            keys[i] = np.log(keys[i]) - self.log_weights[items[i]]
        for i in range(n):
            key, ahead = keys[i], 0
            for j in range(n):
                ahead += keys[j] < key
            places[i] = ahead


def expected_ranks(
    log_weights: NDArray, damping: float, ballots: Ballots, stop: NDArray
) -> NDArray:
    """Return each alternative's expected rank, from 1, for each ballot.

    Each alternative arrives after an exponential time, with its weight as the rate.
    Given a strict order of the shown, the waits between them are exponential too, with
    the total weight of those still to come. That gives every pair's chance of order.
    With ties or damping, the full rankings are summed instead.
    """
    m, ballots = len(log_weights), ballots.with_last_block()
    n_states, everyone = count_states(ballots), np.arange(m, dtype=np.int16)
    voter = DampedVoter(everyone, with_damping(log_weights[None], damping))
    # How many others are expected ahead of each alternative, if nothing is known.
    prior = np.array([expit(log_weights - own).sum() for own in log_weights]) - 0.5

    def solve(row: int, items: NDArray, blocks: NDArray) -> NDArray:
        n_strict = len(items)
        if len(items) == m:  # Those in the last block only come after the others.
            n_strict = np.searchsorted(blocks, blocks[-1])
        tied = blocks[: n_strict + 1] != np.arange(len(blocks))[: n_strict + 1] + 1
        if damping or tied.any():
            return chooser_places(voter, (items, blocks), m, n_states[row], False, stop)
        shown, slots = items[:n_strict], np.arange(n_strict)
        places = prior - expit(log_weights[shown, None] - log_weights).sum(axis=0)
        if len(items) == m:
            places += n_strict
            places[shown] = slots
            return places
        rates = np.logaddexp.accumulate(log_weights[shown][::-1])[::-1]
        ahead = np.exp(log_expit(rates[:, None] - log_weights).cumsum(axis=0))
        places += ahead.sum(axis=0)
        ahead[:, shown] = 1
        places[shown] = slots + (1 - ahead).sum(axis=1)
        return places

    return impute_each(ballots, solve, stop)

"""The contextual Plackett-Luce model: its estimator, draws and expected ranks."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, softmax
from sklearn.utils.validation import check_is_fitted

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._data._columns import label_index
from skpref._parallel import run_task
from skpref._sampling._chain import Sample, SamplerMixin
from skpref._sampling._draws import Draws
from skpref._validation import all_or_nothing, check_option
from skpref.choice._contextual._posterior import (
    check_alternatives,
    check_size,
    contextual_chain,
    log_likelihoods,
    mean_utilities,
    rows_in_use,
    whole_tables,
)
from skpref.choice._contextual._utilities import Effects, table_of
from skpref.choice._model import read_prior_scale
from skpref.ranking._base import WeightModel, read_log_weights
from skpref.ranking._impute import chooser_places, count_states, impute_each, normalise

# Beyond this prior scale, effects are unbounded for every purpose.
_LARGEST_SCALE = 100
# "hidden" would need a sum over all the ways to interleave the unranked.
_UNRANKED = "auto", "unknown", "last"


class ContextualPlackettLuceEstimator(SamplerMixin, WeightModel):
    """Plackett-Luce in which each choice depends on those before it.

    A voter picks one alternative after another, by a softmax over those left. An
    alternative's utility is its bias plus effects of the alternatives already chosen,
    of the last of them, of the stage, and of the ballot's length. With all effects at
    zero this is Plackett-Luce. Use it to generate ballots like the real ones.

    It takes up to 50 alternatives, and tied blocks of up to 8. A block with nothing
    below it may have any size.

    Parameters
    ----------
    prior_scale : float or "auto", default="auto"
        The standard deviation of the normal prior on the effects. ``"auto"`` gives
        each kind of effect the scale under which the data are most probable, so that
        with few voters the model stays close to Plackett-Luce. The scale of the biases
        is always found in that way.
    unranked : {"auto", "unknown", "last"}, default="auto"
        What NaN means: the voter did not see the alternative (races, surveys), or
        puts it below all the ranked ones (elections).
        ``"auto"`` tells an election from a design that shows subsets, and raises an
        error if the ballots leave it open.
    n_iter : int, default=500
        The number of draws kept from each chain.
    n_warmup : int, default=100
        The number of iterations that each chain discards first.
    n_chains : int, default=4
        The number of chains, each from its own start.
    random_state : int, RandomState or Generator, default=None
        The source of randomness.
    n_jobs : int, default=None
        The number of joblib workers for the chains.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    effects_ : dict of ndarray
        The posterior means, which `score` and `sample` use. Columns are the
        alternatives whose utility is raised. Each row has mean zero, and is all zero if
        the ballots cannot tell it from the others. With m alternatives:

        - ``"bias"``, of shape (m,).
        - ``"stage"``, (m, m): a row for each number already chosen, from 0.
        - ``"length"``, (m + 1, m): for each number that the ballot ranks, from 0.
        - ``"chosen"``, ``"chosen_mean"``, (m, m): the rows of the alternatives already
          chosen are summed, and averaged.
        - ``"previous"``, ``"previous_by_stage"``, ``"previous_by_length"``, (m, m): the
          row of the last choice, times 1, stage / m and length / m.
    prior_scales_ : dict of float
        The prior's standard deviation, under the same keys.
    weights_ : ndarray of shape (n_alternatives,)
        Each alternative's overall strength: the softmax of its utility, averaged over
        the training choices. Without effects these are Plackett-Luce's weights.
    central_ranking_ : ndarray of shape (n_alternatives,)
        Each alternative's rank by weight, from 1.
    posterior_ : dict of ndarray
        Draws of ``"weights"``, ``"log_weights"`` and each key of `effects_`, with the
        leading axes (chain, draw).
    proposal_ : str
        ``"laplace"`` (independent proposals) if the posterior is nearly normal, and
        otherwise ``"hmc"``.
    acceptance_rate_ : float
        The share of all proposals accepted after warm-up.
    n_divergences_ : int
        How many paths blew up after warm-up, and so were rejected.
    rhat_ : float
        The worst rank-normalised split R-hat, over all weights and effects.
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
    A. Seshadri, S. Ragain and J. Ugander, "Learning Rich Rankings", NeurIPS 2020.

    Examples
    --------
    Two camps, each of which stays with its own:

    >>> from skpref import ContextualPlackettLuceEstimator
    >>> camps = [[1, 2, 3, 4], [2, 1, 4, 3], [3, 4, 1, 2], [4, 3, 2, 1]]
    >>> model = ContextualPlackettLuceEstimator(random_state=0)
    >>> model.fit(camps, sample_weight=[50] * 4).transfers().round(1)
    second    0    1    2    3
    first
    0       0.0  1.0  0.0  0.0
    1       1.0  0.0  0.0  0.0
    2       0.0  0.0  0.0  1.0
    3       0.0  0.0  1.0  0.0
    """

    def __init__(
        self,
        *,
        prior_scale: float | str = "auto",
        unranked: str = "auto",
        n_iter: int = 500,
        n_warmup: int = 100,
        n_chains: int = 4,
        random_state: Any = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.prior_scale = prior_scale
        self.unranked = unranked
        self.n_iter = n_iter
        self.n_warmup = n_warmup
        self.n_chains = n_chains
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    @all_or_nothing
    def fit(
        self, X: Any, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn the prior's scales, then sample the posterior by Metropolis-Hastings.

        Parameters
        ----------
        X : array-like of shape (n_voters, n_alternatives)
            Ranks: lower is better, equal is a tie, NaN is unranked.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_voters,), default=None
            How many voters each row stands for.

        Returns
        -------
        self
        """
        scale = read_prior_scale(self.prior_scale, _LARGEST_SCALE)
        self._check_sampler_parameters()
        check_option("unranked", self.unranked, _UNRANKED)
        ballots, voters = self._read_training(X, sample_weight, y)
        check_size(ballots)
        rows = rows_in_use(ballots)

        def estimate(sample: Sample) -> Draws:
            posterior, mode = sample.chain.target, sample.chain.laplace.mode
            scales = posterior.prior.scales.tolist()
            self.prior_scales_ = dict(zip(Effects._fields, scales, strict=True))
            utilities = run_task(mean_utilities, posterior, mode, sample.draws)
            log_weights = log_softmax(utilities, axis=-1)
            tables = whole_tables(sample.draws, rows)
            self._set_posterior(log_weights, tables)
            return Draws(log_weights=log_weights, effects=tables)

        build = partial(contextual_chain, ballots, voters, rows, scale)
        n_cells = len(ballots.items) * ballots.n_alternatives
        sample = self._sample(build, estimate, n_cells)
        self._report(sample, "Raise n_iter and n_warmup.")
        return self

    @classmethod
    def from_parameters(
        cls,
        weights: ArrayLike,
        *,
        effects: Mapping[str, ArrayLike] | None = None,
        unranked: str = "auto",
        feature_names: Any = None,
    ) -> Self:
        """Make a model with known weights and effects.

        Parameters
        ----------
        weights : array-like of shape (n_alternatives,)
            Positive numbers, on any scale. Their logarithms are the biases.
        effects : dict of array-like, default=None
            Any of the other keys of `effects_`, in the same shapes, with the
            alternatives in the order of `weights`. The rest are zero.
        unranked : {"auto", "unknown", "last"}, default="auto"
            What NaN means in the ballots to score.
        feature_names : list, default=None
            The alternatives' names. A Series supplies its own.

        Returns
        -------
        estimator
            Ready to `score` and `sample`. Its posterior is this one point.
        """
        check_option("unranked", unranked, _UNRANKED)
        logs = read_log_weights(weights)
        check_alternatives(len(logs))
        model = cls._blank(weights, len(logs), unranked, feature_names)
        table = table_of(logs, effects or {})
        model._set_posterior(logs[None, None], table[None, None])
        return model

    def transfers(self) -> pd.DataFrame:
        """Tabulate where each alternative's voters go next.

        It is the exact distribution under `effects_`, when all alternatives are on
        offer, among the voters who rank at least two.

        Returns
        -------
        DataFrame of shape (n_alternatives, n_alternatives)
            Entry ``[a, b]`` is the probability that b comes second if a came first, so
            rows sum to 1. Labelled by name, or else by column number.
        """
        check_is_fitted(self)
        shares = second_choices(self._effects(None), *self._lengths(at_least=2))
        index = label_index(self._labels, "first")
        return pd.DataFrame(shares, index, index.rename("second"))

    def _set_posterior(self, log_weights: NDArray, tables: NDArray) -> None:
        self._set_weights(log_weights)
        draws = Effects.of(tables)._asdict() | {"bias": tables[..., 0, :]}
        self.posterior_ |= draws
        self.effects_ = {name: x.mean(axis=(0, 1)) for name, x in draws.items()}

    def _effects(self, draw: int | None) -> Effects:
        """Return those of a posterior draw, or the means if None."""
        if draw is None:
            blocks = [self.effects_[name] for name in Effects._fields]
        else:
            place = divmod(draw, self.posterior_["bias"].shape[1])
            blocks = [self.posterior_[name][place] for name in Effects._fields]
        return Effects.of(np.vstack(blocks))

    def _lengths(self, at_least: int) -> tuple[NDArray, NDArray]:
        """Return the training ballots' lengths from `at_least`, and their shares."""
        lengths = at_least + np.flatnonzero(self.length_distribution_[at_least:])
        if not len(lengths):
            return np.array([at_least]), np.ones(1)
        shares = self.length_distribution_[lengths]
        return lengths, shares / shares.sum()

    def _log_likelihoods(self, ballots: Ballots, stop: NDArray) -> NDArray:
        return log_likelihoods(np.vstack(self._effects(None)), ballots, stop)

    def _expected_ranks(self, ballots: Ballots, stop: NDArray) -> NDArray:
        m, ballots = self.n_features_in_, ballots.with_last_block()
        chooser, sizes = _Chooser(self._effects(None)), count_states(ballots)

        def solve(row: int, items: NDArray, blocks: NDArray) -> NDArray:
            return chooser_places(chooser, (items, blocks), m, sizes[row], True, stop)

        return impute_each(ballots, solve, stop)

    def _check_alternatives(self, m: int) -> None:
        check_alternatives(m)
        super()._check_alternatives(m)

    def _fit_bytes(self, m: int) -> float:
        """Count two copies of the draws, each of seven tables of effects."""
        return 2 * 8.0 * self.n_chains * self.n_iter * 7 * m**2

    def _generate(
        self,
        draw: int | None,
        forms: Ballots,
        picks: NDArray,
        rng: Generator,
        stop: NDArray,
    ) -> NDArray:
        voters = picks, forms.lengths[picks]
        return contextual_ballots(self._effects(draw), forms, voters, rng, stop)

    def _generate_for_all_voters(
        self, draw: int, form: Ballots, picks: NDArray, rng: Generator, stop: NDArray
    ) -> NDArray:
        """Fill in a full form, as the voters who would stop earlier would go on."""
        if not self._last:
            return self._generate(draw, form, picks, rng, stop)
        lengths, shares = self._lengths(at_least=1)
        voters = picks, rng.choice(lengths, len(picks), p=shares)
        return contextual_ballots(self._effects(draw), form, voters, rng, stop)


@kernel
def contextual_ballots(
    effects: Effects,
    forms: Ballots,
    voters: tuple[NDArray, NDArray],
    rng: Generator,
    stop: NDArray,
) -> NDArray:
    """Return a rank matrix. `voters` has each row's form, and the length it acts on."""
    m, (picks, lengths) = forms.n_alternatives, voters
    out = np.full((len(picks), m), np.nan)
    left, chosen, odds = np.empty(m, np.int64), np.empty((2, m)), np.empty(m)
    for row in range(len(picks)):
        if stop[0]:
            break
        first, last = forms.starts[picks[row]], forms.starts[picks[row] + 1]
        n_left, previous = m if forms.last else last - first, 0
        for i in range(n_left):
            a = left[i] = i if forms.last else forms.items[first + i]
            chosen[0, a] = effects.bias[0, a] + effects.length[lengths[row], a]
            chosen[1, a] = 0.0
        for stage in range(last - first):
            peak = -np.inf
            for i in range(n_left):
                a = left[i]
                odds[i] = effects.stage[stage, a]
                if stage:
                    chosen[0, a] += effects.chosen[previous, a]
                    chosen[1, a] += effects.chosen_mean[previous, a]
                    change = effects.previous_by_stage[previous, a] * stage
                    change += effects.previous_by_length[previous, a] * lengths[row]
                    odds[i] += effects.previous[previous, a] + change / m
                    odds[i] += chosen[1, a] / stage
                odds[i] += chosen[0, a]
                peak = max(peak, odds[i])
            total = 0.0
            for i in range(n_left):
                total += np.exp(odds[i] - peak)
                odds[i] = total
            target, place = rng.random() * total, 0
            for i in range(n_left - 1):
                place += odds[i] <= target
            previous, n_left = left[place], n_left - 1
            left[place] = left[n_left]
            out[row, previous] = forms.blocks[first + stage]
    return out


def second_choices(effects: Effects, lengths: NDArray, shares: NDArray) -> NDArray:
    """Return the chance of each second choice, given the first, among these lengths."""
    base = effects.bias + effects.length[lengths]
    firsts = log_softmax(base + effects.stage[0], axis=1) + np.log(shares)[:, None]
    after = effects.stage[1] + effects.chosen + effects.chosen_mean + effects.previous
    np.fill_diagonal(after, -np.inf)
    change = effects.previous_by_length * lengths[:, None, None]
    change = (change + effects.previous_by_stage) / len(after)
    seconds = softmax(base[:, None] + after + change, axis=2)
    return np.einsum("la,lab->ab", softmax(firsts, axis=0), seconds)


class _Chooser(NamedTuple):
    """A voter who ranks all the alternatives."""

    effects: Effects

    @kernel
    def log_weights(
        self, placed: NDArray, previous: int, place: int, out: NDArray
    ) -> None:
        effects, m = self.effects, len(out)
        for b in range(m):
            out[b] = effects.bias[0, b] + effects.length[m, b] + effects.stage[place, b]
        if place:
            progress, share = place / m, 1 / place
            for b in range(m):
                out[b] += effects.previous[previous, b]
                out[b] += effects.previous_by_length[previous, b]
                out[b] += effects.previous_by_stage[previous, b] * progress
            for a in range(m):
                for b in range(m if placed[a] else 0):
                    out[b] += effects.chosen[a, b] + effects.chosen_mean[a, b] * share
        normalise(placed, out)

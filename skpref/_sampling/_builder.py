"""From a density to a chain that is ready to run: the one choice of proposals.

Independent draws from the Laplace approximation are up to ten times as efficient as
Hamiltonian paths where the density is nearly normal, and fail where it is not. Two
tests tell which holds. A pilot foretells how often they would be accepted. A probe
looks for long tails, which a pilot misses and in which a long run would stick.
"""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._density import Density, approximate, is_compiled
from skpref._sampling._hamiltonian import Integrator
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._posterior import Posterior, Prior, learn_scales
from skpref._sampling._shrinkage import LOOSE, ShrinkageChain
from skpref._sampling._smooth import TRIES, SmoothChain, expected_acceptance, recentred

# The probe goes this many standard deviations each way, along the widest few axes.
_PROBE_DISTANCE, _N_AXES = 3.0, 24
# There the log density may lie this far above a normal's in any one tail, as that of a
# player with 8 wins in very many contests does, and this far summed over the axes.
_ONE_TAIL, _ALL_TAILS = 1.25, 0.5
# The pilot's size, and the acceptance rates at which one try or two make an iteration.
_PILOT_DRAWS, _ONE_TRY, _TWO_TRIES = 100, 0.7, 0.5
# If only the tails are wrong, one iteration in this many is Hamiltonian. On 690 rows of
# llmfao that is twice as efficient as paths alone.
_PERIOD = 6


def build_chain(
    density: Density,
    start: NDArray,
    proposal: str,
    contrasts: slice | None,
    rng: Generator,
    stop: NDArray,
) -> SmoothChain:
    """Find the mode uphill from `start`, and fit proposals to the density there.

    `proposal` is ``"laplace"`` (independent draws), ``"hmc"`` or ``"auto"``.
    Of the parameters `contrasts`, only differences matter to the likelihood.

    A `Posterior` first has its scales learned, and is then the chain's `target`. If one
    scale is to be sampled, it is the last column of the chain's draws.
    """
    sampled = []
    if isinstance(density, Posterior):
        density, laplace = learn_scales(density, start, stop)
        sampled = [f for f in density.prior.factors if f.learn == "sample"]
    else:
        laplace = approximate(density, start, stop)
    chain = SmoothChain(density, laplace)
    if sampled:
        chain = ShrinkageChain(density, laplace, sampled[0], stop)
    if proposal == "laplace":
        chain.proposal = proposal
        return chain
    long_tails = has_long_tails(density, laplace, stop)
    long_tails = long_tails or _has_funnel(chain, laplace, stop)
    tries = _tries(chain, rng, stop) if proposal == "auto" else None
    if tries and not long_tails:
        chain.proposal, chain.tries = "laplace", tries
        return chain
    width = laplace.metric.widest(contrasts)
    chain.integrator = Integrator.suited_to(width, long_tails)
    # Compiled paths cost less than the calls that alternating takes.
    if tries and not is_compiled(density):
        chain.period = _PERIOD
    return chain


def _tries(chain: SmoothChain, rng: Generator, stop: NDArray) -> int | None:
    """Return how many independent proposals make an iteration, or None if they fail.

    The chain is recentred if that lets them succeed.
    """
    density, at_mode = chain.density, chain.laplace
    rate = expected_acceptance(density, at_mode, _PILOT_DRAWS, rng, stop)
    if rate >= _ONE_TRY:
        return 1
    at_mean = recentred(density, at_mode, rng, stop)
    if expected_acceptance(density, at_mean, _PILOT_DRAWS, rng, stop) < _TWO_TRIES:
        return None
    chain.laplace = at_mean
    return TRIES


def has_long_tails(density: Density, laplace: Laplace, stop: NDArray) -> bool:
    """Tell whether the tails are longer than a normal's, or cannot be probed."""
    metric = laplace.metric
    if not isinstance(metric, ArrayMetric) or metric.root.ndim == 1:
        return True
    widest = np.argsort(-np.linalg.norm(metric.root, axis=0))[:_N_AXES]
    steps = _PROBE_DISTANCE * metric.root[:, widest].T
    points = laplace.mode + np.vstack([np.zeros(len(laplace.mode)), steps, -steps])
    values = density.evaluate(np.ascontiguousarray(points), True, False, stop)[0]
    excess = values[1:] - values[0] + _PROBE_DISTANCE**2 / 2
    # In the sum over both directions skewness cancels, and heavy tails add up.
    return bool(excess.max() > _ONE_TAIL or excess.sum() / 2 > _ALL_TAILS)


def _has_funnel(chain: SmoothChain, laplace: Laplace, stop: NDArray) -> bool:
    """Tell whether long tails appear at a large but plausible value of the scale."""
    if not isinstance(chain, ShrinkageChain) or chain.log_scale_sd <= LOOSE:
        return False
    posterior, widening = chain.target, np.exp(2 * chain.log_scale_sd)
    assert isinstance(posterior, Posterior)
    factors = [
        f._replace(scale=f.scale * widening) if f.learn == "sample" else f
        for f in posterior.prior.factors
    ]
    wide = posterior._replace(prior=Prior(posterior.prior.size, factors))
    return has_long_tails(wide, approximate(wide, laplace.mode, stop), stop)

"""From a density to a chain that is ready to run: the one choice of proposals."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._density import Density, is_compiled
from skpref._sampling._hamiltonian import Integrator
from skpref._sampling._independent import expected_acceptance, recentred
from skpref._sampling._low_rank import compressed
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._mode import approximate
from skpref._sampling._posterior import Posterior, learn_scales
from skpref._sampling._prior import Prior
from skpref._sampling._shrinkage import ShrinkageChain
from skpref._sampling._smooth import TRIES, SmoothChain

# Tails are probed this many standard deviations from the mode, in both directions along
# this many of the widest axes, for how far the log density lies above a normal's.
_PROBE_DISTANCE, _N_AXES = 3.0, 24
# The greatest excess that is allowed in one tail: that of a player who has won 8
# contests out of very many. And that of the sum over the axes, in which skewness
# cancels and many slightly heavy tails add up.
_ONE_TAIL, _ALL_TAILS = 1.25, 0.5
# If a pilot of this size foretells these acceptance rates for independent proposals,
# they are used alone, or in turn with Hamiltonian ones.
_PILOT_DRAWS, _ALONE, _IN_TURN = 100, 0.7, 0.5
# From this share up to the first of those, they are tried again around the mean. Little
# skewness is then left to stick in, so the second share is enough, with repeated tries.
_HOPELESS = 0.3
# In turn, one iteration in this many is Hamiltonian, without and with a funnel.
_PERIOD, _FUNNEL_PERIOD = 6, 2
# A scale is loosely known if its logarithm has a standard deviation above this.
_LOOSE = 0.25


def build_chain(
    density: Density,
    start: NDArray,
    proposal: str,
    contrasts: slice | None,
    rng: Generator,
    stop: NDArray,
) -> SmoothChain:
    """Find the mode uphill from `start`, and fit proposals to the density there.

    `proposal` is ``"laplace"`` (independent draws), ``"hmc"`` or ``"auto"``, which
    takes the former, being several times cheaper, where the density is nearly normal.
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
    weak = proposal != "laplace" and is_weakly_known(density, laplace, stop)
    funnel = False
    if sampled:
        (factor,) = sampled
        chain: SmoothChain = ShrinkageChain(density, laplace, "hmc", factor, stop)
        funnel = _has_funnel(chain, laplace.mode, stop)
        weak |= funnel
    else:
        chain = SmoothChain(density, laplace, "hmc")
    auto = proposal == "auto"
    if proposal == "laplace" or (auto and not weak and _suffices(chain, rng, stop)):
        chain.proposal = "laplace"
        return chain
    chain.laplace = chain.laplace._replace(metric=compressed(chain.laplace.metric))
    chain.prepare(
        Integrator.suited_to(laplace.metric.widest(contrasts), weak), rng, stop
    )
    # Compiled paths cost less than the calls that alternating takes.
    if auto and not is_compiled(density) and _pilot(chain, rng, stop) >= _IN_TURN:
        chain.period = _FUNNEL_PERIOD if funnel else _PERIOD
    return chain


def _has_funnel(chain: SmoothChain, mode: NDArray, stop: NDArray) -> bool:
    """Tell whether long tails appear at a large but plausible value of the scale."""
    posterior, spread = chain.target, np.sqrt(chain.laplace.metric.variances()[-1])
    if spread < _LOOSE:
        return False
    assert isinstance(posterior, Posterior)
    factors = [
        f._replace(scale=f.scale * np.exp(2 * spread)) if f.learn == "sample" else f
        for f in posterior.prior.factors
    ]
    wide = posterior._replace(prior=Prior(len(mode), factors))
    return is_weakly_known(wide, approximate(wide, mode, stop), stop)


def _suffices(chain: SmoothChain, rng: Generator, stop: NDArray) -> bool:
    """Tell whether independent proposals will do, after recentring them if need be."""
    if (share := _pilot(chain, rng, stop)) >= _ALONE or share < _HOPELESS:
        return share >= _ALONE
    at_mode, chain.laplace = (
        chain.laplace,
        recentred(chain.density, chain.laplace, rng, stop),
    )
    if _pilot(chain, rng, stop) >= _IN_TURN:
        chain.tries = TRIES
        return True
    chain.laplace = at_mode
    return False


def _pilot(chain: SmoothChain, rng: Generator, stop: NDArray) -> float:
    """Return the share of independent proposals that the chain would accept."""
    return expected_acceptance(chain.density, chain.laplace, _PILOT_DRAWS, rng, stop)


def is_weakly_known(density: Density, laplace: Laplace, stop: NDArray) -> bool:
    """Tell whether the tails are longer than a normal's, or cannot be probed.

    Independent proposals seldom reach such a tail, so a pilot misses it, and a long
    run sticks there.
    """
    metric = laplace.metric
    if not isinstance(metric, ArrayMetric) or metric.root.ndim == 1:
        return True
    widest = np.argsort(-np.linalg.norm(metric.root, axis=0))[:_N_AXES]
    steps = _PROBE_DISTANCE * metric.root[:, widest].T
    points = laplace.mode + np.vstack([np.zeros(len(laplace.mode)), steps, -steps])
    values = density.evaluate(np.ascontiguousarray(points), True, False, stop)[0]
    excess = values[1:] - values[0] + _PROBE_DISTANCE**2 / 2
    return bool(excess.max() > _ONE_TAIL or excess.sum() / 2 > _ALL_TAILS)

"""From a density to a chain that is ready to run: the one choice of proposals."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from skpref._sampling._density import Density
from skpref._sampling._hamiltonian import Integrator
from skpref._sampling._independent import independent_moves
from skpref._sampling._metric import ArrayMetric, Laplace
from skpref._sampling._mode import approximate
from skpref._sampling._posterior import Posterior, learn_scales
from skpref._sampling._shrinkage import ShrinkageChain
from skpref._sampling._smooth import SmoothChain

# Tails are probed this many standard deviations from the mode, in both directions along
# this many of the widest axes, for how far the log density lies above a normal's.
_PROBE_DISTANCE, _N_AXES = 3.0, 24
# The greatest excess that is allowed in one tail: that of a player who has won 8
# contests out of very many. And that of the sum over the axes, in which skewness
# cancels and many slightly heavy tails add up.
_ONE_TAIL, _ALL_TAILS = 1.25, 0.5
# Independent proposals are kept if a pilot run of this length accepts this share.
_PILOT_LENGTH, _PILOT_ACCEPTANCE = 100, 0.7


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
    if weak:
        proposal = "hmc"
    if sampled:
        (factor,) = sampled
        chain: SmoothChain = ShrinkageChain(density, laplace, proposal, factor, stop)
    else:
        chain = SmoothChain(density, laplace, proposal)
    if proposal == "auto":
        pilot = independent_moves(
            chain.density, chain.laplace, chain.point, _PILOT_LENGTH, rng, stop
        )
        accepted = pilot.acceptance_rate >= _PILOT_ACCEPTANCE
        chain.proposal = "laplace" if accepted else "hmc"
    if chain.proposal == "hmc":
        width = laplace.metric.widest(contrasts)
        chain.prepare(Integrator.suited_to(width, weak), rng, stop)
    return chain


def is_weakly_known(density: Density, laplace: Laplace, stop: NDArray) -> bool:
    """Tell whether the tails are longer than a normal's, or cannot be probed.

    Independent proposals seldom reach such a tail, so a pilot run misses it, and a long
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

"""Building the mixed logit's chain, and naming its draws in the user's units."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import sparse
from scipy.stats import qmc

from skpref._memory import require_memory
from skpref._sampling._builder import build_chain
from skpref._sampling._chain import Chain, Sample
from skpref._sampling._hierarchy import HierarchyChain
from skpref._sampling._population import Hyperprior
from skpref._sampling._posterior import Factor, Posterior, Prior
from skpref.choice._mixed_logit._basis import Basis
from skpref.choice._mixed_logit._panel import Panel
from skpref.choice._mixed_logit._situations import Situations

# An iteration takes the cube of the number of features for each person, if they differ.
MAX_FEATURES, MAX_MIXED_FEATURES = 1000, 100
# So many draws of all people's coefficients are kept as fit in this many numbers.
_KEPT_CELLS, _LEAST_KEPT, _MOST_KEPT = 25_000_000, 100, 1000
# A new person is represented by this many draws, a power of 2 as Sobol points need.
_N_NEW = 2048


class Plan(NamedTuple):
    """The size of a fit. `n_people` is 0 if everyone has the same coefficients."""

    n_rows: int
    n_features: int
    n_people: int
    n_chains: int
    n_iter: int

    @property
    def n_kept(self) -> int:
        """At how many of its iterations each chain keeps everyone's coefficients."""
        total = _KEPT_CELLS // max(self.n_people * self.n_features, 1)
        total = min(max(total, _LEAST_KEPT), _MOST_KEPT)
        return min(math.ceil(total / self.n_chains), self.n_iter)

    def check(self, widest: Any, n_workers: int) -> None:
        """Refuse a fit past the limits. The attribute `widest` has the most levels."""
        n_rows, size, n_people, n_chains, n_iter = self
        if size > (limit := MAX_MIXED_FEATURES if n_people else MAX_FEATURES):
            other = f" ({MAX_FEATURES:,} with random=[])" if n_people else ""
            which = "" if widest is None else f", above all those of {widest!r}"
            raise ValueError(
                f"X has {size:,} features, counting each level of text, which is more "
                f"than the limit of {limit:,}{other}. Drop columns, or merge "
                f"levels{which}."
            )
        # Copies of the table, of each person's curvature, and of the draws.
        cells = n_rows * (5 * size + 15) + n_people * size**2 * (2 + 5 * n_workers)
        cells += n_chains * n_iter * 3 * size * (size if n_people else 1)
        cells += n_chains * self.n_kept * n_people * size
        people = f" from {n_people:,} people" if n_people else ""
        require_memory(
            8.0 * cells,
            f"Fitting {n_rows:,} rows of {size:,} features{people}",
            "Fit on a sample of the people, drop features, or lower n_iter or n_jobs.",
        )

    def build(
        self,
        situations: Situations,
        basis: Basis,
        scale: float,
        rng: Generator,
        stop: NDArray,
    ) -> Chain:
        """Return a chain that is ready to run."""
        size = len(basis.structure)
        if not self.n_people:
            factor = Factor(slice(None), scale, None, sparse.csr_array(basis.structure))
            density = Posterior(situations.pooled(), Prior(size, [factor]))
            return build_chain(density, np.zeros(size), "auto", None, rng, stop)
        prior = Hyperprior(basis.structure / scale**2, scale)
        panel = Panel.of(situations, self.n_people)
        shape = self.n_people, basis.n_random
        return HierarchyChain(panel, shape, prior, self.n_kept, stop)


class Estimates(NamedTuple):
    """Named draws, posterior means, and draws of a new person's coefficients."""

    posterior: dict[str, NDArray]
    covariance: NDArray
    individual: NDArray | None
    population: NDArray

    @classmethod
    def of(cls, sample: Sample, basis: Basis) -> "Estimates":
        """Convert the chains' draws."""
        matrix, r = basis.matrix, basis.n_random
        n_features, size = matrix.shape
        coef = sample.draws[..., :size] @ matrix.T
        n_draws = coef.shape[0] * coef.shape[1]
        picks = np.divmod(np.arange(_N_NEW) * n_draws // _N_NEW, coef.shape[1])
        if sample.latent[0] is None:
            posterior = {"coef": coef, "spread": np.zeros_like(coef)}
            new = coef[picks] if n_draws > _N_NEW else coef.reshape(n_draws, -1)
            return cls(posterior, np.zeros((n_features, n_features)), None, new)

        random = matrix[:, :r]
        covariances = sample.draws[..., size:].reshape(*coef.shape[:2], r, r)
        variances = [((random @ x) * random).sum(axis=2) for x in covariances]
        means, iterations, draws = zip(*sample.latent, strict=True)
        individual = np.empty((len(draws), *draws[0].shape[:2], n_features), np.float32)
        for chain, draw in np.ndindex(individual.shape[:2]):
            individual[chain, draw] = draws[chain][draw] @ matrix.T
        posterior = {
            "coef": coef,
            "spread": np.sqrt(np.maximum(variances, 0)),
            "covariance": random @ covariances[:, iterations[0]] @ random.T,
            "individual_coef": individual,
        }
        normal = qmc.MultivariateNormalQMC(np.zeros(r), seed=sample.seed).random(_N_NEW)
        offsets = [
            np.linalg.cholesky(covariances[chain, draw]) @ z
            for chain, draw, z in zip(*picks, normal, strict=True)
        ]
        covariance = random @ covariances.mean(axis=(0, 1)) @ random.T
        new = coef[picks] + offsets @ random.T
        return cls(posterior, covariance, np.mean(means, axis=0) @ matrix.T, new)

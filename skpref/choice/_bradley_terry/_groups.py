"""What is kept of each player's deviation in each group in which they played."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from skpref._sampling._linear import Spread
from skpref._validation import warn
from skpref.choice._bradley_terry._structure import Structure


class Cells(NamedTuple):
    """Posterior moments, by the key ``player * n_groups + group``.

    `variances`, and `covariances` with the player's overall strength, leave out a shift
    of all who played in the group, of whom there are `sizes`. No contest shows it.
    `overall_variances` has an entry for each player.
    """

    keys: NDArray
    sizes: NDArray
    means: NDArray
    variances: NDArray
    covariances: NDArray
    overall_variances: NDArray

    @classmethod
    def of(cls, model: Structure, mean: NDArray, spread: Spread) -> "Cells":
        """Summarise the posterior of all parameters."""
        blocks, line = model.blocks, model.timeline
        players, groups = np.divmod(model.cells, model.n_groups)
        each = sparse.eye_array(blocks.size, format="csr")
        cells, overall = each[blocks["cells"]], each[blocks["levels"]]
        if line is not None:
            overall += each[np.flatnonzero(np.diff(line.players, append=-1))]
        return cls(
            model.cells,
            np.bincount(groups),
            mean[blocks["cells"]].copy(),
            spread.covariances(cells, cells),
            spread.covariances(cells, overall[players]),
            spread.covariances(overall, overall),
        )

    def find(self, players: NDArray, groups: NDArray) -> NDArray:
        """Return each pair's cell, or -1 if the player has not played in the group."""
        keys = players * len(self.sizes) + groups
        places = self.keys.searchsorted(keys) % len(self.keys)
        known = (self.keys[places] == keys) & (players >= 0) & (groups >= 0)
        return np.where(known, places, -1)


def check_groups(model: Structure) -> None:
    """Warn if the groups cannot show how much strengths vary between them."""
    if model.n_groups == 1:
        fault = "All contests are in one group"
    elif model.n_groups and model.cell_weights.max() <= 1:
        fault = "No player has two contests in the same group"
    else:
        return
    warn(
        f"{fault}, so group_scale_ comes from its prior, and with it the spread of the "
        "strengths and their intervals. Leave group at None, or name another column."
    )

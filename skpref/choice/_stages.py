"""Rankings as choices: a voter picks one alternative after another from those left."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref._data._rows import group_rows
from skpref.choice._logit import Choices, softmax
from skpref.ranking._plackett_luce._likelihood import log_tie, tie_workspace


class Situations(NamedTuple):
    """Where a voter may stand, a row each.

    `ballots` names one ballot that gets there. `chosen` marks the alternatives already
    taken, and `previous` is the last of them: -1 at first, and if it plays no part.
    """

    ballots: NDArray
    chosen: NDArray
    previous: NDArray

    def select(self, rows: NDArray) -> "Situations":
        """Return some of the situations."""
        return Situations(self.ballots[rows], self.chosen[rows], self.previous[rows])


class Stages(NamedTuple):
    """The choices behind some ballots. Option k is alternative k.

    The ballot ``owners[i]`` is known to have made the choice ``cells[i]``. The ballot
    ``tied[i]`` has the i-th result of ``choices.ties``.
    """

    situations: Situations
    choices: Choices
    n_ballots: int
    tied: NDArray
    owners: NDArray
    cells: NDArray

    def log_likelihoods(self, utilities: NDArray) -> NDArray:
        """Score each ballot, given utilities with axes (option, situation)."""
        logs = utilities - softmax(utilities, self.choices.available)[1]
        scores = np.zeros(self.n_ballots)
        np.add.at(scores, self.owners, logs.ravel()[self.cells])
        if self.choices.ties is not None:
            np.add.at(scores, self.tied, self.choices.ties.expect(logs[None])[0][0])
        return scores


def unfold(
    ballots: Ballots, voters: NDArray, kinds: NDArray, offered: NDArray | None = None
) -> Stages:
    """List the choices behind ballots, for utilities that ignore earlier choices.

    `kinds` numbers whatever utilities depend on, such as a voter's features. Ballots of
    one kind share a situation if the same alternatives are left. `offered` marks, by
    (ballot, alternative), those that could be chosen, if not all could.
    """
    blocks, shown = block_matrix(ballots)
    if offered is not None:
        shown &= offered
    sizes = open_blocks(ballots, shown.sum(axis=1))
    owners, above = np.nonzero(sizes)
    rows, above = blocks[owners], above[:, None].astype(np.int16)
    chosen = (rows > 0) & (rows <= above)
    left = shown[owners] & ~chosen
    first, places = group_rows(kinds[owners], left)
    situations = Situations(owners[first], chosen[first], np.full(len(first), -1))
    members, single = rows == above + 1, sizes[sizes > 0] == 1
    cells = members[single].argmax(axis=1) * len(first) + places[single]
    counts = np.bincount(cells, voters[owners[single]], left.shape[1] * len(first))
    tied, ties = owners[~single], None
    if len(tied):
        members, rivals = members[~single], left[~single]
        options = np.argsort(-(members + rivals.astype(np.int8)), kind="stable")
        spans = options.astype(np.int16), members.sum(axis=1), rivals.sum(axis=1)
        ties = LuceTies(*spans, places[~single], voters[tied])
    available = np.ascontiguousarray(left[first].T)
    choices = Choices(counts.reshape(available.shape), available, ties)
    return Stages(situations, choices, len(voters), tied, owners[single], cells)


def block_matrix(ballots: Ballots) -> tuple[NDArray, NDArray]:
    """Return each alternative's block on each ballot, or 0, and what was shown."""
    n = len(ballots.starts) - 1
    blocks = np.zeros((n, ballots.n_alternatives), np.int16)
    blocks[np.repeat(np.arange(n), ballots.lengths), ballots.items] = ballots.blocks
    return blocks, (blocks > 0) | ballots.last


def open_blocks(ballots: Ballots, n_shown: NDArray | None = None) -> NDArray:
    """Return the size of each ballot's blocks, but 0 for one with nothing below it."""
    lengths, m = ballots.lengths, ballots.n_alternatives
    rows = np.repeat(np.arange(len(lengths)), lengths)
    sizes = np.bincount(rows * m + ballots.blocks - 1, minlength=len(lengths) * m)
    sizes = sizes.reshape(-1, m)
    if n_shown is None:
        n_shown = np.full(len(lengths), m) if ballots.last else lengths
    return np.where(sizes.cumsum(axis=1) < n_shown[:, None], sizes, 0)


class LuceTies(NamedTuple):
    """Blocks of any size, each of which beats the rest of its situation's options.

    Row i of `options` lists the ``sizes[i]`` members and then the others that were left
    in ``situations[i]``, which makes ``n_left[i]`` in all.
    """

    options: NDArray
    sizes: NDArray
    n_left: NDArray
    situations: NDArray
    voters: NDArray

    def expect(self, log_shares: NDArray) -> tuple[NDArray, NDArray]:
        """Score the blocks, and return the gradient of their total in `log_shares`."""
        return _score(self, np.ascontiguousarray(log_shares))


@kernel
def _score(ties: LuceTies, log_shares: NDArray) -> tuple[NDArray, NDArray]:
    m, work = log_shares.shape[1], tie_workspace()
    scores = np.empty((len(log_shares), len(ties.sizes)))
    gradients, log_ratios, slopes = np.zeros(log_shares.shape), np.empty(m), np.empty(m)
    for point in range(len(log_shares)):
        logs, gradient = log_shares[point], gradients[point]
        for tie in range(len(ties.sizes)):
            options, size, s = ties.options[tie], ties.sizes[tie], ties.situations[tie]
            peak, total, pull = -np.inf, 0.0, 0.0
            for i in range(size, ties.n_left[tie]):
                peak = max(peak, logs[options[i], s])
            for i in range(size, ties.n_left[tie]):
                total += np.exp(logs[options[i], s] - peak)
            log_rest = peak + np.log(total)
            for i in range(size):
                log_ratios[i] = logs[options[i], s] - log_rest
            scores[point, tie] = log_tie(log_ratios[:size], slopes, work)
            for i in range(size):
                gradient[options[i], s] += ties.voters[tie] * slopes[i]
                pull += ties.voters[tie] * slopes[i]
            for i in range(size, ties.n_left[tie]):
                gradient[options[i], s] -= pull * np.exp(logs[options[i], s] - log_rest)
    return scores, gradients

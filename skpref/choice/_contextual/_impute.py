"""The expected ranking of full length behind a ballot, under the contextual model."""

from typing import NamedTuple

from numpy.typing import NDArray

from skpref._compile import kernel
from skpref._data._ballots import Ballots
from skpref.choice._contextual._effects import Effects
from skpref.ranking._impute import chooser_places, count_states, impute_each, normalise


def expected_ranks(effects: Effects, ballots: Ballots, stop: NDArray) -> NDArray:
    """Return each alternative's expected rank, from 1, for each ballot."""
    m, ballots = ballots.n_alternatives, ballots.with_last_block()
    chooser, n_states = _Chooser(effects), count_states(ballots)

    def solve(row: int, items: NDArray, blocks: NDArray) -> NDArray:
        return chooser_places(chooser, (items, blocks), m, n_states[row], True, stop)

    return impute_each(ballots, solve, stop)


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

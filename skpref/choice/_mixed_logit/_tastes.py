"""What draws of people's coefficients say about choices and markets.

Utilities have the axes (task, option, draw).
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp

from skpref.choice._logit import softmax
from skpref.choice._mixed_logit._coding import Options
from skpref.choice._mixed_logit._panel import exponentiated
from skpref.choice._mixed_logit._table import BEST, WORST, Tasks
from skpref.choice._model import blocks


def shifted(coefs: NDArray, shifts: NDArray, signed: NDArray) -> NDArray:
    """Add to coefficients or, where they are `signed`, to the logs of their sizes."""
    moved = coefs + shifts
    moved[..., signed] = coefs[..., signed] * exponentiated(shifts, signed)[..., signed]
    return moved


class Tastes(NamedTuple):
    """Draws for a new person, by (draw, feature), and by (draw, person, feature).

    The new person has average traits, whose `effects` are by (draw, trait, feature).
    """

    population: NDArray
    individual: NDArray
    people: NDArray
    effects: NDArray
    signed: NDArray

    def chances(self, tasks: Tasks, options: Options, asked: list[int]) -> NDArray:
        """Return each row's chances of the marks 0, 1 and -1, if those are `asked`."""
        chances = np.zeros((len(options.kinds), 3))
        for _, rows, utilities in self._utilities(tasks, options):
            if BEST not in asked:
                chances[rows, WORST] = softmax(-utilities, None)[0].mean(axis=2)
                continue
            shares = softmax(utilities, None)[0]
            chances[rows, BEST] = shares.mean(axis=2)
            if WORST in asked and rows.shape[1] > 1:
                chances[rows, WORST] = _worst_chances(utilities, shares).mean(axis=2)
        chances[:, 0] = np.maximum(1 - chances.sum(axis=1), 0)
        return chances[:-1]

    def log_likelihoods(
        self, tasks: Tasks, options: Options, marks: NDArray
    ) -> NDArray:
        """Return the log of the mean probability of each task's answer."""
        scores = np.empty(len(tasks.examples))
        for some, rows, utilities in self._utilities(tasks, options):
            table = tasks.table(marks, rows)
            logs, asked = np.zeros(utilities[:, 0].shape), (table == BEST).any(axis=1)
            logs[asked] = utilities[table == BEST] - softmax(utilities[asked], None)[1]
            asked = (table == WORST).any(axis=1)
            table, losses = table[asked], -utilities[asked]
            logs[asked] += losses[table == WORST]
            logs[asked] -= softmax(losses, (table != BEST)[..., None])[1]
            scores[some] = logsumexp(logs, axis=1) - np.log(utilities.shape[2])
        return scores

    def draw(self, tasks: Tasks, options: Options, rng: Generator) -> NDArray:
        """Return each row's utility, under one draw for all of a person's tasks."""
        who = tasks.numbers if tasks.person is None else tasks.person.codes
        picks = rng.random(who.max() + 1)[who]
        owners = self._owners(tasks)[tasks.numbers]
        utilities = np.empty(len(who))
        for rows in blocks(len(who), self.population[0].size + self.effects[0].size):
            draws = (picks[rows] * len(self.population)).astype(int)
            traits = tasks.traits[tasks.numbers[rows]]
            shifts = np.einsum("rt,rtf->rf", traits, self.effects[draws])
            coefs = shifted(self.population[draws], shifts, self.signed)
            known = owners[rows] >= 0
            draws = (picks[rows][known] * len(self.individual)).astype(int)
            coefs[known] = self.individual[draws, owners[rows][known]]
            features = options.features[options.kinds[:-1][rows]]
            utilities[rows] = np.einsum("rf,rf->r", features, coefs)
        return utilities

    def _owners(self, tasks: Tasks) -> NDArray:
        return tasks.owners(self.people[: self.individual.shape[1]])

    def _utilities(
        self, tasks: Tasks, options: Options
    ) -> Iterator[tuple[NDArray, NDArray, NDArray]]:
        """Yield a few tasks at a time, with their rows and their utilities."""
        owners, size = self._owners(tasks), self.population.shape[1]
        for numbers, table in tasks.by_size():
            for known, draws in (False, self.population), (True, self.individual):
                places = np.flatnonzero((owners[numbers] >= 0) == known)
                own = known or self.effects.size > 0
                cells = len(draws) * max(table.shape[1], size * own)
                for part in blocks(len(places), cells):
                    some, rows = numbers[places[part]], table[places[part]]
                    coefs = draws[:, owners[some]] if known else draws
                    if own and not known:
                        shifts = tasks.traits[some] @ self.effects
                        coefs = shifted(draws[:, None], shifts, self.signed)
                    coefs = np.moveaxis(coefs, 0, -1)
                    yield some, rows, _features(options, rows) @ coefs


def market_shares(
    crowds: Iterable[tuple[NDArray, NDArray]],
    markets: list[NDArray],
    options: Options,
    sides: NDArray,
    majority: NDArray,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the mean shares of the rows in `markets`, in turn, and draws of them.

    A crowd is a draw of people's coefficients, with two columns of weights: for the
    mean, and for that draw.

    `sides` is 1 or -1 where a kind of option has a feature above or below its fitted
    range. Also mark the features there whose minority, the people without the sign in
    `majority`, decide a share: they are most of those who resist the feature's push, or
    they turn the share's slope around.
    """
    parts = []
    for rows in markets:
        features = _features(options, rows)
        beyond = sides[options.kinds[rows]] * features.any(axis=1, keepdims=True)
        parts.append((features, beyond, np.zeros((2, *beyond.shape))))
    draws, total = [], np.zeros(sum(rows.size for rows in markets))
    for coefs, weights in crowds:
        found = []
        for features, beyond, votes in parts:
            for some in blocks(len(features), features.shape[1] * len(coefs)):
                shares = softmax(features[some] @ coefs.T, None)[0]
                found.append(shares.reshape(-1, len(coefs)) @ weights)
                if beyond[some].any():
                    task, option, feature = at = np.nonzero(beyond[some])
                    own, liking = shares[task, option], (coefs * majority).T[feature]
                    repels = beyond[some][at] * majority[feature] < 0
                    resisting = np.where(repels[:, None], own, 1 - own)
                    votes[0, some][at] += (resisting * np.sign(liking)) @ weights[:, 0]
                    votes[1, some][at] += (liking * own * (1 - own)) @ weights[:, 0]
        mean, draw = np.concatenate(found).T
        total += mean
        draws.append(draw.copy())
    decided = np.any([(votes < 0).any(axis=(0, 1, 2)) for *_, votes in parts], axis=0)
    return total / len(draws), np.array(draws), decided


def _features(options: Options, rows: NDArray) -> NDArray:
    """Return features by (task, option, feature), less a task's first, for accuracy."""
    features = options.features[options.kinds[rows]]
    return features - features[:, :1]


def _worst_chances(utilities: NDArray, best: NDArray) -> NDArray:
    """Sum, over each other option being the best, the chance of then being the worst.

    The case in which the best has the least utility is taken apart. In all others the
    odds of those left sum to at least 1, so nothing cancels.
    """
    least = np.arange(best.shape[1])[:, None] == utilities.argmin(axis=1)[:, None]
    odds = np.exp(utilities.min(axis=1, keepdims=True) - utilities)
    left = odds.sum(axis=1, keepdims=True) - odds
    ratios = np.divide(best, left, out=np.zeros(best.shape), where=~least)
    chances = odds * (ratios.sum(axis=1, keepdims=True) - ratios)
    upset = (best * least).sum(axis=1, keepdims=True)
    return chances + upset * softmax(-utilities, ~least)[0]

"""Draws of people's coefficients, and the choices that they predict.

Utilities have the axes (task, option, draw).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp

from skpref.choice._logit import softmax
from skpref.choice._mixed_logit._coding import Options
from skpref.choice._mixed_logit._tasks import BEST, PASSED, WORST, Tasks
from skpref.choice._model import blocks


class Tastes(NamedTuple):
    """Draws for a new person, by (draw, feature), and by (draw, person, feature)."""

    population: NDArray
    individual: NDArray
    people: NDArray

    def chances(self, tasks: Tasks, options: Options, worst: bool) -> NDArray:
        """Return each row's probabilities of the marks, in columns that marks index."""
        chances = np.zeros((len(options.kinds), 3))
        for _, rows, utilities in self._utilities(tasks, options):
            shares = softmax(utilities, None)[0]
            chances[rows, BEST] = shares.mean(axis=2)
            if worst and rows.shape[1] > 1:
                chances[rows, WORST] = _worst_chances(utilities, shares).mean(axis=2)
        chances[:, PASSED] = np.maximum(1 - chances.sum(axis=1), 0)
        return chances[:-1]

    def log_likelihoods(
        self, tasks: Tasks, options: Options, marks: NDArray
    ) -> NDArray:
        """Return the log of the mean probability of each task's answer."""
        scores = np.empty(len(tasks.examples))
        for some, rows, utilities in self._utilities(tasks, options):
            table = tasks.table(marks, rows)
            logs = utilities[table == BEST] - softmax(utilities, None)[1]
            asked = (table == WORST).any(axis=1)
            table, losses = table[asked], -utilities[asked]
            logs[asked] += losses[table == WORST]
            logs[asked] -= softmax(losses, (table != BEST)[..., None])[1]
            scores[some] = logsumexp(logs, axis=1) - np.log(logs.shape[1])
        return scores

    def draw(self, tasks: Tasks, options: Options, rng: Generator) -> NDArray:
        """Return each row's utility, under one draw for all of a person's tasks."""
        who = tasks.numbers if tasks.person is None else tasks.person.codes
        picks = rng.random(who.max() + 1)[who]
        owners = self._owners(tasks)[tasks.numbers]
        utilities = np.empty(len(who))
        for rows in blocks(len(who), self.population.shape[1]):
            coefs = self.population[(picks[rows] * len(self.population)).astype(int)]
            known = owners[rows] >= 0
            draws = (picks[rows][known] * len(self.individual)).astype(int)
            coefs[known] = self.individual[draws, owners[rows][known]]
            features = options.features[options.kinds[:-1][rows]]
            utilities[rows] = np.einsum("rf,rf->r", features, coefs)
        return utilities

    def shares(
        self, tasks: Tasks, options: Options, weights: NDArray
    ) -> tuple[NDArray, NDArray]:
        """Return each row's mean share among the people, and draws of it.

        The people stand for a population, so each draw also weights them anew, by the
        Bayesian bootstrap (Rubin 1981).
        """
        crowds = self.individual
        if not len(crowds):
            crowds, weights = self.population[:, None], np.ones(1)
        means, rng = np.zeros(len(options.kinds)), np.random.default_rng(0)
        draws = np.empty((len(crowds), len(means)))
        markets = [(rows, _features(options, rows)) for _, rows in tasks.by_size()]
        for crowd, out in zip(crowds, draws, strict=True):
            resampled = weights * rng.standard_exponential(len(weights))
            for rows, features in markets:
                for some in blocks(len(rows), rows.shape[1] * len(crowd)):
                    shares = softmax(features[some] @ crowd.T, None)[0]
                    means[rows[some]] += shares @ weights / weights.sum()
                    out[rows[some]] = shares @ resampled / resampled.sum()
        return means[:-1] / len(crowds), draws[:, :-1]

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
                cells = len(draws) * max(table.shape[1], size * known)
                for part in blocks(len(places), cells):
                    some, rows = numbers[places[part]], table[places[part]]
                    coefs = draws[:, owners[some]] if known else draws
                    yield (
                        some,
                        rows,
                        _features(options, rows) @ np.moveaxis(coefs, 0, -1),
                    )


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


def mark_extremes(tasks: Tasks, liking: NDArray, dislike: NDArray | None) -> NDArray:
    """Mark each task's most liked row as best, and the most disliked other as worst.

    Like `Options`, both end with an entry for the option of saying no.
    """
    marks = np.full(len(liking), PASSED)
    for _, rows in tasks.by_size():
        every = np.arange(len(rows))
        best = liking[rows].argmax(axis=1)
        marks[rows[every, best]] = BEST
        if dislike is not None and rows.shape[1] > 1:
            keys = dislike[rows]
            keys[every, best] = -np.inf
            marks[rows[every, keys.argmax(axis=1)]] = WORST
    return marks[:-1]

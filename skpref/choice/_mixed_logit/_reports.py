"""What the draws of people's coefficients say: choices, shares and tables of effects.

Utilities have the axes (task, option, draw).
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import logsumexp
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import find_column, label_index
from skpref._sampling._draws import summarise
from skpref._validation import check_weights, listing, warn
from skpref.choice._logit import softmax
from skpref.choice._mixed_logit._coding import Coding, Options
from skpref.choice._mixed_logit._table import BEST, WORST, Roles, Tasks
from skpref.choice._model import ChoiceModel, blocks

# Willingness to pay gets a warning unless price lowers utility in this share of draws.
_SURE = 0.975


class SurveyReports(ChoiceModel):
    """The tables of a fitted `MixedLogitClassifier`."""

    features_: NDArray
    coef_: NDArray
    people_: NDArray
    _individual: NDArray
    _population: NDArray
    # `Roles` and `Coding`, as plain tuples, so that pickles name neither.
    _roles: tuple
    _coding: tuple

    @property
    def individual_coef_(self) -> pd.DataFrame:
        """Each person's posterior means, by person and feature."""
        check_is_fitted(self)
        index = label_index(self.people_, "person")
        return pd.DataFrame(self._individual.copy(), index, self._feature_index)

    def summary(self, interval: float = 0.9, *, person: Any = None) -> pd.DataFrame:
        """Tabulate the population's means and spreads, with posterior intervals.

        Parameters
        ----------
        interval : float, default=0.9
            The probability inside each central interval.
        person : label, default=None
            One of `people_`, whose own coefficients are then given instead.

        Returns
        -------
        DataFrame
            ``coef`` and, for the population, ``spread``, the standard deviation among
            people, each with its ``_lower`` and ``_upper``. It is indexed by feature.
        """
        means, draws = self._coefficients(person)
        columns = summarise("coef", draws, interval, means)
        if person is None:
            columns |= summarise("spread", self._draws.pooled("spread"), interval)
        return pd.DataFrame(columns, self._feature_index)

    def shares(
        self, X: Any, interval: float | None = None, *, weights: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Return the share of the people who would choose each product of a market.

        Each person's probabilities are averaged over their draws, and then over people.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_products, n_attributes)
            A row for each product on offer, and one for "none" if people may decline.
            With the column `task`, each of its values is a market of its own.
        interval : float, default=None
            If given, the probability inside a central interval for each share in the
            population that the people are from.
        weights : Series or dict, default=None
            How much each person counts, by label: survey weights, or 1 for the members
            of a segment. Those left out count 0. None means that all count equally.

        Returns
        -------
        Series or DataFrame
            ``share``, indexed as X. With `interval`, a frame that also has
            ``share_lower`` and ``share_upper``.
        """
        check_is_fitted(self)
        market = Roles(*self._roles).as_market(X, Coding(*self._coding).active)
        tasks, options = self._code([column for _, column in market.items()])
        means, draws = self._tastes.shares(tasks, options, self._weigh(weights))
        if interval is None:
            return pd.Series(means, market.index, name="share")
        return pd.DataFrame(summarise("share", draws, interval, means), market.index)

    def willingness_to_pay(
        self, price: Any, interval: float = 0.9, *, person: Any = None
    ) -> pd.DataFrame:
        """Tabulate what a unit of each feature is worth, in the units of the price.

        This is minus the ratio of its mean coefficient to that of price: the surcharge
        at which half of all people prefer to have it. A ratio's mean is unstable, so
        the estimate is the posterior median. A level is compared with the average one.

        Parameters
        ----------
        price : str or int
            The numeric column of X that holds the price, by label or position.
        interval : float, default=0.9
            The probability inside each central interval.
        person : label, default=None
            One of `people_`, whose own coefficients are then used.

        Returns
        -------
        DataFrame
            ``wtp``, ``wtp_lower`` and ``wtp_upper``, indexed by the other features.
        """
        draws = self._coefficients(person)[1]
        roles = Roles(*self._roles)
        name = roles.names[find_column(price, roles.names, "price")]
        is_price = np.array([feature == name for feature in self.features_])
        if not draws[:, is_price].any():
            raise ValueError(
                f"price must name a column of numbers that varies within tasks, but "
                f"{name!r} has no coefficient of its own. Fit with it as numbers."
            )
        costs = -draws[:, is_price]
        if (share := (costs > 0).mean()) < _SURE:
            warn(
                f"A higher {name!r} lowers utility in only {share:.0%} of the draws, "
                "so willingness to pay means little. Check that it is the price; if "
                "so, more tasks are needed, or leave it out of random."
            )
        ratios = draws[:, ~is_price] / costs
        columns = summarise("wtp", ratios, interval, np.median(ratios, axis=0))
        return pd.DataFrame(columns, self._feature_index[~is_price])

    @property
    def _feature_index(self) -> pd.Index:
        return label_index(self.features_, "feature")

    @property
    def _tastes(self) -> "Tastes":
        individual = np.empty((0, 0, len(self.features_)))
        if "individual_coef" in self.posterior_:
            individual = self._draws.pooled("individual_coef")
        return Tastes(self._population, individual, self.people_)

    def _code(self, columns: list) -> tuple[Tasks, Options]:
        """Read the columns of new data as those of the training data were."""
        roles, coding = Roles(*self._roles), Coding(*self._coding)
        tasks = roles.tasks(columns)
        return tasks, coding.code(coding.read([columns[i] for i in roles.attributes]))

    def _places(self, labels: Any, parameter: str) -> list[int]:
        """Return the places of some people in `people_`."""
        places = {label: place for place, label in enumerate(self.people_.tolist())}
        if unknown := [label for label in labels if label not in places]:
            raise ValueError(
                f"{parameter} names {listing(unknown)}, but the people in fit were "
                f"{listing(self.people_) or 'not named'}."
            )
        return [places[label] for label in labels]

    def _coefficients(self, person: Any) -> tuple[NDArray, NDArray]:
        """Return the means and the draws of a person's, or else the population's."""
        check_is_fitted(self)
        if person is not None:
            (place,) = self._places([person], "person")
            if len(draws := self._tastes.individual):
                return self._individual[place], draws[:, place].astype(np.float64)
        return self.coef_, self._draws.pooled("coef")

    def _weigh(self, weights: Any) -> NDArray:
        """Return a weight for each of `people_`."""
        if weights is None:
            return np.ones(len(self.people_))
        if not isinstance(weights, pd.Series | dict):
            raise TypeError(
                "weights must be a Series or a dict that gives people their weights by "
                f"label; got {type(weights).__name__}."
            )
        if len(dict(weights.items())) < len(weights):
            raise ValueError("weights names a person twice. Give one weight for each.")
        values = check_weights([x for _, x in weights.items()], len(weights), "weights")
        places = self._places(weights.keys(), "weights")
        return np.bincount(places, values, len(self.people_))


class Tastes(NamedTuple):
    """Draws for a new person, by (draw, feature), and by (draw, person, feature)."""

    population: NDArray
    individual: NDArray
    people: NDArray

    def chances(self, tasks: Tasks, options: Options, worst: bool) -> NDArray:
        """Return each row's chances of the marks 0, 1 and -1, in those columns."""
        chances = np.zeros((len(options.kinds), 3))
        for _, rows, utilities in self._utilities(tasks, options):
            shares = softmax(utilities, None)[0]
            chances[rows, BEST] = shares.mean(axis=2)
            if worst and rows.shape[1] > 1:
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
                    coefs = np.moveaxis(coefs, 0, -1)
                    yield some, rows, _features(options, rows) @ coefs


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

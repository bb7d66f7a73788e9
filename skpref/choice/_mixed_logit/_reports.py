"""The tables of a fitted mixed logit: effects, shares and willingness to pay."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from skpref._data._columns import find_column, label_index
from skpref._data._rows import group_rows
from skpref._sampling._draws import Draws, summarise
from skpref._validation import check_weights, listing, warn
from skpref.choice._mixed_logit._coding import Coding, Options
from skpref.choice._mixed_logit._posterior import MOST_AVERAGED
from skpref.choice._mixed_logit._table import Roles, Tasks
from skpref.choice._mixed_logit._tastes import Tastes, market_shares, shifted
from skpref.choice._mixed_logit._traits import Traits
from skpref.choice._model import ChoiceModel

# Willingness to pay gets a warning unless price lowers utility in this share of draws.
_SURE = 0.975
# A median is taken over so many new people for each one in fit, and at least so many.
_NEW_PER_PERSON, _LEAST_NEW = 4, 2000


class SurveyReports(ChoiceModel):
    """The tables of a fitted `MixedLogitClassifier`."""

    features_: NDArray
    traits_: NDArray
    coef_: NDArray
    covariance_: NDArray
    people_: NDArray
    population_posterior_: dict[str, NDArray]
    _individual: NDArray
    _population: NDArray
    _signed: NDArray
    # Each feature's least and greatest value in fit. If NaN, minorities are not judged.
    _ranges: NDArray
    # `Roles`, `Coding` and `Traits`, as plain tuples, so that pickles name none.
    _roles: tuple
    _coding: tuple
    _traits: tuple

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
            By feature, ``coef`` and, for the population, ``spread``, each with its
            ``_lower`` and ``_upper``; and ``minority``, the share of people whose
            coefficient has the rarer sign. Further rows, such as ``"time:income"``,
            hold in ``coef`` what a unit of a trait adds to a coefficient or, as in
            ``"log|price|:income"``, to the log of the size of one in `signs`.
        """
        means, draws = self._coefficients(person)
        columns = summarise("coef", draws, interval, means)
        if person is not None:
            return pd.DataFrame(columns, self._feature_index)
        columns |= summarise("spread", self._draws.pooled("spread"), interval)
        if not np.isnan(self._ranges).any():
            signs = [w[:, 0] @ [x > 0, x < 0] for x, w in self._crowds()]
            columns["minority"] = np.min(signs, axis=1).mean(axis=0)
        table = pd.DataFrame(columns, self._feature_index)
        if not len(self.traits_):
            return table
        effects = self._draws.pooled("trait_coef")
        pairs = zip(self.features_, self._signed, strict=True)
        names = [f"log|{name}|" if signed else name for name, signed in pairs]
        index = pd.Index([f"{x}:{t}" for t in self.traits_ for x in names])
        rows = summarise("coef", effects.reshape(-1, len(index)), interval)
        return pd.concat([table, pd.DataFrame(rows, index.rename("feature"))])

    def shares(
        self, X: Any, interval: float | None = None, *, weights: Any = None
    ) -> pd.Series | pd.DataFrame:
        """Return the share of the people who would choose each product of a market.

        Each person's probabilities are averaged over their draws, and then over people.
        A market is refused if a feature lies outside its fitted range, and the people
        of its minority sign decide a share.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_products, n_attributes)
            A row for each product on offer, and one for "none" if people may decline.
            With the column `task`, each of its values is a market of its own. With
            columns of `traits`, the shares are those among people who have them.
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
        roles, traits = Roles(*self._roles), Traits(*self._traits)
        market, given = roles.as_market(X, Coding(*self._coding).active)
        columns = [column for _, column in market.items()]
        tasks, options = self._code(columns)
        named = {roles.names[i]: columns[i] for i in given}
        segments = traits.read(named, tasks._replace(person=None), strict=True)
        first, places = group_rows(0 * tasks.examples, *np.nan_to_num(segments).T)

        low, high = self._ranges
        sides = 1 * (options.features > high) - (options.features < low)
        differs = (self.covariance_.diagonal() > 0) | (len(self.traits_) > 0)
        sides *= np.outer(options.is_product, differs & ~self._signed)
        parts, majority = [], np.sign(self.coef_)
        for place, segment in enumerate(segments[first]):
            markets = [rows[places[some] == place] for some, rows in tasks.by_size()]
            crowds = self._crowds(segment if given else None, weights)
            *found, decided = market_shares(crowds, markets, options, sides, majority)
            if decided.any():
                raise self._minority_error(decided.argmax())
            parts.append((np.concatenate(markets, axis=None), *found))
        rows, means, draws = map(np.hstack, zip(*parts, strict=True))
        order = rows.argsort()[rows.size - len(market) :]  # Saying no has the row -1.
        means, draws = means[order], draws[:, order]
        if interval is None:
            return pd.Series(means, market.index, name="share")
        return pd.DataFrame(summarise("share", draws, interval, means), market.index)

    def willingness_to_pay(
        self,
        price: Any,
        interval: float = 0.9,
        *,
        person: Any = None,
        traits: Any = None,
    ) -> pd.DataFrame:
        """Tabulate what a unit of each feature is worth, in the units of the price.

        This is the surcharge at which half of all people prefer to have it: minus the
        ratio of its coefficient to that of price or, if the price is in `signs`, the
        median of the people's own ratios. A ratio may have no mean, so the estimate is
        the posterior median. A level is compared with the average one.

        Parameters
        ----------
        price : str or int
            The numeric column of X that holds the price, by label or position.
        interval : float, default=0.9
            The probability inside each central interval.
        person : label, default=None
            One of `people_`, whose own coefficients are then used.
        traits : dict, default=None
            A segment, such as ``{"business": 1}``, whose people are then used. Traits
            that it leaves out are as they tend to be among such people.

        Returns
        -------
        DataFrame
            ``wtp``, ``wtp_lower`` and ``wtp_upper``, indexed by the other features.
        """
        check_is_fitted(self)
        if person is not None and traits is not None:
            raise ValueError("Pass person or traits, but not both.")
        segment = None if traits is None else self._segment(traits)
        draws = self._coefficients(person, segment)[1]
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
                "so, more tasks are needed, or give its sign in signs."
            )
        ratios = draws[:, ~is_price] / costs
        differ = self.covariance_.any() or len(self.traits_)
        if person is None and differ and self._signed[is_price].any():
            own = (x[~is_price] / -x[is_price] for x in self._new_people(segment))
            ratios = np.array([np.median(x, axis=1) for x in own])
        columns = summarise("wtp", ratios, interval, np.median(ratios, axis=0))
        return pd.DataFrame(columns, self._feature_index[~is_price])

    @property
    def _feature_index(self) -> pd.Index:
        return label_index(self.features_, "feature")

    @property
    def _draws(self) -> Draws:
        return Draws(self.population_posterior_)

    @property
    def _thinned(self) -> Draws:
        step = 1 + (self.posterior_["coef"][..., 0].size - 1) // MOST_AVERAGED
        step = step if "individual_coef" in self.posterior_ else 1
        return Draws({name: x[:, ::step] for name, x in self.posterior_.items()})

    @property
    def _tastes(self) -> Tastes:
        individual = np.empty((0, 0, len(self.features_)))
        if "individual_coef" in self._thinned:
            individual = self._thinned.pooled("individual_coef")
        effects, n = _effects(self._draws), len(self._population)
        effects = effects[np.arange(n) * len(effects) // n]
        return Tastes(self._population, individual, self.people_, effects, self._signed)

    def _crowds(
        self, segment: NDArray | None = None, weights: Any = None
    ) -> Iterator[tuple[NDArray, NDArray]]:
        """Yield draws of the people in fit, or of them as members of a segment.

        With each come their weights. The people stand for a population, so a second
        column weights them anew, by the Bayesian bootstrap (Rubin 1981).
        """
        tastes, traits = self._tastes, Traits(*self._traits)
        counts, weights = traits.counts, self._weigh(weights)
        moves, draws, effects = traits.moves(segment), tastes.individual, tastes.effects
        if len(draws):
            effects = _effects(self._thinned)
        else:
            draws, moves = tastes.population[:, None], traits.people + moves
            if not len(self.traits_):  # All are alike.
                moves, counts, weights = moves[:1], counts[:1], 1.0
        rng, move = np.random.default_rng(0), moves.any() or len(moves) > draws.shape[1]
        for coefs, effect in zip(draws, effects, strict=True):
            coefs = shifted(coefs, moves @ effect, self._signed) if move else coefs
            both = weights * np.array([counts, rng.standard_gamma(counts)])
            yield coefs, both.T / both.sum(axis=1)

    def _new_people(self, segment: NDArray | None) -> Iterator[NDArray]:
        """Yield, by (feature, person), many people from each draw of the population."""
        traits, rng = Traits(*self._traits), np.random.default_rng(0)
        n = max(_NEW_PER_PERSON * len(self.people_), _LEAST_NEW)
        totals = traits.counts.cumsum() / traits.counts.sum()
        people = traits.people + traits.moves(segment)
        people = people[totals.searchsorted((np.arange(n) + 0.5) / n)]
        coefs, effects = self._thinned.pooled("coef"), _effects(self._thinned)
        units = np.sqrt(self.covariance_.diagonal())
        squares = np.outer(units, units) + np.finfo(float).tiny
        # The covariance is singular, and in units of any size.
        scaled = self._thinned.pooled("covariance") / squares if units.any() else ()
        for draw in range(len(coefs)):
            shifts = people @ effects[draw]
            if len(scaled):
                normal = rng.multivariate_normal(0 * units, scaled[draw], n, "ignore")
                shifts += normal * units
            yield shifted(coefs[draw], shifts, self._signed).T

    def _segment(self, traits: Any) -> NDArray:
        """Return the coded traits that a mapping gives, and NaN for the others."""
        known = Traits(*self._traits)
        if not isinstance(traits, Mapping | pd.Series) or any(
            name not in list(known.names) or np.ndim(x) for name, x in traits.items()
        ):
            raise ValueError(
                f"traits must map traits to one value each; got {traits!r}, and those "
                f"in fit were {listing(known.names) or 'none'}."
            )
        columns = {name: pd.Series([x]) for name, x in traits.items()}
        return known.read(columns, Tasks.of(None, None, 1), strict=True)[0]

    def _minority_error(self, feature: Any) -> ValueError:
        name, sign = self.features_[feature], int(np.sign(self.coef_[feature]))
        low, high = self._ranges[:, feature]
        return ValueError(
            f"{name!r} lies outside its fitted range of {low:g} to {high:g}, where the "
            "shares are decided by the minority who are fitted as "
            f"{'liking' if sign < 0 else 'disliking'} more of it. If nobody does, fit "
            f"with signs={{{name!r}: {sign}}}. If some really do, stay within the "
            "range, or average predict_proba over people."
        )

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

    def _coefficients(
        self, person: Any, segment: NDArray | None = None
    ) -> tuple[NDArray, NDArray]:
        """Return the means and draws of a person's, a segment's or the population's."""
        check_is_fitted(self)
        traits, draws = Traits(*self._traits), self._draws.pooled("coef")
        if person is not None:
            (place,) = self._places([person], "person")
            if len(own := self._tastes.individual):
                return self._individual[place], own[:, place].astype(np.float64)
            shifts = traits.people[place] @ _effects(self._draws)
            return self._individual[place], shifted(draws, shifts, self._signed)
        if segment is not None:
            typical = np.average(traits.moves(segment), 0, traits.counts)
            draws = shifted(draws, typical @ _effects(self._draws), self._signed)
            return draws.mean(axis=0), draws
        return self.coef_, draws

    def _weigh(self, weights: Any) -> NDArray | float:
        """Return a weight for each of `people_`, or one for all."""
        if weights is None:
            return 1.0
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


def _effects(draws: Draws) -> NDArray:
    """Return the traits' effects, by (draw, trait, feature)."""
    if "trait_coef" in draws:
        return draws.pooled("trait_coef")
    return draws.pooled("coef")[:, None][:, :0]

"""How estimators are pickled, and how `_upgrades` gets to see the old ones."""

import inspect
from collections.abc import Callable
from typing import Any

from packaging.version import Version
from sklearn.base import BaseEstimator

import skpref
from skpref._validation import warn

Step = Callable[[Any], None]
_RELEASE_KEY = "_skpref_version"
# The only release whose pickles do not say which release wrote them.
_FIRST_RELEASE = "0.1.0"
# How models behaved before they had these parameters. For any other parameter that a
# pickle lacks, that is still the default.
_FORMER_VALUES: dict[str, Any] = {"supervised": False}
_STEPS: list[tuple[Version, tuple[type, ...], Step]] = []


def upgrade(release: str, *classes: type) -> Callable[[Step], Step]:
    """Register a step that brings fitted `classes` from before `release` up to it."""

    def register(step: Step) -> Step:
        _STEPS.append((Version(release), classes, step))
        _STEPS.sort(key=lambda entry: entry[0])
        return step

    return register


class StoredEstimator(BaseEstimator):
    """The base of every estimator, which keeps old pickles whole."""

    def __reduce_ex__(self, protocol: Any) -> Any:
        """Store the class by its public name, so that its module is free to move."""
        name = type(self).__name__
        if getattr(skpref, name, None) is type(self):
            return skpref._blank, (name,), self.__getstate__()
        return super().__reduce_ex__(protocol)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {_RELEASE_KEY: skpref.__version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        state = {
            p.name: _FORMER_VALUES.get(p.name, p.default)
            for p in parameters
            if p.default is not p.empty
        } | state
        stored = Version(Version(state.pop(_RELEASE_KEY, _FIRST_RELEASE)).public)
        super().__setstate__(state)
        if stored > Version(Version(skpref.__version__).public):
            warn(
                f"This {type(self).__name__} was stored by skpref {stored}, and may "
                f"answer wrongly in the older {skpref.__version__}. Upgrade skpref."
            )
        if any(name.endswith("_") for name in state):
            for release, classes, step in _STEPS:
                # A pre-release counts as the release that it leads to.
                if Version(stored.base_version) < release and isinstance(self, classes):
                    step(self)

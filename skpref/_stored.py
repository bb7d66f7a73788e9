"""How an estimator that an earlier release pickled becomes one of this release."""

import inspect
from typing import Any

from packaging.version import Version
from sklearn.base import BaseEstimator

import skpref
from skpref._validation import warn

Release = tuple[int, ...]
_RELEASE_KEY = "_skpref_version"
# The only release whose pickles do not say which release wrote them.
_FIRST_RELEASE = "0.1.0"


class StoredEstimator(BaseEstimator):
    """The base of every estimator, which keeps old pickles whole.

    A parameter that a pickle lacks gets its default, so a new parameter's default
    must mean the old behaviour. Changes to fitted state go in `_migrate`.
    """

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {_RELEASE_KEY: skpref.__version__}

    def __setstate__(self, state: dict[str, Any]) -> None:
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        state = defaults | state
        written_by = state.pop(_RELEASE_KEY, _FIRST_RELEASE)
        super().__setstate__(state)
        stored, current = _public(written_by), _public(skpref.__version__)
        if _release(stored) < _release(current):
            self._migrate(_release(stored))
        elif stored > current:
            warn(
                f"This {type(self).__name__} was stored by skpref {written_by}, and "
                f"may answer wrongly in the older {skpref.__version__}. Upgrade skpref."
            )

    def _migrate(self, release: Release) -> None:
        """Update the attributes that an earlier `release` set; it may be unfitted."""


def _public(version: str) -> Version:
    """Drop a local label such as ``+ubuntu1``, which does not order versions."""
    return Version(Version(version).public)


def _release(version: Version) -> Release:
    """Return three numbers. A pre-release counts as the release that it leads to."""
    return version.major, version.minor, version.micro

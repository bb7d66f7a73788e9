"""Upgrades of stored models. No other code knows which release made a model."""

from skpref._upgrades import _ballots, _choices, _contests, _documents  # noqa: F401

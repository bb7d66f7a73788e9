import copy
import pickle

import pytest

import skpref
from skpref import OrderingEncoder

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def load(monkeypatch):
    """Store under one version and load under another; return what was migrated."""

    def load(stored, current):
        seen = []
        monkeypatch.setattr(OrderingEncoder, "_migrate", lambda _, r: seen.append(r))
        monkeypatch.setattr(skpref, "__version__", stored)
        data = pickle.dumps(OrderingEncoder(alternatives=["a"]))
        monkeypatch.setattr(skpref, "__version__", current)
        assert copy.deepcopy(pickle.loads(data)).alternatives == ["a"]
        return seen

    return load


@pytest.mark.parametrize("version", ["0.3.0rc1", "0.3.0.dev0", "1.0", "0.3.0+local"])
def test_any_version_loads_its_own_and_migrates_older_ones(version, load):
    assert load(version, version) == []
    assert load("0.2.0", version) == [(0, 2, 0)]


@pytest.mark.parametrize(
    ("stored", "current", "migrated"),
    [
        ("0.3.0rc1", "0.3.0", []),
        ("0.3.0+local", "0.3.0", []),
        ("1.0.0", "1.0", []),
        ("0.3.0rc1", "0.10.0", [(0, 3, 0)]),
        ("1.0", "1.0.1", [(1, 0, 0)]),
    ],
)
def test_migration_is_by_three_numbers(stored, current, migrated, load):
    assert load(stored, current) == migrated


@pytest.mark.parametrize("stored", ["0.3.0rc2", "0.3.0", "0.10.dev0"])
def test_a_later_version_warns(stored, load):
    with pytest.warns(UserWarning, match=f"stored by skpref {stored},"):
        assert load(stored, "0.3.0rc1") == []

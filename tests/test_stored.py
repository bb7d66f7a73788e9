import copy
import pickle

import pytest

import skpref
from skpref import OrderingEncoder, _stored

pytestmark = pytest.mark.filterwarnings("error")


class Subclass(OrderingEncoder):
    pass


@pytest.fixture
def load(monkeypatch):
    """Store under one version and load under another; return the steps that ran."""
    seen = []
    monkeypatch.setattr(_stored, "_STEPS", [])
    for release in "0.10", "0.3", "1.0.1":
        _stored.upgrade(release, OrderingEncoder)(lambda _, r=release: seen.append(r))
    _stored.upgrade("0.3", Subclass)(seen.append)

    def load(stored, current, fit=True):
        model = OrderingEncoder(alternatives=["a"])
        monkeypatch.setattr(skpref, "__version__", stored)
        data = pickle.dumps(model.fit([["a"]]) if fit else model)
        monkeypatch.setattr(skpref, "__version__", current)
        assert pickle.loads(data).alternatives == ["a"]
        return seen

    return load


@pytest.mark.parametrize(
    ("stored", "steps"),
    [
        ("0.2.0", ["0.3", "0.10", "1.0.1"]),
        ("0.3.0rc1", ["0.10", "1.0.1"]),
        ("0.3.0.dev0", ["0.10", "1.0.1"]),
        ("0.3.0+local", ["0.10", "1.0.1"]),
        ("1.0", ["1.0.1"]),
        ("1.0.1", []),
        ("1.0.1+local", []),
    ],
)
def test_the_steps_of_later_releases_run_in_order(stored, steps, load):
    assert load(stored, "1.0.1") == steps


def test_an_unfitted_model_needs_no_step(load):
    assert load("0.2.0", "1.0.1", fit=False) == []


@pytest.mark.parametrize("stored", ["2.0rc2", "2.0", "2.10.dev0"])
def test_a_later_version_warns(stored, load):
    with pytest.warns(UserWarning, match=f"stored by skpref {stored},.*Upgrade"):
        assert load(stored, "2.0rc1") == []


def test_a_users_subclass_keeps_its_class():
    assert type(copy.deepcopy(Subclass())) is Subclass

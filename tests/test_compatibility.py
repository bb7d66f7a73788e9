import copy
import inspect
import pickle
import re

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from stored import make

import skpref

CLASSES = {name for name in skpref.__all__ if name[0].isupper()}
PICKLES = sorted(make.HERE.glob("*.pickle"))
each_release = pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.stem)
pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.InconsistentVersionWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
)


def parse(line):
    name, parameters = line.split("(", 1)
    signature = inspect.signature(eval(f"lambda {parameters[:-1]}: None"))
    return name, list(signature.parameters.values())


def breaks(old, new):
    """Tell whether some call with the parameters `old` means something else now."""
    positional = [p for p in old if p.kind is p.POSITIONAL_OR_KEYWORD]
    if [p.name for p in new[: len(positional)]] != [p.name for p in positional]:
        return True
    current = {p.name: p for p in new}
    for p in old:
        now = current.pop(p.name, None)
        if now is None or now.kind > p.kind or p.default not in (p.empty, now.default):
            return True
    return any(p.default is p.empty for p in current.values())


def test_no_recorded_signature_is_broken():
    current = dict(map(parse, make.signatures()))
    for line in (make.HERE / "signatures.txt").read_text().splitlines():
        name, old = parse(line)
        assert name in current and not breaks(old, current[name]), line


@pytest.mark.parametrize(
    ("new", "broken"),
    [
        ("f(a, b=1, d=0, *, e=0, c=2)", False),
        ("f(a=0, b=1, c=2)", False),
        ("f(a, b=1)", True),
        ("f(a, d=0, b=1, *, c=2)", True),
        ("f(a, *, b=1, c=2)", True),
        ("f(a, b=1, *, c=3)", True),
        ("f(a, b=1, *, c=2, d)", True),
    ],
)
def test_additions_pass_and_removals_do_not(new, broken):
    assert breaks(parse("f(a, b=1, *, c=2)")[1], parse(new)[1]) == broken


@each_release
def test_stored_estimators_give_the_same_results(path):
    for model, X, expected in pickle.loads(path.read_bytes()):
        for twin in model, pickle.loads(pickle.dumps(model)):
            found = make.results(twin, make.as_input(X))
            for name in expected:
                assert_allclose(found[name], expected[name], atol=1e-12, err_msg=name)


@each_release
def test_stored_estimators_can_be_shown_cloned_and_refitted(path):
    for model, X, _ in pickle.loads(path.read_bytes()):
        parameters = inspect.signature(type(model)).parameters
        assert set(model.get_params(deep=False)) == set(parameters)
        fresh, X = clone(model), make.as_input(X)
        assert repr(fresh) == repr(model)
        data = make.training_data(model, X)
        if getattr(model, "warm_start", False):  # Its refit is meant to remember.
            model.fit(*data).set_params(warm_start=False)
        found, expected = (make.results(m.fit(*data), X) for m in (model, fresh))
        for name in expected:
            assert_allclose(found[name], expected[name], atol=1e-12, err_msg=name)


@pytest.fixture(scope="module")
def fitted():
    return make.fitted()


def test_every_estimator_of_a_stored_release_is_stored(fitted):
    stored = {type(case[0]).__name__ for case in pickle.loads(PICKLES[-1].read_bytes())}
    if PICKLES[-1].stem == f"estimators-{skpref.__version__}":
        assert stored == CLASSES
    assert {type(model).__name__ for model, _ in fitted} == CLASSES >= stored


def test_new_pickles_name_no_private_module(fitted):
    for model, _ in fitted:
        modules = re.findall(rb"c(skpref[\w.]*)\n", pickle.dumps(model, protocol=2))
        assert set(modules) == {b"skpref"}


def test_a_new_parameter_gets_its_default_and_old_state_is_migrated(monkeypatch):
    seen, Model = [], skpref.OrderingEncoder
    monkeypatch.setattr(Model, "_migrate", lambda self, release: seen.append(release))
    old = Model.__new__(Model)
    old.__setstate__({"alternatives": ["a"]})
    assert old.get_params() == {"alternatives": ["a"], "handle_unknown": "error"}
    assert vars(copy.copy(old)) == vars(old)
    assert seen == [(0, 1, 0)]


def test_a_pickle_from_a_later_release_warns(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(skpref, "__version__", "10.0.0")
        stored = pickle.dumps(skpref.OrderingEncoder())
    with pytest.warns(UserWarning, match="10.0.0.*Upgrade"):
        pickle.loads(stored)

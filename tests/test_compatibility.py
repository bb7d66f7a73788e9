import copy
import inspect
import pickle
import re

import pytest
from brief import brief_fits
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


RECORDED = [*map(parse, (make.HERE / "signatures.txt").read_text().splitlines())]


def breaks(old, new, changelog=""):
    """Tell whether some call with the parameters `old` means something else now.

    A default may change if the changelog gives the argument that restores it.
    """
    positional = [p for p in old if p.kind is p.POSITIONAL_OR_KEYWORD]
    if [p.name for p in new[: len(positional)]] != [p.name for p in positional]:
        return True
    current = {p.name: p for p in new}
    for p in old:
        now = current.pop(p.name, None)
        if now is None or now.kind > p.kind:
            return True
        argument = f"{p.name}={p.default!r}".replace("'", '"')
        if p.default not in (p.empty, now.default) and argument not in changelog:
            return True
    return any(p.default is p.empty for p in current.values())


def test_no_recorded_signature_is_broken_without_an_upgrade_step():
    current = dict(map(parse, make.signatures()))
    changelog = (make.HERE.parents[1] / "docs/changelog.md").read_text("utf-8")
    for name, old in RECORDED:
        assert name in current and not breaks(old, current[name], changelog), name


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
        ("f(a, b=5, *, c=2)", False),
    ],
)
def test_additions_pass_and_removals_do_not(new, broken):
    assert breaks(parse("f(a, b=1, *, c=2)")[1], parse(new)[1], "Pass b=1") == broken


@each_release
def test_stored_estimators_give_the_same_results(path):
    for model, X, expected in pickle.loads(path.read_bytes()):
        for twin in model, pickle.loads(pickle.dumps(model)):
            found = make.results(twin, make.as_input(X))
            for name in expected:
                assert_allclose(found[name], expected[name], atol=1e-12, err_msg=name)


@each_release
@brief_fits()
def test_stored_estimators_can_be_shown_cloned_and_refitted(path):
    for model, X, _ in pickle.loads(path.read_bytes()):
        parameters = inspect.signature(type(model)).parameters
        assert set(model.get_params(deep=False)) == set(parameters)
        assert repr(clone(model)) == repr(model)
        # Two fits must agree draw by draw, however short their search and warm-up.
        for name in model.get_params():
            if name.endswith(("n_init", "n_warmup")):
                model.set_params(**{name: 1 if name == "n_init" else 5})
        fresh, X = clone(model), make.as_input(X)
        data = make.training_data(model, X)
        if getattr(model, "warm_start", False):  # Its refit is meant to remember.
            model.fit(*data).set_params(warm_start=False)
        found, expected = (make.results(m.fit(*data), X) for m in (model, fresh))
        for name in expected:
            assert_allclose(found[name], expected[name], atol=1e-12, err_msg=name)


@pytest.fixture(scope="module")
def fitted():
    with brief_fits():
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


@pytest.mark.parametrize("name", sorted(CLASSES))
def test_the_source_of_a_class_can_be_read(name):
    assert inspect.getsource(getattr(skpref, name)).startswith(f"class {name}(")


@pytest.mark.parametrize("name", sorted(CLASSES))
def test_a_parameter_that_a_pickle_lacks_gets_the_default_that_it_first_had(name):
    recorded = [p for label, old in RECORDED if label == f"skpref.{name}" for p in old]
    first = {p.name: p.default for p in reversed(recorded) if p.default is not p.empty}
    # A parameter of the class's first release is in every pickle.
    always = {p.name: "stored" for p in dict(RECORDED[::-1])[f"skpref.{name}"]}
    model = object.__new__(getattr(skpref, name))
    model.__setstate__(always)
    assert (first | always).items() <= model.get_params(deep=False).items()
    assert vars(copy.copy(model)) == vars(model)

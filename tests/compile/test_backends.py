"""Each way of running a kernel, against Python and NumPy."""

import functools
import math
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skpref._compile import _kernel, _plain, kernel, simd_kernel, smaller
from skpref._compile._kernel import TESTED_NUMBA, Kernel
from skpref._compile._lanes import LANES, first_within, load, splat, total
from skpref.wmd._transport import _costs


@pytest.fixture(params=["fast", "plain", "interpreted"])
def way(request, monkeypatch, tmp_path):
    """Make kernels run that way, as on their first use with an empty cache."""
    backend = _plain
    if request.param == "fast":
        if numba.__version__ not in TESTED_NUMBA:
            pytest.skip("the fast compilation is not used with this numba")
        from skpref._compile import _fast as backend

    monkeypatch.setattr(_kernel, "backend", lambda: backend)
    monkeypatch.setenv("NUMBA_DISABLE_JIT", str(int(request.param == "interpreted")))
    for name in "_entry", "_callee":  # Forget what other tests have compiled.
        made = functools.cache(vars(Kernel)[name].func)
        monkeypatch.setattr(Kernel, name, property(made))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    numba.config.reload_config()
    yield request.param
    monkeypatch.undo()
    numba.config.reload_config()


@kernel
def stand_ins(a, b):
    return (
        np.full((2, 3), min(a, b)),
        np.full(2, max(a, b), np.float32),
        np.full(1, min(-3, len(np.empty(4, np.int16)))),
        np.zeros((1, 2), np.bool_),
        np.ones(3, np.int64),
    )


@pytest.mark.parametrize("way", ["fast"], indirect=True)
def test_stand_ins_equal_python_and_numpy(way):
    for a, b in (1.5, -2.0), (np.nan, 1.0), (1.0, np.nan):
        pairs = zip(stand_ins(a, b), stand_ins.__wrapped__(a, b), strict=True)
        for found, expected in pairs:
            assert_array_equal(found, expected, strict=True)


@simd_kernel
def twice(x):
    return 2 * x


@kernel
def with_constants(x):
    return twice(1) + twice(2) + twice(x) + twice(0.5)


@pytest.mark.parametrize("way", ["fast"], indirect=True)
def test_a_callee_is_compiled_once_for_each_type(way):
    assert with_constants(3) == 13
    assert set(twice._callee.signatures) == {(numba.int64,), (numba.float64,)}


@kernel
def extremes(zero):
    return 1 / zero, math.log(zero), math.exp(1e3 + zero)


@pytest.mark.filterwarnings("error")
def test_floats_follow_ieee(way):
    assert extremes(np.float64(0)) == (np.inf, -np.inf, np.inf)


class Shift(NamedTuple):
    by: float

    @kernel
    def apply(self, x):
        return x + self.by


class Cap(NamedTuple):
    at: float

    @simd_kernel
    def apply(self, x):
        return smaller(x, self.at)


@kernel
def count_and_apply(record, calls):
    calls[0] += 1
    if calls[0] > 2:
        raise ValueError("too many calls")
    return type(record).apply(record, 5.0)


def test_a_record_brings_its_method_and_an_error_does_not_repeat_the_call(way):
    calls = np.zeros(1)
    assert [count_and_apply(r, calls) for r in (Shift(2.0), Cap(2.0))] == [7, 2]
    with pytest.raises(ValueError, match="too many calls"):
        count_and_apply(Cap(2.0), calls)
    assert calls[0] == 3


class Box(NamedTuple):
    values: np.ndarray

    @kernel
    def first(self):
        return self.values[0]


@kernel
def new_box():
    return Box(np.zeros(2))


@kernel
def fill_and_read(x):
    box = new_box()
    for i in range(2):
        box.values[i] = x
    return type(box).first(box)


def test_a_write_through_a_record_is_kept_beside_a_method_call(way):
    assert fill_and_read(7.0) == 7


@kernel
def sum_and_find(x, limit):
    sums = zeros = splat(0.0)
    sums += load(x, 1)
    return total(sums), total(zeros), first_within(sums, splat(limit))


def test_lanes_are_values(way):
    x = -np.arange(LANES + 1.0)
    assert sum_and_find(x, -3.0) == (x.sum(), 0, 2)
    assert sum_and_find(x, -99.0)[2] == LANES


def test_the_floors_of_distances_are_just_below_them(way):
    left, right = np.random.default_rng(0).normal(size=(2, 20, 7))
    codes = _costs.encode(left), _costs.encode(right)
    step = _costs.step_for(max(side.norms.max() for side in codes))
    rows = np.arange(20)
    table = _costs.floor_table(codes[0], rows, codes[1], rows, step)
    exact = np.linalg.norm(left[:, None] - right, axis=2)
    assert (table[:, :20] * step <= exact).all()
    assert_allclose(table[:, :20] * step, exact, rtol=0.01)
    turned = _costs.transposed(table, _costs.pad(rows), 32)
    assert_array_equal(turned[:20, :20], table[:, :20].T)


@pytest.mark.parametrize(
    ("version", "switch", "expected"),
    [
        (TESTED_NUMBA[0], "0", "_fast"),
        (TESTED_NUMBA[0], "1", "_plain"),
        ("0.68.99", "", "_plain"),
    ],
)
def test_the_version_and_the_switch_choose_the_way(
    version, switch, expected, monkeypatch
):
    if expected == "_fast" and numba.__version__ not in TESTED_NUMBA:
        pytest.skip("the fast compilation is not used with this numba")
    monkeypatch.setattr(numba, "__version__", version)
    monkeypatch.setenv("SKPREF_PLAIN_NUMBA", switch)
    assert _kernel.backend.__wrapped__().__name__.endswith(expected)

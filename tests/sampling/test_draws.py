import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from skpref._sampling._draws import Draws, ranks_by, summarise
from skpref._sampling._posterior import Block, Blocks


def test_blocks_cut_points_into_shapes_and_units():
    blocks = Blocks(a=Block(), gone=None, b=Block(("xy", "uvw"), [[1], [10]]))
    named = blocks.split(np.arange(14).reshape(2, 7))
    assert (blocks.size, blocks["b"], list(named)) == (7, slice(1, 7), ["a", "b"])
    assert named["a"].tolist() == [0, 7]
    assert named["b"][0].tolist() == [[1, 2, 3], [40, 50, 60]]


def test_intervals_are_central_and_ranks_stay_whole():
    columns = summarise("x", np.linspace(0, 1, 101), 0.8)
    assert list(columns) == ["x", "x_lower", "x_upper"]
    assert_allclose(list(columns.values()), [0.5, 0.1, 0.9])
    assert summarise("x", np.array([1, 2, 3, 4]), 0.4)["x_lower"] == 2


def test_the_worst_quantity_sets_the_diagnostics():
    noise = np.random.default_rng(0).normal(size=(4, 200))
    assert Draws(good=noise, none=np.empty((4, 200, 0))).diagnose()[0] < 1.02
    assert Draws(good=noise, stuck=noise + np.arange(4)[:, None]).diagnose()[0] > 1.3


def test_ranks_equal_scipys():
    merits = np.random.default_rng(0).integers(30, size=(2, 2000, 40))
    assert_array_equal(ranks_by(merits), rankdata(-merits, "ordinal", axis=-1))

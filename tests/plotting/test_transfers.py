import matplotlib.pyplot as plt
import numpy as np
import oracles
import pandas as pd
import pytest
from numpy import nan
from numpy.testing import assert_allclose

from skpref import (
    ContextualPlackettLuceEstimator,
    OrderingEncoder,
    PlackettLuceEstimator,
    plotting,
)

NAMES = ["$5 or $10", r"$\frac$", "José"]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_the_heat_map_shows_the_table_best_first_with_names_as_typed():
    effects = {"previous": np.log([[1, 1, 8], [1, 1, 1], [1, 1, 1]])}
    model = ContextualPlackettLuceEstimator.from_parameters(
        [1, 6, 3], effects=effects, feature_names=NAMES
    )
    ax = plotting.plot_transfers(model)
    ax.figure.canvas.draw()  # An unescaped "$\frac$" would raise here.
    for labels in ax.get_xticklabels(), ax.get_yticklabels():
        assert [*map(oracles.shown, labels)] == [*NAMES[1:], NAMES[0]]
    expected = [[0, 75, 25], [600 / 7, 0, 100 / 7], [20, 80, 0]]
    assert_allclose(ax.images[0].get_array().filled(0), expected)
    assert {t.get_position(): t.get_text() for t in ax.texts}[1, 2] == "80"


@pytest.mark.parametrize(
    "name", ["plot_transfers", "plot_weights", "plot_rank_probabilities", "plot_trace"]
)
def test_every_plot_takes_the_model_and_uses_the_given_axes(name):
    ax, model = plt.subplots()[1], ContextualPlackettLuceEstimator(random_state=0)
    assert getattr(plotting, name)(model.fit([[1, 2, 3]]), ax=ax) is ax
    assert ax.has_data()


def test_another_model_is_refused():
    with pytest.raises(TypeError, match="got OrderingEncoder"):
        plotting.plot_transfers(OrderingEncoder())


def test_a_matrix_of_effects_has_no_trace():
    model = ContextualPlackettLuceEstimator.from_parameters([1, 2])
    with pytest.raises(ValueError, match="'bias'; got 'previous'"):
        plotting.plot_trace(model, "previous")


def cells(*arguments, **options):
    ax = plotting.plot_transfers(*arguments, **options)
    return ax.images[0].get_array().filled(nan)


def test_ballots_show_the_exhausted_and_divide_ties():
    rows = [[1, 2, 3], [1, nan, nan], [1, 2, 2], [1, 1, 2], [nan] * 3]
    X, counts = pd.DataFrame(rows, columns=NAMES), [2, 3, 4, 2, 5]
    expected = [[nan, 50, 20, 30], [100, nan, 0, 0], [nan] * 4]
    assert_allclose(cells(X, sample_weight=counts), expected)
    ax = plotting.plot_transfers(X.loc[X.index.repeat(counts)])
    ax.figure.canvas.draw()
    assert [x.get_text() for x in ax.get_xticklabels()] == [*NAMES, "exhausted"]
    assert [x.get_text() for x in ax.texts] == ["50", "20", "30", "100", "0", "0"]


def test_a_model_is_drawn_as_its_ballots_are():
    X = [[1, 2, 3], [1, nan, nan], [2, 1, nan], [nan, 1, nan], [3, 2, 1]]
    model = ContextualPlackettLuceEstimator(unranked="last", random_state=0)
    model.fit(X, sample_weight=[50, 50, 70, 10, 40])
    order = model.central_ranking_.argsort()
    drawn = cells(model.sample(100_000, 0)[:, order])
    assert_allclose(cells(model), drawn, atol=4 * 50 / 15_000**0.5)
    luce = PlackettLuceEstimator.from_parameters([2, 1, 1])
    assert_allclose(cells(luce)[1], [200 / 3, nan, 100 / 3], atol=4 * 50 / 50_000**0.5)
    with pytest.raises(ValueError, match="goes with ballots"):
        plotting.plot_transfers(model, sample_weight=[1])


def test_the_comparison_shows_first_choices_lengths_and_pairs():
    X, Y = [[1, 2], [nan, 1]], [[1, nan]]
    figure = plotting.plot_comparison(X, Y, sample_weight=[3, 1]).figure
    _, firsts, lengths, pairs = figure.axes
    assert_allclose([x.get_xdata() for x in firsts.lines], [[75, 25], [100, 0]])
    assert [bar.get_height() for bar in lengths.patches] == [25, 75, 100]
    assert_allclose(pairs.lines[-1].get_xydata(), [[75, 100], [25, 0]])
    ax = plt.subplots()[1]
    assert plotting.plot_comparison(X, Y, kind="lengths", ax=ax) is ax
    assert ax.figure.axes == [ax] and len(ax.patches) == 3

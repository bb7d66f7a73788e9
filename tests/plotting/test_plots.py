import io
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import oracles
import pandas as pd
import pytest
from brief import brief_fits
from matplotlib.text import Text
from numpy.testing import assert_allclose

from skpref import (
    MallowsEstimator,
    PlackettLuceEstimator,
    RankingMixture,
    plotting,
    word_flow,
)

NAMES = ["$5 or $10", r"$\frac$", "_under", "José"]
X = pd.DataFrame([[2, 3, 1, 4]] * 20 + [[1, 3, 2, 4]] * 5, columns=NAMES)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def plain_texts(ax):
    ax.figure.canvas.draw()  # An unescaped "$\frac$" would raise here.
    return set(map(oracles.shown, ax.findobj(Text)))


@pytest.mark.parametrize("Model", [MallowsEstimator, PlackettLuceEstimator])
@pytest.mark.parametrize(
    "name", ["plot_weights", "plot_rank_probabilities", "plot_trace"]
)
def test_names_are_shown_as_typed_on_the_given_axes(Model, name):
    ax = plt.subplots()[1]
    assert getattr(plotting, name)(Model(random_state=0).fit(X), ax=ax) is ax
    assert set(NAMES) <= plain_texts(ax)


def test_plots_show_the_right_numbers():
    model, order = PlackettLuceEstimator(random_state=0).fit(X), [2, 0, 1, 3]
    ax = plotting.plot_weights(model)
    assert [*map(oracles.shown, ax.get_yticklabels())] == list(X.columns[order])
    assert_allclose(ax.lines[0].get_xdata(), model.weights_[order])
    image = plotting.plot_rank_probabilities(model).images[0]
    assert_allclose(image.get_array(), model.rank_probabilities().iloc[order])
    trace = plotting.plot_trace(model, alternatives=["José"]).lines[0]
    assert_allclose(trace.get_ydata(), model.posterior_["weights"][..., 3].ravel())
    ax = plotting.plot_comparison(X, [[4, 3, 2, 1]])
    assert_allclose(ax.lines[0].get_xdata(), X.mean().iloc[order])
    assert_allclose(ax.lines[1].get_xdata(), [2, 4, 3, 1])
    assert set(NAMES) <= plain_texts(ax)


@brief_fits()
def test_mixtures_have_a_trace_but_no_single_consensus():
    mixture = RankingMixture(MallowsEstimator(n_iter=20, n_warmup=5)).fit(X)
    assert {"group 0", "group 1"} <= plain_texts(plotting.plot_trace(mixture))
    with pytest.raises(TypeError, match="estimators_"):
        plotting.plot_weights(mixture)


@pytest.mark.parametrize("m", [5, 87])
def test_labels_do_not_overlap(m):
    model = PlackettLuceEstimator.from_parameters(np.arange(1, m + 1))
    ax = plotting.plot_weights(model)
    ax.figure.canvas.draw()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert not any(a.overlaps(b) for a, b in pairwise(boxes))
    assert ax.get_yticklabels()[0].get_fontsize() >= 8


def test_word_flow_joins_the_right_words():
    vectors = dict(zip(NAMES, [[1], [9], [2], [8]], strict=True))
    result = word_flow(NAMES[:2], NAMES[2:], embeddings=vectors, normalize=False)
    ax = plotting.plot_word_flow(result)
    assert set(NAMES) <= plain_texts(ax)
    left = {t.get_position()[1]: oracles.shown(t) for t in ax.get_yticklabels()}
    right = {t.get_position()[1]: t.get_text() for t in ax.texts}
    joined = {(left[a], right[b]) for a, b in (line.get_ydata() for line in ax.lines)}
    assert joined == {(NAMES[0], NAMES[2]), (NAMES[1], NAMES[3])}


@pytest.mark.parametrize(
    "plot", ["weights", "rank_probabilities", "comparison", "word_flow"]
)
def test_names_stay_text_on_every_sharing_axis(plot):
    names = ["$x^$", *NAMES[:3]]
    if plot == "comparison":
        arguments = [X.set_axis(names, axis=1)] * 2
    elif plot == "word_flow":
        vectors = dict(zip(names, np.eye(4), strict=True))
        arguments = [word_flow(names, names[:1], embeddings=vectors)]
    else:
        weights = pd.Series([4, 3, 2, 1], names)
        arguments = [PlackettLuceEstimator.from_parameters(weights)]
    figure, (left, right) = plt.subplots(1, 2, sharey=True)
    getattr(plotting, f"plot_{plot}")(*arguments, ax=right)
    later = figure.add_axes((0.4, 0.4, 0.2, 0.2), sharey=left)
    right.tick_params(reset=True, labelright=True)
    figure.savefig(io.BytesIO())
    for ax in left, right, later:
        assert set(map(oracles.shown, ax.get_yticklabels())) == set(names)


def test_trace_lines_carry_their_names():
    weights = pd.Series([3, 2, 1], ["tea", "José", "$x^$"])
    ax = plotting.plot_trace(PlackettLuceEstimator.from_parameters(weights))
    assert ax.get_legend_handles_labels()[1] == ["tea", "José", r"\$x^\$"]
    ax.legend()
    ax.figure.savefig(io.BytesIO())


@pytest.mark.parametrize(
    ("interval", "text"), [(0.999, "99.9"), (0.9, "90"), (0.07, "7")]
)
def test_the_interval_is_not_rounded(interval, text):
    model = PlackettLuceEstimator.from_parameters([2, 1])
    ax = plotting.plot_weights(model, interval=interval)
    assert ax.get_xlabel() == f"weight, with {text}% interval"

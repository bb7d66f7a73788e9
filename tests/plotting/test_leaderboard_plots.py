import matplotlib.pyplot as plt
import oracles
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

from skpref import BradleyTerryClassifier, PlackettLuceEstimator
from skpref.plotting import (
    plot_history,
    plot_leaderboard,
    plot_trace,
    plot_win_probabilities,
)

BEST, MIDDLE, WORST = "_under", r"$\frac$", "José"
X = [[BEST, MIDDLE], [MIDDLE, WORST]] * 2
each_plot = pytest.mark.parametrize("plot", [plot_leaderboard, plot_win_probabilities])


@pytest.fixture
def model():
    yield BradleyTerryClassifier(random_state=0).fit(X, [1, 1, 0, 0], [90, 62, 30, 58])
    plt.close("all")


@each_plot
def test_the_best_are_shown_as_typed_on_the_given_axes(plot, model):
    ax = plt.subplots()[1]
    assert plot(model, top=2, ax=ax) is ax
    ax.figure.canvas.draw()
    names = [oracles.shown(text).split()[0] for text in ax.get_yticklabels()]
    assert names == [BEST, MIDDLE]
    assert ax.get_title() == "The best 2 of 3 players"


def test_the_leaderboard_shows_the_summary(model):
    ax, table = (
        plot_leaderboard(model, interval=0.8, scale="elo"),
        model.summary(0.8, scale="elo"),
    )
    assert_allclose(ax.lines[0].get_xdata(), table["strength"])
    ends = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert_allclose(ends, table[["strength_lower", "strength_upper"]])
    ax.figure.canvas.draw()
    assert "2–3" in {text.get_text() for text in ax.findobj(Text)}


def test_the_heat_map_shows_the_chance_of_the_row(model):
    chances = plot_win_probabilities(model).images[0].get_array()
    expected = model.predict_proba([[BEST, WORST], [WORST, MIDDLE]])[:, 1]
    assert_allclose([chances[0, 2], chances[2, 1]], expected)


def test_the_colours_span_the_chances_evenly(model):
    image = plot_win_probabilities(model).images[0]
    assert_allclose(
        image.get_clim(), [image.get_array().min(), image.get_array().max()]
    )


def test_a_players_chains_can_be_traced(model):
    line = plot_trace(model, alternatives=[WORST]).lines[0]
    draws = model.posterior_["strengths"][..., list(model.players_).index(WORST)]
    assert_allclose(line.get_ydata(), draws.ravel())


@each_plot
def test_another_model_is_refused(plot):
    with pytest.raises(TypeError, match="must be a BradleyTerryClassifier"):
        plot(PlackettLuceEstimator())


def test_the_history_is_drawn_with_names_as_typed():
    rows = [[*pair, day] for day in ("2024-01-01", "2024-06-01") for pair in X]
    model = BradleyTerryClassifier(time=2, inference="laplace", random_state=0)
    model.fit(rows, [1, 1, 0, 0] * 2, [90, 62, 30, 58, 70, 80, 50, 40])
    ax = plot_history(model, interval=0.5)
    ax.figure.canvas.draw()
    assert [x.get_text() for x in ax.get_legend().get_texts()] == [BEST, MIDDLE, WORST]
    table = model.history(MIDDLE, 0.5)
    assert_allclose(ax.lines[1].get_ydata(), table["strength"])
    band = ax.collections[1].get_paths()[0].vertices[:, 1]
    assert_allclose(band.max(), table["strength_upper"].max())
    assert len(plot_history(model, [WORST]).lines) == 1
    line = plot_leaderboard(model, at="2024-02-01").lines[0]
    assert_allclose(line.get_xdata(), model.summary(at="2024-02-01")["strength"])
    plt.close("all")

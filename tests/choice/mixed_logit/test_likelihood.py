"""The kernel, the pooled logit and the predictions, against the formula."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import log_softmax

from skpref._data._columns import Labels
from skpref._sampling._density import curvature, finite_differences
from skpref.choice._mixed_logit._coding import Options
from skpref.choice._mixed_logit._panel import Panel
from skpref.choice._mixed_logit._situations import Situations
from skpref.choice._mixed_logit._tasks import Tasks
from skpref.choice._mixed_logit._tastes import Tastes

GO = np.zeros(1, dtype=bool)
SEEDS, SIZES = st.integers(0, 999), st.sampled_from([0.5, 300])


def survey(rng, n_people, n_tasks):
    """Return shuffled tasks of many sizes, with a worst in some, and repeats."""
    sizes = np.r_[3, rng.integers(1, 7, n_tasks - 1)]
    task = np.arange(n_tasks).repeat(sizes)
    marks = np.concatenate([[1, -rng.integers(2), 0, 0, 0, 0][:n] for n in sizes])
    rows = rng.permutation(len(task))
    person = rng.integers(n_people, size=n_tasks)[task[rows]]
    tasks = Tasks.of(Labels.read(task[rows]), Labels.read(person), len(rows))
    features = np.r_[rng.integers(-8, 8, (4, 3)) / 4, np.zeros((1, 3))]
    options = Options(np.r_[rng.integers(4, size=len(rows)), 4], features)
    return tasks, options, marks[rows], rng.uniform(1, 2, n_tasks)[task[rows]]


def literal(utilities, marks):
    total = log_softmax(utilities)[marks == 1].sum()
    if -1 in marks:
        total += log_softmax(-utilities[marks < 1])[marks[marks < 1] == -1].sum()
    return total


def by_task(tasks, options, marks, coefs):
    utilities = (options.features[options.kinds[:-1]] * coefs).sum(axis=1)
    rows = tasks.numbers == np.arange(len(tasks.examples))[:, None]
    return np.array([literal(utilities[x], marks[x]) for x in rows])


@settings(max_examples=15)
@given(SEEDS, st.sampled_from([1, 16, 37]), SIZES)
def test_each_persons_likelihood_is_the_product_over_their_tasks(seed, n_people, size):
    rng = np.random.default_rng(seed)
    tasks, options, marks, weights = survey(rng, n_people, 50)
    owners = tasks.owners(np.arange(n_people))
    situations = Situations.merge(tasks, options, marks, weights, owners)
    panel, coefs = Panel.of(situations, n_people), size * rng.normal(size=(n_people, 3))
    values, gradients = panel.evaluate(coefs, True)
    logs = by_task(tasks, options, marks, coefs[owners[tasks.numbers]])
    expected = np.bincount(owners, logs * weights[tasks.examples], n_people)
    assert_allclose(values, expected, 1e-11, 1e-11)
    for step, slopes in zip(1e-4 * np.eye(3), gradients.T, strict=True):
        above, below = (panel.evaluate(coefs + x, True)[0] for x in (step, -step))
        assert_allclose(slopes, (above - below) / 2e-4, atol=1e-5)

    alike, parts = panel.evaluate(coefs[[0] * n_people], True), situations.pooled()
    results = [part.evaluate(coefs[:1], True, True, GO) for part in parts]
    for which in 0, 1:
        total = sum(result[which][0] for result in results)
        assert_allclose(total, alike[which].sum(axis=0), 1e-9, 1e-9)
    for part in parts:
        expected = finite_differences(part, coefs[0], GO)
        assert_allclose(curvature(part, coefs[0], GO), expected, atol=1e-4)


@settings(max_examples=15)
@given(SEEDS, SIZES)
def test_predictions_sum_over_all_answers_and_average_over_draws(seed, size):
    rng = np.random.default_rng(seed)
    tasks, options, marks, _ = survey(rng, 3, 6)
    new, known = size * rng.normal(size=(2, 3)), size * rng.normal(size=(2, 2, 3))
    tastes = Tastes(new, known, np.arange(2))
    person = tasks.person.values[tasks.person.codes].astype(int)
    draws = np.concatenate([known, new[:, None]], axis=1)[:, person]
    logs = [by_task(tasks, options, marks, coefs) for coefs in draws]
    expected = np.logaddexp(*logs) - np.log(2)
    assert_allclose(tastes.log_likelihoods(tasks, options, marks), expected, atol=1e-9)

    chances = np.zeros((len(marks), 3))
    for task in range(len(tasks.examples)):
        rows = np.flatnonzero(tasks.numbers == task)
        for picks in permutations(range(len(rows)), min(2, len(rows))):
            answer = np.zeros(len(rows), int)
            answer[list(picks)] = [1, -1][: len(picks)]
            for coefs in draws:
                utilities = options.features[options.kinds[rows]] @ coefs[rows[0]]
                chances[rows, answer] += np.exp(literal(utilities, answer)) / 2
    assert tastes.chances(tasks, options, True) == pytest.approx(chances, abs=1e-9)

from contextlib import nullcontext

import numpy as np
import pytest
import sklearn
from brief import brief_fits
from numpy.testing import assert_array_equal
from packaging.version import Version
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from skpref import (
    BradleyTerryClassifier,
    ContextualPlackettLuceEstimator,
    MallowsEstimator,
    MixedLogitClassifier,
    PlackettLuceEstimator,
    PlackettLuceRanker,
    RankingMixture,
    WCDTransformer,
    WMDKNeighborsClassifier,
    WMDKNeighborsRegressor,
    WMDKNeighborsTransformer,
)
from skpref.datasets import load_sample_ballots, load_sample_texts

SHORT = {"n_iter": 20, "n_warmup": 10, "n_chains": 2, "random_state": 0}
ESTIMATORS = [
    WMDKNeighborsClassifier(),
    WMDKNeighborsTransformer(),
    WCDTransformer(),
    MallowsEstimator(random_state=0),
    PlackettLuceEstimator(random_state=0),
    RankingMixture(MallowsEstimator(**SHORT), n_init=1),
    RankingMixture(PlackettLuceEstimator(**SHORT), n_init=1),
    WMDKNeighborsRegressor(),
    ContextualPlackettLuceEstimator(**SHORT),
    BradleyTerryClassifier(**SHORT),
    PlackettLuceRanker(**SHORT),
    MixedLogitClassifier(**SHORT),
]
each_estimator = pytest.mark.parametrize(
    "estimator", ESTIMATORS, ids=lambda e: type(e).__name__
)
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def data(estimator):
    if hasattr(estimator, "embeddings"):
        return load_sample_texts().data, load_sample_texts().target
    if isinstance(
        estimator, BradleyTerryClassifier | PlackettLuceRanker | MixedLogitClassifier
    ):
        return [[0, 1], [1, 2]], [0, 1]
    return load_sample_ballots().data, None


@pytest.fixture
def consistent_binary_labels(monkeypatch):
    """Mend scikit-learn before 1.7, whose checks flip a binary y by shuffling it."""
    if Version(sklearn.__version__) >= Version("1.7"):
        return
    original = estimator_checks._enforce_estimator_tags_y

    def enforce(estimator, y):
        tags = get_tags(estimator).classifier_tags
        if tags and not tags.multi_class and y.size:
            return np.where(y == y.min(), y, y.min() + 1)
        return original(estimator, y)

    monkeypatch.setattr(estimator_checks, "_enforce_estimator_tags_y", enforce)


@each_estimator
@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("consistent_binary_labels")
def test_check_estimator_passes_in_full(estimator):
    with brief_fits() if isinstance(estimator, RankingMixture) else nullcontext():
        results = check_estimator(estimator, on_fail=None)
    others = [result for result in results if result["status"] != "passed"]
    assert [(result["check_name"], result["exception"]) for result in others] == []
    assert len(results) >= 45


@each_estimator
def test_each_wrong_parameter_is_named_and_leaves_nothing_fitted(estimator):
    for name in estimator.get_params():
        for value in [-2.5] if name == "memory" else ["nonsense(", -2.5]:
            broken = clone(estimator).set_params(**{name: value})
            # As a word of its own: nearly every message holds the letter "m".
            named = rf"(?<![\w'-]){name.split('__')[-1]}(?![\w-])"
            with pytest.raises((ValueError, TypeError, FileNotFoundError), match=named):
                broken.fit(*data(estimator))
            with pytest.raises(NotFittedError):
                check_is_fitted(broken)


def test_a_failed_refit_keeps_the_old_fit():
    X, y = data(ESTIMATORS[0])
    model = WMDKNeighborsClassifier().fit(X, y)
    before = model.predict(X)
    with pytest.raises(ValueError, match="inconsistent"):
        model.fit(X[:9], y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (ESTIMATORS[0], {"k": [1, 5], "m": [3, 100, None]}),
        (ESTIMATORS[3], {"unranked": ["unknown", "last"]}),
        (ESTIMATORS[4], {"alpha": [1, 50]}),
    ],
)
def test_parallel_grid_search_equals_serial(estimator, grid):
    searches = (GridSearchCV(estimator, grid, cv=3, n_jobs=n) for n in (1, 2))
    fits = [
        search.set_params(error_score="raise").fit(*data(estimator))
        for search in searches
    ]
    assert_array_equal(*(fit.cv_results_["mean_test_score"] for fit in fits))

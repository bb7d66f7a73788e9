"""scikit-learn estimators for rankings and for Word Mover's Distance."""

from skpref import _upgrades, datasets  # noqa: F401
from skpref.choice._bradley_terry._estimator import BradleyTerryClassifier
from skpref.choice._comparison import compare_models
from skpref.choice._contextual._estimator import ContextualPlackettLuceEstimator
from skpref.choice._mixed_logit._estimator import MixedLogitClassifier
from skpref.choice._ranker._estimator import PlackettLuceRanker, kendall_scorer
from skpref.ranking._checks import compare_rankings, goodness_of_fit, two_sample_auc
from skpref.ranking._elections import winners
from skpref.ranking._encoder import OrderingEncoder, to_orderings
from skpref.ranking._kemeny import kemeny_ranking
from skpref.ranking._kendall import kendall_distance
from skpref.ranking._mallows._estimator import MallowsEstimator
from skpref.ranking._mixture._estimator import RankingMixture
from skpref.ranking._plackett_luce._estimator import PlackettLuceEstimator
from skpref.wmd._classifier import WMDKNeighborsClassifier
from skpref.wmd._distances import (
    document_distances,
    paired_document_distances,
    word_flow,
)
from skpref.wmd._regressor import WMDKNeighborsRegressor
from skpref.wmd._transformers import WCDTransformer, WMDKNeighborsTransformer

__version__ = "0.4.0"

__all__ = [
    "BradleyTerryClassifier",
    "ContextualPlackettLuceEstimator",
    "MallowsEstimator",
    "MixedLogitClassifier",
    "OrderingEncoder",
    "PlackettLuceEstimator",
    "PlackettLuceRanker",
    "RankingMixture",
    "WCDTransformer",
    "WMDKNeighborsClassifier",
    "WMDKNeighborsRegressor",
    "WMDKNeighborsTransformer",
    "compare_models",
    "compare_rankings",
    "datasets",
    "document_distances",
    "goodness_of_fit",
    "kemeny_ranking",
    "kendall_distance",
    "kendall_scorer",
    "paired_document_distances",
    "to_orderings",
    "two_sample_auc",
    "winners",
    "word_flow",
]


def _blank(name: str) -> object:
    """Return an empty estimator for a pickle to fill. Pickles name this function."""
    return object.__new__(globals()[name])

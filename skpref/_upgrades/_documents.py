"""Upgrades of stored document models."""

from typing import Any

import numpy as np

from skpref._stored import upgrade
from skpref.wmd._base import DocumentEstimator
from skpref.wmd._classifier import WMDKNeighborsClassifier
from skpref.wmd._indexed import IndexedEstimator
from skpref.wmd._input._bags import Bags
from skpref.wmd._input._lexicon import hashed_frequency
from skpref.wmd._labels import class_sizes
from skpref.wmd._search._index import Index


@upgrade("0.2", DocumentEstimator)
def _keep_the_literal_pattern(model: Any) -> None:
    model._n_reference, model._literal_pattern = model.n_samples_fit_, True


@upgrade("0.2", IndexedEstimator)
def _build_the_index(model: Any) -> None:
    state = vars(model)
    if "_usable" in state:
        arrays = (state.pop(name) for name in ("_starts", "_words", "_masses"))
        bags = Bags(model.vectors_, *arrays)
        model._index = Index.build(bags, state.pop("_usable")).state()
        del state["_centroids"]


@upgrade("0.2", WMDKNeighborsClassifier)
def _number_the_columns(model: Any) -> None:
    model._columns = np.arange(len(model.classes_))


@upgrade("0.3", DocumentEstimator)
def _keep_the_prompt(model: Any) -> None:
    model._keeps_prompt = True
    if isinstance(frequency := vars(model).get("_token_frequency"), dict):
        model._token_frequency = hashed_frequency(frequency)


@upgrade("0.3", IndexedEstimator)
def _count_the_holders(model: Any) -> None:
    if "_index" in vars(model) and "_tokens" not in vars(model):
        index = Index(model.vectors_, **model._index)
        words = index.documents.select(index.all_rows()[1]).words
        model._holders = np.bincount(words, minlength=len(model.vectors_))


@upgrade("0.3", WMDKNeighborsClassifier)
def _count_the_classes(model: Any) -> None:
    model._sizes = class_sizes(model._labels, len(model.classes_))

import os
import signal
import threading
import time

import dask
import numpy as np
import oracles
import pytest
from distributed import Client, LocalCluster
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.model_selection import GridSearchCV

from skpref import MallowsEstimator, PlackettLuceEstimator, WMDKNeighborsClassifier
from skpref.datasets import load_sample_ballots
from skpref.wmd._search import _queries
from skpref.wmd._search._index import Index

DOCS, VECTORS = oracles.corpus(0, 260, 3000, 20, 90)
LABELS = np.arange(200) % 3


@pytest.fixture(scope="module")
def client(start_method):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.worker.multiprocessing-method": start_method}),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def classifier(**options):
    return WMDKNeighborsClassifier(embeddings=VECTORS, **options).fit(
        DOCS[:200], LABELS
    )


def n_executed(client):
    return sum(
        client.run(lambda dask_worker: dask_worker.state.executed_count).values()
    )


def test_searches_grids_and_chains_equal_serial_ones(client):
    X = load_sample_ballots().data
    grid = GridSearchCV(classifier(), {"k": [1, 3]}, cv=2, n_jobs=-1)
    jobs = [
        lambda: classifier(n_jobs=-1).kneighbors(DOCS[200:]),
        lambda: classifier(n_jobs=-1, m=5).kneighbors(DOCS[200:]),
        lambda: grid.fit(DOCS[:200], LABELS).cv_results_["mean_test_score"],
        lambda: MallowsEstimator(n_jobs=-1, random_state=0).fit(X).posterior_["phi"],
        lambda: PlackettLuceEstimator(n_jobs=-1, random_state=0).fit(X).weights_,
    ]
    for job in jobs:
        with parallel_config(backend="sequential"):
            expected = job()
        before = n_executed(client)
        with parallel_config(backend="dask"):
            assert_array_equal(job(), expected)
        assert n_executed(client) > before


def test_the_index_is_sent_once(client, monkeypatch):
    sent = []
    monkeypatch.setattr(
        Index, "__getstate__", lambda self: sent.append(1) or vars(self), raising=False
    )
    monkeypatch.setattr(_queries, "_MAX_ROWS", 10)
    model, before = classifier(n_jobs=-1), n_executed(client)
    with parallel_config(backend="dask"):
        model.kneighbors(DOCS[200:])
    assert n_executed(client) - before >= 6
    assert len(sent) == 2  # To the scheduler, which is in this process, and onwards.


def test_a_search_survives_a_killed_worker(client):
    model = classifier(algorithm="exhaustive", n_jobs=-1)
    expected = classifier().kneighbors(DOCS)
    pids, killed = client.run(os.getpid), []

    def kill_a_busy_worker():
        for _ in range(3000):
            busy = [worker for worker, tasks in client.processing().items() if tasks]
            if busy:
                os.kill(pids[busy[0]], signal.SIGTERM)
                return killed.append(pids[busy[0]])
            time.sleep(0.01)

    killer = threading.Thread(target=kill_a_busy_worker)
    killer.start()
    with parallel_config(backend="dask"):
        found = model.kneighbors(DOCS)
    killer.join()
    assert killed[0] not in client.run(os.getpid).values()
    assert_array_equal(found, expected)

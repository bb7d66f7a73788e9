import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import cpu_count, parallel_config

from skpref._parallel import n_workers, run_tasks
from skpref.wmd._search._pairwise import even_blocks, sent_once

pytestmark = pytest.mark.filterwarnings("error")


def assert_four_at_once(n_jobs):
    barrier = threading.Barrier(4, timeout=20)  # It opens only to four threads.
    places = run_tasks(lambda stop: barrier.wait(), [()] * 4, n_jobs)
    assert sorted(places) == [0, 1, 2, 3]
    assert len(even_blocks(100, 100, n_jobs)) == 4
    assert sent_once(barrier, n_jobs) is barrier


@pytest.mark.parametrize(
    "config",
    [{}, {"prefer": "threads"}, {"require": "sharedmem"}, {"backend": "threading"}],
)
def test_parallel_config_sets_the_default(config):
    with parallel_config(n_jobs=4, **config):
        assert_four_at_once(None)
        assert [n_workers(1), n_workers(2), n_workers(-1)] == [1, 2, cpu_count()]
    assert n_workers(None) == 1


def test_a_daemon_process_uses_threads_without_a_warning(monkeypatch):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert_four_at_once(4)
    with parallel_config(n_jobs=4):
        assert_four_at_once(None)


def test_a_thread_may_start_threads():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(assert_four_at_once, 4).result()


def test_a_chosen_backend_has_its_say():
    with parallel_config(backend="sequential"):
        assert n_workers(4) == 1
    with parallel_config(backend="loky", n_jobs=3):
        assert n_workers(None) == 3

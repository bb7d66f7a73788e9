"""Run compiled work through joblib, with a progress bar and a working Ctrl-C.

There is one way to cancel. Work is handed ``stop``, polls ``stop[0]`` in its long
loops, and returns whatever it has once that is true. Nobody reads the result.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import config_context, get_config
from sklearn.utils.parallel import Parallel, delayed

Result = TypeVar("Result")


class _Stop:
    """A flag that kernels poll. A copy sent to another process is never raised."""

    def __init__(self) -> None:
        self.flag = np.zeros(1, dtype=bool)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Stop, ()


def n_workers(n_jobs: int | None) -> int:
    """Return how many tasks `run_tasks` runs at once.

    joblib's ``effective_n_jobs`` answers for processes, where threads are used here.
    """
    backend, _ = get_active_backend(prefer="threads")
    if n_jobs is None:
        # When threads are preferred, joblib forgets `parallel_config`'s n_jobs.
        _, n_jobs = get_active_backend(prefer=None, require=None)
    if n_jobs is None:
        n_jobs = backend.default_n_jobs
    return 1 if n_jobs == 1 else backend.effective_n_jobs(n_jobs)


def run_tasks(
    function: Callable[..., Result],
    tasks: Iterable[tuple[Any, ...]],
    n_jobs: int | None = None,
) -> Iterator[Result]:
    """Yield ``function(*task, stop)`` for each task, in order."""
    n_jobs = n_workers(n_jobs)
    if n_jobs == 1:
        yield from (run_task(function, *task) for task in tasks)
        return
    stop = _Stop()
    streams = get_active_backend(prefer="threads")[0].supports_return_generator
    return_as = "generator" if streams else "list"
    # Read-only arrays would make numba compile everything again, hence copy-on-write.
    parallel = Parallel(
        n_jobs, prefer="threads", return_as=return_as, batch_size=1, mmap_mode="c"
    )
    try:
        yield from parallel(delayed(_run)(function, stop, *task) for task in tasks)
    finally:
        stop.flag[0] = True


def run_task(function: Callable[..., Result], *task: Any) -> Result:
    """Run one task in this process, as `run_tasks` would."""
    return _run(function, _Stop(), *task)


def _run(function: Callable[..., Result], stop: _Stop, *task: Any) -> Result:
    if threading.current_thread() is not threading.main_thread():
        return function(*task, stop.flag)
    # Python handles signals in the main thread only, and not inside compiled code.
    pool = ThreadPoolExecutor(1)
    try:
        configured: Callable[..., Result] = config_context(**get_config())(function)
        future = pool.submit(configured, *task, stop.flag)
        while not wait([future], timeout=0.2).done:
            pass
        return future.result()
    except BaseException:
        stop.flag[0] = True
        raise
    finally:
        pool.shutdown(wait=False)


def raise_if_stopped(stop: NDArray) -> None:
    """End work that runs in Python, once it has been cancelled."""
    if stop[0]:
        raise CancelledError


def with_progress(
    results: Iterable[Result], sizes: list[int], unit: str, verbose: bool
) -> Iterator[Result]:
    """Pass `results` on, each advancing a bar by its size if `verbose`."""
    if not verbose:
        yield from results
        return
    from tqdm.auto import tqdm

    with tqdm(total=sum(sizes), unit=unit) as bar:
        for size, result in zip(sizes, results, strict=True):
            bar.update(size)
            yield result

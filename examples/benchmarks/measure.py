"""Timing and memory measurements that the benchmarks share."""

import multiprocessing
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from threadpoolctl import threadpool_limits


def seconds(work, repeats=1):
    """Return the median time of `work()`, with BLAS held to one thread."""
    times = []
    with threadpool_limits(1):
        for _ in range(repeats):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return statistics.median(times)


def turns(works, repeats):
    """Return the times of each, taking turns so that drift hits all alike."""
    return np.transpose([[seconds(work) for work in works] for _ in range(repeats)])


def seconds_in_turns(works, repeats):
    """Return the median of each one's `turns`."""
    return np.median(turns(works, repeats), axis=1)


def with_range(values):
    """Write the median, and in brackets the least and the greatest."""
    median, least, most = np.quantile(values, [0.5, 0, 1])
    return f"{median:.3g} ({least:.3g} to {most:.3g})"


def in_new_process(function, *args):
    """Return ``function(*args)`` and the peak memory of its process, in MB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_with_peak, function, *args).result()


def _with_peak(function, *args):
    result = function(*args)
    if sys.platform != "linux":
        return result, float("nan")
    # Unlike getrusage, this does not inherit the parent's peak.
    with open("/proc/self/status") as status:
        line = next(line for line in status if line.startswith("VmHWM"))
    return result, int(line.split()[1]) * 1024 / 1e6

"""How work is cut to size and shared out, and which results are too large to begin."""

import warnings
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np
from joblib.parallel import get_active_backend
from numpy.typing import NDArray
from sklearn import get_config

from skpref._memory import require_memory
from skpref._parallel import n_workers


def block_bytes() -> float:
    """Return the room for one task's tables. More than 256 MiB gains no speed."""
    return min(get_config()["working_memory"], 256) * 2.0**20


def even_blocks(n_rows: int, max_rows: int, n_jobs: int | None) -> list[NDArray]:
    """Split ``range(n_rows)`` into blocks that the workers can share equally."""
    if n_rows < 2:
        return [np.arange(1)] * n_rows
    workers = n_workers(n_jobs)
    n_blocks = workers * -(-n_rows // (max_rows * workers))
    return np.array_split(np.arange(n_rows), min(n_blocks, n_rows))


def sent_once(value: Any, n_jobs: int | None) -> Any:
    """Return what to give every task in place of `value`, which is large.

    Threads share it, and joblib maps its arrays for processes. For Dask it becomes a
    task's result: each worker fetches that once, and unlike scattered data it can be
    made again if a worker dies.
    """
    client = getattr(get_active_backend(prefer="threads")[0], "client", None)
    if client is None or n_workers(n_jobs) == 1:
        return value
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(partial(_itself, value), key=f"index-{uuid4()}")


def _itself(value: Any) -> Any:
    return value


def check_room(n_items: float, item_bytes: int, items: str, remedy: str) -> None:
    """Refuse a result that cannot fit, before the system ends the process for it."""
    result = f"A result of about {n_items:,.0f} {items}"
    require_memory(n_items * item_bytes, result, remedy)

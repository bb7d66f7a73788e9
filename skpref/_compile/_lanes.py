"""Sixteen numbers at a time, for kernels.

LLVM's vectoriser serves long loops. Those of a transport problem are short, so they
are written in these operations, which also compile sooner. Import them by name. Lanes
of one type can be combined by ``+ - * /`` and ``+=``. No value may be NaN.
"""

from skpref._compile._kernel import kernel
from skpref._compile._operations import (
    LANES,
    add_pair_products,
    convert,
    first_within,
    greater,
    if_less,
    lesser,
    load,
    lowest,
    root,
    spread,
    store,
    total,
    transpose,
)

__all__ = [
    "LANES",
    "add_pair_products",
    "convert",
    "first_within",
    "greater",
    "if_less",
    "lesser",
    "load",
    "lowest",
    "padded",
    "root",
    "spread",
    "store",
    "total",
    "transpose",
]


@kernel
def padded(n: int) -> int:
    """Round a row length up to whole vectors, so that loops have no remainder."""
    return (n + LANES - 1) // LANES * LANES

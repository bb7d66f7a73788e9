"""The moves of words that make up a distance."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Bunch

from skpref._parallel import run_task
from skpref.wmd._input._bags import Bags
from skpref.wmd._transport._costs import all_costs

# A smaller share of a document in the solver's plan is rounding, not a move.
_LEAST_MOVE = 1e-14


def transport(a: Bags, b: Bags, relaxed: bool = False) -> tuple[NDArray, NDArray]:
    """Return the mass that each word of one bag sends to each of another, and costs."""
    cost = all_costs(a.vectors[a.words], b.vectors[b.words])
    if relaxed:
        plan = _relaxed_plan(a.masses, b.masses, cost)
    else:
        plan = run_task(_optimal_plan, a.masses, b.masses, cost)
    return np.where(plan > _LEAST_MOVE, plan, 0), cost


def list_moves(
    plan: NDArray, cost: NDArray, a_words: NDArray, b_words: NDArray
) -> Bunch:
    """Return the distance and moves of a plan, given its rows' and columns' words."""
    i, j = np.nonzero(plan)
    flow = pd.DataFrame(
        {
            "source": a_words[i],
            "target": b_words[j],
            "mass": plan[i, j],
            "distance": cost[i, j],
            "cost": plan[i, j] * cost[i, j],
        }
    )
    flow = flow.sort_values("mass", ascending=False, kind="stable", ignore_index=True)
    return Bunch(distance=float(flow["cost"].sum()), flow=flow)


def _optimal_plan(a: NDArray, b: NDArray, cost: NDArray, stop: NDArray) -> NDArray:
    import ot

    scaled = cost / (cost.max() or 1)  # POT's tolerances are absolute.
    plan, log = ot.emd(a, b, scaled, numItermax=10**9, log=True)
    if log["warning"] is not None:
        raise RuntimeError(f"The transport solver found no optimum: {log['warning']}")
    return plan


def _relaxed_plan(a: NDArray, b: NDArray, cost: NDArray) -> NDArray:
    """Move each word to its nearest, in the direction in which that costs more."""
    plan = np.zeros_like(cost)
    if a @ cost.min(axis=1) >= b @ cost.min(axis=0):
        plan[np.arange(len(a)), cost.argmin(axis=1)] = a
    else:
        plan[cost.argmin(axis=0), np.arange(len(b))] = b
    return plan

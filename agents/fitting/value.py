"""What a fitted policy will earn, with an interval from the bootstrap."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lgmres

from pomdp_gym import Model, POMDPEnv
from pomdp_gym.estimation.dense import DenseModel
from pomdp_gym.estimation.fitting import Estimate
from pomdp_gym.formats.policy_graph import IMPOSSIBLE, PolicyGraph

from ..solvers.solution import Solution
from ..solvers.solving import solve

LEVEL, REFITS = 0.9, 24
BACKUPS, BACKUPS_PER_REFIT = 5000, 600


def solve_fit(model: Model, backups: int = BACKUPS) -> Solution:
    """A policy for a fitted model, by a budget of work, so that a report replays exactly."""
    solution = solve(POMDPEnv(model, max_episode_steps=-1), "sarsop", backups=backups)
    if solution.stopped == "interrupted":
        raise KeyboardInterrupt
    return solution


def policy_value(
    estimate: Estimate, solution: Solution, progress: Callable[[str], None] = lambda _: None
) -> dict[str, Any]:
    """An estimate of what a policy earns in the real problem, with a bootstrap interval.

    A policy exploits the errors of its own model, which therefore overrates it. To measure that
    bias, each refit to resampled units is solved anew, and its policy's value in the refit is
    compared with its value in the first fit. This can overstate the bias, so the interval's upper
    end is at least that from evaluating the given policy in each refit. Penalties are left out.
    """

    def error(graph: PolicyGraph, refit: DenseModel) -> float:
        claimed = controller_value(graph, refit, estimate.discount)
        return claimed - controller_value(graph, estimate.dense, estimate.discount)

    given, errors = solution.graph(), []
    for done in range(REFITS):
        progress(f"refit {done + 1} of {REFITS}")
        refit = estimate.resampled()
        own = solve_fit(estimate.model_of(refit), BACKUPS_PER_REFIT).graph()
        errors.append([error(own, refit), error(given, refit)])
    in_model = controller_value(given, estimate.dense, estimate.discount)
    # These quantiles enclose one more draw with the stated probability, however few the refits.
    levels = (1 + LEVEL) / 2, 0.5, (1 - LEVEL) / 2
    low, middle, high = in_model - np.quantile(errors, levels, axis=0, method="weibull")
    interval = [float(low[0]), float(high.max())]
    return {"value": float(middle[0]), "interval": interval, "level": LEVEL, "in_model": in_model}


def controller_value(graph: PolicyGraph, model: DenseModel, discount: float) -> float:
    """The exact value of a controller, which has a start for each of the model's first readings."""
    _, states, symbols = model.sensor.shape
    reached = np.setdiff1d(np.append(graph.successors, graph.starts), IMPOSSIBLE)
    actions, successors = graph.actions[reached], graph.successors[reached]
    own = np.arange(len(reached))
    successors = np.where(successors == IMPOSSIBLE, own[:, None], reached.searchsorted(successors))
    # The unknowns are the values of each node in each state.
    node, state, symbol = np.indices((len(own), states, symbols)).reshape(3, -1)
    cells = node * states + state, successors[node, symbol] * states + state
    size = len(own) * states
    observing = sparse.csr_array((model.sensor[actions].ravel(), cells), (size, size))
    moving = sparse.bsr_array((model.onward[actions], own, np.arange(len(own) + 1))).tocsr()
    system = sparse.eye_array(size) - discount * moving @ observing
    values, _ = lgmres(system, model.reward[actions].ravel(), rtol=1e-8, atol=0.0)
    start = model.start[model.start.any(axis=1)]
    return float((start * values.reshape(-1, states)[reached.searchsorted(graph.starts)]).sum())

"""What a policy would earn if a refitted model were the truth."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lgmres

from pomdp_gym.estimation.dense import DenseModel
from pomdp_gym.formats.policy_graph import IMPOSSIBLE, PolicyGraph


def controller_value(graph: PolicyGraph, model: DenseModel, discount: float) -> float:
    """The exact value of a controller, which has a start for each of the model's first readings."""
    nodes, (_, states, symbols) = len(graph.actions), model.sensor.shape
    own = np.arange(nodes)[:, None]
    successors = np.where(graph.successors == IMPOSSIBLE, own, graph.successors)[:, :symbols]
    # The unknowns are the values of each node in each state.
    node, state, symbol = np.indices((nodes, states, symbols)).reshape(3, -1)
    cells = node * states + state, successors[node, symbol] * states + state
    size = nodes * states
    observing = sparse.csr_array((model.sensor[graph.actions].ravel(), cells), (size, size))
    moving = sparse.bsr_array((model.onward[graph.actions], own[:, 0], np.arange(nodes + 1)))
    system = sparse.eye_array(size) - discount * moving @ observing
    values, _ = lgmres(system, model.reward[graph.actions].ravel(), rtol=1e-8)
    start = model.start[model.start.any(axis=1)]
    return float((start * values.reshape(nodes, states)[list(graph.starts)]).sum())

"""Values when the state is seen: the ceiling on any agent, and the floor of random play."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from pomdp_gym.core.arrays import Bools, Floats
from pomdp_gym.core.tables import Sparse, Tables

RELATIVE_TOLERANCE = 1e-11
MAX_SWEEPS = 100_000
SWEEPS_PER_ROUND = 200
MAX_FACTORED_STATES = 20_000
ALMOST_ONE = 1 - 1e-8
"""Stands in for discount 1, with which putting things off would be as good as doing them."""


class StateValues(NamedTuple):
    """Expected discounted returns, for each state of some tables."""

    action_values: Floats
    """[A, S] The return after taking each action first."""
    values: Floats
    """[S]"""
    start_value: float
    """The mean of `values` over the start distribution."""


def solve_mdp(tables: Tables, discount: float, horizon: int | None = None) -> StateValues:
    """The optimal values of an agent that sees the state, which bound any other's from above.

    With no horizon they are within about 1e-11 of the largest value, over 1 − discount.
    """

    def greedy(action_values: Floats) -> Floats:
        policy: Floats = np.eye(len(action_values))[:, action_values.argmax(axis=0)]
        return policy

    return _iterate(tables, discount, horizon, lambda values: values.max(axis=0), greedy)


def random_play(
    tables: Tables, discount: float, horizon: int | None = None, allowed: Bools | None = None
) -> StateValues:
    """The values of taking each action with equal probability.

    Args:
        allowed: [A, S] the actions to choose among in each state; by default, all.
    """
    weights = np.ones((tables.action_count, tables.state_count)) * (
        1 if allowed is None else allowed
    )
    policy: Floats = weights / weights.sum(axis=0)
    return _iterate(
        tables, discount, horizon, lambda values: (policy * values).sum(axis=0), lambda _: policy
    )


def blind_values(tables: Tables, discount: float, horizon: int | None = None) -> Floats:
    """[A, S] The values of repeating each action, which bound the optimum from below."""
    only = np.eye(tables.action_count, dtype=bool)[:, :, None]
    return np.array([random_play(tables, discount, horizon, each).values for each in only])


def action_values_by_step(tables: Tables, discount: float, horizon: int) -> list[Floats]:
    """The optimal [A, S] values at each step of a horizon, for an agent that sees the state."""
    rewards, moves = tables.expected_reward, continuations(tables)
    steps = [rewards]
    while len(steps) < horizon:
        steps.append(rewards + discount * (moves @ steps[-1].max(axis=0)).reshape(rewards.shape))
    return steps[::-1]


def continuations(tables: Tables) -> Sparse:
    """[A·S, S] The probability of each next state, with the episode going on."""
    weights = tables.probability * ~tables.terminates
    shape = (len(tables.first_outcome) - 1, tables.state_count)
    return sparse.csr_array((weights, tables.next_state, tables.first_outcome), shape, copy=True)


def _iterate(
    tables: Tables,
    discount: float,
    horizon: int | None,
    combine: Callable[[Floats], Floats],
    policy_for: Callable[[Floats], Floats],
) -> StateValues:
    """Value iteration from zero, where `combine` turns action values into state values."""
    rewards, moves = tables.expected_reward, continuations(tables)
    values, action_values = np.zeros(tables.state_count), np.zeros_like(rewards)
    may_jump = horizon is None and discount < 1 and tables.state_count <= MAX_FACTORED_STATES
    last_rise, settled = np.inf, horizon is not None
    for sweep in range(1, 1 + (MAX_SWEEPS if horizon is None else horizon)):
        action_values = rewards + discount * (moves @ values).reshape(rewards.shape)
        previous, values = values, combine(action_values)
        tolerance = RELATIVE_TOLERANCE * np.abs(values).max() if horizon is None else 0.0
        if np.abs(values - previous).max() <= tolerance:
            settled = True
            break
        if may_jump and sweep % SWEEPS_PER_ROUND == 0:
            # Sweeps crawl when the discount is near 1, so take a step of policy iteration.
            values = _evaluate(policy_for(action_values), rewards, moves, discount)
        elif not settled and discount == 1 and sweep % (SWEEPS_PER_ROUND + len(values)) == 0:
            # A rise that has not slowed in more sweeps than there are states comes from a cycle.
            rise = float((values - previous).max())
            if rise > tolerance and rise > last_rise * (1 - 1e-9):
                break
            last_rise = rise
    if not settled:
        raise ValueError(
            f"with discount {discount:g}, this model's values do not settle; "
            "give a horizon or a lower discount"
        )
    return StateValues(action_values, values, float(tables.start @ values))


def _evaluate(policy: Floats, rewards: Floats, moves: Sparse, discount: float) -> Floats:
    """The exact values of a policy, given as [A, S] probabilities."""
    chosen = sparse.hstack([sparse.diags_array(row) for row in policy], format="csr")
    chosen.eliminate_zeros()
    system = sparse.eye_array(policy.shape[1]) - discount * (chosen @ moves)
    return np.atleast_1d(spsolve(sparse.csc_array(system), (policy * rewards).sum(axis=0)))

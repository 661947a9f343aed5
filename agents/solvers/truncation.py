"""What a step cap does to the bounds of a policy that was found without one."""

from collections.abc import Iterable

import numpy as np

from pomdp_gym.core.model import Model
from pomdp_gym.formats.policy import Policy, next_beliefs, start_beliefs
from pomdp_gym.memory.exact import SparseBelief

from .budget import Budget, Result

MAX_BELIEFS = 3000


def truncated(result: Result, model: Model, step_cap: int, budget: Budget) -> tuple[Result, bool]:
    """The result with bounds that hold within the cap, and whether the policy earns the same."""
    least, most = _value_beyond(result.stages[0], model, step_cap, budget)
    is_unaffected = max(-least, most) <= budget.precision
    lower = result.lower if is_unaffected or result.lower is None else result.lower - most

    # A policy for the capped problem could go on by repeating one action, which earns `floor` or
    # more. So it cannot beat the uncapped optimum by more than that is worth at the cap.
    floor = float(model.tables.expected_reward.min(axis=1).max())
    if model.tables.terminates.any():
        floor = min(floor, 0.0)
    upper = result.upper if floor >= 0 else None
    if model.discount < 1 and result.upper is not None:
        upper = result.upper - model.discount**step_cap * floor / (1 - model.discount)
    return result._replace(lower=lower, upper=upper), is_unaffected


def _value_beyond(
    policy: Policy, model: Model, step_cap: int, budget: Budget
) -> tuple[float, float]:
    """Bounds on the part of the policy's value that falls after the cap.

    They are exact if the policy meets few enough beliefs to follow them all that far.
    """
    lowest = min(0.0, *(float(each.values.min()) for each in policy.sets))
    highest = max(0.0, *(float(each.values.max()) for each in policy.sets))
    weight, beliefs, followed = model.discount**step_cap, start_beliefs(model.tables), 0
    for _ in range(step_cap):
        going_on = weight * sum(float(belief.probabilities.sum()) for belief in beliefs)
        followed += len(beliefs)
        is_spent = followed > MAX_BELIEFS or budget.is_over() or model.tables.sensor is None
        if is_spent or going_on * (highest - lowest) <= budget.precision:
            return going_on * lowest, going_on * highest
        beliefs = _merged(
            after
            for belief in beliefs
            for after in next_beliefs(model.tables, belief, policy.best(belief).action).values()
        )
    value = weight * sum(map(policy.value_of, beliefs))
    return value, value


def _merged(beliefs: Iterable[SparseBelief]) -> list[SparseBelief]:
    """Add up the weighted beliefs that differ only in their total weight."""
    totals: dict[tuple[bytes, bytes], SparseBelief] = {}
    for states, weights in beliefs:
        key = states.tobytes(), np.log(weights / weights.sum()).round(9).tobytes()
        earlier = totals[key].probabilities if key in totals else 0.0
        totals[key] = SparseBelief(states, weights + earlier)
    return list(totals.values())

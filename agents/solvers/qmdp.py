"""QMDP (Littman, Cassandra and Kaelbling, 1995): one vector for each action and step."""

from itertools import islice

from pomdp_gym.core.arrays import Floats
from pomdp_gym.core.model import Model
from pomdp_gym.formats.policy import Policy, start_beliefs, whole_vectors

from .budget import Budget, OutOfReachError, Result, Stop
from .mdp import ALMOST_ONE, action_values_by_steps_left, solve_mdp

BYTES_PER_STAGE = 1000


def solve_qmdp(model: Model, horizon: int | None, budget: Budget) -> Result:
    """The fully observed problem's action values, as a policy and an upper bound."""
    tables, sweeps = model.tables, 0
    stopped: Stop | None = None
    stage_bytes = 2 * tables.expected_reward.nbytes + BYTES_PER_STAGE
    if horizon and horizon * stage_bytes > budget.memory_bytes:
        raise OutOfReachError(
            "memory",
            f"qmdp's vectors for {horizon:,} steps of {model.name} do not fit in memory_mb; "
            "raise that, or give a shorter horizon",
        )

    def must_stop() -> bool:
        nonlocal sweeps, stopped
        sweeps += 1
        stopped = budget.reason_to_stop(sweeps)
        if stopped and (horizon or model.discount == 1):
            raise OutOfReachError(
                stopped,
                f"qmdp cannot solve {model.name} within its budget: it stopped ({stopped}) after "
                f"{sweeps:,} steps; allow it more, or give a shorter horizon",
            )
        return stopped is not None

    def stages_at(discount: float) -> list[Floats]:
        if horizon is None:
            return [solve_mdp(tables, discount, must_stop=must_stop).action_values]
        stages = action_values_by_steps_left(tables, discount)
        earlier = [each for each in islice(stages, horizon - 1) if not must_stop()]
        return [next(stages), *reversed(earlier)]

    def policy_for(action_values: Floats) -> Policy:
        vectors = whole_vectors(action_values, range(tables.action_count))
        return Policy([vectors], tables.state_count, model)

    stages = stages_at(model.discount)
    upper = float(tables.start @ stages[0].max(axis=0))
    if tables.first_observation is not None:
        upper = sum(map(policy_for(stages[0]).value_of, start_beliefs(tables)))
    policies = list(map(policy_for, stages_at(ALMOST_ONE) if model.discount == 1 else stages))
    return Result("qmdp", policies, horizon, stopped or "converged", sweeps, None, upper)

"""The bounds that the search starts from. Both are valid however early they are cut short."""

from functools import partial

import numpy as np

from pomdp_gym.core.arrays import Floats
from pomdp_gym.core.jit import kernel

from ..budget import Budget
from .store import NONE, Scratch, subroutine
from .transitions import FlatModel

RELATIVE_TOLERANCE = 1e-10
MAX_WORK = 10**9
SLICE_WORK = 10**6


def blind_bound(model: FlatModel, budget: Budget) -> Floats:
    """[A, S] Lower bounds on the return of repeating one action for ever."""
    rewards = model.reward.reshape(model.action_count, model.state_count)
    floors = np.minimum(rewards.min(axis=1), 0) / (1 - model.discount)
    values: Floats = np.repeat(floors[:, None], model.state_count, axis=1)
    sweep_work = len(model.arrival) + len(model.reward)
    sweeps = 1 + SLICE_WORK // sweep_work
    tolerance = min(RELATIVE_TOLERANCE * np.abs(rewards).max(), budget.precision)
    unsettled = list(range(model.action_count))
    for _ in range(1 + MAX_WORK // (sweeps * sweep_work)):
        unsettled = [a for a in unsettled if _raise_blind(model, a, values[a], sweeps) > tolerance]
        if not unsettled or budget.is_over():
            break
    return values


def informed_bound(model: FlatModel, scratch: Scratch, terminates: bool, budget: Budget) -> Floats:
    """[S, A] The fast informed upper bound on each action's value (Hauskrecht, 2000)."""
    values, swept = np.zeros((2, model.state_count, model.action_count))
    future, work = model.discount / (1 - model.discount), 0
    tolerance = RELATIVE_TOLERANCE * np.abs(model.reward).max() / (1 - model.discount)
    tolerance = min(tolerance, budget.precision)
    while True:
        least, most, cost = sweep_informed(model, values, swept, scratch)
        values, swept = swept, values
        if terminates:
            least, most = min(least, 0.0), max(most, 0.0)
        work += max(cost, SLICE_WORK // 100)
        if future * (most - least) <= tolerance or work > MAX_WORK or budget.is_over():
            # No later sweep can add more than the last did, discounted (MacQueen, 1966).
            ceiling = max(model.reward.max(), 0) / (1 - model.discount)
            return np.minimum(values + future * most, ceiling)


def informed_bound_by_step(
    model: FlatModel, scratch: Scratch, horizon: int, budget: Budget
) -> Floats:
    """[horizon · S, A] The same bound at each step of a horizon."""
    values, most = np.zeros((horizon + 1, model.state_count, model.action_count)), None
    for step in reversed(range(horizon)):
        if most is None or not budget.is_over():
            most = sweep_informed(model, values[step + 1], values[step], scratch)[1]
        else:
            values[step] = values[step + 1] + max(most, 0.0)
    return values[:horizon].reshape(-1, model.action_count)


@partial(kernel, _nrt=False)
def _raise_blind(model: FlatModel, action: int, values: Floats, sweeps: int) -> float:
    """Sweep in place, solving exactly for the probability of staying put; give the last change."""
    change = 0.0
    for _ in range(sweeps):
        change = 0.0
        for state in range(model.state_count):
            pair = action * model.state_count + state
            staying = leaving = 0.0
            for outcome in range(model.first_outcome[pair], model.first_outcome[pair + 1]):
                successor = model.arrival_state[model.arrival[outcome]]
                if successor == state:
                    staying += model.probability[outcome]
                else:
                    leaving += model.probability[outcome] * values[successor]
            value = (model.reward[pair] + model.discount * leaving) / (1 - model.discount * staying)
            change = max(change, value - values[state])
            values[state] = value
        if change == 0.0:
            break
    return change


@partial(kernel, _nrt=False)
def sweep_informed(
    model: FlatModel, values: Floats, swept: Floats, scratch: Scratch
) -> tuple[float, float, int]:
    """Back [S, A] `values` up into `swept`; give the least and greatest change, and the work."""
    best, sums = scratch.best, scratch.sums
    for state in range(model.state_count):
        best[state] = highest(values[state])
    least, most, work = np.inf, -np.inf, len(model.reward)
    for state in range(model.state_count):
        for action in range(model.action_count):
            pair = action * model.state_count + state
            first, end = model.first_outcome[pair], model.first_outcome[pair + 1]
            future, count = 0.0, 0
            for outcome in range(first, end):
                arrival = model.arrival[outcome]
                successor, row = model.arrival_state[arrival], model.arrival_row[arrival]
                if end - first == 1:
                    future = model.probability[outcome] * best[successor]
                    break
                for entry in range(model.sensor.first[row], model.sensor.first[row + 1]):
                    observation = model.sensor.column[entry]
                    if scratch.column_of[observation] == NONE:
                        scratch.column_of[observation], scratch.answered[count] = 0, observation
                        count += 1
                    probability = model.probability[outcome] * model.sensor.value[entry]
                    for then in range(model.action_count):
                        sums[observation, then] += probability * values[successor, then]
                    work += model.action_count
            for observation in scratch.answered[:count]:
                future += highest(sums[observation])
                for then in range(model.action_count):
                    sums[observation, then] = 0.0
                scratch.column_of[observation] = NONE
            value = model.reward[pair] + model.discount * future
            change, swept[state, action] = value - values[state, action], value
            least, most = min(least, change), max(most, change)
    return least, most, work


@subroutine
def highest(values: Floats) -> float:
    found = -np.inf
    for value in values:
        found = max(found, value)
    return found

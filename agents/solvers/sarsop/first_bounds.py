"""The bounds that the search starts from. Both are valid however early they are cut short."""

from collections.abc import Callable

import numpy as np

from pomdp_gym.core.arrays import Floats, Integers
from pomdp_gym.core.jit import kernel

from .store import subroutine
from .transitions import Transitions

RELATIVE_TOLERANCE = 1e-10
MAX_WORK = 10**9
SLICE_WORK = 10**6


def blind_values(model: Transitions, hurry: Callable[[], bool]) -> Floats:
    """[A, S] Lower bounds on the return of repeating one action for ever."""
    rewards = model.reward.reshape(model.action_count, model.state_count)
    floors = np.minimum(rewards.min(axis=1), 0) / (1 - model.discount)
    values: Floats = np.repeat(floors[:, None], model.state_count, axis=1)
    sweep_work = len(model.arrival) + len(model.reward)
    sweeps = 1 + SLICE_WORK // sweep_work
    tolerance = RELATIVE_TOLERANCE * np.abs(rewards).max()
    unsettled = list(range(model.action_count))
    for _ in range(1 + MAX_WORK // (sweeps * sweep_work)):
        unsettled = [a for a in unsettled if _raise_blind(model, a, values[a], sweeps) > tolerance]
        if not unsettled or hurry():
            break
    return values


def informed_values(
    model: Transitions, terminates: bool | np.bool_, hurry: Callable[[], bool]
) -> Floats:
    """[S, A] The fast informed upper bound on each action's value (Hauskrecht, 2000)."""
    values = np.zeros((model.state_count, model.action_count))
    swept, best = np.empty_like(values), np.zeros(model.state_count)
    sums = np.zeros((model.observation_count, model.action_count))
    seen = np.zeros(2 * model.observation_count, np.int64)
    future = model.discount / (1 - model.discount)
    tolerance = RELATIVE_TOLERANCE * np.abs(model.reward).max() / (1 - model.discount)
    work = 0
    while True:
        least, most, cost = _sweep_informed(model, values, swept, best, sums, seen)
        values, swept = swept, values
        if terminates:
            least, most = min(least, 0.0), max(most, 0.0)
        work += max(cost, SLICE_WORK // 100)
        if future * (most - least) <= tolerance or work > MAX_WORK or hurry():
            # No later sweep can add more than the last did, discounted (MacQueen, 1966).
            ceiling = max(model.reward.max(), 0) / (1 - model.discount)
            return np.minimum(values + future * most, ceiling)


@kernel
def _raise_blind(model: Transitions, action: int, values: Floats, sweeps: int) -> float:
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


@kernel
def _sweep_informed(
    model: Transitions, values: Floats, swept: Floats, best: Floats, sums: Floats, seen: Integers
) -> tuple[float, float, int]:
    return sweep_informed(model, values, swept, best, sums, seen)


@subroutine
def sweep_informed(
    model: Transitions, values: Floats, swept: Floats, best: Floats, sums: Floats, seen: Integers
) -> tuple[float, float, int]:
    """Back `values` up into `swept`; give the least and greatest change, and the work done.

    The other arguments are scratch: [S], [O, A] of zeros, and [2·O] of zeros.
    """
    for state in range(model.state_count):
        best[state] = highest(values[state])
    listed, is_listed = seen[: model.observation_count], seen[model.observation_count :]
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
                    if not is_listed[observation]:
                        is_listed[observation], listed[count] = 1, observation
                        count += 1
                    probability = model.probability[outcome] * model.sensor.value[entry]
                    for then in range(model.action_count):
                        sums[observation, then] += probability * values[successor, then]
                    work += model.action_count
            for observation in listed[:count]:
                future += highest(sums[observation])
                sums[observation, :] = 0.0
                is_listed[observation] = 0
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

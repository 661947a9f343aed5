"""CarFlag: drive to the priest to learn which end of the road is heaven."""

from typing import NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete

from ...core.arrays import Array, Floats, Integers
from ...core.belief import WeightedStates
from ...core.dynamics import Dynamics
from ...core.jit import compiled
from ...core.model import Model, ends_well
from ...core.streams import below, uniform

# A state and an observation, which has the hint in place of heaven's side.
POSITION, SPEED, HEAVEN = range(3)

ROAD_END, MAX_SPEED, START_RADIUS = 1.1, 0.07, 0.2


class Rules(NamedTuple):
    power: float = 0.0015
    hint_from: float = 0.3
    hint_to: float = 0.7


class CarFlag(Model):
    """Heaven is at one end of a road and hell at the other. A stretch of the road tells which.

    State: the position, the speed, and heaven's side as +1 or −1.

    Actions: 0, 1 and 2 add −0.0015, 0 and +0.0015 to the speed, up to ±0.07. The new speed is then
    added to the position. There is no noise or friction.

    Observations: the position; the speed; and heaven's side between 0.3 and 0.7, or else 0.

    Rewards: reaching heaven pays +1 and hell −1. The optimum is 1, and a guess earns 0.

    Start: at rest, uniformly from −0.2 to 0.2, with either side equally likely.

    Ending: reaching −1 or +1 terminates. The cap is 200 steps.

    Success: reaching heaven.

    Source: DTQN's `DiscreteCarFlag-v0` (Esslinger, Platt and Amato, 2022). Here the state is
    rounded to float32, so that what is seen of it is exact.
    """

    scene = "pomdp_gym.domains.carflag.scene:CarFlagScene"
    filter = "pomdp_gym.memory.candidates:CandidateFilter"

    def __init__(self, *, discount: float = 0.99) -> None:
        highest = np.array([ROAD_END, MAX_SPEED, 1], np.float32)
        super().__init__(
            name="CarFlag",
            dynamics=_DYNAMICS,
            rules=Rules(),
            state_space=Box(-highest, highest),
            action_space=Discrete(3),
            observation_space=Box(-highest, highest),
            discount=discount,
            max_steps=200,
            reward_range=(-1.0, 1.0),
            action_names=("west", "coast", "east"),
        )

    def possible_starts(self, observation: Array) -> WeightedStates:
        rows = [[*observation[:HEAVEN], side] for side in (-1, 1)]
        return WeightedStates(np.array(rows), np.full(2, 0.5))

    def state_fault(self, state: Array) -> str | None:
        if abs(state[HEAVEN]) != 1:
            return "heaven's side must be 1 or −1"
        return "the car has already arrived" if abs(state[POSITION]) >= 1 else None

    def describe_state(self, state: Array) -> str:
        side = "east" if state[HEAVEN] > 0 else "west"
        return f"at {state[POSITION]:.3f}, speed {state[SPEED]:.4f}; heaven {side}"

    def describe_observation(self, observation: Array) -> str:
        hint = ("no hint", "heaven east", "heaven west")[int(np.sign(observation[HEAVEN]))]
        return f"at {observation[POSITION]:.2f}, speed {observation[SPEED]:.3f}, {hint}"


@compiled
def _within(value: float, limit: float) -> float:
    return np.float64(np.float32(min(max(value, -limit), limit)))


@compiled
def _start(rules: Rules, state: Floats, stream: Integers) -> None:
    state[POSITION] = _within(START_RADIUS * (2 * uniform(stream) - 1), START_RADIUS)
    state[SPEED], state[HEAVEN] = 0.0, 2 * below(stream, 2) - 1


@compiled
def _hint(rules: Rules, state: Floats) -> float:
    return float(state[HEAVEN]) if rules.hint_from <= state[POSITION] <= rules.hint_to else 0.0


@compiled
def _observe(rules: Rules, state: Floats, observation: Floats, stream: Integers) -> None:
    observation[POSITION], observation[SPEED] = state[POSITION], state[SPEED]
    observation[HEAVEN] = _hint(rules, state)


@compiled
def _step(
    rules: Rules, state: Floats, action: int, observation: Floats, stream: Integers
) -> tuple[float, bool]:
    state[SPEED] = _within(state[SPEED] + rules.power * (action - 1), MAX_SPEED)
    state[POSITION] = _within(state[POSITION] + state[SPEED], ROAD_END)
    _observe(rules, state, observation, stream)
    if abs(state[POSITION]) < 1:
        return 0.0, False
    return 1.0 if state[POSITION] * state[HEAVEN] > 0 else -1.0, True


@compiled
def _likelihood(rules: Rules, action: int, state: Floats, observation: Floats) -> float:
    fits = observation[POSITION] == state[POSITION] and observation[SPEED] == state[SPEED]
    return 1.0 if fits and observation[HEAVEN] == _hint(rules, state) else 0.0


_DYNAMICS = Dynamics(_start, _step, _observe, likelihood=_likelihood, judge=ends_well)

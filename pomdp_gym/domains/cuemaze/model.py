"""T-mazes with no step to spare, which tell memory apart from credit assignment."""

from typing import ClassVar, NamedTuple

import numpy as np
from gymnasium.spaces import Box, Discrete, MultiDiscrete

from ...core.arrays import Array, Integers
from ...core.belief import WeightedStates
from ...core.checks import check_integer
from ...core.dynamics import Dynamics
from ...core.jit import compiled
from ...core.model import Model, ends_well
from ...core.streams import below

EAST, NORTH, WEST, SOUTH = range(4)

# A state, and a compact observation. Rows hold y + 1, so that each entry counts from 0.
X, ROW, GOAL_IS_NORTH, CUE, STEPS = range(5)
AT_END, SEEN_ROW = range(2)
SOUTH_ARM, CORRIDOR, NORTH_ARM = range(3)
CUE_AHEAD, CUE_SHOWING, CUE_GONE = range(3)

MAX_LENGTH = 100_000


class Rules(NamedTuple):
    length: int
    start_x: int
    junction: int
    horizon: int


class PassiveTMaze(Model):
    """A cue, shown once at the start, says which arm to enter at the end of a corridor.

    State: x; y + 1; whether the goal is north; whether the cue is still to come (0), showing (1) or
    gone (2); and the steps taken.

    Actions: 0 east, 1 north, 2 west, 3 south. A move off the map stays.

    Observations: (0, g) the first time that the agent is at x = 0, where g is +1 if the goal is
    north and −1 if south; (0, 0) elsewhere in the corridor; (1, y) at the junction and in the arms.

    Rewards: the last step pays 1 in the goal's arm. An earlier one pays −1/`length` if the agent
    is behind the pace that gets there in time. The optimum is 1, and a guess earns 0.5.

    Start: x = 0, with either goal equally likely.

    Ending: step `length` + 1 terminates, wherever the agent is.

    Success: ending in the goal's arm.

    Source: Ni et al. (2023), with the settings of their experiments. `TMaze` is Bakker's, with
    other actions, observations and rewards.
    """

    scene = "pomdp_gym.domains.cuemaze.scene:CueMazeScene"
    filter = "pomdp_gym.memory.candidates:CandidateFilter"
    start_x: ClassVar[int] = 0

    def __init__(self, *, length: int = 10, discount: float = 0.99) -> None:
        length = check_integer("length", length, 1, MAX_LENGTH)
        rules = Rules(length, self.start_x, length + self.start_x, length + 1 + 2 * self.start_x)
        super().__init__(
            name=f"{type(self).__name__}({length})",
            dynamics=_DYNAMICS,
            rules=rules,
            state_space=MultiDiscrete([rules.junction + 1, 3, 2, 3, rules.horizon + 1]),
            action_space=Discrete(4),
            observation_space=Box(-1, 1, (2,), np.float32),
            compact_space=MultiDiscrete([2, 3]),
            discount=discount,
            max_steps=rules.horizon + 1,
            reward_range=(-1 / length, 1.0),
            action_names=("east", "north", "west", "south"),
        )

    def possible_starts(self, observation: Array) -> WeightedStates:
        cue = CUE_AHEAD if self.start_x else CUE_SHOWING
        rows = [[self.start_x, CORRIDOR, goal, cue, 0] for goal in (0, 1)]
        return WeightedStates(np.array(rows), np.full(2, 0.5))

    def state_fault(self, state: Array) -> str | None:
        if state[ROW] != CORRIDOR and state[X] != self.rules.junction:
            return "the arms are at the junction"
        return "its time is up" if state[STEPS] == self.rules.horizon else None

    def decode(self, observations: Array) -> Integers:
        shown = self.observation_format.to_rows(observations, len(observations))
        if (shown % 1).any() or (shown[:, AT_END] < 0).any():
            raise ValueError(f"observation {observations!r} is not (0 or 1, and −1, 0 or 1)")
        return np.asarray(shown + np.array([0, CORRIDOR]), np.int64)

    def describe_state(self, state: Array) -> str:
        goal = "north" if state[GOAL_IS_NORTH] else "south"
        return f"at ({state[X]}, {state[ROW] - CORRIDOR}); goal {goal}"

    def describe_observation(self, observation: Array) -> str:
        names = (("cue: south", "corridor", "cue: north"), ("south arm", "junction", "north arm"))
        return str(names[observation[AT_END]][observation[SEEN_ROW]])


class ActiveTMaze(PassiveTMaze):
    """`PassiveTMaze` with the cue one cell behind the start, and two more steps to fetch it."""

    start_x = 1


@compiled
def _start(rules: Rules, state: Integers, stream: Integers) -> None:
    state[X], state[ROW], state[STEPS] = rules.start_x, CORRIDOR, 0
    state[GOAL_IS_NORTH] = below(stream, 2)
    state[CUE] = CUE_AHEAD if rules.start_x else CUE_SHOWING


@compiled
def _seen(rules: Rules, state: Integers) -> tuple[int, int]:
    if state[X] == rules.junction:
        return 1, state[ROW]
    return 0, NORTH_ARM * state[GOAL_IS_NORTH] if state[CUE] == CUE_SHOWING else CORRIDOR


@compiled
def _observe(rules: Rules, state: Integers, observation: Integers, stream: Integers) -> None:
    observation[AT_END], observation[SEEN_ROW] = _seen(rules, state)


@compiled
def _step(
    rules: Rules, state: Integers, action: int, observation: Integers, stream: Integers
) -> tuple[float, bool]:
    x = state[X] + (action == EAST) - (action == WEST)
    row = state[ROW] + (action == NORTH) - (action == SOUTH)
    if (row == CORRIDOR and 0 <= x <= rules.junction) or (x == rules.junction and 0 <= row <= 2):
        state[X], state[ROW] = x, row
    if state[CUE] == CUE_SHOWING or (state[CUE] == CUE_AHEAD and state[X] == 0):
        state[CUE] += 1
    state[STEPS] = min(state[STEPS] + 1, rules.horizon)
    _observe(rules, state, observation, stream)
    if state[STEPS] == rules.horizon:
        return 1.0 if state[ROW] == NORTH_ARM * state[GOAL_IS_NORTH] else 0.0, True
    return -1 / rules.length if state[X] < state[STEPS] - rules.start_x else 0.0, False


@compiled
def _likelihood(rules: Rules, action: int, state: Integers, observation: Integers) -> float:
    return 1.0 if (observation[AT_END], observation[SEEN_ROW]) == _seen(rules, state) else 0.0


@compiled
def _encode(rules: Rules, observation: Integers, encoded: Array) -> None:
    encoded[0], encoded[1] = observation[AT_END], observation[SEEN_ROW] - CORRIDOR


_DYNAMICS = Dynamics(_start, _step, _observe, _encode, _likelihood, judge=ends_well)

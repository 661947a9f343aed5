"""The model: spaces, a discount, and the compiled functions that state a problem's rules."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Discrete

from .arrays import Array, Integers
from .checks import check_choice, check_integer, check_probability
from .jit import compiled
from .simulator import Simulator
from .spaces import RowFormat

if TYPE_CHECKING:
    from .tables import Tables

Rule = Callable[..., Any]


class Dynamics(NamedTuple):
    """A problem's compiled functions. Each takes the model's `rules` tuple first.

    `state` and `observation` are flat rows, changed in place. `action` is an int, or a float64 row
    if actions are continuous. `stream` is a random stream. `record` is an int64 row, zero at the
    start, for what the success test must remember about the episode.
    """

    start: Rule
    """`(rules, state, stream)`: fill every entry of a start state."""
    step: Rule
    """`(rules, state, action, observation, stream) -> (reward, terminated)`: move the state on and
    fill every entry of the observation. The state stays inside its space, even on termination."""
    first_observation: Rule
    """`(rules, state, observation, stream)`: fill what the agent sees at reset."""
    encode: Rule | None = None
    """`(rules, observation, encoded)`: write a compact observation into a zeroed element of the
    observation space. None where the two are the same."""
    likelihood: Rule | None = None
    """`(rules, action, next_state, observation) -> float`: the probability or density of the
    observation, given that the step did not terminate. None where there is no such function."""
    log_likelihood: Rule | None = None
    """As `likelihood`, but its logarithm, which does not underflow. Give it beside `likelihood`."""
    mask: Rule | None = None
    """`(rules, state, allowed)`: fill an int8 row with 1 for each allowed action and 0 for the
    rest. It may read only what the agent knows."""
    open_record: Rule | None = None
    """`(rules, record, state)`: note what the success test needs of the start state."""
    judge: Rule | None = None
    """`(rules, record, action, next_state, reward, terminated) -> bool`: update the record, and say
    whether the episode would be a success if it ended now. None where success is undefined."""


class Variable(NamedTuple):
    """One factor of a listed state or observation. The first factor varies slowest."""

    name: str
    values: Sequence[str]
    observed: bool = False


class Model:
    """A POMDP, written once and run by the environments, filters and planners alike.

    A state is an element of `state_space`, stored as a flat row. An observation has two forms: the
    element of `observation_space` that agents see, and a compact row that filters and planners
    compare. A model never changes once it is made, so copies of an environment share it.

    Args:
        rules: a named tuple of numbers and arrays, passed to each function of `dynamics`.
        max_steps: the step cap at which episodes are truncated.
        reward_range: the lowest and highest reward of one step, where known.
        compact_space: the space of compact observations, where `dynamics` has an `encode`.
        record_size: the length of the record that `dynamics.judge` keeps.
    """

    scene: str | type = "pomdp_gym.rendering.generic_scene:GenericScene"
    """The class that draws this model, or its import path."""
    state_variables: Sequence[Variable] = ()
    """The factors of a listed state, where it has any."""

    def __init__(
        self,
        *,
        name: str,
        dynamics: Dynamics,
        rules: tuple[Any, ...],
        state_space: Space[Any],
        action_space: Space[Any],
        observation_space: Space[Any],
        discount: float,
        max_steps: int,
        reward_range: tuple[float, float] | None = None,
        compact_space: Space[Any] | None = None,
        record_size: int = 0,
        action_names: Sequence[str] | None = None,
        observation_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
    ) -> None:
        self.name = name
        self.dynamics = dynamics
        self.rules: Any = rules
        self.state_space = state_space
        self.action_space = action_space
        self.observation_space = observation_space
        self.discount = check_probability("discount", discount)
        self.max_steps = check_integer("max_steps", max_steps, 1)
        self.reward_range = reward_range
        self.record_size = record_size
        self.action_names = action_names
        self.observation_names = observation_names
        self.state_names = state_names
        self.state_format = RowFormat("state", state_space)
        self.action_format = RowFormat("action", action_space)
        self.observation_format = RowFormat("observation", observation_space)
        self.compact_format = RowFormat(
            "observation", observation_space if compact_space is None else compact_space
        )
        counted = isinstance(action_space, Discrete) and action_space.start == 0
        if not counted and not (isinstance(action_space, Box) and self.action_format.is_real):
            raise ValueError(
                f"the action space must be Discrete from 0 or a Box of floats, not {action_space}"
            )

    @cached_property
    def simulator(self) -> Simulator:
        """The dynamics, linked for kernels to call."""
        return Simulator(self)

    @property
    def action_count(self) -> int | None:
        """The number of actions, or None if they are continuous."""
        return int(self.action_space.n) if isinstance(self.action_space, Discrete) else None

    @property
    def state_count(self) -> int | None:
        """The number of states, or None if the model does not list them."""
        return None

    @property
    def tables(self) -> "Tables":
        """The sparse tables, built on first use, of a model whose `state_count` is not None."""
        raise ValueError(
            f"{self.name} has no tables, because its states cannot be listed; "
            "particle filters and online planners need none"
        )

    def index_states(self, rows: Array) -> Integers:
        """Each state row's index in the tables: its rank in the space, first entry slowest."""
        columns = tuple(np.moveaxis(rows - self.state_format.low, -1, 0))
        return np.asarray(np.ravel_multi_index(columns, self._state_shape), np.int64)

    def states_at(self, indices: Array) -> Integers:
        """The state rows at the given indices of the tables."""
        rows: Integers = np.stack(np.unravel_index(indices, self._state_shape), axis=-1)
        rows += self.state_format.low
        return rows

    @property
    def _state_shape(self) -> list[int]:
        return [int(size) for size in self.state_format.high - self.state_format.low + 1]

    def check_state(self, state: Any) -> Array:
        """The row for a state that an episode may start from."""
        if isinstance(state, str) and self.state_names is not None:
            state = self.state_names.index(check_choice("state", state, self.state_names))
        row = self.state_format.to_row(state)
        if (fault := self.state_fault(row)) is not None:
            raise ValueError(f"{self.name} cannot start from state {state!r}: {fault}")
        return row

    def state_fault(self, state: Array) -> str | None:
        """Why a row inside the state space is no place to start, or None if it is one."""
        return None

    def encode(self, observations: Array) -> Array:
        """The elements of the observation space for a batch of compact rows."""
        rows = self.compact_format.to_rows(observations, len(observations))
        if self.dynamics.encode is None:
            return self.observation_format.from_rows(rows)
        return self.simulator.encode_rows(rows)

    def decode(self, observations: Array) -> Array:
        """The compact rows for a batch of observations. A model with an `encode` overrides this."""
        return self.observation_format.to_rows(observations, len(observations))

    def describe_action(self, action: Any) -> str:
        """An action in words."""
        return _describe(np.atleast_1d(action), self.action_names)

    def describe_observation(self, observation: Array) -> str:
        """A compact observation in words."""
        return _describe(observation, self.observation_names)

    def describe_state(self, state: Array) -> str:
        """A state row in words."""
        return _describe(state, self.state_names)

    def __repr__(self) -> str:
        return f"<Model {self.name}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "simulator"}


@compiled
def ends_well(
    rules: Any, record: Integers, action: Any, state: Array, reward: float, terminated: bool
) -> bool:
    """A `Dynamics.judge` for problems whose success is to terminate with a positive reward."""
    return terminated and reward > 0


def _describe(row: Array, names: Sequence[str] | None) -> str:
    if names is not None:
        return names[int(row[0])]
    parts = [f"{value:.2f}" if isinstance(value, float) else str(value) for value in row.tolist()]
    return parts[0] if len(parts) == 1 else f"({', '.join(parts)})"

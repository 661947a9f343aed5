"""The functions that state a problem's rules."""

from collections.abc import Callable
from typing import Any, NamedTuple

Rule = Callable[..., Any]


class Dynamics(NamedTuple):
    """A problem's rules, as functions that numba compiles. Each takes the model's `rules` first.

    `state` and `observation` are flat rows, changed in place. `action` is an int, or a float64 row
    if actions are continuous. `stream` is for `pomdp_gym.streams`. `record` is an int64 row, zero
    at the start, for what the success test must remember about the episode.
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

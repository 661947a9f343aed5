"""A model from plain functions over named states, actions and observations."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Bools
from ..core.tables import Sparse
from ..core.tabular import TabularModel
from .arguments import Labels, matching_form
from .interpreted import checked_flag
from .listed import Listing

_STEP = "state, action, next_state"
_FORMS = {
    "transition": ["state, action"],
    "observation": ["action, next_state", _STEP, "next_state"],
    "reward": ["state, action", _STEP, f"{_STEP}, observation"],
    "terminal": ["next_state", "state, action", _STEP],
    "success": ["next_state", "state, action", _STEP],
    "first_observation": ["state"],
}


def from_functions(
    *,
    states: Iterable[Hashable] | int,
    actions: Iterable[Hashable] | int,
    observations: Iterable[Hashable] | int,
    transition: Callable[..., Any],
    observation: Callable[..., Any],
    reward: Callable[..., float],
    discount: float,
    start: Any = None,
    terminal: Callable[..., bool] | None = None,
    success: Callable[..., bool] | None = None,
    first_observation: Callable[[Any], Any] | None = None,
    max_steps: int | None = None,
    name: str = "Custom",
) -> TabularModel:
    """A tabular model. The functions are called once for each case, here, and never again.

    A distribution is a dict from values to probabilities, or one value that is certain. Where a
    function has several forms, its number of required parameters chooses one.

    Args:
        states, actions, observations: lists of hashable values, or counts. Environments number
            them in this order.
        transition: `(state, action)` gives the distribution of the next state.
        observation: `(action, next_state)`, `(next_state)` or `(state, action, next_state)` gives
            the distribution of the observation.
        reward: `(state, action)`, `(state, action, next_state)` or `(state, action, next_state,
            observation)` gives a number.
        start: the distribution of the first state; uniform by default.
        terminal: `(next_state)`, `(state, action)` or `(state, action, next_state)` says whether a
            step ends the episode.
        success: in the same forms, judges an episode by its last step.
        first_observation: `(state)` gives what is seen at reset. Without it, the observations gain
            a last one, "nothing".
        max_steps: the step cap; by default as for `read_model`.
    """
    listing = Listing(states, actions, observations, name, discount, max_steps)
    count = len(listing.states)
    moves, senses = (
        _Function("transition", transition, listing),
        _Function("observation", observation, listing),
    )
    pays = _Function("reward", reward, listing)
    weights: Any = np.full((1, count), 1 / count)
    if start is not None:
        weights = _matrix([(start, lambda: "start")], listing.states)

    action, state = np.divmod(np.arange(len(listing.actions) * count), count)
    outcomes = listing.outcomes(_matrix(moves.ask(state=state, action=action), listing.states))
    steps = {"state": outcomes.state, "action": outcomes.action, "next_state": outcomes.next_state}

    arrivals, sensor_row = listing.arrivals(outcomes)
    cases = dict(zip(("action", "next_state"), np.divmod(arrivals, count), strict=True))
    if "state" in senses.form:
        cases, arrivals, sensor_row = steps, arrivals[sensor_row], np.arange(len(sensor_row))
    sensor = listing.normalise(
        _matrix(senses.ask(**cases), listing.observations),
        lambda row: listing.subject("observation", "next state", arrivals[row]),
    )

    cases = steps
    if by_observation := "observation" in pays.form:
        drawn = sensor[sensor_row]
        cases = {role: indices.repeat(np.diff(drawn.indptr)) for role, indices in steps.items()}
        cases["observation"] = drawn.indices
    rewards = np.array([_number("reward", *answer) for answer in pays.ask(**cases)])

    def flags(name: str, function: Any) -> Bools:
        answers = _Function(name, function, listing).ask(**steps)
        return np.array([checked_flag(*answer) for answer in answers])

    first = None
    if first_observation is not None:
        sees = _Function("first_observation", first_observation, listing)
        first = np.array([listing.observations.index(*a) for a in sees.ask(state=np.arange(count))])
    return listing.model(
        outcomes,
        start=listing.start(weights),
        sensor=sensor,
        sensor_row=sensor_row,
        reward=rewards,
        by_observation=by_observation,
        terminates=False if terminal is None else flags("terminal", terminal),
        successes=None if success is None else flags("success", success),
        first_observation=first,
    )


Answer = tuple[Any, Callable[[], str]]
"""What a function returned, and a way to word the call."""


class _Function:
    def __init__(self, name: str, function: Callable[..., Any], listing: Listing) -> None:
        self.form = matching_form(name, function, *_FORMS[name])
        self._name, self._function = name, function
        labels = {"action": listing.actions, "observation": listing.observations}
        self._values = [labels.get(role, listing.states).values for role in self.form]

    def ask(self, **cases: Array) -> Iterator[Answer]:
        """Call the function for each case, given as the indices in each role."""
        columns = (
            map(values.__getitem__, cases[role].tolist())
            for role, values in zip(self.form, self._values, strict=True)
        )
        for arguments in zip(*columns, strict=True):

            def asked(arguments: tuple[Any, ...] = arguments) -> str:
                return f"{self._name}({', '.join(map(repr, arguments))})"

            try:
                answer = self._function(*arguments)
            except Exception as error:
                error.add_note(f"Raised by {asked()}.")
                raise
            yield answer, asked


def _matrix(distributions: Iterable[Answer], labels: Labels) -> Sparse:
    first, columns, probabilities = [0], [], []
    for distribution, asked in distributions:
        items = distribution.items() if isinstance(distribution, Mapping) else [(distribution, 1)]
        for value, probability in items:
            # A value of probability 0, such as a cell beyond the edge, need not exist.
            if _number("probability", probability, asked):
                columns.append(labels.index(value, asked))
                probabilities.append(float(probability))
        first.append(len(columns))
    parts = np.array(probabilities), np.array(columns, np.int64), np.array(first)
    return sparse.csr_array(parts, (len(first) - 1, len(labels)))


def _number(kind: str, value: Any, asked: Callable[[], str]) -> float:
    if not (isinstance(value, float | int | Real | np.bool_) and math.isfinite(value)):
        raise ValueError(f"{asked()} gave the {kind} {value!r}, which is not a finite number")
    return float(value)

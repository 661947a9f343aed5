"""A model from dense or sparse arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Bools, Floats
from ..core.tables import Sparse
from ..core.tabular import TabularModel
from .listed import Listing

_AXES = {"A": "action", "S": "state", "N": "next state", "O": "observation"}


def from_arrays(
    *,
    transition: Any,
    observation: Any,
    reward: Any,
    discount: float,
    start: Any = None,
    terminal: Any = None,
    success: Any = None,
    first_observation: Any = None,
    states: Sequence[str] | None = None,
    actions: Sequence[str] | None = None,
    observations: Sequence[str] | None = None,
    max_steps: int | None = None,
    name: str = "Custom",
) -> TabularModel:
    """A tabular model from arrays whose axes are in the order of a .pomdp file.

    A table of three axes may be a list of SciPy sparse matrices, one for each action. In `reward`,
    `terminal` and `success`, an axis of length 1 holds for all its values.

    Args:
        transition: [action, state, next state].
        observation: [action, next state, observation], or [next state, observation].
        reward: [action, state], [action, state, next state] or [action, state, next state,
            observation].
        start: [state]; uniform by default.
        terminal: flags for the steps that end an episode: [next state], [action, state] or
            [action, state, next state].
        success: flags of the same shapes, which judge an episode by its last step.
        first_observation: [state] The index of what is seen at reset. Without it, the observations
            gain a last one, "nothing".
        states, actions, observations: names.
        max_steps: the step cap; by default as for `read_model`.
    """
    moves, senses = _Table("transition", transition), _Table("observation", observation)
    if len(moves.shape) != 3 or moves.shape[1] != moves.shape[2]:
        raise ValueError(f"transition must be [action, state, next state], not {moves.shape}")
    action_count, count, _ = moves.shape
    sizes = {"A": action_count, "S": count, "N": count, "O": senses.shape[-1]}
    listing = Listing(
        _names("states", states, count),
        _names("actions", actions, action_count),
        _names("observations", observations, sizes["O"]),
        name,
        discount,
        max_steps,
    )
    outcomes = listing.outcomes(moves.stacked())
    steps = {"A": outcomes.action, "S": outcomes.state, "N": outcomes.next_state}

    arrivals, sensor_row = listing.arrivals(outcomes)
    shared = senses.form(sizes, "ANO", "NO", exact=True) == "NO"
    sensor = listing.normalise(
        senses.stacked()[arrivals % count if shared else arrivals],
        lambda row: listing.subject("observation", "next state", arrivals[row]),
    )

    pays, cases = _Table("reward", reward), steps
    form = pays.form(sizes, "AS", "ASN", "ASNO")
    if by_observation := form == "ASNO" and pays.shape[-1] > 1:
        drawn = sensor[sensor_row]
        cases = {axis: indices.repeat(np.diff(drawn.indptr)) for axis, indices in steps.items()}
        cases["O"] = drawn.indices
    rewards = pays.at([cases.get(axis, 0 * outcomes.state[:1]) for axis in form])
    for case in np.flatnonzero(~np.isfinite(rewards))[:1]:
        action, state = (
            listing.actions.names[cases["A"][case]],
            listing.states.names[cases["S"][case]],
        )
        raise ValueError(f"the reward for action {action!r}, state {state!r} is {rewards[case]}")

    def flags(name: str, given: Any) -> Bools:
        table = _Table(name, given)
        values = table.at([steps[axis] for axis in table.form(sizes, "N", "AS", "ASN")])
        if len(others := values[~np.isin(values, (0, 1))]):
            raise ValueError(f"{name} must hold True or False, not {others[0]}")
        return values.astype(np.bool_)

    weights = _Table("start", np.full(count, 1 / count) if start is None else start)
    weights.form(sizes, "S", exact=True)
    if first_observation is not None:
        _Table("first_observation", first_observation).form(sizes, "S", exact=True)
    return listing.model(
        outcomes,
        start=listing.start(weights.stacked()),
        sensor=sensor,
        sensor_row=sensor_row,
        reward=rewards,
        by_observation=by_observation,
        terminates=False if terminal is None else flags("terminal", terminal),
        successes=None if success is None else flags("success", success),
        first_observation=first_observation,
    )


class _Table:
    """A dense array; or a sparse one, kept as a matrix whose columns are its last axis."""

    def __init__(self, name: str, given: Any) -> None:
        self._name = name
        self._values: Any
        self.shape: tuple[int, ...]
        try:
            if _is_sparse(given):
                self.shape = given.shape
                self._values = sparse.csr_array(given.reshape((-1, self.shape[-1])))
            elif isinstance(given, list | tuple) and any(map(_is_sparse, given)):
                parts = [sparse.csr_array(part) for part in given]
                if len(shapes := {part.shape for part in parts}) > 1:
                    raise ValueError(f"its matrices have the shapes {sorted(shapes)}")
                self.shape = (len(parts), *parts[0].shape)
                self._values = sparse.vstack(parts, format="csr")
            else:
                self._values = np.asarray(given)
                self.shape = self._values.shape
            if self._values.dtype.kind == "O":
                self._values = self._values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array of numbers: {error}") from None
        if self._values.dtype.kind not in "biuf" or not self.shape or 0 in self.shape:
            raise ValueError(f"{name} must be an array of numbers, not {given!r}")

    def form(self, sizes: dict[str, int], *forms: str, exact: bool = False) -> str:
        """Which of the forms, such as "AS" for [action, state], the table has."""
        for form in forms:
            allowed = [
                (sizes[axis],) if exact or len(form) == 1 else (sizes[axis], 1) for axis in form
            ]
            if len(form) == len(self.shape) and all(map(tuple.__contains__, allowed, self.shape)):
                return form
        described = (
            f"[{', '.join(_AXES[axis] for axis in form)}] = {tuple(sizes[axis] for axis in form)}"
            for form in forms
        )
        raise ValueError(f"{self._name} must be {' or '.join(described)}, not {self.shape}")

    def stacked(self) -> Sparse:
        return sparse.csr_array(self._values.reshape((-1, self.shape[-1])).astype(np.float64))

    def at(self, indices: list[Array]) -> Floats:
        indices = [index * (size > 1) for index, size in zip(indices, self.shape, strict=True)]
        if _is_sparse(self._values):
            cells = np.divmod(np.ravel_multi_index(indices, self.shape), self.shape[-1])
            return np.asarray(self._values[cells], np.float64)
        return np.asarray(self._values[tuple(indices)], np.float64)


def _is_sparse(table: Any) -> bool:
    return sparse.issparse(table)


def _names(kind: str, names: Sequence[str] | None, count: int) -> Any:
    if names is None:
        return count
    if not hasattr(names, "__len__") or len(names) != count:
        raise ValueError(f"the tables have {count} {kind}, but the names given are {names!r}")
    return names

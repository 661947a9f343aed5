"""Restate any tables in the classic form that a .pomdp file can hold, with the same optimal value.

That form has no termination, no observation at reset, and a sensor that depends only on the action
and the next state. States keep their indices, and any new ones follow them.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Floats, Integers
from ..core.tables import Sparse, Tables, canonical, enlarged

ENDED, BEFORE_START = "ended", "before-start"


class ClassicModel:
    """Outcomes as parallel arrays, sorted by action, state and next state, with no repeats.

    Attributes:
        observation_reward: [outcomes, symbols] What each observation adds to `reward`.
        symbols: the columns of `sensor` that are in use; the tables' count stands for "ended".
        added_states: for each new state, ENDED, BEFORE_START or the state that it copies.
    """

    def __init__(self, tables: Tables, discount: float) -> None:
        if tables.sensor is None or tables.first_observation is None:
            raise ValueError("its observations cannot be listed")
        self.added_states: list[str | int] = []
        self.action_count, self.start = tables.action_count, tables.start
        self.action, self.state = np.divmod(tables.outcome_pairs(), tables.state_count)
        self.next_state = tables.next_state.astype(np.int64)
        self.sensor_row = tables.sensor_row.astype(np.int64)
        self.probability, self.reward = tables.probability, tables.reward
        # After the sensor's own rows comes one for each symbol, which gives it with probability 1.
        self._first_certain_row, ended = tables.sensor.shape
        certain = sparse.eye_array(ended + 1, format="csr")
        self.sensor: Sparse = sparse.vstack(
            [enlarged(tables.sensor, columns=1), certain], format="csr"
        )
        self.observation_reward: Sparse = sparse.csr_array((len(self.reward), ended + 1))
        if tables.observation_reward is not None:
            self.observation_reward = enlarged(tables.observation_reward, columns=1)
        if tables.terminates.any():
            self._add_ending(tables, ended)
        if len(np.unique(tables.first_observation[tables.start > 0])) > 1:
            self._add_first_step(tables.first_observation, discount)
        self._copy_states()
        self._merge_repeats()
        unused = np.zeros(ended + 1, np.bool_)
        unused[tables.first_observation] = unused[ended] = True
        unused[self.sensor[np.unique(self.sensor_row)].indices] = False
        self.symbols = np.flatnonzero(~unused)

    @property
    def state_count(self) -> int:
        return len(self.start)

    def _add_ending(self, tables: Tables, symbol: int) -> None:
        """Lead each terminating outcome to a state that is absorbing, observed and pays 0."""
        ends, ended = tables.terminates, self._add_state(ENDED)
        row = self._first_certain_row + symbol
        if (extra := self.observation_reward).nnz:
            mean: Floats = extra.multiply(self.sensor[self.sensor_row]).sum(axis=1)
            self.reward = self.reward + ends * mean
            self.observation_reward = sparse.csr_array(extra.multiply(~ends[:, None]))
        self.next_state[ends], self.sensor_row[ends] = ended, row
        self._add_outcomes(ended, np.array([ended]), np.ones(1), np.array([row]))

    def _add_first_step(self, first_observation: Integers, discount: float) -> None:
        """Start one step earlier, so that this step can deliver the first observation."""
        if discount == 0:
            raise ValueError("its first observation needs a step of its own, and the discount is 0")
        firsts = np.flatnonzero(self.start)
        probabilities, before = self.start[firsts], self._add_state(BEFORE_START)
        self.reward = self.reward / discount
        self.observation_reward = canonical(self.observation_reward / discount)
        self._add_outcomes(
            before, firsts, probabilities, self._first_certain_row + first_observation[firsts]
        )
        self.start = (np.arange(self.state_count) == before).astype(np.float64)

    def _copy_states(self) -> None:
        """Split each state by the sensor rows it is reached with, since O sees only the arrival."""
        count = self.state_count
        arrivals = self.action * count + self.next_state
        kinds = _row_kinds(self.sensor)[self.sensor_row]
        ways, way = np.unique(arrivals * self.sensor.shape[0] + kinds, return_inverse=True)
        ways //= self.sensor.shape[0]
        copy = (np.arange(len(ways)) - np.searchsorted(ways, ways))[way]
        copies = np.zeros(count, np.int64)
        np.maximum.at(copies, self.next_state, copy)
        first_copy = count + np.cumsum(copies) - copies
        self.added_states += np.arange(count).repeat(copies).tolist()
        self.start = np.concatenate([self.start, np.zeros(copies.sum())])
        self.next_state = np.where(copy, first_copy[self.next_state] + copy - 1, self.next_state)
        # Each copy has its original's outcomes.
        repeats = copies[self.state] + 1
        self._select(np.arange(len(repeats)).repeat(repeats))
        copy = np.arange(len(self.state)) - (np.cumsum(repeats) - repeats).repeat(repeats)
        self.state = np.where(copy, first_copy[self.state] + copy - 1, self.state)

    def _merge_repeats(self) -> None:
        """Join outcomes that differ only in their reward, which becomes their mean."""
        count = self.state_count
        cells = (self.action * count + self.state) * count + self.next_state
        _, firsts, merged = np.unique(cells, return_index=True, return_inverse=True)
        totals = np.asarray(np.bincount(merged, self.probability), np.float64)
        shares = sparse.csr_array(
            (self.probability / totals[merged], (merged, np.arange(len(cells))))
        )
        reward = np.asarray(shares @ self.reward)
        observation_reward = canonical(shares @ self.observation_reward)
        self._select(firsts)
        self.probability, self.reward, self.observation_reward = totals, reward, observation_reward

    def _add_state(self, name: str) -> int:
        self.added_states.append(name)
        self.start = np.append(self.start, 0.0)
        return self.state_count - 1

    def _add_outcomes(
        self, state: int, next_states: Array, probabilities: Floats, rows: Array
    ) -> None:
        """Give a state the same outcomes for every action, with no reward."""
        actions = np.arange(self.action_count).repeat(len(rows))
        self.action = np.append(self.action, actions)
        self.state = np.append(self.state, np.full(len(actions), state))
        self.next_state = np.append(self.next_state, np.tile(next_states, self.action_count))
        self.probability = np.append(self.probability, np.tile(probabilities, self.action_count))
        self.sensor_row = np.append(self.sensor_row, np.tile(rows, self.action_count))
        self.reward = np.append(self.reward, np.zeros(len(actions)))
        self.observation_reward = enlarged(self.observation_reward, rows=len(actions))

    def _select(self, outcomes: Integers) -> None:
        for name in ("action", "state", "next_state", "probability", "sensor_row", "reward"):
            setattr(self, name, getattr(self, name)[outcomes])
        self.observation_reward = self.observation_reward[outcomes]


def _row_kinds(matrix: Sparse) -> Integers:
    """For each row, the first row with the same entries."""
    first_with: dict[bytes, int] = {}
    bounds = matrix.indptr.tolist()
    kinds = (
        first_with.setdefault(matrix.indices[a:b].tobytes() + matrix.data[a:b].tobytes(), row)
        for row, (a, b) in enumerate(pairwise(bounds))
    )
    return np.fromiter(kinds, np.int64, matrix.shape[0])

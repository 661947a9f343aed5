"""The belief at the end of each history of a log, by Bayes' rule."""

from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Bools, Floats, Integers
from pomdp_gym.core.jit import kernel
from pomdp_gym.core.model import Model
from pomdp_gym.formats.classic import BEFORE_START, ENDED
from pomdp_gym.formats.file_model import FileModel
from pomdp_gym.formats.log import MISSING, Log
from pomdp_gym.formats.source import ModelFileError
from pomdp_gym.formats.spelling import quote
from pomdp_gym.memory.exact import FLOOR

from .columns import Columns

SURE_ENDING = 0.99
"""A last step with a higher probability of ending the episode is taken to have ended it."""
ENDING_ODDS = 1e6
"""So is one whose observation is this much likelier at an ending."""


class Update(NamedTuple):
    """A kind of row, as the entries of a matrix from each state to S + 2 columns.

    The first S hold the probability of the row's observation and each next state. Column S holds
    that of an ending, and column S + 1 that of an ending with this observation.
    """

    state: Array
    column: Array
    probability: Floats


class LogFilter:
    """A log's rows as Bayes updates, with one matrix for all rows that are alike.

    Attributes:
        first_step: whether the model is a file in which a step gives the observation at reset.
        is_blank: [rows] the steps whose observation is missing, and could have been several.
    """

    def __init__(self, model: Model, columns: Columns, log: Log, prior: Floats) -> None:
        self._model, self._columns, self._log, self._prior = model, columns, log, prior
        tables, names = model.tables, (model.state_names if isinstance(model, FileModel) else None)
        self.first_step = bool(names and names[int(tables.start.argmax())] == BEFORE_START)
        self._ends = tables.terminates
        self._ends_in_a_state = bool(model.log_columns and names and ENDED in names)
        if names and self._ends_in_a_state:
            self._ends = self._ends | (tables.next_state == names.index(ENDED))

        cells = np.array([log.action.codes, *(each.codes for each in log.observations)])
        has_content = (cells != MISSING).any(axis=0)
        for codes, column in zip(cells[1:], log.observations, strict=True):
            # A fitted model knows how often a cell stays empty, and that may tell of the state.
            if model.log_columns and "" in column.values:
                codes[has_content & (codes == MISSING)] = column.values.index("")
        # One more row, with nothing in it, stands for the start of a history that does not show it.
        cells = np.pad(cells, [(0, 0), (0, 1)], constant_values=MISSING)
        kinds = np.zeros(cells.shape[1], np.int64)
        for codes in cells:
            keys = kinds * (codes.max() + 2) + codes + 1
            _, examples, kinds = np.unique(keys, return_index=True, return_inverse=True)
        self._kinds, self._cells = kinds, cells[:, examples].T
        updates = [self._update(*row) for row in self._cells.tolist()]
        self._firsts = np.cumsum([0, *(len(each.state) for each in updates)])
        self._entries = Update(*map(np.concatenate, zip(*updates, strict=True)))
        is_blank = [
            action != MISSING
            and set(values) <= {MISSING}
            and len(self._possible(np.ones_like(prior), action)) > 1
            for action, *values in self._cells.tolist()
        ]
        self.is_blank: Bools = np.array(is_blank)[kinds[:-1]]

    def beliefs(self, histories: Integers) -> tuple[Floats, Bools]:
        """[histories, S] The last beliefs, and [histories] which episodes have ended."""
        log = self._log
        firsts, ends = log.offsets[histories], log.offsets[histories + 1]
        beliefs, masses = np.tile(self._prior, (len(firsts), 1)), np.zeros((len(firsts), 3))
        unseen = np.append(log.action.codes, 0)[firsts] != MISSING
        starts = np.where(unseen, len(log.lines), firsts)
        arguments = self._kinds, self._firsts, *self._entries, beliefs, masses
        stops = _filter(starts, firsts + ~unseen, ends, *arguments)
        going_on, ending, ending_so = masses.T
        is_ended = (ending > SURE_ENDING) & ((ending_so > 0) | (going_on == 0))
        is_ended |= going_on * ENDING_ODDS < ending_so
        is_ended &= stops >= ends - 1
        if log.ended is not None:
            is_flagged = np.append(log.ended, False)[ends - 1]
            is_ended = (is_flagged & (stops >= ends - 1)) | (is_ended & (going_on == 0))
        for at in np.flatnonzero((going_on == 0) & ~is_ended)[:1]:
            raise self._impossible(int(stops[at]), beliefs[at])
        return beliefs, is_ended

    def _update(self, action: int, *values: int) -> Update:
        tables, titles = self._model.tables, (each.title for each in self._log.observations)
        symbols, states = self._columns.fitting(dict(zip(titles, values, strict=True)))
        if action != MISSING:
            return self._step(action, symbols, states)
        update = self._start(symbols, states)
        # A fitted model may have learned nothing from what the first rows show.
        if self._model.log_columns and not tables.start[update.state].any():
            return self._start(np.ones_like(symbols), states)
        return update

    def _step(self, action: int, symbols: Bools, states: Bools) -> Update:
        tables, count = self._model.tables, len(states)
        assert tables.sensor is not None
        bounds = tables.first_outcome[action * count :][: count + 1]
        span = slice(bounds[0], bounds[-1])
        state, ends = np.arange(count).repeat(np.diff(bounds)), self._ends[span]
        arrival, probability = tables.next_state[span], tables.probability[span]
        likelihood = (tables.sensor @ symbols)[tables.sensor_row[span]] * states[arrival]
        # A file does not say what is seen at an ending.
        likelihood[ends & self._ends_in_a_state] = 1
        return _without_zeros(
            np.append(state, state[ends]),
            np.append(np.where(ends, count + 1, arrival), np.full(ends.sum(), count)),
            np.append(probability * likelihood, probability[ends]),
        )

    def _start(self, symbols: Bools, states: Bools) -> Update:
        tables, every = self._model.tables, np.arange(len(states))
        if not self.first_step:
            return _without_zeros(every, every, states & symbols[tables.first_observation])
        step, others = self._step(0, symbols, states), every[tables.start == 0]
        first = tables.start[step.state] > 0
        return _without_zeros(
            np.append(step.state[first], others),
            np.append(step.column[first], others),
            np.append(step.probability[first], np.ones(len(others))),
        )

    def _possible(self, belief: Floats, action: int) -> Array:
        """The observations that can come at the start, or after an action with no ending."""
        tables = self._model.tables
        assert tables.sensor is not None
        assert tables.first_observation is not None
        if action == MISSING and not self.first_step:
            return np.unique(tables.first_observation[belief > 0])
        pairs = max(action, 0) * len(belief) + np.flatnonzero(belief)
        rows = tables.sensor_row[np.isin(tables.outcome_pairs(), pairs) & ~self._ends]
        return np.unique(tables.sensor[np.unique(rows)].indices)

    def _impossible(self, row: int, belief: Floats) -> ModelFileError:
        model, log, action = self._model, self._log, int(self._log.action.codes[row])
        if not len(possible := self._possible(belief, action)):
            cause = f"{quote(model.describe_action(action))} ends the episode here, but the "
            cause += "history goes on; mark the row in an `ended` column, or start a new unit"
        else:
            when = "at the start" if action == MISSING else "after this action"
            names = [quote(model.describe_observation(np.array([each]))) for each in possible[:8]]
            cause = (
                f"in {model.name}, what this row shows is impossible {when}, given the prior and "
                f"the rows before it; the observation could be {', '.join(names)}"
            ) + ", …" * (len(possible) > 8)
        return ModelFileError(log.path, int(log.lines[row]), cause)


def _without_zeros(state: Array, column: Array, probability: Array) -> Update:
    kept = np.flatnonzero(probability)
    indices = state[kept].astype(np.int32), column[kept].astype(np.int32)
    return Update(*indices, probability[kept].astype(np.float64))


@kernel
def _filter(
    starts: Integers,
    firsts: Integers,
    ends: Integers,
    kinds: Integers,
    first_entry: Integers,
    state: Array,
    column: Array,
    probability: Floats,
    beliefs: Floats,
    masses: Floats,
) -> Integers:
    """Update each belief by its start row, and then by the rows from its first to its end.

    Returns the last row that each history came to: its end's, or one that was impossible. `masses`
    [histories, 3] gets that row's probability of going on, and its columns S and S + 1.
    """
    count = beliefs.shape[1]
    after, stops = np.empty(count + 2), np.empty_like(starts)
    for history in range(len(starts)):
        for position in range(firsts[history] - 1, ends[history]):
            row = starts[history] if position < firsts[history] else position
            for index in range(count + 2):
                after[index] = 0.0
            for entry in range(first_entry[kinds[row]], first_entry[kinds[row] + 1]):
                after[column[entry]] += beliefs[history, state[entry]] * probability[entry]
            total = 0.0
            for index in range(count):
                total += after[index]
            stops[history], masses[history, 0] = position, total
            masses[history, 1], masses[history, 2] = after[count], after[count + 1]
            if total == 0.0:
                break
            for index in range(count):
                beliefs[history, index] = max(after[index] / total, FLOOR) if after[index] else 0.0
    return stops

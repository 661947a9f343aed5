"""What to do next in each unit, given what was really done and seen."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from pomdp_gym.core.arrays import Floats, Integers
from pomdp_gym.core.model import Model
from pomdp_gym.core.tables import Sparse
from pomdp_gym.formats.classic import BEFORE_START, ENDED
from pomdp_gym.formats.log import MISSING, Column, Log, read_log
from pomdp_gym.formats.policy import visible_index
from pomdp_gym.formats.source import ModelFileError
from pomdp_gym.formats.spelling import quote

from ..solvers.solution import COST_NOTE, FROM_FILE, Solution
from .columns import Columns
from .display import Advice, AdviceByUnit
from .log_filter import LogFilter
from .priors import parse_prior, state_variables

TIE = 1e-7
_MOST_UNITS_AT_ONCE, _MOST_ENTRIES_AT_ONCE = 2000, 2**23

_NO_ROWS = np.zeros(0, np.int64)
_NO_LOG = Log(
    "", (), np.zeros(1, np.int64), _NO_ROWS, Column("action", (), _NO_ROWS), (), None, None, ()
)


def advise(
    solution: Solution,
    history: Path | None,
    priors: Sequence[str] = (),
    *,
    progress: Callable[[int, int], None] = lambda done, total: None,
    **titles: Any,
) -> AdviceByUnit:
    """Replay each unit of a CSV log from the start, or from a prior as `parse_prior` reads it.

    Args:
        progress: called with the number of units done, and of all.
        titles: `ignore`, `unit` and `order`, as `read_log` takes them.
    """
    model, tables = solution.model, solution.model.tables
    if tables.sensor is None:
        raise ValueError(
            f"a history names its observations, and those of {model.name} cannot be listed; "
            "give them to the agent's `act` in Python"
        )
    prior = tables.start
    for text in priors:
        prior = parse_prior(text, model, prior)
    columns = Columns(model)
    log = _NO_LOG if history is None else read_log(history, vocabulary=columns.vocabulary, **titles)
    if not log.units:
        log = dataclasses.replace(log, units=("",), offsets=np.zeros(2, np.int64))
    adviser = _Adviser(solution, log, LogFilter(model, columns, log, prior), bool(priors))
    # Only a unit's last episode counts.
    histories = np.array(list({unit: at for at, unit in enumerate(log.units)}.values()))
    entries = tables.sensor.shape[1] * max(len(solution.policy()), tables.state_count)
    size = int(np.clip(_MOST_ENTRIES_AT_ONCE // entries, 1, _MOST_UNITS_AT_ONCE))
    units: dict[str, Advice] = {}
    for done in range(0, len(histories), size):
        units |= adviser.advise(histories[done : done + size])
        progress(len(units), len(histories))
    return AdviceByUnit(units, adviser.notes)


class _Adviser:
    def __init__(
        self, solution: Solution, log: Log, log_filter: LogFilter, has_prior: bool
    ) -> None:
        self._solution, self._model = solution, solution.model
        self._log, self._filter = log, log_filter
        self.notes = [*log.notes, *_cautions(solution, has_prior)]
        given = {each.title for each in log.observations}
        if given and (absent := [c.name for c in self._model.log_columns if c.name not in given]):
            self.notes.append(f"no column gives {', '.join(absent)}, so every value is allowed for")
        tables = self._model.tables
        self._actions = [self._model.describe_action(a) for a in range(tables.action_count)]
        self._steps_before = np.cumsum([0, *(log.action.codes != MISSING).tolist()])
        assert tables.first_observation is not None
        firsts = tables.first_observation[tables.start > 0]
        self._start_matters = log_filter.first_step or np.ptp(firsts) > 0

    def advise(self, histories: Integers) -> dict[str, Advice]:
        log = self._log
        beliefs, is_ended = self._filter.beliefs(histories)
        firsts, ends = log.offsets[histories], log.offsets[histories + 1]
        steps = self._steps_before[ends] - self._steps_before[firsts]
        values, actions = self._choose(beliefs, steps, np.flatnonzero(~is_ended), histories)
        marginals = _marginals(self._model, beliefs)
        advice = {}
        for at, history in enumerate(histories.tolist()):
            unit, count = log.units[history], int(steps[at])
            if is_ended[at]:
                if not unit:
                    action = quote(self._actions[log.action.codes[-1]])
                    cause = f"{action} ends the episode here, so there is nothing left to advise"
                    raise ModelFileError(log.path, int(log.lines[-1]), cause)
                note = f"the episode ended on line {log.lines[ends[at] - 1]}"
                advice[unit] = Advice(None, {}, {}, count, [note])
                continue
            advice[unit] = Advice(
                self._actions[actions[at]],
                dict(zip(self._actions, values[at].tolist(), strict=True)),
                {name: beliefs_of[at] for name, beliefs_of in marginals.items()},
                count,
                self._notes(slice(firsts[at], ends[at]), count),
            )
        return advice

    def _choose(
        self, beliefs: Floats, steps: Integers, going_on: Integers, histories: Integers
    ) -> tuple[Floats, Integers]:
        """[histories, A] The action values, and [histories] the best actions."""
        solution, first_step = self._solution, self._filter.first_step
        values, actions = np.zeros((len(steps), len(self._actions))), np.zeros_like(steps)
        stages = np.minimum(steps + first_step, solution.horizon or 0)
        for stage in np.unique(stages[going_on]).tolist():
            chosen = going_on[stages[going_on] == stage]
            rows = sparse.csr_array(beliefs[chosen])
            self._check_seen(rows, histories[chosen])
            values[chosen] = solution.action_values_batch(rows, stage)
            actions[chosen] = solution.policy(stage).best_batch(rows)[1]
        # Looking one step ahead can only improve on a solver's vectors.
        if solution.method != FROM_FILE:
            gains = values.max(axis=1) - values[np.arange(len(steps)), actions]
            is_better = gains > TIE * np.abs(values).max(axis=1)
            actions = np.where(is_better, values.argmax(axis=1), actions)
        # The file's rewards were divided by the discount, to make up for its first step.
        return values * (self._model.discount if first_step else 1), actions

    def _check_seen(self, beliefs: Sparse, histories: Integers) -> None:
        visible, firsts = visible_index(self._model)[beliefs.indices], beliefs.indptr[:-1]
        is_open = np.minimum.reduceat(visible, firsts) < np.maximum.reduceat(visible, firsts)
        for history in histories[is_open][:1]:
            names = ", ".join(each.name for each in self._model.state_variables if each.observed)
            unit = self._log.units[history]
            raise ValueError(
                f"the action depends on the fully observed {names}, which the history "
                f"{f'of {quote(unit)} ' * bool(unit)}leaves open; give each a column, where a "
                "first row with no action shows the start"
            )

    def _notes(self, rows: slice, steps: int) -> list[str]:
        notes, horizon = [], self._solution.horizon
        if len(blank := self._log.lines[rows][self._filter.is_blank[rows]]):
            more = f" (nor do {len(blank) - 1:,} more)" * (len(blank) > 1)
            notes.append(f"line {blank[0]} gives no observation{more}, so all are allowed for")
        if self._start_matters and steps == rows.stop - rows.start:
            notes.append(
                "what was seen at the start matters; give it in a first row with no action"
            )
        if horizon is not None and steps + self._filter.first_step >= horizon:
            notes.append(f"the horizon of {horizon} is over, so this advice is for a new one")
        return notes


def _cautions(solution: Solution, has_prior: bool) -> list[str]:
    notes = []
    if solution.method == "qmdp":
        notes.append("QMDP's values are optimistic: they assume the state is known after this step")
    if solution.method == "sarsop" and (has_prior or solution.stopped != "converged"):
        notes.append(
            "the values are lower bounds, closest for histories that follow the policy from the "
            "model's own start"
        )
    return notes + [COST_NOTE] * getattr(solution.model, "is_cost", False)


def _marginals(model: Model, beliefs: Floats) -> dict[str, list[dict[str, float]]]:
    """For each state variable and each belief, the probability of each value."""
    variables = state_variables(model)
    joint = beliefs.reshape(-1, *(len(each.values) for each in variables))
    marginals = {}
    for axis, (name, values, _) in enumerate(variables, 1):
        sums = np.moveaxis(joint, axis, 1).reshape(len(beliefs), len(values), -1).sum(axis=2)
        # A fitted model has some states only to state how episodes start and end.
        names = [
            (value, bool(model.log_columns) and value.startswith((BEFORE_START, ENDED, "start: ")))
            for value in values
        ]
        marginals[name] = [
            {value: p for (value, is_aid), p in zip(names, row, strict=True) if p or not is_aid}
            for row in sums.tolist()
        ]
    return marginals

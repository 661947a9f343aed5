"""What to do next, given what was really done and seen."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pomdp_gym.core.arrays import Bools, Floats
from pomdp_gym.core.model import Model, Variable
from pomdp_gym.core.names import Numbered
from pomdp_gym.formats.policy import next_beliefs
from pomdp_gym.formats.source import Source
from pomdp_gym.formats.spelling import quote
from pomdp_gym.memory.exact import FLOOR, SparseBelief

from ..solvers.solution import COST_NOTE, FROM_FILE, Solution, spell_value
from .history import Event, History, Names, read_history
from .priors import parse_distribution

TIE = 1e-7
MAX_SHOWN_VALUES = 12
BAR_WIDTH = 24


@dataclasses.dataclass(frozen=True, repr=False)
class Advice:
    """Every action and value goes by its name."""

    action: str
    action_values: dict[str, float]
    belief: dict[str, dict[str, float]]
    """The probability of each value of each state variable."""
    steps: int
    notes: list[str]

    def __repr__(self) -> str:
        steps = f"{self.steps} step{'' if self.steps == 1 else 's'}"
        lines = [f"After {steps}, the recommended action is {self.action}.", "", "Action values"]
        ranked = sorted(self.action_values.items(), key=lambda item: -item[1])
        lines += _aligned([(name, f"{spell_value(value):>12}") for name, value in ranked])
        for variable, probabilities in self.belief.items():
            rows = list(probabilities.items())
            if len(rows) > MAX_SHOWN_VALUES:
                rows = sorted((row for row in rows if row[1]), key=lambda row: -row[1])
            if rest := rows[MAX_SHOWN_VALUES:]:
                rows[MAX_SHOWN_VALUES:] = [(f"({len(rest):,} others)", sum(p for _, p in rest))]
            lines += ["", f"Belief about {variable}"]
            lines += _aligned([(name, f"{p:.4f} {'#' * round(p * BAR_WIDTH)}") for name, p in rows])
        notes = [f"Note: {note}." for note in self.notes]
        return "\n".join(lines + [""] * bool(notes) + notes)

    def summary(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def advise(solution: Solution, history: Path | None, priors: Sequence[str] = ()) -> Advice:
    """Replay a CSV history from the start, or from a prior as `parse_prior` reads it."""
    model = solution.model
    if model.tables.sensor is None:
        raise ValueError(
            f"a history names its observations, and those of {model.name} cannot be listed; "
            "give them to the agent's `act` in Python"
        )
    events, notes = History([], []) if history is None else read_history(history, model)
    belief = model.tables.start
    for prior in priors:
        belief = parse_prior(prior, model, belief)
    source = Source(str(history))
    for event in events:
        try:
            belief, open_observations = _replay(model, belief, event)
        except ValueError as error:
            raise source.error(event.line, str(error)) from None
        if event.is_blank and open_observations > 1:
            notes.append(f"line {event.line} gives no observation, so all are allowed for")
    steps = sum(event.action is not None for event in events)

    policy = solution.policy(steps)
    given = policy.check_belief(belief)
    try:
        policy.check_seen(given)
    except ValueError as error:
        raise ValueError(
            f"{error}; give each a column in the history, where a first row with no action "
            "shows the start"
        ) from None
    values, action = solution.action_values(belief, steps), policy.best(given).action
    # Looking one step ahead can only improve on a solver's vectors.
    if solution.method != FROM_FILE and values.max() > values[action] + TIE * np.abs(values).max():
        action = int(values.argmax())
    names = [model.describe_action(each) for each in range(len(values))]
    return Advice(
        names[action],
        dict(zip(names, values.tolist(), strict=True)),
        _marginals(model, belief),
        steps,
        notes + _cautions(solution, events, steps, bool(priors)),
    )


def parse_prior(text: str, model: Model, base: Floats) -> Floats:
    """A belief from `0.3,0.7` or `left=0.3,right=0.7`, or one variable's from `rock:good=0.9`.

    A name alone is certain, and the values not named share what is left equally. With a variable,
    the others keep the distribution that they have in `base`.
    """
    variables = _variables(model)
    states = Names("state", _state_names(model))
    if ":" not in text:
        return parse_distribution(text, states)
    titles = Names("variable", [each.name for each in variables])
    name, _, listed = text.partition(":")
    if titles.find(name.strip()) is None and any(":" in state for state in states.names):
        return parse_distribution(text, states)
    position = titles.index(name.strip())
    variable = variables[position]
    probabilities = parse_distribution(listed, Names(f"value of {variable.name}", variable.values))
    others = base.reshape([len(each.values) for each in variables]).sum(position, keepdims=True)
    joint: Floats = np.moveaxis(np.moveaxis(others, position, -1) * probabilities, -1, position)
    return joint.ravel()


def _replay(model: Model, belief: Floats, event: Event) -> tuple[Floats, int]:
    """The belief after an event, and how many observations it may have been."""
    tables = model.tables
    if event.action is None:
        assert tables.first_observation is not None
        after, count = belief * event.observations[tables.first_observation], 1
        possible = np.unique(tables.first_observation[belief > 0]).tolist()
    else:
        given = SparseBelief(np.flatnonzero(belief), belief[belief > 0])
        branches = next_beliefs(tables, given, event.action)
        if not branches:
            action = quote(model.describe_action(event.action))
            raise ValueError(f"{action} ends the episode here, so there is nothing left to advise")
        after, possible = np.zeros_like(belief), list(branches)
        fitting = [branches[each] for each in possible if event.observations[each]]
        for states, mass in fitting:
            after[states] += mass
        count = len(fitting)
    after *= _states_with(model, event)
    if not after.any():
        when = "at the start" if event.action is None else "after this action"
        names = [quote(model.describe_observation(np.array([each]))) for each in possible[:8]]
        raise ValueError(
            f"in {model.name}, what this row shows is impossible {when}, given the prior and the "
            f"rows above; the observation could be {', '.join(names)}{', …' * (len(possible) > 8)}"
        )
    return np.where(after > 0, np.maximum(after / after.sum(), FLOOR), 0.0), count


def _states_with(model: Model, event: Event) -> Bools:
    """[S] Which states have the values that an event gives to fully observed variables."""
    fits = np.ones([len(each.values) for each in _variables(model)], bool)
    for position, value in event.seen.items():
        along = np.moveaxis(fits, position, -1)
        along &= np.arange(along.shape[-1]) == value
    return fits.ravel()


def _cautions(
    solution: Solution, events: Sequence[Event], steps: int, has_prior: bool
) -> list[str]:
    model, notes = solution.model, []
    first = model.tables.first_observation
    informative = first is not None and np.ptp(first[model.tables.start > 0]) > 0
    if informative and (not events or events[0].action is not None):
        notes.append("what was seen at the start matters; give it in a first row with no action")
    if solution.horizon is not None and steps >= solution.horizon:
        notes.append(f"the horizon of {solution.horizon} is over, so this advice is for a new one")
    if solution.method == "qmdp":
        notes.append("QMDP's values are optimistic: they assume the state is known after this step")
    if solution.method == "sarsop" and (has_prior or solution.stopped != "converged"):
        notes.append(
            "the values are lower bounds, closest for histories that follow the policy from the "
            "model's own start"
        )
    return notes + [COST_NOTE] * getattr(model, "is_cost", False)


def _state_names(model: Model) -> Sequence[str]:
    return model.state_names or Numbered(model.tables.state_count)


def _variables(model: Model) -> Sequence[Variable]:
    return model.state_variables or [Variable("state", _state_names(model))]


def _marginals(model: Model, belief: Floats) -> dict[str, dict[str, float]]:
    variables = _variables(model)
    joint = belief.reshape([len(each.values) for each in variables])
    marginals = {}
    for position, (name, values, _) in enumerate(variables):
        probabilities = np.moveaxis(joint, position, 0).reshape(len(values), -1).sum(axis=1)
        marginals[name] = dict(zip(values, probabilities.tolist(), strict=True))
    return marginals


def _aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    width = max(len(name) for name, _ in rows)
    return [f"  {name:{width}}  {text}".rstrip() for name, text in rows]

"""Hints that follow from any model's tables: fully observed values, and QMDP as a policy."""

from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from pomdp_gym import Model
from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.jit import compiled
from pomdp_gym.core.tabular import TableRules, TabularModel, add_posterior

from ...solvers.mdp import (
    ALMOST_ONE,
    StateValues,
    action_values_by_steps_left,
    blind_values_by_steps_left,
    continuations,
    solve_mdp,
)
from .interface import Hints

MAX_SOLVED_PAIRS = 10**6
MAX_CARRIED_WORK = 1500
"""The most multiplications that a step of a rollout may spend on its belief and its policy."""
MAX_HORIZON = 1000
TOLERANCE = 1e-6


class Ceiling(NamedTuple):
    lowest_state: int
    values: Floats


class Guide(NamedTuple):
    """Knowledge is the probability of each state, and then the number of steps left."""

    tables: TableRules
    probability: Floats
    action_values: Floats
    """[steps left − 1, A, S] Upper bounds: an action's return if the state is seen from then on."""
    blind_values: Floats
    """[steps left − 1, A, S] Lower bounds: the return of repeating one action."""
    values: Floats
    lowest_state: int
    moved: Floats


def hints(model: Model) -> Hints:
    states, actions = model.state_count, model.action_count or 0
    if states is None or states * actions > MAX_SOLVED_PAIRS or not model.state_format.is_scalar:
        return Hints()
    values = fully_observed(model).values
    work = states * actions + len(model.tables.probability) // actions
    if not isinstance(model, TabularModel) or work > MAX_CARRIED_WORK:
        rules = Ceiling(int(model.state_format.low[0]), values)
        return Hints(rules=rules, ceiling=ceiling, overshoot=overshoot(model, values))
    # The last step's values also stand for any more steps.
    steps = int(np.count_nonzero(model.discount ** np.arange(MAX_HORIZON) > TOLERANCE))
    action_values, blind = (
        np.array(list(islice(by_steps_left(model.tables, min(model.discount, ALMOST_ONE)), steps)))
        for by_steps_left in (action_values_by_steps_left, blind_values_by_steps_left)
    )
    probability = model.tables.probability
    return Hints(
        rules=Guide(model.rules, probability, action_values, blind, values, 0, 0 * values),
        review=partial(_review, states),
        observe=_observe,
        policy=qmdp_action,
        candidates=_candidates,
        counts_steps=True,
        ceiling=ceiling,
        overshoot=overshoot(model, values),
    )


def fully_observed(model: Model) -> StateValues:
    """The values of an agent that sees the state; within the step cap if nothing is discounted."""
    return solve_mdp(model.tables, min(model.discount, ALMOST_ONE), _horizon(model))


def overshoot(model: Model, values: Floats) -> list[float]:
    """The `overshoot` hint for the fully observed values."""
    rewards, moves = model.tables.expected_reward, continuations(model.tables)
    within, excesses = np.zeros_like(values), []
    for _ in range(1 + (_horizon(model) or MAX_HORIZON)):
        excesses.append(max(float((within - values).max()), 0.0))
        # Values with no horizon are a fixed point, so an excess that has gone never comes back.
        if excesses[-1] <= TOLERANCE * excesses[0] and _horizon(model) is None:
            break
        within = (rewards + model.discount * (moves @ within).reshape(rewards.shape)).max(axis=0)
    return excesses


def _horizon(model: Model) -> int | None:
    return min(model.max_steps, MAX_HORIZON) if model.discount == 1 else None


@compiled
def ceiling(rules: Ceiling, state: Integers) -> float:
    """The `ceiling` hint for any rules that have a `Ceiling`'s fields."""
    return float(rules.values[state[0] - rules.lowest_state])


def _review(states: int, knowledge: Floats, belief: Belief) -> Floats:
    return np.append(belief.marginal(0, states), np.inf)


@compiled
def _observe(guide: Guide, belief: Floats, action: int, observation: Integers) -> None:
    moved = guide.moved
    total = add_posterior(guide.tables, guide.probability, belief, action, observation[0], moved)
    belief[-1] -= 1
    for state in range(len(moved)):
        if total > 0.0:
            belief[state] = moved[state] / total
        moved[state] = 0.0


@compiled
def qmdp_action(guide: Guide, belief: Floats, stream: Integers) -> int:
    """The action that would be best if the state were revealed after it."""
    return _best_row(guide.action_values[_now(guide, belief)], belief)[0]


@compiled
def _candidates(guide: Guide, belief: Floats, allowed: Array) -> None:
    """Drop each action whose upper bound is below a lower bound on the belief's value."""
    assured = _best_row(guide.blind_values[_now(guide, belief)], belief)[1]
    for action in range(len(allowed)):
        hoped = _expectation(guide.action_values[_now(guide, belief)][action], belief)
        allowed[action] = hoped >= assured - TOLERANCE * abs(assured)


@compiled
def _now(guide: Guide, belief: Floats) -> int:
    """The index of the values for the steps that are left."""
    steps = len(guide.action_values)
    return steps - 1 if belief[-1] > steps else int(belief[-1]) - 1


@compiled
def _best_row(values: Floats, belief: Floats) -> tuple[int, float]:
    best, highest = 0, -np.inf
    for action in range(len(values)):
        value = _expectation(values[action], belief)
        if value > highest:
            best, highest = action, value
    return best, highest


@compiled
def _expectation(values: Floats, belief: Floats) -> float:
    total = 0.0
    for state in range(len(values)):
        total += belief[state] * values[state]
    return total

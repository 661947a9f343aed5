"""RockSample's hints: each rock's exact posterior, and the value of a tour of the rocks.

A tour takes the rocks in a fixed order. For each, it skips it, walks to it, or checks it from afar
and then decides; on arriving it samples, with or without a check. As the rocks are independent, the
best such policy's expected return takes one pass over the pairs of rocks.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.jit import compiled, kernel
from pomdp_gym.core.streams import below, uniform
from pomdp_gym.domains.compass import EAST, STEP_X, STEP_Y
from pomdp_gym.domains.rocksample.model import (
    FIRST_CHECK,
    FIRST_ROCK,
    GOOD,
    NO_ROCK,
    READING,
    SAMPLE,
    SEEN_X,
    SEEN_Y,
    RockSample,
    Rules,
    X,
    Y,
)

from ...rows import copy_row
from .interface import Hints

# Knowledge is a state with each rock's probability of being good, the tour's order, and the steps
# left.

SETTLED = 0.005
"""A rock this near to certain is not checked again."""
PAIRS_AT_START, PAIRS_A_MOVE = 5_000_000, 40_000
"""The work of ordering the tour, in pairs of rocks."""
NEAR_CAP = 30
"""With fewer steps left, a tour keeps only the stops that it is sure to have time for."""


class Tour(NamedTuple):
    game: Rules
    discount: float
    rocks: Integers
    """[rock, 2]"""
    powers: Floats
    """The discount over each number of steps."""
    stops: Integers
    onward: Floats
    """[stop] Room for the value of going on from each stop."""


def hints(model: RockSample) -> Hints:
    rocks = np.array(model.layout.rocks, np.int64)
    count = len(rocks)
    powers = model.discount ** np.arange(2.0 * model.size)
    tour = Tour(model.rules, model.discount, rocks, powers, np.zeros(count, int), np.zeros(count))
    probabilities = np.full(count, model.rules.good_probability)
    first = np.concatenate(
        [model.layout.start, probabilities, np.argsort(rocks[:, 0], kind="stable"), [np.inf]]
    )
    _reorder(tour, first, PAIRS_AT_START // count**2)
    return Hints(
        rules=tour,
        start=partial(_start, first),
        review=partial(_review, tour),
        observe=_observe,
        value=tour_value,
        candidates=_candidates,
        ceiling=_ceiling,
        counts_steps=True,
        settings={"exploration": 0.3 * model.rules.good_reward},
    )


def _start(first: Floats, observation: Array) -> Floats:
    return np.concatenate([observation[[SEEN_X, SEEN_Y]], first[FIRST_ROCK:]])


def _review(tour: Tour, knowledge: Floats, belief: Belief) -> Floats:
    _reorder(tour, knowledge, PAIRS_A_MOVE // len(tour.rocks) ** 2)
    return knowledge


@compiled
def _observe(tour: Tour, knowledge: Floats, action: int, observation: Integers) -> None:
    x, y = observation[SEEN_X], observation[SEEN_Y]
    knowledge[X], knowledge[Y] = x, y
    knowledge[-1] -= 1
    if action == SAMPLE and tour.game.rock_at[x, y] != NO_ROCK:
        knowledge[FIRST_ROCK + tour.game.rock_at[x, y]] = 0.0
    elif action >= FIRST_CHECK:
        rock = action - FIRST_CHECK
        accuracy, good = tour.game.accuracy[x, y, rock], knowledge[FIRST_ROCK + rock]
        if_good = accuracy if observation[READING] == GOOD else 1 - accuracy
        evidence = good * if_good + (1 - good) * (1 - if_good)
        knowledge[FIRST_ROCK + rock] = good * if_good / evidence if evidence > 0 else if_good


@compiled
def _candidates(tour: Tour, knowledge: Floats, allowed: Array) -> None:
    game, x, y = tour.game, int(knowledge[X]), int(knowledge[Y])
    for direction in range(SAMPLE):
        inside = 0 <= x + STEP_X[direction] < game.size and 0 <= y + STEP_Y[direction] < game.size
        allowed[direction] = inside or direction == EAST
    here = 0.0 if game.rock_at[x, y] == NO_ROCK else knowledge[FIRST_ROCK + game.rock_at[x, y]]
    allowed[SAMPLE] = here * game.good_reward + (1 - here) * game.bad_reward > 0
    for rock in range(len(tour.rocks)):
        allowed[FIRST_CHECK + rock] = SETTLED < knowledge[FIRST_ROCK + rock] < 1 - SETTLED


@compiled
def tour_value(tour: Tour, knowledge: Floats) -> float:
    """The expected return of the best policy that takes the rocks in the tour's order."""
    count = 0
    for rock in knowledge[FIRST_ROCK + len(tour.rocks) : -1]:
        if knowledge[FIRST_ROCK + int(rock)] > SETTLED:
            tour.stops[count] = rock
            count += 1
    if knowledge[-1] < NEAR_CAP:
        if knowledge[-1] < tour.game.size - knowledge[X]:
            return 0.0
        count = _keep_in_time(tour, int(knowledge[X]), int(knowledge[Y]), knowledge[-1], count)
    for stop in range(count - 1, -1, -1):
        x, y = tour.rocks[tour.stops[stop], 0], tour.rocks[tour.stops[stop], 1]
        tour.onward[stop] = _value_from(tour, knowledge, x, y, stop + 1, count)
    return _value_from(tour, knowledge, int(knowledge[X]), int(knowledge[Y]), 0, count)


@compiled
def _keep_in_time(tour: Tour, x: int, y: int, steps_left: float, count: int) -> int:
    """Drop each stop that could leave too little time to reach the exit; give how many remain."""
    kept = 0
    for rock in tour.stops[:count]:
        to_x, to_y = tour.rocks[rock, 0], tour.rocks[rock, 1]
        steps = abs(to_x - x) + abs(to_y - y) + 3  # With two checks and a sample.
        if steps + tour.game.size - to_x <= steps_left:
            tour.stops[kept], x, y = rock, to_x, to_y
            kept, steps_left = kept + 1, steps_left - steps
    return kept


@compiled
def _value_from(tour: Tour, knowledge: Floats, x: int, y: int, first: int, end: int) -> float:
    """The value of standing at a cell with the stops from `first` on still to come."""
    value: float = tour.game.exit_reward * tour.powers[tour.game.size - 1 - x]
    for stop in range(end - 1, first - 1, -1):
        rock = tour.stops[stop]
        good, right = knowledge[FIRST_ROCK + rock], tour.game.accuracy[x, y, rock]
        travel, after = _travel(tour, x, y, rock), tour.onward[stop]
        unchecked = max(value, travel * _visit(tour, good, 1 - good, after))
        hopeful = _visit(tour, good * right, (1 - good) * (1 - right), after)
        reads_bad = good * (1 - right) + (1 - good) * right
        value = max(unchecked, tour.discount * (travel * hopeful + reads_bad * value))
    return value


@compiled
def _visit(tour: Tour, good: float, bad: float, after: float) -> float:
    """The value of standing on a rock, weighted by the probabilities that it is good and bad."""
    game, discount = tour.game, tour.discount
    sampled = good * (game.good_reward + discount * after)
    blindly = sampled + bad * (game.bad_reward + discount * after)
    return max(blindly, discount * (sampled + bad * after))


@compiled
def _travel(tour: Tour, x: int, y: int, rock: int) -> float:
    return float(tour.powers[abs(tour.rocks[rock, 0] - x) + abs(tour.rocks[rock, 1] - y)])


@compiled
def _ceiling(tour: Tour, state: Integers) -> float:
    """No good rock, nor the exit, can be reached sooner than by walking straight to it."""
    game = tour.game
    value: float = max(game.exit_reward, 0.0) * tour.powers[game.size - 1 - state[X]]
    for rock in range(len(tour.rocks)):
        value += (
            state[FIRST_ROCK + rock] * game.good_reward * _travel(tour, state[X], state[Y], rock)
        )
    return value


@kernel
def _reorder(tour: Tour, knowledge: Floats, attempts: int) -> None:
    """Improve the tour's order by simulated annealing."""
    count, stream = len(tour.rocks), np.zeros(1, np.int64)
    current, trial = knowledge.copy(), knowledge.copy()
    order = trial[FIRST_ROCK + count : -1]
    value = best = -np.inf
    for attempt in range(attempts):
        trial_value = tour_value(tour, trial)
        temperature = 0.03 * tour.game.good_reward * (1 - attempt / attempts)
        if trial_value > value + temperature * np.log(1 - uniform(stream)):
            value = trial_value
            copy_row(trial, current)
        if trial_value > best:
            best = trial_value
            copy_row(trial, knowledge)
        copy_row(current, trial)
        _rearrange(order, below(stream, count), below(stream, count), attempt % 2 == 0)


@compiled
def _rearrange(order: Floats, source: int, target: int, reverse: bool) -> None:
    """Move one stop to another place, or reverse the stretch between the two."""
    direction = 1 if source < target else -1
    while (target - source) * direction > 0:
        other = target if reverse else source + direction
        order[source], order[other] = order[other], order[source]
        source += direction
        target -= direction * reverse

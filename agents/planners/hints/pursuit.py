"""Hints for Tag and LaserTag: the exact belief, and the value of the best of a stock of sweeps.

A sweep is a fixed walk that tags on meeting the opponent. Its expected return from each of the
opponent's cells is computed exactly. The stock is made when the planner is, by point-based backups
along imagined chases; it ignores the lasers, whose worth is left for the search to find.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.jit import compiled, kernel
from pomdp_gym.core.streams import below, bernoulli
from pomdp_gym.domains.lasertag.model import BEAMS, LaserTag
from pomdp_gym.domains.pursuit.model import TAG
from pomdp_gym.domains.tag.model import SAME_CELL, Tag

from ...rows import copy_row
from .interface import Hints
from .tables import fully_observed

# Knowledge has a row for each cell that the robot may be in: that cell, the probability of it, and
# the joint probability of it and each of the opponent's cells.
ROBOT, PROBABILITY, FIRST_CELL = range(3)

UNLIKELY = 1e-3
"""A cell of the robot's that is less likely than this is forgotten."""
SWEEPS_PER_CELL = 64
CHASES_PER_CELL, MOST_CHASES, CHASE_LENGTH = 40, 3000, 30
WANDERING = 0.15
"""The probability of a random move in an imagined chase."""


class Chase(NamedTuple):
    discount: float
    move_reward: float
    tag_reward: float
    destination: Integers
    """[cell, action] Where each move leads; the last is to stay."""
    flight: Floats
    """[robot, opponent, move] The probability of each of the opponent's moves."""
    sweeps: Array
    """[robot, opponent, sweep]"""
    ceilings: Floats
    beam_row: Array
    """As in LaserTag's rules; empty for Tag."""
    reading_probability: Floats
    moved: Floats
    """[opponent] Room for a belief after the opponent's move."""
    scores: Array
    """[sweep]"""


def hints(model: Tag | LaserTag) -> Hints:
    pursuit = model.pursuit
    cells = np.arange(len(pursuit.cells))
    flight = pursuit.outcomes()["probability"][0].reshape(len(cells), len(cells) + 1, -1)
    horizon = 1 / max(1 - model.discount, 1 / model.max_steps)
    never_met = pursuit.move_reward * horizon
    sweeps = np.full((len(cells), len(cells), SWEEPS_PER_CELL), never_met, np.float32)
    sweeps[cells, cells] = pursuit.tag_reward
    has_lasers = isinstance(model, LaserTag)
    chase = Chase(
        model.discount,
        pursuit.move_reward,
        pursuit.tag_reward,
        destination=np.column_stack([pursuit.neighbour, cells]),
        flight=np.ascontiguousarray(flight),
        sweeps=sweeps,
        ceilings=fully_observed(model).values,
        beam_row=model.rules.beam_row if has_lasers else np.zeros((0, 0), np.uint8),
        reading_probability=model.rules.reading_probability if has_lasers else np.zeros((0, 0)),
        moved=np.zeros(len(cells)),
        scores=np.zeros(SWEEPS_PER_CELL, np.float32),
    )
    _stock_sweeps(chase, min(CHASES_PER_CELL * len(cells), MOST_CHASES))
    return Hints(
        rules=chase,
        review=partial(_review, len(cells)),
        observe=_observe,
        value=_value,
        candidates=_candidates,
        ceiling=_ceiling,
        settings={
            "exploration": abs(pursuit.tag_reward),
            # Lasers give nearly every scenario a node of its own, where DESPOT has hindsight.
            "regularization": abs(pursuit.tag_reward) * (0.005 if has_lasers else 0.001),
        },
    )


def _review(cells: int, knowledge: Floats, belief: Belief) -> Floats:
    joint = belief.marginal(0, cells * (cells + 1)).reshape(cells, -1)[:, :cells]
    probabilities = joint.sum(axis=1)
    rows: Floats = np.column_stack([np.arange(cells), probabilities, joint])[
        probabilities >= UNLIKELY
    ]
    return rows


@compiled
def _observe(chase: Chase, knowledge: Floats, action: int, observation: Integers) -> None:
    cells, total = len(chase.moved), 0.0
    for first in range(0, len(knowledge), FIRST_CELL + cells):
        row = knowledge[first : first + FIRST_CELL + cells]
        if row[PROBABILITY] == 0.0:
            continue
        opponent, robot = row[FIRST_CELL:], int(row[ROBOT])
        if action == TAG:
            opponent[robot] = 0.0
        _flee(chase, robot, opponent, chase.moved)
        robot, mass = chase.destination[robot, action], 0.0
        for cell in range(cells):
            opponent[cell] = chase.moved[cell]
            if opponent[cell] > 0.0:
                opponent[cell] *= _likelihood(chase, robot, cell, observation)
                mass += opponent[cell]
        row[ROBOT], row[PROBABILITY] = robot, mass
        total += mass
    for first in range(0, len(knowledge), FIRST_CELL + cells):
        row = knowledge[first : first + FIRST_CELL + cells]
        if row[PROBABILITY] > UNLIKELY * total:
            for entry in range(PROBABILITY, len(row)):
                row[entry] *= 1 / total
        else:
            row[PROBABILITY] = 0.0


@compiled
def _likelihood(chase: Chase, robot: int, opponent: int, observation: Integers) -> float:
    if len(chase.beam_row) == 0:
        return 1.0 if observation[0] == (SAME_CELL if robot == opponent else robot) else 0.0
    state, probability = robot * (len(chase.moved) + 1) + opponent, 1.0
    for beam in range(BEAMS):
        probability *= chase.reading_probability[chase.beam_row[state, beam], observation[beam]]
    return probability


@compiled
def _flee(chase: Chase, robot: int, before: Floats, after: Floats) -> None:
    for cell in range(len(after)):
        after[cell] = 0.0
    for cell in range(len(after)):
        if before[cell] > 0.0:
            for move in range(TAG + 1):
                after[chase.destination[cell, move]] += (
                    before[cell] * chase.flight[robot, cell, move]
                )


@compiled
def _best_sweep(chase: Chase, robot: int, opponent: Floats) -> tuple[int, float]:
    scores = chase.scores
    for sweep in range(SWEEPS_PER_CELL):
        scores[sweep] = 0.0
    for cell in range(len(opponent)):
        weight = np.float32(opponent[cell])
        if weight > 1e-9:
            for sweep in range(SWEEPS_PER_CELL):
                scores[sweep] += weight * chase.sweeps[robot, cell, sweep]
    best = 0
    for sweep in range(SWEEPS_PER_CELL):
        if scores[sweep] > scores[best]:
            best = sweep
    return best, float(scores[best])


@compiled
def _value(chase: Chase, knowledge: Floats) -> float:
    """Slightly hopeful while the robot is lost, as each of its cells gets a sweep of its own."""
    width, value, mass = FIRST_CELL + len(chase.moved), 0.0, 0.0
    for first in range(0, len(knowledge), width):
        row = knowledge[first : first + width]
        if row[PROBABILITY] > 0.0:
            value += _best_sweep(chase, int(row[ROBOT]), row[FIRST_CELL:])[1]
            mass += row[PROBABILITY]
    return value / mass if mass > 0.0 else 0.0


@compiled
def _candidates(chase: Chase, knowledge: Floats, allowed: Array) -> None:
    together = 0.0
    for first in range(0, len(knowledge), FIRST_CELL + len(chase.moved)):
        if knowledge[first + PROBABILITY] > 0.0:
            together += knowledge[first + FIRST_CELL + int(knowledge[first + ROBOT])]
    for action in range(len(allowed)):
        allowed[action] = (action == TAG) == (together > 0.9)


@compiled
def _ceiling(chase: Chase, state: Integers) -> float:
    return float(chase.ceilings[state[0]])


@kernel
def _stock_sweeps(chase: Chase, chases: int) -> None:
    """Imagine chases, and back up along each from its end. A new sweep replaces the stalest."""
    cells, stream = len(chase.moved), np.zeros(1, np.int64)
    last_used = np.zeros((cells, SWEEPS_PER_CELL), np.int64)
    robots, beliefs = np.zeros(CHASE_LENGTH + 1, np.int64), np.zeros((CHASE_LENGTH + 1, cells))
    for number in range(1, chases + 1):
        robots[0], glimpsed = below(stream, cells), below(stream, 2 * cells)
        for cell in range(cells):
            beliefs[0, cell] = 1.0 if glimpsed >= cells or cell == glimpsed else 0.0
        # Each step is visited twice: going forward to extend the chase, and going back to learn.
        for turn in range(2 * CHASE_LENGTH):
            step = min(turn, 2 * CHASE_LENGTH - 1 - turn)
            robot, opponent = robots[step], beliefs[step]
            _miss(opponent, robot)
            _flee(chase, robot, opponent, chase.moved)
            move, sweep, value = _best_move(chase, robot)
            if turn < CHASE_LENGTH:
                move = below(stream, TAG) if bernoulli(stream, WANDERING) else move
                robots[step + 1] = chase.destination[robot, move]
                copy_row(chase.moved, beliefs[step + 1])
                continue
            slot, known = _best_sweep(chase, robot, opponent)
            if chase.move_reward + chase.discount * value > known + 1e-3 * abs(chase.move_reward):
                slot = int(last_used[robot].argmin())
                _prefix(chase, robot, move, sweep, slot)
            last_used[robot, slot] = last_used[chase.destination[robot, move], sweep] = number


@compiled
def _miss(opponent: Floats, robot: int) -> None:
    """Condition on the opponent's not being in the robot's cell."""
    opponent[robot] = 0.0
    scale = 1 / max(opponent.sum(), 1e-12)
    for cell in range(len(opponent)):
        opponent[cell] *= scale


@compiled
def _best_move(chase: Chase, robot: int) -> tuple[int, int, float]:
    """The best move and the sweep to follow it, once the opponent has `moved`; and their value."""
    best_move, best_sweep, highest = 0, 0, -np.inf
    for move in range(TAG):
        sweep, value = _best_sweep(chase, chase.destination[robot, move], chase.moved)
        if value > highest:
            best_move, best_sweep, highest = move, sweep, value
    return best_move, best_sweep, highest


@compiled
def _prefix(chase: Chase, robot: int, move: int, sweep: int, slot: int) -> None:
    """Store the sweep that makes one move and then follows another."""
    arrival = chase.destination[robot, move]
    for cell in range(len(chase.moved)):
        later = 0.0
        for way in range(TAG + 1):
            fled = chase.destination[cell, way]
            later += chase.flight[robot, cell, way] * chase.sweeps[arrival, fled, sweep]
        chase.moved[cell] = chase.move_reward + chase.discount * later
    chase.moved[robot] = chase.tag_reward
    for cell in range(len(chase.moved)):
        chase.sweeps[robot, cell, slot] = chase.moved[cell]

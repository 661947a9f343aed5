"""FourRooms' hints: a map of what has been seen, and a policy that walks to the nearest unknown."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.jit import compiled
from pomdp_gym.domains.fourrooms.model import (
    AHEAD_X,
    AHEAD_Y,
    EMPTY,
    FORWARD,
    GOAL,
    GOAL_X,
    GOAL_Y,
    OWN_COLUMN,
    OWN_ROW,
    SEEN_GOAL,
    SEEN_HEADING,
    SEEN_WALLS,
    STEPS,
    TURN_LEFT,
    TURN_RIGHT,
    UNSEEN,
    VIEW,
    VISIBLE,
    WALL,
    FourRooms,
    X,
    Y,
)

from .interface import Hints

# Knowledge. The agent does not know where it began, so its map is centred there. WANTED is the kind
# of cell that it is looking for, and the four edges enclose the cells that may be indoors.
PLACE, HEADING, WANTED, WEST_EDGE, NORTH_EDGE, EAST_EDGE, SOUTH_EDGE, FIRST_CELL = range(8)

POSE_SAMPLES = 256


class Guide(NamedTuple):
    side: int
    """Of the map, which has room for any start and any view."""
    max_steps: int
    discount: float
    strides: Integers
    """[heading] The change of place on a step forward."""
    in_view: Integers
    """[heading, bit] The place of each cell of the view, less the agent's."""
    coordinates: Integers
    """[place, 2]"""
    queue: Integers
    first_action: Array
    """[pose] How the search for a path set out to reach it; −1 between searches."""


def hints(model: FourRooms) -> Hints:
    side = 2 * (model.size + VIEW) + 1
    strides = np.array(AHEAD_X) + side * np.array(AHEAD_Y)
    row, column = np.divmod(np.arange(VIEW * VIEW), VIEW)
    in_view = np.outer(strides, OWN_ROW - row) + np.outer(np.roll(strides, -1), column - OWN_COLUMN)
    coordinates = np.column_stack(np.divmod(np.arange(side * side), side)[::-1])
    poses = 4 * side * side
    guide = Guide(
        side,
        model.max_steps,
        model.discount,
        strides,
        in_view,
        coordinates,
        queue=np.zeros(poses, np.int64),
        first_action=np.full(poses, -1, np.int8),
    )
    return Hints(
        rules=guide,
        start=partial(_start, guide),
        review=partial(_review, guide, model.size),
        observe=_observe,
        policy=_policy,
        candidates=_candidates,
        ceiling=_ceiling,
        settings={"regularization": 0.01, "exploration": 0.2},
    )


def _start(guide: Guide, observation: Array) -> Floats:
    knowledge = np.full(FIRST_CELL + guide.side**2, float(UNSEEN))
    knowledge[PLACE] = guide.side**2 // 2
    _observe.py_func(guide, knowledge, TURN_LEFT, observation)  # type: ignore[attr-defined]
    return knowledge


def _review(guide: Guide, size: int, knowledge: Floats, belief: Belief) -> Floats:
    places = belief.sample(POSE_SAMPLES, np.random.default_rng(0))[:, [X, Y]]
    corners = guide.coordinates[int(knowledge[PLACE])] - places
    edges = np.concatenate([corners.min(axis=0) + 1, corners.max(axis=0) + size - 2])
    knowledge[WEST_EDGE:FIRST_CELL] = edges.clip(VIEW, guide.side - 1 - VIEW)
    return knowledge


@compiled
def _observe(guide: Guide, knowledge: Floats, action: int, observation: Integers) -> None:
    place, heading = int(knowledge[PLACE]), observation[SEEN_HEADING]
    if action == FORWARD and knowledge[FIRST_CELL + place + guide.strides[heading]] != WALL:
        place += guide.strides[heading]
    x, y = guide.coordinates[place, 0], guide.coordinates[place, 1]
    if min(x, y) < VIEW or max(x, y) >= guide.side - VIEW:
        return  # Only observations that contradict each other lead off the map.
    knowledge[PLACE], knowledge[HEADING] = place, heading
    for bit in range(VIEW * VIEW):
        if observation[VISIBLE] >> bit & 1:
            kind = WALL if observation[SEEN_WALLS] >> bit & 1 else EMPTY
            if observation[SEEN_GOAL] >> bit & 1:
                knowledge[WANTED] = kind = GOAL
            knowledge[FIRST_CELL + place + guide.in_view[heading, bit]] = kind


@compiled
def _policy(guide: Guide, knowledge: Floats, stream: Integers) -> int:
    """The first action of a shortest path to a wanted cell, by breadth-first search over poses."""
    queue, first_action = guide.queue, guide.first_action
    queue[0] = 4 * int(knowledge[PLACE]) + int(knowledge[HEADING])
    first_action[queue[0]] = chosen = TURN_LEFT
    taken, queued, found = 0, 1, False
    while taken < queued and not found:
        place, heading = queue[taken] >> 2, queue[taken] & 3
        for action in (FORWARD, TURN_LEFT, TURN_RIGHT):
            if action == FORWARD:
                pose = 4 * (place + guide.strides[heading]) + heading
            else:
                pose = 4 * place + (heading + (1 if action == TURN_RIGHT else 3)) % 4
            if first_action[pose] < 0 and _may_enter(guide, knowledge, pose >> 2):
                first_action[pose] = first_action[queue[taken]] if taken else action
                queue[queued] = pose
                queued += 1
                if knowledge[FIRST_CELL + (pose >> 2)] == knowledge[WANTED] and not found:
                    chosen, found = first_action[pose], True
        taken += 1
    for position in range(queued):
        first_action[queue[position]] = -1
    return chosen


@compiled
def _may_enter(guide: Guide, knowledge: Floats, place: int) -> bool:
    x, y = guide.coordinates[place, 0], guide.coordinates[place, 1]
    return bool(
        knowledge[FIRST_CELL + place] != WALL
        and knowledge[WEST_EDGE] <= x <= knowledge[EAST_EDGE]
        and knowledge[NORTH_EDGE] <= y <= knowledge[SOUTH_EDGE]
    )


@compiled
def _candidates(guide: Guide, knowledge: Floats, allowed: Array) -> None:
    for action in range(FORWARD + 1, len(allowed)):
        allowed[action] = 0
    ahead = int(knowledge[PLACE]) + guide.strides[int(knowledge[HEADING])]
    allowed[FORWARD] = knowledge[FIRST_CELL + ahead] != WALL


@compiled
def _ceiling(guide: Guide, state: Integers) -> float:
    distance = abs(state[X] - state[GOAL_X]) + abs(state[Y] - state[GOAL_Y])
    arrival = min(state[STEPS] + distance, guide.max_steps)
    return float((1 - 0.9 * arrival / guide.max_steps) * guide.discount ** (distance - 1))

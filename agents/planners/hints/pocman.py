"""PocMan's hints: a map of likely food, and a policy that makes for it and shuns visible ghosts."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import shortest_path

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.jit import compiled
from pomdp_gym.domains.pocman.maze import (
    FIRST_MOVE_BIT,
    FIRST_SIGHT_BIT,
    NO_FOOD,
    NO_HEADING,
    SMELL_BIT,
    Maze,
)
from pomdp_gym.domains.pocman.model import PocMan, Rules

from .interface import Hints, whatever_is_seen

# Knowledge. From FIRST_CELL on it is the probability of food in each cell.
CELL, HEADING, POWER, SENSES, STEPS, FIRST_CELL = range(6)

DIRECTIONS = 4
ALL_DIRECTIONS = 0b1111
LOOKOUT = 16
"""How many of the cells down each way the policy weighs."""
FADING = 0.7
"""Food counts this much less for each step to it."""
SAFE_POWER = 3
FOOD_SAMPLES = 256
DEPTH = 30


class Guide(NamedTuple):
    game: Rules
    max_steps: int
    step_worth: float
    """Roughly what a step of life is worth."""
    feast: float
    """The most that the steps of a search could earn, short of clearing the maze."""
    walk: Array
    """[cell, cell] The number of steps between two cells."""
    ahead: Array
    """[cell, direction, LOOKOUT] The nearest cells that way."""
    nearness: Floats


def hints(model: PocMan) -> Hints:
    game, maze = model.rules, model.maze
    first = np.zeros(FIRST_CELL + len(maze.cells))
    first[[CELL, HEADING]] = maze.agent_start, NO_HEADING
    first[FIRST_CELL + maze.food_cells] = np.where(maze.is_pill, 1, game.food_probability)
    step_worth = max(0.0, game.food_probability * game.food_reward + game.step_reward)
    feast = max(0.0, game.food_reward + game.step_reward) * DEPTH + game.ghosts * game.ghost_reward
    return Hints(
        rules=Guide(game, model.max_steps, step_worth, feast, *_survey(maze)),
        start=partial(whatever_is_seen, first),
        review=partial(_review, game),
        observe=_observe,
        policy=_policy,
        value=_value,
        candidates=_candidates,
        ceiling=_ceiling,
        settings={"depth": DEPTH, "exploration": abs(game.death_reward)},
    )


def _review(game: Rules, knowledge: Floats, belief: Belief) -> Floats:
    food = belief.sample(FOOD_SAMPLES, np.random.default_rng(0))[:, game.first_food :]
    knowledge[FIRST_CELL + game.maze.food_cells] = food.mean(axis=0)
    return knowledge


def _survey(maze: Maze) -> tuple[Array, Array, Floats]:
    cells = np.arange(len(maze.cells))
    links = np.zeros((len(cells), len(cells)))
    links[cells[:, None], maze.neighbour] = 1
    walk = shortest_path(sparse.csr_array(links), unweighted=True)
    onward = walk[maze.neighbour[:, :DIRECTIONS]]
    onward[onward >= walk[:, None]] = np.inf
    ahead = np.argsort(onward, axis=2, kind="stable")[:, :, :LOOKOUT]
    nearness = FADING ** np.take_along_axis(onward, ahead, axis=2)
    return walk.astype(np.int16), ahead.astype(np.uint8), nearness


@compiled
def _observe(guide: Guide, knowledge: Floats, action: int, observation: Integers) -> None:
    maze = guide.game.maze
    cell = maze.neighbour[int(knowledge[CELL]), action]
    knowledge[CELL], knowledge[HEADING], knowledge[SENSES] = cell, action, observation[0]
    knowledge[POWER] = max(knowledge[POWER] - 1, 0)
    knowledge[STEPS] += 1
    if knowledge[FIRST_CELL + cell] > 0 and maze.is_pill[maze.food_at[cell]]:
        knowledge[POWER] = guide.game.power_steps
    knowledge[FIRST_CELL + cell] = 0.0
    if not observation[0] >> SMELL_BIT & 1 and maze.smelled[cell, 0] != NO_FOOD:
        for nearby in range(maze.smelled.shape[1]):
            knowledge[FIRST_CELL + maze.food_cells[maze.smelled[cell, nearby]]] = 0.0


@compiled
def _policy(guide: Guide, knowledge: Floats, stream: Integers) -> int:
    cell, heading = int(knowledge[CELL]), int(knowledge[HEADING])
    ways = guide.game.maze.move_bits[cell] >> FIRST_MOVE_BIT
    ghosts = int(knowledge[SENSES]) >> FIRST_SIGHT_BIT & ALL_DIRECTIONS
    ways = _prefer(ways, ghosts if knowledge[POWER] > SAFE_POWER else ~ghosts)
    if heading != NO_HEADING:
        ways = _prefer(ways, ~(1 << (heading + 2) % DIRECTIONS))
    best, highest = 0, -np.inf
    for way in range(DIRECTIONS):
        if ways == 1 << way:
            return way
        if ways >> way & 1:
            promise = _promise(guide, knowledge, cell, way)
            if promise > highest:
                best, highest = way, promise
    return best


@compiled
def _prefer(ways: int, wanted: int) -> int:
    return ways & wanted if ways & wanted else ways


@compiled
def _promise(guide: Guide, knowledge: Floats, cell: int, way: int) -> float:
    """The food that is near in one direction; or, if there is none, minus the distance to any."""
    food = 0.0
    for rank in range(LOOKOUT):
        food += (
            guide.nearness[cell, way, rank] * knowledge[FIRST_CELL + guide.ahead[cell, way, rank]]
        )
    if food > 0.0:
        return food
    arrival, nearest = guide.game.maze.neighbour[cell, way], len(guide.walk)
    for other in range(len(guide.walk)):
        far = guide.walk[arrival, other] if knowledge[FIRST_CELL + other] > 0 else nearest
        nearest = min(nearest, far)
    return -float(nearest)


@compiled
def _value(guide: Guide, knowledge: Floats) -> float:
    """Death forfeits the rest of the episode, which is more than the rollouts alone would show."""
    return float(guide.step_worth * max(0.0, guide.max_steps - knowledge[STEPS]))


@compiled
def _candidates(guide: Guide, knowledge: Floats, allowed: Array) -> None:
    for way in range(DIRECTIONS):
        allowed[way] = guide.game.maze.move_bits[int(knowledge[CELL])] >> (FIRST_MOVE_BIT + way) & 1


@compiled
def _ceiling(guide: Guide, state: Integers) -> float:
    food = 0
    for entry in range(guide.game.first_food, len(state)):
        food += state[entry]
    prize = max(guide.game.clear_reward, 0.0) if food <= DEPTH else 0.0
    return float(guide.feast + prize + guide.step_worth * guide.max_steps)

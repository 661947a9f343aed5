"""The belief over PocMan's food, which is independent of the ghosts.

No smell empties the places around the agent. A smell says that at least one of them held food: a
clause over the food at the start. The clauses are the whole belief, and Gibbs sampling draws from
it, 64 chains to a word.
"""

import math
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array, Bools, Floats, Integers
from ...core.jit import compiled, kernel
from ...core.streams import random_bits
from .maze import NO_FOOD
from .model import Rules

SWEEPS = 6
"""Gibbs sweeps, times the probability of food: the rarer food is, the slower the chains mix."""
MAX_SWEEPS = 500
PROBABILITY_BITS = 24


class Food(NamedTuple):
    possible: Bools
    """[places] Whether each may have held food at the start."""
    uneaten: Bools
    """[places] Whether the agent has yet to enter each."""
    clauses: Bools
    """[cells, places] Of which places one held food, by the last smell in each cell. Earlier
    smells there say no more."""


def food_at_start(rules: Rules) -> Food:
    places = len(rules.maze.food_cells)
    return Food(
        rules.maze.is_pill | (rules.food_probability > 0),
        np.ones(places, np.bool_),
        np.zeros((len(rules.maze.cells), places), np.bool_),
    )


def smell_and_eat(rules: Rules, food: Food, agent: int, smells: bool) -> Food | None:
    """The food after a step that did not clear the maze, or None if that cannot be."""
    possible, uneaten, clauses = (array.copy() for array in food)
    nearby = rules.maze.smelled[agent]
    nearby = nearby[(nearby != NO_FOOD) & uneaten[nearby] & possible[nearby]]
    if smells:
        clauses[agent] = False
        clauses[agent, nearby] = True
    else:
        possible[nearby] = False
    if (place := rules.maze.food_at[agent]) != NO_FOOD:
        uneaten[place] = False
    after = Food(possible, uneaten, clauses)
    unmet = not _open_clauses(after).any(axis=1).all() or (smells and not len(nearby))
    return None if unmet or not possible[_certain(rules)].all() else after


def draw_food(rules: Rules, food: Food, count: int, stream: Integers) -> tuple[Array, Floats]:
    """[count, places] Independent draws of the food at the start, and each place's probability."""
    certain, probability = _certain(rules), rules.food_probability
    clauses = _open_clauses(food)
    clauses = clauses[~clauses[:, certain].any(axis=1)]
    held = np.zeros((len(certain), -(-count // 64)), np.uint64)
    held[food.possible] = ~np.uint64(0)
    forced = np.zeros_like(held)
    sweeps = min(MAX_SWEEPS, math.ceil(SWEEPS / probability)) if probability else 0
    free = np.flatnonzero(food.possible & ~certain)
    fraction = min(round(probability * 2**PROBABILITY_BITS), 2**PROBABILITY_BITS - 1)
    _gibbs(*_lists(clauses), *_lists(clauses.T), free, fraction, sweeps, held, forced, stream)
    # Averaging each place's conditional probability has less noise than counting its draws.
    needed = np.bitwise_count(forced).mean(axis=1) / 64
    probabilities = np.where(certain, 1.0, food.possible * (needed + (1 - needed) * probability))
    return np.unpackbits(held.view(np.uint8), axis=1, count=count).T, probabilities


def _certain(rules: Rules) -> Bools:
    return rules.maze.is_pill | (rules.food_probability == 1)


def _open_clauses(food: Food) -> Bools:
    clauses = food.clauses[food.clauses.any(axis=1)]
    if len(clauses):
        # There was food, and the episode goes on, so some is left.
        clauses = np.vstack([clauses, food.uneaten])
    return clauses & food.possible


def _lists(matrix: Bools) -> tuple[Integers, Integers]:
    """Where each row's list starts, and the columns that are set, row by row."""
    return np.append(0, np.cumsum(matrix.sum(axis=1))), np.nonzero(matrix)[1].copy()


@compiled
def _coins(fraction: int, stream: Integers) -> np.uint64:
    """64 bits, each 1 with probability fraction / 2^PROBABILITY_BITS."""
    coins, started = np.uint64(0), False
    for digit in range(PROBABILITY_BITS):
        if fraction >> digit & 1:
            coins, started = coins | random_bits(stream), True
        elif started:
            coins &= random_bits(stream)
    return coins


@kernel
def _gibbs(
    first_member: Integers,
    members: Integers,
    first_clause: Integers,
    clauses: Integers,
    free: Integers,
    fraction: int,
    sweeps: int,
    held: Array,
    forced: Array,
    stream: Integers,
) -> None:
    for word in range(held.shape[1]):
        for sweep in range(sweeps):
            for place in free:
                if sweep and first_clause[place] == first_clause[place + 1]:
                    continue
                needed = held[place, word] = np.uint64(0)
                for entry in range(first_clause[place], first_clause[place + 1]):
                    unmet, clause = ~np.uint64(0), clauses[entry]
                    for member in range(first_member[clause], first_member[clause + 1]):
                        unmet &= ~held[members[member], word]
                        if not unmet:
                            break
                    needed |= unmet
                forced[place, word] = needed
                held[place, word] = needed | _coins(fraction, stream)

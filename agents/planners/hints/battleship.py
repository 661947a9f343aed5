"""Battleship's hints: a score for each cell, which starts each move as its probability of a hit."""

from functools import partial
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.jit import compiled
from pomdp_gym.domains.battleship.model import HIT, Battleship

from .interface import Hints

FIRED = -1.0
LAYOUT_SAMPLES = 512
NEAR_BEST = 0.9
"""A cell is searched if it scores this share of the best."""
BESIDE_MISS, BESIDE_HIT = 0.6, 1.0
"""A miss scales its neighbours' scores by the first, and a hit adds the second."""


class Guide(NamedTuple):
    size: int
    best_return: float


def hints(model: Battleship) -> Hints:
    game = model.rules
    guide = Guide(game.size, max(game.win_reward, 0.0) + max(game.shot_reward, 0.0) * game.size**2)
    return Hints(
        rules=guide,
        review=partial(_review, model),
        observe=_observe,
        policy=_policy,
        candidates=_candidates,
        ceiling=_ceiling,
        settings={"exploration": 20 * abs(game.shot_reward)},
    )


def _review(model: Battleship, knowledge: Floats, belief: Belief) -> Floats:
    layouts = belief.sample(LAYOUT_SAMPLES, np.random.default_rng(0))
    probabilities = model.occupied(layouts).mean(axis=0) + 0.1 / LAYOUT_SAMPLES
    return np.where(layouts[0, model.rules.first_cell :], FIRED, probabilities)


@compiled
def _observe(guide: Guide, scores: Floats, action: int, observation: Integers) -> None:
    if scores[action] == FIRED:
        return
    scores[action], hit = FIRED, observation[0] == HIT
    y, x = divmod(action, guide.size)
    for near_y in range(max(y - 1, 0), min(y + 2, guide.size)):
        for near_x in range(max(x - 1, 0), min(x + 2, guide.size)):
            cell = near_y * guide.size + near_x
            if scores[cell] <= 0.0:
                continue
            if near_x != x and near_y != y:
                scores[cell] *= not hit  # Ships do not touch, even at a corner.
            elif hit:
                scores[cell] += BESIDE_HIT
            else:
                scores[cell] *= BESIDE_MISS


@compiled
def _policy(guide: Guide, scores: Floats, stream: Integers) -> int:
    best, highest = 0, FIRED
    for cell in range(len(scores)):
        if scores[cell] > highest:
            best, highest = cell, scores[cell]
    return best


@compiled
def _candidates(guide: Guide, scores: Floats, allowed: Array) -> None:
    enough = NEAR_BEST * scores.max()
    for cell in range(len(scores)):
        allowed[cell] = scores[cell] >= enough


@compiled
def _ceiling(guide: Guide, state: Integers) -> float:
    return guide.best_return

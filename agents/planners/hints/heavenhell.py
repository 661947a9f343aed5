"""HeavenHell's hints: those of any tables, but with a policy that first asks the priest."""

import dataclasses

from pomdp_gym.core.arrays import Floats, Integers
from pomdp_gym.core.jit import compiled
from pomdp_gym.domains.heavenhell.model import CELLS, HeavenHell

from . import tables
from .interface import Hints
from .tables import qmdp_action

SOUTH, EAST, WEST = 1, 2, 3
TOWARDS_PRIEST = (SOUTH, SOUTH, SOUTH, EAST, EAST, WEST, WEST, EAST, EAST, EAST)
CELL_COUNT = len(CELLS)


def hints(model: HeavenHell) -> Hints:
    return dataclasses.replace(tables.hints(model), policy=_policy)


@compiled
def _policy(guide: tables.Guide, belief: Floats, stream: Integers) -> int:
    for cell in range(CELL_COUNT):
        if belief[cell] > 0.0 and belief[CELL_COUNT + cell] > 0.0:
            return TOWARDS_PRIEST[cell]
    return qmdp_action(guide, belief, stream)

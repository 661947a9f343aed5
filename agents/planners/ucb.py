"""Monte Carlo tree search by upper confidence bounds: what POMCP and POMCPOW have in common."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, Integers, words
from pomdp_gym.core.checks import check_number
from pomdp_gym.core.jit import compiled, kernel
from pomdp_gym.core.routines import Routine, call, query

from ..rows import copy_row
from .planner import Move, Planner, Search
from .tree import INDEX, Tree, edge_type, ledger_type, node_type, plant, pool, record
from .world import World

ROOT_STATES = 1024
"""States are drawn from the belief this many at a time."""
DEVIATIONS = 2.0
"""Unless it is set, exploration is at least this many standard deviations of the returns."""

NODE_FIELDS = {"visits": np.int64}
EDGE_FIELDS = {"visits": np.int64, "value": np.float64, "doubt": np.float64}
LEDGER_FIELDS = dict.fromkeys(("exploration", "mean_return", "squared_deviations"), np.float64)
PLY = record(node=INDEX, edge=INDEX, reward=np.float64)


class Bandits(NamedTuple):
    """A tree whose nodes each choose among their edges as a bandit does."""

    world: World
    tree: Tree
    exploration: float
    adaptive: bool
    root_states: Integers
    path: Array
    """[depth] The plies of the simulation under way."""


def exploration_of(planner: Planner) -> tuple[float, bool]:
    """The exploration constant, and whether the returns seen may raise it."""
    given = planner.setting("exploration", None)
    if given is None:
        return planner.survey.reward_spread, True
    return check_number("exploration", given, 0), False


def make_bandits(
    world: World,
    exploration: tuple[float, bool],
    node_count: int,
    edge_count: int,
    node_fields: dict[str, Any],
    edge_fields: dict[str, Any],
    ledger_fields: dict[str, Any],
) -> Bandits:
    tree = Tree(
        pool(node_type(**NODE_FIELDS, **node_fields), node_count),
        pool(edge_type(**EDGE_FIELDS, **edge_fields), edge_count),
        np.zeros(1, ledger_type(**LEDGER_FIELDS, **ledger_fields)),
    )
    root_states = np.zeros((ROOT_STATES, len(world.state)), np.int64)
    return Bandits(world, tree, *exploration, root_states, np.zeros(world.depth, PLY))


class BanditSearch(Search):
    """Runs `simulate(constants, knowledge)` again and again, each time from a new root state."""

    def __init__(
        self, bandits: Bandits, simulate: Callable[..., None], constants: tuple[Any, ...]
    ) -> None:
        self.world, self.tree = bandits.world, bandits.tree
        self._root_states = bandits.root_states
        self._simulate = Routine(simulate, constants, np.float64)
        self._plant = Routine(_plant, bandits, np.float64)
        self._repeat = Routine(_repeat, bandits, int, int, int, np.float64, np.float64)

    def begin(self, move: Move) -> None:
        self._move, self._carried, self._supplied = move, move.knowledge.copy(), 0
        self.tree.ledger.fill(0)
        _run_plant(self._plant.handle, move.knowledge)

    def grow(self, steps: int, simulations: int, hurried: bool) -> bool:
        move, last_step = self._move, int(self.world.steps[0]) + steps
        done = int(self.tree.ledger["simulations"][0])
        while done < simulations and self.world.steps[0] < last_step:
            if done == self._supplied:
                count = min(ROOT_STATES, simulations - done)
                # A draw cannot be cut short, so the last states serve again when time is short.
                if done == 0 or not hurried:
                    self._root_states[:count] = words(move.belief.sample(count, move.rng))
                self._supplied += count
            handles = self._repeat.handle, self._simulate.handle
            done = _run_repeat(*handles, last_step, self._supplied, move.knowledge, self._carried)
        return done == simulations

    def best_action(self) -> int:
        edges = self.root_edges()
        return int(edges["action"][np.where(edges["visits"], edges["value"], -np.inf).argmax()])


@compiled
def choose_edge(bandits: Bandits, node_index: int) -> int:
    """An untried edge if there is one, or else the one with the highest upper confidence bound."""
    node, edges = bandits.tree.nodes[node_index], bandits.tree.edges
    if node.visits < node.edge_count:
        return int(node.first_edge + node.visits)
    scale = bandits.tree.ledger[0].exploration * math.sqrt(math.log(node.visits + 1))
    best, highest = int(node.first_edge), -math.inf
    for edge in range(node.first_edge, node.first_edge + node.edge_count):
        bound = edges[edge].value + scale * edges[edge].doubt
        if bound > highest:
            best, highest = edge, bound
    return best


@compiled
def note_ply(bandits: Bandits, depth: int, node: int, edge: int, reward: float) -> None:
    ply = bandits.path[depth]
    ply.node, ply.edge, ply.reward = node, edge, reward


@compiled
def back_up(bandits: Bandits, length: int, value: float) -> None:
    """Average a simulation's returns into the edges on its path, given the value at its end."""
    tree = bandits.tree
    for depth in range(length - 1, -1, -1):
        ply = bandits.path[depth]
        value = ply.reward + bandits.world.discount * value
        edge = tree.edges[ply.edge]
        tree.nodes[ply.node].visits += 1
        edge.visits += 1
        share = 1.0 / edge.visits
        edge.value += (value - edge.value) * share
        edge.doubt = math.sqrt(share)
    ledger = tree.ledger[0]
    ledger.simulations += 1
    if bandits.adaptive:
        # Long rollouts scatter far more than one step's rewards do, and an unlucky first sample
        # would then starve the best action.
        surprise = value - ledger.mean_return
        ledger.mean_return += surprise / ledger.simulations
        ledger.squared_deviations += surprise * (value - ledger.mean_return)
        deviation = math.sqrt(ledger.squared_deviations / ledger.simulations)
        ledger.exploration = max(bandits.exploration, DEVIATIONS * deviation)


@compiled
def _plant(bandits: Bandits, knowledge: Floats) -> None:
    plant(bandits.tree, bandits.world, knowledge)
    bandits.tree.ledger[0].exploration = bandits.exploration


@compiled
def _repeat(
    bandits: Bandits, simulate: int, last_step: int, total: int, at_root: Floats, carried: Floats
) -> int:
    world, ledger = bandits.world, bandits.tree.ledger[0]
    while ledger.simulations < total and world.steps[0] < last_step:
        copy_row(bandits.root_states[ledger.simulations % ROOT_STATES], world.state)
        copy_row(at_root, carried)
        call(simulate, carried)
    return int(ledger.simulations)


@kernel
def _run_plant(handle: int, knowledge: Floats) -> None:
    call(handle, knowledge)


@kernel
def _run_repeat(
    handle: int, simulate: int, last_step: int, total: int, at_root: Floats, carried: Floats
) -> int:
    return int(query(handle, simulate, last_step, total, at_root, carried))

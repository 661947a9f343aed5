"""DESPOT's tree: sampled scenarios, grouped by history, with bounds on each group's value.

Every value here is weighted by the share of scenarios that reach its node, and discounted from the
root. The work is resumable between any two scenarios, so that it can stop when time is up.
"""

import math
from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.jit import compiled
from pomdp_gym.core.routines import call, query

from ..rows import copy_row
from .tree import (
    INDEX,
    NONE,
    ROOT,
    Tree,
    edge_type,
    find_child,
    ledger_type,
    node_type,
    open_node,
    plant,
    record,
)
from .world import (
    World,
    follow_scenario,
    leaf_value,
    observation_key,
    scores_by_value,
    take_in,
)

TARGET_GAP_SHARE = 0.95
"""ξ: a trial stops at a node whose gap is below this share of the root's, for its mass."""
CLOSED_GAP = 1e-9

_BOUNDS = {"lower": np.float64, "upper": np.float64, "utility": np.float64}
"""`lower` and `upper` pay the regularization for each node of a policy; `utility` is an upper
bound that does not."""

NODE = node_type(
    **dict.fromkeys(("parent", "edge", "depth", "first_child", "end_child"), INDEX),
    **dict.fromkeys(("first_particle", "particle_count"), INDEX),
    default=np.float64,
    **_BOUNDS,
)
EDGE = edge_type(reward=np.float64, **_BOUNDS)
PARTICLE = record(scenario=INDEX, parent=INDEX, action=INDEX, next=INDEX)
LEDGER = ledger_type(
    **dict.fromkeys(("particles", "scenarios", "habit", "position", "cursor"), np.int64)
)
"""The trial under way is at node `position`, whose particle `cursor` is the next to branch."""


class Forest(NamedTuple):
    """The tree and its particles. A particle is one scenario's state at one node."""

    world: World
    tree: Tree
    regularization: float
    seeds: Integers
    """[scenarios] The word from which all of a scenario's random numbers follow."""
    particles: Array
    states: Integers
    observations: Integers
    """[particles, width] What was seen on the step to the particle."""
    weights: Floats
    """[depth + 1] The discount from the root."""
    headroom: Floats
    """[depth + 1] How far a return from that depth on may exceed the hints' ceiling, or else 0."""
    lineage: Integers
    """[depth] Room for a particle's ancestors."""


@compiled
def plant_scenarios(forest: Forest, knowledge: Floats) -> None:
    """Put the first `ledger.scenarios` particles in a new root, which is ready to branch."""
    plant(forest.tree, forest.world, knowledge)
    ledger, root = forest.tree.ledger[0], forest.tree.nodes[ROOT]
    for index in range(ledger.scenarios):
        particle = forest.particles[index]
        particle.scenario, particle.parent, particle.next = index, NONE, index - 1
    ledger.particles = root.particle_count = ledger.scenarios
    ledger.cursor = root.first_particle = ledger.scenarios - 1
    ledger.position, root.parent, root.first_child = ROOT, NONE, ledger.nodes
    # The root always branches, and one of its edges starts the default policy.
    root.default = -math.inf


@compiled
def run_trials(
    forest: Forest, effort: int, simulations: int, at_root: Floats, here: Floats, ahead: Floats
) -> bool:
    """Work for about `effort` steps. True if the simulations are done, or more are no use.

    `here` holds the knowledge at the node being branched, and must last from call to call.
    """
    world, ledger = forest.world, forest.tree.ledger[0]
    last_step = world.steps[0] + effort
    while world.steps[0] < last_step:
        node = forest.tree.nodes[ledger.position]
        if ledger.simulations >= simulations and forest.tree.nodes[ROOT].end_child:
            return True
        if ledger.cursor != NONE:
            # Scenarios that share a node share their history, unless observations are binned.
            if world.observe and (len(world.bin_widths) or ledger.cursor == node.first_particle):
                _recollect(forest, ledger.cursor, at_root, here)
            _branch(forest, ledger.position, ledger.cursor, here, ahead)
            ledger.cursor = forest.particles[ledger.cursor].next
            if ledger.cursor == NONE:
                _bound_children(forest, ledger.position)
        elif _descend(forest):
            _recollect(forest, forest.tree.nodes[ledger.position].first_particle, at_root, here)
            if not _start_branching(forest, ledger.position, here):
                return True
        else:
            end_trial(forest)
            # A trial that only prunes takes no step, but must still use up either budget.
            ledger.simulations += 1
            last_step -= 1
            if _is_decided(forest):
                return True
    return False


@compiled
def end_trial(forest: Forest) -> None:
    """Carry the bounds from the trial's last node up to the root."""
    ledger = forest.tree.ledger[0]
    node = forest.tree.nodes[ledger.position].parent
    while node != NONE:
        _update_bounds(forest, node)
        node = forest.tree.nodes[node].parent
    ledger.position, ledger.cursor = ROOT, NONE


@compiled
def _descend(forest: Forest) -> bool:
    """Move the trial down to a leaf worth branching, and say so; or to the node where it ends."""
    nodes, ledger = forest.tree.nodes, forest.tree.ledger[0]
    while nodes[ledger.position].edge_count:
        child = _most_uncertain_child(forest, ledger.position)
        if child == NONE:
            return False
        ledger.position = child
        if _is_blocked(forest, child):
            node = nodes[child]
            node.lower = node.upper = node.utility = node.default
            node.edge_count = 0
            return False
    return True


@compiled
def _most_uncertain_child(forest: Forest, index: int) -> int:
    """Under the edge of highest upper bound, the child of most excess uncertainty, if any has."""
    nodes, edges = forest.tree.nodes, forest.tree.edges
    node, root = nodes[index], nodes[ROOT]
    best_edge = int(node.first_edge)
    for edge in range(node.first_edge, node.first_edge + node.edge_count):
        if edges[edge].upper > edges[best_edge].upper:
            best_edge = edge
    tolerated = TARGET_GAP_SHARE * (root.upper - root.lower) / root.particle_count
    best, highest = NONE, 0.0
    for child in range(node.first_child, node.end_child):
        excess = nodes[child].upper - nodes[child].lower - tolerated * nodes[child].particle_count
        if nodes[child].edge == best_edge and excess > highest:
            best, highest = child, excess
    return best


@compiled
def _is_blocked(forest: Forest, index: int) -> bool:
    """Whether a policy that reaches this node costs some ancestor more than it could gain."""
    nodes, penalty = forest.tree.nodes, forest.regularization
    while index != NONE and penalty > 0.0:
        if nodes[index].utility - penalty <= nodes[index].default:
            return True
        index, penalty = nodes[index].parent, penalty + forest.regularization
    return False


@compiled
def _is_decided(forest: Forest) -> bool:
    """Whether at most one action at the root could still beat the best lower bound."""
    root, edges = forest.tree.nodes[ROOT], forest.tree.edges
    best = 0
    for edge in range(root.edge_count):
        if edges[edge].lower > edges[best].lower:
            best = edge
    margin = CLOSED_GAP * abs(edges[best].lower)
    for edge in range(root.edge_count):
        if edge != best and edges[edge].upper > edges[best].lower + margin:
            return False
    return True


@compiled
def _start_branching(forest: Forest, index: int, knowledge: Floats) -> bool:
    """Give a leaf its edges. False if the pools might not hold its children."""
    tree, ledger, node = forest.tree, forest.tree.ledger[0], forest.tree.nodes[index]
    most = node.particle_count * len(forest.world.allowed)
    if ledger.particles + most > len(forest.particles) or ledger.nodes + most > len(tree.nodes):
        return False
    if not open_node(tree, forest.world, index, forest.states[node.first_particle], knowledge):
        return False
    node.first_child, ledger.cursor = ledger.nodes, node.first_particle
    return True


@compiled
def _branch(forest: Forest, index: int, source: int, here: Floats, ahead: Floats) -> None:
    """Step one particle by each action, and add what follows to the children's totals."""
    world, tree, ledger = forest.world, forest.tree, forest.tree.ledger[0]
    node, scenario = tree.nodes[index], forest.particles[source].scenario
    seed, depth, state = forest.seeds[scenario], node.depth + 1, forest.world.state
    for edge in range(node.first_edge, node.first_edge + node.edge_count):
        action = tree.edges[edge].action
        copy_row(forest.states[source], state)
        follow_scenario(world, seed, node.depth)
        reward, terminated = call(world.step, state, action, world.observation, world.stream)
        world.steps[0] += 1
        ledger.simulations += 1
        tree.edges[edge].reward += reward * forest.weights[node.depth] / ledger.scenarios
        if terminated:
            continue
        child_index, is_new = find_child(tree, edge, observation_key(world, state))
        child, particle = tree.nodes[child_index], forest.particles[ledger.particles]
        if is_new:
            child.parent, child.edge, child.depth, child.first_particle = index, edge, depth, NONE
        particle.scenario, particle.parent, particle.action = scenario, source, action
        particle.next, child.first_particle = child.first_particle, ledger.particles
        copy_row(state, forest.states[ledger.particles])
        copy_row(world.observation, forest.observations[ledger.particles])
        ledger.particles += 1

        weight = forest.weights[depth] / ledger.scenarios
        ceiling = query(world.ceiling, state) if world.ceiling else 0.0
        child.utility += weight * (ceiling + forest.headroom[depth])
        if scores_by_value(world) and not is_new and len(world.bin_widths) == 0:
            child.default += child.default / child.particle_count
        else:
            copy_row(here, ahead)
            take_in(world, ahead, action, world.observation)
            child.default += weight * leaf_value(world, state, ahead, depth, seed, ledger.habit)
        child.particle_count += 1


@compiled
def _bound_children(forest: Forest, index: int) -> None:
    """Turn the totals of a node's new children into bounds."""
    nodes = forest.tree.nodes
    nodes[index].end_child = forest.tree.ledger[0].nodes
    for child_index in range(nodes[index].first_child, nodes[index].end_child):
        child = nodes[child_index]
        if child.depth == forest.world.depth:
            child.utility = child.default
        child.lower = child.default
        child.upper = max(child.default, child.utility - forest.regularization)
    _update_bounds(forest, index)


@compiled
def _update_bounds(forest: Forest, index: int) -> None:
    nodes, edges, node = forest.tree.nodes, forest.tree.edges, forest.tree.nodes[index]
    own_edges = range(node.first_edge, node.first_edge + node.edge_count)
    for edge_index in own_edges:
        edge = edges[edge_index]
        edge.lower = edge.upper = edge.reward - forest.regularization
        edge.utility = edge.reward
    for child in range(node.first_child, node.end_child):
        edge = edges[nodes[child].edge]
        edge.lower += nodes[child].lower
        edge.upper += nodes[child].upper
        edge.utility += nodes[child].utility
    node.lower = node.upper = node.utility = node.default
    for edge_index in own_edges:
        node.lower = max(node.lower, edges[edge_index].lower)
        node.upper = max(node.upper, edges[edge_index].upper)
        node.utility = max(node.utility, edges[edge_index].utility)


@compiled
def _recollect(forest: Forest, particle: int, at_root: Floats, knowledge: Floats) -> None:
    """Rebuild the knowledge at a particle by replaying its history, which saves storing it."""
    count = 0
    while forest.particles[particle].parent != NONE:
        forest.lineage[count] = particle
        particle, count = forest.particles[particle].parent, count + 1
    copy_row(at_root, knowledge)
    for position in range(count - 1, -1, -1):
        ancestor = forest.lineage[position]
        action = forest.particles[ancestor].action
        take_in(forest.world, knowledge, action, forest.observations[ancestor])

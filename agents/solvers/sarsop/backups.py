"""Bellman backups of both bounds at a node."""

from typing import Any

from .lower import add_backed_up_vector, raise_lower
from .store import NONE, Search, allocate, belief_of, bounds_of, states_of, subroutine
from .tree import open_branch, predict, successor
from .upper import add_point, cut_upper


@subroutine
def back_up(search: Search, index: int) -> None:
    """Improve both bounds at a node, from those of the beliefs that follow it."""
    pools, node = search.pools, search.pools.nodes[index]
    choices = pools.choices[node.choices : node.choices + search.model.action_count]
    bounds = refresh_node(search, node)

    upper = choices[optimistic_action(search, node)].upper
    if upper <= bounds.upper:
        bounds.upper = upper
        if upper < node.backed_up - search.least_gain:
            node.backed_up = upper
            add_point(search, index)
    if node.size == 1:
        state = states_of(search.split, bounds.block)[pools.integers[node.places]]
        status = search.status[0]
        status.corner_fall = max(status.corner_fall, search.corners[state] - bounds.upper)
        for action in range(len(choices)):
            known = min(choices[action].upper, bounds.upper)
            search.informed[state, action] = min(search.informed[state, action], known)

    best, lower = NONE, bounds.lower + search.least_gain
    for action in range(len(choices)):
        if choices[action].upper > lower:
            choice = refresh_choice(search, node, action, True, False)
            if choice.lower > lower:
                best, lower = action, choice.lower
    if best != NONE:
        add_backed_up_vector(search, node, best)


@subroutine
def optimistic_action(search: Search, node: Any) -> int:
    """The action with the highest upper bound. Bounds only fall, so only leaders are refreshed."""
    choices = search.pools.choices[node.choices : node.choices + search.model.action_count]
    status = search.status[0]
    status.visit += 1
    while True:
        leader = 0
        for action in range(len(choices)):
            if choices[action].upper > choices[leader].upper:
                leader = action
        if choices[leader].visit == status.visit:
            break
        choice = refresh_choice(search, node, leader, False, True)
        choice.visit = status.visit
    return leader


@subroutine
def refresh_node(search: Search, node: Any) -> Any:
    """Bring a node's bounds up to date, and give their record."""
    places, weights = belief_of(search.pools, node)
    bounds = search.pools.branches[node.bounds]
    raise_lower(search, bounds, places, weights)
    cut_upper(search, bounds, places, weights)
    return bounds


@subroutine
def refresh_choice(search: Search, node: Any, action: int, of_lower: bool, of_upper: bool) -> Any:
    """Update an action's bounds, and give its record. Its beliefs stay in `search.successors`."""
    pools, after = search.pools, search.successors
    choice = pools.choices[node.choices + action]
    count = predict(search, node, action)
    if choice.branches == NONE:
        choice.branches = allocate(search.status[0], pools.branches, count)
        choice.branch_count = count
        for slot in range(count):
            branch = pools.branches[choice.branches + slot]
            open_branch(branch, after.block[slot], after.probability[slot])
            branch.observation = after.observation[slot]
    lower = upper = 0.0
    for slot in range(count):
        bounds = bounds_of(pools, choice.branches + slot)
        places, weights = successor(after, slot)
        if of_lower:
            raise_lower(search, bounds, places, weights)
            lower += after.probability[slot] * bounds.lower
        if of_upper:
            cut_upper(search, bounds, places, weights)
            upper += after.probability[slot] * bounds.upper
    if of_lower:
        choice.lower = choice.reward + search.model.discount * lower
    if of_upper:
        choice.upper = min(choice.upper, choice.reward + search.model.discount * upper)
    return choice

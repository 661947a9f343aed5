"""The search itself, taken one step at a time so that it can pause anywhere.

A trial walks down from a belief and then backs both bounds up along its path. Three kinds share
the work. A gap trial follows the upper bound's action, as in HSVI and SARSOP. A policy trial
mostly follows the lower bound's and goes deeper, to the beliefs that the policy will really meet.
A corner trial is a gap trial from a known state, since the upper bound rests on those values.
"""

from functools import partial
from typing import Any

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.jit import kernel
from pomdp_gym.core.streams import bernoulli, uniform

from .backups import back_up, optimistic_action, refresh_choice, refresh_node
from .lower import admit_vector, free_column
from .plans import prune_vectors
from .store import NONE, TILE, Search, allocate, belief_of, bounds_of, int64, states_of, subroutine
from .tree import attach_node, open_branch, successor
from .upper import prune_points, tighten_corners

PLANTING, PRUNING, CHOOSING, DESCENDING, BACKING_UP = range(5)
GAP_TRIAL, POLICY_TRIAL, CORNER_TRIAL = range(3)

TARGET_GAP = (0.9, 0.05, 0.9)
"""A trial turns round where the discounted gap is below this share of the gap at its start."""
EXPLORATION = 0.25
"""How often a policy trial takes the upper bound's action."""
WORK_PER_PRUNING = 12
"""Trials get this many times the work that the last pruning took."""
STEP_WORK = 1000
MAX_CORNER_PRICE = 256.0


@partial(kernel, _nrt=False)
def advance(search: Search, weights: Floats, work: int, backups: int) -> bool:
    """Search until so much work or so many backups are done in all; say if the bounds have met.

    The gap to close is the mean of those at the start beliefs, by their `weights`.
    """
    status = search.status[0]
    while status.work < work and status.backups < backups:
        status.work += STEP_WORK
        if status.phase == DESCENDING:
            _descend(search)
        elif status.phase == BACKING_UP:
            back_up(search, search.path[status.depth])
            _step_back(status)
        elif status.phase == PRUNING:
            _prune(search)
        elif status.phase == PLANTING:
            _plant(search)
        elif not _begin_trial(search, weights):
            return True
    return False


@subroutine
def _plant(search: Search) -> None:
    """Give each block the blind vectors, and make a node for each start belief."""
    pools, status, starts = search.pools, search.status[0], search.starts
    for block in range(len(search.blocks)):
        states = states_of(search.split, block)
        for action in range(len(search.blind)):
            column = free_column(search, block)
            for place in range(len(states)):
                pools.reals[column + TILE * place] = search.blind[action, states[place]]
            pools.plans[admit_vector(search, block, action, 0)].is_blind = True
    for start in range(len(starts.block)):
        first, end = starts.first[start], starts.first[start + 1]
        branch = starts.branch[start] = allocate(status, pools.branches, 1)
        open_branch(pools.branches[branch], starts.block[start], starts.probability[start])
        attach_node(search, branch, starts.places[first:end], starts.weights[first:end])
    _begin_pruning(status)


@subroutine
def _begin_trial(search: Search, weights: Floats) -> bool:
    """Choose the next trial's kind, start and depth; say if there is more to do."""
    pools, status = search.pools, search.status[0]
    root, gap = NONE, 0.0
    for start, branch in enumerate(search.starts.branch):
        bounds = bounds_of(pools, branch)
        weight = weights[start] * (bounds.upper - bounds.lower)
        gap += weight
        if weight > 0 and uniform(search.stream) * gap <= weight:
            root = branch
    if gap <= search.precision:
        # One last pruning leaves a tidy policy.
        _begin_pruning(status)
        return bool(status.backups > status.pruned_at)
    kind = GAP_TRIAL if status.spent[GAP_TRIAL] <= status.spent[POLICY_TRIAL] else POLICY_TRIAL
    if status.corner != NONE and status.spent[CORNER_TRIAL] < status.spent[kind]:
        kind, root = CORNER_TRIAL, _corner_branch(search, status.corner)
    index = pools.branches[root].node
    bounds = refresh_node(search, pools.nodes[index])
    status.threshold = max(TARGET_GAP[kind] * (bounds.upper - bounds.lower), search.precision / 10)
    status.phase, status.kind, status.depth, search.path[0] = DESCENDING, kind, 0, index
    status.trial_began = status.work
    return True


@subroutine
def _corner_branch(search: Search, state: int) -> int:
    """A branch to the belief that is certain of a state."""
    after = search.successors
    branch = allocate(search.status[0], search.pools.branches, 1)
    open_branch(search.pools.branches[branch], int64(search.split.block_of[state]), 1.0)
    after.places[0], after.weights[0] = search.split.place_of[state], 1.0
    attach_node(search, branch, after.places[:1], after.weights[:1])
    return branch


@subroutine
def _descend(search: Search) -> None:
    """Extend the trial by one belief, or turn it round."""
    pools, status = search.pools, search.status[0]
    node = pools.nodes[search.path[status.depth]]
    bounds = refresh_node(search, node)
    if status.kind == POLICY_TRIAL and not bernoulli(search.stream, EXPLORATION):
        action = int64(pools.plans[bounds.plan].action)
    else:
        action = optimistic_action(search, node)
    choice = refresh_choice(search, node, action, True, True)
    status.threshold /= search.model.discount
    slot = _draw_branch(search, choice, status.threshold)
    if slot == NONE or status.depth + 1 == len(search.path):
        status.phase = BACKING_UP
        return
    branch = pools.branches[choice.branches + slot]
    if branch.node == NONE:
        places, weights = successor(search.successors, slot)
        attach_node(search, choice.branches + slot, places, weights)
    status.depth += 1
    search.path[status.depth] = branch.node
    if status.kind != POLICY_TRIAL and bernoulli(search.stream, 1 / status.depth):
        places, weights = belief_of(pools, pools.nodes[branch.node])
        place = _draw_place(search.stream, places, weights)
        status.corner = states_of(search.split, branch.block)[place]


@subroutine
def _draw_branch(search: Search, choice: Any, threshold: float) -> int:
    """A branch, in proportion to its probability times its gap beyond the threshold; or NONE."""
    drawn, total = NONE, 0.0
    for slot in range(choice.branch_count):
        bounds = bounds_of(search.pools, choice.branches + slot)
        excess = bounds.upper - bounds.lower - threshold
        if excess > 0:
            weight = search.pools.branches[choice.branches + slot].probability * excess
            total += weight
            if uniform(search.stream) * total <= weight:
                drawn = slot
    return drawn


@subroutine
def _draw_place(stream: Integers, places: Array, weights: Floats) -> int:
    left, entry = uniform(stream), 0
    while entry + 1 < len(places) and left > weights[entry]:
        left -= weights[entry]
        entry += 1
    return int(places[entry])


@subroutine
def _step_back(status: Any) -> None:
    status.backups += 1
    status.depth -= 1
    if status.depth < 0:
        price = status.corner_price if status.kind == CORNER_TRIAL else 1.0
        status.spent[status.kind] += price * (status.work - status.trial_began)
        status.phase = CHOOSING
        if status.work >= status.pruning_due:
            _begin_pruning(status)


@subroutine
def _begin_pruning(status: Any) -> None:
    status.phase, status.cursor, status.pruning_began = PRUNING, status.newest_node, status.work


@subroutine
def _prune(search: Search) -> None:
    """Bring one more node up to date; after the last, drop the vectors and points not in use."""
    status = search.status[0]
    if status.cursor != NONE:
        node = search.pools.nodes[status.cursor]
        refresh_node(search, node)
        status.cursor = node.older
        return
    prune_vectors(search)
    status.epoch += 1
    corners_moved = status.corner_fall > search.precision
    if corners_moved:
        tighten_corners(search)
    prune_points(search, corners_moved)
    # Corners that do not move, as when a known state stays known, get less and less of the work.
    status.corner_price = 1.0 if corners_moved else min(4 * status.corner_price, MAX_CORNER_PRICE)
    status.pruning_due = status.work + WORK_PER_PRUNING * (status.work - status.pruning_began)
    status.phase, status.pruned_at = CHOOSING, status.backups

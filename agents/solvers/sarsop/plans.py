"""Prune the lower bound, such that acting on the vectors that are left still earns it.

The search needs only the active vectors: those that are best at some node. But a vector is the
value of a plan, and a policy that lacks the plan's later steps can fall far short of it. So the
vectors of those steps are retired (kept for the policy, but not searched), unless an active vector
is as good in every state.
"""

from typing import Any

from .lower import column_of
from .store import NONE, TILE, Search, states_of, subroutine

NEEDED, RETIRED = range(2)


@subroutine
def prune_vectors(search: Search) -> None:
    """Sort each block into retired and active vectors. Every node must be up to date."""
    pools, status = search.pools, search.status[0]
    waiting, index = NONE, status.newest_node
    while index != NONE:
        best = pools.branches[pools.nodes[index].bounds].plan
        pools.plans[best].best_in = status.epoch
        waiting = _need(search, best, waiting)
        index = pools.nodes[index].older
    for block in search.blocks:
        pools.plans[block.all_round].best_in = status.epoch
        waiting = _need(search, block.all_round, waiting)

    while waiting != NONE:
        plan = pools.plans[waiting]
        waiting = plan.next_to_visit
        if plan.vector != NONE and plan.best_in != status.epoch:
            _replace_if_dominated(search, plan)
        for link in pools.links[plan.then : plan.then + plan.then_count]:
            waiting = _need(search, link, waiting)
        status.work += 20 * (1 + plan.then_count)

    for number in range(len(search.blocks)):
        _sort_block(search, number)
    index = status.newest_node
    while index != NONE:
        bounds = pools.branches[pools.nodes[index].bounds]
        bounds.vectors_seen = search.blocks[bounds.block].vector_count
        index = pools.nodes[index].older


@subroutine
def _need(search: Search, index: int, waiting: int) -> int:
    """Push a plan on the stack of those to visit, unless it was pushed before; give the top."""
    plan = search.pools.plans[index]
    if plan.needed_in != search.status[0].epoch:
        plan.needed_in, plan.next_to_visit = search.status[0].epoch, waiting
        waiting = index
    return waiting


@subroutine
def _replace_if_dominated(search: Search, plan: Any) -> None:
    """Replace a plan by an active one that is as good in every state, if there is one."""
    pools, status, block = search.pools, search.status[0], search.blocks[plan.block]
    column, size = column_of(search, plan), len(states_of(search.split, plan.block))
    # A retired vector has been compared with the older ones already.
    first = block.compared if plan.vector < block.retired else block.retired
    for number in range(block.vector_count - 1, first - 1, -1):
        vector = pools.vectors[block.vectors + number]
        rival, place = pools.plans[vector.plan], 0
        if rival.best_in == status.epoch and rival.total >= plan.total:
            while place < size and (
                pools.reals[vector.column + TILE * place] >= pools.reals[column + TILE * place]
            ):
                place += 1
        status.work += 5 + 4 * place
        if place == size:
            plan.vector, plan.then_count, pools.links[plan.then] = NONE, 1, vector.plan
            break


@subroutine
def _sort_block(search: Search, number: int) -> None:
    """Put a block's retired vectors first and its active ones next, and drop the rest."""
    pools, block = search.pools, search.blocks[number]
    block.vector_count = block.compared = _partition(search, number, block.vector_count, NEEDED)
    block.retired = _partition(search, number, block.vector_count, RETIRED)
    for position in range(block.vector_count):
        pools.plans[pools.vectors[block.vectors + position].plan].vector = position
    search.status[0].work += 20 * (1 + block.vector_count)


@subroutine
def _partition(search: Search, number: int, end: int, kind: int) -> int:
    """Among a block's first `end` vectors, swap those of a kind to the front; give their count."""
    pools, size = search.pools, len(states_of(search.split, number))
    vectors, first = pools.vectors[search.blocks[number].vectors :], 0
    while first < end:
        if _is_of_kind(search, vectors[first], kind):
            first += 1
            continue
        end -= 1
        if end > first and _is_of_kind(search, vectors[end], kind):
            one, other = vectors[first], vectors[end]
            one.plan, other.plan = other.plan, one.plan
            for offset in range(0, TILE * size, TILE):
                left, right = one.column + offset, other.column + offset
                pools.reals[left], pools.reals[right] = pools.reals[right], pools.reals[left]
            search.status[0].work += 5 * size
    return end


@subroutine
def _is_of_kind(search: Search, vector: Any, kind: int) -> bool:
    plan, epoch = search.pools.plans[vector.plan], search.status[0].epoch
    if kind == NEEDED:
        return bool(plan.needed_in == epoch and plan.vector != NONE)
    return bool(plan.best_in != epoch)

"""Battleship's belief, redrawn from all the shots on every step, so that it cannot thin out.

A layout is built by covering one unexplained hit after another, and then placing the ships that are
left. There is one way to build each layout, so its importance weight is exact. A set of cells is
one word for each row of the grid, with bit x for column x.
"""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.spaces import Box

from ...core.arrays import Array, Bools, Floats, Integers
from ...core.belief import WeightedStates
from ...core.jit import compiled, kernel
from ...core.routines import borrow
from ...core.streams import below
from ...memory.inputs import Inputs, check_state, impossible
from ...memory.protocol import ParticleDepletionError
from ...memory.sampling import (
    DEFAULT_PARTICLES,
    RandomFilter,
    check_particles,
    effective_size,
    resample,
)
from .model import (
    FIRST_SHIP,
    HIT,
    JUST_HIT,
    NOTHING,
    SHIP_ENTRIES,
    SHIP_IS_VERTICAL,
    SHIP_X,
    SHIP_Y,
    Battleship,
)

MAX_ROUNDS = 32
LAST_RESORT_DRAWS = 20_000
"""The size of each round of a last search, before the shots are called impossible."""

NOWHERE = -1


class WeightedLayouts(NamedTuple):
    """The shots so far, and weighted layouts that fit them."""

    fired: Bools
    hits: Bools
    just_hit: bool
    layouts: Integers
    """[particles, ships, SHIP_ENTRIES]"""
    weights: Floats
    stream: int
    recoveries: int


class BattleshipFilter(RandomFilter):
    """The features are the probability of a ship on each cell, then 1 for each cell fired at."""

    def __init__(self, model: Battleship, particles: int | None = None, seed: int | None = None):
        super().__init__(seed)
        self.model = model
        self.particles = check_particles(
            particles, DEFAULT_PARTICLES, 16 * model.state_format.width
        )
        self._inputs = Inputs(model)
        self.space = Box(0, 1, (2 * model.size**2,), np.float32)

    def initial(self, observation: Any) -> WeightedLayouts:
        seen = self._inputs.observation(observation)
        none, stream = np.zeros(self.model.size**2, np.bool_), self._episode_stream()
        if seen[0] != NOTHING:
            raise impossible(self.model, None, seen)
        starts, _ = self.model.simulator.start_rows(self.particles, stream)
        layouts = starts[:, FIRST_SHIP : self.model.rules.first_cell]
        layouts = np.ascontiguousarray(layouts).reshape(self.particles, -1, SHIP_ENTRIES)
        weights = np.full(self.particles, 1 / self.particles)
        return WeightedLayouts(none, none, False, layouts, weights, int(stream[0]), 0)

    def update(self, state: WeightedLayouts, action: Any, observation: Any) -> WeightedLayouts:
        check_state(state, WeightedLayouts)
        cell, seen = self._inputs.action(action), self._inputs.observation(observation)
        hit = bool(seen[0] == HIT)
        ends = state.fired[cell] or state.hits.sum() + 1 == sum(self.model.lengths)
        if seen[0] == NOTHING or (hit and ends):
            raise impossible(self.model, cell, seen)
        if state.fired[cell]:
            return state._replace(just_hit=False)
        fired, hits, stream = state.fired.copy(), state.hits.copy(), np.array([state.stream])
        fired[cell], hits[cell] = True, hit
        layouts, weights = self._draw(fired, hits, self.particles, stream)
        if collapsed := effective_size(weights) < self.particles / 64:
            layouts, weights = self._draw(
                fired, hits, max(LAST_RESORT_DRAWS, self.particles), stream
            )
        if not len(weights):
            raise impossible(self.model, cell, seen)
        if collapsed and effective_size(weights) < self.particles / 64:
            raise ParticleDepletionError(
                "too few layouts were found that fit the shots; use fewer ships or a larger grid"
            )
        if len(weights) > self.particles:
            layouts = layouts[resample(weights, self.particles, stream)]
            weights = np.full(self.particles, 1 / self.particles)
        return WeightedLayouts(
            fired, hits, hit, layouts, weights, int(stream[0]), state.recoveries + collapsed
        )

    def features(self, state: WeightedLayouts) -> Array:
        ships = _occupancy(self.model.size, self.model.rules.lengths, state.layouts, state.weights)
        return np.concatenate([np.minimum(ships, 1), state.fired]).astype(np.float32)

    def belief(self, state: WeightedLayouts) -> WeightedStates:
        rows, first_cell = (
            self.model.state_format.empty(len(state.weights)),
            self.model.rules.first_cell,
        )
        rows[:, JUST_HIT] = state.just_hit
        rows[:, FIRST_SHIP:first_cell] = state.layouts.reshape(len(rows), -1)
        rows[:, first_cell:] = state.fired
        return WeightedStates(rows, state.weights)

    def _draw(
        self, fired: Bools, hits: Bools, count: int, stream: Integers
    ) -> tuple[Integers, Floats]:
        """Layouts and weights, from rounds of `count` draws until they are worth enough."""
        size, lengths = self.model.size, self.model.rules.lengths
        missed, struck = np.reshape([fired & ~hits, hits], (2, size, size)) @ (1 << np.arange(size))
        allowed, options = np.zeros((2, len(lengths), 2, size), np.int64)
        work = np.zeros(size, np.int64), np.zeros(len(lengths), np.bool_)
        _allow(lengths, missed, struck, allowed)
        rounds, weights = [], np.zeros(0)
        for _ in range(MAX_ROUNDS):
            layouts, new = np.zeros((count, len(lengths), SHIP_ENTRIES), np.int64), np.zeros(count)
            _draw_layouts(lengths, struck, allowed, options, *work, layouts, new, stream)
            rounds.append(layouts[new > 0])
            weights = np.append(weights, new[new > 0])
            if effective_size(weights) >= self.particles / (8 if len(weights) > 2 * count else 4):
                break
        return np.concatenate(rounds), weights / (weights.sum() or 1)


@compiled
def _bit_count(cells: int) -> int:
    """The number of cells in one row's word."""
    cells -= cells >> 1 & 0x55555555
    cells = (cells & 0x33333333) + (cells >> 2 & 0x33333333)
    return ((cells + (cells >> 4) & 0x0F0F0F0F) * 0x01010101) >> 24 & 0xFF


@compiled
def _columns(first: int, last: int) -> int:
    """The columns from first to last; those left of the grid are dropped."""
    return (1 << last + 1) - (1 << max(first, 0))


@compiled
def _room(blocked: Integers, length: int, vertical: int, y: int) -> int:
    """The columns of row y from which a ship lies on the grid and on no blocked cell."""
    size, taken = len(blocked), 0
    if vertical and y + length > size:
        return 0
    for along in range(length):
        taken |= blocked[y + along] if vertical else blocked[y] >> along
    return ~taken & _columns(0, size - 1 if vertical else size - length)


@compiled
def _block(blocked: Integers, length: int, x: int, y: int, vertical: int) -> None:
    """Mark a ship's cells, and those that touch it."""
    width, height = (1, length) if vertical else (length, 1)
    for row in range(max(y - 1, 0), min(y + height + 1, len(blocked))):
        blocked[row] |= _columns(x - 1, x + width)


@kernel
def _allow(lengths: Integers, missed: Integers, hits: Integers, allowed: Integers) -> None:
    """[ship, vertical, y] Fill in the places that cover no miss, and touch no hit but their own."""
    size = len(hits)
    for ship, length in enumerate(lengths):
        for vertical in range(2):
            width, height = (1, length) if vertical else (length, 1)
            for y in range(size):
                places = _room(missed, length, vertical, y)
                for x in range(size):
                    for row in range(max(y - 1, 0), min(y + height + 1, size)):
                        own = _columns(x, x + width - 1) if y <= row < y + height else 0
                        if hits[row] & _columns(x - 1, x + width) & ~own:
                            places &= ~(1 << x)
                allowed[ship, vertical, y] = places


@compiled
def _unexplained_hit(hits: Integers, blocked: Integers) -> tuple[int, int]:
    for y in range(len(hits)):
        left = hits[y] & ~blocked[y]
        if left:
            return _bit_count((left & -left) - 1), y
    return NOWHERE, NOWHERE


@compiled
def _list_options(
    length: int, allowed: Integers, blocked: Integers, hit_x: int, hit_y: int, options: Integers
) -> int:
    """Fill in where one ship may go, over the hit if there is one, and count the places."""
    total = 0
    for vertical in range(2):
        width, height = (1, length) if vertical else (length, 1)
        for y in range(len(blocked)):
            places = allowed[vertical, y]
            if hit_y != NOWHERE:
                places &= _columns(hit_x - width + 1, hit_x) if y <= hit_y < y + height else 0
            if places:
                places &= _room(blocked, length, vertical, y)
                total += _bit_count(places)
            options[vertical, y] = places
    return total


@compiled
def _nth_option(options: Integers, rank: int) -> tuple[int, int, int]:
    for vertical in range(2):
        for y in range(options.shape[1]):
            places = options[vertical, y]
            if rank < _bit_count(places):
                for _ in range(rank):
                    places &= places - 1
                return _bit_count((places & -places) - 1), y, vertical
            rank -= _bit_count(places)
    return NOWHERE, NOWHERE, NOWHERE


@compiled
def _prior(lengths: Integers, layout: Integers, blocked: Integers) -> float:
    """A layout's probability, when each ship in turn is uniform among the places open to it."""
    blocked[:] = 0
    probability = 1.0
    for ship, length in enumerate(lengths):
        places = 0
        for y in range(len(blocked)):
            places += _bit_count(_room(blocked, length, 0, y)) + _bit_count(
                _room(blocked, length, 1, y)
            )
        probability /= places
        x, y = layout[ship, SHIP_X], layout[ship, SHIP_Y]
        _block(blocked, length, x, y, layout[ship, SHIP_IS_VERTICAL])
    return probability


@kernel
def _draw_layouts(
    lengths: Integers,
    hits: Integers,
    allowed: Integers,
    options: Integers,
    blocked: Integers,
    placed: Bools,
    layouts: Integers,
    weights: Floats,
    stream: Integers,
) -> None:
    """Fill in layouts and their weights, which are 0 for those that reached a dead end."""
    allowed, options, layouts = borrow(allowed), borrow(options), borrow(layouts)
    lengths, hits, blocked = borrow(lengths), borrow(hits), borrow(blocked)
    for i in range(len(weights)):
        blocked[:], placed[:] = 0, False
        ways = 1.0
        for _ in range(len(lengths)):
            hit_x, hit_y = _unexplained_hit(hits, blocked)
            chosen, chosen_count, total = NOWHERE, 0, 0
            for ship, length in enumerate(lengths):
                if placed[ship]:
                    continue
                count = _list_options(length, allowed[ship], blocked, hit_x, hit_y, options[ship])
                total += count
                if below(stream, total) < count:
                    chosen, chosen_count = ship, count
                if hit_y == NOWHERE:
                    break
            ways *= total
            if total == 0:
                break
            x, y, vertical = _nth_option(options[chosen], below(stream, chosen_count))
            place = layouts[i, chosen]
            place[SHIP_X], place[SHIP_Y], place[SHIP_IS_VERTICAL] = x, y, vertical
            placed[chosen] = True
            _block(blocked, lengths[chosen], x, y, vertical)
        if ways and _unexplained_hit(hits, blocked)[1] == NOWHERE:
            weights[i] = ways * _prior(lengths, layouts[i], blocked)


@kernel
def _occupancy(size: int, lengths: Integers, layouts: Integers, weights: Floats) -> Floats:
    probabilities = np.zeros(size * size)
    for i, weight in enumerate(weights):
        for ship, length in enumerate(lengths):
            first = layouts[i, ship, SHIP_Y] * size + layouts[i, ship, SHIP_X]
            stride = size if layouts[i, ship, SHIP_IS_VERTICAL] else 1
            for along in range(length):
                probabilities[first + along * stride] += weight
    return probabilities

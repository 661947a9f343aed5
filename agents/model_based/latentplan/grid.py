"""The grid latent: a map of the episode's surroundings, pieced together from views of a grid.

A world that is laid out anew in each episode has too many states to list. What stays the same is
how the view moves and what each tile does. So the belief is a map with the view at its middle, and
routes are searched in it: toward reward, toward the unseen, and toward tiles of unknown effect.
"""

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array, Bools, Integers
from pomdp_gym.core.jit import kernel

from ...networks.images import as_images
from ..coding import ObservationCoder
from ..replay import Replay, Rows
from . import odometry
from .interface import Imagined, TableModel, as_array
from .odometry import MISMATCH, TURNS, UNKNOWN, Odometry, cells_at, moved, places
from .route_values import REFIT_GROWTH, RoutedModel

MAP = 45, 45
_CELLS = MAP[0] * MAP[1]
_FITTED_STEPS = 100_000
_FADING = 0.98
_DISCOUNTS = np.array([0.5, 0.85])
_REWARD, _UNSEEN, _UNTRIED, _STALE = range(_PRIZE_KINDS := 4)
_LONGEST_ROUTE, _MOST_BLIND_STEPS = 48, 5
# Beside its routes: an action's probabilities of moving and going on, its reward, and how much of
# the view after it is unknown.
_PER_ACTION = _PRIZE_KINDS * len(_DISCOUNTS) + 4
_SURE = 1e-3


class GridModel(RoutedModel, TableModel):
    """The map has a tile for each cell, and a freshness that is 1 while the cell is in view."""

    noise_size = 1

    def __init__(self, observations: ObservationCoder, actions: int, routes: bool) -> None:
        super().__init__()
        self.observations, self.actions, self._routes = observations, actions, routes
        *shape, channels = self.looks(np.zeros((1, observations.row_size), np.float32)).shape[1:]
        self.view = places(tuple(shape))
        self._in_view, self.fitted_at = cells_at(self.view, MAP), np.array(0)
        self.lay_out({}, _PER_ACTION, {}, {"tiles": _CELLS, "freshness": _CELLS})
        self.adopt(Odometry.still(actions, channels))

    def looks(self, rows: Array) -> Array:
        """[..., row, column, channel] The views in some observations."""
        (pixels,) = self.observations.pixels(torch.from_numpy(rows))
        images = as_images(pixels, self.observations.images[0]).movedim(1, -1).numpy()
        return images.reshape(*rows.shape[:-1], *images.shape[1:])

    def adopt(self, found: Odometry) -> None:
        """A pose is one of the turns and a cell of the map, for the middle of the view."""
        self.odometry, cells = found, places(MAP)
        self._sources = np.array([cells_at(moved(each, cells), MAP) for each in found.motions])
        self._moved_views = self._sources[:, self._in_view]
        turns, shifts = found.motions[:, 0], found.motions[:, 1] + 1j * found.motions[:, 2]
        facing, middles = TURNS[:, None, None], cells[:, None]
        onward = cells_at(middles + facing * shifts, MAP)
        later = (np.arange(len(TURNS))[:, None, None] + turns) % len(TURNS)
        gates = cells_at(middles + facing * self.view[found.gates], MAP)
        self._gates = np.where(onward < 0, -1, gates).reshape(-1, self.actions)
        self._successors = (later * _CELLS + onward).reshape(-1, self.actions)

        gains = (found.reward - np.median(found.reward)).clip(0) * (found.tries > 0)
        advances = found.advances
        self.own_place = next(iter((self.view[found.gates] - shifts)[advances]), 0j)
        self._prizes = np.zeros((*gains.shape, _PRIZE_KINDS))
        self._prizes[..., _REWARD] = (gains / max(gains.max(), 1e-9)) ** 2
        self._prizes[advances, UNKNOWN, _UNSEEN] = 1
        self._prizes[advances, 1:, _UNTRIED] = found.tries[advances, 1:] == 0
        hopeful = (found.tries == 0) | (np.arange(len(found.palette)) == UNKNOWN)
        self._passable = found.motions.any(1, keepdims=True) & ((found.moving > 0.5) | hopeful)
        self._going_on = (found.going_on > 0.5) | hopeful
        self._prizes[advances, :, _STALE] = self._passable[advances]
        reward = found.reward / max(np.abs(found.reward).max(), 1e-9)
        self._effects = np.stack([self._passable * found.moving, found.going_on, reward], -1)

    def tables(self) -> dict[str, Array]:
        return self.odometry._asdict() | {"fitted_at": self.fitted_at}

    def restore(self, tables: dict[str, Array]) -> None:
        self.fitted_at = tables.pop("fitted_at")
        self.adopt(Odometry(**tables))

    def update(self, replay: Replay, steps: int, remaining: float) -> tuple[dict[str, float], bool]:
        if steps < REFIT_GROWTH * self.fitted_at:
            return {}, False
        return {"agreement": self.fit(replay, steps)}, True

    def fit(self, replay: Replay, steps: int) -> float:
        """Return how far the motions explain the views, from 0 to 1."""
        latest = max(_FITTED_STEPS // replay.rows.first.shape[1], 2)
        rows = Rows(*(column[-latest:] for column in replay.rows))
        found, agreement = odometry.fit(self.looks(rows.observation), rows, self.actions)
        self.fitted_at = np.array(steps)
        self.adopt(found)
        return agreement

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        taken, seen, begins = map(as_array, (actions, rows, first))
        after, parts = self.begin_step(beliefs, taken, seen, begins)
        tiles, freshness = parts["tiles"], parts["freshness"]
        view = odometry.tiles_of(self.looks(seen), self.odometry.palette).reshape(len(seen), -1)
        for row in np.flatnonzero(self._has_moved(tiles, taken, view)):
            sources = self._sources[taken[row]]
            for plane in (tiles[row], freshness[row]):
                plane[:] = plane[sources] * (sources >= 0)

        shown, mapped, fresh = view != UNKNOWN, tiles[:, self._in_view], freshness[:, self._in_view]
        discovered = (shown & (mapped == UNKNOWN)).sum(1) / np.sqrt(len(self.view))
        parts["familiarity"][:, 0] = 1 - discovered.clip(max=2)
        parts["familiarity"][:, 1] = (fresh * shown).sum(1) / shown.sum(1).clip(1)
        tiles[:, self._in_view] = np.where(shown, view, mapped)
        freshness *= _FADING
        freshness[:, self._in_view] = np.maximum(shown, _FADING * fresh)
        if self._routes:
            parts["planned"][:] = self.plan(tiles.astype(np.int8), freshness).reshape(len(seen), -1)
        return torch.from_numpy(after).to(beliefs)

    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        """The likeliest step, if it shows nothing new."""
        parts, taken = self.parts(as_array(beliefs)), as_array(actions)
        tiles, rows, each = parts["tiles"].astype(int), parts["row"].copy(), np.arange(len(taken))
        gate = taken, self.at_gates(tiles)[each, taken]
        view = tiles[each[:, None], self._next_views(tiles)[each, taken]]
        looks = self.looks(rows)
        looks[:] = self.odometry.palette[view].reshape(looks.shape)
        first = torch.zeros_like(actions, dtype=torch.bool)
        after = self.observe(beliefs, actions, torch.from_numpy(rows), first)
        reward, going_on = self.odometry.reward[gate], self.odometry.going_on[gate]
        return Imagined(beliefs.new_tensor(reward), beliefs.new_tensor(going_on), after)

    def at_gates(self, tiles: Array) -> Integers:
        """[row, action] The tile at each action's gate."""
        return tiles[:, self._in_view[self.odometry.gates]].astype(np.int64)

    def would_move(self, tiles: Array) -> Bools:
        """[row, action]"""
        return np.asarray(self._passable[np.arange(self.actions), self.at_gates(tiles)])

    def plan(self, tiles: Array, freshness: Array) -> Array:
        """[row, action, feature] A route counts 1 at its prize, and 0 when far from it."""
        graph = (
            self._gates,
            self._successors,
            self._passable,
            self._going_on,
            self.odometry.advances,
        )
        sums = _discounted_prizes(tiles, 1 - freshness, self._prizes, *graph)
        steps = np.log(sums.clip(1e-30)) / np.log(_DISCOUNTS)
        routes = 1 - steps.clip(max=_LONGEST_ROUTE) / _LONGEST_ROUTE
        effects = self._effects[np.arange(self.actions), self.at_gates(tiles)]
        ahead = tiles[np.arange(len(tiles))[:, None, None], self._next_views(tiles)]
        unknown = (ahead == UNKNOWN).mean(-1, keepdims=True)
        return np.concatenate([routes.reshape(len(tiles), self.actions, -1), effects, unknown], -1)

    def _next_views(self, tiles: Array) -> Integers:
        """[row, action, cell of the view] The cells of the map that each action brings in view."""
        moves = self.would_move(tiles)[..., None]
        return np.where(moves, self._moved_views, self._in_view)

    def _has_moved(self, tiles: Array, actions: Integers, view: Integers) -> Bools:
        """[row] The likelier of moving and staying, given the gate and how the new view fits."""
        each = np.arange(len(tiles))
        prior = self.odometry.moving[actions, self.at_gates(tiles)[each, actions]]
        log_odds = np.log((prior + _SURE) / (1 - prior + _SURE))
        for sign, cells in (1, self._moved_views[actions]), (-1, self._in_view):
            log_odds += sign * MISMATCH * odometry.conflicts(tiles[each[:, None], cells], view)
        return np.asarray((log_odds > 0) & self.odometry.motions[actions].any(1))


@kernel
def _discounted_prizes(
    tiles: Array,
    staleness: Array,
    prizes: Array,
    gates: Integers,
    successors: Integers,
    passable: Bools,
    going_on: Bools,
    advances: Bools,
) -> Array:
    """[row, first action, prize, discount] Each prize in reach, discounted by its shortest route.

    A breadth-first search over poses, which takes a few steps into the unknown. `gates` and
    `successors` are [pose, action]. `prizes`, `passable` and `going_on` are [action, gate's tile].
    """
    poses, actions = gates.shape
    sums = np.zeros((len(tiles), actions, _PRIZE_KINDS, len(_DISCOUNTS)))
    useful = np.array([a for a in range(actions) if passable[a].any() or prizes[a].any()], np.int64)
    weights = _DISCOUNTS ** np.arange(_LONGEST_ROUTE).reshape(-1, 1)
    # Each holds the number of the search that last met the pose, or claimed the cell's prize.
    met, claimed = np.zeros(poses, np.int32), np.zeros((_PRIZE_KINDS, _CELLS), np.int32)
    queue, search, start = np.zeros((poses + 1, 3), np.int32), 0, _CELLS // 2
    for row in range(len(tiles)):
        idle = -1  # Actions that only pass the time share one search.
        for first in range(actions):
            if not (useful == first).any() and going_on[first].all():
                if idle >= 0:
                    sums[row, first] = sums[row, idle]
                    continue
                idle = first
            search, head, tail = search + 1, 0, 1
            queue[0] = start, 0, 0
            while head < tail and queue[head, 1] < _LONGEST_ROUTE:
                pose, steps, blind = queue[head, 0], queue[head, 1], queue[head, 2]
                head += 1
                for option in range(len(useful) if steps else 1):
                    action = useful[option] if steps else first
                    cell = gates[pose, action]
                    if cell < 0:
                        continue
                    tile = tiles[row, cell]
                    for prize in range(_PRIZE_KINDS):
                        worth = prizes[action, tile, prize]
                        if worth > 0 and claimed[prize, cell] != search:
                            claimed[prize, cell] = search
                            worth *= staleness[row, cell] if prize == _STALE else 1.0
                            for index in range(len(_DISCOUNTS)):
                                sums[row, first, prize, index] += worth * weights[steps, index]
                    onward = successors[pose, action] if passable[action, tile] else pose
                    guesses = blind + (advances[action] and tile == UNKNOWN)
                    if (
                        met[onward] != search
                        and going_on[action, tile]
                        and guesses <= _MOST_BLIND_STEPS
                    ):
                        met[onward] = search
                        queue[tail, 0], queue[tail, 1], queue[tail, 2] = onward, steps + 1, guesses
                        tail += 1
    return sums

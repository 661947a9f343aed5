"""Routes through a categorical model: value iteration toward states not visited lately."""

import math

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array, Integers
from pomdp_gym.core.jit import vector_kernel
from pomdp_gym.estimation import sparse
from pomdp_gym.estimation.em import normalized

from ..coding import ObservationCoder
from .categorical import CategoricalModel
from .interface import as_array
from .route_values import REFIT_GROWTH, RoutedModel

_FADING = np.array([0.85, 0.98], np.float32)
# Each route's trace, its discount, and whether states count by their nearness to reward.
_TRACE, _DISCOUNT, _REWARDED = np.array(
    [(trace, discount, 0) for trace in (0, 1) for discount in (0, 0.6, 0.85)]
    + [(1, 0.6, 1), (1, 0.85, 1)],
    np.float32,
).T
_SUCCESSORS, _SWEEPS = 3, 8
# Beside its routes: an action's chance of changing nothing, its reward, and its chance of going on.
_PER_ACTION = len(_TRACE) + 3
_SLOTS = 251
_SURPRISE_FADING, _NEAR_REWARD = 0.6, 0.5
_REFIT_ITERATIONS = 6
# With no map, sightings are the only memory, and the values alone must carry a reward back.
_MAPLESS_SLOTS, _MAPLESS_SUCCESSFUL_SLICES = 1021, 6


class RoutedCategoricalModel(RoutedModel, CategoricalModel):
    """A belief is the posterior, the routes, and traces of the states and observations met."""

    def __init__(
        self, observations: ObservationCoder, actions: int, most_states: int, routes: bool
    ) -> None:
        super().__init__(observations, actions, most_states)
        self._routes, self._slots = routes, _SLOTS
        if most_states == 1:
            self._slots, self.successful_slices = _MAPLESS_SLOTS, _MAPLESS_SUCCESSFUL_SLICES
        self._sensors = observations.row_size - sum(map(math.prod, observations.images))
        traces = {"traces": len(_FADING) * most_states, "sightings": self._slots}
        surprises = {"surprises": 2 * self._sensors}
        self.lay_out({"posterior": most_states}, _PER_ACTION, surprises, traces)
        self._hash = np.random.default_rng(0).integers(self._slots, size=observations.row_size)

    def adopt(self, hmm: sparse.HMM) -> None:
        super().adopt(hmm)
        onward = self.going_on[..., None] * hmm.transition
        self._successors = np.argsort(-onward)[..., :_SUCCESSORS].copy()
        self._weights = normalized(np.take_along_axis(onward, self._successors, -1))
        # EM gives one place several states, so a visit also marks those with the same successors.
        roots = np.sqrt(hmm.transition)
        self._alike = (roots @ roots.mT).mean(0)
        self._alike[self._alike < 0.1] = 0
        near = gains = self.reward.max(0) - self.reward.max(0).min()
        for _ in range(_SWEEPS):
            near = gains + _NEAR_REWARD * (onward @ near).mean(0)
        self._near_reward = near.argsort().argsort() / hmm.states
        staying = (hmm.transition * self._alike).sum(-1)
        reward = self.reward / max(np.abs(self.rewards).max(), 1e-9)
        self._effects = np.stack([staying, reward, self.going_on], -1, dtype=np.float32)

    def is_due(self, steps: int, remaining: float) -> bool:
        return bool(steps >= REFIT_GROWTH * self.fitted_at)

    def candidates(self, search: sparse.StateSearch, steps: int) -> list[sparse.Scored]:
        """The value function reads the posterior, so the states keep their meaning."""
        return (
            [search.fit(self.hmm, _REFIT_ITERATIONS)]
            if self.fitted_at
            else super().candidates(search, steps)
        )

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        taken, seen, begins = map(as_array, (actions, rows, first))
        after, parts = self.begin_step(beliefs, taken, seen, begins)
        posterior, familiarity, sightings = (
            parts[x] for x in ("posterior", "familiarity", "sightings")
        )
        states, each = self.hmm.states, np.arange(len(seen))
        posterior[:] = self.filter(posterior, taken, seen, begins)
        belief, readings = posterior[:, :states], self.readings(seen)

        visited = parts["traces"].reshape(len(seen), len(_FADING), -1)[..., :states]
        familiarity[:, 0] = (belief * visited[:, -1]).sum(1)
        visited[:] = np.maximum(_FADING[:, None] * visited, (belief @ self._alike)[:, None])
        if self._routes:
            parts["planned"][:] = self.plan(belief, 1 - visited).reshape(len(seen), -1)

        # What the state does not explain, such as something that moves, may be what matters.
        cells = (
            self.hmm.contexts(taken, begins)[:, None],
            (readings + self._offsets)[:, : self._sensors],
        )
        now, lately = np.split(parts["surprises"], 2, 1)
        lately[:] = _SURPRISE_FADING * np.maximum(lately, now)
        now[:] = -np.log((self.hmm.sensor[cells] * belief[:, None]).sum(-1).clip(1e-3)) / 2

        slot = readings @ self._hash % self._slots
        sightings *= _FADING[-1]
        familiarity[:, 1], sightings[each, slot] = sightings[each, slot], 1
        return torch.from_numpy(after).to(beliefs)

    def plan(self, beliefs: Array, staleness: Array) -> Array:
        """[row, action, feature] Given each state's staleness, as [row, trace, state]."""
        prizes = staleness[:, _TRACE.astype(int)] * self._near_reward ** _REWARDED[:, None]
        prizes = np.ascontiguousarray(prizes.reshape(-1, self.hmm.states).T, np.float32)
        values = _route_values(
            prizes, np.tile(_DISCOUNT, len(beliefs)), self._successors, self._weights
        )
        values = values.reshape(self.hmm.states, len(beliefs), -1).swapaxes(0, 1)
        arrivals = (beliefs @ self.hmm.transition).swapaxes(0, 1)
        return np.concatenate([arrivals @ values, (beliefs @ self._effects).swapaxes(0, 1)], -1)


@vector_kernel
def _route_values(prizes: Array, discounts: Array, successors: Integers, weights: Array) -> Array:
    """[state, route] The mean discounted prize along the best route on from each state.

    `successors` and their `weights` are [action, state, few].
    """
    actions, states, few = successors.shape
    values, best, ahead = prizes.copy(), np.empty_like(discounts), np.empty_like(discounts)
    for _ in range(_SWEEPS):
        for state in range(states):
            best[:] = 0
            for action in range(actions):
                ahead[:] = 0
                for index in range(few):
                    weight, later = (
                        weights[action, state, index],
                        values[successors[action, state, index]],
                    )
                    for route in range(len(ahead)):
                        ahead[route] += weight * later[route]
                for route in range(len(ahead)):
                    best[route] = max(best[route], ahead[route])
            prize, value = prizes[state], values[state]
            for route in range(len(ahead)):
                value[route] = prize[route] + discounts[route] * (best[route] - prize[route])
    return values

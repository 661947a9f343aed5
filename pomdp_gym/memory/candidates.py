"""Exact filters that run a model's own step, where few states fit any history."""

from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.belief import WeightedStates
from ..core.streams import new_stream
from .inputs import Inputs, check_state, impossible
from .summary import Summary

_DRAWS = (32, 512, *[4096] * 1000)


class CandidateFilter:
    """For a model whose only randomness is its start, and whose observation follows from its state.

    The model lists its starts in `possible_starts(observation)`. Those that fit the history remain.
    """

    def __init__(self, model: Any) -> None:
        self.model = model
        self._inputs, self._summary = Inputs(model), Summary(model)
        self.space = self._summary.space

    def initial(self, observation: Any) -> WeightedStates:
        seen = self._inputs.observation(observation)
        states, weights = self.model.possible_starts(seen)
        fits = self.model.simulator.likelihood_rows(0, states, seen)
        return self._normalised(states, weights * fits, None, seen)

    def update(self, state: WeightedStates, action: Any, observation: Any) -> WeightedStates:
        check_state(state, WeightedStates)
        action, seen = self._inputs.action(action), self._inputs.observation(observation)
        steps = self.model.simulator.step_rows(state.states, action, np.zeros(1, np.int64))
        fits = (steps.observations == seen).all(axis=1) & ~steps.terminated
        return self._normalised(steps.states, state.weights * fits, action, seen)

    def features(self, state: WeightedStates) -> Array:
        return self._summary.of(*state)

    def belief(self, state: WeightedStates) -> WeightedStates:
        return state

    def _normalised(self, rows: Array, weights: Array, action: Any, seen: Array) -> WeightedStates:
        if not weights.any():
            raise impossible(self.model, action, seen)
        return WeightedStates(rows[weights > 0], weights[weights > 0] / weights.sum())


class RecallFilter(CandidateFilter):
    """For a model that shows all that it draws, so that one state alone fits the history.

    It finds that state by drawing steps until one gives the observation.
    """

    def initial(self, observation: Any) -> WeightedStates:
        seen, stream = self._inputs.observation(observation), new_stream(0, "filter")
        for count in _DRAWS:
            states, shown = self.model.simulator.start_rows(count, stream)
            if (fits := (shown == seen).all(axis=1)).any():
                return WeightedStates(states[[fits.argmax()]], np.ones(1))
        raise impossible(self.model, None, seen)

    def update(self, state: WeightedStates, action: Any, observation: Any) -> WeightedStates:
        check_state(state, WeightedStates)
        action, seen = self._inputs.action(action), self._inputs.observation(observation)
        stream = new_stream(0, "filter")
        for count in _DRAWS:
            steps = self.model.simulator.step_rows(state.states.repeat(count, 0), action, stream)
            if (fits := (steps.observations == seen).all(axis=1) & ~steps.terminated).any():
                return WeightedStates(steps.states[[fits.argmax()]], state.weights)
        raise impossible(self.model, action, seen)

"""LightDark2D's belief. Moves are exact, and given x the readings of y have known noise."""

from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Array, Floats
from ...core.belief import WeightedStates
from ...memory.inputs import Inputs, check_state, impossible
from ...memory.summary import Summary
from .model import HAS_READING, SEEN_X, SEEN_Y, LightDark2D, X, Y

GRID_POINTS = 1024
GRID_DEVIATIONS = 6


class Strips(NamedTuple):
    """For each point of an even grid in x, its log weight and a normal distribution of y."""

    x: Floats
    log_weights: Floats
    y_mean: Floats
    y_variance: Floats
    steps: int

    @property
    def weights(self) -> Floats:
        weights = np.exp(self.log_weights)
        return np.asarray(weights / weights.sum())

    def marginal(self, entry: int, size: int) -> Floats:
        rows = np.column_stack([self.x, self.y_mean, np.full(len(self.x), self.steps)])
        return WeightedStates(rows.clip(0, size - 1), self.weights).marginal(entry, size)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        strips = rng.choice(len(self.x), count, p=self.weights)
        x = self.x[strips] + (rng.random(count) - 0.5) * (self.x[1] - self.x[0])
        y = rng.normal(self.y_mean[strips], np.sqrt(self.y_variance[strips]))
        return np.column_stack([x, y, np.full(count, float(self.steps))])


class LightDark2DFilter:
    """A grid over x that moves with the agent, with a Kalman filter for y at each point.

    The features are the mean of each entry of the state, and then their standard deviations.
    """

    def __init__(self, model: LightDark2D) -> None:
        self.model = model
        self._inputs = Inputs(model)
        self.space = Summary(model).space

    def initial(self, observation: Any) -> Strips:
        seen, rules = self._inputs.observation(observation), self.model.rules
        if seen.any():
            raise impossible(self.model, None, seen)
        scores, ones = np.linspace(-1, 1, GRID_POINTS) * GRID_DEVIATIONS, np.ones(GRID_POINTS)
        x, spread = rules.start_x + rules.start_deviation * scores, rules.start_deviation**2
        return Strips(x, -(scores**2) / 2, rules.start_y * ones, spread * ones, 0)

    def update(self, state: Strips, action: Any, observation: Any) -> Strips:
        check_state(state, Strips)
        action, rules = self.model.action_format.to_row(action), self.model.rules
        seen = self._inputs.observation(observation)
        if seen[HAS_READING] != 1 or state.steps + 1 >= rules.horizon:
            raise impossible(self.model, action, seen)
        x, y = state.x + rules.max_move * action[X], state.y_mean + rules.max_move * action[Y]
        noise = 0.5 * (rules.light - x) ** 2 + rules.variance_floor
        spread, surprise = state.y_variance + noise, seen[SEEN_Y] - y
        misfit = (seen[SEEN_X] - x) ** 2 / noise + surprise**2 / spread + np.log(noise * spread)
        log_weights, gain = state.log_weights - misfit / 2, state.y_variance / spread
        return Strips(
            x, log_weights - log_weights.max(), y + gain * surprise, gain * noise, state.steps + 1
        )

    def features(self, state: Strips) -> Array:
        weights = state.weights
        x, y = weights @ state.x, weights @ state.y_mean
        squares = np.array([(state.x - x) ** 2, (state.y_mean - y) ** 2 + state.y_variance])
        shown = np.array([x, y, state.steps, *np.sqrt(squares @ weights), 0], np.float32)
        return np.clip(shown, self.space.low, self.space.high)

    def belief(self, state: Strips) -> Strips:
        return state

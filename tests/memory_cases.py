"""Small models, and answers found without any filter, for the tests of memory."""

import itertools
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import pomdp_gym
from pomdp_gym.memory.sampling import observe_first

MOSTLY_LISTEN = [0.75, 0.125, 0.125]


class Arrays(NamedTuple):
    start: np.ndarray
    first: np.ndarray
    transition: np.ndarray
    sensor: np.ndarray
    terminal: np.ndarray

    def model(self):
        return pomdp_gym.from_arrays(
            transition=self.transition,
            observation=self.sensor,
            reward=np.zeros(self.transition.shape[:2]),
            terminal=self.terminal,
            start=self.start,
            first_observation=self.first,
            discount=0.9,
            max_steps=30,
        )

    def joint(self, observations, actions):
        """P(last state, observations, no ending | actions), by summing over every path."""
        totals = np.zeros(len(self.start))
        for path in itertools.product(range(len(totals)), repeat=len(observations)):
            probability = self.start[path[0]] * (self.first[path[0]] == observations[0])
            for a, o, s, t in zip(actions, observations[1:], path, path[1:], strict=False):
                probability *= (
                    self.transition[a, s, t] * self.sensor[a, t, o] * ~self.terminal[a, s, t]
                )
            totals[path[-1]] += probability
        return totals


def random_arrays(seed, most_states=4):
    """A model with zeros in its tables, some endings and a telling first observation."""
    rng = np.random.default_rng(seed)
    states, actions, observations = rng.integers([1, 1, 2], [most_states + 1, 4, 4])

    def distributions(*shape):
        weights = rng.random(shape) * (rng.random(shape) < 0.7)
        weights[..., 0] += weights.sum(axis=-1) == 0
        return weights / weights.sum(axis=-1, keepdims=True)

    terminal = rng.random((actions, states, states)) < 0.15
    terminal[0] = False
    return Arrays(
        distributions(states),
        rng.integers(observations, size=states),
        distributions(actions, states, states),
        distributions(actions, states, observations),
        terminal,
    )


class Counts:
    """How often Tiger has been heard on each side."""

    space = gym.spaces.Box(0, 100, (2,))

    def initial(self, observation):
        return 0, 0

    def update(self, state, action, observation):
        return state[0] + (observation == 0), state[1] + (observation == 1)

    def features(self, state):
        return np.array(state, np.float32)


def survived(episode):
    """The observations and actions of an episode, without a step that terminated it."""
    end = len(episode.actions) - episode.terminated
    return episode.observations[: end + 1], episode.actions[:end]


def run(update, observations, actions):
    """The state after a history."""
    state = update.initial(observations[0])
    for action, observation in zip(actions, observations[1:], strict=True):
        state = update.update(state, action, observation)
    return state


def by_rejection(model, states, observations, actions):
    """The last states of those episodes, simulated from the given ones, that match a history."""
    stream = np.array([12345])
    seen = model.decode(np.array(observations))
    first = observe_first(model, states, stream)
    states = states[(first == seen[0]).all(axis=1)]
    for action, row in zip(actions, seen[1:], strict=True):
        steps = model.simulator.step_rows(states, action, stream)
        states = steps.states[(steps.observations == row).all(axis=1) & ~steps.terminated]
    return states

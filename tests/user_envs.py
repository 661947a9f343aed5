"""Small environments, written as users write them."""

import threading
import zlib

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete

import pomdp_agents


class Prize(gym.Env, gym.utils.EzPickle):
    """Pays its prize. A copy runs the constructor again, as those of MuJoCo and Box2D do."""

    observation_space, action_space = Discrete(1), Discrete(2)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.prize, self.bonuses, self.steps, self.closed = 1.0, [0.0], 0, False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.trail = []
        return 0, {}

    def step(self, action):
        self.steps += 1
        self.trail.append(int(action))
        return 0, self.prize + sum(self.bonuses), True, False, {}

    def close(self):
        self.closed = True


class Deck(gym.Env):
    """Deals 0, 1, 2, … whatever the seed."""

    observation_space, action_space = Discrete(1), Discrete(2)
    dealt = -1

    def reset(self, *, seed=None, options=None):
        self.dealt += 1
        return 0, {}

    def step(self, action):
        return 0, float(self.dealt), True, False, {}


class Gauge(gym.Env):
    """Reads 40 or 60, and pays 1 for saying which. It cannot be pickled."""

    observation_space, action_space = Box(0, 100, (1,)), Discrete(2)

    def __init__(self):
        self.lock = threading.Lock()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.hot = int(self.np_random.integers(2))
        return np.float32([40 + 20 * self.hot]), {}

    def step(self, action):
        return np.float32([40 + 20 * self.hot]), float(action == self.hot), True, False, {}


class Target(gym.Env):
    """Pays 1 for each entry of the action that is as wanted, and has an unruly `info`."""

    observation_space = Discrete(2, start=5)

    def __init__(self, actions, wanted):
        self.action_space, self.wanted = actions, wanted

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 5, {"state": "ready"}

    def step(self, action):
        assert action in self.action_space
        size = self.np_random.integers(1, 4)
        info = {"note": np.arange(size), "state": [3, None, {"a": 1}][size - 1]}
        return 6, float(np.sum(action == self.wanted)), True, False, info


class Always(pomdp_agents.Agent):
    def __init__(self, action=0, batched=False):
        self.action, self.batched = action, batched

    def act(self, observation):
        return self.action


class Scrambler(pomdp_agents.Agent):
    """A fixed policy that any change in an observation throws off."""

    def __init__(self, actions, batched):
        self.actions, self.batched = actions, batched

    def act(self, observation):
        word = zlib.crc32(np.asarray(observation, np.float32).tobytes())
        if isinstance(self.actions, Discrete):
            return word % self.actions.n
        return np.full(self.actions.shape, word / 2**32 - 0.5, self.actions.dtype)

"""LatentPlan on PocMan with parts replaced by the truth, to show where its loss is."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from anonymous import latentplan
from scipy.sparse.csgraph import shortest_path

import pomdp_agents
from pomdp_agents.environments import copier
from pomdp_gym.domains.pocman.model import AGENT, FIRST_GHOST, POWER
from pomdp_gym.memory import belief_filter

DISTANCES, LEVELS = np.arange(1, 5), np.array([0.05, 0.3])
HORIZON, SAMPLES = 6, 16


class GhostBelief(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Adds bits from the true belief: how likely a ghost is at each distance past each exit."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        super().__init__(env)
        self._rules, self._filter = env.unwrapped.model.rules, belief_filter(env)
        self._exits = self._rules.maze.neighbour[:, :4]
        self._steps = shortest_path(np.eye(len(self._exits))[self._exits].max(1), unweighted=True)
        added = 4 * len(DISTANCES) * len(LEVELS) + 1
        self.observation_space = gym.spaces.MultiBinary(env.observation_space.n + added)

    def reset(self, **arguments: Any) -> Any:
        observation, info = self.env.reset(**arguments)
        self._state = self._filter.initial(observation)
        return self._shown(observation), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, *rest = self.env.step(action)
        if not terminated:
            self._state = self._filter.update(self._state, action, observation)
        return self._shown(observation), reward, terminated, *rest

    def _shown(self, observation: Any) -> Any:
        belief, cells = self._filter.belief(self._state), len(self._exits)
        ghosts = sum(belief.marginal(FIRST_GHOST + n, cells) for n in range(self._rules.ghosts))
        here = belief.marginal(AGENT, cells).argmax()
        past_exit = self._steps[self._exits[here]] < self._steps[here]
        near = (past_exit * ghosts) @ (self._steps[here][:, None] == DISTANCES)
        strong = belief.marginal(POWER, cells).argmax() > DISTANCES[-1]
        return np.hstack([observation, (near[..., None] > LEVELS).ravel(), strong]).astype(np.int8)


def true_belief(env: GhostBelief, seed: int) -> pomdp_agents.Agent:
    """A function, unlike a wrapped environment, lets it train on a batch."""
    make = copier(env.env)
    return pomdp_agents.make("latentplan", lambda: GhostBelief(make()), seed=seed, latent="neural")


class TrueModel(pomdp_agents.Agent):
    """Tries each action in the true simulator, from the true belief, then follows its policy.

    A rollout ends on the learned value.
    """

    def __init__(self, env: gym.Env[Any, Any], seed: int) -> None:
        self._learner, self._model = latentplan(env, seed), env.unwrapped.model
        self._filter = belief_filter(env)

    def learn(self, steps: int) -> "TrueModel":
        self._learner.learn(steps)
        self._encoder = self._learner.encoder
        return self

    def reset(self, seed: int | None = None) -> None:
        self._rng, self._action = np.random.default_rng(seed), None

    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> int:
        if self._action is None:
            self._state = self._filter.initial(observation)
            self._latent = self._encoder.initial(observation)
        else:
            self._state = self._filter.update(self._state, self._action, observation)
            self._latent = self._encoder.update(self._latent, self._action, observation)
        self._action = int(self._returns().reshape(4, SAMPLES).mean(1).argmax())
        return self._action

    @torch.no_grad()
    def _returns(self) -> Any:
        model, behaviour = self._learner.model, self._learner.behaviour
        states = np.tile(self._filter.belief(self._state).sample(SAMPLES, self._rng), (4, 1))
        latents = torch.from_numpy(self._latent).expand(len(states), -1)
        actions, first = torch.arange(4).repeat_interleave(SAMPLES), torch.zeros(len(states)).bool()
        total, weight = np.zeros(len(states)), np.ones(len(states))
        for _ in range(HORIZON):
            moved, seen, rewards, ended = self._model.step_batch(states, actions.numpy(), self._rng)
            total += weight * rewards
            weight *= behaviour.discount * ~ended
            states = np.where(weight[:, None] > 0, moved, states)
            latents = model.observe(latents, actions, torch.from_numpy(seen).float(), first)
            actions = behaviour.policy(model.features(latents))
        return total + weight * behaviour.value(model.features(latents)).numpy()

"""Recurrent PPO in one file, in the manner of CleanRL, on the native vector environment.

Run it as it is, or name it in `pomdp-gym bench --agents examples/cleanrl_ppo.py:PPO`.
It takes `Discrete` actions, and `Discrete` or `Box` observations.
"""

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.distributions import Categorical

import pomdp_agents


class Network(nn.Module):
    def __init__(self, observations, actions, width):
        super().__init__()
        self.space = observations
        self.cell = nn.GRUCell(gym.spaces.flatdim(observations), width)
        self.actor, self.critic = nn.Linear(width, actions.n), nn.Linear(width, 1)

    def forward(self, observations, memory):
        if isinstance(self.space, gym.spaces.Discrete):
            observations = nn.functional.one_hot(observations - self.space.start, self.space.n)
        memory = self.cell(observations.flatten(1).float(), memory)
        return self.actor(memory), self.critic(memory)[:, 0], memory


class PPO(pomdp_agents.Agent):
    def __init__(self, env, seed=0, envs=64, rollout=16, epochs=4, width=32, learning_rate=0.01):
        torch.manual_seed(seed)
        self.rollout, self.epochs = rollout, epochs
        self.discount, self.gae_lambda, self.clip, self.entropy = 0.99, 0.9, 0.2, 0.03
        self.network = Network(env.observation_space, env.action_space, width)
        self.optimizer = torch.optim.Adam(self.network.parameters(), learning_rate, eps=1e-5)
        # Gymnasium gives wrappers only to a batch of single environments, which is slower.
        mode = "sync" if env.spec.additional_wrappers else None
        self.envs = gym.make_vec(env.spec, envs, vectorization_mode=mode)
        self.observations = torch.tensor(self.envs.reset(seed=seed * envs)[0])
        self.memories, self.ended = torch.zeros(envs, width), torch.zeros(envs, dtype=torch.bool)

    def reset(self, seed=None):
        self.memory = None

    @torch.no_grad()
    def act(self, observation, previous_action=None, action_mask=None):
        logits, _, self.memory = self.network(torch.tensor(np.array([observation])), self.memory)
        return int(
            np.argmax(np.where(1 if action_mask is None else action_mask, logits[0], -np.inf))
        )

    def learn(self, steps):
        while steps > 0:
            first_memories = self.memories
            seen, idle, actions, log_probabilities, advantages, returns = self.collect()
            steps -= int((~idle).sum())
            for _ in range(self.epochs):
                memories, logits, values = first_memories, [], []
                for observations, ended in zip(seen, idle, strict=True):
                    step_logits, step_values, memories = self.network(observations, memories)
                    memories = memories * ~ended[:, None]
                    logits.append(step_logits)
                    values.append(step_values)
                policy = Categorical(logits=torch.stack(logits))
                ratio = (policy.log_prob(actions) - log_probabilities).exp()
                clipped = ratio.clamp(1 - self.clip, 1 + self.clip)
                gain = torch.minimum(ratio * advantages, clipped * advantages)
                error = (torch.stack(values) - returns).square()
                loss = (0.5 * error - gain - self.entropy * policy.entropy())[~idle].mean()
                self.optimizer.zero_grad()
                loss.backward()
                nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
                self.optimizer.step()
        return self

    @torch.no_grad()
    def collect(self):
        # The step after an episode ends is idle: it ignores the action, and resets. So the last
        # observation gets a value, from which a truncated episode bootstraps.
        rows = []
        for _ in range(self.rollout):
            seen, idle = self.observations, self.ended
            logits, values, memories = self.network(seen, self.memories)
            policy = Categorical(logits=logits)
            actions = policy.sample()
            outcome = self.envs.step(actions.numpy())[:4]
            self.observations, rewards, terminated, truncated = map(torch.tensor, outcome)
            self.memories, self.ended = memories * ~idle[:, None], terminated | truncated
            taken = actions, policy.log_prob(actions), values, rewards.float(), terminated
            rows.append((seen, idle, *taken))
        columns = map(torch.stack, zip(*rows, strict=True))
        seen, idle, actions, log_probabilities, values, rewards, terminated = columns

        advantages, later = torch.zeros_like(values), 0.0
        next_values = self.network(self.observations, self.memories)[1]
        for t in reversed(range(self.rollout)):
            future = self.discount * ~terminated[t] * (next_values + self.gae_lambda * later)
            advantages[t] = later = (rewards[t] + future - values[t]) * ~idle[t]
            next_values = values[t]
        return seen, idle, actions, log_probabilities, advantages, advantages + values


if __name__ == "__main__":
    env = gym.make("pomdp_gym:pomdp/TMaze-v0", length=3, max_episode_steps=50)
    results = pomdp_agents.evaluate(PPO(env).learn(60_000), env, episodes=200)
    print(results)

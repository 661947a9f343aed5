"""A planner of one's own, written against `sample_start`, `step` and `likelihood` alone.

It keeps particles, and looks a few steps ahead through every action and every observation that
they produce. That suits any model with a few discrete actions and observations.
"""

import gymnasium as gym
import numpy as np

import pomdp_agents


class Lookahead(pomdp_agents.Agent):
    def __init__(self, model, depth=4, particles=1000):
        self.model, self.depth, self.particles = model, depth, particles

    def reset(self, seed=None):
        self.rng, self.action = np.random.default_rng(seed), None

    def act(self, observation):
        if self.action is None:
            states, seen = self.model.sample_start_batch(self.particles, self.rng)
            weights = seen == observation
        else:
            states, _, _, terminated = self.model.step_batch(self.states, self.action, self.rng)
            weights = self.model.likelihood_batch(self.action, states, observation) * ~terminated
        self.states = self.rng.choice(states, self.particles, p=weights / weights.sum())
        self.action = int(np.argmax(self.action_values(self.states, self.depth)))
        return self.action

    def action_values(self, states, depth):
        values = []
        for action in range(self.model.action_space.n):
            moved, seen, rewards, terminated = self.model.step_batch(states, action, self.rng)
            value = rewards.mean()
            for observation in np.unique(seen[~terminated]) if depth else ():
                fits = (seen == observation) & ~terminated
                belief = self.rng.choice(moved[fits], self.particles)
                onward = max(self.action_values(belief, depth - 1))
                value += self.model.discount * fits.mean() * onward
            values.append(value)
        return values


if __name__ == "__main__":
    env = gym.make("pomdp_gym:pomdp/Tiger-v0")
    print(pomdp_agents.evaluate(Lookahead(env.unwrapped.model), env, episodes=100))

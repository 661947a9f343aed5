"""A domain written outside the package, with its own filter, scene and hints."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Discrete, MultiBinary

import pomdp_agents
import pomdp_gym
from pomdp_agents.planners import Hints
from pomdp_gym.rendering import STAGE, Scene
from pomdp_gym.streams import bernoulli

DRY, OIL, NOTHING = range(3)


class Rules(NamedTuple):
    sites: int
    accuracy: float
    survey_cost: float


def start(rules, state, stream):
    for site in range(rules.sites):
        state[site] = bernoulli(stream, 0.5)


def first_observation(rules, state, observation, stream):
    observation[0] = NOTHING


def step(rules, state, action, observation, stream):
    if action >= rules.sites:
        observation[0] = NOTHING
        return 1.0 if state[action - rules.sites] == OIL else -1.0, True
    observation[0] = state[action] if bernoulli(stream, rules.accuracy) else 1 - state[action]
    return -rules.survey_cost, False


def likelihood(rules, action, state, observation):
    if action >= rules.sites or observation[0] == NOTHING:
        return 0.0
    return rules.accuracy if observation[0] == state[action] else 1 - rules.accuracy


def struck_oil(rules, record, action, state, reward, terminated):
    return terminated and reward > 0


def bayes_rule(rules, oil, action, observation):
    """Update each site's probability of oil, in place. The filter and the hints share this."""
    if_oil = rules.accuracy if observation[0] == OIL else 1 - rules.accuracy
    oil[action] *= if_oil / (oil[action] * if_oil + (1 - oil[action]) * (1 - if_oil))


def survey_until_sure(rules, oil, stream):
    site = oil.argmax()
    return site + rules.sites if oil[site] > 0.9 else site


class IndependentSites(NamedTuple):
    """A belief, as scenes and planners read it."""

    oil: np.ndarray

    def marginal(self, entry, size):
        return np.array([1 - self.oil[entry], self.oil[entry]])

    def sample(self, count, rng):
        return (rng.random((count, len(self.oil))) < self.oil).astype(np.int64)


class SiteFilter:
    """Exact, with one number for each site where tables would need 2 ** sites."""

    def __init__(self, model):
        self.rules = model.rules
        self.space = Box(0, 1, (model.rules.sites,), np.float32)

    def initial(self, observation):
        return np.full(self.rules.sites, 0.5)

    def update(self, state, action, observation):
        oil = state.copy()
        bayes_rule(self.rules, oil, action, [observation])
        return oil

    def features(self, state):
        return state.astype(np.float32)

    def belief(self, state):
        return IndependentSites(state)


class SiteScene(Scene):
    def draw(self, canvas, snapshot):
        width = STAGE.w // self.model.rules.sites
        for site, content in enumerate(snapshot.state):
            plot = STAGE.inflate(0, -300)
            plot.left, plot.w = STAGE.left + site * width + 8, width - 16
            canvas.box(plot, "#1f2a37" if snapshot.reveal and content == OIL else "#e4d3a8", 12)
            canvas.text(f"site {site}", (plot.centerx, plot.top - 24), 18)
            if snapshot.belief is not None:
                oil = snapshot.belief.marginal(site, 2)[OIL]
                canvas.text(f"{oil:.0%}", (plot.centerx, plot.bottom + 28), 24, "#2b93d6")

    def text(self, snapshot):
        lines = super().text(snapshot)
        if snapshot.belief is not None:
            sites = range(self.model.rules.sites)
            lines.append(" ".join(f"{snapshot.belief.marginal(i, 2)[OIL]:.0%}" for i in sites))
        return lines


def site_hints(model):
    prior = np.full(model.rules.sites, 0.5)
    return Hints(
        rules=model.rules, start=lambda _: prior, observe=bayes_rule, policy=survey_until_sure
    )


class Prospecting(pomdp_gym.Model):
    """Survey sites with a noisy instrument, then drill one: +1 if it has oil, and −1 if not."""

    filter = SiteFilter
    scene = SiteScene
    hints = site_hints

    def __init__(self, sites=5, accuracy=0.8, survey_cost=0.03, discount=0.99):
        super().__init__(
            name="Prospecting",
            dynamics=pomdp_gym.Dynamics(
                start, step, first_observation, likelihood=likelihood, judge=struck_oil
            ),
            rules=Rules(sites, accuracy, survey_cost),
            state_space=MultiBinary(sites),
            action_space=Discrete(2 * sites),
            observation_space=Discrete(3),
            discount=discount,
            max_steps=50,
            reward_range=(-1.0, 1.0),
            action_names=[f"{verb}-{i}" for verb in ("survey", "drill") for i in range(sites)],
            observation_names=("dry", "oil", "nothing"),
        )


pomdp_gym.register("Prospecting-v0", f"{__name__}:Prospecting")

if __name__ == "__main__":
    env = gym.make("Prospecting-v0")
    planner = pomdp_agents.make("pomcp", env, seed=0, simulations=1000)
    print(pomdp_agents.evaluate(planner, env, episodes=200))
    print("Wrote", pomdp_agents.record(planner, env, "prospecting.gif", belief=True))

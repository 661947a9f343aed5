"""Under random stacks of Gymnasium's wrappers, every way of scoring agrees with a plain loop."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box
from user_envs import Scrambler

import pomdp_agents
from pomdp_agents.evaluation.episodes import environment_seed

EPISODES = 5
BASES = ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1", "pomdp/Tag-v0", "pomdp/LightDark2D-v0"]


def is_real(space):
    return isinstance(space, Box) and space.dtype.kind == "f"


def is_bounded(space):
    return is_real(space) and space.is_bounded()


def watching_the_original(env):
    return wrappers.TransformReward(env, lambda reward: reward + env.np_random.random())


def candidates(env):
    """The wrappers that fit this environment, each with its arguments."""
    seen, done = env.observation_space, env.action_space
    found = [
        (wrappers.TimeLimit, 7),
        (wrappers.TimeLimit, 3),
        (wrappers.FlattenObservation,),
        (wrappers.FrameStackObservation, 2),
        (wrappers.DelayObservation, 1),
        (wrappers.TimeAwareObservation,),
        (wrappers.StickyAction, 0.4, (1, 2)),
        (wrappers.ClipReward, -0.5, 0.5),
        (wrappers.NormalizeReward,),
        (wrappers.TransformReward, lambda reward: 2 * reward + 1),
        (watching_the_original,),
        (wrappers.Autoreset,),
        (wrappers.MaxAndSkipObservation, 2),
    ]
    if hasattr(wrappers, "RepeatAction"):
        found.append((wrappers.RepeatAction, 3))
    if is_real(seen):
        found += [(wrappers.NormalizeObservation,), (wrappers.DtypeObservation, np.float64)]
    if is_bounded(done):
        found.append((wrappers.RescaleAction, done.low / 2, done.high * 2))
    return found


def stack(seed):
    rng = np.random.default_rng(seed)
    env = gym.make(BASES[seed % len(BASES)], max_episode_steps=20)
    if hasattr(env.unwrapped, "length"):
        env.unwrapped.length = 0.25
    for _ in range(rng.integers(1, 5)):
        choices = candidates(env)
        wrapper, *arguments = choices[rng.integers(len(choices))]
        env = wrapper(env, *arguments)
    # Something is gathered before scoring, as it would be in training.
    env.action_space.seed(seed)
    env.reset(seed=seed)
    env.step(env.action_space.sample())
    return env


def by_hand(env):
    agent, returns = Scrambler(env.action_space, False), []
    for episode in range(EPISODES):
        observation, _ = env.reset(seed=environment_seed(0, episode))
        total, ended = 0.0, False
        while not ended:
            observation, reward, *endings, _ = env.step(agent.act(observation))
            total, ended = total + float(reward), any(endings)
        returns.append(total)
    return returns


def scored(env, batched, workers=1):
    agent = Scrambler(env.action_space, batched)
    return pomdp_agents.evaluate(agent, env, EPISODES, workers=workers).returns.tolist()


@pytest.mark.parametrize("seed", range(100))
def test_alone_batched_and_loaded(seed, tmp_path):
    expected = by_hand(stack(seed))
    assert scored(stack(seed), False) == expected
    assert scored(stack(seed), True) == expected
    assert scored_by_function(seed) == expected
    pomdp_agents.make("random", stack(seed)).save(tmp_path / "agent")
    if "TransformReward" in str(stack(seed)):
        with pytest.raises(ValueError, match=r"TransformReward.*load\(folder, env\)"):
            pomdp_agents.load(tmp_path / "agent")
    else:
        assert scored(pomdp_agents.load(tmp_path / "agent").env, True) == expected


def scored_by_function(seed):
    agent = Scrambler(stack(seed).action_space, True)
    return pomdp_agents.evaluate(agent, lambda: stack(seed), EPISODES).returns.tolist()


@pytest.mark.parametrize(
    "seed",
    [seed if seed == 2 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(20)],
)
def test_with_two_workers(seed):
    assert scored(stack(seed), seed % 2 == 0, workers=2) == by_hand(stack(seed))

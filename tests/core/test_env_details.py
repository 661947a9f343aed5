import subprocess
import sys

import gymnasium as gym
import numpy as np
import pytest

import pomdp_gym


@pytest.mark.parametrize(("asked", "length"), [(None, 100), (7, 7), (250, 250)])
def test_the_cap_given_to_make_is_the_cap(asked, length):
    env = gym.make("pomdp/Tiger-v0", max_episode_steps=asked)
    env.reset()
    assert [env.step(0)[3] for _ in range(length)] == [False] * (length - 1) + [True]
    assert env.spec.max_episode_steps == gym.make(env.spec).unwrapped.max_episode_steps == length


def test_a_cap_of_minus_one_is_no_cap():
    env = gym.make("pomdp/Tiger-v0", max_episode_steps=-1)
    env.reset()
    assert not any(env.step(0)[3] for _ in range(300))


def test_actions_may_be_numpy_scalars_and_arrays():
    env = gym.make("pomdp/Tiger-v0")
    env.reset(seed=0)
    for action in (np.int64(0), np.uint8(0), np.array(0), np.array([0])):
        assert env.step(action)[1] == -1


def test_assigning_a_generator_decides_the_episodes():
    def states(seed):
        env = gym.make("pomdp/Tag-v0")
        env.unwrapped.np_random = np.random.default_rng(seed)
        return [env.reset()[1]["state"] for _ in range(5)]

    assert states(1) == states(1) != states(2)


def test_environments_that_share_a_model_do_not_share_spaces():
    model = gym.make("pomdp/Tag-v0").unwrapped.model
    assert pomdp_gym.POMDPEnv(model).action_space is not pomdp_gym.POMDPEnv(model).action_space


def test_imports_stay_light():
    program = """
import sys, gymnasium as gym, pomdp_gym
assert "numba" not in sys.modules
env = gym.make("pomdp/Tiger-v0"); env.reset(); env.step(0)
assert not {"pygame", "torch", "matplotlib", "pomdp_agents"} & set(sys.modules)
import pomdp_agents.cli
assert not {"pygame", "torch", "matplotlib"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


def test_an_outer_make_leaves_an_inner_environment_s_cap_alone(monkeypatch):
    def inner():
        return gym.make("pomdp/Tiger-v0", max_episode_steps=-1)

    def length(entry_point, cap):
        spec = gym.envs.registration.EnvSpec("Mine-v0", entry_point, max_episode_steps=cap)
        monkeypatch.setitem(gym.registry, "Mine-v0", spec)
        env = gym.make(gym.make("Mine-v0").spec)
        env.reset()
        return next((step for step in range(1, 300) if env.step(0)[3]), None)

    assert length(lambda: gym.wrappers.MaxAndSkipObservation(inner(), 4), 20) == 20
    assert length(inner, None) is None
    assert length(lambda: gym.make("pomdp/Tiger-v0", max_episode_steps=5), 20) == 5
    assert length(lambda: pomdp_gym.POMDPEnv(inner().unwrapped.model), 200) == 200


def test_a_refused_first_reset_spoils_nothing():
    env = gym.make("pomdp/Tiger-v0")
    with pytest.raises(ValueError, match="state"):
        env.reset(options={"state": 5})
    env.reset(seed=0)
    assert env.step(0)[1] == -1


def test_a_watcher_is_told_of_every_reset_and_step():
    from pomdp_gym.core.watching import Watched, watching

    class Log(list):
        def on_reset(self, env, seed, options):
            self.append(seed)

        def on_step(self, env, reward, terminated, truncated):
            self.append(np.sum(reward))

    tiger, batch = gym.make("pomdp/Tiger-v0"), gym.make_vec("pomdp/Tiger-v0", 3)
    with watching(log := Log()):
        for env, action in ((tiger, 0), (batch, [0] * 3), (Watched(gym.make("CartPole-v1")), 0)):
            env.reset(seed=7)
            env.step(action)
    tiger.step(0)
    assert log == [7, -1, 7, -3, 7, 1]

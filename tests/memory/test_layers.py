"""Code that works from a model takes only the wrappers that are known to be harmless."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

from pomdp_gym import POMDPEnv
from pomdp_gym.memory import belief_filter
from pomdp_gym.memory.layers import exact_problem, unaltered_model
from pomdp_gym.wrappers import BeliefObservation, HistoryObservation, MemoryObservation

TIGER = "pomdp/Tiger-v0"


class Twice(gym.Wrapper):
    def step(self, action):
        self.env.step(0)
        return self.env.step(action)


class Logged(gym.Wrapper):
    preserves_model = True

    def step(self, action):
        return self.env.step(action)


class Generous(POMDPEnv):
    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, 1.0, *rest


def test_harmless_wrappers_leave_the_model_and_the_least_cap():
    env = gym.make(TIGER, render_mode="ansi_list")
    for wrapper in (wrappers.RecordEpisodeStatistics, wrappers.Autoreset, gym.Wrapper, Logged):
        env = wrapper(env)
    env = wrappers.TimeLimit(wrappers.TimeLimit(env, 5), 9)
    assert exact_problem(env, "it") == (env.unwrapped.model, 5)
    assert exact_problem(gym.make(TIGER, max_episode_steps=-1), "it").step_cap is None


@pytest.mark.parametrize(
    ("name", "wrap"),
    [
        ("Twice", Twice),
        ("StickyAction", lambda env: wrappers.StickyAction(env, 0.5)),
        ("MaxAndSkipObservation", wrappers.MaxAndSkipObservation),
        ("Generous", lambda env: Generous(env.unwrapped.model)),
    ],
)
def test_any_other_is_refused_by_name(name, wrap):
    env = wrap(gym.make(TIGER))
    for use in (
        lambda: exact_problem(env, "it"),
        lambda: BeliefObservation(env),
        lambda: BeliefObservation(gym.vector.SyncVectorEnv([lambda: env])),
        lambda: MemoryObservation(env, belief_filter(env)),
    ):
        with pytest.raises(ValueError, match=f"{name} changes"):
            use()


def test_other_rewards_change_the_problem_but_not_the_belief():
    env = wrappers.ClipReward(gym.make(TIGER), -1, 1)
    assert unaltered_model(env) is env.unwrapped.model
    with pytest.raises(ValueError, match="ClipReward"):
        exact_problem(env, "it")


def test_memory_starts_anew_when_autoreset_does():
    env = BeliefObservation(wrappers.Autoreset(gym.make(TIGER, max_episode_steps=1)))
    env.reset(seed=0)
    assert [env.step(0)[0].max() for _ in range(3)] == pytest.approx([0.85, 0.5, 0.85])


def test_collected_frames_show_their_own_step_s_belief():
    listed, plain = (
        BeliefObservation(gym.make(TIGER, render_mode=x)) for x in ("ansi_list", "ansi")
    )
    expected = []
    for move in (lambda env: env.reset(seed=0), lambda env: env.step(0), lambda env: env.step(0)):
        move(listed), move(plain)
        expected.append(plain.render())
    assert listed.render() == expected


def test_a_batch_s_autoreset_mode_is_its_own_whatever_shared_metadata_says():
    def histories(env):
        env = HistoryObservation(env, 3)
        env.reset(seed=0)
        return [env.step(np.array([0]))[0].tolist() for _ in range(20)]

    one, two = (
        gym.make_vec("CartPole-v1", 1, "sync", {"autoreset_mode": "SameStep"}) for _ in "12"
    )
    expected = histories(one)
    two.metadata["autoreset_mode"] = gym.vector.AutoresetMode.NEXT_STEP
    assert histories(two) == expected

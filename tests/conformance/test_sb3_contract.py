import functools

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import data_equivalence
from registry_cases import draw_actions, every_id, every_id_slow_but_first, make, required
from sb3_contrib import RecurrentPPO
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecMonitor

from pomdp_gym import make_sb3_vec_env

ON_POLICY = {"n_steps": 16, "batch_size": 16, "n_epochs": 1}
LEARNERS = {
    "PPO": functools.partial(PPO, "MlpPolicy", **ON_POLICY),
    "DQN": functools.partial(DQN, "MlpPolicy", learning_starts=8, buffer_size=100),
    "RecurrentPPO": functools.partial(
        RecurrentPPO, "MlpLstmPolicy", policy_kwargs={"lstm_hidden_size": 8}, **ON_POLICY
    ),
}


@every_id
@pytest.mark.filterwarnings("error")
def test_sb3_checker_has_no_warning(env_id):
    check_env(make(env_id).unwrapped)


@every_id
@pytest.mark.parametrize("learner", LEARNERS)
def test_sb3_trains_on_the_bare_id(env_id, learner):
    if learner == "DQN" and not make(env_id).unwrapped.model.action_count:
        pytest.skip("DQN needs discrete actions")
    env = make(env_id)
    if learner == "RecurrentPPO" and isinstance(env.observation_space, gym.spaces.MultiDiscrete):
        env = gym.wrappers.FlattenObservation(env)  # Its LSTM takes no such space from anyone.
    elif not required(env_id):
        env = env_id
    model = LEARNERS[learner](env, seed=0)
    before = model.policy.parameters_to_vector()
    after = model.learn(16).policy.parameters_to_vector()
    assert torch.isfinite(torch.as_tensor(after)).all()
    assert not np.array_equal(before, after)


def assert_same_infos(ours, theirs):
    for mine, other in zip(ours, theirs, strict=True):
        assert mine.keys() == other.keys()
        for key in mine:
            if key == "episode":
                # SubprocVecEnv's rewards are float64, so the monitor rounds its sum differently.
                assert mine[key]["r"] == pytest.approx(other[key]["r"], rel=1e-5, abs=1e-6)
                assert mine[key]["l"] == other[key]["l"]
            else:
                assert np.array_equal(mine[key], other[key])


def assert_agrees_with_adapter(env_id, vec_env_class):
    settings = {"max_episode_steps": 20, **required(env_id)}
    factory = functools.partial(gym.make, f"pomdp_gym:{env_id}", **settings)
    theirs = VecMonitor(vec_env_class([factory] * 2))
    ours = make_sb3_vec_env(env_id, 2, seed=3, **settings)
    try:
        theirs.seed(3)
        assert data_equivalence(ours.reset(), theirs.reset(), exact=True)
        for actions in np.array(draw_actions(ours.action_space, 120)).reshape(60, 2, -1):
            actions = actions.reshape(2, *ours.action_space.shape)
            mine, other = ours.step(actions), theirs.step(actions)
            assert all(map(np.allclose, mine[:3], other[:3]))
            assert_same_infos(mine[3], other[3])
            assert_same_infos(ours.unwrapped.reset_infos, theirs.unwrapped.reset_infos)
    finally:
        theirs.close()


@every_id
def test_adapter_agrees_with_dummy_vec_env(env_id):
    assert_agrees_with_adapter(env_id, DummyVecEnv)


@every_id_slow_but_first
def test_subproc_vec_env_works_under_spawn(env_id):
    assert_agrees_with_adapter(env_id, functools.partial(SubprocVecEnv, start_method="spawn"))


def test_adapter_starts_from_chosen_states_and_refuses_other_autoreset_modes():
    env = make_sb3_vec_env("pomdp/Tag-v0", 2)
    env.set_options([{"state": 31}, {"state": 5}])
    env.reset()
    assert [info["state"] for info in env.unwrapped.reset_infos] == [31, 5]
    with pytest.raises(ValueError, match="SAME_STEP"):
        make_sb3_vec_env(gym.make_vec("pomdp/Tag-v0", 2))


def test_an_attribute_is_set_on_the_chosen_copies_of_a_foreign_environment():
    envs = make_sb3_vec_env("CartPole-v1", 3)
    envs.set_attr("gravity", 1.0, indices=[1])
    assert envs.get_attr("gravity") == [9.8, 1.0, 9.8]


@pytest.mark.parametrize("wrapper", [None, lambda env: env])
def test_each_copy_of_a_foreign_environment_gets_its_own_options(wrapper):
    envs = make_sb3_vec_env("CartPole-v1", 3, wrapper=wrapper)
    envs.set_options([{"low": 0.1, "high": 0.1}, {}, {"low": 0.2, "high": 0.2}])
    assert envs.reset()[:, 0] == pytest.approx([0.1, 0, 0.2], abs=0.05)
    envs.set_options({"low": 0.15, "high": 0.15})
    assert envs.reset()[:, 0] == pytest.approx([0.15] * 3)

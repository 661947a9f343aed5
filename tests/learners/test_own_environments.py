"""The learners on environments that users bring."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.wrappers import NormalizeObservation
from user_envs import Gauge, Prize, Target

import pomdp_agents
from pomdp_gym.wrappers import NoisyObservation

ON_POLICY = {"envs": 4, "rollout_steps": 8, "minibatches": 2, "learning_rate": 0.02}
OFF_POLICY = {"envs": 4, "warmup_steps": 32, "batch_size": 8, "learning_rate": 0.02}
NAMES = ["ppo", "recurrent-ppo", "asymmetric-ppo", "framestack-dqn", "drqn"]


def small(name, env, **settings):
    quick = ON_POLICY if name.endswith("ppo") else OFF_POLICY | {"replay_steps": 400}
    return pomdp_agents.make(name, env, seed=0, layers=[8], **quick | settings)


def score(agent, env, episodes=20):
    return pomdp_agents.evaluate(agent, env, episodes).returns.mean()


@pytest.mark.parametrize("name", NAMES)
def test_the_user_s_own_object_takes_every_step_and_stays_open(name):
    env = Prize()
    agent = small(name, NoisyObservation(env, 0))
    env.prize = 5.0
    agent.learn(64)
    assert (agent.steps, env.steps, agent.curve[-1].total_return, env.closed) == (64, 64, 5, False)


@pytest.mark.parametrize("name", ["recurrent-ppo", "drqn"])
def test_a_class_makes_a_batch_until_its_instance_is_changed(name):
    agent = small(name, Prize).learn(64)
    assert (agent.algorithm.n_envs, agent.env.steps) == (4, 0)
    agent.env.prize = 5.0
    assert (agent.learn(64).steps, agent.curve[-1].total_return) == (128, 5)


def test_copies_have_what_was_set_before_each_call_to_learn():
    env = gym.make("MountainCar-v0", max_episode_steps=4)
    agent = small("ppo", env).learn(32)
    assert agent.curve[-1].total_return == -4
    env.unwrapped.goal_position = env.unwrapped.goal_velocity = -9
    assert (agent.learn(32).curve[-1].total_return, agent.algorithm.n_envs) == (-1, 4)


@pytest.mark.parametrize(
    ("name", "actions", "wanted"),
    [
        ("ppo", MultiDiscrete([3, 2]), [2, 0]),
        ("recurrent-ppo", MultiDiscrete([[3, 2]], start=[[-1, 4]]), [[-1, 5]]),
        ("ppo", MultiBinary(3), [1, 0, 1]),
        ("ppo", Discrete(3, start=-1), -1),
        ("framestack-dqn", Discrete(3, start=7), 8),
        ("drqn", Discrete(3, start=7), 8),
    ],
)
def test_the_best_action_of_any_discrete_space_is_learned(name, actions, wanted):
    agent = small(name, lambda: Target(actions, wanted)).learn(320)
    assert score(agent, agent.env, 2) == np.size(wanted)


def test_a_mask_of_several_parts_is_obeyed():
    env, mask = Target(MultiDiscrete([3, 2], start=[1, 1]), 0), ([0, 0, 1], [1, 0])
    for agent in (small("ppo", env), pomdp_agents.make("random", env)):
        for given in (mask, np.hstack(mask)):
            assert agent.act(5, action_mask=given).tolist() == [3, 1]


def test_actions_without_bounds_are_refused():
    with pytest.raises(ValueError, match="finite bounds"):
        small("ppo", Target(Box(-np.inf, np.inf), 0))


@pytest.mark.parametrize("as_function", [False, True])
def test_a_normalizer_s_statistics_stay_with_the_agent(as_function, tmp_path):
    def make():
        return NormalizeObservation(Gauge())

    agent = small("ppo", make if as_function else make()).learn(640)
    assert agent.env.obs_rms.mean == pytest.approx(50, abs=2)
    agent.save(tmp_path / "agent")
    assert pomdp_agents.load(tmp_path / "agent", make).env.obs_rms.mean == agent.env.obs_rms.mean
    for each in (agent, pomdp_agents.load(tmp_path / "agent")):
        fresh = make()
        assert score(each, fresh) == 1
        assert fresh.obs_rms.count > 640


@pytest.mark.parametrize("name", NAMES)
def test_a_learner_loads_with_only_its_spaces(name, tmp_path):
    def make():
        return NoisyObservation(Gauge(), 5.0)

    agent = small(name, make).learn(64, total=128)
    agent.save(tmp_path / "first")
    pomdp_agents.load(tmp_path / "first").save(tmp_path / "second")
    loaded = pomdp_agents.load(tmp_path / "second")
    assert score(loaded, make) == score(agent, make)
    for use in (lambda: loaded.learn(32), lambda: score(loaded, loaded.env)):
        with pytest.raises(ValueError, match=r"Gauge was not made.*load\(folder, env\)"):
            use()
    assert pomdp_agents.load(tmp_path / "first", make()).learn(64).steps == 128


@pytest.mark.parametrize(
    ("name", "env", "settings", "least"),
    [
        ("random", "Battleship", {}, 0),
        ("qmdp", "Tiger", {}, -100),
        ("ppo", "Tiger", {"representation": "belief"}, -101),
    ],
)
def test_sb3_s_evaluate_policy_takes_any_agent(name, env, settings, least):
    from stable_baselines3.common.evaluation import evaluate_policy

    from pomdp_gym import make_sb3_vec_env

    agent = pomdp_agents.make(name, env, seed=0, **settings)
    envs = make_sb3_vec_env(f"pomdp/{env}-v0", 3, seed=0)
    returns, lengths = evaluate_policy(agent, envs, 7, return_episode_rewards=True)
    assert len(returns) == 7
    assert np.mean(returns) >= least
    if env == "Battleship":
        assert np.array_equal(returns, 100 - np.array(lengths))

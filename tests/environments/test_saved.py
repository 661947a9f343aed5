"""A saved agent comes back in the same problem, or says that it needs its environment."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple
from user_envs import Always, Prize

import pomdp_agents
import pomdp_gym
from pomdp_agents.environments import SavedEnvironment, make_env
from pomdp_agents.environments.values import from_json, to_json
from pomdp_gym.formats import write_pomdp


@pytest.fixture
def register(monkeypatch):
    def add(entry_point, **settings):
        spec = gym.envs.registration.EnvSpec("Mine-v0", entry_point, **settings)
        monkeypatch.setitem(gym.registry, "Mine-v0", spec)
        return gym.make("Mine-v0")

    return add


@pytest.fixture
def reloaded(tmp_path):
    def save_and_load(env):
        pomdp_agents.make("random", env).save(tmp_path / "agent", overwrite=True)
        return pomdp_agents.load(tmp_path / "agent").env

    return save_and_load


@pytest.mark.parametrize(
    "value",
    [
        {0: 3, (1, 2): [4.5, None], "$kind": "tuple"},
        (np.float32([[1, 2], [3, np.inf]]), np.zeros((9, 9), np.uint8), np.zeros(0), -np.inf),
        [Path("maps/a.txt"), np.float32, np.dtype("int8")],
        Dict([("b", Box(-np.inf, 1, (2,))), ("a", Tuple([Discrete(3, start=-1), MultiBinary(2)]))]),
        MultiDiscrete([[2, 3]], np.int32, start=[[1, 0]]),
    ],
)
def test_a_value_comes_back_from_json_as_it_was(value):
    assert repr(from_json(json.loads(json.dumps(to_json(value), allow_nan=False)))) == repr(value)


def test_a_number_set_after_making_comes_back(register, reloaded):
    env = register(Prize)
    env.unwrapped.prize = 5.0
    pomdp_agents.evaluate(Always(), env, 2)
    assert pomdp_agents.evaluate(Always(), reloaded(env), 1).returns == 5


def test_any_other_setting_is_refused_by_name_and_not_stored(register, reloaded, tmp_path):
    env = register(Prize)
    env.unwrapped.bonuses = [123456.0]
    with pytest.raises(ValueError, match=r"Prize\.bonuses was set.*load\(folder, env\)"):
        reloaded(env)
    assert "123456.0" not in (tmp_path / "agent" / "agent.json").read_text()


def test_a_time_limit_keeps_its_place_among_the_wrappers(reloaded):
    skipping = wrappers.MaxAndSkipObservation(gym.make("MountainCar-v0"), 4)
    env = reloaded(wrappers.TimeLimit(skipping, 10))
    assert pomdp_agents.evaluate(Always(), env, 1).returns == -40


def test_an_entry_point_s_own_wrappers_are_applied_once(register, reloaded):
    env = register(lambda: wrappers.MaxAndSkipObservation(Prize(), 2), max_episode_steps=3)
    assert str(reloaded(env)) == str(env)


def test_an_edited_model_file_is_another_problem(tmp_path):
    def write(accuracy):
        write_pomdp(gym.make("pomdp/TigerContinuing-v0", listen_accuracy=accuracy), path)
        return SavedEnvironment.of(make_env(path))

    path = tmp_path / "tiger.pomdp"
    first = write(0.8)
    assert first.open("random", None).action_space.n == 3
    path.unlink()
    assert first != write(0.9)
    with pytest.raises(ValueError, match=r"tiger\.pomdp has changed"):
        first.open("random", None)


def test_a_function_with_other_arguments_is_another_problem():
    def stall(pay):
        return pomdp_gym.from_arrays(
            transition=[[[1]]], observation=[[1]], reward=[[pay]], discount=0.5
        )

    one, again, other = (SavedEnvironment.of(make_env(stall, pay=pay)) for pay in (1, 1, 2))
    assert one == again != other


def test_a_learner_loads_where_its_id_is_not_registered(register, tmp_path):
    pomdp_agents.make("ppo", register(Prize), envs=4).save(tmp_path / "agent")
    del gym.registry["Mine-v0"]
    agent = pomdp_agents.load(tmp_path / "agent")
    assert pomdp_agents.evaluate(agent, Prize, 2).returns.tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"'Mine-v0' is not registered.*load\(folder, env\)"):
        agent.learn(1)


class KeepsReturns(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.returns, self.steps = [], 0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return 0, {}

    def step(self, action):
        self.steps += 1
        self.returns += [5.0] * (self.steps == 5)
        return 0, 1.0, self.steps == 5, False, {}


def test_a_record_that_grows_as_episodes_end_is_no_setting(tmp_path):
    gym.register("KeepsReturns-v0", KeepsReturns)
    env = gym.make("KeepsReturns-v0")
    agent = pomdp_agents.make("random", env)
    pomdp_agents.evaluate(agent, env, 3)
    agent.save(tmp_path / "agent")
    assert pomdp_agents.load(tmp_path / "agent").env.unwrapped.returns == []


def test_a_normaliser_that_was_only_reset_or_frozen_empty_takes_the_saved_statistics(tmp_path):
    trained, reset, frozen = (
        gym.wrappers.NormalizeObservation(gym.make("CartPole-v1")) for _ in range(3)
    )
    agent = pomdp_agents.make("random", trained)
    pomdp_agents.evaluate(agent, trained, 10)
    agent.save(tmp_path / "agent")
    reset.reset(seed=0)
    frozen.update_running_mean = False
    for env in (reset, frozen):
        pomdp_agents.load(tmp_path / "agent", env)
        assert env.obs_rms.count == trained.obs_rms.count > 100
    assert not frozen.update_running_mean


def test_a_cap_that_a_function_would_undercut_is_refused():
    with pytest.raises(ValueError, match="caps episodes at 500"):
        make_env(lambda: gym.make("CartPole-v1"), max_episode_steps=1000)

"""Learning really happens, on tasks that an agent without memory fails."""

import re
import runpy
import sys
from pathlib import Path

import gymnasium as gym
import pytest
from PIL import Image

import pomdp_agents

EXAMPLES = Path(__file__).parents[2] / "examples"


def success_on_short_maze(name, steps, **settings):
    env = gym.make("pomdp/TMaze-v0", length=2, max_episode_steps=30, discount=0.9)
    agent = pomdp_agents.make(name, env, seed=0, **settings).learn(steps)
    return pomdp_agents.evaluate(agent, env, 200).summary()["success_rate"]


ON_POLICY = {"envs": 32, "rollout_steps": 16, "learning_rate": 5e-3}
OFF_POLICY = {"envs": 16, "warmup_steps": 1000, "target_period": 300, "learning_rate": 3e-3}


@pytest.mark.parametrize(
    ("name", "steps", "settings"),
    [
        ("ppo", 15_000, ON_POLICY | {"representation": "belief"}),
        ("recurrent-ppo", 20_000, ON_POLICY | {"lstm_size": 16}),
        ("asymmetric-ppo", 20_000, ON_POLICY | {"lstm_size": 16}),
        ("framestack-dqn", 8000, OFF_POLICY | {"stack": 4}),
        ("drqn", 8000, OFF_POLICY | {"lstm_size": 16, "window": 8, "scheme": "sequential"}),
        ("drqn", 8000, OFF_POLICY | {"lstm_size": 16, "window": 8, "scheme": "random"}),
    ],
)
def test_an_agent_with_memory_learns_the_cue(name, steps, settings):
    assert success_on_short_maze(name, steps, **settings) == 1


def test_an_agent_without_memory_guesses():
    assert 0.35 < success_on_short_maze("ppo", 15_000, **ON_POLICY) < 0.65


@pytest.mark.slow
@pytest.mark.parametrize(
    ("example", "best"),
    [("sb3_recurrent_ppo", 4), ("sb3_dqn_on_history", 4), ("sb3_ppo_on_beliefs", 1)],
)
def test_the_plain_sb3_examples_learn(example, best):
    assert runpy.run_path(str(EXAMPLES / f"{example}.py"))["mean_return"] > 0.95 * best


@pytest.mark.slow
def test_the_demo_nears_the_optimum_and_records_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["demo.py"])
    runpy.run_path(str(EXAMPLES / "demo.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert float(re.search(r"discounted by 0\.95 +(\S+)", printed)[1]) >= 3.2
    assert "3.7702" in printed
    assert Image.open("tiger.gif").n_frames > 4

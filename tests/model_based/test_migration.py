"""Agents that 766f5b0 saved 120 steps into a run of 160, with what they then did."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import pomdp_agents

RELEASED = Path(__file__).parents[1] / "released" / "model_based"


class Screen(gym.Env):
    def __init__(self):
        image = gym.spaces.Box(0, 255, (2, 2), np.uint8)
        self.observation_space = gym.spaces.Dict(image=image, level=gym.spaces.Box(-1, 1))
        self.action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), float(action[0]), self.time == 6, False, {}


@pytest.fixture(params=sorted(path.stem for path in RELEASED.glob("*.json")))
def name(request):
    return request.param


def load(folder, name):
    return pomdp_agents.load(folder, Screen() if name.endswith("images") else None)


def assert_acts_as_recorded(agent, name):
    env = agent.env
    env.action_space.seed(0)
    for seed, episode in enumerate(json.loads((RELEASED / f"{name}.json").read_text())):
        agent.reset(seed)
        observation, taken = env.reset(seed=seed)[0], None
        for action in episode["actions"]:
            np.testing.assert_allclose(agent.act(observation, taken), action, atol=1e-3)
            # Tiger only listens, so that its episodes go on.
            taken = 0 if name in ("categorical", "true") else env.action_space.sample()
            observation = env.step(taken)[0]
        latents, behaviour = agent._episode.latents, agent.behaviour
        np.testing.assert_allclose(latents[0], episode["latent"], atol=1e-4)
        if agent.name == "dreamer":
            # An almost untrained critic's mean is mostly rounding, so this is the logit of 0.
            value = behaviour.critic.logits(latents)[0, 48]
        else:
            value = behaviour.value(agent.model.features(latents))
        assert value.item() == pytest.approx(episode["value"], abs=1e-4)


def test_it_acts_as_it_did_and_so_does_its_new_copy(name, tmp_path):
    agent = load(RELEASED / name, name)
    assert_acts_as_recorded(agent, name)
    agent.save(tmp_path / "again")
    assert_acts_as_recorded(load(tmp_path / "again", name), name)


def test_its_training_resumes_with_its_replay_and_optimisers(name):
    agent = load(RELEASED / name, name)
    replay = load_file(RELEASED / name / "replay.safetensors")
    for field, column in agent.replay.rows._asdict().items():
        assert np.array_equal(column, replay[field])
    states = [item for optimizer in agent.optimizers for item in optimizer.state.items()]
    # Version 1 had no tilt, so that starts at 0 with no moments.
    old = [each for key, each in agent.networks.named_parameters() if not key.endswith(".tilt")]
    learned = [each for each in old if each.requires_grad and each.numel()]
    assert {id(weights) for weights, _ in states} == set(map(id, learned))
    for weights, state in states:
        assert [each.shape for key, each in state.items() if key != "step"] == [weights.shape] * 2
        assert state["step"] >= 5
    assert agent.learn(agent.steps_left).steps >= 160
    assert all(each.isfinite().all() for each in agent.weights())


def test_a_moment_stays_with_its_weight():
    """The critic's last layer has one output, so its matrix is the end of the flat tensor."""
    agent = load(RELEASED / "true", "true")
    saved = load_file(RELEASED / "true" / "optimizer.safetensors")
    state = agent.optimizers[0].state[agent.behaviour.critic.linears[-1].weight]
    for moment in ("exp_avg", "exp_avg_sq"):
        assert torch.equal(state[moment][0], saved[f"0.0.{moment}"][-7:-3])

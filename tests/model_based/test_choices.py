"""What LatentPlan decides for itself, and what it refuses."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import pomdp_agents
from pomdp_agents.model_based.latentplan import agent as latentplan
from pomdp_agents.model_based.latentplan import choice, factored
from pomdp_agents.model_based.latentplan.exploration import Scout
from pomdp_agents.model_based.replay import Rows

QUICK = {"envs": 4, "random_steps": 160, "update_period": 80, "width": 8, "categories": 8}


class Dial(gym.Env):
    """Shows `show(time, generator)`, and terminates after `length` steps or else at random."""

    action_space = spaces.Discrete(2)

    def __init__(self, space, show, length=None):
        self.observation_space, self.show, self.length = space, show, length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show(0, self.np_random), {}

    def step(self, action):
        self.time += 1
        ends = self.time == self.length if self.length else self.np_random.random() < 0.2
        return self.show(self.time, self.np_random), float(action), ends, False, {}


def noise(time, generator):
    return generator.random(1, np.float32)


@pytest.mark.parametrize(
    ("problem", "chosen"),
    [
        ((spaces.Discrete(3), lambda t, _: t % 3), ("categorical", "point-based", False)),
        ((spaces.Discrete(99), lambda _, g: g.integers(99)), ("categorical", "real", False)),
        ((spaces.Box(0, 1), noise), ("neural", "imagined", False)),
        ((spaces.Box(0, 1), noise, 5), ("neural", "imagined", True)),
    ],
)
def test_it_chooses_from_its_data_and_a_saved_agent_keeps_the_choice(problem, chosen, tmp_path):
    agent = pomdp_agents.make("latentplan", lambda: Dial(*problem), seed=0, **QUICK).learn(200)
    agent.save(tmp_path / "agent")
    loaded = pomdp_agents.load(tmp_path / "agent", lambda: Dial(*problem))
    assert tuple(loaded.settings[name] for name in ("latent", "backups", "clock")) == chosen
    assert loaded.choices == agent.choices
    assert loaded.choices[0].startswith(f"latent={chosen[0]!r}, since ")
    ours, theirs = (pomdp_agents.evaluate(each, agent.env, 5).returns for each in (agent, loaded))
    assert np.array_equal(ours, theirs)
    assert loaded.learn(100).steps >= 300


@pytest.mark.parametrize("spoiled", ["observation", "reward"])
def test_a_non_finite_number_stops_training_and_keeps_the_checkpoint(spoiled, tmp_path):
    class Spoiled(Dial):
        steps = 0

        def step(self, action):
            observation, reward, *rest = super().step(action)
            self.steps += 1
            factor = np.nan if self.steps == 30 else 1
            if spoiled == "reward":
                return observation, reward * factor, *rest
            return observation * factor, reward, *rest

    agent = pomdp_agents.make("latentplan", Spoiled(spaces.Box(0, 1), noise), seed=0, **QUICK)
    with pytest.raises(ValueError, match=f"at step 30, an? {spoiled} is not finite"):
        agent.learn(100, folder=tmp_path / "run", checkpoint_seconds=0)
    assert pomdp_agents.load(tmp_path / "run").steps == 29


def test_a_table_that_is_too_large_is_refused():
    with pytest.raises(ValueError, match="5000 categories need too large a table"):
        pomdp_agents.make("latentplan", "pomdp/Tiger-v0", latent="categorical", categories=5000)


def test_a_flat_observation_may_be_declared_an_image():
    agent = pomdp_agents.make("latentplan", "pomdp/FourRooms-v0", seed=0, **QUICK)
    assert (agent.observations.images, agent.observations.bits) == ([(7, 7, 4)], 4)
    with pytest.raises(ValueError, match="cannot begin with an image"):
        pomdp_agents.make("latentplan", "pomdp/FourRooms-v0", image_shape=(70, 70))


def test_convolutions_can_be_switched_off_for_a_declared_image():
    agent = pomdp_agents.make("latentplan", "pomdp/FourRooms-v0", convolutions=False, **QUICK)
    assert (agent.observations.images, agent.observations.bits) == ([], 200)


def test_a_value_that_first_shows_after_random_play_is_told_apart():
    flags = [0.0]
    space = spaces.Box(0, 9, (2,))
    env = Dial(space, lambda time, _: np.float32([time % 3, flags[time % len(flags)]]))
    agent = pomdp_agents.make("latentplan", env, seed=0, **QUICK).learn(200)
    flags += [0.0, 7.0]
    model = agent.learn(400).model
    shown = {tuple(model.row(symbol)) for symbol in range(len(model.symbols))}
    assert shown == {(0, 0), (1, 0), (2, 0), (2, 7)}


@pytest.mark.parametrize(
    ("scores", "winner"),
    [
        ((-0.305, -0.287, -0.294), "factored"),  # RockSample4x4, where tables cannot track rocks
        ((-0.488, -0.307, -0.306), "factored"),  # The same, early in random play
        ((-0.547, -0.545, -0.5), "categorical"),  # A small problem, which all three fit
        ((-1.723, -1.852, -2.288), "categorical"),  # Hallway
        ((-1.919, -1.777, -1.612), "neural"),  # PocMan
        ((-0.795, -0.212, -0.386), "factored"),  # RockSample
    ],
)
def test_a_network_must_lead_the_tables_clearly(scores, winner, monkeypatch):
    def make(latent):
        score = scores[("categorical", "factored", "neural").index(latent)]
        return SimpleNamespace(fit=lambda replay, steps: score)

    monkeypatch.setattr(choice, "_foregone", lambda *_: None)
    assert choice.choose_latent(None, None, 20_000, make)[0].value == winner


@pytest.mark.parametrize(("leader", "first_update"), [("neural", 100), ("categorical", 300)])
def test_random_play_ends_early_only_for_the_neural_latent(leader, first_update, monkeypatch):
    def contest(observations, replay, steps, make):
        return choice.Choice(leader, f"it led at step {steps}"), make(leader)

    for module in (latentplan, choice):
        monkeypatch.setattr(module, "choose_latent", contest)
    monkeypatch.setattr(latentplan, "LEAST_STEPS_FOR_NETWORKS", 100)
    monkeypatch.setattr(latentplan, "_RANDOM_STEPS", (10, 300))
    env = Dial(spaces.Discrete(3), lambda time, _: time % 3)
    agent = pomdp_agents.make("latentplan", env, seed=0, **QUICK | {"random_steps": None})
    agent.learn(320, total=5000)
    assert agent.choices[0] == f"latent={leader!r}, since it led at step {first_update}"
    assert (agent.random_steps, bool(agent.losses)) == (first_update, True)


def test_scouts_head_for_a_reward_that_varies():
    """In a corridor of five cells, only action 1 in the last one has a reward, of ±1."""
    rng, lanes = np.random.default_rng(0), 400
    cells, actions = rng.integers(5, size=(8, lanes)), rng.integers(2, size=(8, lanes))
    rewards, first = np.zeros((8, lanes)), np.zeros((8, lanes), bool)
    for time in range(1, 8):
        cells[time] = (cells[time - 1] + 2 * actions[time] - 1).clip(0, 4)
        rewards[time] = (cells[time - 1] + cells[time] == 8) * rng.choice([-1, 1], lanes)
    first[-1] = True  # So that each scout takes a goal.
    rows, scout = Rows(cells[..., None], actions, rewards, first & False, first), Scout(2, lanes)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        scout.step(rows)
        assert scout.step(rows).float().mean() > 0.7


def test_the_latent_is_drawn(tmp_path):
    agent = pomdp_agents.make("latentplan", "pomdp/TMaze-v0", seed=0, **QUICK).learn(200)
    agent.plot_latent(tmp_path / "latent.png")
    assert (tmp_path / "latent.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("least_gain", "is_adopted"), [(0.04, True), (1.0, False)])
def test_a_restarted_factored_latent_is_adopted_only_if_better(least_gain, is_adopted, monkeypatch):
    """After so few updates, any rival predicts outcomes better; but none can be perfect."""

    def trained():
        env = Dial(spaces.Discrete(3), lambda time, _: time % 3)
        settings = QUICK | {"latent": "factored", "slice_length": 4, "update_period": 20}
        settings |= {"plan": False, "backups": "real"}
        return pomdp_agents.make("latentplan", env, seed=0, **settings).learn(480, total=2000)

    monkeypatch.setattr(factored, "_BALANCED_UPDATES", 15)
    monkeypatch.setattr(factored, "_LEAST_GAIN", least_gain)
    plain = trained()
    monkeypatch.setattr(factored, "_RESTART_AT", 20)
    restarted = trained()
    before, after = (x.model.late_log_likelihoods(x.replay)[1] for x in (plain, restarted))
    assert restarted.model.updates == plain.model.updates
    assert after > before if is_adopted else after == before

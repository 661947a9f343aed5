"""The neural and factored latents, and the parts that they share."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import pomdp_agents
from pomdp_agents.model_based.coding import ActionCoder, ObservationCoder
from pomdp_agents.model_based.latentplan.emission import Emission
from pomdp_agents.model_based.latentplan.factored import filter_bits
from pomdp_agents.model_based.latentplan.replayed import ReplayedBehaviour
from pomdp_agents.model_based.latentplan.settings import LatentPlanSettings
from pomdp_agents.model_based.replay import Rows
from pomdp_gym.wrappers import LatentObservation


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def emission_of(space, codes=1, atoms=0):
    return Emission(ObservationCoder(space), codes, atoms)


def test_bits_are_drawn_as_often_as_their_likelihood_says():
    emission = emission_of(gym.spaces.MultiBinary(6), codes=3)
    emission.adapt(torch.ones(1, 6))
    parameters = 2 * torch.randn(1, emission.outputs)
    every = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 6)
    probabilities = emission.log_likelihood(parameters, every).exp()
    drawn = emission.sample(parameters.expand(20_000, -1), torch.rand(20_000, 7))
    assert probabilities.sum().item() == pytest.approx(1, abs=1e-4)
    moments = every.T @ (probabilities[:, None] * every)
    np.testing.assert_allclose(drawn.T @ drawn / len(drawn), moments, atol=0.015)


def test_a_real_value_that_recurs_is_drawn_exactly():
    emission, rows = emission_of(gym.spaces.Box(-9, 9), atoms=2), torch.randn(1000, 1)
    rows[:100] = 0.7
    emission.find_atoms(rows.numpy())
    features, _ = emission.adapt(rows)
    assert features[:, :2].sum(0).tolist() == [100, 0]
    # The logits are of the code and of both atoms, and then come a mean and a width.
    parameters = torch.tensor([0.0, 0, -30, 0, 0]).expand(1000, -1)
    drawn = emission.sample(parameters, torch.rand(1000, 4))
    assert torch.isclose(drawn, features[0]).all(1).float().mean() == pytest.approx(0.5, abs=0.05)


def test_the_bit_filter_matches_a_sum_over_all_bits():
    probabilities, steps = [torch.rand(2, 3)], [torch.rand(4, 2, 1), *torch.rand(3, 4, 2, 3)]
    every = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3)
    for base, slope, rises, stays in zip(*steps, strict=True):
        last = probabilities[-1][:, None]
        joint = torch.where(every > 0, last, 1 - last).prod(-1) * (base + slope @ every.T)
        probabilities.append(torch.lerp(rises, stays, joint @ every / joint.sum(-1, keepdim=True)))
    torch.testing.assert_close(filter_bits(probabilities[0], *steps), torch.stack(probabilities))


def test_the_clock_and_the_traces_follow_the_episode():
    settings = {"latent": "neural", "memory_size": 2, "clock": True, "recency": 0.5}
    encoder = pomdp_agents.make("latentplan", "pomdp/TMaze-v0", **settings).encoder
    belief = encoder.initial(0)
    for observation in (2, 2, 3):
        belief = encoder.update(belief, 1, observation)
    assert belief[2:].tolist() == [3 / 16, 1 / 8, 0, 1 / 2, 1, 0, 0, 0, 0, 1, 0]


def briefly_trained(**settings):
    quick = {"envs": 2, "random_steps": 0, "batch_size": 4, "width": 8, "update_period": 8}
    return pomdp_agents.make("latentplan", "pomdp/Tiger-v0", seed=0, **quick | settings).learn(64)


@pytest.mark.parametrize(
    "settings", [{"latent": "factored"}, {"latent": "neural", "clock": True, "recency": 0.9}]
)
def test_a_slice_is_filtered_as_single_steps_are(settings):
    agent = briefly_trained(**settings)
    slices, model = agent.replay.sample(4, 12), agent.model
    rows, beliefs = slices.rows, model.beliefs(slices)
    assert rows.first[1:].any()
    for time in range(1, len(beliefs)):
        step = rows.action[time], rows.observation[time], rows.first[time]
        torch.testing.assert_close(model.observe(beliefs[time - 1], *step), beliefs[time])
    wrapped = LatentObservation(gym.make("pomdp/Tiger-v0"), agent.encoder)
    assert wrapped.reset(seed=0)[0] in wrapped.observation_space


def test_looking_does_not_move_a_factored_belief_on_average():
    model = briefly_trained(latent="factored", factors=3).model
    model.observation.linears[0].bias[-2:] = -100  # No bit flips.
    belief = torch.tensor([[0.3, 0.6, 0.9, 0, 0, 1]]).expand(20_000, -1)
    after = model.imagine(belief, torch.zeros(20_000, dtype=torch.long), model.noise(belief))
    assert after.beliefs[:, 0].std() > 0.05
    np.testing.assert_allclose(after.beliefs.mean(0)[:3], [0.3, 0.6, 0.9], atol=0.005)


def test_real_backups_find_the_best_values_from_random_play():
    """Action 1 walks on from cell 0 to cell 1 and then to a prize of 1. Action 0 stays."""
    rng, lanes = np.random.default_rng(0), 64
    cells, actions = np.zeros((6, lanes), int), rng.integers(2, size=(6, lanes))
    first = np.zeros((6, lanes), bool)
    for time in range(1, 6):
        first[time] = cells[time - 1] == 2
        cells[time] = ~first[time] * (cells[time - 1] + actions[time])
    rows = Rows(*map(torch.tensor, (cells, actions, np.float32(cells == 2), cells == 2, first)))
    options = LatentPlanSettings(discount=0.5, width=16, value_learning_rate=0.01)
    behaviour = ReplayedBehaviour(3, ActionCoder(gym.spaces.Discrete(2)), options)
    features = torch.eye(3)[cells]
    for _ in range(500):
        returns = behaviour.returns(features, rows)
        behaviour.regress(features[:-1], rows.action[1:], returns, ~rows.first[1:])
    np.testing.assert_allclose(behaviour.value(torch.eye(3)[:2]), [0.5, 1], atol=0.02)
    np.testing.assert_allclose(behaviour.advantages(torch.eye(3)[:2])[:, 0], [-0.25, -0.5], 0.1)


@pytest.mark.parametrize("weight", [0, 1])
def test_the_consistency_term_can_be_switched_off(weight):
    agent = briefly_trained(latent="neural", consistency=weight)
    assert (agent.losses.get("consistency", 0) > 0) == bool(weight)


@pytest.mark.parametrize(
    ("env", "latent", "backups"),
    [
        ("Tiger", "true", "real"),
        ("LightDark2D", "auto", "real"),
        ("Tiger", "neural", "point-based"),
    ],
)
def test_backups_that_do_not_fit_are_refused(env, latent, backups):
    with pytest.raises(ValueError, match="does not go with"):
        pomdp_agents.make("latentplan", f"pomdp/{env}-v0", latent=latent, backups=backups)


@pytest.mark.slow
def test_fine_control_ends_on_its_target():
    """POMCPOW, given the model, scores about −165. To end one unit off costs 200 more."""
    env = gym.make("pomdp/LightDark2D-v0")
    agent = pomdp_agents.make("latentplan", env, seed=100).learn(100_000)
    assert pomdp_agents.evaluate(agent, env, 400).returns.mean() > -200

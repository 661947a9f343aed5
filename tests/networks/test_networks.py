"""Each network and optimiser against an independent calculation."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from pomdp_agents.networks.functions import lambda_advantages, sample_categorical, two_hot
from pomdp_agents.networks.heads import BitGroups, GradedOutcomeHead, OutcomeHead
from pomdp_agents.networks.images import ImageAutoencoder
from pomdp_agents.networks.memory import GRU
from pomdp_agents.networks.mlp import MLP
from pomdp_agents.networks.optimizers import ClippedAdamW, LaProp, optimizer_step
from pomdp_agents.networks.rssm import RSSM


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def test_two_hot_weights_keep_the_mean():
    places, weights = two_hot(torch.tensor([-9.0, 0.0, 2.5]), torch.tensor([-1.0, 0.0, 10.0]))
    found = torch.zeros(3, 3).scatter_add(1, places, weights)
    assert found.tolist() == [[1, 0, 0], [0, 1, 0], [0, 0.75, 0.25]]


def test_a_sample_never_has_probability_zero():
    probabilities = torch.tensor([0, 0.25, 0, 0.7499999, 0])
    uniform = torch.tensor([0, 0.2, 0.3, 1 - 2**-24])
    assert sample_categorical(probabilities, uniform).tolist() == [1, 1, 3, 3]


def test_lambda_advantages_match_a_hand_calculation():
    found = lambda_advantages(torch.tensor([1.0, 2, 8]), torch.tensor([0.5, 0.25]))
    assert found.tolist() == [3, 4, 8]


def test_the_gru_is_torchs_within_each_episode():
    ours, theirs = GRU(3, 5), nn.GRU(3, 5)
    theirs.load_state_dict({f"{name}_l0": each for name, each in ours.cell.state_dict().items()})
    inputs, state = torch.randn(6, 2, 3), torch.randn(2, 5)
    starts = (torch.arange(6) == 4)[:, None].expand(6, 2)
    wanted = torch.cat([theirs(inputs[:4], state[None])[0], theirs(inputs[4:])[0]])
    torch.testing.assert_close(ours(inputs, state, starts)[0], wanted)


def test_the_rssm_samples_its_posterior_and_passes_gradients_straight_through():
    rssm, count = RSSM(2, 5, 7, 3, 4), 20_000
    embedding = torch.randn(7, requires_grad=True)
    given = torch.zeros(1, count, 2), embedding.expand(1, count, 7), torch.ones(1, count) > 0
    states, posterior = rssm.observe(torch.randn(count, 17), *given, torch.rand(1, count, 3))
    stoch, probabilities = states[0, :, 5:], posterior[0, 0].flatten()
    torch.testing.assert_close(stoch, stoch.round())
    torch.testing.assert_close(stoch.mean(0), probabilities, atol=0.015, rtol=0)
    grads = (
        torch.autograd.grad(x[2], embedding, retain_graph=True) for x in (stoch[0], probabilities)
    )
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("shape", [(2, 2), (7, 8, 3), (3, 9, 6), (37, 50), (45, 64, 3)])
def test_an_autoencoder_fits_images_of_any_shape_and_brightness(shape):
    autoencoder = ImageAutoencoder(shape, 8)
    pixels = torch.tensor([[0.0], [5.0]]).expand(2, int(np.prod(shape)))
    optimizer = torch.optim.Adam(autoencoder.parameters(), 3e-3)
    losses = [
        optimizer_step(optimizer, {"": autoencoder.loss(autoencoder(pixels), pixels)})[""]
        for _ in range(60)
    ]
    assert autoencoder.peak == 5
    # The mean image, which ignores the embedding, would lose a quarter for each pixel.
    assert losses[-1] < 0.1 * pixels.shape[1]


def test_the_likeliest_outcomes_keep_the_mean_reward_and_the_probability_of_going_on():
    steps = torch.tensor([-100, 10, 10, -1.0]), torch.tensor([1, 1, 0, 0]) > 0
    outcomes = OutcomeHead(1)
    outcomes.adapt(*steps)
    optimizer = torch.optim.Adam(outcomes.parameters(), 0.1)
    for _ in range(200):
        probabilities = outcomes(torch.zeros(4, 1))[0]
        optimizer_step(optimizer, {"": -outcomes.log_likelihood(probabilities, *steps).mean()})
    # Full optimism counts the -100 as the mean, -20.25.
    for optimism, mean in ((0, -81 / 4), (1, (-20.25 + 19) / 4)):
        found = [each[0].item() for each in outcomes.mean(probabilities, optimism)]
        assert found == pytest.approx([mean, 0.5], rel=0.02)


def test_a_tilt_moves_rewards_within_each_ending_and_leaves_the_chance_of_ending():
    outcomes = GradedOutcomeHead(1)
    # Bins lie a quarter apart in symlog, so these are each four bins from the next.
    rewards = outcomes.bins[[64, 68, 68, 72, 76]]
    outcomes.seen[[68, 129 + 68, 129 + 72, 129 + 76]] = True
    outcomes.tilt.data[0] = math.log(2)
    probabilities = outcomes(torch.ones(3, 1))
    wanted = [2 / 5 * 1 / 3, 2 / 5 * 2 / 3, 3 / 5 * 1 / 7, 3 / 5 * 2 / 7, 3 / 5 * 4 / 7]
    assert probabilities[0, :, 0].tolist() == pytest.approx(wanted)
    if_ended = outcomes.log_likelihood_if_ended(probabilities, rewards[2:]).exp()
    assert if_ended[0].tolist() == pytest.approx([1 / 7, 2 / 7, 4 / 7], rel=1e-4)


def test_a_graded_head_learns_before_any_episode_has_ended():
    rewards, outcomes = torch.tensor([-3.0, 5.0]), GradedOutcomeHead(1)
    going_on = torch.zeros(2, dtype=torch.bool)
    outcomes.adapt(rewards, going_on)
    probabilities = outcomes(torch.tensor([[-1.0], [1.0]]))
    likelihood = outcomes.log_likelihood(probabilities, rewards, going_on)
    (
        likelihood + going_on * outcomes.log_likelihood_if_ended(probabilities, rewards)
    ).sum().backward()
    assert outcomes.tilt.grad.item() > 0
    assert outcomes.weight.grad.isfinite().all()


def test_bits_that_exclude_each_other_are_sampled_as_one_choice():
    groups = BitGroups(4)
    groups.adapt(torch.tensor([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 1]]))
    assert groups.leader.tolist() == [0, 0, 0, 3]
    # With 1 for no bit at all, the weights are of 10 and of 4.
    logits = torch.tensor([2.0, 3, 4, 3]).log()
    probability = groups.log_likelihood(logits, torch.tensor([0, 1, 0, 0])).exp()
    assert probability.item() == pytest.approx(0.3 * 0.25)
    uniform = (torch.arange(100)[:, None].expand(100, 4) + 0.5) / 100
    sampled = groups.sample(logits.expand(100, 4), uniform)
    assert sampled.sum(0).tolist() == [20, 30, 40, 75]
    assert sampled[:, :3].sum(1).max() == 1
    groups.adapt(torch.tensor([[1, 0, 1, 0]]))
    assert groups.leader.tolist() == [0, 0, 2, 3]


def test_laprop_matches_a_hand_calculation():
    weights = nn.Parameter(torch.tensor([[10.0]], dtype=torch.float64))
    optimizer, wanted, square, momentum = LaProp([{"params": [weights], "lr": 2.0}]), 10.0, 0, 0
    for step, slope in enumerate([1.0, -50.0, 0.5], 1):
        optimizer_step(optimizer, {"": slope * weights.sum()})
        grad = np.clip(slope, -0.3 * wanted, 0.3 * wanted)
        square = 0.999 * square + 0.001 * grad**2
        momentum = 0.9 * momentum + 0.1 * grad / square**0.5
        wanted -= 2 * step / 100 * momentum * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        assert weights.item() == pytest.approx(wanted, abs=1e-6)


def test_weights_decay_but_not_layer_norms_gains():
    network = MLP(2, 2, layer_norm=True)
    before = network[0].weight.clone()
    optimizer_step(ClippedAdamW(network, 0.5, 1.0), {"": 0 * network(torch.ones(2)).sum()})
    torch.testing.assert_close(network[0].weight, before / 2)
    assert network[1].weight.tolist() == [1, 1]


def test_a_loss_that_is_not_finite_changes_no_weight():
    weights = nn.Parameter(torch.ones(1))
    with pytest.raises(FloatingPointError, match="the value loss"):
        optimizer_step(torch.optim.SGD([weights]), {"a": weights[0], "value": weights[0] / 0})
    assert weights == 1

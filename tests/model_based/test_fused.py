"""Each compiled operation, and its gradient, against the same function in plain torch."""

import pytest
import torch
from torch.nn import functional

import pomdp_agents
from pomdp_agents.model_based.dreamer import rollouts
from pomdp_agents.model_based.latentplan.bit_filter import Steps, filter_bits
from pomdp_agents.model_based.latentplan.recurrence import scan
from pomdp_agents.model_based.perceptron import Perceptron


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def leaves(*shapes, scale=1.0):
    return [(scale * torch.randn(shape)).requires_grad_() for shape in shapes]


def plain(network, values):
    for index, layer in enumerate(network.layers(network.weights)):
        values = values @ layer.matrix + layer.bias
        if index < network.dense.activated:
            if network.dense.normed:
                values = functional.layer_norm(values, values.shape[-1:])
            values = functional.silu(values * (1 + layer.extra_gain) + layer.shift)
    return values


def assert_same_function(found, wanted, inputs):
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    direction = torch.randn_like(wanted)
    gradients = (torch.autograd.grad(each, inputs, direction) for each in (found, wanted))
    for ours, theirs in zip(*gradients, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("normed", [False, True])
@pytest.mark.parametrize("output_scale", [None, 1.0])
def test_a_perceptron(normed, output_scale):
    network = Perceptron(5, 37, 20, 3, normed=normed, output_scale=output_scale)
    network.weights.data.normal_(0, 0.4)
    (inputs,) = leaves((4, 3, 5), scale=3)
    assert_same_function(network(inputs), plain(network, inputs), [inputs, network.weights])
    with torch.no_grad():
        assert network(inputs[:0]).shape == (0, 3, 3)


def test_the_gru():
    inputs = leaves((3, 21), (6, 3, 63), (21, 63), scale=0.7)
    kept, noise = torch.rand(6, 3) < 0.8, 0.1 * torch.randn(6, 3, 21)
    (state, drive, feedback), states = inputs, []
    for time in range(6):
        state = (state + noise[time]) * kept[time, :, None]
        (write, new, reset), echoes = drive[time].chunk(3, -1), (state @ feedback).chunk(3, -1)
        new = (new + (reset + echoes[2]).sigmoid() * echoes[1]).tanh()
        states.append(state := state.lerp(new, (write + echoes[0]).sigmoid()))
    assert_same_function(scan(*inputs, kept, noise), torch.stack(states), inputs)


def test_the_bit_filter_matches_a_sum_over_all_bits():
    inputs = [torch.rand(shape, requires_grad=True) for shape in [(2, 3), (4, 2)] + [(4, 2, 3)] * 3]
    probabilities, steps = [inputs[0]], Steps(*inputs[1:])
    every = torch.cartesian_prod(*[torch.tensor([0.0, 1.0])] * 3)
    for base, slope, rises, stays in zip(*steps, strict=True):
        prior = torch.where(
            every > 0, probabilities[-1][:, None], 1 - probabilities[-1][:, None]
        ).prod(-1)
        joint = prior * (base[:, None] + slope @ every.T)
        probabilities.append(torch.lerp(rises, stays, joint @ every / joint.sum(-1, keepdim=True)))
    assert_same_function(filter_bits(inputs[0], steps), torch.stack(probabilities), inputs)


def small_dreamer(env_id):
    agent = pomdp_agents.make("dreamer", env_id, seed=0, memory_size=10, width=7, latents=3)
    agent.behaviour.actor.weights.data.normal_(0, 0.5)
    return agent.world, agent.behaviour


def plain_memory(world, state, taken):
    reset, new, update = plain(world.core, torch.cat([state, taken], -1)).chunk(3, -1)
    return state[:, :10].lerp((reset.sigmoid() * new).tanh(), (update - 1).sigmoid())


def plain_latents(logits, uniform):
    probabilities = 0.99 * logits.view(-1, 3, 4).softmax(-1) + 0.0025
    drawn = torch.eye(4)[(probabilities.cumsum(-1) < uniform[..., None]).sum(-1)]
    return (drawn + probabilities - probabilities.detach()).flatten(1), probabilities.flatten(1)


def test_dreamers_inference():
    world, _ = small_dreamer("pomdp/Tiger-v0")
    state, (encoded,) = torch.randn(5, 22), leaves((6, 5, 7))
    evidence = rollouts.Evidence(
        torch.randn(6, 5, 3), encoded, torch.rand(6, 5) < 0.8, torch.rand(6, 5, 3)
    )
    found, wanted = torch.cat(rollouts.infer(world.core, world.posterior, state, evidence), -1), []
    for taken, seen, kept, uniform in zip(*evidence, strict=True):
        memory = plain_memory(world, state * kept[:, None], taken * kept[:, None])
        logits = plain(world.posterior, torch.cat([memory, seen], -1))
        latents, probabilities = plain_latents(logits, uniform)
        wanted.append(torch.cat([state := torch.cat([memory, latents], -1), probabilities], -1))
    inputs = [encoded, world.core.weights, world.posterior.weights]
    assert_same_function(found, torch.stack(wanted), inputs)


@pytest.mark.parametrize("env_id", ["pomdp/Tiger-v0", "pomdp/LightDark2D-v0"])
def test_dreamers_imagination(env_id):
    (world, behaviour), state = small_dreamer(env_id), torch.randn(20, 22)
    noise = behaviour._noise((4, 20), None)
    torch.manual_seed(1)
    states, actions = world.imagine(state, behaviour.actor, noise)
    torch.manual_seed(1)
    for time, uniform in enumerate(torch.rand(4, 20, 3)):
        outputs = plain(behaviour.actor, state)
        if "Tiger" in env_id:
            taken = torch.eye(3)[(outputs.softmax(-1).cumsum(-1) < noise[time]).sum(-1)]
        else:
            deviation = 0.1 + 0.9 * (outputs[:, 2:] + 2).sigmoid()
            taken = outputs[:, :2].tanh() + deviation * noise[time]
        memory = plain_memory(world, state, taken.clamp(-1, 1))
        state = torch.cat([memory, plain_latents(plain(world.prior, memory), uniform)[0]], -1)
        torch.testing.assert_close(actions[time], taken, atol=1e-4, rtol=0)
        torch.testing.assert_close(states[time + 1], state, atol=1e-4, rtol=0)

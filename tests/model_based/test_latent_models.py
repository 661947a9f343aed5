import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch

import pomdp_agents
from pomdp_agents.model_based.latentplan import em
from pomdp_agents.model_based.latentplan.bits import BitGroups
from pomdp_agents.model_based.latentplan.categorical import CategoricalModel
from pomdp_agents.model_based.latentplan.tabular import TrueModel
from pomdp_agents.model_based.replay import Rows
from pomdp_gym.memory import ExactFilter, sample_episodes


def random_model(rng, contexts, states=2, observations=2, actions=2, outcomes=4):
    def probabilities(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    tables = (
        probabilities(contexts, actions, states, size) for size in (outcomes, states, observations)
    )
    return em.Parameters(probabilities(observations, states), *tables)


STEPS = em.Steps(
    first=np.array([1, 0, 0, 0, 1, 0, 0], bool),
    action=np.array([0, 1, 0, 1, 0, 0, 1]),
    outcome=np.array([0, 2, 0, 3, 0, 0, 2]),
    terminated=np.array([0, 0, 0, 1, 0, 0, 0], bool),
    observation=np.array([1, 0, 1, 1, 0, 0, 1]),
)


def factors(model, path):
    """The entries whose product is the probability of STEPS with one path of hidden states."""
    for time, (first, action, outcome, terminated, seen) in enumerate(zip(*STEPS, strict=True)):
        given = STEPS.observation[time - 1] if len(model.sensor) > 1 else 0, action
        if first:
            yield "start", (seen, path[time])
            continue
        yield "outcome", (*given, path[time - 1], outcome)
        if not terminated:
            yield "transition", (*given, path[time - 1], path[time])
            yield "sensor", (*given, path[time], seen)


@pytest.mark.parametrize("contexts", [1, 2])
def test_forward_backward_matches_a_sum_over_all_paths(contexts):
    model = random_model(np.random.default_rng(contexts), contexts)
    total, expected = 0.0, em.Parameters(*map(np.zeros_like, model))
    for path in itertools.product(range(2), repeat=7):
        if path[3] == 0:  # No state follows a termination.
            entries = list(factors(model, path))
            probability = np.prod([getattr(model, name)[index] for name, index in entries])
            total += probability
            for name, index in entries:
                getattr(expected, name)[index] += probability
    counts, likelihood = em.expected_counts(STEPS, model)
    assert likelihood == pytest.approx(np.log(total))
    for found, wanted in zip(counts, expected, strict=True):
        np.testing.assert_allclose(found, wanted / total, atol=1e-12)


@pytest.mark.parametrize(("contexts", "openings"), [(1, [0, 1]), (1, [1, 1]), (2, [1, 3])])
def test_the_exported_tables_predict_what_the_fitted_model_does(contexts, openings):
    fitted, rewards = random_model(np.random.default_rng(0), contexts), np.array([1.0, 2, 3, 4])
    model = CategoricalModel(2, 2, 2)
    model.adopt(fitted, rewards, np.array(openings, float))
    tables, context = model.as_tables(), contexts - 1
    belief = tables.start * (tables.first_observation == 1)
    belief /= belief.sum()
    outcomes = fitted.start[1] @ fitted.outcome[context, 0]
    assert belief @ tables.expected_reward[0] == pytest.approx(outcomes @ rewards)
    going_on = fitted.start[1] * fitted.outcome[context, 0, :, ::2].sum(-1)
    seen = going_on @ fitted.transition[context, 0] @ fitted.sensor[context, 0]
    assert [(belief @ tables.continuing(0, o)).sum() for o in (0, 1)] == pytest.approx(seen)


def coin_tosses(heads, tails):
    seen = np.array([0] * (1 + heads) + [1] * tails)
    zeros = np.zeros_like(seen)
    return em.Steps(np.arange(len(seen)) == 0, zeros, zeros, zeros > 0, seen)


def test_the_cautious_sensor_shares_the_root_of_its_count_among_the_readings_seen():
    sensor = em.with_cautious_sensor(coin_tosses(85, 15), em.uniform(1, 3, 1, 2)).sensor
    assert sensor.ravel() == pytest.approx([90 / 110, 20 / 110, 0], abs=1e-4)


def test_pruning_keeps_a_rare_event_that_did_happen():
    steps = coin_tosses(99, 1)
    fit = em.prune(steps, em.refine(steps, em.uniform(1, 2, 1, 2)))
    assert fit.parameters.sensor.ravel() == pytest.approx([0.99, 0.01])


def test_many_rewards_are_binned_and_keep_their_mean():
    rewards = np.random.default_rng(0).exponential(size=(400, 1)).astype(np.float32)
    zeros = np.zeros((400, 1), np.int64)
    model = CategoricalModel(1, 1, 1)
    model.fit(Rows(zeros[..., None], zeros, rewards, zeros > 0, zeros > 0), 400)
    assert model.tables.expected_reward.item() == pytest.approx(rewards[1:].mean(), rel=1e-5)


def test_true_beliefs_match_the_exact_filter():
    env = gym.make("pomdp/RockSample4x4-v0")
    encoder = pomdp_agents.make("latentplan", env, latent="true").encoder
    exact = ExactFilter(env.unwrapped.model)
    for episode in sample_episodes(env, 3, seed=0):
        ours, theirs = (each.initial(episode.observations[0]) for each in (encoder, exact))
        for step in list(zip(episode.actions, episode.observations[1:], strict=False))[:-1]:
            ours, theirs = encoder.update(ours, *step), exact.update(theirs, *step)
            np.testing.assert_allclose(encoder.features(ours), exact.features(theirs), atol=1e-5)


def test_an_imagined_step_in_tiger_matches_a_hand_calculation():
    model = TrueModel(gym.make("pomdp/Tiger-v0").unwrapped.model)
    beliefs = torch.tensor([[0.85, 0.15]] * 3)
    # The tiger is heard on the left with probability 0.745.
    step = model.imagine(beliefs, torch.tensor([0, 0, 2]), torch.tensor([[0.74], [0.75], [0.5]]))
    assert step.reward.tolist() == pytest.approx([-1, -1, -6.5])
    assert step.continuing.tolist() == pytest.approx([1, 1, 0])
    assert step.beliefs[:2, 0].tolist() == pytest.approx([0.7225 / 0.745, 0.5])


def test_bits_that_exclude_each_other_are_drawn_as_one_choice():
    groups = BitGroups(4)
    groups.notice(torch.tensor([[1, 0, 0, 1], [0, 1, 0, 0], [0, 0, 1, 1]]))
    assert groups.leader.tolist() == [0, 0, 0, 3]
    # With 1 for no bit at all, the weights are of 10 and of 4.
    logits = torch.tensor([2.0, 3, 4, 3]).log()
    probability = groups.log_likelihood(logits, torch.tensor([0, 1, 0, 0])).exp()
    assert probability.item() == pytest.approx(0.3 * 0.25)
    drawn = groups.draw(
        logits.expand(100, 4), (torch.arange(100)[:, None].expand(100, 4) + 0.5) / 100
    )
    assert drawn.sum(0).tolist() == [20, 30, 40, 75]
    assert drawn[:, :3].sum(1).max() == 1
    groups.notice(torch.tensor([[1, 0, 1, 0]]))
    assert groups.leader.tolist() == [0, 0, 2, 3]

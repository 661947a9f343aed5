import gymnasium as gym
import numpy as np
import pytest
import torch

import pomdp_agents
from pomdp_agents.model_based.latentplan.categorical import CategoricalModel
from pomdp_agents.model_based.latentplan.tabular import TrueModel
from pomdp_agents.model_based.replay import Rows
from pomdp_gym.estimation import em
from pomdp_gym.memory import ExactFilter, sample_episodes


def random_model(rng, contexts, states=2, observations=2, actions=2, outcomes=4):
    def probabilities(*shape):
        return rng.dirichlet(np.ones(shape[-1]), shape[:-1])

    tables = (
        probabilities(contexts, actions, states, size) for size in (outcomes, states, observations)
    )
    return em.Parameters(probabilities(observations, states), *tables)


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

import gymnasium as gym
import numpy as np
import pytest
import torch

import pomdp_agents
from pomdp_agents.model_based.coding import ObservationCoder
from pomdp_agents.model_based.latentplan import point_based
from pomdp_agents.model_based.latentplan.categorical import CategoricalModel
from pomdp_agents.model_based.latentplan.routes import RoutedCategoricalModel
from pomdp_agents.model_based.latentplan.tabular import TrueModel
from pomdp_agents.model_based.migration import categorical_tables
from pomdp_agents.model_based.replay import Replay, Rows
from pomdp_gym.estimation.sparse import HMM
from pomdp_gym.memory import ExactFilter, sample_episodes


def given(model, rewards, *tables):
    model.rewards, model.symbols = np.array(rewards, float), np.arange(model.sizes[0])[:, None]
    model.adopt(HMM(*(np.ascontiguousarray(table, np.float32) for table in tables)))
    return model


def categorical(observations, actions, states):
    return CategoricalModel(ObservationCoder(gym.spaces.Discrete(observations)), actions, states)


def tiger():
    listening, wrong, right = np.eye(6)[[0, 3, 5]]
    outcome = [[listening] * 2, [wrong, right], [right, wrong]]
    sensor = [[[0.85, 0.15], [0.15, 0.85], [0, 0]], [[0, 0], [0, 0], [1, 1]]]
    tables = [0.5, 0.5], outcome, [np.eye(2)] * 3, sensor
    return given(categorical(3, 3, 2), [-1, -1, -100, -100, 10, 10], *tables)


@pytest.mark.parametrize(("contexts", "openings"), [(1, [0, 1]), (1, [1, 1]), (2, [1, 3])])
def test_a_released_model_and_its_exported_tables_predict_alike(contexts, openings):
    rng, rewards = np.random.default_rng(0), [1.0, 2, 3, 4]
    start = rng.dirichlet([1, 1], 2)
    outcome, transition, sensor = (rng.dirichlet([1] * n, (contexts, 2, 2)) for n in (4, 2, 2))
    converted = categorical_tables(start, outcome, transition, sensor, np.array(openings))
    tables, context = given(categorical(2, 2, 4), rewards, *converted).as_tables(1), contexts - 1
    belief = tables.start * (tables.first_observation == 1)
    belief /= belief.sum()
    outcomes = start[1] @ outcome[context, 0]
    assert belief @ tables.expected_reward[0] == pytest.approx(outcomes @ rewards)
    going_on = start[1] * outcome[context, 0, :, ::2].sum(-1)
    seen = going_on @ transition[context, 0] @ sensor[context, 0]
    ours = [(belief @ tables.continuing(0, o)).sum() for o in (0, 1)]
    assert ours == pytest.approx(seen, abs=1e-5)


def test_many_rewards_are_binned_and_keep_their_mean():
    rewards = np.random.default_rng(0).exponential(size=(400, 1)).astype(np.float32)
    zeros, replay = np.zeros((400, 1), np.int64), Replay(1000, 1, torch.device("cpu"))
    replay.restore(Rows(zeros[..., None], zeros, rewards, zeros > 0, zeros > 0))
    model = categorical(1, 1, 1)
    model.fit(replay, 400)
    assert model.reward.item() == pytest.approx(rewards[1:].mean(), rel=1e-3)


def test_point_based_values_reach_the_optimum_of_tiger():
    left = 1 / (1 + (0.15 / 0.85) ** torch.arange(-5.0, 6))
    vectors = point_based.solve(tiger(), torch.stack([left, 1 - left], 1), 0.95)
    assert vectors.mean(0).amax(-1).tolist() == pytest.approx([3.7702, -45, -45], abs=0.01)


def test_routes_lead_away_from_where_the_agent_has_been():
    """A corridor of seven cells, walked east from the first to the fourth."""
    cells = np.arange(7)
    model = RoutedCategoricalModel(ObservationCoder(gym.spaces.Discrete(7)), 2, 7, True)
    moves = np.eye(7)[[(cells - 1).clip(0), (cells + 1).clip(0, 6)]]
    given(model, [0, 0], np.full(7, 1 / 7), np.tile([1, 0], (2, 7, 1)), moves, [np.eye(7)] * 2)
    belief = torch.zeros(1, model.size)
    for cell in range(4):
        step = torch.tensor([1]), torch.tensor([[float(cell)]]), torch.tensor([cell == 0])
        belief = model.observe(belief, *step)
    west, east = belief[0, 7:][: model.widths["planned"]].view(2, -1)
    assert belief[0, 3] == 1
    assert (west[0], east[0]) == pytest.approx((1 - 0.85, 1))
    assert (east[:6] > west[:6]).all()


def test_true_beliefs_match_the_exact_filter():
    env = gym.make("pomdp/RockSample4x4-v0")
    encoder = pomdp_agents.make("latentplan", env, latent="true").encoder
    exact = ExactFilter(env.unwrapped.model)
    for episode in sample_episodes(env, 3, seed=0):
        ours, theirs = (each.initial(episode.observations[0]) for each in (encoder, exact))
        for step in list(zip(episode.actions, episode.observations[1:], strict=False))[:-1]:
            ours, theirs = encoder.update(ours, *step), exact.update(theirs, *step)
            np.testing.assert_allclose(encoder.features(ours), exact.features(theirs), atol=1e-5)


@pytest.mark.parametrize("true", [True, False])
def test_an_imagined_step_in_tiger_matches_a_hand_calculation(true):
    model = TrueModel(gym.make("pomdp/Tiger-v0").unwrapped.model) if true else tiger()
    beliefs = torch.tensor([[0.85, 0.15]] * 3)
    # The tiger is heard on the left with probability 0.745.
    step = model.imagine(beliefs, torch.tensor([0, 0, 2]), torch.tensor([[0.74], [0.75], [0.5]]))
    assert step.reward.tolist() == pytest.approx([-1, -1, -6.5])
    assert step.continuing.tolist() == pytest.approx([1, 1, 0])
    assert step.beliefs[:2, 0].tolist() == pytest.approx([0.7225 / 0.745, 0.5])


def test_a_cue_stays_in_the_model_when_play_stops_asking_for_it():
    agent = pomdp_agents.make("latentplan", "pomdp/HeavenHell-v0", seed=0, random_steps=5000)

    def explore(latents, first):
        """At random; and then north and east, past no priest, so the latest steps hold no cue."""
        if agent.steps < 5000:
            return torch.randint(4, first.shape)
        return torch.from_numpy(2 * (agent.replay.rows.observation[-1, :, 0] > 1))

    agent.explore = explore
    assert pomdp_agents.evaluate(agent.learn(10_000), agent.env, 20).successes.all()


def bits_for_four_rocks(seed):
    env = gym.make("pomdp/RockSample4x4-v0")
    settings = {"latent": "factored", "random_steps": 20_000, "update_period": 20, "plan": False}
    agent = pomdp_agents.make("latentplan", env, seed=seed, **settings).learn(20_000, total=100_000)
    rock_at, model = env.unwrapped.model.rules.rock_at, agent.model
    x, y = np.array([np.argwhere(rock_at == rock)[0] for rock in range(4)]).T

    def rows(reading):
        return torch.cat([torch.eye(4)[x], torch.eye(4)[y], torch.eye(3)[[reading] * 4]], 1)

    # Row i stands on rock i, and reads that it is good.
    first, checks = torch.ones(4, dtype=torch.bool), 5 + torch.arange(4)
    start = model.observe(torch.zeros(4, model.size), checks, rows(2), first)
    learned = (model.observe(start, checks, rows(1), ~first) - start)[:, : model.stored_size]
    return len(set(learned.abs().argmax(1).tolist()))


@pytest.mark.slow
def test_each_rock_gets_a_bit_of_its_own():
    """Random play may teach too little of one rock. With no balance, most seeds merge some."""
    assert sum(map(bits_for_four_rocks, range(3))) >= 11

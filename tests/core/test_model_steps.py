"""A model, stepped from Python."""

import numpy as np
import pytest
from registry_cases import every_id, make

from pomdp_gym.domains.lightdark import LightDark
from pomdp_gym.domains.rocksample import RockSample
from pomdp_gym.domains.tiger import Tiger


@every_id
def test_steps_are_elements_of_the_spaces_and_change_no_argument(env_id):
    env = make(env_id).unwrapped
    model, rng = env.model, np.random.default_rng(0)
    env.action_space.seed(0)
    state, observation = model.sample_start(rng)
    assert type(observation) is type(env.reset(seed=0)[0])
    for _ in range(30):
        assert state in model.state_space
        assert observation in model.observation_space
        action, before = env.action_space.sample(), np.copy(state)
        next_state, observation, reward, terminated = model.step(state, action, rng)
        assert np.array_equal(state, before)
        assert (type(reward), type(terminated)) == (float, bool)
        if not terminated and model.dynamics.likelihood is not None:
            assert model.likelihood(action, next_state, observation) > 0
        state, observation = model.sample_start(rng) if terminated else (next_state, observation)


@every_id
def test_a_batch_of_one_is_a_single_step(env_id):
    model = make(env_id).unwrapped.model
    model.action_space.seed(0)
    action = model.action_space.sample()
    one, many = np.random.default_rng(1), np.random.default_rng(1)
    state, _ = model.sample_start(one)
    states, _ = model.sample_start_batch(1, many)
    batch = model.step_batch(states, action, many)
    for single, (batched,) in zip(model.step(state, action, one), batch, strict=True):
        assert np.array_equal(single, batched)


@every_id
def test_any_element_of_the_state_space_steps_inside_it(env_id):
    model, rng = make(env_id).unwrapped.model, np.random.default_rng(0)
    model.state_space.seed(0)
    model.action_space.seed(0)
    for _ in range(100):
        state = model.state_space.sample()
        next_state, observation, _, _ = model.step(state, model.action_space.sample(), rng)
        assert next_state in model.state_space
        assert observation in model.observation_space


def test_tiger_follows_its_stated_probabilities():
    model, rng = Tiger(), np.random.default_rng(0)
    states, observations = model.sample_start_batch(20_000, rng)
    assert states.mean() == pytest.approx(0.5, abs=0.015)
    assert (observations == 2).all()
    _, heard, rewards, terminated = model.step_batch(states, 0, rng)
    assert (heard == states).mean() == pytest.approx(0.85, abs=0.01)
    assert (rewards == -1).all()
    assert not terminated.any()
    assert model.step_batch([0, 0], [1, 2], rng)[2].tolist() == [-100, 10]
    assert model.likelihood_batch(0, [0, 1], 0) == pytest.approx([0.85, 0.15])
    assert model.likelihood_batch([0, 0], [0, 1], [0, 1]) == pytest.approx([0.85, 0.85])


def test_likelihood_reads_an_encoded_observation():
    model = RockSample()
    state = np.array([0, 3, 1, 0, 0, 0, 0, 0, 0, 0])
    reads_good = np.zeros(17, np.int8)
    reads_good[[0, 7 + 3, 14 + 1]] = 1
    assert model.likelihood(5, state, reads_good) == pytest.approx(
        (1 + 2 ** (-np.hypot(2, 3) / 20)) / 2
    )


def test_an_empty_batch_is_empty():
    model, rng = LightDark(), np.random.default_rng(0)
    states, _ = model.sample_start_batch(0, rng)
    assert [len(part) for part in model.step_batch(states, 0, rng)] == [0] * 4


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model, rng: model.step(2, 0, rng), "state 2 is not in"),
        (lambda model, rng: model.step(0, 3, rng), "action 3 is not in"),
        (lambda model, rng: model.step(0, 0, 7), "rng must be a NumPy Generator"),
        (lambda model, rng: model.step_batch([0, 1], [0, 0, 0], rng), r"shape \(2,\)"),
        (lambda model, rng: model.likelihood(0, 0, 5), "observation 5 is not in"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call(Tiger(), np.random.default_rng(0))

import gymnasium as gym
import numpy as np
import pytest
from memory_cases import random_arrays, run, survived

import pomdp_gym
from pomdp_gym.memory import ParticleDepletionError, ParticleFilter, belief_filter, sample_episodes

LINE = gym.spaces.Box(-100, 100, (1,), np.float64)


def from_step(**functions):
    return pomdp_gym.from_step(actions=1, discount=0.9, compiled=False, **functions)


def gaussian_model(drift, with_likelihood):
    def step(state, action, rng):
        after = state + drift * rng.normal()
        return after, after + rng.normal(), 0.0, False

    def likelihood(action, state, observation):
        return np.exp(-0.5 * (observation[0] - state[0]) ** 2)

    return from_step(
        states=LINE,
        observations=LINE,
        start=lambda rng: rng.normal(size=1),
        step=step,
        likelihood=likelihood if with_likelihood else None,
    )


def kalman(readings, drift):
    mean, variance = 0.0, 1.0
    for reading in readings:
        variance += drift**2
        gain = variance / (variance + 1)
        mean, variance = mean + gain * (reading - mean), gain
    return mean, variance**0.5


def errors(env, particles, episodes):
    exact, sampled = belief_filter(env), belief_filter(env, particles, 0)
    histories = map(survived, sample_episodes(env, episodes))
    return [
        abs(exact.features(run(exact, *each)) - sampled.features(run(sampled, *each))).max()
        for each in histories
    ]


@pytest.mark.parametrize("name", ["TigerContinuing", "Tag", "RockSample4x4", "LightDark"])
def test_particles_converge_to_the_exact_belief(name):
    env = gym.make(f"pomdp/{name}-v0", max_episode_steps=8)
    for count in (100, 2000, 40_000):
        assert np.mean(errors(env, count, 10)) < 2.5 / count**0.5


@pytest.mark.parametrize("seed", range(10))
def test_particles_heed_endings_and_the_first_observation(seed):
    env = pomdp_gym.POMDPEnv(random_arrays(seed).model(), max_episode_steps=5)
    assert max(errors(env, 20_000, 4)) < 0.03


def test_a_model_with_no_likelihood_is_filtered_by_matching():
    def step(side, action, rng):
        return side, side if rng.random() < 0.85 else 1 - side, 0.0, False

    model = from_step(states=2, observations=2, start=lambda rng: int(rng.integers(2)), step=step)
    sampled = belief_filter(model, seed=0)
    assert sampled.features(run(sampled, [2, 0, 0], [0, 0]))[0] == pytest.approx(0.9698, abs=0.02)


@pytest.mark.parametrize("with_likelihood", [True, False])
def test_real_states_agree_with_the_kalman_filter(with_likelihood):
    sampled = belief_filter(gaussian_model(0.5, with_likelihood), 1000, 0)
    readings = [0.8, 1.5, 0.2]
    state = run(sampled, np.array([0.0, *readings])[:, None], [0] * 3)
    assert sampled.features(state) == pytest.approx(kalman(readings, 0.5), abs=0.1)


@pytest.mark.parametrize("name", ["Tag", "RockSample4x4"])
def test_one_particle_recovers_and_counts_it(name):
    env = gym.make(f"pomdp/{name}-v0", max_episode_steps=30)
    exact, lone, recoveries = belief_filter(env), ParticleFilter(env, 1, 0), 0
    for history in map(survived, sample_episodes(env, 10)):
        state = run(lone, *history)
        recoveries += state.recoveries
        assert (exact.features(run(exact, *history))[lone.features(state) > 0] > 0).all()
    assert recoveries > 0


def test_tables_bring_back_a_state_that_no_particle_had():
    model = pomdp_gym.from_arrays(
        transition=[np.eye(2)] * 2,
        observation=[[[1, 0], [1, 0]], np.eye(2)],
        reward=np.zeros((2, 2)),
        start=[1 - 1e-9, 1e-9],
        discount=0.9,
    )
    sampled = ParticleFilter(model, 10, 0)
    state = run(sampled, [2] + [0] * 300 + [1], [0] * 300 + [1])
    assert (state.recoveries, sampled.features(state).tolist()) == (1, [0, 1])


def test_a_real_reading_that_no_simulation_comes_near_raises():
    sampled = belief_filter(gaussian_model(0.5, False), 20, 0)
    with pytest.raises(ParticleDepletionError, match="log_likelihood"):
        run(sampled, np.array([[0.0], [90.0]]), [0])


def test_an_update_is_a_pure_function_and_a_seed_replays():
    env = gym.make("pomdp/Tag-v0")
    first, second, other = (ParticleFilter(env, 50, seed) for seed in (1, 1, 2))
    state = first.initial(30)
    kept = state.population.states.copy()
    one, again, branch = (first.update(state, action, 11) for action in (0, 0, 1))
    assert (one.population.states == again.population.states).all()
    assert [each.events[1].action[0] for each in (one, again, branch)] == [0, 0, 1]
    assert (state.population.states == kept).all()
    assert np.array_equal(second.initial(30).population.states, kept)
    assert not np.array_equal(other.initial(30).population.states, kept)


def test_particles_can_start_from_a_prior():
    sampled = ParticleFilter(gym.make("pomdp/Tiger-v0"), 1000, 0, prior=[0.1, 0.9])
    assert sampled.features(sampled.initial(2)) == pytest.approx([0.1, 0.9], abs=0.002)


@pytest.mark.parametrize("name", ["Tiger", "PocMan", "Battleship"])
@pytest.mark.parametrize(
    ("particles", "message"),
    [(0, "at least 1, not 0"), (2.5, "not 2.5"), (10**10, "GiB of memory; use fewer particles")],
)
def test_a_bad_number_of_particles_is_refused(name, particles, message):
    with pytest.raises(ValueError, match=message):
        belief_filter(gym.make(f"pomdp/{name}-v0"), particles)

import gymnasium as gym
import numpy as np
import pytest

import pomdp_gym
from pomdp_gym.memory import (
    ExactPSR,
    ImpossibleObservationError,
    ParticleFilter,
    belief_filter,
    sample_episodes,
)
from pomdp_gym.wrappers import AliasObservation, BeliefObservation

WAIT, LOOK = range(2)
CUE_0, CUE_1, QUIET, ALARM, NOTHING = range(5)


def long_after_the_cue():
    model = pomdp_gym.from_functions(
        states=[(cue, alarm) for cue in (0, 1) for alarm in (0, 1)],
        actions=["wait", "look"],
        observations=["cue-0", "cue-1", "quiet", "alarm"],
        start={(0, 0): 0.5, (1, 0): 0.5},
        transition=lambda state, action: {(state[0], 1): 1e-9, (state[0], 0): 1 - 1e-9},
        observation=lambda action, state: (
            f"cue-{state[0]}" if action == "look" else "alarm" if state[1] else "quiet"
        ),
        reward=lambda state, action: 0,
        discount=0.99,
    )
    particles = ParticleFilter(model, 20, 0)
    state = particles.update(particles.initial(NOTHING), LOOK, CUE_0)
    for _ in range(300):
        state = particles.update(state, WAIT, QUIET)
    return particles, state


def test_a_late_recovery_remembers_what_was_seen_at_the_start():
    particles, state = long_after_the_cue()
    state = particles.update(state, WAIT, ALARM)
    assert (state.recoveries, particles.features(state).tolist()) == (1, [0, 1, 0, 0])


def test_a_late_contradiction_of_the_start_is_refused():
    particles, state = long_after_the_cue()
    with pytest.raises(ImpossibleObservationError, match="cue-1"):
        particles.update(state, LOOK, CUE_1)


def test_a_vector_of_probabilities_is_a_state_of_the_exact_filter():
    exact = belief_filter(gym.make("pomdp/Tiger-v0"))
    after = exact.update(np.array([0.3, 0.7]), 0, 0)
    assert exact.probabilities(after) == pytest.approx([0.255 / 0.36, 0.105 / 0.36])
    assert exact.features([0.25, 0.75]).tolist() == [0.25, 0.75]
    with pytest.raises(ValueError, match="2 probabilities that sum to 1"):
        exact.update([0.3, 0.3], 0, 0)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        *((name, belief_filter) for name in ("RockSample", "PocManMicro", "Battleship")),
        *((name, belief_filter) for name in ("FourRooms", "LightDark2D")),
        ("Tiger", ParticleFilter),
        ("Tiger", ExactPSR),
    ],
)
def test_features_given_as_a_state_are_called_that(name, make):
    env = gym.make(f"pomdp/{name}-v0")
    update, (observations, actions, _) = make(env), sample_episodes(env, steps=1)[0]
    shown = update.features(update.initial(observations[0]))
    with pytest.raises(ValueError, match="not its features"):
        update.update(shown, actions[0], observations[1])


def test_core_tests_can_be_typed_back_whatever_their_names():
    model = pomdp_gym.from_functions(
        states=2,
        actions=["look: left"],
        observations=[(0, 0), (0, 1)],
        transition=lambda state, action: state,
        observation=lambda state: {(0, state): 0.8, (0, 1 - state): 0.2},
        reward=lambda state, action: 0,
        discount=0.9,
    )
    psr = ExactPSR(model)
    twice = " ".join([psr.core_test_names[0]] * 2)
    assert psr.probability(psr.initial(2), twice) == pytest.approx((0.8**2 + 0.2**2) / 2)


def test_a_wrapper_that_changes_the_sensor_is_found_inside_workers():
    wrappers = [lambda env: AliasObservation(env, [1, 0, 2])]
    envs = gym.make_vec("pomdp_gym:pomdp/Tiger-v0", 1, "async", wrappers=wrappers)
    try:
        with pytest.raises(ValueError, match="AliasObservation changes"):
            BeliefObservation(envs)
    finally:
        envs.close()

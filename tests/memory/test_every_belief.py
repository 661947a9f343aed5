"""What every id's belief must do."""

import gymnasium as gym
import numpy as np
import pytest
from memory_cases import run, survived
from registry_cases import draw_actions, every_id, make

from pomdp_gym.memory import ExactFilter, ExactPSR, LearnedPSR, belief_filter, sample_episodes
from pomdp_gym.wrappers import BeliefObservation


class Sealed(gym.Wrapper):
    """Replays recorded observations, so there is no state, info or random stream to read."""

    preserves_model = True

    def __init__(self, env, observations):
        super().__init__(env)
        self._observations = iter(observations)

    def reset(self, *, seed=None, options=None):
        return next(self._observations), None

    def step(self, action):
        return next(self._observations), 0.0, False, False, None


@every_id
def test_a_belief_fits_the_history_and_holds_the_truth(env_id):
    env, rng = BeliefObservation(make(env_id)), np.random.default_rng(0)
    model = env.unwrapped.model
    env.reset(seed=0)
    for action in draw_actions(env.action_space, 60):
        shown, _, terminated, truncated, _ = env.step(action)
        assert shown in env.observation_space
        if terminated or truncated:
            env.reset()
            continue
        now, drawn = env.unwrapped.snapshot(), env.belief().sample(20, rng)
        assert all(model.state_format.from_row(row) in model.state_space for row in drawn[:3])
        if model.dynamics.likelihood is not None:
            assert model.simulator.likelihood_rows(action, drawn, now.observation).all()
        if isinstance(env.state_update, ExactFilter):
            assert model.index_states(now.state) in env.memory.indices


@every_id
def test_a_filter_reads_only_actions_and_observations(env_id):
    observations, actions = survived(
        sample_episodes(make(env_id, max_episode_steps=10), 1, seed=3)[0]
    )
    live, sealed = (
        BeliefObservation(make(env_id)),
        BeliefObservation(Sealed(make(env_id), observations)),
    )
    assert (live.reset(seed=3)[0] == sealed.reset(seed=3)[0]).all()
    for action in actions:
        assert (live.step(action)[0] == sealed.step(action)[0]).all()


@pytest.mark.parametrize("name", ["Tag", "RockSample11x11", "Battleship"])
def test_the_same_seed_does_not_give_a_filter_the_hidden_state(name):
    env, matches = BeliefObservation(gym.make(f"pomdp/{name}-v0"), particles=1), 0
    for seed in range(50):
        _, info = env.reset(seed=seed)
        matches += (env.belief().states[0] == info["state"]).all()
    assert matches <= 1


@pytest.mark.slow
def test_beliefs_and_psrs_are_right_after_100_000_steps():
    env = gym.make("pomdp/TigerContinuing-v0", max_episode_steps=-1)
    (episode,) = sample_episodes(env, steps=100_000, policy=[0.9, 0.05, 0.05])
    exact, psr, learned = ExactFilter(env), ExactPSR(env), LearnedPSR.fit([episode], env)
    states = [each.initial(2) for each in (exact, psr, learned)]
    lead, misses = 0, []
    for action, observation in zip(episode.actions, episode.observations[1:], strict=True):
        pairs = zip((exact, psr, learned), states, strict=True)
        states = [each.update(state, action, observation) for each, state in pairs]
        lead = 0 if action else lead + 1 - 2 * observation
        left = 1 / (1 + (0.15 / 0.85) ** lead)
        assert abs(exact.probabilities(states[0])[0] - left) < 1e-9
        assert abs(psr.predict(states[1], 0)[0] - (0.15 + 0.7 * left)) < 1e-9
        misses.append(abs(learned.predict(states[2], 0)[0] - (0.15 + 0.7 * left)))
    assert np.mean(misses[-10_000:]) < 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "policy", "particles"),
    [
        ("Tag", [0.25] * 4 + [0], None),
        ("Tag", [0.25] * 4 + [0], 200),
        ("LaserTag", [0.25] * 4 + [0], None),
        ("LightDark", [0.25, 0.25, 0, 0.25, 0.25], None),
        ("RockSample", [1 / 12, 0, *[1 / 12] * 11], None),
        ("FourRooms", [0.5, 0.5, 0, 0, 0, 0, 0], None),
    ],
)
def test_a_belief_still_holds_the_truth_after_100_000_steps(name, policy, particles):
    env = gym.make(f"pomdp/{name}-v0", max_episode_steps=-1)
    history = survived(sample_episodes(env, steps=100_000, policy=policy)[0])
    update, model = belief_filter(env, particles, 0), env.unwrapped.model
    state = run(update, *history)
    assert len(history[1]) == 100_000
    assert update.features(state) in update.space
    drawn = update.belief(state).sample(100_000, np.random.default_rng(0))
    assert (drawn == env.unwrapped.snapshot().state)[:, :5].all(axis=1).any(), model.name

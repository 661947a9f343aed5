import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memory_cases import MOSTLY_LISTEN, Arrays, random_arrays, run, survived

import pomdp_gym
from pomdp_gym.memory import (
    ExactFilter,
    ExactPSR,
    ImpossibleObservationError,
    LearnedPSR,
    Trajectory,
    sample_episodes,
)
from pomdp_gym.memory.trajectories import states_before_steps
from pomdp_gym.wrappers import PSRObservation


@pytest.fixture(scope="module")
def tiger():
    return gym.make("pomdp/Tiger-v0")


@pytest.fixture(scope="module")
def learned(tiger):
    return LearnedPSR.fit(sample_episodes(tiger, steps=20_000, policy=MOSTLY_LISTEN), tiger)


def probability_of(tables, belief, test):
    for action, observation in test:
        belief = belief @ tables.continuing(action, observation)
    return belief.sum()


def mean_error(psr, env, action=0, **play):
    exact, episodes = ExactPSR(env), sample_episodes(env, steps=2000, seed=99, **play)
    found, expected = (
        np.array([each.predict(state, action) for state in states_before_steps(each, episodes)])
        for each in (psr, exact)
    )
    return abs(found - expected).max(axis=1).mean()


def test_tiger_needs_two_core_tests(tiger):
    psr = ExactPSR(tiger)
    assert psr.core_test_names == ["listen:heard-left", "listen:heard-right"]
    state = run(psr, [2, 0], [0])
    assert psr.features(state) == pytest.approx([0.745, 0.255])
    twice = 0.85 * 0.85**2 + 0.15 * 0.15**2
    assert psr.probability(state, "listen:heard-left listen:heard-left") == pytest.approx(twice)
    assert psr.probability(state, [(0, "heard-left"), ("listen", 0)]) == pytest.approx(twice)
    assert psr.probability(state, "open-left:nothing listen:heard-left") == 0
    assert psr.probability(state, []) == 1


@settings(max_examples=40)
@given(st.integers(0, 10**6))
def test_exact_predictions_equal_the_beliefs(seed):
    env = pomdp_gym.POMDPEnv(random_arrays(seed, most_states=8).model())
    psr, exact, tables = ExactPSR(env), ExactFilter(env), env.model.tables
    assert len(psr.core_tests) <= tables.state_count
    history = survived(sample_episodes(env, 1, seed=seed)[0])
    state, belief = run(psr, *history), exact.probabilities(run(exact, *history))
    sizes = tables.action_count, tables.observation_count
    for test in [*psr.core_tests, *np.random.default_rng(seed).integers(sizes, size=(4, 3, 2))]:
        assert abs(psr.probability(state, test) - probability_of(tables, belief, test)) < 1e-9
    core = [probability_of(tables, belief, test) for test in psr.core_tests]
    assert psr.features(state) == pytest.approx(core, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
def test_states_that_mix_others_add_no_dimension(seed):
    # Each of six states acts as a mixture of three kinds.
    rng = np.random.default_rng(seed)
    transition = rng.dirichlet(np.ones(3), 6) @ rng.dirichlet(np.ones(6), (2, 3))
    sensor = rng.dirichlet(np.ones(2), (2, 6))
    arrays = Arrays(np.ones(6) / 6, np.zeros(6, int), transition, sensor, transition < 0)
    env = pomdp_gym.POMDPEnv(arrays.model(), max_episode_steps=2000)
    psr, exact = ExactPSR(env), ExactFilter(env)
    assert len(psr.core_tests) == 3
    history = survived(sample_episodes(env, 1)[0])
    expected = probability_of(env.model.tables, exact.probabilities(run(exact, *history)), [(1, 0)])
    assert abs(psr.predict(run(psr, *history), 1)[0] - expected) < 1e-9


@pytest.mark.parametrize("seed", range(10))
def test_core_tests_do_not_depend_on_the_order_of_the_sums(seed):
    start, first, transition, sensor, terminal = arrays = random_arrays(seed, most_states=20)
    order = np.random.default_rng(seed).permutation(len(start))
    both = np.ix_(range(len(sensor)), order, order)
    shuffled = Arrays(
        start[order], first[order], transition[both], sensor[:, order], terminal[both]
    )
    assert ExactPSR(shuffled.model()).core_tests == ExactPSR(arrays.model()).core_tests


@pytest.mark.parametrize(
    "name",
    [
        "TigerContinuing",
        "TMaze",
        "HeavenHell",
        "RockSample4x4",
        pytest.param("Tag", marks=pytest.mark.slow),
    ],
)
def test_built_in_models_have_exact_psrs(name):
    env = gym.make(f"pomdp/{name}-v0", max_episode_steps=90)
    psr, exact, tables = ExactPSR(env), ExactFilter(env), env.unwrapped.model.tables
    for history in map(survived, sample_episodes(env, 2)):
        state, belief = run(psr, *history), exact.probabilities(run(exact, *history))
        for test in psr.core_tests[:: 1 + len(psr.core_tests) // 10]:
            assert abs(psr.probability(state, test) - probability_of(tables, belief, test)) < 1e-9


@pytest.mark.parametrize(
    "name", ["RockSample", "RockSample15x15", "PocMan", "LightDark", "LaserTag"]
)
def test_an_unsupported_model_is_refused_with_the_alternative(name):
    with pytest.raises(ValueError, match=r"an exact PSR needs .* BeliefObservation"):
        PSRObservation(gym.make(f"pomdp/{name}-v0"))


def test_an_impossible_observation_is_named(tiger):
    with pytest.raises(ImpossibleObservationError, match=r"nothing.*listen"):
        run(ExactPSR(tiger), [2, 2], [0])


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("lisen:heard-left", "Did you mean 'listen'"),
        ([(0, 7)], "observation must be an integer from 0 to 2, not 7"),
        ((0, 1), "list of .* pairs"),
        ("listen", "list of .* pairs"),
    ],
)
def test_a_bad_test_is_refused(tiger, test, message):
    psr = ExactPSR(tiger)
    with pytest.raises(ValueError, match=message):
        psr.probability(psr.initial(2), test)


@pytest.mark.parametrize("name", ["Tiger", "TigerContinuing"])
def test_a_learned_psr_is_close_and_improves(name):
    env = gym.make(f"pomdp/{name}-v0")
    episodes = sample_episodes(env, steps=100_000)
    few, many = (LearnedPSR.fit(episodes[: len(episodes) // share]) for share in (30, 1))
    assert len(many.core_tests) == 2
    assert mean_error(many, env) < min(0.02, mean_error(few, env) / 2)


def logs_of_a_listener(name, steps, exploration):
    """Tiger, played by opening a door once one side leads by two."""
    env, rng, episodes = gym.make(f"pomdp/{name}-v0"), np.random.default_rng(0), []
    env.reset(seed=0)
    while steps > 0:
        seen, taken, lead, ended, cut = [env.reset()[0]], [], 0, False, False
        while not (ended or cut):
            action = 2 if lead >= 2 else 1 if lead <= -2 else 0
            action = int(rng.integers(3)) if rng.random() < exploration else action
            observation, _, ended, cut, _ = env.step(action)
            seen.append(observation)
            taken.append(action)
            lead = 0 if action else lead + 1 - 2 * observation
        episodes.append(Trajectory(seen, taken, ended))
        steps -= len(taken)
    return episodes


@pytest.mark.parametrize("name", ["Tiger", "TigerContinuing"])
def test_a_policy_that_follows_the_observations_does_not_bias_a_psr(name):
    psr = LearnedPSR.fit(logs_of_a_listener(name, 150_000, 0.2))
    assert len(psr.core_tests) == 2
    for lead in (1, 2, 3):
        right = (0.85 ** (lead + 1) + 0.15 ** (lead + 1)) / (0.85**lead + 0.15**lead)
        state = run(psr, [2] + [0] * lead, [0] * lead)
        assert psr.predict(state, 0)[0] == pytest.approx(right, abs=0.02)


def test_logs_that_never_explore_are_refused():
    with pytest.raises(ValueError, match=r"untried .* also explore"):
        LearnedPSR.fit(logs_of_a_listener("Tiger", 3000, 0))


def test_a_learned_psr_reads_array_observations_and_stays_in_its_space():
    env = gym.make("pomdp/PocManMicro-v0")
    wrapped = PSRObservation(env, LearnedPSR.fit(sample_episodes(env, steps=2000), env, rank=10))
    for episode in sample_episodes(wrapped, 10, seed=1):
        assert all(shown in wrapped.observation_space for shown in episode.observations)
    assert wrapped.observation_space.shape == (10,)


def test_a_saved_psr_predicts_the_same(tiger, learned, tmp_path):
    learned.save(tmp_path / "tiger.json")
    assert [path.name for path in tmp_path.iterdir()] == ["tiger.json"]
    wrapped = PSRObservation(tiger, tmp_path / "tiger.json")
    loaded = gym.make(gym.envs.registration.EnvSpec.from_json(wrapped.spec.to_json())).state_update
    assert loaded.core_test_names == learned.core_test_names
    assert loaded.core_test_names[0].startswith("listen:heard-")
    assert (run(loaded, [2, 0, 1, 1], [0] * 3) == run(learned, [2, 0, 1, 1], [0] * 3)).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda saved: saved.update(version=2), "version 2"),
        (lambda saved: saved.pop("symbols"), "lacks 'symbols'"),
        (lambda saved: saved["parameters"].update(readout=[[1.0]]), "readout must be"),
        (lambda saved: saved["parameters"].update(centre=[None, 1]), "centre must be finite"),
    ],
)
def test_a_damaged_file_is_refused(learned, tmp_path, change, message):
    learned.save(path := tmp_path / "tiger.json")
    change(saved := json.loads(path.read_text()))
    path.write_text(json.dumps(saved))
    with pytest.raises(ValueError, match=f"cannot load a learned PSR from .*{message}"):
        LearnedPSR.load(path)


def test_unusable_data_are_refused(tiger, learned):
    with pytest.raises(ValueError, match="too few steps"):
        LearnedPSR.fit(sample_episodes(tiger, 2))
    with pytest.raises(ValueError, match="rank must be at most"):
        LearnedPSR.fit(sample_episodes(tiger, 200), rank=50)
    with pytest.raises(ValueError, match="one observation more than actions"):
        LearnedPSR.fit([([2], [0], False)])
    with pytest.raises(ValueError, match="use HistoryObservation"):
        LearnedPSR.fit(sample_episodes(gym.make("pomdp/LightDark-v0"), 5))
    with pytest.raises(ValueError, match="has 3 actions"):
        PSRObservation(gym.make("pomdp/Tag-v0"), learned)


@pytest.mark.parametrize(("name", "states"), [("Hallway", 60), ("Hallway2", 92)])
def test_rounding_adds_no_core_test_to_the_hallways(corpus, name, states):
    # The four headings in the goal cell all lead back to the start, so they count as one.
    psr = ExactPSR(pomdp_gym.read_model(next(corpus.rglob(f"{name}.pomdp"))))
    assert len(psr.core_tests) == states - 3

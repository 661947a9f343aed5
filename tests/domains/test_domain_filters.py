"""Each domain's own filter, against answers that come only from running the model's step."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from memory_cases import by_rejection, run, survived
from scipy.special import softmax

from pomdp_gym.domains.fourrooms import model as fourrooms
from pomdp_gym.domains.pocman import model as pocman
from pomdp_gym.memory import (
    ExactFilter,
    ImpossibleObservationError,
    belief_filter,
    sample_episodes,
)

NORTH, EAST, SOUTH, WEST = range(4)


def many_starts(model):
    return model.simulator.start_rows(60_000, np.array([1]))[0]


def assert_matches(model, belief, states):
    """Every marginal, stated or sampled, is within five standard errors of that of the states."""
    drawn = belief.sample(4000, np.random.default_rng(0))
    for entry, size in enumerate(model.state_space.nvec):
        expected = np.bincount(states[:, entry], minlength=size) / len(states)
        stated = belief.marginal(entry, size)
        spread = np.sqrt(np.maximum(stated * (1 - stated), 0.003))
        assert (abs(stated - expected) < 5 * spread * np.sqrt(1 / len(states) + 1 / 4000)).all()
        sampled = np.bincount(drawn[:, entry], minlength=size) / len(drawn)
        assert (abs(stated - sampled) < 7 * spread / np.sqrt(len(drawn))).all()


def test_rocksample_equals_the_filter_on_its_tables():
    env = gym.make("pomdp/RockSample4x4-v0", good_probability=0.3)
    factored, exact = belief_filter(env), ExactFilter(env)
    for history in map(survived, sample_episodes(env, 30)):
        ours, theirs = (each.belief(run(each, *history)) for each in (factored, exact))
        for entry, size in enumerate(env.unwrapped.state_space.nvec):
            assert ours.marginal(entry, size) == pytest.approx(theirs.marginal(entry, size))
        assert factored.features(run(factored, *history))[8:] == pytest.approx(ours.good, abs=1e-6)


def test_the_largest_rocksample_builds_no_table():
    env = gym.make("pomdp/RockSample15x15-v0")
    factored = belief_filter(env, prior=[0.25] * 15)
    assert factored.features(factored.initial(env.reset()[0]))[30:] == pytest.approx(0.25)
    assert "_tables" not in vars(env.unwrapped.model)


def test_rocksample_refuses_a_sampled_rock_that_reads_good():
    model = gym.make("pomdp/RockSample-v0", rocks=[(0, 3)]).unwrapped.model
    none, good = model.encode(np.array([[2, 0, 3], [1, 0, 3]]))
    with pytest.raises(ImpossibleObservationError, match=r"good.*check-0"):
        run(belief_filter(model), [none, none, good], [4, 5])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("name", "settings", "steps"),
    [
        ("PocManMicro", {"food_probability": 0.15}, 7),
        ("PocManMini", {}, 8),
        ("Battleship", {"size": 5, "ships": [3, 2, 1]}, 7),
    ],
)
def test_marginals_agree_with_rejection_sampling(name, settings, steps, seed):
    env = gym.make(f"pomdp/{name}-v0", max_episode_steps=steps, **settings)
    history = survived(sample_episodes(env, 1, seed=seed)[0])
    model, update = env.unwrapped.model, belief_filter(env, 4000, 0)
    states = by_rejection(model, many_starts(model), *history)
    assert len(states) > 20
    assert_matches(model, update.belief(run(update, *history)), states)


def test_fourrooms_equals_the_enumeration_of_every_start():
    env = gym.make("pomdp/FourRooms-v0", size=9)
    model, update = env.unwrapped.model, belief_filter(env)
    starts = []
    for gaps in itertools.product((1, 2, 3), (1, 2, 3), (5, 6, 7), (5, 6, 7)):
        free = np.argwhere(~model.walls(np.array([0] * 5 + [*gaps, 0])))
        agent, goal = np.nonzero(~np.eye(len(free), dtype=bool))
        rest = np.tile([*gaps, 0], (len(agent), 1))
        starts.append(np.column_stack([free[agent], 0 * agent, free[goal], rest]))
    starts, sizes = np.concatenate(starts), []
    for seed, episode in enumerate(sample_episodes(env, 12, policy=[0.25, 0.25, 0.5, 0, 0, 0, 0])):
        observations, actions = survived(episode)
        history = observations[: seed // 2 + 1], actions[: seed // 2]
        starts[:, fourrooms.HEADING] = observations[0][-4:].argmax()
        states, belief = by_rejection(model, starts, *history), update.belief(run(update, *history))
        for entry, size in enumerate(model.state_space.nvec):
            expected = np.bincount(states[:, entry], minlength=size) / len(states)
            assert belief.marginal(entry, size) == pytest.approx(expected, abs=1e-9)
        for x, y in ((fourrooms.X, fourrooms.Y), (fourrooms.GOAL_X, fourrooms.GOAL_Y)):
            expected = np.bincount(9 * states[:, x] + states[:, y], minlength=81) / len(states)
            assert belief.joint(x, y).ravel() == pytest.approx(expected, abs=1e-9)
        drawn = belief.sample(4000, np.random.default_rng(0))
        assert set(map(bytes, drawn)) <= set(map(bytes, states))
        assert_matches(model, belief, drawn)
        sizes.append(len(states))
    assert max(sizes) > 1000


@pytest.mark.parametrize("ghost_range", [0, 3])
def test_pocman_agrees_with_rejection_sampling_when_a_ghost_is_eaten(ghost_range):
    env = gym.make("pomdp/PocManMini-v0", ghost_range=ghost_range, food_probability=1)
    model, update = env.unwrapped.model, belief_filter(env, 500, 0)
    starts, actions = many_starts(model), [WEST, WEST, NORTH, NORTH, NORTH, NORTH, NORTH, EAST]
    starts = np.tile(starts, (2, 1))
    starts[:, pocman.POWER] = 15
    for seed in range(1000):
        observations = [env.reset(seed=seed, options={"state": starts[0]})[0]]
        steps = [env.step(action) for action in actions]
        if any(reward in (24, 34) for _, reward, *_ in steps):
            break
    else:
        pytest.fail("no ghost was eaten")
    state = update.initial(observations[0])._replace(power=15)
    for action, (observation, *_) in zip(actions, steps, strict=True):
        state = update.update(state, action, observation)
        observations.append(observation)
    states = by_rejection(model, starts, observations, actions)
    assert len(states) > 40
    assert_matches(model, update.belief(state), states)


def test_pocman_knows_its_power_after_a_pill():
    env = gym.make("pomdp/PocMan-v0", ghosts=0)
    update, actions = belief_filter(env), [WEST] * 8 + [SOUTH] * 2 + [NORTH]
    observations = [env.reset(seed=0)[0], *(env.step(action)[0] for action in actions)]
    assert (
        run(update, observations, actions).power
        == 14
        == env.unwrapped.snapshot().state[pocman.POWER]
    )


def test_pocman_recovers_when_its_one_hypothesis_is_wrong():
    env = gym.make("pomdp/PocManMini-v0")
    model, lone, recoveries = env.unwrapped.model, belief_filter(env, 1, 0), 0
    for observations, actions in map(survived, sample_episodes(env, 60)):
        state = run(lone, observations, actions)
        recoveries += state.recoveries
        for row in lone.belief(state).sample(5, np.random.default_rng(0)):
            seen = model.decode(np.array(observations[-1:]))
            assert model.simulator.likelihood_rows(0, row[None], seen) == 1
    assert recoveries > 0


@pytest.mark.parametrize(
    "settings",
    [
        {"ghosts": 0},
        {"ghosts": 6},
        {"power_steps": 1},
        {"food_probability": 1},
        {"chase_probability": 1},
    ],
)
def test_pocman_serves_every_setting(settings):
    env = gym.make("pomdp/PocMan-v0", max_episode_steps=25, **settings)
    update = belief_filter(env, 8, 0)
    for history in map(survived, sample_episodes(env, 3)):
        state = run(update, *history)
        assert update.features(state) in update.space
        assert (
            update.belief(state).sample(3, np.random.default_rng(0))[0] in env.unwrapped.state_space
        )


def test_pocman_refuses_a_ghost_that_cannot_have_come_so_far():
    env = gym.make("pomdp/PocMan-v0")
    observations = [env.reset(seed=0)[0], env.step(WEST)[0]]
    observations[1][9] = 1
    with pytest.raises(ImpossibleObservationError, match=r"hears a ghost.*west"):
        run(belief_filter(env), observations, [WEST])


def test_battleship_layouts_fit_every_shot_to_the_end():
    env = gym.make("pomdp/Battleship-v0")
    model, update = env.unwrapped.model, belief_filter(env, 2, 0)
    for seed in range(10):
        shots = np.random.default_rng(seed).permutation(100)
        observation, info = env.reset(seed=seed)
        state, truth = update.initial(observation), model.occupied(info["state"])
        for count, shot in enumerate(shots, 1):
            observation, _, terminated, _, _ = env.step(shot)
            if terminated:
                break
            state = update.update(state, shot, observation)
            for row in update.belief(state).states:
                assert model.state_fault(row) is None
                assert (model.occupied(row) == truth)[shots[:count]].all()


def test_battleship_refuses_ships_that_would_touch():
    with pytest.raises(ImpossibleObservationError, match=r"hit.*x1y1"):
        run(belief_filter(gym.make("pomdp/Battleship-v0", size=6, ships=[3, 2])), [2, 1, 1], [0, 7])


def test_fourrooms_refuses_a_view_that_changes_while_standing_still():
    env = gym.make("pomdp/FourRooms-v0")
    views = [env.reset(seed=seed)[0] for seed in (0, 1)]
    with pytest.raises(ImpossibleObservationError, match="done"):
        run(belief_filter(env), views, [6])


def test_lightdark2d_agrees_with_importance_sampling():
    env = gym.make("pomdp/LightDark2D-v0", max_episode_steps=6)
    model, update, stream = env.unwrapped.model, belief_filter(env), np.array([1])
    observations, actions = survived(sample_episodes(env, 1)[0])
    states, weights = model.simulator.start_rows(200_000, stream)[0], 1.0
    for action, observation in zip(actions, observations[1:], strict=True):
        states = model.simulator.step_rows(states, action, stream).states
        weights = weights * model.simulator.likelihood_rows(action, states, observation)
    mean = np.average(states, 0, weights)
    expected = np.append(mean, np.sqrt(np.average((states - mean) ** 2, 0, weights)))
    state = run(update, observations, actions)
    assert update.features(state) == pytest.approx(expected, abs=0.03)
    drawn = update.belief(state).sample(20_000, np.random.default_rng(0))
    assert np.append(drawn.mean(0), drawn.std(0)) == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_lightdark2d_refines_a_grid_that_is_coarser_than_the_belief(seed):
    env = gym.make("pomdp/LightDark2D-v0", start_variance=1e4, variance_floor=1e-4, horizon=20)
    update, start = belief_filter(env), [5.02, 1.0, 0.0]
    observations = [env.reset(seed=seed, options={"state": start})[0]]
    observations += [env.step(np.zeros(2, np.float32))[0] for _ in range(10)]
    # By quadrature. Beside so wide a prior, y leaves only its readings' scatter and one factor.
    x, (seen_x, seen_y, _) = np.linspace(4, 6, 200_001), np.array(observations[1:], float).T
    noise = 0.5 * (5 - x) ** 2 + 1e-4
    squares = np.square(seen_x - x[:, None]).sum(axis=1) + 10 * seen_y.var()
    weights = softmax(-squares / noise / 2 - 9.5 * np.log(noise))
    mean, deviation = weights @ x, np.sqrt(weights @ (x - weights @ x) ** 2)
    shown = update.features(run(update, observations, np.zeros((10, 2), np.float32)))
    assert shown[[0, 3]] == pytest.approx([mean, deviation], abs=deviation / 5)

import math

import gymnasium as gym
import numpy as np
import pytest
from scipy import ndimage, stats

from pomdp_gym.core.streams import new_stream
from pomdp_gym.domains.compass import EAST, NORTH
from pomdp_gym.domains.lasertag.model import FIRST_PLACE, LaserTag
from pomdp_gym.domains.pursuit.model import TAG

# The map in LaserTag.jl's record of a run of DESPOT's C++.
OBSTACLES = [(2, 0), (5, 3), (9, 3), (9, 4), (1, 5), (5, 5), (0, 6), (4, 6)]
ROOT_2 = math.sqrt(2)


@pytest.fixture(scope="module")
def model():
    return LaserTag(obstacles=OBSTACLES)


def state(model, robot, opponent):
    cells = model.pursuit.cells.tolist()
    return model.pursuit.join(cells.index(list(robot)), cells.index(list(opponent)))


def test_the_published_ranges_and_likelihood(model):
    there = state(model, (0, 1), (10, 6))
    assert model.ranges[there] == pytest.approx(
        [5, 11, 2, 1, 6 * ROOT_2, 2 * ROOT_2, *[ROOT_2] * 2]
    )
    likelihood = model.simulator.likelihood_rows(0, np.array([[there]]), [4, 9, 0, 0, 6, 2, 0, 0])
    # DESPOT approximates the normal distribution function to about seven digits.
    assert likelihood[0] == pytest.approx(0.00258604, rel=1e-5)


def test_the_opponent_stops_only_the_beam_that_it_is_on(model):
    clear = model.ranges[state(model, (0, 1), (10, 6))]
    for opponent, beam, length in [((4, 1), 1, 4), ((2, 3), 4, 2 * ROOT_2)]:
        expected = np.where(np.arange(8) == beam, length, clear)
        assert model.ranges[state(model, (0, 1), opponent)] == pytest.approx(expected)


def test_readings_follow_the_one_sided_formula(model):
    cornered = state(model, (0, 1), (10, 6))
    steps = model.simulator.step_rows(np.full((40_000, 1), cornered), TAG, new_stream(0, "test"))
    errors = 2.5 * np.abs(np.random.default_rng(0).standard_normal((40_000, 8)))
    expected = np.floor(model.ranges[cornered] - errors).clip(0)
    assert np.array_equal(steps.observations.max(axis=0), [4, 10, 1, 0, 8, 2, 1, 1])
    for beam in range(8):
        assert stats.ks_2samp(steps.observations[:, beam], expected[:, beam]).pvalue > 1e-3


def test_obstacles_block_both_players(model):
    row = model.tables.continuing(EAST)[[state(model, (1, 0), (4, 3))]]
    expected = {state(model, (1, 0), (4, 3)): 0.6, state(model, (1, 0), (4, 4)): 0.4}
    assert dict(zip(row.indices, row.data, strict=True)) == pytest.approx(expected)
    assert model.state_count == 69 * 70
    assert np.count_nonzero(model.tables.start == 1 / 69**2) == 69**2


@pytest.mark.parametrize(("actions", "success"), [([EAST, TAG], True), ([TAG, EAST, TAG], False)])
def test_flags_rewards_and_success(model, actions, success):
    env = gym.make("pomdp/LaserTag-v0", obstacles=OBSTACLES, flee_probability=0)
    assert not env.reset(options={"state": state(model, (3, 3), (4, 3))})[0].any()
    *earlier, last = (env.step(action) for action in actions)
    assert [step[1] for step in earlier] == [-10, -1][-len(earlier) :]
    assert earlier[-1][0].tolist() == [11] * 8 + [1, 1]
    assert last[1:3] == (10, True)
    assert last[4]["is_success"] is success


def test_the_map_comes_from_the_layout_seed_alone():
    env = gym.make("pomdp/LaserTag-v0")
    obstacles = env.unwrapped.model.obstacles
    env.reset(seed=5)
    assert obstacles == LaserTag(layout_seed=0).obstacles != LaserTag(layout_seed=1).obstacles
    # Scores on the default id depend on this map, so it may never change.
    assert sorted(obstacles) == [(0, 3), (1, 3), (2, 6), (4, 2), (4, 4), (4, 5), (8, 6), (10, 4)]
    free = np.ones((11, 7))
    free[tuple(np.transpose(obstacles))] = 0
    assert ndimage.label(free)[1] == 1


def test_a_known_start_shows_the_robot_and_nothing_of_the_opponent():
    env = gym.make("pomdp/LaserTag-v0", known_start=True)
    model, starts = env.unwrapped.model, set()
    for seed in range(20):
        first, info = env.reset(seed=seed)
        assert not first[:FIRST_PLACE].any()
        starts.add(first.tobytes())
        for seen, *_, known in [(first, info), env.step(NORTH)]:
            robot = model.pursuit.split(known["state"])[0]
            x, y = model.pursuit.cells[robot]
            assert np.flatnonzero(seen[FIRST_PLACE:]).tolist() == [x, 11 + y]
            assert model.decode(seen[None])[0, -1] == robot
    assert len(starts) > 10


@pytest.mark.parametrize("observation", [[0.5] * 8 + [0, 1], [3] * 8 + [1, 1], [3] * 8 + [0, 0]])
def test_decoding_refuses_what_no_step_shows(model, observation):
    with pytest.raises(ValueError, match="not whole readings"):
        model.decode(np.array([observation]))

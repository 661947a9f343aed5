from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from minigrid.envs import FourRoomsEnv
from scipy import stats

from pomdp_gym.core.streams import new_stream
from pomdp_gym.domains.fourrooms.model import (
    FORWARD,
    GOAL_X,
    GOAL_Y,
    HEADING,
    STEPS,
    FourRooms,
    X,
    Y,
)

# Minigrid's codes for unseen, empty, wall and goal.
CODES = np.array([(0, 0, 0), (1, 0, 0), (2, 5, 0), (8, 1, 0)])
AHEAD = [(1, 0), (0, 1), (-1, 0), (0, -1)]


def state_of(oracle):
    cells = [None if cell is None else cell.type for cell in oracle.grid.grid]
    size = oracle.width
    middle = size // 2
    goal_y, goal_x = divmod(cells.index("goal"), size)
    north, south = (y for y in range(size) if cells[size * y + middle] != "wall")
    west, east = (x for x in range(size) if cells[size * middle + x] != "wall")
    agent = (*oracle.agent_pos, oracle.agent_dir)
    return np.array([*agent, goal_x, goal_y, north, west, east, south, oracle.step_count])


def shortest_path(model, state):
    walls, goal = model.walls(state).tolist(), (state[GOAL_X], state[GOAL_Y])
    paths = {tuple(state[:GOAL_X].tolist()): ()}
    frontier = deque(paths)
    while (pose := frontier.popleft())[:2] != goal:
        x, y, heading = pose
        turns = [(x, y, (heading - 1) % 4), (x, y, (heading + 1) % 4)]
        ahead = (x + AHEAD[heading][0], y + AHEAD[heading][1], heading)
        for action, reached in enumerate([*turns, ahead]):
            if reached not in paths and not walls[reached[0]][reached[1]]:
                paths[reached] = (*paths[pose], action)
                frontier.append(reached)
    return paths[pose]


def assert_same_view(bits, expected):
    assert np.array_equal(bits[:196].reshape(7, 7, 4) @ CODES, expected["image"])
    assert np.flatnonzero(bits[196:]).tolist() == [expected["direction"]]


@pytest.mark.parametrize("episodes", [100, pytest.param(1000, marks=pytest.mark.slow)])
def test_episodes_are_the_same_as_minigrids(episodes):
    oracle, env = FourRoomsEnv(), gym.make("pomdp/FourRooms-v0")
    rng, goals = np.random.default_rng(0), 0
    for seed in range(episodes):
        expected, _ = oracle.reset(seed=seed)
        seen, info = env.reset(options={"state": state_of(oracle)})
        assert_same_view(seen, expected)
        # Wandering alone seldom passes a gap or reaches the goal, so the end of it is guided.
        wandering = rng.choice(7, rng.integers(130), p=[0.15, 0.15, 0.58, *[0.03] * 4])
        actions, ended = deque(wandering), False
        while not ended:
            actions = actions or deque(shortest_path(env.unwrapped.model, info["state"]))
            action = actions.popleft()
            expected, *expected_outcome, _ = oracle.step(action)
            seen, *outcome, info = env.step(action)
            assert_same_view(seen, expected)
            assert outcome == expected_outcome
            ended = any(outcome[1:])
        assert np.array_equal(info["state"], state_of(oracle))
        assert info["is_success"] == outcome[1]
        goals += outcome[1]
    assert 0.4 < goals / episodes < 0.9


def test_layouts_follow_minigrids_distribution():
    oracle, theirs = FourRoomsEnv(), []
    for seed in range(3000):
        oracle.reset(seed=seed)
        theirs.append(state_of(oracle))
    ours, _ = FourRooms().simulator.start_rows(100_000, new_stream(0, "test"))
    features = [lambda states, entry=entry: states[:, entry] for entry in range(STEPS)]
    features.append(lambda states: np.abs(states[:, :HEADING] - states[:, GOAL_X:][:, :2]).sum(1))
    for feature in features:
        samples = (feature(each).clip(max=26) for each in (ours, np.array(theirs)))
        counts = np.array([np.bincount(sample, minlength=27) for sample in samples])
        assert np.array_equal(counts[0] > 0, counts[1] > 0)
        assert stats.chi2_contingency(counts[:, counts[0] > 0]).pvalue > 1e-3


@pytest.mark.parametrize(("x", "y"), [(X, Y), (GOAL_X, GOAL_Y)])
def test_agent_and_goal_are_uniform_over_the_260_free_cells(x, y):
    model = FourRooms()
    states, _ = model.simulator.start_rows(100_000, new_stream(1, "test"))
    counts = np.bincount(19 * states[:, x] + states[:, y], minlength=19 * 19).reshape(19, 19)
    in_a_line = np.where(np.arange(1, 18) == 9, 1 / 8, 1)
    probability = np.outer(in_a_line, in_a_line) / 260
    is_free = probability > probability[8, 8]
    observed = counts[1:-1, 1:-1][is_free]
    assert stats.chisquare(observed, len(states) * probability[is_free]).pvalue > 1e-3
    assert not any(map(model.state_fault, states[:1000]))


def test_an_all_knowing_agent_takes_16_steps():
    model = FourRooms()
    states, _ = model.simulator.start_rows(1500, new_stream(0, "test"))
    lengths = np.array([len(shortest_path(model, state)) for state in states])
    error = 3 * np.sqrt(2) * stats.sem(lengths)
    assert lengths.mean() == pytest.approx(16.0, abs=error)
    assert 1 - 0.009 * lengths.mean() == pytest.approx(0.856, abs=0.009 * error)


@pytest.mark.parametrize("size", [5, 9, 31])
def test_other_sizes_are_minigrids_too(size):
    oracle, env = (
        FourRoomsEnv(max_steps=40),
        gym.make("pomdp/FourRooms-v0", size=size, max_steps=40),
    )
    oracle.width = oracle.height = size
    rng = np.random.default_rng(0)
    for seed in range(10):
        oracle.reset(seed=seed)
        env.reset(options={"state": state_of(oracle)})
        outcome = [0, False, False]
        while not any(outcome[1:]):
            action = min(rng.integers(5), FORWARD)
            (seen, *outcome, _), (expected, *wanted, _) = env.step(action), oracle.step(action)
            assert_same_view(seen, expected)
            assert outcome == wanted


def test_without_the_cap_a_late_goal_still_pays():
    env = gym.make("pomdp/FourRooms-v0", max_episode_steps=-1)
    env.reset(options={"state": [1, 1, 0, 2, 1, 4, 4, 12, 12, 0]})
    for _ in range(150):
        assert env.step(6)[4]["state"] in env.unwrapped.state_space
    assert env.step(FORWARD)[1:3] == (pytest.approx(0.1), True)

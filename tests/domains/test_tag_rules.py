import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym.domains.compass import EAST, NORTH, WEST
from pomdp_gym.domains.pursuit.model import TAG


def cell(x, y):
    return 10 * y + x if y < 2 else 20 + 3 * (y - 2) + (x - 5)


def state(robot, opponent):
    return 30 * cell(*robot) + cell(*opponent)


@pytest.fixture(scope="module")
def tables():
    return gym.make("pomdp/Tag-v0").unwrapped.model.tables


@pytest.mark.parametrize(
    ("robot", "opponent", "action", "arrives", "flees"),
    [
        ((0, 0), (1, 0), WEST, (0, 0), {(2, 0): 0.4, (1, 1): 0.2, (1, 0): 0.4}),
        ((0, 0), (1, 0), TAG, (0, 0), {(2, 0): 0.4, (1, 1): 0.2, (1, 0): 0.4}),
        # The opponent runs from where the robot was, not from where it goes.
        ((0, 0), (1, 0), EAST, (1, 0), {(2, 0): 0.4, (1, 1): 0.2, (1, 0): 0.4}),
        ((6, 1), (6, 3), NORTH, (6, 2), {(5, 3): 0.2, (7, 3): 0.2, (6, 4): 0.4, (6, 3): 0.2}),
        ((5, 1), (7, 4), NORTH, (5, 2), {(7, 4): 1.0}),
    ],
)
def test_moves_by_hand(tables, robot, opponent, action, arrives, flees):
    row = tables.continuing(action)[[state(robot, opponent)]]
    expected = {state(arrives, there): probability for there, probability in flees.items()}
    assert dict(zip(row.indices, row.data, strict=True)) == pytest.approx(expected)


def test_the_start_and_the_fully_observed_value(tables):
    assert tables.state_count == 870
    assert np.count_nonzero(tables.start) == 841
    moves = [tables.continuing(action) for action in range(5)]
    values = np.zeros(870)
    for _ in range(400):
        values = np.max(tables.expected_reward + [0.95 * move @ values for move in moves], axis=0)
    assert tables.start @ values == pytest.approx(2.1543, abs=5e-5)


@pytest.mark.parametrize(("actions", "success"), [([EAST, TAG], True), ([TAG, EAST, TAG], False)])
def test_observations_rewards_and_success(actions, success):
    env = gym.make("pomdp/Tag-v0", flee_probability=0)
    assert env.reset(options={"state": state((3, 1), (4, 1))})[0] == 30
    steps = [env.step(action) for action in actions]
    expected = [(13, -10, False), (29, -1, False), (29, 10, True)][-len(actions) :]
    assert [step[:3] for step in steps] == expected
    assert steps[-1][4] == {"state": 30 * 14 + 29, "is_success": success}


def test_a_tagged_state_is_no_start():
    with pytest.raises(ValueError, match="already tagged"):
        gym.make("pomdp/Tag-v0").reset(options={"state": 29})

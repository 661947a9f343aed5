import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym import read_model
from pomdp_gym.domains.tmaze.model import CORRIDOR, EAST, JUNCTION, NORTH, SOUTH, TERMINAL, WEST

TO_PRIEST_AND_BACK = [SOUTH, EAST, EAST, WEST, WEST, NORTH]


def optimum(model):
    """The best value over all policies, by value iteration on every belief that can be reached."""
    tables = model.tables
    pairs = list(np.ndindex(tables.action_count, tables.observation_count))
    moves = [tables.continuing(*pair).toarray() for pair in pairs]
    beliefs, index, edges = [], {}, []

    def find(weights):
        belief = weights / weights.sum()
        if index.setdefault(belief.tobytes(), len(beliefs)) == len(beliefs):
            beliefs.append(belief)
        return index[belief.tobytes()], weights.sum()

    firsts = [
        tables.start * (tables.first_observation == seen)
        for seen in range(tables.observation_count)
    ]
    starts = [find(weights) for weights in firsts if weights.any()]
    for source, belief in enumerate(beliefs):
        for (action, _), move in zip(pairs, moves, strict=True):
            if (weights := belief @ move).any():
                edges.append((action, source, *find(weights)))
    probabilities = np.zeros((tables.action_count, len(beliefs), len(beliefs)))
    for action, source, target, probability in edges:
        probabilities[action, source, target] += probability
    rewards, values = tables.expected_reward @ np.transpose(beliefs), np.zeros(len(beliefs))
    for _ in range(2000):
        values = (rewards + model.discount * probabilities @ values).max(axis=0)
    return sum(probability * values[start] for start, probability in starts)


@pytest.mark.parametrize(
    ("env_id", "settings", "value"),
    [
        ("pomdp/TMaze-v0", {}, 3.5814),
        ("pomdp/TMaze-v0", {"length": 5, "discount": 0.9}, 2.1258),
        ("pomdp/HeavenHell-v0", {}, 0.9044),
    ],
)
def test_the_optimum(env_id, settings, value):
    assert optimum(gym.make(env_id, **settings).unwrapped.model) == pytest.approx(value, abs=5e-5)


@pytest.mark.parametrize("goal", [NORTH, SOUTH])
@pytest.mark.parametrize("turn", [NORTH, SOUTH])
@pytest.mark.parametrize("bump", [0, -0.1])
def test_a_walk_through_the_tmaze(goal, turn, bump):
    env = gym.make("pomdp/TMaze-v0", length=2, bump_reward=bump)
    assert env.reset(options={"state": 4 * goal})[0] == goal
    walk = [
        (WEST, goal, bump),
        (EAST, CORRIDOR, 0),
        (WEST, goal, 0),
        (EAST, CORRIDOR, 0),
        (NORTH, CORRIDOR, bump),
        (EAST, CORRIDOR, 0),
        (EAST, JUNCTION, 0),
        (EAST, JUNCTION, bump),
    ]
    for action, seen, reward in walk:
        assert env.step(action)[:3] == (seen, reward, False)
    *outcome, info = env.step(turn)
    assert outcome == [TERMINAL, 4 if turn == goal else -0.1, True, False]
    assert info["is_success"] is (turn == goal)


def test_a_long_tmaze_can_be_finished():
    assert gym.make("pomdp/TMaze-v0").spec.max_episode_steps == 1000
    env = gym.make("pomdp/TMaze-v0", length=2000)
    cue, _ = env.reset(seed=0)
    assert not any(env.step(EAST)[3] for _ in range(2001))
    assert env.step(cue)[4]["is_success"]


@pytest.mark.parametrize(("side", "way", "hall"), [(0, WEST, [3, 4]), (1, EAST, [5, 6])])
def test_the_priest_is_asked_and_heaven_pays_on_the_11th_action(side, way, hall):
    env = gym.make("pomdp/HeavenHell-v0")
    assert env.reset(options={"state": 10 * side})[0] == 0
    steps = [env.step(action) for action in [*TO_PRIEST_AND_BACK, NORTH, NORTH, way, way, SOUTH]]
    assert [step[0] for step in steps[:-1]] == [7, 8, 9 + side, 8, 7, 0, 1, 2, *hall]
    assert [step[1:3] for step in steps] == [(0, False)] * 10 + [(1, True)]
    assert steps[-1][4]["is_success"]
    # The original starts again after each payment.
    assert 0.99**10 / (1 - 0.99 ** len(steps)) == pytest.approx(8.641, abs=5e-4)


def test_heavenhell_is_the_original_file_until_it_pays(corpus):
    ours = gym.make("pomdp/HeavenHell-v0").unwrapped.model.tables
    original = read_model(corpus / "classic" / "heavenhell.pomdp")
    unpaid = ~ours.expected_reward.any(axis=0)
    assert np.array_equal(original.tables.start, ours.start)
    assert np.array_equal(original.tables.expected_reward, ours.expected_reward)
    for pair in np.ndindex(4, 11):
        mine, theirs = (each.continuing(*pair).toarray() for each in (ours, original.tables))
        assert np.array_equal(mine[unpaid], theirs[unpaid])
    assert optimum(original) == pytest.approx(8.641, abs=5e-4)


@pytest.mark.parametrize(
    ("start", "first", "way", "paid", "success"),
    [
        (0, [], WEST, 1, False),
        (0, TO_PRIEST_AND_BACK, EAST, -1, False),
        (9, TO_PRIEST_AND_BACK[3:], WEST, 1, True),
    ],
)
def test_success_needs_both_the_priest_and_heaven(start, first, way, paid, success):
    env = gym.make("pomdp/HeavenHell-v0")
    env.reset(options={"state": start})
    *_, last = (env.step(action) for action in [*first, NORTH, NORTH, way, way, way])
    assert (last[1], last[2], last[4]["is_success"]) == (paid, True, success)

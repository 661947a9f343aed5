import itertools
import math

import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym.domains.compass import EAST, NORTH, SOUTH, WEST
from pomdp_gym.domains.rocksample.model import FIRST_CHECK, SAMPLE

KNOWN = [
    ("pomdp/RockSample4x4-v0", {}, 8.574, 22.410),
    ("pomdp/RockSample-v0", {"size": 5}, 8.145, 24.811),
    ("pomdp/RockSample-v0", {}, 7.351, 28.505),
    ("pomdp/RockSample11x11-v0", {}, 5.987, 31.758),
    ("pomdp/RockSample15x15-v0", {}, 4.877, 32.088),
]


@pytest.mark.parametrize(("env_id", "settings", "east", "_"), KNOWN)
def test_walking_east(env_id, settings, east, _):
    env = gym.make(env_id, **settings)
    env.reset(seed=0)
    for step in itertools.count():
        _, reward, terminated, _, _ = env.step(EAST)
        if terminated:
            assert 0.95**step * reward == pytest.approx(east, abs=5e-4)
            break


@pytest.mark.parametrize(("env_id", "settings", "_", "optimum"), KNOWN)
def test_the_layout_has_the_known_fully_observed_value(env_id, settings, _, optimum):
    """The best tour of the good rocks, by dynamic programming over subsets."""
    model = gym.make(env_id, **settings).unwrapped.model
    places = np.array([*model.layout.rocks, model.layout.start])
    count = len(places) - 1
    travel = 0.95 ** np.abs(places[:, None] - places).sum(axis=2)
    values = np.tile(10 * 0.95 ** (model.size - 1 - places[:, 0]), (2**count, 1))
    subsets = np.arange(2**count)
    for size, rock in itertools.product(range(1, count + 1), range(count)):
        good = subsets[(np.bitwise_count(subsets) == size) & (subsets >> rock & 1 == 1)]
        onward = 10 + 0.95 * values[good ^ (1 << rock), rock]
        values[good] = np.maximum(values[good], onward[:, None] * travel[rock])
    assert values[:, -1].mean() == pytest.approx(optimum, abs=5e-4)
    assert "_tables" not in vars(model)


@pytest.mark.parametrize(("env_id", "settings", "_", "optimum"), KNOWN[:3])
def test_the_tables_have_the_known_fully_observed_value(env_id, settings, _, optimum):
    tables = gym.make(env_id, **settings).unwrapped.model.tables
    moves = [tables.continuing(action) for action in range(tables.action_count)]
    values = np.zeros(tables.state_count)
    for _ in range(60):
        values = np.max(tables.expected_reward + [0.95 * move @ values for move in moves], axis=0)
    assert tables.start @ values == pytest.approx(optimum, abs=5e-4)


def play(state, actions):
    env = gym.make("pomdp/RockSample4x4-v0")
    env.reset(seed=0, options={"state": state})
    return [env.step(action) for action in actions]


def test_rewards_by_hand():
    steps = play([1, 0, 0, 0, 0, 1], [SAMPLE, SAMPLE, SOUTH, WEST, WEST, SAMPLE, NORTH])
    assert [step[1] for step in steps] == [10, -10, -100, 0, -100, -100, 0]
    assert not any(step[2] for step in steps)
    assert steps[-1][4]["state"].tolist() == [0, 1, 0, 0, 0, 0]
    assert steps[-1][0].tolist() == [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("env_id", "distance", "halving"),
    [
        ("pomdp/RockSample4x4-v0", math.hypot(3, 1), math.log(2)),
        ("pomdp/RockSample-v0", 13**0.5, 20),
    ],
)
def test_the_first_check_is_as_accurate_as_the_formula(env_id, distance, halving):
    env = gym.make_vec(env_id, 50_000)
    good = env.reset(seed=0)[1]["state"][:, 2]
    read_good = env.step(np.full(50_000, FIRST_CHECK))[0][:, -2]
    assert np.mean(read_good == good) == pytest.approx(
        (1 + 2 ** (-distance / halving)) / 2, abs=0.007
    )


@pytest.mark.parametrize(
    ("rocks", "actions", "success"),
    [
        ([0, 0, 0, 0], [EAST], True),
        ([1, 0, 0, 0], [EAST], False),
        ([1, 1, 0, 0], [SAMPLE, EAST], True),
        ([1, 1, 1, 0], [SAMPLE, EAST], False),
        ([1, 0, 0, 0], [SAMPLE, SAMPLE, EAST], False),
    ],
)
def test_success_needs_half_the_good_rocks_and_no_penalty(rocks, actions, success):
    assert play([3, 1, *rocks], actions)[-1][4]["is_success"] == success


def test_other_sizes_have_seeded_layouts_and_a_larger_cap():
    def layout(**settings):
        return gym.make("pomdp/RockSample-v0", size=30, rocks=70, **settings).unwrapped.model.layout

    assert layout() == layout(layout_seed=0) != layout(layout_seed=1)
    assert len(set(layout().rocks)) == 70
    env = gym.make("pomdp/RockSample-v0", size=30, rocks=70)
    assert env.spec.max_episode_steps == 180
    with pytest.raises(ValueError, match="too many for tables"):
        env.unwrapped.model.tables  # noqa: B018


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 3, "rocks": 10}, "rocks on a 3×3 grid must be an integer from 1 to 9, not 10"),
        ({"size": 0}, "size must be"),
        ({"rocks": [[1, 1], [1, 1]]}, "different cells"),
        ({"rocks": [[1, 7]]}, "from 0 to 6, not 7"),
        ({"start": 3}, "start must be an"),
        ({"half_efficiency_distance": 0}, "half_efficiency_distance"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make("pomdp/RockSample-v0", **settings)

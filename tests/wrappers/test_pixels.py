import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from gymnasium.utils.env_checker import check_env

from pomdp_gym.wrappers import PixelObservation
from pomdp_gym.wrappers.pixels import Tiled


@pytest.mark.parametrize(
    ("space", "values"),
    [
        (Discrete(4096, start=-5), np.arange(-5, 4091, 7)),
        (MultiDiscrete([3, 4], start=[1, 0]), np.argwhere(np.ones((3, 4))) + np.array([1, 0])),
        (MultiBinary(3), np.argwhere(np.ones((2, 2, 2)))),
        (Box(-np.inf, np.inf, (1,)), np.linspace(-3, 3, 601)[:, None]),
    ],
)
def test_different_observations_differ_alone_and_in_a_batch(space, values):
    sensor = Tiled(space, 64)
    images = sensor.read(values, None)
    assert len({image.tobytes() for image in images}) == len(values)
    assert np.array_equal(sensor.read(values[1], None), images[1])
    assert images[1] in sensor.space


def test_a_corridor_looks_the_same_whatever_came_before():
    env = PixelObservation(gym.make("pomdp/TMaze-v0"), size=36)
    seen = []
    for goal in ("north", "south"):
        cue = env.reset(options={"state": f"goal-{goal}-at-0"})[0]
        seen.append([cue, env.step(2)[0], env.step(2)[0]])
    assert not np.array_equal(seen[0][0], seen[1][0])
    assert all(np.array_equal(seen[0][1], image) for each in seen for image in each[1:])


def test_a_vector_environment_shows_what_single_ones_do():
    envs = PixelObservation(gym.make_vec("pomdp/RockSample-v0", 3))
    env = PixelObservation(gym.make("pomdp/RockSample-v0"))
    envs.reset(seed=0)
    env.reset(seed=2)
    assert np.array_equal(envs.step(np.array([0, 1, 5]))[0][2], env.step(5)[0])
    check_env(env, skip_render_check=True)


def test_an_image_too_small_is_refused():
    with pytest.raises(ValueError, match="size must be at least 15"):
        PixelObservation(gym.make("pomdp/FourRooms-v0"), size=8)

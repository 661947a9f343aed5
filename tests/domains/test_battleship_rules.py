from collections import Counter
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from pomdp_gym import make_sb3_vec_env
from pomdp_gym.core.streams import new_stream
from pomdp_gym.domains.battleship.model import HIT, MISS, NOTHING, Battleship

FLEET = [0, 0, 0, 0, 9, 2, 1, 3, 9, 0, 0, 5, 1, *[0] * 100]
TARGETS = [0, 1, 2, 3, 4, 29, 39, 49, 59, 93, 94, 95, 50, 60]


def exact_layouts(size, lengths, taken=frozenset()):
    """The probability of each set of occupied cells, by trying every end cell and direction."""
    if not lengths:
        return Counter({taken: 1.0})
    halo = {(x + dx, y + dy) for x, y in taken for dx in (-1, 0, 1) for dy in (-1, 0, 1)}
    open_water = set(product(range(size), repeat=2)) - halo
    ships = (
        {(x + i * dx, y + i * dy) for i in range(lengths[0])}
        for x, y in open_water
        for dx, dy in [(0, 1), (1, 0), (0, -1), (-1, 0)]
    )
    fitting = [ship for ship in ships if ship <= open_water]
    probabilities = Counter()
    for ship in fitting:
        for layout, probability in exact_layouts(size, lengths[1:], taken | ship).items():
            probabilities[layout] += probability / len(fitting)
    return probabilities


# In the second, a first ship across the middle leaves no room, and the layout starts again.
@pytest.mark.parametrize(("size", "ships"), [(5, [2, 4]), (3, [3, 1])])
def test_ships_are_placed_longest_first_and_never_touch(size, ships):
    model = Battleship(size=size, ships=ships)
    states, _ = model.simulator.start_rows(30_000, new_stream(0, "test"))
    boards, counts = np.unique(model.occupied(states), axis=0, return_counts=True)
    layouts = [frozenset(map(tuple, np.argwhere(each.reshape(size, size).T))) for each in boards]
    exact = exact_layouts(size, sorted(ships, reverse=True))
    assert set(layouts) == set(exact)
    probabilities = np.array([exact[layout] for layout in layouts])
    assert stats.chisquare(counts, counts.sum() * probabilities / probabilities.sum()).pvalue > 1e-3


def test_random_play_without_repeats_needs_94_27_shots():
    env, rng = gym.make_vec("pomdp/Battleship-v0", 4000), np.random.default_rng(0)
    env.reset(seed=0)
    returns, shots, playing = np.zeros(4000), np.zeros(4000), np.ones(4000, bool)
    preference = rng.random((4000, 100))
    while playing.any():
        _, rewards, terminated, _, _ = env.step((preference * env.action_masks()).argmax(axis=1))
        returns += rewards * playing
        shots += playing
        playing &= ~terminated
    assert np.array_equal(returns, 100 - shots)
    assert shots.mean() == pytest.approx(94.27, abs=3.5 * stats.sem(shots))


@pytest.mark.parametrize(("misses", "success"), [(46, True), (47, False)])
def test_observations_masks_and_success(misses, success):
    env = gym.make("pomdp/Battleship-v0")
    assert env.reset(options={"state": FLEET})[0] == NOTHING
    shots = [cell for cell in range(100) if cell not in TARGETS][:misses] + TARGETS
    steps = [env.step(cell) for cell in shots]
    assert [step[0] for step in steps] == [MISS] * misses + [HIT] * 14
    assert [step[1:3] for step in steps] == [(-1, False)] * (len(shots) - 1) + [(99, True)]
    for fired, step in enumerate(steps, start=1):
        assert np.flatnonzero(step[4]["action_mask"] == 0).tolist() == sorted(shots[:fired])
    assert steps[-1][4]["is_success"] is success


def test_a_repeated_shot_is_a_dear_miss():
    env = gym.make("pomdp/Battleship-v0")
    env.reset(options={"state": FLEET})
    first, again = env.step(29), env.step(29)
    assert (first[:2], again[:2]) == ((HIT, -1), (MISS, -10))
    assert np.array_equal(first[4]["state"][1:], again[4]["state"][1:])


@pytest.mark.parametrize("make", [gym.make, lambda env_id: make_sb3_vec_env(env_id, 2)])
def test_maskable_ppo_never_repeats_a_shot(make):
    from sb3_contrib import MaskablePPO

    settings = {"n_steps": 128, "batch_size": 128, "n_epochs": 1, "seed": 0}
    learner = MaskablePPO("MlpPolicy", make("pomdp/Battleship-v0"), **settings).learn(128)
    assert set(np.unique(learner.rollout_buffer.rewards)) == {-1, 99}

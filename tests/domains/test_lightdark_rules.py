import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from pomdp_gym.core.streams import new_stream
from pomdp_gym.domains.lightdark.model import MOVES, STOP, LightDark
from pomdp_gym.domains.lightdark1d import LightDark1D
from pomdp_gym.domains.lightdark2d.model import LightDark2D
from pomdp_gym.wrappers import BeliefObservation

POSITIONS = np.arange(-60, 61)


@pytest.mark.parametrize(("start", "end"), [(9, 10), (10, 11), (-31, -30), (60, 60)])
def test_readings_are_normal_and_widen_away_from_the_light(start, end):
    model = LightDark()
    steps = model.simulator.step_rows(np.full((5000, 1), start), 3, new_stream(0, "test"))
    law = stats.norm(end, abs(end - 10) + 1e-4)
    readings = steps.observations[:, 0]
    assert (steps.states == end).all()
    assert stats.kstest(readings, law.cdf).pvalue > 1e-3
    stated = model.simulator.likelihood_rows(3, steps.states, steps.observations)
    assert stated == pytest.approx(law.pdf(readings))
    assert np.array_equal(model.decode(model.encode(steps.observations)), steps.observations)


@pytest.mark.parametrize(("start", "paid"), [(9, 100), (10, -100)])
def test_moves_rewards_and_success(start, paid):
    env = gym.make("pomdp/LightDark-v0")
    assert env.reset(options={"state": start})[0].tolist() == [0, 0]
    steps = [env.step(action) for action in (4, 0, 0, 1, 3, 3, STOP)]
    assert [step[4]["state"] - start for step in steps] == [10, 0, -10, -11, -10, -9, -9]
    assert [step[1:3] for step in steps] == [(-1, False)] * 6 + [(paid, True)]
    assert steps[-1][4]["is_success"] is (paid > 0)


@pytest.mark.parametrize("noise_floor", [1e-4, 1e-6])
def test_the_exact_belief_is_bayes_rule_even_at_the_light(noise_floor):
    env = BeliefObservation(gym.make("pomdp/LightDark-v0", noise_floor=noise_floor))
    for seed in range(15):
        belief, info = env.reset(seed=seed)
        places, weights = np.arange(-30, 31), np.ones(61)
        while info["state"] != 10:
            action = 3 if info["state"] < 10 else 1
            belief, *_, info = env.step(action)
            places = (places + MOVES[action]).clip(-60, 60)
            reading = env.unwrapped.snapshot().observation[0]
            weights *= stats.norm.pdf(reading, places, np.abs(places - 10) + noise_floor)
            weights /= weights.sum()
            assert belief == pytest.approx(np.bincount(places + 60, weights, 121), abs=1e-6)
        assert belief[70] == belief.max()


def test_steering_to_the_light_earns_the_published_return():
    """Lim et al. give 62.0 ± 0.19 for such a policy, with a noise floor of 0.001 and 30 steps."""
    count = 4000
    env = BeliefObservation(gym.make_vec("pomdp/LightDark-v0", count, noise_floor=1e-3))
    beliefs, _ = env.reset(seed=0)
    returns, playing = np.zeros(count), np.ones(count, bool)
    for step in range(30):
        mean = beliefs @ POSITIONS
        sure = beliefs.max(axis=1) > 0.99
        mean = np.where(sure, POSITIONS[beliefs.argmax(axis=1)], mean)
        distance = np.abs(mean[:, None] + MOVES - np.where(sure, 0, 10)[:, None])
        distance[~sure, STOP] = np.inf
        beliefs, rewards, terminated, _, _ = env.step(distance.argmin(axis=1))
        returns += 0.95**step * rewards * playing
        playing &= ~terminated
    assert returns.mean() == pytest.approx(62.0, abs=3 * np.hypot(0.19, stats.sem(returns)))


def test_the_plane_has_the_stated_start_and_noise():
    model, stream = LightDark2D(), new_stream(0, "test")
    states, first = model.simulator.start_rows(5000, stream)
    steps = model.simulator.step_rows(states, [0.6, -1], stream)
    moved, readings = states[:, :2] + [3, -5], steps.observations[:, :2]
    deviation = np.sqrt(0.5 * (5 - moved[:, [0]]) ** 2 + 1)
    scores = np.hstack([(states[:, :2] - 2) / np.sqrt(5), (readings - moved) / deviation])
    assert not first.any()
    assert steps.states[:, :2] == pytest.approx(moved)
    assert (stats.kstest(scores, "norm").pvalue > 1e-3).all()
    assert np.corrcoef(scores.T) == pytest.approx(np.eye(4), abs=0.06)
    stated = model.simulator.likelihood_rows([0.6, -1], steps.states, steps.observations)
    assert stated == pytest.approx(stats.norm.pdf(readings, moved, deviation).prod(axis=1))


@pytest.mark.parametrize(("y", "success"), [(0.4, True), (0.6, False)])
def test_the_plane_charges_quadratic_costs_and_ends_at_its_horizon(y, success):
    env = gym.make("pomdp/LightDark2D-v0")
    env.reset(options={"state": [2.5, y, 0]})
    steps = [env.step(np.float32([-0.5 * (step == 0), 0])) for step in range(30)]
    expected = [-0.5 * (2 * 2.5**2 + y**2), *[-0.5 * y**2] * 28, -200.5 * y**2]
    assert [step[1] for step in steps] == pytest.approx(expected)
    assert [step[2:4] for step in steps] == [(False, False)] * 29 + [(True, False)]
    assert steps[-1][4]["is_success"] is success


def test_the_longest_flight_stays_inside_the_spaces():
    env = gym.make("pomdp/LightDark2D-v0")
    env.reset(seed=0, options={"state": [-20, -20, 0]})
    for _ in range(30):
        seen, reward, _, _, info = env.step(np.float32([-1, -1]))
        assert seen in env.observation_space
    assert info["state"].tolist() == [-170, -170, 30]
    assert reward > env.unwrapped.model.reward_range[0]


@pytest.mark.parametrize(
    ("settings", "deviation"),
    [
        ({}, lambda y: abs(y - 5) / np.sqrt(2) + 0.01),
        ({"light": 10, "noise_slope": 1, "noise_floor": 1e-4}, lambda y: abs(y - 10) + 1e-4),
    ],
)
def test_the_real_line_has_the_stated_start_noise_and_rewards(settings, deviation):
    model, stream = LightDark1D(**settings), new_stream(0, "test")
    states, first = model.simulator.start_rows(5000, stream)
    assert not first.any()
    assert stats.kstest(states[:, 0], stats.norm(2, 3).cdf).pvalue > 1e-3
    for action, move in (0, -1), (2, 1):
        steps, moved = model.simulator.step_rows(states, action, stream), states[:, 0] + move
        normal, readings = stats.norm(moved, deviation(moved)), steps.observations[:, 0]
        assert (steps.states[:, 0] == moved).all()
        assert not steps.rewards.any()
        assert not steps.terminated.any()
        assert stats.kstest(normal.cdf(readings), "uniform").pvalue > 1e-3
        stated = model.simulator.likelihood_rows(action, steps.states, steps.observations)
        assert stated == pytest.approx(normal.pdf(readings))
    stops = model.simulator.step_rows(states, 1, stream)
    assert stops.terminated.all()
    assert (stops.rewards == np.where(abs(states[:, 0]) < 1, 10, -10)).all()

import gymnasium as gym
import pytest

from pomdp_agents import evaluate, load, solve
from pomdp_gym import from_arrays


@pytest.mark.parametrize("horizon", [None, 500])
def test_with_discount_one_qmdp_does_not_dawdle(horizon):
    env = gym.make("pomdp/TMaze-v0", length=3, discount=1)
    solution = solve(env, "qmdp", horizon=horizon)
    assert solution.upper == 4
    assert evaluate(solution.agent(), env, 6).returns.tolist() == [4] * 6


def test_each_step_of_a_horizon_has_its_own_values():
    solution = solve("TigerContinuing", "qmdp", horizon=3)
    values = [solution.value([1, 0], step) for step in range(3)]
    assert values == pytest.approx([10 + 9.5 + 9.025, 10 + 9.5, 10])


def test_the_agent_does_not_plant_what_it_cannot_harvest(tmp_path):
    # Working pays 1. Planting pays nothing, and then 5 at the next step.
    model = from_arrays(
        transition=[[[1, 0], [1, 0]], [[0, 1], [1, 0]]],
        observation=[[1], [1]],
        reward=[[1, 5], [0, 5]],
        start=[1, 0],
        discount=0.9,
        max_steps=3,
    )
    solve(model, "qmdp", horizon=3).save(tmp_path / "agent")
    assert evaluate(load(tmp_path / "agent"), model, 1).returns.tolist() == [6]


def test_a_horizon_too_long_to_hold_is_refused():
    with pytest.raises(ValueError, match="do not fit in memory_mb"):
        solve("Tiger", "qmdp", horizon=10**9)


def test_cut_short_the_values_are_still_upper_bounds():
    solution = solve("TigerContinuing", "qmdp", backups=3)
    assert (solution.stopped, solution.backups) == ("backups", 3)
    assert solution.upper == pytest.approx(-1 + 0.95 * 10 / 0.05)
    assert solve("TMaze", "qmdp", seconds=1e-9).upper >= 4 * 0.99**11
    with pytest.raises(ValueError, match=r"stopped \(backups\) after 3 steps"):
        solve("Tiger", "qmdp", horizon=9, backups=3)

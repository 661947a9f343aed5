"""What `solve` reports is what its policy earns in the environment that it was given."""

import gymnasium as gym
import numpy as np
import pytest
from small_models import brute_force, dense_steps, random_model, sale, valves

from pomdp_agents import evaluate, load, make, solve
from pomdp_gym import POMDPEnv, from_arrays, register
from pomdp_gym.domains.tiger.model import TigerContinuing
from pomdp_gym.formats import read_policy
from pomdp_gym.wrappers import AliasObservation, StateObservation


def earned(solution, steps):
    """The policy's exact expected return over so many steps, by following every history."""
    tables, moves = solution.model.tables, dense_steps(solution.model.tables)

    def value(mass, step):
        if step == steps or not mass.any():
            return 0.0
        action = solution.action(mass / mass.sum(), step)
        future = sum(value(mass @ move, step + 1) for move in moves[action])
        return tables.expected_reward[action] @ mass + solution.model.discount * future

    firsts = np.unique(tables.first_observation)
    return sum(value(tables.start * (tables.first_observation == each), 0) for each in firsts)


def annuity(discount, **settings):
    return from_arrays(
        transition=[[[1]]], observation=[[1]], reward=[[1]], discount=discount, **settings
    )


@pytest.mark.parametrize("method", [None, "exact", "sarsop", "qmdp"])
def test_stock_is_sold_by_the_last_day(method):
    solution, best = solve(sale(max_steps=5), method), 0.9**4 * 6 + (1 - 0.9**4) * 10
    assert (solution.horizon, solution.upper) == (5, pytest.approx(best))
    assert earned(solution, 5) == pytest.approx(best)
    assert solution.lower == (None if method == "qmdp" else pytest.approx(best))


def test_the_least_of_the_caps_is_the_horizon(tmp_path):
    env = gym.wrappers.TimeLimit(gym.make("pomdp/TigerContinuing-v0", max_episode_steps=9), 3)
    assert solve(env, horizon=20).horizon == make("sarsop", env).solution.horizon == 3
    solve(env).save(tmp_path / "agent")
    agent = load(tmp_path / "agent")
    assert agent.solution.lower == pytest.approx(brute_force(TigerContinuing(), 3))
    assert evaluate(agent, agent.env, 2).lengths.tolist() == [3, 3]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("discount", [0.0, 0.9, 1.0])
def test_sarsop_within_a_cap_matches_brute_force(seed, discount):
    model = random_model(seed, discount)
    env, best = POMDPEnv(model, max_episode_steps=5), brute_force(model, 5)
    for backups in (1, 7, 10**5):
        solution = solve(env, "sarsop", backups=backups, seed=seed)
        assert solution.lower - 1e-9 <= earned(solution, 5) <= best + 1e-9 <= solution.upper + 2e-9
    assert (solution.lower, solution.stopped) == (pytest.approx(best, abs=1e-5), "converged")


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("discount", [0.9, 1.0])
def test_each_step_keeps_its_blocks(declared, discount):
    model = random_model(1, discount, places=24, declared=declared)
    solution = solve(POMDPEnv(model, max_episode_steps=2), "sarsop")
    assert solution.lower == pytest.approx(brute_force(model, 2), abs=1e-5)
    assert earned(solution, 2) == pytest.approx(solution.lower, abs=1e-5)
    assert len(solution.policy(1).sets) > 20


def test_a_horizon_beyond_the_exact_method_is_solved_from_the_start():
    # Probe twice, and name the valve if the readings agree.
    solution = solve(valves(), horizon=3, backups=10**5)
    assert solution.method == "sarsop"
    assert solution.lower == pytest.approx(-1.95 + 0.9025 * (4.9 - 1.8 - 0.492))


@pytest.mark.parametrize(
    ("discount", "cap", "value"),
    [(1, None, 100), (0.5, 10, 2 - 0.5**9), (0.99, 100, 100 * (1 - 0.99**100)), (0.95, None, 20)],
)
def test_an_annuity_pays_until_a_cap_that_matters(discount, cap, value):
    solution = solve(annuity(discount, max_steps=cap))
    assert (solution.lower, solution.upper) == pytest.approx((value, value), abs=1e-4)


def test_without_memory_for_the_horizon_the_bounds_still_allow_for_the_cap():
    solution = solve(annuity(0.999, max_steps=1000), "sarsop", memory_mb=1)
    value = 1000 * (1 - 0.999**1000)
    assert (solution.lower, solution.upper) == pytest.approx((value, value), abs=1e-4)


def test_a_prize_beyond_the_default_cap_is_not_promised():
    count = 120
    model = from_arrays(
        transition=[np.eye(count, k=1)],
        observation=np.ones((count, 1)),
        reward=[np.arange(count) == count - 2],
        terminal=np.arange(count) == count - 1,
        start=np.arange(count) == 0,
        discount=1,
    )
    assert solve(model).lower == pytest.approx(0, abs=1e-5)
    assert solve(POMDPEnv(model, max_episode_steps=-1)).lower == pytest.approx(1, abs=1e-5)


def test_a_stated_cap_is_a_deadline_to_make_use_of():
    # Leaving costs 20. Waiting costs 0.1 a step, so 10 in all if the episode ends by itself.
    arrays = {"transition": np.ones((2, 1, 1)), "observation": [[1]], "reward": [[-0.1], [-20]]}
    model = from_arrays(**arrays, terminal=[[0], [1]], discount=1, max_steps=100)
    solution = solve(model)
    assert (solution.lower, solution.upper) == pytest.approx((-10, -10))
    assert evaluate(solution.agent(), model, 1).returns == pytest.approx([-10])


def test_a_cap_that_changes_nothing_leaves_one_policy_for_all_steps():
    solution = solve(gym.make("pomdp/Tiger-v0", max_episode_steps=60))
    assert (solution.horizon, solution.stopped) == (None, "converged")
    assert (solution.lower, solution.upper) == pytest.approx((3.7702, 3.7702), abs=1e-4)


def test_only_the_published_problem_ignores_its_cap():
    assert solve(TigerContinuing()).lower == pytest.approx(19.3714, abs=1e-4)
    assert solve("TigerContinuing", "qmdp", discount=0.99).horizon == 100


def test_any_models_discount_can_be_replaced(command):
    register("Annuity-v0", annuity(0.9))
    for source in (annuity(0.9), "Annuity-v0", gym.make("Annuity-v0"), lambda: annuity(0.9)):
        assert solve(source, discount=0.99).lower == pytest.approx(100, abs=1e-4)
    assert "2.0000" in command("solve", "Annuity-v0", "--discount", 0.5)[1]
    assert solve(annuity(0.9, max_steps=100), discount=1).lower == pytest.approx(100)
    assert gym.make("Annuity-v0").unwrapped.model.discount == 0.9


@pytest.mark.parametrize(
    ("wrapper", "arguments"),
    [(StateObservation, []), (AliasObservation, [[0, 0, 1]]), (gym.wrappers.ClipReward, [-1, 1])],
)
def test_a_wrapper_that_changes_the_problem_is_refused_by_name(wrapper, arguments):
    env = wrapper(gym.make("pomdp/Tiger-v0"), *arguments)
    for attempt in (solve, lambda env: solve(env, discount=0.5), lambda env: make("qmdp", env)):
        with pytest.raises(ValueError, match=wrapper.__name__):
            attempt(env)


def test_sarsops_steps_are_saved_and_written(tmp_path):
    solution = solve(sale(max_steps=3), "sarsop")
    solution.save(tmp_path / "agent")
    solution.write(tmp_path / "sale.pg")
    agent = load(tmp_path / "agent")
    assert [agent.act(0) for _ in range(3)] == [0, 0, 1]
    assert read_policy(tmp_path / "sale.pg", solution.model).value([1, 0]) >= solution.lower - 1e-9

"""Planners count the steps left, and keep their budget on a coarse clock."""

import gymnasium as gym
import numpy as np
import pytest
from small_models import sale

import pomdp_agents
from pomdp_agents.planners import Hints, budget
from pomdp_gym import POMDPEnv, from_arrays


@pytest.fixture(params=["pomcp", "pomcpow", "despot"])
def name(request):
    return request.param


@pytest.mark.parametrize("hints", [False, True])
def test_stock_is_held_for_a_better_price_until_the_last_day(name, hints):
    env = gym.wrappers.TimeLimit(POMDPEnv(sale()), 3)
    agent = pomdp_agents.make(name, env, simulations=20_000, hints=hints)
    for seed in range(2):
        agent.reset(seed)
        assert [agent.act(0) for _ in range(3)] == [0, 0, 1]


@pytest.mark.parametrize("hints", [False, True])
def test_nothing_is_planted_that_cannot_be_harvested(name, hints):
    # Working pays 1. Planting pays nothing, and then 5 at every later step.
    model = from_arrays(
        transition=[np.eye(2), [[0, 1], [0, 1]]],
        observation=[[1], [1]],
        reward=[[1, 5], [0, 5]],
        start=[1, 0],
        discount=0.9,
    )
    for cap, best in [(1, 1), (2, 5)]:
        env = POMDPEnv(model, max_episode_steps=cap)
        agent = pomdp_agents.make(name, env, seed=0, simulations=500, hints=hints)
        assert pomdp_agents.evaluate(agent, env, 2).returns.tolist() == [best] * 2


def test_no_value_is_added_at_the_cap(name):
    hints = Hints(value=lambda rules, knowledge: 100.0)
    agent = pomdp_agents.make(name, sale(max_steps=2), seed=0, simulations=200, hints=hints)
    assert [agent.act(0), agent.act(0)] == [0, 1]


def test_the_rover_leaves_in_time(name):
    env = gym.make("pomdp/RockSample-v0", max_episode_steps=8)
    agent = pomdp_agents.make(name, env, seed=0, simulations=5000)
    assert pomdp_agents.evaluate(agent, env, 4).returns.mean() >= 10


@pytest.mark.parametrize("load", [0, 4])
@pytest.mark.parametrize("seconds", [0.002, 0.01, 0.05])
def test_a_clock_with_long_ticks_gives_the_budget_on_average(seconds, load, monkeypatch):
    used, moves = np.array(100.0), 200
    monkeypatch.setattr(budget.time, "process_time", lambda: used // 0.015625 * 0.015625)
    # Every 4 ms, the process waits for the others on its core.
    monkeypatch.setattr(budget.time, "perf_counter", lambda: used + load * 0.004 * (used // 0.004))
    timer = budget.MoveBudget(seconds, None, "cpu")
    for _ in range(moves):
        with timer.move() as started:
            for steps, _ in timer.slices(started):
                used += 1e-7 * steps
    monkeypatch.undo()
    assert (used - 100) / moves == pytest.approx(seconds, rel=0.08)

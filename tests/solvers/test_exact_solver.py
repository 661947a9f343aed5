import gymnasium as gym
import numpy as np
import pytest
from scipy.optimize import linprog
from small_models import brute_force, random_model

from pomdp_agents import evaluate, solve
from pomdp_agents.solvers.pruning import greatest_lead, prune
from pomdp_gym import from_arrays, from_functions
from pomdp_gym.domains.tiger.model import Tiger


def after_agreeing_listens(count):
    left = 0.85**count / (0.85**count + 0.15**count)
    return [left, 1 - left]


def lead_by_highs(vector, rivals):
    size = len(vector)
    result = linprog(
        [0] * size + [-1],
        A_ub=np.column_stack([rivals - vector, np.ones(len(rivals))]),
        b_ub=np.zeros(len(rivals)),
        A_eq=[[1] * size + [0]],
        b_eq=[1],
        bounds=[(0, 1)] * size + [(None, None)],
    )
    return -result.fun


@pytest.mark.parametrize("size", [1, 2, 3, 8])
@pytest.mark.parametrize("rounded", [False, True])
def test_pruning_agrees_with_another_linear_programme(size, rounded):
    vectors = np.random.default_rng(size).normal(size=(30, size)) * 2
    # Whole numbers make ties and degenerate programmes.
    vectors = np.unique(vectors.round(), axis=0) if rounded else vectors
    leads = []
    for index, vector in enumerate(vectors):
        rivals = np.delete(vectors, index, axis=0)
        leads.append(lead_by_highs(vector, rivals))
        assert greatest_lead(vector[None], rivals) == pytest.approx(leads[-1], abs=1e-11)
    kept = prune(np.vstack([vectors, vectors]), 1e-9, lambda: None) % len(vectors)
    assert sorted(kept) == np.flatnonzero(np.array(leads) > 1e-9).tolist()


@pytest.mark.parametrize(("env", "value"), [("Tiger", 3.7702), ("TigerContinuing", 19.3714)])
def test_tiger_has_its_known_value(env, value):
    solution = solve(env, "exact")
    assert (round(solution.lower, 4), round(solution.upper, 4)) == (value, value)
    assert solution.stopped == "converged"


def test_undiscounted_tiger_has_the_values_of_a_random_walk():
    # Listen until one side leads by three. `known[lead]` is the value if the tiger is on the left.
    system = np.eye(7) - 0.85 * np.eye(7, k=1) - 0.15 * np.eye(7, k=-1)
    system[[0, -1]] = np.eye(7)[[0, -1]]
    known = np.linalg.solve(system, [-100, -1, -1, -1, -1, -1, 10])
    solution = solve("Tiger", discount=1)
    for count, printed in enumerate([5.1599, 6.1599, 7.8445]):
        belief = after_agreeing_listens(count)
        assert solution.value(belief) == pytest.approx(known[[3 + count, 3 - count]] @ belief)
        assert round(solution.value(belief), 4) == printed
        assert solution.action(belief) == 0
    assert solution.action(after_agreeing_listens(3)) == 2


def test_with_discount_one_the_policy_does_not_wait_for_ever():
    waits, goes = np.eye(3), np.eye(3)[[1, 2, 2]]
    model = from_arrays(
        transition=[waits, goes],
        observation=np.ones((2, 3, 1)),
        reward=[[0, 0, 0], [0, 5, 0]],
        start=[1, 0, 0],
        discount=1,
    )
    solution = solve(model)
    assert solution.lower == pytest.approx(5)
    assert evaluate(solution.agent(), model, 1).returns.tolist() == [5]


@pytest.mark.parametrize(
    ("name", "settings", "value"),
    [
        ("TMaze", {"length": 3}, 4),
        ("HeavenHell", {}, 1),
        ("RockSample", {"size": 2, "rocks": 1}, 15),
    ],
)
def test_with_discount_one_the_agent_earns_the_lower_bound(name, settings, value):
    env = gym.make(f"pomdp/{name}-v0", discount=1, **settings)
    solution = solve(env, backups=100)
    assert (solution.lower, solution.upper) == pytest.approx((value, value), abs=1e-5)
    # The rover gets 10 for leaving, and 10 more if the rock is good.
    earned = set(evaluate(solution.agent(), env, 20).returns.tolist())
    assert earned == ({10, 20} if name == "RockSample" else {value})


@pytest.mark.parametrize(("loan", "repayment"), [(0.5, 1), (10, 20), (3, 1)])
def test_with_discount_one_a_cost_cannot_be_left_beyond_the_last_step(loan, repayment):
    model = from_functions(
        states=["free", "debt"],
        actions=["wait", "borrow"],
        observations=1,
        start="free",
        transition=lambda state, action: "debt" if action == "borrow" else state,
        observation=lambda state: 0,
        reward=lambda state, action: -repayment if state == "debt" else loan * (action == "borrow"),
        terminal=lambda state, action: state == "debt",
        discount=1,
    )
    solution, best = solve(model, backups=100), max(0, loan - repayment)
    assert solution.lower == pytest.approx(best, abs=1e-6)
    assert solution.upper >= best - 1e-6
    for agent in (solution.agent(), solve(model, "qmdp").agent()):
        assert evaluate(agent, model, 1).returns.tolist() == [best]


def test_with_discount_one_the_bounds_allow_for_waiting_by_turns():
    # Alternating is free, and any repeat costs 10 and ends, so no blind plan is optimal.
    model = from_arrays(
        transition=[np.eye(3)[[1, 1, 2]], np.eye(3)[[0, 0, 2]]],
        observation=np.ones((2, 3, 1)),
        reward=[[0, -10, 1], [-10, 0, 1]],
        terminal=[[False, True, True], [True, False, True]],
        start=[1, 0, 0],
        discount=1,
    )
    solution = solve(model, backups=100)
    assert solution.lower <= 0 <= solution.upper


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("discount", [0.0, 0.9, 1.0])
def test_a_horizon_matches_brute_force(seed, discount):
    model = random_model(seed, discount)
    solution = solve(model, horizon=4)
    assert solution.lower == pytest.approx(brute_force(model, 4))
    assert solution.upper == pytest.approx(solution.lower, abs=1e-6)
    for step, belief in enumerate(np.random.default_rng(seed).dirichlet(np.ones(3), 4)):
        best = brute_force(model, 4 - step, belief)
        assert solution.value(belief, step) == pytest.approx(best)
        assert solution.action_values(belief, step).max() == pytest.approx(best)


@pytest.mark.parametrize("seed", range(3))
def test_fully_observed_variables_split_the_vectors_and_keep_the_value(seed):
    model = random_model(seed, 0.9, places=3, hidden=2, declared=True)
    solution = solve(model, horizon=4)
    assert solution.lower == pytest.approx(brute_force(model, 4))
    assert [len(each.states) for each in solution.policy().sets] == [2, 2, 2]


def test_an_agent_with_a_horizon_counts_its_steps():
    agent = solve("Tiger", horizon=3, discount=1).agent()
    # One step from the end, two agreeing listens are enough, and the policy opens.
    assert [agent.act(observation) for observation in (2, 0, 0)] == [0, 0, 2]


def test_an_unfinished_discounted_run_still_has_bounds():
    solution = solve("TigerContinuing", "exact", backups=20)
    assert (solution.stopped, solution.backups) == ("backups", 20)
    assert solution.lower < 19.3713 < 19.3714 < solution.upper


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (
            gym.make("pomdp/TigerContinuing-v0", max_episode_steps=-1),
            {"discount": 1},
            "do not settle; give a horizon",
        ),
        ("Tiger", {"horizon": 9, "backups": 2}, r"stopped \(backups\) after 2 steps; sarsop can"),
        ("Tag", {"horizon": 9, "memory_mb": 0.01}, r"stopped \(memory\).*sarsop can"),
    ],
)
def test_what_cannot_be_finished_is_refused(env, settings, message):
    with pytest.raises(ValueError, match=message):
        solve(env, "exact", **settings)


def test_too_many_states_are_refused_at_once():
    with pytest.raises(ValueError, match=r"1,001 hidden states.*sarsop can"):
        solve(random_model(0, 0.9, hidden=1001), "exact", horizon=2)


def test_qmdp_has_the_seen_values_and_an_upper_bound_only():
    solution = solve("Tiger", "qmdp")
    assert solution.vectors.tolist() == [[8.5, 8.5], [-100, 10], [10, -100]]
    assert (solution.lower, solution.upper) == (None, 8.5)
    assert solution.action_values([0.5, 0.5]).tolist() == [8.5, -45, -45]


@pytest.mark.parametrize("penalty", [-1e6, -1e12])
@pytest.mark.parametrize("method", ["exact", "sarsop", "qmdp"])
@pytest.mark.parametrize("horizon", [None, 5])
def test_a_penalty_that_no_good_plan_pays_changes_nothing(method, horizon, penalty):
    def tiger(cost):
        # The last action does nothing but cost. So does the last state, which nothing leads to.
        return from_arrays(
            transition=[np.eye(3)] * 4,
            observation=[[[0.85, 0.15], [0.15, 0.85], [1, 0]], *np.full((3, 3, 2), 0.5)],
            reward=[[-1, -1, cost], [-100, 10, cost], [10, -100, cost], [cost] * 3],
            terminal=[[0, 0, 1], [1, 1, 1], [1, 1, 1], [0, 0, 1]],
            start=[0.5, 0.5, 0],
            discount=0.95,
        )

    solution = solve(tiger(penalty), method, horizon=horizon, seconds=20)
    best = 8.5 if method == "qmdp" else brute_force(Tiger(), 5) if horizon else 3.770189
    assert (solution.value(), solution.upper) == pytest.approx((best, best), abs=2e-5)


@pytest.mark.parametrize("penalty", [-1e6, -1e12])
def test_a_huge_penalty_in_some_states_leaves_few_vectors_and_the_right_value(penalty):
    model = Tiger(tiger_reward=penalty)
    solution = solve(model, "exact", horizon=7, seconds=20)
    assert (solution.lower, solution.upper) == pytest.approx([brute_force(model, 7)] * 2, abs=1e-5)
    assert len(solution.actions) < 60

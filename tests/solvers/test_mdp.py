import numpy as np
import pytest

from pomdp_agents.solvers.mdp import random_play, solve_mdp
from pomdp_gym.core.tables import Tables
from pomdp_gym.domains.tiger.model import Tiger, TigerContinuing


@pytest.mark.parametrize("discount", [0.5, 0.95, 0.99999])
def test_a_seen_tiger_is_avoided_at_every_step(discount):
    solution = solve_mdp(TigerContinuing().tables, discount)
    assert solution.start_value == pytest.approx(10 / (1 - discount))
    assert solution.action_values[0] == pytest.approx(-1 + discount * solution.values)


def test_termination_ends_the_sum_even_with_discount_one():
    assert solve_mdp(Tiger().tables, 1.0).start_value == pytest.approx(10)
    # v = (−1 + v − 45 − 45) / 3
    assert random_play(Tiger().tables, 1.0).start_value == pytest.approx(-45.5)


def test_a_horizon_counts_steps():
    assert solve_mdp(TigerContinuing().tables, 1.0, horizon=7).start_value == 70
    assert random_play(TigerContinuing().tables, 1.0, horizon=3).start_value == pytest.approx(-91)


def test_random_play_keeps_to_the_allowed_actions():
    only_listen = np.array([[True, True], [False, False], [False, False]])
    value = random_play(Tiger().tables, 0.95, allowed=only_listen).start_value
    assert value == pytest.approx(-20)


def test_tables_need_no_sensor():
    tables = Tables.from_outcomes(
        start=[1, 0],
        action_count=1,
        action=0,
        state=[0, 1],
        next_state=1,
        probability=1.0,
        reward=[1, 4],
        terminates=[False, True],
    )
    assert solve_mdp(tables, 0.5).values.tolist() == [3, 4]


def test_unbounded_values_are_refused():
    with pytest.raises(ValueError, match="give a horizon"):
        solve_mdp(TigerContinuing().tables, 1.0)

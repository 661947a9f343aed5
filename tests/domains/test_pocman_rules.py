from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

from pomdp_gym.core.streams import new_stream
from pomdp_gym.domains.compass import EAST, NORTH, SOUTH, WEST
from pomdp_gym.domains.pocman.maze import NO_HEADING
from pomdp_gym.domains.pocman.model import (
    AGENT,
    FIRST_GHOST,
    POWER,
    PocMan,
    PocManMicro,
    PocManMini,
)

STEPS = [(0, 1), (1, 0), (0, -1), (-1, 0)]
FAR_CORNER = (16, 18)
every_maze = pytest.mark.parametrize("kind", [PocMan, PocManMini, PocManMicro])


def make_state(model, agent, ghosts, food, power=0, headings=None):
    cells = list(map(tuple, model.maze.cells.tolist()))
    headings = headings or [NO_HEADING] * len(ghosts)
    has_food = [int(cells[cell] in food) for cell in model.maze.food_cells]
    return np.array([cells.index(agent), power, 0, *map(cells.index, ghosts), *headings, *has_food])


def start(agent, ghosts, food, power=0, **settings):
    env = gym.make("pomdp/PocMan-v0", ghosts=len(ghosts), **settings)
    env.reset(
        seed=0, options={"state": make_state(env.unwrapped.model, agent, ghosts, food, power)}
    )
    return env


def place(model, cell):
    return tuple(model.maze.cells[cell].tolist())


class PlainRules:
    """The published rules, written out with no tables."""

    def __init__(self, plan):
        self.plan, self.width = plan, len(plan.rows[0])
        marks = enumerate(reversed(plan.rows))
        self.free = [(x, y) for y, row in marks for x in range(self.width) if row[x] != "#"]

    def move(self, cell, direction):
        x, y = cell[0] + STEPS[direction][0], cell[1] + STEPS[direction][1]
        target = (x % self.width if y == self.plan.wrapping_row else x, y)
        return target if target in self.free else None

    def ghost_moves(self, agent, ghost, heading, powered):
        ways = [way for way in range(4) if self.move(ghost, way) and (way + 2) % 4 != heading]
        score = {way: np.dot(STEPS[way], np.subtract(ghost, agent)) for way in ways}
        near = np.abs(np.subtract(ghost, agent)).sum() < self.plan.ghost_range
        probabilities = Counter()
        if near and powered:
            slip = 0.25 * (heading != NO_HEADING)
            away = max(ways, key=lambda way: (score[way], way))
            probabilities[ghost, NO_HEADING] += slip
            probabilities[self.move(ghost, away) if score[away] >= 0 else ghost, NO_HEADING] += (
                1 - slip
            )
            return +probabilities
        toward = min(ways, key=lambda way: (score[way], -way))
        probabilities[self.move(ghost, toward), NO_HEADING] += 0.75 * near
        probabilities.update(
            {(self.move(ghost, way), way): (1 - 0.75 * near) / len(ways) for way in ways}
        )
        return +probabilities

    def senses(self, agent, ghosts, food):
        def sees(dx, dy):
            cell = (agent[0] + dx, agent[1] + dy)
            while cell in self.free and cell not in ghosts:
                cell = (cell[0] + dx, cell[1] + dy)
            return cell in ghosts

        return [
            *(sees(*step) for step in STEPS),
            *(self.move(agent, way) is not None for way in range(4)),
            any(max(abs(x - agent[0]), abs(y - agent[1])) <= 1 for x, y in food),
            any(abs(x - agent[0]) + abs(y - agent[1]) <= 2 for x, y in ghosts),
        ]


@pytest.mark.parametrize(
    ("kind", "undiscounted", "discounted", "length"),
    [
        (PocMan, (-72.87, 0.16), (-9.91, 0.12), 33.0),
        (PocManMini, (-78.20, 0.11), (-13.15, 0.10), 27.6),
        (PocManMicro, (-78.43, 0.13), (-25.44, 0.16), 25.8),
    ],
)
def test_random_play_scores_as_in_the_original_code(kind, undiscounted, discounted, length):
    model, stream, rng = kind(), new_stream(0, "test"), np.random.default_rng(0)
    rewards = np.zeros((90, 40_000))
    lengths = np.zeros(40_000)
    for alive in np.split(np.arange(40_000), 40):
        states, _ = model.simulator.start_rows(len(alive), stream)
        for step in range(90):
            is_open = model.maze.neighbour[states[:, AGENT], :4] != states[:, [AGENT]]
            actions = (is_open * rng.random(is_open.shape)).argmax(axis=1)
            steps = model.simulator.step_rows(states, actions, stream)
            rewards[step, alive], lengths[alive] = steps.rewards, step + 1
            states, alive = steps.states[~steps.terminated], alive[~steps.terminated]
    for discount, (mean, error) in ((1.0, undiscounted), (0.95, discounted)):
        returns = discount ** np.arange(90) @ rewards
        assert stats.sem(returns) == pytest.approx(error, abs=0.015)
        assert returns.mean() == pytest.approx(mean, abs=3.5 * np.sqrt(2) * error)
    assert lengths.mean() == pytest.approx(length, abs=0.05 + 5 * stats.sem(lengths))


@every_maze
def test_ghosts_move_by_the_plain_rules(kind):
    model, plain = kind(ghosts=1), PlainRules(kind.plan)
    rng, stream, checked = np.random.default_rng(0), new_stream(0, "test"), 0
    while checked < 200:
        before, ghost = (plain.free[i] for i in rng.integers(len(plain.free), size=2))
        action, heading, power = rng.integers([4, 5, 4]).tolist()
        agent = plain.move(before, action) or before
        probabilities = plain.ghost_moves(agent, ghost, heading, powered=power > 1)
        collides = agent in (ghost, *(cell for cell, _ in probabilities))
        if collides or np.abs(np.subtract(agent, ghost)).sum() > kind.plan.ghost_range + 1:
            continue
        state = make_state(model, before, [ghost], [], power, [heading])
        moved = model.simulator.step_rows(np.tile(state, (1000, 1)), action, stream).states
        assert place(model, moved[0, AGENT]) == agent
        counts = Counter(map(tuple, moved[:, FIRST_GHOST : FIRST_GHOST + 2].tolist()))
        found = {(place(model, cell), way): count / 1000 for (cell, way), count in counts.items()}
        assert found == pytest.approx(dict(probabilities), abs=0.07)
        checked += 1


@every_maze
def test_the_agent_senses_by_the_plain_rules_before_it_eats(kind):
    model, plain = kind(), PlainRules(kind.plan)
    rng = np.random.default_rng(0)
    model.state_space.seed(0)
    states = np.array([model.state_space.sample() for _ in range(1500)])
    states[:, model.rules.first_food :] = rng.random((1500, len(model.maze.food_cells))) < 0.15
    steps = model.simulator.step_rows(states, rng.integers(4, size=1500), new_stream(0, "test"))
    shown = model.encode(steps.observations)
    for i in np.flatnonzero(~steps.terminated):
        after = steps.states[i]
        food = model.maze.food_cells[states[i, model.rules.first_food :] == 1]
        ghosts = [place(model, cell) for cell in after[FIRST_GHOST : model.rules.first_heading]]
        expected = plain.senses(place(model, after[AGENT]), ghosts, model.maze.cells[food].tolist())
        assert shown[i].tolist() == [*expected, 1]
    stated = model.simulator.likelihood_rows(0, steps.states, steps.observations)
    assert stated[~steps.terminated].all()


@pytest.mark.parametrize(
    ("kind", "agent", "ghosts", "crumbs", "pills"),
    [
        (PocMan, (8, 6), [(8, 10), (9, 10), (8, 11), (9, 11)], 153, 4),
        (PocManMini, (4, 2), [(4, 4), (5, 4), (4, 5)], 62, 0),
        (PocManMicro, (3, 0), [(3, 4)], 40, 0),
    ],
)
def test_the_start(kind, agent, ghosts, crumbs, pills):
    model = kind()
    states, observations = model.simulator.start_rows(4000, new_stream(0, "test"))
    first_food = model.rules.first_food
    assert (states[:, :first_food] == make_state(model, agent, ghosts, [])[:first_food]).all()
    expected = [0.5] * crumbs + [1] * pills
    assert np.sort(states[:, first_food:].mean(axis=0)) == pytest.approx(expected, abs=0.04)
    assert not model.encode(observations).any()


def test_walls_food_pills_and_the_last_meal():
    env = start((1, 4), [], [(0, 4), (1, 5), (1, 3), (1, 2)])
    steps = [env.step(action) for action in (EAST, WEST, EAST, SOUTH, SOUTH)]
    assert [step[1] for step in steps] == [-26, 9, -1, 9, 999]
    assert [step[4]["state"][POWER] for step in steps] == [0, 15, 14, 13, 12]
    assert [step[2] for step in steps] == [False] * 4 + [True]
    assert steps[-1][4]["is_success"]


def test_the_middle_row_wraps_for_moves_but_not_for_the_senses():
    env = start((0, 10), [(2, 10)], [FAR_CORNER])
    seen, *_, info = env.step(WEST)
    assert place(env.unwrapped.model, info["state"][AGENT]) == (16, 10)
    assert seen.tolist() == [0, 0, 0, 0, 0, 1, 0, 1, 0, 0, 1]


@pytest.mark.parametrize("power", [0, 1])
def test_walking_into_a_ghost_kills_once_the_power_has_run_down(power):
    env = start((0, 0), [(1, 0)], [(1, 0)], power)
    seen, reward, terminated, _, info = env.step(EAST)
    assert (reward, terminated, info["is_success"]) == (-101, True, False)
    assert seen.tolist() == [0] * 10 + [1]


def test_with_power_only_the_last_collider_goes_home():
    env = start((0, 0), [(1, 0), (1, 0)], [(1, 0), FAR_CORNER], power=2)
    _, reward, terminated, _, info = env.step(EAST)
    first, second = (place(env.unwrapped.model, cell) for cell in info["state"][FIRST_GHOST:][:2])
    assert (reward, terminated) == (-1 + 25 + 10, False)
    assert (first, second) == ((0, 0), (8, 10))


@pytest.mark.parametrize(("uneaten", "success"), [(2, True), (3, False)])
def test_surviving_succeeds_with_a_third_of_the_food(uneaten, success):
    env = start((0, 0), [], [(0, 1), *[(x, 18) for x in range(uneaten)]])
    *earlier, last = (env.step(NORTH) for _ in range(90))
    assert not any(step[4]["is_success"] for step in earlier)
    assert (last[2], last[3], last[4]["is_success"]) == (False, True, success)

"""The true problems that `fitting.py` logs, and the worth of a fitted policy in them."""

import functools
from pathlib import Path

import numpy as np

import pomdp_agents
import pomdp_gym
from pomdp_agents import Solution
from pomdp_gym import Model
from pomdp_gym.domains.tiger import Tiger

NOISE = 0.2
"""The share of random actions in the sensible logging policy."""


def crying_baby() -> Model:
    return pomdp_gym.from_arrays(
        transition=[[[0.9, 0.1], [0, 1]], [[1, 0], [1, 0]]],
        observation=[[0.9, 0.1], [0.2, 0.8]],
        reward=[[0, -10], [-5, -15]],
        start=[1, 0],
        discount=0.9,
        actions=["ignore", "feed"],
        observations=["quiet", "crying"],
    )


def cheese_maze() -> Model:
    cells = [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (1, 0), (1, 2), (1, 4), (2, 0), (2, 4), (2, 2)]
    start = np.append(np.full(10, 0.1), 0)
    transition = np.zeros((4, 11, 11))
    for action, (down, right) in enumerate([(-1, 0), (1, 0), (0, 1), (0, -1)]):
        for cell, (row, column) in enumerate(cells):
            target = (row + down, column + right)
            transition[action, cell, cells.index(target) if target in cells else cell] = 1
    transition[:, 10] = start
    return pomdp_gym.from_arrays(
        transition=transition,
        observation=np.eye(7)[[0, 1, 2, 1, 3, 4, 4, 4, 5, 5, 6]],
        reward=np.eye(11)[10][None, None],
        start=start,
        discount=0.95,
        actions=["north", "south", "east", "west"],
        observations=["nw", "ns", "n", "ne", "ew", "esw", "cheese"],
    )


def maintenance() -> Model:
    """Good, worn, damaged or failed. A tenth of vibration readings are lost; oil is inspected."""
    wear = [[0.92, 0.08, 0, 0], [0, 0.85, 0.13, 0.02], [0, 0, 0.75, 0.25], [0, 0, 0, 1]]
    repair = [[1, 0, 0, 0], [0.9, 0.1, 0, 0], [0.6, 0.3, 0.1, 0], [0, 0, 0, 1]]
    shaking = np.array([[0.8, 0.15, 0.05], [0.5, 0.4, 0.1], [0.15, 0.45, 0.4], [0.05, 0.15, 0.8]])
    vibration = np.column_stack([0.9 * shaking, np.full(4, 0.1)])
    oil = np.tile([0.0, 0, 1], (4, 4, 1))
    oil[1] = [[0.95, 0.05, 0], [0.25, 0.75, 0], [0.1, 0.9, 0], [0.05, 0.95, 0]]
    return pomdp_gym.from_arrays(
        transition=[wear, wear, repair, [[1, 0, 0, 0]] * 4],
        observation=(vibration[:, :, None] * oil[:, :, None]).reshape(4, 4, 12),
        reward=[[10, 8, 3, -20], [9, 7, 2, -21], [-12, -12, -18, -35], [-60] * 4],
        start=[1, 0, 0, 0],
        discount=0.95,
        actions=["run", "inspect", "repair", "replace"],
        observations=[
            f"{first},{second}"
            for first in ("low", "middle", "high", "missing")
            for second in ("clean", "dirty", "missing")
        ],
        name="maintenance",
    )


PROBLEMS = {"Tiger": Tiger, "baby": crying_baby, "cheese": cheese_maze, "maintenance": maintenance}


class Tracker:
    """Exact beliefs and greedy actions for many units at once, in a model's own tables."""

    def __init__(self, solution: Solution) -> None:
        self.model, tables = solution.model, solution.model.tables
        self.vectors, self.actions = solution.vectors, solution.actions
        symbols = range(tables.observation_count)
        self.joint = np.array(
            [
                [tables.continuing(a, o).toarray() for o in symbols]
                for a in range(tables.action_count)
            ]
        )

    def start(self, count: int) -> np.ndarray:
        return np.tile(self.model.tables.start, (count, 1))

    def act(self, beliefs: np.ndarray) -> np.ndarray:
        return self.actions[(beliefs @ self.vectors.T).argmax(1)]

    def update(self, beliefs: np.ndarray, actions: np.ndarray, seen: np.ndarray) -> np.ndarray:
        after = np.einsum("ns,nst->nt", beliefs, self.joint[actions, seen]) + 1e-300
        return after / after.sum(1, keepdims=True)


@functools.cache
def optimal(problem: str) -> Tracker:
    return Tracker(pomdp_agents.solve(PROBLEMS[problem](), backups=3000))


def optimum(problem: str) -> float:
    truth = optimal(problem)
    return float((truth.vectors @ truth.model.tables.start).max())


def random_value(problem: str) -> float:
    truth = optimal(problem)
    tables, moves = truth.model.tables, truth.joint.sum(1).mean(0)
    system = np.eye(len(moves)) - truth.model.discount * moves
    return float(tables.start @ np.linalg.solve(system, tables.expected_reward.mean(0)))


def write_log(path: Path, problem: str, logging: str, rows: int, seed: int) -> None:
    """Units of 50 to 150 steps, or fewer if they end. Nothing marks an ending."""
    truth, rng = optimal(problem), np.random.default_rng(seed)
    model, lines, units = truth.model, [], 0
    is_machine = problem == "maintenance"
    readings = [name.replace("missing", "") for name in model.observation_names]
    while len(lines) < rows:
        count = rows // 100 + 20
        (states, _), beliefs = model.sample_start_batch(count, rng), truth.start(count)
        lengths, steps = rng.integers(50, 151, count), []
        while len(steps) < lengths.max():
            at_random = rng.random(count) < (1 if logging == "random" else NOISE)
            actions = np.where(
                at_random, rng.integers(model.action_count, size=count), truth.act(beliefs)
            )
            states, seen, paid, ended = model.step_batch(states, actions, rng)
            beliefs = truth.update(beliefs, actions, seen)
            steps.append((actions, seen, (paid + is_machine * rng.normal(0, 4, count)).round(1)))
            lengths[ended] = np.minimum(lengths[ended], len(steps))
        for length, history in zip(lengths, np.transpose(steps, (2, 0, 1)), strict=True):
            units += 1
            lines += [
                f"{units},{model.action_names[int(action)]},{readings[int(seen)]},{paid}\n"
                for action, seen, paid in history[:length].tolist()
            ]
    header = "obs vibration,obs oil" if is_machine else "observation"
    path.write_text(f"unit,action,{header},reward\n" + "".join(lines[:rows]))


def true_value(problem: str, solution: Solution, episodes: int = 200) -> tuple[float, float]:
    """What a fitted model's agent earns in the true problem, and the standard error of that.

    The optimal vectors serve as a control variate: the value is theirs at the start, plus each
    step's expected surprise under them. That is unbiased for any vectors, and has little noise.
    """
    truth, agent, rng = optimal(problem), Tracker(solution), np.random.default_rng(0)
    model, known = truth.model, list(agent.model.observation_names)
    as_true = np.array([model.action_names.index(name) for name in agent.model.action_names])
    # The log lacks only readings that cannot occur.
    as_fitted = np.array([known.index(n) if n in known else 0 for n in model.observation_names])
    exact, believed = truth.start(episodes), agent.start(episodes)
    totals, weights = np.full(episodes, optimum(problem)), np.ones(episodes)
    while weights.max() > 1e-3:
        chosen = agent.act(believed)
        actions = as_true[chosen]
        branches = np.einsum("ns,nost->not", exact, truth.joint[actions])
        paid = (exact * model.tables.expected_reward[actions]).sum(1)
        ahead = (
            (branches.reshape(-1, exact.shape[1]) @ truth.vectors.T).max(1).reshape(episodes, -1)
        )
        totals += weights * (
            paid + model.discount * ahead.sum(1) - (exact @ truth.vectors.T).max(1)
        )
        cumulative = branches.sum(2).cumsum(1)
        seen = (cumulative < rng.random((episodes, 1)) * cumulative[:, -1:]).sum(1)
        weights *= model.discount * cumulative[:, -1]
        exact = truth.update(exact, actions, seen)
        believed = agent.update(believed, chosen, as_fitted[seen])
    return float(totals.mean()), float(totals.std() / np.sqrt(episodes))

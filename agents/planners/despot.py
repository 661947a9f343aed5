"""DESPOT: bounded search in a tree of sampled scenarios (Ye, Somani, Hsu and Lee, 2017)."""

import numpy as np

from pomdp_gym.core.arrays import Floats, words
from pomdp_gym.core.checks import check_integer, check_number
from pomdp_gym.core.jit import compiled, kernel
from pomdp_gym.core.routines import Routine, call, query

from ..environments import EnvSource
from ..rows import copy_row
from .hints import Hints
from .planner import Move, Planner, Search
from .scenarios import (
    EDGE,
    LEDGER,
    NODE,
    PARTICLE,
    Forest,
    end_trial,
    plant_scenarios,
    run_trials,
)
from .tree import NONE, ROOT, Tree, pool, pool_size
from .world import AT_RANDOM, default_action, follow_scenario, leaf_value

DEFAULT_SCENARIOS = 500
FEWEST_SCENARIOS = 8
TIMED_SCENARIOS = 32
ROOT_SHARE = 0.2
"""The default number of scenarios lets the root branch in this share of the budget."""
REGULARIZATION_SHARE = 0.0005
"""Of the range of rewards: the paper's 0.01 for Tag, whose rewards span 20."""
SCENARIOS_PER_AUDITION = 8
"""One scenario in this many tries out each candidate default policy."""


class DESPOT(Planner):
    """Fixes the randomness of K scenarios, and searches their tree between bounds on its value.

    Lower bounds come from the hints' policy or value. Without those, the default policy is the
    better of random play and repeating one action, chosen anew at each move. Upper bounds come
    from the hints' ceiling, or else from the highest reward. The search ends early once the bounds
    decide the move.

    Args:
        simulations: a work budget for a move. One simulation takes one scenario a step beyond the
            tree and scores it there, so it costs about what one of POMCP's does.
        scenarios: K. By default 500, or fewer if the budget or the memory is too little for those.
        regularization: the penalty for each node of a policy, against fitting the scenarios too
            closely; by default 1/2000 of the range of rewards.

    The other arguments are `POMCP`'s.
    """

    name = "despot"

    def __init__(
        self,
        env: EnvSource,
        /,
        *,
        seed: int | None = None,
        seconds: float | None = None,
        simulations: int | None = None,
        clock: str = "wall",
        hints: bool | Hints = True,
        memory_mb: float = 256,
        depth: int | None = None,
        discount: float | None = None,
        particles: int | None = None,
        scenarios: int | None = None,
        regularization: float | None = None,
        bin_width: float | None = None,
    ) -> None:
        self._affordable: int | None = None
        super().__init__(env, **Planner.keywords(locals()))

    def make_search(self, hints: dict[str, Routine]) -> Search:
        world = self.make_world(hints, self.bin_widths())
        actions = len(world.allowed)
        rows = world.state.nbytes + world.observation.nbytes
        size = NODE.itemsize + EDGE.itemsize + PARTICLE.itemsize + rows
        capacity = pool_size(self.memory_bytes, size, actions + 1)
        scenarios = check_integer("scenarios", self.setting("scenarios", DEFAULT_SCENARIOS), 1)
        if self.settings["scenarios"] is None:
            by_work = max(FEWEST_SCENARIOS, int(ROOT_SHARE * self.budget.simulations / actions))
            by_memory = max(1, int(ROOT_SHARE * capacity / actions))
            scenarios = min(scenarios, by_work, by_memory, self._affordable or scenarios)
        elif scenarios * (actions + 1) > capacity:
            raise ValueError(
                f"{scenarios:,} scenarios do not fit in memory_mb={self.settings['memory_mb']}; "
                f"raise that, or use at most {capacity // (actions + 1):,}"
            )
        penalty = self.setting("regularization", REGULARIZATION_SHARE * self.survey.reward_spread)
        weights = self.discount ** np.arange(self.depth + 1.0)
        return _ScenarioSearch(
            Forest(
                world,
                Tree(pool(NODE, capacity), pool(EDGE, capacity), np.zeros(1, LEDGER)),
                check_number("regularization", penalty, 0),
                seeds=np.zeros(scenarios, np.int64),
                particles=pool(PARTICLE, capacity),
                states=pool(np.int64, capacity, len(world.state)),
                observations=pool(np.int64, capacity, len(world.observation)),
                weights=weights,
                headroom=self._headroom(weights),
                lineage=np.zeros(self.depth, np.int64),
            )
        )

    def calibrate(self, move: Move) -> None:
        seconds, search = self.budget.seconds, self._linked.search
        if seconds is None or self.settings["scenarios"] is not None or self._affordable:
            return
        assert isinstance(search, _ScenarioSearch)
        search.scenarios, wanted = min(search.scenarios, TIMED_SCENARIOS), search.scenarios
        timings = []
        for _ in range(3):
            self._start_search(move)
            started = self.budget.now()
            while search.tree.nodes["end_child"][ROOT] == 0:
                search.grow(1, 1, False)
            timings.append((self.budget.now() - started) / search.scenarios)
        each = max(min(timings), 1e-9)  # A coarse clock may not have ticked.
        self._affordable = max(FEWEST_SCENARIOS, int(ROOT_SHARE * seconds / each))
        search.scenarios = min(wanted, self._affordable)

    def _headroom(self, weights: Floats) -> Floats:
        if self.hints.ceiling is not None:
            steps_left = np.arange(self.depth, -1, -1)
            return np.array(self.hints.overshoot, np.float64).take(steps_left, mode="clip")
        highest = self.survey.highest_reward
        if self.model.reward_range is None:
            highest += self.survey.reward_spread  # Random play may have missed the best reward.
        for_ever = highest * np.concatenate([[0.0], np.cumsum(weights[:-1])])[::-1]
        # Where every step costs something, the best case is to end at once.
        return np.array(np.maximum(for_ever, highest), np.float64)


class _ScenarioSearch(Search):
    def __init__(self, forest: Forest) -> None:
        self.world, self.tree, self.forest = forest.world, forest.tree, forest
        self.scenarios = len(forest.seeds)
        self._plant = Routine(_plant, forest, np.float64)
        self._trials = Routine(run_trials, forest, int, int, *[np.float64] * 3)
        self._conclude = Routine(_conclude, forest, np.float64)

    def begin(self, move: Move) -> None:
        count = self.scenarios
        self._knowledge = move.knowledge, move.knowledge.copy(), move.knowledge.copy()
        self.forest.states[:count] = words(move.belief.sample(count, move.rng))
        self.forest.seeds[:count] = move.rng.integers(1, 2**63, count)
        self.tree.ledger["scenarios"] = count
        _run(self._plant.handle, move.knowledge)

    def grow(self, steps: int, simulations: int, hurried: bool) -> bool:
        return _run_trials(self._trials.handle, steps, simulations, *self._knowledge)

    def best_action(self) -> int:
        return _run(self._conclude.handle, self._knowledge[0])


@compiled
def _plant(forest: Forest, knowledge: Floats) -> None:
    plant_scenarios(forest, knowledge)
    world, ledger = forest.world, forest.tree.ledger[0]
    ledger.habit = AT_RANDOM
    # A mask could forbid a repeated action.
    if world.policy or world.value or world.mask:
        return
    highest = -np.inf
    for habit in range(AT_RANDOM, len(world.allowed)):
        total = 0.0
        for scenario in range(0, ledger.scenarios, SCENARIOS_PER_AUDITION):
            copy_row(forest.states[scenario], world.state)
            total += leaf_value(world, world.state, knowledge, 0, forest.seeds[scenario], habit)
        if total > highest:
            ledger.habit, highest = habit, total


@compiled
def _conclude(forest: Forest, knowledge: Floats) -> int:
    """The action of highest lower bound, where the default policy's pays no regularization."""
    tree = forest.tree
    ledger, root = tree.ledger[0], tree.nodes[ROOT]
    if ledger.position != ROOT:
        end_trial(forest)
    usual = _usual_action(forest, knowledge)
    best, highest = int(tree.edges[0].action), -np.inf
    for index in range(root.edge_count):
        edge = tree.edges[index]
        # If time ran out before the root had branched, every lower bound is still 0.
        score = edge.lower + (forest.regularization + 1e-12) * (edge.action == usual)
        if score > highest:
            best, highest = int(edge.action), score
    return best


@compiled
def _usual_action(forest: Forest, knowledge: Floats) -> int:
    world, habit = forest.world, forest.tree.ledger[0].habit
    if not world.policy and habit == AT_RANDOM:
        return NONE
    follow_scenario(world, forest.seeds[0], 0)
    return default_action(world, forest.states[0], knowledge, habit)


@kernel
def _run(handle: int, knowledge: Floats) -> int:
    return int(query(handle, knowledge))


@kernel
def _run_trials(
    handle: int, effort: int, simulations: int, at_root: Floats, here: Floats, ahead: Floats
) -> bool:
    return call(handle, effort, simulations, at_root, here, ahead)[0] != 0.0

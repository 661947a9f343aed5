"""What the online planners share: the belief, the hints, the budget and the agent's contract."""

import contextlib
import math
from abc import ABC, abstractmethod
from collections import Counter
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np

from pomdp_gym.core.arrays import Array, Floats, words
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.streams import new_stream, seed_word
from pomdp_gym.memory import ParticleDepletionError, belief_filter
from pomdp_gym.memory.layers import exact_problem
from pomdp_gym.memory.protocol import Seedable

from ..agent import BuiltInAgent
from ..environments import EnvSource
from ..solvers.mdp import ALMOST_ONE
from .budget import UNLIMITED, MoveBudget
from .hints import Hints, hints_for
from .settings import PlannerSettings
from .survey import survey
from .tree import ROOT, Tree
from .world import World, link_hints, make_world, run_mask, run_observe

NEGLIGIBLE_WEIGHT = 0.01
"""The default depth is where the discount falls to this."""
MAX_DEFAULT_DEPTH = 1000

S = TypeVar("S", bound=PlannerSettings)


class Root(NamedTuple):
    """What a search starts from, beside the knowledge and the allowed actions in its world."""

    belief: Belief
    rng: np.random.Generator


class TreeSearch(ABC):
    """One algorithm's pools and kernels. The tree is grown afresh for each move."""

    world: World
    tree: Tree

    @abstractmethod
    def begin(self, root: Root) -> None:
        """Empty the tree, and give the root its edges."""

    @abstractmethod
    def grow(self, steps: int, simulations: int, hurried: bool) -> bool:
        """Search for about this many steps, up to a total of simulations. True when finished.

        When `hurried`, it must start no long piece of work that it can do without.
        """

    @abstractmethod
    def best_action(self) -> int:
        """The action that the search so far recommends."""

    def root_edges(self) -> Array:
        return self.tree.edges[: self.tree.nodes["edge_count"][ROOT]]


class Planner(BuiltInAgent, Generic[S]):
    """Filters a belief, and searches forward from it before each move, no further than the cap.

    The belief comes from `belief_filter` and never from the tree, so an observation that the
    search did not draw costs nothing.
    """

    settings_class: type[S]
    reads_ceiling: ClassVar[bool] = False

    def __init__(self, env: EnvSource, /, *, seed: int | None = None, **settings: Any) -> None:
        given = self.settings_class.checked(self.name, settings)
        super().__init__(env, seed=seed, **dict(given))
        model, self.step_cap = exact_problem(self.env, self.name)
        if model.action_count is None:
            raise ValueError(
                f"{self.name} needs discrete actions, but {model.name}'s are continuous; "
                "use a learner, such as ppo or recurrent-ppo"
            )
        self.model, self.survey = model, survey(model)
        self.hints: Hints = hints_for(model) if given.hints is True else given.hints or Hints()
        suggested = {
            k: v for k, v in self.hints.settings.items() if self.settings.get(k, 0) is None
        }
        self.options = options = self.settings_class.checked(self.name, self.settings | suggested)
        self.budget = MoveBudget(options.seconds, options.simulations, options.clock)
        self.memory_bytes = int(options.memory_mb * 2**20)
        self.discount = (
            min(model.discount, ALMOST_ONE) if options.discount is None else options.discount
        )
        self.depth = options.depth or _default_depth(
            self.discount, self.step_cap or model.max_steps
        )
        self._filter = belief_filter(model, options.particles)
        self.reset()

    @abstractmethod
    def make_search(self, world: World) -> TreeSearch:
        """Allocate the algorithm's pools."""

    def calibrate(self, root: Root) -> None:
        """Measure whatever the algorithm needs to keep its budget, now that it is compiled."""

    @cached_property
    def search(self) -> TreeSearch:
        """It holds addresses, so each copy of the planner makes its own."""
        self._routines = link_hints(self.model, self.hints, self.reads_ceiling)
        widths = self.survey.bin_widths
        if self.options.bin_width:
            widths = np.full(len(widths), self.options.bin_width)
        return self.make_search(
            make_world(self.model, self._routines, self.discount, self.depth, widths)
        )

    def reset(self, seed: int | None = None) -> None:
        if "search" not in vars(self):
            self._rehearse()
        self._start_episode(self._next_seed() if seed is None else seed)

    def _start_episode(self, seed: int) -> None:
        word = seed_word(seed, "planner")
        self._rng = np.random.default_rng(word)
        if isinstance(self._filter, Seedable):
            self._filter = self._filter.seeded(word)
        self._memory: Any = None
        self._knowledge = np.zeros(0)
        self._last_action: int | None = None
        self._work: Counter[str] = Counter()
        self._durations: list[float] = []

    def act(self, observation: Any, previous_action: Any = None, action_mask: Any = None) -> int:
        search = self.search  # A copy makes its own here, before its clock starts.
        with self.budget.move() as started:
            self.start_search(self._take_in(observation, previous_action, action_mask))
            if len(search.root_edges()) > 1:
                for steps, hurried in self.budget.slices(started):
                    if search.grow(steps, self.budget.simulations, hurried):
                        break
            self._last_action = search.best_action()
            self._work["simulations"] += int(search.tree.ledger["simulations"][0])
            self._work["simulator_steps"] += int(search.world.steps[0])
            self._durations.append(self.budget.now() - started)
        return self._last_action

    def episode_statistics(self) -> dict[str, float]:
        moves = len(self._durations)
        figures = {f"{name}_per_move": total / moves for name, total in self._work.items()}
        # Under a work budget, timings would be the only figures that differ between replays.
        if moves and self.budget.seconds is not None:
            figures["seconds_per_move"] = sum(self._durations) / moves
            figures["longest_move_seconds"] = max(self._durations)
        return figures

    def _take_in(self, observation: Any, previous_action: Any, action_mask: Any) -> Root:
        """Bring the belief and the world up to date. Bad input leaves both as they were."""
        model, hints, world = self.model, self.hints, self.search.world
        allowed = self._check_mask(action_mask)
        seen = np.array(model.decode(model.observation_format.to_row(observation)[None])[0])
        if self._last_action is None:
            memory = self._filter.initial(observation)
            knowledge = _as_knowledge(() if hints.start is None else hints.start(seen))
        else:
            action = self._last_action if previous_action is None else previous_action
            action = int(model.action_format.to_row(action)[0])
            memory = self._filter.update(self._memory, action, observation)
            knowledge = self._knowledge.copy()
            if world.observe:
                run_observe(world.observe, knowledge, action, words(seen))
        belief = self._filter.belief(memory)
        if hints.review is not None:
            knowledge = _as_knowledge(hints.review(knowledge, belief))
        if world.mask:
            by_model = np.zeros_like(allowed)
            run_mask(world.mask, words(np.array(belief.sample(1, self._rng)[0])), by_model)
            allowed = allowed & by_model if (allowed & by_model).any() else allowed
        self._memory, self._knowledge, self._allowed = memory, knowledge, allowed
        return Root(belief, self._rng)

    def start_search(self, root: Root) -> None:
        world = self.search.world
        # An episode that outlasts the cap is being run in another environment, with an unknown one.
        moves_made = len(self._durations)
        steps_left = max((self.step_cap or 0) - moves_made, 0) or UNLIMITED
        world.steps_left, world.depth = steps_left, min(self.depth, steps_left)
        if self.hints.counts_steps:
            self._knowledge[-1] = steps_left
        world.root_knowledge, world.knowledge = self._knowledge, self._knowledge.copy()
        world.stream[0], world.choices[0] = root.rng.integers(2**63, size=2)
        world.steps[0] = 0
        world.allowed[:] = self._allowed
        self.search.begin(root)

    def _check_mask(self, action_mask: Any) -> Array:
        count = self.model.action_count or 0
        if action_mask is None:
            return np.ones(count, np.int8)
        flags = np.asarray(action_mask)
        if flags.shape != (count,) or flags.dtype.kind not in "biuf" or not flags.any():
            raise ValueError(
                f"action_mask must be {count} flags that allow some action, not {action_mask!r}"
            )
        return np.array(flags != 0, np.int8)

    def _rehearse(self) -> None:
        """Play two imagined moves, so that no real one waits for the compiler."""
        model, stream = self.model, new_stream(0, "rehearsal")
        self._start_episode(0)
        states, observations = model.simulator.start_rows(1, stream)
        # An imagined observation may be one that no particle can explain.
        with contextlib.suppress(ParticleDepletionError):
            root = self._take_in(model.encode(observations)[0], None, None)
            self.start_search(root)
            self.search.grow(1, 1, False)
            self.search.best_action()
            self.calibrate(root)
            for action in np.flatnonzero(self._allowed).tolist():
                step = model.simulator.step_rows(states, action, stream)
                if not step.terminated[0]:
                    self._last_action = action
                    self._take_in(model.encode(step.observations)[0], None, None)
                    break

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("search", "_routines")}


def _default_depth(discount: float, step_cap: int) -> int:
    most = min(step_cap, MAX_DEFAULT_DEPTH)
    if discount in (0, 1):
        return most if discount else 1
    return min(most, math.ceil(math.log(NEGLIGIBLE_WEIGHT, discount)))


def _as_knowledge(values: Any) -> Floats:
    return np.array(values, np.float64, order="C").ravel()

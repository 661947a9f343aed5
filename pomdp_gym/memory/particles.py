"""The particle filter, for any model."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..core.arrays import Array, Floats, Integers, words
from ..core.belief import WeightedStates
from ..core.checks import check_flag
from ..core.jit import kernel
from ..core.loading import model_of
from ..core.routines import borrow
from ..core.simulator import likelihood_by_row, step_by_row
from .exact import ExactFilter, SparseBelief, check_distribution
from .inputs import Inputs, impossible
from .protocol import ImpossibleObservationError
from .sampling import (
    DEFAULT_PARTICLES,
    RandomFilter,
    check_particles,
    effective_size,
    gather,
    generator_from,
    observe_first,
    resample,
)
from .summary import Summary

NEAREST_ROUNDS = 8
"""How often particles are stepped to find the observations nearest to one that none matches."""

REPLAY_STEPS = 64
"""Recovery replays at most twice this, so that no update's cost grows with the episode."""

REPLAY_FACTORS = (2, 16)
"""Recovery replays the history with these multiples of the usual number of particles."""


class Event(NamedTuple):
    """An action row, or None at reset, and the compact observation that followed."""

    action: Array | None
    observation: Array


class Window(NamedTuple):
    """The latest events, at most twice `REPLAY_STEPS`, and the beliefs to replay them from."""

    events: tuple[Event, ...]
    before: WeightedStates | None = None
    """None while the events go back to the reset."""
    midway: WeightedStates | None = None

    def extended(self, belief: WeightedStates, event: Event) -> "Window":
        """The window with one more event, given the belief before that."""
        if len(self.events) == 2 * REPLAY_STEPS:
            return Window((*self.events[REPLAY_STEPS:], event), self.midway, belief)
        midway = belief if len(self.events) == REPLAY_STEPS else self.midway
        return Window((*self.events, event), self.before, midway)


class Particles(NamedTuple):
    """Weighted state rows, and what is needed to draw new ones."""

    states: Array
    weights: Floats
    window: Window
    stream: int
    recoveries: int
    """How often in this episode every particle has died."""


class ParticleFilter(RandomFilter):
    """Sequential importance resampling, through the model's own step.

    Particles are weighted by the model's likelihood. Without one, those are kept whose simulated
    observation matches; or, where observations are real numbers, comes nearest.

    If every particle dies, new ones are drawn by replaying the history. If that fails, tables
    decide exactly whether the observation is possible. A model without tables cannot prove it
    impossible, so the filter warns and keeps the particles that come nearest.

    The features are each entry's marginal distribution, or its mean and standard deviation if the
    state space is a `Box`.

    Args:
        prior: the probability of each start state, for a model that lists its states.
        roughen: whether to jitter real entries that the step never spreads out, which would
            otherwise collapse to one value. Each moves by itself, so turn this off if the entries
            constrain one another.
    """

    def __init__(
        self,
        model: Any,
        particles: int | None = None,
        seed: int | None = None,
        *,
        prior: ArrayLike | None = None,
        roughen: bool = True,
    ) -> None:
        super().__init__(seed)
        self.model = model_of(model)
        row_bytes = 8 * (self.model.state_format.width + self.model.compact_format.width + 1)
        self.particles = check_particles(particles, DEFAULT_PARTICLES, 4 * row_bytes)
        self._roughens = check_flag("roughen", roughen)
        self._prior = None
        if prior is not None:
            if self.model.state_count is None:
                raise ValueError(f"{self.model.name} does not list its states, so takes no prior")
            self._prior = check_distribution("prior", prior, self.model.state_count)
        self._inputs = Inputs(self.model)
        self._summary = Summary(self.model)
        self.space = self._summary.space

    def initial(self, observation: Any) -> Particles:
        event = Event(None, self._inputs.observation(observation))
        return self._filter(None, Window((event,)), self._episode_stream(), 0)

    def update(self, state: Particles, action: Any, observation: Any) -> Particles:
        event = Event(
            self.model.action_format.to_row(action), self._inputs.observation(observation)
        )
        before = self.belief(state)
        window = state.window.extended(before, event)
        return self._filter(before, window, np.array([state.stream]), state.recoveries)

    def features(self, state: Particles) -> Array:
        return self._summary.of(state.states, state.weights)

    def belief(self, state: Particles) -> WeightedStates:
        return WeightedStates(state.states, state.weights)

    def _filter(
        self, before: WeightedStates | None, window: Window, stream: Integers, lost: int
    ) -> Particles:
        after = self._advance(before, window.events[-1], self.particles, stream)
        if after is None:
            after, lost = self._recover(before, window, stream), lost + 1
        states, weights = self._at_most(after, self.particles, stream)
        return Particles(states, weights, window, int(stream[0]), lost)

    def _advance(
        self, before: WeightedStates | None, event: Event, count: int, stream: Integers
    ) -> WeightedStates | None:
        """The particles after one event, or None if all died. `before` is None at the start."""
        if before is not None and effective_size(before.weights) < count / 2:
            before = self._renew(before, count, stream)
        weighs = event.action is not None and self.model.dynamics.likelihood is not None
        if self.model.compact_format.is_real and not weighs:
            return self._nearest(before, event, count, stream)
        return gather(lambda: self._survivors(before, event, count, stream), count)

    def _survivors(
        self, before: WeightedStates | None, event: Event, count: int, stream: Integers
    ) -> WeightedStates:
        model = self.model
        if before is None or event.action is None:
            states, seen, weights = self._simulate(before, event, count, stream)
            fit = (seen == event.observation).all(axis=1)
            return WeightedStates(states[fit], weights[fit])
        states, weights = np.empty_like(before.states), np.empty(len(before.weights))
        alive = _step_and_weigh(
            model.simulator.handle("step"),
            model.simulator.handle("likelihood"),
            words(event.action),
            model.action_format.is_real,
            words(event.observation),
            np.empty(len(event.observation), np.int64),
            words(before.states),
            before.weights,
            words(states),
            weights,
            stream,
        )
        return WeightedStates(states[:alive], weights[:alive])

    def _simulate(
        self, before: WeightedStates | None, event: Event, count: int, stream: Integers
    ) -> tuple[Array, Array, Floats]:
        """The states, simulated observations and weights of particles whose episode goes on."""
        simulator = self.model.simulator
        if before is not None:
            steps = simulator.step_rows(before.states, event.action, stream)
            going = ~steps.terminated
            return steps.states[going], steps.observations[going], before.weights[going]
        states, seen = simulator.start_rows(count, stream)
        if self._prior is not None:
            states = self.model.states_at(resample(self._prior, count, stream))
            states = np.ascontiguousarray(states, self.model.state_format.dtype)
            seen = observe_first(self.model, states, stream)
        return states, seen, np.ones(count)

    def _nearest(
        self, before: WeightedStates | None, event: Event, count: int, stream: Integers
    ) -> WeightedStates | None:
        """Approximate Bayesian computation: keep a share that shrinks as particles grow."""
        rounds = [self._simulate(before, event, count, stream) for _ in range(NEAREST_ROUNDS)]
        states, seen, weights = map(np.concatenate, zip(*rounds, strict=True))
        if not len(states):
            return None
        spread = seen.std(axis=0)
        distances = np.square((seen - event.observation) / np.where(spread > 0, spread, 1)).sum(1)
        rank = int(len(states) ** (2 / 3) / 2)
        reach = 0 if distances.min() == 0 else np.partition(distances, rank)[rank]
        near = distances <= reach
        return WeightedStates(states[near], weights[near] / weights[near].sum())

    def _renew(self, before: WeightedStates, count: int, stream: Integers) -> WeightedStates:
        states = before.states[resample(before.weights, count, stream)]
        if self._static_entries:
            rng, layout = generator_from(stream), self.model.state_format
            for entry in self._static_entries:
                moved = _roughen(states[:, entry], len(self._static_entries), rng)
                states[:, entry] = moved.clip(layout.low[entry], layout.high[entry])
        return WeightedStates(states, np.full(count, 1 / count))

    @cached_property
    def _static_entries(self) -> list[int]:
        """The entries that start as real numbers, and that no noise in the step spreads out."""
        model, stream = self.model, np.zeros(1, np.int64)
        if not (self._roughens and model.state_format.is_real):
            return []
        states, _ = model.simulator.start_rows(64, stream)
        actions = generator_from(stream).integers(model.action_count or 1, size=len(states))
        if model.action_count is None:
            actions = np.clip(1.0, model.action_format.low, model.action_format.high)
        first, second = (model.simulator.step_rows(states, actions, stream).states for _ in "ab")
        return [
            entry
            for entry, values in enumerate(states.T)
            if len(set(values)) == len(values) and (first[:, entry] == second[:, entry]).all()
        ]

    def _at_most(self, belief: WeightedStates, count: int, stream: Integers) -> WeightedStates:
        return belief if len(belief.weights) <= count else self._renew(belief, count, stream)

    def _recover(
        self, before: WeightedStates | None, window: Window, stream: Integers
    ) -> WeightedStates:
        recent = window.events
        if window.before is not None:
            with suppress(ImpossibleObservationError):
                if (belief := self._replay(window.before, recent, stream)) is not None:
                    return belief
            # The particles may have lost the truth before the window began.
            warnings.warn(
                f"no particle fits, so all but the last {len(recent)} steps are forgotten",
                RuntimeWarning,
                4,
            )
        if (belief := self._replay(None, recent, stream)) is not None:
            return belief
        action, observation = recent[-1]
        doubt = impossible(self.model, action, observation)
        warnings.warn(
            f"no particle fits, so the nearest are kept; perhaps {doubt}", RuntimeWarning, 4
        )
        nearest = self._nearest(before, recent[-1], self.particles, stream)
        if nearest is not None:
            return nearest
        assert before is not None, "only a step can end every particle's episode"
        return before

    def _replay(
        self, origin: WeightedStates | None, recent: Sequence[Event], stream: Integers
    ) -> WeightedStates | None:
        """The belief after the events, from the one before them or else the start distribution."""
        for factor in REPLAY_FACTORS:
            count, belief = factor * self.particles, origin
            if origin is None and recent[0].action is not None:
                starts, _ = self.model.simulator.start_rows(count, stream)
                belief = WeightedStates(starts, np.full(count, 1 / count))
            for event in recent:
                if (belief := self._advance(belief, event, count, stream)) is None:
                    break
                belief = self._at_most(belief, count, stream)
            if belief is not None:
                return belief
        return self._replay_exactly(origin, recent) if has_tables(self.model) else None

    def _replay_exactly(
        self, origin: WeightedStates | None, recent: Sequence[Event]
    ) -> WeightedStates:
        exact, count = ExactFilter(self.model, self._prior), self.model.tables.state_count
        probabilities = np.full(count, 1 / count)
        if origin is not None:
            probabilities[:] = np.bincount(
                self.model.index_states(origin.states), origin.weights, count
            )
        state = SparseBelief(np.flatnonzero(probabilities), probabilities[probabilities > 0])
        for action, observation in recent:
            shown = self.model.encode(observation[None])[0]
            state = exact.initial(shown) if action is None else exact.update(state, action, shown)
        states, weights = exact.belief(state)
        return WeightedStates(np.ascontiguousarray(states, self.model.state_format.dtype), weights)


def has_tables(model: Any) -> bool:
    """Whether a model lists its states, and they are few enough for tables."""
    try:
        return model.state_count is not None and model.tables is not None
    except ValueError:
        return False


def _roughen(values: Floats, dimensions: int, rng: np.random.Generator) -> Floats:
    """Part copies of a real value, by less where its neighbours are close, so modes stay apart."""
    distinct, rank = np.unique(values, return_inverse=True)
    reach = max(1, int(len(distinct) ** (1 - 1 / dimensions) / 2))
    padded = np.pad(distinct, reach, constant_values=(-np.inf, np.inf))
    gaps = np.minimum(distinct - padded[: -2 * reach], padded[2 * reach :] - distinct)
    moved: Floats = values + np.nan_to_num(gaps, posinf=0)[rank] * rng.normal(size=len(values))
    return moved


@kernel
def _step_and_weigh(
    step: int,
    likelihood: int,
    action: Integers,
    continuous: bool,
    observation: Integers,
    simulated: Integers,
    states: Integers,
    weights: Floats,
    next_states: Integers,
    next_weights: Floats,
    stream: Integers,
) -> int:
    """Step a copy of each particle, keep those that can explain the observation, and count them."""
    next_states, action, stream = borrow(next_states), borrow(action), borrow(stream)
    observation, simulated = borrow(observation), borrow(simulated)
    alive = 0
    for i in range(len(states)):
        state = next_states[alive]
        for entry in range(len(state)):
            state[entry] = states[i, entry]
        _, terminated = step_by_row(step, state, action, continuous, simulated, stream)
        if terminated:
            continue
        weight = weights[i]
        if likelihood:
            weight *= likelihood_by_row(likelihood, action, continuous, state, observation)
        else:
            for entry in range(len(observation)):
                weight *= simulated[entry] == observation[entry]
        if 0.0 < weight < np.inf:
            next_weights[alive] = weight
            alive += 1
    return alive

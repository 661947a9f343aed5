"""Dreamer's two loops over time, compiled: along real observations, and in imagination.

A state is the recurrent memory h followed by the one-hot latents z.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import compiled, kernel, vector_kernel

from ...rows import copy_row
from .. import dense
from ..dense import Dense, add
from ..perceptron import Perceptron, as_array
from .cells import draw_actions, draw_latents, draw_latents_backward, remember, remember_backward


class Evidence(NamedTuple):
    """Each field is [time, row, ...]."""

    taken: Any
    encoded: Any
    kept: Any
    """False at the start of an episode."""
    uniform: Any
    """A number for each latent."""


def infer(
    core: Perceptron, posterior: Perceptron, state: Tensor, evidence: Evidence
) -> tuple[Tensor, Tensor]:
    """Each step's state, with straight-through gradients, and its latents' probabilities."""
    learned = evidence.encoded, core.weights, posterior.weights
    given = core.dense, posterior.dense, as_array(state), Evidence(*map(as_array, evidence))
    states, probabilities = _Infer.apply(*learned, given)  # type: ignore[no-untyped-call]
    return states, probabilities


class _Infer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> tuple[Tensor, Tensor]:
        core, posterior, state, evidence = arguments[-1]
        states, notes = _infer(core, posterior, state, evidence)
        ctx.saved = core, posterior, evidence, notes
        return torch.from_numpy(states), torch.from_numpy(notes.probabilities)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        found = _infer_backward(*ctx.saved, *map(as_array, gradients))
        return *map(torch.from_numpy, found), None


class _Notes(NamedTuple):
    """What the backward pass needs of each step."""

    to_core: Array
    core_trace: Array
    gates: Array
    opened: Array
    to_posterior: Array
    posterior_trace: Array
    probabilities: Array


@vector_kernel
def _infer(core: Dense, posterior: Dense, state: Array, evidence: Evidence) -> tuple[Array, _Notes]:
    steps, rows = evidence.kept.shape
    units, size = core.sizes[-1] // 3, state.shape[1]
    states, notes = _blank(steps, rows, size), _blank_notes(core, posterior, steps, rows)
    for time in range(steps):
        to_core, to_posterior = notes.to_core[time], notes.to_posterior[time]
        for row in range(rows):
            copy_row(state[row], to_core[row])
            copy_row(evidence.taken[time, row], to_core[row, size:])
            if not evidence.kept[time, row]:
                to_core[row] = 0
        gates, trace = dense.forward(core, to_core)
        copy_row(trace, notes.core_trace[time])
        copy_row(gates.reshape(-1), notes.gates[time].reshape(-1))
        state = states[time]
        remember(to_core, gates, notes.opened[time], state)
        for row in range(rows):
            copy_row(state[row, :units], to_posterior[row])
            copy_row(evidence.encoded[time, row], to_posterior[row, units:])
        logits, trace = dense.forward(posterior, to_posterior)
        copy_row(trace, notes.posterior_trace[time])
        draw_latents(logits, evidence.uniform[time], notes.probabilities[time], state)
    return states, notes


@vector_kernel
def _infer_backward(
    core: Dense,
    posterior: Dense,
    evidence: Evidence,
    notes: _Notes,
    of_states: Array,
    of_probabilities: Array,
) -> tuple[Array, Array, Array]:
    steps, rows = evidence.kept.shape
    units, classes = core.sizes[-1] // 3, posterior.sizes[-1] // evidence.uniform.shape[2]
    of_encoded, of_gates = np.empty_like(evidence.encoded), np.empty_like(notes.gates[0])
    of_core, of_posterior = np.zeros_like(core.weights), np.zeros_like(posterior.weights)
    of_states = of_states.copy()
    for time in range(steps - 1, -1, -1):
        of_state, of_logits = of_states[time], of_probabilities[time].copy()
        for row in range(rows):
            add(of_logits[row], of_state[row, units:])
        draw_latents_backward(notes.probabilities[time], classes, of_logits)
        inputs, trace = notes.to_posterior[time], notes.posterior_trace[time]
        of_inputs = dense.backward(posterior, inputs, trace, of_logits, of_posterior)
        for row in range(rows):
            add(of_state[row, :units], of_inputs[row])
            copy_row(of_inputs[row, units:], of_encoded[time, row])
        inputs, of_memory = notes.to_core[time], np.empty((rows, units), np.float32)
        saved = inputs, notes.gates[time], notes.opened[time]
        remember_backward(*saved, of_state, of_memory, of_gates)
        of_inputs = dense.backward(core, inputs, notes.core_trace[time], of_gates, of_core)
        for row in range(rows):
            if time and evidence.kept[time, row]:
                add(of_states[time - 1, row], of_inputs[row])
                add(of_states[time - 1, row, :units], of_memory[row])
    return of_encoded, of_core, of_posterior


@kernel
def imagine(
    core: Dense,
    prior: Dense,
    actor: Dense,
    starts: Array,
    uniform: Array,
    noise: Array,
    discrete: bool,
) -> tuple[Array, Array]:
    """The states, the starts first, and the actions between them as `draw_actions` gives."""
    steps, (rows, size), units = len(uniform), starts.shape, core.sizes[-1] // 3
    states, actions = _blank(steps + 1, rows, size), _blank(steps, rows, core.sizes[0] - size)
    to_core, opened = _blank(1, rows, core.sizes[0])[0], _blank(1, rows, 3 * units)[0]
    memory = _blank(1, rows, units)[0]
    copy_row(starts.reshape(-1), states[0].reshape(-1))
    for time in range(steps):
        drawn = draw_actions(dense.forward(actor, states[time])[0], noise[time], discrete)
        for row in range(rows):
            copy_row(drawn[row], actions[time, row])
            copy_row(states[time, row], to_core[row])
            for axis in range(drawn.shape[1]):
                to_core[row, size + axis] = min(max(drawn[row, axis], -1), 1)
        remember(to_core, dense.forward(core, to_core)[0], opened, memory)
        for row in range(rows):
            copy_row(memory[row], states[time + 1, row])
        logits = dense.forward(prior, memory)[0]
        draw_latents(logits, uniform[time], np.empty_like(logits), states[time + 1])
    return states, actions


@compiled
def _blank(steps: int, rows: int, size: int) -> Array:
    return np.empty((steps, rows, size), np.float32)


@compiled
def _blank_notes(core: Dense, posterior: Dense, steps: int, rows: int) -> _Notes:
    return _Notes(
        _blank(steps, rows, core.sizes[0]),
        _blank(1, steps, dense.trace_size(core, rows))[0],
        _blank(steps, rows, core.sizes[-1]),
        _blank(steps, rows, core.sizes[-1]),
        _blank(steps, rows, posterior.sizes[0]),
        _blank(1, steps, dense.trace_size(posterior, rows))[0],
        _blank(steps, rows, posterior.sizes[-1]),
    )

"""A GRU over whole sequences, as one operation for torch."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import compiled, vector_kernel

from ...rows import copy_row
from ..activations import ONE, sigmoid, tanh
from ..dense import add
from ..perceptron import as_array


def scan(
    state: Tensor, drive: Tensor, feedback: Tensor, kept: Tensor, noise: Tensor | None = None
) -> Tensor:
    """[time, row, unit] The state after each step.

    Args:
        state: [row, unit]
        drive: [time, row, 3 · unit] What the input adds to the write gates, the new values and the
            reset gates.
        feedback: [unit, 3 · unit] The weights from the state to those three.
        kept: [time, row] False where the state is cleared before the step.
        noise: [time, row, unit] Added to the state before the step.
    """
    noise = torch.zeros(len(drive), *state.shape) if noise is None else noise
    states: Tensor = _Scan.apply(state, drive, feedback, kept, noise)  # type: ignore[no-untyped-call]
    return states


class _Scan(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Tensor) -> Tensor:
        state, drive, feedback, kept, noise = map(as_array, arguments)
        states, before, echoes, gates = _scan(state, drive, feedback, kept, noise)
        ctx.saved = feedback, kept, before, echoes, gates
        return torch.from_numpy(states)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        feedback, kept, before, echoes, gates = ctx.saved
        found = _scan_backward(feedback, kept, before, echoes, gates, as_array(gradients[0]))
        return *map(torch.from_numpy, found), None, None


@vector_kernel
def _scan(
    state: Array, drive: Array, feedback: Array, kept: Array, noise: Array
) -> tuple[Array, Array, Array, Array]:
    states, before, gates = np.empty_like(noise), np.empty_like(noise), np.empty_like(drive)
    echoes = np.empty_like(drive)
    for time in range(len(drive)):
        for row in range(len(state)):
            weight = np.float32(kept[time, row])
            for unit in range(state.shape[1]):
                before[time, row, unit] = weight * (state[row, unit] + noise[time, row, unit])
        np.dot(before[time], feedback, echoes[time])
        state = states[time]
        _step(before[time], drive[time], echoes[time], gates[time], state)
    return states, before, echoes, gates


@vector_kernel
def _scan_backward(
    feedback: Array, kept: Array, before: Array, echoes: Array, gates: Array, of_states: Array
) -> tuple[Array, Array, Array]:
    of_drive, of_echoes, carried = (
        np.empty_like(gates),
        np.empty_like(echoes),
        np.zeros_like(before[0]),
    )
    for time in range(len(gates) - 1, -1, -1):
        add(carried.reshape(-1), of_states[time].reshape(-1))
        saved = before[time], echoes[time], gates[time]
        _step_backward(*saved, carried, of_drive[time], of_echoes[time])
        add(carried.reshape(-1), np.dot(of_echoes[time], feedback.T).reshape(-1))
        for row in range(len(carried)):
            if not kept[time, row]:
                carried[row] = 0
    inputs = before.reshape(kept.size, feedback.shape[0])
    return carried, of_drive, np.dot(inputs.T, of_echoes.reshape(kept.size, feedback.shape[1]))


@vector_kernel
def _step(before: Array, drive: Array, echoes: Array, gates: Array, after: Array) -> None:
    units = before.shape[1]
    for row in range(len(before)):
        driven, echoed = _thirds(drive[row]), _thirds(echoes[row])
        write, new, reset = _thirds(gates[row])
        for unit in range(units):
            write[unit] = sigmoid(driven.write[unit] + echoed.write[unit])
        for unit in range(units):
            reset[unit] = sigmoid(driven.reset[unit] + echoed.reset[unit])
        for unit in range(units):
            new[unit] = tanh(driven.new[unit] + reset[unit] * echoed.new[unit])
        for unit in range(units):
            after[row, unit] = before[row, unit] + write[unit] * (new[unit] - before[row, unit])


@vector_kernel
def _step_backward(
    before: Array, echoes: Array, gates: Array, carried: Array, of_drive: Array, of_echoes: Array
) -> None:
    """Takes `carried`, the gradient of the state, back past the step, except by the feedback."""
    units = before.shape[1]
    for row in range(len(before)):
        write, new, reset = _thirds(gates[row])
        of_write, of_new, of_reset = _thirds(of_drive[row])
        echoed_new, of_state = _thirds(echoes[row]).new, carried[row]
        for unit in range(units):
            slope = write[unit] * (ONE - write[unit])
            of_write[unit] = of_state[unit] * slope * (new[unit] - before[row, unit])
        for unit in range(units):
            of_new[unit] = of_state[unit] * write[unit] * (ONE - new[unit] * new[unit])
        for unit in range(units):
            of_reset[unit] = of_new[unit] * echoed_new[unit] * reset[unit] * (ONE - reset[unit])
        for unit in range(units):
            of_state[unit] *= ONE - write[unit]
        copy_row(of_drive[row], of_echoes[row])
        of_echoed_new = _thirds(of_echoes[row]).new
        for unit in range(units):
            of_echoed_new[unit] *= reset[unit]


class _Gates(NamedTuple):
    write: Array
    new: Array
    reset: Array


@compiled
def _thirds(row: Array) -> _Gates:
    units = len(row) // 3
    return _Gates(row[:units], row[units : 2 * units], row[2 * units :])

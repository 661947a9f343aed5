"""A perceptron's forward and backward passes, for Python and for other compiled code to call."""

from typing import NamedTuple

import numpy as np

from pomdp_gym.core.arrays import Array, Integers
from pomdp_gym.core.jit import compiled, vector_kernel

from .activations import ONE, ZERO, sigmoid

BIAS, GAIN, SHIFT = range(3)

_EPSILON = np.float32(1e-5)


class Dense(NamedTuple):
    weights: Array
    """For each layer its matrix, and then its offsets: BIAS, what GAIN adds to 1, and SHIFT."""
    sizes: Integers
    activated: int
    """The number of layers that are more than linear."""
    normed: bool


@vector_kernel
def forward(network: Dense, inputs: Array) -> tuple[Array, Array]:
    """The outputs, and the trace that `backward` needs."""
    rows, values = len(inputs), inputs
    trace = np.empty(trace_size(network, rows), np.float32)
    for index in range(len(network.sizes) - 1):
        matrix, offsets = _layer(network, network.weights, index)
        sums, scales, outputs = _noted(network, trace, rows, index)
        if index < network.activated:
            np.dot(values, matrix, sums)
            _activate(sums, offsets, network.normed, scales, outputs)
        else:
            np.dot(values, matrix, outputs)
            for row in range(rows):
                add(outputs[row], offsets[BIAS])
        values = outputs
    return values, trace


@vector_kernel
def backward(network: Dense, inputs: Array, trace: Array, gradient: Array, change: Array) -> Array:
    """From the outputs' gradient, add the weights' to `change`, and return the inputs'."""
    rows = len(inputs)
    for index in range(len(network.sizes) - 2, -1, -1):
        matrix, offsets = _layer(network, network.weights, index)
        of_matrix, of_offsets = _layer(network, change, index)
        if index < network.activated:
            standard, scales, _ = _noted(network, trace, rows, index)
            outer, gradient = gradient, np.empty_like(standard)
            _activate_backward(
                standard, offsets, network.normed, scales, outer, gradient, of_offsets
            )
        else:
            for row in range(rows):
                add(of_offsets[BIAS], gradient[row])
        values = _noted(network, trace, rows, index - 1)[2] if index else inputs
        add(of_matrix.reshape(-1), np.dot(values.T, gradient).reshape(-1))
        gradient = np.dot(gradient, matrix.T)
    return gradient


@compiled
def trace_size(network: Dense, rows: int) -> int:
    return _trace_start(network, rows, len(network.sizes) - 1)


@compiled
def add(total: Array, values: Array) -> None:
    """Along all of `total`. numba's own `+=` is several times slower."""
    for index in range(len(total)):
        total[index] += values[index]


@compiled
def _layer(network: Dense, flat: Array, index: int) -> tuple[Array, Array]:
    sizes, start = network.sizes, 0
    for earlier in range(index):
        start += (sizes[earlier] + 3) * sizes[earlier + 1]
    inputs, outputs = sizes[index], sizes[index + 1]
    block = flat[start : start + (inputs + 3) * outputs].reshape(inputs + 3, outputs)
    return block[:inputs], block[inputs:]


@compiled
def _noted(network: Dense, trace: Array, rows: int, index: int) -> tuple[Array, Array, Array]:
    """A layer's standardised sums, what LayerNorm multiplied each row by, and its outputs."""
    width, part = network.sizes[index + 1], trace[_trace_start(network, rows, index) :]
    both = part[: 2 * rows * width].reshape(2, rows, width)
    return both[0], part[both.size : both.size + rows], both[1]


@compiled
def _trace_start(network: Dense, rows: int, index: int) -> int:
    start = 0
    for earlier in range(index):
        start += rows * (2 * network.sizes[earlier + 1] + 1)
    return start


@vector_kernel
def _activate(sums: Array, offsets: Array, normed: bool, scales: Array, outputs: Array) -> None:
    """Leaves the standardised sums in `sums`."""
    width = sums.shape[1]
    share = ONE / np.float32(width)
    for row in range(len(sums)):
        mean = variance = ZERO
        for unit in range(width):
            sums[row, unit] += offsets[BIAS, unit]
            mean += share * sums[row, unit]
        if normed:
            for unit in range(width):
                variance += share * (sums[row, unit] - mean) * (sums[row, unit] - mean)
            scales[row] = scale = ONE / np.sqrt(variance + _EPSILON)
            for unit in range(width):
                sums[row, unit] = scale * (sums[row, unit] - mean)
        for unit in range(width):
            level = sums[row, unit] * (ONE + offsets[GAIN, unit]) + offsets[SHIFT, unit]
            outputs[row, unit] = level * sigmoid(level)


@vector_kernel
def _activate_backward(
    standard: Array,
    offsets: Array,
    normed: bool,
    scales: Array,
    outer: Array,
    inner: Array,
    of_offsets: Array,
) -> None:
    """From the gradient of the outputs, `outer`, find that of the sums, `inner`."""
    width = standard.shape[1]
    share = ONE / np.float32(width)
    for row in range(len(standard)):
        for unit in range(width):
            level = standard[row, unit] * (ONE + offsets[GAIN, unit]) + offsets[SHIFT, unit]
            gate = sigmoid(level)
            inner[row, unit] = outer[row, unit] * gate * (ONE + level * (ONE - gate))
        for unit in range(width):
            of_offsets[SHIFT, unit] += inner[row, unit]
        for unit in range(width):
            of_offsets[GAIN, unit] += inner[row, unit] * standard[row, unit]
        mean = slope = ZERO
        for unit in range(width):
            inner[row, unit] *= ONE + offsets[GAIN, unit]
            mean += share * inner[row, unit]
            slope += share * inner[row, unit] * standard[row, unit]
        if normed:
            scale = scales[row]
            for unit in range(width):
                inner[row, unit] = scale * (inner[row, unit] - mean - slope * standard[row, unit])
        for unit in range(width):
            of_offsets[BIAS, unit] += inner[row, unit]

"""The parts of one step of Dreamer's recurrence that are not perceptrons."""

import numpy as np

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import compiled, vector_kernel

from ..activations import ONE, ZERO, sigmoid, tanh
from ..drawing import quantile

UNIFORM_MIX = 0.01
LEAST_DEVIATION = 0.1
DEVIATION_BIAS = 2.0

_MIX = np.float32(UNIFORM_MIX)


@vector_kernel
def remember(before: Array, inputs: Array, opened: Array, after: Array) -> None:
    """Rows start with the memory. `opened` gets the reset gate, new value and update gate."""
    units = inputs.shape[1] // 3
    for row in range(len(after)):
        to_reset, to_new, to_update = inputs[row], inputs[row, units:], inputs[row, 2 * units :]
        reset, new, update = opened[row], opened[row, units:], opened[row, 2 * units :]
        for unit in range(units):
            reset[unit] = sigmoid(to_reset[unit])
        for unit in range(units):
            new[unit] = tanh(reset[unit] * to_new[unit])
        for unit in range(units):
            update[unit] = sigmoid(to_update[unit] - ONE)
        for unit in range(units):
            after[row, unit] = before[row, unit] + update[unit] * (new[unit] - before[row, unit])


@vector_kernel
def remember_backward(
    before: Array, inputs: Array, opened: Array, of_after: Array, of_before: Array, of_gates: Array
) -> None:
    units = inputs.shape[1] // 3
    for row in range(len(of_after)):
        reset, new, update = opened[row], opened[row, units:], opened[row, 2 * units :]
        of_reset, of_new, of_update = (
            of_gates[row],
            of_gates[row, units:],
            of_gates[row, 2 * units :],
        )
        to_new, outer = inputs[row, units:], of_after[row]
        for unit in range(units):
            of_before[row, unit] = outer[unit] * (ONE - update[unit])
        for unit in range(units):
            slope = update[unit] * (ONE - update[unit])
            of_update[unit] = outer[unit] * slope * (new[unit] - before[row, unit])
        for unit in range(units):
            of_new[unit] = outer[unit] * update[unit] * (ONE - new[unit] * new[unit]) * reset[unit]
        for unit in range(units):
            of_reset[unit] = of_new[unit] * to_new[unit] * (ONE - reset[unit])


@vector_kernel
def draw_latents(logits: Array, uniform: Array, probabilities: Array, states: Array) -> None:
    """Draw each latent, one-hot, into the end of the states. The uniform mix is already in."""
    classes, start = logits.shape[1] // uniform.shape[1], states.shape[1] - logits.shape[1]
    for row in range(len(logits)):
        for latent in range(uniform.shape[1]):
            first = latent * classes
            own = probabilities[row, first : first + classes]
            _softmax(logits[row, first : first + classes], own)
            for index in range(classes):
                own[index] = (ONE - _MIX) * own[index] + _MIX / np.float32(classes)
                states[row, start + first + index] = ZERO
            states[row, start + first + quantile(own, uniform[row, latent])] = ONE


@vector_kernel
def draw_latents_backward(probabilities: Array, classes: int, gradient: Array) -> None:
    """Turn the gradient of the probabilities into that of the logits."""
    floor = _MIX / np.float32(classes)
    for row in range(len(probabilities)):
        for first in range(0, probabilities.shape[1], classes):
            mean = ZERO
            for index in range(first, first + classes):
                mean += (probabilities[row, index] - floor) / (ONE - _MIX) * gradient[row, index]
            for index in range(first, first + classes):
                gradient[row, index] = (probabilities[row, index] - floor) * (
                    gradient[row, index] - mean
                )


@vector_kernel
def draw_actions(outputs: Array, noise: Array, discrete: bool) -> Array:
    """One-hot actions, given uniform noise; or unclipped real ones, given normal noise."""
    size = outputs.shape[1] if discrete else noise.shape[1]
    actions, probabilities = np.zeros((len(outputs), size), np.float32), np.empty(size, np.float32)
    for row in range(len(outputs)):
        if discrete:
            _softmax(outputs[row], probabilities)
            actions[row, quantile(probabilities, noise[row, 0])] = ONE
            continue
        for axis in range(size):
            width = sigmoid(np.float32(outputs[row, size + axis] + DEVIATION_BIAS))
            deviation = LEAST_DEVIATION + (1 - LEAST_DEVIATION) * width
            actions[row, axis] = tanh(outputs[row, axis]) + deviation * noise[row, axis]
    return actions


@compiled
def _softmax(logits: Array, probabilities: Array) -> None:
    largest, total = logits[0], ZERO
    for logit in logits:
        largest = max(largest, logit)
    for index in range(len(logits)):
        probabilities[index] = np.exp(logits[index] - largest)
        total += probabilities[index]
    for index in range(len(logits)):
        probabilities[index] /= total

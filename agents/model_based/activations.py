"""Activation functions for compiled loops, in single precision throughout."""

import numpy as np

from pomdp_gym.core.jit import compiled

ZERO, ONE = np.float32(0), np.float32(1)

_SATURATED = np.float32(16)
_HALVINGS = 6
_SHRINK = np.float32(0.5**_HALVINGS)
_TAYLOR = tuple(np.float32(1 / factorial) for factorial in (720, 120, 24, 6, 2, 1, 1))


@compiled
def sigmoid(x: np.float32) -> np.float32:
    """Good to 1e-6. A call to `exp` would keep a loop from using vector instructions."""
    small = -_SHRINK * min(max(x, -_SATURATED), _SATURATED)
    power = ZERO
    for coefficient in _TAYLOR:
        power = power * small + coefficient
    for _ in range(_HALVINGS):
        power *= power
    return ONE / (ONE + power)


@compiled
def tanh(x: np.float32) -> np.float32:
    rising = sigmoid(x + x)
    return rising + rising - ONE

"""Simulators whose posteriors are known exactly, and that defeat a plain particle filter."""

import functools
import math

import numpy as np
from gymnasium.spaces import Box, MultiBinary

import pomdp_gym


def reals(width):
    return Box(-np.inf, np.inf, (width,), np.float64)


def simulator(actions=1, **parts):
    return pomdp_gym.from_step(actions=actions, discount=0.9, **parts)


@functools.cache
def walk(width, spread, drift, noise, weighed=True, compiled=True):
    """A random walk from a normal start, read with normal noise."""

    def step(state, action, rng):
        after = state + rng.normal(0.0, drift, width)
        return after, after + rng.normal(0.0, noise, width), 0.0, False

    def log_likelihood(action, state, seen):
        return -0.5 * np.sum((seen - state) ** 2) / noise**2

    return simulator(
        states=reals(width),
        observations=reals(width),
        start=lambda rng: rng.normal(0.0, spread, width),
        step=step,
        log_likelihood=log_likelihood if weighed else None,
        compiled=compiled,
    )


def kalman(readings, spread, drift, noise):
    """The mean and standard deviation of `walk` after each reading."""
    mean, variance = 0.0, spread**2
    for reading in readings:
        variance += drift**2
        gain = variance / (variance + noise**2)
        mean, variance = mean + gain * (reading - mean), gain * noise**2
        yield mean, math.sqrt(variance)


@functools.cache
def current():
    """A position that an unknown constant velocity and noise both move."""

    def step(state, action, rng):
        position = state[0] + state[1] + rng.normal()
        return [position, state[1]], [position + rng.normal()], 0.0, False

    return simulator(
        states=reals(2),
        observations=reals(1),
        start=lambda rng: [0.0, rng.normal()],
        step=step,
        likelihood=lambda action, state, seen: math.exp(-0.5 * (seen[0] - state[0]) ** 2),
    )


def current_kalman(readings):
    mean, covariance, motion = np.zeros(2), np.diag([0.0, 1.0]), np.array([[1, 1], [0, 1]])
    for (reading,) in readings:
        mean, covariance = motion @ mean, motion @ covariance @ motion.T + np.diag([1, 0])
        gain = covariance[0] / (covariance[0, 0] + 1)
        mean, covariance = (
            mean + gain * (reading - mean[0]),
            covariance - np.outer(gain, covariance[0]),
        )
        yield mean, np.sqrt(np.diag(covariance))


@functools.cache
def die(faces):
    """Unknown probabilities that sum to 1, and beside them a whole number that is never seen."""

    def start(rng):
        state = rng.exponential(1.0, faces + 1)
        state[:faces] /= state[:faces].sum()
        state[faces] = rng.integers(100_000)
        return state

    def roll(state, action, rng):
        face, left = 0, rng.random() - state[0]
        while left > 0 and face < faces - 1:
            face += 1
            left -= state[face]
        return state, face, 0.0, False

    return simulator(
        states=Box(0, 1e5, (faces + 1,), np.float64),
        observations=faces,
        start=start,
        step=roll,
        likelihood=lambda action, state, face: state[face],
    )


@functools.cache
def switches(count):
    """Switches that never change. Each action reads one, without noise."""
    return simulator(
        states=MultiBinary(count),
        actions=count,
        observations=2,
        start=lambda rng: rng.integers(0, 2, count),
        step=lambda state, action, rng: (state, state[action], 0.0, False),
    )

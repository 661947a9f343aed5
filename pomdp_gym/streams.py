"""Draws from the random stream that a model's `Dynamics` and a planner's hints are given."""

from .core.streams import below, bernoulli, normal, uniform

__all__ = ["below", "bernoulli", "normal", "uniform"]

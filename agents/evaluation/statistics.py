"""95% intervals for the figures that an evaluation reports."""

import math

import numpy as np
from scipy import special

from pomdp_gym.core.arrays import Array

Interval = tuple[float, float]

_QUANTILE = 0.975


def mean_interval(values: Array) -> Interval | None:
    """Student's interval for the mean, or None if there is only one value."""
    if len(values) < 2:
        return None
    error = np.std(values, ddof=1) / math.sqrt(len(values))
    half_width = float(special.stdtrit(len(values) - 1, _QUANTILE) * error)
    mean = float(np.mean(values))
    return mean - half_width, mean + half_width


def rate_interval(outcomes: Array) -> Interval:
    """Wilson's interval for a proportion, which stays honest at 0% and 100%."""
    count, rate = len(outcomes), float(np.mean(outcomes))
    z = float(special.ndtri(_QUANTILE))
    centre = rate + z**2 / (2 * count)
    spread = z * math.sqrt(rate * (1 - rate) / count + z**2 / (4 * count**2))
    scale = 1 + z**2 / count
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)

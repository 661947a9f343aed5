"""95% intervals for the figures that an evaluation reports."""

import numpy as np
import scipy

from pomdp_gym.core.arrays import Array

Interval = tuple[float, float]


def mean_interval(values: Array) -> Interval | None:
    """Student's interval for the mean, or None if there is only one value."""
    if len(values) < 2:
        return None
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    low, high = np.mean(values) + error * np.array(scipy.stats.t.interval(0.95, len(values) - 1))
    return float(low), float(high)


def rate_interval(outcomes: Array) -> Interval:
    """Wilson's interval for a proportion, which stays honest at 0% and 100%."""
    test = scipy.stats.binomtest(int(np.sum(outcomes)), len(outcomes))
    low, high = test.proportion_ci(method="wilson")
    return float(low), float(high)

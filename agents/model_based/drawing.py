"""Draw from some probabilities, in compiled code."""

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import compiled


@compiled
def quantile(probabilities: Array, level: float) -> int:
    """The index at which the running sum passes `level`. Its probability is never 0."""
    chosen = 0
    for index in range(len(probabilities)):
        if level >= 0 and probabilities[index] > 0:
            chosen = index
        level -= probabilities[index]
    return chosen

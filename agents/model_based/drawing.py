"""Draw from some chances, in compiled code."""

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import compiled


@compiled
def quantile(chances: Array, level: float) -> int:
    """The index at which the running sum passes `level`. Rounding never gives one of chance 0."""
    chosen = 0
    for index in range(len(chances)):
        if level >= 0 and chances[index] > 0:
            chosen = index
        level -= chances[index]
    return chosen

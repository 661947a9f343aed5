"""Copying rows inside compiled code."""

from pomdp_gym.core.arrays import Array
from pomdp_gym.core.jit import compiled


@compiled
def copy_row(source: Array, target: Array) -> None:
    """Copy all of `source` to the start of `target`.

    Slice assignment checks shapes and overlap, which costs more than a short row's copy.
    """
    for entry in range(len(source)):
        target[entry] = source[entry]

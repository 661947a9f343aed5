"""Compile users' functions with the checks that numba leaves out.

`bounds_checked` is for functions that are written for numba. `faithful.py` goes further, for those
that are written as ordinary Python.
"""

from collections.abc import Callable
from typing import Any

from ..jit import JIT_DISABLED, is_own
from .bounds import BoundsChecked
from .references import References


def bounds_checked(function: Callable[..., Any]) -> Any:
    """A user's function and its helpers, compiled to raise IndexError for any index out of range.

    The function may be plain or compiled already. This package's own come back unchanged.
    """
    if JIT_DISABLED or isinstance(function, BoundsChecked):
        return function
    if hasattr(function, "py_func") and is_own(function):
        return function
    return References().compile(function, BoundsChecked)

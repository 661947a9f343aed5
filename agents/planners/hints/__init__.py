"""Each domain's hints for the online planners."""

from pomdp_gym import Model

from . import tables
from .interface import Hints

__all__ = ["Hints", "hints_for"]


def hints_for(model: Model) -> Hints:
    """The hints that a model names, or else whatever follows from its tables."""
    hints = (model.find_part("hints") or tables.hints)(model)
    if not isinstance(hints, Hints):
        raise ValueError(f"{model.name}'s `hints` must return a Hints, not {hints!r}")
    return hints

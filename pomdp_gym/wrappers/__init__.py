"""Gymnasium wrappers that add memory, reveal the state or hide parts of an observation."""

from .hiding import (
    AliasObservation,
    FlickerObservation,
    MaskObservation,
    NoisyObservation,
    PixelObservation,
)
from .memory import MemoryObservation
from .representations import (
    BeliefObservation,
    HistoryObservation,
    LatentObservation,
    PSRObservation,
)
from .state import PrivilegedObservation, StateObservation

__all__ = [
    "AliasObservation",
    "BeliefObservation",
    "FlickerObservation",
    "HistoryObservation",
    "LatentObservation",
    "MaskObservation",
    "MemoryObservation",
    "NoisyObservation",
    "PSRObservation",
    "PixelObservation",
    "PrivilegedObservation",
    "StateObservation",
]

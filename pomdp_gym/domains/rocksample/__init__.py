"""RockSample: a rover samples the good rocks on a grid, with a sensor that fades with distance."""

from .model import RockSample, RockSample4x4, RockSample11x11, RockSample15x15

__all__ = ["RockSample", "RockSample4x4", "RockSample11x11", "RockSample15x15"]

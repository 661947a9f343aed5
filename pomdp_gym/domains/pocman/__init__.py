"""PocMan: Pac-Man with ten bits of sight, touch, smell and hearing in place of the screen."""

from .model import PocMan, PocManMicro, PocManMini

__all__ = ["PocMan", "PocManMicro", "PocManMini"]

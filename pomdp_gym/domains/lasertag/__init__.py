"""LaserTag: Tag among obstacles, with eight noisy range finders in place of a position."""

from .model import LaserTag

__all__ = ["LaserTag"]

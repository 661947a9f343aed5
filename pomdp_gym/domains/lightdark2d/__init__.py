"""LightDark2D: reach the origin of a plane in which position is read well only near a lit line."""

from .model import LightDark2D

__all__ = ["LightDark2D"]

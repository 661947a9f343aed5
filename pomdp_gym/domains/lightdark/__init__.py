"""LightDark: walk to the light to learn where you are, then go back and stop at the origin."""

from .model import LightDark

__all__ = ["LightDark"]

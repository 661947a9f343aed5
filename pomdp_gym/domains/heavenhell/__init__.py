"""HeavenHell: walk away from the goal to ask a priest which of two doors is heaven's."""

from .model import HeavenHell

__all__ = ["HeavenHell"]

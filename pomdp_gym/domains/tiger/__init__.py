"""Tiger: listen at two doors, then open the one without the tiger."""

from .model import Tiger, TigerContinuing

__all__ = ["Tiger", "TigerContinuing"]

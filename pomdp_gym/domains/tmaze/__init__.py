"""TMaze: remember a cue along a corridor, and turn the way it said at the end."""

from .model import TMaze

__all__ = ["TMaze"]

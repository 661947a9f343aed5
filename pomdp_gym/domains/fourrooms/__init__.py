"""FourRooms: Minigrid's search for a goal through four rooms, seeing only the cells ahead."""

from .model import FourRooms

__all__ = ["FourRooms"]

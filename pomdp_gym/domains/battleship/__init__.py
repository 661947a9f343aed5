"""Battleship: sink a hidden fleet in as few shots as possible, told only hit or miss."""

from .model import Battleship

__all__ = ["Battleship"]

"""Tag: find and tag an opponent that cannot be seen until it is in the same cell."""

from .model import Tag

__all__ = ["Tag"]

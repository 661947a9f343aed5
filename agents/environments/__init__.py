"""The one place that decides how a user's environment is made, copied, saved and loaded."""

from .copies import batch_width, copier, episode_copier
from .making import FILE_ID, EnvSource, has_default_arguments, make_env
from .recipe import Recipe
from .saved import SavedEnvironment, StandIn, check_spaces, describe_spaces, share_statistics
from .values import plain_value

__all__ = [
    "FILE_ID",
    "EnvSource",
    "Recipe",
    "SavedEnvironment",
    "StandIn",
    "batch_width",
    "check_spaces",
    "copier",
    "describe_spaces",
    "episode_copier",
    "has_default_arguments",
    "make_env",
    "plain_value",
    "share_statistics",
]

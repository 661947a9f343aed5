"""Each domain's hints for the online planners."""

from importlib import import_module

from pomdp_gym import Model

from .interface import Hints

__all__ = ["Hints", "hints_for"]

_MODULES = {
    "pomdp_gym.domains.battleship.model": "battleship",
    "pomdp_gym.domains.fourrooms.model": "fourrooms",
    "pomdp_gym.domains.heavenhell.model": "heavenhell",
    "pomdp_gym.domains.lasertag.model": "pursuit",
    "pomdp_gym.domains.lightdark.model": "lightdark",
    "pomdp_gym.domains.pocman.model": "pocman",
    "pomdp_gym.domains.rocksample.model": "rocksample",
    "pomdp_gym.domains.tag.model": "pursuit",
}


def hints_for(model: Model) -> Hints:
    """The hints written for a model's domain, or else whatever follows from its tables."""
    module = _MODULES.get(type(model).__module__, "tables")
    hints: Hints = import_module(f".{module}", __package__).hints(model)
    return hints

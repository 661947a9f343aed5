"""The ids under `pomdp/`. Nothing here imports a domain, so importing the package stays quick."""

from typing import Any

import gymnasium as gym

NAMESPACE = "pomdp"
ENTRY_POINT = "pomdp_gym.core.env:POMDPEnv"

_MODELS = {
    "Tiger": "domains.tiger:Tiger",
    "TigerContinuing": "domains.tiger:TigerContinuing",
    "Tag": "domains.tag:Tag",
    "LaserTag": "domains.lasertag:LaserTag",
    "RockSample": "domains.rocksample:RockSample",
    "RockSample4x4": "domains.rocksample:RockSample4x4",
    "RockSample11x11": "domains.rocksample:RockSample11x11",
    "RockSample15x15": "domains.rocksample:RockSample15x15",
    "PocMan": "domains.pocman:PocMan",
    "PocManMini": "domains.pocman:PocManMini",
    "PocManMicro": "domains.pocman:PocManMicro",
    "LightDark": "domains.lightdark:LightDark",
    "LightDark2D": "domains.lightdark2d:LightDark2D",
    "FourRooms": "domains.fourrooms:FourRooms",
    "TMaze": "domains.tmaze:TMaze",
    "HeavenHell": "domains.heavenhell:HeavenHell",
    "Battleship": "domains.battleship:Battleship",
    "File": "formats.reading:read_model",
}

BENCHMARK_IDS = tuple(f"{NAMESPACE}/{name}-v0" for name in _MODELS if name != "File")
"""The built-in ids that need no arguments."""


def register_source(env_id: str, model: Any) -> None:
    """Register the single and vector environments of a model source; see `build_model`."""
    gym.register(
        env_id,
        entry_point=ENTRY_POINT,
        vector_entry_point="pomdp_gym.core.vector_env:POMDPVectorEnv",
        kwargs={"model": model},
        # The environment checks its own use, with clearer messages. Gymnasium's checker would also
        # fail at the first step, if the first reset had been refused.
        order_enforce=False,
        disable_env_checker=True,
    )


def register_built_in() -> None:
    for name, path in _MODELS.items():
        register_source(f"{NAMESPACE}/{name}-v0", f"pomdp_gym.{path}")

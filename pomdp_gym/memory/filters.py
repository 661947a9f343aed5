"""Choose the best belief filter for a model."""

from importlib import import_module
from typing import Any, cast

from numpy.typing import ArrayLike

from ..core.checks import check_integer
from ..core.loading import model_of
from .exact import ExactFilter
from .particles import ParticleFilter, has_tables
from .protocol import BeliefFilter
from .sampling import RandomFilter

# Each is in the module of `structured` that is named as its domain's. They load on first use.
_STRUCTURED = {
    "battleship": "BattleshipFilter",
    "fourrooms": "FourRoomsFilter",
    "lightdark2d": "LightDark2DFilter",
    "pocman": "PocManFilter",
    "rocksample": "RockSampleFilter",
}


def belief_filter(
    model: Any,
    particles: int | None = None,
    seed: int | None = None,
    *,
    prior: ArrayLike | None = None,
) -> BeliefFilter[Any]:
    """The belief filter for a model or its environment.

    It is the domain's own where there is one, an `ExactFilter` where there are tables, and a
    `ParticleFilter` otherwise.

    Args:
        particles: how many a sampling filter keeps. Where the filter would be exact, a number
            chooses a `ParticleFilter` instead; except on FourRooms, where that would die.
        seed: starts a sampling filter's stream, which is unrelated to an environment's.
        prior: the probability of each start state, if the model lists its states; on RockSample,
            the probability that each rock is good.
    """
    model = model_of(model)
    if particles is not None:
        check_integer("particles", particles, 1)
    if prior is not None and model.state_count is None:
        raise ValueError(f"{model.name} does not list its states, so it takes no prior")
    # Going by the step, a user's subclass that changes the rules gets a general filter.
    package, _, domain = model.dynamics.step.__module__.removesuffix(".model").rpartition(".")
    if package == "pomdp_gym.domains" and domain in _STRUCTURED:
        own = getattr(import_module(f"{package}.{domain}.filter"), _STRUCTURED[domain])
        if issubclass(own, RandomFilter):
            return cast(BeliefFilter[Any], own(model, particles, seed))
        if particles is None or domain == "fourrooms":
            return cast(BeliefFilter[Any], own(model) if prior is None else own(model, prior))
    if particles is None and has_tables(model):
        return ExactFilter(model, prior)
    return ParticleFilter(model, particles, seed, prior=prior)

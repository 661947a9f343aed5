"""Register a user's model under a Gymnasium id, here and in the processes started from here."""

import dataclasses
import functools
import multiprocessing
import pickle
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import cloudpickle
import gymnasium as gym

from ..registry import BENCHMARK_IDS, NAMESPACE, register_source

if TYPE_CHECKING:
    from ..core.model import Model


def register(env_id: str, model: "Model | Callable[..., Model] | str") -> None:
    """Make a model available to `gym.make`, `gym.make_vec` and the agents.

    Registering an id again replaces its model. Workers that `multiprocessing` starts afterwards
    know the id too, even if the model was defined in a notebook.

    Args:
        env_id: such as "Corridor-v0" or "lab/Corridor-v0".
        model: a model, or a function that makes one from `gym.make`'s keyword arguments; or
            its "module:Name", with which the environment's spec can be written as JSON.
    """
    from ..core.model import Model

    if not (isinstance(model, Model) or callable(model) or (type(model) is str and ":" in model)):
        raise ValueError(f"model must be a Model or a function that makes one, not {model!r}")
    if not isinstance(env_id, str):
        raise ValueError(f"the id must be a string such as 'Corridor-v0', not {env_id!r}")
    if env_id in (*BENCHMARK_IDS, f"{NAMESPACE}/File-v0"):
        raise ValueError(f"{env_id!r} is built in, and scores under it must stay comparable")
    try:
        _registrations.add(env_id, model)
    except gym.error.Error as error:
        raise ValueError(f"cannot register {env_id!r}: {error}") from None


class _Registrations:
    """Users' models by id. Unpickling this object registers them."""

    def __init__(self) -> None:
        self._sources: dict[str, Any] = {}

    def add(self, env_id: str, source: Any) -> None:
        if env_id in self._sources:
            gym.registry.pop(env_id, None)
        register_source(env_id, source)
        self._sources[env_id] = source
        # A new Process copies this dict and is pickled to its worker, as the authentication key is.
        # Nothing public reaches a worker that is given only an id, as sb3's SubprocVecEnv is.
        getattr(multiprocessing.current_process(), "_config", {})["pomdp_gym"] = self

    def __reduce__(self) -> tuple[Any, ...]:
        current = (env_id for env_id in self._sources if env_id in gym.registry)
        return _receive, ([_Parcel.of(env_id, self._sources[env_id]) for env_id in current],)


@dataclasses.dataclass(eq=False)
class _Parcel:
    """A pickled model source, which a worker opens only if it makes the environment."""

    env_id: str
    content: bytes | None
    fault: str = ""

    @classmethod
    def of(cls, env_id: str, source: Any) -> "_Parcel":
        try:
            return source if isinstance(source, cls) else cls(env_id, cloudpickle.dumps(source))
        except Exception as error:  # It must not stop workers that have no use for this model.
            return cls(env_id, None, f"{type(error).__name__}: {error}")

    def __call__(self, **settings: Any) -> "Model":
        from ..core.loading import build_model

        if self.content is None:
            raise ValueError(f"{self.env_id} could not be sent to this process: {self.fault}")
        return build_model(_opened(self.content), settings)


_opened = functools.cache(pickle.loads)


def _receive(parcels: list[_Parcel]) -> _Registrations:
    for parcel in parcels:
        # A worker runs the main script again, which may have registered what could not be sent.
        if not (parcel.content is None and parcel.env_id in gym.registry):
            _registrations.add(parcel.env_id, parcel)
    return _registrations


_registrations = _Registrations()

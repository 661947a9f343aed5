"""The error for an optional dependency that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

_AGENTS_EXTRA = (
    "safetensors",
    "sb3_contrib",
    "stable_baselines3",
    "tensorboard",
    "torch",
)


class MissingExtraError(ImportError):
    """An optional part of pomdp-gym is not installed."""


@contextmanager
def requires_agents_extra(feature: str) -> Iterator[None]:
    """Turn a failed import of a learning library into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _AGENTS_EXTRA:
            raise
        raise MissingExtraError(
            f"{feature} needs {error.name}, from the extra pomdp-gym[agents]; "
            'in a clone of pomdp-gym, run: pip install ".[agents]"'
        ) from error

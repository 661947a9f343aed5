"""Reference agents for pomdp-gym, and the one loop that scores any agent."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .agent import Agent
from .catalogue import AGENT_NAMES, load, make
from .evaluation.evaluation import Evaluation, evaluate
from .recording import record

if TYPE_CHECKING:
    from .solvers.solution import Solution
    from .solvers.solving import solve

__all__ = [
    "AGENT_NAMES",
    "Agent",
    "Evaluation",
    "Solution",
    "evaluate",
    "load",
    "make",
    "record",
    "solve",
]


def __getattr__(name: str) -> Any:
    # The solvers load on first use, since they bring SciPy's linear algebra and the file readers.
    if name not in ("Solution", "solve"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(".solvers.solving", __name__), name)

"""What a solver may spend, and how it reports on the way."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from numba.core import event

from pomdp_gym.formats.policy import Policy

Stop: TypeAlias = Literal["converged", "seconds", "backups", "memory", "interrupted"]


class Progress(NamedTuple):
    """How far a solver has got. The bounds are on the optimal value at the start."""

    seconds: float
    backups: int
    lower: float | None
    upper: float | None


class Result(NamedTuple):
    """What a solver found; see `Solution`."""

    method: str
    stages: list[Policy]
    horizon: int | None
    stopped: Stop
    backups: int
    lower: float | None
    upper: float | None


class OutOfReachError(ValueError):
    """A method has no answer within a limit. Another method, or a horizon, may have one."""

    def __init__(self, reason: Stop, message: str = "") -> None:
        super().__init__(message)
        self.reason = reason

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.reason, str(self))


@dataclass
class Budget(event.Listener):  # type: ignore[misc]
    """A solver's limits. `seconds` and `backups` may be infinite."""

    seconds: float
    backups: float
    memory_bytes: int
    precision: float
    report: Callable[[Progress], None]
    seed: int = 0
    clock: Callable[[], float] = time.perf_counter
    interrupted: bool = False
    _began: float = 0.0
    _paused: float = 0.0
    _compiling: int = 0

    def elapsed(self) -> float:
        return self.clock() - self._began

    def is_over(self, reserve: float = 0.0) -> bool:
        """Whether time is up, if `reserve` seconds are needed for finishing."""
        return self.interrupted or self.elapsed() + reserve >= self.seconds

    def reason_to_stop(self, backups: int, reserve: float = 0.0) -> Stop | None:
        if self.interrupted:
            return "interrupted"
        if backups >= self.backups:
            return "backups"
        return "seconds" if self.is_over(reserve) else None

    @contextmanager
    def part(self, share: float, *, quiet: bool = False) -> Iterator[None]:
        """Allow only a share of the time that is left. If `quiet`, report no bounds meanwhile."""
        seconds, report, now = self.seconds, self.report, self.elapsed()
        self.seconds = now + share * (seconds - now)
        if quiet:
            self.report = lambda progress: report(progress._replace(lower=None, upper=None))
        try:
            yield
        finally:
            self.seconds, self.report = seconds, report

    @contextmanager
    def running(self) -> Iterator[None]:
        """Start the clock. Inside, a first Ctrl-C only sets `interrupted`."""

        def note_interrupt(*_: object) -> None:
            self.interrupted = True
            signal.signal(signal.SIGINT, signal.default_int_handler)

        ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if ours:
            signal.signal(signal.SIGINT, note_interrupt)
        self._began = self.clock()
        try:
            with event.install_listener("numba:compiler_lock", self):
                yield
        finally:
            if ours:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    def on_start(self, _: object) -> None:
        """Stop the clock while numba compiles, or loads from its cache."""
        if not self._compiling:
            self._paused = self.clock()
        self._compiling += 1

    def on_end(self, _: object) -> None:
        self._compiling -= 1
        if not self._compiling:
            self._began += self.clock() - self._paused

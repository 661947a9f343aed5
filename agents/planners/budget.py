"""How much a planner may spend on a move, and the slices in which it spends it."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DEFAULT_SECONDS = 0.1
UNLIMITED = 2**62

FIRST_SLICE_STEPS = 64
LONGEST_SLICE_SECONDS = 0.05
FEWEST_SLICES = 30
RESERVE = 0.02
"""The share of a move's time kept for reading the answer off the tree."""


class CPUClock:
    """The process's CPU time. Windows counts that in ticks of 16 ms, so wall time fills them in."""

    def __init__(self) -> None:
        self._tick, self._wall, self._counted, self._estimate = 1 / 64, 0.0, 0.0, 0.0

    def __call__(self) -> float:
        wall, counted = time.perf_counter(), time.process_time()
        if counted > self._counted:
            self._tick = min(self._tick, counted - self._counted)
        self._estimate = min(max(self._estimate + wall - self._wall, counted), counted + self._tick)
        self._wall, self._counted = wall, counted
        return self._estimate

    def give_back(self, since: float) -> None:
        """Uncount the wall time since a reading, in which the process may only have waited."""
        self._estimate = since


class MoveBudget:
    """Either seconds a move, on the wall clock or of CPU time, or simulations a move."""

    def __init__(self, seconds: float | None, simulations: int | None, clock: str) -> None:
        self.now: Callable[[], float] = CPUClock() if clock == "cpu" else time.perf_counter
        self.seconds = None if simulations else seconds or DEFAULT_SECONDS
        self.simulations = simulations or UNLIMITED

    @contextmanager
    def move(self) -> Iterator[float]:
        """Give the time at which a move starts, and put off garbage collection until it ends.

        With a compiler loaded, one full collection takes longer than a typical move.
        """
        collecting = gc.isenabled()
        gc.disable()
        try:
            yield self.now()
        finally:
            if collecting:
                gc.enable()

    def slices(self, started: float) -> Iterator[tuple[int, bool]]:
        """Numbers of steps to search for, each sized by how long the last took, until time is up.

        Compiled code neither reads the clock nor hears Ctrl-C, so it must come back often. Each
        number comes with whether a third of the time has gone.
        """
        deadline = float("inf") if self.seconds is None else started + self.seconds * (1 - RESERVE)
        # The cost of a step can change severalfold as the tree deepens, so slices stay short.
        longest = min((deadline - started) / FEWEST_SLICES, LONGEST_SLICE_SECONDS)
        steps, before = FIRST_SLICE_STEPS, self.now()
        while True:
            began = time.perf_counter()
            yield steps, before - started > (deadline - started) / 3
            now = self.now()
            if now >= deadline:
                if isinstance(self.now, CPUClock):
                    self.now.give_back(deadline)
                return
            wanted = min((deadline - now) / 3, longest)
            # A CPU clock may stand still until its next tick.
            growth = min(wanted / max(now - before, time.perf_counter() - began, 1e-9), 4.0)
            steps, before = min(int(steps * growth) + 1, 2**40), now

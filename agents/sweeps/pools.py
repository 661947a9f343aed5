"""Share jobs among this machine's CPUs, or among a Dask cluster's workers."""

import functools
import multiprocessing
import os
import threading
import warnings
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from typing import Any

import loky

from pomdp_gym.extras import MissingExtraError

from ..user_code import describe
from .inputs import Inputs, survey
from .job import Job, Sources
from .records import Failure, Results
from .trial import perform
from .worker import Worker

Outcomes = Generator[tuple[Job, Results | Failure], None, None]
"""Each job with what became of it, as it ends. Closing the generator abandons the rest."""

_CONNECT_SECONDS = 10

_idle: list[Worker] = []


class LocalPool:
    def __init__(self, workers: int | None) -> None:
        self._workers = workers

    def survey(self, sources: Sources, names: set[str]) -> Inputs:
        return survey(sources, names)

    def run(self, jobs: list[Job]) -> Outcomes:
        allowed = allotted_cpus()
        if (workers := self._workers or allowed) > allowed:
            # Planners with a time budget would score less on a shared CPU.
            warnings.warn(f"using {allowed} of {workers} workers: one for each CPU", stacklevel=2)
        threads, stopped = ThreadPoolExecutor(min(workers, allowed)), threading.Event()
        try:
            futures = {threads.submit(_perform_apart, job, stopped.is_set): job for job in jobs}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            stopped.set()
            threads.shutdown(cancel_futures=True)
            _dismiss_idle()

    def close(self) -> None:
        pass


class Cluster:
    """Results come back through the scheduler, which gives a lost worker's runs to another."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ModuleNotFoundError as error:
            raise MissingExtraError(
                f"--scheduler needs {error.name}, from the extra pomdp-gym[cluster]; "
                'in a clone of pomdp-gym, run: pip install ".[cluster]"'
            ) from error
        self._distributed: Any = distributed
        self._address = address

    @functools.cached_property
    def _client(self) -> Any:
        try:
            client = self._distributed.Client(
                self._address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot reach a Dask scheduler at {self._address}: {error}") from None
        if not client.nthreads():
            warnings.warn("the scheduler has no workers yet; waiting for some", stacklevel=2)
        return client

    def survey(self, sources: Sources, names: set[str]) -> Inputs:
        """As a worker finds them, since its libraries and disks are the ones that runs use."""
        return dict(self._submit(survey, sources, names).result())

    def run(self, jobs: list[Job]) -> Outcomes:
        futures = {
            self._submit(_perform_on_cluster, job, priority=-rank): job
            for rank, job in enumerate(jobs)
        }
        for future in self._distributed.as_completed(futures, loop=self._client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = Failure(describe(error), f"Dask could not finish this run: {error!r}\n")
            yield futures[future], outcome
            future.release()

    def close(self) -> None:
        if "_client" in vars(self):
            with self._client, suppress(Exception):  # The cluster may be gone, and need not tidy.
                self._client.run(_dismiss_idle, on_error="ignore")

    def _submit(self, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> Any:
        # A closure keeps Dask from searching the dataclasses for tasks, and rebuilding them.
        return self._client.submit(lambda: function(*arguments), pure=False, priority=priority)


def allotted_cpus() -> int:
    """The CPUs that affinity, a container's quota and Slurm all allow this process."""
    slurm = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return max(min([loky.cpu_count(), *([int(slurm)] if slurm.isdecimal() else [])]), 1)


def _perform_apart(job: Job, abandoned: Callable[[], bool]) -> Results | Failure:
    try:
        worker = _idle.pop()
    except IndexError:
        worker = Worker()
    try:
        outcome = worker.call(functools.partial(perform, job), abandoned)
    except ChildProcessError as error:
        outcome = Failure(str(error), f"There is no traceback, since {error}.\n")
    # The user's code, like a failure, may leave something behind that would sway the next run.
    if isinstance(outcome, Results) and not job.run.names_code:
        _idle.append(worker)
    else:
        worker.close()
    return outcome


def _perform_on_cluster(job: Job) -> Results | Failure:
    from distributed import get_worker

    # Dask's workers are daemons, which may have no children. Ours ends with its owner anyway.
    multiprocessing.current_process().daemon = False
    host = get_worker()
    task = host.state.tasks[host.get_current_task()]
    # Dask cannot stop a task that is under way, and only marks it.
    return _perform_apart(job, lambda: task.state == "cancelled")


def _dismiss_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()

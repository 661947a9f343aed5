"""Share jobs among this machine's CPUs, or among a Dask cluster's workers."""

import dataclasses
import os
import warnings
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import Any

from pomdp_gym.extras import MissingExtraError

from ..user_code import describe
from .job import Job
from .records import Failure, Results
from .worker import Crew

Outcomes = Generator[tuple[Job, Results | Failure], None, None]
"""Each job with what became of it, as it ends. Closing the generator abandons the rest."""

CGROUP = Path("/sys/fs/cgroup")
_CONNECT_SECONDS = 10

_cluster_crew = Crew()


def allotted_cpus() -> int:
    """The CPUs that affinity, a container's quota and Slurm all allow this process."""
    limits = [os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUP / n).read_text() for n in names).split())
            limits += [quota // period] if quota > 0 else []
    with suppress(KeyError, ValueError):
        limits.append(int(os.environ["SLURM_CPUS_PER_TASK"]))
    return max(min(limits), 1)


def run_locally(jobs: list[Job], workers: int | None) -> Outcomes:
    allowed = allotted_cpus()
    if workers is not None and workers > allowed:
        # Planners with a time budget would score less on a shared CPU.
        warnings.warn(f"using {allowed} of {workers} workers: one for each CPU", stacklevel=2)
    crew, threads = Crew(), ThreadPoolExecutor(min(workers or allowed, allowed))
    try:
        futures = {threads.submit(crew.perform, job): job for job in jobs}
        for future in as_completed(futures):
            yield futures[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        crew.disband()


def run_on_cluster(jobs: list[Job], address: str) -> Outcomes:
    """Results come back through the scheduler, which gives a lost worker's runs to another."""
    distributed = import_distributed()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            warnings.warn("the scheduler has no workers yet; waiting for some", stacklevel=2)
        futures = {
            client.submit(_perform_here, _Sealed(job), pure=False, priority=-rank): job
            for rank, job in enumerate(jobs)
        }
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                outcome = future.result()
            except Exception as error:
                outcome = Failure(describe(error), f"Dask could not finish this run: {error!r}\n")
            yield futures[future], outcome
            future.release()
        with suppress(Exception):  # Every result is in, whatever has become of the cluster.
            client.run(_dismiss_here, on_error="ignore")


class _Sealed:
    """Keeps Dask from searching a dataclass for tasks, and rebuilding it."""

    def __init__(self, job: Job) -> None:
        self.job = job


def _perform_here(sealed: _Sealed) -> Results | Failure:
    return _cluster_crew.perform(dataclasses.replace(sealed.job, remote=True))


def _dismiss_here() -> None:
    _cluster_crew.dismiss_idle()


def import_distributed() -> Any:
    try:
        import distributed
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"--scheduler needs {error.name}, from the extra pomdp-gym[cluster]; "
            'in a clone of pomdp-gym, run: pip install ".[cluster]"'
        ) from error
    return distributed

"""Share an evaluation's episodes among processes."""

import math
import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed

import cloudpickle

from .episodes import BATCH_SIZE, Episode, Runner

_CHUNKS_PER_WORKER = 50

_runner: Runner


def run_in_workers(runner: Runner, numbers: range, workers: int) -> Iterator[Episode]:
    """Each episode's score, as its chunk of episodes ends."""
    size = math.ceil(len(numbers) / (workers * _CHUNKS_PER_WORKER))
    if runner.batched:
        size = max(size, min(4 * BATCH_SIZE, math.ceil(len(numbers) / workers)))
    chunks = [numbers[first : first + size] for first in range(0, len(numbers), size)]
    pool = ProcessPoolExecutor(
        min(workers, len(chunks)),
        multiprocessing.get_context("spawn"),
        initializer=_start_worker,
        initargs=(cloudpickle.dumps(runner),),
    )
    try:
        for finished in as_completed([pool.submit(_run_chunk, chunk) for chunk in chunks]):
            yield from finished.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker(pickled_runner: bytes) -> None:
    global _runner
    os.environ["OMP_NUM_THREADS"] = "1"
    _runner = cloudpickle.loads(pickled_runner)


def _run_chunk(numbers: range) -> list[Episode]:
    return list(_runner.run(numbers))

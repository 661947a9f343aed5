"""Share an evaluation's episodes among processes."""

import copy
import functools
import math
from collections.abc import Iterator
from concurrent.futures import as_completed

import cloudpickle
import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from pomdp_gym.core.loading import find_model

from ..agent import BuiltInAgent
from ..environments import StandIn
from .episodes import BATCH_SIZE, Episode, Runner

_CHUNKS_PER_WORKER = 50

_pickled_runner: bytes


def run_in_workers(runner: Runner, numbers: range, workers: int) -> Iterator[Episode]:
    """Each episode's score, as its chunk of episodes ends."""
    from loky import ProcessPoolExecutor

    size = math.ceil(len(numbers) / (workers * _CHUNKS_PER_WORKER))
    if runner.batched:
        size = max(size, min(4 * BATCH_SIZE, math.ceil(len(numbers) / workers)))
    chunks = [numbers[first : first + size] for first in range(0, len(numbers), size)]
    agent, spec = runner.agent, runner.env.unwrapped.spec
    if isinstance(agent, BuiltInAgent) and find_model(agent.env) is None:
        # Acting never touches the agent's own environment, which may not pickle.
        agent = copy.copy(agent)
        agent.env = StandIn.like(agent.env)
    sent = Runner(agent, StandIn.like(runner.env), runner.seed, runner.discount, runner.make)
    pool = ProcessPoolExecutor(
        min(workers, len(chunks)),
        initializer=_start_worker,
        initargs=(cloudpickle.dumps(sent), spec and gym.registry.get(spec.id)),
        env={"OMP_NUM_THREADS": "1"},
    )
    try:
        for finished in as_completed([pool.submit(_run_chunk, chunk) for chunk in chunks]):
            yield from finished.result()
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def _start_worker(pickled_runner: bytes, registered: EnvSpec | None) -> None:
    global _pickled_runner
    _pickled_runner = pickled_runner
    if registered is not None:
        gym.registry.setdefault(registered.id, registered)


# Unpickled in a task, whose error reaches the user; an initialiser's only ends the worker.
_unpickled = functools.cache(cloudpickle.loads)


def _run_chunk(numbers: range) -> list[Episode]:
    return list(_unpickled(_pickled_runner).run(numbers))

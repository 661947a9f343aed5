"""A learner's numbers as safetensors files, which unlike sb3's zip files hold no pickle."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.running_mean_std import RunningMeanStd

WEIGHTS = "weights.safetensors"
OPTIMIZER = "optimizer.safetensors"
REPLAY = "replay.safetensors"

_INPUT_STATISTICS, _RETURN_STATISTICS = "input_statistics.", "return_statistics."


def save_algorithm(algorithm: BaseAlgorithm, folder: Path, *, with_replay: bool) -> None:
    weights = dict(algorithm.policy.state_dict())
    for prefix, statistics in _running_statistics(algorithm).items():
        weights |= {prefix + name: value for name, value in vars(statistics).items()}
    save_tensors(weights, folder / WEIGHTS)
    save_optimizers([algorithm.policy.optimizer], folder)
    if with_replay and (replay := _replay_fields(algorithm)):
        save_tensors(replay, folder / REPLAY)


def load_algorithm(algorithm: BaseAlgorithm, folder: Path) -> None:
    with reading(folder):
        _load_weights(algorithm, load_tensors(folder / WEIGHTS))
        load_optimizers([algorithm.policy.optimizer], folder)
        if (folder / REPLAY).exists():
            buffer, replay = vars(algorithm)["replay_buffer"], load_tensors(folder / REPLAY)
            # One kept by a batch of another width does not fit, and is gathered anew.
            if replay["rewards"].shape == buffer.rewards.shape:
                _assign(buffer, replay)


def save_optimizers(optimizers: list[torch.optim.Optimizer], folder: Path) -> None:
    flat = {
        f"{number}.{index}.{name}": value
        for number, optimizer in enumerate(optimizers)
        for index, moments in optimizer.state_dict()["state"].items()
        for name, value in moments.items()
    }
    save_tensors(flat, folder / OPTIMIZER)


def load_optimizers(optimizers: list[torch.optim.Optimizer], folder: Path) -> None:
    states: list[dict[int, dict[str, torch.Tensor]]] = [{} for _ in optimizers]
    for key, value in load_tensors(folder / OPTIMIZER).items():
        number, index, name = key.split(".")
        states[int(number)].setdefault(int(index), {})[name] = value
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state})


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Report what goes wrong in reading an agent's numbers as damage to its folder."""
    try:
        yield
    except (SafetensorError, RuntimeError, LookupError, OSError) as error:
        cause = " ".join(str(error).split())[:200]
        raise ValueError(
            f"{folder} is damaged: its weights do not fit its settings ({cause})"
        ) from None


def _load_weights(algorithm: BaseAlgorithm, weights: dict[str, torch.Tensor]) -> None:
    for prefix, statistics in _running_statistics(algorithm).items():
        _assign(statistics, {name: weights.pop(prefix + name) for name in vars(statistics)})
    algorithm.policy.load_state_dict(weights)


def _running_statistics(algorithm: BaseAlgorithm) -> dict[str, RunningMeanStd]:
    normalizer = algorithm.get_vec_normalize_env()
    if normalizer is None:
        return {}
    found = {_RETURN_STATISTICS: normalizer.ret_rms} if normalizer.norm_reward else {}
    inputs = normalizer.obs_rms if normalizer.norm_obs else {}
    if isinstance(inputs, dict):
        return found | {f"{_INPUT_STATISTICS}{key}.": each for key, each in inputs.items()}
    return found | {_INPUT_STATISTICS: inputs}


def _replay_fields(algorithm: BaseAlgorithm) -> dict[str, Any]:
    buffer = getattr(algorithm, "replay_buffer", None)
    fields = {} if buffer is None else vars(buffer)
    return {
        name: value
        for name, value in fields.items()
        if isinstance(value, np.ndarray) or name in ("pos", "full")
    }


def _assign(owner: Any, tensors: dict[str, torch.Tensor]) -> None:
    for name, tensor in tensors.items():
        current = vars(owner)[name]
        if np.shape(current) != tuple(tensor.shape):
            raise RuntimeError(f"{name} has shape {tuple(tensor.shape)}, not {np.shape(current)}")
        setattr(owner, name, tensor.numpy() if tensor.ndim else tensor.item())


def save_tensors(values: dict[str, Any], path: Path) -> None:
    # Copies, because safetensors refuses tensors that share memory.
    tensors = {
        name: (value if torch.is_tensor(value) else torch.from_numpy(np.asarray(value)))
        .to("cpu", copy=True)
        .contiguous()
        for name, value in values.items()
    }
    try:
        save_file(tensors, path)
    except SafetensorError as error:
        raise OSError(str(error)) from None
    # safetensors makes its files private, whatever the umask that the folder was made under.
    with suppress(OSError):
        path.chmod(path.parent.stat().st_mode & 0o666)


def load_tensors(path: Path) -> dict[str, torch.Tensor]:
    # Copies, because safetensors maps the file, and Windows cannot replace a mapped file.
    return {name: tensor.clone() for name, tensor in load_file(path).items()}

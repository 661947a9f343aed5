"""Reads the weights and optimiser state of format version 1.

There each MLP was one flat tensor, `weights`. For each layer it held the matrix, [inputs, outputs],
and three more rows: the bias, a gain less 1, and a shift.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array
from pomdp_gym.estimation.sparse import HMM

_RENAMED = {
    "fitted.": "model.online.",
    ".slow_": ".target_",
    **{f"world.{name}": f"world.rssm.{name}" for name in ("core", "prior", "posterior")},
}
# Each optimiser numbered those of these parameters that its agent had.
_NUMBERED = (
    """world.encoder.weights world.core.weights world.prior.weights world.posterior.weights
    world.decoder.weights world.reward.logits.weights world.continuing.weights
    behaviour.critic.weights behaviour.actor.weights behaviour.critic.logits.weights
    behaviour.network.weights""",
    """fitted.feedback fitted.hazards fitted.start fitted.embed.weights fitted.trunk.weights
    fitted.picks.weights fitted.observation.weights fitted.outcomes.weight fitted.outcomes.bias""",
)
# Each moment's name now, and its scale.
_MOMENTS = {"square": ("square_avg", 1), "momentum": ("momentum_buffer", 10)}


def is_version_1(saved: dict[str, Tensor]) -> bool:
    return any(name.endswith(".weights") for name in saved)


def load_version_1(
    networks: nn.Module,
    optimizers: list[torch.optim.Optimizer],
    saved: dict[str, Tensor],
    moments: dict[str, Tensor],
) -> None:
    weights: dict[str, Any] = {}
    updates = saved.pop("updates", None)
    if "model.openings" in saved:
        hmm = categorical_tables(
            *(saved.pop(f"model.{name}").numpy() for name in (*HMM._fields, "openings"))
        )
        saved |= {f"model.{name}": torch.from_numpy(each) for name, each in hmm._asdict().items()}
        saved["model.negligible"] = torch.tensor(0.0)
        saved["model.symbols"] = torch.arange(hmm.sensor.shape[1])[:, None]
        saved["model.levels"], saved["model.fitted_at"] = (
            torch.zeros(0, 1),
            saved["model.fitted_at"][0],
        )
    for name, tensor in saved.items():
        weights |= _converted(networks, name, tensor, is_weight=True)
    for name, tensor in networks.state_dict().items():
        if name.endswith(".updates"):
            weights[name] = updates
        elif name.endswith(".tilt"):
            weights[name] = torch.zeros_like(tensor)
    networks.load_state_dict(weights)

    for key, tensor in moments.items():
        number, index, moment = key.split(".")
        if moment == "step":
            continue
        old = [name for name in _NUMBERED[int(number)].split() if name in saved][int(index)]
        moment, scale = _MOMENTS.get(moment, (moment, 1))
        for name, part in _converted(networks, old, scale * tensor, is_weight=False).items():
            state = optimizers[int(number)].state[networks.get_parameter(name)]
            state["step"] = moments[f"{number}.{index}.step"].clone()
            state[moment] = (part.abs() if moment == "exp_avg_sq" else part).contiguous()
    for optimizer in optimizers:
        # This moves the state to the weights' device.
        optimizer.load_state_dict(optimizer.state_dict())


def categorical_tables(
    start: Array, outcome: Array, transition: Array, sensor: Array, openings: Array
) -> HMM:
    """From tables whose first axis was the last observation, or of length 1 if that was ignored.

    Unless it was ignored and all episodes began alike, a state was that observation and the latent.
    """
    (symbols, latents), actions = start.shape, outcome.shape[1]
    if len(sensor) == 1 and np.count_nonzero(openings) == 1:
        at_reset = np.broadcast_to(openings > 0, (1, latents, symbols))
        tables = (
            start[openings.argmax()],
            outcome[0],
            transition[0],
            np.vstack([sensor[0], at_reset]).mT,
        )
    else:
        context, states = np.arange(symbols) % len(sensor), symbols * latents
        joint = np.einsum("cazy,cayo->aczoy", transition[context], sensor[context])
        tables = (
            (openings[:, None] / openings.sum() * start).ravel(),
            outcome[context].swapaxes(0, 1).reshape(actions, states, -1),
            joint.reshape(actions, states, -1),
            np.array([np.eye(symbols).repeat(latents, 1)] * 2),
        )
    return HMM(*(np.ascontiguousarray(each.clip(1e-30), np.float32) for each in tables))


def _converted(networks: Any, name: str, tensor: Tensor, *, is_weight: bool) -> dict[str, Tensor]:
    """Today's tensors for a saved weight, or for a moment of its gradient."""
    for old, new in _RENAMED.items():
        name = name.replace(old, new)
    path, _, field = name.rpartition(".")
    if field == "feedback":
        cell, bias = f"{path}.gru.cell", torch.zeros_like(tensor[0])
        return {f"{cell}.weight_hh": _gates(tensor.T), f"{cell}.bias_hh": bias}
    if field != "weights":
        return {name: tensor}
    converted: dict[str, Tensor] = {}
    layers = dict(enumerate(networks.get_submodule(path)))
    for index, layer in layers.items():
        if not isinstance(layer, nn.Linear):
            continue
        size = (layer.in_features + 3) * layer.out_features
        block, tensor = tensor[:size].view(-1, layer.out_features), tensor[size:]
        matrix, bias, gain, shift = block[:-3], block[-3], block[-2] + is_weight, block[-1]
        if isinstance(layers.get(index + 1), nn.LayerNorm):
            converted |= {f"{path}.{index + 1}.weight": gain, f"{path}.{index + 1}.bias": shift}
        elif is_weight:
            matrix, bias = matrix * gain, bias * gain + shift
        converted |= {f"{path}.{index}.weight": matrix.T, f"{path}.{index}.bias": bias}
    if path.endswith(".embed"):
        # Its last layer is now the GRU's input projection.
        cell = path.replace(".embed", ".gru.cell")
        block = tensor.view(-1, networks.get_submodule(cell).bias_ih.numel())
        converted |= {
            f"{cell}.weight_ih": _gates(block[:-3].T),
            f"{cell}.bias_ih": _gates(block[-3]),
        }
    return converted


def _gates(rows: Tensor) -> Tensor:
    """In torch's order. Its update gate is the share that is kept, not the share written."""
    write, candidate, reset = rows.chunk(3)
    return torch.cat([reset, -write, candidate])

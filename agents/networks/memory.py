"""Memory modules: networks that run along sequences of several episodes.

`Memory(input_size, hidden_size)` has `initial_state(batch)`, which is [batch, any size], and
`forward(inputs, state, episode_start)`, which gives the outputs and the state after the last step.
Inputs are [time, batch, input] and outputs [time, batch, hidden]. `episode_start`, [time, batch],
is true where all that came before must be forgotten.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .mlp import MLP

_LONGEST_TIME_SCALE = 100
_SATURATED = 1e4
_LSTM_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_HEADS, _HEAD_SIZE = 4, 16
_LAG_GAIN = 10
"""Singling out one lag takes a bias of several nats, too far for Adam's unscaled steps."""


class GRU(nn.Module):
    """A GRU whose units start out with a range of time scales, so that long memories are found."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.cell = cell = nn.GRUCell(input_size, hidden_size)
        nn.init.uniform_(cell.weight_ih, -(input_size**-0.5), input_size**-0.5)
        nn.init.normal_(cell.weight_hh, std=(3 * hidden_size) ** -0.5)
        nn.init.zeros_(cell.bias_hh)
        _, update_bias, _ = cell.bias_ih.data.zero_().chunk(3)
        update_bias += torch.linspace(3, -1, hidden_size)

    def initial_state(self, batch: int) -> Tensor:
        return self.cell.weight_hh.new_zeros(batch, self.cell.hidden_size)

    def forward(
        self, inputs: Tensor, state: Tensor, episode_start: Tensor, noise: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """The outputs are the states. Any noise, shaped as they are, is added before each step."""
        states, kept = [], (~episode_start)[..., None].to(state.dtype)
        for time, step in enumerate(inputs):
            state = state if noise is None else state + noise[time]
            state = self.cell(step, state * kept[time])
            states.append(state)
        return torch.stack(states), state


class LSTM(nn.LSTM):
    """Torch's LSTM, whose state is its output and then its cell.

    With torch's initial weights the inputs are faint and the state halves at every step, so an
    early cue never reaches the loss. Here the units start with a range of time scales (Tallec and
    Ollivier, 2018), and the input weights follow the number of inputs.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size)
        nn.init.normal_(self.get_parameter("weight_ih_l0"), std=input_size**-0.5)
        input_bias, forget_bias, _, _ = self.get_parameter("bias_ih_l0").data.chunk(4)
        forget_bias += _log_time_scales(hidden_size)
        input_bias -= _log_time_scales(hidden_size) / 2

    def initial_state(self, batch: int) -> Tensor:
        return self.get_parameter("bias_ih_l0").new_zeros(batch, 2 * self.hidden_size)

    def forward(  # type: ignore[override]
        self, inputs: Tensor, state: Tensor, episode_start: Tensor
    ) -> tuple[Tensor, Tensor]:
        weights: list[Tensor] = [getattr(self, f"{name}_l0") for name in _LSTM_WEIGHTS]
        hidden, cell = (state * ~episode_start[0, :, None]).chunk(2, dim=1)
        if len(inputs) == 1:
            hidden, cell = torch.lstm_cell(inputs[0], (hidden, cell), *weights)
            return hidden[None], torch.cat([hidden, cell], dim=1)
        first = hidden[None].contiguous(), cell[None].contiguous()
        if episode_start[1:].any():
            outputs, cell = _unroll_across_episodes(weights, inputs, first, episode_start)
        else:
            outputs, (_, cell) = super().forward(inputs, first)
        return outputs, torch.cat([outputs[-1], cell[0]], dim=1)


def _unroll_across_episodes(
    weights: list[Tensor], inputs: Tensor, state: tuple[Tensor, Tensor], starts: Tensor
) -> tuple[Tensor, Tensor]:
    """Torch's fused LSTM is several times faster than a loop, but cannot zero its state midway.

    So two extra inputs force its gates. A step added before each start shuts them all, which zeroes
    the state exactly; steps added to even out the lengths hold the cell as it is.
    """
    steps, sequences, width = inputs.shape
    added = starts.long().clone()
    added[0] = 0
    place = added.cumsum(0) + torch.arange(steps, device=inputs.device)[:, None]
    sequence = torch.arange(sequences, device=inputs.device).expand_as(place)
    length = int(place.max()) + 1

    holding = torch.arange(length, device=inputs.device)[:, None] > place[-1]
    forcing = torch.stack([~holding, holding], dim=2).to(inputs.dtype)
    forcing[place, sequence] = 0
    stretched = inputs.new_zeros(length, sequences, width).index_put((place, sequence), inputs)
    # Rows are the input, forget, candidate and output gates; columns are zeroing and holding.
    gates = inputs.new_tensor([[-1, -1], [-1, 1], [0, 0], [0, 0]]) * _SATURATED
    input_weights = torch.cat([weights[0], gates.repeat_interleave(state[0].shape[2], 0)], dim=1)

    outputs, _, cell = torch.lstm(
        torch.cat([stretched, forcing], dim=2),
        state,
        [input_weights, *weights[1:]],
        has_biases=True,
        num_layers=1,
        dropout=0.0,
        train=torch.is_grad_enabled(),
        bidirectional=False,
        batch_first=False,
    )
    return outputs[place, sequence], cell


def _log_time_scales(units: int) -> Tensor:
    return torch.linspace(0, math.log(_LONGEST_TIME_SCALE), units)


class LRU(nn.Module):
    """A linear recurrent unit (Orvieto et al., 2023): complex numbers that turn and decay."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.log_decay = nn.Parameter(-_log_time_scales(hidden_size))
        self.phase = nn.Parameter(math.pi * torch.rand(hidden_size) * self.log_decay.data.exp())
        self.write = nn.Linear(input_size, 2 * hidden_size, bias=False)
        self.read = nn.Linear(2 * hidden_size + input_size, hidden_size)

    def initial_state(self, batch: int) -> Tensor:
        return self.phase.new_zeros(batch, 2 * len(self.phase))

    def forward(
        self, inputs: Tensor, state: Tensor, episode_start: Tensor
    ) -> tuple[Tensor, Tensor]:
        radius = torch.exp(-self.log_decay.exp())
        factors = torch.polar(radius, self.phase) * ~episode_start[..., None]
        written = torch.complex(*self.write(inputs).chunk(2, -1)) * (1 - radius**2).sqrt()
        units, steps = torch.complex(*state.chunk(2, -1)), []
        for factor, addition in zip(factors, written, strict=True):
            steps.append(units := factor * units + addition)
        states = torch.cat(torch.view_as_real(torch.stack(steps)).unbind(-1), -1)
        outputs = self.read(torch.cat([states, inputs], -1))
        return functional.gelu(functional.layer_norm(outputs, outputs.shape[2:])), states[-1]


class Transformer(nn.Module):
    """Causal attention to the last `context` steps of the episode, in each of some blocks.

    As in Transformer-XL (Dai et al., 2019), the state holds earlier steps' keys and values: for
    each step, 1 if it belongs to this episode, and then those of each block.
    """

    def __init__(
        self, input_size: int, hidden_size: int, context: int = 128, blocks: int = 2
    ) -> None:
        super().__init__()
        self.context = context
        self.embed = nn.Linear(input_size, hidden_size)
        self.blocks = nn.ModuleList(_Block(hidden_size, context) for _ in range(blocks))
        self.norm = nn.LayerNorm(hidden_size)

    def initial_state(self, batch: int) -> Tensor:
        width = 1 + 2 * _HEAD_SIZE * len(self.blocks)
        return self.embed.weight.new_zeros(batch, self.context * width)

    def forward(
        self, inputs: Tensor, state: Tensor, episode_start: Tensor
    ) -> tuple[Tensor, Tensor]:
        past = state.reshape(len(state), self.context, -1)
        # Episodes are numbered from 0, the one under way. Forgotten steps get −1.
        episodes = torch.cat([past[..., 0].long() - 1, episode_start.T.cumsum(1)], dim=1)
        times = torch.arange(episodes.shape[1], device=state.device)
        lags = times[self.context :, None] - times
        visible = episodes[:, self.context :, None] == episodes[:, None]
        visible &= (lags >= 0) & (lags <= self.context)
        stream = self.embed(inputs).transpose(0, 1)
        kept = [(episodes == episodes[:, -1:])[..., None].to(state.dtype)]
        for block, cache in zip(self.blocks, past[..., 1:].chunk(len(self.blocks), 2), strict=True):
            stream, cache = block(stream, cache, lags.clamp(0, self.context), visible)
            kept.append(cache)
        state = torch.cat([each[:, -self.context :] for each in kept], dim=2).flatten(1)
        return self.norm(stream).transpose(0, 1), state


class _Block(nn.Module):
    """Its heads share one key and value a step (Shazeer, 2019), and learn a bias for each lag."""

    def __init__(self, size: int, context: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(size), nn.Linear(size, (_HEADS + 2) * _HEAD_SIZE))
        self.merge = nn.Linear(_HEADS * _HEAD_SIZE, size)
        self.mlp = nn.Sequential(nn.LayerNorm(size), MLP(size, size, size, output_scale=1))
        # The first head starts by favouring the last few steps, and the last sees all alike.
        slopes = 8.0 ** -torch.arange(_HEADS)[:, None] / 2
        self.lag_bias = nn.Parameter(-slopes * torch.arange(context + 1) / _LAG_GAIN)

    def forward(
        self, stream: Tensor, cache: Tensor, lags: Tensor, visible: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`stream` is [batch, time, size], and `visible` [batch, time, context + time]."""
        queries, new = self.project(stream).tensor_split([_HEADS * _HEAD_SIZE], dim=2)
        cache = torch.cat([cache, new], dim=1)
        keys, values = cache.chunk(2, dim=2)
        queries = queries.unflatten(2, (_HEADS, -1)) * _HEAD_SIZE**-0.5
        scores = torch.einsum("bthd,bsd->bhts", queries, keys) + _LAG_GAIN * self.lag_bias[:, lags]
        weights = scores.masked_fill(~visible[:, None], -math.inf).softmax(3)
        stream = stream + self.merge(torch.einsum("bhts,bsd->bthd", weights, values).flatten(2))
        return stream + self.mlp(stream), cache

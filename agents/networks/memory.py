"""Recurrent networks that run along sequences of several episodes."""

import torch
from torch import Tensor, nn

LSTMState = tuple[Tensor, Tensor]

_FORGET_BIAS = 2.0
_SATURATED = 1e4
_LSTM_WEIGHTS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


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

    def forward(
        self, inputs: Tensor, state: Tensor, episode_start: Tensor, noise: Tensor | None = None
    ) -> Tensor:
        """[time, batch, hidden] The state after each step.

        Args:
            inputs: [time, batch, input]
            episode_start: [time, batch] True where the state is zeroed before the step.
            noise: [time, batch, hidden] Added to the state before each step.
        """
        states, kept = [], (~episode_start)[..., None].to(state.dtype)
        for time, step in enumerate(inputs):
            state = state if noise is None else state + noise[time]
            state = self.cell(step, state * kept[time])
            states.append(state)
        return torch.stack(states)


def unroll(
    lstm: nn.LSTM, inputs: Tensor, state: LSTMState, starts: Tensor
) -> tuple[Tensor, LSTMState]:
    """Run a one-layer LSTM, zeroing its state wherever an episode starts.

    Args:
        inputs: [steps, sequences, features].
        state: two of [1, sequences, width].
        starts: [steps, sequences], 1 at the first step of an episode and 0 elsewhere.
    """
    weights: list[Tensor] = [lstm.get_parameter(f"{name}_l0") for name in _LSTM_WEIGHTS]
    kept = (1 - starts[0]).unsqueeze(1)
    hidden, cell = state[0] * kept, state[1] * kept
    if len(inputs) == 1:
        hidden, cell = torch.lstm_cell(inputs[0], (hidden[0], cell[0]), *weights)
        return hidden[None], (hidden[None], cell[None])
    if not starts[1:].any():
        return lstm(inputs, (hidden, cell))  # type: ignore[no-any-return]
    return _unroll_across_episodes(weights, inputs, (hidden, cell), starts)


def _unroll_across_episodes(
    weights: list[Tensor], inputs: Tensor, state: LSTMState, starts: Tensor
) -> tuple[Tensor, LSTMState]:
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
    outputs = outputs[place, sequence]
    return outputs, (outputs[-1:], cell)


def open_forget_gates(network: nn.Module) -> None:
    """Start each LSTM's forget gates mostly open, so that early gradients reach far back.

    With torch's initial values, the state halves at every step (Gers et al., 2000).
    """
    for module in network.modules():
        if isinstance(module, nn.LSTM):
            _, forget_bias, _, _ = module.get_parameter("bias_ih_l0").data.chunk(4)
            forget_bias += _FORGET_BIAS

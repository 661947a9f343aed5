"""A multilayer perceptron."""

from itertools import pairwise

from torch import nn


class MLP(nn.Sequential):
    """Each layer is linear, then LayerNorm if asked, and then SiLU.

    Args:
        output_scale: makes the last layer linear alone, and scales its initial weights.
    """

    def __init__(
        self, *sizes: int, layer_norm: bool = False, output_scale: float | None = None
    ) -> None:
        super().__init__()
        for inputs, outputs in pairwise(sizes if output_scale is None else sizes[:-1]):
            self.append(nn.Linear(inputs, outputs))
            if layer_norm:
                self.append(nn.LayerNorm(outputs))
            self.append(nn.SiLU())
        if output_scale is not None:
            self.append(last := nn.Linear(sizes[-2], sizes[-1]))
            last.weight.data *= output_scale
            last.bias.data.zero_()

    @property
    def linears(self) -> list[nn.Linear]:
        return [layer for layer in self if isinstance(layer, nn.Linear)]

"""A multilayer perceptron that torch sees as one operation on one tensor of weights.

Networks this small would spend most of their time in Python and in torch's overhead for each
operation. So they are compiled, as are the recurrences that use them, and run on the CPU only.
"""

import functools
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg  # noqa: F401  It loads the BLAS that numba calls.
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array

from . import dense


class Layer(NamedTuple):
    """Views of a perceptron's weights."""

    matrix: Tensor
    """[inputs, outputs]"""
    bias: Tensor
    extra_gain: Tensor
    shift: Tensor


class Perceptron(nn.Module):
    """Each layer is linear, then LayerNorm if `normed`, a gain and a shift, and then SiLU.

    Args:
        output_scale: makes the last layer linear alone, and scales its first weights.
    """

    def __init__(
        self, *sizes: int, normed: bool = False, output_scale: float | None = None
    ) -> None:
        super().__init__()
        self._shape = np.array(sizes), len(sizes) - (1 if output_scale is None else 2), normed
        self.weights = nn.Parameter(torch.zeros(sum((m + 3) * n for m, n in pairwise(sizes))))
        for index, layer in enumerate(self.layers()):
            bound = len(layer.matrix) ** -0.5
            layer.matrix.uniform_(-bound, bound)
            if index < self.dense.activated:
                layer.bias.uniform_(-bound, bound)
            else:
                layer.matrix.mul_(output_scale or 0.0)

    @property
    def dense(self) -> dense.Dense:
        return dense.Dense(self.weights.detach().numpy(), *self._shape)

    def layers(self, flat: Tensor | None = None) -> list[Layer]:
        """To read or set the weights, or another tensor like them."""
        flat, layers = self.weights.data if flat is None else flat, []
        for inputs, outputs in pairwise(self._shape[0].tolist()):
            block = flat[: (inputs + 3) * outputs].view(-1, outputs)
            layers.append(Layer(block[:inputs], *block[inputs:]))
            flat = flat[block.numel() :]
        return layers

    def forward(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            outputs: Tensor = _Fused.apply(inputs, self.weights, self.dense)  # type: ignore[no-untyped-call]
            return outputs
        return _shaped(dense.forward(self.dense, as_rows(inputs))[0], inputs)


def blas_threads(threads: int) -> AbstractContextManager[Any]:
    """Limit the compiled matrix products, which would otherwise take every core and be slower."""
    limit: AbstractContextManager[Any] = _thread_pools().limit(limits=threads, user_api="blas")
    return limit


@functools.cache
def _thread_pools() -> Any:
    return ThreadpoolController()


def as_array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.detach().numpy())


def as_rows(tensor: Tensor) -> Array:
    return as_array(tensor).reshape(-1, tensor.shape[-1])


def _shaped(rows: Array, like: Tensor) -> Tensor:
    return torch.from_numpy(rows.reshape(*like.shape[:-1], rows.shape[1]))


class _Fused(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weights: Tensor, network: dense.Dense) -> Tensor:
        rows = as_rows(inputs)
        outputs, trace = dense.forward(network, rows)
        ctx.saved = network, rows, trace
        return _shaped(outputs, inputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None]:
        network, rows, trace = ctx.saved
        change = np.zeros_like(network.weights)
        of_inputs = dense.backward(network, rows, trace, as_rows(gradients[0]), change)
        return _shaped(of_inputs, gradients[0]), torch.from_numpy(change), None

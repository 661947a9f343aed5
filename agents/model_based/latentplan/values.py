"""What the planner needs of a policy and its values. All methods read a model's features."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from ..coding import ActionCoder


class Behaviour(nn.Module, ABC):
    def __init__(self, actions: ActionCoder, discount: float) -> None:
        super().__init__()
        self.actions, self.discount = actions, discount

    @abstractmethod
    def value(self, features: Tensor) -> Tensor:
        """The return that the policy expects."""

    @abstractmethod
    def policy(self, features: Tensor) -> Tensor:
        """The best action, without search."""

    @abstractmethod
    def stray(self, features: Tensor) -> Tensor:
        """A random action that leans toward the better ones."""

    @abstractmethod
    def settle(self) -> None:
        """After an update, move the slow networks on."""


class DiscreteBehaviour(Behaviour):
    unit: Tensor
    """The usual size of an advantage."""

    def __init__(self, actions: ActionCoder, discount: float) -> None:
        super().__init__(actions, discount)
        self.register_buffer("unit", torch.tensor(1.0))

    @abstractmethod
    def advantages(self, features: Tensor) -> Tensor:
        """What each action is expected to gain."""

    @abstractmethod
    def preferences(self, features: Tensor) -> Tensor:
        """Logits, by which an action far worse than the best is taken in inverse proportion."""

    def policy(self, features: Tensor) -> Tensor:
        return self.preferences(features).argmax(-1)

    def stray(self, features: Tensor) -> Tensor:
        logits = self.preferences(features)
        return (logits - torch.empty_like(logits).exponential_().log()).argmax(-1)

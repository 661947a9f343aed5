"""Dreamer's world model: the RSSM, with an encoder before it and heads after it."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ...networks.functions import symlog
from ...networks.heads import TwoHotHead, head
from ...networks.images import ImageAutoencoder
from ...networks.mlp import MLP
from ...networks.rssm import RSSM
from ..coding import ActionCoder, ObservationCoder
from ..replay import Rows
from .settings import DreamerSettings

_REPRESENTATION_SCALE = 0.1


class WorldModel(nn.Module):
    """Tensors are [time, batch, ...], except the state that a sequence starts from."""

    worst_reward: Tensor

    def __init__(
        self, observations: ObservationCoder, actions: ActionCoder, options: DreamerSettings
    ) -> None:
        super().__init__()
        self._observations, self._actions, self._options = observations, actions, options
        width = options.width
        self.images: Any = nn.ModuleList(
            ImageAutoencoder(shape, width) for shape in observations.images
        )
        features = observations.feature_size + width * len(self.images)
        self.encoder = MLP(features, width, width, layer_norm=True)
        self.rssm = RSSM(actions.size, options.memory_size, width, options.latents, options.classes)
        self.decoder = head(self.rssm.size, width, width, features)
        self.reward = TwoHotHead(self.rssm.size, width)
        self.continuing = head(self.rssm.size, width, 1)
        self.register_buffer("worst_reward", torch.tensor(0.0))

    def observe(
        self, state: Tensor, actions: Tensor, rows: Tensor, first: Tensor, uniform: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The state and the posterior after each step, given a uniform number for each latent."""
        images = zip(self.images, self._observations.pixels(rows), strict=True)
        inputs = torch.cat([self._features(rows), *(each(pixels) for each, pixels in images)], -1)
        taken = self._actions.features(actions)
        return self.rssm.observe(state, taken, self.encoder(inputs), first, uniform)

    def rewards(self, states: Tensor, penalty_weight: float) -> Tensor:
        logits = self.reward.logits(states)
        if penalty_weight == 1:
            return self.reward.mean(logits)
        spared = (1 - penalty_weight) * self.reward.mean_penalty(logits, self.worst_reward)
        return self.reward.mean(logits) + spared

    def losses(self, state: Tensor, rows: Rows[Tensor]) -> tuple[dict[str, Tensor], Tensor]:
        """The parts of the loss, and the state after each row."""
        options = self._options
        self.worst_reward = self.worst_reward.minimum(rows.reward.min())
        uniform = torch.rand(*rows.first.shape, options.latents, device=state.device)
        states, posterior = self.observe(state, rows.action, rows.observation, rows.first, uniform)
        prior = self.rssm.predict(states)
        # The discount is folded into the probability of going on.
        going_on = ~rows.terminated * options.discount
        return {
            "observation": self._reconstruction(self.decoder(states), rows.observation),
            "reward": self.reward.loss(self.reward.logits(states), rows.reward).mean(),
            "continuation": functional.binary_cross_entropy_with_logits(
                self.continuing(states)[..., 0], going_on
            ),
            "dynamics": _kl(posterior.detach(), prior, options.free_nats),
            "representation": _REPRESENTATION_SCALE
            * _kl(posterior, prior.detach(), options.posterior_free_nats),
        }, states

    def _reconstruction(self, decoded: Tensor, rows: Tensor) -> Tensor:
        coder = self._observations
        sizes = [coder.feature_size] + [self._options.width] * len(self.images)
        features, *embeddings = torch.split(decoded, sizes, -1)
        *category_logits, bit_logits, means = coder.split(features)
        *categories, bits, reals = coder.split(self._features(rows))
        loss = (means - reals).square().sum(-1)
        loss = loss + (functional.softplus(bit_logits) - bits * bit_logits).sum(-1)
        for logits, one_hot in zip(category_logits, categories, strict=True):
            loss = loss - (logits.log_softmax(-1) * one_hot).sum(-1)
        images = zip(self.images, embeddings, coder.pixels(rows), strict=True)
        total: Tensor = sum((each.loss(code, pixels) for each, code, pixels in images), loss.mean())
        return total

    def _features(self, rows: Tensor) -> Tensor:
        *discrete, reals = self._observations.split(self._observations.features(rows))
        return torch.cat([*discrete, symlog(reals * self._options.observation_scale)], -1)


def _kl(posterior: Tensor, prior: Tensor, free_nats: float) -> Tensor:
    nats = (posterior * (posterior / prior).log()).sum((-2, -1))
    return nats.clamp(min=free_nats).mean()

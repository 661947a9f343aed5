"""Dreamer's world model: a recurrent state-space model with categorical latents."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..coding import ActionCoder, ObservationCoder
from ..layers import symlog
from ..perceptron import Perceptron, as_array
from ..replay import Slices
from . import rollouts
from .cells import UNIFORM_MIX
from .heads import TwoHotHead, head
from .settings import DreamerSettings

_REPRESENTATION_SCALE = 0.1


class WorldModel(nn.Module):
    """A state is the recurrent part h followed by the one-hot latents z."""

    worst_reward: Tensor

    def __init__(
        self, observations: ObservationCoder, actions: ActionCoder, options: DreamerSettings
    ) -> None:
        super().__init__()
        self._observations, self._actions, self._options = observations, actions, options
        memory, width = options.memory_size, options.width
        latent = options.latents * options.classes
        self.size = memory + latent
        self.encoder = Perceptron(observations.feature_size, width, width, normed=True)
        self.core = head(self.size + actions.size, memory, 3 * memory)
        self.prior = head(memory, width, width, latent)
        self.posterior = head(memory + width, width, latent)
        self.decoder = head(self.size, width, width, observations.feature_size)
        self.reward = TwoHotHead(self.size, width)
        self.continuing = head(self.size, width, 1)
        self.register_buffer("worst_reward", torch.tensor(0.0))

    def observe(
        self,
        states: Tensor,
        actions: Tensor,
        rows: Tensor,
        first: Tensor,
        generator: torch.Generator | None,
    ) -> Tensor:
        steps = actions[None], self._features(rows)[None], first[None]
        return self._infer(states, *steps, generator)[0][0]

    def imagine(self, starts: Tensor, actor: Perceptron, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The states and the actions' features, with a step for each row of the actor's noise."""
        uniform = torch.rand(*noise.shape[:2], self._options.latents)
        given = as_array(starts), uniform.numpy(), noise.numpy(), bool(self._actions.count)
        states, actions = rollouts.imagine(self.core.dense, self.prior.dense, actor.dense, *given)
        return torch.from_numpy(states), torch.from_numpy(actions)

    def rewards(self, states: Tensor, penalty_weight: float) -> Tensor:
        logits = self.reward.logits(states)
        if penalty_weight == 1:
            return self.reward.mean(logits)
        spared = (1 - penalty_weight) * self.reward.mean_penalty(logits, self.worst_reward)
        return self.reward.mean(logits) + spared

    def losses(self, slices: Slices) -> tuple[dict[str, Tensor], Tensor]:
        """The parts of the loss, and the state after each row."""
        rows, options = slices.rows, self._options
        seen = self._features(rows.observation)
        self.worst_reward = self.worst_reward.minimum(rows.reward.min())
        states, posterior = self._infer(slices.memory, rows.action, seen, rows.first, None)
        prior = self._probabilities(self.prior(states[..., : options.memory_size]))

        def divergence(posterior: Tensor, prior: Tensor, free: float) -> Tensor:
            nats = (posterior * (posterior / prior).log()).sum(-1)
            return nats.clamp(min=free).mean()

        # The discount is folded into the probability of going on.
        going_on = ~rows.terminated * options.discount
        return {
            "observation": self._reconstruction(self.decoder(states), seen).mean(),
            "reward": self.reward.loss(self.reward.logits(states), rows.reward).mean(),
            "continuation": functional.binary_cross_entropy_with_logits(
                self.continuing(states)[..., 0], going_on
            ),
            "dynamics": divergence(posterior.detach(), prior, options.free_nats),
            "representation": _REPRESENTATION_SCALE
            * divergence(posterior, prior.detach(), options.posterior_free_nats),
        }, states

    def _reconstruction(self, decoded: Tensor, seen: Tensor) -> Tensor:
        category_logits, bit_logits, means = self._observations.split(decoded)
        categories, bits, reals = self._observations.split(seen)
        loss = (means - reals).square().sum(-1)
        loss = loss + (functional.softplus(bit_logits) - bits * bit_logits).sum(-1)
        for logits, one_hot in zip(category_logits, categories, strict=True):
            loss = loss - (logits.log_softmax(-1) * one_hot).sum(-1)
        return loss

    def _infer(
        self,
        state: Tensor,
        actions: Tensor,
        seen: Tensor,
        first: Tensor,
        generator: torch.Generator | None,
    ) -> tuple[Tensor, Tensor]:
        uniform = torch.rand(*first.shape, self._options.latents, generator=generator)
        # Only the trained agent has a generator of its own.
        if generator is not None and not self._options.sample_latents:
            uniform.fill_(0.5)
        taken = self._actions.features(actions)
        evidence = rollouts.Evidence(taken, self.encoder(seen), ~first, uniform)
        return rollouts.infer(self.core, self.posterior, state, evidence)

    def _probabilities(self, logits: Tensor) -> Tensor:
        classes = self._options.classes
        probabilities = torch.unflatten(logits, -1, (-1, classes)).softmax(-1).flatten(-2)
        return (1 - UNIFORM_MIX) * probabilities + UNIFORM_MIX / classes

    def _features(self, rows: Tensor) -> Tensor:
        features = self._observations.features(rows)
        if reals := self._observations.reals:
            features[..., -reals:] = symlog(
                features[..., -reals:] * self._options.observation_scale
            )
        return features

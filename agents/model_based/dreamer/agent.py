"""The Dreamer agent."""

import torch
from torch import Tensor, nn

from ..agent import ModelBased
from .behaviour import ActorCritic
from .heads import LaProp
from .settings import DreamerSettings
from .world import WorldModel


class Dreamer(ModelBased[DreamerSettings]):
    """Learns a world model, and an actor and a critic inside it. It does not plan."""

    name = "dreamer"
    settings_class = DreamerSettings

    def build(self) -> None:
        self.world = WorldModel(self.observations, self.actions, self.options)
        self.behaviour = ActorCritic(self.world.size, self.actions, self.options)
        self.networks = nn.ModuleDict({"world": self.world, "behaviour": self.behaviour})
        self.optimizers = [
            LaProp({"params": part.parameters()} for part in self.networks.children())
        ]

    @property
    def stored_size(self) -> int:
        return self.world.size

    def observe(
        self,
        latents: Tensor | None,
        actions: Tensor,
        rows: Tensor,
        first: Tensor,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        states = rows.new_zeros(len(rows), self.world.size) if latents is None else latents
        return self.world.observe(states, actions, rows, first, generator)

    def choose(self, latents: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        likeliest = not self.options.sample_actions
        return self.behaviour.clipped(
            self.behaviour.draw(latents, generator, masks, likeliest=likeliest)
        )

    def explore(self, latents: Tensor, first: Tensor) -> Tensor:
        return self.behaviour.clipped(self.behaviour.draw(latents))

    def improve(self, updates: int, latents: Tensor) -> Tensor:
        options, (optimizer,) = self.options, self.optimizers
        self.anneal(options.learning_rate, options.behaviour_learning_rate)
        for _ in range(updates):
            slices = self.replay.sample(options.batch_size, options.slice_length + 1).onward()
            losses, states = self.world.losses(slices)
            if self.steps >= options.random_steps + options.model_only_steps:
                losses |= self.behaviour.losses(
                    self.world, states, slices.rows, self.penalty_weight
                )
            self.descend(optimizer, losses)
            self.replay.refresh(slices, states)
        return latents

"""Dreamer's actor and critic, trained on imagined trajectories."""

import copy
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributions import Normal

from ..coding import ActionCoder
from ..layers import follow, weigh_penalties
from ..perceptron import as_array
from ..replay import Rows
from . import cells
from .heads import TwoHotHead, head
from .settings import DreamerSettings
from .world import WorldModel

_SLOW_RATE = 0.02
_SPAN_RATE = 0.01


class ActorCritic(nn.Module):
    span: Tensor
    """The distance from the 5th percentile of the returns to the 95th."""

    def __init__(self, size: int, actions: ActionCoder, options: DreamerSettings) -> None:
        super().__init__()
        self._discrete, self._options = bool(actions.count), options
        self._action_size = actions.size
        sizes = size, options.width, options.width
        outputs = actions.count or 2 * actions.size
        self.actor = head(*sizes, outputs, output_scale=0.01)
        self.critic = TwoHotHead(*sizes)
        self.slow_critic = copy.deepcopy(self.critic).requires_grad_(False)
        self.register_buffer("span", torch.tensor(0.0))

    def draw(
        self,
        states: Tensor,
        generator: torch.Generator | None = None,
        masks: Tensor | None = None,
        *,
        likeliest: bool = False,
    ) -> Tensor:
        """Actions. Continuous ones are still to be clipped."""
        outputs: Tensor = self.actor(states)
        if masks is not None:
            outputs = outputs.masked_fill(~masks, -torch.inf)
        if likeliest:
            return outputs.argmax(-1) if self._discrete else _normal(outputs)[0]
        noise = self._noise((len(states),), generator).numpy()
        drawn = torch.from_numpy(cells.draw_actions(as_array(outputs), noise, self._discrete))
        return drawn.argmax(-1) if self._discrete else drawn

    def clipped(self, actions: Tensor) -> Tensor:
        return actions if self._discrete else actions.clamp(-1, 1)

    def losses(
        self, world: WorldModel, replayed: Tensor, rows: Rows[Tensor], penalty_weight: float
    ) -> dict[str, Tensor]:
        """Imagine from the last states of some slices of replay, and score both networks."""
        last = max(self._options.imagined_starts // replayed.shape[1], 2)
        replayed, rows = replayed[-last:], Rows(*(column[-last:] for column in rows))
        rows = rows._replace(reward=weigh_penalties(rows.reward, penalty_weight))
        with torch.no_grad():
            starts = replayed.flatten(0, 1)
            noise = self._noise((self._options.imagined_steps, len(starts)), None)
            states, actions = world.imagine(starts, self.actor, noise)
            continuing = world.continuing(states)[..., 0].sigmoid()
            weights = continuing.cumprod(0)[:-1]
            rewards = world.rewards(states, penalty_weight)
            slow_values = self.slow_critic(states[:-1])
        logits = self.critic.logits(states)
        values = self.critic.mean(logits.detach())
        returns = lambda_returns(rewards, continuing, values, self._options.td_lambda)
        low, high = returns.quantile(returns.new_tensor([0.05, 0.95]))
        self.span.lerp_(high - low, _SPAN_RATE)
        advantages = (returns - values[:-1]) / self.span.clamp(min=1)
        likelihood, entropy = self._likelihood_and_entropy(states[:-1], actions)
        gain = advantages * likelihood + self._options.entropy * entropy
        follow(self.slow_critic, self.critic, _SLOW_RATE)
        losses = {
            "policy": -(weights * gain).mean(),
            "value": (weights * self.critic.loss(logits[:-1], returns, slow_values)).mean(),
        }
        if len(replayed) > 1 and (weight := self._options.replay_value):
            imagined = returns[0].view(replayed.shape[:2])
            losses["replay_value"] = weight * self._replay_loss(replayed, rows, imagined)
        return losses

    def _noise(self, shape: tuple[int, ...], generator: torch.Generator | None) -> Tensor:
        if self._discrete:
            return torch.rand(*shape, 1, generator=generator)
        return torch.randn(*shape, self._action_size, generator=generator)

    def _replay_loss(self, states: Tensor, rows: Rows[Tensor], imagined: Tensor) -> Tensor:
        """The critic on real rewards, bootstrapping from the imagined returns."""
        ended = rows.first.roll(-1, 0)
        traces = self._options.td_lambda * ~ended
        continuing = ~rows.terminated * self._options.discount
        returns = lambda_returns(rows.reward, continuing, imagined, traces)
        slow_values = self.slow_critic(states[:-1].detach())
        losses = self.critic.loss(self.critic.logits(states[:-1]), returns, slow_values)
        return (losses * ~ended[:-1]).mean()

    def _likelihood_and_entropy(self, states: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.actor(states)
        if self._discrete:
            # torch is slow along a short last axis.
            logs = outputs.movedim(-1, 0).log_softmax(0)
            return (logs * actions.movedim(-1, 0)).sum(0), -(logs.exp() * logs).sum(0)
        policy: Any = Normal(*_normal(outputs), validate_args=False)
        return policy.log_prob(actions).sum(-1), policy.entropy().sum(-1)


def lambda_returns(
    rewards: Tensor, continuing: Tensor, values: Tensor, traces: Tensor | float
) -> Tensor:
    """The return from each state but the last. Row t holds the reward for arriving in state t."""
    traces = torch.as_tensor(traces).to(values).expand_as(values)
    returns = [values[-1]]
    for time in range(len(values) - 1, 0, -1):
        returns.append(
            rewards[time] + continuing[time] * values[time].lerp(returns[-1], traces[time])
        )
    return torch.stack(returns[:0:-1])


def _normal(outputs: Tensor) -> tuple[Tensor, Tensor]:
    mean, width = outputs.chunk(2, -1)
    width = (width + cells.DEVIATION_BIAS).sigmoid()
    return mean.tanh(), cells.LEAST_DEVIATION + (1 - cells.LEAST_DEVIATION) * width

"""sb3's DQN with exploration that can keep to a direction."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from stable_baselines3 import DQN

from pomdp_gym.core.arrays import Array, Bools

_ZETA_EXPONENT = 2.0


class ExploringDQN(DQN):
    """Each environment explores by itself, by εz-greedy (Dabney, Ostrovski and Barreto, 2021).

    Args:
        longest_repeat: a random action is repeated for a zeta-distributed number of steps, up to
            this many. With 1, this is ε-greedy.
    """

    def __init__(self, *arguments: Any, longest_repeat: int = 1, **keywords: Any) -> None:
        self.longest_repeat = longest_repeat
        super().__init__(*arguments, **keywords)

    def allowed_actions(self) -> Bools:
        """[envs, actions] It is asked once at every step."""
        return np.ones((self.n_envs, flatdim(self.action_space)), np.bool_)

    def best_actions(self, allowed: Bools) -> Array:
        """The greedy action in each training environment. It is asked at every step."""
        observations: Any = self._last_obs
        return self.policy.predict(observations, deterministic=True)[0]

    @abstractmethod
    def loss(self, batch_size: int) -> torch.Tensor:
        """The loss on a batch from the replay buffer."""

    def train(self, gradient_steps: int, batch_size: int = 32) -> None:
        self.policy.set_training_mode(True)
        self._update_learning_rate(self.policy.optimizer)
        for _ in range(gradient_steps):
            loss = self.loss(batch_size)
            self.policy.optimizer.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(
                self.q_net.parameters(), self.max_grad_norm, foreach=True
            )
            self.policy.optimizer.step()
            self.logger.record_mean("train/loss", loss.item())
        self._n_updates += gradient_steps

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        self._rng = np.random.default_rng(int(torch.randint(2**62, ())))
        self._repeated = np.zeros(self.n_envs, np.int64)
        self._repeats_left = np.zeros(self.n_envs, np.int64)
        return super()._setup_learn(*arguments, **keywords)

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        epsilon = 1.0 if self.num_timesteps < learning_starts else self.exploration_rate
        allowed = self.allowed_actions()
        self._repeats_left *= allowed[np.arange(n_envs), self._repeated]
        setting_out = (self._repeats_left == 0) & (self._rng.random(n_envs) < epsilon)
        if count := int(setting_out.sum()):
            options = allowed[setting_out]
            self._repeated[setting_out] = (self._rng.random(options.shape) + options).argmax(axis=1)
            lengths = self._rng.zipf(_ZETA_EXPONENT, count)
            self._repeats_left[setting_out] = np.minimum(lengths, self.longest_repeat)
        exploring = self._repeats_left > 0
        self._repeats_left -= exploring
        best = self.best_actions(allowed)
        actions = np.where(exploring, self._repeated, best)
        self._strayed = actions != best
        return actions, actions


class StackDQN(ExploringDQN):
    """Double DQN with sb3's n-step returns.

    Args:
        cut_traces: whether a return ends before an exploring action, so that it can be long and
            still value the greedy policy.
        action_gap: the α of advantage learning; see `DRQN`.
    """

    def __init__(
        self, *arguments: Any, cut_traces: bool, action_gap: float, **keywords: Any
    ) -> None:
        self.cut_traces, self.action_gap = cut_traces, action_gap
        super().__init__(*arguments, **keywords)

    def _store_transition(self, replay_buffer: Any, *transition: Any) -> None:
        if self.cut_traces:
            # sb3 ends an n-step return at a timeout, and bootstraps there.
            last = replay_buffer.pos - 1
            replay_buffer.timeouts[last, self._strayed & (replay_buffer.dones[last] == 0)] = 1
        super()._store_transition(replay_buffer, *transition)

    def loss(self, batch_size: int) -> torch.Tensor:
        replay: Any = self.replay_buffer
        batch = replay.sample(batch_size, env=self._vec_normalize_env)
        with torch.no_grad():
            both = torch.cat([batch.observations, batch.next_observations])
            targets, next_targets = self.q_net_target(both).chunk(2)
            best = self.q_net(batch.next_observations).argmax(dim=1, keepdim=True)
            discounts = self.gamma if batch.discounts is None else batch.discounts
            returns = batch.rewards + (1 - batch.dones) * discounts * next_targets.gather(1, best)
            regrets = targets.amax(dim=1, keepdim=True) - targets.gather(1, batch.actions)
        values = self.q_net(batch.observations).gather(1, batch.actions)
        return torch.nn.functional.smooth_l1_loss(values, returns - self.action_gap * regrets)

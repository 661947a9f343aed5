"""Deep recurrent Q-learning (Hausknecht and Stone, 2015), as an sb3 algorithm.

It departs from the paper in using Adam, double Q-learning and a duelling head. Burn-in is from R2D2
(Kapturowski et al., 2019), and starts from a zero state. With `burn_in`, `td_lambda` and
`action_gap` at 0, the replay schemes and the one-step targets are the paper's.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib.common.maskable.utils import get_action_masks
from stable_baselines3.common.policies import BaseModel, BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.dqn.policies import DQNPolicy
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array, Bools

from ..networks.memory import LSTM
from ..networks.protocol import MemoryClass, make_memory
from .exploring_dqn import ExploringDQN
from .sequence_replay import Places, SequenceReplay, Sequences


class RecurrentQNetwork(BaseModel):
    def __init__(
        self,
        observations: gym.Space[Any],
        actions: gym.spaces.Discrete,
        front: BaseFeaturesExtractor,
        memory: MemoryClass,
        lstm_size: int,
        layers: Sequence[int],
    ) -> None:
        super().__init__(observations, actions, features_extractor=front)
        self.lstm = make_memory(memory, front.features_dim, lstm_size)
        self.head = nn.Sequential(*create_mlp(lstm_size, 1 + int(actions.n), list(layers)))

    def forward(
        self, observations: Tensor, state: Tensor | None, starts: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Action values [steps, sequences, actions]; the state is the initial one unless given."""
        if state is None:
            state = self.lstm.initial_state(starts.shape[1]).to(starts.device)
        front: Any = self.features_extractor
        features = self.extract_features(observations.flatten(0, 1), front)
        outputs, state = self.lstm(features.reshape(*starts.shape, -1), state, starts)
        value, advantages = self.head(outputs).tensor_split([1], dim=2)
        return value + advantages - advantages.mean(dim=2, keepdim=True), state


class RecurrentQPolicy(DQNPolicy):
    def __init__(
        self,
        *spaces_and_schedule: Any,
        memory: MemoryClass = LSTM,
        lstm_size: int = 64,
        **arguments: Any,
    ) -> None:
        self.memory, self.lstm_size = memory, lstm_size
        super().__init__(*spaces_and_schedule, **arguments)

    def make_q_net(self) -> Any:
        actions: Any = self.action_space
        front = self.make_features_extractor()
        return RecurrentQNetwork(
            self.observation_space, actions, front, self.memory, self.lstm_size, self.net_arch
        )

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = True,
    ) -> tuple[Array, Any]:
        inputs, is_batch = self.obs_to_tensor(observation)
        starts = np.zeros(len(inputs)) if episode_start is None else np.ravel(episode_start)
        with torch.no_grad():
            flags = torch.as_tensor(starts, dtype=torch.bool, device=self.device)
            values, state = self.q_net(inputs[None], state, flags[None])  # type: ignore[index]
        actions = np.where(action_masks, values[0].cpu().numpy(), -np.inf).argmax(axis=1)
        return actions if is_batch else actions[0], state

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {
            "memory": self.memory,
            "lstm_size": self.lstm_size,
        }


class DRQN(ExploringDQN):
    """DQN with a memory module. `batch_size` counts sequences; other arguments are its base's.

    Args:
        scheme: "random" replays windows from random steps, each from a blank state. "sequential"
            replays whole episodes, a window an update, carrying the state on.
        window: the steps of a sequence that are learned from.
        burn_in: in the random scheme, steps before the window that only warm the state up.
        td_lambda: the λ of the returns within a window.
        action_gap: the α of advantage learning (Bellemare et al., 2016). It widens the lead of the
            best action by 1 / (1 − α), which matters where a wasted step costs almost nothing.
        cut_traces: if true, a return ends at an action that the network would not take, as in
            Watkins's Q(λ). Near-ties then cut most returns short. If false, it goes on, corrected
            by that action's regret (Harutyunyan et al., 2016).
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpLstmPolicy": RecurrentQPolicy}

    def __init__(
        self,
        policy: str | type[RecurrentQPolicy],
        env: GymEnv | str,
        scheme: str = "random",
        window: int = 10,
        burn_in: int = 0,
        td_lambda: float = 0.0,
        action_gap: float = 0.0,
        cut_traces: bool = True,
        **arguments: Any,
    ) -> None:
        self.scheme, self.window, self.burn_in = scheme, window, burn_in
        self.td_lambda, self.action_gap, self.cut_traces = td_lambda, action_gap, cut_traces
        self._lanes: Places | None = None
        self._carried: list[Any] = [None, None]
        self._acting_state: Any = None
        arguments.setdefault("replay_buffer_class", SequenceReplay)
        super().__init__(policy, env, **arguments)

    @property
    def replay(self) -> SequenceReplay:
        return self.replay_buffer  # type: ignore[return-value]

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[Array, Any]:
        """The best actions and the next recurrent state. Only training explores."""
        return self.policy.predict(observation, state, episode_start, deterministic)

    def allowed_actions(self) -> Bools:
        if self.replay.masked:
            env: Any = self.env
            self.replay.allow(allowed := get_action_masks(env).astype(np.bool_))
            return allowed
        return super().allowed_actions()

    def best_actions(self, allowed: Bools) -> Array:
        policy: Any = self.policy
        actions: Array
        actions, self._acting_state = policy.predict(
            self._last_obs, self._acting_state, self.replay.between_episodes, True, allowed
        )
        return np.asarray(actions)

    def loss(self, batch_size: int) -> Tensor:
        replay = self._replay_random if self.scheme == "random" else self._replay_sequential
        return replay(batch_size)

    def _replay_random(self, count: int) -> Tensor:
        env, row = self.replay.draw_steps(count, self._rng)
        states: list[Any] = [None, None]
        if self.burn_in:
            before = self._read(Places(env, row - self.burn_in), self.burn_in)
            with torch.no_grad():
                states = [net(before.observations, None, before.starts)[1] for net in self._nets]
        batch = self._read(Places(env, row), self.window + 1)
        return self._loss(batch, states, batch.acted[:-1])[0]

    def _replay_sequential(self, count: int) -> Tensor:
        if self._lanes is None:
            self._lanes = self.replay.draw_episodes(count, self._rng)
        env, row = self._lanes
        batch = self._read(self._lanes, self.window + 1)
        # A lane learns from its own episode only, and then moves to another.
        later_starts = batch.starts[1:].cpu().numpy()
        ended = np.cumsum(later_starts | batch.terminated[:-1] | ~batch.acted[1:], axis=0) > 0
        own = np.vstack([np.ones(count, bool), ~ended[:-1]])
        loss, self._carried = self._loss(batch, self._carried, batch.acted[:-1] & own)
        row += self.window
        moving = ended[-1] | (row < self.replay.oldest(env))
        if moving.any():
            env[moving], row[moving] = self.replay.draw_episodes(int(moving.sum()), self._rng)
        return loss

    def _loss(
        self, batch: Sequences, states: list[Any], counted: Array
    ) -> tuple[Tensor, list[Any]]:
        """The mean squared error over the counted steps, and each network's state after them."""
        observations, starts = batch.observations, batch.starts
        values, online_state = self.q_net(observations[:-1], states[0], starts[:-1])
        with torch.no_grad():
            last_values, _ = self.q_net(observations[-1:], online_state, starts[-1:])
            targets, target_state = self.q_net_target(observations[:-1], states[1], starts[:-1])
            last_targets, _ = self.q_net_target(observations[-1:], target_state, starts[-1:])
            choices = torch.cat([values[1:], last_values]).where(batch.allowed[1:], -torch.inf)
            best = choices.argmax(dim=2, keepdim=True)
            next_values = torch.cat([targets[1:], last_targets]).gather(2, best).squeeze(2)
        actions = batch.actions[:-1, :, None]
        highest = targets.where(batch.allowed[:-1], -torch.inf).amax(dim=2)
        regrets = highest - targets.gather(2, actions).squeeze(2)
        followed, refunds = batch.acted[1:], np.zeros(1)
        if self.cut_traces:
            followed = followed & (best.squeeze(2) == batch.actions[1:]).cpu().numpy()
        else:
            # The network's gaps are the true ones, widened by 1 / (1 − α).
            refunds = (1 - self.action_gap) * regrets.cpu().numpy()
        blends = self.td_lambda * followed
        returns = lambda_returns(batch, next_values.cpu().numpy(), blends, self.gamma, refunds)
        wanted = values.new_tensor(returns) - self.action_gap * regrets
        errors = (values.gather(2, actions).squeeze(2) - wanted) * values.new_tensor(counted)
        carried = [online_state.detach(), target_state]
        return errors.square().sum() / max(counted.sum(), 1), carried

    def _read(self, places: Places, steps: int) -> Sequences:
        return self.replay.read(places, steps, self._vec_normalize_env)

    @property
    def _nets(self) -> list[Any]:
        return [self.q_net, self.q_net_target]

    def _setup_learn(self, *arguments: Any, **keywords: Any) -> Any:
        last_observations = self._last_obs
        result = super()._setup_learn(*arguments, **keywords)
        if self._last_obs is not last_observations:
            self.replay.cut_episodes()
            self._acting_state = self._lanes = None
        return result


def lambda_returns(
    batch: Sequences, next_values: Array, blends: Array, discount: float, refunds: Any = 0.0
) -> Array:
    """[steps − 1, sequences] Targets that blend each next value with the next step's target.

    `refunds` is what each step's action lost against the best, which earlier steps do not pay for.
    """
    returns, refunds = np.empty_like(next_values), np.broadcast_to(refunds, next_values.shape)
    later = next_values[-1]
    for step in reversed(range(len(returns))):
        future = (1 - blends[step]) * next_values[step] + blends[step] * later
        returns[step] = batch.rewards[step] + discount * ~batch.terminated[step] * future
        later = returns[step] + refunds[step]
    return returns

"""sb3-contrib's RecurrentPPO with a faster way through its rollouts. The losses are its own.

RecurrentPPO cuts a minibatch at every episode start, pads the pieces to one length in Python, and
calls a whole `nn.LSTM` once a step. With short episodes, most of its time goes there. Here a
minibatch is the whole rollouts of some environments, and the state is zeroed at episode starts.
"""

from collections.abc import Generator
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from sb3_contrib.common.recurrent.type_aliases import RecurrentRolloutBufferSamples, RNNStates
from torch import Tensor, nn

from pomdp_gym.core.arrays import Array, Integers

from ..networks.memory import LSTMState, unroll


class UnrolledPolicy(RecurrentActorCriticPolicy):
    @staticmethod
    def _process_sequence(  # type: ignore[override]
        features: Tensor, lstm_states: LSTMState, episode_starts: Tensor, lstm: nn.LSTM
    ) -> tuple[Tensor, LSTMState]:
        sequences = lstm_states[0].shape[1]
        inputs = features.reshape(sequences, -1, lstm.input_size).transpose(0, 1)
        starts = episode_starts.reshape(sequences, -1).T
        outputs, state = unroll(lstm, inputs, lstm_states, starts)
        return outputs.transpose(0, 1).flatten(0, 1), state


class WholeRolloutPPO(RecurrentPPO):
    def _setup_model(self) -> None:
        super()._setup_model()
        plain: Any = self.rollout_buffer
        takes_dicts = isinstance(self.observation_space, gym.spaces.Dict)
        buffer_class: Any = _WholeDictRollouts if takes_dicts else _WholeRollouts
        self.rollout_buffer = buffer_class(
            self.n_steps,
            self.observation_space,
            self.action_space,
            plain.hidden_state_shape,
            self.device,
            gamma=self.gamma,
            gae_lambda=self.gae_lambda,
            n_envs=self.n_envs,
        )


def _whole_rollouts(buffer: Any, batch_size: int | None = None) -> Generator[Any, None, None]:
    # The long rollout of a batch of one is cut into sequences, as if a whole batch had taken it.
    length = getattr(buffer, "sequence_length", buffer.buffer_size)
    count = buffer.n_envs * buffer.buffer_size // length
    order = np.random.permutation(count)  # noqa: NPY002 (sb3 seeds the global generator)
    width = count if batch_size is None else batch_size // length
    for first in range(0, count, width):
        pieces, envs = np.divmod(order[first : first + width], buffer.n_envs)
        yield _minibatch(buffer, pieces[:, None] * length + np.arange(length), envs)


def _minibatch(buffer: Any, times: Integers, envs: Integers) -> RecurrentRolloutBufferSamples:
    """The steps at `times` [sequences, length] of `envs` [sequences]."""

    def by_sequence(steps: Any) -> Any:
        if isinstance(steps, dict):
            return {key: by_sequence(part) for key, part in steps.items()}
        return buffer.to_torch(steps[times, envs[:, None]]).flatten(0, 1)

    def at_start(*states: Array) -> tuple[Tensor, ...]:
        firsts = (steps[times[:, 0], :, envs].swapaxes(0, 1) for steps in states)
        return tuple(buffer.to_torch(first).contiguous() for first in firsts)

    returns = by_sequence(buffer.returns)
    return RecurrentRolloutBufferSamples(
        observations=by_sequence(buffer.observations),
        actions=by_sequence(buffer.actions),
        old_values=by_sequence(buffer.values),
        old_log_prob=by_sequence(buffer.log_probs),
        advantages=by_sequence(buffer.advantages),
        returns=returns,
        lstm_states=RNNStates(
            at_start(buffer.hidden_states_pi, buffer.cell_states_pi),
            at_start(buffer.hidden_states_vf, buffer.cell_states_vf),
        ),
        episode_starts=by_sequence(buffer.episode_starts),
        mask=torch.ones_like(returns),
    )


class _WholeRollouts(RecurrentRolloutBuffer):
    get = _whole_rollouts


class _WholeDictRollouts(RecurrentDictRolloutBuffer):
    get = _whole_rollouts

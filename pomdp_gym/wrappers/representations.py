"""The built-in state-update functions, as wrappers."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.utils import RecordConstructorArgs
from numpy.typing import ArrayLike

from ..memory.filters import belief_filter
from ..memory.history import History
from ..memory.latent import Encoder, Latent
from ..memory.layers import single_spaces, step_cap_of, unaltered_model
from ..memory.learned_psr import LearnedPSR
from ..memory.protocol import StateUpdate
from ..memory.psr import ExactPSR, PredictiveState
from .memory import MemoryObservation


class BeliefObservation(MemoryObservation):
    """Observe the belief: the distribution of the hidden state, given the history.

    It is exact wherever that is practical. See `pomdp_gym.memory.belief_filter` for the arguments.
    """

    def __init__(
        self, env: Any, particles: int | None = None, *, prior: ArrayLike | None = None
    ) -> None:
        update = belief_filter(unaltered_model(env), particles, prior=prior)
        listed = None if prior is None else np.asarray(prior).tolist()
        RecordConstructorArgs.__init__(self, particles=particles, prior=listed)
        super().__init__(env, update)


class HistoryObservation(MemoryObservation):
    """Observe the last few observations and actions of any environment; see `History`.

    Args:
        length: how many observations; None for the whole of a capped episode.
        actions: False leaves the actions out.
    """

    def __init__(self, env: Any, length: int | None = 4, *, actions: bool = True) -> None:
        RecordConstructorArgs.__init__(self, length=length, actions=actions)
        spaces = single_spaces(env)
        if length is None:
            if (cap := step_cap_of(env)) is None:
                raise ValueError(
                    "a whole history needs a step cap; give a length, or make the environment "
                    "with max_episode_steps"
                )
            length = cap + 1
        super().__init__(env, History(*spaces, length, actions))


class PSRObservation(MemoryObservation):
    """Observe a predictive state: the probabilities of `state_update.core_tests`.

    Args:
        psr: a `LearnedPSR` or the path of its file; by default the model's `ExactPSR`.
    """

    def __init__(
        self, env: Any, psr: PredictiveState | str | os.PathLike[str] | None = None
    ) -> None:
        if isinstance(psr, str | os.PathLike):
            psr = os.path.abspath(os.path.expanduser(psr))
        RecordConstructorArgs.__init__(self, psr=psr, _disable_deepcopy=True)
        if psr is None:
            psr = ExactPSR(unaltered_model(env))
        elif isinstance(psr, str):
            psr = LearnedPSR.load(psr)
        elif not isinstance(psr, PredictiveState):
            raise ValueError(f"psr must be a LearnedPSR, an ExactPSR or a path, not {psr!r}")
        psr.check_spaces(*single_spaces(env))
        super().__init__(env, psr)


class LatentObservation(MemoryObservation):
    """Observe the state of a learned recurrent encoder.

    Args:
        encoder: a whole state-update function, as an agent's is; or a function of the latent, the
            action and the observation, which gives the next latent. At reset it is given None for
            the first two. It must not change the latent that it is given. It may return arrays or
            tensors of any library, or tuples of those.
        readout: picks the part of the latent to observe; by default all of it, flattened.
    """

    def __init__(
        self,
        env: Any,
        encoder: Encoder | StateUpdate[Any],
        readout: Callable[[Any], Any] | None = None,
    ) -> None:
        RecordConstructorArgs.__init__(
            self, encoder=encoder, readout=readout, _disable_deepcopy=True
        )
        if not isinstance(encoder, StateUpdate):
            encoder = Latent(encoder, single_spaces(env)[0], readout)
        elif readout is not None:
            raise ValueError("a state-update function has its own features, so it takes no readout")
        super().__init__(env, encoder)

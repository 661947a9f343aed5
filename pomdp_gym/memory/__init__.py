"""State-update functions: the ways to turn history into a state."""

from .exact import ExactFilter
from .filters import belief_filter
from .history import History
from .learned_psr import LearnedPSR
from .markov import markov_check
from .particles import ParticleFilter
from .probe import belief_probe
from .protocol import BeliefFilter, ImpossibleObservationError, ParticleDepletionError, StateUpdate
from .psr import ExactPSR
from .trajectories import Trajectory, sample_episodes

__all__ = [
    "BeliefFilter",
    "ExactFilter",
    "ExactPSR",
    "History",
    "ImpossibleObservationError",
    "LearnedPSR",
    "ParticleDepletionError",
    "ParticleFilter",
    "StateUpdate",
    "Trajectory",
    "belief_filter",
    "belief_probe",
    "markov_check",
    "sample_episodes",
]

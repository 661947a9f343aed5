"""What the latent models that are fitted by gradient steps share."""

from abc import abstractmethod

from torch import Tensor

from ..coding import ActionCoder, ObservationCoder
from ..replay import Rows, Slices
from .emission import Emission
from .interface import LatentModel
from .outcomes import Outcomes
from .settings import LatentPlanSettings

# Fine control uses a small part of [−1, 1], to which a network would be slow to respond.
_ACTION_GAIN = 4.0


class NetworkModel(LatentModel):
    """A belief is a memory of `stored_size` numbers, and then the last observation's features.

    The first row of a slice is only its context: the slice's memory is that after this row.
    """

    outcomes: Outcomes
    penalty_weight = 1.0
    """Multiplies negative rewards in imagination."""
    remaining = 1.0
    """The part of the run that is still to come."""

    def __init__(
        self,
        observations: ObservationCoder,
        actions: ActionCoder,
        options: LatentPlanSettings,
        stored_size: int,
        codes: int,
    ) -> None:
        super().__init__()
        self._actions, self.options, self.stored_size = actions, options, stored_size
        self.emission = Emission(observations, codes, options.atoms)
        self.size, self.noise_size = stored_size + self.emission.size, 1 + self.emission.size

    @abstractmethod
    def beliefs(self, slices: Slices) -> Tensor:
        """The belief after each row."""

    @abstractmethod
    def losses(self, slices: Slices) -> dict[str, Tensor]:
        """The negative variational bound in its parts, and any other terms."""

    def notice(self, rows: Rows[Tensor]) -> Tensor:
        """Adapt to some more data, and return its observations' features."""
        self.outcomes.notice(rows)
        return self.emission.notice(rows.observation)

    def taken(self, actions: Tensor) -> Tensor:
        return self._actions.features(actions) if self._actions.count else _ACTION_GAIN * actions

    def bound(
        self, rows: Rows[Tensor], evidence: Tensor, probabilities: Tensor
    ) -> dict[str, Tensor]:
        """Given each later row's log-likelihood, and the probabilities of its outcomes."""
        stepped, terminated = ~rows.first[1:].flatten(), rows.terminated[1:].flatten()
        return {
            "observation": -(evidence * (stepped & ~terminated)).mean(),
            "outcome": -(self.outcomes.log_likelihood(probabilities, rows) * stepped).mean(),
        }

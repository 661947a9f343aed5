"""What a planner may be told about a problem beyond its rules."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from numpy.typing import ArrayLike

from pomdp_gym.core.arrays import Array, Floats
from pomdp_gym.core.belief import Belief
from pomdp_gym.core.checked import bounds_checked
from pomdp_gym.core.checks import check_choice
from pomdp_gym.core.dynamics import Rule

COMPILED_HINTS = ("observe", "policy", "value", "candidates", "ceiling")
SUGGESTIBLE = ("bin_width", "depth", "discount", "exploration", "regularization", "scenarios")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Hints:
    """Domain knowledge for the online planners. Every part is optional.

    Hints act on `knowledge`: a float64 row that sums up the history, which the planner carries
    along the real episode and along each simulation. Only `ceiling` is shown a state, and that is
    a simulated one. Observations are compact rows. The functions that take `rules` are compiled by
    numba, and change their array arguments in place.

    A new leaf is scored by playing `policy` to the depth limit and adding `value` there. With no
    `policy` it is scored by `value` at once, and with neither by random play.
    """

    rules: tuple[Any, ...] = ()
    """Numbers and arrays, passed first to each compiled function."""
    start: Callable[[Array], ArrayLike] | None = None
    """`(observation) -> knowledge`, in Python, at reset."""
    review: Callable[[Floats, Belief], ArrayLike] | None = None
    """`(knowledge, belief) -> knowledge`, in Python, before each search."""
    observe: Rule | None = None
    """`(rules, knowledge, action, observation)`: take in a step that did not terminate."""
    policy: Rule | None = None
    """`(rules, knowledge, stream) -> action`: a sensible action, which the mask must allow."""
    value: Rule | None = None
    """`(rules, knowledge) -> float`: a return that some policy can expect from here."""
    candidates: Rule | None = None
    """`(rules, knowledge, allowed)`: set to 0 the actions that are not worth searching."""
    ceiling: Rule | None = None
    """`(rules, state) -> float`: an upper bound on the return expected from a state, for DESPOT."""
    overshoot: Sequence[float] = (0.0,)
    """[steps] How far the best return within that many steps may exceed `ceiling`, by leaving
    costs beyond the search's depth. The last entry also stands for any more steps."""
    counts_steps: bool = False
    """If true, the planner writes the number of steps left before the cap into the last entry of
    the knowledge before each search. `observe` should then count it down."""
    settings: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """Values for the planners' settings, used where the user gives none."""

    def __post_init__(self) -> None:
        if not isinstance(self.rules, tuple):
            raise ValueError(f"rules must be a tuple of numbers and arrays, not {self.rules!r}")
        if len(self.overshoot) == 0:
            raise ValueError("overshoot must hold at least one number")
        for name in self.settings:
            check_choice("setting in hints", name, SUGGESTIBLE)
        for name in ("start", "review", *COMPILED_HINTS):
            function = getattr(self, name)
            if function is not None and not callable(function):
                raise ValueError(f"the {name} hint must be a function, not {function!r}")
            if function is not None and name in COMPILED_HINTS:
                object.__setattr__(self, name, bounds_checked(function))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


def whatever_is_seen(first: Floats, observation: Array) -> Floats:
    """With `first` bound, a `start` hint for problems that show nothing at reset."""
    return first

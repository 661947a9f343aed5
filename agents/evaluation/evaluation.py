"""Score any agent in any environment."""

import dataclasses
from contextlib import closing
from typing import Any

import numpy as np

from pomdp_gym.core.arrays import Bools, Floats, Integers
from pomdp_gym.core.checks import check_integer, check_probability
from pomdp_gym.core.loading import find_model

from ..environments import EnvSource, episode_copier, make_env
from ..foreign import agent_for
from ..progress import progress_bar
from .episodes import Episode, Runner
from .references import reference_for
from .statistics import Interval, mean_interval, rate_interval
from .values import Reference
from .workers import run_in_workers


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """The results of `evaluate`, with one entry of each array for each episode, in order."""

    discounted_returns: Floats
    returns: Floats
    lengths: Integers
    successes: Bools | None
    """None if the environment does not define success."""
    statistics: dict[str, Floats]
    """What the agent reported of its own work."""
    discount: float
    seed: int
    reference: Reference | None
    """The known values for this environment, if they were computed for these settings."""

    def summary(self) -> dict[str, Any]:
        """The means, their 95% intervals and the reference values, as JSON values."""
        figures: dict[str, Any] = {
            "episodes": len(self.returns),
            "seed": self.seed,
            "discount": self.discount,
        }
        means = {
            "discounted_return": self.discounted_returns,
            "return": self.returns,
            "length": self.lengths,
        }
        for name, values in means.items():
            figures |= {name: float(values.mean()), f"{name}_interval": mean_interval(values)}
        successes = self.successes
        return figures | {
            "success_rate": None if successes is None else float(successes.mean()),
            "success_rate_interval": None if successes is None else rate_interval(successes),
            "statistics": {name: float(values.mean()) for name, values in self.statistics.items()},
            "reference": self.reference and dataclasses.asdict(self.reference),
        }

    def __repr__(self) -> str:
        summary = self.summary()
        rows = {"episodes": f"{summary['episodes']:,}, with 95% intervals"}
        for key, title, style in (
            ("discounted_return", f"return discounted by {self.discount:g}", ".3f"),
            ("return", "undiscounted return", ".3f"),
            ("success_rate", "success", ".1%"),
            ("length", "steps", ".1f"),
        ):
            if summary[key] is not None:
                rows[title] = _with_interval(summary[key], summary[f"{key}_interval"], style)
        for name, value in summary["statistics"].items():
            rows[name.replace("_", " ")] = f"{value:,.4g}" if value < 1000 else f"{value:,.0f}"
        if self.reference is not None:
            rows |= self.reference.describe()
        width = max(map(len, rows))
        return "\n".join(f"{title:{width}}  {text}" for title, text in rows.items())


def evaluate(
    agent: Any,
    env: EnvSource,
    episodes: int = 1000,
    seed: int = 0,
    *,
    first_episode: int = 0,
    workers: int = 1,
    discount: float | None = None,
    progress: bool = False,
) -> Evaluation:
    """Run an agent, or a plain sb3 model, showing it observations only.

    An episode's seeds depend only on `seed` and its number, so agents meet the same starts, and
    results do not depend on `workers` or on how a run is split by `first_episode`.

    Args:
        workers: processes to share the episodes. Those of an environment that cannot be copied
            faithfully, or whose episodes depend on earlier ones, stay in this process.
        discount: by default the model's, or 1 for an environment that has no model.
        progress: show a bar with the time remaining, on standard error.
    """
    first = check_integer("first_episode", first_episode, 0)
    numbers = range(first, first + check_integer("episodes", episodes, 1))
    seed, workers = check_integer("seed", seed, 0), check_integer("workers", workers, 1)
    env = make_env(env)
    agent = agent_for(agent, env)
    model = find_model(env)
    usual_discount = 1.0 if model is None else model.discount
    discount = usual_discount if discount is None else check_probability("discount", discount)

    make = episode_copier(env) if workers > 1 or getattr(agent, "batched", False) else None
    runner = Runner(agent, env, seed, discount, make)
    in_workers = workers > 1 and make is not None
    running = run_in_workers(runner, numbers, workers) if in_workers else runner.run(numbers)
    scores: list[Episode] = []
    with closing(runner), progress_bar("Evaluating", len(numbers), shown=progress) as show:
        for score in running:
            scores.append(score)
            show(len(scores), "")
    scores.sort(key=lambda score: score.number)

    judged = model is None or model.dynamics.judge is not None
    judged = judged and any(score.success is not None for score in scores)
    return Evaluation(
        discounted_returns=np.array([score.discounted_return for score in scores]),
        returns=np.array([score.total_return for score in scores]),
        lengths=np.array([score.length for score in scores]),
        successes=np.array([bool(score.success) for score in scores]) if judged else None,
        statistics={
            name: np.array([score.statistics[name] for score in scores])
            for name in scores[0].statistics
            if all(name in score.statistics for score in scores)
        },
        discount=discount,
        seed=seed,
        reference=reference_for(env) if discount == usual_discount else None,
    )


def _with_interval(value: float, interval: Interval | None, style: str) -> str:
    if interval is None:
        return f"{value:{style}}"
    return f"{value:{style}}  ({interval[0]:{style}} to {interval[1]:{style}})"

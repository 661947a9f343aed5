"""Search an agent's settings with Optuna. A search is a tuning sweep that gains a row each trial.

The folder's runs are its only record, so a search resumes as any sweep does.
"""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pomdp_gym.core.checks import check_integer
from pomdp_gym.core.streams import seed_word
from pomdp_gym.extras import requires_extra

from ..catalogue import LEARNER_NAMES, find_class
from ..storage import locked
from ..user_code import parse_value
from .description import MOST_RUNS, MOST_SEEDS, Pair, parse_sweep
from .findings import Row
from .planning import Plan
from .pools import Pool
from .records import Point
from .report import write_report
from .running import Backlog, announce
from .store import BEST, INDEX, Store, write_atomically
from .trial import Job

with requires_extra("tune", "tuning"):
    import optuna
    import tomli_w
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

USUAL_SPACE = {
    "learning_rate": "3e-4..1e-2",
    "value_learning_rate": "3e-4..1e-2",
    "behaviour_learning_rate": "3e-4..1e-2",
    "entropy": "1e-4..0.1",
    "gae_lambda": "0.8..1.0",
    "td_lambda": "0.5..1.0",
    "epochs": "2..10",
    "target_period": "128..4096",
    "exploration": "0.05..1.0",
    "exploration_fraction": "0.05..0.6",
    "penalty_warmup": "0.0,0.3,0.7",
}
"""By default, a built-in learner is searched over those of these that it has."""
_DRAWS = 200
"""After this many draws of settings that have been tried, the space is taken to hold no others."""


def tune(
    fields: dict[str, Any], space: dict[str, Any], trials: int, seed: int, out: Path, pool: Pool
) -> dict[str, Any]:
    """Run the trials that a folder lacks, and write its report and the best settings.

    Args:
        fields: a sweep of one agent in one environment, with a count of seeds.
    """
    (agent,) = fields["agents"]
    check_integer("trials", trials, 1, MOST_RUNS // fields["seeds"])
    if not space and ":" not in agent["name"]:
        kind: Any = find_class(agent["name"])
        known = kind.settings_class.model_fields if agent["name"] in LEARNER_NAMES else ()
        space = {k: x for k, x in USUAL_SPACE.items() if k in known and k not in agent["settings"]}
    if not space:
        raise ValueError(f"say what to search for {agent['name']}, with --search KEY=LOW..HIGH")
    distributions = {key: _distribution(key, given) for key, given in space.items()}
    ends = [agent | {"grid": {key: _ends(each)}} for key, each in distributions.items()]
    # No sweep that counts its seeds from 0 trains on these.
    seeds = list(range(MOST_SEEDS, MOST_SEEDS + fields["seeds"]))
    checked = fields | {"agents": [agent, *ends], "seeds": seeds, "tuning": True}
    sweep = parse_sweep(checked, Path(), {})
    _portable(checked)  # What cannot be written is refused now, not after the search.
    Store(out).check_writable()
    plan = Plan(sweep, pool.remote)
    with locked(out):
        search = _Search(Backlog(plan, Store(out), pool), sweep.pairs[0], distributions, seed)
        waiting, cells = search.resume(), search.backlog.cells
        count = len(waiting) + max(trials - len(cells), 0) * len(seeds)
        search.backlog.run(search.jobs(waiting, trials), count)
        page, scores = write_report(out).page, search.scores()
        status = {"trials": len(cells), "failed": search.backlog.failures, "report": str(page)}
        if not scores:
            return status
        best = max(scores, key=scores.__getitem__)
        settings = agent["settings"] | cells[best].agent_point
        tuned = agent | {"label": "tuned", "baseline": cells[0].agent, "settings": settings}
        comparison = _portable(fields | {"agents": [agent, tuned]})
        del comparison["seeds"]
        write_atomically(out / BEST, tomli_w.dumps(comparison).encode())
    found = {"settings": settings, "score": scores[best], "untuned_score": scores.get(0)}
    return status | found | {"sweep": str(out / BEST)}


class _Search:
    """Trial 0 is the agent untuned, so that the best is never known to be worse."""

    def __init__(self, backlog: Backlog, untuned: Pair, space: dict[str, Any], seed: int) -> None:
        self.backlog, self._untuned, self._space, self._seed = backlog, untuned, space, seed
        self._scores: dict[int, float] = {}

    def resume(self) -> list[Job]:
        """Take up the folder's trials, and give their missing runs."""
        store, jobs = self.backlog.store, self._add({})
        if (store.folder / INDEX).exists():
            index = store.read_index()
            points = [cell.agent_point for cell in index.cells[1:]]
            if not (index.tuning and all(map(self._as_trial, points))):
                raise ValueError(f"{store.folder} holds another sweep or search; choose another")
            jobs += [job for point in points for job in self._add(point)]
        self.backlog.write_index()
        return jobs

    def jobs(self, waiting: list[Job], trials: int) -> Iterator[Job]:
        yield from waiting
        while len(self.backlog.cells) < trials:
            if (point := self._suggest()) is None:
                announce("Every combination of the settings has been tried.")
                return
            jobs = self._add(point)
            self.backlog.write_index()
            yield from jobs

    def scores(self) -> dict[int, float]:
        """By number, the mean return of each trial whose seeds have all finished."""
        store, references = self.backlog.store, self.backlog.plan.references
        for number, cell in enumerate(self.backlog.cells):
            if number not in self._scores and all(key in store.runs for key in cell.keys):
                runs = dict(enumerate(map(store.read, cell.keys)))
                if score := Row(cell, runs, references[cell.environment]).estimate():
                    self._scores[number] = score.mean
        return dict(sorted(self._scores.items()))

    def _add(self, point: Point) -> list[Job]:
        agent = self._untuned.agent.model_copy(update={"grid": point}).at(point)
        pair = self._untuned._replace(agent=agent, agent_point=point)
        return self.backlog.missing(self.backlog.add(pair))

    def _suggest(self) -> Point | None:
        """Optuna's choice; or a random one, if that has been tried."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        tried, scores = [cell.agent_point for cell in self.backlog.cells], self.scores()
        seed = seed_word(self._seed, f"trial {len(tried)}") % 2**31
        sampler = optuna.samplers.TPESampler(seed=seed)
        study = optuna.create_study(sampler=sampler, direction="maximize")
        # A trial that failed or still runs counts as the worst, which keeps the next away from it.
        worst = min(scores.values(), default=0.0)
        study.add_trials(self._as_trial(p, scores.get(n, worst)) for n, p in enumerate(tried) if p)
        for draw in range(1, _DRAWS):
            point = {key: _setting(x) for key, x in study.ask(self._space).params.items()}
            if point not in tried and self._as_trial(point):
                return point
            study.sampler = optuna.samplers.RandomSampler(seed + draw)
        return None

    def _as_trial(self, point: Point, score: float = 0.0) -> Any:
        """None if the point lies outside the space."""
        choices = {key for key, each in self._space.items() if hasattr(each, "choices")}
        params = {key: json.dumps(x) if key in choices else x for key, x in point.items()}
        with suppress(ValueError):
            return optuna.create_trial(params=params, distributions=self._space, value=score)
        return None


def _distribution(key: str, given: Any) -> Any:
    """Of LOW..HIGH, or of choices, which Optuna is given as JSON so that they may be lists."""
    if isinstance(given, str) and "," in given:
        given = [parse_value(each.strip()) for each in given.split(",")]
    if isinstance(given, list) and given:
        return CategoricalDistribution(list(map(json.dumps, given)))
    match list(map(parse_value, str(given).split(".."))):
        case [int() | float() as low, int() | float() as high] if low < high:
            kind: Any = IntDistribution if type(low) is type(high) is int else FloatDistribution
            return kind(low, high, log=0 < 10 * low <= high)
    raise ValueError(f"--search takes {key}=LOW..HIGH, or choices as {key}=A,B, not {given!r}")


def _ends(distribution: Any) -> list[Any]:
    """The values that show whether an agent takes all of a distribution's."""
    choices = getattr(distribution, "choices", None)
    return list(map(json.loads, choices)) if choices else [distribution.low, distribution.high]


def _setting(drawn: Any) -> Any:
    if isinstance(drawn, float):
        return float(f"{drawn:.6g}")
    return json.loads(drawn) if isinstance(drawn, str) else drawn


def _portable(value: Any) -> Any:
    """With absolute paths, since those of a sweep file start at the file."""
    if value is None:
        raise ValueError("the best settings go into a TOML file, which cannot hold None")
    if isinstance(value, dict):
        return {key: _portable(x) for key, x in value.items() if (key, x) != ("settings", {})}
    if isinstance(value, list):
        return list(map(_portable, value))
    is_path = isinstance(value, str) and "." in value and os.path.isfile(value.split(":")[0])
    return os.path.abspath(value) if is_path else value

"""How LatentPlan chooses its latent, from the spaces and from random play."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch

from ...networks.images import as_images
from ..coding import ActionCoder, ObservationCoder
from ..replay import Replay
from .categorical import MOST_LEVELS, CategoricalModel
from .grid import GridModel
from .interface import LatentModel
from .networked import NetworkModel
from .odometry import LONGEST_SIDE, MOST_TILES, count_tiles
from .settings import LatentPlanSettings

_MOST_TRANSITIONS, _MOST_PARTS, _MOST_ACTIONS = 20_000_000, 1024, 32
_MOST_IMAGINED_PARTS, _MOST_PLANNED_SYMBOLS = 64, 24
# In nats a step. Tables can be planned in far more deeply than a network can.
_HEAD_START = 0.15
# The factored belief is exact too, so its lead need only exceed the noise in fitting.
_NOISE_SHARE = 0.03
LEAST_STEPS_FOR_NETWORKS = 8000
_LEAST_AGREEMENT = 0.6


class Choice(NamedTuple):
    value: Any
    reason: str


def decide(
    options: LatentPlanSettings,
    observations: ObservationCoder,
    actions: ActionCoder,
    replay: Replay,
    steps: int,
    make: Callable[..., LatentModel],
) -> tuple[dict[str, Choice], LatentModel]:
    """Whatever the settings leave open, and the model. `make` takes a latent and settings."""
    found = {"backups": _choose_backups(replay), "clock": _choose_clock(replay)}
    choices = {name: found[name] for name in found if getattr(options, name) == "auto"}
    make = partial(make, **{name: choice.value for name, choice in choices.items()})
    if (latent := options.latent) == "auto":
        chosen, model = _choose_model(options, observations, actions, replay, steps, make)
        choices, latent = chosen | choices, chosen["latent"].value
    else:
        model = make(latent)
    if "backups" in choices and latent != "categorical":
        choices["backups"] = choose_other_backups(latent, observations, actions)
    return choices, model


def _choose_model(
    options: LatentPlanSettings,
    observations: ObservationCoder,
    actions: ActionCoder,
    replay: Replay,
    steps: int,
    make: Callable[..., LatentModel],
) -> tuple[dict[str, Choice], LatentModel]:
    unfit = unfit_for_categories(observations, actions, options.categories)
    no_map = _choose_no_map(observations, replay, options.categories)
    is_mappable = options.backups in ("auto", "real") and not unfit_for_grid(observations, actions)
    if is_mappable and (unfit or no_map):
        grid = cast(GridModel, make("grid"))
        if latent := _choose_grid(grid, replay, steps):
            return {"latent": latent}, grid
    if unfit:
        return {"latent": Choice("neural", unfit)}, make("neural")
    sizes = {"categories": no_map} if no_map else {}
    make = partial(make, **{name: choice.value for name, choice in sizes.items()})
    latent, model = choose_latent(observations, replay, steps, make)
    return {"latent": latent} | (sizes if latent.value == "categorical" else {}), model


def unfit_for_categories(
    observations: ObservationCoder, actions: ActionCoder, states: int
) -> str | None:
    """Why these spaces cannot have a categorical latent, if they cannot."""
    if not actions.count:
        return "the actions are continuous"
    if actions.count * states**2 > _MOST_TRANSITIONS:
        return f"{actions.count} actions and {states} categories need too large a table"
    if observations.row_size > _MOST_PARTS:
        return f"an observation has more than {_MOST_PARTS:,} numbers"
    return None


def unfit_for_grid(observations: ObservationCoder, actions: ActionCoder) -> str | None:
    """Why these spaces cannot have a grid latent, if they cannot."""
    if not 0 < actions.count <= _MOST_ACTIONS:
        return f"it takes at most {_MOST_ACTIONS} discrete actions"
    sides = [as_images(torch.zeros(shape), shape).shape[2:] for shape in observations.images]
    if len(sides) != 1 or max(sides[0]) > LONGEST_SIDE:
        return f"an observation must hold one image, of at most {LONGEST_SIDE} cells a side"
    return None


def _choose_grid(model: GridModel, replay: Replay, steps: int) -> Choice | None:
    """The grid latent, which it fits, if the images are views that move over a few tiles."""
    if count_tiles(model.looks(replay.rows.observation)) > MOST_TILES:
        return None
    if (agreement := model.fit(replay, steps)) < _LEAST_AGREEMENT:
        return None
    reason = "turning and shifting each view gives the next: their agreement beyond chance is"
    return Choice("grid", f"{reason} {agreement:.2f}")


def _choose_backups(replay: Replay) -> Choice:
    """For a categorical latent."""
    count = _distinct(replay)
    if count <= _MOST_PLANNED_SYMBOLS:
        return Choice("point-based", f"a plan can branch on each of the {count} observations seen")
    return Choice("real", f"the {count:,} observations seen are too many for a plan to branch on")


def _choose_no_map(observations: ObservationCoder, replay: Replay, states: int) -> Choice | None:
    """A single category, where a map would only hand the values noise to memorise."""
    if observations.images and (count := _distinct(replay)) > max(states, _MOST_PLANNED_SYMBOLS):
        return Choice(1, f"the {count:,} images seen are too many for a map of {states} states")
    return None


def choose_other_backups(
    latent: str, observations: ObservationCoder, actions: ActionCoder
) -> Choice:
    """For any latent but the categorical one."""
    if latent == "grid":
        return Choice("real", "a map cannot imagine what it has not seen")
    if latent != "neural":
        return Choice("imagined", "the belief follows Bayes' rule, so imagining cannot inflate it")
    if observations.reals or observations.images or not actions.count:
        return Choice("imagined", "real steps are too few to cover continuous values")
    return Choice("real", "a policy would exploit the errors of a recurrent filter")


def _choose_clock(replay: Replay) -> Choice:
    """For a neural latent."""
    rows = replay.rows
    times = np.arange(len(rows.first))[:, None]
    ages = times - np.maximum.accumulate(times * rows.first)
    oldest = ages == ages.max()
    if oldest.sum() > 1 and rows.terminated[oldest].all():
        return Choice(True, f"every episode that reached step {ages.max()} terminated there")
    return Choice(False, "no deadline showed in random play")


def choose_latent(
    observations: ObservationCoder, replay: Replay, steps: int, make: Callable[[str], LatentModel]
) -> tuple[Choice, LatentModel]:
    """The latent, and a model of that kind which keeps whatever it learned in the contest."""
    choice = _foregone(observations, replay, steps)
    if choice is not None:
        return choice, make(choice.value)
    models, scores = {}, {}
    for latent in ("categorical", "factored", "neural"):
        models[latent] = cast(CategoricalModel | NetworkModel, make(latent))
        scores[latent] = models[latent].fit(replay, steps)
        if scores["categorical"] > -_HEAD_START:
            break
    noise = -_NOISE_SHARE * scores["categorical"]
    leads = {"factored": min(noise, _HEAD_START), "neural": _HEAD_START}
    best = max(scores, key=lambda latent: scores[latent] - leads.get(latent, 0))
    listed = ", ".join(f"{latent} {score:.3f}" for latent, score in scores.items())
    reason = f"held-out log-likelihoods are: {listed}; a network needs a clear lead"
    return Choice(best, reason), models[best]


def _foregone(observations: ObservationCoder, replay: Replay, steps: int) -> Choice | None:
    """The choice where likelihoods would not compare, or would not tell."""
    if (actions := replay.rows.action.max() + 1) > _MOST_ACTIONS:
        return Choice("neural", f"tables would need too much data for {actions} actions")
    exact = len(observations.categories) + observations.bits
    reals = replay.rows.observation.reshape(-1, observations.row_size).T[exact:]
    if any(len(np.unique(values)) > MOST_LEVELS for values in reals):
        return Choice("neural", "some numbers of the observation vary continuously")
    if len(reals):
        return Choice("categorical", "each number of the observation takes only a few values")
    if exact > _MOST_IMAGINED_PARTS:
        return Choice("categorical", f"a network would imagine its {exact} parts too poorly")
    if steps < LEAST_STEPS_FOR_NETWORKS:
        return Choice("categorical", f"{steps:,} steps of random play are too few for a network")
    return None


def _distinct(replay: Replay) -> int:
    rows = replay.rows.observation
    return len({row.tobytes() for row in rows.reshape(-1, rows.shape[-1])})

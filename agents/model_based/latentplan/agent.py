"""The LatentPlan agent: explore, fit a latent model, plan in it, and collect more."""

import logging
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from pomdp_gym.core.checks import check_flag
from pomdp_gym.core.loading import find_model
from pomdp_gym.core.tabular import TabularModel
from pomdp_gym.memory.layers import REWARD_WRAPPERS, changing_wrapper, exact_problem, step_cap_of

from ...environments import EnvSource, batch_width
from ...learners import weights
from ...learners.trainable import Monitor
from ...storage import Manifest
from ..agent import ModelBased
from .categorical import CategoricalModel
from .cem import CEM, CEMBudget, ContinuousCEM, DiscreteCEM
from .choice import (
    LEAST_STEPS_FOR_NETWORKS,
    Choice,
    choose_latent,
    choose_other_backups,
    decide,
    unfit_for_categories,
    unfit_for_grid,
)
from .encoder import Encoder
from .exploration import Explorer, Scout
from .factored import FactoredLatentModel
from .grid import GridModel
from .imagined import ImaginedChoices, ImaginedControl
from .interface import LatentModel
from .neural import NeuralModel
from .point_based import PointBasedValues
from .replayed import ReplayedBehaviour
from .route_values import RoutedModel, RouteValues
from .routes import RoutedCategoricalModel
from .settings import LatentPlanSettings
from .tabular import TrueModel
from .values import Behaviour

# Planning in full at every step of training would cost far more than all the learning.
_COLLECTING = CEMBudget(horizon=1, candidates=6, iterations=1, samples=4)
_UPDATES_FOR_NEW_STATES = 200
_SCOUTS = 0.8
_CHOICES = "choices.txt"
_DEFAULT_CAP = 1000
_REMOVED_SETTINGS = "longest_repeat", "value_weight_decay"
_RANDOM_STEPS, _RANDOM_STEPS_WITH_IMAGES = (1000, 20_000), 4000


class LatentPlan(ModelBased[LatentPlanSettings]):
    """Learns a latent model of an unknown POMDP, and plans in it with the cross-entropy method."""

    name = "latentplan"
    settings_class = LatentPlanSettings
    batched = True

    def build(self) -> None:
        self.choices: list[str] = []
        self._has_previewed = False
        latent, spaces = self.options.latent, (self.observations, self.actions)
        unfit = unfit_for_categories(*spaces, self.options.categories)
        no_grid = unfit_for_grid(*spaces)
        if why := {"categorical": unfit, "grid": no_grid}.get(latent):
            raise ValueError(f'latent="{latent}" does not fit, since {why}')
        if unfit and no_grid and latent == "auto":
            self._settle("latent", Choice("neural", unfit))
        self._assemble(self._make_model(self.options.latent))

    @property
    def plan(self) -> bool:
        """Whether to plan, or to act on the policy alone. It can be changed after training."""
        return bool(self.settings["plan"])

    @plan.setter
    def plan(self, value: bool) -> None:
        self.settings = self.settings | {"plan": check_flag("plan", value)}

    @property
    def budget(self) -> CEMBudget:
        """The planner's horizon, candidates, iterations and samples. They too can be changed."""
        return CEMBudget(*(self.settings[name] for name in CEMBudget._fields))

    @budget.setter
    def budget(self, value: Sequence[int]) -> None:
        sizes = CEMBudget(*value)._asdict()
        self.options = self.options.checked(self.name, dict(self.options) | sizes)
        self.settings = self.settings | {name: getattr(self.options, name) for name in sizes}

    @property
    def random_steps(self) -> int:
        run, (least, most) = self._target_steps, _RANDOM_STEPS
        most = _RANDOM_STEPS_WITH_IMAGES if self.observations.images else most
        if self._starts_early:
            most = min(most, LEAST_STEPS_FOR_NETWORKS)
        usual = min(max(run // 5, min(run // 2, least)), most)
        return usual if self.options.random_steps is None else self.options.random_steps

    @property
    def planned_share(self) -> float:
        """The share of the actions in training that the planner chose."""
        planned, chosen = self.networks.get_buffer("planned").tolist()
        return float(planned / max(chosen, 1))

    @property
    def encoder(self) -> Encoder:
        """The filter, for `LatentObservation`, `markov_check` and `belief_probe`."""
        return Encoder(self.model, self.observations, self.actions)

    def tabular_model(self) -> TabularModel:
        """The learned categorical model, to solve, run or save like any other.

        A `Discrete` observation of up to 256 values keeps its numbers. Otherwise the model has the
        256 commonest observations, numbered from the commonest.
        """
        model = self._categorical()
        # Only the names are read from the environment's own model, if that still gives them.
        named = None if changing_wrapper(self.env, REWARD_WRAPPERS) else find_model(self.env)
        own_numbers = named and len(model.symbols) == self.observations.symbols
        return TabularModel(
            model.as_tables(self.options.reward_scale),
            name="learned by LatentPlan",
            discount=self.options.discount,
            max_steps=step_cap_of(self.env) or _DEFAULT_CAP,
            action_names=named.action_names if named else None,
            observation_names=named.observation_names if named and own_numbers else None,
        )

    @torch.no_grad()
    def plot_latent(self, path: str | PathLike[str], seed: int = 0) -> None:
        """Draw a categorical latent's states, or a grid latent's map, with an episode's plans."""
        from .picture import draw

        model = self.model if isinstance(self.model, GridModel) else self._categorical()
        player, beliefs = self.fork(), []
        player.reset(seed)
        observation = self.env.reset(seed=seed)[0]
        for _ in range(_DEFAULT_CAP):
            observation, _, *endings, _ = self.env.step(player.act(observation))
            beliefs.append(cast(Tensor, player._episode.latents))
            if any(endings):
                break
        draw(model, self.behaviour, beliefs, Path(path))

    def observe(
        self,
        latents: Tensor,
        actions: Tensor,
        rows: Tensor,
        first: Tensor,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        return self.model.observe(latents, actions, rows, first)

    def choose(self, latents: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        if not self._searches:
            return self.behaviour.policy(self.model.features(latents), masks)
        # With fixed noise the action depends on the belief alone, so equal ones share a search.
        planner = self._planner(self.budget, self.seed_for("plans"))
        if masks is not None:
            return planner.actions(latents, masks)
        distinct, index = torch.unique(latents, dim=0, return_inverse=True)
        return planner.actions(distinct)[index]

    def train(self, steps: int, monitor: Monitor) -> None:
        lanes = batch_width(self.env, self.options.envs)
        self._explorer = Explorer(self.actions, self.options.envs, lanes)
        self._scout = Scout(self.actions.count, lanes)
        self.behaviour.imagined = None
        try:
            super().train(steps, monitor)
        finally:
            self.model.optimism = 0.0

    def explore(self, latents: Tensor, first: Tensor) -> Tensor:
        scouts = self._explorer.scouts(_SCOUTS * (1 - self.penalty_weight))
        features, ready = self.model.features(latents), self.steps >= self.random_steps
        leaning = self.behaviour.sample(features).cpu() if ready else None
        exploring, actions = self._explorer.step(first, leaning, self.options.random_share)
        if scouts.any() and (scouted := self._scout.step(self.replay.rows)) is not None:
            exploring, actions = exploring | scouts, torch.where(scouts, scouted, actions)
        greedy, plans = ~exploring, self._searches
        if greedy.any() and plans:
            actions[greedy] = self._planner(_COLLECTING, None).actions(latents[greedy]).cpu()
        elif greedy.any():
            actions[greedy] = self.behaviour.policy(features[greedy]).cpu()
        counts = self.networks.get_buffer("planned")
        counts += counts.new_tensor([int(greedy.sum()) * plans, len(greedy)])
        return actions

    def update(self, latents: Tensor) -> Tensor:
        chosen = "auto" in (self.options.latent, self.options.backups, self.options.clock)
        if self.options.latent == "auto" and not self._preview():
            return latents
        if chosen:
            self._choose()
        self.model.optimism = 1 - self.penalty_weight
        count = self.options.value_updates or (2 if self.options.latent == "factored" else 1)
        losses, replaced = self.model.update(self.replay, self.steps, self.remaining)
        if "states" in losses:
            states, score = losses["states"], -losses["model"]
            self._say(f"step {self.steps:,}: {states} states, held-out log-likelihood {score:.3f}")
        if chosen or replaced:
            self.behaviour.imagined, latents = None, self.refilter(0)
            count += _UPDATES_FOR_NEW_STATES * (replaced and self.options.backups == "imagined")
        self.losses |= losses | self.behaviour.update(self.model, self.replay, count)
        return latents

    def save_files(self, folder: Path) -> None:
        (folder / _CHOICES).write_text("".join(f"{line}\n" for line in self.choices), "utf-8")
        super().save_files(folder)

    @classmethod
    def restore(cls, folder: Path, manifest: Manifest, env: EnvSource | None) -> Self:
        for name in _REMOVED_SETTINGS:
            manifest.settings.pop(name, None)
        if manifest.version == 1 and manifest.settings["latent"] == "categorical":
            # Its belief had room for each pair of an observation and a category.
            with weights.reading(folder):
                symbols = len(weights.load_tensors(folder / weights.WEIGHTS)["model.openings"])
            manifest.settings["categories"] *= symbols
        return super().restore(folder, manifest, env)

    def load_files(self, folder: Path, steps: int) -> None:
        if (folder / _CHOICES).exists():
            self.choices = (folder / _CHOICES).read_text("utf-8").splitlines()
        super().load_files(folder, steps)

    @property
    def _searches(self) -> bool:
        """Routes and point-based values have looked further ahead than CEM can afford to."""
        return self.plan and self.model.searchable and self.options.backups != "point-based"

    @property
    def _starts_early(self) -> bool:
        """Whether the latent is, or may yet be, a neural one with real backups.

        Those need good play to learn from, and are slow to unlearn a long stretch of random play.
        """
        latent, backups = self.options.latent, self.options.backups
        if backups == "auto":
            backups = choose_other_backups("neural", self.observations, self.actions).value
        is_possible = latent == "neural" or (latent == "auto" and not self._has_previewed)
        return is_possible and backups == "real"

    def _preview(self) -> bool:
        """Choose the neural latent if it already leads. Return whether random play is over."""
        self._has_previewed = True
        if self.steps < self.random_steps:
            with torch.random.fork_rng([]):
                found, _ = choose_latent(
                    self.observations, self.replay, self.steps, self._make_model
                )
            if found.value == "neural":
                self._settle("latent", found)
        return self.steps >= self.random_steps

    def _categorical(self) -> CategoricalModel:
        if not isinstance(self.model, CategoricalModel):
            raise ValueError(
                f'only latent="categorical" has learned tables, not "{self.options.latent}"'
            )
        return self.model

    def _choose(self) -> None:
        spaces = self.observations, self.actions
        choices, model = decide(self.options, *spaces, self.replay, self.steps, self._make_model)
        for name, choice in choices.items():
            self._settle(name, choice)
        self._assemble(model)
        self.replay.resize_memories(self.stored_size)

    def _settle(self, name: str, choice: Choice) -> None:
        self.options = self.options.model_copy(update={name: choice.value})
        self.settings = self.settings | {name: choice.value}
        self._say(f"{name}={choice.value!r}, since {choice.reason}")

    def _say(self, line: str) -> None:
        self.choices = [*self.choices, line]
        logging.getLogger(__name__).info("LatentPlan: %s", line)

    def _assemble(self, model: LatentModel) -> None:
        self.model, self.behaviour = model, self._make_behaviour(model)
        self.latent_size, self.stored_size = model.size, model.stored_size
        self.networks = nn.ModuleDict({"model": model, "behaviour": self.behaviour})
        self.networks.register_buffer("planned", torch.zeros(2, dtype=torch.long))
        self.networks.to(self.device)
        self.optimizers = [*self.behaviour.optimizers, *model.optimizers]

    def _planner(self, budget: CEMBudget, seed: int | None) -> CEM[Any]:
        kind: type[CEM[Any]] = DiscreteCEM if self.actions.count else ContinuousCEM
        return kind(self.model, self.behaviour, budget, seed, self.options.caution)

    def _make_behaviour(self, model: LatentModel) -> Behaviour:
        given, backups = (self.actions, self.options), self.options.backups
        if isinstance(model, RoutedModel) and backups in ("auto", "real"):
            return RouteValues(model, *given)
        if isinstance(model, CategoricalModel) and backups != "imagined":
            return PointBasedValues(model.size, *given)
        if backups in ("auto", "imagined") and model.searchable:
            return (ImaginedChoices if self.actions.count else ImaginedControl)(model.size, *given)
        if backups == "real" and self.actions.count and self.options.latent != "true":
            return ReplayedBehaviour(model.size, *given)
        raise ValueError(f'backups="{backups}" does not go with this latent and these actions')

    def _make_model(self, latent: str, **changed: Any) -> LatentModel:
        """Until the latent is chosen, a categorical one of a single state stands in for it."""
        options = self.options.model_copy(update=changed)
        if latent == "grid":
            return GridModel(self.observations, self.actions.count, options.routes)
        if latent in ("neural", "factored"):
            kind = NeuralModel if latent == "neural" else FactoredLatentModel
            return kind(self.observations, self.actions, options).to(self.device)
        if latent == "true":
            if options.reward_scale != 1 or options.novelty:
                raise ValueError('latent="true" takes no reward_scale or novelty')
            return TrueModel(exact_problem(self.env, 'latent="true"')[0])
        sizes = self.observations, self.actions.count, options.categories
        return (
            RoutedCategoricalModel(*sizes, options.routes)
            if options.backups == "real"
            else CategoricalModel(*sizes)
        )

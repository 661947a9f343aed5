"""The LatentPlan agent: explore, fit a latent model, plan in it, and collect more."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch import Tensor, nn

from pomdp_gym.core.checks import check_flag
from pomdp_gym.core.loading import find_model
from pomdp_gym.core.tabular import TabularModel
from pomdp_gym.memory.layers import REWARD_WRAPPERS, changing_wrapper, exact_problem, step_cap_of

from ...environments import batch_width
from ...learners.trainable import Monitor
from ..agent import ModelBased
from .categorical import CategoricalModel
from .cem import CEM, CEMBudget, ContinuousCEM, DiscreteCEM
from .encoder import Encoder
from .exploration import Explorer
from .factored import FactoredLatentModel
from .imagined import ImaginedChoices, ImaginedControl
from .interface import LatentModel
from .neural import NeuralModel
from .replayed import ReplayedBehaviour
from .settings import LatentPlanSettings
from .tabular import TrueModel
from .values import Behaviour

# Planning in full at every step of training would cost far more than all the learning.
_COLLECTING = CEMBudget(horizon=1, candidates=6, iterations=1, samples=4)
_UPDATES_FOR_NEW_STATES = 200
_MOST_TABLE_ENTRIES = 20_000_000
_DEFAULT_CAP = 1000


class LatentPlan(ModelBased[LatentPlanSettings]):
    """Learns a latent model of an unknown POMDP, and plans in it with the cross-entropy method."""

    name = "latentplan"
    settings_class = LatentPlanSettings
    batched = True

    def build(self) -> None:
        self.model = self._make_model()
        self.latent_size, self.stored_size = self.model.size, self.model.stored_size
        self.behaviour = self._behaviour_class()(self.model.size, self.actions, self.options)
        self.networks = nn.ModuleDict({"model": self.model, "behaviour": self.behaviour})
        self.networks.register_buffer("planned", torch.zeros(2, dtype=torch.long))
        self.optimizers = [self.behaviour.optimizer, *self.model.optimizers]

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
    def planned_share(self) -> float:
        """The share of the actions in training that the planner chose."""
        planned, chosen = self.networks.get_buffer("planned").tolist()
        return float(planned / max(chosen, 1))

    @property
    def encoder(self) -> Encoder:
        """The filter, for `LatentObservation`, `markov_check` and `belief_probe`."""
        return Encoder(self.model, self.observations, self.actions)

    def tabular_model(self) -> TabularModel:
        """The learned categorical model, to solve, run or save like any other."""
        if self.options.latent != "categorical":
            raise ValueError(
                f'only latent="categorical" has learned tables, not "{self.options.latent}"'
            )
        # Only the names are read from the environment's own model, if that still gives them.
        named = None if changing_wrapper(self.env, REWARD_WRAPPERS) else find_model(self.env)
        return TabularModel(
            cast(CategoricalModel, self.model).as_tables(self.options.reward_scale),
            name="learned by LatentPlan",
            discount=self.options.discount,
            max_steps=step_cap_of(self.env) or _DEFAULT_CAP,
            action_names=named.action_names if named else None,
            observation_names=named.observation_names if named else None,
        )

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
        if not self.plan:
            return self.behaviour.policy(self.model.features(latents), masks)
        # With fixed noise the action depends on the belief alone, so equal ones share a search.
        planner = self._planner(self.budget, self.seed_for("plans"))
        if masks is not None:
            return planner.actions(latents, masks)
        distinct, index = torch.unique(latents, dim=0, return_inverse=True)
        return planner.actions(distinct)[index]

    def train(self, steps: int, monitor: Monitor) -> None:
        lanes = batch_width(self.env, self.options.envs)
        self._explorer = Explorer(self.actions, self.options, lanes)
        self.behaviour.imagined = None
        try:
            super().train(steps, monitor)
        finally:
            self.model.penalty_weight = 1.0

    def explore(self, latents: Tensor, first: Tensor) -> Tensor:
        features = self.model.features(latents)
        ready = self.steps >= self.options.random_steps
        leaning = self.behaviour.sample(features).cpu() if ready else None
        exploring, actions = self._explorer.step(first, leaning)
        greedy = ~exploring
        if greedy.any() and self.plan:
            actions[greedy] = self._planner(_COLLECTING, None).actions(latents[greedy]).cpu()
        elif greedy.any():
            actions[greedy] = self.behaviour.policy(features[greedy]).cpu()
        counts = self.networks.get_buffer("planned")
        counts += counts.new_tensor([int(greedy.sum()) * self.plan, len(greedy)])
        return actions

    def update(self, latents: Tensor) -> Tensor:
        self.model.penalty_weight, count = self.penalty_weight, self.options.value_updates
        losses, replaced = self.model.update(self.replay, self.steps, self.remaining)
        if replaced:
            self.behaviour.imagined, count = None, count + _UPDATES_FOR_NEW_STATES
            ages = self.replay.rows.first[::-1].argmax(0)
            latents = self.refilter(self.replay.length - 1 - int(ages.max()))
        self.losses |= losses | self.behaviour.update(self.model, self.replay, count)
        return latents

    def _planner(self, budget: CEMBudget, seed: int | None) -> CEM[Any]:
        kind: type[CEM[Any]] = DiscreteCEM if self.actions.count else ContinuousCEM
        return kind(self.model, self.behaviour, budget, seed, self.options.caution)

    def _behaviour_class(self) -> type[Behaviour]:
        if self.options.backups == "imagined":
            return ImaginedChoices if self.actions.count else ImaginedControl
        if not self.actions.count or self.options.latent not in ("neural", "factored"):
            raise ValueError(
                'backups="real" needs discrete actions, and a neural or factored latent'
            )
        return ReplayedBehaviour

    def _make_model(self) -> LatentModel:
        options, symbols, actions = self.options, self.observations.symbols, self.actions.count
        if options.latent == "neural":
            return NeuralModel(self.observations, self.actions, options)
        if options.latent == "factored":
            return FactoredLatentModel(self.observations, self.actions, options)
        if options.latent == "true":
            if options.reward_scale != 1 or options.novelty:
                raise ValueError('latent="true" takes no reward_scale or novelty')
            return TrueModel(exact_problem(self.env, 'latent="true"')[0])
        if (
            not symbols
            or not actions
            or actions * (symbols * options.categories) ** 2 > _MOST_TABLE_ENTRIES
        ):
            raise ValueError(
                'latent="categorical" needs a few Discrete observations and actions, '
                f"not {self.env.observation_space} and {self.env.action_space}"
            )
        return CategoricalModel(symbols, actions, options.categories)

"""The LatentPlan agent: explore, fit a latent model, plan in it, and collect more."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pomdp_gym.core.checks import check_flag
from pomdp_gym.core.tabular import TabularModel
from pomdp_gym.memory.layers import step_cap_of, unaltered_model

from ...learners.monitor import Monitor
from ..agent import ModelBased
from ..layers import follow, weigh_penalties
from ..replay import Slices
from .categorical import CategoricalModel
from .cem import Budget, ContinuousSearch, DiscreteSearch, Search
from .encoder import Encoder
from .exploration import Explorer
from .factored import FactoredModel
from .imagined import ImaginedBehaviour, ImaginedChoices, ImaginedControl
from .interface import LatentModel
from .networked import NetworkModel
from .neural import NeuralModel
from .replayed import ReplayedBehaviour
from .settings import LatentPlanSettings
from .tabular import TrueModel
from .values import Behaviour, DiscreteBehaviour

# Planning in full at every step of training would cost far more than all the learning.
_COLLECTING = Budget(horizon=1, candidates=6, iterations=1, samples=4)
_BELIEFS_PER_UPDATE = 128
_UPDATES_AFTER_A_FIT = 200
_MOST_TABLE_ENTRIES = 20_000_000
_LONGEST_GRADIENT = 1.0
_DEFAULT_CAP = 1000
# The agent uses a running average of the fitted weights, which moves at this rate.
_AVERAGING = 0.02
_EARLY_AVERAGING = 10.0


class LatentPlan(ModelBased[LatentPlanSettings]):
    """Learns a latent model of an unknown POMDP, and plans in it with the cross-entropy method."""

    name = "latentplan"
    settings_class = LatentPlanSettings
    batched = True

    def build(self) -> None:
        options = self.options
        self.model = self._make_model()
        self.behaviour = self._make_behaviour()
        self.networks = nn.ModuleDict({"model": self.model, "behaviour": self.behaviour})
        self.networks.register_buffer("planned", torch.zeros(2, dtype=torch.long))
        self.networks.register_buffer("updates", torch.tensor(0))
        self.optimizers = [_optimizer(self.behaviour, options.value_weight_decay)]
        if isinstance(self.model, NetworkModel):
            self.networks["fitted"] = self.fitted = copy.deepcopy(self.model)
            self.model.requires_grad_(False)
            self.optimizers.append(_optimizer(self.fitted, options.weight_decay))

    @property
    def plan(self) -> bool:
        """Whether to plan, or to act on the policy alone. It can be changed after training."""
        return bool(self.settings["plan"])

    @plan.setter
    def plan(self, value: bool) -> None:
        self.settings = self.settings | {"plan": check_flag("plan", value)}

    @property
    def budget(self) -> Budget:
        """The planner's horizon, candidates, iterations and samples. They too can be changed."""
        return Budget(*(self.settings[name] for name in Budget._fields))

    @budget.setter
    def budget(self, value: Sequence[int]) -> None:
        sizes = Budget(*value)._asdict()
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
        if not isinstance(self.model, CategoricalModel):
            raise ValueError(
                f'only latent="categorical" has learned tables, not "{self.options.latent}"'
            )
        return TabularModel(
            self.model.as_tables(self.options.reward_scale),
            name="learned by LatentPlan",
            discount=self.options.discount,
            max_steps=step_cap_of(self.env) or _DEFAULT_CAP,
        )

    @property
    def stored_size(self) -> int:
        return self.model.stored_size if isinstance(self.model, NetworkModel) else 0

    def observe(
        self,
        latents: Tensor | None,
        actions: Tensor,
        rows: Tensor,
        first: Tensor,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        beliefs = rows.new_zeros(len(rows), self.model.size) if latents is None else latents
        return self.model.observe(beliefs, actions, rows, first)

    def choose(self, latents: Tensor, masks: Tensor | None, generator: torch.Generator) -> Tensor:
        if not self.plan:
            features = self.model.features(latents)
            if masks is None or not isinstance(self.behaviour, DiscreteBehaviour):
                return self.behaviour.policy(features)
            return self.behaviour.preferences(features).masked_fill(~masks, -torch.inf).argmax(-1)
        # With fixed noise the action depends on the belief alone, so equal ones share a search.
        search = self._search(self.budget, torch.Generator().manual_seed(self.seed_for("plans")))
        if masks is not None:
            return search.actions(latents, masks)
        distinct, index = torch.unique(latents, dim=0, return_inverse=True)
        return search.actions(distinct)[index]

    def train(self, steps: int, monitor: Monitor) -> None:
        options = self.options
        self._explorer = Explorer(
            self.actions, options.envs, options.exploration, options.longest_repeat
        )
        self._imagined: Tensor | None = None
        try:
            super().train(steps, monitor)
        finally:
            if isinstance(self.model, NetworkModel):
                self.model.penalty_weight = 1.0

    def explore(self, latents: Tensor, first: Tensor) -> Tensor:
        features = self.model.features(latents)
        ready = self.steps >= self.options.random_steps
        leaning = self.behaviour.stray(features) if ready else None
        exploring, actions = self._explorer.step(first, leaning)
        greedy = ~exploring
        if greedy.any() and self.plan:
            actions[greedy] = self._search(_COLLECTING, None).actions(latents[greedy])
        elif greedy.any():
            actions[greedy] = self.behaviour.policy(features[greedy])
        counts = [int(greedy.sum()) * self.plan, len(greedy)]
        self.networks.get_buffer("planned").add_(torch.from_numpy(np.array(counts)))
        return actions

    def improve(self, updates: int, latents: Tensor) -> Tensor:
        if not updates:
            return latents
        self.anneal(self.options.value_learning_rate, self.options.learning_rate)
        if isinstance(self.model, NetworkModel):
            self.model.penalty_weight, self.fitted.remaining = self.penalty_weight, self.remaining
            for _ in range(updates):
                self._improve_networks(self.model)
            return latents
        updates *= self.options.value_updates
        if isinstance(self.model, CategoricalModel) and self.model.is_stale(self.steps):
            self.losses["model"] = -self.model.fit(self.replay.rows, self.steps)
            self._imagined, updates = None, updates + _UPDATES_AFTER_A_FIT
            latents = self._refiltered()
        self._improve_in_imagination(self._openings(), updates)
        return latents

    def _improve_networks(self, model: NetworkModel) -> None:
        slices = self._sample()
        self._improve_model(model, slices)
        if isinstance(self.behaviour, ReplayedBehaviour):
            for update in range(self.options.value_updates):
                slices = self._sample() if update else slices
                features = model.features(self._beliefs(model, slices))
                paid = weigh_penalties(slices.rows.reward, self.penalty_weight)
                rows = slices.rows._replace(reward=paid)
                self.descend(self.optimizers[0], self.behaviour.losses(features, rows))
                self.behaviour.settle()
        else:
            beliefs, alive = self._beliefs(model, slices), ~slices.rows.terminated
            seeds = beliefs[alive] if alive.any() else beliefs[0]
            self._improve_in_imagination(seeds, self.options.value_updates)

    def _sample(self) -> Slices:
        return self.replay.sample(self.options.batch_size, self.options.slice_length)

    def _improve_model(self, model: NetworkModel, slices: Slices) -> None:
        updates = self.networks.get_buffer("updates").add_(1).item()
        if updates == 1:
            rows = self.replay.rows
            self.fitted.emission.find_atoms(rows.observation[~rows.first & ~rows.terminated])
        self.descend(self.optimizers[1], self.fitted.losses(slices))
        follow(model, self.fitted, max(_AVERAGING, min(_EARLY_AVERAGING / updates, 1)))

    @torch.no_grad()
    def _beliefs(self, model: NetworkModel, slices: Slices) -> Tensor:
        beliefs = model.beliefs(slices)
        self.replay.refresh(slices, beliefs)
        return beliefs

    def _improve_in_imagination(self, seeds: Tensor, updates: int) -> None:
        assert isinstance(self.behaviour, ImaginedBehaviour)
        for _ in range(updates):
            drawn = seeds[torch.randint(len(seeds), (_BELIEFS_PER_UPDATE,))]
            if self._imagined is not None:
                drawn = self.behaviour.wander(self.model, self._imagined, drawn)
            self._imagined = drawn
            self.descend(self.optimizers[0], self.behaviour.losses(self.model, drawn))
            self.behaviour.settle()

    def _openings(self) -> Tensor:
        """Beliefs at the start of some real episodes."""
        rows = self.replay.rows
        times, lanes = np.nonzero(rows.first)
        if not len(times):
            times = lanes = np.zeros(1, np.int64)
        chosen = torch.randint(len(times), (_BELIEFS_PER_UPDATE,)).numpy()
        seen, taken = (
            torch.from_numpy(each[times[chosen], lanes[chosen]])
            for each in (rows.observation, rows.action)
        )
        return self.observe(None, taken, seen, seen.new_ones(len(seen), dtype=torch.bool))

    def _refiltered(self) -> Tensor:
        ages = self.replay.rows.first[::-1].argmax(0)
        latents = self.replayed(self.replay.length - 1 - int(ages.max()))
        assert latents is not None
        return latents

    def _search(self, budget: Budget, generator: torch.Generator | None) -> Search[Any]:
        kind: type[Search[Any]] = DiscreteSearch if self.actions.count else ContinuousSearch
        return kind(self.model, self.behaviour, budget, generator, self.options.caution)

    def _make_behaviour(self) -> Behaviour:
        options = self.options
        arguments = self.model.size, options.width, self.actions, options.discount
        if options.backups == "imagined":
            return (ImaginedChoices if self.actions.count else ImaginedControl)(*arguments)
        if not self.actions.count or not isinstance(self.model, NetworkModel):
            raise ValueError(
                'backups="real" needs discrete actions, and a neural or factored latent'
            )
        return ReplayedBehaviour(*arguments)

    def _make_model(self) -> LatentModel:
        options, symbols, actions = self.options, self.observations.symbols, self.actions.count
        if options.latent == "neural":
            return NeuralModel(self.observations, self.actions, options)
        if options.latent == "factored":
            return FactoredModel(self.observations, self.actions, options)
        if options.latent == "true":
            if options.reward_scale != 1 or options.novelty:
                raise ValueError('latent="true" takes no reward_scale or novelty')
            return TrueModel(unaltered_model(self.env))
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


def _optimizer(network: nn.Module, weight_decay: float) -> torch.optim.Optimizer:
    learned = [each for each in network.parameters() if each.requires_grad]
    return _ClippedAdam(learned, weight_decay=weight_decay, betas=(0.9, 0.99), fused=True)


class _ClippedAdam(torch.optim.AdamW):
    def step(self, closure: Any = None) -> Any:
        nn.utils.clip_grad_norm_(self.param_groups[0]["params"], _LONGEST_GRADIENT, foreach=True)
        return super().step(closure)

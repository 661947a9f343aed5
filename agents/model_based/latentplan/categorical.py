"""The categorical latent model: a small POMDP, fitted by EM, with an exact posterior."""

from typing import Any

import numpy as np
import torch

from pomdp_gym.core.arrays import Array, Floats, Integers
from pomdp_gym.core.tables import Tables
from pomdp_gym.estimation import em, penalized

from ..replay import Replay, Rows
from .tabular import TabularBeliefs

_MOST_REWARDS = 16
_REFIT_GROWTH = 1.25
_SEARCH_GROWTH = 1.9
_NEGLIGIBLE = 1e-7


class CategoricalModel(TabularBeliefs):
    def __init__(self, observations: int, actions: int, most_states: int) -> None:
        super().__init__()
        self.size = observations * most_states
        self._sizes = observations, actions
        self._most_states = most_states
        self._fitted_at = self._searched_at = 0
        self.adopt(em.uniform(1, observations, actions, 2), np.zeros(2), np.ones(observations))

    def update(self, replay: Replay, steps: int, remaining: float) -> tuple[dict[str, float], bool]:
        if steps < _REFIT_GROWTH * self._fitted_at:
            return {}, False
        return {"model": -self.fit(replay.rows, steps)}, True

    def fit(self, rows: Rows[Array], steps: int) -> float:
        """Fit all the data, and return its log-likelihood for each row."""
        episodes, observations, rewards = _as_steps(rows)
        # The tables may depend on the last observation, which leaves the latent what that lacks.
        samples = {
            contexts: em.Sample(
                episodes, np.roll(observations, 1) % contexts, start_context=observations
            )
            for contexts in (1, self._sizes[0])
        }
        fits = []
        if self._fitted_at and len(rewards) == len(self._rewards):
            fits.append(penalized.refine(samples[len(self.fitted.sensor)], self.fitted))
        if not fits or steps >= _SEARCH_GROWTH * self._searched_at:
            rng = np.random.default_rng(int(torch.randint(2**62, ())))
            for contexts, sample in samples.items():
                single = em.uniform(contexts, *self._sizes, len(rewards))
                fresh = penalized.grow(sample, single, self._most_states, rng)
                # On a tie the old fit stays, since the values were learned for its states.
                fits.append(fresh._replace(score=fresh.score - 1))
            self._searched_at = steps
        best = max(fits, key=lambda fit: fit.score)
        sample = samples[len(best.parameters.sensor)]
        best = penalized.prune(sample, best)
        openings = np.bincount(observations[episodes.first], minlength=self._sizes[0])
        cautious = penalized.with_cautious_sensor(sample, best.parameters)
        self.adopt(cautious, rewards, openings.astype(float))
        self._fitted_at = steps
        return best.log_likelihood / len(episodes.first)

    def as_tables(self, reward_scale: float = 1.0) -> Tables:
        """A state is the latent alone where that suffices, and else (last observation, latent)."""
        model, (observations, actions) = self.fitted, self._sizes
        latents = model.states
        # Outcomes alternate between going on and terminating.
        going_on, ending = (model.outcome[..., kind::2] for kind in (0, 1))
        rewards = self._rewards / reward_scale
        start = self._openings[:, None] / self._openings.sum() * model.start
        onward = going_on.sum(-1)[..., None] * model.transition
        if len(model.sensor) == 1 and np.count_nonzero(self._openings) == 1:
            opening = self._openings.argmax()
            start, first = start[opening], np.full(latents, opening)
            sensor, stride = model.sensor[0].reshape(-1, observations), latents
        else:
            joint = onward[:, :, :, None, :] * model.sensor.transpose(0, 1, 3, 2)[:, :, None]
            onward = np.broadcast_to(joint, (observations, *joint.shape[1:]))
            onward = onward.reshape(observations, actions, latents, -1)
            first = np.arange(observations).repeat(latents)
            sensor, stride = np.eye(observations)[first], 0
        # The last column is the episode's end.
        shape = (*onward.shape[:3], 1)
        probabilities = np.concatenate(
            [onward, np.broadcast_to(ending.sum(-1)[..., None], shape)], -1
        )
        probabilities[probabilities < _NEGLIGIBLE] = 0
        context, action, latent, column = np.indices(probabilities.shape)
        state, ends = context * latents + latent, column == len(first)
        next_state = np.where(ends, state, column)
        return Tables.from_outcomes(
            start=start.ravel(),
            action_count=actions,
            action=action,
            state=state,
            next_state=next_state,
            probability=probabilities / probabilities.sum(-1, keepdims=True),
            reward=np.where(ends, _mean(ending, rewards[1::2]), _mean(going_on, rewards[::2])),
            terminates=ends,
            sensor=sensor,
            sensor_row=action * stride + next_state,
            first_observation=first,
        )

    def state_dict(self, *args: Any, destination: Any = None, prefix: str = "", **_: Any) -> Any:
        """The tables change shape with each fit, so they are not torch's buffers."""
        arrays = self.fitted._asdict() | {
            "rewards": self._rewards,
            "openings": self._openings,
            "fitted_at": np.array([self._fitted_at, self._searched_at]),
        }
        destination = {} if destination is None else destination
        destination.update({prefix + name: torch.from_numpy(each) for name, each in arrays.items()})
        return destination

    def _load_from_state_dict(self, saved: dict[str, Any], prefix: str, *_: Any) -> None:
        def read(name: str) -> Any:
            return saved[prefix + name].numpy().copy()

        self._fitted_at, self._searched_at = read("fitted_at").tolist()
        parameters = em.Parameters(*map(read, em.Parameters._fields))
        self.adopt(parameters, read("rewards"), read("openings"))

    def adopt(self, parameters: em.Parameters, rewards: Floats, openings: Floats) -> None:
        self.fitted, self._rewards, self._openings = parameters, rewards, openings
        self.use(self.as_tables())


def _as_steps(rows: Rows[Array]) -> tuple[em.Steps, Integers, Floats]:
    """The replay as episodes, its observations, and the mean reward of each outcome."""
    first = rows.first.copy()
    first[0] = True
    first, action, reward, terminated, observation = (
        column.T.ravel()
        for column in (first, rows.action, rows.reward, rows.terminated, rows.observation[..., 0])
    )
    levels = np.unique(reward[~first])
    if len(levels) > _MOST_REWARDS:
        levels = np.unique(np.quantile(reward[~first], np.arange(_MOST_REWARDS) / _MOST_REWARDS))
    outcome = 2 * (np.searchsorted(levels, reward, "right") - 1).clip(0) + terminated
    sums, counts = (
        np.bincount(outcome[~first], weights, 2 * max(len(levels), 1))
        for weights in (reward[~first], None)
    )
    observation = observation.astype(np.int64)
    steps = em.Steps(first, action, outcome, np.where(first, -1, observation)[:, None])
    return steps, observation, sums / counts.clip(1)


def _mean(probabilities: Floats, rewards: Floats) -> Floats:
    mean: Floats = probabilities @ rewards / probabilities.sum(-1).clip(1e-300)
    return mean[..., None]

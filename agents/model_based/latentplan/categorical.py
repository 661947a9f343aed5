"""The categorical latent: a hidden Markov model that is fitted by EM, with an exact posterior.

EM climbs the variational bound with q set to that posterior, so the bound is tight. A belief rolled
forward is the mean of those inferred later, so there is no need for a consistency term.
"""

import numpy as np
import torch
from torch import Tensor

from pomdp_gym.core.arrays import Array, Bools, Integers
from pomdp_gym.core.tables import Tables
from pomdp_gym.estimation import sparse
from pomdp_gym.estimation.em import Steps, normalized
from pomdp_gym.estimation.sparse import HMM, History, StateSearch

from ...networks.functions import sample_categorical
from ..coding import ObservationCoder
from ..replay import Replay, Rows
from .interface import BELIEF_GAIN, HELD_OUT, Imagined, TableModel, as_array

MOST_LEVELS = 32
"""Of a real number, or of the reward."""
_MOST_SYMBOLS = 256
_REFIT_GROWTH, _LAST_GROWTH, _LAST_PART = 1.4, 1.1, 0.02
_MOST_STEPS_TO_RESTART = 21_000
_LAST_ITERATIONS = 8
# The latest steps come from a policy, which ignores a cue that its model lacks, so they cannot show
# the lack. So in a refit the training steps count too. Each nat gained by fitting their noise costs
# about a quarter in the held-out steps, and this weight is below that.
_EARLIER_WEIGHT = 0.15
_SAVED = "levels", "symbols", "rewards", "fitted_at", "negligible"


class CategoricalModel(TableModel):
    """A belief is the probability of each state, and then zeros up to `most_states`.

    Attributes:
        rewards: [outcome] The mean reward of each. The odd ones end the episode.
        levels: [real, level] The values to which each real number is rounded.
        symbols: [symbol, part] The commonest observations, which are all that it imagines.
    """

    noise_size = 1
    trusted_steps = 40.0

    def __init__(self, observations: ObservationCoder, actions: int, most_states: int) -> None:
        super().__init__()
        self.observations, self.actions = observations, actions
        self.size = self.stored_size = self.most_states = most_states
        self._exact = [*observations.categories, *[2] * observations.bits]
        self.levels = np.zeros((observations.row_size - len(self._exact), 1), np.float32)
        self.symbols = np.zeros((1, observations.row_size), np.int64)
        self.rewards, self.fitted_at = np.zeros(2), np.array(0)
        self.negligible = np.array(sparse.NEGLIGIBLE, np.float32)
        """A belief drops states below this. It is 0 for tables that release 0.1.0 fitted."""
        tables = (1,), (actions, 1, 2), (actions, 1, 1), (2, sum(self.sizes), 1)
        self.adopt(HMM(*(np.full(shape, 1 / shape[-1], np.float32) for shape in tables)))

    @property
    def sizes(self) -> list[int]:
        """The number of values of each part of an observation."""
        return [*self._exact, *map(len, self.levels)]

    def adopt(self, hmm: HMM) -> None:
        self.hmm, self._offsets = hmm, np.cumsum([0, *self.sizes[:-1]])
        self.going_on = hmm.outcome[..., ::2].sum(-1)
        self.reward = (hmm.outcome @ self.rewards).astype(np.float32)
        self._log_sensor = np.log(hmm.sensor.clip(1e-30))
        logs = np.array([self._log_sensor[:, row].sum(1) for row in self.symbols + self._offsets])
        self.symbol_sensor = normalized(np.exp(logs - logs.max(0)).transpose(1, 2, 0))
        """[context, state, symbol]"""

    def readings(self, rows: Array) -> Integers:
        """[row, part] The value that each part of an observation has."""
        exact, reals = np.split(rows, [len(self._exact)], -1)
        midpoints = (self.levels[:, 1:] + self.levels[:, :-1]) / 2
        return np.hstack([exact, (reals[..., None] > midpoints).sum(-1)]).astype(np.int64)

    def row(self, symbol: int) -> Array:
        """An observation with a symbol's readings."""
        exact, reals = np.split(self.symbols[symbol], [len(self._exact)])
        return np.append(exact, self.levels[np.arange(len(reals)), reals]).astype(np.float32)

    def features(self, beliefs: Tensor) -> Tensor:
        return BELIEF_GAIN * beliefs.sqrt()

    def predict(self, beliefs: Array, actions: Integers) -> Array:
        before = np.ascontiguousarray(beliefs[:, : self.hmm.states])
        return sparse.predict(before, actions, self.going_on, self.hmm.transition)

    def filter(self, beliefs: Array, actions: Integers, rows: Array, first: Bools) -> Array:
        """[row, state] Bayes' rule."""
        cells = self.hmm.contexts(actions, first)[:, None], self.readings(rows) + self._offsets
        logs = self._log_sensor[cells].sum(1)
        seen = sparse.relative_likelihoods(logs)[0] if self.negligible else np.exp(logs)
        prior = np.where(first[:, None], self.hmm.start, self.predict(beliefs, actions))
        return self._padded(prior * seen)

    def observe(self, beliefs: Tensor, actions: Tensor, rows: Tensor, first: Tensor) -> Tensor:
        after = self.filter(*map(as_array, (beliefs, actions, rows, first)))
        return torch.from_numpy(after).to(beliefs)

    def imagine(self, beliefs: Tensor, actions: Tensor, noise: Tensor) -> Imagined:
        before, taken = as_array(beliefs)[:, : self.hmm.states], as_array(actions)
        prior, contexts = self.predict(before, taken), taken % (len(self.hmm.sensor) - 1)
        symbols = (prior @ self.symbol_sensor[:-1])[contexts, np.arange(len(prior))]
        drawn = sample_categorical(torch.from_numpy(symbols), noise[:, 0].cpu()).numpy()
        after = self._padded(prior * self.symbol_sensor[contexts, :, drawn])
        step = (before * self.reward[taken]).sum(1), prior.sum(1), after
        return Imagined(*(torch.from_numpy(each).to(beliefs) for each in step))

    def is_due(self, steps: int, remaining: float) -> bool:
        return bool(
            steps >= self.fitted_at * (_REFIT_GROWTH if remaining > _LAST_PART else _LAST_GROWTH)
        )

    def update(self, replay: Replay, steps: int, remaining: float) -> tuple[dict[str, float], bool]:
        if not self.is_due(steps, remaining):
            return {}, False
        return {"model": -self.fit(replay, steps), "states": self.hmm.states}, True

    def fit(self, replay: Replay, steps: int) -> float:
        """Choose among new fits and the old one; return the log-likelihood of a held-out step."""
        rows = replay.rows
        if not self.negligible:
            # Sparse EM needs every history to stay possible.
            self.hmm = HMM._make(table.clip(sparse.NEGLIGIBLE) for table in self.hmm)
            self.negligible = np.array(sparse.NEGLIGIBLE, np.float32)
        self._adopt_levels(_levels(rows.observation[..., len(self._exact) :]))
        cut = max(round((1 - HELD_OUT) * len(rows.first)), 1)
        whole, train = self._histories(rows, len(rows.first), cut)
        late = np.arange(len(whole.observation)) % len(rows.first) >= cut
        held_out = late & ~whole.steps.first
        weights = held_out + _EARLIER_WEIGHT * (~late & (self.fitted_at > 0))
        rng = np.random.default_rng(int(torch.randint(2**62, ())))
        search = StateSearch(train, whole, weights, self.most_states, rng)
        best = sparse.best_of(self.candidates(search, steps))
        commonest = np.argsort(-np.bincount(whole.observation))[:_MOST_SYMBOLS]
        self.symbols = whole.distinct[commonest].astype(np.int64)
        if self.observations.symbols and self.observations.symbols <= _MOST_SYMBOLS:
            self.symbols = np.arange(self.observations.symbols)[:, None]
        self.fitted_at = np.array(steps)
        self.adopt(sparse.refine(whole, best.model, _LAST_ITERATIONS))
        return float(whole.log_likelihoods(best.model) @ held_out / max(held_out.sum(), 1))

    def candidates(self, search: StateSearch, steps: int) -> list[sparse.Scored]:
        fits = [search.grown(self.hmm, search.most)] if self.fitted_at else []
        if not fits or steps <= _MOST_STEPS_TO_RESTART:
            fits += search.from_scratch()
        return fits

    def as_tables(self, reward_scale: float) -> Tables:
        """A state has one first observation, so each of several gets a state for its belief."""
        hmm, sensor = self.hmm, self.symbol_sensor.astype(float)
        openings = hmm.start * sensor[-1].T
        shown = np.flatnonzero(openings.sum(1) > openings.sum(1).max() / 1000)
        start, first, beliefs = normalized(openings[shown[0]]), shown[0], np.eye(hmm.states)
        if len(shown) > 1:
            beliefs = np.vstack([beliefs, normalized(openings[shown])])
            start = normalized(np.append(np.zeros(hmm.states), openings[shown].sum(1)))
            first = np.append(np.full(hmm.states, first), shown)
        onward = beliefs @ (self.going_on[..., None] * hmm.transition)
        # The last column is the episode's end.
        moves = np.concatenate([onward, 1 - onward.sum(-1, keepdims=True)], -1)
        action, state, column = np.indices(moves.shape)
        return Tables.from_outcomes(
            start=start,
            action_count=self.actions,
            action=action,
            state=state,
            next_state=column % hmm.states,
            probability=normalized(np.where(moves > sparse.NEGLIGIBLE / 10, moves, 0)),
            reward=(self.reward @ beliefs.T / reward_scale)[..., None],
            terminates=column == hmm.states,
            sensor=normalized(sensor[:-1].reshape(-1, len(self.symbols))),
            sensor_row=action % (len(sensor) - 1) * hmm.states + column % hmm.states,
            first_observation=first,
        )

    def tables(self) -> dict[str, Array]:
        return self.hmm._asdict() | {name: getattr(self, name) for name in _SAVED}

    def restore(self, tables: dict[str, Array]) -> None:
        for name in _SAVED:
            setattr(self, name, tables.pop(name))
        self.adopt(HMM(**tables))

    def _adopt_levels(self, levels: Array) -> None:
        """A value that shows only after random play starts out like the nearest old one."""
        if np.array_equal(levels, self.levels):
            return
        exact = len(self._exact)
        nearest = self.readings(np.pad(levels.T, ((0, 0), (exact, 0)))) + self._offsets
        sensor = self.hmm.sensor
        reals = [normalized(sensor[:, each].mT).mT for each in nearest.T[exact:]]
        sensor = np.concatenate([sensor[:, : sum(self._exact)], *reals], 1, dtype=np.float32)
        self.levels, self.hmm = levels, self.hmm._replace(sensor=np.ascontiguousarray(sensor))

    def _histories(self, rows: Rows[Array], *lengths: int) -> list[History]:
        """The replay up to each length. The outcomes are found anew, and the old fit follows."""
        first = rows.first.copy()
        first[0] = True
        levels = _levels(rows.reward[~first][:, None] if (~first).any() else np.zeros((1, 1)))[0]
        outcome = 2 * np.searchsorted((levels[1:] + levels[:-1]) / 2, rows.reward) + rows.terminated
        count = 2 * len(levels)
        tries = np.bincount(outcome[~first], minlength=count)
        sums = np.bincount(outcome[~first], rows.reward[~first], count)
        rewards = np.where(tries, sums / tries.clip(1), levels.repeat(2))
        nearest = np.abs(rewards[:, None] - self.rewards[::2]).argmin(1) * 2 + np.arange(count) % 2
        self.rewards = rewards
        self.hmm = self.hmm._replace(outcome=normalized(self.hmm.outcome[..., nearest]))
        small = np.min_scalar_type(max(self.sizes))
        readings = np.array([self.readings(each).astype(small) for each in rows.observation])
        columns = first, rows.action, outcome, readings
        return [
            History(
                Steps._make(np.concatenate(each[:length].swapaxes(0, 1)) for each in columns),
                self.sizes,
                self.actions,
                count,
            )
            for length in lengths
        ]

    def _padded(self, weights: Array) -> Array:
        beliefs = np.zeros((len(weights), self.most_states), np.float32)
        likely = np.where(weights > self.negligible * weights.sum(1, keepdims=True), weights, 0)
        beliefs[:, : self.hmm.states] = normalized(likely + ~likely.any(1, keepdims=True))
        return beliefs


def _levels(values: Array) -> Array:
    """[column, level] The distinct values of each column, or an even choice of them if many."""
    columns = [np.unique(values[..., column]) for column in range(values.shape[-1])]
    count = min(max([1, *map(len, columns)]), MOST_LEVELS)
    chosen = [np.quantile(each, np.linspace(0, 1, count), method="nearest") for each in columns]
    return np.array(chosen, np.float32).reshape(-1, count)

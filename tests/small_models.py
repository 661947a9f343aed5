"""Random small models, and their values by brute force."""

import numpy as np

from pomdp_gym import from_arrays
from pomdp_gym.core.model import Variable
from pomdp_gym.core.tables import Tables
from pomdp_gym.core.tabular import TabularModel
from pomdp_gym.formats.policy import next_beliefs, start_beliefs
from pomdp_gym.memory.exact import SparseBelief


def random_model(seed, discount, *, places=1, hidden=3, declared=False):
    """A state is a place, which each observation reveals, and a hidden value.

    Some outcomes terminate, the sensor depends on the old state too, and the first observation is
    informative.
    """
    rng = np.random.default_rng(seed)
    count, actions, readings, branching = places * hidden, 3, 2, 3
    shape = (actions, count, branching)
    next_state = rng.integers(count, size=shape)
    sensor = np.zeros((next_state.size, places, readings))
    sensor[np.arange(next_state.size), next_state.ravel() // hidden] = rng.dirichlet(
        [0.5] * readings, next_state.size
    )
    tables = Tables.from_outcomes(
        start=rng.dirichlet(np.ones(count)),
        action_count=actions,
        action=np.arange(actions)[:, None, None],
        state=np.arange(count)[:, None],
        next_state=next_state,
        probability=rng.dirichlet(np.ones(branching), shape[:2]),
        reward=rng.normal(rng.normal(), 3, shape),
        terminates=rng.random(shape) < 0.15 * (seed % 2),
        sensor=sensor.reshape(next_state.size, -1),
        sensor_row=np.arange(next_state.size).reshape(shape),
        first_observation=np.arange(count) // hidden * readings + rng.integers(2, size=count),
    )
    model = TabularModel(tables, name=f"random-{seed}", discount=discount, max_steps=100)
    model.state_variables = (
        Variable("place", [f"p{place}" for place in range(places)], observed=declared),
        Variable("secret", [f"s{value}" for value in range(hidden)]),
    )
    return model


def dense_steps(tables):
    """[A, O, S, S] The probability of an observation and a next state, with no ending."""
    count = tables.state_count
    steps = np.zeros((tables.action_count, tables.observation_count, count, count))
    sensor = tables.sensor.toarray()
    for outcome, pair in enumerate(tables.outcome_pairs()):
        if not tables.terminates[outcome]:
            probabilities = tables.probability[outcome] * sensor[tables.sensor_row[outcome]]
            steps[pair // count, :, pair % count, tables.next_state[outcome]] += probabilities
    return steps


def brute_force(model, horizon, belief=None):
    """The optimal value, by trying every action after every history."""
    tables = model.tables
    steps = dense_steps(tables)

    def values(masses, left):
        worth = masses @ tables.expected_reward.T
        if left > 1:
            after = np.einsum("bs,aost->baot", masses, steps)
            future = values(after.reshape(-1, tables.state_count), left - 1)
            worth += model.discount * future.reshape(after.shape[:3]).sum(axis=2)
        return worth.max(axis=1)

    if belief is None:
        firsts = np.unique(tables.first_observation)[:, None]
        belief = tables.start * (tables.first_observation == firsts)
    return values(np.atleast_2d(belief), horizon).sum()


def worst_shortfall(solution, steps=300):
    """The most by which acting and then following the vectors falls below their own value.

    If that is never positive on the beliefs that the policy meets, it earns its lower bound.
    """
    tables, policy = solution.model.tables, solution.policy()
    rng = np.random.default_rng(0)
    worst, options = -np.inf, []
    for step in range(steps):
        if not options or step % 60 == 0:
            options = start_beliefs(tables)
        probabilities = np.array([weights.sum() for _, weights in options])
        states, weights = options[rng.choice(len(options), p=probabilities / probabilities.sum())]
        belief = SparseBelief(states, weights / weights.sum())
        promised, action, _ = policy.best(belief)
        options = list(next_beliefs(tables, belief, action).values())
        earned = tables.expected_reward[action, states] @ belief.probabilities
        earned += solution.model.discount * sum(policy.best(each).value for each in options)
        worst = max(worst, promised - earned)
    return worst


def sale(**settings):
    """The price is seen: 6, or 10 with probability 0.1 each day. Selling ends the episode."""
    return from_arrays(
        transition=np.full((2, 2, 2), [0.9, 0.1]),
        observation=np.eye(2),
        first_observation=[0, 1],
        reward=[[0, 0], [6, 10]],
        terminal=[[False], [True]],
        start=[1, 0],
        discount=1,
        **settings,
    )


def valves():
    """One of six leaks. A probe costs 1, and is right 70% of the time; a guess pays 10 or −100."""
    return from_arrays(
        transition=[np.eye(6)] * 7,
        observation=[0.06 + 0.64 * np.eye(6)] + [np.full((6, 6), 1 / 6)] * 6,
        reward=np.vstack([-np.ones(6), 110 * np.eye(6) - 100]),
        terminal=[[False]] + [[True]] * 6,
        discount=0.95,
    )

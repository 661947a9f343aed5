import functools

import gymnasium as gym
import numpy as np
import pytest

from pomdp_gym.domains.tiger.model import LISTEN, OPEN_LEFT, OPEN_RIGHT


def wait_for_lead(env_id, lead, episodes, **settings):
    """Discounted returns, safe and unsafe openings of the policy that waits for this lead."""
    env = gym.make_vec(env_id, episodes, **settings)
    env.reset(seed=0)
    leads, returns = np.zeros(episodes), np.zeros(episodes)
    running = np.ones(episodes, bool)
    safe = unsafe = 0
    for step in range(env.max_episode_steps):
        actions = np.select([leads >= lead, leads <= -lead], [OPEN_RIGHT, OPEN_LEFT], LISTEN)
        heard, rewards, terminated, _, _ = env.step(actions)
        leads = np.where(actions == LISTEN, leads + 1 - 2 * heard, 0)
        returns += 0.95**step * rewards * running
        safe += np.sum(running & (rewards == 10))
        unsafe += np.sum(running & (rewards == -100))
        running &= ~terminated
        if not running.any():
            break
    return returns, safe / (safe + unsafe)


def exact_value(tables, lead, steps):
    """The same policy's return, by carrying the joint distribution of lead and tiger."""
    mass, value = {0: tables.start}, 0.0
    for step in range(steps):
        after = {}
        for ahead, tiger in mass.items():
            action = OPEN_RIGHT if ahead >= lead else OPEN_LEFT if ahead <= -lead else LISTEN
            value += 0.95**step * tiger @ tables.expected_reward[action]
            for heard, change in ((0, 1), (1, -1)):
                key = ahead + change if action == LISTEN else 0
                after[key] = after.get(key, 0) + tiger @ dense(tables, action, heard)
        mass = after
    return value


@functools.cache
def dense(tables, action, heard):
    return tables.continuing(action, heard).toarray()


@pytest.mark.parametrize(
    ("env_id", "lead", "steps", "published"),
    [
        ("pomdp/Tiger-v0", 3, 400, "3.7702"),
        ("pomdp/TigerContinuing-v0", 2, 400, "19.3714"),
        ("pomdp/TigerContinuing-v0", 2, 100, "19.243"),
        ("pomdp/TigerContinuing-v0", 2, 90, "19.157"),
    ],
)
def test_the_optimal_policy_earns_the_known_value(env_id, lead, steps, published):
    tables = gym.make(env_id).unwrapped.model.tables
    value = exact_value(tables, lead, steps)
    assert f"{value:.{len(published.split('.')[1])}f}" == published
    assert value > max(exact_value(tables, other, steps) for other in (lead - 1, lead + 1))


@pytest.mark.parametrize(
    ("env_id", "lead", "episodes", "value", "safe"),
    [
        ("pomdp/Tiger-v0", 3, 200_000, 3.7702, 0.9945),
        ("pomdp/TigerContinuing-v0", 2, 20_000, 19.243, 0.9698),
    ],
)
def test_simulation_agrees_with_the_known_values(env_id, lead, episodes, value, safe):
    returns, safe_fraction = wait_for_lead(env_id, lead, episodes)
    assert returns.mean() == pytest.approx(value, abs=4 * returns.std() / episodes**0.5)
    assert safe_fraction == pytest.approx(safe, abs=0.001)


def test_beliefs_and_predictions_from_the_tables():
    tables = gym.make("pomdp/Tiger-v0").unwrapped.model.tables
    belief, beliefs, probabilities = tables.start, [], []
    for _ in range(3):
        joint = belief @ tables.continuing(LISTEN, 0)
        belief = joint / joint.sum()
        beliefs.append(belief[0])
        probabilities.append(joint.sum())
    assert beliefs == pytest.approx([0.85, 0.9698, 0.9945], abs=5e-5)
    assert probabilities[:2] == pytest.approx([0.5, 0.745])


@pytest.mark.parametrize(("action", "reward"), [(OPEN_LEFT, -100), (OPEN_RIGHT, 10)])
def test_an_opening_ends_the_episode(action, reward):
    env = gym.make("pomdp/Tiger-v0")
    assert env.reset(options={"state": "tiger-left"})[0] == 2
    assert env.step(action) == (2, reward, True, False, {"state": 0, "is_success": reward > 0})


@pytest.mark.parametrize(
    ("doors", "success"), [("", False), ("safe safe", True), ("unsafe safe", False)]
)
def test_continuing_success_needs_an_opening_and_none_unsafe(doors, success):
    env = gym.make("pomdp/TigerContinuing-v0", max_episode_steps=5)
    info = env.reset(seed=0)[1]
    for door in [*doors.split(), *[None] * 5][:5]:
        assert not info["is_success"]
        tiger_door, safe_door = OPEN_LEFT + info["state"], OPEN_RIGHT - info["state"]
        *_, terminated, truncated, info = env.step(
            {"safe": safe_door, "unsafe": tiger_door, None: LISTEN}[door]
        )
    assert (terminated, truncated, info["is_success"]) == (False, True, success)


def test_impossible_settings_are_refused():
    with pytest.raises(ValueError, match=r"listen_accuracy must be .* from 0 to 1, not 1\.2"):
        gym.make("pomdp/Tiger-v0", listen_accuracy=1.2)
    with pytest.raises(ValueError, match="tiger_reward"):
        gym.make("pomdp/Tiger-v0", tiger_reward=10)

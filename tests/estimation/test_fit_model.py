import gymnasium as gym
import numpy as np
import pytest

import pomdp_agents
from pomdp_gym import ModelWarning, POMDPEnv, fit_model, from_arrays
from pomdp_gym.estimation.fitting import Estimate
from pomdp_gym.memory import Trajectory, sample_episodes

MOSTLY_LISTEN = [0.7, 0.15, 0.15]
WEAR = [[0.9, 0.1], [0, 1]]


def machine(**changes):
    """It wears out unseen, and then mostly rattles and earns nothing."""
    tables = {
        "transition": [[[1, 0], [1, 0]], WEAR],
        "observation": [[0.9, 0.1], [0.2, 0.8]],
        "reward": [[-8, -8], [5, 0]],
        "start": [1, 0],
    }
    names = {"actions": ["fix", "run"], "observations": ["quiet", "rattle"]}
    return from_arrays(discount=0.95, max_steps=50, **names, **tables | changes)


def played(model, steps=6000, policy=(0.2, 0.8)):
    return sample_episodes(POMDPEnv(model), steps=steps, policy=policy)


def written(path, model, episodes, rewards=True):
    lines = ["unit,action,observation" + ",reward" * rewards]
    for unit, episode in enumerate(episodes):
        for step, action in enumerate(episode.actions):
            seen = model.observation_names[episode.observations[step + 1]]
            paid = f",{episode.rewards[step]}" * rewards
            lines.append(f"{unit},{model.action_names[action]},{seen}{paid}")
    path.write_text("\n".join(lines))
    return path


def optimum(model):
    return pomdp_agents.solve(model, backups=500).lower


def test_a_log_gives_back_the_tables_and_names(tmp_path):
    truth = machine()
    model = fit_model(written(tmp_path / "pumps.csv", truth, played(truth)))
    assert (model.name, model.discount, model.max_steps) == ("pumps", 0.95, 135)
    assert model.state_names == ("s1-quiet", "s2-rattle")
    assert model.action_names == truth.action_names
    assert model.observation_names == truth.observation_names
    np.testing.assert_allclose(model.tables.expected_reward, [[-8, -8], [5, 0]], atol=0.1)
    for action, seen in np.ndindex(2, 2):
        found, wanted = (each.tables.continuing(action, seen).toarray() for each in (model, truth))
        np.testing.assert_allclose(found, wanted, atol=0.03)


def test_a_policy_fitted_to_episodes_plays_the_true_tiger():
    env = gym.make("pomdp/Tiger-v0")
    model = fit_model(sample_episodes(env, steps=8000, policy=MOSTLY_LISTEN))
    assert (model.state_count, model.observation_space) == (2, env.observation_space)
    agent = pomdp_agents.solve(model, backups=500).agent()
    for heard, action in [(2, 0), (0, 0), (0, 0), (0, 2)]:
        assert agent.act(heard) == action
    assert optimum(model) == pytest.approx(3.77, abs=0.6)


def test_an_ending_is_inferred_where_no_unit_goes_on(tmp_path):
    tiger = gym.make("pomdp/Tiger-v0").unwrapped.model
    estimate = Estimate(written(tmp_path / "log.csv", tiger, played(tiger, 2000, MOSTLY_LISTEN)))
    np.testing.assert_allclose(estimate.dense.onward.sum(-1), [[1, 1], [0, 0], [0, 0]])
    assert [note for note in estimate.records.notes if "open-left" in note]


def test_a_last_reading_that_is_still_to_come_is_no_ending(tmp_path):
    rows = [f"{unit},run,{'quiet' * (step < 9)},1" for unit in range(30) for step in range(10)]
    (tmp_path / "log.csv").write_text("\n".join(["unit,action,observation,reward", *rows]))
    assert not fit_model(tmp_path / "log.csv").tables.terminates.any()


def test_one_long_unit_is_enough():
    env = gym.make("pomdp/TigerContinuing-v0", max_episode_steps=8000)
    model = fit_model(sample_episodes(env, 1, policy=MOSTLY_LISTEN))
    assert model.state_count == 2
    assert optimum(model) == pytest.approx(19.37, abs=5)


def test_a_first_reading_tells_of_the_first_state():
    truth = machine(start=[0.5, 0.5], first_observation=[0, 1])
    model = fit_model(played(truth))
    assert model.state_names[2:] == ("start: 0", "start: 1")
    np.testing.assert_allclose(model.tables.expected_reward[1, 2:], [5, 0], atol=1.3)
    assert optimum(model) == pytest.approx(optimum(truth), rel=0.1)


def test_a_cost_of_breaking_down_needs_no_state_of_its_own():
    truth = machine(reward=[[[-8, -8]] * 2, [[5, -30], [0, 0]]])
    model = fit_model(played(truth))
    assert model.state_count == 2
    np.testing.assert_allclose(model.tables.expected_reward, [[-8, -8], [1.5, 0]], atol=0.6)


def test_rewards_by_action_and_observation_add_up(tmp_path):
    truth = machine()
    path = written(tmp_path / "log.csv", truth, played(truth), rewards=False)
    estimate = Estimate(path, rewards={"FIX": -8, "run": 1, ("run", "quiet"): 4})
    quiet = np.array(WEAR) @ [0.9, 0.2]
    np.testing.assert_allclose(estimate.dense.reward, [[-8, -8], 1 + 4 * quiet], atol=0.2)
    with pytest.raises(ValueError, match=r"'rattel'\. Did you mean 'rattle'"):
        fit_model(path, rewards={"run,rattel": 1})
    with pytest.warns(ModelWarning, match="no rewards"):
        assert not fit_model(path, states=1).tables.reward.any()


@pytest.mark.parametrize("states", [1, 3])
def test_the_number_of_states_can_be_given(states):
    assert fit_model(played(machine(), 1000), states).state_count == states


@pytest.mark.parametrize("payments", [[100], [9, 9, 9], [60, -50] * 20 + [100] * 2])
def test_a_policy_is_not_drawn_to_a_lucky_action_that_was_hardly_tried(payments):
    episodes = played(machine(), 3000)
    for episode, amount in zip(episodes, payments, strict=False):
        episode.actions[0], episode.rewards[0] = 2, amount
    estimate = Estimate(episodes, states=2)
    assert estimate.dense.reward[2, 0] > 8 > estimate.dense.reward[1, 0]
    solution = pomdp_agents.solve(estimate.model, backups=500)
    assert {solution.action([good, 1 - good]) for good in np.linspace(0, 1, 21)} == {0, 1}


def test_a_door_that_was_never_opened_on_the_tiger_is_not_taken_for_safe():
    rng, episodes = np.random.default_rng(0), []
    for tiger in rng.integers(2, size=400):
        heard = []
        while abs(heard.count(0) - heard.count(1)) < 5:
            heard.append(tiger if rng.random() < 0.85 else 1 - tiger)
        assert heard[-1] == tiger
        actions, rewards = [0] * len(heard) + [2 - tiger], [-1] * len(heard) + [10]
        episodes.append(Trajectory([2, *heard, 2], actions, True, rewards=rewards))
    assert pomdp_agents.solve(fit_model(episodes), backups=500).agent().act(2) == 0


def test_a_blank_is_a_reading_that_the_plan_expects(tmp_path):
    rng, lines = np.random.default_rng(0), ["unit,action,obs sound,obs oil,reward"]
    for unit, episode in enumerate(played(machine())):
        for action, seen, paid in zip(
            episode.actions, episode.observations[1:], episode.rewards, strict=True
        ):
            sound = ["quiet", "rattle"][seen] * (rng.random() < 0.7)
            oil = "" if action else rng.choice(["dark", "pale"])
            lines.append(f"{unit},{['fix', 'run'][action]},{sound},{oil},{paid}")
    (tmp_path / "log.csv").write_text("\n".join(lines))
    model = fit_model(tmp_path / "log.csv")
    seen = {
        name: model.tables.continuing(1, index).toarray()[1].sum()
        for index, name in enumerate(model.observation_names)
    }
    wanted = {"quiet,missing": 0.14, "rattle,missing": 0.56, "missing,missing": 0.3}
    assert seen == pytest.approx(dict.fromkeys(seen, 0) | wanted, abs=0.04)


@pytest.mark.parametrize(
    ("rows", "reading", "settings", "message"),
    [
        (99, "a", {}, "99 rows with an action, which is too little data"),
        (400, "{}.5", {}, "'observation' has 400 different real numbers.*bands"),
        (400, "a", {"states": 30}, "too little data for 30 states"),
        (400, "a", {"discount": 1}, "discount must be below 1"),
        (400, "go", {"rewards": {"go": 1}}, "ambiguous; write 'action go' or 'observation go'"),
        (400, "a", {"sates": 2}, "unknown fit_model setting 'sates'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(tmp_path, rows, reading, settings, message):
    lines = [f"{row // 10},go,{reading.format(row)},1" for row in range(rows)]
    (tmp_path / "log.csv").write_text("\n".join(["unit,action,observation,reward", *lines]))
    with pytest.raises(ValueError, match=message):
        fit_model(tmp_path / "log.csv", **settings)

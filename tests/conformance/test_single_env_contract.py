import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence
from registry_cases import draw_actions, every_id, make, play

pytestmark = [every_id, pytest.mark.filterwarnings("error")]


def same(first, second):
    return data_equivalence(first, second, exact=True)


def test_gymnasium_checker_has_no_warning(env_id):
    check_env(make(env_id).unwrapped)


def test_a_seed_replays_and_other_seeds_differ(env_id):
    env = make(env_id)
    actions = draw_actions(env.action_space, 300)
    first, again, other = ([env.reset(seed=seed), play(env, actions)] for seed in (5, 5, 6))
    assert same(first, again)
    assert not same(first, other)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_has_the_same_future_and_is_independent(env_id, clone):
    env = make(env_id, render_mode="rgb_array")
    actions = draw_actions(env.action_space, 150)
    env.reset(seed=1)
    play(env, actions[:7])
    frame = env.render()
    twin = clone(env)
    assert np.array_equal(twin.render(), frame)
    assert same(play(env, actions), play(twin, actions))


def test_the_spec_makes_the_same_environment_through_json(env_id):
    env = make(env_id, discount=0.5, max_episode_steps=17)
    twin = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert twin.spec == env.spec
    assert twin.unwrapped.model.discount == 0.5
    actions = draw_actions(env.action_space, 100)
    assert same(*([each.reset(seed=2), play(each, actions)] for each in (env, twin)))


def test_observations_and_info_keep_their_promises(env_id):
    env = make(env_id)
    model = env.unwrapped.model
    first = env.reset(seed=3)
    assert {"state", "is_success"} <= set(first[1]) <= {"state", "is_success", "action_mask"}
    for observation, *outcome, info in [first, *play(env, draw_actions(env.action_space, 500))]:
        assert observation in env.observation_space
        assert info.keys() == first[1].keys()
        assert info["state"] in env.unwrapped.state_space
        assert type(info["is_success"]) is bool
        assert any(outcome[1:]) or not info["is_success"]
        assert np.array_equal(model.encode(model.decode(np.array([observation])))[0], observation)
        if outcome:
            assert list(map(type, outcome)) == [float, bool, bool]
            assert model.reward_range[0] <= outcome[0] <= model.reward_range[1]


def test_an_episode_can_start_from_a_chosen_state(env_id):
    env = make(env_id)
    for seed in range(5):
        state = env.reset(seed=seed)[1]["state"]
        assert same(env.reset(seed=99, options={"state": state})[1]["state"], state)


def test_the_cap_truncates_and_terminates_nothing(env_id):
    capped, free = make(env_id, max_episode_steps=2), make(env_id, max_episode_steps=-1)
    actions = draw_actions(capped.action_space, 200)
    truncations = 0
    for seed in range(100):
        capped.reset(seed=seed)
        free.reset(seed=seed)
        for step, action in enumerate(actions[2 * seed :][:2], start=1):
            *_, terminated, truncated, _ = capped.step(action)
            assert (terminated, False) == free.step(action)[2:4]
            assert truncated == (step == 2)
            truncations += truncated
            if terminated:
                break
    assert truncations


def test_time_aware_observation_works(env_id):
    env = gym.wrappers.TimeAwareObservation(make(env_id), flatten=False)
    assert env.max_timesteps == env.unwrapped.model.max_steps
    assert env.reset(seed=0)[0]["time"] == 0
    observation = env.step(draw_actions(env.action_space, 1)[0])[0]
    assert observation["time"] == 1
    assert observation in env.observation_space


def test_rendering_changes_nothing(env_id):
    actions = draw_actions(make(env_id).action_space, 12)
    traces = []
    for mode in (None, "rgb_array", "ansi"):
        env = make(env_id, render_mode=mode)
        traces.append([env.reset(seed=4)])
        for action in actions:
            assert mode is None or len(env.render()) > 0
            traces[-1] += play(env, [action])
    assert same(traces[0], traces[1])
    assert same(traces[0], traces[2])


def test_bad_actions_are_refused_and_change_nothing(env_id):
    env, twin = make(env_id, disable_env_checker=True), make(env_id)
    env.reset(seed=0)
    twin.reset(seed=0)
    if count := env.unwrapped.model.action_count:
        bad = [-1, count, np.int64(count), 2**70, 0.5, True, "0", None, [0, 0], float("nan")]
    else:
        size = env.action_space.shape[0]
        bad = [np.full(size, np.nan), env.action_space.high + 1, np.zeros(size + 1), 0, None]
    for action in bad:
        with pytest.raises(ValueError, match=r"action .* is not in (Discrete|Box)"):
            env.step(action)
    actions = draw_actions(env.action_space, 20)
    assert same(play(env, actions), play(twin, actions))


def test_a_step_needs_a_running_episode(env_id):
    env = make(env_id, max_episode_steps=1)
    action = env.action_space.sample()
    with pytest.raises(ResetNeeded, match="no episode has started"):
        env.step(action)
    env = make(env_id, max_episode_steps=1)
    env.reset()
    env.step(action)
    with pytest.raises(ResetNeeded, match="has ended"):
        env.step(action)


def test_bad_states_and_settings_are_refused(env_id):
    env = make(env_id)
    state = np.int64(0) + env.reset(seed=0)[1]["state"]
    for bad in (state + 10**12, state - 10**12, np.append(state, [0, 0]), "nowhere"):
        with pytest.raises(ValueError, match="state"):
            env.reset(options={"state": bad})
    with pytest.raises(ValueError, match="Did you mean 'state'"):
        env.reset(options={"stat": state})
    with pytest.raises(ValueError, match=r"discount .*1\.5"):
        make(env_id, discount=1.5)
    with pytest.raises(ValueError, match="Did you mean 'discount'"):
        make(env_id, discont=0.5)

import copy
import pickle
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.vector.utils import iterate
from registry_cases import draw_actions, play
from scipy import stats

from pomdp_gym.wrappers import (
    AliasObservation,
    BeliefObservation,
    FlickerObservation,
    MaskObservation,
    NoisyObservation,
    StateObservation,
)

IMAGE = Box(0, 255, (4, 4, 3), np.uint8)
COUNTS = MultiDiscrete([3, 4, 5], start=[-1, 0, 2])
NESTED = Dict(image=IMAGE, rest=Tuple([Discrete(3, start=5), MultiBinary(2)]))
SPACES = [Box(1, 2, (3,)), IMAGE, COUNTS, MultiBinary(3), MultiBinary([2, 3]), NESTED["rest"]]

WRAPPED = [
    ("CartPole-v1", partial(MaskObservation, hidden=np.array([1, 3]))),
    ("CartPole-v1", partial(NoisyObservation, noise=(0.1, 0, 0.01, 0.2))),
    ("CartPole-v1", partial(AliasObservation, resolution=0.25)),
    ("CartPole-v1", FlickerObservation),
    ("FrozenLake-v1", partial(AliasObservation, labels=lambda cell: cell % 4)),
    ("FrozenLake-v1", partial(NoisyObservation, noise=0.3)),
    ("FrozenLake-v1", FlickerObservation),
    ("Blackjack-v1", partial(MaskObservation, hidden=[1])),
    ("Blackjack-v1", partial(NoisyObservation, noise=[0, 0.5, 0.1])),
    ("Blackjack-v1", FlickerObservation),
    ("pomdp/RockSample4x4-v0", partial(MaskObservation, hidden=range(8))),
    ("pomdp/Tiger-v0", partial(NoisyObservation, noise=0.2)),
]
every_pair = pytest.mark.parametrize(("env_id", "wrap"), WRAPPED)
pytestmark = pytest.mark.filterwarnings("ignore:.*(infinity|different from the unwrapped)")


class Shows(gym.Env):
    """Shows one fixed element of a space, or else random ones. Episodes last three steps."""

    action_space = Discrete(1)

    def __init__(self, space, fixed=None):
        self.observation_space, self.fixed = copy.deepcopy(space), fixed
        self.observation_space.seed(0)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = -1
        return self.step(0)[0], {}

    def step(self, action):
        self.steps += 1
        shown = self.observation_space.sample() if self.fixed is None else self.fixed
        return shown, 0.0, self.steps == 3, False, {}


def same(first, second):
    return data_equivalence(first, second, exact=True)


def readings(env, count=4000, seed=0):
    return np.array([env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(count - 1))])


@every_pair
def test_the_checker_passes_and_the_spec_survives_json(env_id, wrap):
    env = wrap(gym.make(env_id))
    check_env(env, skip_render_check=True)
    twin = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert twin.observation_space == env.observation_space
    actions = draw_actions(env.action_space, 50)
    assert same(*([each.reset(seed=3), play(each, actions)] for each in (env, twin)))
    clone = pickle.loads(pickle.dumps(env))
    assert same(play(env, actions), play(clone, actions))


@every_pair
def test_only_the_observation_changes_and_the_state_is_kept(env_id, wrap):
    plain, env = gym.make(env_id), FlickerObservation(wrap(gym.make(env_id)))
    actions = draw_actions(env.action_space, 100)
    traces = ([each.reset(seed=1), *play(each, actions)] for each in (plain, env))
    for (original, *outcome, info), (seen, *hidden_outcome, kept) in zip(*traces, strict=True):
        assert seen in env.observation_space
        assert outcome == hidden_outcome
        assert same(kept, {"state": original} | info)
        assert kept["state"] in env.state_space


def test_masked_cartpole_shows_positions_only():
    env = MaskObservation(gym.make("CartPole-v1"), [1, 3])
    seen, info = env.reset(seed=0)
    assert same(seen, info["state"][[0, 2]])
    assert env.observation_space.high == pytest.approx([4.8, 0.41887903])


@pytest.mark.parametrize("space", SPACES)
def test_a_mask_drops_the_last_axis_or_a_part(space):
    env = MaskObservation(Shows(space), [0])
    seen, info = env.reset()
    assert seen in env.observation_space
    assert same(seen, info["state"][1:] if isinstance(space, Tuple) else info["state"][..., 1:])


def test_text_can_be_masked_or_left_without_noise():
    space = Dict(mission=Text(5), place=Discrete(4))
    assert MaskObservation(Shows(space), ["mission"]).reset()[0].keys() == {"place"}
    seen, info = NoisyObservation(Shows(space), {"place": 1}).reset()
    assert seen["mission"] == info["state"]["mission"]
    assert seen["place"] != info["state"]["place"]


def test_noise_on_a_box_is_normal_even_at_its_bounds():
    seen = readings(NoisyObservation(Shows(Box(0, 1, (3,)), np.ones(3, np.float32)), [2, 0.1, 0]))
    assert stats.kstest(seen[:, 0], stats.norm(1, 2).cdf).pvalue > 1e-3
    assert stats.kstest(seen[:, 1], stats.norm(1, 0.1).cdf).pvalue > 1e-3
    assert abs(np.corrcoef(seen[:, :2].T)[0, 1]) < 0.06
    assert (seen[:, 2] == 1).all()


def test_noise_on_an_image_rounds_and_never_wraps_around():
    fixed = np.broadcast_to(np.uint8([0, 100, 255]), IMAGE.shape)
    seen = readings(NoisyObservation(Shows(IMAGE, fixed), 5), 500)
    assert seen.dtype == np.uint8
    assert seen[..., 0].max() < 30
    assert seen[..., 2].min() > 225
    assert seen[..., 1].mean() == pytest.approx(100, abs=0.2)


def test_a_misread_symbol_is_any_of_the_others():
    seen = readings(NoisyObservation(Shows(Discrete(4, start=-1), 1), 0.3))
    expected = len(seen) * np.array([0.1, 0.1, 0.7, 0.1])
    assert stats.chisquare(np.bincount(seen + 1), expected).pvalue > 1e-3
    assert (readings(NoisyObservation(Shows(MultiBinary(2), np.int8([0, 1])), 1)) == [1, 0]).all()


@pytest.mark.parametrize(
    "labels", [[0, 1, 0], np.array([0, 1, 0]), {7: 0, 5: 0, 6: 1}, lambda seen: (seen + 1) % 2]
)
def test_labels_may_be_a_list_a_dict_or_a_function(labels):
    env = AliasObservation(Shows(Discrete(3, start=5)), labels)
    assert env.observation_space == Discrete(2)
    pairs = {(info["state"], seen) for seen, info in (env.reset() for _ in range(50))}
    assert pairs == {(5, 0), (6, 1), (7, 0)}


def test_rounding_leaves_no_trace_of_the_place_within_a_cell():
    def seen(*values):
        env = Shows(Box(-1, 1, (3,)), np.float32(values))
        return AliasObservation(env, resolution=[0.5, 0.6, 0]).reset()[0]

    assert seen(-0.2, 0.95, 0.123).tobytes() == seen(0.2, 0.91, 0.123).tobytes()
    assert seen(0.3, 0.95, 0.123) == pytest.approx([0.5, 1, 0.123])


def test_a_flicker_drops_whole_frames_at_its_rate():
    seen = readings(FlickerObservation(Shows(IMAGE, np.full(IMAGE.shape, 9, np.uint8)), 0.3))
    assert seen.dtype == np.uint8
    assert (seen.min(axis=(1, 2, 3)) == seen.max(axis=(1, 2, 3))).all()
    assert (seen == 0).mean() == pytest.approx(0.3, abs=0.025)


def test_the_parts_of_an_observation_go_blank_together():
    env = FlickerObservation(Shows(NESTED))
    seen = [env.reset(seed=seed)[0] for seed in range(50)]
    blanks = {(not each["image"].any(), each["rest"][0] == 8) for each in seen}
    assert blanks == {(True, True), (False, False)}


def test_noise_is_unrelated_to_the_environment_and_to_other_wrappers():
    def flickering(times):
        env = Shows(MultiBinary(1), np.int8([1]))
        for _ in range(times):
            env = FlickerObservation(env)
        return readings(env, seed=7)[:, 0]

    own_draws = np.random.default_rng(7).random(4000) < 0.5
    assert abs(np.corrcoef(flickering(1), own_draws)[0, 1]) < 0.06
    assert flickering(2).mean() == pytest.approx(0.25, abs=0.025)


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("space", [*SPACES, NESTED, Discrete(4)])
@pytest.mark.parametrize("wrap", [FlickerObservation, partial(NoisyObservation, noise=0.4)])
def test_a_vector_env_hides_every_observation_that_it_gives(wrap, space, mode):
    env = wrap(SyncVectorEnv([partial(Shows, space)] * 3, autoreset_mode=mode))
    single = wrap(Shows(space))
    assert env.single_observation_space == single.observation_space
    assert env.single_state_space == space
    assert single.reset()[0] in single.observation_space
    env.reset(seed=0)
    for _ in range(3):
        seen, *_, info = env.step(np.zeros(3, np.int64))
        assert seen in env.observation_space
        assert info["_state"].all()
    for ending in info.get("final_obs", ()):
        assert ending in env.single_observation_space
        assert info["final_info"]["_state"].all()
    again, _ = env.reset(options={"reset_mask": np.array([True, False, False])})
    assert same(*(list(iterate(env.observation_space, each))[1:] for each in (seen, again)))


@pytest.mark.parametrize("wrap", [WRAPPED[0][1], WRAPPED[2][1]])
def test_a_wrapped_batch_agrees_with_a_batch_of_wrappers(wrap):
    kind = {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": "SameStep"}}
    outer = wrap(gym.make_vec("CartPole-v1", 3, **kind))
    inner = gym.make_vec("CartPole-v1", 3, wrappers=[wrap], **kind)
    assert same(outer.reset(seed=0), inner.reset(seed=0))
    for actions in draw_actions(outer.action_space, 60):
        assert same(outer.step(actions), inner.step(actions))


def test_each_episode_of_a_native_batch_flickers_by_itself_and_replays():
    env = FlickerObservation(gym.make_vec("pomdp/Tiger-v0", 2000), 0.25)
    seen, info = env.reset(seed=0)
    assert (seen == 3).mean() == pytest.approx(0.25, abs=0.03)
    assert info["state"] in env.state_space
    assert same(env.reset(seed=0)[0], seen)


def test_the_true_state_survives_but_the_model_no_longer_gives_beliefs():
    env = NoisyObservation(gym.make("pomdp/Tiger-v0"), 0.5)
    assert StateObservation(env).reset(options={"state": "tiger-right"})[0] == 1
    with pytest.raises(ValueError, match="NoisyObservation changes the observations"):
        BeliefObservation(env)


@pytest.mark.parametrize(
    ("wrapper", "space", "arguments", "message"),
    [
        (MaskObservation, COUNTS, {"hidden": [3]}, "index in hidden .* from 0 to 2, not 3"),
        (MaskObservation, COUNTS, {"hidden": [-1]}, "index in hidden .* not -1"),
        (MaskObservation, COUNTS, {"hidden": [True, False, True]}, "index in hidden .* not True"),
        (MaskObservation, COUNTS, {"hidden": 1}, "hidden must be a list"),
        (MaskObservation, COUNTS, {"hidden": [0, 1, 2]}, "must leave something"),
        (MaskObservation, NESTED, {"hidden": ["imag"]}, "Did you mean 'image'"),
        (MaskObservation, Discrete(3), {"hidden": [0]}, "use AliasObservation"),
        (NoisyObservation, IMAGE, {"noise": -1}, "noise .* at least 0, not -1"),
        (NoisyObservation, IMAGE, {"noise": float("nan")}, "noise .* not nan"),
        (NoisyObservation, IMAGE, {"noise": [1, 2]}, "noise .* one for each entry"),
        (NoisyObservation, COUNTS, {"noise": 1.5}, r"noise .* from 0 to 1, not 1\.5"),
        (NoisyObservation, NESTED, {"noise": {"imag": 1}}, "Did you mean 'image'"),
        (NoisyObservation, Text(3), {"noise": 0.1}, "cannot add noise to Text"),
        (AliasObservation, Discrete(3), {"labels": [0, 1]}, "one label for each"),
        (AliasObservation, Discrete(2), {"labels": [0, 0.5]}, r"labels .* not 0\.5"),
        (AliasObservation, Discrete(2), {"labels": {0: 0}}, "one key for each"),
        (AliasObservation, Discrete(2), {"resolution": 1}, "labels for a Discrete"),
        (AliasObservation, IMAGE, {"resolution": -1}, "resolution .* not -1"),
        (FlickerObservation, IMAGE, {"probability": 1.1}, r"probability .* not 1\.1"),
        (FlickerObservation, Text(3), {}, "no blank for Text"),
    ],
)
def test_bad_input_is_refused_by_name(wrapper, space, arguments, message):
    with pytest.raises(ValueError, match=message):
        wrapper(Shows(space), **arguments)

import itertools
import pickle
from collections import defaultdict
from dataclasses import astuple
from math import comb

import gymnasium as gym
import numpy as np
import pytest
from memory_cases import MOSTLY_LISTEN, Counts
from scipy.special import rel_entr

from pomdp_gym.memory import (
    ExactPSR,
    History,
    belief_filter,
    belief_probe,
    markov_check,
    probe,
    sample_episodes,
)
from pomdp_gym.wrappers import AliasObservation


@pytest.fixture(scope="module")
def tiger():
    return gym.make("pomdp/Tiger-v0")


@pytest.fixture(scope="module")
def episodes(tiger):
    return sample_episodes(tiger, 20_000, policy=MOSTLY_LISTEN)


def stack(env, length):
    return History(env.observation_space, env.action_space, length, actions=False)


def exact_gap(length):
    """The gap of a stack on Tiger, from every count of the readings that it has forgotten."""
    groups = defaultdict(list)
    for heard in range(60):
        forgotten = max(heard - length, 0)
        tails = itertools.product((0, 1), repeat=heard - forgotten)
        for tail, earlier in itertools.product(tails, range(forgotten + 1)):
            lefts = earlier + sum(tail)
            sides = np.array([0.85, 0.15]) ** lefts * np.array([0.15, 0.85]) ** (heard - lefts)
            weight = 0.25 * 0.75**heard * comb(forgotten, earlier) * sides.mean()
            groups[tail].append((weight, sides @ [0.85, 0.15] / sides.sum()))
    total = 0.0
    for weights, lefts in (np.transpose(group) for group in groups.values()):
        mean = np.average(lefts, weights=weights)
        total += weights @ (rel_entr(lefts, mean) + rel_entr(1 - lefts, 1 - mean))
    # Only the three steps in four that listen have anything to predict.
    return 0.75 * total


@pytest.mark.parametrize("make", [belief_filter, ExactPSR, lambda _: Counts()])
def test_sufficient_states_pass(tiger, episodes, make):
    result = markov_check(make(tiger), tiger, episodes)
    assert (result.verdict, result.uses_model) == ("pass", True)
    assert result.lower <= result.gap <= result.upper < 0.005


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize("length", [1, 2])
def test_stacks_fail_by_their_exact_gap(tiger, episodes, length, with_model):
    result = markov_check(stack(tiger, length), tiger if with_model else None, episodes)
    assert (result.verdict, result.uses_model) == ("fail", with_model)
    assert result.lower > 0.005
    assert result.gap == pytest.approx(exact_gap(length), rel=0.15)
    assert result.lower < exact_gap(length) < result.upper or not with_model


@pytest.mark.parametrize("with_model", [True, False])
def test_the_check_passes_and_fails_on_heaven_hell(with_model):
    env = gym.make("pomdp/HeavenHell-v0", max_episode_steps=40)
    played, judge = sample_episodes(env, 1200), env if with_model else None
    assert markov_check(belief_filter(env), judge, played).verdict == "pass"
    assert markov_check(stack(env, 1), judge, played, threshold=0.002).verdict == "fail"


def test_aliasing_makes_another_packages_task_fail():
    plain = gym.make("FrozenLake-v1", is_slippery=False, max_episode_steps=10)
    rows_only = AliasObservation(plain, np.arange(16) // 4)
    assert markov_check(stack(plain, 1), plain, 3000).verdict == "pass"
    assert markov_check(stack(rows_only, 1), rows_only, 3000).verdict == "fail"


@pytest.mark.parametrize("count", [1, 9, 100])
@pytest.mark.parametrize("with_model", [True, False])
def test_too_few_data_are_called_so(tiger, episodes, count, with_model):
    result = markov_check(Counts(), tiger if with_model else None, episodes[:count])
    assert result.verdict == "inconclusive"
    assert "too few data" in str(result)


def test_the_probe_ranks_states_by_what_they_keep(tiger, episodes):
    states = ExactPSR(tiger), Counts(), stack(tiger, 2), stack(tiger, 1)
    psr, counts, two, one = (belief_probe(each, tiger, episodes[:3000]) for each in states)
    assert psr.linear_r_squared == pytest.approx(1, abs=1e-6)
    assert psr.r_squared > counts.r_squared > 0.95 > two.r_squared > one.r_squared > 0.5
    assert counts.linear_r_squared < 0.8


def test_the_probe_is_the_same_whatever_share_of_the_belief_it_holds_at_once(monkeypatch):
    env = gym.make("pomdp/HeavenHell-v0", max_episode_steps=20)
    whole = belief_probe(stack(env, 2), env, 50)
    monkeypatch.setattr(probe, "BLOCK_NUMBERS", 3000)
    parts = belief_probe(stack(env, 2), env, 50)
    assert astuple(parts)[:3] == pytest.approx(astuple(whole)[:3])
    assert parts.controls == pytest.approx(whole.controls)


def test_features_too_large_to_fit_are_refused(tiger, episodes):
    with pytest.raises(ValueError, match="GiB of memory; use fewer episodes"):
        belief_probe(stack(tiger, 1000), tiger, episodes)


def test_sampled_episodes_keep_their_rewards_and_unpack_as_three(tiger):
    (episode,) = pickle.loads(pickle.dumps(sample_episodes(tiger, steps=2, policy=[1, 0, 0])))
    _, actions, terminated = episode
    assert (actions, terminated, episode.rewards) == ([0, 0], False, [-1, -1])


def test_sampling_follows_the_policy_and_the_budget(tiger):
    played = sample_episodes(tiger, steps=5000, policy=MOSTLY_LISTEN, seed=1)
    actions = np.concatenate([episode.actions for episode in played])
    assert np.bincount(actions) / 5000 == pytest.approx(MOSTLY_LISTEN, abs=0.02)
    assert len(actions) == 5000
    assert played == sample_episodes(tiger, steps=5000, policy=MOSTLY_LISTEN, seed=1)
    assert sample_episodes(tiger, 1, policy=lambda seen: int(seen != 2))[0].actions == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: markov_check(env, Counts()), "not a state-update function"),
        (lambda env: markov_check(Counts(), env, 0), "episodes must be an integer of at least 1"),
        (lambda env: markov_check(Counts(), env, "many"), "list of"),
        (lambda env: markov_check(Counts(), env, policy=[1, 1, 1]), "policy must be 3 prob"),
        (lambda env: markov_check(Counts(), None), "single environment"),
        (lambda env: markov_check(Counts(), gym.make("pomdp/LightDark-v0"), 9), "belief_probe"),
        (lambda env: belief_probe(Counts(), gym.make("CartPole-v1")), "has no model"),
        (lambda env: belief_probe(Counts(), env, 20, policy=[0, 1, 0]), "never changes"),
    ],
)
def test_bad_input_is_refused(tiger, call, message):
    with pytest.raises(ValueError, match=message):
        call(tiger)

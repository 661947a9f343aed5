"""Every episode that is scored or trained on is one of the problem that the user gave."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from user_envs import Always, Deck, Gauge, Prize

import pomdp_agents
from pomdp_agents.environments import batch_width, episode_copier, make_env
from pomdp_gym.wrappers import MaskObservation

every_way = pytest.mark.parametrize(("batched", "workers"), [(False, 1), (True, 1), (True, 2)])


def returns(env, batched, workers, episodes=6):
    return pomdp_agents.evaluate(
        Always(0, batched), env, episodes, workers=workers
    ).returns.tolist()


@every_way
def test_what_was_set_after_making_is_scored(batched, workers):
    for env in (Prize(), make_env(Prize)):
        env.prize = 5.0
        assert returns(env, batched, workers) == [5] * 6


@every_way
@pytest.mark.parametrize("source", [Deck, lambda: wrappers.TimeLimit(Deck(), 3)])
def test_episodes_that_the_seed_does_not_decide_are_not_repeated(source, batched, workers):
    assert returns(source, batched, workers) == returns(source(), batched, workers) == [*range(6)]


def test_a_function_of_the_environment_reads_the_one_that_is_stepped():
    env = gym.make("CartPole-v1")
    tilt = wrappers.TransformReward(env, lambda reward: env.unwrapped.state[2])
    assert returns(tilt, True, 1) == returns(tilt, False, 1)


def test_only_what_is_known_to_be_faithful_makes_a_batch():
    own, cart = Prize(), gym.make("CartPole-v1")
    batched = [
        Prize,
        "Tiger",
        MaskObservation(cart, [1]),
        wrappers.TransformReward(cart, lambda r: r),
    ]
    alone = [own, lambda: own, lambda: wrappers.TimeLimit(own, 2), gym.Wrapper(cart)]
    assert [batch_width(make_env(each), 8) for each in batched + alone] == [8] * 4 + [1] * 4


def test_a_class_whose_instances_cannot_be_pickled_runs_in_workers():
    assert episode_copier(make_env(Gauge)) is not None
    agent = pomdp_agents.make("random", Gauge)
    alone, shared = (pomdp_agents.evaluate(agent, Gauge, 20, workers=n).returns for n in (1, 2))
    assert np.array_equal(alone, shared)
    assert 0 < alone.mean() < 1


def test_a_function_may_make_a_model_and_take_a_cap():
    from pomdp_gym.domains.tiger import Tiger

    assert pomdp_agents.evaluate(Always(), make_env(Tiger, max_episode_steps=4), 1).lengths == 4
    endless = make_env(lambda: gym.make("CliffWalking-v1"), max_episode_steps=4)
    assert pomdp_agents.evaluate(Always(), endless, 1).lengths == 4
    with pytest.raises(ValueError, match="must make a single environment or a Model, not 3"):
        make_env(lambda: 3)


@pytest.mark.parametrize("batched", [False, True])
def test_an_endless_episode_is_refused_with_the_way_out(batched):
    env = gym.make("pomdp/Tiger-v0", max_episode_steps=-1)
    with pytest.raises(ValueError, match=r"100,000 steps.*max_episode_steps=n"):
        pomdp_agents.evaluate(Always(0, batched), env, 3)


def test_long_episodes_with_no_cap_are_scored_whole():
    class Patient(pomdp_agents.Agent):
        batched = True

        def reset(self, seed=None):
            self.heard = 0

        def act(self, observation):
            self.heard += observation == 0
            return int(self.heard == 250)

    env, agent = gym.make("pomdp/Tiger-v0", max_episode_steps=-1), Patient()
    together = pomdp_agents.evaluate(agent, env, 6).lengths
    agent.batched = False
    assert together.tolist() == pomdp_agents.evaluate(agent, env, 6).lengths.tolist()
    assert together.max() > 1000


@pytest.mark.parametrize("name", [r"C:\x.pomdp", "C:/models/x.pomdpx", "c:x.pomdp"])
def test_a_mistyped_windows_path_is_not_imported(name, command, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"{name[0]}.py").write_text("raise SystemExit('imported')")
    assert "unknown environment or file" in command("evaluate", name, "--agent", "random")[2]

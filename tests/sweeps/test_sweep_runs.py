"""What a sweep runs and counts."""

import copy
import multiprocessing
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from sweep_cases import COIN, TIGER, agent

import pomdp_agents
from pomdp_agents.evaluation.episodes import environment_seed
from pomdp_agents.sweeps.clock import cpu_seconds
from pomdp_agents.sweeps.meter import Meter
from pomdp_agents.sweeps.trial import evaluation_seed
from pomdp_gym import POMDPVectorEnv
from pomdp_gym.core.watching import watching


def test_a_run_holds_what_evaluate_gives_on_the_shared_episodes(bench, run_files):
    bench(None, "--envs", "Tiger", "--agents", "random,qmdp", "--seeds", 2, "--episodes", 30)
    assert len(run_files()) == 4
    for run in run_files():
        name, seed = run["settings"]["agent"]["name"], run["settings"]["seed"]
        made = pomdp_agents.make(name, "Tiger")
        expected = pomdp_agents.evaluate(made, "Tiger", 30, evaluation_seed(seed, False))
        assert run["scores"][0]["discounted_returns"] == pytest.approx(expected.discounted_returns)
        assert run["versions"]["numpy"] == np.__version__
        assert run["scores"][0]["cpu_seconds"] > 0


def test_tuning_and_plain_evaluation_meet_other_episodes(bench, run_files):
    sweep = TIGER + agent("random")
    bench(sweep)
    tuned = bench(sweep, "--tuning")
    assert tuned["reused"] == 0
    assert "tuning" in tuned["notes"][0]
    plain = pomdp_agents.evaluate(pomdp_agents.make("random", "Tiger"), "Tiger", 30, 0)
    played = {tuple(run["scores"][0]["returns"]) for run in run_files()}
    assert len(played | {tuple(plain.returns)}) == 5


def test_only_what_is_missing_runs_again(bench):
    bench(None, "--envs", "Tiger", "--agents", "random", "--seeds", 2, "--episodes", 30)
    sweep = TIGER.replace("Tiger", "pomdp/Tiger-v0") + agent("random", 'label = "a, b"')
    sweep += agent("qmdp")
    assert bench(sweep, "--dry-run")["missing"] == [f"qmdp on Tiger, seed {s}" for s in (0, 1)]
    part = bench(sweep, "--agents", "a, b", "--seeds", 3)
    assert (part["runs"], part["reused"]) == (3, 2)
    assert "Incomplete: qmdp on Tiger has 0 of 3 seeds." in part["notes"]
    assert bench(sweep, "--episodes", 31)["reused"] == 0


def test_flags_reach_the_environment_and_one_agent(bench, run_files):
    flags = "--envs", "coin.pomdp", "--agents", "random,mine:Constant", "--env-arg", "max_steps=2"
    done = bench(None, *flags, "--set", "Constant.action=0", "--seeds", 1, "--episodes", 1)
    assert done["scores"][1]["discounted_return"] == 1.5
    assert run_files("*Constant*")[0]["settings"]["agent"]["settings"] == {"action": 0}


def test_exact_runs_with_a_horizon(bench, run_files):
    flags = "--envs", "Tiger", "--agents", "exact", "--set", "horizon=30", "--seeds", 1
    assert not bench(None, *flags, "--episodes", 5)["failed"]
    assert run_files()[0]["settings"]["agent"]["settings"] == {"horizon": 30}


def test_an_agents_wrappers_change_what_it_sees_but_not_its_score(bench):
    wrappers = 'wrappers = ["StateObservation", "mine:Doubled"]'
    done = bench(COIN + agent("mine:Constant", wrappers))
    assert done["scores"][0]["return"] == 3
    assert "Privileged: Constant is shown the true state." in done["notes"]
    doubled = COIN + 'wrappers = ["mine:Doubled"]\n' + agent("mine:Constant")
    assert bench(doubled)["scores"][0]["return"] == 6


def test_regret_on_the_fully_observed_twin_is_from_its_own_optimum(bench):
    sweep = 'environments = [{ name = "Tiger", wrappers = ["StateObservation"] }]\n'
    (row,) = bench(sweep + agent("mine:Safe"), "--seeds", 1, "--episodes", 9)["scores"]
    assert (row["discounted_return"], row["regret"], row["regret_against"]) == (10, 0, "optimum")


def test_steps_and_rewards_are_counted_as_the_environments_wrappers_leave_them(bench, run_files):
    sweep = COIN + 'wrappers = ["mine:Twice"]\n' + agent("mine:Wanderer", "steps = 40")
    assert bench(sweep.replace("max_steps = 3", "max_steps = 2"))["scores"][0]["steps"] == 40
    curve = np.array(run_files()[0]["training_curve"])
    assert (curve[:, 1].sum(), set(curve[:, 3])) == (40, {0, 2})


def test_an_environment_drawn_at_random_is_the_same_for_every_agent(bench):
    sweep = 'environments = ["mine:make_lottery"]\n' + agent("mine:Constant") + agent("random")
    first, second = bench(sweep, "--seeds", 1)["scores"]
    assert first["return"] == second["return"]


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_cpu_time_includes_children_that_still_run():
    def burn():
        while time.process_time() < 0.3:
            pass
        burnt.set()
        time.sleep(60)

    context = multiprocessing.get_context("fork")
    burnt, child, before = context.Event(), context.Process(target=burn), cpu_seconds()
    child.start()
    burnt.wait(60)
    alive = cpu_seconds() - before
    child.kill()
    child.join()
    assert min(alive, cpu_seconds() - before) > 0.25


def test_a_variant_is_the_same_agent_with_other_attributes(bench):
    variants = "variants = { hasty = { patient = false }, same = { lead = 2 } }"
    one = agent("mine:Lead", 'label = "one"', "settings = { lead = 1 }", 'baseline = "hasty"')
    done = bench(TIGER + agent("mine:Lead", variants) + one)
    lead, hasty, _, one = (row["return"] for row in done["scores"])
    assert hasty == one != lead
    pairs = {(row["agent"], row["baseline"]): row["return"] for row in done["differences"]}
    expected = {("hasty", "Lead"): one - lead, ("same", "Lead"): 0, ("one", "hasty"): 0}
    assert pairs == pytest.approx(expected)


@pytest.mark.parametrize("environment", ["Tiger", "CartPole-v1"])
def test_the_sweep_counts_steps_itself(bench, run_files, environment):
    greedy = agent("mine:Wanderer", 'label = "greedy"', "settings = { effort = 3 }")
    sweep = TIGER.replace("Tiger", environment) + agent("mine:Wanderer", "checkpoints = [40]")
    done = bench(sweep + greedy)
    assert [row["steps"] for row in done["scores"]] == [100, 300]
    assert f"Over budget: greedy on {environment} took up to 300 steps of 100." in done["notes"]
    stages = [[each["steps"] for each in run["checkpoints"]] for run in run_files()]
    assert sorted(stages) == [[], [], [40], [40]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("effort = 0", "took no step"),
        ("effort = 1000", "steps of a budget of 100"),
        (
            f"reset_seed = {environment_seed(evaluation_seed(0, False), 5)}",
            "seed of the evaluation",
        ),
    ],
)
def test_unfair_training_fails_the_run(bench, settings, cause):
    sweep = TIGER + agent("mine:Wanderer", f"settings = {{ {settings} }}", "seeds = 1")
    (failure,) = bench(sweep, status=1)["failed"]
    assert cause in failure["cause"]


@pytest.mark.parametrize(
    ("mode", "steps"), [(AutoresetMode.SAME_STEP, 8 * 12), (AutoresetMode.NEXT_STEP, 8 * 9)]
)
def test_the_meter_follows_a_native_batch(project, mode, steps):
    env = gym.make("pomdp/File-v0", path="coin.pomdp", max_steps=3)
    meter = Meter(env, 1000, set())
    with watching(meter):
        batch = POMDPVectorEnv(copy.deepcopy(env.unwrapped.model), 8, mode)
        imagined = gym.make("pomdp/Tiger-v0")
        batch.reset(seed=0)
        imagined.reset(seed=0)
        imagined.step(0)
        for _ in range(12):
            batch.step(np.arange(8) % 2)
    assert meter.steps == steps
    assert meter.curve() == [(end, 8, 1.75 / 2, 3 / 2) for end in range(24, steps + 1, 24)]


def test_the_meter_scores_an_episode_that_a_wrapper_cuts_short(project):
    env = gym.wrappers.TimeLimit(gym.make("pomdp/File-v0", path="coin.pomdp"), 2)
    meter = Meter(env, 10, set())
    with watching(meter):
        env.reset()
        env.step(0)
        env.step(0)
        env.reset()
    assert meter.curve() == [(2, 1, 1.5, 2)]


@pytest.mark.slow
def test_built_in_and_plain_sb3_learners_are_counted(bench, run_files):
    built_in = agent("ppo", "settings = { envs = 8 }", "checkpoints = [256]", "steps = 999")
    plain = agent("stable_baselines3:PPO", 'settings = { policy = "MlpPolicy", n_steps = 64 }')
    done = bench(TIGER + built_in + plain, "--steps", 500, "--seeds", 1)
    assert [row["steps"] for row in done["scores"]] == [512, 512]
    alone = pomdp_agents.make("ppo", "Tiger", seed=0, envs=8).learn(256, total=500).learn(244)
    expected = pomdp_agents.evaluate(alone, "Tiger", 30, evaluation_seed(0, False))
    (run,) = run_files("*_ppo_*")
    assert run["scores"][0]["returns"] == expected.returns.tolist()
    episodes = sum(point.episodes for point in alone.curve)
    assert sum(row[1] for row in run["training_curve"]) == episodes

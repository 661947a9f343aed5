import copy
import json
import signal
import subprocess
import sys
import time

import gymnasium as gym
import numpy as np
import pytest
import torch

import pomdp_agents
from pomdp_gym import BENCHMARK_IDS
from pomdp_gym.wrappers import AliasObservation, MaskObservation

TIGER = "pomdp/Tiger-v0"
ON_POLICY = {"envs": 4, "rollout_steps": 8, "minibatches": 2, "epochs": 1}
OFF_POLICY = {"envs": 4, "warmup_steps": 32, "batch_size": 4, "replay_steps": 400}

every_learner = pytest.mark.parametrize(
    "name", ["ppo", "recurrent-ppo", "asymmetric-ppo", "framestack-dqn", "drqn"]
)


def small(name, env, seed=0, **settings):
    quick = ON_POLICY if name.endswith("ppo") else OFF_POLICY
    return pomdp_agents.make(name, env, seed=seed, **quick | {"layers": [8]} | settings)


def weights(agent):
    return agent.policy.parameters_to_vector()


def masked_cart_pole():
    return MaskObservation(gym.make("CartPole-v1"), [1, 3])


@every_learner
def test_the_same_seed_gives_the_same_agent(name):
    first, second, other = (small(name, TIGER, seed) for seed in (1, 1, 2))
    untrained = weights(first)
    for agent in (first, other, second):
        agent.learn(96)
    assert first.steps == 96
    assert np.array_equal(weights(first), weights(second))
    assert not np.array_equal(weights(first), weights(other))
    assert not np.array_equal(weights(first), untrained)


@every_learner
def test_a_loaded_or_copied_agent_acts_and_trains_as_the_original(name, tmp_path):
    agent = small(name, masked_cart_pole()).learn(96)
    agent.save(tmp_path / "agent")
    loaded, copied = pomdp_agents.load(tmp_path / "agent"), copy.deepcopy(agent)
    suffixes = {path.suffix for path in (tmp_path / "agent").iterdir()}
    assert suffixes == {".json", ".csv", ".safetensors"}
    assert loaded.curve == agent.curve
    inputs = np.random.default_rng(0).normal(0, 0.1, (50, 2)).astype(np.float32)
    features = agent.inputs.batch(50)
    features.restart(np.arange(50), inputs)
    scores = [
        each._score(features.features(np.arange(50)), None, np.ones(50, bool)).scores
        for each in (agent, loaded)
    ]
    assert np.array_equal(*scores)
    # A finished run keeps no replay buffer, so only the on-policy agents go on alike.
    twins = [copied, loaded] if name.endswith("ppo") else [copied]
    agent.learn(64)
    assert all(np.array_equal(weights(twin.learn(64)), weights(agent)) for twin in twins)


@every_learner
def test_one_episode_at_a_time_gives_what_a_batch_gives(name):
    env = gym.make("pomdp/Tag-v0", max_episode_steps=10)
    agent = small(name, env)
    batched = pomdp_agents.evaluate(agent, env, 12).discounted_returns
    agent.batched = False
    assert np.array_equal(pomdp_agents.evaluate(agent, env, 12).discounted_returns, batched)


@pytest.mark.parametrize("representation", ["observation", "history", "belief", "psr", "state"])
def test_ppo_acts_on_the_inputs_that_it_trains_on(representation):
    agent = small("ppo", "pomdp/RockSample4x4-v0", representation=representation)
    assert agent.privileged == (representation == "state")
    wrapped, bare = (gym.make_vec("pomdp/RockSample4x4-v0", 1) for _ in range(2))
    wrapped = agent.shown(wrapped)
    memory, one = agent._new_episodes(1, 0)._memory, np.arange(1)

    def shown(observation, *rest):
        return {"state": rest[-1]["state"]} if agent.privileged else observation

    expected = wrapped.reset(seed=0)[0]
    memory.restart(one, shown(*bare.reset(seed=0)))
    for action in np.array([[5], [2], [7], [1]]):
        assert np.array_equal(memory.features(one), expected)
        expected = wrapped.step(action)[0]
        memory.advance(one, action, shown(*bare.step(action)))
    assert len(pomdp_agents.evaluate(agent.learn(32), agent.env, 3).returns) == 3


def test_the_action_really_taken_reaches_the_memory():
    agent = small("ppo", "pomdp/TigerContinuing-v0", representation="belief")
    for taken, belief in ((0, 0.85), (1, 0.5)):
        agent.reset()
        agent.act(2)
        agent.act(0, previous_action=taken)
        assert agent._episode._memory.features(np.arange(1))[0, 0] == pytest.approx(belief)


@pytest.mark.parametrize("env_id", BENCHMARK_IDS)
def test_a_recurrent_learner_runs_on_every_id(env_id):
    env = gym.make(env_id, max_episode_steps=6)
    agent = small("asymmetric-ppo", env).learn(32)
    assert np.isfinite(pomdp_agents.evaluate(agent, env, 2).returns).all()


@pytest.mark.parametrize("name", ["ppo", "drqn"])
def test_a_mask_is_obeyed(name):
    agent = small(name, "pomdp/Battleship-v0").learn(64)
    results = pomdp_agents.evaluate(agent, "pomdp/Battleship-v0", 3)
    assert np.array_equal(results.returns, 100 - results.lengths)


def test_the_asymmetric_actor_ignores_the_state_and_the_critic_does_not():
    policy = small("asymmetric-ppo", "pomdp/RockSample4x4-v0").learn(64).policy
    torch.manual_seed(0)
    seen = {key: torch.rand(20, *part.shape) for key, part in policy.observation_space.items()}
    scrambled = seen | {"state": seen["state"].flip(0)}
    starts, both = torch.zeros(10, 2, dtype=torch.bool), (seen, scrambled)
    assert torch.equal(*(policy.actor(x, None, starts, None)[0].distribution.probs for x in both))
    assert not torch.equal(*(policy.critic(x, None, starts)[0] for x in both))


@every_learner
def test_a_learner_bootstraps_at_truncation(name):
    """Every action pays 1 for ever, which is worth 2; stopping at the cap would make it 1.5."""
    rewards = {"listen_reward": 1, "treasure_reward": 1.0001, "tiger_reward": 1}
    env = gym.make("pomdp/TigerContinuing-v0", max_episode_steps=2, discount=0.5, **rewards)
    env = AliasObservation(env, [0, 0, 0])
    quick = {"epochs": 4} if name.endswith("ppo") else {"target_period": 20}
    agent = small(name, env, learning_rate=0.03, reward_scale=1, **quick).learn(800)
    assert first_value(agent) == pytest.approx(2, abs=0.2)


def first_value(agent):
    policy = agent.policy
    inputs = policy.obs_to_tensor(agent.algorithm.env.reset())[0]
    starts = torch.ones(agent.options.envs, dtype=torch.bool)
    with torch.no_grad():
        if not agent.name.endswith("ppo"):
            return agent.score(inputs, None, starts).scores[0, 0]
        if agent.name == "ppo":
            return policy.predict_values(inputs)[0].item()
        return policy.critic(inputs, None, starts[None])[0][0].item()


@pytest.mark.parametrize(
    ("name", "env", "settings", "cause"),
    [
        ("ppo", TIGER, {"learning_rat": 1}, "Did you mean 'learning_rate'"),
        ("ppo", TIGER, {"representation": "beleif"}, "Did you mean 'belief'"),
        ("ppo", TIGER, {"layers": 64}, "layers must be a valid list"),
        ("ppo", TIGER, {"envs": 7}, "multiple of minibatches"),
        ("ppo", TIGER, {"device": "abacus"}, "'abacus' is not available"),
        ("ppo", "CartPole-v1", {"representation": "belief"}, "has no model"),
        ("drqn", TIGER, {"discount": 2}, "discount must be"),
        ("drqn", "pomdp/LightDark2D-v0", {}, "drqn needs Discrete actions"),
        ("asymmetric-ppo", "CartPole-v1", {}, "state"),
    ],
)
def test_bad_settings_are_refused(name, env, settings, cause):
    with pytest.raises(ValueError, match=cause):
        pomdp_agents.make(name, env, **settings)


def test_every_tuned_setting_is_valid():
    from pomdp_agents.catalogue import find_class
    from pomdp_agents.learners.settings import _tuned

    for env_id, agents in _tuned().items():
        for name, tuned in agents.items():
            resolved = find_class(name).settings_class.resolve(name, gym.make(env_id), {})
            assert json.loads(json.dumps(vars(resolved))).items() >= tuned.items()


def test_an_untuned_id_takes_its_relatives_settings():
    small_rocks, large_rocks = (
        pomdp_agents.make("recurrent-ppo", name).options for name in ("RockSample4x4", "RockSample")
    )
    assert large_rocks.penalty_warmup == small_rocks.penalty_warmup > 0


def test_damaged_weights_are_refused(tmp_path):
    small("ppo", TIGER).save(tmp_path / "agent")
    path = tmp_path / "agent" / "weights.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\x7f")
    with pytest.raises(ValueError, match=r"damaged: weights\.safetensors has changed"):
        pomdp_agents.load(tmp_path / "agent")


def train_words(name, folder, steps):
    quick = ON_POLICY if name.endswith("ppo") else OFF_POLICY
    settings = [f"--set={key}={value}" for key, value in quick.items()]
    return ["train", TIGER, "--agent", name, "--out", str(folder), "--steps", str(steps), *settings]


def test_train_command_writes_a_run_and_never_overwrites_it_unasked(command, tmp_path):
    run = tmp_path / "run"
    status, out, _ = command(*train_words("ppo", run, 64), "--json")
    assert (status, json.loads(out)["steps"]) == (0, 64)
    assert (run / "curve.png").stat().st_size > 0
    assert list((run / "tensorboard").iterdir())
    assert "--resume or --overwrite" in command(*train_words("ppo", run, 64))[2]
    assert "seed was 0, not 1" in command(*train_words("ppo", run, 96), "--resume", "--seed=1")[2]
    assert command(*train_words("ppo", run, 96), "--resume")[0] == 0
    assert pomdp_agents.load(run).steps == 96
    logs = set((run / "tensorboard").iterdir())
    assert command(*train_words("drqn", run, 8), "--overwrite")[0] == 0
    assert pomdp_agents.load(run).name == "drqn"
    assert not logs & set((run / "tensorboard").iterdir())
    assert command("evaluate", TIGER, "--agent", run, "--episodes", 2)[0] == 0


@pytest.mark.parametrize("name", ["framestack-dqn", "drqn"])
def test_a_checkpoint_holds_the_replay_buffer(name, tmp_path, monkeypatch):
    agent = small(name, TIGER)

    def stop(remaining):
        if agent.steps > 40:
            raise KeyboardInterrupt

    monkeypatch.setattr(agent, "follow_schedules", stop)
    with pytest.raises(KeyboardInterrupt):
        agent.learn(100, folder=tmp_path / "run", checkpoint_seconds=0)
    resumed = pomdp_agents.load(tmp_path / "run")
    assert (resumed.steps, resumed.steps_left) == (40, 60)
    assert resumed.learn(resumed.steps_left, folder=tmp_path / "run").steps == 100
    # Tiger pays something at every step.
    stored, original = (each.algorithm.replay.rewards for each in (resumed, agent))
    assert (np.count_nonzero(stored), np.count_nonzero(original)) == (100, 44)
    assert np.count_nonzero(stored[stored == original]) >= 40
    assert not (tmp_path / "run" / "replay.safetensors").exists()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["recurrent-ppo", "drqn"])
def test_a_run_killed_at_any_moment_resumes(name, command, tmp_path):
    """With no pause between checkpoints, most kills land inside a save."""
    run, reached = tmp_path / "run", [0]
    words = [*train_words(name, run, 10**6), "--resume", "--checkpoint-seconds=0"]
    program = "from pomdp_agents.cli import main; main()"
    for delay in np.random.default_rng(0).uniform(0.2, 0.6, 4):
        with subprocess.Popen([sys.executable, "-c", program, *words]) as process:
            while process.poll() is None and saved_steps(run) <= reached[-1]:
                time.sleep(0.05)
            time.sleep(delay)
            process.send_signal(signal.SIGKILL)
        reached.append(pomdp_agents.load(run).steps)
    assert reached == sorted(set(reached))
    assert command(*train_words(name, run, reached[-1] + 64), "--resume")[0] == 0
    assert pomdp_agents.load(run).steps == reached[-1] + 64


def saved_steps(run):
    try:
        return json.loads((run / "training.json").read_text())["steps"]
    except OSError:
        return 0


@every_learner
def test_training_in_parts_follows_one_schedule(name):
    agent, rates = small(name, TIGER, learning_rate=0.01), []
    for _ in range(3):
        before = weights(agent)
        agent.learn(64, total=192)
        assert not np.array_equal(weights(agent), before)
        rates.append(agent.policy.optimizer.param_groups[0]["lr"])
    last_rollout = 32 if name.endswith("ppo") else 4
    assert rates == pytest.approx([0.01 * (left + last_rollout) / 192 for left in (128, 64, 0)])


def test_tuned_settings_can_be_overridden_and_spare_a_longer_maze():
    def cap(env, **settings):
        return pomdp_agents.make("framestack-dqn", env, **settings).options.episode_steps

    assert cap("pomdp/TMaze-v0") == 28
    assert cap("pomdp/TMaze-v0", episode_steps=None) is None
    assert cap(gym.make("pomdp/TMaze-v0", length=40)) is None


def test_tuned_settings_can_be_declined():
    tuned, plain = (pomdp_agents.make("ppo", "pomdp/Tiger-v0", tuned=x) for x in (True, False))
    assert (tuned.settings["entropy"], tuned.settings["envs"]) == (0.03, 256)
    default = pomdp_agents.make("ppo", "pomdp/Cheese-v0").settings
    assert all(plain.settings[name] == default[name] for name in ("entropy", "envs"))


def test_a_discount_given_to_the_environment_replaces_a_tuned_one():
    def discount(**arguments):
        env = gym.make("pomdp/TMaze-v0", **arguments)
        return pomdp_agents.make("framestack-dqn", env, replay_steps=640).options.discount

    assert (discount(), discount(length=5), discount(discount=0.97)) == (0.9, 0.9, 0.97)


def test_a_learner_leaves_the_global_generators_alone():
    before = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    small("ppo", TIGER).learn(32)
    assert torch.equal(torch.get_rng_state(), before[0])
    assert np.array_equal(np.random.get_state()[1], before[1])  # noqa: NPY002


@pytest.mark.parametrize("env_id", [TIGER, "CartPole-v1", "Blackjack-v1", "Pendulum-v1"])
@pytest.mark.parametrize("name", ["ppo", "random"])
def test_predict_takes_a_single_observation_of_any_ordinary_space(name, env_id):
    env = gym.make(env_id)
    agent = small(name, env) if name == "ppo" else pomdp_agents.make(name, env)
    assert agent.predict(env.reset(seed=0)[0])[0] in env.action_space
    assert len(pomdp_agents.evaluate(agent, env, 2).returns) == 2


def test_ppo_finds_the_mask_under_a_wrapper():
    env = gym.wrappers.RecordEpisodeStatistics(gym.make("pomdp/Battleship-v0"))
    assert small("ppo", env).learn(32).algorithm.rollout_buffer.action_masks.min() == 0


@pytest.mark.parametrize(
    ("name", "settings"), [("ppo", {"representation": "belief"}), ("qmdp", {})]
)
def test_a_belief_is_refused_where_a_wrapper_changes_the_sensor(name, settings):
    with pytest.raises(ValueError, match="changes"):
        pomdp_agents.make(name, AliasObservation(gym.make(TIGER), [0, 0, 2]), **settings)


def test_resume_finishes_the_run_that_was_asked_for(command, tmp_path):
    small("ppo", TIGER).learn(32, total=96, folder=tmp_path / "run")
    command("train", TIGER, "--agent", "ppo", "--out", tmp_path / "run", "--resume")
    assert pomdp_agents.load(tmp_path / "run").steps == 96

"""What a release stored, and how it behaved.

`tests/released/` was written by running this file with commit 766f5b0 first on the path.
"""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np

import pomdp_agents
import pomdp_gym
from pomdp_gym.memory import LearnedPSR, sample_episodes
from pomdp_gym.wrappers import HistoryObservation

FOLDER = Path(__file__).parent / "released"
TIGER, TMAZE = "pomdp/Tiger-v0", "pomdp/TMaze-v0"
SMALL = {"envs": 4, "layers": [8]}
ON_POLICY = SMALL | {"rollout_steps": 16, "deterministic": False}
OFF_POLICY = SMALL | {"warmup_steps": 64, "replay_steps": 400}
AGENTS = {
    "random": (TIGER, {}),
    "qmdp": (TIGER, {}),
    "sarsop": (TIGER, {}),
    "exact": (TIGER, {"horizon": 6}),
    "pomcp": (TIGER, {"simulations": 200}),
    "pomcpow": (TIGER, {"simulations": 200}),
    "despot": (TIGER, {"simulations": 50}),
    "ppo": (TIGER, ON_POLICY | {"representation": "belief"}),
    "recurrent-ppo": (TMAZE, ON_POLICY | {"lstm_size": 8}),
    "asymmetric-ppo": (TMAZE, ON_POLICY | {"lstm_size": 8}),
    "framestack-dqn": (TMAZE, OFF_POLICY | {"stack": 3}),
    "drqn": (TMAZE, OFF_POLICY | {"lstm_size": 8}),
}


def wrapped_maze():
    return HistoryObservation(gym.make(TMAZE, length=3, max_episode_steps=9), length=2)


def actions_of(agent, env, episodes=4, steps=12):
    env, taken = gym.make(env) if isinstance(env, str) else env, []
    for seed in range(episodes):
        agent.reset(seed=seed)
        observation, _ = env.reset(seed=seed)
        taken.append([])
        for _ in range(steps):
            taken[-1].append(int(agent.act(observation)))
            observation, _, terminated, truncated, _ = env.step(taken[-1][-1])
            if terminated or truncated:
                break
    return taken


def digest_of_episodes(env_id, steps=600):
    """All that an id returns under seeded play. Reals are rounded, for other maths libraries."""
    env, digest = gym.make(env_id), hashlib.sha256()
    space, draws = env.action_space, np.random.RandomState(0)
    outcome = env.reset(seed=0)
    for _ in range(steps):
        *values, info = outcome
        for value in (*values, info["state"], info["is_success"], info.get("action_mask", 0)):
            digest.update((np.round(np.asarray(value, np.float64), 4) + 0.0).tobytes())
        if any(values[2:]):
            outcome = env.reset()
        elif isinstance(space, gym.spaces.Discrete):
            outcome = env.step(int(draws.randint(space.n)))
        else:
            outcome = env.step(draws.uniform(space.low, space.high).astype(space.dtype))
    return digest.hexdigest()[:16]


def features_of(psr):
    state = psr.initial(2)
    for heard in (0, 0, 1):
        state = psr.update(state, 0, heard)
    return psr.features(state).tolist()


def write():
    expected = {"episodes": {each: digest_of_episodes(each) for each in pomdp_gym.BENCHMARK_IDS}}
    agents = {}
    for name, (env_id, settings) in AGENTS.items():
        agent = pomdp_agents.make(name, env_id, seed=0, **settings)
        if "envs" in settings:
            agent.learn(512)
        agent.save(FOLDER / "agents" / name)
        agents[name] = actions_of(pomdp_agents.load(FOLDER / "agents" / name), env_id)
    solution = pomdp_agents.solve(TIGER)
    solution.save(FOLDER / "solution")
    agents["solution"] = actions_of(solution.agent(), TIGER)
    wrapped = pomdp_agents.make("ppo", wrapped_maze(), seed=0, **ON_POLICY).learn(512)
    wrapped.save(FOLDER / "wrapped")
    agents["wrapped"] = actions_of(pomdp_agents.load(FOLDER / "wrapped"), wrapped_maze())
    tiger = gym.make(TIGER)
    psr = LearnedPSR.fit(sample_episodes(tiger, steps=5000, policy=[0.8, 0.1, 0.1], seed=0), tiger)
    psr.save(FOLDER / "psr.json")
    command = [sys.executable, "-c", "from pomdp_agents.cli import main; main()"]
    bench = [*command, "bench", "sweep.toml", "--out", "sweep", "--json"]
    scores = json.loads(subprocess.check_output(bench, cwd=FOLDER))["scores"]
    shutil.rmtree(FOLDER / "sweep" / "report")
    expected |= {"actions": agents, "psr": features_of(psr), "scores": scores}
    (FOLDER / "expected.json").write_text(json.dumps(expected))


if __name__ == "__main__":
    write()

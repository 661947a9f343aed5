"""The environments that every conformance test runs on: whatever the registry holds."""

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import gymnasium as gym
import pytest

from pomdp_gym.registry import GROUPS

IDS = [env_id for env_id, spec in gym.registry.items() if spec.namespace == "pomdp"]

# A domain from outside the package must keep the same promises.
sys.path.append(str(Path(__file__).parents[1] / "examples"))
import_module("own_domain")
IDS.append("Prospecting-v0")

PLANNING_IDS = [
    f"pomdp/{name}-v0" for family in GROUPS["Planning benchmarks"].values() for name in family
]

WEATHER = """
discount: 0.9
values: reward
states: sun rain
actions: walk stay
observations: dry wet
T: * 0.8 0.2 0.3 0.7
O: * 0.9 0.1 0.2 0.8
R: walk : sun : * : * 2
R: walk : rain : * : * -3
"""

_folder = tempfile.TemporaryDirectory()
_weather = Path(_folder.name) / "weather.pomdp"
_weather.write_text(WEATHER)

# A family's harder levels run the same code as its first.
every_id = pytest.mark.parametrize(
    "env_id",
    [
        pytest.param(env_id, marks=[pytest.mark.slow] * env_id.endswith(("Medium-v0", "Hard-v0")))
        for env_id in IDS
    ],
)
# For tests that start processes, which takes seconds and is the same work for every id.
every_id_slow_but_first = pytest.mark.parametrize(
    "env_id", [IDS[0], *(pytest.param(env_id, marks=pytest.mark.slow) for env_id in IDS[1:])]
)


def required(env_id):
    """The arguments without which an id cannot be made."""
    return {"path": str(_weather)} if env_id == "pomdp/File-v0" else {}


def make(env_id, **arguments):
    return gym.make(env_id, **required(env_id), **arguments)


def make_vec(env_id, count, **arguments):
    return gym.make_vec(env_id, count, **required(env_id), **arguments)


def draw_actions(space, count, seed=0):
    space.seed(seed)
    return [space.sample() for _ in range(count)]


def play(env, actions):
    """Everything that the environment returns for these actions, resetting as episodes end."""
    trace = []
    for action in actions:
        trace.append(env.step(action))
        if trace[-1][2] or trace[-1][3]:
            trace.append(env.reset())
    return trace

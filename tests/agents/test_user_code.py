"""The commands take a model that the user wrote in Python."""

import json
import sys
from pathlib import Path

import pytest

MODULE = """
import pomdp_gym

def bandit(pay=1.0):
    return pomdp_gym.from_arrays(
        transition=[[[1]], [[1]]], observation=[[1]], reward=[[0], [pay]], discount=0.5
    )

def environment():
    return pomdp_gym.POMDPEnv(bandit())

model = bandit()
pomdp_gym.register("Lever-v0", bandit)
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in ("levers.py", "json.py"):
        Path(name).write_text(MODULE, encoding="utf-8")
    yield
    sys.modules.pop("levers", None)


@pytest.mark.parametrize(
    ("words", "pay"),
    [
        (["levers:model"], 1),
        (["levers.py:environment"], 1),
        (["./levers.py:bandit", "--env-arg", "pay=3"], 3),
        (["levers:Lever-v0", "--env-arg", "pay=2"], 2),
    ],
)
def test_each_form_is_solved_scored_and_recorded(command, words, pay):
    assert command("solve", *words, "--out", "solved")[0] == 0
    _, printed, _ = command("evaluate", *words, "--agent", "solved", "--episodes", 2, "--json")
    assert json.loads(printed)["discounted_return"] == pytest.approx(pay / (1 - 0.5), rel=0.02)
    assert command("record", *words, "--max-steps", 2, "--out", "levers.gif")[0] == 0
    assert Path("levers.gif").read_bytes().startswith(b"GIF")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["absent.py:model"], "there is no file absent.py"),
        (["absent:model"], "No module named 'absent'"),
        (["json.py:model"], "rename the file"),
        (["levers:missing"], "unknown environment or file 'levers:missing'"),
        (["levers:bandit", "--env-arg", "wage=1"], "unexpected keyword argument 'wage'"),
    ],
)
def test_a_mistake_names_its_cause(command, words, cause):
    status, _, messages = command("solve", *words)
    assert status == 2
    assert cause in messages
